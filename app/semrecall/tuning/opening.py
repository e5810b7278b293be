"""From what the user names to the truth, or to the index of a study."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from semrecall import formats
from semrecall.client.display import Display
from semrecall.core.data.run import Ranking, Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.errors import InvalidInputError
from semrecall.core.wording import percent
from semrecall.formats import Candidate, CandidatesFile
from semrecall.formats.io.files import StrPath
from semrecall.formats.vectors import Vectors
from semrecall.inputs.texts import with_texts
from semrecall.tuning.embedders.embedder import Embedder
from semrecall.tuning.indexes.base import Library, Params, Truth
from semrecall.tuning.indexes.libraries import open_library
from semrecall.tuning.stores import same_embedder
from semrecall.tuning.stores.backend import PROBED_QUERIES, StoreBackend
from semrecall.tuning.stores.base import StoreAddress
from semrecall.tuning.stores.function import FunctionStore, by_row
from semrecall.tuning.stores.knobs import Knob
from semrecall.tuning.stores.reading import open_table, read_table
from semrecall.tuning.stores.reference import Reference, SearchReference, VectorReference
from semrecall.tuning.truth.collection import Collection, as_queries, read_collection
from semrecall.tuning.truth.embedding import text_of
from semrecall.tuning.truth.ids import rows_of
from semrecall.tuning.truth.neighbors import Choice, Neighbors, cut_to_corpus, find_neighbors
from semrecall.tuning.truth.sources import Side, Source, Texts
from semrecall.tuning.user_function import Function

_FIRST_PASSAGES = 2000
_LEAST_FOUND = 0.02
"""A search that finds less of the truth at its best is searching something else."""
_MOST_UNKNOWN = 0.02
"""So many of the first hits may have been inserted since the vectors were saved."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """The queries, and any corpus that is not in a table."""

    folder: StrPath | None = None
    queries: Texts | None = None
    corpus: Texts | None = None
    query_vectors: StrPath | Vectors | None = None
    corpus_vectors: StrPath | Vectors | None = None
    metric: str | None = None
    embedder: Embedder | None = None
    trust_embedder: bool = False
    columns: Mapping[str, str] | None = None
    query_ids: Sequence[str] | None = None
    doc_ids: Sequence[str] | None = None
    """Both name the rows of the vectors."""
    only_queries: Container[str] | None = None

    @property
    def name(self) -> str:
        named = (self.folder, self.corpus_vectors, self.corpus, self.queries)
        paths = (Path(one).resolve().stem for one in named if isinstance(one, str | Path))
        return next(paths, "vectors")

    def asked(self) -> Side:
        side = self._source().side("queries", self.queries, self.query_vectors)
        return replace(side, ids=self.query_ids, only=self.only_queries)

    def documents(self) -> Side:
        side = self._source().side("corpus", self.corpus, self.corpus_vectors)
        return replace(side, ids=self.doc_ids)

    def read(self, documents: Side, display: Display) -> Collection:
        metric = self.metric or self._source().stated_metric()
        return read_collection(documents, self.asked(), metric, display)

    def from_files(self, display: Display) -> Collection:
        """If the corpus's vectors are named, the embedder is for the queries."""
        if self.corpus_vectors is None:
            return self.read(self.documents(), display)
        documents = replace(self, embedder=None).documents()
        collection = self.read(documents, display)
        for note in self.check_embedder(documents, collection.corpus):
            display.say(note)
        return collection

    def check_embedder(self, documents: Side, vectors: Vectors) -> list[str]:
        if self.embedder is None or self.trust_embedder:
            return []
        first = islice(documents.records(), _FIRST_PASSAGES) if documents.texts else ()
        return same_embedder.compare(self.embedder, list(map(text_of, first)), vectors)

    def _source(self) -> Source:
        return Source(self.folder, self.embedder, self.columns)


