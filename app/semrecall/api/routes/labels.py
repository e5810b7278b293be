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
from semrecall.schemas.datasets import DatasetSummary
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
from semrecall.services import removal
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
    """Judge one query's candidates now, ahead of all batches.

    No dataset is made, but the labels go into the cache. The reply is a 202 if some labels are
    still pending after `wait` seconds. The verdicts are by majority.
    """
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
    """Look up the labels that are already stored for a batch's pairs.

    It takes a batch's body, and answers in one page. It calls no judge and stores nothing.
    """
    found = await lookup.look_up(service, body, details)
    body.queries.clear()  # not held in memory while we send
    return LongReply(found)


@router.post("/datasets/{name}/labels")
async def import_labels(
    service: Service,
    name: DatasetName,
    body: Annotated[ImportRequest, examples.body(examples.IMPORT)],
) -> ImportReport:
    """Add labels from people or from another tool.

    Importing a pair again replaces that source's grade. A label for a document that is not a
    candidate is kept as `unmatched`, and counts once it becomes one. A label is left out, as
    `lapsed`, while its query or passage has a different text than when it was labelled.
    """
    return await importing.import_labels(service, name, body)


@router.get("/datasets/{name}/labels")
async def list_labels(
    service: Service,
    name: DatasetName,
    paging: PageWanted,
    query: Annotated[
        Text | None, Query(description="List only the candidates of the query with this id.")
    ] = None,
    judge: Annotated[
        Text | None, Query(description="Show only the labels of this judge or imported source.")
    ] = None,
    disputed: Annotated[
        bool | None, Query(description="Filter by whether the votes on a candidate are split.")
    ] = None,
    failed: Annotated[
        bool | None, Query(description="Filter by whether a candidate has a failed label.")
    ] = None,
    details: Details = False,
    revision: AtRevision = None,
) -> VerdictPage[LabelledCandidate]:
    """List each candidate with its verdict and the labels behind it."""
    wanted = LabelFilter(query, judge, disputed, failed)
    return await listing.list_labels(service, name, wanted, details, revision, paging)


@router.get("/datasets/{name}/grades", response_model=VerdictPage[QueryGrades])
async def list_grades(
    service: Service, name: DatasetName, paging: PageWanted, revision: AtRevision = None
) -> Response:
    """List only the grades, which is the fastest way to read a whole dataset."""
    return LongReply(await listing.list_grades(service, name, revision, paging))


@router.get("/datasets/{name}/unmatched", response_model=Page[UnmatchedLabels])
async def list_unmatched(
    service: Service, name: DatasetName, revision: AtRevision = None
) -> Response:
    """List the imported labels whose document is not a candidate."""
    return LongReply(await listing.list_unmatched(service, name, revision))


@router.get("/datasets/{name}/semantic-neighbors", response_model=VerdictPage[SemanticNeighbors])
async def list_semantic_neighbors(
    service: Service,
    name: DatasetName,
    paging: PageWanted,
    k: Annotated[
        int | None,
        Query(
            ge=1,
            lt=2**31,
            description="Look only at each query's top k candidates. By default all.",
        ),
    ] = None,
    revision: AtRevision = None,
) -> Response:
    """List each query's semantic neighbors: the relevant ones of its top k."""
    return LongReply(await listing.list_neighbors(service, name, k, revision, paging))


@router.delete("/datasets/{name}/sources/{source}")
async def delete_source(
    service: Service, name: DatasetName, source: examples.SourceName
) -> DatasetSummary:
    """Delete all the labels that were imported under one name, for good."""
    return await removal.delete_source(service, name, source)
