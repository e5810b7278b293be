"""Buys the labels that decide a study's picks.

A cheap setting misses nearly everything, so scoring every trial would label all of the truth. So
the labels at hand give each open trial a forecast, and the next to be scored is one that would
then be picked. That ends when every pick, in every fold, is a trial with a real figure.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from semrecall.client.blocking import Client
from semrecall.core.arrays import Bools, Floats
from semrecall.core.data.ids import EMPTY
from semrecall.core.data.run import Run
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.sampling import (
    Sampled,
    Sampling,
    TopK,
    hashes_of,
    next_to_sample,
    sampled_recall,
)
from semrecall.core.tuning import forecast
from semrecall.core.tuning.picking import NO_PICK, RECALL, SEMANTIC, frontier
from semrecall.core.wording import counted, dollars
from semrecall.render.batches import status_of
from semrecall.schemas.batches import Batch, Caps
from semrecall.tuning.indexes.base import Key, RankedArrays, Truth, key_of
from semrecall.tuning.study.labels import Labels, from_dataset
from semrecall.tuning.study.trial import Trial
from semrecall.tuning.study.trial_table import TrialTable


class Buyer:
    def __init__(
        self,
        truth: Truth,
        client: Client,
        dataset: str,
        caps: Caps,
        labels: Labels,
        sampling: Sampling | None,
        weights: Floats | None,
    ) -> None:
        """Without `sampling`, the figures are exact."""
        self._truth, self._client, self._dataset, self._caps = truth, client, dataset, caps
        self.labels, self._sampling, self._weights = labels, sampling, weights
        exact = truth.by_id(truth.top).rankings()
        self._hashes = hashes_of({query: found.ids for query, found in exact.items()}, truth.k)
        self._asked: set[Key] = set()
        self._is_futile = False
        self._figures: dict[Key, Floats | Sampled] = {}
        self.batches: list[Batch] = []
        self.stopped: Batch | None = None
        """The last batch that did not get all its labels, unless later ones made up for it."""

    def check(self) -> None:
        """Fails now, and not after the search, if a text or a judge is lacking."""
        found = self._client.estimate_missing(
            self._dataset,
            self._run(self._truth.top.ids != EMPTY),
            k=self._truth.k,
            **self._caps.for_request(),
        )
        if found.refusal:
            raise InvalidInputError(found.refusal)

    def settle(self, table: TrialTable, refine: Callable[[], None]) -> None:
        """`refine` tries the settings that could undercut the table's picks."""
        while not self._is_futile and (trial := self._next(table, refine)):
            self._asked.add(key_of(trial.params))
            self._buy(self._run(self._found(trial)))
            self.labels, self._figures = from_dataset(self._truth, self._client, self._dataset), {}
            table.rescore(self._semantic)
            # Some failed labels need not end it. A pause or a cancellation does.
            paused = self.stopped and self.stopped.status != "partial"
            self._is_futile = bool(paused or (table.picks().trial[SEMANTIC] == NO_PICK).all())
        table.rescore(self._semantic)
        asked = [one for one in table.trials if key_of(one.params) in self._asked]
        if self.stopped and self.batches[-1].status == "done" and all(map(self._is_known, asked)):
            self.stopped = None

    def forecast(self, table: TrialTable) -> None:
        """Scores the open trials by their forecasts, until the next `settle`."""
        chances = forecast.chances_of_relevance(self.labels.verdicts)

        def expected(trial: Trial, weights: Floats | None) -> Floats | Sampled:
            if self._is_open(trial):
                return forecast.from_chances(self._found(trial), chances)
            return self._semantic(trial, weights)

        table.rescore(expected)

    def keep_estimates(self, runs: Iterable[str]) -> None:
        """A stored run has an estimate once it has been asked for. Its labels are there by now."""
        for name in runs if self._sampling and not self.stopped else ():
            self._buy(name)

    def notes(self) -> list[str]:
        bought = sum(batch.labels.judged for batch in self.batches)
        costs = [batch.cost_usd for batch in self.batches]
        cost = None if None in costs else sum(filter(None, costs))
        notes = [f"Bought {counted(bought, 'label')} ({dollars(cost)})."]
        if self._sampling:
            notes.append(
                f"Semantic Recall is estimated from a sample of the labels, to within "
                f"{self._sampling.precision:g}, and the margin allows for that. --precision 0 "
                f"makes it exact."
            )
        if batch := self.stopped:
            notes.append(
                f"Batch {batch.id} is {status_of(batch)}, so cheaper settings than those shown "
                f"may keep the Semantic Recall.{f' {batch.reason}' if batch.reason else ''}"
            )
        return notes

    def _next(self, table: TrialTable, refine: Callable[[], None]) -> Trial | None:
        """The dearest first: it misses the least, and its labels improve the other forecasts."""
        if not self._asked:
            return table.trials[int(table.picks().trial[RECALL, 0])]
        self.forecast(table)
        refine()
        picked = [table.trials[n] for n in np.unique(table.picks().trial) if n != NO_PICK]
        dearest = max(filter(self._is_open, picked), key=lambda trial: trial.cost, default=None)
        return dearest or next(filter(self._is_open, _below_a_wasteful_pick(table)), None)

    def _is_open(self, trial: Trial) -> bool:
        return key_of(trial.params) not in self._asked and not self._is_known(trial)

    def _is_known(self, trial: Trial) -> bool:
        found = self._semantic(trial, self._weights)
        return isinstance(found, Sampled) or not np.isnan(found).all()

    def _semantic(self, trial: Trial, weights: Floats | None) -> Floats | Sampled:
        if (key := key_of(trial.params)) not in self._figures:
            self._figures[key] = self._sampled(trial) or self.labels.semantic(trial, weights)
        return self._figures[key]

    def _sampled(self, trial: Trial) -> Sampled | None:
        """The same sample that the dataset draws for the trial's run, if its labels are in."""
        if not self._sampling:
            return None
        found, members = self._found(trial), self._truth.top.ids != EMPTY
        nothing = np.zeros_like(found)
        weights = np.where(members.any(axis=1), 1.0 if self._weights is None else self._weights, 0)
        top = TopK(
            self._hashes, found | ~members, nothing, nothing.sum(1), self.labels.verdicts, weights
        )
        asked = key_of(trial.params) in self._asked
        if not asked and next_to_sample(top, self._sampling, nothing).any():
            return None
        sampled = sampled_recall(top, self._sampling)
        return sampled if sampled and sampled.precise else None

    def _found(self, trial: Trial) -> Bools:
        """For a run without ties. An exact figure needs the labels of the tied misses too."""
        found = trial.credited(self._truth.k) if self._sampling else trial.found(self._truth.k)
        # A run must not be empty.
        found[0, 0] |= not found.any()
        return found

    def _buy(self, run: Run | str) -> None:
        spent = sum(batch.committed_usd for batch in self.batches)
        calls = sum(judge.calls for batch in self.batches for judge in batch.judges.values())
        options: dict[str, Any] = {**self._caps.for_request(spent, calls), "k": self._truth.k}
        if how := self._sampling:
            options |= {"precision": how.precision, "seed": how.seed, "min_share": how.min_share}
        weights = [] if self._weights is None else self._weights.tolist()
        options["weights"] = dict(zip(self._truth.query_ids, weights, strict=False))
        result = self._client.metrics(self._dataset, run, judge_missing=True, **options)
        if batch := getattr(result, "batch", None):
            self.batches.append(batch)
            self.stopped = self.stopped if batch.status == "done" else batch

    def _run(self, found: Bools) -> Run:
        return self._truth.by_id(RankedArrays(np.where(found, self._truth.top.ids, EMPTY)))


def _below_a_wasteful_pick(table: TrialTable) -> list[Trial]:
    """The next cheaper trial, whatever its forecast, if the pick has much to spare."""
    picks = table.picks()
    picked = picks.trial[SEMANTIC, 0]
    if not picks.slack[picked, SEMANTIC, 0] > (1 - table.target) / 2:
        return []
    recalls = table.quality.mean[:, RECALL, 0]
    unbeaten = frontier(table.costs, recalls)
    below = (table.costs < table.costs[picked]) & (recalls < recalls[picked])
    return [table.trials[number] for number in unbeaten[below[unbeaten]][-1:]]
