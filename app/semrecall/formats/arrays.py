"""Runs as arrays of queries × ranks: NumPy's files, big-ann's, and .ivecs."""

import io
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.values import blaming
from semrecall.formats.io.files import InputFile

_IDS = {"i", "ids", "indices", "neighbors", "labels"}
_SCORES = {"d", "scores", "distances", "similarities"}
# The bits of a float32 of any usual size read as a negative or a huge integer.
_FLOAT_BITS = 0x30000000


def to_run(
    file: InputFile,
    ids: NDArray[Any],
    scores: NDArray[Any] | None = None,
    score_kind: ScoreKind | None = None,
) -> Run:
    if not ids.size:
        raise file.error("it has no rows of data")
    with blaming(str(file.path)):
        return Run.from_arrays(str(file.path), ids, scores, score_kind)


def npy(file: InputFile, scores: InputFile | None = None) -> Run:
    """A .npy of ids, or a .npz of ids and perhaps scores."""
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
    return to_run(file, table, None if name is None else arrays[name])


def _load(file: InputFile) -> dict[str, NDArray[Any]]:
    data = file.read_bytes()
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise file.error("it is not a complete NumPy file of plain numbers") from None


def _pick(
    file: InputFile, arrays: dict[str, NDArray[Any]], names: set[str], kinds: str
) -> str | None:
    found = [name for name in arrays if name.lower() in names] or [
        name for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in kinds
    ]
    if len(found) > 1:
        raise file.error(f"{' and '.join(found)} are alike; save just two arrays, as I and D")
    return found[0] if found else None


def ivecs(file: InputFile) -> Run:
    rows = texmex_rows(file, np.dtype("<i4"))
    for row in np.flatnonzero(rows["length"] != rows["length"][0])[:1]:
        cause = f"its length is {rows['length'][row]}, but the first row's is {rows['length'][0]}"
        raise file.error(cause, f"row {row + 1}")
    return to_run(file, rows["values"])


def texmex_rows(file: InputFile, dtype: np.dtype[Any]) -> NDArray[Any]:
    """.ivecs and its relatives: on each row its `length`, then that many `values`."""
    with file.unpacked() as plain:
        length, size = file.leading_numbers()[0], plain.stat().st_size
        if not 0 < length < size or size % (4 + length * dtype.itemsize):
            raise file.error(
                f"its {size:,} bytes are not whole rows of {length:,} values; is it cut short?"
            )
        return np.asarray(np.memmap(plain, [("length", "<i4"), ("values", dtype, (length,))], "r"))


def bigann(file: InputFile, scores: InputFile | None = None) -> Run:
    """n and k, all ids, and perhaps all distances. cuVS has those in a second such file."""
    queries, depth = file.leading_numbers()
    body, cells = file.read_bytes()[8:], queries * depth
    if len(body) not in (4 * cells, 8 * cells):
        is_range = len(body) == 4 * queries + 8 * depth
        raise file.error(
            "it is the ground truth of a range search, which has no top k"
            if is_range
            else f"its header says {queries} × {depth}, which needs {8 + 4 * cells} bytes, or "
            f"{8 + 8 * cells} with distances, but it has {8 + len(body)}"
        )
    ids = np.frombuffer(body, "<i4", cells).reshape(queries, depth)
    if (ids < -1).any() or (cells and (ids[ids > 0] >= _FLOAT_BITS).all() and ids.max() > 0):
        raise file.error("it holds vectors, not the ids of neighbors")
    if scores is not None:
        body = scores.read_bytes()[8:]
        if scores.leading_numbers() != ids.shape or len(body) != 4 * cells:
            raise scores.error(f"it does not hold {queries} × {depth} scores, one for each id")
    elif not (body := body[4 * cells :]):
        return to_run(file, ids)
    return to_run(file, ids, np.frombuffer(body, "<f4").reshape(ids.shape))
