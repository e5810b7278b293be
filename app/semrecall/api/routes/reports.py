import asyncio
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic_core import to_json

from semrecall.api import examples
from semrecall.api.examples import DatasetName, RunName
from semrecall.api.replies import LongReply
from semrecall.api.routing import (
    READ_ONLY,
    AtRevision,
    PageWanted,
    Service,
    Wait,
    check_access,
    new_router,
)
from semrecall.core.compare.results import Comparison, Comparisons, Measures
from semrecall.core.recall.results import Metrics
from semrecall.core.result import Result
from semrecall.render.markdown import to_markdown
from semrecall.schemas.batches import Batch, BatchEstimate
from semrecall.schemas.metrics import (
    BoughtMetrics,
    CompareRequest,
    DatasetAgreement,
    DatasetCompareRequest,
    DatasetComparison,
    DatasetEvaluateRequest,
    DatasetMeasures,
    DatasetMetrics,
    DatasetMetricsRequest,
    EvaluateRequest,
    MetricsRequest,
    RunHits,
    RunRequest,
    RunSummary,
)
from semrecall.schemas.pages import ReportChoice, ReportFile
from semrecall.schemas.runs import (
    History,
    HistoryRequest,
    HitTexts,
    HitTextsRequest,
    PickRequest,
    RunPicks,
)
from semrecall.schemas.values import Page, Text
from semrecall.services import comparing, reports
from semrecall.services.batches import hit_intake, judge_missing, judge_runs
from semrecall.services.context import Context
from semrecall.services.datasets import history, picking, runs

router = new_router("/v1", "reports")

Format = Annotated[
    Literal["json", "markdown"], Query(description="Markdown is for a pull request's comment.")
]
_STILL_BUYING: dict[int | str, dict[str, Any]] = {
    202: {"model": Batch, "description": "`judge_missing` is still buying labels."}
}


def _reply(request: Request, found: object, format: str = "json", alone: bool = False) -> Response:
    """`alone` is for a comparison of `run`, whose reply is no list."""
    if isinstance(found, Batch):
        headers = {"Location": f"{request.base_url.path}v1/batches/{found.id}"}
        return Response(to_json(found), 202, headers, "application/json")
    if format == "markdown" and isinstance(found, Result):
        return Response(to_markdown(found) + "\n", media_type="text/markdown")
    if isinstance(found, Comparisons):
        return LongReply(found[0] if alone else Page(list(found), None))
    return LongReply(found)


async def _on_dataset(
    service: Context, request: Request, name: str, body: comparing.Request, wait: float
) -> object:
    if not body.judge_missing:
        return await comparing.on_dataset(service, name, body)
    check_access(request, writes=not body.dry_run)
    return await judge_runs.judge_and_score(service, name, body, wait)


@router.get("/datasets/{name}/agreement", response_model=DatasetAgreement)
async def get_agreement(
    service: Service,
    name: DatasetName,
    group_by: Annotated[Text | None, Query(description="A query tag.")] = None,
    revision: AtRevision = None,
) -> Response:
    """How far the judges, and the imported sources, agree."""
    return LongReply(await reports.dataset_agreement(service, name, revision, group_by))


@router.post(
    "/datasets/{name}/metrics",
    response_model=BoughtMetrics | DatasetMetrics | BatchEstimate | Batch,
    openapi_extra=READ_ONLY,
    responses=_STILL_BUYING,
)
async def dataset_metrics(
    service: Service,
    request: Request,
    name: DatasetName,
    body: Annotated[DatasetMetricsRequest, examples.body(examples.DATASET_METRICS)],
    wait: Wait = 0,
) -> Response:
    """Recall, Semantic Recall and Tolerant Recall of a run, against the dataset's candidates."""
    if not body.judge_missing:
        return LongReply(await reports.dataset_metrics(service, name, body))
    check_access(request, writes=not body.dry_run)
    return _reply(request, await judge_missing.judge_missing(service, name, body, wait))


@router.post("/metrics", response_model=Metrics, openapi_extra=READ_ONLY)
async def metrics(body: Annotated[MetricsRequest, examples.body(examples.METRICS)]) -> Response:
    """The three recalls without a dataset."""
    return LongReply(await asyncio.to_thread(reports.plain_metrics, body))


