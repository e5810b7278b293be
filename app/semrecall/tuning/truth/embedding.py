"""Embeds a folder's texts with a local model, once.

A file of vectors is named by the hash of the model and of all its texts, so it cannot go stale.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from semrecall.client.display import Display
from semrecall.core.data.text import render_passage, text_hash
from semrecall.core.errors import InvalidInputError, SetupError
from semrecall.formats import Candidate, Query
from semrecall.formats.vectors import Vectors, read_vectors
from semrecall.judges.local.language import unreadable_part
from semrecall.judges.local_catalog import EMBEDDERS, ENGLISH, METHOD, PRECISION

Records = Callable[[], Iterable[Candidate | Query]]
"""Gives the same texts each time it is called, since a corpus need not fit in memory."""

_TEXTS_AT_ONCE = 256
_HEADER_BYTES = 8


class Embedding:
    def __init__(self, model: str | None, display: Display) -> None:
        if model is not None and model not in EMBEDDERS:
            raise InvalidInputError(f"the model is {' or '.join(EMBEDDERS)}, not {model!r}")
        self._model = EMBEDDERS[model] if model else ENGLISH
        self._chosen, self._display = model is not None, display

    def vectors(self, what: str, records: Records) -> Vectors:
        digest, count = hashlib.sha256(repr((self._model, PRECISION, METHOD)).encode()), 0
        for text in _texts(records):
            digest.update(text_hash(text))
            count += 1
        if not self._chosen:
            _check_script(what, records)
        path = user_cache_path("semrecall") / "vectors" / f"{digest.hexdigest()[:32]}.fbin"
        repository = self._model.checkpoint.repository
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{path}.lock"):
                if path.exists():
                    self._display.say(f"The {what}' vectors by {repository} are in {path}")
                else:
                    self._display.say(f"Embedding {count:,} {what} with {repository}, into {path}")
                    self._compute(records, count, path)
        except OSError as error:
            raise SetupError(f"cannot keep vectors in {path.parent}: {error.strerror}") from None
        return read_vectors(path)

    def _compute(self, records: Records, count: int, path: Path) -> None:
        """Goes on where an interrupted run stopped."""
        from semrecall.judges.local.embedder import DIMENSIONS, embed

        draft, row_bytes = path.with_suffix(".partial"), 4 * DIMENSIONS
        with draft.open("ab") as file, self._display.progress("Embedding") as update:
            if file.tell() < _HEADER_BYTES:
                file.truncate(0)
                file.write(np.array([count, DIMENSIONS], "<u4").tobytes())
            done = (file.seek(0, os.SEEK_END) - _HEADER_BYTES) // row_bytes
            done -= done % _TEXTS_AT_ONCE
            file.truncate(_HEADER_BYTES + done * row_bytes)
            texts = islice(_texts(records), done, None)
            while some := list(islice(texts, _TEXTS_AT_ONCE)):
                file.write(embed(some, self._model).astype("<f4").tobytes())
                file.flush()
                os.fsync(file.fileno())
                done += len(some)
                update(done, count, "")
        draft.rename(path)


def _texts(records: Records) -> Iterator[str]:
    for record in records():
        fields = getattr(record, "fields", None) or {}
        yield render_passage(record.text, fields, fields)


def _check_script(what: str, records: Records) -> None:
    sample = list(islice(_texts(records), _TEXTS_AT_ONCE))
    if 2 * sum(unreadable_part("", text) is not None for text in sample) > len(sample):
        raise InvalidInputError(
            f"the {what} are mostly in a script that the English model cannot read; give "
            f"--model multilingual, or --model english to use that one all the same"
        )
