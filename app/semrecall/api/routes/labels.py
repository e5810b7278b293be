from typing import Annotated

from fastapi import Query, Response

from semrecall.api import examples
from semrecall.api.examples import DatasetName
from semrecall.api.replies import LongReply
from semrecall.api.routing import (
    READ_ONLY,
    AtRevision,
    Details,
    PageWanted,
    Service,
    Wait,
    new_router,
)
from semrecall.schemas.batches import BatchRequest
from semrecall.schemas.labels import (
    ImportReport,
    ImportRequest,
    JudgeReply,
    JudgeRequest,
    LabelFilter,
    LabelledCandidate,
    QueryGrades,
    SemanticNeighbors,
    UnmatchedLabels,
    VerdictPage,
)
from semrecall.schemas.values import Page, Text
from semrecall.services.batches import judge_now, lookup
from semrecall.services.labels import importing, listing

router = new_router("/v1", "labels")


@router.post(
    "/judge",
    responses={202: {"model": JudgeReply, "description": "Some labels are still pending."}},
)
async def judge(
    service: Service,
    response: Response,
    body: Annotated[JudgeRequest, examples.body(examples.JUDGE)],
    wait: Wait = 300,
    details: Details = False,
) -> JudgeReply:
    """Judge one query's candidates now, ahead of queued batches."""
    reply = await judge_now.judge(service, body, wait, details)
    response.status_code = 200 if reply.batch.ended else 202
    return reply


@router.post(
    "/labels/lookup", response_model=VerdictPage[LabelledCandidate], openapi_extra=READ_ONLY
)
async def look_up_labels(
    service: Service,
    body: Annotated[BatchRequest, examples.body(examples.BATCH)],
    details: Details = False,
) -> Response:
    """The stored labels for a batch's body, in one page. Calls no judge and stores nothing."""
    found = await lookup.look_up(service, body, details)
    body.queries.clear()  # not held in memory while we send
    return LongReply(found)


@router.post("/datasets/{name}/labels")
async def import_labels(
    service: Service,
    name: DatasetName,
    body: Annotated[ImportRequest, examples.body(examples.IMPORT)],
) -> ImportReport:
    """Add labels from people or another tool."""
    return await importing.import_labels(service, name, body)


@router.get("/datasets/{name}/labels")
async def list_labels(
    service: Service,
    name: DatasetName,
    paging: PageWanted,
    query: Annotated[Text | None, Query(description="A query id.")] = None,
    judge: Annotated[Text | None, Query(description="A judge or an imported source.")] = None,
    disputed: bool | None = None,
    failed: bool | None = None,
    details: Details = False,
    revision: AtRevision = None,
) -> VerdictPage[LabelledCandidate]:
    """Each candidate with its verdict and every rater's answer."""
    wanted = LabelFilter(query, judge, disputed, failed)
    return await listing.list_labels(service, name, wanted, details, revision, paging)


@router.get("/datasets/{name}/grades", response_model=VerdictPage[QueryGrades])
async def list_grades(
    service: Service, name: DatasetName, paging: PageWanted, revision: AtRevision = None
) -> Response:
    """Only the grades, as lists for each query: the fast way to read a whole dataset."""
    return LongReply(await listing.list_grades(service, name, revision, paging))


@router.get("/datasets/{name}/unmatched", response_model=Page[UnmatchedLabels])
async def list_unmatched(
    service: Service, name: DatasetName, revision: AtRevision = None
) -> Response:
    """The imported labels whose pair is no candidate, in one page."""
    return LongReply(await listing.list_unmatched(service, name, revision))


@router.get("/datasets/{name}/semantic-neighbors", response_model=VerdictPage[SemanticNeighbors])
async def list_semantic_neighbors(
    service: Service,
    name: DatasetName,
    paging: PageWanted,
    k: Annotated[int | None, Query(ge=1, lt=2**31, description="By default all.")] = None,
    revision: AtRevision = None,
) -> Response:
    """For each query, the relevant ones among its top k candidates."""
    return LongReply(await listing.list_neighbors(service, name, k, revision, paging))
