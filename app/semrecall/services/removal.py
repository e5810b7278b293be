"""Deleting a dataset, which can be undone, and purging it or its imported labels, which cannot."""

from dataclasses import replace

from semrecall.core.errors import ConflictError, NotFoundError
from semrecall.schemas.datasets import DatasetSummary, PurgeReport
from semrecall.services.batches import stopping
from semrecall.services.context import Context
from semrecall.services.datasets.summaries import summarise
from semrecall.store import kept, lanes, purge
from semrecall.store.datasets import datasets, raters
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import Connection
from semrecall.store.queue import batches, counters


async def archive(context: Context, name: str) -> DatasetSummary:
    """Hides the dataset, frees its name and stops its batches. Nothing stored is lost."""
    async with context.changing(name) as (connection, dataset):
        summary = await summarise(
            connection, await datasets.set_archived(connection, dataset, True)
        )
        running = [batch.id for batch in await batches.unsettled_in(connection, [dataset.id])]
        shares = await counters.read(connection, running)
        await lanes.lock_lanes(connection, [share.entrypoint for share in shares])
        for batch_id in running:
            await stopping.cancel_in(connection, batch_id)
    for batch_id in running:
        await stopping.report_cancelled(context, batch_id)
    return summary


async def delete_source(context: Context, name: str, source_name: str) -> DatasetSummary:
    async with context.changing(name) as (connection, dataset):
        who = await raters.read(connection, dataset)
        source = who.source(source_name)
        if source is None or source.reviews:
            others = ", ".join(other.name for other in who.sources if not other.reviews)
            raise NotFoundError(
                f"dataset {name!r} has no imported labels named {source_name!r}; it has "
                f"{others or 'none'}. A judge's or a reviewer's labels cannot be deleted alone"
            )
        await raters.remove_source(connection, source)
        return await summarise(connection, dataset)


async def restore(context: Context, name: str) -> DatasetSummary:
    async with context.database.transaction(name) as connection:
        await locks.lock_dataset(connection, name)
        found = await datasets.all_named(connection, name)
        if not found:
            raise NotFoundError(f"no deleted dataset is named {name!r}")
        if not found[0].archived_at:
            raise ConflictError(
                f"a dataset named {name!r} already exists, so the deleted one cannot be restored "
                "under that name"
            )
        return await summarise(connection, await datasets.set_archived(connection, found[0], False))


async def purge_dataset(context: Context, name: str) -> PurgeReport:
    """Takes every dataset of that name, the deleted ones too."""
    async with context.database.transaction() as connection:
        await locks.lock_cache(connection, to_purge=True)
        await locks.lock_dataset(connection, name)
        if not (found := await datasets.all_named(connection, name)):
            raise NotFoundError(f"no dataset is named {name!r}")
        beside = [await datasets.find(connection, dataset.hits_name) for dataset in found]
        ids = [dataset.id for dataset in (*found, *beside) if dataset]
        await _halt_judging(connection, ids)
        report = await purge.datasets(connection, ids)
    kept.forget()  # it holds queries' texts
    return replace(report, removed=replace(report.removed, datasets=len(found)))


async def purge_loose_texts(context: Context) -> PurgeReport:
    """Takes what came by POST /v1/judge and belongs to no dataset."""
    async with context.database.transaction() as connection:
        await locks.lock_cache(connection, to_purge=True)
        await _halt_judging(connection, None)
        return await purge.outside_datasets(connection)


async def _halt_judging(connection: Connection, dataset_ids: list[int] | None) -> None:
    """Holds every lane, and cancels the batches of those datasets, or of none."""
    await lanes.lock_lanes(connection, await lanes.all_entrypoints(connection))
    for batch in await batches.unsettled_in(connection, dataset_ids):
        await stopping.cancel_in(connection, batch.id, in_flight_too=True)
