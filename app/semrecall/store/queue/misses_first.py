"""For a batch that buys misses first: each unsettled query's coverage, and what was asked of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from uuid import UUID

import numpy as np

from semrecall.core.arrays import Bools
from semrecall.core.recall.misses_first import Coverage
from semrecall.store.postgres.database import Connection, sql


@dataclass(frozen=True)
class QueryState:
    coverage: Coverage
    asked: Bools


async def save(connection: Connection, batch_id: UUID, states: Mapping[str, QueryState]) -> None:
    await sql(
        connection,
        """INSERT INTO demands (batch_id, query_id, roles, stand_ins, asked)
           SELECT :batch_id, * FROM unnest(
               :query_ids ::text[], :roles ::bytea[], :stand_ins ::int[], :asked ::bytea[])
           ON CONFLICT (batch_id, query_id) DO UPDATE SET asked = excluded.asked""",
        batch_id=batch_id,
        query_ids=list(states),
        roles=[state.coverage.roles.tobytes() for state in states.values()],
        stand_ins=[state.coverage.stand_ins for state in states.values()],
        asked=[state.asked.tobytes() for state in states.values()],
    )


async def read(connection: Connection, batch_id: UUID) -> dict[str, QueryState]:
    rows = await sql(connection, "SELECT * FROM demands WHERE batch_id = :id", id=batch_id)
    return {
        row.query_id: QueryState(
            Coverage(np.frombuffer(row.roles, np.int8), row.stand_ins),
            np.frombuffer(row.asked, np.bool_),
        )
        for row in rows
    }


async def remove(connection: Connection, batch_id: UUID, query_ids: Collection[str]) -> None:
    await sql(
        connection,
        "DELETE FROM demands WHERE batch_id = :id AND query_id = ANY(:query_ids)",
        id=batch_id,
        query_ids=list(query_ids),
    )
