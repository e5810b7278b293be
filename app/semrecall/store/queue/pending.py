"""The labels that have a job: one row a label key, with the batches that wait for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from semrecall.core.data.answers import Pair
from semrecall.store.cache.labels import KEYS, LabelKey, key_columns
from semrecall.store.lanes import LockedLane
from semrecall.store.postgres.database import sql
from semrecall.store.postgres.owners import IS_MINE
from semrecall.store.queue import backlog, counters, jobs
from semrecall.store.queue.counters import BatchJudge, Changes

_GONE = UUID(int=0)
"""Stands for a payer that left during its call, so that the bill falls to no other batch."""


class PendingLabel(NamedTuple):
    key: LabelKey
    wanted_by: list[UUID]

    @property
    def waiting(self) -> list[BatchJudge]:
        """The payer's first, and one for each further candidate that waits for this label."""
        return [BatchJudge(batch_id, self.key.judge_id) for batch_id in self.wanted_by]


@dataclass(frozen=True, slots=True)
class Job:
    """One call: a single pair, or a pack of one query's."""

    id: int
    reserved_usd: float | None
    """One attempt's worst case. None where the price is unknown."""
    picks: int
    """How often a worker has taken it; above 1, one of them was lost."""
    payer: BatchJudge
    pairs: dict[LabelKey, Pair]


class EndedJob(NamedTuple):
    id: int
    reserved_usd: float | None
    picks: int
    labels: list[PendingLabel]

    @property
    def payer(self) -> BatchJudge:
        return self.labels[0].waiting[0]


class NewJob(NamedTuple):
    keys: list[LabelKey]
    reserved_usd: float | None


async def add(lane: LockedLane, batch_id: UUID, priority: int, new: Sequence[NewJob]) -> None:
    """Queue these jobs, to be paid for by the batch."""
    if not new:
        return
    job_ids = await jobs.enqueue(lane, len(new), priority)
    await sql(
        lane.connection,
        """INSERT INTO owed (judge_id, query_hash, passage_hash, job_id, position, reserved_usd,
                             wanted_by)
           SELECT *, ARRAY[:batch_id ::uuid] FROM unnest(
               :judge_ids ::bigint[], :query_hashes ::bytea[], :passage_hashes ::bytea[],
               :job_ids ::bigint[], :positions ::smallint[], :reserved ::float8[])""",
        **key_columns([key for job in new for key in job.keys]),
        job_ids=[job_id for job_id, job in zip(job_ids, new, strict=True) for _ in job.keys],
        positions=[position for job in new for position in range(len(job.keys))],
        reserved=[job.reserved_usd for job in new for _ in job.keys],
        batch_id=batch_id,
    )


async def join(lane: LockedLane, batch_id: UUID, priority: int, keys: Sequence[LabelKey]) -> None:
    """Wait for labels that are already owed, once for each time that a key is listed."""
    if not keys:
        return
    rows = await sql(
        lane.connection,
        f"""UPDATE owed SET wanted_by = wanted_by || array_fill(:batch_id ::uuid, ARRAY[copies])
            FROM (SELECT judge, query, passage, count(*)::int AS copies
                  FROM {KEYS} AS key(judge, query, passage) GROUP BY 1, 2, 3) AS wanted
            WHERE (judge_id, query_hash, passage_hash) = (judge, query, passage)
            RETURNING job_id""",
        **key_columns(keys),
        batch_id=batch_id,
    )
    await jobs.promote(lane, [row.job_id for row in rows], priority)


async def pick(lane: LockedLane, job_ids: Sequence[int]) -> list[Job]:
    """The dequeued jobs with their texts, in the same order."""
    if not job_ids:
        return []
    rows = await sql(
        lane.connection,
        """UPDATE owed AS head SET picks = picks + 1 WHERE job_id = ANY(:ids) AND position = 0
           RETURNING job_id, reserved_usd, picks, wanted_by[1], judge_id, query_hash,
                     (SELECT body FROM texts WHERE hash = query_hash),
                     ARRAY(SELECT passage_hash FROM owed
                           WHERE job_id = head.job_id ORDER BY position),
                     ARRAY(SELECT (SELECT body FROM texts WHERE hash = passage_hash) FROM owed
                           WHERE job_id = head.job_id ORDER BY position)""",
        ids=job_ids,
    )
    found = {}
    for job_id, usd, picks, payer, judge, query_hash, query, hashes, passages in rows:
        pairs = {
            LabelKey(judge, query_hash, passage_hash): Pair(query, passage)
            for passage_hash, passage in zip(hashes, passages, strict=True)
        }
        found[job_id] = Job(job_id, usd, picks, BatchJudge(payer, judge), pairs)
    return [found[job_id] for job_id in job_ids]


async def remove(lane: LockedLane, job_ids: Collection[int]) -> list[EndedJob]:
    """End these jobs. One that another worker ended first is not returned."""
    rows = await sql(
        lane.connection,
        """WITH ended AS (DELETE FROM jobs WHERE id = ANY(:ids)),
                removed AS (DELETE FROM owed WHERE job_id = ANY(:ids) RETURNING *)
           SELECT job_id, reserved_usd, picks, judge_id, query_hash, passage_hash, wanted_by
           FROM removed ORDER BY job_id, position""",
        ids=list(job_ids),
    )
    ended: list[EndedJob] = []
    for job_id, usd, picks, judge, query, passage, wanted_by in rows:
        if not ended or ended[-1].id != job_id:
            ended.append(EndedJob(job_id, usd, picks, []))
        ended[-1].labels.append(PendingLabel(LabelKey(judge, query, passage), wanted_by))
    return ended


