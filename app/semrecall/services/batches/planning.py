"""Works out what a batch means, and which labels it lacks, without writing anything."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice

from semrecall.config import Config
from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.scores import ScoreKind, scale_of
from semrecall.core.data.text import EMPTY_HASH
from semrecall.core.data.votes import MISSING, Grades
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.schemas.batches import BatchRequest
from semrecall.services.batches.intake import Intake, take_in
from semrecall.services.datasets import panels
from semrecall.services.labels.loading import partly_judged
from semrecall.store.cache import labels
from semrecall.store.datasets import candidates, datasets, raters
from semrecall.store.datasets.datasets import Dataset, DatasetSettings
from semrecall.store.datasets.raters import PanelJudge, Raters
from semrecall.store.postgres.database import Connection
from semrecall.store.queue.counters import Counts

DEFAULT_RUBRIC = "graded"


@dataclass(frozen=True)
class Plan:
    dataset: Dataset | None
    settings: DatasetSettings
    raters: Raters
    """The dataset's, with the batch's judges among them."""
    judges: list[PanelJudge]
    intake: Intake


@dataclass(frozen=True)
class Needs:
    """One judge's share of a batch."""

    counts: Counts
    missing: dict[bytes, list[bytes]]
    """The passages to judge, by query hash; one that several candidates share is repeated."""
    grades: Grades | None = None
    """The stored ones, in the order of the batch's candidates."""


async def plan(connection: Connection, config: Config, request: BatchRequest) -> Plan:
    dataset = await datasets.find(connection, request.dataset) if request.dataset else None
    settings = _settings(config, request, dataset)
    names = request.judges
    if dataset is None:
        judges = panels.pin(config, config.panel if names is None else names, settings.rubric)
        everyone = Raters(judges)
    else:
        stored = await raters.read(connection, dataset)
        if names is None:
            names = [panels.configured_as(config, judge, dataset.name) for judge in stored.judges]
        judges = panels.pin(config, names, settings.rubric, stored.judges)
        everyone = replace(stored, judges=panels.joined(stored, judges, dataset.name))
    intake = await asyncio.to_thread(take_in, request.queries, settings, bool(judges))
    return Plan(dataset, settings, everyone, judges, intake)


def _settings(config: Config, request: BatchRequest, dataset: Dataset | None) -> DatasetSettings:
    if dataset is None:
        rubric = config.rubric(request.rubric or DEFAULT_RUBRIC)
        return DatasetSettings(
            rubric, request.score_kind, request.judged_fields, bool(request.pool)
        )

    stored = dataset.settings
    rubric = config.rubric(request.rubric) if request.rubric else stored.rubric
    # A rubric of the same name may bring a moved threshold: every label still holds.
    moved = rubric.name == stored.rubric.name or rubric.relevant_from == stored.rubric.relevant_from
    if not (moved and rubric.asks_the_same_as(stored.rubric)):
        sent = "other words" if rubric.name == stored.rubric.name else repr(rubric.name)
        raise ConflictError(
            f"dataset {dataset.name!r} has the rubric {stored.rubric.name!r}, and the batch has "
            f"{sent}. Leave `rubric` out, use another dataset, or change it first with "
            f'`PATCH /v1/datasets/{dataset.name} {{"rubric": ...}}`'
        )
    if request.score_kind and stored.score_kind and stored.score_kind != request.score_kind:
        raise _other_kind(dataset.name, stored.score_kind, request.score_kind)
    if request.pool not in (None, stored.pool):
        raise ConflictError(
            f"dataset {dataset.name!r} is {'a' if stored.pool else 'not a'} pool, which cannot "
            f"change. Post to another dataset; labels already bought are shared"
        )
    return replace(
        stored,
        rubric=rubric,
        score_kind=stored.score_kind or request.score_kind,
        judged_fields=stored.judged_fields
        if request.judged_fields is None
        else request.judged_fields,
    )


def _other_kind(name: str, stored: ScoreKind, sent: ScoreKind) -> ConflictError:
    message = (
        f"dataset {name!r} has the score kind {stored!r}, and the batch has {sent!r}. Use another "
        f"dataset; labels already bought are shared"
    )
    if scale_of(stored).direction == scale_of(sent).direction:
        message += (
            f". If the dataset's own scores are {sent!r} too, say so first with "
            f'`PATCH /v1/datasets/{name} {{"score_kind": ...}}`'
        )
    return ConflictError(message)


async def count_replaced(connection: Connection, plan: Plan) -> int:
    """The queries that had other candidates in the revision that the plan was made from."""
    if plan.dataset is None or plan.settings.pool:
        return 0
    new = {ranked.query_id: ranked.doc_ids for ranked in plan.intake.lists}
    stored = await candidates.read(connection, plan.dataset, plan.dataset.revision, query_ids=new)
    return sum(ranked.doc_ids != new[ranked.query_id] for ranked in stored.values())


async def needs(
    connection: Connection, plan: Plan, buy: bool
) -> Iterator[tuple[PanelJudge, Needs]]:
    """Of each judge. Unless the batch is to `buy` them, missing labels count as skipped."""
    lists = plan.intake.lists
    grades = await labels.read_grades(connection, [m.reading for m in plan.judges], lists)
    if buy:
        for cell in await partly_judged(connection, plan.judges, lists):
            grades[cell] = MISSING
    found = await asyncio.to_thread(lambda: [_needs(row, lists, buy) for row in grades])
    return zip(plan.judges, found, strict=True)


def _needs(grades: Grades, lists: Sequence[CandidateList], buy: bool) -> Needs:
    lacking = iter((grades == MISSING).tolist())
    counts = Counts()
    missing = defaultdict[bytes, list[bytes]](list)
    for ranked in lists:
        if ranked.query_hash is None:
            raise InvalidInputError(f"query {ranked.query_id!r} has no text to judge")
        keys = ranked.passage_hashes
        unlabelled = list(compress(keys, list(islice(lacking, len(keys)))))
        absent = [key for key in unlabelled if key and key != EMPTY_HASH]
        counts.total += len(keys)
        counts.cached += len(keys) - len(unlabelled)
        counts.skipped += len(unlabelled) - (len(absent) if buy else 0)
        if buy and absent:
            missing[ranked.query_hash] += absent
    return Needs(counts, missing, grades)
