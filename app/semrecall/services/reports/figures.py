"""The recalls of a run, how two runs differ, and the agreement among a dataset's raters."""

import asyncio
from collections.abc import Mapping
from typing import Any

from semrecall.core.agreement.report import agreement
from semrecall.core.compare.differences import compare_recalls
from semrecall.core.compare.results import Comparison
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.order import checked_truth
from semrecall.core.data.qrels import Qrels, Relevance, on_scales, relevance_of
from semrecall.core.data.run import Run
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.core.recall.evaluation import evaluate_recalls
from semrecall.core.recall.results import Metrics
from semrecall.core.review.accuracy import accuracy
from semrecall.core.review.sampling import Sample
from semrecall.schemas.metrics import (
    CompareRequest,
    DatasetAgreement,
    DatasetCompareRequest,
    DatasetComparison,
    DatasetMetrics,
    DatasetMetricsRequest,
    MetricsRequest,
)
from semrecall.services.context import Context
from semrecall.services.labels.loading import Labelled, check_revision, load_dataset
from semrecall.services.reports.scoring import LabelledDataset
from semrecall.services.review.sampling import load_sample
from semrecall.store.datasets import datasets, runs
from semrecall.store.datasets.datasets import Dataset


def plain_metrics(request: MetricsRequest) -> Metrics:
    truth, relevance = _truth_of(request)
    run = run_from_hits("run", request.run, request.score_kind or truth.score_kind)
    return evaluate_recalls(truth, run, relevance, analysis=request.analysis, **request.options())


def plain_comparison(request: CompareRequest) -> Comparison:
    truth, relevance = _truth_of(request)
    kind = request.score_kind or truth.score_kind
    baseline, run = (run_from_hits(n, getattr(request, n), kind) for n in ("baseline", "run"))
    return compare_recalls(truth, baseline, run, relevance, **request.options())


def _truth_of(request: MetricsRequest | CompareRequest) -> tuple[Run, Relevance | None]:
    kind = request.truth_score_kind or request.score_kind
    truth = checked_truth(lambda: run_from_hits("truth", request.truth, kind))
    if request.relevant is None:
        if request.relevant_from is not None:
            raise InvalidInputError("`relevant_from` is given, but no `relevant` to apply it to")
        return truth, None
    (qrels,) = on_scales([Qrels.from_mapping("relevant", request.relevant)], request.scale)
    return truth, relevance_of(truth, qrels, request.relevant_from)


async def dataset_metrics(
    context: Context, name: str, request: DatasetMetricsRequest
) -> DatasetMetrics:
    loaded, sample, (run,) = await load(context, name, request, {"run": request.run})
    return await metrics_of(loaded, sample, run, request)


async def metrics_of(
    loaded: LabelledDataset, sample: Sample, run: Run, request: DatasetMetricsRequest
) -> DatasetMetrics:
    options = request.options() | {"analysis": request.analysis}
    return await asyncio.to_thread(loaded.metrics, run, sample, request.group_by, **options)


async def dataset_comparison(
    context: Context, name: str, request: DatasetCompareRequest
) -> DatasetComparison:
    given = {"baseline": request.baseline, "run": request.run}
    loaded, _, (baseline, run) = await load(context, name, request, given)
    return await asyncio.to_thread(loaded.compare, baseline, run, **request.options())


async def load(
    context: Context,
    name: str,
    request: DatasetMetricsRequest | DatasetCompareRequest,
    given: Mapping[str, Mapping[str, Any] | str],
) -> tuple[LabelledDataset, Sample, list[Run]]:
    """`given` has each run's hits, or the name under which it is stored."""
    async with context.database.snapshot() as connection:
        dataset = await datasets.get(connection, name)
        check_has_recalls(dataset)
        hits, revisions = [], []
        for role, run in given.items():
            revision, kind = request.revision, request.score_kind
            if isinstance(run, str):
                stored = await runs.get(connection, dataset, run)
                run, revision = (
                    await runs.read_hits(connection, stored),
                    revision or stored.revision,
                )
                # Its scores were converted when it was stored.
                kind = dataset.settings.score_kind or kind
            hits.append((role, run, kind))
            revisions.append(check_revision(dataset, revision))
        if revisions[0] != revisions[-1]:
            raise ConflictError(
                f"the baseline belongs to revision {revisions[0]} of dataset {name!r} and the run "
                f"to revision {revisions[-1]}, and one of them would be blamed for the change in "
                f'the truth. Store a new baseline, or give `"revision": N` to score both against'
            )
        labelled = await load_dataset(connection, dataset, revisions[0])
        sample = await load_sample(connection, dataset, revisions[0], labelled)
    loaded = LabelledDataset(dataset, revisions[0], labelled)
    return loaded, sample, [await asyncio.to_thread(loaded.to_run, *run) for run in hits]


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
    loaded = LabelledDataset(dataset, revision, labelled)

    def compute() -> DatasetAgreement:
        report = agreement(labelled.votes, tags=loaded.tags(group_by))
        checked = (
            accuracy(labelled.votes, labelled.rubric, labelled.rule, sample) if sample else None
        )
        return DatasetAgreement(accuracy=checked, **vars(report) | vars(loaded.basis()))

    return await asyncio.to_thread(compute)
