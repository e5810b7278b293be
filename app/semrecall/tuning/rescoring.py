"""Exact scores for the documents that an index returned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Floats, Ints
from semrecall.core.data.ids import EMPTY
from semrecall.core.errors import InvalidInputError
from semrecall.tuning.collection import Collection

_VALUES_AT_ONCE = 1 << 16


def exact_scores(collection: Collection, rows: NDArray[np.integer[Any]]) -> Floats:
    """For queries × ranks of corpus rows, in the collection's score kind. NaN for a row of -1."""
    if rows.ndim != 2 or len(rows) != len(collection.queries):
        raise InvalidInputError(
            f"the run has shape {rows.shape}, but there are {len(collection.queries):,} queries"
        )
    for row in rows[(rows < EMPTY) | (rows >= len(collection.corpus))][:1]:
        raise InvalidInputError(
            f"the run names row {row} of a corpus of {len(collection.corpus):,} documents"
        )
    scores = np.full(rows.shape, np.nan)
    queries, ranks = np.nonzero(rows != EMPTY)
    scores[queries, ranks] = pair_scores(collection, queries, rows[queries, ranks].astype(np.int64))
    return scores


def pair_scores(collection: Collection, queries: Ints, rows: Ints) -> Floats:
    """In float64, and the same for a pair wherever it stands. A zero vector's cosine is 0."""
    scores = np.empty(len(rows))
    step = _VALUES_AT_ONCE // collection.corpus.shape[1] + 1
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            asked = collection.queries[queries[part]].astype(np.float64)
            found = collection.corpus[rows[part]].astype(np.float64, order="C")
            if collection.metric == "l2":
                found -= asked
                scores[part] = np.sqrt(_dot(found, found))
                continue
            scores[part] = _dot(asked, found)
            if collection.metric == "cosine":
                sizes = np.sqrt(_dot(asked, asked) * _dot(found, found))
                scores[part] /= np.where(sizes == 0, 1, sizes)
    for row in rows[~np.isfinite(scores)][:1]:
        name = collection.doc_ids[row]
        raise InvalidInputError(f"document {name!r}: its vector holds NaN or infinity")
    return scores


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->i", left, right)
    return products
