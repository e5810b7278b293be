"""A Milvus collection, on a server or in a file of Milvus Lite."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from pymilvus import DataType, MilvusClient, MilvusException

from semrecall.core.data.run import Ranking
from semrecall.core.errors import InvalidInputError, SemrecallError, SetupError
from semrecall.tuning.indexes.base import Params
from semrecall.tuning.stores import base
from semrecall.tuning.stores.base import Answers, Queries, Rows, StoreAddress, Table
from semrecall.tuning.stores.knobs import Knob
from semrecall.tuning.truth.collection import Metric

_METRICS: dict[str, Metric] = {"IP": "ip", "COSINE": "cosine", "L2": "l2"}
_ROWS_AT_ONCE = 2000
_DEFAULT_LISTS = 128
_SECONDS_TO_CONNECT = 10
_SECONDS_A_CALL = 120
LITE_OPTIONS = {"grpc.keepalive_time_ms": 3_600_000}
"""By default pymilvus pings every 10 s, and Milvus Lite hangs up on an idle client that does."""


class MilvusTable(Table):
    name = "Milvus"

    def __init__(self, address: StoreAddress, metric: Metric | None) -> None:
        self.title, self.where, self._uri = address.table, address.where or "", address.uri
        self._is_lite = "://" not in address.uri
        if self._is_lite and not (address.uri.endswith(".db") and Path(address.uri).exists()):
            # Connecting would create it.
            raise InvalidInputError(
                "--milvus is neither a URL like http://localhost:19530 nor a .db of Milvus Lite "
                "that exists"
            )
        try:
            _ = urlsplit(address.uri).port
        except ValueError:  # whose message can hold a part of the password
            raise InvalidInputError(
                "--milvus is not a valid URL. If it has a password, put USER:PASSWORD in "
                "MILVUS_TOKEN instead"
            ) from None
        with self._explained():
            self._client = MilvusClient(
                address.uri,
                token=os.environ.get("MILVUS_TOKEN", ""),
                timeout=_SECONDS_TO_CONNECT,
                grpc_options=LITE_OPTIONS if self._is_lite else {},
            )
            if not self._client.has_collection(self.title):
                raise base.no_table(self.title, self._client.list_collections())
            self._load()
            self._find_fields(address)
            names = self._client.list_indexes(self.title, field_name=self.vector_column)
            self._index = self._client.describe_index(self.title, names[0]) if names else {}
        # A server may give the index's parameters nested or flat, as they were set.
        self._index |= self._index.get("params") or {}
        self._kind = self._index.get("index_type", "FLAT")
        self.index = None if self._kind == "FLAT" else f"{self._kind} index {names[0]}"
        self.metric = base.table_metric(
            self.title, metric, _METRICS.get(self._index.get("metric_type", ""))
        )

    def _load(self) -> None:
        if self._is_lite:
            self._client.load_collection(self.title)  # into this process alone
        elif self._client.get_load_state(self.title)["state"].name != "Loaded":
            raise InvalidInputError(
                f"{self.title} is not loaded; load it first, as that takes the server's memory"
            )

    def _find_fields(self, address: StoreAddress) -> None:
        described = self._client.describe_collection(self.title)
        fields = described["fields"]
        vectors = [field["name"] for field in fields if field["type"] == DataType.FLOAT_VECTOR]
        if not vectors:
            raise InvalidInputError(f"{self.title} has no field of the type FLOAT_VECTOR")
        self.vector_column = base.choose_column(
            self.title, "--vector-column", address.vector_column, vectors, vectors
        )
        names = [field["name"] for field in fields]
        if described.get("enable_dynamic_field"):
            # Those fields are in the rows alone.
            rows = self._client.query(self.title, self.where, ["*"], limit=1)
            names = list(dict.fromkeys([*names, *(name for row in rows for name in row)]))
        key = next(field for field in fields if field.get("is_primary"))
        self.id_column = base.choose_column(
            self.title, "--id-column", address.id_column, [key["name"]], [key["name"]]
        )
        self._id_type = int if key["type"] == DataType.INT64 else str
        self.text_column = base.choose_text_column(self.title, address.text_column, names)

    def count(self) -> int:
        with self._explained():
            return int(self._client.query(self.title, self.where, ["count(*)"])[0]["count(*)"])

    def scan(self) -> Iterator[Rows]:
        with self._explained():
            pages = self._client.query_iterator(
                self.title,
                batch_size=_ROWS_AT_ONCE,
                filter=self.where,
                output_fields=[self.id_column, self.vector_column],
                timeout=_SECONDS_A_CALL,
            )
            try:
                while rows := pages.next():
                    vectors = np.array([row[self.vector_column] for row in rows], np.float32)
                    yield Rows([str(row[self.id_column]) for row in rows], vectors)
            finally:
                pages.close()

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        texts = {}
        with self._explained():
            for start in range(0, len(ids), _ROWS_AT_ONCE):
                keys = list(map(self._id_type, ids[start : start + _ROWS_AT_ONCE]))
                for row in self._client.get(self.title, keys, [self.text_column]):
                    texts[str(row[self.id_column])] = str(row.get(self.text_column) or "")
        return texts

    def knobs(self, k: int, named: Sequence[Knob]) -> list[Knob]:
        found = []
        if "HNSW" in self._kind or (self._kind == "AUTOINDEX" and self._is_lite):
            found.append(Knob("ef", range(k, 16 * k + 256)))  # a server refuses less than k
        elif self._kind == "AUTOINDEX":
            found.append(Knob("level", range(1, 11)))
        elif "IVF" in self._kind or self._kind == "SCANN":
            found.append(
                Knob("nprobe", range(1, int(self._index.get("nlist", _DEFAULT_LISTS)) + 1))
            )
        elif self._kind == "DISKANN":
            found.append(Knob("search_list", range(k, 16 * k + 256)))
        # It takes any name, and ignores those that it does not know. The study notices that.
        return base.with_named(found, named, [knob.name for knob in named])

    def search(self, queries: Queries, k: int, setting: Params) -> Answers:
        arguments = self._arguments(setting) | {"limit": k, "timeout": _SECONDS_A_CALL}

        def search(vector: Queries) -> Any:
            return self._client.search(
                self.title, [vector], output_fields=[self.id_column], **arguments
            )[0]

        with self._explained():
            found, milliseconds = base.timed(search, queries)
            hits = [Ranking([str(hit.id) for hit in one]) for one in found]
        return Answers(hits, milliseconds)

    def code(self, k: int, setting: Params) -> str:
        arguments = (f"    {name}={value!r}," for name, value in self._arguments(setting).items())
        call = ["hits = client.search(", f"    {self.title!r},", "    [vector],", "    limit=k,"]
        return "\n".join([*call, *arguments, ")[0]"])

    def close(self) -> None:
        self._client.close()

    def _arguments(self, setting: Params) -> dict[str, object]:
        arguments = {"anns_field": self.vector_column, "search_params": {"params": dict(setting)}}
        return {**arguments, **({"filter": self.where} if self.where else {})}

    @contextmanager
    def _explained(self) -> Iterator[None]:
        # The client logs a traceback before it raises.
        loggers = [logging.getLogger(name) for name in ("pymilvus", "milvus_lite")]
        levels = [logger.level for logger in loggers]
        for logger in loggers:
            logger.setLevel(logging.CRITICAL)
        try:
            yield
        except SemrecallError:
            raise
        except Exception as error:
            cause = error.message if isinstance(error, MilvusException) else str(error)
            if not self._is_lite and (password := urlsplit(self._uri).password):
                cause = cause.replace(password, "***")
            if hasattr(self, "_client"):
                raise InvalidInputError(f"cannot read {self.title}: {cause}") from None
            in_use = "; only one program at a time can open a .db" if self._is_lite else ""
            raise SetupError(f"cannot connect to Milvus: {cause}{in_use}") from None
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
