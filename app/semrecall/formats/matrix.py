"""Arrays of queries × ranks as a table, for the binary formats."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from semrecall.core.rankings import EMPTY
from semrecall.core.scores import ScoreKind
from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import Stated, Table


def to_table(
    file: InputFile,
    ids: NDArray[Any],
    scores: NDArray[Any] | None = None,
    score_kind: ScoreKind | None = None,
) -> Table:
    if ids.ndim != 2 or ids.dtype.kind not in "iu" or not ids.size:
        raise file.error(
            f"ids must be integers in queries × ranks, but it holds {ids.dtype} of shape "
            f"{ids.shape}. FAISS returns the scores first and the ids second"
        )
    if scores is not None and (scores.shape != ids.shape or scores.dtype.kind not in "fiu"):
        raise file.error(
            f"its ids have shape {ids.shape}, but its scores are {scores.dtype} of {scores.shape}"
        )
    queries, depth = ids.shape
    flat = ids.ravel().astype(ids.dtype.newbyteorder("="))
    doc_ids = pl.Series(flat).cast(pl.String)
    if ids.dtype.kind == "u" and ids.itemsize >= 4:
        # This is what -1 becomes in an unsigned array.
        doc_ids.scatter(np.flatnonzero(flat == np.iinfo(flat.dtype).max), str(EMPTY))
    cells = {
        "query_id": pl.Series(np.arange(queries).repeat(depth)).cast(pl.String),
        "doc_id": doc_ids,
        "rank": pl.Series(np.tile(np.arange(depth), queries)),
    }
    if scores is not None:
        cells["score"] = pl.Series(scores.ravel().astype(np.float64))
    stated = Stated(score_kind, numbered=True)
    return Table(file, pl.DataFrame(cells), unit="cell", stated=stated, nested=True)
