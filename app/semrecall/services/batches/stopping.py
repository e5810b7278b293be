"""Pausing a batch; cancelling and resuming it, with all the parts that share its caps."""

from collections.abc import Collection, Mapping, Sequence
from uuid import UUID

from semrecall.core.errors import ConflictError
from semrecall.judges import prices
from semrecall.judges.config import JudgeConfig
from semrecall.judges.fingerprint import entrypoint
from semrecall.schemas.batches import DEFAULT_MAX_CALLS, Batch, ResumeRequest
from semrecall.services.batches import caps, correcting, finishing
from semrecall.services.batches.progress import get_batch, read_batch
from semrecall.services.context import Context
from semrecall.store.cache import accepted_models
from semrecall.store.lanes import LockedLane, can_leave_to_servers, lock_lanes
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import Connection
from semrecall.store.postgres.signals import signal
from semrecall.store.queue import backlog, batches, budgets, counters, pending
from semrecall.store.queue.batches import StoredBatch
from semrecall.store.queue.counters import INTERRUPTED, Changes, Counters, Pause

_RESTORED = Pause(
    "restored",
    "The batch was running when the backup was made, and may have finished in the original "
    "database. Resume it to buy the labels that the backup lacks.",
)


async def cancel(context: Context, batch_id: UUID) -> Batch:
    """Calls in flight still finish, and their labels are stored."""
    async with context.database.transaction() as connection:
        parts = await _hold_parts(connection, batch_id, {})
        for part in parts:
            await cancel_in(connection, part.id)
    for part in parts:
        await report_cancelled(context, part.id)
    return await get_batch(context, batch_id)


async def report_cancelled(context: Context, batch_id: UUID) -> None:
    """Apart from the cancelling, so that the judges' lanes are not held while it is worked out."""
    async with context.database.transaction() as connection:
        batch = await batches.lock(connection, batch_id)
        if batch.state == "cancelled" and not await batches.read_agreement(connection, batch_id):
            await finishing.store_report(connection, batch)


async def cancel_in(connection: Connection, batch_id: UUID, in_flight_too: bool = False) -> None:
    """With `in_flight_too` nothing of the batch stays queued, not even its failed pairs."""
    batch, shares = await _hold(connection, batch_id)
    if batch.state == "done" or (batch.state == "partial" and not in_flight_too):
        return
    for share, lane in shares:
        await pending.withdraw(lane, share.key, in_flight_too=in_flight_too)
        await backlog.clear(lane, share.key)
        await signal(connection, lane.entrypoint)
    if batch.state != "cancelled":
        await batches.close(connection, batch_id, "cancelled")


async def resume(context: Context, batch_id: UUID, request: ResumeRequest, wait: float) -> Batch:
    """Takes up the paused and the failed pairs, and nothing else."""
    async with context.database.transaction() as connection:
        await locks.lock_cache(connection)
        parts = await _hold_parts(connection, batch_id, context.config.judges)
        batch = await batches.get(connection, batch_id)
        if batch.state == "cancelled":
            raise ConflictError(
                f"batch {batch_id} was cancelled. Submit it again; the labels that it bought are "
                "in the cache"
            )
        if batch.dataset_deleted:
            raise ConflictError(f"dataset {batch.dataset!r} was deleted; restore it first")
        shares = [
            share
            for part in parts
            if part.state in ("open", "partial")
            for share in await _reopen(context, connection, part.id, request.accept_model)
        ]
        if batch.max_calls == DEFAULT_MAX_CALLS:
            caps.check(request, (s.name for s, _ in shares if s.counts.pending and not s.priced))
        stated = request.model_dump(include={"max_cost_usd", "max_calls"}, exclude_none=True)
        await batches.set_caps(connection, batch, stated)
        if any(cap < getattr(batch, name) for name, cap in stated.items()):
            await _fit_lowered_caps(connection, batch.budget_id, shares)
        resumed = await read_batch(connection, batch_id)
    return await get_batch(context, batch_id, wait) if wait else resumed


