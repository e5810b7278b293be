"""The recalls of a run, and the agreement among a dataset's raters."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from semrecall.core.agreement.report import agreement
from semrecall.core.compare.results import Comparison, Measures
from semrecall.core.consensus.learned import NEARLY_ALL
from semrecall.core.data.answers import Failure
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.order import checked_truth
from semrecall.core.data.qrels import Qrels, Relevance, on_scales, relevance_of
from semrecall.core.data.run import Ranking, Run
from semrecall.core.data.scores import ScoreKind, check_order
from semrecall.core.data.votes import MISSING, UNDECIDED
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.core.recall.evaluation import evaluate_recalls
from semrecall.core.recall.misses_first import coverage_by_query
from semrecall.core.recall.results import Metrics
from semrecall.core.recall.sampled import Samplings, digest_of
from semrecall.core.review.accuracy import accuracy
from semrecall.core.review.judge_error import judge_error
from semrecall.core.review.sampling import Sample
from semrecall.core.weights import Weights, aligned
from semrecall.schemas.metrics import (
    Basis,
    CompareRequest,
    DatasetAgreement,
    DatasetMetrics,
    DatasetMetricsRequest,
    MetricsRequest,
)
from semrecall.services.context import Context
from semrecall.services.labels import views
from semrecall.services.labels.loading import Cell, Labelled, load_dataset, load_query
from semrecall.services.review.sampling import load_sample
from semrecall.store import kept
from semrecall.store.datasets import imported, runs, samplings, weights
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres.database import Connection


@dataclass(frozen=True)
class LabelledDataset:
    """A revision as the truth and the verdicts that runs are scored against.

    Its plain methods compute, so they belong in a thread. `options` are those of the core.
    """

    dataset: Dataset
    revision: int
    labelled: Labelled
    unmatched: int | None = None
    failures: Mapping[Cell, Failure] = field(default_factory=dict)
    samplings: Samplings = field(default_factory=dict)
    weights: Weights = field(default_factory=dict)

    @classmethod
    async def load(cls, connection: Connection, dataset: Dataset, revision: int | None) -> Self:
        revision = dataset.check_revision(revision)
        labelled = await load_dataset(connection, dataset, revision)
        sampled = await samplings.read(connection, dataset)
        weighted = await weights.read(connection, dataset)

        async def read() -> Self:
            stored = sum((await imported.count(connection, labelled.raters.sources)).values())
            unmatched = stored - count_matched(labelled)
            failures = await views.read_failures(connection, labelled)
            return cls(dataset, revision, labelled, unmatched, failures, sampled, weighted)

        def size(found: Self) -> int:
            """Mostly of the truth, which is made when it is first needed."""
            return 40 * int(labelled.votes.offsets[-1]) + 300 * len(found.failures)

        key, version = ("dataset", dataset.id, revision), (dataset, labelled, sampled, weighted)
        return await kept.get(key, version, read, size)

    @classmethod
    async def load_query(
        cls, connection: Connection, dataset: Dataset, revision: int, query_id: str
    ) -> Self:
        """Only for the figures of that query."""
        labelled = await load_query(connection, dataset, revision, query_id)
        return cls(dataset, revision, labelled)

    def weighted(self, given: Weights | None) -> Self:
        """A request's weights take the place of the dataset's."""
        return self if given is None else replace(self, weights=given)

    async def read_sample(self, connection: Connection) -> Sample:
        return await load_sample(connection, self.dataset, self.revision, self.labelled)

    @cached_property
    def truth(self) -> Run:
        lists = {r.query_id: Ranking(r.doc_ids, r.scores) for r in self.labelled.lists}
        return run_from_hits("truth", lists, self.dataset.settings.score_kind)

    @cached_property
    def relevance(self) -> Relevance:
        return Relevance(self.truth, self.labelled.consensus.relevant)

    def to_run(self, name: str, hits: Mapping[str, Any], kind: ScoreKind | None = None) -> Run:
        own = self.dataset.settings.score_kind
        if kind and not own:
            self._check_scores_are(kind)
        return run_from_hits(name, hits, kind or own)

    def _check_scores_are(self, kind: ScoreKind) -> None:
        """A dataset without a kind is taken to have its run's."""
        try:
            for ranked in self.labelled.lists:
                check_order(ranked.query_id, ranked.scores or [], kind)
        except InvalidInputError:
            raise InvalidInputError(
                f"dataset {self.dataset.name!r} has no score kind, and its own scores are not "
                f"{kind!r}, as the run's are. Give the dataset its kind with "
                f'`PATCH /v1/datasets/{self.dataset.name} {{"score_kind": ...}}`, and the '
                f"run's scores are then converted"
            ) from None

    def metrics(
        self, run: Run, sample: Sample, group_by: str | None, **options: Any
    ) -> DatasetMetrics:
        found = evaluate_recalls(
            self.truth,
            run,
            self.relevance,
            tags=self.tags(group_by),
            weights=self.weights,
            **options,
        )
        error = judge_error(
            self.labelled.votes,
            sample,
            lambda: coverage_by_query(self.truth, run, found.k),
            aligned(self.weights, self.truth.query_ids),
        )
        if found.semantic_recall.mean is None:
            found.notes.extend(self._failure_notes(found.k))
            if self.samplings and not options.get("sampling"):
                kept = self.samplings.get(
                    digest_of(coverage_by_query(self.truth, run, found.k)), ()
                )
                found.notes.extend(
                    f"A sample was bought for this run. For its estimate, set `precision` to "
                    f"{how.precision:g} and `seed` to {how.seed}."
                    for how in kept[:1]
                )
        return DatasetMetrics(**self.with_basis(found), judge_error=error)

    def _failure_notes(self, k: int) -> list[str]:
        open_ = (self.labelled.consensus.relevant == UNDECIDED) & (self.truth.ranks() < k)
        causes = [failure for (_, column), failure in self.failures.items() if open_[column]]
        details = {failure.error: failure.detail for failure in causes}
        return [
            f"{count:,} labels that Semantic Recall may need failed as {error}. {details[error]}"
            for error, count in Counter(failure.error for failure in causes).items()
        ]

    def agreement(self, sample: Sample | None, group_by: str | None) -> DatasetAgreement:
        votes, rubric, rule = self.labelled.votes, self.labelled.rubric, self.labelled.rule
        report = agreement(votes, tags=self.tags(group_by))
        checked = accuracy(votes, rubric, rule, sample) if sample else None
        return DatasetAgreement(accuracy=checked, **vars(report) | vars(self.basis()))

    def tags(self, tag: str | None) -> dict[str, str] | None:
        if tag is None:
            return None
        values = {r.query_id: r.tags[tag] for r in self.labelled.lists if tag in r.tags}
        if not values:
            raise InvalidInputError(
                f"`group_by`: no query has the tag {tag!r}; "
                f"the tags are {', '.join(self.labelled.tag_names[:20]) or 'none'}"
            )
        return values

    def basis(self) -> Basis:
        labelled, consensus = self.labelled, self.labelled.consensus
        decided = int((consensus.relevant != UNDECIDED).sum())
        judged = labelled.votes.grades[: len(labelled.raters.judges), ~labelled.empty] != MISSING
        share = float(judged.mean()) if judged.size else None
        return Basis(
            dataset=self.dataset.name,
            revision=self.revision,
            consensus=labelled.rule.method,
            consensus_note=labelled.rule.note,
            panel=labelled.raters.panel,
            tie_share=int(consensus.tied.sum()) / decided if decided else None,
            human_share=int(consensus.by_human.sum()) / decided if decided else None,
            lapsed=int(labelled.lapsed.sum()),
            unmatched=self.unmatched,
            truncated=len(labelled.cut),
            labelled_share=share,
            biased_subset=share is not None and 0 < share < NEARLY_ALL,
        )

    def with_basis(self, result: Metrics | Comparison | Measures) -> dict[str, Any]:
        basis = self.basis()
        notes = list(result.notes)
        if basis.lapsed:
            notes.append(
                f"{basis.lapsed} imported labels are left out, because their text has changed."
            )
        if basis.truncated:
            notes.append(
                f"{basis.truncated} labels cover only the start of a long passage. Judge the "
                "candidates again to buy the rest of those passages."
            )
        votes = self.labelled.votes
        for row, member in enumerate(self.labelled.raters.judges):
            if member.cutoff is None:
                continue
            best = votes.grades[row, ~self.labelled.empty].max(initial=MISSING)
            if best == votes.raters[row].scale[0]:
                notes.append(
                    f"No score of judge {member.name} reaches its cutoff of {member.cutoff:g}, so "
                    f"it calls nothing relevant. Check that the cutoff is on its scale."
                )
        return vars(result) | vars(basis) | {"notes": notes}


