"""Runs on any measure: beside a baseline, or each alone."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from operator import is_
from typing import Any

from semrecall.core.compare.comparison import WITHOUT_TRUTH, ComparedRun, compare_runs
from semrecall.core.compare.measure_names import (
    DEFAULT_MEASURES,
    classic_among,
    cutoff_of,
    measure_names,
)
from semrecall.core.compare.measures import Grading, classic_measures, hits_that_count, on_queries
from semrecall.core.compare.results import Comparison, Comparisons, Measures
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.ids import query_note
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError
from semrecall.formats import PANEL
from semrecall.schemas.metrics import (
    CompareRequest,
    DatasetCompareRequest,
    DatasetComparison,
    DatasetEvaluateRequest,
    DatasetMeasures,
    EvaluateRequest,
    ScoreOptions,
)
from semrecall.services.context import Context
from semrecall.services.labels import hit_texts
from semrecall.services.labels.grading import read_grading
from semrecall.services.labels.hit_texts import Lists, as_searched, by_query, first_change, merged
from semrecall.services.labels.loading import Labelled, load
from semrecall.services.reports import (
    LabelledDataset,
    check_has_recalls,
    check_takes_queries,
    count_matched,
    qrels_of,
    truth_of,
)
from semrecall.store.datasets import runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.runs import StoredRun
from semrecall.store.postgres.database import Connection

Request = DatasetCompareRequest | DatasetEvaluateRequest


@dataclass(frozen=True)
class LoadedRuns:
    """Some runs, any baseline first, with all that they are scored against."""

    request: ScoreOptions | DatasetEvaluateRequest
    measures: list[str]
    runs: list[ComparedRun]
    revisions: list[int]
    """Each run's own."""
    truths: Mapping[int, LabelledDataset]
    """By revision. A pool has only the one whose labels are used."""
    pooled: Labelled
    """The one set of labels for the classic measures."""
    grading: Grading | None
    own_labels: Mapping[int, Labelled]
    """For the runs that searched texts which have changed since, by the `id` of their grading."""

    @property
    def loaded(self) -> LabelledDataset:
        return self.truths[max(self.truths)]

    def score(self) -> Comparisons[DatasetComparison] | DatasetMeasures:
        """The reply to the request."""
        if isinstance(self.request, DatasetCompareRequest):
            return self.compare(self.request)
        assert self.grading
        found = classic_measures(
            self.runs[0].grading or self.grading,
            self.runs[0].run,
            self.measures,
            self.request.per_query,
            self.loaded.weights,
        )
        found.notes.extend(self._notes())
        return DatasetMeasures(**self.loaded.with_basis(found), batch=None)

    def compare(self, request: DatasetCompareRequest) -> Comparisons[DatasetComparison]:
        # Each query as in the newest revision that has it.
        lists = by_query(r for n in sorted(self.truths) for r in self.truths[n].labelled.lists)
        if (tags := self.loaded.tags(tag := request.group_by)) is not None:
            tags = {query_id: r.tags[tag] for query_id, r in lists.items() if tag in r.tags}
        found = compare_runs(
            self.runs[0],
            self.runs[1:],
            self.measures,
            self.grading,
            all_worse=request.all_worse,
            tags=tags,
            texts={query_id: ranked.text for query_id, ranked in lists.items()},
            weights=self.loaded.weights,
            **request.options(),
        )
        results, old = Comparisons[DatasetComparison](), self.revisions[0]
        for one, new in zip(found, self.revisions[1:], strict=True):
            one.notes.extend(self._notes())
            # A pool's revision moves with every new hit, which is no news.
            if old != new and not self.loaded.dataset.settings.pool:
                one.notes.append(self._revisions_note(one, old, new))
            fields = self.truths.get(new, self.loaded).with_basis(one)
            results.append(
                DatasetComparison(**fields, baseline_revision=old, run_revision=new, batch=None)
            )
        return results

    def _notes(self) -> list[str]:
        if not (self.grading and self.grading.qrels.name == PANEL and self.loaded.unmatched):
            return []
        # Hits that have texts, and older revisions' candidates, take their labels too.
        taken = max(0, count_matched(self.pooled) - count_matched(self.loaded.labelled))
        if left_out := self.loaded.unmatched - taken:
            return [
                f"{left_out:,} imported labels are left out, because their documents are not "
                "candidates. To use all the labels of one source, name it with `source`."
            ]
        return []

    def _revisions_note(self, found: Comparison, old: int, new: int) -> str:
        is_one_set = bool(self.grading and not self.own_labels)
        return (
            f"The baseline belongs to revision {old} and the run to revision {new}. They are "
            f"compared on the {found.queries:,} queries that both have."
            + " Each one's recalls are against its own exact top-k." * bool(found.recall)
            + " The classic measures use one set of labels for both." * is_one_set
        )


async def load_request(context: Context, name: str, request: Request) -> LoadedRuns:
    async with context.reading(name) as (connection, dataset):
        return await load_runs(connection, dataset, request.named_runs(), request)


