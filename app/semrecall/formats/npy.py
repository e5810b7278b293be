"""NumPy's .npy (ids) and .npz (ids, and perhaps scores)."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import Table
from semrecall.formats.matrix import to_table

_IDS = {"i", "ids", "indices", "neighbors", "labels"}
_SCORES = {"d", "scores", "distances", "similarities"}


def rankings(file: InputFile, scores: InputFile | None = None) -> Table:
    arrays = _load(file)
    ids = _pick(file, arrays, _IDS, "iu") if len(arrays) > 1 else next(iter(arrays), None)
    if ids is None:
        raise file.error(f"it has no integer array of ids, only {', '.join(arrays) or 'nothing'}")
    table = arrays.pop(ids)
    if scores:
        arrays = _load(scores)
    else:
        # Vectors can have the ids' shape by chance, so among many arrays only a name counts.
        arrays = {n: a for n, a in arrays.items() if len(arrays) == 1 or n.lower() in _SCORES}
    name = _pick(scores or file, arrays, _SCORES, "f")
    if scores and name is None:
        raise scores.error(
            "it has no floats to serve as scores; name the ids first, then the scores"
        )
    return to_table(file, table, None if name is None else arrays[name])


def _load(file: InputFile) -> dict[str, NDArray[Any]]:
    data = file.read_bytes()
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise file.error("it is not a whole NumPy file of plain numbers") from None


def _pick(
    file: InputFile, arrays: dict[str, NDArray[Any]], names: set[str], kinds: str
) -> str | None:
    found = [name for name in arrays if name.lower() in names] or [
        name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in kinds
    ]
    if len(found) > 1:
        raise file.error(f"{' and '.join(found)} are alike; save just two arrays, as I and D")
    return found[0] if found else None
