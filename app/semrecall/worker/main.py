"""A worker: a lane for each configured judge, and the closing of batches that are complete."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID, uuid4

from semrecall.core.answers import Answer, Failure, Pair, Remedy
from semrecall.core.errors import ServiceError, SetupError
from semrecall.core.rubric import Rubric
from semrecall.judges.base import Judge
from semrecall.judges.config import JudgeConfig
from semrecall.judges.fingerprint import entrypoint
from semrecall.judges.registry import open_judge
from semrecall.services.context import Context
from semrecall.store.database import DATABASE_ERRORS
from semrecall.store.queue import lanes
from semrecall.worker.closer import Closer
from semrecall.worker.lane import Lane

_log = logging.getLogger(__name__)


async def run_worker(context: Context) -> None:
    """Until `context.stopping` is set and the calls in flight are stored. Do not cancel it."""
    async with context.for_worker() as own:
        await _work(own)


async def _work(context: Context) -> None:
    worker_id = uuid4()
    closer = Closer(context)
    configs = {entrypoint(config): config for config in reversed([*context.config.judges.values()])}
    closing = asyncio.create_task(closer.keep_closing())
    try:
        async with asyncio.TaskGroup() as group:
            served = [
                group.create_task(_serve(context, worker_id, config, closer))
                for config in configs.values()
            ]
    finally:
        closing.cancel()
        await asyncio.wait([closing])
    if lost := sum(task.result() for task in served):
        raise ServiceError(
            f"{lost:,} answers that were paid for are lost, as the database was full or out of "
            f"reach. They will be bought again when their batch goes on"
        )
    with suppress(*DATABASE_ERRORS):
        await closer.finish()
        async with context.database.transaction() as connection:
            await lanes.check_out(connection, worker_id)


class _Unopened:
    """Stands in for a judge that could not be opened, so that its batches say why they wait."""

    def __init__(self, error: SetupError) -> None:
        self._failure = Failure(
            "not_ready", f"{error}. Then restart and resume.", Remedy.PAUSE_JUDGE
        )

    async def ask(self, pairs: Sequence[Pair], rubric: Rubric) -> list[Answer]:
        return [self._failure] * len(pairs)

    async def aclose(self) -> None:
        pass


async def _serve(context: Context, worker_id: UUID, config: JudgeConfig, closer: Closer) -> int:
    judge: Judge
    try:
        judge = await open_judge(config)
    except SetupError as error:
        _log.warning("%s", error)
        judge = _Unopened(error)
    lane = Lane(context, worker_id, config, judge, closer.wake)
    stopping = asyncio.create_task(context.stopping.wait())
    stopping.add_done_callback(lambda _: lane.nudge())
    try:
        return await lane.run()
    finally:
        stopping.cancel()
        await judge.aclose()
