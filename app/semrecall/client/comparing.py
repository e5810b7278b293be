"""`compare` and `evaluate` on a dataset, and pooling the runs whose hits are to be judged."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypedDict
from uuid import uuid4

from semrecall import formats
from semrecall.client.batches import Batches
from semrecall.client.parts import Batch, Item, body_of
from semrecall.client.scoring import (
    RunOptions,
    ScoringOptions,
    ScoringRequest,
    bought_note,
    is_stored,
    or_a_file,
)
from semrecall.client.upload import BatchOptions, Upload, prepare
from semrecall.client.wire import dataset_path, given, parse
from semrecall.core.compare.comparison import WITHOUT_TRUTH
from semrecall.core.compare.measure_names import (
    DEFAULT_MEASURES,
    classic_among,
    depth_to_judge,
    measure_names,
)
from semrecall.core.compare.measures import NO_GRADES, hits_that_count
from semrecall.core.compare.results import Comparisons
from semrecall.core.data.columns import for_queries
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.values import blaming
from semrecall.core.errors import InvalidInputError, NotFoundError
from semrecall.inputs.runs import RunLike, to_run
from semrecall.inputs.values import QueryIds, by_query, is_path
from semrecall.inputs.weights import to_weights
from semrecall.render.batches import why_missing
from semrecall.schemas.batches import BatchEstimate
from semrecall.schemas.datasets import DatasetSummary
from semrecall.schemas.metrics import NO_TEXT, DatasetComparison, DatasetMeasures


class NothingJudgedError(InvalidInputError):
    """There is no figure, because the `batch` of `judge_missing` got no label."""

    code = NO_GRADES
    batch: Batch


class PoolingOptions(TypedDict, total=False):
    source: str | None
    relevant_from: float | None
    drop_self_hits: bool
    judge_missing: bool
    queries: object
    corpus: object
    columns: Mapping[str, str] | None
    depth: int | None
    rubric: str | Mapping[str, Any] | None
    max_cost_usd: float | None
    max_calls: int | None


class EvaluateOptions(PoolingOptions, RunOptions, total=False):
    pass


class CompareOptions(PoolingOptions, ScoringOptions, total=False):
    measures: str | Iterable[object] | None
    group_by: str | None
    all_worse: bool


@dataclass(frozen=True)
class Scorer:
    """Scores runs on a dataset, and first buys their labels if asked to."""

    batches: Batches
    judges: list[str] | None
    read_stored: Callable[[str, str], Awaitable[Run]]

    async def compare(
        self, dataset: str | None, runs: list[tuple[str, RunLike]], options: CompareOptions
    ) -> Comparisons[DatasetComparison]:
        """The baseline comes first."""
        request, reply, batch = await self._ask("compare", dataset, runs, given(options))
        results = Comparisons[DatasetComparison]()
        for number, item in enumerate(reply["items"], 1):
            result = parse(DatasetComparison, item)
            request.add_notes(result.notes, ["0", str(number)])
            result.notes.extend([bought_note(batch)] if batch else [])
            bought = batch or result.batch
            is_open = any(one.outcome == "undecided" for one in result.all_measures().values())
            if is_open and bought and (cause := why_missing(bought)):
                result = replace(result, verdict=f"{result.verdict} {cause}")
            results.append(replace(result, batch=bought))
        return results

    async def evaluate(
        self, dataset: str | None, run: RunLike, measures: Any, options: EvaluateOptions
    ) -> DatasetMeasures:
        body = given({**options, "measures": measures})
        request, reply, batch = await self._ask("evaluate", dataset, [("run", run)], body)
        result = parse(DatasetMeasures, reply)
        request.add_notes(result.notes)
        result.notes.extend([bought_note(batch)] if batch else [])
        return replace(result, batch=batch or result.batch)

    async def estimate(
        self, route: str, name: str | None, runs: list[tuple[str, RunLike]], options: CompareOptions
    ) -> BatchEstimate:
        body = given({**options, "judge_missing": True})
        found = await self._request(route, name, runs, body, dry_run=True)
        if isinstance(found, Upload):
            return await self.batches.estimate(found)
        with _advising_texts():
            await found.check_rows()
            return await found.estimate_missing(route)

    async def _ask(
        self, route: str, name: str | None, runs: list[tuple[str, RunLike]], body: dict[str, Any]
    ) -> tuple[ScoringRequest, Any, Batch | None]:
        buying, request = body.get("judge_missing"), await self._request(route, name, runs, body)
        assert isinstance(request, ScoringRequest)
        try:
            with _advising_texts():
                await request.check_rows()
                reply, batch = await request.buy(self.batches, route) if buying else (None, None)
        except InvalidInputError:
            if name is None:
                await request.wire.send("DELETE", dataset_path(request.dataset), repeatable=False)
            raise
        try:
            return request, reply or await request.post(route), batch
        except InvalidInputError as error:
            if not (error.code == NO_GRADES and batch and (cause := why_missing(batch))):
                raise
            failure = NothingJudgedError(f"batch {batch.id} got no label. {cause}")
            failure.batch = batch
            raise failure from None

    async def _request(
        self,
        route: str,
        name: str | None,
        runs: list[tuple[str, RunLike]],
        body: dict[str, Any],
        dry_run: bool = False,
    ) -> ScoringRequest | Upload:
        """First stores the hits' texts. For a dry run on a pool it only gathers them."""
        buying = body.pop("judge_missing", False)
        texts: dict[str, Any] = {
            key: body.pop(key) for key in ("queries", "corpus", "columns") if key in body
        }
        rubric, wire = body.pop("rubric", None), self.batches.connection.wire
        has_texts = "corpus" in texts
        if not buying and has_texts:
            raise InvalidInputError("`corpus` needs `judge_missing`")
        if "measures" in body:
            body["measures"] = measure_names(body["measures"])
        if "weights" in body:
            body["weights"] = await asyncio.to_thread(
                to_weights, body["weights"], body.get("query_ids")
            )
        summary = await self._find(name, must_exist=not has_texts)
        if buying and summary:
            self._check_panel(summary, rubric)
        is_exact = bool(summary and not summary.pool)
        default = DEFAULT_MEASURES if route == "evaluate" else () if is_exact else WITHOUT_TRUTH
        classic = classic_among(measures := list(body.get("measures", default)))
        if not summary and classic != measures:
            raise InvalidInputError(
                "the recalls need the exact search's results. Store those in a dataset first, or "
                "name only classic measures, such as nDCG@10"
            )
        read = await asyncio.to_thread(_read, runs, body, summary.score_kind if summary else None)
        # Rows without names are the queries "0", "1", ... whatever ids a file gives them.
        are_rows = any(isinstance(run, Run) and run.numbered for run in read)
        if "queries" in texts and not (is_exact or are_rows):
            body["only_queries"] = await asyncio.to_thread(
                query_ids_of, texts["queries"], body.get("query_ids"), texts.get("columns")
            )
        if has_texts and classic:
            tops = await self._tops(summary, read, depth_to_judge(classic, body.get("depth")), body)
            upload = await asyncio.to_thread(self._pool, name, summary, tops, texts, body, rubric)
            # The request that buys would refuse such a cap only once the hits are stored.
            if "max_cost_usd" in body and "max_calls" not in body and not dry_run:
                settings = upload.settings | {"pool": not is_exact}
                await self.batches.check(replace(upload, settings=settings))
            if summary and is_exact:
                body["pool_revision"] = await self._keep_hits(summary.name, upload) or None
            elif dry_run:
                return upload
            else:
                upload.settings["strategy"] = "on_demand"
                stored = (await self.batches.submit(upload, uuid4().hex))[-1]
                name, body["pool_revision"] = stored.dataset, stored.revision
        assert name
        body |= {"query_ids": None, "doc_ids": None}
        roles = ["run"] if route == "evaluate" else map(str, range(len(runs)))
        request = await ScoringRequest.of(
            wire, name, dict(zip(roles, read, strict=True)), body, is_exact and route == "compare"
        )
        if route == "compare":
            sent = [(label, request.body.pop(str(at))) for at, (label, _) in enumerate(runs)]
            request.body.update(baseline_name=sent[0][0], baseline=sent[0][1], runs=dict(sent[1:]))
        return request

    async def _keep_hits(self, name: str, upload: Upload) -> int:
        from semrecall.schemas.runs import HitTexts

        connection, path = self.batches.connection, dataset_path(name, "hits")

        async def send(part: Sequence[Item], _: object) -> HitTexts:
            return await connection.wire.ask(HitTexts, "POST", path, body_of({}, "queries", part))

        return (await connection.splitter.send(upload.items(), send))[-1].pool_revision

    async def _find(self, name: str | None, must_exist: bool) -> DatasetSummary | None:
        if name is None and must_exist:
            raise InvalidInputError(
                "name a dataset, or give `queries` and `corpus` with `judge_missing` to make one"
            )
        with suppress(*(() if must_exist else [NotFoundError])):
            if name is not None:
                wire = self.batches.connection.wire
                return await wire.ask(DatasetSummary, "GET", dataset_path(name))
        return None

    def _check_panel(self, summary: DatasetSummary, rubric: object) -> None:
        check_panel(summary, self.judges)
        if rubric not in (None, summary.rubric.name):
            raise InvalidInputError(
                f"dataset {summary.name!r} has the rubric {summary.rubric.name!r}. Leave `rubric` "
                f"out, or use another dataset"
            )

    async def _tops(
        self,
        summary: DatasetSummary | None,
        runs: list[Run | str],
        depth: int,
        body: dict[str, Any],
    ) -> list[Run]:
        tops = []
        for run in runs:
            if isinstance(run, str):
                if not summary:
                    raise NotFoundError(
                        f"there is no file {run!r}, and no stored run either, as the dataset does "
                        f"not exist yet. Store that run first"
                    )
                with or_a_file():
                    run = await self.read_stored(summary.name, run)
            hits = await asyncio.to_thread(hits_that_count, run, body.get("drop_self_hits", False))
            tops.append(replace(hits.top(depth), notes=[]))
        return tops

    def _pool(
        self,
        name: str | None,
        summary: DatasetSummary | None,
        tops: list[Run],
        texts: dict[str, Any],
        body: Mapping[str, Any],
        rubric: Any,
    ) -> Upload:
        """The runs' hits with their texts."""
        from semrecall.inputs.texts import with_texts

        options: BatchOptions = {"dataset": name, "pool": True}
        options |= {"max_cost_usd": body.get("max_cost_usd"), "max_calls": body.get("max_calls")}
        if summary is None:
            options |= {"judges": self.judges, "rubric": rubric}
        else:
            options["judged_fields"] = summary.judged_fields
        # The server refuses a hit whose text it lacks too, and says which queries it leaves out.
        joined = with_texts(
            tops,
            query_ids=body.get("query_ids"),
            skip_dangling=True,
            fields=options.get("judged_fields") or (),
            **texts,
        )
        warn = self.batches.connection.warn
        return prepare(replace(joined, settings={}, notes=[]), None, None, options, warn)


