"""Whether the service can do its work, and how much it has done."""

import asyncio

from semrecall.services.context import Context
from semrecall.store import monitoring
from semrecall.store.monitoring import Figures
from semrecall.store.postgres.database import DATABASE_ERRORS, is_disk_full, is_outage

_PATIENCE_SECONDS = 5
_UNAVAILABLE = "the database is unavailable; try again"
_FULL = "the database's disk is full; free some space and try again"


async def find_outage(context: Context) -> str | None:
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            return _FULL if await context.database.is_full() else None
    except DATABASE_ERRORS:
        return _UNAVAILABLE


def describe_outage(error: Exception) -> str | None:
    """None if the fault is ours, and not the database's."""
    if is_disk_full(error):
        return _FULL
    return _UNAVAILABLE if is_outage(error) else None


async def read_figures(context: Context) -> Figures:
    async with context.database.snapshot() as connection:
        return await monitoring.read(connection)
