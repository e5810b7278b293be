"""One query's candidates, with what a run and its baseline made of them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from semrecall.core.arrays import defined
from semrecall.core.bootstrap import Interval
from semrecall.core.compare.comparison import score_runs
from semrecall.core.compare.measure_names import RECALLS, classic_among, cutoff_of
from semrecall.core.compare.scores import Scores
from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.ids import EMPTY_ID
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.errors import InvalidInputError, NotFoundError, SetupError
from semrecall.core.recall.by_query import RecallsByQuery
from semrecall.core.recall.results import QueryMetrics
from semrecall.core.recall.tolerant import Tolerance
from semrecall.schemas.pages import QueryChoice
from semrecall.schemas.runs import StoredRunsRequest
from semrecall.services.comparing import load_runs
from semrecall.services.context import Context
from semrecall.services.datasets.history import options_for
from semrecall.services.labels import hit_texts
from semrecall.services.labels.loading import Labelled, load, load_dataset, load_query
from semrecall.services.pages.answer import kept_scores
from semrecall.services.pages.parts import (
    CandidateRow,
    Heading,
    NumberedPage,
    paginate,
    read_candidates,
    read_heading_beside,
)
from semrecall.services.pages.stored import Hits, Selection, select, shared_depth
from semrecall.services.reports import LabelledDataset
from semrecall.store import kept
from semrecall.store.datasets import candidates, runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.raters import Raters
from semrecall.store.datasets.runs import StoredRun
from semrecall.store.postgres.database import Connection

_CANDIDATES = 100


@dataclass(frozen=True)
class QueryResult:
    """What the run returned for the query, within its top k."""

    metrics: RecallsByQuery
    query: QueryMetrics
    ranks: dict[str, int]
    outside: list[str]
    """The hits from outside the exact top-k."""


@dataclass(frozen=True)
class QueryFigure:
    value: float | None
    bounds: Interval | None


@dataclass(frozen=True)
class RankedLists:
    """The top of the baseline's list and of the run's."""

    depth: int
    ranks: list[tuple[StoredRun, dict[str, int]]]
    rows: dict[int, dict[str, CandidateRow]]
    """By run id, for those of its hits that are candidates, with the texts that it searched."""
    figures: dict[int, dict[str, QueryFigure]]
    """By run id and measure."""


@dataclass(frozen=True)
class QueryView:
    heading: Heading
    selection: Selection
    query: CandidateList
    is_newer: bool
    """The run's revision lacks it."""
    result: QueryResult | None
    reason: str | None
    """Why the run has no result."""
    lists: RankedLists | None
    candidates: NumberedPage[CandidateRow]
    undecided: int


async def read_query(context: Context, name: str, choice: QueryChoice) -> QueryView:
    async with context.reading(name) as (connection, dataset):
        selection = await select(connection, dataset, choice)
        for revision in dict.fromkeys([selection.revision, choice.revision or dataset.revision]):
            dataset.check_revision(revision)
            every = await candidates.read_packed(connection, dataset, revision)
            query_ids = [ranked.query_id for ranked in every]
            if (query_id := _find(query_ids, choice.id)) is not None:
                break
        else:
            raise NotFoundError(
                f"revision {revision} of dataset {name!r} has no query {choice.id!r}"
            )
        loaded = await LabelledDataset.load_query(connection, dataset, revision, query_id)
        labelled, is_newer = loaded.labelled, revision != selection.revision
        (ranked,), result, reason, lists = labelled.lists, None, None, None
        if selection.run and not is_newer:
            hits = await runs.read_hits(connection, selection.run)
            try:
                if not dataset.settings.pool:
                    metrics = await _score(
                        connection, dataset, selection.run, choice.k, choice.tolerance
                    )
                    result = _result(metrics, hits, labelled)
            except InvalidInputError as error:
                reason = str(error)
            if selection.baseline or dataset.settings.pool:
                lists = await _side_by_side(connection, selection, labelled, ranked, hits, result)
        indexes, consensus = list(range(len(ranked.doc_ids))), labelled.consensus
        undecided = int((consensus.relevant == UNDECIDED).sum())
        if choice.show == "missed" and result:
            top = indexes[: result.metrics.k]
            indexes = [index for index in top if ranked.doc_ids[index] not in result.ranks]
        elif choice.show == "relevant":
            indexes = [index for index in indexes if consensus.relevant[index] == 1]
        elif choice.show == "disputed":
            indexes = [index for index in indexes if consensus.disputed[index]]
        columns = paginate(indexes, choice.list_page, _CANDIDATES)
        rows = await read_candidates(connection, labelled, columns)
        heading = await read_heading_beside(connection, loaded, query_ids)
    return QueryView(heading, selection, ranked, is_newer, result, reason, lists, rows, undecided)


def _find(query_ids: Sequence[str], sought: str) -> str | None:
    if sought in query_ids:
        return sought
    # A browser's form sends every line break as CR LF.
    lines = sought.splitlines()
    return next((known for known in query_ids if known.splitlines() == lines), None)


def _ranks(hits: Hits, query_id: str, most: int) -> dict[str, int]:
    ranks: dict[str, int] = {}
    for rank, doc_id in enumerate(hits[query_id].ids[:most] if query_id in hits else (), 1):
        if doc_id != EMPTY_ID:
            ranks.setdefault(doc_id, rank)
    return ranks


