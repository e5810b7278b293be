"""big-ann's ground truth: n and k, all ids, and perhaps all distances."""

import numpy as np

from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import Table
from semrecall.formats.matrix import to_table

# The bits of a float32 of any usual size read as a negative or a huge integer.
_FLOAT_BITS = 0x30000000


def fits(file: InputFile) -> bool:
    """Published files have all sorts of names, so the size decides."""
    queries, depth = file.leading_numbers()
    return queries * depth > 0 and file.local.stat().st_size - 8 in (
        4 * queries * depth,
        8 * queries * depth,
    )


def rankings(file: InputFile) -> Table:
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
    has_scores = len(body) == 8 * cells
    scores = np.frombuffer(body, "<f4", offset=4 * cells).reshape(ids.shape) if has_scores else None
    return to_table(file, ids, scores)
