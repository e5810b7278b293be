"""The home page: what needs its reader first, then the newest datasets and batches."""

from collections.abc import Sequence
from dataclasses import dataclass

from semrecall.config import Config
from semrecall.schemas.batches import Batch
from semrecall.schemas.datasets import DatasetSummary
from semrecall.schemas.pages import HomeChoice
from semrecall.schemas.totals import total_batch
from semrecall.schemas.values import Page
from semrecall.services.batches import correcting, progress
from semrecall.services.context import Context
from semrecall.services.datasets.summaries import summarise
from semrecall.services.paging import Paging
from semrecall.store.datasets import datasets
from semrecall.store.postgres.database import Connection
from semrecall.store.queue import batches, counters
from semrecall.store.queue.batches import StoredBatch

_DATASETS = 25
_BATCHES = 10
_MOST_OPEN = 50


@dataclass(frozen=True)
class Submission:
    batch: Batch
    """Its figures cover all the parts."""
    parts: int
    corrected: set[str]
    """The judges that a resume moves to their new settings."""
    changed: set[str]
    """Those that it cannot move, as they gave labels under the old ones."""

    @property
    def needs_owner(self) -> bool:
        stuck = (
            judge.pending and not judge.resumes_by_itself and (judge.paused or not judge.workers)
            for judge in self.batch.judges.values()
        )
        return not self.batch.ended and any(stuck)


@dataclass(frozen=True)
class HomeView:
    stuck: Sequence[Submission]
    """However old they are."""
    datasets: Page[DatasetSummary]
    others: Page[Submission]


async def read_home(context: Context, choice: HomeChoice) -> HomeView:
    of_datasets, of_batches = Paging(choice.datasets, _DATASETS), Paging(choice.batches, _BATCHES)
    (dataset_cursor,), (batch_cursor,) = of_datasets.position(1), of_batches.position(1)
    async with context.database.snapshot() as connection:
        found = await datasets.newest(connection, dataset_cursor, _DATASETS + 1)
        summaries = [await summarise(connection, dataset) for dataset in found]
        still_open = await batches.first_parts(connection, None, _MOST_OPEN, only_open=True)
        latest = await batches.first_parts(connection, batch_cursor, _BATCHES + 1)
        firsts = {first.id: first for first in (*still_open, *latest)}
        read = await _submissions(connection, context.config, list(firsts.values()))
    submissions = dict(zip(firsts, read, strict=True))
    listed = of_batches.page([submissions[b.id] for b in latest], [(b.number,) for b in latest])
    return HomeView(
        [submission for submission in read if submission.needs_owner],
        of_datasets.page(summaries, [(dataset.id,) for dataset in found]),
        Page([item for item in listed.items if not item.needs_owner], listed.next),
    )


async def _submissions(
    connection: Connection, config: Config, firsts: Sequence[StoredBatch]
) -> list[Submission]:
    stored = await batches.parts_of(connection, firsts)
    shares = await progress.read_shares(connection, [part.id for part in stored])
    found = []
    for first in firsts:
        parts: list[Batch] = []
        corrected: set[str] = set()
        changed: set[str] = set()
        for part in reversed([part for part in stored if part.budget_id == first.id]):
            own = [share for share in shares if share.key.batch_id == part.id]
            parts.append(await progress.describe_with_failures(connection, part, own))
            for share in own if part.state in ("open", "partial") else ():
                if await correcting.is_replaced(connection, config, share):
                    labelled = await counters.has_labels(connection, share)
                    (changed if labelled else corrected).add(share.name)
        found.append(Submission(total_batch(parts), len(parts), corrected, changed))
    return found
