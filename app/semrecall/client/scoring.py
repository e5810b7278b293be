"""Runs in any form as a request to score them, and buying the labels that they lack."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from semrecall.client.batches import Batches
from semrecall.client.parts import Batch
from semrecall.client.wire import Wire, dataset_path, given, parse
from semrecall.core.data.hits import run_to_hits
from semrecall.core.data.order import check_direction, untidy_notes
from semrecall.core.data.run import Run, check_rows_cover
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError, NotFoundError
from semrecall.core.recall.tolerant import Tolerance
from semrecall.core.wording import counted, dollars
from semrecall.inputs.runs import RunLike, to_run
from semrecall.inputs.values import QueryIds
from semrecall.inputs.weights import WeightsLike, to_weights
from semrecall.render.batches import status_of
from semrecall.schemas.batches import BatchEstimate
from semrecall.schemas.metrics import BoughtMetrics, DatasetMetrics


class RunOptions(TypedDict, total=False):
    score_kind: ScoreKind | None
    per_query: bool
    revision: int | None
    query_ids: QueryIds
    doc_ids: QueryIds
    weights: WeightsLike


class ScoringOptions(RunOptions, total=False):
    k: int | None
    tolerance: Tolerance | None


class MetricsOptions(ScoringOptions, total=False):
    analysis: bool
    group_by: str | None
    precision: float | None
    seed: int | None
    limits: Sequence[float] | None
    min_share: float | None
    max_cost_usd: float | None
    max_calls: int | None


def is_stored(run: object) -> bool:
    """A string names a file if there is one, and otherwise a stored run."""
    return (
        isinstance(run, str)
        and os.sep not in run
        and (Path(run).is_dir() or not Path(run).exists())
    )


@contextmanager
def or_a_file() -> Iterator[None]:
    """The name of a stored run that is not found may be that of a file, mistyped."""
    try:
        yield
    except NotFoundError as error:
        if error.code != "run_not_found":
            raise
        raise NotFoundError(f"{error}, and there is no such file", code=error.code) from None


@dataclass(frozen=True)
class ScoringRequest:
    """A request about some runs and a dataset."""

    wire: Wire
    dataset: str
    body: dict[str, Any]
    """The options, each run's hits or stored name, and the one kind of their scores."""
    inline: dict[str, Run]
    """The runs that are not stored."""
    has_recalls: bool

    @classmethod
    async def of(
        cls,
        wire: Wire,
        dataset: str,
        runs: Mapping[str, RunLike],
        options: Mapping[str, Any],
        with_scores: bool = True,
    ) -> "ScoringRequest":
        body = given(options)
        rows = body.pop("query_ids", None), body.pop("doc_ids", None)
        stated = body.get("score_kind")
        # Which way the scores run decides the order of a file or a dictionary.
        summary = await wire.send("GET", dataset_path(dataset))
        dataset_kind = summary["score_kind"]

        def convert() -> "ScoringRequest":
            inline = {
                name: to_run(run, name, stated, *rows, fallback_kind=dataset_kind)
                for name, run in runs.items()
                if not is_stored(run)
            }
            if not with_scores:
                inline = {name: _order_alone(run) for name, run in inline.items()}
            kind = stated or next((r.score_kind for r in inline.values() if r.score_kind), None)
            hits = {name: run_to_hits(run.converted(kind)) for name, run in inline.items()}
            fields = {**body, **runs, **hits, "score_kind": kind}
            if "weights" in body:
                fields["weights"] = to_weights(body["weights"], rows[0])
            return cls(wire, dataset, fields, inline, not summary["pool"])

        return await asyncio.to_thread(convert)

    async def post(self, route: str, **changes: object) -> Any:
        path = dataset_path(self.dataset, route)
        with or_a_file():
            return await self.wire.send("POST", path, self.body | changes)

    async def metrics(self) -> DatasetMetrics:
        try:
            result = parse(DatasetMetrics, await self.post("metrics"))
        except InvalidInputError:
            # The server cannot know that the ids at fault are only row numbers.
            await self.check_rows()
            raise
        shared = set(self.body["run"]).difference(result.unknown_queries)
        self._check_cover(shared.union(result.missing_queries, result.empty_queries))
        return result

    async def check_rows(self) -> None:
        if any(run.numbered for run in self.inline.values()):
            path = dataset_path(self.dataset, "query-ids")
            page = await self.wire.send("GET", path, revision=self.body.get("revision"))
            self._check_cover(page["items"])

    def _check_cover(self, dataset_queries: Collection[str]) -> None:
        for run in self.inline.values():
            check_rows_cover(run, "the dataset", dataset_queries, exactly=True)

    def add_notes(self, notes: list[str], only: Collection[str] | None = None) -> None:
        """Those from reading the runs, unless the server has made them too."""
        said = "".join(notes)
        runs = (run for name, run in self.inline.items() if only is None or name in only)
        notes += dict.fromkeys(note for run in runs for note in run.notes if note not in said)

    async def estimate_missing(self, route: str = "metrics", **changes: object) -> BatchEstimate:
        reply = await self.post(route, judge_missing=True, dry_run=True, **changes)
        return parse(BatchEstimate, reply)

    async def buy(
        self,
        batches: Batches,
        route: str,
        remark: Callable[[], Awaitable[str]] | None = None,
        **changes: object,
    ) -> tuple[Any, Batch | None]:
        """The route's reply if it could give one at once, and otherwise the batch, seen through."""
        if batches.connection.display.shown:
            batches.announce(await self.estimate_missing(route, **changes))
        reply = await self.post(route, judge_missing=True, **changes)
        if "status" not in reply:
            return reply, None
        batch = batches.started(reply)
        # The same question gets the same batch, which Ctrl-C or a missing key may have paused.
        codes = {j.pause_code for j in batch.judges.values() if not j.resumes_by_itself}
        if codes - {None, "cost_cap", "call_cap"} and "model_changed" not in codes:
            batch = await batches.resume(batch.id, {})
        return None, await batches.see_through([batch], True, remark)

    async def judge_missing(self, batches: Batches, before: DatasetMetrics) -> BoughtMetrics:
        post = partial(self.post, "metrics", revision=before.revision)
        bounds, due = before.semantic_recall.bounds, 0.0

        async def remark() -> str:
            nonlocal bounds, due
            if (began := time.monotonic()) >= due:
                so_far = await post(analysis=False, per_query=False, precision=None)
                bounds = so_far["semantic_recall"]["bounds"]
                # Looking may take a tenth of the time, however large the dataset.
                due = began + 10 * (time.monotonic() - began)
            return "Semantic Recall " + (
                "{:.3f} to {:.3f}".format(*bounds) if bounds else "unknown"
            )

        reply, batch = await self.buy(batches, "metrics", remark, revision=before.revision)
        if batch is None:
            return parse(BoughtMetrics, reply)
        after = parse(DatasetMetrics, await post())
        after.notes.append(bought_note(batch))
        return BoughtMetrics(**vars(after), batch=batch)


def _order_alone(run: Run) -> Run:
    """All that the classic measures need, so each run's scores may be of a kind of their own."""
    notes = [*untidy_notes(check_direction(run)), *run.notes]
    return replace(run, scores=None, score_kind=None, notes=notes)


def bought_note(batch: Batch) -> str:
    labels = batch.labels
    rest = {"cached": labels.cached, "still missing": labels.pending + labels.failed}
    rest["not needed"] = labels.skipped if batch.status == "done" else 0
    note = f"Bought {counted(labels.judged, 'label')} ({dollars(batch.cost_usd)})"
    note += "".join(f"; {number:,} {what}" for what, number in rest.items() if number) + "."
    if batch.status != "done":
        cause = batch.reason or f"{batch.labels.failed:,} labels failed."
        note += f" Batch {batch.id} is {status_of(batch)}: {cause}"
    return note
