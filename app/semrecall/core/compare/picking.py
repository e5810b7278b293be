"""Picks the cheapest trial that meets a goal, on all queries and without each of five folds.

A part is a set of queries to pick on: part 0 is all of them, and part f + 1 leaves out fold f.
"""

from dataclasses import dataclass

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints, ratio
from semrecall.core.bootstrap import MEAN_ROUNDING

FOLDS = 5
MARGIN = 2
"""In standard errors of the mean over queries."""
NO_PICK = -1

RECALL, SEMANTIC, TOLERANT = METRICS = range(3)
EQUAL = {SEMANTIC: 3, TOLERANT: 4}
"""The first three goals are the target in each metric. These two match the pick for recall."""


def deal_folds(queries: int, seed: int) -> Ints:
    """Each query's fold."""
    return np.random.default_rng(seed).permutation(queries) % FOLDS


@dataclass(frozen=True)
class Quality:
    """Trials × metrics × parts, and NaN where it is undefined."""

    mean: Floats
    floor: Floats
    """The mean less the margin."""


def quality(values: Floats, folds: Ints) -> Quality:
    """`values` is trials × metrics × queries, with NaN for a query that does not count."""
    parts = (folds[:, None] != np.arange(-1, FOLDS)).astype(np.float64)
    # Measured from the best, equal values have a variance of exactly zero.
    best = np.fmax.reduce(values, axis=2, keepdims=True)
    losses = np.nan_to_num(best - values)
    size = ~np.isnan(values) @ parts
    loss = ratio(losses @ parts, size)
    variance = ratio(np.maximum(losses**2 @ parts - size * loss**2, 0), size - 1)
    return Quality(best - loss, best - loss - MARGIN * np.sqrt(ratio(variance, size)))


@dataclass(frozen=True)
class Picks:
    slack: Floats
    """Trials × goals × parts: by how much each trial exceeds each goal."""
    trial: Ints
    """Goals × parts: the cheapest that meets the goal, or else the nearest, or else NO_PICK."""
    reached: Bools


def pick(costs: Floats, found: Quality, target: float) -> Picks:
    """The target must hold with the margin. Equal quality is the paper's rule, and has none."""
    to_target = found.floor - target + MEAN_ROUNDING
    baseline, _ = _cheapest(costs, to_target[:, RECALL])
    means = found.mean[:, list(EQUAL)]
    level = np.take_along_axis(means, baseline[None, None, :], axis=0)
    to_equal = np.where(baseline == NO_PICK, np.nan, means - level + MEAN_ROUNDING)
    slack = np.concatenate([to_target, to_equal], axis=1)
    return Picks(slack, *_cheapest(costs, slack))


def _cheapest(costs: Floats, slack: Floats) -> tuple[Ints, Bools]:
    by_cost = np.argsort(costs, kind="stable")
    # Every trial that passes ties at zero, and argmax takes the first.
    merit = np.minimum(np.nan_to_num(slack[by_cost], nan=-np.inf), 0)
    best = merit.max(axis=0)
    return np.where(np.isinf(best), NO_PICK, by_cost[merit.argmax(axis=0)]), best == 0


def held_out(values: Floats, folds: Ints, picked: Ints) -> Floats:
    """Metrics × queries: each query under the trial that was picked without its fold.

    `picked` has one trial for each part. A metric that any of them lacks is NaN throughout.
    """
    trials = picked[1:][folds]
    pooled: Floats = values[trials, :, np.arange(len(folds))].T
    lacking = np.isnan(values[np.unique(trials)]).all(axis=2).any(axis=0)
    pooled[lacking | (trials == NO_PICK).any() | (len(folds) < FOLDS)] = np.nan
    return pooled


def frontier(costs: Floats, means: Floats) -> Ints:
    """The trials that beat every cheaper one, the cheapest first."""
    known = np.nan_to_num(means, nan=-np.inf)
    order = np.lexsort((-known, costs))
    before = np.maximum.accumulate(np.concatenate([[-np.inf], known[order]]))[:-1]
    kept: Ints = order[known[order] > before]
    return kept


def spread(trials: Ints, costs: Floats, most: int) -> Ints:
    """At most so many of the trials, which are in order of cost, at even ratios of cost."""
    if len(trials) <= most:
        return trials
    logs = np.log1p(costs[trials])
    nearest = np.abs(logs - np.linspace(logs[0], logs[-1], most)[:, None]).argmin(axis=1)
    return trials.take(np.unique(nearest))
