"""Ends the batches that have nothing pending, or starts their next round."""

import asyncio
import logging
from contextlib import nullcontext, suppress
from uuid import UUID

from semrecall.services.batches import finishing, stopping
from semrecall.services.context import Context
from semrecall.store.postgres.database import DATABASE_ERRORS
from semrecall.store.postgres.signals import until
from semrecall.store.queue import batches

_log = logging.getLogger(__name__)


class Finisher:
    def __init__(self, context: Context) -> None:
        self._context, self._database = context, context.database
        self._woken = asyncio.Event()
        self._finishing: dict[UUID, asyncio.Task[None]] = {}
        # A large batch's report takes seconds and memory. POST /v1/judge has none, and goes past.
        self._reporting = asyncio.Semaphore(2)

    def wake(self) -> None:
        self._woken.set()

    async def keep_finishing(self) -> None:
        # It polls as well, for a batch whose worker died between its last label and its report.
        while True:
            self._woken.clear()
            with suppress(*DATABASE_ERRORS):
                await self._start_ready()
            await until(self._woken)

    async def finish(self) -> None:
        try:
            await self._start_ready()
        finally:
            await asyncio.gather(*self._finishing.values())

    async def _start_ready(self) -> None:
        async with self._database.snapshot() as connection:
            ready = await batches.ready_to_close(connection)
        for batch_id, has_dataset in ready.items():
            if batch_id not in self._finishing:
                self._finishing[batch_id] = asyncio.create_task(self._close(batch_id, has_dataset))

    async def _close(self, batch_id: UUID, has_dataset: bool) -> None:
        try:
            if has_dataset:
                # First, so that whoever waits for this batch then finds those ended too.
                await stopping.end_paused_beside(self._context, batch_id)
            async with (
                self._reporting if has_dataset else nullcontext(),
                self._database.transaction() as connection,
            ):
                if await batches.try_lock(connection, batch_id):
                    await finishing.close_if_complete(connection, batch_id)
        except Exception:
            _log.exception("cannot close the batch", extra={"batch_id": batch_id})
        finally:
            del self._finishing[batch_id]
