"""The recalls of a run against a dataset, stored runs, and agreement."""

import asyncio
import time
from collections.abc import Mapping
from typing import Any, TypedDict, Unpack

from semrecall.client.datasets import Datasets
from semrecall.client.judging import Judging
from semrecall.client.replies import Batch
from semrecall.client.runs import SentRuns, or_a_file
from semrecall.client.wire import dataset_path, given, parse
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.tolerant import Tolerance
from semrecall.core.wording import dollars
from semrecall.inputs.runs import RunLike
from semrecall.inputs.values import QueryIds
from semrecall.schemas.batches import BatchEstimate
from semrecall.schemas.metrics import (
    BoughtMetrics,
    DatasetAgreement,
    DatasetComparison,
    DatasetMetrics,
    RunSummary,
)
from semrecall.schemas.pages import ReportFile
from semrecall.schemas.values import Listing


class ScoringOptions(TypedDict, total=False):
    k: int | None
    tolerance: Tolerance | None
    score_kind: ScoreKind | None
    per_query: bool
    revision: int | None
    query_ids: QueryIds


class MetricsOptions(ScoringOptions, total=False):
    analysis: bool
    group_by: str | None
    max_cost_usd: float | None
    max_calls: int | None


class Reports(Judging, Datasets):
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
        """
        body, runs = await self._scoring(dataset, {"run": run}, options)
        path = dataset_path(dataset, "metrics")
        try:
            result = parse(DatasetMetrics, await self._score(path, body))
        except InvalidInputError:
            # The server cannot know that the ids at fault are only row numbers.
            await self._check_rows(dataset, runs, body.get("revision"))
            raise
        shared = set(body["run"]).difference(result.unknown_queries)
        runs.check_rows(shared.union(result.missing_queries, result.empty_queries))
        if judge_missing:
            result = await self._judge_missing(path, body | {"revision": result.revision}, result)
        runs.add_notes(result.notes)
        return result

    async def estimate_missing(
        self, dataset: str, run: RunLike, **options: Unpack[MetricsOptions]
    ) -> BatchEstimate:
        """What `judge_missing` would buy in its first round, and `at_most` in all of them."""
        body, runs = await self._scoring(dataset, {"run": run}, options)
        await self._check_rows(dataset, runs, body.get("revision"))
        return await self._estimate_missing(dataset_path(dataset, "metrics"), body)

    async def compare(
        self, dataset: str, baseline: RunLike, run: RunLike, **options: Unpack[ScoringOptions]
    ) -> DatasetComparison:
        """Each recall of `run` minus that of `baseline`, paired by query."""
        body, runs = await self._scoring(dataset, {"baseline": baseline, "run": run}, options)
        await self._check_rows(dataset, runs, body.get("revision"))
        reply = await self._score(dataset_path(dataset, "compare"), body)
        result = parse(DatasetComparison, reply)
        runs.add_notes(result.notes)
        return result

    async def agreement(
        self, dataset: str, *, group_by: str | None = None, revision: int | None = None
    ) -> DatasetAgreement:
        """How far the dataset's judges and imported sources agree."""
        path = dataset_path(dataset, "agreement")
        reply = await self._wire.send("GET", path, group_by=group_by, revision=revision)
        return parse(DatasetAgreement, reply)

    async def report(
        self,
        dataset: str,
        run: str | None = None,
        *,
        baseline: str | None = None,
        cost: str | None = None,
        k: int | None = None,
        tolerance: Tolerance | None = None,
        group_by: str | None = None,
    ) -> str:
        """The dataset's recalls and agreement as one HTML page that needs no server."""
        view: dict[str, Any] = {"run": run, "baseline": baseline, "cost": cost, "k": k}
        path = dataset_path(dataset, "report")
        return parse(
            ReportFile,
            await self._wire.send("GET", path, **view, tolerance=tolerance, group_by=group_by),
        ).html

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
    ) -> RunSummary:
        """Keep a run with its index's settings and cost, to score or compare it by name."""
        path = dataset_path(dataset, "runs", name)
        options = {"score_kind": score_kind, "query_ids": query_ids}
        run = await self._fetched(dataset, run)
        body, runs = await self._scoring(dataset, {"run": run}, options)
        await self._check_rows(dataset, runs, revision)
        body |= {"params": params, "cost": cost, "revision": revision}
        reply = await self._wire.send("PUT", path, body)
        return parse(RunSummary, reply)

    async def runs(self, dataset: str) -> Listing[RunSummary]:
        found = await self._wire.items(dataset_path(dataset, "runs"))
        return Listing(parse(list[RunSummary], found))

    async def delete_run(self, dataset: str, name: str) -> RunSummary:
        path = dataset_path(dataset, "runs", name)
        return parse(RunSummary, await self._wire.send("DELETE", path, repeatable=False))

    async def _scoring(
        self, dataset: str, runs: Mapping[str, RunLike], options: Mapping[str, Any]
    ) -> tuple[dict[str, Any], SentRuns]:
        body = given(options)
        query_ids = body.pop("query_ids", None)
        # Which way the scores run decides the order of a file or a dictionary.
        summary = await self._wire.send("GET", dataset_path(dataset))
        kinds = body.get("score_kind"), summary["score_kind"]
        sent = await asyncio.to_thread(SentRuns.of, runs, *kinds, query_ids)
        return body | sent.fields, sent

    async def _score(self, path: str, body: dict[str, Any]) -> Any:
        with or_a_file():
            return await self._wire.send("POST", path, body)

    async def _check_rows(self, dataset: str, runs: SentRuns, revision: int | None) -> None:
        if any(run.numbered for run in runs.inline):
            # Of the lists that name every query, this one is the shortest.
            path = dataset_path(dataset, "semantic-neighbors")
            listed = await self._wire.items(path, k=1, revision=revision)
            runs.check_rows([item["query_id"] for item in listed])

    async def _estimate_missing(self, path: str, body: dict[str, Any]) -> BatchEstimate:
        dry = body | {"judge_missing": True, "dry_run": True}
        return parse(BatchEstimate, await self._wire.send("POST", path, dry))

    async def _judge_missing(
        self, path: str, body: dict[str, Any], before: DatasetMetrics
    ) -> BoughtMetrics:
        if self._display.shown:
            self._announce(await self._estimate_missing(path, body))
        reply = await self._wire.send("POST", path, body | {"judge_missing": True})
        if "status" not in reply:
            return parse(BoughtMetrics, reply)
        batch = self._started(reply)
        # The same question gets the same batch, which Ctrl-C or a missing key may have paused.
        codes = {j.pause_code for j in batch.judges.values() if not j.resumes_by_itself}
        if codes - {None, "cost_cap", "call_cap"} and "model_changed" not in codes:
            batch = await self._resume(batch.id, {})
        bounds, due = before.semantic_recall.bounds, 0.0

        async def remark() -> str:
            nonlocal bounds, due
            if (began := time.monotonic()) >= due:
                brief = body | {"analysis": False, "per_query": False}
                bounds = (await self._wire.send("POST", path, brief))["semantic_recall"]["bounds"]
                # Looking may take a tenth of the time, however large the dataset.
                due = began + 10 * (time.monotonic() - began)
            return "Semantic Recall " + (
                "{:.3f} to {:.3f}".format(*bounds) if bounds else "unknown"
            )

        batch = await self._see_through([batch], True, remark)
        after = parse(DatasetMetrics, await self._wire.send("POST", path, body))
        after.notes.append(_bought(batch))
        return BoughtMetrics(**vars(after), batch=batch)


def _bought(batch: Batch) -> str:
    note = (
        f"Bought {batch.labels.judged:,} of {batch.labels.total:,} labels "
        f"({dollars(batch.cost_usd)})."
    )
    if batch.status != "done":
        cause = batch.reason or f"{batch.labels.failed:,} labels failed."
        note += f" Batch {batch.id} is {batch.status}: {cause}"
    return note