def count_matched(labelled: Labelled) -> int:
    """The imported labels that belong to one of its candidates, with those that have lapsed."""
    holding = (labelled.votes.grades[len(labelled.raters.judges) :] != MISSING).sum()
    return int(holding + labelled.lapsed.sum())


def plain_metrics(request: MetricsRequest) -> Metrics:
    truth, relevance = truth_of(request)
    run = run_from_hits("run", request.run, request.score_kind or truth.score_kind)
    return evaluate_recalls(
        truth,
        run,
        relevance,
        analysis=request.analysis,
        weights=request.weights,
        **request.options(),
    )


def truth_of(request: MetricsRequest | CompareRequest) -> tuple[Run, Relevance | None]:
    kind = request.truth_score_kind or request.score_kind
    truth = checked_truth(lambda: run_from_hits("truth", request.truth or {}, kind))
    if request.relevant is None:
        if request.relevant_from is not None:
            raise InvalidInputError("`relevant_from` is given, but no `relevant` to apply it to")
        return truth, None
    qrels = qrels_of("relevant", request.relevant, request.scale)
    return truth, relevance_of(truth, qrels, request.relevant_from)


def qrels_of(name: str, labels: Mapping[str, Any], scale: Sequence[int] | None) -> Qrels:
    return on_scales([Qrels.from_mapping(name, labels)], scale)[0]


