"""A whole database in one zip file: a manifest, and each table in COPY's text format.

Unlike pg_dump's output it names no Postgres version, so it restores onto older servers as well as
newer ones.
"""

import json
import zipfile
import zlib
from functools import partial
from typing import IO, Any

import asyncpg

from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.store.postgres import locks, migrate
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.tables import metadata

_MANIFEST = "semrecall-backup.json"


async def _driver(connection: Connection) -> Any:
    return (await connection.get_raw_connection()).driver_connection


async def write(connection: Connection, file: IO[bytes]) -> dict[str, int]:
    """Give it a snapshot. Returns each table's number of rows."""
    (revision,) = (await sql(connection, f"SELECT version_num FROM {migrate.VERSION_TABLE}"))[0]
    # A server's own settings could round the scores, or swap day and month.
    for setting in ("extra_float_digits = 3", "DateStyle = ISO"):
        await sql(connection, f"SET LOCAL {setting}")
    columns = {table.name: table.columns.keys() for table in metadata.sorted_tables}
    driver, counts = await _driver(connection), {}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_MANIFEST, json.dumps({"revision": revision, "tables": columns}))
        for name in columns:
            with archive.open(name, "w", force_zip64=True) as member:
                status = await driver.copy_from_table(name, columns=columns[name], output=member)
            counts[name] = int(status.split()[1])
    return counts


async def restore(connection: Connection, file: IO[bytes]) -> dict[str, int]:
    """Into a database that holds nothing, within the caller's transaction."""
    await locks.lock_cache(connection, to_purge=True)
    for table in ("datasets", "texts", "labels"):
        if await sql(connection, f"SELECT 1 FROM {table} LIMIT 1"):
            raise ConflictError(
                f"this database already holds {table}; restore into a new data folder or an "
                f"empty database"
            )
    try:
        with zipfile.ZipFile(file) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            await connection.run_sync(partial(migrate.rebuild, revision=manifest["revision"]))
            driver, counts = await _driver(connection), {}
            await _switch_triggers(connection, "DISABLE")  # the backup has its own stamps
            for name, columns in manifest["tables"].items():
                with archive.open(name) as member:
                    status = await driver.copy_to_table(name, columns=columns, source=member)
                counts[name] = int(status.split()[1])
    except (zipfile.BadZipFile, zlib.error, asyncpg.DataError, KeyError, EOFError) as error:
        raise InvalidInputError(f"not a complete semrecall backup: {error}") from None
    await _switch_triggers(connection, "ENABLE")
    await _move_sequences_on(connection)
    await connection.run_sync(migrate.migrate)
    # Or grades that were read before the restore could still be saved as true after it.
    await sql(connection, "UPDATE label_stamps SET rewritten = DEFAULT")
    await sql(connection, "ANALYZE " + ", ".join(metadata.tables))
    return counts


async def _switch_triggers(connection: Connection, action: str) -> None:
    for table in metadata.tables:
        await sql(connection, f"ALTER TABLE IF EXISTS {table} {action} TRIGGER USER")


async def _move_sequences_on(connection: Connection) -> None:
    identities = await sql(
        connection,
        """SELECT format('SELECT setval(pg_get_serial_sequence(%L, %L), max(%I)) FROM %I',
                         table_name, column_name, column_name, table_name)
           FROM information_schema.columns
           WHERE table_schema = current_schema() AND is_identity = 'YES'
             AND table_name = ANY(:tables)""",
        tables=list(metadata.tables),
    )
    for (statement,) in identities:
        await sql(connection, statement)
