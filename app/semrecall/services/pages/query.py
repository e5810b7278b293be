"""One query's ranked list, with what a run made of it."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.ids import EMPTY_ID
from semrecall.core.errors import InvalidInputError, NotFoundError
from semrecall.core.recall.evaluation import evaluate_recalls
from semrecall.core.recall.results import Metrics, QueryMetrics
from semrecall.schemas.pages import QueryChoice
from semrecall.services.context import Context
from semrecall.services.pages.parts import (
    CandidateRow,
    Heading,
    NumberedPage,
    paginate,
    read_candidates,
)
from semrecall.services.pages.recalls import RunSelection, select_run
from semrecall.store.datasets.runs import StoredRun

_CANDIDATES = 100


@dataclass(frozen=True)
class QueryResult:
    """What the run returned for the query, within its top k."""

    metrics: Metrics
    query: QueryMetrics
    ranks: dict[str, int]
    outside: list[str]
    """The hits from outside the exact top-k."""


@dataclass(frozen=True)
class QueryView:
    heading: Heading
    query: CandidateList
    stored: list[StoredRun]
    run: StoredRun | None
    result: QueryResult | None
    reason: str | None
    """Why the run has no result."""
    candidates: NumberedPage[CandidateRow]


async def read_query(context: Context, name: str, choice: QueryChoice) -> QueryView:
    async with context.reading(name) as (connection, dataset):
        selection = await select_run(connection, dataset, choice)
        labelled, heading = selection.loaded.labelled, selection.heading
        if (row := _find(labelled.votes.query_ids, choice.id)) is None:
            raise NotFoundError(
                f"revision {heading.revision} of dataset {name!r} has no query {choice.id!r}"
            )
        ranked, first = labelled.lists[row], int(labelled.votes.offsets[row])
        result = reason = None
        try:
            if selection.chosen:
                result = await asyncio.to_thread(_score, selection, ranked)
        except InvalidInputError as error:
            reason = str(error)
        indexes, consensus = list(range(len(ranked.doc_ids))), labelled.consensus
        if choice.show == "missed" and result:
            top = indexes[: result.metrics.k]
            indexes = [index for index in top if ranked.doc_ids[index] not in result.ranks]
        elif choice.show == "relevant":
            indexes = [index for index in indexes if consensus.relevant[first + index] == 1]
        elif choice.show == "disputed":
            indexes = [index for index in indexes if consensus.disputed[first + index]]
        columns = paginate([first + index for index in indexes], choice.page, _CANDIDATES)
        rows = await read_candidates(connection, labelled, columns)
    return QueryView(heading, ranked, selection.stored, selection.chosen, result, reason, rows)


def _find(query_ids: Sequence[str], sought: str) -> int | None:
    if sought in query_ids:
        return query_ids.index(sought)
    # A browser's form sends every line break as CR LF.
    lines = sought.splitlines()
    return next((row for row, known in enumerate(query_ids) if known.splitlines() == lines), None)


def _score(selection: RunSelection, ranked: CandidateList) -> QueryResult:
    # All queries, since whether the run's scores can be trusted is decided over all of them.
    loaded, options = selection.loaded, selection.options
    metrics = evaluate_recalls(
        loaded.truth, selection.run, loaded.relevance, per_query=True, **options
    )
    assert metrics.per_query is not None
    found = selection.hits.get(ranked.query_id)
    ranks: dict[str, int] = {}
    for rank, doc_id in enumerate(found.ids[: metrics.k] if found else (), 1):
        if doc_id != EMPTY_ID:
            ranks.setdefault(doc_id, rank)
    members = set(ranked.doc_ids[: metrics.k])
    outside = [doc_id for doc_id in ranks if doc_id not in members]
    return QueryResult(metrics, metrics.per_query[ranked.query_id], ranks, outside)
