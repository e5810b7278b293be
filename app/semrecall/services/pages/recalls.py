"""A stored run's recalls, beside those of the other runs and of each query."""

import asyncio
from dataclasses import dataclass

from semrecall.core.compare.differences import compare_recalls
from semrecall.core.compare.results import Comparison
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.core.recall.results import Metrics, QueryMetrics, Recalls
from semrecall.core.review.sampling import Sample
from semrecall.schemas.metrics import DatasetMetrics
from semrecall.schemas.pages import RecallsChoice
from semrecall.services.context import Context
from semrecall.services.pages.opening import Heading, Sheet, sheet
from semrecall.services.pages.scoring import Hits, Selection, depth, select_run
from semrecall.store.datasets import runs
from semrecall.store.datasets.runs import StoredRun
from semrecall.store.postgres.database import Connection

_RUNS = 24
_QUERIES = 15


@dataclass(frozen=True)
class ScoredRun:
    run: StoredRun
    recalls: Recalls | None
    reason: str | None
    """Why it has no recalls."""
    depth: int | None = None


@dataclass(frozen=True)
class QueryRow:
    id: str
    text: str | None
    candidates: int
    relevant: int
    undecided: int
    metrics: QueryMetrics | None


@dataclass(frozen=True)
class RecallsView:
    heading: Heading
    stored: list[StoredRun]
    chosen: ScoredRun | None
    metrics: DatasetMetrics | None
    runs: Sheet[StoredRun]
    scored: list[ScoredRun]
    """Those of `runs`."""
    comparison: Comparison | None
    queries: Sheet[QueryRow]
    """The worst first."""


async def read_recalls(context: Context, name: str, choice: RecallsChoice) -> RecallsView:
    async with context.database.snapshot() as connection:
        selection = await select_run(connection, name, choice)
        return await recalls_of(
            connection, selection, await selection.opened.sample(connection), choice
        )


async def recalls_of(
    connection: Connection, selection: Selection, sample: Sample, choice: RecallsChoice
) -> RecallsView:
    chosen = metrics = comparison = None
    if selection.chosen:
        try:
            metrics = await asyncio.to_thread(_in_full, selection, sample, choice.group_by)
            chosen = ScoredRun(selection.chosen, metrics, None, depth(selection.hits))
        except InvalidInputError as error:
            if choice.group_by and choice.group_by not in selection.opened.heading.tags:
                raise
            # One bad run must not lock the reader out of the others.
            chosen = ScoredRun(selection.chosen, None, str(error))
    listed = sheet(selection.stored, choice.runs_page, _RUNS)
    scored = [
        chosen if chosen and run == chosen.run else await _score(connection, selection, run)
        for run in listed.items
    ]
    if metrics and choice.baseline:
        baseline = await _baseline(connection, selection, choice.baseline)
        comparison = await asyncio.to_thread(_against, selection, baseline)
    queries = sheet(_queries(selection, metrics, choice.find), choice.page, _QUERIES)
    heading = selection.opened.heading
    return RecallsView(
        heading, selection.stored, chosen, metrics, listed, scored, comparison, queries
    )


def _in_full(selection: Selection, sample: Sample, group_by: str | None) -> DatasetMetrics:
    """Exactly what the HTTP API answers."""
    options = selection.options | {"per_query": True, "analysis": True}
    return selection.opened.metrics(selection.run, sample, group_by, **options)


def _against(selection: Selection, baseline: Hits) -> Comparison:
    opened = selection.opened
    runs = opened.to_run("baseline", baseline), selection.run
    return compare_recalls(opened.truth, *runs, opened.relevance, **selection.options)


async def _score(connection: Connection, selection: Selection, run: StoredRun) -> ScoredRun:
    if run.revision != selection.opened.heading.revision:
        reason = f"it was searched against revision {run.revision}; choose it to see its recalls"
        return ScoredRun(run, None, reason)
    try:
        means = await selection.means(connection, run)
    except InvalidInputError as error:
        return ScoredRun(run, None, str(error))
    return ScoredRun(run, means.recalls, None, means.depth)


async def _baseline(connection: Connection, selection: Selection, name: str) -> Hits:
    baseline = await runs.get(connection, selection.opened.dataset, name)
    if baseline.revision != (revision := selection.opened.heading.revision):
        raise ConflictError(
            f"the baseline belongs to revision {baseline.revision} and the run to revision "
            f"{revision}; choose two runs of one revision"
        )
    return await runs.read_hits(connection, baseline)


def _queries(selection: Selection, metrics: Metrics | None, find: str | None) -> list[QueryRow]:
    per_query = metrics.per_query if metrics and metrics.per_query else {}
    sought = (find or "").strip().casefold()
    rows, by_query = [], selection.opened.labelled.verdicts()
    for ranked in selection.opened.labelled.lists:
        if sought in f"{ranked.query_id}\n{ranked.text or ''}".casefold():
            verdicts = by_query[ranked.query_id][: metrics.k if metrics else None].tolist()
            counts = len(verdicts), verdicts.count(1), verdicts.count(UNDECIDED)
            rows.append(
                QueryRow(ranked.query_id, ranked.text, *counts, per_query.get(ranked.query_id))
            )
    return sorted(rows, key=_merit)


def _merit(row: QueryRow) -> tuple[float, float]:
    if row.metrics is None or row.metrics.recall is None:
        return 2, 0
    return (row.metrics.semantic_recall_bounds or (1, 1))[1], row.metrics.recall
