"""What is left under each batch's caps."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from semrecall.store.lanes import LockedLane
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.queue.counters import BatchJudge


@dataclass
class Budget:
    max_cost_usd: float
    max_calls: int
    usd: float
    calls: int
    settling: bool
    """Whether calls are queued or in flight, so that part of their reservation may come back."""

    def spend(self, usd: float | None) -> bool:
        """Set aside one attempt's worst case, if it fits. None is a call of unknown price."""
        if usd is None:
            fits = self.calls > 0
            self.calls -= fits
        else:
            fits = usd == 0 or usd <= self.usd
            self.usd -= usd * fits
        self.settling |= fits
        return fits


async def lock(lane: LockedLane, batch_ids: Collection[UUID]) -> dict[UUID, Budget]:
    """Hold the budgets of those batches that are open, against the other judges' lanes."""
    if not batch_ids:
        return {}
    owners = await sql(
        lane.connection,
        """SELECT batches.id, budget_id FROM batches JOIN budgets ON budgets.id = budget_id
           WHERE batches.id = ANY(:ids) AND state = 'open'
           ORDER BY budget_id FOR NO KEY UPDATE OF budgets""",
        ids=list(batch_ids),
    )
    # A statement of its own, to see what was reserved while we waited for the lock.
    shared = await read(lane.connection, [owner.budget_id for owner in owners])
    return {owner.id: shared[owner.budget_id] for owner in owners}


async def read(connection: Connection, budget_ids: Collection[UUID]) -> dict[UUID, Budget]:
    """One whose batches have no judge is left out."""
    rows = await sql(
        connection,
        """SELECT budgets.id, max_cost_usd, max_calls, max_cost_usd - sum(committed_usd),
                  (max_calls - sum(committed_calls))::bigint, sum(owed) > 0
           FROM budgets JOIN batches ON budget_id = budgets.id JOIN tallies ON batch_id = batches.id
           WHERE budgets.id = ANY(:ids) GROUP BY budgets.id""",
        ids=list(budget_ids),
    )
    return {row[0]: Budget(*row[1:]) for row in rows}


async def stopped(lane: LockedLane, keys: Collection[BatchJudge]) -> set[BatchJudge]:
    """Those that may make no call now: paused, cancelled or purged."""
    if not keys:
        return set()
    rows = await sql(
        lane.connection,
        """SELECT batch_id, judge_id FROM tallies JOIN batches ON batch_id = id
           WHERE id = ANY(:ids) AND state = 'open' AND (pause IS NULL OR retry_at < now())""",
        ids=[key.batch_id for key in keys],
    )
    return set(keys) - {BatchJudge(*row) for row in rows}


async def share_overrun(lane: LockedLane, seen_usd: float) -> float:
    """Store what this worker has learnt to add to the judge's reservations. Returns the most."""
    rows = await sql(
        lane.connection,
        """WITH raised AS (
               UPDATE judges SET overrun_usd = :usd
               WHERE entrypoint = :entrypoint AND overrun_usd < :usd)
           SELECT greatest(max(overrun_usd), :usd) FROM judges WHERE entrypoint = :entrypoint""",
        entrypoint=lane.entrypoint,
        usd=seen_usd,
    )
    return float(rows[0][0])
