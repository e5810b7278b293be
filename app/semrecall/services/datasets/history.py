"""Stored runs with their figures, version by version."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from semrecall.core.compare.comparison import WITHOUT_TRUTH, ComparedRun, score_runs
from semrecall.core.compare.measure_names import RECALLS, classic_among, cutoff_of, measure_names
from semrecall.core.compare.measures import ClassicMeasures
from semrecall.core.compare.scores import Scores
from semrecall.core.data.generated import generated_notes
from semrecall.core.errors import InvalidInputError
from semrecall.core.weights import BAD_WEIGHTS, aligned, weights_notes
from semrecall.core.wording import listing
from semrecall.schemas.metrics import ScoreOptions
from semrecall.schemas.runs import Figure, History, HistoryRequest, ScoredVersion, StoredRunsRequest
from semrecall.services.comparing import LoadedRuns, load_runs
from semrecall.services.context import Context
from semrecall.services.datasets.runs import summary_of
from semrecall.services.reports import check_has_recalls
from semrecall.store.datasets import runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.runs import StoredRun
from semrecall.store.postgres.database import Connection


@dataclass
class Scored:
    stored: StoredRun
    scores: dict[str, Scores] = field(default_factory=dict)
    k: int | None = None
    depth: int = 0
    missing: int = 0
    reason: str | None = None
    has_own_texts: bool = False
    notes: list[str] = field(default_factory=list)
    """On the queries and labels that it was scored with."""

    def version(self) -> ScoredVersion:
        figures = {
            name: Figure(
                **vars(scores.estimate()),
                bounds=scores.bounds(),
                estimated=bool(scores.sampled),
                sampling_ci95=scores.sampled.interval if scores.sampled else None,
            )
            for name, scores in self.scores.items()
        }
        return ScoredVersion(
            **vars(summary_of(self.stored)),
            k=self.k,
            measures=figures,
            depth=self.depth if figures else None,
            missing_queries=self.missing if figures else None,
            reason=self.reason,
        )


def options_for(dataset: Dataset, request: StoredRunsRequest) -> ScoreOptions:
    """Checked here, so that a mistake in them is not taken for the fault of every run."""
    default = WITHOUT_TRUTH if dataset.settings.pool else RECALLS
    names = measure_names(default if request.measures is None else request.measures)
    if len([*map(cutoff_of, classic_among(names))]) < len(names):
        check_has_recalls(dataset)
    given = {name: getattr(request, name) for name in StoredRunsRequest.model_fields}
    return ScoreOptions.model_validate(given | {"measures": names})


async def score_stored(
    connection: Connection,
    dataset: Dataset,
    stored: Sequence[StoredRun],
    options: ScoreOptions,
    *,
    competing: bool,
) -> list[Scored]:
    """A run that cannot be scored gets the reason, and does not hold up the others.

    Runs that are `competing` get one k, and on a pool the same queries. Otherwise each name has
    its own k, and each version the queries of its revision.
    """

    async def score(some: Sequence[StoredRun]) -> list[Scored]:
        named = [(run.name, run) for run in some]
        found = await load_runs(connection, dataset, named, options)
        return await asyncio.to_thread(_score, found, some, options, competing)

    try:
        return await score(stored) if stored else []
    except InvalidInputError as first:
        if first.code == BAD_WEIGHTS:
            raise
        failed = []
        for run in stored:
            try:
                await score([run])
            except InvalidInputError as error:
                failed.append(Scored(run, reason=str(error)))
        if len(failed) == len(stored):
            raise first from None
    bad = {one.stored.id for one in failed}
    return failed + await score([run for run in stored if run.id not in bad])


def _score(
    found: LoadedRuns, stored: Sequence[StoredRun], options: ScoreOptions, competing: bool
) -> list[Scored]:
    groups: dict[str | None, list[int]] = {}
    scored = [Scored(run) for run in stored]
    for row, (one, compared) in enumerate(zip(scored, found.runs, strict=True)):
        one.depth, one.has_own_texts = int(compared.run.lengths.max()), bool(compared.grading)
        groups.setdefault(None if competing else one.stored.name, []).append(row)
    has_recalls = classic_among(found.measures) != found.measures
    notes = _notes(found)
    for rows in groups.values():
        k = options.k or max(1, *(scored[row].depth for row in rows))
        given = [found.runs[row] for row in rows]
        if competing and found.loaded.dataset.settings.pool:
            given = [replace(one, query_ids=None) for one in given]
        by_run = score_runs(
            given,
            found.measures,
            found.grading,
            k,
            options.tolerance,
            found.loaded.weights,
            found.loaded.samplings,
        )
        for row, compared, scores in zip(rows, given, by_run, strict=True):
            one = scored[row]
            lists = found.truths.get(found.revisions[row], found.loaded).labelled.lists
            one.missing = count_missing(found, compared, found.revisions[row])
            one.scores, one.notes = scores, notes
            one.k = min(k, max(len(ranked.doc_ids) for ranked in lists)) if has_recalls else None
    return scored


def count_missing(found: LoadedRuns, compared: ComparedRun, revision: int) -> int:
    """The queries that it is scored on and has no hits for."""
    lists, run = found.truths.get(revision, found.loaded).labelled.lists, compared.run.top(None)
    asked = {ranked.query_id for ranked in lists if ranked.doc_ids}
    has_recalls = classic_among(found.measures) != found.measures
    own = compared.query_ids or (asked if has_recalls else found.pooled.votes.query_ids)
    return len(asked.intersection(own).difference(compress(run.query_ids, run.lengths)))


def _notes(found: LoadedRuns) -> list[str]:
    query_ids = found.pooled.votes.query_ids
    notes = generated_notes(query_ids) + weights_notes(aligned(found.loaded.weights, query_ids))
    if found.grading:
        notes += ClassicMeasures(found.grading, [], classic_among(found.measures)).notes
    return notes


def shared_notes(scored: Sequence[Scored]) -> list[str]:
    notes = list(dict.fromkeys(note for one in scored for note in one.notes))
    if changed := [f"{o.stored.name}@{o.stored.version}" for o in scored if o.has_own_texts]:
        notes.append(
            "These runs searched texts that have changed since, and are scored on the labels of "
            f"the earlier texts: {listing(changed)}."
        )
    return notes


async def history(context: Context, name: str, request: HistoryRequest) -> History:
    async with context.reading(name) as (connection, dataset):
        return await history_of(connection, dataset, request)


async def history_of(connection: Connection, dataset: Dataset, request: HistoryRequest) -> History:
    options, notes = options_for(dataset, request), []
    wanted = (await runs.get(connection, dataset, request.run)).name if request.run else None
    stored = await runs.versions(connection, dataset, wanted)
    latest = Counter(run.name for run in stored)
    shown = [run for run in stored if run.version > latest[run.name] - request.last]
    scored = await score_stored(connection, dataset, shown, options, competing=False)
    first_stored = {name: order for order, name in enumerate(latest)}
    scored.sort(key=lambda one: (first_stored[one.stored.name], one.stored.version))

    if len(shown) < len(stored):
        notes.append(
            f"Earlier versions left out: {len(stored) - len(shown):,}. To see them, raise `last`."
        )
    if not request.revision and len({run.revision for run in shown}) > 1:
        notes.append(
            "Each version is scored on the queries and the truth of its own revision, so a "
            "change in the figures may come from those."
        )
    notes += shared_notes(scored)
    versions = await asyncio.to_thread(lambda: [one.version() for one in scored])
    return History(dataset.name, options.measures or [], versions, notes)
