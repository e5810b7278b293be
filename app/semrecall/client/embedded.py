"""The service inside this process, behind an httpx transport. It lives on the background loop."""

import asyncio
import concurrent.futures.thread  # noqa: F401  (its exit hook must be older than ours)
import os
import threading
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack
from uuid import UUID

import httpx

from semrecall.client import background
from semrecall.config import load_config
from semrecall.core.errors import ServiceError
from semrecall.services.batches import stopping
from semrecall.services.context import Context, open_context
from semrecall.settings import Settings

_OPEN = set["Embedded"]()
_DROP_SECONDS = 0.5


class Embedded(httpx.AsyncBaseTransport):
    """The database opens with the first request, and a worker starts only when there is work."""

    def __init__(self, settings: Settings, judges: Sequence[str] | None) -> None:
        # Nothing listens, and whoever runs this can open the database anyway.
        private: dict[str, object] = {"api_keys": [], "read_keys": [], "public_url": None}
        self._settings = settings.model_copy(update=private)
        self.config = load_config(settings.config, judges)
        self._process = os.getpid()
        self._turn = asyncio.Lock()
        self._stack = AsyncExitStack()
        self._service: tuple[Context, httpx.ASGITransport] | None = None
        self._worker: asyncio.Task[None] | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        async def handle() -> httpx.Response:
            # Shielded, since a database that is half started could not be stopped.
            _, transport = await asyncio.shield(self._open())
            if self._worker and self._worker.done():
                raise ServiceError("the worker has failed") from self._worker.exception()
            return await transport.handle_async_request(request)

        return await background.there(handle())

    async def work(self) -> None:
        from semrecall.worker.main import run_worker

        async def begin() -> None:
            if self._service and not self._worker:
                self._worker = asyncio.create_task(run_worker(self._service[0]))

        await background.there(begin())

    async def pause(self, ids: Collection[UUID]) -> None:
        if self._service:
            await background.there(stopping.pause_own(self._service[0], ids))

    async def aclose(self) -> None:
        await asyncio.shield(background.there(self._close()))

    def drop(self) -> None:
        """Close it soon, from any thread. A notebook's next client finds the database still up."""

        async def close_soon() -> None:
            await asyncio.sleep(_DROP_SECONDS)
            await self._close()

        if self._service and self._process == os.getpid():
            background.start(close_soon())

    async def _open(self) -> tuple[Context, httpx.ASGITransport]:
        if self._service:
            return self._service
        async with self._turn:
            if self._service is None:
                opening = open_context(self._settings, self.config, asyncio.Event(), private=True)
                opened = asyncio.create_task(self._stack.enter_async_context(opening))
                await asyncio.sleep(0)  # Postgres starts in a thread, while the API loads
                try:
                    from semrecall.api.assembly import create_private_app
                finally:
                    context = await opened
                self._service = context, httpx.ASGITransport(create_private_app(context))
                _OPEN.add(self)
                self._stack.callback(_OPEN.discard, self)
            return self._service

    async def _close(self) -> None:
        async with self._turn, self._stack:
            service, worker = self._service, self._worker
            self._service = self._worker = None
            if service and worker:
                service[0].stopping.set()
                await worker
                await stopping.pause_own(service[0])


def _close_all() -> None:
    for embedded in list(_OPEN):
        if embedded._process == os.getpid():
            background.run(embedded.aclose())


# `atexit` would come too late: by then no thread pool takes work, and closing needs one.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]