@router.put("/datasets/{name}/runs/{run}")
async def put_run(
    service: Service,
    name: DatasetName,
    run: RunName,
    body: Annotated[RunRequest, examples.body(examples.RUN)],
) -> RunSummary:
    """Keep a run as the name's next version, to ask for its metrics by name."""
    return await runs.save_run(service, name, run, body)


@router.post(
    "/datasets/{name}/compare",
    response_model=DatasetComparison | Page[DatasetComparison] | BatchEstimate,
    openapi_extra=READ_ONLY,
    responses=_STILL_BUYING,
)
async def dataset_comparison(
    service: Service,
    request: Request,
    name: DatasetName,
    body: Annotated[DatasetCompareRequest, examples.body(examples.DATASET_COMPARE)],
    wait: Wait = 0,
    format: Format = "json",
) -> Response:
    """How runs differ from a baseline on any measures, and which queries got worse."""
    found = await _on_dataset(service, request, name, body, wait)
    return _reply(request, found, format, body.runs is None)


@router.post("/datasets/{name}/hits")
async def post_hit_texts(
    service: Service,
    name: DatasetName,
    body: Annotated[HitTextsRequest, examples.body({"queries": examples.BATCH["queries"]})],
) -> HitTexts:
    """Keep the texts of hits that are not among a dataset's exact results, for `judge_missing`."""
    return await hit_intake.add_hit_texts(service, name, body)


@router.post("/compare", response_model=Comparison | Page[Comparison], openapi_extra=READ_ONLY)
async def comparison(
    request: Request,
    body: Annotated[CompareRequest, examples.body(examples.COMPARE)],
    format: Format = "json",
) -> Response:
    """The same comparison without a dataset."""
    found = await asyncio.to_thread(comparing.plain_comparison, body)
    return _reply(request, found, format, body.runs is None)


@router.post(
    "/datasets/{name}/evaluate",
    response_model=DatasetMeasures | BatchEstimate,
    openapi_extra=READ_ONLY,
    responses=_STILL_BUYING,
)
async def dataset_measures(
    service: Service,
    request: Request,
    name: DatasetName,
    body: Annotated[DatasetEvaluateRequest, examples.body(examples.DATASET_EVALUATE)],
    wait: Wait = 0,
) -> Response:
    """A run's classic measures, such as nDCG@10, with the dataset's grades as the qrels."""
    return _reply(request, await _on_dataset(service, request, name, body, wait))


@router.post("/evaluate", response_model=Measures, openapi_extra=READ_ONLY)
async def measures(body: Annotated[EvaluateRequest, examples.body(examples.EVALUATE)]) -> Response:
    """The classic measures without a dataset."""
    return LongReply(await asyncio.to_thread(comparing.plain_measures, body))


@router.post("/datasets/{name}/pick", response_model=RunPicks, openapi_extra=READ_ONLY)
async def pick_run(
    service: Service,
    name: DatasetName,
    body: Annotated[PickRequest, examples.body({"target": 0.95, "cost": "latency_ms"})],
) -> Response:
    """The cheapest stored run that meets a target, and how every other one does.

    To try it here, first store a run with the example of `PUT` above.
    """
    return LongReply(await picking.pick(service, name, body))


@router.post("/datasets/{name}/history", response_model=History, openapi_extra=READ_ONLY)
async def run_history(
    service: Service,
    name: DatasetName,
    body: Annotated[HistoryRequest, examples.body({"measures": ["recall", "nDCG@10"]})],
) -> Response:
    """Each version of the stored runs, with its figures."""
    return LongReply(await history.history(service, name, body))


@router.get("/datasets/{name}/runs")
async def list_runs(service: Service, name: DatasetName, paging: PageWanted) -> Page[RunSummary]:
    return await runs.list_runs(service, name, paging)


@router.get("/datasets/{name}/runs/{run}", response_model=RunHits)
async def get_run(service: Service, name: DatasetName, run: RunName) -> Response:
    """A stored run with its hits."""
    return LongReply(await runs.get_run(service, name, run))


@router.delete("/datasets/{name}/runs/{run}")
async def delete_run(service: Service, name: DatasetName, run: RunName) -> RunSummary:
    return await runs.delete_run(service, name, run)


@router.get("/datasets/{name}/report")
async def get_report(
    service: Service, name: DatasetName, choice: Annotated[ReportChoice, Query()]
) -> ReportFile:
    """Recalls and agreement as one HTML file. Without `/v1`, the reply is the file itself."""
    from semrecall.web.rendering import report_html

    return ReportFile(await report_html(service, name, choice))
