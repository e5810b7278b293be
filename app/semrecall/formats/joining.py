"""Joins runs with their queries and corpus, to make the candidates of a batch."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from semrecall.core.candidates import Candidate, Fields, Query
from semrecall.core.data.ids import as_texts, text_order
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.run import Run
from semrecall.core.errors import InvalidInputError

_NAMED_IDS = 10


@dataclass(frozen=True)
class Joined:
    queries: Sequence[Query]
    """Without the dangling ids."""
    dangling_queries: list[str]
    """In a run, but not among the queries."""
    dangling_documents: list[str]
    """In a run, but not in the corpus."""

    def dangling(self) -> list[str]:
        """A sentence for each kind of dangling id."""
        return [
            f"the {where} {len(ids):,} of the run's {what} ids: {', '.join(ids[:_NAMED_IDS])}"
            + (", ..." if len(ids) > _NAMED_IDS else "")
            for ids, what, where in (
                (self.dangling_queries, "query", "queries lack"),
                (self.dangling_documents, "document", "corpus lacks"),
            )
            if ids
        ]


@dataclass(frozen=True, eq=False)
class _Queries(Sequence[Query]):
    """Makes each query as it is asked for, so that no object is kept for a candidate."""

    run: Run
    heads: list[tuple[int, Query]]
    """Each query's position in the run, and its text."""
    texts: Mapping[str, str | None] | None
    """None for ids alone."""
    fields: Mapping[str, Fields]

    def __len__(self) -> int:
        return len(self.heads)

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return replace(self, heads=self.heads[at])
        position, query = self.heads[at]
        ranking, texts = self.run.ranking(position), self.texts
        hits = zip(ranking.ids, ranking.scores or [None] * len(ranking.ids), strict=True)
        candidates = [
            Candidate(doc_id, texts[doc_id] if texts else None, score, self.fields.get(doc_id))
            for doc_id, score in hits
            if texts is None or doc_id in texts
        ]
        return replace(query, candidates=candidates)


def pool(runs: Sequence[Run], depth: int | None) -> Run:
    """Each query's documents by their best rank in any run, with their scores if there is one."""
    if depth is not None and depth < 1:
        raise InvalidInputError(f"the depth is {depth} but must be 1 or more")
    for run in runs:
        if run.numbered:
            raise InvalidInputError(
                f"{run.name}: it holds row numbers, which must first be given their ids"
            )
    tops = [run.top(depth) for run in runs]
    if len(tops) == 1:
        return tops[0]
    hits = Pairs.concatenate([run.pairs for run in tops])
    ranks = np.concatenate([run.ranks() for run in tops])
    rows = np.lexsort([text_order(hits.doc_ids), ranks, hits.queries])
    return Run("pool", hits.query_ids, hits.by_query()[1], hits.doc_ids[rows]).top(None)


def ids_alone(runs: Sequence[Run], depth: int | None) -> Sequence[Query]:
    run = pool(runs, depth)
    return _Queries(run, [(at, Query(q, None)) for at, q in enumerate(run.query_ids)], None, {})


def join(
    runs: Sequence[Run],
    queries: Mapping[str, Query],
    corpus: Iterable[Candidate] | Callable[[Set[str]], Iterable[Candidate]],
    *,
    depth: int | None = None,
    skip_dangling: bool = False,
) -> Joined:
    """Go through the corpus once, keeping only the documents within `depth` of some run.

    A corpus that is a function is given the ids that are wanted. Dangling ids are an error that
    lists them, unless they are to be skipped.
    """
    run = pool(runs, depth)
    known = np.array([query_id in queries for query_id in run.query_ids], dtype=np.bool_)
    wanted = set(as_texts(run.where(known.repeat(run.lengths)).doc_ids))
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
    heads = [(at, queries[q]) for at, q in enumerate(run.query_ids) if q in queries]
    joined = Joined(
        _Queries(run, heads, texts, fields),
        sorted(set(run.query_ids).difference(queries)),
        sorted(wanted.difference(texts)),
    )
    if not texts or (joined.dangling() and not skip_dangling):
        raise InvalidInputError("; ".join(joined.dangling()) or "the run has no hits")
    return joined
