"""`semrecall.AsyncClient`: its methods, by subject. The files beside it hold the longer steps.

Each method imports its own steps and replies, as all of them would double a small command's time.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import IO, TYPE_CHECKING, Any, Literal, Self, Unpack, overload
from uuid import UUID, uuid4

from semrecall.client.batches import Batches, BatchIds, open_ids
from semrecall.client.connection import Connection, check_for_server, in_process, remote
from semrecall.client.parts import Batch
from semrecall.client.wire import Wire, dataset_path
from semrecall.core.compare.measure_names import DEFAULT_MEASURES
from semrecall.core.errors import InvalidInputError
from semrecall.schemas.batches import BatchEstimate
from semrecall.schemas.datasets import DatasetSummary, PurgeReport
from semrecall.schemas.values import Listing

if TYPE_CHECKING:
    from semrecall.client.comparing import CompareOptions, EvaluateOptions, Scorer
    from semrecall.client.judge_check import CheckOptions
    from semrecall.client.scoring import MetricsOptions
    from semrecall.client.stored_runs import StoredRunsOptions
    from semrecall.client.upload import BatchOptions, Upload
    from semrecall.core.compare.results import Comparisons
    from semrecall.core.data.run import Run
    from semrecall.core.data.scores import ScoreKind
    from semrecall.core.recall.tolerant import Tolerance
    from semrecall.core.review.judge_check import JudgeCheck
    from semrecall.formats import LabelsFile, Written
    from semrecall.formats.io.files import StrPath
    from semrecall.inputs.labels import QrelsLike
    from semrecall.inputs.runs import RunLike, Runs
    from semrecall.inputs.values import QueryIds
    from semrecall.inputs.weights import WeightsLike
    from semrecall.schemas.cache import CacheImportReport, Exported
    from semrecall.schemas.judge_check import CheckEstimate
    from semrecall.schemas.labels import ImportReport, LabelledCandidate, SemanticNeighbors
    from semrecall.schemas.metrics import (
        DatasetAgreement,
        DatasetComparison,
        DatasetMeasures,
        DatasetMetrics,
        RunSummary,
    )
    from semrecall.schemas.runs import History, RunPicks


def _names(judges: Sequence[str]) -> list[str]:
    return [judges] if isinstance(judges, str) else [*judges]


class AsyncClient:
    """`Client` for async code, with the same methods. docs/python.md is the manual."""

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        config: StrPath | None = None,
        judges: Sequence[str] | None = None,
        data_dir: StrPath | None = None,
        progress: bool | None = None,
        retries: int = 5,
        timeout: float = 600,
    ) -> None:
        """Use the server at `url`, or without one run everything in this process.

        Args:
            url: By default SEMRECALL_URL. An empty string uses no server, even if that is set.
            api_key: The server's key. By default SEMRECALL_API_KEY.
            config: Without a server, the file of judges and rubrics. By default ./semrecall.toml.
            judges: The judges to use: configured names or, without a server, PROVIDER/MODEL.
            data_dir: Without a server, the folder of the embedded database.
            progress: Whether to show progress. By default it shows in a terminal or a notebook.
            retries: How often to retry a lost reply, or a 429, 502, 503 or 504.
            timeout: For how many seconds to wait for a reply, or to go on trying a busy server.
        """
        self.url = (os.environ.get("SEMRECALL_URL") if url is None else url) or None
        names = None if judges is None else _names(judges)
        if self.url:
            check_for_server(config or data_dir, names)
            key = api_key or os.environ.get("SEMRECALL_API_KEY")
            open_link = partial(remote, self.url, key, timeout, retries)
        else:
            open_link = partial(in_process, config, names, data_dir, timeout, retries)
        self._connection = Connection(open_link, progress)
        self._batches = Batches(self._connection)
        embedded = self._connection.embedded
        self.judges = embedded.config.panel if embedded and names else names
        """The names of the judges that were chosen, if any were."""

    @property
    def unfinished(self) -> list[UUID]:
        """The batches that this client started or followed, and has not seen come to an end."""
        return self._batches.unfinished

    @property
    def _wire(self) -> Wire:
        return self._connection.wire

    async def close(self) -> None:
        """Close the client.

        Without a server, this stores the answers of the calls under way, and pauses open batches.
        """
        await self._wire.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    # Batches

    async def judge(
        self,
        candidates: object,
        queries: object = None,
        corpus: object = None,
        *,
        wait: bool = True,
        idempotency_key: str | None = None,
        **options: Unpack[BatchOptions],
    ) -> Batch:
        """Store candidates in a dataset, and have the judges label them.

        It returns once the batch has ended or has paused, and raises for neither, so look at the
        result's `status`. A large input is sent as several batches that share one cap; the result
        adds them up, and lists their ids in `parts`.

        Args:
            candidates: With `queries` and `corpus`: an exact search's results, in any form that
                `semrecall.metrics` takes, or with `pool=True` a list of runs. Without those:
                `[{"text": ..., "candidates": [...]}]` as in the HTTP API, a file or a data frame.
            queries: The queries' texts: a list by row, a dictionary or series by id, or a path.
                Each may be a record such as `{"text": ..., "context": ..., "tags": ...}`.
            corpus: The passages, in the same forms. Each may be `{"title": ..., "text": ...}`.
            wait: If false, return as soon as the batch is submitted.
            idempotency_key: With your own key, a restart of your program makes no second batch.
            dataset: The dataset to store them in. By default a new one.
            judges: By default the client's, or else the dataset's panel, or else the configured
                one. `[]` stores the candidates and judges nothing.
            rubric: "graded", "binary", "esci", a configured rubric, or one as a dictionary.
            score_kind: What the scores mean, such as "similarity". Tolerant Recall needs it.
            judged_fields: The fields of each candidate that the judges see before its text.
            pool: Add to each query's candidates instead of replacing them. A pool has no recalls.
            replace: Remove the dataset's queries that this input lacks.
            strategy: "on_demand" buys no label until `judge_missing` needs it.
            max_cost_usd: Pause before it costs more than this many dollars. By default 50.
            max_calls: The most calls to judges whose price is unknown. By default 100,000.
            query_ids: The ids of an array's rows. By default they are "0", "1" and so on.
            depth: Take only this many candidates of each list.
            skip_dangling: Skip ids that have no text, instead of raising an error.
        """
        upload = await self._prepare(candidates, queries, corpus, options)
        parts = await self._batches.submit(upload, idempotency_key or uuid4().hex)
        return await self._batches.see_through(parts, wait)

    async def estimate(
        self,
        candidates: object,
        queries: object = None,
        corpus: object = None,
        **options: Unpack[BatchOptions],
    ) -> BatchEstimate:
        """Estimate the calls and cost of `judge` with the same arguments. It stores nothing."""
        upload = await self._prepare(candidates, queries, corpus, options)
        return await self._batches.estimate(upload)

    async def _prepare(
        self, candidates: object, queries: object, corpus: object, options: BatchOptions
    ) -> Upload:
        from semrecall.client.stored_runs import refuse_as_candidates
        from semrecall.client.upload import prepare

        await refuse_as_candidates(self._wire, options.get("dataset"), candidates)
        judges = options.get("judges")
        chosen: Any = {"judges": self.judges if judges is None else _names(judges)}
        return await asyncio.to_thread(
            prepare, candidates, queries, corpus, options | chosen, self._connection.warn
        )

    async def batch(self, batch: BatchIds, *, wait: bool = False) -> Batch:
        """Get a batch's progress now or, with `wait`, once it has ended or paused.

        `batch` is what `judge` returned, an id, or at least the first four characters of one.
        """
        parts = await self._batches.parts(batch)
        if wait and self._connection.embedded and not set(open_ids(parts)) <= set(self.unfinished):
            raise InvalidInputError(
                "this batch is not being judged by this process; resume it, or give a server's URL"
            )
        return await self._batches.follow(parts) if wait else Batch.of(parts)

    async def batches(self, dataset: str | None = None) -> Listing[Batch]:
        """List the batches, or only those of `dataset`. The latest comes first."""
        return await self._wire.listing(Batch, "/v1/batches", dataset=dataset)

    async def resume(
        self,
        batch: BatchIds,
        *,
        max_cost_usd: float | None = None,
        max_calls: int | None = None,
        accept_model: bool = False,
        wait: bool = True,
    ) -> Batch:
        """Continue a paused batch, and retry its failed labels. It buys only what is missing.

        `max_cost_usd` and `max_calls` set new caps, which include what is already spent. After a
        `model_changed` pause, `accept_model` accepts the answers of the model that answers now.
        """
        parts = await self._batches.with_other_parts(batch)
        body = {"max_cost_usd": max_cost_usd, "max_calls": max_calls, "accept_model": accept_model}
        resumed = set[UUID]()
        for batch_id in await self._batches.ids(batch):
            # Twice would ask again for the pairs that have failed since.
            if batch_id not in resumed:
                resumed |= {batch_id, *(await self._batches.resume(batch_id, body)).other_parts}
        parts = [self._batches.started(await self._batches.get(part.id)) for part in parts]
        self._connection.display.say(f"Judges: {', '.join(parts[0].judges)}")
        return await self._batches.see_through(parts, wait)

    async def cancel(self, batch: BatchIds) -> Batch:
        """Stop a batch for good, with all its parts. What it bought stays in the cache."""
        for batch_id in await self._batches.ids(batch):
            await self._wire.send("POST", f"/v1/batches/{batch_id}/cancel")
        return Batch.of(await self._batches.with_other_parts(batch))

    # Checking judges

    async def check_judges(
        self, pairs: object = None, **options: Unpack[CheckOptions]
    ) -> JudgeCheck:
        """Compare judges and rubrics with human labels.

        The result's `judges` has each one's findings, and `best` is the key of the best. With
        several rubrics, a key is like "luna/graded".

        Args:
            pairs: A file, a data frame or a list of dictionaries, with a `query`, a `passage` and
                the people's `grade` in each row.
            dataset: Instead of `pairs`, a dataset that has human labels.
            qrels: Instead of `pairs`, labels by id, with their texts in `queries` and `corpus`.
            judges: The judges to try. By default the panel.
            rubrics: Try each judge under each of these. By default the dataset's, or "graded".
            probes: Extra tests, which cost more calls: "consistency", "packing" or "planted".
            relevant_from: The lowest of the people's grades that counts as relevant.
            sample: How many pairs to try. By default all labelled ones, or 200 of a dataset.
            max_cost_usd: Stop before it costs more than this many dollars. By default 5.
            max_calls: The most calls to judges whose price is unknown.
        """
        from semrecall.client.judge_check import Check

        return await (await Check.of(self._batches, pairs, options, self.judges)).run()

    async def estimate_check(
        self, pairs: object = None, **options: Unpack[CheckOptions]
    ) -> CheckEstimate:
        """Estimate the calls and cost of `check_judges` with the same arguments."""
        from semrecall.client.judge_check import Check

        return await (await Check.of(self._batches, pairs, options, self.judges)).estimate()

    # Scores and reports

    async def metrics(
        self,
        dataset: str,
        run: RunLike,
        *,
        judge_missing: bool = False,
        **options: Unpack[MetricsOptions],
    ) -> DatasetMetrics:
        """Score a run by recall, Semantic Recall and Tolerant Recall, against a dataset.

        The arguments that are not listed here are as in `semrecall.metrics`.

        Args:
            run: Results in any form that `semrecall.metrics` takes, or a stored run's name.
            judge_missing: First buy the labels that Semantic Recall needs. If the result's `batch`
                paused, the result has bounds and may have no mean.
            max_cost_usd: A cap on that purchase, as in `judge`. So is `max_calls`.
            precision: Buy only a random sample, and estimate Semantic Recall to within this error
                with 95% confidence. Try 0.005; the most is 0.1. A new `seed` draws a new sample.
            limits: With `precision`, your gate's limits, as in `[0.95]`. The sample grows until it
                settles each. If your gate has a `min_share`, give that too.
            group_by: Add the figures for each value of this query tag.
            revision: The dataset's revision. By default a stored run's own, or else the latest.
            query_ids: Needed if an array's rows are not exactly the dataset's queries.
        """
        from semrecall.client.scoring import ScoringRequest

        if judge_missing:
            await self._check_panel(dataset)
        request = await ScoringRequest.of(self._wire, dataset, {"run": run}, options)
        result = await request.metrics()
        if judge_missing:
            result = await request.judge_missing(self._batches, result)
        request.add_notes(result.notes)
        return result

    async def estimate_missing(
        self, dataset: str, run: RunLike, **options: Unpack[MetricsOptions]
    ) -> BatchEstimate:
        """Estimate what `metrics` would buy with `judge_missing`.

        It buys in rounds. The figures cover the first, and `at_most` covers all of them.
        """
        from semrecall.client.scoring import ScoringRequest

        await self._check_panel(dataset)
        request = await ScoringRequest.of(self._wire, dataset, {"run": run}, options)
        await request.check_rows()
        return await request.estimate_missing()

    async def _check_panel(self, dataset: str) -> None:
        if self.judges:
            from semrecall.client.comparing import check_panel

            check_panel(await self.dataset(dataset), self.judges)

    @overload
    async def compare(
        self,
        dataset: str | None,
        baseline: RunLike,
        run: RunLike,
        **options: Unpack[CompareOptions],
    ) -> DatasetComparison: ...
    @overload
    async def compare(
        self,
        dataset: str | None,
        baseline: RunLike,
        *,
        runs: Runs,
        **options: Unpack[CompareOptions],
    ) -> Comparisons[DatasetComparison]: ...
    async def compare(
        self,
        dataset: str | None,
        baseline: RunLike,
        run: RunLike | None = None,
        *,
        runs: Runs | None = None,
        **options: Unpack[CompareOptions],
    ) -> DatasetComparison | Comparisons[DatasetComparison]:
        """Say whether `run` is better or worse than `baseline`, on a dataset's labels.

        Each run may also be a stored run's name. The arguments that are not listed here are as in
        `semrecall.compare` and in this client's `metrics`.

        Args:
            dataset: With `judge_missing` and the texts, it is created if need be, and may be None.
            judge_missing: First buy the labels that the `measures` need.
            queries: The queries' texts, as in `judge`. On a pool, only these queries are scored.
            corpus: The passages, as in `judge`, for the hits that the dataset has no text for.
            columns: Which column of those files holds what, as in `{"doc_id": "docno"}`.
            depth: How many hits of each list to judge. By default as many as the measures read.
            rubric: The rubric of a new dataset.
            source: For the classic measures, use only this judge's or imported source's labels.
        """
        from semrecall.inputs.runs import named_runs

        found = await self._scorer.compare(dataset, named_runs(baseline, run, runs), options)
        return found[0] if runs is None else found

    async def evaluate(
        self,
        dataset: str | None,
        run: RunLike,
        measures: str | Iterable[object] = DEFAULT_MEASURES,
        **options: Unpack[EvaluateOptions],
    ) -> DatasetMeasures:
        """Score a run by nDCG and other classic measures, on a dataset's labels.

        It uses the panel's grades, or those of one `source`. The options are as in `compare`.
        """
        return await self._scorer.evaluate(dataset, run, measures, options)

    async def estimate_pooling(
        self, dataset: str | None, *runs: RunLike, **options: Unpack[CompareOptions]
    ) -> BatchEstimate:
        """Estimate what `judge_missing` would buy in `evaluate` (one run) or `compare` (more)."""
        named = [(f"run {n}", run) for n, run in enumerate(runs, 1)]
        route = "compare" if runs[1:] else "evaluate"
        return await self._scorer.estimate(route, dataset, named, options)

    @property
    def _scorer(self) -> Scorer:
        from semrecall.client.comparing import Scorer

        return Scorer(self._batches, self.judges, self.run)

    async def agreement(
        self, dataset: str, *, group_by: str | None = None, revision: int | None = None
    ) -> DatasetAgreement:
        """Show how well a dataset's judges and people agree, also by the query tag `group_by`."""
        from semrecall.schemas.metrics import DatasetAgreement

        path = dataset_path(dataset, "agreement")
        return await self._wire.ask(
            DatasetAgreement, "GET", path, group_by=group_by, revision=revision
        )

    async def report(
        self,
        dataset: str,
        run: str | None = None,
        *,
        baseline: str | None = None,
        target: float | None = None,
        measure: str | None = None,
        cost: str | None = None,
        k: int | None = None,
        tolerance: Tolerance | None = None,
        group_by: str | None = None,
    ) -> str:
        """Get a report on a dataset, as the text of one HTML file.

        It shows the stored `run` (by default the last one stored), compares the runs with
        `baseline` (by default the first), and picks the one with the least `cost` whose `measure`
        reaches `target`.
        """
        from semrecall.schemas.pages import ReportFile

        view: dict[str, Any] = {"run": run, "baseline": baseline, "cost": cost, "k": k}
        view |= {"tolerance": tolerance, "group_by": group_by, "target": target, "measure": measure}
        page = await self._wire.ask(ReportFile, "GET", dataset_path(dataset, "report"), **view)
        return page.html

    # Stored runs

    async def save_run(
        self,
        dataset: str,
        name: str,
        run: RunLike,
        *,
        params: Mapping[str, object] | None = None,
        cost: Mapping[str, float] | None = None,
        revision: int | None = None,
        score_kind: ScoreKind | None = None,
        query_ids: QueryIds = None,
        doc_ids: QueryIds = None,
        queries: object = None,
    ) -> RunSummary:
        """Store a run in a dataset. If `name` is taken, the run becomes its next version.

        Args:
            name: Afterwards "NAME" is the latest version, "NAME@2" is version 2, and "NAME@-1" is
                the one before the latest.
            params: The settings that gave this run, such as `{"ef": 64}`.
            cost: What it costs, such as `{"latency_ms": 1.4}`. Less is better.
            revision: The dataset's revision whose corpus it searched. By default the latest.
            queries: On a pool, the queries that it searched. It is then scored only on those.
        """
        from semrecall.client.stored_runs import save

        options: dict[str, Any] = {"score_kind": score_kind, "revision": revision}
        options |= {"query_ids": query_ids, "doc_ids": doc_ids}
        about = {"params": params, "cost": cost}
        return await save(self._wire, dataset, name, run, options, about, queries)

    async def run(self, dataset: str, name: str) -> Run:
        """Get a stored run's hits, in a form that you can pass wherever a run is taken."""
        from semrecall.client.stored_runs import fetch

        return (await fetch(self._wire, dataset, name))[0]

    async def runs(self, dataset: str) -> Listing[RunSummary]:
        """List a dataset's stored runs."""
        from semrecall.schemas.metrics import RunSummary

        return await self._wire.listing(RunSummary, dataset_path(dataset, "runs"))

    async def delete_run(self, dataset: str, name: str) -> RunSummary:
        """Delete a stored run, with all its versions."""
        from semrecall.schemas.metrics import RunSummary

        path = dataset_path(dataset, "runs", name)
        return await self._wire.ask(RunSummary, "DELETE", path, repeatable=False)

    async def pick(
        self,
        dataset: str,
        target: float,
        cost: str | None = None,
        *,
        min_share: float | None = None,
        seed: int | None = None,
        **options: Unpack[StoredRunsOptions],
    ) -> RunPicks:
        """For each of the `measures`, find the cheapest stored run that meets `target`.

        A run meets it if its mean is at least two standard errors above it. This buys no labels.
        The options are as in `compare`.

        Args:
            cost: Which stored cost to minimise. By default the one that most runs have.
            min_share: Pick by Semantic Recall only if this share of the queries has a semantic
                neighbor. By default 0.5.
            seed: The seed that splits the queries for cross-validation.
        """
        from semrecall.client.stored_runs import as_body
        from semrecall.schemas.runs import RunPicks

        body = await asyncio.to_thread(as_body, options)
        body |= {"target": target, "cost": cost, "min_share": min_share, "seed": seed}
        return await self._wire.ask(RunPicks, "POST", dataset_path(dataset, "pick"), body)

    async def history(
        self,
        dataset: str,
        run: str | None = None,
        *,
        last: int | None = None,
        **options: Unpack[StoredRunsOptions],
    ) -> History:
        """Score the `last` versions (30 by default) of one stored run, or of each one.

        It uses today's labels, and buys none. The options are as in `compare`.
        """
        from semrecall.client.stored_runs import as_body
        from semrecall.schemas.runs import History

        body = await asyncio.to_thread(as_body, options) | {"run": run, "last": last}
        return await self._wire.ask(History, "POST", dataset_path(dataset, "history"), body)

    # Labels

    async def labels(
        self,
        dataset: str,
        *,
        query: str | int | None = None,
        judge: str | None = None,
        disputed: bool | None = None,
        failed: bool | None = None,
        details: bool = False,
        revision: int | None = None,
    ) -> Listing[LabelledCandidate]:
        """List each candidate with its verdict and the labels behind it.

        Args:
            query: List only the candidates of the query with this id.
            judge: Show only the labels of this judge or imported source.
            disputed: Filter by whether the votes on a candidate are split.
            failed: Filter by whether a candidate has a failed label.
            details: Add each label's model, tokens, cost and time.
        """
        from semrecall.schemas.labels import LabelledCandidate

        wanted = {"query": query, "judge": judge, "disputed": disputed, "failed": failed}
        path = dataset_path(dataset, "labels")
        return await self._wire.listing(
            LabelledCandidate, path, details=details, revision=revision, **wanted
        )

    async def semantic_neighbors(
        self, dataset: str, *, k: int | None = None, revision: int | None = None
    ) -> Listing[SemanticNeighbors]:
        """List each query's semantic neighbors: the relevant ones of its top `k` candidates."""
        from semrecall.schemas.labels import SemanticNeighbors

        path = dataset_path(dataset, "semantic-neighbors")
        return await self._wire.listing(SemanticNeighbors, path, k=k, revision=revision)

    async def import_labels(
        self,
        dataset: str,
        labels: QrelsLike | LabelsFile,
        *,
        source: str | None = None,
        kind: Literal["human", "model"] | None = None,
        relevant_from: float | None = None,
        scale: Sequence[int] | None = None,
        random_sample: bool | None = None,
    ) -> Listing[ImportReport]:
        """Add your own labels to a dataset: a file, a data frame or `{query: {doc: grade}}`.

        Args:
            source: The name to store them under. Of a file with several sources, the one to import;
                by default each is imported under its own name.
            kind: Human labels override the panel's verdict, and a model joins the panel.
            relevant_from: The lowest grade that counts as relevant.
            scale: All valid grades.
            random_sample: Declare that people labelled a random sample of the candidates, without
                seeing the judges' grades. Only then do the labels count in the judges' accuracy.
        """
        from semrecall.client.labels import import_labels

        stated = {"kind": kind, "relevant_from": relevant_from, "scale": scale}
        summary = await self.dataset(dataset)
        return await import_labels(self._connection, summary, labels, source, stated, random_sample)

    async def delete_source(self, dataset: str, source: str) -> DatasetSummary:
        """Delete all the labels that were imported under the name `source`, for good."""
        path = dataset_path(dataset, "sources", source)
        return await self._wire.ask(DatasetSummary, "DELETE", path, repeatable=False)

    async def export_labels(
        self,
        dataset: str,
        target: StrPath | IO[bytes],
        format: str | None = None,
        *,
        source: str | None = None,
        all_sources: bool = False,
        index: str | None = None,
        revision: int | None = None,
    ) -> Written:
        """Write the panel's grades to a file. Undecided pairs are left out, and counted.

        Args:
            format: One of those in docs/formats.md. By default the file's suffix decides.
            source: Write this judge's or imported source's grades instead.
            all_sources: Also write the grades of each judge and each imported source.
            index: The name of your index, for the format "elasticsearch".
        """
        from semrecall.client.labels import export_labels

        summary = await self.dataset(dataset)
        revision = revision or summary.revision
        return await export_labels(
            self._connection, summary, revision, target, format, source, all_sources, index
        )

    async def export_cache(self, path: StrPath, *, judge: str | None = None) -> Listing[Exported]:
        """Write the cache of paid labels to a file, gzipped if its name ends in .gz.

        Queries and passages appear only as hashes, but a judge's reason may quote them. To write
        only one `judge`, give its name, its model or the start of its fingerprint.
        """
        from semrecall.client.cache import write_cache

        return await write_cache(self._connection, path, judge)

    async def import_cache(
        self, path: StrPath, *, accept_model: bool = False
    ) -> Listing[CacheImportReport]:
        """Load a file from `export_cache`. It overwrites no label, so it is safe to repeat.

        `accept_model` accepts labels from another model than the one that gave the judge's so far.
        """
        from semrecall.client.cache import send_cache

        return await send_cache(self._connection, path, accept_model)

    # Datasets

    async def dataset(self, name: str) -> DatasetSummary:
        """Get a dataset's size, rubric, judges and imported sources."""
        return await self._wire.ask(DatasetSummary, "GET", dataset_path(name))

    async def datasets(self, *, deleted: bool = False) -> Listing[DatasetSummary]:
        """List the datasets, or with `deleted` those that `restore_dataset` can bring back."""
        return await self._wire.listing(DatasetSummary, "/v1/datasets", archived=deleted)

    async def change_dataset(
        self,
        name: str,
        *,
        panel: Sequence[str] | None = None,
        rubric: str | Mapping[str, Any] | None = None,
        score_kind: ScoreKind | None = None,
        consensus: str | None = None,
        update_thresholds: bool = False,
    ) -> DatasetSummary:
        """Change a dataset's settings. This buys no labels and deletes none.

        Args:
            panel: The judges and the sources of model labels whose grades count. Each judge is
                taken with the settings that it is configured with now.
            consensus: How their grades become one verdict: "majority", "weighted" or "calibrated".
            update_thresholds: Take each judge's `cutoff` or `relevant_from` as configured now.
        """
        body = {"panel": panel, "rubric": rubric, "score_kind": score_kind, "consensus": consensus}
        return await self._wire.ask(
            DatasetSummary,
            "PATCH",
            dataset_path(name),
            body | {"update_thresholds": update_thresholds},
        )

    async def weights(self, dataset: str) -> dict[str, float]:
        """Get the weights of a dataset's queries, by id. It is empty if all count equally."""
        return dict((await self._wire.send("GET", dataset_path(dataset, "weights")))["weights"])

    async def set_weights(self, dataset: str, weights: WeightsLike) -> None:
        """Weight each query in all of a dataset's means. None removes the weights."""
        from semrecall.inputs.weights import to_weights

        body = {"weights": await asyncio.to_thread(to_weights, weights) or {}}
        await self._wire.send("PUT", dataset_path(dataset, "weights"), body)

    async def delete_dataset(self, name: str) -> DatasetSummary:
        """Delete a dataset and cancel its batches. `restore_dataset` brings it back."""
        return await self._wire.ask(DatasetSummary, "DELETE", dataset_path(name), repeatable=False)

    async def restore_dataset(self, name: str) -> DatasetSummary:
        """Bring back the dataset that was last deleted under this name."""
        return await self._wire.ask(
            DatasetSummary, "POST", dataset_path(name, "restore"), repeatable=False
        )

    async def purge_dataset(self, name: str) -> PurgeReport:
        """Remove a dataset for good, with the texts and labels that nothing else uses."""
        return await self._wire.ask(
            PurgeReport, "DELETE", dataset_path(name), repeatable=False, purge=True
        )
