"""A LanceDB table. It stays at the version that was opened, whatever is written meanwhile."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import isqrt
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import lancedb
import pyarrow as pa
from lancedb.expr import col

from semrecall.core.data.run import Ranking
from semrecall.core.errors import InvalidInputError, SemrecallError, SetupError
from semrecall.tuning.indexes.base import Params
from semrecall.tuning.stores import base
from semrecall.tuning.stores.base import Answers, Queries, Rows, StoreAddress, Table
from semrecall.tuning.stores.knobs import Knob
from semrecall.tuning.truth.collection import Metric

_METRICS: dict[str, Metric] = {"dot": "ip", "cosine": "cosine", "l2": "l2"}
_ID_NAMES = ("id", "_id", "doc_id")
_ROW_ID = "_rowid"
_REFINE_FACTORS = (1, 2, 3, 5, 10, 20, 50)
_ROWS_AT_ONCE = 2000
_QUERIES_AT_ONCE = 32


class LanceTable(Table):
    name = "LanceDB"
    _table: Any
    _stats: Any

    def __init__(self, address: StoreAddress, metric: Metric | None) -> None:
        self.title, self.where = address.table, address.where
        folder = unquote(address.uri[7:]) if address.uri.startswith("file:///") else address.uri
        if "://" not in folder and not Path(folder).expanduser().is_dir():
            # Connecting would create it.
            raise InvalidInputError(f"--lancedb {address.uri}: there is no such folder")
        with self._explained():
            database = lancedb.connect(address.uri)
            try:
                self._table = database.open_table(address.table)
            except ValueError:
                raise base.no_table(address.table, database.list_tables().tables) from None
            self._find_columns(address)
            own = [[self.vector_column], [f"`{self.vector_column}`"]]
            names = [index.name for index in self._table.list_indices() if index.columns in own]
            self._stats = self._table.index_stats(names[0]) if names else None
        self.index = f"{self._stats.index_type} index {names[0]}" if self._stats else None
        self.metric = base.table_metric(
            self.title, metric, _METRICS.get(self._stats.distance_type) if self._stats else None
        )
        self._distance = next(name for name in _METRICS if _METRICS[name] == self.metric)

    def _find_columns(self, address: StoreAddress) -> None:
        schema = self._table.schema
        vectors = [
            column.name
            for column in schema
            if pa.types.is_fixed_size_list(column.type)
            and pa.types.is_floating(column.type.value_type)
        ]
        if not vectors:
            raise InvalidInputError(f"{self.title} has no column of floating-point vectors")
        self.vector_column = base.choose_column(
            self.title, "--vector-column", address.vector_column, vectors, vectors
        )
        keys = [name for name in _ID_NAMES if name in schema.names][:1] or [_ROW_ID]
        self.id_column = base.choose_column(
            self.title, "--id-column", address.id_column, keys, [*schema.names, _ROW_ID]
        )
        self.text_column = base.choose_text_column(self.title, address.text_column, schema.names)
        self._id_type = pa.uint64()
        if self.id_column != _ROW_ID:
            self._id_type = schema.field(self.id_column).type

    def count(self) -> int:
        with self._explained():
            return int(self._table.count_rows(self._held()))

    def scan(self) -> Iterator[Rows]:
        with self._explained():
            query = self._table.search().select([self.id_column, self.vector_column])
            for batch in query.where(self._held()).limit(None).to_batches(_ROWS_AT_ONCE):
                vectors = batch[self.vector_column]
                values = vectors.flatten().to_numpy(zero_copy_only=False)
                yield Rows(self._ids(batch), values.reshape(-1, vectors.type.list_size))

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        with self._explained():
            wanted = col(self.id_column).isin(self._as_stored(ids))
            query = self._table.search().select([self.id_column, self.text_column]).where(wanted)
            if self.where:
                query = query.where(self.where)
            found = query.limit(None).to_arrow()
            texts = found[self.text_column].cast(pa.large_string()).fill_null("").to_pylist()
        return dict(zip(self._ids(found), texts, strict=True))

    def scan_notes(self) -> list[str]:
        notes = []
        if self.id_column == _ROW_ID:
            notes.append("Row ids change when the table is compacted; --id-column names others.")
        if self._stats and (rows := self._stats.num_unindexed_rows):
            notes.append(f"Rows that are not in the index yet, and are searched exactly: {rows:,}.")
        return notes

    def knobs(self, k: int, named: Sequence[Knob]) -> list[Knob]:
        kind, found = self._stats.index_type, [Knob("nprobes", range(1, self._partitions() + 1))]
        if "HNSW" in kind:
            found.append(Knob("ef", range(k, 16 * k + 256)))
        if not kind.endswith("FLAT"):
            found.append(Knob("refine_factor", _REFINE_FACTORS))
        return base.with_named(found, named, [knob.name for knob in found])

    def _partitions(self) -> int:
        """At least two. Only a query's plan tells how many, and asking for more does no harm."""
        with self._explained():
            vector = [1.0] * self._table.schema.field(self.vector_column).type.list_size
            query = self._table.search(vector, vector_column_name=self.vector_column)
            plan = query.distance_type(self._distance).nprobes(1).limit(1).analyze_plan()
        told = re.search(r"partitions_ranked=(\d+)[,\]]", plan)  # but rounded from 1,000
        return max(2, int(told[1]) if told else 4 * isqrt(self._stats.num_indexed_rows))

    def search(self, queries: Queries, k: int, setting: Params) -> Answers:
        with self._explained():
            found, milliseconds = base.timed(partial(self._search, k, setting), queries)
        return Answers([Ranking(self._ids(hits)) for hits in found], milliseconds)

    def search_untimed(self, queries: Queries, k: int, setting: Params) -> Answers:
        """Most of a single query's time goes into planning it."""
        hits: list[list[str]] = [[] for _ in queries]
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            some = list(queries[start : start + _QUERIES_AT_ONCE])
            with self._explained():
                found = self._search(k, setting, some)
            owners = found["query_index"].to_pylist() if some[1:] else [0] * len(found)
            for owner, doc_id in zip(owners, self._ids(found), strict=True):
                hits[start + owner].append(doc_id)
        return Answers(list(map(Ranking, hits)), [])

    def _search(self, k: int, setting: Params, vectors: Queries | list[Queries]) -> Any:
        query = self._table.search(vectors, vector_column_name=self.vector_column)
        for method, argument in self._calls(k, setting):
            query = getattr(query, method)(argument)
        return query.select([self.id_column, "_distance"]).limit(k).to_arrow()

    def code(self, k: int, setting: Params) -> str:
        calls = (f"    .{method}({argument!r})" for method, argument in self._calls(k, setting))
        search = f"    table.search(vector, vector_column_name={self.vector_column!r})"
        return "\n".join(["hits = (", search, *calls, "    .limit(k)", "    .to_list()", ")"])

    def applied(self, k: int, setting: Params) -> Params:
        if "ef" not in setting:
            return setting
        # It refuses a graph search that is narrower than what is to be refined.
        return {**setting, "ef": max(int(setting["ef"]), k * int(setting.get("refine_factor", 1)))}

    def _calls(self, k: int, setting: Params) -> list[tuple[str, object]]:
        where = [("where", self.where)] if self.where else []
        return [("distance_type", self._distance), *self.applied(k, setting).items(), *where]

    def _held(self) -> str:
        return f"({self.where or 'true'}\n) AND `{self.vector_column}` IS NOT NULL"

    def _ids(self, rows: Any) -> list[str]:
        if rows[self.id_column].null_count:
            raise InvalidInputError(f"{self.title}: {self.id_column} is NULL")
        values = rows[self.id_column].to_pylist()
        return [value.hex() if isinstance(value, bytes) else str(value) for value in values]

    def _as_stored(self, ids: Sequence[str]) -> list[Any]:
        if re.search("binary|uuid", str(self._id_type)):
            return [bytes.fromhex(one.replace("-", "")) for one in ids]
        return list(pa.array(ids).cast(self._id_type).to_pylist())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SemrecallError:
            raise
        except Exception as error:
            kind = InvalidInputError if isinstance(error, ValueError | TypeError) else SetupError
            raise kind(f"cannot read {self.title}: {error}") from None
