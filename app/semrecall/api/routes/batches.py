from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, Header, Path, Query, Request, Response
from fastapi.responses import JSONResponse

from semrecall.api import examples
from semrecall.api.routing import PageWanted, Service, Wait, new_router
from semrecall.schemas.batches import Batch, BatchEstimate, BatchRequest, ResumeRequest
from semrecall.schemas.metrics import DatasetAgreement
from semrecall.schemas.values import Name, Page
from semrecall.services.batches import finishing, progress, stopping
from semrecall.services.batches.estimate import check, estimate
from semrecall.services.batches.submit import submit

router = new_router("/v1/batches", "batches")


async def _batch_id(
    service: Service,
    batch_id: Annotated[
        str, Path(description="The batch's id, or at least its first four characters.")
    ],
) -> UUID:
    return await progress.find_batch(service, batch_id)


BatchId = Annotated[UUID, Depends(_batch_id)]


@router.post(
    "",
    status_code=202,
    responses={
        200: {
            "model": Batch | BatchEstimate,
            "description": "The batch ended within `wait`, or this was a dry run.",
        }
    },
)
async def post_batch(
    service: Service,
    request: Request,
    response: Response,
    body: Annotated[BatchRequest, examples.body(examples.BATCH)],
    wait: Wait = 0,
    idempotency_key: Annotated[
        str | None,
        Header(
            max_length=255,
            description="Makes a retry safe. The same key and body return the first batch; the "
            "same key with another body is a 409.",
        ),
    ] = None,
) -> Batch | BatchEstimate:
    """Store queries and their candidates, and have the judges label them.

    Only `queries` is required. To get recalls, the candidates must be the top k of an exact search,
    best first. Only the labels that are not in the cache are bought.

    The reply is a 202 with the batch, or a 200 if the batch ends within `wait` seconds. A batch
    whose rubric, score kind or judge's settings differ from the dataset's gets a 409; change the
    dataset first with `PATCH /v1/datasets/{name}`.
    """
    if body.dry_run:
        response.status_code = 200
        return await estimate(service, body)
    batch_id = await submit(service, body, idempotency_key or None)
    body.queries.clear()  # not held in memory while we wait
    batch = await progress.get_batch(service, batch_id, wait)
    response.status_code = 200 if wait and batch.ended else 202
    response.headers["Location"] = f"{request.url.path}/{batch_id}"
    return batch


@router.post("/check")
async def check_batch(
    service: Service, body: Annotated[BatchRequest, examples.body(examples.BATCH)]
) -> dict[str, bool]:
    """Check a batch for errors, and store nothing.

    It is quicker than a dry run. Use it on the later parts of a large input before you post the
    first.
    """
    await check(service, body)
    return {"valid": True}


@router.get("")
async def list_batches(
    service: Service,
    paging: PageWanted,
    dataset: Annotated[Name | None, Query(description="List only this dataset's batches.")] = None,
) -> Page[Batch]:
    """List the batches, the latest first."""
    return await progress.list_batches(service, dataset, paging)


@router.get("/{batch_id}")
async def get_batch(service: Service, batch_id: BatchId, wait: Wait = 0) -> Batch:
    """Get a batch's progress and cost.

    With `wait`, the reply comes once the batch has ended, or has paused and needs you.
    """
    return await progress.get_batch(service, batch_id, wait)


@router.get("/{batch_id}/agreement", response_model=DatasetAgreement)
async def get_batch_agreement(service: Service, batch_id: BatchId) -> Any:
    """Get the agreement report that was stored when a batch ended."""
    return JSONResponse(await finishing.batch_agreement(service, batch_id))


@router.post("/{batch_id}/resume")
async def resume_batch(
    service: Service,
    batch_id: BatchId,
    body: Annotated[ResumeRequest | None, examples.body(examples.RESUME)] = None,
    wait: Wait = 0,
) -> Batch:
    """Continue a paused batch, and retry its failed labels.

    It buys only what is missing. A cancelled batch, or one whose dataset is deleted, cannot be
    resumed.
    """
    return await stopping.resume(service, batch_id, body or ResumeRequest(), wait)


@router.post("/{batch_id}/cancel")
async def cancel_batch(service: Service, batch_id: BatchId) -> Batch:
    """Stop a batch for good.

    Calls under way finish, and their labels are kept. To go on later, post the batch again.
    """
    return await stopping.cancel(service, batch_id)
