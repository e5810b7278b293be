"""Which requests get a connection next. The others wait here, where they hold nothing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from semrecall.core.errors import BusyError


class Admission:
    """Changes to datasets leave connections for other writes, and all writes leave some to read."""

    def __init__(self, connections: int) -> None:
        self._any = asyncio.Semaphore(connections)
        self._writes = asyncio.Semaphore(connections * 2 // 3)
        self._changes = asyncio.Semaphore(connections // 3)
        self._datasets = WeakValueDictionary[str, asyncio.Semaphore]()

    @asynccontextmanager
    async def admitted(
        self, writes: bool, dataset: str | None, seconds: float | None
    ) -> AsyncIterator[None]:
        queues = [self._writes, self._any] if writes else [self._any]
        if dataset is not None:
            queues[:0] = self._datasets.setdefault(dataset, asyncio.Semaphore()), self._changes
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(seconds):
                    for queue in queues:
                        await stack.enter_async_context(queue)
            except TimeoutError:
                raise BusyError("too many other requests are ahead of this one") from None
            yield
