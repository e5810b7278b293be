"""Means over queries, with their spread, their interval and what undecided verdicts leave open."""

from dataclasses import dataclass

import numpy as np

from semrecall.core.arrays import Floats, ascending, mean_of, std_of
from semrecall.core.bootstrap import (
    FRACTION,
    MEAN_ROUNDING,
    Interval,
    mean_interval,
    weighted_interval,
)
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.semantic import SemanticRecalls, mean_bounds
from semrecall.core.weights import effective_queries

WIDEST_BOUNDS = 0.005
"""Semantic Recall has no mean while its bounds are further apart than this."""
MIN_SHARE = 0.5
"""Semantic Recall decides nothing unless this share of the queries has a semantic neighbor."""
NO_LABELS = "there are no relevance labels"


@dataclass(frozen=True)
class Estimate:
    """A mean over queries."""

    mean: float | None
    std: float | None
    """The sample standard deviation between queries."""
    ci95: Interval | None
    """Where the mean over other queries like these would probably lie: a 95% interval."""
    queries: int
    reason: str | None
    """Why there is no mean."""


@dataclass(frozen=True)
class SemanticEstimate(Estimate):
    """`queries` counts those known to have a semantic neighbor, unless it too is `estimated`."""

    bounds: Interval | None
    """The lowest and highest mean that the missing labels could lead to. Without `precision`,
    `mean` is None until they are within 0.005.
    """
    no_semantic_neighbors: int
    """How many queries have no semantic neighbor, and so are left out of the mean."""
    undecided_queries: int
    """How many queries' scores still depend on a missing label."""
    undecided_candidates: int
    estimated: bool
    """The mean comes from a random sample of the labels, as `precision` asked."""
    sampling_ci95: Interval | None
    """With `precision`: where the mean from all the labels lies, with 95% confidence."""


def estimate(
    values: Floats,
    reason: str | None,
    if_none: str = "there are no such queries",
    possible: Interval = FRACTION,
    weights: Floats | None = None,
) -> Estimate:
    """Of the values that are not NaN, unless there is a reason to give no mean."""
    if weights is None:
        values = ascending([values])
    else:
        rows = np.flatnonzero(~np.isnan(values) & (weights > 0))
        rows = rows[np.lexsort([weights[rows], values[rows]])]
        values, weights = values[rows], weights[rows]
    if reason or not len(values):
        return Estimate(None, None, None, len(values), reason or if_none)
    if weights is not None:
        return _weighted(values, weights, possible)
    interval = mean_interval(values, possible)
    return Estimate(mean_of(values), std_of(values), interval, len(values), None)


def _weighted(values: Floats, weights: Floats, possible: Interval) -> Estimate:
    # Measured from the least, equal values have exactly their own mean and no spread.
    above = values - values[0]
    lead, freedom = np.average(above, weights=weights), 1 - 1 / effective_queries(weights)
    variance = np.average((above - lead) ** 2, weights=weights)
    std = float(np.sqrt(variance / freedom)) if freedom > 0 else None
    interval = weighted_interval(values, weights, possible)
    return Estimate(float(values[0] + lead), std, interval, len(values), None)


def semantic_estimate(
    recalls: SemanticRecalls, labelled: bool, weights: Floats | None = None
) -> SemanticEstimate:
    bounds, reason = semantic_bounds(recalls, labelled, weights)
    return SemanticEstimate(
        **vars(estimate(recalls.value, reason, weights=weights)),
        bounds=bounds,
        no_semantic_neighbors=int((recalls.neighbors + recalls.undecided == 0).sum()),
        undecided_queries=int(recalls.open.sum()),
        undecided_candidates=int(recalls.undecided.sum()),
        estimated=False,
        sampling_ci95=None,
    )


def semantic_bounds(
    recalls: SemanticRecalls, labelled: bool, weights: Floats | None = None
) -> tuple[Interval | None, str | None]:
    """The bounds of the mean, and the reason if they allow no single figure."""
    if not labelled:
        return None, NO_LABELS
    bounds, undecided = mean_bounds(recalls, weights), int(recalls.undecided.sum())
    reason = None
    if bounds is None:
        reason = "no query has a semantic neighbor"
    elif bounds[1] - bounds[0] > WIDEST_BOUNDS + 1e-12:
        reason = (
            f"candidates that still lack labels ({undecided}) leave it anywhere from "
            f"{bounds[0]:.3f} to {bounds[1]:.3f}"
        )
    elif not recalls.neighbors.any():
        reason = (
            "no query is known to have a semantic neighbor; candidates that still lack labels: "
            f"{undecided}"
        )
    return bounds, reason


def check_share(min_share: float) -> None:
    if not 0 <= min_share <= 1:
        raise InvalidInputError(f"`min_share` is {min_share:g} but must be a fraction from 0 to 1")


def too_few_neighbors(having: int, queries: int, min_share: float = MIN_SHARE) -> str | None:
    """Why Semantic Recall cannot decide a gate or a pick, if only `having` queries count in it."""
    if having >= min_share * queries - MEAN_ROUNDING:
        return None
    return (
        f"only {having:,} of the {queries:,} queries are known to have a semantic neighbor, and "
        f"Semantic Recall says nothing about the others; a decision needs {100 * min_share:g}%"
    )
