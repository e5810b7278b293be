"""Joins runs with their queries and corpus, to make the candidates of a batch."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from semrecall.core.data.candidates import Candidate, CandidatesFile, Columns, Fields, Query
from semrecall.core.data.ids import as_texts, text_order
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.run import Run
from semrecall.core.data.scales import some_places
from semrecall.core.errors import InvalidInputError


@dataclass(frozen=True)
class EveryText:
    """A corpus in memory that is known to hold a plain text for each hit, so it needs no copy."""

    of: Callable[[list[str]], list[str | None]]


_Documents = Iterable[Candidate] | Callable[[Set[str]], Iterable[Candidate]]
"""A function is given the ids that are wanted."""
Corpus = _Documents | EveryText


class DanglingDocumentsError(InvalidInputError):
    """A run names documents that the corpus lacks."""


@dataclass(frozen=True, eq=False)
class _Queries(Sequence[Query]):
    """Makes each query as it is asked for, so that no object is kept for a candidate."""

    run: Run
    heads: list[tuple[int, Query]]
    """Each query's position in the run, and its text."""
    texts: Callable[[list[str]], list[str | None]]
    fields: Mapping[str, Fields]

    def __len__(self) -> int:
        return len(self.heads)

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return replace(self, heads=self.heads[at])
        position, query = self.heads[at]
        ranking = self.run.ranking(position)
        ids = list(ranking.ids)
        scores: list[Any] = list(ranking.scores or [None] * len(ids))
        fields: list[Any] = list(map(self.fields.get, ids)) if self.fields else [None] * len(ids)
        return replace(query, candidates=Columns(ids, self.texts(ids), scores, fields))


def _pool(runs: Sequence[Run], depth: int | None) -> Run:
    """Each query's documents by their best rank in any run, with their scores if there is one."""
    if depth is not None and depth < 1:
        raise InvalidInputError(f"the depth is {depth} but must be 1 or more")
    tops = [run.top(depth) for run in runs]
    if len(tops) == 1:
        return tops[0]
    hits = Pairs.concatenate([run.pairs for run in tops])
    ranks = np.concatenate([run.ranks() for run in tops])
    rows = np.lexsort([text_order(hits.doc_ids), ranks, hits.queries])
    return Run("pool", hits.query_ids, hits.by_query()[1], hits.doc_ids[rows]).top(None)


def join(
    runs: Sequence[Run],
    queries: Mapping[str, Query] | None = None,
    corpus: Corpus | None = None,
    *,
    depth: int | None = None,
    skip_dangling: bool = False,
) -> CandidatesFile:
    """Give the hits of runs their texts, which makes the candidates of a batch.

    Args:
        runs: From `read_rankings`. Several are pooled by each hit's best rank, without scores.
        queries: From `read_queries`.
        corpus: From `iter_corpus`. It is gone through once, and only the hits' texts are kept.
        depth: Take only this many hits of each list.
        skip_dangling: Leave out the ids that `queries` or `corpus` lacks, with a note. Otherwise
            they are an error.
    """
    for run in runs:
        if run.numbered and corpus is not None:
            raise InvalidInputError(
                f"{run.name}: it holds row numbers, which must first be given their ids"
            )
    run = _pool(runs, depth)
    if queries is None:
        queries = dict.fromkeys(run.query_ids, Query())
    known = np.array([query_id in queries for query_id in run.query_ids], dtype=np.bool_)
    hits = run.where(known.repeat(run.lengths)).doc_ids
    fields: dict[str, Fields] = {}
    if isinstance(corpus, EveryText):
        look_up, absent, has_texts = corpus.of, set[str](), bool(len(hits))
    else:
        wanted = set(as_texts(hits))
        texts, fields = (dict.fromkeys(wanted), {}) if corpus is None else _read(corpus, wanted)
        look_up, absent, has_texts = partial(by_id, texts), wanted.difference(texts), bool(texts)
    no_query = _lacking("queries lack", "query", [q for q in run.query_ids if q not in queries])
    no_document = _lacking("corpus lacks", "document", absent)
    if (dangling := no_query + no_document) and not (has_texts and skip_dangling):
        fix = ". `skip_dangling` goes on without them" if has_texts else ""
        raise (DanglingDocumentsError if no_document else InvalidInputError)(
            "; ".join(dangling) + fix
        )
    if corpus is not None and not has_texts:
        raise InvalidInputError("the run has no hits")
    if absent:
        run = run.where(np.array([doc_id not in absent for doc_id in as_texts(run.doc_ids)]))
    heads = [(at, replace(queries[q], id=q)) for at, q in enumerate(run.query_ids) if known[at]]
    return CandidatesFile(
        _Queries(run, heads, look_up, fields),
        {"pool": True} if len(runs) > 1 else {"score_kind": run.score_kind},
        [note for one in runs for note in one.notes]
        + [f"Skipped: {sentence}" for sentence in dangling],
    )


def by_id(texts: Mapping[str, str | None], ids: list[str]) -> list[str | None]:
    return list(map(texts.__getitem__, ids))


def _read(corpus: _Documents, wanted: Set[str]) -> tuple[dict[str, str | None], dict[str, Fields]]:
    texts: dict[str, str | None] = {}
    fields: dict[str, Fields] = {}
    for found in (corpus(wanted) if callable(corpus) else corpus) if wanted else ():
        if (doc_id := found.id) is None or doc_id not in wanted:
            continue
        if doc_id in texts and (texts[doc_id], fields.get(doc_id)) != (found.text, found.fields):
            raise InvalidInputError(
                f"the corpus has two different documents {doc_id!r}, and a run's id cannot tell "
                f"them apart. If it holds several languages or versions, as ESCI's products do in "
                f"product_locale, keep the rows of one"
            )
        texts[doc_id] = found.text
        if found.fields is not None:
            fields[doc_id] = found.fields
    return texts, fields


def _lacking(where: str, what: str, ids: Collection[str]) -> list[str]:
    named = some_places(sorted(ids), len(ids))
    return [f"the {where} {len(ids):,} of the run's {what} ids: {named}"] if ids else []
