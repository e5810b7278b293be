"""Stored runs, each pinned to the revision of the truth that it was searched against."""

import asyncio

from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.run import Ranking
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError
from semrecall.schemas.metrics import RunHits, RunRequest, RunSummary
from semrecall.schemas.values import Page
from semrecall.services.context import Context
from semrecall.services.paging import Paging
from semrecall.services.reports import check_has_recalls, stored_kind
from semrecall.store.datasets import candidates, datasets, runs
from semrecall.store.datasets.runs import StoredRun


async def save_run(context: Context, name: str, run_name: str, request: RunRequest) -> RunSummary:
    async with context.changing(name) as (connection, dataset):
        check_has_recalls(dataset)
        revision = dataset.check_revision(request.revision)
        if not await candidates.read(connection, dataset, revision, query_ids=request.run, limit=1):
            raise InvalidInputError(
                f"the run shares no query id with dataset {name!r}; its own look like "
                f"{min(request.run)!r}"
            )
        hits = await asyncio.to_thread(_to_store, request, dataset.settings.score_kind)
        run = await runs.save(
            connection, dataset, run_name, revision, hits, request.params, request.cost
        )
    return _summary(run)


def _to_store(request: RunRequest, kind: ScoreKind | None) -> dict[str, Ranking]:
    """In rank order, and with scores of the dataset's kind."""
    return run_from_hits("run", request.run, request.score_kind or kind).converted(kind).rankings()


async def get_run(context: Context, name: str, run_name: str) -> RunHits:
    async with context.reading(name) as (connection, dataset):
        run = await runs.get(connection, dataset, run_name)
        hits = await runs.read_hits(connection, run)
    kind = await asyncio.to_thread(stored_kind, dataset, hits)
    return RunHits(**vars(_summary(run)), score_kind=kind, run=hits)


async def list_runs(context: Context, name: str, paging: Paging) -> Page[RunSummary]:
    (after,) = paging.position(1)
    async with context.reading(name) as (connection, dataset):
        found = await runs.page(connection, dataset, after, paging.limit + 1)
    return paging.page(list(map(_summary, found)), [(run.id,) for run in found])


async def delete_run(context: Context, name: str, run_name: str) -> RunSummary:
    async with context.database.transaction() as connection:
        dataset = await datasets.get(connection, name)
        run = await runs.get(connection, dataset, run_name)
        await runs.remove(connection, dataset, run_name)
    return _summary(run)


def _summary(run: StoredRun) -> RunSummary:
    return RunSummary(run.name, run.revision, run.params, run.cost, run.created_at)
