"""Queries and passages, each stored once under its hash."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Mapping

from semrecall.store.postgres.database import Connection, sql

_CHUNK = 10_000


async def save(
    connection: Connection, texts: Mapping[bytes, str], stored: Container[bytes] = ()
) -> None:
    """Those that are known to be `stored` are not looked for."""
    # Sorted, so that two submissions with texts in common wait in line and cannot deadlock.
    ordered = await asyncio.to_thread(_sorted, (key for key in texts if key not in stored))
    for start in range(0, len(ordered), _CHUNK):
        rows = await sql(
            connection,
            """SELECT ARRAY(SELECT given FROM unnest(:hashes ::bytea[]) AS given
                            WHERE (SELECT 1 FROM texts WHERE hash = given) IS NULL)""",
            hashes=ordered[start : start + _CHUNK],
        )
        if new := rows[0][0]:
            await sql(
                connection,
                """INSERT INTO texts SELECT * FROM unnest(:hashes ::bytea[], :bodies ::text[])
                   ON CONFLICT DO NOTHING""",
                hashes=new,
                bodies=[texts[text_hash] for text_hash in new],
            )


def _sorted(hashes: Iterable[bytes]) -> list[bytes]:
    """In parts, since one sort of a million would hold the GIL for most of a second."""
    parts = defaultdict[bytes, list[bytes]](list)
    for text_hash in hashes:
        parts[text_hash[:1]].append(text_hash)
    return [text_hash for first in sorted(parts) for text_hash in sorted(parts[first])]


async def read(connection: Connection, hashes: Collection[bytes]) -> dict[bytes, str]:
    rows = await sql(
        connection, "SELECT hash, body FROM texts WHERE hash = ANY(:hashes)", hashes=list(hashes)
    )
    return {row.hash: row.body for row in rows}
