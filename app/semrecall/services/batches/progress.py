"""A batch's status, read now or waited for."""

import asyncio
import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, fields, replace
from uuid import UUID

from semrecall.core.errors import InvalidInputError, NotFoundError
from semrecall.core.wording import dollars
from semrecall.schemas.batches import Batch, FailureCount, JudgeProgress, LabelCounts, Status
from semrecall.schemas.values import Page
from semrecall.services.context import Context
from semrecall.services.labels.views import may_pass
from semrecall.services.paging import Paging
from semrecall.store.datasets import datasets
from semrecall.store.postgres import disk
from semrecall.store.postgres.database import Connection
from semrecall.store.postgres.signals import POLL_SECONDS, until
from semrecall.store.queue import batches, counters
from semrecall.store.queue.batches import StoredBatch
from semrecall.store.queue.counters import Counters, Counts, Pause

_FULL = Pause("disk_full", "The database's disk is full. Free some space, and it goes on.")
"""This pause cannot be stored."""


async def get_batch(context: Context, batch_id: UUID, wait: float = 0) -> Batch:
    """Returns once the batch has ended, needs its owner, or `wait` seconds have passed."""
    deadline = time.monotonic() + wait
    changed = asyncio.Event()
    with context.database.signals.subscribed(batch_id, changed.set):
        while True:
            changed.clear()
            async with context.database.snapshot() as connection:
                batch = await read_batch(connection, batch_id)
            left = deadline - time.monotonic()
            if batch.at_rest or left <= 0 or context.stopping.is_set():
                return batch
            await until(changed, min(left, POLL_SECONDS))


async def follow(context: Context, batch_id: UUID, show: Callable[[Batch], None]) -> Batch:
    """Waits as long as it takes, showing the batch a few times a second."""
    while True:
        show(batch := await get_batch(context, batch_id, 0.25))
        if batch.at_rest or context.stopping.is_set():
            return batch


async def read_batch(connection: Connection, batch_id: UUID) -> Batch:
    batch = await batches.get(connection, batch_id)
    return await describe_with_failures(
        connection, batch, await read_shares(connection, [batch_id])
    )


async def describe_with_failures(
    connection: Connection, batch: StoredBatch, shares: Sequence[Counters]
) -> Batch:
    found = _describe(batch, shares)
    if not (found.labels.failed and found.status in ("partial", "paused")):
        return found
    names = {share.key.judge_id: share.name for share in shares}
    rows = await batches.read_failures(connection, batch.id)
    return replace(found, failures=[_failure_count(names[judge], *rest) for judge, *rest in rows])


def _failure_count(judge: str, error: str | None, labels: int, detail: str) -> FailureCount:
    if error is None:
        return FailureCount(
            judge, "labelled_since", labels, "Resuming takes them from the cache.", True
        )
    return FailureCount(judge, error, labels, detail, may_pass(error))


async def count_labelled(context: Context, batch_id: UUID) -> int:
    """The labels that the batch and its other parts have by now."""
    async with context.database.snapshot() as connection:
        ids = [part.id for part in await batches.parts(connection, batch_id)]
        return sum(s.counts.judged + s.counts.cached for s in await counters.read(connection, ids))


async def find_batch(context: Context, given: str) -> UUID:
    """By its id, or by the first four or more characters of it."""
    digits = given.lower().replace("-", "")
    if not re.fullmatch("[0-9a-f]{4,32}", digits):
        raise NotFoundError(
            f"no batch has the id {given[:80]!r}; give at least its first 4 characters"
        )
    if len(digits) == 32:
        return UUID(digits)
    async with context.database.snapshot() as connection:
        found = await batches.starting_with(connection, digits)
    if not found:
        raise NotFoundError(f"no batch has an id that starts with {given}")
    if len(found) > 1:
        raise InvalidInputError(
            f"several batches start with {given}, such as {found[0]} and {found[1]}; give more "
            f"characters",
            code="ambiguous_id",
        )
    return found[0]


async def read_shares(connection: Connection, batch_ids: Sequence[UUID]) -> list[Counters]:
    shares = await counters.read(connection, batch_ids)
    if any(share.counts.pending for share in shares) and await disk.is_reported_full(connection):
        return [s if s.pause else replace(s, pause=_FULL, resumes_by_itself=True) for s in shares]
    return shares


async def list_batches(context: Context, dataset: str | None, paging: Paging) -> Page[Batch]:
    (before,) = paging.position(1)
    async with context.database.snapshot() as connection:
        dataset_id = (await datasets.get(connection, dataset)).id if dataset else None
        found = await batches.page(connection, dataset_id, before, paging.limit + 1)
        shares = await read_shares(connection, [batch.id for batch in found])
    items = [_describe(b, [s for s in shares if s.key.batch_id == b.id]) for b in found]
    return paging.page(items, [(batch.number,) for batch in found])


