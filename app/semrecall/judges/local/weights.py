"""Copy published tensors into the layers of a CTranslate2 model."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import LayerSpec
from numpy.typing import NDArray
from safetensors import safe_open

from semrecall.judges.local_catalog import PRECISION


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
