"""Makes a run of each query's hits, as a dictionary, a JSON file or a request holds them."""

from collections.abc import Collection, Mapping, Set
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from semrecall.core.data.columns import matches, names_distances
from semrecall.core.data.ids import IdColumn, to_column
from semrecall.core.data.order import by_score, check_unranked
from semrecall.core.data.packed import PackedIds, join_ids, join_scores
from semrecall.core.data.run import Ranking, Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.values import blaming, each_query, end_to_end, to_list, to_scores
from semrecall.core.errors import InvalidInputError

_ID_KEYS = ("id", "doc_id", "docid", "_id")
_OTHER_CHROMA_KEYS = {"documents", "metadatas", "embeddings", "uris", "data", "included", "include"}


class _Hits(NamedTuple):
    ids: Collection[Any]
    scores: Collection[Any] | None
    named: str = "score"
    """The key that the scores came under."""
    ranked: bool = True


class PackedHits(dict[str, Ranking]):
    """For hits that are made into a run more than once, and never change."""

    @cached_property
    def doc_ids(self) -> IdColumn:
        return join_ids([found.ids for found in self.values()])


def run_from_hits(name: str, hits: Mapping[str, Any], score_kind: ScoreKind | None = None) -> Run:
    """A list is in rank order. A mapping of documents to scores has no order, and is sorted."""
    if hits and all(map(_is_packed, hits.values())):
        return _from_packed(name, hits, score_kind)
    with blaming(name):
        if chroma_rows(hits):
            raise InvalidInputError(
                'Chroma\'s result names no queries; give {"ids": [...], "distances": [...]} under '
                "each query's id"
            )
        lists = each_query(hits, _split)
        ranked = {found.ranked for found in lists.values() if found.ids}
        if len(ranked) > 1:
            raise InvalidInputError(
                "some queries have a list of hits and others their scores by id; use one form"
            )
        offsets = np.cumsum([0, *(len(found.ids) for found in lists.values())])
        doc_ids = end_to_end({q: found.ids for q, found in lists.items()}, to_column, "hit")
        distances = any(map(names_distances, {found.named for found in lists.values()}))
        run = Run(name, list(lists), offsets, doc_ids, None, score_kind, has_distances=distances)
        if any(found.scores for found in lists.values()):
            scores = {q: found.scores or [None] * len(found.ids) for q, found in lists.items()}
            run = run.with_scores(end_to_end(scores, to_scores, "hit"))
    if True in ranked or run.scores is None:
        return run
    return check_unranked(run).take(by_score(run))


def _is_packed(hits: object) -> bool:
    return type(hits) is Ranking and type(hits.ids) is PackedIds


def _from_packed(name: str, hits: Mapping[str, Any], score_kind: ScoreKind | None) -> Run:
    sizes = [len(found.ids) for found in hits.values()]
    doc_ids = (hits if isinstance(hits, PackedHits) else PackedHits(hits)).doc_ids
    run = Run(name, list(hits), np.cumsum([0, *sizes]), doc_ids, None, score_kind)
    if not any(scores := [found.scores for found in hits.values()]):
        return run
    with blaming(name):
        return run.with_scores(join_scores(scores, sizes))


def run_to_hits(run: Run) -> dict[str, dict[str, Any]]:
    """The most compact form that `run_from_hits` reads."""
    return {query_id: vars(ranking) for query_id, ranking in run.rankings().items()}


def chroma_rows(result: object) -> dict[str, Any] | None:
    """Each row's hits, if it is what Chroma's `query` returns: a list of lists under each key."""
    if not isinstance(result, Mapping) or "distances" not in result:
        return None
    ids, distances = result.get("ids"), result["distances"]
    if not (isinstance(ids, list) and set(map(type, ids)) == {list}):
        return None
    distances = [None] * len(ids) if distances is None else to_list(distances)
    # A row that only one of the two has then fails as a query whose lengths differ.
    rows = zip_longest(ids, distances, fillvalue=list[Any]())
    return {str(row): {"ids": i, "distances": d} for row, (i, d) in enumerate(rows)}


def _split(hits: Any) -> _Hits:
    if isinstance(hits, Ranking):
        return _columns(hits.ids, hits.scores)
    if type(hits) is not list and isinstance(hits, Mapping):
        if not isinstance(hits.get("ids"), list):
            return _Hits(hits.keys(), hits.values(), ranked=False)
        if (rows := chroma_rows(hits)) and len(rows) == 1:
            return _split(rows["0"])
        key = "scores" if "scores" in hits else "distances"
        if extra := hits.keys() - {"ids", key, *_OTHER_CHROMA_KEYS}:
            raise InvalidInputError(
                f"beside `ids` it can have `scores` or `distances`, but not {min(extra)!r}"
            )
        scores = hits.get(key)
        return _columns(hits["ids"], None if scores is None else to_list(scores), key)
    if isinstance(hits, Set):
        raise InvalidInputError("a set has no order; give a list, best first")
    items = to_list(hits)
    types = set(map(type, items))
    if types <= {str, int}:
        return _Hits(items, None)
    key = _score_key(items[0])
    if types == {dict} and None not in (ids := [hit.get("id") for hit in items]):
        scores = [hit.get(key) for hit in items]
        return _Hits(ids, None if scores.count(None) == len(ids) else scores, key)
    if types <= {tuple, list}:
        with suppress(ValueError):
            return _Hits([doc_id for doc_id, _ in items], [score for _, score in items])
    doc_ids, given = zip(*(_as_pair(hit, key) for hit in items), strict=True)
    return _Hits(doc_ids, given, key)


def _score_key(hit: object) -> str:
    if not isinstance(hit, Mapping) or "score" in hit:
        return "score"
    return next(iter(matches("score", map(str, hit))), "score")


def _columns(ids: Collection[Any], scores: Collection[Any] | None, named: str = "scores") -> _Hits:
    if scores is not None and len(scores) != len(ids):
        raise InvalidInputError(f"it has {len(ids)} ids but {len(scores)} scores")
    return _Hits(ids, scores, named)


def _as_pair(hit: Any, score_key: str) -> tuple[Any, Any]:
    if isinstance(hit, Mapping):
        if (key := next((key for key in _ID_KEYS if key in hit), None)) is None:
            raise InvalidInputError(f'the hit {hit!r:.60} has no "id"')
        return hit[key], hit.get(score_key)
    if not isinstance(hit, tuple | list):
        return hit, None
    if len(hit) != 2:
        raise InvalidInputError(f"the hit {hit!r:.60} must be an id or (id, score)")
    return hit[0], hit[1]