def label_counts(counts: Counts, cancelled: bool = False) -> LabelCounts:
    dropped = counts.pending if cancelled else 0
    return LabelCounts(
        total=counts.total,
        cached=counts.cached,
        judged=counts.judged,
        failed=counts.failed,
        pending=counts.pending - dropped,
        skipped=counts.skipped + dropped,
    )


def add_up(parts: Iterable[LabelCounts]) -> LabelCounts:
    parts = list(parts)
    return LabelCounts(*(sum(getattr(p, f.name) for p in parts) for f in fields(LabelCounts)))


def _dollars(amount: float) -> float:
    """Without the dust that many additions and refunds leave."""
    return max(0.0, round(amount, 10))


def _describe(batch: StoredBatch, shares: Sequence[Counters]) -> Batch:
    judges = {share.name: _judge_progress(share, batch) for share in shares}
    status = _status(batch, shares)
    costs = [judge.cost_usd for judge in judges.values() if judge.cost_usd is not None]
    pauses = [f"{name}: {judge.paused}" for name, judge in judges.items() if judge.paused]
    return Batch(
        id=batch.id,
        dataset=batch.dataset,
        dataset_deleted=batch.dataset_deleted,
        revision=batch.revision,
        strategy=batch.strategy,
        status=status,
        reason=" ".join(pauses) if status == "paused" else None,
        labels=add_up(judges.values()),
        judges=judges,
        cost_usd=_dollars(sum(costs)) if len(costs) == len(judges) else None,
        known_cost_usd=_dollars(sum(share.counts.cost_usd for share in shares)),
        committed_usd=_dollars(sum(share.counts.committed_usd for share in shares)),
        max_cost_usd=batch.max_cost_usd,
        max_calls=batch.max_calls,
        other_parts=batch.other_parts,
        created_at=batch.created_at,
        finished_at=batch.finished_at,
        failures=None if any(judge.failed for judge in judges.values()) else [],
        replaced=batch.replaced,
    )


def _judge_progress(share: Counters, batch: StoredBatch) -> JudgeProgress:
    counts = share.counts
    unfinished = batch.state == "open" and counts.pending
    pause = share.pause if unfinished else None
    unreported = counts.judged and counts.calls and not counts.input_tokens
    return JudgeProgress(
        **asdict(label_counts(counts, batch.state == "cancelled")),
        calls=counts.calls,
        input_tokens=None if unreported else counts.input_tokens,
        output_tokens=None if unreported else counts.output_tokens,
        cost_usd=None if counts.unpriced_calls else _dollars(counts.cost_usd),
        cap="max_cost_usd" if share.priced else "max_calls",
        paused=_reason(pause, counts) if pause else None,
        pause_code=pause.code if pause else None,
        resumes_by_itself=pause is not None and share.resumes_by_itself,
        workers=share.workers,
        held_back=_held_back(share.held_to) if unfinished and not pause else None,
    )


def _reason(pause: Pause, counts: Counts) -> str:
    """With what holds a cap beside the cost. Calls with no reply are no reason to raise it."""
    unanswered = counts.committed_usd - counts.cost_usd
    if pause.code != "cost_cap" or counts.owed or unanswered <= 1e-9:
        return pause.reason
    held = f"with the most that they could cost, {dollars(unanswered)} in all"
    if counts.unpriced_calls:
        return f"{pause.reason} The server reports no tokens, so its calls count {held}."
    if unanswered <= counts.committed_usd / 4:
        return f"{pause.reason} Calls that got no reply count {held}."
    return (
        f"Calls timed out or failed with no reply. They may have been billed, so "
        f"{dollars(unanswered)} counts against the cap beside the "
        f"{dollars(_dollars(counts.cost_usd))} spent. Check the provider, or raise the judge's "
        f"`timeout`, and only then resume with a higher `max_cost_usd`."
    )


def _held_back(per_second: float | None) -> str | None:
    if per_second is None:
        return None
    if not per_second:
        return "held back by the provider's rate limit or capacity: no call gets through"
    calls, unit = (per_second, "second") if per_second >= 2 else (per_second * 60, "minute")
    roughly = float(f"{calls:.2g}")
    return f"held to about {roughly:,.0f} calls a {unit} by the provider's rate limit or capacity"


def _status(batch: StoredBatch, shares: Sequence[Counters]) -> Status:
    if batch.state != "open":
        return batch.state
    unfinished = [share for share in shares if share.counts.pending]
    # Not before the calls in flight are in: a paused batch's counts and cost stand still.
    if unfinished and all(
        s.pause and (s.resumes_by_itself or s.abandoned or not s.counts.owed) for s in unfinished
    ):
        return "paused"
    started = any(s.counts.owed or s.counts.calls for s in shares)
    return "running" if started or not unfinished else "queued"
