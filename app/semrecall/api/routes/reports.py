import asyncio
from typing import Annotated

from fastapi import Query, Request, Response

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
from semrecall.core.compare.results import Comparison
from semrecall.core.recall.results import Metrics
from semrecall.schemas.batches import Batch, BatchEstimate
from semrecall.schemas.metrics import (
    BoughtMetrics,
    CompareRequest,
    DatasetAgreement,
    DatasetCompareRequest,
    DatasetComparison,
    DatasetMetrics,
    DatasetMetricsRequest,
    MetricsRequest,
    RunHits,
    RunRequest,
    RunSummary,
)
from semrecall.schemas.pages import ReportChoice, ReportFile
from semrecall.schemas.values import Page, Text
from semrecall.services import reports
from semrecall.services.batches import judge_missing
from semrecall.services.datasets import runs
from semrecall.web.rendering import report_html

router = new_router("/v1", "reports")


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
    responses={202: {"model": Batch, "description": "`judge_missing` is still buying labels."}},
)
async def dataset_metrics(
    service: Service,
    request: Request,
    response: Response,
    name: DatasetName,
    body: Annotated[DatasetMetricsRequest, examples.body(examples.DATASET_METRICS)],
    wait: Wait = 0,
) -> Response | Batch:
    """Recall, Semantic Recall and Tolerant Recall of a run, against the dataset's candidates."""
    if not body.judge_missing:
        return LongReply(await reports.dataset_metrics(service, name, body))
    check_access(request, writes=not body.dry_run)
    reply = await judge_missing.judge_missing(service, name, body, wait)
    if not isinstance(reply, Batch):
        return LongReply(reply)
    response.status_code = 202
    response.headers["Location"] = request.url_for("get_batch", batch_id=reply.id).path
    return reply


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
    """Keep a run, to ask for its metrics by name."""
    return await runs.save_run(service, name, run, body)


@router.post("/datasets/{name}/compare", response_model=DatasetComparison, openapi_extra=READ_ONLY)
async def dataset_comparison(
    service: Service,
    name: DatasetName,
    body: Annotated[DatasetCompareRequest, examples.body(examples.DATASET_COMPARE)],
) -> Response:
    """How a run's recalls differ from a baseline's, and which queries got worse."""
    return LongReply(await reports.dataset_comparison(service, name, body))


@router.post("/compare", response_model=Comparison, openapi_extra=READ_ONLY)
async def comparison(body: Annotated[CompareRequest, examples.body(examples.COMPARE)]) -> Response:
    """The same comparison without a dataset."""
    return LongReply(await asyncio.to_thread(reports.plain_comparison, body))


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
    return ReportFile(await report_html(service, name, choice))
