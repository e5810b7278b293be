"""A dataset's first page: the answer, then one run's recalls and its queries."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.results import Metrics, QueryMetrics
from semrecall.core.recall.tolerant import Tolerance
from semrecall.schemas.metrics import DatasetMetrics
from semrecall.schemas.pages import OverviewChoice
from semrecall.services.context import Context
from semrecall.services.pages.answer import Answer, answer_of
from semrecall.services.pages.comparison import Compared, compared_of
from semrecall.services.pages.parts import Heading, NumberedPage, paginate, read_heading
from semrecall.services.pages.stored import Selection, select, shared_depth
from semrecall.services.reports import LabelledDataset
from semrecall.store import kept
from semrecall.store.datasets import candidates, runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.runs import StoredRun
from semrecall.store.postgres.database import Connection

_QUERIES = 15


@dataclass(frozen=True)
class QueryRow:
    id: str
    text: str | None
    candidates: int
    relevant: int | None = None
    """None for a query that was added after the run's revision."""
    undecided: int = 0
    metrics: QueryMetrics | None = None


@dataclass(frozen=True)
class OverviewView:
    heading: Heading
    selection: Selection
    answer: Answer | None
    compared: Compared | None
    metrics: DatasetMetrics | None
    reason: str | None
    """Why the chosen run has none."""
    queries: NumberedPage[QueryRow]
    """The worst first."""


async def read_overview(context: Context, name: str, choice: OverviewChoice) -> OverviewView:
    async with context.reading(name) as (connection, dataset):
        selection = await select(connection, dataset, choice)
        loaded = await LabelledDataset.load(connection, dataset, selection.revision)
        compared = await compared_of(connection, selection, 1) if selection.baseline else None
        return await overview_of(connection, selection, loaded, compared, choice)


async def overview_of(
    connection: Connection,
    selection: Selection,
    loaded: LabelledDataset,
    compared: Compared | None,
    choice: OverviewChoice,
) -> OverviewView:
    dataset, heading = loaded.dataset, await read_heading(connection, loaded)
    answer = await answer_of(connection, selection) if selection.stored else None
    metrics = reason = None
    if selection.run and not dataset.settings.pool:
        k, tolerance, tag = choice.k, choice.tolerance, heading.tag(choice.group_by)
        try:
            metrics = await _in_full(connection, dataset, selection.run, k, tolerance, tag)
        except InvalidInputError as error:
            # One bad run must not lock the reader out of the others.
            reason = str(error)
    added: Sequence[CandidateList] = []
    if selection.run and loaded.revision != dataset.revision:
        latest = await candidates.read_query_ids(connection, dataset, dataset.revision)
        new = {*latest.values()} - {*loaded.truth.query_ids}
        added = await candidates.read_packed(connection, dataset, dataset.revision, new)
    queries = paginate(_queries(loaded, added, metrics, choice.find), choice.page, _QUERIES)
    return OverviewView(heading, selection, answer, compared, metrics, reason, queries)


@kept.while_unchanged
async def _in_full(
    connection: Connection,
    dataset: Dataset,
    run: StoredRun,
    k: int | None,
    tolerance: Tolerance,
    tag: str | None,
) -> DatasetMetrics:
    """Exactly what the HTTP API answers."""
    loaded = await LabelledDataset.load(connection, dataset, run.revision)
    sample, hits = await loaded.read_sample(connection), await runs.read_hits(connection, run)
    return await asyncio.to_thread(
        lambda: loaded.metrics(
            loaded.to_run("run", hits, run.score_kind),
            sample,
            tag,
            k=k or shared_depth(loaded, hits),
            tolerance=tolerance,
            per_query=True,
            analysis=True,
            sampling=loaded.samplings,
        )
    )


def _queries(
    loaded: LabelledDataset,
    added: Sequence[CandidateList],
    metrics: Metrics | None,
    find: str | None,
) -> list[QueryRow]:
    per_query = metrics.per_query if metrics and metrics.per_query else {}
    sought, by_query = (find or "").strip().casefold(), loaded.labelled.verdicts()

    def row(ranked: CandidateList) -> QueryRow:
        if ranked.query_id not in by_query:
            return QueryRow(ranked.query_id, ranked.text, len(ranked.doc_ids))
        verdicts = by_query[ranked.query_id][: metrics.k if metrics else None].tolist()
        counts = len(verdicts), verdicts.count(1), verdicts.count(UNDECIDED)
        return QueryRow(ranked.query_id, ranked.text, *counts, per_query.get(ranked.query_id))

    every = (*loaded.labelled.lists, *added)
    found = (r for r in every if sought in f"{r.query_id}\n{r.text or ''}".casefold())
    return sorted(map(row, found), key=_worst_first)


def _worst_first(row: QueryRow) -> tuple[float, float]:
    if row.metrics is None or row.metrics.recall is None:
        return 2, 0
    return (row.metrics.semantic_recall_bounds or (1, 1))[1], row.metrics.recall
