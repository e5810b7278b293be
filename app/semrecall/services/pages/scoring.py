"""Chooses a stored run, opens the revision that it belongs to, and scores runs against that."""

import asyncio
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

from semrecall.core.data.run import Ranking, Run
from semrecall.core.recall.evaluation import overall
from semrecall.core.recall.layout import lay_out
from semrecall.core.recall.measurement import measure
from semrecall.core.recall.results import Recalls
from semrecall.schemas.pages import RunChoice
from semrecall.services.pages.opening import Opened, open_dataset
from semrecall.store.datasets import datasets, runs
from semrecall.store.datasets.runs import StoredRun
from semrecall.store.postgres.database import Connection

Hits = Mapping[str, Ranking]
_ALL = 2**31 - 1
_MOST_KEPT = 1000


@dataclass(frozen=True)
class Means:
    recalls: Recalls
    depth: int


_kept: dict[Hashable, Means] = {}
"""A sweep stores dozens of runs, and each view lists them. The last used is last."""


@dataclass(frozen=True)
class Selection:
    opened: Opened
    stored: list[StoredRun]
    """Of every revision, the latest first."""
    chosen: StoredRun | None
    hits: Hits
    choice: RunChoice

    @cached_property
    def run(self) -> Run:
        return self.opened.to_run("run", self.hits)

    @cached_property
    def options(self) -> dict[str, Any]:
        """By default k is as deep as both the truth and the run go."""
        truth = max((len(ranked.doc_ids) for ranked in self.opened.labelled.lists), default=0)
        k = self.choice.k or max(1, min(truth, depth(self.hits)))
        return {"k": k, "tolerance": self.choice.tolerance}

    async def means(self, connection: Connection, run: StoredRun) -> Means:
        """Of another run of the revision, without the groups, whose intervals take longest."""
        opened, (k, tolerance) = self.opened, self.options.values()

        def compute(hits: Hits) -> Means:
            layout = lay_out(opened.truth, opened.to_run("run", hits), opened.relevance, k)
            return Means(overall(measure(layout, tolerance)), depth(hits))

        # A stored run and its revision never change, so these are all that the figures rest on.
        kind = opened.dataset.settings.score_kind
        key = run.id, run.created_at, self._verdicts_digest, k, tolerance, kind
        found = _kept.pop(key, None)
        found = found or await asyncio.to_thread(compute, await runs.read_hits(connection, run))
        _kept[key] = found
        if len(_kept) > _MOST_KEPT:
            del _kept[next(iter(_kept))]
        return found

    @cached_property
    def _verdicts_digest(self) -> bytes:
        return sha256(self.opened.labelled.consensus.relevant.tobytes()).digest()


async def select_run(connection: Connection, name: str, choice: RunChoice) -> Selection:
    """Without a choice, the run that was stored last."""
    dataset = await datasets.get(connection, name)
    stored = (await runs.page(connection, dataset, 0, _ALL))[::-1]
    if choice.run:
        run: StoredRun | None = await runs.get(connection, dataset, choice.run)
    else:
        run = next((run for run in stored if choice.revision in (None, run.revision)), None)
    opened = await open_dataset(connection, dataset, run.revision if run else choice.revision)
    hits = await runs.read_hits(connection, run) if run else {}
    return Selection(opened, stored, run, hits, choice)


def depth(hits: Hits) -> int:
    return max((len(ranking.ids) for ranking in hits.values()), default=0)
