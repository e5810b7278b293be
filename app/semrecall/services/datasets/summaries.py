"""Listing, reading and reconfiguring datasets."""

from dataclasses import replace

from semrecall.config import Config
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.scores import ScoreKind, check_order
from semrecall.core.errors import InvalidInputError
from semrecall.schemas.datasets import (
    DatasetPatch,
    DatasetSummary,
    JudgeSummary,
    RevisionSummary,
    SourceSummary,
)
from semrecall.schemas.values import Page
from semrecall.services.context import Context
from semrecall.services.datasets import panels
from semrecall.services.paging import Paging
from semrecall.store.datasets import candidates, datasets, imported, raters, runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.raters import PanelJudge, Raters
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import Connection


async def get_dataset(context: Context, name: str) -> DatasetSummary:
    async with context.reading(name) as (connection, dataset):
        summary = await summarise(connection, dataset)
        for member in (await raters.read(connection, dataset)).judges:
            note = panels.threshold_note(context.config, member, name, dataset.settings.rubric)
            summary.judges[member.name] = replace(summary.judges[member.name], note=note)
        return summary


async def list_datasets(context: Context, archived: bool, paging: Paging) -> Page[DatasetSummary]:
    (after,) = paging.position(1)
    async with context.database.snapshot() as connection:
        found = await datasets.page(connection, after, paging.limit + 1, archived)
        summaries = [await summarise(connection, dataset) for dataset in found]
    return paging.page(summaries, [(dataset.id,) for dataset in found])


async def list_revisions(context: Context, name: str, paging: Paging) -> Page[RevisionSummary]:
    (after,) = paging.position(1)
    async with context.reading(name) as (connection, dataset):
        after = min(after, dataset.revision)
        found = await datasets.read_revisions(connection, dataset, after, paging.limit + 1)
    return paging.page(found, [(revision.number,) for revision in found])


async def list_query_ids(context: Context, name: str, revision: int | None) -> Page[str]:
    async with context.reading(name) as (connection, dataset):
        revision = dataset.check_revision(revision)
        found = await candidates.read_query_ids(connection, dataset, revision)
    return Page([*found.values()], None)


async def summarise(connection: Connection, dataset: Dataset) -> DatasetSummary:
    (latest,) = await datasets.read_revisions(connection, dataset, dataset.revision - 1, 1)
    who = await raters.read(connection, dataset)
    counts = await imported.count(connection, who.sources) if who.sources else {}
    return DatasetSummary(
        name=dataset.name,
        revision=dataset.revision,
        queries=latest.queries,
        candidates=latest.candidates,
        **vars(dataset.settings),
        panel=who.panel,
        judges={
            member.name: JudgeSummary(
                member.judge.fingerprint,
                member.judge.identity["provider"],
                member.judge.identity["model"],
                member.judge.models,
                member.cutoff,
                member.least_relevant(dataset.settings.rubric),
            )
            for member in who.judges
        },
        sources={
            s.name: SourceSummary(s.kind, s.scale, s.relevant_from, counts.get(s.id, 0))
            for s in who.sources
        },
        created_at=dataset.created_at,
        archived_at=dataset.archived_at,
    )


async def change_dataset(context: Context, name: str, patch: DatasetPatch) -> DatasetSummary:
    """Buys nothing. A judge that is new to the panel is asked by the next batch."""
    async with context.database.transaction(name) as connection:
        await locks.lock_cache(connection)
        await locks.lock_dataset(connection, name)
        dataset = await datasets.get(connection, name)
        before = dataset.settings
        settings = replace(
            before,
            rubric=context.config.rubric(patch.rubric) if patch.rubric else before.rubric,
            score_kind=patch.score_kind or before.score_kind,
            consensus=patch.consensus or before.consensus,
        )
        if settings.score_kind != before.score_kind:
            await check_stored_scores(connection, dataset, settings.score_kind)
            await runs.correct_kind(connection, dataset, settings.score_kind)
        who = await raters.read(connection, dataset)
        if patch.panel is not None:
            for source in who.sources:
                await raters.update_source(
                    connection, replace(source, in_panel=source.name in patch.panel)
                )
        if patch.update_thresholds:
            who = replace(who, judges=[panels.as_configured(context.config, j) for j in who.judges])
        panel = _judges(context.config, dataset, who, patch.panel, settings.rubric)
        await raters.pin_judges(connection, dataset, panel)
        return await summarise(connection, await datasets.configure(connection, dataset, settings))


async def check_stored_scores(
    connection: Connection, dataset: Dataset, kind: ScoreKind | None
) -> None:
    for ranked in (await candidates.read(connection, dataset, dataset.revision)).values():
        if ranked.scores and kind:
            check_order(ranked.query_id, ranked.scores, kind)


def _judges(
    config: Config, dataset: Dataset, who: Raters, names: list[str] | None, rubric: Rubric
) -> list[PanelJudge]:
    same_question = rubric.asks_the_same_as(dataset.settings.rubric)
    if names is None:
        if same_question:
            return [panels.checked(member, rubric) for member in who.judges]
        names = [panels.configured_as(config, member, dataset.name) for member in who.judges]
        return panels.pin(config, names, rubric, who.judges)
    pinned = {member.name: member for member in who.judges}
    panel = []
    for name in dict.fromkeys(names):
        if source := who.source(name):
            if source.kind == "human":
                raise InvalidInputError(
                    f"panel: {name!r} is a human source, which overrides the panel and is never "
                    f"part of it"
                )
        elif name in pinned and name not in config.judges and same_question:
            panel.append(pinned[name])
        else:
            panel += panels.pin(config, [name], rubric)
    panels.check_distinct(panel)
    return panel
