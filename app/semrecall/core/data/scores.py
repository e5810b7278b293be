"""Score kinds: which way each one runs, what it can be, and how it converts to one scale."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from math import inf
from typing import Literal

import numpy as np

from semrecall.core.arrays import Floats
from semrecall.core.choices import ScoreKind as ScoreKind
from semrecall.core.errors import InvalidInputError

ROUNDING = 1e-5
"""How far two float32 computations of one score may differ, relative to a query's scores."""
PADDING_SCORE = 1e38
"""FAISS gives an empty slot ±3.4e38, so nothing of this size is a score."""

# A score at the edge of its range comes from a cancellation, which loses more digits.
_RANGE_SLACK = 1e-4
_QUERIES_AT_ONCE = 200


@dataclass(frozen=True)
class Scale:
    direction: Literal[1, -1]
    """1 if a larger score is closer, -1 if a smaller one is."""
    closeness: Callable[[Floats], Floats]
    """To a similarity, or to minus the Euclidean distance: larger is closer either way."""
    from_closeness: Callable[[Floats], Floats]
    lowest: float = -inf
    highest: float = inf
    is_distance: bool = False
    offset: float = 0.0
    """For a score that is a difference, the size of its terms, whose rounding it inherits."""


def _reciprocal(scores: Floats) -> Floats:
    return 1 / np.maximum(scores, 1 / PADDING_SCORE)


def _minus_root(squares: Floats) -> Floats:
    return -np.sqrt(np.maximum(squares, 0))


def _one_minus(scores: Floats) -> Floats:
    return 1 - scores


_LUCENE_L2 = Scale(
    1, lambda s: _minus_root(_reciprocal(s) - 1), lambda c: 1 / (1 + c**2), 0, 1, is_distance=True
)
_LUCENE_COSINE = Scale(1, lambda s: 2 * s - 1, lambda c: (1 + c) / 2, 0, 1)
_LUCENE_INNER_PRODUCT = Scale(
    1,
    lambda s: np.where(s >= 1, s - 1, 1 - _reciprocal(s)),
    lambda c: np.where(c >= 0, c + 1, _reciprocal(1 - c)),
    0,
)

SCALES: dict[ScoreKind, Scale] = {
    "similarity": Scale(1, lambda s: s, lambda c: c),
    "l2": Scale(-1, lambda d: -np.maximum(d, 0), np.abs, 0, is_distance=True),
    "squared_l2": Scale(-1, _minus_root, np.square, 0, is_distance=True, offset=1),
    "cosine_distance": Scale(-1, _one_minus, _one_minus, 0, 2, offset=1),
    "negative_inner_product": Scale(-1, np.negative, np.negative),
    "inner_product_distance": Scale(-1, _one_minus, _one_minus, offset=1),
    "elasticsearch_l2": _LUCENE_L2,
    "elasticsearch_cosine": _LUCENE_COSINE,
    "elasticsearch_dot_product": _LUCENE_COSINE,
    "elasticsearch_max_inner_product": _LUCENE_INNER_PRODUCT,
    "opensearch_l2": _LUCENE_L2,
    "opensearch_cosine": _LUCENE_COSINE,
    "opensearch_inner_product": _LUCENE_INNER_PRODUCT,
    "opensearch_legacy_cosine": Scale(
        1, lambda s: 2 - _reciprocal(s), lambda c: _reciprocal(2 - c), 1 / 3, 1
    ),
}


def scale_of(kind: ScoreKind) -> Scale:
    if kind not in SCALES:
        raise InvalidInputError(f"`score_kind` is {kind!r} but must be one of {', '.join(SCALES)}")
    return SCALES[kind]


def convert(scores: Floats, kind: ScoreKind, target: ScoreKind) -> Floats:
    """Between a similarity and a Euclidean distance it assumes unit vectors: d² = 2 − 2 cos."""
    old, new = scale_of(kind), scale_of(target)
    if old == new:
        return scores
    closeness = old.closeness(scores)
    if old.is_distance != new.is_distance:
        closeness = 1 - closeness**2 / 2 if old.is_distance else _minus_root(2 - 2 * closeness)
    return new.from_closeness(closeness)


def magnitude(scores: Floats, kind: ScoreKind | None) -> Floats:
    """For each row, the size that its scores' rounding errors are relative to."""
    offset = scale_of(kind).offset if kind else 0.0
    largest: Floats = np.fmax.reduce(np.abs(scores), axis=1, initial=offset)
    return largest


def check_order(query_id: str, scores: Sequence[float], kind: ScoreKind) -> None:
    """Refuse one query's exact scores, best first, if they cannot be of this kind."""
    check_orders([(query_id, scores)], kind)


def check_orders(queries: Iterable[tuple[str, Sequence[float]]], kind: ScoreKind) -> None:
    """`check_order` for many, with the lists of one length that follow each other in one array."""
    for _, alike in groupby(queries, lambda query: len(query[1])):
        while some := list(islice(alike, _QUERIES_AT_ONCE)):
            query_ids, scores = zip(*some, strict=True)
            rows = np.array(scores, dtype=np.float64)
            for row, column in np.argwhere(~np.isfinite(rows))[:1].tolist():
                raise InvalidInputError(
                    f"query {query_ids[row]!r}: the score at rank {column + 1} is not finite"
                )
            rows[np.abs(rows) >= PADDING_SCORE] = np.nan
            check_exact_scores(query_ids, rows, kind)


def check_exact_scores(query_ids: Sequence[str], scores: Floats, kind: ScoreKind) -> None:
    """`check_order` for queries × ranks, with NaN where there is no score."""
    scale = scale_of(kind)
    size = magnitude(scores, kind)[:, None]
    slack = _RANGE_SLACK * np.maximum(size, 1)
    impossible = (scores < scale.lowest - slack) | (scores > scale.highest + slack)
    if impossible.any():
        row, column = np.argwhere(impossible)[0].tolist()
        raise InvalidInputError(
            f"query {query_ids[row]!r}: the score {scores[row, column]:g} at rank {column + 1} "
            f"is impossible for `score_kind` {kind!r}, which lies between {scale.lowest:g} and "
            f"{scale.highest:g}"
        )
    signed = scale.direction * scores
    if (signed[:, 1:] <= signed[:, :-1]).all():
        return
    # Against the worst so far, so that neither gaps nor many tiny steps hide a wrong order.
    worst = np.fmin.accumulate(signed, axis=1)
    wrong = signed > worst + ROUNDING * size
    if wrong.any():
        row, column = np.argwhere(wrong)[0].tolist()
        raise InvalidInputError(
            f"query {query_ids[row]!r}: the score {scores[row, column]:g} at rank {column + 1} "
            f"follows {scale.direction * worst[row, column]:g}, but with `score_kind` {kind!r} "
            f"scores {'fall' if scale.direction == 1 else 'rise'} down the list. "
            f"List the best first, or state the right `score_kind`"
        )
