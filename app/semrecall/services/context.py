"""What every use case works with."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from semrecall.config import Config
from semrecall.settings import Settings
from semrecall.store.datasets import datasets
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import Connection, Database, open_database


@dataclass(frozen=True)
class Context:
    settings: Settings
    config: Config
    database: Database
    stopping: asyncio.Event
    """Set when the process is asked to end: waits return, and the worker drains."""
    private: bool = False
    """It serves one client inside that client's process."""

    def for_request(self) -> "Context":
        return replace(self, database=self.database.for_request(self.settings.max_wait_seconds))

    @asynccontextmanager
    async def reading(self, name: str) -> AsyncIterator[tuple[Connection, Dataset]]:
        """A snapshot, and the dataset of that name in it."""
        async with self.database.snapshot() as connection:
            yield connection, await datasets.get(connection, name)

    @asynccontextmanager
    async def changing(self, name: str) -> AsyncIterator[tuple[Connection, Dataset]]:
        """A transaction that holds the dataset's lock. Not for one that needs the cache's first."""
        async with self.database.transaction(name) as connection:
            await locks.lock_dataset(connection, name)
            yield connection, await datasets.get(connection, name)

    @asynccontextmanager
    async def for_worker(self) -> AsyncIterator["Context"]:
        async with self.database.for_worker() as database:
            yield replace(self, database=database)


@asynccontextmanager
async def open_context(
    settings: Settings, config: Config, stopping: asyncio.Event, private: bool = False
) -> AsyncIterator[Context]:
    async with open_database(settings, private) as database:
        yield Context(settings, config, database, stopping, private)