async def dataset_metrics(
    context: Context, name: str, request: DatasetMetricsRequest
) -> DatasetMetrics:
    loaded, sample, run = await load_with_run(context, name, request)
    return await metrics_of(loaded, sample, run, request)


async def metrics_of(
    loaded: LabelledDataset, sample: Sample, run: Run, request: DatasetMetricsRequest
) -> DatasetMetrics:
    options = request.options() | {"analysis": request.analysis, "sampling": request.sampling()}
    return await asyncio.to_thread(loaded.metrics, run, sample, request.group_by, **options)


async def load_with_run(
    context: Context, name: str, request: DatasetMetricsRequest
) -> tuple[LabelledDataset, Sample, Run]:
    async with context.reading(name) as (connection, dataset):
        check_has_recalls(dataset)
        hits: Mapping[str, Any] | str = request.run
        revision, kind = request.revision, request.score_kind
        if isinstance(hits, str):
            stored = await runs.get(connection, dataset, hits)
            hits = await runs.read_hits(connection, stored)
            revision, kind = revision or stored.revision, stored.score_kind or kind
        loaded = await LabelledDataset.load(connection, dataset, revision)
        sample = await loaded.read_sample(connection)
    return (
        loaded.weighted(request.weights),
        sample,
        await asyncio.to_thread(loaded.to_run, "run", hits, kind),
    )


def check_takes_queries(dataset: Dataset) -> None:
    if not dataset.settings.pool:
        raise InvalidInputError(
            f"only_queries is for a pool; dataset {dataset.name!r} holds exact results, and a run "
            f"is scored on all their queries"
        )


def check_has_recalls(dataset: Dataset) -> None:
    if dataset.settings.pool:
        raise ConflictError(
            f"dataset {dataset.name!r} is a pool of several runs' hits, not the results of an "
            "exact search, so it has no recalls. Post the exact search's results to another "
            "dataset; labels already bought are shared"
        )


async def dataset_agreement(
    context: Context, name: str, revision: int | None, group_by: str | None
) -> DatasetAgreement:
    async with context.reading(name) as (connection, dataset):
        loaded = await LabelledDataset.load(connection, dataset, revision)
        sample = await loaded.read_sample(connection)
    return await asyncio.to_thread(loaded.agreement, sample, group_by)
