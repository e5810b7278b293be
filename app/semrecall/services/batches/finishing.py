"""Ends a batch, and stores the agreement report as it stands at that moment."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np

from semrecall.core.data.votes import Grades
from semrecall.core.errors import ConflictError, NotFoundError
from semrecall.services.batches import rounds
from semrecall.services.context import Context
from semrecall.services.datasets import panels
from semrecall.services.labels.loading import Labelled, load, load_dataset
from semrecall.services.reports import LabelledDataset
from semrecall.store.cache import judges
from semrecall.store.cache.labels import Reading
from semrecall.store.datasets import candidates, datasets, raters
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.raters import PanelJudge, Raters
from semrecall.store.postgres.database import Connection
from semrecall.store.queue import batches, counters, misses_first
from semrecall.store.queue.batches import State, StoredBatch

_log = logging.getLogger(__name__)


class Known(NamedTuple):
    """Grades that this transaction has read already, of these queries' candidates in this order."""

    query_ids: Sequence[str]
    grades: dict[Reading, Grades]


async def close_if_complete(
    connection: Connection, batch_id: UUID, known: Known | None = None
) -> None:
    batch = await batches.lock(connection, batch_id)
    shares = await counters.read(connection, [batch_id])
    if batch.state != "open" or any(share.counts.pending for share in shares):
        return
    if batch.strategy == rounds.STRATEGY and await _next_round(connection, batch):
        return
    await store_report(connection, batch, known)
    state: State = "partial" if any(share.counts.failed for share in shares) else "done"
    await batches.close(connection, batch_id, state)
    _log.info("batch ended", extra={"batch_id": batch_id, "state": state})


async def _next_round(connection: Connection, batch: StoredBatch) -> bool:
    wanted = await misses_first.read(connection, batch.id)
    _, labelled = await _load(connection, batch, wanted)
    sampling = await misses_first.read_sampling(connection, batch.id)
    labelled = labelled.with_cut_as_missing()
    plan = await asyncio.to_thread(rounds.plan_round, labelled, wanted, sampling)
    await rounds.start_round(connection, batch.id, labelled, plan)
    return plan.buys


async def store_report(
    connection: Connection, batch: StoredBatch, known: Known | None = None
) -> None:
    if batch.revision is not None:
        query_ids = await batches.read_query_ids(connection, batch.id)
        dataset, labelled = await _load(connection, batch, query_ids, known)
        loaded = LabelledDataset(dataset, batch.revision, labelled)
        report = await asyncio.to_thread(loaded.agreement, None, None)
        await batches.save_agreement(connection, batch.id, asdict(report))


async def _load(
    connection: Connection,
    batch: StoredBatch,
    query_ids: Collection[str],
    known: Known | None = None,
) -> tuple[Dataset, Labelled]:
    """By the batch's own judges, beside the dataset's imported sources."""
    dataset = await datasets.by_id(connection, batch.dataset_id or 0)
    shares = await counters.read(connection, [batch.id])
    stored = await judges.read(connection, [share.key.judge_id for share in shares])
    pinned = await raters.read(connection, dataset)
    # A threshold that was pinned under a later rubric is not for this batch's grades.
    same = [member for member in pinned.judges if member.judge.id in stored]
    panel = [
        panels.as_pinned(PanelJudge(share.name, stored[share.key.judge_id]), same)
        for share in shares
    ]
    names = {member.name for member in panel}
    sources = [source for source in pinned.sources if source.name not in names]
    who, revision = Raters(panel, sources), batch.revision or 0
    if known and panel and [member.reading for member in panel] == list(known.grades):
        lists = await candidates.read_packed(connection, dataset, revision, query_ids)
        if [ranked.query_id for ranked in lists] == known.query_ids:
            judged = np.array(list(known.grades.values()))
            return dataset, await load(
                connection, lists, who, dataset.settings.rubric, judged=judged
            )
    return dataset, await load_dataset(connection, dataset, revision, who, query_ids)


async def batch_agreement(context: Context, batch_id: UUID) -> dict[str, Any]:
    async with context.database.snapshot() as connection:
        batch = await batches.get(connection, batch_id)
        report = await batches.read_agreement(connection, batch_id)
    if batch.dataset is None:
        raise NotFoundError("a request to `POST /v1/judge` has no agreement report")
    if report is None:
        raise ConflictError(
            f"batch {batch_id} has not ended, so it has no report yet; "
            f"`GET /v1/datasets/{batch.dataset}/agreement` gives the figures so far"
        )
    return report