@dataclass(frozen=True)
class Functions:
    """The user's own search of any store."""

    search: str | Function
    exact: str | Function | None = None
    score_kind: ScoreKind | None = None


@dataclass(frozen=True)
class Index:
    """What is tuned: a library by its name, a table, or a function."""

    kind: str | StoreAddress | Functions
    knobs: Sequence[Knob] = ()


def open_source(
    address: StoreAddress | None, inputs: Inputs, k: int | None, display: Display
) -> Collection | Neighbors:
    """For `truth`. A table is searched at once, in the snapshot in which it is read."""
    if (asked := inputs.asked()).is_absent:
        raise asked.no_vectors()
    if address is None:
        return inputs.from_files(display)
    with open_table(address, inputs.metric) as table:
        return read_table(table, asked, k, display, trust_embedder=inputs.trust_embedder)


@contextmanager
def open_index(
    index: Index, inputs: Inputs, k: int, seed: int, choose: Choice, display: Display
) -> Iterator[Library | StoreBackend]:
    """`choose` gives the queries to tune on."""
    if isinstance(index.kind, str):
        if index.knobs:
            raise InvalidInputError("--knob goes only with --search or a table")
        collection = choose(inputs.from_files(display))
        yield open_library(index.kind, collection, inputs.name, k, seed, display)
    elif isinstance(index.kind, Functions):
        yield _open_functions(index.kind, index.knobs, inputs, k, choose, display)
    else:
        with open_table(index.kind, inputs.metric) as table:
            if table.index is None:
                raise InvalidInputError(
                    f"{table.title}: {table.vector_column} has no approximate index for "
                    f"{table.metric}, so there is nothing to tune"
                )
            table.knobs(k, index.knobs)  # a wrong name is told before the scan
            trusted = inputs.trust_embedder
            found = read_table(
                table, inputs.asked(), k, display, trust_embedder=trusted, choose=choose
            )
            reference = VectorReference(table.title, found)
            yield StoreBackend(table, reference, table.knobs(reference.truth.k, index.knobs))


def _open_functions(
    given: Functions,
    named: Sequence[Knob],
    inputs: Inputs,
    k: int,
    choose: Choice,
    display: Display,
) -> StoreBackend:
    store = FunctionStore(given.search, given.score_kind)
    exact = FunctionStore(given.exact, given.score_kind) if given.exact else None
    knobs, asked = store.knobs(k, named), inputs.asked()
    # Vectors that are given are the store's. The embedder is for the queries.
    documents = replace(inputs, embedder=None).documents()
    check = None if inputs.trust_embedder else inputs.embedder
    if documents.vectors is None and exact:
        if asked.is_absent:
            raise InvalidInputError(
                "give --queries, or give --corpus-vectors so that some of them can serve as queries"
            )
        ids, vectors = asked.read_for_store(display)
        # Only the queries are known, and under l2 any vector will do for one.
        chosen = choose(Collection(vectors[:0], as_queries(vectors), [], ids, "l2"))
        reference: Reference = _by_search(exact, chosen, inputs, documents, k, display)
        notes = _find_themselves(check, exact, reference.truth) if check else []
        return StoreBackend(store, reference, knobs, notes)

    if documents.vectors is None and not (documents.texts and inputs.embedder):
        raise InvalidInputError(
            "the truth needs --exact, a function that searches exactly, or --corpus-vectors"
        )
    collection = inputs.read(replace(documents, embedder=inputs.embedder), display)
    notes = [] if documents.vectors is None else inputs.check_embedder(documents, collection.corpus)
    k, cut = cut_to_corpus(k, collection)
    found = find_neighbors(choose(collection), k, display)
    reference = by_vectors = VectorReference(inputs.name, found)
    settings = [{knob.name: knob.middle for knob in knobs}]
    settings += [{knob.name: knob.values[end] for knob in knobs} for end in (-1, 0)]
    hits = _match_ids(store, settings, by_vectors, collection.doc_ids)
    notes += cut
    if store.row_ids is not None:
        notes.append(f"The hits of {store.name} were taken as row numbers of the corpus.")
    if exact:
        _match_ids(exact, [{}], by_vectors, collection.doc_ids)
        if not by_vectors.check_exact(exact.name, exact.search(by_vectors.queries, k, {}).hits):
            notes.append(f"The store has rows that the vectors lack, so {exact.name} is the truth.")
            reference = _by_search(exact, found.collection, inputs, documents, k, display)
    else:
        _check_whole(store.name, hits, collection.doc_ids)
    return StoreBackend(store, reference, knobs, notes)


