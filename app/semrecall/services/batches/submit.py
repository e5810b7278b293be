"""Takes a batch in: its texts, its dataset's next revision and its backlog, all or nothing."""

import asyncio
import hashlib
import logging
from dataclasses import replace
from uuid import UUID, uuid4

from pydantic import TypeAdapter

from semrecall.core.errors import ConflictError
from semrecall.schemas.batches import BatchRequest
from semrecall.schemas.candidates import PostedQuery
from semrecall.services.batches import caps, finishing, planning
from semrecall.services.batches.planning import Plan
from semrecall.services.context import Context
from semrecall.services.datasets.summaries import check_stored_scores
from semrecall.store.cache import judges, texts
from semrecall.store.datasets import candidates, datasets, imported, raters, reviews
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import Connection
from semrecall.store.postgres.signals import signal
from semrecall.store.queue import backlog, batches, counters
from semrecall.store.queue.batches import NewBatch
from semrecall.store.queue.counters import BatchJudge, NewCounters

LARGE, SMALL, INTERACTIVE = range(3)
_SMALL_BATCH_CANDIDATES = 1000
_QUERY = TypeAdapter(PostedQuery)

_log = logging.getLogger(__name__)


async def submit(context: Context, request: BatchRequest, idempotency_key: str | None) -> UUID:
    batch_id = uuid4()
    name = request.dataset or f"batch-{batch_id.hex[:12]}"
    async with context.database.transaction(name) as connection:
        await locks.lock_cache(connection)
        if idempotency_key and (first := await _repeat(connection, idempotency_key, request)):
            return first
        await locks.lock_dataset(connection, name)
        plan = await planning.plan(connection, context.config, request)
        # Aside, while Postgres works.
        loop = asyncio.get_running_loop()
        hashing = loop.run_in_executor(None, _digest, request) if idempotency_key else None
        await _save_cache_entries(connection, plan)
        dataset = await _save_dataset(connection, name, plan, request.replace)
        size = sum(len(ranked.doc_ids) for ranked in plan.intake.lists)
        changed = plan.dataset and plan.dataset.revision != dataset.revision
        batch = replace(
            _new_batch(batch_id, request, plan, priority_for(size)),
            budget_id=await _shared_budget(connection, request.part_of, dataset),
            dataset_id=dataset.id,
            revision=dataset.revision,
            idempotency_key=idempotency_key,
            request_hash=await hashing if hashing else None,
            replaced=await planning.count_replaced(connection, plan) if changed else 0,
        )
        await _start(context, connection, batch, plan, request)
    _log.info("batch accepted", extra={"batch_id": batch_id, "candidates": size})
    return batch_id


async def submit_interactive(context: Context, request: BatchRequest) -> tuple[UUID, Plan]:
    """A batch with no dataset, which goes ahead of all others."""
    async with context.database.transaction() as connection:
        await locks.lock_cache(connection)
        plan = await planning.plan(connection, context.config, request)
        await _save_cache_entries(connection, plan)
        batch = replace(
            _new_batch(uuid4(), request, plan, INTERACTIVE), query_ids=[], budget_id=request.part_of
        )
        await _start(context, connection, batch, plan, request)
    return batch.id, plan


def priority_for(candidates: int) -> int:
    return SMALL if candidates <= _SMALL_BATCH_CANDIDATES else LARGE


async def _shared_budget(
    connection: Connection, part_of: UUID | None, dataset: Dataset
) -> UUID | None:
    if part_of is None:
        return None
    first = await batches.get(connection, part_of)
    if first.dataset_id != dataset.id:
        raise ConflictError(f"part_of: batch {part_of} does not belong to dataset {dataset.name!r}")
    if any(part.state == "cancelled" for part in await batches.parts(connection, part_of)):
        raise ConflictError(f"batch {part_of} was cancelled, so no more parts can be added to it")
    return first.budget_id


def _digest(request: BatchRequest) -> bytes:
    """Of the request's JSON, a query at a time, as all of it would take much memory."""
    digest = hashlib.sha256(b'{"queries":[')
    for position, query in enumerate(request.queries):
        digest.update(b"," * bool(position) + _QUERY.dump_json(query, exclude_defaults=True))
    rest = request.model_copy(update={"queries": []}).model_dump_json(exclude_defaults=True)
    digest.update(rest.removeprefix('{"queries":[').encode())
    return digest.digest()


async def _repeat(connection: Connection, key: str, request: BatchRequest) -> UUID | None:
    await locks.lock(connection, f"idempotency {key}")
    first = await batches.by_idempotency_key(connection, key)
    if first and first.request_hash != await asyncio.to_thread(_digest, request):
        raise ConflictError(
            f"this Idempotency-Key was used for batch {first.id}, whose body was different; "
            f"send a new key with each new batch"
        )
    return first.id if first else None


async def _save_cache_entries(connection: Connection, plan: Plan) -> None:
    await judges.save(connection, [member.judge for member in plan.judges])
    # A stored list's texts are there, and reading it is far quicker than looking for each of them.
    stored = await candidates.latest_passages(connection, plan.intake.lists)
    await texts.save(connection, plan.intake.texts, stored)


async def _save_dataset(
    connection: Connection, name: str, plan: Plan, drop_others: bool
) -> Dataset:
    lists = plan.intake.lists
    if plan.dataset is None:
        dataset = await datasets.create(connection, name, plan.settings)
    else:
        if plan.settings.score_kind != plan.dataset.settings.score_kind and not drop_others:
            await check_stored_scores(connection, plan.dataset, plan.settings.score_kind)
        dataset = await datasets.configure(connection, plan.dataset, plan.settings)
        if plan.settings.pool:
            query_ids = [ranked.query_id for ranked in lists]
            stored = await candidates.read(
                connection, dataset, dataset.revision, query_ids=query_ids, with_fields=True
            )
            pools = {pool.query_id: pool for pool in stored.values()}
            lists = [pools[r.query_id].pooled_with(r) if r.query_id in pools else r for r in lists]
    await raters.pin_judges(connection, dataset, plan.raters.judges)
    if await candidates.put(connection, dataset, lists, drop_others):
        dataset = await datasets.add_revision(connection, dataset)
        await imported.bind_to_new_texts(connection, dataset, plan.raters.sources)
        await reviews.label_copies(connection, dataset)
    return dataset


def _new_batch(batch_id: UUID, request: BatchRequest, plan: Plan, priority: int) -> NewBatch:
    return NewBatch(
        id=batch_id,
        query_ids=[ranked.query_id for ranked in plan.intake.lists],
        strategy=request.strategy,
        priority=priority,
    )


async def _start(
    context: Context, connection: Connection, batch: NewBatch, plan: Plan, request: BatchRequest
) -> None:
    await batches.create(connection, batch, request.max_cost_usd, request.max_calls)
    shares, known = [], finishing.Known(batch.query_ids, {})
    for member, needs in await planning.needs(connection, plan, batch.strategy == "all"):
        if needs.grades is not None and not plan.settings.pool:
            known.grades[member.reading] = needs.grades
        priced = caps.is_priced(context.config, member)
        shares.append(NewCounters(member.judge.id, member.name, needs.counts, priced))
        if needs.missing:
            key = BatchJudge(batch.id, member.judge.id)
            await backlog.add(connection, {(key, q): found for q, found in needs.missing.items()})
            await signal(connection, member.judge.entrypoint)
    caps.check(request, (new.name for new in shares if new.counts.pending and not new.priced))
    await counters.create(connection, batch.id, shares)
    if not any(new.counts.pending for new in shares):
        await finishing.close_if_complete(connection, batch.id, known)
