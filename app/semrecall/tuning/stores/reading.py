"""The exact top-k of a live table, from one scan.

A store's own exact search would scan the table once a query, and may be quantised. So the vectors
are copied to a temporary file, and searched there like any others.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from itertools import chain

import numpy as np

from semrecall import formats
from semrecall.client.display import Display
from semrecall.core.errors import InvalidInputError, SetupError
from semrecall.formats import Candidate, CandidatesFile, Query
from semrecall.formats.vectors import Vectors
from semrecall.tuning.embedders.embedder import Embedder
from semrecall.tuning.stores import same_embedder
from semrecall.tuning.stores.base import Rows, StoreAddress, Table
from semrecall.tuning.truth.collection import Collection, as_queries, metric_of
from semrecall.tuning.truth.ids import check_ids
from semrecall.tuning.truth.neighbors import Choice, Neighbors, cut_to_corpus, find_neighbors
from semrecall.tuning.truth.sources import Side

_STORES = {
    "pgvector": ("asyncpg", "pgvector.table", "PgvectorTable"),
    "lancedb": ("lancedb", "lancedb", "LanceTable"),
    "milvus": ("pymilvus", "milvus", "MilvusTable"),
}
"""Each one's client, and our module and class for it. Its extra has the store's name."""


@dataclass(frozen=True, eq=False)
class TableNeighbors(Neighbors):
    queries: Mapping[str, Query] | None
    documents: Mapping[str, str] | None
    """The neighbors' texts, if the table and the queries have texts."""

    def candidates(self) -> CandidatesFile:
        if self.queries is None or self.documents is None:
            return super().candidates()
        documents = (Candidate(doc_id, text) for doc_id, text in self.documents.items())
        return formats.join([self.run()], self.queries, documents)


@contextmanager
def open_table(address: StoreAddress, metric: str | None) -> Iterator[Table]:
    if address.store not in _STORES:
        raise InvalidInputError(f"the store is {' or '.join(_STORES)}, not {address.store!r}")
    client, module, name = _STORES[address.store]
    if find_spec(client) is None:
        raise SetupError(f"this needs {client}: pip install 'semrecall[{address.store}]'")
    if address.table_index and address.store != "pgvector":
        raise InvalidInputError("--table-index goes only with pgvector")
    table = getattr(import_module(f"{__package__}.{module}"), name)(address, metric_of(metric))
    with closing(table):
        yield table


def read_table(
    table: Table,
    asked: Side,
    k: int | None,
    display: Display,
    *,
    trust_embedder: bool = False,
    choose: Choice | None = None,
) -> TableNeighbors:
    """`choose` gives the queries of a study."""
    query_ids, vectors = asked.read_for_store(display)
    queries = asked.queries() if asked.texts else None
    with table.snapshot():
        size, batches = table.count(), (rows for rows in table.scan() if rows.ids)
        if (first := next(batches, None)) is None:
            passes = f" and passes --where {table.where!r}" if table.where else ""
            raise InvalidInputError(f"{table.title}: no visible row has a vector{passes}")
        dimensions = first.vectors.shape[1]
        if query_ids and vectors.shape[1] != dimensions:
            raise InvalidInputError(
                f"{table.title} has vectors of {dimensions} dimensions but the queries of "
                f"{vectors.shape[1]}; embed them with the model that filled it"
            )
        notes = _notes(table, wants_texts=queries is not None)
        if asked.embedder and not trust_embedder:
            notes += _check_embedder(table, first, asked.embedder)
        doc_ids, corpus = _copy(table, chain([first], batches), size, display)
        # The store, too, rounds a query to the column's type.
        with np.errstate(over="ignore"):
            vectors = as_queries(vectors.astype(corpus.dtype)).reshape(-1, dimensions)
        collection = Collection(corpus, vectors, doc_ids, query_ids, table.metric)
        notes += table.scan_notes()
        if choose and k:
            collection = choose(collection)
            k, cut = cut_to_corpus(k, collection)
            notes += cut
        found = find_neighbors(collection, k, display)
        documents = None
        if queries and table.text_column:
            documents = table.texts([doc_ids[row] for row in np.unique(found.rows)])
    return TableNeighbors(collection, found.scores, found.rows, queries, documents, notes=notes)


def _check_embedder(table: Table, rows: Rows, embedder: Embedder) -> list[str]:
    """On the first rows, so that a wrong one is told before the long scan."""
    texts = table.texts(rows.ids) if table.text_column else {}
    return same_embedder.compare(embedder, [texts.get(i, "") for i in rows.ids], rows.vectors)


def _copy(
    table: Table, batches: Iterator[Rows], size: int, display: Display
) -> tuple[Sequence[str], Vectors]:
    ids: dict[int, str] = {}
    done, folder = 0, tempfile.gettempdir()
    free, column = shutil.disk_usage(folder).free, f"{table.title}, column {table.id_column}"
    with tempfile.TemporaryFile() as file, display.progress(f"Reading {table.title}") as update:
        for rows in batches:
            vectors = rows.vectors.astype(rows.vectors.dtype.newbyteorder("="), order="C")
            if (needed := size * vectors[0].nbytes) > free:
                raise SetupError(
                    f"{folder} has no room for {needed / 1e9:.1f} GB of vectors; set TMPDIR"
                )
            places = rows.places or range(done, done + len(vectors))
            for place, doc_id, vector in zip(places, rows.ids, vectors, strict=True):
                if place in ids:
                    raise InvalidInputError(f"{column}: the id {doc_id!r} appears twice")
                ids[place] = doc_id
                os.pwrite(file.fileno(), vector.data, place * vector.nbytes)
            done += len(vectors)
            update(done, size, "rows")
        # Rows may be deleted meanwhile, where a store has no snapshots.
        if done < size and done < table.count():
            raise InvalidInputError(
                f"{table.title} counts {size:,} rows, but reading them all gave {done:,}, so the "
                f"truth would not be exact. Was an id inserted twice?"
            )
        shape = done, vectors.shape[1]
        doc_ids = [ids[place] for place in range(done)]
        check_ids(doc_ids, column)
        return doc_ids, np.asarray(np.memmap(file, vectors.dtype, "r", shape=shape))


def _notes(table: Table, wants_texts: bool) -> list[str]:
    texts = f", texts from {table.text_column}" if table.text_column and wants_texts else ""
    notes = [
        f"{table.title}: ids from {table.id_column}, vectors from {table.vector_column}{texts}."
    ]
    if table.index:
        notes.append(f"The metric, {table.metric}, is that of the {table.index}.")
    if wants_texts and not table.text_column:
        notes.append("To judge the neighbors, name the column of their texts with --text-column.")
    return notes
