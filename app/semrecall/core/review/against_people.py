"""How far a judge's verdicts match people's, where they differ, and which threshold fits best.

The arrays have a value for each pair. `queries` numbers each pair's query, and the intervals
resample those. A judge's `values` are its grades or scores, with NaN where it gave none.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from semrecall.core.agreement.coefficients import kappa
from semrecall.core.agreement.counts import coefficient_intervals
from semrecall.core.arrays import Floats, Ints, defined, ratio
from semrecall.core.bootstrap import Interval, intervals, resampling_units, resampling_weights
from semrecall.core.data.votes import UNDECIDED, Verdicts

_FOLDS = 10
_MOST_CUTOFFS = 200


@dataclass(frozen=True)
class HumanAgreement:
    """On the `n` pairs that both the judge and people labelled."""

    n: int
    kappa: float | None
    kappa_ci95: Interval | None
    precision: float | None
    """Of the pairs that the judge calls relevant, the share that people do too."""
    precision_ci95: Interval | None
    recall: float | None
    """Of the pairs that people call relevant, the share that the judge does too."""
    recall_ci95: Interval | None
    relevant_rate: float | None
    """By the people."""


@dataclass(frozen=True)
class Difference:
    mean: float
    ci95: Interval | None


def verdicts_at(values: Floats, threshold: float | Floats) -> Verdicts:
    return np.where(np.isnan(values), UNDECIDED, values >= threshold).astype(np.int8)


def against_people(judge: Verdicts, people: Verdicts, queries: Ints) -> HumanAgreement:
    by_unit = _tables(judge, people, queries)
    table, figures = by_unit.sum(axis=-1), (kappa, _precision, _recall)
    weights = resampling_weights(by_unit.shape[-1])
    (of_kappa,), (of_precision,), (of_recall,) = coefficient_intervals(
        weights, by_unit[:, :, None], *figures
    )
    return HumanAgreement(
        int(table.sum()),
        defined(kappa(table)),
        of_kappa,
        defined(_precision(table)),
        of_precision,
        defined(_recall(table)),
        of_recall,
        defined(ratio(table[:, 1].sum(), table.sum())),
    )


def kappa_difference(
    judge: Verdicts, other: Verdicts, people: Verdicts, queries: Ints
) -> Difference | None:
    """The judge's kappa minus the other's, on the pairs that both labelled."""
    shared = np.where((judge == UNDECIDED) | (other == UNDECIDED), UNDECIDED, people)
    first, second = (_tables(verdicts, shared, queries) for verdicts in (judge, other))
    mean = defined(kappa(first.sum(axis=-1)) - kappa(second.sum(axis=-1)))
    if mean is None or first.shape[-1] < 2:
        return None if mean is None else Difference(mean, None)
    weights = resampling_weights(first.shape[-1])
    return Difference(mean, intervals((kappa(first @ weights) - kappa(second @ weights))[None])[0])


def wrong_pairs(values: Floats, threshold: float, people: Verdicts, graded: bool = True) -> Ints:
    """Their positions, with those first that the judge put farthest on the wrong side."""
    judge = verdicts_at(values, threshold)
    wrong = np.flatnonzero((judge != people) & (judge != UNDECIDED) & (people != UNDECIDED))
    border = threshold - 0.5 if graded else threshold
    return wrong[np.argsort(-np.abs(values[wrong] - border), kind="stable")]


def best_threshold(
    values: Floats, people: Verdicts, queries: Ints, current: float, grades: Sequence[int] | None
) -> tuple[float, Verdicts]:
    """The threshold with the highest kappa, and verdicts from which to measure it fairly.

    Unless it is the current one, they come from cross-validation: a pair's threshold is chosen
    without its query's labels. The current one stays unless those verdicts beat its own, so that
    no judge is ranked lower for being tuned. `grades` is the judge's scale, or None for scores.
    """
    as_is = verdicts_at(values, current)
    known = (as_is != UNDECIDED) & (people != UNDECIDED)
    if len(np.unique(people[known])) < 2:
        return current, as_is
    others = _cutoffs(values[known]) if grades is None else grades[1:]
    # The nearest to the current one wins a tie.
    options = np.array([current, *sorted(others, key=lambda it: abs(it - current))])
    groups = np.unique(queries[known], return_inverse=True)[1]
    folds = np.zeros(len(values), np.int64)
    folds[known] = (groups if groups.max() else np.arange(len(groups))) % _FOLDS
    # 2 × 2 × options × folds
    tables = np.stack(
        [_count(values[known] >= it, people[known], folds[known], _FOLDS) for it in options], 2
    )
    whole = tables.sum(axis=-1, keepdims=True)
    by_fold = np.nan_to_num(kappa(whole - tables), nan=-1).argmax(axis=0)
    fitted = kappa(whole[..., 0])
    held_out = kappa(tables[:, :, by_fold, np.arange(_FOLDS)].sum(axis=-1))
    if (best := fitted.argmax()) and held_out > fitted[0]:
        return float(options[best]), verdicts_at(values, options[by_fold][folds])
    return current, as_is


def _cutoffs(scores: Floats) -> list[float]:
    """Between neighbouring scores, each with no more digits than it takes to lie there."""
    levels = np.unique(scores)
    if len(levels) < 2:
        return []
    gaps = np.unique(np.linspace(0, len(levels) - 2, _MOST_CUTOFFS).round().astype(int))
    found = []
    for low, high in zip(levels[gaps].tolist(), levels[gaps + 1].tolist(), strict=True):
        rounded = (round((low + high) / 2, digits) for digits in range(1, 17))
        found.append(next((it for it in rounded if low < it < high), high))
    return found


def _tables(judge: Verdicts, people: Verdicts, queries: Ints) -> Floats:
    """The judge's verdict × the people's × the units that are resampled."""
    both = (judge != UNDECIDED) & (people != UNDECIDED)
    distinct, numbers = np.unique(queries[both], return_inverse=True)
    units = resampling_units(len(distinct))
    return _count(judge[both], people[both], units[numbers], int(units.max(initial=0)) + 1)


def _count(judge: np.ndarray, people: Verdicts, units: Ints, size: int) -> Floats:
    cells = (2 * judge.astype(np.int64) + people) * size + units
    return np.bincount(cells, minlength=4 * size).reshape(2, 2, size).astype(np.float64)


def _precision(table: Floats) -> Floats:
    return ratio(table[1, 1], table[1].sum(axis=0))


def _recall(table: Floats) -> Floats:
    return ratio(table[1, 1], table[:, 1].sum(axis=0))
