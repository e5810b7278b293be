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
from semrecall.services.pages.opening import Heading, Sheet, sheet
from semrecall.services.pages.pairs import Pair, read_pairs
from semrecall.services.pages.scoring import Selection, select_run
from semrecall.store.datasets.runs import StoredRun

_CANDIDATES = 100


@dataclass(frozen=True)
class Outcome:
    """What the run returned for the query, within its top k."""

    metrics: Metrics
    query: QueryMetrics
    ranks: dict[str, int]
    strangers: list[str]
    """The hits from outside the exact top-k."""


@dataclass(frozen=True)
class QueryView:
    heading: Heading
    query: CandidateList
    stored: list[StoredRun]
    run: StoredRun | None
    outcome: Outcome | None
    reason: str | None
    """Why the run has no outcome."""
    columns: Sheet[int]
    pairs: list[Pair]


async def read_query(context: Context, name: str, choice: QueryChoice) -> QueryView:
    async with context.database.snapshot() as connection:
        selection = await select_run(connection, name, choice)
        labelled, heading = selection.opened.labelled, selection.opened.heading
        if (row := _find(labelled.votes.query_ids, choice.id)) is None:
            raise NotFoundError(
                f"revision {heading.revision} of dataset {name!r} has no query {choice.id!r}"
            )
        ranked, first = labelled.lists[row], int(labelled.votes.offsets[row])
        outcome = reason = None
        try:
            outcome = (
                await asyncio.to_thread(_outcome, selection, ranked) if selection.chosen else None
            )
        except InvalidInputError as error:
            reason = str(error)
        indexes = list(range(len(ranked.doc_ids)))
        if choice.show == "missed" and outcome:
            top = indexes[: outcome.metrics.k]
            indexes = [index for index in top if ranked.doc_ids[index] not in outcome.ranks]
        elif choice.show == "relevant":
            indexes = [
                index for index in indexes if labelled.consensus.relevant[first + index] == 1
            ]
        elif choice.show == "disputed":
            indexes = [index for index in indexes if labelled.consensus.disputed[first + index]]
        columns = sheet([first + index for index in indexes], choice.page, _CANDIDATES)
        pairs = await read_pairs(connection, labelled, columns.items)
    return QueryView(
        heading, ranked, selection.stored, selection.chosen, outcome, reason, columns, pairs
    )


def _find(query_ids: Sequence[str], sought: str) -> int | None:
    if sought in query_ids:
        return query_ids.index(sought)
    # A browser's form sends every line break as CR LF.
    lines = sought.splitlines()
    return next((row for row, known in enumerate(query_ids) if known.splitlines() == lines), None)


def _outcome(selection: Selection, ranked: CandidateList) -> Outcome:
    # All queries, since whether the run's scores can be trusted is decided over all of them.
    opened, options = selection.opened, selection.options
    metrics = evaluate_recalls(
        opened.truth, selection.run, opened.relevance, per_query=True, **options
    )
    assert metrics.per_query is not None
    found = selection.hits.get(ranked.query_id)
    ranks: dict[str, int] = {}
    for rank, doc_id in enumerate(found.ids[: metrics.k] if found else (), 1):
        if doc_id != EMPTY_ID:
            ranks.setdefault(doc_id, rank)
    members = set(ranked.doc_ids[: metrics.k])
    strangers = [doc_id for doc_id in ranks if doc_id not in members]
    return Outcome(metrics, metrics.per_query[ranked.query_id], ranks, strangers)
