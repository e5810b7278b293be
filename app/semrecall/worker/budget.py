"""Spends batches' budgets: on further attempts first, and then on pairs from their backlogs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from uuid import UUID

from semrecall.core.data.rubric import Rubric
from semrecall.store.cache import accepted_models
from semrecall.store.lanes import LockedLane
from semrecall.store.queue import backlog, budgets, counters, pending
from semrecall.store.queue.backlog import BacklogPair, Refill
from semrecall.store.queue.budgets import Budget
from semrecall.store.queue.counters import Changes, Counts, Pause
from semrecall.store.queue.pending import Job, NewJob
from semrecall.worker.job import Dependencies
from semrecall.worker.results import model_changed


@dataclass
class Spent:
    granted: list[bool]
    """For each further attempt that was asked for."""
    moved: bool = False
    """Pairs left a backlog, so there may be more."""
    completed: bool = False
    """Some batch has nothing more pending with this judge."""


async def spend(
    lane: LockedLane,
    dependencies: Dependencies,
    rubrics: Mapping[int, Rubric],
    top_ups: Sequence[Job],
    refills: Sequence[Refill],
    window: int,
) -> Spent:
    batch_ids = {job.payer.batch_id for job in top_ups} | {
        refill.key.batch_id for refill in refills
    }
    held = await budgets.lock(lane, batch_ids)
    granted = _grant(top_ups, held)
    if short := {job.payer for job, ok in zip(top_ups, granted, strict=True) if not ok}:
        # A pair that is under way comes before those that have only been queued.
        for key in short:
            await pending.withdraw(lane, key)
        held = await budgets.lock(lane, batch_ids)
        granted = _grant(top_ups, held)
    spent, changes = Spent(granted), Changes()
    for job, ok in zip(top_ups, granted, strict=True):
        changes[job.payer].commit(job.reserved_usd, ok)
    for refill in refills:
        if refill.key not in short:
            rubric, budget = rubrics[refill.key.judge_id], held[refill.key.batch_id]
            # In steps, and a short one first, since no call starts while the queue is being fed.
            count = window // 4 if refill.owed else window // 16
            change = await _feed(lane, dependencies, rubric, refill, count, budget)
            changes[refill.key].add(change)
            spent.moved |= bool(change.cached or change.owed)
    spent.completed = await counters.apply(lane.connection, changes)
    return spent


def _grant(top_ups: Sequence[Job], held: Mapping[UUID, Budget]) -> list[bool]:
    return [
        job.payer.batch_id in held and held[job.payer.batch_id].spend(job.reserved_usd)
        for job in top_ups
    ]


async def _feed(
    lane: LockedLane,
    dependencies: Dependencies,
    rubric: Rubric,
    refill: Refill,
    count: int,
    budget: Budget,
) -> Counts:
    """Take about `count` pairs from the backlog. Returns what to add to its counters."""
    peeked = await backlog.peek(lane, refill.key, count)
    unclaimed = {w.key: w for w in peeked if not w.labelled and w.job_id is None}
    if model := next((w.withheld_from for w in unclaimed.values() if w.withheld_from), None):
        accepted = await accepted_models.read_accepted(lane, [refill.key.judge_id])
        pause = model_changed(model, accepted[refill.key.judge_id])
        await counters.set_pause(lane.connection, refill.key, pause)
        return Counts()
    change = Counts(cached=sum(wanted.labelled for wanted in peeked))
    new: list[NewJob] = []
    next_usd = None
    # Half is left for the batch's other judges, so that a cap does not stop them far apart.
    least_usd, least_calls = budget.usd / 2, budget.calls // 2
    for call in _packs(unclaimed.values(), dependencies.config.pack):
        sizes = (wanted.passage_bytes for wanted in call)
        next_usd = dependencies.reservation_usd(rubric, call[0].query_bytes, *sizes)
        had_share = new and (budget.usd < least_usd or budget.calls < least_calls)
        if had_share or not budget.spend(next_usd):
            break
        new.append(NewJob([wanted.key for wanted in call], next_usd))
        change.commit(next_usd)

    firsts = {key: unclaimed.pop(key) for job in new for key in job.keys}
    left = [wanted for wanted in peeked if wanted.key in unclaimed]
    # The rest wait for a label that another batch, or another candidate, has asked for.
    shared = [
        wanted.key
        for wanted in peeked
        if not (wanted.labelled or wanted.key in unclaimed or firsts.get(wanted.key) is wanted)
    ]
    change.owed = len(firsts) + len(shared)
    await backlog.take(lane, peeked, left)
    await pending.add(lane, refill.key.batch_id, refill.priority, new)
    await pending.join(lane, refill.key.batch_id, refill.priority, shared)
    if left and not (shared or budget.settling):
        await counters.set_pause(lane.connection, refill.key, _at_cap(budget, next_usd))
    return change


def _packs(pairs: Iterable[BacklogPair], size: int) -> Iterator[list[BacklogPair]]:
    by_query = defaultdict[bytes, list[BacklogPair]](list)
    for wanted in pairs:
        by_query[wanted.key.query_hash].append(wanted)
    for same in by_query.values():
        yield from (same[start : start + size] for start in range(0, len(same), size))


def _at_cap(budget: Budget, next_usd: float | None) -> Pause:
    if next_usd is None:
        return Pause(
            "call_cap",
            f"This judge's price is unknown, and the batch has reached `max_calls` "
            f"({budget.max_calls}). Resume with a higher `max_calls`, or set the judge's `prices`.",
        )
    cause = f"The next call could cost up to ${next_usd:.4f} and pass"
    if budget.usd < 0:
        cause = (
            f"Some calls cost more than was reserved for them, so the batch is ${-budget.usd:.4f} "
            "over"
        )
    return Pause(
        "cost_cap",
        f"{cause} `max_cost_usd` (${budget.max_cost_usd:g}). Resume with a higher `max_cost_usd`.",
    )
