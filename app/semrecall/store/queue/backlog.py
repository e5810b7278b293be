"""Pairs that a batch wants and that are not in the queue yet, many to a row."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import UUID

from sqlalchemy import insert

from semrecall.store.cache.accepted_models import IS_ACCEPTED
from semrecall.store.cache.labels import LabelKey
from semrecall.store.lanes import LockedLane
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.postgres.owners import IS_ABANDONED, IS_MINE
from semrecall.store.queue.counters import BatchJudge
from semrecall.store.tables import backlog

_ROW_SIZE = 100
_CHUNK = 1000
_WITHHELD = "judge_id, query_hash, passage_hash, model, created_at"


class BacklogPair(NamedTuple):
    """One candidate's pair, and what is known of it now."""

    row_id: int
    key: LabelKey
    labelled: bool
    job_id: int | None
    query_bytes: int
    passage_bytes: int
    withheld_from: str | None
    """The model that has answered already, and that the judge's owner has not accepted."""


class Refill(NamedTuple):
    """A batch with a backlog for the judge, and room in its window."""

    key: BatchJudge
    owed: int
    priority: int


async def add(
    connection: Connection,
    pairs: Mapping[tuple[BatchJudge, bytes], Sequence[bytes]],
    *,
    failed: bool = False,
) -> None:
    """`pairs` holds passage hashes, by batch, judge and query hash."""
    rows = [
        key._asdict()
        | {"failed": failed, "query_hash": query_hash}
        | {"passage_hashes": passages[start : start + _ROW_SIZE]}
        for (key, query_hash), passages in pairs.items()
        for start in range(0, len(passages), _ROW_SIZE)
    ]
    for start in range(0, len(rows), _CHUNK):
        await connection.execute(insert(backlog), rows[start : start + _CHUNK])


async def refills(lane: LockedLane, most_owed: int, limit: int) -> list[Refill]:
    rows = await sql(
        lane.connection,
        f"""SELECT batch_id, judge_id, owed, priority
           FROM batches JOIN tallies ON batch_id = batches.id JOIN judges ON judge_id = judges.id
           WHERE state = 'open' AND entrypoint = :entrypoint AND {IS_MINE}
             AND (pause IS NULL OR retry_at < now())
             AND owed <= :most_owed AND total - cached - judged - failed - skipped > owed
           ORDER BY priority DESC, owed, number LIMIT :limit""",
        entrypoint=lane.entrypoint,
        most_owed=most_owed,
        limit=limit,
    )
    return [Refill(BatchJudge(row.batch_id, row.judge_id), row.owed, row.priority) for row in rows]


async def peek(lane: LockedLane, key: BatchJudge, count: int) -> list[BacklogPair]:
    """The first whole rows that hold `count` pairs, or all if there are fewer."""
    rows = await sql(
        lane.connection,
        f"""WITH head AS (
               SELECT id, query_hash, passage_hashes,
                      sum(cardinality(passage_hashes)) OVER (ORDER BY id)
                      - cardinality(passage_hashes) AS before
               FROM (SELECT * FROM backlog
                     WHERE batch_id = :batch_id AND judge_id = :judge_id AND NOT failed
                     ORDER BY id LIMIT :count) AS first_rows
           ), sized AS MATERIALIZED (
               SELECT *, (SELECT octet_length(body) FROM texts WHERE hash = query_hash) AS bytes
               FROM head WHERE before < :count
           ), withheld AS MATERIALIZED (
               SELECT DISTINCT ON (query_hash, passage_hash) query_hash, passage_hash, model
               FROM (SELECT {_WITHHELD} FROM withheld_labels
                     UNION ALL SELECT {_WITHHELD} FROM piece_labels) AS answer
               JOIN judges ON judges.id = judge_id JOIN tallies USING (judge_id)
               WHERE judge_id = :judge_id AND batch_id = :batch_id AND NOT {IS_ACCEPTED}
                 AND query_hash = ANY(ARRAY(SELECT query_hash FROM sized))
                 AND answer.created_at > coalesce(resumed_at, '-infinity')
           )
           SELECT id, query_hash, passage,
                  (SELECT true FROM labels WHERE judge_id = :judge_id
                   AND query_hash = sized.query_hash AND passage_hash = passage
                   AND NOT first_piece_only),
                  (SELECT job_id FROM owed WHERE judge_id = :judge_id
                   AND query_hash = sized.query_hash AND passage_hash = passage),
                  bytes, (SELECT octet_length(body) FROM texts WHERE hash = passage),
                  (SELECT model FROM withheld
                   WHERE query_hash = sized.query_hash AND passage_hash = passage)
           FROM sized, unnest(passage_hashes) WITH ORDINALITY AS item(passage, position)
           ORDER BY id, position""",
        **key._asdict(),
        count=count,
    )
    return [
        BacklogPair(row_id, LabelKey(key.judge_id, query, passage), bool(labelled), *rest)
        for row_id, query, passage, labelled, *rest in rows
    ]


