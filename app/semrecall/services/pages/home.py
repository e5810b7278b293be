"""The datasets and the latest batches."""

from dataclasses import dataclass

from semrecall.schemas.batches import Batch
from semrecall.schemas.datasets import DatasetSummary
from semrecall.schemas.values import Page
from semrecall.services.batches import progress
from semrecall.services.context import Context
from semrecall.services.datasets import summaries

_DATASETS = 25
_BATCHES = 10


@dataclass(frozen=True)
class Home:
    datasets: Page[DatasetSummary]
    batches: Page[Batch]


async def read_home(context: Context, datasets_from: str | None, batches_from: str | None) -> Home:
    return Home(
        await summaries.list_datasets(context, False, datasets_from, _DATASETS),
        await read_batches(context, batches_from),
    )


async def read_batches(context: Context, cursor: str | None) -> Page[Batch]:
    return await progress.list_batches(context, None, cursor, _BATCHES)