@contextmanager
def _advising_texts() -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        if error.code == NO_TEXT:
            cause = str(error).rpartition(". ")[0]
            error.args = (f"{cause}. Give `queries`, and a `corpus` that has every hit",)
        raise


def _read(
    runs: list[tuple[str, RunLike]], body: Mapping[str, Any], kind: ScoreKind | None
) -> list[Run | str]:
    """A stored run stays its name."""
    stated, rows = body.get("score_kind"), (body.get("query_ids"), body.get("doc_ids"))
    return [
        str(run) if is_stored(run) else to_run(run, name, stated, *rows, fallback_kind=kind)
        for name, run in runs
    ]


def query_ids_of(queries: object, rows: QueryIds, columns: Mapping[str, str] | None) -> list[str]:
    with blaming("queries"):
        if is_path(queries):
            return list(formats.read_queries(str(queries), columns=for_queries(columns or {})))
        return list(by_query(queries, rows))


def check_panel(summary: DatasetSummary, judges: list[str] | None) -> None:
    if judges and set(judges) != set(summary.judges):
        raise InvalidInputError(
            f"`judge_missing` asks the dataset's panel, which is "
            f"{', '.join(summary.judges) or 'empty'}; set another with "
            f"`Client.change_dataset(panel=...)`"
        )
