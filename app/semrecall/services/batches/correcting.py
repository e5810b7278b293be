"""Moves a batch to a judge whose configuration was corrected after the batch was posted."""

from uuid import UUID

from semrecall.config import Config
from semrecall.core.errors import ConflictError
from semrecall.judges.failures import ANOTHER_JUDGE
from semrecall.judges.fingerprint import entrypoint
from semrecall.services.datasets import panels
from semrecall.store.cache import judges
from semrecall.store.datasets import datasets, raters
from semrecall.store.lanes import lock_lane
from semrecall.store.postgres.database import Connection
from semrecall.store.queue import batches, counters, pending
from semrecall.store.queue.counters import Counters

_NO_FAULT_OF_THE_JUDGE = ("interrupted", "restored")


async def is_replaced(connection: Connection, config: Config, share: Counters) -> bool:
    """It has pairs left, no worker has its judge, and the judge's name now stands for another."""
    return bool(
        (share.counts.pending or share.counts.failed)
        and share.name in config.judges
        and share.entrypoint not in map(entrypoint, config.judges.values())
        and not (share.pause and share.pause.code in _NO_FAULT_OF_THE_JUDGE)
        and not await counters.has_workers(connection, share)
    )


async def follow_corrections(connection: Connection, config: Config, batch_id: UUID) -> None:
    """Only a judge that never gave a label is replaced, so none is lost or bought again."""
    batch, shares = (
        await batches.get(connection, batch_id),
        await counters.read(connection, [batch_id]),
    )
    for share in shares:
        if batch.dataset_id is None or not await is_replaced(connection, config, share):
            continue
        old_id = share.key.judge_id
        if await counters.has_labels(connection, share):
            raise ConflictError(
                f"batch {batch_id} needs the judge {share.name!r} as it was configured then, and "
                f"that judge has given labels. Restore its settings. Changing them {ANOTHER_JUDGE}"
            )
        old = (await judges.read(connection, [old_id]))[old_id]
        (new,) = panels.pin(config, [share.name], old.rubric)
        dataset = await datasets.by_id(connection, batch.dataset_id)
        pinned = (await raters.read(connection, dataset)).judges
        panel = [new if member.judge.id == old_id else member for member in pinned]
        panels.check_distinct(panel)
        if new.judge.id in {other.key.judge_id for other in shares}:
            raise ConflictError(
                f"judge {share.name!r} now has the same settings as another judge of this batch. "
                "Change one of them, then resume"
            )
        await judges.save(connection, [new.judge])
        await raters.pin_judges(connection, dataset, panel)
        lane = await lock_lane(connection, share.entrypoint)
        await pending.withdraw(lane, share.key, in_flight_too=True)
        await counters.move(connection, share.key, new.judge.id)
