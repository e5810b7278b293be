"""Picks among given runs, on any measures, by the rule that a study uses for its trials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from semrecall.core.arrays import Floats, Ints
from semrecall.core.compare.scores import Scores
from semrecall.core.recall.estimates import Estimate, estimate, too_few_neighbors
from semrecall.core.tuning import picking
from semrecall.core.tuning.picking import NO_PICK, Quality
from semrecall.core.weights import that_count

Outcome = Literal["meets", "falls_short", "undecided"]


@dataclass(frozen=True)
class Contest:
    """Missing labels count against a run, so that a pick holds however they turn out.

    A run that has an estimate competes on that, with a margin for its error.
    """

    costs: Floats
    """NaN for a run that cannot be picked. Of equally cheap runs the first wins."""
    scores: Sequence[Sequence[Scores]]
    """By run and then by measure, all of the same queries."""
    target: float
    seed: int
    min_share: float

    @cached_property
    def picks(self) -> picking.Picks:
        slack = picking.to_target(self.at_worst, self.target)
        eligible = np.where(np.isnan(self.costs)[:, None, None], np.nan, slack)
        return picking.Picks(slack, *picking.cheapest(self.costs, eligible))

    @cached_property
    def at_worst(self) -> Quality:
        return picking.quality(self._lows, self._folds, self._weights, self._errors)

    @cached_property
    def outcomes(self) -> list[list[Outcome | None]]:
        """By run and measure. None where there is no figure that labels could give."""
        highs = np.array([[_at_best(scores) for scores in run] for run in self.scores])
        at_best = picking.quality(highs, self._folds, self._weights)
        most = picking.to_target(at_best, self.target)[:, :, 0]
        chosen = [self.picks.slack[:, :, 0] >= 0, most < 0, np.isnan(most)]
        names = [np.array(name, object) for name in ("meets", "falls_short", None, "undecided")]
        outcomes: list[list[Outcome | None]] = np.select(chosen, names[:3], names[3]).tolist()
        return outcomes

    def queries(self, measure: int) -> tuple[int, bool]:
        """How many count toward the measure, and whether those are too few for the target."""
        values = self._lows[:, measure]
        too_few = picking.too_few_queries(values, self._weights, self.target)
        return int((~np.isnan(values)).any(axis=0).sum()), too_few

    def why_no_pick(self, measure: int) -> str | None:
        if self.picks.trial[measure, 0] != NO_PICK:
            return None
        scores = self.scores[int(np.isnan(self.costs).argmin())][measure]
        if why := not scores.reason and self._too_few(scores):
            return f"it is undecided: {why}. To pick anyway, lower `min_share`"
        return scores.estimate().reason or "a pick needs at least two queries"

    def as_study(self, recalls: Sequence[int | None]) -> picking.Findings:
        """On the three recalls alone, given their places among the measures."""
        values = np.full((len(self.costs), len(recalls), len(self._folds)), np.nan)
        errors, eligible = np.zeros(values.shape[:2]), ~np.isnan(self.costs)
        for metric, measure in enumerate(recalls):
            if measure is not None:
                values[eligible, metric] = self._lows[eligible, measure]
                errors[:, metric] = self._errors[:, measure]
        return picking.Findings(self.costs, values, self._folds, self.target, self._weights, errors)

    def held_out(self, picked: Ints, goal: int) -> tuple[list[Estimate], float | None]:
        """Each measure and the cost, when every fold gets the run that was picked without it."""
        pooled = picking.held_out(self._lows, self._folds, picked)
        found = [estimate(values, None, weights=self._weights) for values in pooled]
        return found, None if found[goal].mean is None else float(self.costs[picked[1:]].mean())

    def frontier(self, measure: int) -> list[int]:
        means = np.where(np.isnan(self.costs), np.nan, self.at_worst.mean[:, measure, 0])
        unbeaten: list[int] = picking.frontier(self.costs, means).tolist()
        return unbeaten

    @property
    def _weights(self) -> Floats | None:
        return self.scores[0][0].weights

    @cached_property
    def _errors(self) -> Floats:
        return np.array([[s.sampled.error if s.sampled else 0 for s in run] for run in self.scores])

    @cached_property
    def _folds(self) -> Ints:
        return picking.assign_folds(len(self.scores[0][0].query_ids), self.seed)

    @cached_property
    def _lows(self) -> Floats:
        return np.array([[self._at_worst(scores) for scores in run] for run in self.scores])

    def _at_worst(self, scores: Scores) -> Floats:
        if self._too_few(scores) or (bounds := scores.bounds()) is None:
            return np.full(len(scores.low), np.nan)
        if scores.sampled:
            return scores.sampled.values
        counted = ~np.isnan(scores.value)
        # As in a study, a Semantic Recall that has a mean rests on the queries known to count.
        if scores.undecided is None or scores.estimate().mean is None:
            counted |= scores.low < bounds[0]
        return np.where(counted, scores.low, np.nan)

    def _too_few(self, scores: Scores) -> str | None:
        if scores.undecided is None:
            return None
        values = scores.sampled.values if scores.sampled else scores.value
        has_neighbor = ~np.isnan(that_count(values, self._weights))
        return too_few_neighbors(int(has_neighbor.sum()), len(has_neighbor), self.min_share)


def _at_best(scores: Scores) -> Floats:
    """A query that may stay without a figure counts only if it raises the mean."""
    if sampled := scores.sampled:
        return sampled.values + (sampled.interval[1] - sampled.mean)
    best = (scores.bounds() or (0, 0))[1]
    return np.where(~np.isnan(scores.value) | (scores.high >= best), scores.high, np.nan)
