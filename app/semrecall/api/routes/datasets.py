from typing import Annotated

from fastapi import Query, Response

from semrecall.api import examples
from semrecall.api.examples import DatasetName
from semrecall.api.replies import LongReply
from semrecall.api.routing import AtRevision, PageWanted, Service, new_router
from semrecall.schemas.datasets import (
    DatasetPatch,
    DatasetSummary,
    PurgeReport,
    QueryWeights,
    RevisionSummary,
    StoredQuery,
)
from semrecall.schemas.values import Page, Text
from semrecall.services import removal
from semrecall.services.datasets import summaries, weights
from semrecall.services.labels import listing

router = new_router("/v1", "datasets")


@router.get("/datasets")
async def list_datasets(
    service: Service,
    paging: PageWanted,
    archived: Annotated[bool, Query(description="List the deleted ones instead.")] = False,
) -> Page[DatasetSummary]:
    """List the datasets."""
    return await summaries.list_datasets(service, archived, paging)


@router.get("/datasets/{name}/queries", response_model=Page[StoredQuery])
async def list_queries(
    service: Service,
    name: DatasetName,
    paging: PageWanted,
    query: Annotated[Text | None, Query(description="List only the query with this id.")] = None,
    revision: AtRevision = None,
) -> Response:
    """List a dataset's queries, with their candidates and texts."""
    return LongReply(listing.list_queries(service, name, query, revision, paging))


@router.get("/datasets/{name}/query-ids")
async def list_query_ids(
    service: Service, name: DatasetName, revision: AtRevision = None
) -> Page[str]:
    """List the ids of all a dataset's queries, on one page."""
    return await summaries.list_query_ids(service, name, revision)


@router.get("/datasets/{name}/revisions")
async def list_revisions(
    service: Service, name: DatasetName, paging: PageWanted
) -> Page[RevisionSummary]:
    """List a dataset's revisions.

    Each change to the candidates makes a revision. Batches and stored runs keep the one that they
    were made with.
    """
    return await summaries.list_revisions(service, name, paging)


@router.get("/datasets/{name}/weights")
async def get_weights(service: Service, name: DatasetName) -> QueryWeights:
    """Get the weights of a dataset's queries."""
    return await weights.get_weights(service, name)


@router.put("/datasets/{name}/weights")
async def put_weights(
    service: Service,
    name: DatasetName,
    body: Annotated[QueryWeights, examples.body({"weights": {"q1": 0.25}})],
) -> QueryWeights:
    """Set the weights of a dataset's queries.

    From then on, each query counts by its weight in all of the dataset's means. Every query needs
    one, also a query that is added later.
    """
    return await weights.set_weights(service, name, body)


@router.get("/datasets/{name}")
async def get_dataset(service: Service, name: DatasetName) -> DatasetSummary:
    """Get a dataset's size, rubric, judges and imported sources."""
    return await summaries.get_dataset(service, name)


@router.patch("/datasets/{name}")
async def change_dataset(
    service: Service,
    name: DatasetName,
    body: Annotated[DatasetPatch, examples.body(examples.PATCH)],
) -> DatasetSummary:
    """Change a dataset's panel, rubric, score kind, consensus or thresholds.

    What you leave out stays as it is. This buys no labels and deletes none.
    """
    return await summaries.change_dataset(service, name, body)


@router.delete("/datasets/{name}")
async def delete_dataset(
    service: Service,
    name: DatasetName,
    purge: Annotated[
        bool, Query(description="Remove it for good, instead of archiving it.")
    ] = False,
) -> DatasetSummary | PurgeReport:
    """Delete a dataset.

    This cancels its batches, archives it with its human labels, and frees its name. `restore`
    undoes that.

    With `purge`, every dataset of that name is removed for good, with the texts, labels and rubrics
    that nothing else uses. Judging and new batches wait meanwhile. The texts stay readable in
    Postgres's files until you run `semrecall wipe`, and in earlier backups.
    """
    return await (removal.purge_dataset if purge else removal.archive)(service, name)


@router.post("/datasets/{name}/restore")
async def restore_dataset(service: Service, name: DatasetName) -> DatasetSummary:
    """Bring back the dataset that was last deleted under this name."""
    return await removal.restore(service, name)


@router.delete("/judge/texts")
async def purge_judge_texts(service: Service) -> PurgeReport:
    """Remove for good the texts and labels that no dataset uses.

    Those came from `POST /v1/judge` or from checking a judge. Labels from an imported cache stay. A
    `POST /v1/judge` that is under way gets a 409.
    """
    return await removal.purge_loose_texts(service)
