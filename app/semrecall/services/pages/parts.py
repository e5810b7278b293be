"""What a dataset's pages share: the heading, numbered pages, and rows of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from semrecall.core.consensus.learned import Method
from semrecall.core.data.generated import generated_notes
from semrecall.schemas.batches import FailureCount
from semrecall.schemas.datasets import DatasetSummary
from semrecall.schemas.labels import LabelledCandidate
from semrecall.services.datasets import summaries
from semrecall.services.labels import views
from semrecall.services.labels.loading import Labelled, load_dataset, read_state
from semrecall.services.reports import LabelledDataset
from semrecall.store import kept
from semrecall.store.cache import texts
from semrecall.store.datasets import candidates, weights
from semrecall.store.postgres.database import Connection

_T = TypeVar("_T")
_WEIGHTED = "The queries have weights. Runs' means use them, and the agreement figures do not."


@dataclass(frozen=True)
class Heading:
    dataset: DatasetSummary
    revision: int
    consensus: Method
    """The one in use, which is the dataset's own unless `consensus_note` says otherwise."""
    consensus_note: str | None
    tags: list[str]
    """The names of its queries' tags."""
    failures: list[FailureCount]
    notes: list[str]
    """That its queries have weights, or were generated."""

    def tag(self, wanted: str | None) -> str | None:
        """A tag that was chosen on another revision's page may be none of this one's."""
        return wanted if wanted in self.tags else None


@dataclass(frozen=True)
class NumberedPage(Generic[_T]):
    items: Sequence[_T]
    number: int
    pages: int
    total: int


async def read_heading(connection: Connection, loaded: LabelledDataset) -> Heading:
    labelled = loaded.labelled
    failures = views.count_failures(labelled, loaded.failures)
    return await _heading(connection, loaded, failures, labelled.votes.query_ids)


async def read_heading_beside(
    connection: Connection, part: LabelledDataset, query_ids: Sequence[str]
) -> Heading:
    """That of a whole revision with these queries, but with only the tags of the loaded part."""
    dataset, revision = part.dataset, part.revision

    async def count() -> list[FailureCount]:
        failed = await candidates.with_failures(connection, dataset)
        labelled = await load_dataset(connection, dataset, revision, query_ids=failed)
        return views.count_failures(labelled, await views.read_failures(connection, labelled))

    state = partial(read_state, connection, dataset, revision)
    failures = await kept.get(("failures", dataset.id, revision), state, count, lambda _: 10_000)
    part = part.weighted(await weights.read(connection, dataset))
    return await _heading(connection, part, failures, query_ids)


async def _heading(
    connection: Connection,
    loaded: LabelledDataset,
    failures: list[FailureCount],
    query_ids: Sequence[str],
) -> Heading:
    rule, weighted = loaded.labelled.rule, len(set(loaded.weights.values())) > 1
    return Heading(
        await summaries.summarise(connection, loaded.dataset),
        loaded.revision,
        rule.method,
        rule.note,
        loaded.labelled.tag_names,
        failures,
        [_WEIGHTED] * weighted + generated_notes(query_ids),
    )


def paginate(items: Sequence[_T], number: int, size: int) -> NumberedPage[_T]:
    """A number past the end gives the last page, as lists shrink while they are reviewed."""
    pages = max(1, -(-len(items) // size))
    number = min(number, pages)
    return NumberedPage(items[(number - 1) * size : number * size], number, pages, len(items))


@dataclass(frozen=True)
class CandidateRow:
    """A candidate with its texts beside every rater's answer."""

    candidate: LabelledCandidate
    query: str | None
    passage: str | None
    score: float | None
    by_human: bool


async def read_candidates(
    connection: Connection, labelled: Labelled, page: NumberedPage[int]
) -> NumberedPage[CandidateRow]:
    """Those in the page's columns of the votes."""
    failures = await views.read_failures(connection, labelled, page.items)
    described = await views.describe(connection, labelled, page.items, failures, details=False)
    places = list(views.locate(labelled, page.items))
    hashes = [ranked.passage_hashes[index] for ranked, index in places]
    bodies = await texts.read(connection, set(filter(None, hashes)))
    rows = [
        CandidateRow(
            candidate,
            ranked.text,
            bodies.get(key) if key else None,
            ranked.scores[index] if ranked.scores else None,
            bool(labelled.consensus.by_human[column]),
        )
        for candidate, (ranked, index), key, column in zip(
            described, places, hashes, page.items, strict=True
        )
    ]
    return NumberedPage(rows, page.number, page.pages, page.total)
