"""The recalls of a run, how two runs differ, and the agreement among a dataset's raters."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from semrecall.core.accuracy import accuracy
from semrecall.core.agreement import agreement
from semrecall.core.comparison_report import Comparison
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.core.evaluation import compare, evaluate, verdicts_from
from semrecall.core.judge_error import judge_error
from semrecall.core.learning import NEARLY_ALL
from semrecall.core.metrics import Metrics
from semrecall.core.misses_first import standings
from semrecall.core.rankings import Ranking
from semrecall.core.sampling import Sample
from semrecall.core.scores import ScoreKind
from semrecall.core.votes import MISSING, UNDECIDED, Verdicts
from semrecall.schemas.metrics import (
    Basis,
    CompareRequest,
    DatasetAgreement,
    DatasetCompareRequest,
    DatasetComparison,
    DatasetMetrics,
    DatasetMetricsRequest,
    MetricsRequest,
)
from semrecall.services.context import Context
from semrecall.services.labelling import Labelled, check_revision, load_dataset
from semrecall.services.sampling import load_sample
from semrecall.store import datasets, runs
from semrecall.store.datasets import Dataset


@dataclass(frozen=True)
class Loaded:
    """What runs are scored against, and the runs themselves."""

    dataset: Dataset
    revision: int
    labelled: Labelled
    runs: list[Mapping[str, Ranking]]
    score_kind: ScoreKind | None
    sample: Sample

    def truth(self) -> dict[str, Ranking]:
        return {r.query_id: Ranking(r.doc_ids, r.scores) for r in self.labelled.lists}

    def with_basis(self, result: Metrics | Comparison) -> dict[str, Any]:
        basis = _basis(self.dataset, self.revision, self.labelled)
        notes = list(result.notes)
        if basis.lapsed:
            notes.append(
                f"{basis.lapsed} imported labels are left out, because their text has changed."
            )
        if basis.truncated:
            notes.append(
                f"{basis.truncated} labels are of a long passage's start alone. Judge the "
                f"candidates again to buy the rest of those passages."
            )
        return vars(result) | vars(basis) | {"notes": notes}


def plain_metrics(request: MetricsRequest) -> Metrics:
    return evaluate(
        request.truth,
        request.run,
        _verdicts(request),
        k=request.k,
        tolerance=request.tolerance,
        score_kind=request.score_kind,
        per_query=request.per_query,
        analysis=request.analysis,
    )


def plain_comparison(request: CompareRequest) -> Comparison:
    return compare(
        request.truth,
        request.baseline,
        request.run,
        _verdicts(request),
        k=request.k,
        tolerance=request.tolerance,
        score_kind=request.score_kind,
        per_query=request.per_query,
    )


def _verdicts(request: MetricsRequest | CompareRequest) -> dict[str, Verdicts] | None:
    return None if request.relevant is None else verdicts_from(request.truth, request.relevant)


async def dataset_metrics(
    context: Context, name: str, request: DatasetMetricsRequest
) -> DatasetMetrics:
    return await metrics_of(await load(context, name, request, [request.run]), request)


async def metrics_of(loaded: Loaded, request: DatasetMetricsRequest) -> DatasetMetrics:
    def compute() -> DatasetMetrics:
        metrics = evaluate(
            loaded.truth(),
            loaded.runs[0],
            loaded.labelled.verdicts(),
            k=request.k,
            tolerance=request.tolerance,
            score_kind=loaded.score_kind,
            per_query=request.per_query,
            analysis=request.analysis,
            tags=_tags(loaded.labelled, request.group_by),
        )
        error = judge_error(
            loaded.labelled.votes,
            loaded.sample,
            lambda: standings(loaded.truth(), loaded.runs[0], metrics.k, loaded.score_kind),
        )
        return DatasetMetrics(**loaded.with_basis(metrics), judge_error=error)

    return await asyncio.to_thread(compute)


async def dataset_comparison(
    context: Context, name: str, request: DatasetCompareRequest
) -> DatasetComparison:
    loaded = await load(context, name, request, [request.baseline, request.run])

    def compute() -> DatasetComparison:
        baseline, run = loaded.runs
        comparison = compare(
            loaded.truth(),
            baseline,
            run,
            loaded.labelled.verdicts(),
            k=request.k,
            tolerance=request.tolerance,
            score_kind=loaded.score_kind,
            per_query=request.per_query,
        )
        return DatasetComparison(**loaded.with_basis(comparison))

    return await asyncio.to_thread(compute)


async def load(
    context: Context,
    name: str,
    request: DatasetMetricsRequest | DatasetCompareRequest,
    given: Sequence[Mapping[str, Ranking] | str],
) -> Loaded:
    async with context.database.snapshot() as connection:
        dataset = await datasets.get(connection, name)
        check_has_recalls(dataset)
        stored_kind = dataset.settings.score_kind
        if request.score_kind and stored_kind not in (None, request.score_kind):
            raise ConflictError(
                f"dataset {name!r} has the score_kind {stored_kind!r}, and a run's scores must be "
                f"of the same kind; convert them, or send ids alone"
            )
        hits, revisions = [], []
        for run in given:
            revision = request.revision
            if isinstance(run, str):
                stored = await runs.get(connection, dataset, run)
                run, revision = (
                    await runs.read_hits(connection, stored),
                    revision or stored.revision,
                )
            hits.append(run)
            revisions.append(check_revision(dataset, revision))
        if revisions[0] != revisions[-1]:
            raise ConflictError(
                f"the baseline belongs to revision {revisions[0]} of dataset {name!r} and the run "
                f"to revision {revisions[-1]}, and one of them would be blamed for the change in "
                f"the truth. Store a new baseline, or send the `revision` to score both against"
            )
        labelled = await load_dataset(connection, dataset, revisions[0])
        sample = await load_sample(connection, dataset, revisions[0], labelled)
    return Loaded(dataset, revisions[0], labelled, hits, stored_kind or request.score_kind, sample)


def check_has_recalls(dataset: Dataset) -> None:
    if dataset.settings.pool:
        raise ConflictError(
            f"dataset {dataset.name!r} is a pool of several rankers' candidates, not an exact "
            f"top-k, so it has no recalls. Post the exact search's results to another dataset; "
            f"labels already bought are shared"
        )


async def dataset_agreement(
    context: Context, name: str, revision: int | None, group_by: str | None
) -> DatasetAgreement:
    async with context.database.snapshot() as connection:
        dataset = await datasets.get(connection, name)
        revision = check_revision(dataset, revision)
        labelled = await load_dataset(connection, dataset, revision)
        sample = await load_sample(connection, dataset, revision, labelled)
    return await report_agreement(dataset, revision, labelled, group_by, sample)


async def report_agreement(
    dataset: Dataset,
    revision: int,
    labelled: Labelled,
    group_by: str | None,
    sample: Sample | None = None,
) -> DatasetAgreement:
    def compute() -> DatasetAgreement:
        report = agreement(labelled.votes, tags=_tags(labelled, group_by))
        checked = (
            accuracy(labelled.votes, labelled.rubric, labelled.rule, sample) if sample else None
        )
        return DatasetAgreement(
            accuracy=checked, **vars(report) | vars(_basis(dataset, revision, labelled))
        )

    return await asyncio.to_thread(compute)


def _tags(labelled: Labelled, tag: str | None) -> dict[str, str] | None:
    if tag is None:
        return None
    values = {r.query_id: r.tags[tag] for r in labelled.lists if tag in r.tags}
    if not values:
        known = sorted({name for ranked in labelled.lists for name in ranked.tags})
        raise InvalidInputError(
            f"group_by: no query has the tag {tag!r}; "
            f"the tags are {', '.join(known[:20]) or 'none'}"
        )
    return values


def _basis(dataset: Dataset, revision: int, labelled: Labelled) -> Basis:
    consensus = labelled.consensus
    decided = int((consensus.relevant != UNDECIDED).sum())
    judged = labelled.votes.grades[: len(labelled.raters.judges), ~labelled.empty] != MISSING
    share = float(judged.mean()) if judged.size else None
    return Basis(
        dataset=dataset.name,
        revision=revision,
        consensus=labelled.rule.method,
        consensus_note=labelled.rule.note,
        panel=labelled.raters.panel,
        tie_share=int(consensus.tied.sum()) / decided if decided else None,
        human_share=int(consensus.by_human.sum()) / decided if decided else None,
        lapsed=int(labelled.lapsed.sum()),
        truncated=len(labelled.cut),
        labelled_share=share,
        biased_subset=share is not None and 0 < share < NEARLY_ALL,
    )
