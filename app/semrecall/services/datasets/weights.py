"""A dataset's query weights, which count in all its means unless a request has its own."""

from semrecall.core.weights import aligned
from semrecall.schemas.datasets import QueryWeights
from semrecall.services.context import Context
from semrecall.store.datasets import candidates, weights


async def get_weights(context: Context, name: str) -> QueryWeights:
    async with context.reading(name) as (connection, dataset):
        return QueryWeights(weights=await weights.read(connection, dataset))


async def set_weights(context: Context, name: str, given: QueryWeights) -> QueryWeights:
    """They must cover the dataset's queries, and may cover some that it will get later."""
    async with context.changing(name) as (connection, dataset):
        query_ids = await candidates.read_query_ids(connection, dataset, dataset.revision)
        aligned(given.weights, [*query_ids.values()])
        await weights.replace(connection, dataset, given.weights)
    return given
