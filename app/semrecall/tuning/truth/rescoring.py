"""Exact scores for the documents that an index returned, and how far its own were from them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Floats, Ints
from semrecall.core.data.ids import EMPTY, as_texts
from semrecall.core.data.run import Run
from semrecall.core.data.scores import scale_of
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.tolerant import relative_errors
from semrecall.core.tuning.results import ScoreError
from semrecall.core.wording import listing
from semrecall.tuning.truth.collection import Collection
from semrecall.tuning.truth.ids import RowNumbers, rows_of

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


@dataclass(frozen=True)
class Rescored:
    run: Run
    """In the order that the index gave, without empty slots and repeats."""
    error: ScoreError | None
    """None if the run had no scores."""


def rescore(collection: Collection, run: Run) -> Rescored:
    if run.numbered:
        names = None if isinstance(collection.doc_ids, RowNumbers) else collection.doc_ids
        run = run.with_ids(collection.query_ids, names)
    run = run.top(None)
    if not len(run.doc_ids):
        raise InvalidInputError(f"{run.name}: it has no hits")
    queries = _rows(run, "queries", run.query_ids, collection)[run.pairs.queries]
    exact = pair_scores(
        collection, queries, _rows(run, "corpus", as_texts(run.doc_ids), collection)
    )
    rescored = replace(run, scores=exact, score_kind=collection.score_kind)
    return Rescored(rescored, _error(collection, run, exact))


def _rows(run: Run, where: str, ids: list[str], collection: Collection) -> Ints:
    known = rows_of(ids, collection.doc_ids if where == "corpus" else collection.query_ids)
    if unknown := sorted(set(ids) - known.keys()):
        raise InvalidInputError(f"{run.name}: these ids are not in the {where}: {listing(unknown)}")
    return np.array([known[one] for one in ids], dtype=np.int64)


def _error(collection: Collection, run: Run, exact: Floats) -> ScoreError | None:
    if run.scores is None or not (given := ~np.isnan(run.scores)).any():
        return None
    if run.score_kind is None and collection.metric == "l2":
        raise InvalidInputError(f"{run.name}: state its --score-kind, such as l2 or squared_l2")
    scale = scale_of(run.score_kind or "similarity")
    if scale.is_distance != (collection.metric == "l2"):
        raise InvalidInputError(
            f"{run.name}: scores of the kind {run.score_kind} do not go with the metric "
            f"{collection.metric}; give the index's --metric and --score-kind"
        )
    own, true = (
        scale.closeness(run.scores[given]),
        scale_of(collection.score_kind).closeness(exact[given]),
    )
    errors = relative_errors(own, true, np.abs(true).max(), scale_of("similarity"))
    median, p95, most = np.percentile(errors, [50, 95, 100]).tolist()
    return ScoreError(median, p95, most, float(((own > true) & (errors > 0)).mean()))
