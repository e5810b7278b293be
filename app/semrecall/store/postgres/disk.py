"""Tells every process on a database that its disk is full, without writing to it.

A process whose write failed for lack of space puts the time into a connection's `application_name`,
which Postgres keeps in memory and shows to all.
"""

from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

_NAME = "semrecall, disk full at "
_REMEMBERED_SECONDS = 5
"""A worker that cannot store its answers tries again well within this."""


async def report_full(connection: AsyncConnection) -> None:
    """Give it a connection in autocommit, whose name nothing else relies on."""
    await connection.execute(
        text(
            """SELECT set_config('application_name',
                                 :name || floor(extract(epoch FROM now())), false)"""
        ),
        {"name": _NAME},
    )


async def is_reported_full(connection: AsyncConnection) -> bool:
    found = await connection.scalar(
        text(
            """SELECT max(substring(application_name FROM :pattern)::bigint)
                      > extract(epoch FROM now()) - :seconds
               FROM pg_stat_activity WHERE datname = current_database()"""
        ),
        {"pattern": rf"^{_NAME}(\d+)$", "seconds": _REMEMBERED_SECONDS},
    )
    return bool(found)
