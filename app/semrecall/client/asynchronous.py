"""`semrecall.AsyncClient`: its methods, by subject. The files beside it hold the longer steps."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, TYPE_CHECKING, Any, Literal, Self, Unpack, overload
from uuid import UUID, uuid4

from semrecall import formats
from semrecall.client.batches import Batches, BatchIds, open_ids
from semrecall.client.cache import send_cache, write_cache
from semrecall.client.comparing import CompareOptions, EvaluateOptions, Scorer, query_ids_of
from semrecall.client.connection import Connection, check_for_server, in_process, remote
from semrecall.client.judge_check import Check, CheckOptions
from semrecall.client.labels import (
    NOT_IN_PANEL,
    import_labels,
    left_out,
    pick_rater,
    raters_of,
    read_grades,
    read_texts,
    read_unmatched,
)
from semrecall.client.parts import Batch
from semrecall.client.scoring import (
    MetricsOptions,
    ScoringRequest,
    is_stored,
    or_a_file,
)
from semrecall.client.stored_runs import StoredRunsOptions, as_body
from semrecall.client.upload import BatchOptions, Upload, prepare
from semrecall.client.wire import Wire, dataset_path
from semrecall.core.compare.measure_names import DEFAULT_MEASURES
from semrecall.core.compare.results import Comparisons
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError, NotFoundError
from semrecall.core.recall.tolerant import Tolerance
from semrecall.core.review.judge_check import JudgeCheck
from semrecall.formats.io.files import StrPath
from semrecall.inputs.labels import QrelsLike
from semrecall.inputs.runs import RunLike, Runs, named_runs
from semrecall.inputs.values import QueryIds
from semrecall.inputs.weights import WeightsLike, to_weights
from semrecall.schemas.batches import BatchEstimate
from semrecall.schemas.cache import CacheImportReport, Exported
from semrecall.schemas.datasets import DatasetSummary, PurgeReport
from semrecall.schemas.judge_check import CheckEstimate
from semrecall.schemas.labels import ImportReport, LabelledCandidate, SemanticNeighbors
from semrecall.schemas.metrics import (
    DatasetAgreement,
    DatasetComparison,
    DatasetMeasures,
    DatasetMetrics,
    RunSummary,
)
from semrecall.schemas.pages import ReportFile
from semrecall.schemas.runs import History, RunPicks
from semrecall.schemas.values import Listing

if TYPE_CHECKING:
    from semrecall.formats import LabelsFile, Written


class AsyncClient:
    """The service from async code. docs/python.md is the manual."""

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
        """`url` and `api_key` default to SEMRECALL_URL and SEMRECALL_API_KEY.

        With no URL the service runs in this process, with `config` and `data_dir`. `judges` are
        configured names or, in this process, PROVIDER/MODEL. `progress` is by default shown in a
        terminal or a notebook.
        """
        self.url = (os.environ.get("SEMRECALL_URL") if url is None else url) or None
        names = None if judges is None else [judges] if isinstance(judges, str) else [*judges]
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
        """In this process: stores the calls in flight, and pauses the batches that are open."""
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
        """Store candidates in a dataset and buy the labels that it lacks.

        With `queries` and `corpus`, which hold the texts, `candidates` is the exact search's
        result in any form that `semrecall.metrics` takes, or with `pool=True` a list of such.
        Without them it is a list of queries as the HTTP API takes them, a file or a data frame.
        It returns once the batch has ended or needs you, so look at its `status`.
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
        """What `judge` would buy, net of the cache. It stores nothing."""
        upload = await self._prepare(candidates, queries, corpus, options)
        return await self._batches.estimate(upload)

    async def _prepare(
        self, candidates: object, queries: object, corpus: object, options: BatchOptions
    ) -> Upload:
        name = candidates.name if isinstance(candidates, Run) else candidates
        if (dataset := options.get("dataset")) and is_stored(name):
            with suppress(NotFoundError):
                if any(run.name == name for run in await self.runs(dataset)):
                    raise InvalidInputError(
                        f"{name!r} is a stored run of dataset {dataset!r}, and would replace the "
                        f"exact results that it is scored against. Score it with `metrics`; to "
                        f"label its hits, judge the original results in another dataset"
                    )
        chosen: Any = {"judges": self.judges} if options.get("judges") is None else {}
        return await asyncio.to_thread(
            prepare, candidates, queries, corpus, options | chosen, self._connection.warn
        )

    async def batch(self, batch: BatchIds, *, wait: bool = False) -> Batch:
        """Its state now or, with `wait`, once it has ended or needs you."""
        parts = await self._batches.parts(batch)
        if wait and self._connection.embedded and not set(open_ids(parts)) <= set(self.unfinished):
            raise InvalidInputError(
                "this batch is not being judged by this process; resume it, or give a server's URL"
            )
        return await self._batches.follow(parts) if wait else Batch.of(parts)

    async def batches(self, dataset: str | None = None) -> Listing[Batch]:
        """The latest first."""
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
        """Take up the paused and the failed pairs. A cap covers what is already spent too."""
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
        """Stop the spending for good, in all its parts. What was bought stays in the cache."""
        for batch_id in await self._batches.ids(batch):
            await self._wire.send("POST", f"/v1/batches/{batch_id}/cancel")
        return Batch.of(await self._batches.with_other_parts(batch))

    # Checking judges

    async def check_judges(
        self, pairs: object = None, **options: Unpack[CheckOptions]
    ) -> JudgeCheck:
        """Try each judge under each rubric on pairs that people have labelled.

        `pairs` is a file, a data frame or a list of dictionaries, with a query, a passage and a
        grade in each row. Or give a `dataset`, or `qrels` with their `queries` and `corpus`.
        """
        return await (await Check.of(self._batches, pairs, options, self.judges)).run()

    async def estimate_check(
        self, pairs: object = None, **options: Unpack[CheckOptions]
    ) -> CheckEstimate:
        """What `check_judges` would buy, net of the cache."""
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
        """The three recalls of `run`: any form that `semrecall.metrics` takes, or a stored run.

        `judge_missing` first buys the labels that its Semantic Recall still needs. The result
        then has a `batch`; if that stopped short, the result has bounds and may have no mean.
        With a `precision` such as 0.005 it buys only a random sample, and the mean is an estimate.
        `limits` are those of your gate: the sample grows until it is on one side of each.
        """
        request = await ScoringRequest.of(self._wire, dataset, {"run": run}, options)
        result = await request.metrics()
        if judge_missing:
            result = await request.judge_missing(self._batches, result)
        request.add_notes(result.notes)
        return result

    async def estimate_missing(
        self, dataset: str, run: RunLike, **options: Unpack[MetricsOptions]
    ) -> BatchEstimate:
        """What `judge_missing` would buy in its first round, and `at_most` in all of them."""
        request = await ScoringRequest.of(self._wire, dataset, {"run": run}, options)
        await request.check_rows()
        return await request.estimate_missing()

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
        """`semrecall.compare` on a dataset's labels, where a run may also be a stored one's name.

        `judge_missing` first buys the labels that the `measures` need. Hits that the dataset lacks
        take their texts from `queries` and `corpus`. With those, the dataset need not exist yet,
        nor have a name. On a pool, `queries` also decides which queries are scored.
        """
        found = await self._scorer.compare(dataset, named_runs(baseline, run, runs), options)
        return found[0] if runs is None else found

    async def evaluate(
        self,
        dataset: str | None,
        run: RunLike,
        measures: str | Iterable[object] = DEFAULT_MEASURES,
        **options: Unpack[EvaluateOptions],
    ) -> DatasetMeasures:
        """`semrecall.evaluate` with the panel's grades, or one `source`'s, as the qrels.

        It buys labels as `compare` does.
        """
        return await self._scorer.evaluate(dataset, run, measures, options)

    async def estimate_pooling(
        self, dataset: str | None, *runs: RunLike, **options: Unpack[CompareOptions]
    ) -> BatchEstimate:
        """What `judge_missing` would cost in `evaluate` of one run, or in `compare` of several."""
        named = [(f"run {n}", run) for n, run in enumerate(runs, 1)]
        route = "compare" if runs[1:] else "evaluate"
        return await self._scorer.estimate(route, dataset, named, options)

    @property
    def _scorer(self) -> Scorer:
        return Scorer(self._batches, self.judges, self.run)

    async def agreement(
        self, dataset: str, *, group_by: str | None = None, revision: int | None = None
    ) -> DatasetAgreement:
        """How far the dataset's judges and imported sources agree."""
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
        """The dataset's pick, comparison, recalls and agreement as one HTML page."""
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
        """Keep a run with its index's settings and cost, as the name's next version.

        On a pool, it is scored only on the `queries` that it was given, if you name them.
        """
        path = dataset_path(dataset, "runs", name)
        run, own = await self._fetched(dataset, run)
        options: dict[str, Any] = {"score_kind": score_kind, "revision": revision or own}
        options |= {"query_ids": query_ids, "doc_ids": doc_ids}
        request = await ScoringRequest.of(self._wire, dataset, {"run": run}, options)
        await request.check_rows()
        body = request.body | {"params": params, "cost": cost}
        if queries is not None and not request.has_recalls:
            body["only_queries"] = await asyncio.to_thread(query_ids_of, queries, query_ids, None)
        return await self._wire.ask(RunSummary, "PUT", path, body)

    async def run(self, dataset: str, name: str) -> Run:
        """A stored run's hits, in a form that serves wherever a run does."""
        return (await self._stored(dataset, name))[0]

    async def _stored(self, dataset: str, name: str) -> tuple[Run, int]:
        reply = await self._wire.send("GET", dataset_path(dataset, "runs", name))
        run = await asyncio.to_thread(run_from_hits, name, reply["run"], reply["score_kind"])
        return run, reply["revision"]

    async def _fetched(self, dataset: str, run: RunLike) -> tuple[RunLike, int | None]:
        """With its revision, if it is a stored one."""
        with or_a_file():
            return await self._stored(dataset, str(run)) if is_stored(run) else (run, None)

    async def runs(self, dataset: str) -> Listing[RunSummary]:
        return await self._wire.listing(RunSummary, dataset_path(dataset, "runs"))

    async def delete_run(self, dataset: str, name: str) -> RunSummary:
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
        """For each measure, the stored run with the least `cost` that meets `target`."""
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
        """The figures of the `last` versions of one stored run, or of every one."""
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
        """Each candidate with its verdict and every rater's answer."""
        wanted = {"query": query, "judge": judge, "disputed": disputed, "failed": failed}
        path = dataset_path(dataset, "labels")
        return await self._wire.listing(
            LabelledCandidate, path, details=details, revision=revision, **wanted
        )

    async def semantic_neighbors(
        self, dataset: str, *, k: int | None = None, revision: int | None = None
    ) -> Listing[SemanticNeighbors]:
        path = dataset_path(dataset, "semantic-neighbors")
        return await self._wire.listing(SemanticNeighbors, path, k=k, revision=revision)

    async def import_labels(
        self,
        dataset: str,
        labels: "QrelsLike | LabelsFile",
        *,
        source: str | None = None,
        kind: Literal["human", "model"] | None = None,
        relevant_from: float | None = None,
        scale: Sequence[int] | None = None,
        random_sample: bool | None = None,
    ) -> Listing[ImportReport]:
        """Add labels from a file, a data frame or `{query: {doc: grade}}`, under the name `source`.

        Of a file with several raters, `source` picks one; by default each comes in by its name.
        """
        stated = {"kind": kind, "relevant_from": relevant_from, "scale": scale}
        summary = await self.dataset(dataset)
        return await import_labels(self._connection, summary, labels, source, stated, random_sample)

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
    ) -> "Written":
        """Write the panel's grades, or one judge's or source's, in a format of docs/formats.md."""
        from semrecall.formats.label_writing import WRITERS

        summary = await self.dataset(dataset)
        revision = revision or summary.revision
        grades = await read_grades(self._connection, summary, revision)
        unmatched = await read_unmatched(self._wire, summary, revision)
        notes = []
        if not all_sources:
            notes = left_out(unmatched, NOT_IN_PANEL) if source in (None, formats.PANEL) else []
            unmatched = [item for item in unmatched if item["source"] == source]
        texts = None
        if format in WRITERS and WRITERS[format].needs_queries:
            texts, _ = await read_texts(self._connection, dataset, False, revision)
            textless = [item for item in unmatched if item["query_id"] not in texts]
            notes += left_out(textless, "the dataset lacks their query's text")
            unmatched = [item for item in unmatched if item["query_id"] in texts]
        sources = raters_of(summary, grades, unmatched)
        chosen = sources if all_sources else pick_rater(sources, source)
        for note in notes:
            self._connection.warn(note)
        return await asyncio.to_thread(
            formats.write_labels, target, format, chosen, queries=texts, name=dataset, index=index
        )

    async def export_cache(self, path: StrPath, *, judge: str | None = None) -> Listing[Exported]:
        """Write the judges' labels to a file, gzipped if it ends in .gz. It holds no texts.

        `judge` is a configured name, a model, or the start of a fingerprint.
        """
        return await write_cache(self._connection, path, judge)

    async def import_cache(
        self, path: StrPath, *, accept_model: bool = False
    ) -> Listing[CacheImportReport]:
        """Add the labels of an exported file. Those that exist stay, so it is safe to repeat."""
        return await send_cache(self._connection, path, accept_model)

    # Datasets

    async def dataset(self, name: str) -> DatasetSummary:
        return await self._wire.ask(DatasetSummary, "GET", dataset_path(name))

    async def datasets(self, *, deleted: bool = False) -> Listing[DatasetSummary]:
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
        """Buys nothing and loses no label. A `panel`'s judges are pinned as now configured.

        `update_thresholds` gives each judge the `cutoff` or `relevant_from` that is configured now.
        """
        body = {"panel": panel, "rubric": rubric, "score_kind": score_kind, "consensus": consensus}
        return await self._wire.ask(
            DatasetSummary,
            "PATCH",
            dataset_path(name),
            body | {"update_thresholds": update_thresholds},
        )

    async def weights(self, dataset: str) -> dict[str, float]:
        """By query id. There are none if all queries count alike."""
        return dict((await self._wire.send("GET", dataset_path(dataset, "weights")))["weights"])

    async def set_weights(self, dataset: str, weights: WeightsLike) -> None:
        """Each query then counts by its weight in the dataset's means. None removes them."""
        body = {"weights": await asyncio.to_thread(to_weights, weights) or {}}
        await self._wire.send("PUT", dataset_path(dataset, "weights"), body)

    async def delete_dataset(self, name: str) -> DatasetSummary:
        """Archives it and cancels its batches. `restore_dataset` brings it back."""
        return await self._wire.ask(DatasetSummary, "DELETE", dataset_path(name), repeatable=False)

    async def restore_dataset(self, name: str) -> DatasetSummary:
        return await self._wire.ask(
            DatasetSummary, "POST", dataset_path(name, "restore"), repeatable=False
        )

    async def purge_dataset(self, name: str) -> PurgeReport:
        """Removes it for good, with the texts and paid labels that no other dataset uses."""
        return await self._wire.ask(
            PurgeReport, "DELETE", dataset_path(name), repeatable=False, purge=True
        )
