"""Each batch's progress and spending, judge by judge.

They move in the same transaction as the labels, so the counts add up at every moment.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import ColumnElement, TextClause, func, insert, text, update

from semrecall.store.lanes import SILENCE
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.postgres.owners import IS_ABANDONED, IS_MINE, ME
from semrecall.store.postgres.signals import signal
from semrecall.store.tables import backlog, tallies


class BatchJudge(NamedTuple):
    batch_id: UUID
    judge_id: int


@dataclass(slots=True)
class Counts:
    total: int = 0
    cached: int = 0
    judged: int = 0
    failed: int = 0
    skipped: int = 0
    owed: int = 0
    calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    committed_usd: float = 0.0
    committed_calls: int = 0

    @property
    def pending(self) -> int:
        return self.total - self.cached - self.judged - self.failed - self.skipped

    def add(self, other: "Counts") -> None:
        for name in _COUNTS:
            if amount := getattr(other, name):
                setattr(self, name, getattr(self, name) + amount)

    def commit(self, usd: float | None, attempts: int = 1) -> None:
        """Count attempts against the caps, or take them back. Unpriced, each is one call."""
        if usd is None:
            self.committed_calls += attempts
        else:
            self.committed_usd += usd * attempts


@dataclass(frozen=True)
class Pause:
    code: str
    reason: str
    """The cause and the fix."""
    model: str | None = None
    """The model that answered in place of the expected one."""


class NewCounters(NamedTuple):
    judge_id: int
    name: str
    counts: Counts
    priced: bool


@dataclass(frozen=True)
class Counters:
    key: BatchJudge
    name: str
    entrypoint: str
    counts: Counts
    pause: Pause | None
    resumes_by_itself: bool
    workers: int
    held_to: float | None
    """Calls a second over all workers, while 429s slow the judge."""
    priced: bool
    is_mine: bool
    abandoned: bool
    """The client or command that owns it is gone."""


INTERRUPTED = Pause(
    "interrupted", "The program that ran this batch was stopped. Resume the batch to go on."
)


class Changes(defaultdict[BatchJudge, Counts]):
    """Amounts to add to the counters."""

    def __init__(self) -> None:
        super().__init__(Counts)


_COUNTS = [field.name for field in fields(Counts)]
_ARRAYS = [f":{f.name} ::{'float8' if f.type is float else 'bigint'}[]" for f in fields(Counts)]
# Any progress ends a pause that was to end by itself.
_OVER = "retry_at IS NOT NULL AND retry_at < now() AND add.judged + add.failed > 0"
_APPLY = f"""
    UPDATE tallies SET {", ".join(f"{name} = tallies.{name} + add.{name}" for name in _COUNTS)},
        pause = CASE WHEN NOT ({_OVER}) THEN pause END,
        retry_at = CASE WHEN NOT ({_OVER}) THEN retry_at END
    FROM unnest(:batch_ids ::uuid[], :judge_ids ::bigint[], {", ".join(_ARRAYS)})
        AS add(batch_id, judge_id, {", ".join(_COUNTS)})
    WHERE (tallies.batch_id, tallies.judge_id) = (add.batch_id, add.judge_id)
    RETURNING tallies.total
        = tallies.cached + tallies.judged + tallies.failed + tallies.skipped AS complete"""


async def create(connection: Connection, batch_id: UUID, new: Sequence[NewCounters]) -> None:
    rows = [
        {"batch_id": batch_id, "judge_id": judge_id, "name": name, "position": position}
        | {"priced": priced, **asdict(counts)}
        for position, (judge_id, name, counts, priced) in enumerate(new)
    ]
    if rows:
        await connection.execute(insert(tallies).values(owner=text(ME)), rows)


async def apply(connection: Connection, changes: Changes) -> bool:
    """True if that leaves some batch with nothing pending for its judge."""
    if not changes:
        return False
    rows = await sql(
        connection,
        _APPLY,
        batch_ids=[key.batch_id for key in changes],
        judge_ids=[key.judge_id for key in changes],
        **{name: [getattr(counts, name) for counts in changes.values()] for name in _COUNTS},
    )
    return any(row.complete for row in rows)


async def read(connection: Connection, batch_ids: Collection[UUID]) -> list[Counters]:
    rows = await sql(
        connection,
        f"""SELECT batch_id, judge_id, name, entrypoint, pause, retry_at, workers, held_to, priced,
                   {IS_MINE} AS is_mine, {IS_ABANDONED} AS abandoned,
                   {", ".join(_COUNTS)}
            FROM tallies JOIN judges ON judges.id = judge_id, LATERAL (
                SELECT count(*) AS workers, sum(held_to) AS held_to FROM lanes
                WHERE entrypoint = judges.entrypoint AND owner IS NOT DISTINCT FROM tallies.owner
                  AND seen_at > now() - interval '30 seconds'
            ) AS live
            WHERE batch_id = ANY(:ids) ORDER BY position""",
        ids=list(batch_ids),
    )
    return list(map(_tally, rows))


def _tally(row: Any) -> Counters:
    pause, resumes_by_itself = row.pause and Pause(**row.pause), row.retry_at is not None
    if row.abandoned and (not pause or resumes_by_itself):
        pause, resumes_by_itself = INTERRUPTED, False
    return Counters(
        BatchJudge(row.batch_id, row.judge_id),
        row.name,
        row.entrypoint,
        Counts(*row[-len(_COUNTS) :]),
        pause,
        resumes_by_itself,
        row.workers,
        row.held_to,
        row.priced,
        row.is_mine,
        row.abandoned,
    )


async def set_pause(
    connection: Connection, key: BatchJudge, pause: Pause, retry_in: float | None = None
) -> None:
    """With `retry_in`, the judge is tried again after that many seconds.

    Another owner's batch goes on: it has a worker of its own, whose key may be good.
    """
    retry_at = None if retry_in is None else func.now() + timedelta(seconds=retry_in)
    await _update(connection, key, text(IS_MINE), pause=asdict(pause), retry_at=retry_at)


async def pause_until_resumed(connection: Connection, key: BatchJudge, pause: Pause) -> None:
    """One that waits to be resumed already keeps its reason."""
    running = tallies.c.pause.is_(None) | tallies.c.retry_at.is_not(None)
    await _update(connection, key, running, pause=asdict(pause), retry_at=None)


async def resume(connection: Connection, share: Counters, priced: bool | None) -> None:
    """It becomes ours, unless we lack its judge, and so cannot say whether that is `priced`."""
    values: dict[str, object] = {"pause": None, "retry_at": None, "owner": None}
    if priced is not None:
        values |= {"owner": text(ME), "priced": priced}
    if share.pause and share.pause.model:
        # The provider may have gone back, so the pairs that were kept aside are asked again.
        values["resumed_at"] = func.now()
    await _update(connection, share.key, **values)


async def has_workers(connection: Connection, share: Counters) -> bool:
    """Whether anybody's worker has its judge."""
    statement = """SELECT EXISTS (SELECT FROM lanes
                   WHERE entrypoint = :entrypoint AND seen_at > now() - :silence ::interval)"""
    return bool(
        (await sql(connection, statement, entrypoint=share.entrypoint, silence=SILENCE))[0][0]
    )


async def has_labels(connection: Connection, share: Counters) -> bool:
    """Whether its judge has given a label to any batch."""
    statement = "SELECT true FROM labels WHERE judge_id = :id LIMIT 1"
    return bool(await sql(connection, statement, id=share.key.judge_id))


async def move(connection: Connection, key: BatchJudge, judge_id: int) -> None:
    """Its counts, spending and backlog go to another judge. Nothing of it may be queued."""
    for table in (tallies, backlog):
        own = update(table).where(
            table.c.batch_id == key.batch_id, table.c.judge_id == key.judge_id
        )
        await connection.execute(own.values(judge_id=judge_id))


async def _update(
    connection: Connection,
    key: BatchJudge,
    *conditions: ColumnElement[bool] | TextClause,
    **values: object,
) -> None:
    statement = update(tallies).where(
        tallies.c.batch_id == key.batch_id, tallies.c.judge_id == key.judge_id, *conditions
    )
    await connection.execute(statement.values(values))
    await signal(connection, key.batch_id)
