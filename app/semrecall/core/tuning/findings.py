"""From the trials' figures for each query to the picks, their cross-validation and the savings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from semrecall.core.arrays import Floats, Ints, defined
from semrecall.core.bootstrap import SIGNED
from semrecall.core.compare import picking
from semrecall.core.compare.picking import EQUAL, METRICS, NO_PICK, RECALL, Picks, Quality
from semrecall.core.recall.estimates import estimate
from semrecall.core.tuning.results import CostSaving, Pick, Savings, Setting, Three, Two

_FEWEST_QUERIES = 30
_FRONTIER_POINTS = 14


def queries_needed(target: float) -> int:
    """With fewer, one bad query more or less outweighs all the loss that the target allows."""
    return max(_FEWEST_QUERIES, ceil(round(1 / max(1 - target, 0.001), 6)))


@dataclass(frozen=True)
class Findings:
    costs: Floats
    values: Floats
    """Trials × metrics × queries."""
    folds: Ints
    target: float

    @cached_property
    def quality(self) -> Quality:
        return picking.quality(self.values, self.folds)

    @cached_property
    def picks(self) -> Picks:
        return picking.pick(self.costs, self.quality, self.target)

    def queries(self) -> Three[int]:
        return Three(*(~np.isnan(self.values)).sum(axis=2).max(axis=0).tolist())

    def in_sample(self, trial: int) -> Three[float | None]:
        return Three(*map(defined, self.quality.mean[trial, :, 0]))

    def worth_showing(self) -> list[int]:
        """The picks and some of each metric's frontier around them, the cheapest first."""
        means = self.quality.mean[:, :, 0]
        unbeaten = np.concatenate([picking.frontier(self.costs, means[:, m]) for m in METRICS])
        unbeaten = unbeaten[np.argsort(self.costs[unbeaten], kind="stable")]
        picked = self.picks.trial[:, 0][self.picks.trial[:, 0] != NO_PICK]
        if len(picked):
            cost, around = self.costs[unbeaten], self.costs[picked]
            unbeaten = unbeaten[(cost >= around.min() / 3) & (cost <= around.max() * 3)]
        shown = {*picked.tolist(), *picking.spread(unbeaten, self.costs, _FRONTIER_POINTS).tolist()}
        return sorted(shown, key=lambda trial: (self.costs[trial], trial))

    def pick(self, goal: int, settings: Mapping[int, Setting]) -> Pick | None:
        if (trial := int(self.picks.trial[goal, 0])) == NO_PICK:
            return None
        estimates = [estimate(values, None) for values in self._held_out(goal)]
        return Pick(
            **vars(settings[trial]),
            reached=bool(self.picks.reached[goal, 0]),
            held_out=Three(*(found.mean for found in estimates)),
            held_out_ci95=Three(*(found.ci95 for found in estimates)),
            held_out_bytes_read=self._held_out_cost(goal),
        )

    def savings(self, reasons: Three[str | None]) -> Savings:
        """`reasons` says why a metric has no pick."""
        why = list(reasons)
        return Savings(
            at_same_number=Two(*(self._saving(metric, metric, why[metric]) for metric in EQUAL)),
            at_equal_quality=Two(*(self._saving(g, m, why[m]) for m, g in EQUAL.items())),
        )

    def _saving(self, goal: int, metric: int, reason: str | None) -> CostSaving:
        baseline, trial = self.picks.trial[[RECALL, goal], 0]
        if trial == NO_PICK or np.isnan(self.quality.mean[baseline, metric, 0]):
            reason = reason or "labels that the pick for recall needs are missing"
        elif not self.picks.reached[[RECALL, goal], 0].all():
            reason = "the target is out of reach"
        elif not self.costs[baseline]:
            reason = "the pick for recall reads nothing"
        if reason:
            return CostSaving(None, None, None, None, reason)
        before, after = self._held_out_cost(RECALL), self._held_out_cost(goal)
        changes = self._held_out(goal)[metric] - self._held_out(RECALL)[metric]
        change = estimate(changes, None, possible=SIGNED)
        return CostSaving(
            saving=float(1 - self.costs[trial] / self.costs[baseline]),
            held_out_saving=1 - after / before if before and after is not None else None,
            held_out_difference=change.mean,
            held_out_difference_ci95=change.ci95,
            reason=None,
        )

    def _held_out(self, goal: int) -> Floats:
        return picking.held_out(self.values, self.folds, self.picks.trial[goal])

    def _held_out_cost(self, goal: int) -> float | None:
        if np.isnan(self._held_out(goal)[RECALL]).all():
            return None
        return float(self.costs[self.picks.trial[goal, 1:]].mean())