@dataclass(frozen=True)
class _Searched:
    """A run, and the state of the dataset that it belongs to."""

    name: str
    hits: Mapping[str, Any]
    kind: ScoreKind | None
    revision: int
    hits_revision: int
    only_queries: Sequence[str] | None


async def load_runs(
    connection: Connection,
    dataset: Dataset,
    named: Sequence[tuple[str, Mapping[str, Any] | str | StoredRun]],
    request: ScoreOptions | DatasetEvaluateRequest,
    query_id: str | None = None,
) -> LoadedRuns:
    """`named` has each run's name, and its hits, its stored name or the stored version.

    With a `query_id`, they are scored as if there were no other query.
    """
    is_pool, is_comparison = dataset.settings.pool, isinstance(request, ScoreOptions)
    measures = _measures(dataset, request)
    latest = dataset.check_revision(request.revision or (request.pool_revision if is_pool else 0))
    given = [await _searched(connection, dataset, *run, request, latest) for run in named]
    revisions = [one.revision for one in given]
    # A pool only grows, so its latest revision has the labels of all its runs.
    wanted = [latest] if is_pool else sorted({*revisions})
    if query_id is None:
        truths = {
            n: (await LabelledDataset.load(connection, dataset, n)).weighted(request.weights)
            for n in wanted
        }
    else:
        truths = {
            n: await LabelledDataset.load_query(connection, dataset, n, query_id) for n in wanted
        }
        given = [replace(one, hits={query_id: one.hits.get(query_id, [])}) for one in given]
    loaded = truths[wanted[-1]]
    lists: dict[int, Lists] = {n: by_query(found.labelled.lists) for n, found in truths.items()}
    for revision in {*revisions} - lists.keys():
        lists[revision] = await hit_texts.known_at(connection, dataset, revision)
    newest = {q: r for n in wanted for q, r in lists[n].items() if r.query_hash}
    is_narrowed = bool(request.only_queries) or any(one.only_queries for one in given)

    def compared(one: _Searched) -> ComparedRun:
        own = set(lists[one.revision])
        if is_pool or not is_comparison:
            run = run_from_hits(one.name, one.hits, one.kind or dataset.settings.score_kind)
            own = set(one.only_queries or own.union(run.query_ids))
            asked = own.intersection(request.only_queries or own)
            found = ComparedRun(_on_queries(run, asked, set(run.query_ids) - own))
        else:
            at = truths[one.revision]
            run, wordings = (
                at.to_run(one.name, one.hits, one.kind),
                _wordings(lists[at.revision], newest),
            )
            found = ComparedRun(run, at.truth, at.relevance, wordings=wordings)
        return replace(found, query_ids=own) if len(lists) > 1 or is_narrowed else found

    found = [await asyncio.to_thread(compared, one) for one in given]
    result = LoadedRuns(request, measures, found, revisions, truths, loaded.labelled, None, {})
    if classic_among(measures) or not is_comparison:
        return await _with_grading(connection, result, given, lists)
    return result


def _measures(dataset: Dataset, request: ScoreOptions | DatasetEvaluateRequest) -> list[str]:
    is_pool, measures = dataset.settings.pool, request.measures
    if request.only_queries:
        check_takes_queries(dataset)
    if isinstance(request, DatasetEvaluateRequest):
        return measure_names(DEFAULT_MEASURES if measures is None else measures)
    names = [*WITHOUT_TRUTH] * is_pool if measures is None else measure_names(measures)
    if classic_among(names) != names:
        check_has_recalls(dataset)
    for_classic = request.source or request.relevant_from is not None or request.drop_self_hits
    if for_classic and not classic_among(names):
        raise InvalidInputError(
            "on a dataset, `source`, `relevant_from` and `drop_self_hits` apply only to "
            "classic measures, such as nDCG@10, and none is named"
        )
    return names


async def _searched(
    connection: Connection,
    dataset: Dataset,
    name: str,
    run: Mapping[str, Any] | str | StoredRun,
    request: ScoreOptions | DatasetEvaluateRequest,
    latest: int,
) -> _Searched:
    if not isinstance(run, str | StoredRun):
        return _Searched(name, run, request.score_kind, latest, 0, request.only_queries)
    stored = await runs.get(connection, dataset, run) if isinstance(run, str) else run
    hits, kind = await runs.read_hits(connection, stored), stored.score_kind or request.score_kind
    revision = latest if request.revision else stored.revision
    only_queries = await runs.read_only_queries(connection, stored)
    return _Searched(name, hits, kind, revision, stored.hits_revision, only_queries)


def _on_queries(run: Run, asked: set[str], strays: set[str]) -> Run:
    if not (cut := on_queries(run, asked)).query_ids and run.query_ids:
        raise InvalidInputError(
            f"{run.name} has hits for none of the given queries; its ids look like "
            f"{min(run.query_ids)!r}"
        )
    notes = query_note("Queries that are not among those given, which are left out", sorted(strays))
    return replace(cut, notes=[*cut.notes, *notes]) if notes else cut