def _by_search(
    exact: FunctionStore,
    chosen: Collection,
    inputs: Inputs,
    documents: Side,
    k: int,
    display: Display,
) -> SearchReference:
    asked, hits, exact.texts = inputs.asked(), list[Ranking](), {}
    with display.progress("Exact search") as update:
        for query in chosen.queries:
            hits += exact.search(query[None], k, {}).hits
            update(len(hits), len(chosen.queries), "queries")

    def candidates(run: Run) -> CandidatesFile:
        if asked.texts and documents.texts:
            return with_texts([run], asked.texts, documents.texts, columns=inputs.columns)
        if asked.texts and exact.texts:
            passages = (Candidate(doc_id, text) for doc_id, text in exact.texts.items())
            return formats.join([run], asked.queries(), passages)
        return formats.join([run])

    return SearchReference(inputs.name, exact, chosen, hits, candidates)


def _find_themselves(embedder: Embedder, exact: FunctionStore, truth: Truth) -> list[str]:
    def search(vectors: Vectors) -> list[Sequence[str]]:
        return [found.ids for found in exact.search(vectors, max(truth.k, 10), {}).hits]

    # Hits are surely in the store and pass its filter, as any passage of the corpus need not.
    queries = islice(truth.candidates().queries, PROBED_QUERIES)
    texts = {hit.id or "": text_of(hit) for query in queries for hit in query.candidates[:5]}
    return same_embedder.find_themselves(embedder, texts, search)


def _match_ids(
    store: FunctionStore, settings: Sequence[Params], reference: Reference, ids: Sequence[str]
) -> list[str]:
    """Sees whether its hits are the corpus's ids or its row numbers, and stops if neither.

    Returns some of them, as ids.
    """
    queries = reference.queries[:PROBED_QUERIES]
    true = list(map(reference.neighbors, range(len(queries))))
    for setting in settings:
        hits = [found.ids for found in store.search(queries, reference.truth.k, setting).hits]
        as_ids, as_rows = (
            np.mean([len(t.intersection(h)) / len(t) for h, t in zip(lists, true, strict=True)])
            for lists in (hits, [by_row(found, ids) for found in hits])
        )
        if as_rows > max(2 * as_ids, _LEAST_FOUND):
            store.row_ids = ids
            return by_row([*chain(*hits)], ids)
        if as_ids > _LEAST_FOUND:
            return [*chain(*hits)]
    example = next((repr(found[0]) for found in hits if found), "nothing")
    raise InvalidInputError(
        f"{store.name} finds almost none of the exact neighbors: it returns {example} and the "
        f"like, where they are {min(true[0])!r} and the like. The store has other ids or vectors "
        "than the corpus, was filled by another embedder, or has another --metric"
    )


def _check_whole(name: str, hits: Sequence[str], ids: Sequence[str]) -> None:
    """Against a part of the corpus, an index loses recall for every good hit from the rest."""
    known = rows_of(hits, ids)
    unknown = [hit for hit in hits if hit not in known]
    if len(unknown) > _MOST_UNKNOWN * len(hits):
        raise InvalidInputError(
            f"the corpus's {len(ids):,} vectors are only a part of the store: "
            f"{percent(len(unknown) / len(hits))} of the hits of {name} are not among them, such "
            f"as {unknown[0]!r}. Give all that it holds now, or --exact"
        )
