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
    Literal["json", "markdown"],
    Query(
        description="`markdown` gives the verdict and the table, as for a comment on a pull "
        "request."
    ),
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
    group_by: Annotated[
        Text | None, Query(description="Also give the figures for each value of this query tag.")
    ] = None,
    revision: AtRevision = None,
) -> Response:
    """See how well a dataset's judges and people agree."""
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
    """Score a run by recall, Semantic Recall and Tolerant Recall.

    The dataset's candidates are the truth. With `judge_missing`, the reply is a 202 with the batch
    if the labels are not in after `wait` seconds. Send the same request again to go on waiting for
    that batch.
    """
    if not body.judge_missing:
        return LongReply(await reports.dataset_metrics(service, name, body))
    check_access(request, writes=not body.dry_run)
    return _reply(request, await judge_missing.judge_missing(service, name, body, wait))


@router.post("/metrics", response_model=Metrics, openapi_extra=READ_ONLY)
async def metrics(body: Annotated[MetricsRequest, examples.body(examples.METRICS)]) -> Response:
    """Score a run by the three recalls, from a truth and labels in the request."""
    return LongReply(await asyncio.to_thread(reports.plain_metrics, body))


@router.put("/datasets/{name}/runs/{run}")
async def put_run(
    service: Service,
    name: DatasetName,
    run: RunName,
    body: Annotated[RunRequest, examples.body(examples.RUN)],
) -> RunSummary:
    """Store a run in a dataset.

    If the name is taken, the run becomes its next version, unless nothing differs from the latest.
    Other requests can then name it: `NAME` is the latest version, `NAME@2` is version 2, and
    `NAME@-1` is the one before the latest.
    """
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
    """Say whether runs are better or worse than a baseline, on a dataset's labels.

    With `judge_missing`, the reply is a 202 with the batch if the labels are not in after `wait`
    seconds. The dataset must already have the texts of the hits:

    - For a pool, post them as a batch with `"pool": true` and `"strategy": "on_demand"`. Then send
      that batch's `revision` as `pool_revision`, and the queries' ids as `only_queries`.
    - For a dataset of exact results, post them to `/v1/datasets/{name}/hits`. Then send the reply's
      `pool_revision`.
    """
    found = await _on_dataset(service, request, name, body, wait)
    return _reply(request, found, format, body.runs is None)


@router.post("/datasets/{name}/hits")
async def post_hit_texts(
    service: Service,
    name: DatasetName,
    body: Annotated[HitTextsRequest, examples.body({"queries": examples.BATCH["queries"]})],
) -> HitTexts:
    """Store the texts of hits that are not among a dataset's exact results.

    `judge_missing` needs them to label those hits. The exact results stay as they are.
    """
    return await hit_intake.add_hit_texts(service, name, body)


@router.post("/compare", response_model=Comparison | Page[Comparison], openapi_extra=READ_ONLY)
async def comparison(
    request: Request,
    body: Annotated[CompareRequest, examples.body(examples.COMPARE)],
    format: Format = "json",
) -> Response:
    """Compare runs with a baseline, from labels in the request."""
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
    """Score a run by nDCG and other classic measures, on a dataset's labels.

    `judge_missing` works as in `POST /v1/datasets/{name}/compare`.
    """
    return _reply(request, await _on_dataset(service, request, name, body, wait))


@router.post("/evaluate", response_model=Measures, openapi_extra=READ_ONLY)
async def measures(body: Annotated[EvaluateRequest, examples.body(examples.EVALUATE)]) -> Response:
    """Score a run by nDCG and other classic measures, from labels in the request."""
    return LongReply(await asyncio.to_thread(comparing.plain_measures, body))


@router.post("/datasets/{name}/pick", response_model=RunPicks, openapi_extra=READ_ONLY)
async def pick_run(
    service: Service,
    name: DatasetName,
    body: Annotated[PickRequest, examples.body({"target": 0.95, "cost": "latency_ms"})],
) -> Response:
    """Find the cheapest stored run that meets a target.

    A run meets it if its mean is at least two standard errors above it. This buys no labels. To try
    it here, first store a run with the example of `PUT` above.
    """
    return LongReply(await picking.pick(service, name, body))


@router.post("/datasets/{name}/history", response_model=History, openapi_extra=READ_ONLY)
async def run_history(
    service: Service,
    name: DatasetName,
    body: Annotated[HistoryRequest, examples.body({"measures": ["recall", "nDCG@10"]})],
) -> Response:
    """See how each version of the stored runs scores with today's labels."""
    return LongReply(await history.history(service, name, body))


@router.get("/datasets/{name}/runs")
async def list_runs(service: Service, name: DatasetName, paging: PageWanted) -> Page[RunSummary]:
    """List a dataset's stored runs."""
    return await runs.list_runs(service, name, paging)


@router.get("/datasets/{name}/runs/{run}", response_model=RunHits)
async def get_run(service: Service, name: DatasetName, run: RunName) -> Response:
    """Get a stored run with its hits."""
    return LongReply(await runs.get_run(service, name, run))


@router.delete("/datasets/{name}/runs/{run}")
async def delete_run(service: Service, name: DatasetName, run: RunName) -> RunSummary:
    """Delete a stored run, with all its versions."""
    return await runs.delete_run(service, name, run)


@router.get("/datasets/{name}/report")
async def get_report(
    service: Service, name: DatasetName, choice: Annotated[ReportChoice, Query()]
) -> ReportFile:
    """Get a report on a dataset as one HTML file.

    This route wraps the file in JSON. Without `/v1` in the path, the reply is the file itself.
    """
    from semrecall.web.rendering import report_html

    return ReportFile(await report_html(service, name, choice))