async def _with_grading(
    connection: Connection,
    found: LoadedRuns,
    given: Sequence[_Searched],
    lists: Mapping[int, Lists],
) -> LoadedRuns:
    """One set of labels for all, but that a run is graded on the texts that it searched."""
    loaded, request = found.loaded, found.request
    dataset, exact = loaded.dataset, loaded.labelled
    now, scope = lists[loaded.revision], None
    if not dataset.settings.pool:
        query_ids = set[str]().union(*lists.values())
        hits = await hit_texts.read(connection, dataset, request.pool_revision, query_ids)
        older = [lists[n] for n in sorted(lists, reverse=True)[1:]]
        now = await asyncio.to_thread(merged, now, hits, *older)
    elif all(one.query_ids for one in found.runs):
        # Others may have added queries to the pool that none of these runs was given.
        scope = {query_id for one in found.runs for query_id in one.query_ids or ()}
        scope.intersection_update(request.only_queries or scope)
        now = {query_id: ranked for query_id, ranked in now.items() if query_id in scope}

    async def graded(lists: Lists) -> tuple[Labelled, Grading]:
        labelled, own = exact, [*lists.values()]
        if len(own) != len(exact.lists) or not all(map(is_, own, exact.lists)):
            labelled = await load(connection, own, exact.raters, exact.rubric, exact.rule)
        grading = await read_grading(
            connection, dataset, loaded.revision, labelled, request.source, scope
        )
        options = request.model_dump(include={"relevant_from", "drop_self_hits", "depth"})
        return labelled, replace(grading, **options)

    pooled, grading = await graded(now)
    cutoffs = [*map(cutoff_of, classic_among(found.measures))]
    depth = max(filter(None, cutoffs)) if cutoffs and None not in cutoffs else None
    compared, by_texts = [], dict[object, tuple[Labelled, Grading]]()
    known: dict[tuple[int, int], Lists] = {(n, 0): own for n, own in lists.items()}
    for one, searched in zip(found.runs, given, strict=True):
        changed: Lists = {}
        if searched.hits_revision or searched.revision != loaded.revision:
            state = searched.revision, searched.hits_revision
            if state not in known:
                known[state] = await hit_texts.known_at(connection, dataset, *state)
            top = hits_that_count(one.run, request.drop_self_hits).top(depth)
            changed = await asyncio.to_thread(as_searched, top.rankings(), known[state], now)
        if changed:
            key = tuple((q, r.query_hash, *r.passage_hashes) for q, r in changed.items())
            by_texts[key] = by_texts.get(key) or await graded({**now, **changed})
            one = _with_own_texts(one, by_texts[key][1], changed, now)
        compared.append(one)
    own_labels = {id(own): labelled for labelled, own in by_texts.values()}
    return replace(found, runs=compared, pooled=pooled, grading=grading, own_labels=own_labels)


def _wordings(own: Lists, now: Lists) -> dict[str, bytes]:
    return {
        query_id: ranked.query_hash
        for query_id, ranked in own.items()
        if ranked.query_hash and ranked.query_hash != now[query_id].query_hash
    }


def _with_own_texts(one: ComparedRun, grading: Grading, changed: Lists, now: Lists) -> ComparedRun:
    query_id, ranked = next(iter(changed.items()))
    note = (
        "The run searched texts that have changed since, such as "
        f"{first_change(ranked, now[query_id])}, and is scored on the labels of the earlier texts."
    )
    run = replace(one.run, notes=[*one.run.notes, note])
    return replace(one, run=run, grading=grading, wordings=_wordings(changed, now))


async def on_dataset(
    context: Context, name: str, request: Request
) -> Comparisons[DatasetComparison] | DatasetMeasures:
    return await asyncio.to_thread((await load_request(context, name, request)).score)


def plain_comparison(request: CompareRequest) -> Comparisons[Comparison]:
    default = WITHOUT_TRUTH if request.truth is None else ()
    measures = list(default) if request.measures is None else measure_names(request.measures)
    truth, relevance = (None, None) if request.truth is None else truth_of(request)
    kind = request.score_kind or (truth.score_kind if truth else None)
    baseline, *found = (
        ComparedRun(run_from_hits(name, hits, kind), truth, relevance)
        for name, hits in request.named_runs()
    )
    grading = None
    if request.relevant is not None and classic_among(measures):
        qrels = qrels_of("relevant", request.relevant, request.scale)
        grading = Grading(qrels, None, request.relevant_from, request.drop_self_hits)
    options: dict[str, Any] = request.options() | {
        "all_worse": request.all_worse,
        "tags": request.tags,
        "weights": request.weights,
    }
    return compare_runs(baseline, found, measures, grading, **options)


def plain_measures(request: EvaluateRequest) -> Measures:
    qrels = qrels_of("qrels", request.qrels, request.scale)
    return classic_measures(
        Grading(qrels, None, request.relevant_from, request.drop_self_hits),
        run_from_hits("run", request.run, request.score_kind),
        measure_names(DEFAULT_MEASURES if request.measures is None else request.measures),
        request.per_query,
        request.weights,
    )
