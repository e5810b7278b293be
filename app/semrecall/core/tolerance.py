"""Decides whether a run's scores allow Tolerant Recall, and computes it at any tolerance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from semrecall.core.arrays import Floats, ascending, count, mean_of, median_of
from semrecall.core.errors import InvalidInputError
from semrecall.core.hits import Hits
from semrecall.core.layout import Layout
from semrecall.core.recall import Ties
from semrecall.core.scores import ROUNDING, Scale, scale_of
from semrecall.core.tolerant_recall import automatic_tolerances, score_errors, tolerant_recall

Tolerance = float | Literal["auto"]

DEFAULT_TOLERANCE = 0.01
NO_DIVISOR = "the automatic tolerance is undefined, since every query's divisor is zero"


@dataclass(frozen=True)
class Matching:
    """A run set beside the truth, block by block."""

    layout: Layout
    hits: Sequence[Hits]
    ties: Sequence[Ties]
    scale: Scale | None
    score_error: float | None
    lacking: str | None
    """Why no tolerance at all can be applied."""

    def automatic_tolerance(self) -> float | None:
        if self.scale is None:
            return None
        return mean_of(ascending(automatic_tolerances(hits, self.scale) for hits in self.hits))

    def tolerant_recall(self, tolerance: float | None) -> tuple[Floats, str | None]:
        """Each query's value, or NaN throughout and the reason."""
        reason = self.lacking or _unfit_scores(self.score_error, tolerance)
        if reason or self.scale is None or tolerance is None:
            return np.full(len(self.layout.truth.query_ids), np.nan), reason
        pairs = zip(self.hits, self.ties, strict=True)
        parts = (tolerant_recall(hits, ties, self.scale, tolerance) for hits, ties in pairs)
        return self.layout.join(parts), None


def match(layout: Layout, blocks: Sequence[Hits], ties: Sequence[Ties]) -> Matching:
    lacking = _lacking_scores(layout, blocks)
    if (kind := layout.score_kind) is None:
        lacking = lacking or "score_kind is not stated, so the scores cannot be compared"
        return Matching(layout, blocks, ties, None, None, lacking)
    scale = scale_of(kind)
    error = median_of(ascending(score_errors(hits, scale) for hits in blocks))
    return Matching(layout, blocks, ties, scale, error, lacking)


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
    return None


def _unfit_scores(error: float | None, tolerance: float | None) -> str | None:
    if tolerance is None:
        return NO_DIVISOR
    if error is not None and error > max(tolerance / 2, ROUNDING):
        return (
            f"the run's scores typically differ from the truth's by {100 * error:.3g}%, more than "
            f"half the tolerance of {100 * tolerance:.3g}%, so they are estimates or on another "
            f"scale. Check their score_kind, or send the hits' exact scores, which "
            f"`semrecall truth --rescore` computes"
        )
    return None
