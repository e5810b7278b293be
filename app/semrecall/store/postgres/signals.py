"""Wake-up calls between processes, through LISTEN and NOTIFY.

They only save time. One can be lost while Postgres restarts, so whoever waits also polls.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import asyncpg
from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

_CHANNEL = "semrecall"
POLL_SECONDS = 1.0


async def signal(connection: AsyncConnection, topic: object) -> None:
    """Wake the topic's subscribers once this transaction commits."""
    await connection.execute(select(func.pg_notify(_CHANNEL, str(topic))))


async def until(event: asyncio.Event, seconds: float = POLL_SECONDS) -> None:
    """Wait for the event, but no longer than `seconds`."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


class Signals:
    def __init__(self, connect: Callable[[], Awaitable[asyncpg.Connection]]) -> None:
        self._connect = connect
        self._subscribers: dict[str, set[Callable[[], None]]] = {}

    @contextmanager
    def subscribed(self, topic: object, wake: Callable[[], None]) -> Iterator[None]:
        subscribers = self._subscribers.setdefault(str(topic), set())
        subscribers.add(wake)
        try:
            yield
        finally:
            subscribers.discard(wake)
            if not subscribers:
                del self._subscribers[str(topic)]

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._listen())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _listen(self) -> None:
        while True:
            with suppress(Exception):
                await self._listen_until_dropped()
            await asyncio.sleep(POLL_SECONDS)

    async def _listen_until_dropped(self) -> None:
        connection = await self._connect()
        try:
            dropped = asyncio.Event()
            connection.add_termination_listener(lambda _: dropped.set())
            await connection.add_listener(_CHANNEL, self._deliver)
            await dropped.wait()
        finally:
            connection.terminate()

    def _deliver(self, _connection: object, _pid: int, _channel: str, topic: str) -> None:
        for wake in self._subscribers.get(topic, ()):
            wake()
