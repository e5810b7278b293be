"""A worker: a lane for each configured judge, and the finishing of batches that are complete."""

import asyncio
import gc
import logging
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from uuid import UUID, uuid4

from semrecall.core.data.answers import Answer, Failure, Pair, Remedy
from semrecall.core.data.rubric import Rubric
from semrecall.core.errors import ServiceError, SetupError
from semrecall.judges.config import JudgeConfig
from semrecall.judges.fingerprint import entrypoint
from semrecall.judges.registry import Judge, load_provider, open_judge
from semrecall.services.context import Context
from semrecall.services.judge_check.probes import variants
from semrecall.store import lanes
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import DATABASE_ERRORS
from semrecall.store.postgres.signals import until
from semrecall.worker.finisher import Finisher
from semrecall.worker.lane import Lane

_VARIANTS_POLL_SECONDS = 10.0

_LOCKS_POLL_SECONDS = 5
_log = logging.getLogger(__name__)


async def run_worker(context: Context) -> None:
    """Until `context.stopping` is set and the calls in flight are stored. Do not cancel it."""
    async with context.for_worker() as own:
        await _work(own)


async def run_dedicated_worker(context: Context) -> None:
    """The same in a process that does nothing else, where we may tune the garbage collector."""
    for config in context.config.judges.values():
        if config.provider != "local":
            await asyncio.to_thread(load_provider, config)
    gc.freeze()  # or all calls in flight would wait while it walks the SDKs
    await run_worker(context)


async def _work(context: Context) -> None:
    worker_id = uuid4()
    finisher = Finisher(context)
    configs = {entrypoint(config): config for config in reversed([*context.config.judges.values()])}
    upkeep = [asyncio.create_task(job) for job in (finisher.keep_finishing(), _free_locks(context))]
    try:
        async with asyncio.TaskGroup() as group:
            served = [
                group.create_task(_serve(context, worker_id, config, finisher))
                for config in configs.values()
            ]
            async for variant in _variants_in_use(context, configs):
                served.append(group.create_task(_serve(context, worker_id, variant, finisher)))
    finally:
        for task in upkeep:
            task.cancel()
        await asyncio.wait(upkeep)
    if lost := sum(task.result() for task in served):
        raise ServiceError(
            f"{lost:,} answers that were paid for are lost, as the database was full or out of "
            f"reach. They will be bought again when their batch goes on"
        )
    with suppress(*DATABASE_ERRORS):
        await finisher.finish()
        async with context.database.transaction() as connection:
            await lanes.check_out(connection, worker_id)


async def _free_locks(context: Context) -> None:
    while True:
        await asyncio.sleep(_LOCKS_POLL_SECONDS)
        with suppress(*DATABASE_ERRORS):
            async with context.database.snapshot() as connection:
                await locks.end_suspended_holders(connection)


async def _variants_in_use(
    context: Context, configs: Mapping[str, JudgeConfig]
) -> AsyncIterator[JudgeConfig]:
    """Those that a check's probes call, each once it is first asked. Most never are."""
    unused = {entrypoint(it): it for judge in configs.values() for it in variants(judge).values()}
    unused = {name: variant for name, variant in unused.items() if name not in configs}
    wake = asyncio.Event()
    with ExitStack() as stack:
        stopping = asyncio.create_task(context.stopping.wait())
        stopping.add_done_callback(lambda _: wake.set())
        stack.callback(stopping.cancel)
        for name in unused:
            stack.enter_context(context.database.signals.subscribed(name, wake.set))
        while unused and not context.stopping.is_set():
            wake.clear()
            asked = []
            with suppress(*DATABASE_ERRORS):
                async with context.database.transaction() as connection:
                    asked = await lanes.all_entrypoints(connection)
            for name in unused.keys() & asked:
                yield unused.pop(name)
            await until(wake, _VARIANTS_POLL_SECONDS)


class _KeyedJudge:
    """Opened again when its key changes, as in a notebook. Without a key, it says so."""

    def __init__(self, config: JudgeConfig, warns: bool) -> None:
        self._config, self._warns = config, warns
        self._key_variable = config.key_variable or ""
        self._by_key: dict[str | None, Judge | Failure] = {}
        self._opening = asyncio.Lock()

    async def open(self) -> Judge | Failure:
        key = os.environ.get(self._key_variable)
        if key in self._by_key:
            return self._by_key[key]
        async with self._opening:
            if key not in self._by_key:
                try:
                    self._by_key[key] = await open_judge(self._config)
                except SetupError as error:
                    if self._warns:
                        _log.warning("%s", error)
                    detail = f"{error}. Then resume; a server or worker needs a restart first."
                    self._by_key[key] = Failure("not_ready", detail, Remedy.PAUSE_JUDGE)
        return self._by_key[key]

    async def ask(self, pairs: Sequence[Pair], rubric: Rubric) -> list[Answer]:
        judge = await self.open()
        if isinstance(judge, Failure):
            return [judge] * len(pairs)
        return await judge.ask(pairs, rubric)

    async def aclose(self) -> None:
        for judge in self._by_key.values():
            if not isinstance(judge, Failure):
                await judge.aclose()


async def _serve(context: Context, worker_id: UUID, config: JudgeConfig, finisher: Finisher) -> int:
    # A command may not use this judge. If it does, the batch's pause gives the cause.
    judge = _KeyedJudge(config, warns=not context.private)
    await judge.open()
    lane = Lane(context, worker_id, config, judge, finisher.wake)
    stopping = asyncio.create_task(context.stopping.wait())
    stopping.add_done_callback(lambda _: lane.nudge())
    try:
        return await lane.run()
    finally:
        stopping.cancel()
        await judge.aclose()
