"""Tolerant Recall = (size of the largest one-to-one matching between R and G) / |G|.

A hit r may stand for a member g if closeness(r) ≥ closeness(g) − x·|closeness(g)|. For a positive
similarity that is the s(r) ≥ s(g)·(1 − x) of Kuffo et al. (arXiv 2604.20417), and for a distance
it is d(r) ≤ d(g)·(1 + x).
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from semrecall.core.arrays import Floats, Ints, ascending, count, mean_of, median_of, ratio
from semrecall.core.data.scores import ROUNDING, Scale, scale_of
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.layout import Layout
from semrecall.core.recall.matching import Hits, Matching, Ties

Tolerance = float | Literal["auto"]

DEFAULT_TOLERANCE = 0.01
# A score that sits on its threshold in decimal must not miss it in binary.
_ON_THE_LINE = 1e-12
_LAST_DIGITS = 1e-6
_MAGNITUDE = (1 << 63) - 2
"""All of a float64 but its sign and its last bit."""
NO_DIVISOR = (
    "the automatic tolerance is undefined, since it would divide by a score of zero in every query"
)


def tolerant_recall(hits: Hits, ties: Ties, scale: Scale, tolerance: float) -> Floats:
    """NaN for a query without candidates."""
    scores = np.where(np.isnan(hits.exact_scores), hits.own_scores, hits.exact_scores)
    np.copyto(scores, hits.last_score[:, None], where=ties.hits)
    members = scale.closeness(hits.member_scores)
    thresholds = members - (tolerance + _ON_THE_LINE) * np.abs(members)
    return ratio(largest_matching(scale.closeness(scores), thresholds), hits.size)


def largest_matching(hits: Floats, thresholds: Floats) -> Ints:
    """How many of each row's thresholds can have a hit of their own that reaches them.

    With the thresholds descending and c(j) hits reaching the j-th, Hall's theorem leaves
    max(0, max over j of j − c(j)) without one. NaN is an empty slot on either side.
    """
    # Nothing reaches an empty slot's threshold, and an empty slot reaches nothing.
    keys = np.concatenate([np.fmin(-hits, np.inf), np.fmax(-thresholds, -np.inf)], axis=1)
    # Sorting is far faster than argsort, so each key carries its side in its last bit. As sign and
    # magnitude turned into an integer, a float keeps its order.
    bits = keys.view(np.int64)
    ordered = (bits & _MAGNITUDE) * (bits >> 63 | 1)
    ordered[:, hits.shape[1] :] |= 1
    ordered.sort(axis=1)
    shortfall = np.cumsum(2 * (ordered.astype(np.int8) & 1) - 1, axis=1, dtype=np.int32)
    matched: Ints = thresholds.shape[1] - shortfall.max(axis=1, initial=0).astype(np.int64)
    return matched


def automatic_tolerances(hits: Hits, scale: Scale) -> Floats:
    """|score at rank ⌈2k/3⌉ − score at rank k| / |score at rank 1|, for each query.

    Distances are divided by the one at rank k instead, since the first may be zero. A query with
    fewer than k candidates uses its own depth. NaN where the divisor is zero.
    """
    ranks = np.stack([np.ones_like(hits.size), (2 * hits.size + 2) // 3, hits.size], axis=1)
    first, middle, last = scale.closeness(np.take_along_axis(hits.member_scores, ranks - 1, 1)).T
    return ratio(np.abs(middle - last), np.abs(last if scale.is_distance else first))


def score_errors(hits: Hits, scale: Scale) -> Floats:
    """The run's relative error on each score that the truth also has."""
    return relative_errors(hits.own_scores, hits.exact_scores, hits.magnitude[:, None], scale)


def relative_errors(own: Floats, true: Floats, magnitude: Floats | float, scale: Scale) -> Floats:
    """|closeness(own) − closeness(true)| / |closeness(true)|, wherever both are given."""
    exact = scale.closeness(true)
    error = np.abs(scale.closeness(own) - exact)
    # Rounding is no error, though it looks vast beside a query's zero distance to itself.
    error *= np.abs(own - true) > _LAST_DIGITS * magnitude
    # The floor keeps the error on a score of zero finite.
    errors: Floats = error / np.maximum(np.abs(exact), error / 1e6 + np.finfo(np.float64).tiny)
    return errors[~np.isnan(errors)]


class TolerantRecalls:
    """Decides whether a run's scores allow Tolerant Recall, and computes it at any tolerance."""

    def __init__(self, matching: Matching) -> None:
        self._matching, kind = matching, matching.layout.score_kind
        self._scale = scale = scale_of(kind) if kind else None
        self._lacking = _lacking_scores(matching.layout, matching.hits)
        self.score_error = None
        if scale:
            self.score_error = median_of(ascending(score_errors(h, scale) for h in matching.hits))

    def automatic_tolerance(self) -> float | None:
        if (scale := self._scale) is None:
            return None
        return mean_of(ascending(automatic_tolerances(h, scale) for h in self._matching.hits))

    def at(self, tolerance: float | None) -> tuple[Floats, str | None]:
        """Each query's value, or NaN throughout and the reason."""
        matching = self._matching
        reason = self._lacking or _unfit_scores(self.score_error, tolerance)
        if reason or self._scale is None or tolerance is None:
            return np.full(len(matching.layout.truth.query_ids), np.nan), reason
        pairs = zip(matching.hits, matching.ties, strict=True)
        parts = (tolerant_recall(hits, ties, self._scale, tolerance) for hits, ties in pairs)
        return matching.layout.join(parts), None


def check_tolerance(tolerance: Tolerance) -> None:
    is_number = isinstance(tolerance, int | float | np.floating)
    if not (0 <= float(tolerance) < 1 if is_number else tolerance == "auto"):
        raise InvalidInputError(
            f'tolerance is {tolerance!r} but must be "auto" or a fraction from 0 to below 1, '
            f"such as 0.01 for 1%"
        )


def _lacking_scores(layout: Layout, blocks: Sequence[Hits]) -> str | None:
    unscored = layout.join(count(h.members & np.isnan(h.member_scores)) > 0 for h in blocks)
    if unscored.any():
        return f"the truth lacks scores, first for query {layout.names(unscored)[0]!r}"
    if all(np.isnan(hits.own_scores).all() for hits in blocks):
        return "the run has no scores"
    unknown = (h.outside & np.isnan(h.own_scores) & np.isnan(h.exact_scores) for h in blocks)
    unscored = layout.join(count(mask) > 0 for mask in unknown)
    if unscored.any():
        return (
            f"the run lacks scores for hits outside the truth, first for query "
            f"{layout.names(unscored)[0]!r}"
        )
    if not layout.score_kind:
        return "`score_kind` is not stated, so the scores cannot be compared"
    return None


def _unfit_scores(error: float | None, tolerance: float | None) -> str | None:
    if tolerance is None:
        return NO_DIVISOR
    if error is not None and error > max(tolerance / 2, ROUNDING):
        return (
            f"the run's scores typically differ from the truth's by {100 * error:.3g}%, more than "
            f"half the tolerance of {100 * tolerance:.3g}%, so they are estimates or on another "
            "scale. Check their `score_kind`, or send the hits' exact scores, which `semrecall "
            "truth --rescore` computes. If the scores are right, the ids may name other "
            "documents than the truth's, as row numbers of the corpus would. Then the other "
            "recalls are wrong too"
        )
    return None
