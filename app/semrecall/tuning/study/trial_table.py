"""Every trial of a study, scored in all three metrics. Each setting is searched once."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semrecall.core.arrays import Floats, Ints
from semrecall.core.recall.estimates import MIN_SHARE, too_few_neighbors
from semrecall.core.recall.sampling import Sampled
from semrecall.core.recall.tolerant import Tolerance
from semrecall.core.tuning import picking
from semrecall.core.tuning.picking import Findings, Picks, Quality
from semrecall.core.weights import that_count
from semrecall.tuning.indexes.base import Backend, Key, Params, key_of
from semrecall.tuning.study.journal import Journal
from semrecall.tuning.study.trial import Trial, to_trial

Semantic = Callable[[Trial, Floats | None], Floats | Sampled]
_TIE_BREAK = 1e-12


class TrialTable:
    def __init__(
        self,
        backend: Backend,
        journal: Journal | None,
        semantic: Semantic,
        *,
        target: float,
        tolerance: Tolerance,
        seed: int,
        min_share: float = MIN_SHARE,
        weights: Floats | None = None,
    ) -> None:
        self.weights = weights
        self.backend, self.target, self._min_share = backend, target, min_share
        self.trials: list[Trial] = []
        self.searched = 0
        self.costs: Floats = np.empty(0)
        self._journal, self._tolerance, self._semantic = journal, tolerance, semantic
        self._folds = picking.assign_folds(len(backend.truth.query_ids), seed)
        self._numbers: dict[Key, int] = {}
        self.quality = Quality(*np.empty((2, 0, len(picking.METRICS), picking.FOLDS + 1)))

    def run(self, params: Params) -> int:
        """The number of that setting's trial."""
        if (key := key_of(params)) not in self._numbers:
            self._numbers[key] = len(self.trials)
            self.searched += 1
            self.trials.append(trial := self._trial(params))
            self.costs = np.append(self.costs, trial.cost)
            new = self._findings([trial], self.costs[-1:]).quality
            self.quality = Quality(
                np.concatenate([self.quality.mean, new.mean]),
                np.concatenate([self.quality.floor, new.floor]),
            )
        return self._numbers[key]

    def picks(self) -> Picks:
        return picking.pick(self.costs, self.quality, self.target)

    def keep(self, numbers: list[int]) -> None:
        """Drops the other trials."""
        self.trials, self.costs = [self.trials[n] for n in numbers], self.costs[numbers]
        self._numbers = {key_of(trial.params): n for n, trial in enumerate(self.trials)}
        self.quality = Quality(self.quality.mean[numbers], self.quality.floor[numbers])

    def reprice(self, order: Ints, costs: Floats) -> None:
        """`order` lists the trials from cheap to dear, and decides between equal costs."""
        priced = zip(self.trials, costs.tolist(), strict=True)
        self.trials = [replace(trial, cost=cost) for trial, cost in priced]
        self.costs = costs + _TIE_BREAK * (costs.max() or 1) * order.argsort()

    def rescore(self, semantic: Semantic) -> None:
        self._semantic = semantic
        self.quality = self.findings().quality

    def findings(self) -> Findings:
        return self._findings(self.trials, self.costs)

    def sampled(self, trial: Trial) -> Sampled | None:
        """If its Semantic Recall is an estimate."""
        return found if isinstance(found := self._semantic(trial, self.weights), Sampled) else None

    def too_few_neighbors(self, trial: Trial) -> str | None:
        return self._too_few(trial, self._figures(trial)[0])

    def _findings(self, trials: list[Trial], costs: Floats) -> Findings:
        values = np.empty((len(trials), len(picking.METRICS), len(self._folds)))
        errors = np.zeros(values.shape[:2])
        for number, trial in enumerate(trials):
            semantic, errors[number, picking.SEMANTIC] = self._figures(trial)
            if self._too_few(trial, semantic):
                semantic = np.full_like(semantic, np.nan)
            values[number] = trial.recall, semantic, trial.tolerant
        return Findings(costs, values, self._folds, self.target, self.weights, errors)

    def _figures(self, trial: Trial) -> tuple[Floats, float]:
        found = self._semantic(trial, self.weights)
        return (found.values, found.error) if isinstance(found, Sampled) else (found, 0)

    def _too_few(self, trial: Trial, semantic: Floats) -> str | None:
        values = that_count(np.array([semantic, trial.recall]), self.weights)
        having, queries = (~np.isnan(values)).sum(axis=1).tolist()
        return too_few_neighbors(having, queries, self._min_share)

    def _trial(self, params: Params) -> Trial:
        if self._journal is not None and (kept := self._journal.read(params)):
            return kept
        trial = to_trial(self.backend.truth, params, self.backend.search(params), self._tolerance)
        if self._journal is not None:
            self._journal.write(trial)
        return trial
