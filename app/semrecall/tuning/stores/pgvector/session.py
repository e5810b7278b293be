"""One read-only snapshot of a pgvector table: its vectors, its texts, and its index's answers."""

import json
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import asyncpg
import numpy as np
from numpy.typing import NDArray

from semrecall.core.errors import InvalidInputError, SetupError
from semrecall.store.postgres.database import DATABASE_ERRORS, for_asyncpg, reach
from semrecall.tuning.indexes.base import Value
from semrecall.tuning.stores.base import StoreAddress
from semrecall.tuning.stores.pgvector.catalog import OPERATORS, Index, TableSchema, describe
from semrecall.tuning.truth.collection import Metric

Node = dict[str, Any]

# Both types travel as two uint16, the dimensions and a zero, and then the values.
_WIRE_TYPES = {"vector": ">f4", "halfvec": ">f2"}
_HEADER_BYTES = 4
_ROWS_AT_ONCE = 2000
_CHANGED = """
    SELECT name, setting FROM pg_settings
    WHERE split_part(name, '.', 1) = $1 AND name <> $2 AND setting <> boot_val ORDER BY name
"""


@dataclass(frozen=True)
class Answer:
    """The index's answer to one query."""

    ids: list[str]
    distances: list[float]
    """By pgvector's operator, on the column's own type."""
    buffers: int
    """Pages of index and table that it touched, whether cached or not."""
    milliseconds: float
    """On the server, with those pages cached."""


@dataclass(frozen=True)
class Settings:
    """As a session starts with them."""

    knob: int
    iterative_scan: str
    page_bytes: int
    changed: dict[str, str]
    """The index's other settings that are not pgvector's defaults."""


@asynccontextmanager
async def open_session(address: StoreAddress, metric: Metric | None) -> AsyncIterator["Session"]:
    """Every setting is local to the transaction, so none stays on a pooler's connection."""
    # Frameworks keep the URL as SQLAlchemy spells it, with a driver's name.
    url, tls = for_asyncpg(re.sub(r"^(postgres(?:ql)?)\+\w+", r"\1", address.uri))
    connection = await reach(
        lambda: asyncpg.connect(url, ssl=tls, timeout=10, statement_cache_size=0), "--pgvector"
    )
    try:
        with _explained(address.table):
            await connection.transaction(isolation="repeatable_read", readonly=True).start()
            await _set(connection, application_name="semrecall", jit="off")
            layout = await describe(connection, address, metric)
            # Its settings exist, and their values are checked, only once the library is loaded.
            await connection.execute(f"SELECT '[1]'::{layout.schema_sql}.vector")
            for name in {layout.vector.type, (layout.index or layout.vector).type}:
                await connection.set_type_codec(
                    name, schema=layout.schema, encoder=bytes, decoder=bytes, format="binary"
                )
        yield Session(connection, layout, address.where)
    finally:
        try:
            await connection.execute("ROLLBACK", timeout=5)
            await connection.close(timeout=5)
        except DATABASE_ERRORS:
            connection.terminate()


