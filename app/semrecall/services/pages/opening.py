"""A dataset with its labels, as every page about it begins."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from semrecall.core.consensus.learned import Method
from semrecall.core.review.sampling import Sample
from semrecall.schemas.datasets import DatasetSummary
from semrecall.services.datasets import summaries
from semrecall.services.labels.loading import check_revision, load_dataset
from semrecall.services.reports.scoring import LabelledDataset
from semrecall.services.review.sampling import load_sample
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres.database import Connection

_T = TypeVar("_T")


@dataclass(frozen=True)
class Heading:
    dataset: DatasetSummary
    revision: int
    consensus: Method
    """The one in use, which is the dataset's own unless `consensus_note` says otherwise."""
    consensus_note: str | None
    tags: list[str]
    """The names of its queries' tags."""


@dataclass(frozen=True)
class Opened(LabelledDataset):
    heading: Heading

    async def sample(self, connection: Connection) -> Sample:
        return await load_sample(connection, self.dataset, self.revision, self.labelled)


@dataclass(frozen=True)
class Sheet(Generic[_T]):
    """One numbered page of a long list."""

    items: Sequence[_T]
    number: int
    pages: int
    total: int


async def open_dataset(connection: Connection, dataset: Dataset, revision: int | None) -> Opened:
    revision = check_revision(dataset, revision)
    labelled = await load_dataset(connection, dataset, revision)
    heading = Heading(
        await summaries.summarise(connection, dataset),
        revision,
        labelled.rule.method,
        labelled.rule.note,
        sorted({tag for ranked in labelled.lists for tag in ranked.tags}),
    )
    return Opened(dataset, revision, labelled, heading)


def sheet(items: Sequence[_T], number: int, size: int) -> Sheet[_T]:
    """A number past the end gives the last page, as lists shrink while they are reviewed."""
    pages = max(1, -(-len(items) // size))
    number = min(number, pages)
    return Sheet(items[(number - 1) * size : number * size], number, pages, len(items))