async def take(
    lane: LockedLane, peeked: Sequence[BacklogPair], left: Sequence[BacklogPair]
) -> None:
    """Remove what `peek` returned, except for `left`, which keeps its place in line."""
    sizes = Counter(wanted.row_id for wanted in peeked)
    remaining = defaultdict[int, list[bytes]](list)
    for wanted in left:
        remaining[wanted.row_id].append(wanted.key.passage_hash)
    emptied = list(sizes.keys() - remaining.keys())
    await sql(lane.connection, "DELETE FROM backlog WHERE id = ANY(:ids)", ids=emptied)
    for row_id, passages in remaining.items():
        if len(passages) < sizes[row_id]:
            await sql(
                lane.connection,
                "UPDATE backlog SET passage_hashes = :passages WHERE id = :id",
                id=row_id,
                passages=passages,
            )


async def paused_beside(connection: Connection, batch_id: UUID) -> list[BatchJudge]:
    """The batches that are paused on one of this one's judges, with all their pairs in here."""
    rows = await sql(
        connection,
        f"""SELECT batch_id, judge_id FROM batches JOIN tallies ON batch_id = batches.id
           WHERE state = 'open' AND (pause IS NOT NULL OR {IS_ABANDONED}) AND owed = 0
             AND total > cached + judged + failed + skipped
             AND judge_id IN (SELECT judge_id FROM tallies WHERE batch_id = :id)""",
        id=batch_id,
    )
    return [BatchJudge(*row) for row in rows]


async def is_labelled(connection: Connection, key: BatchJudge) -> bool:
    """Whether all its pairs have a label by now. The last in line is the likeliest to lack one."""
    return not await sql(
        connection,
        """SELECT true FROM (
               SELECT query_hash, passage_hashes FROM backlog
               WHERE batch_id = :batch_id AND judge_id = :judge_id AND NOT failed ORDER BY id DESC
           ) AS waiting, unnest(passage_hashes) AS passage
           WHERE (SELECT first_piece_only FROM labels WHERE judge_id = :judge_id
                  AND query_hash = waiting.query_hash AND passage_hash = passage) IS NOT false
           LIMIT 1""",
        **key._asdict(),
    )


async def retry_failed(lane: LockedLane, key: BatchJudge) -> None:
    await sql(
        lane.connection,
        """UPDATE backlog SET failed = false
           WHERE batch_id = :batch_id AND judge_id = :judge_id AND failed""",
        **key._asdict(),
    )


async def clear(lane: LockedLane, key: BatchJudge, failed_too: bool = True) -> None:
    await sql(
        lane.connection,
        """DELETE FROM backlog
           WHERE batch_id = :batch_id AND judge_id = :judge_id AND (:failed_too OR NOT failed)""",
        **key._asdict(),
        failed_too=failed_too,
    )