async def _reopen(
    context: Context, connection: Connection, batch_id: UUID, accept_model: bool
) -> list[tuple[Counters, LockedLane]]:
    await correcting.follow_corrections(connection, context.config, batch_id)
    _, shares = await _hold(connection, batch_id)
    configured = {entrypoint(judge): judge for judge in context.config.judges.values()}
    changes = Changes()
    for share, lane in shares:
        if accept_model and share.pause and share.pause.model:
            await accepted_models.accept(lane, share.key.judge_id, share.pause.model)
        judge = configured.get(share.entrypoint)
        lacking = not judge and (share.counts.pending or share.counts.failed)
        if lacking and not await can_leave_to_servers(connection, share.entrypoint):
            raise ConflictError(
                f"batch {batch_id} needs the judge {share.name!r} as it was configured then; give "
                f"the same `config` and `judges` as when it was started"
            )
        await counters.resume(connection, share, prices.is_known(judge) if judge else None)
        await backlog.retry_failed(lane, share.key)
        changes[share.key].failed -= share.counts.failed
        await signal(connection, lane.entrypoint)
    await counters.apply(connection, changes)
    await batches.reopen(connection, batch_id)
    return (await _hold(connection, batch_id))[1]


async def pause_own(context: Context, ids: Collection[UUID] | None = None) -> None:
    """Some or all of a client's batches. Calls in flight still finish."""
    async with context.database.transaction() as connection:
        shares = await counters.read(connection, ids or await batches.open_ids(connection))
        await _pause(connection, [share for share in shares if share.is_mine], INTERRUPTED)


async def end_paused_beside(context: Context, batch_id: UUID) -> None:
    """Ends the paused batches whose labels this one has bought, as after running it again."""
    async with context.database.snapshot() as connection:
        paused = await backlog.paused_beside(connection, batch_id)
        ids = {key.batch_id for key in paused if await backlog.is_labelled(connection, key)}
    for paused_id in ids:
        async with context.database.transaction() as connection:
            batch, held = await _hold(connection, paused_id)
            changes = Changes()
            for share, lane in held:
                is_idle = batch.state == "open" and not share.counts.owed
                if is_idle and await backlog.is_labelled(connection, share.key):
                    await backlog.clear(lane, share.key, failed_too=False)
                    changes[share.key].cached = share.counts.pending
            await counters.apply(connection, changes)
        # Apart, so that the lanes are not held while its report is worked out.
        async with context.database.transaction() as connection:
            await finishing.close_if_complete(connection, paused_id)


async def pause_restored(connection: Connection) -> None:
    """The installation that was backed up may have gone on, and bought the rest."""
    shares = await counters.read(connection, await batches.open_ids(connection))
    await _pause(connection, shares, _RESTORED, in_flight_too=True)


async def _pause(
    connection: Connection, shares: Sequence[Counters], pause: Pause, in_flight_too: bool = False
) -> None:
    held = await lock_lanes(connection, [share.entrypoint for share in shares])
    for share in shares:
        await counters.pause_until_resumed(connection, share.key, pause)
        await pending.withdraw(held[share.entrypoint], share.key, in_flight_too=in_flight_too)
        await signal(connection, share.entrypoint)


async def _fit_lowered_caps(
    connection: Connection, budget_id: UUID, shares: Sequence[tuple[Counters, LockedLane]]
) -> None:
    for share, lane in shares:
        await pending.withdraw(lane, share.key)
    budget = (await budgets.read(connection, [budget_id])).get(budget_id)
    if budget and (budget.usd < 0 or budget.calls < 0):
        raise ConflictError(
            "that cap is below what the batch has spent or has reserved for calls under way. To "
            "stop the batch, cancel it"
        )


async def _hold_parts(
    connection: Connection, batch_id: UUID, configured: Mapping[str, JudgeConfig]
) -> list[StoredBatch]:
    """Keep further parts from coming, and the workers from moving any part's pairs."""
    if dataset := (await batches.get(connection, batch_id)).dataset:
        await locks.lock_dataset(connection, dataset)
    ids = [part.id for part in await batches.parts(connection, batch_id)]
    shares = await counters.read(connection, ids)
    # All at once, and so in order: a part may move to the judge that now has its judge's name.
    successors = [entrypoint(configured[s.name]) for s in shares if s.name in configured]
    await lock_lanes(connection, [share.entrypoint for share in shares] + successors)
    return [await batches.lock(connection, part_id) for part_id in ids]


async def _hold(
    connection: Connection, batch_id: UUID
) -> tuple[StoredBatch, list[tuple[Counters, LockedLane]]]:
    """Stop the workers from moving any of the batch's pairs."""
    entrypoints = [share.entrypoint for share in await counters.read(connection, [batch_id])]
    lanes = await lock_lanes(connection, entrypoints)
    batch = await batches.lock(connection, batch_id)
    return batch, [(s, lanes[s.entrypoint]) for s in await counters.read(connection, [batch_id])]