async def withdraw(lane: LockedLane, key: BatchJudge, *, in_flight_too: bool = False) -> None:
    """Take a batch's queued jobs out. Every batch that wanted one gets it back in its backlog.

    With `in_flight_too` it leaves the calls in flight as well, which go on for the other batches.
    """
    queued = await sql(
        lane.connection,
        """SELECT job_id FROM owed WHERE judge_id = :judge_id GROUP BY job_id
           HAVING bool_or(:batch_id = ANY(wanted_by)) AND max(picks) = 0""",
        **key._asdict(),
    )
    await _hand_back(lane, await remove(lane, [row.job_id for row in queued]))
    if in_flight_too:
        await _hand_back(lane, [], await _leave(lane, key))


async def take_from_others(lane: LockedLane, silence: timedelta) -> None:
    """Withdraw other owners' jobs that our batches wait for, unless they are being judged.

    That owner may be suspended or dead, and we may not spend its budget.
    """
    rows = await sql(
        lane.connection,
        f"""SELECT DISTINCT job_id FROM jobs JOIN owed ON job_id = jobs.id
            JOIN tallies ON tallies.judge_id = owed.judge_id AND batch_id = ANY(wanted_by)
            WHERE starts_with(entrypoint, :entrypoint) AND entrypoint <> :queue AND {IS_MINE}
              AND (status = 'queued' OR heartbeat < now() - :silence ::interval)""",
        entrypoint=lane.entrypoint,
        queue=lane.queue,
        silence=silence,
    )
    if rows:
        await _hand_back(lane, await remove(lane, [row.job_id for row in rows]))


async def _hand_back(
    lane: LockedLane, withdrawn: Sequence[EndedJob], more: Sequence[PendingLabel] = ()
) -> None:
    changes = Changes()
    for job in withdrawn:
        if not job.picks:  # or else its call may have been billed
            changes[job.payer].commit(job.reserved_usd, -1)
    labels = [*more, *(label for job in withdrawn for label in job.labels)]
    for label in labels:
        for wanting in label.waiting:
            changes[wanting].owed -= 1
    await counters.apply(lane.connection, changes)
    await put_back(lane, labels)


async def _leave(lane: LockedLane, key: BatchJudge) -> list[PendingLabel]:
    """What the batch waited for. A label that no other batch wants is dropped from its call."""
    rows = await sql(
        lane.connection,
        """UPDATE owed
           SET wanted_by = CASE WHEN owed.wanted_by[1] = :batch_id THEN ARRAY[:gone ::uuid] END
                           || array_remove(owed.wanted_by, :batch_id)
           FROM owed AS before
           WHERE owed.judge_id = :judge_id AND :batch_id = ANY(owed.wanted_by)
             AND (before.job_id, before.position) = (owed.job_id, owed.position)
           RETURNING owed.judge_id, owed.query_hash, owed.passage_hash, owed.job_id,
                     cardinality(array_positions(before.wanted_by, :batch_id)) AS copies""",
        **key._asdict(),
        gone=_GONE,
    )
    touched = {"ids": [row.job_id for row in rows]}
    await sql(
        lane.connection,
        """WITH dropped AS (
               DELETE FROM owed WHERE job_id = ANY(:ids) AND wanted_by = ARRAY[:gone ::uuid]
           ), head AS (
               SELECT job_id, max(picks) AS picks,
                      min(position) FILTER (WHERE wanted_by <> ARRAY[:gone ::uuid]) AS position
               FROM owed WHERE job_id = ANY(:ids) GROUP BY job_id)
           UPDATE owed SET position = 0, picks = head.picks FROM head
           WHERE (owed.job_id, owed.position) = (head.job_id, head.position)""",
        **touched,
        gone=_GONE,
    )
    await sql(
        lane.connection,
        """DELETE FROM jobs
           WHERE id = ANY(:ids) AND NOT EXISTS (SELECT FROM owed WHERE job_id = jobs.id)""",
        **touched,
    )
    return [PendingLabel(LabelKey(*row[:3]), [key.batch_id] * row.copies) for row in rows]


async def put_back(
    lane: LockedLane, labels: Iterable[PendingLabel], *, failed: bool = False
) -> None:
    """Return labels that were owed to the backlog of every open batch that wants them."""
    pairs = defaultdict[tuple[BatchJudge, bytes], list[bytes]](list)
    for label in labels:
        for wanting in label.waiting:
            pairs[wanting, label.key.query_hash].append(label.key.passage_hash)
    if not pairs:
        return
    rows = await sql(
        lane.connection,
        "SELECT id FROM batches WHERE id = ANY(:ids) AND state = 'open'",
        ids=list({wanting.batch_id for wanting, _ in pairs}),
    )
    still_open = {row.id for row in rows}
    wanted = {key: found for key, found in pairs.items() if key[0].batch_id in still_open}
    await backlog.add(lane.connection, wanted, failed=failed)
