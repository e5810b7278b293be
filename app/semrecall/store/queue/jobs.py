"""pgqueuer's part: priority order and takeover.

A job is one provider call. It carries no payload: the rows of `owed` name their job. pgqueuer is
loaded on first use, as most commands never get here.
"""

from __future__ import annotations

from collections.abc import Collection
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING
from uuid import UUID

from semrecall.store.lanes import SILENCE, LockedLane
from semrecall.store.postgres.database import sql

if TYPE_CHECKING:
    from pgqueuer import JobId, Queries
    from pgqueuer.adapters.persistence.qb import QueryQueueBuilder

# now() stands still in a transaction, and a job must be due before now() to be dequeued.
_DUE_AT_ONCE = timedelta(seconds=-1)


@cache
def _statements() -> QueryQueueBuilder:
    from pgqueuer.adapters.persistence.qb import QueryQueueBuilder
    from pgqueuer.domain.settings import DBSettings

    # Not from the environment, where another application may have configured its own pgqueuer.
    return QueryQueueBuilder(
        DBSettings.model_construct(
            db_schema=None,
            queue_table="jobs",
            queue_table_log="job_log",
            queue_status_type="job_status",
        )
    )


async def _queries(lane: LockedLane) -> Queries:
    from pgqueuer import AsyncpgDriver, Queries

    raw = await lane.connection.get_raw_connection()
    return Queries(AsyncpgDriver(raw.driver_connection), qbq=_statements())


async def enqueue(lane: LockedLane, count: int, priority: int) -> list[JobId]:
    queries = await _queries(lane)
    return await queries.enqueue(
        [lane.queue] * count, [None] * count, [priority] * count, [_DUE_AT_ONCE] * count
    )


async def promote(lane: LockedLane, job_ids: Collection[int], priority: int) -> None:
    await sql(
        lane.connection,
        "UPDATE jobs SET priority = :priority WHERE id = ANY(:ids) AND priority < :priority",
        ids=list(job_ids),
        priority=priority,
    )


async def dequeue(lane: LockedLane, worker_id: UUID, count: int, silence: timedelta) -> list[int]:
    """Take queued jobs, and those whose worker has been quiet for longer than `silence`."""
    from pgqueuer.domain.types import QueueEntrypoint, QueueManagerId
    from pgqueuer.ports.repository import EntrypointExecutionParameter

    queries = await _queries(lane)
    # Its own limit would hold for one owner's queue alone, and make this twice as slow.
    limits = {QueueEntrypoint(lane.queue): EntrypointExecutionParameter(concurrency_limit=0)}
    picked = await queries.dequeue(count, limits, QueueManagerId(worker_id), None, silence)
    return [job.id for job in picked]


async def count_running(lane: LockedLane, silence: timedelta) -> int:
    """Over all owners' queues, and without those that `dequeue` would take over."""
    ((count,),) = await sql(
        lane.connection,
        """SELECT count(*) FROM jobs WHERE starts_with(entrypoint, :entrypoint)
           AND status = 'picked' AND heartbeat > now()
               - CASE entrypoint WHEN :queue THEN :ours ::interval ELSE :others ::interval END""",
        entrypoint=lane.entrypoint,
        queue=lane.queue,
        ours=silence,
        others=SILENCE,
    )
    return int(count)


async def heartbeat(lane: LockedLane, job_ids: Collection[int]) -> None:
    from pgqueuer import JobId

    if job_ids:
        queries = await _queries(lane)
        await queries.update_heartbeat([JobId(job_id) for job_id in job_ids])