async def _score(
    connection: Connection, dataset: Dataset, run: StoredRun, k: int | None, tolerance: Tolerance
) -> RecallsByQuery:
    hits = await runs.read_hits(connection, run)

    async def score() -> RecallsByQuery:
        unlabelled = await load_dataset(connection, dataset, run.revision, Raters([], []))
        loaded = LabelledDataset(dataset, run.revision, unlabelled)
        return await asyncio.to_thread(
            lambda: RecallsByQuery(
                loaded.truth,
                loaded.to_run("run", hits, run.score_kind),
                k or shared_depth(loaded, hits),
                tolerance,
            )
        )

    key, version = ("recalls", run.id, k, tolerance), (run, dataset.settings.score_kind)
    return await kept.get(key, version, score, lambda found: found.nbytes)


def _result(metrics: RecallsByQuery, hits: Hits, labelled: Labelled) -> QueryResult:
    (ranked,) = labelled.lists
    ranks, members = _ranks(hits, ranked.query_id, metrics.k), set(ranked.doc_ids[: metrics.k])
    outside = [doc_id for doc_id in ranks if doc_id not in members]
    figures = metrics.of(ranked.query_id, ranked.doc_ids, labelled.consensus.relevant)
    return QueryResult(metrics, figures, ranks, outside)


async def _side_by_side(
    connection: Connection,
    selection: Selection,
    labelled: Labelled,
    ranked: CandidateList,
    hits: Hits,
    result: QueryResult | None,
) -> RankedLists:
    """As deep as the measure reads."""
    assert selection.run
    dataset, query_id, most = selection.dataset, ranked.query_id, result and result.metrics.k
    for measure in classic_among([selection.measure]):
        most = cutoff_of(measure)
    most = min(most or _CANDIDATES, _CANDIDATES)
    sides = [(selection.run, _ranks(hits, query_id, most))]
    if (old := selection.baseline) and old != selection.run:
        sides.insert(0, (old, _ranks(await runs.read_hits(connection, old), query_id, most)))
    then = [await _known_to(connection, dataset, run, query_id) for run, _ in sides]
    beside = await hit_texts.read(connection, dataset, None, [query_id])
    rows = {}
    for (run, ranks), own in zip(sides, then, strict=True):
        (searched,) = hit_texts.merged(own, {query_id: ranked}, beside, *then).values()
        pooled = await load(connection, [searched], labelled.raters, labelled.rubric, labelled.rule)
        columns = [n for n, doc_id in enumerate(searched.doc_ids) if doc_id in ranks]
        found = await read_candidates(connection, pooled, paginate(columns, 1, most))
        rows[run.id] = {row.candidate.doc_id: row for row in found.items}
    k = result.metrics.k if result else None
    figures = await _figures(connection, selection, [run for run, _ in sides], k, query_id)
    return RankedLists(most, sides, rows, figures)


async def _known_to(
    connection: Connection, dataset: Dataset, run: StoredRun, query_id: str
) -> hit_texts.Lists:
    """The query's texts as they were when the run was stored."""
    own = await candidates.read_packed(connection, dataset, run.revision, [query_id])
    beside = await hit_texts.read(connection, dataset, run.hits_revision, [query_id])
    return hit_texts.merged(hit_texts.by_query(own), beside)


async def _figures(
    connection: Connection,
    selection: Selection,
    sides: list[StoredRun],
    k: int | None,
    query_id: str,
) -> dict[int, dict[str, QueryFigure]]:
    """A run that cannot be scored has none."""
    dataset, found = selection.dataset, {run.id: dict[str, QueryFigure]() for run in sides}
    for run in sides:
        with suppress(InvalidInputError, SetupError):
            if not dataset.settings.pool:
                found[run.id] = await _recalls(connection, selection, run, k, query_id)
    for name in classic_among([selection.measure]):
        with suppress(InvalidInputError, SetupError):
            by_run = await _classic(connection, dataset, sides, name, query_id)
            for run_id, scores in by_run.items():
                own = scores.of_queries([query_id])
                low, high = float(own.low[0]), float(own.high[0])
                bounds = (low, high) if low <= high else None
                found[run_id][name] = QueryFigure(defined(own.value[0]), bounds)
    return found


async def _recalls(
    connection: Connection, selection: Selection, run: StoredRun, k: int | None, query_id: str
) -> dict[str, QueryFigure]:
    dataset, choice = selection.dataset, selection.choice
    labelled = await load_query(connection, dataset, run.revision, query_id)
    if not labelled.lists:
        return dict.fromkeys(RECALLS, QueryFigure(None, None))
    # The chosen run has been scored already.
    k = choice.k if run == selection.run else k
    metrics = await _score(connection, dataset, run, k, choice.tolerance)
    own = metrics.of(query_id, labelled.lists[0].doc_ids, labelled.consensus.relevant)
    return {
        "recall": QueryFigure(own.recall, None),
        "semantic_recall": QueryFigure(own.semantic_recall, own.semantic_recall_bounds),
        "tolerant_recall": QueryFigure(own.tolerant_recall, None),
    }


async def _classic(
    connection: Connection, dataset: Dataset, sides: list[StoredRun], name: str, query_id: str
) -> dict[int, Scores]:
    """By run id."""
    options = options_for(dataset, StoredRunsRequest(measures=[name]))
    try:
        named = [(run.name, run) for run in sides]
        loaded = await load_runs(connection, dataset, named, options, query_id)
        return {
            run.id: score_runs([one], [name], loaded.grading)[0][name]
            for run, one in zip(sides, loaded.runs, strict=True)
        }
    except InvalidInputError:
        # One query alone can look like a wrong run, as when none of its hits is a candidate.
        scored = await kept_scores(connection, dataset, sides, options, competing=False)
        return {one.stored.id: one.scores[name] for one in scored if one.scores}
