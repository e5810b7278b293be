"""Download a checkpoint and convert it for CTranslate2, once per machine."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import LayerSpec
from filelock import FileLock
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from platformdirs import user_cache_path
from safetensors import safe_open

from semrecall.core.errors import SetupError
from semrecall.judges.local_catalog import METHOD, PRECISION, Checkpoint

logger = logging.getLogger(__name__)

Converter = Callable[[Path, Path], None]
"""Reads a checkpoint from the first folder and writes a CTranslate2 model into the second."""

_FILES = ("config.json", "tokenizer.json", "model.safetensors")


@contextmanager
def converted(checkpoint: Checkpoint, convert: Converter) -> Iterator[Path]:
    """The converted model's folder. An error in making it or loading from it is a `SetupError`."""
    name = f"{checkpoint.repository.replace('/', '--')}-{checkpoint.commit[:12]}"
    folder = user_cache_path("semrecall") / "models" / f"{name}-{PRECISION}-v{METHOD}"
    if not folder.exists():
        with _explained(
            f"cannot convert {checkpoint.repository}",
            f"Check that {folder.parent} is writable and has room, and that the model's files in "
            f"the Hugging Face cache are intact.",
        ):
            _build(checkpoint, convert, folder)
    with _explained(f"cannot load {checkpoint.repository}", f"Delete {folder} to rebuild it."):
        yield folder


def _build(checkpoint: Checkpoint, convert: Converter, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if folder.exists():
            return
        logger.info("Downloading and converting %s; this happens once", checkpoint.repository)
        source = _download(checkpoint)
        # Only a finished model gets the real name, so a killed process leaves nothing that loads.
        draft = Path(f"{folder}.partial")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        convert(source, draft)
        shutil.copyfile(source / "tokenizer.json", draft / "tokenizer.json")
        for path in draft.iterdir():
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        draft.rename(folder)


def _download(checkpoint: Checkpoint) -> Path:
    with _explained(
        f"cannot download {checkpoint.repository}",
        "Check the connection to huggingface.co (or set HF_ENDPOINT to a mirror), that "
        "HF_HUB_OFFLINE is unset, and that HF_HOME is writable and has room.",
    ):
        paths = [
            hf_hub_download(checkpoint.repository, name, revision=checkpoint.commit)
            for name in _FILES
        ]
    return Path(paths[0]).parent


@contextmanager
def _explained(problem: str, fix: str) -> Iterator[None]:
    try:
        yield
    except SetupError:
        raise
    except Exception as error:  # the libraries involved share no narrower base class
        cause = str(error).rstrip(". \n") or type(error).__name__
        raise SetupError(f"{problem}: {cause}. {fix}") from error


class Weights:
    """A downloaded checkpoint. Each matrix is quantised as it is read, to keep memory low."""

    def __init__(self, folder: Path) -> None:
        self.config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        self._file = safe_open(folder / "model.safetensors", "numpy", backend="pread")
        # A BERT with a task head prefixes the names of its body.
        names = self._file.keys()  # type: ignore[no-untyped-call]
        self._names = {name.removeprefix("bert."): name for name in names}

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        tensor = self._file.get_tensor(self._names[name])  # type: ignore[no-untyped-call]
        return np.asarray(tensor, dtype=np.float32)

    def fill_matrix(self, layer: LayerSpec, *modules: str, rows: list[int] | None = None) -> None:
        """Fill a linear or embedding layer with the modules stacked, or with some of their rows."""
        weight = np.concatenate([self[f"{module}.weight"] for module in modules])
        layer.weight = weight if rows is None else weight[rows]
        if f"{modules[0]}.bias" in self._names:
            layer.bias = np.concatenate([self[f"{module}.bias"] for module in modules])
        layer.validate()
        layer.optimize(PRECISION)

    def fill_norm(self, layer: LayerSpec, module: str) -> None:
        layer.gamma = self[f"{module}.weight"]
        if f"{module}.bias" in self._names:
            layer.beta = self[f"{module}.bias"]