class Session:
    def __init__(
        self, connection: asyncpg.Connection, layout: TableSchema, where: str | None
    ) -> None:
        self.layout, self._connection = layout, connection
        self._dtype = np.dtype(_WIRE_TYPES[layout.vector.type])
        self._rows = f"{layout.sql} WHERE ({where or 'true'}\n)"
        # Qualified, since ORDER BY would otherwise take the output column of that name.
        self._id = f"{layout.sql}.{layout.id.sql}"

    async def ids(self) -> tuple[list[str], int]:
        """Those of the rows that an index holds, in order, and how many others there are."""
        vector = self.layout.vector.sql
        held = f"{vector} IS NOT NULL"
        if self.layout.metric == "cosine":
            held += f" AND ({vector} {self._operator('ip')} {vector}) < 0"
        statement = f"SELECT {self._id}::text, {held} FROM {self._rows} ORDER BY {self._id}"
        ids, others = [], 0
        with _explained(self.layout.name):
            async for doc_id, is_held in self._connection.cursor(statement, prefetch=50_000):
                if not is_held:
                    others += 1
                elif doc_id is None:
                    raise InvalidInputError(f"{self.layout.name}: {self.layout.id.name} is NULL")
                else:
                    ids.append(doc_id)
        return ids, others

    async def start_scan(self) -> str:
        """Of all vectors, which `next_rows` then gives. Returns how Postgres reads them."""
        vector = self.layout.vector.sql
        statement = f"SELECT {self._id}::text, {vector} FROM {self._rows} AND {vector} IS NOT NULL"
        with _explained(self.layout.name):
            await _set(self._connection, enable_indexscan="off")
            scans = _scans(await self._plan(statement))
            for node in scans:
                if "Order By" in node:
                    raise SetupError(f"the exact scan would go through {node['Index Name']}")
            self._cursor = await self._connection.cursor(statement)
            await self._connection.execute("SET LOCAL enable_indexscan TO DEFAULT")
        self._dimensions = 0
        return ", ".join(sorted({node["Node Type"] for node in scans}))

    async def next_rows(self) -> tuple[list[str], NDArray[Any]] | None:
        with _explained(self.layout.name):
            rows = await self._cursor.fetch(_ROWS_AT_ONCE)
        for doc_id, data in rows:
            dimensions = int.from_bytes(data[:2])
            self._dimensions = self._dimensions or dimensions
            if dimensions != self._dimensions:
                raise InvalidInputError(
                    f"{self.layout.name}: row {doc_id!r} has a vector of {dimensions} dimensions, "
                    f"and those before it of {self._dimensions}"
                )
        values = np.frombuffer(b"".join(data[_HEADER_BYTES:] for _, data in rows), self._dtype)
        return ([row[0] for row in rows], values.reshape(len(rows), -1)) if rows else None

    async def texts(self, ids: Sequence[str]) -> dict[str, str]:
        assert self.layout.text is not None
        statement = (
            f"SELECT {self._id}::text, coalesce({self.layout.text.sql}::text, '') FROM {self._rows}"
            f" AND {self._id} = ANY($1::text[]::{self.layout.id.type_sql}[])"
        )
        with _explained(self.layout.name):
            return dict(map(tuple, await self._connection.fetch(statement, ids)))

    async def settings(self, index: Index) -> Settings:
        statement = (
            "SELECT current_setting($1)::int, coalesce(current_setting($2, true), 'off'), "
            "current_setting('block_size')::int"
        )
        with _explained(self.layout.name):
            row = await self._connection.fetchrow(
                statement, index.knob, f"{index.method}.iterative_scan"
            )
            changed = await self._connection.fetch(_CHANGED, index.method, index.knob)
        knob, iterative_scan, page_bytes = row
        return Settings(knob, iterative_scan, page_bytes, dict(map(tuple, changed)))

    async def search(
        self, index: Index, knob: Value, queries: NDArray[np.float32], k: int
    ) -> tuple[list[Answer], bool]:
        """Through the index, as each plan confirms; and whether Postgres would choose it."""
        layout, operator = self.layout, self._operator(self.layout.metric)
        key = f"{layout.vector.sql}::{index.type_sql}" if index.is_cast else layout.vector.sql
        asked = f"$1::{layout.schema_sql}.{index.type}"
        rest = f"FROM {self._rows} ORDER BY {key} {operator} {asked} LIMIT {k:d}"
        plain = f"SELECT {self._id} {rest}"
        uncast = f"{asked}::{layout.schema_sql}.{layout.vector.type}"
        scored = f"SELECT {self._id}::text, {layout.vector.sql} {operator} {uncast} {rest}"
        encoded = [_encoded(query, index.type) for query in queries]
        answers = []
        with _explained(layout.name):
            await _set(self._connection, **{index.knob: str(knob)})
            is_chosen = _uses(await self._plan(plain, encoded[0]), index)
            await _set(self._connection, enable_seqscan="off", enable_sort="off")
            for query in encoded:
                self._insist(await self._plan(scored, query), index)
                rows = await self._connection.fetch(scored, query)
                ran = await self._plan(plain, query, options=", ANALYZE, BUFFERS, TIMING OFF")
                self._insist(ran, index)
                buffers = ran["Plan"]["Shared Hit Blocks"] + ran["Plan"]["Shared Read Blocks"]
                ids, distances = [row[0] for row in rows], [row[1] for row in rows]
                answers.append(Answer(ids, distances, buffers, ran["Execution Time"]))
        return answers, is_chosen

    def _insist(self, plan: Node, index: Index) -> None:
        if not _uses(plan, index):
            taken = sorted({node.get("Index Name") or node["Node Type"] for node in _scans(plan)})
            raise InvalidInputError(
                f"{self.layout.name}: Postgres answers with {', '.join(taken)}, not {index.name}. "
                "A partial index needs its condition as --where, an expression other than a cast "
                "cannot be tuned, and between two similar indexes Postgres makes its own choice"
            )

    def _operator(self, metric: Metric) -> str:
        return f"OPERATOR({self.layout.schema_sql}.{OPERATORS[metric]})"

    async def _plan(self, statement: str, *values: object, options: str = "") -> Node:
        explain = f"EXPLAIN (FORMAT JSON{options}) {statement}"
        plan: Node = json.loads(await self._connection.fetchval(explain, *values))[0]
        return plan


def _scans(plan: Node) -> list[Node]:
    """The nodes that read a table."""
    below = [plan["Plan"]] if "Plan" in plan else plan.get("Plans", ())
    own = [plan] if "Relation Name" in plan else []
    return own + [node for child in below for node in _scans(child)]


def _uses(plan: Node, index: Index) -> bool:
    ordered = {node["Index Name"] for node in _scans(plan) if "Order By" in node}
    return bool(ordered) and ordered <= {index.name, *index.parts}


def _encoded(vector: NDArray[np.float32], type_: str) -> bytes:
    return len(vector).to_bytes(2) + bytes(2) + vector.astype(_WIRE_TYPES[type_]).tobytes()


async def _set(connection: asyncpg.Connection, **settings: str) -> None:
    for name, value in settings.items():
        await connection.execute("SELECT set_config($1, $2, true)", name, value)


@contextmanager
def _explained(table: str) -> Iterator[None]:
    try:
        yield
    except SetupError:
        raise
    except DATABASE_ERRORS as error:
        # Bad data, a write, and bad SQL or a missing right: each comes from what the user gave.
        is_input = (getattr(error, "sqlstate", None) or "")[:2] in ("22", "25", "42")
        raise (InvalidInputError if is_input else SetupError)(
            f"cannot read {table}: {str(error) or 'Postgres does not answer'}"
        ) from None
