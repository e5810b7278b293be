"""From posted queries to candidate lists: ids, canonical texts, and the checks on both."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from semrecall.core.data.candidates import Candidate, CandidateList, Columns, Fields, Query
from semrecall.core.data.ids import EMPTY_ID
from semrecall.core.data.scores import check_orders
from semrecall.core.data.text import (
    EMPTY_HASH,
    canonical,
    derived_id,
    render_passage,
    render_query,
    text_hash,
)
from semrecall.core.errors import InvalidInputError
from semrecall.store.datasets.datasets import DatasetSettings


@dataclass
class Intake:
    lists: list[CandidateList] = field(default_factory=list)
    texts: dict[bytes, str] = field(default_factory=dict)

    def add_texts(self, rendered: Sequence[str | None]) -> list[bytes | None]:
        keys = [text_hash(it) if it else None if it is None else EMPTY_HASH for it in rendered]
        texts: dict[Any, Any] = self.texts
        texts.update(zip(keys, rendered, strict=True))
        texts.pop(None, None)
        return keys


def take_in(queries: Sequence[Query], settings: DatasetSettings, judged: bool) -> Intake:
    """If the queries are to be `judged`, each of them and of their candidates needs a text."""
    _check_judged_fields(queries, settings.judged_fields)
    intake = Intake()
    by_id: dict[str, CandidateList] = {}
    for position, query in enumerate(queries, 1):
        ranked = _candidate_list(query, position, settings, judged, intake)
        if earlier := by_id.get(ranked.query_id):
            if not settings.pool:
                raise InvalidInputError(
                    f"{_query_name(query, position)} appears twice; give each query its own id, "
                    f'or set "pool": true to merge their candidates'
                )
            ranked = earlier.pooled_with(ranked)
        by_id[ranked.query_id] = ranked
    intake.lists = list(by_id.values())
    if settings.score_kind:
        scored = ((ranked.query_id, ranked.scores) for ranked in intake.lists if ranked.scores)
        check_orders(scored, settings.score_kind)
    if len(by_id) < len(queries):
        # A text that a later one replaced belongs to no dataset, so no purge would find it.
        used = {h for r in intake.lists for h in (r.query_hash, *r.passage_hashes)}
        intake.texts = {key: text for key, text in intake.texts.items() if key in used}
    return intake


def _query_name(query: Query, position: int) -> str:
    return f"query {query.id!r}" if query.id else f"query {position}"


def _candidate_list(
    query: Query, position: int, settings: DatasetSettings, judged: bool, intake: Intake
) -> CandidateList:
    name = _query_name(query, position)
    has_text = bool(canonical(query.text or ""))
    if not has_text and (judged or not query.id):
        raise InvalidInputError(f"{name} has no text" + ("" if query.id else " and no id"))
    rendered = render_query(query.text or "", query.context) if has_text else None
    [query_hash] = intake.add_texts([rendered])
    query_id = query.id or derived_id(query_hash or b"")

    candidates = Columns.of(query.candidates)
    if EMPTY_ID in candidates.ids:
        candidates = Columns.of([it for it in candidates if it.id != EMPTY_ID])
    hashes = intake.add_texts(_passages(candidates, settings.judged_fields))
    if not all(hashes):
        _check_textless(name, candidates, hashes, judged)
    scores = None if settings.pool else _scores(name, candidates)
    return CandidateList(
        query_id=query_id,
        query_hash=query_hash,
        tags=query.tags,
        doc_ids=_doc_ids(name, candidates, hashes),
        passage_hashes=hashes,
        scores=scores,
        text=query.text,
        context=query.context,
        fields=candidates.fields if any(candidates.fields) else None,
    )


def _passages(candidates: Columns, judged_fields: Sequence[str] | None) -> list[str | None]:
    if candidates.have_fields:
        return list(map(_passage, candidates.texts, candidates.fields, repeat(judged_fields)))
    return [text and canonical(text) for text in candidates.texts]


def _passage(
    text: str | None, fields: Fields | None, judged_fields: Sequence[str] | None
) -> str | None:
    if fields is None:
        return text and canonical(text)
    if judged_fields is None:
        judged_fields = [] if text else sorted(fields)
    return render_passage(text, fields, judged_fields)


def _check_judged_fields(queries: Sequence[Query], judged_fields: Sequence[str] | None) -> None:
    if not judged_fields:
        return
    present = {name for q in queries for c in q.candidates if c.fields for name in c.fields}
    if present and (absent := [name for name in judged_fields if name not in present]):
        raise InvalidInputError(
            f"`judged_fields` names {absent[0]!r}, which no candidate has; "
            f"their fields are {', '.join(sorted(present)[:20])}"
        )
    if not present and any(c.text for q in queries for c in q.candidates):
        raise InvalidInputError(
            f"the judges are to see the field {judged_fields[0]!r}, but no candidate has fields. "
            f"Send them, or use another dataset to judge the text alone"
        )


def _check_textless(
    query: str, candidates: Sequence[Candidate], hashes: Sequence[bytes | None], judged: bool
) -> None:
    for rank, (candidate, key) in enumerate(zip(candidates, hashes, strict=True), 1):
        if key is None and candidate.id is None:
            raise InvalidInputError(f"{query}, candidate {rank}: it has no text and no id")
        if key is None and judged:
            raise InvalidInputError(
                f"{query}, candidate {candidate.id!r}: it has no text to judge. Give it `text` or "
                f'`fields`, or use `"judges": []` to store ids alone'
            )


def _scores(query: str, candidates: Columns) -> list[float] | None:
    scores = [score for score in candidates.scores if score is not None]
    if scores and len(scores) < len(candidates):
        rank, bare = next((r, c) for r, c in enumerate(candidates, 1) if c.score is None)
        raise InvalidInputError(
            f"{query}, candidate {bare.id or rank!r}: it has no score, though others do; "
            f"give one to all of a query's candidates or to none"
        )
    return scores or None


def _doc_ids(query: str, candidates: Columns, hashes: Sequence[bytes | None]) -> list[str]:
    ids = candidates.ids
    if not all(ids):
        ids = [it or derived_id(key or b"") for it, key in zip(ids, hashes, strict=True)]
    if len(set(ids)) == len(ids):
        return ids
    seen = Counter[str]()
    for rank, doc_id in enumerate(ids):
        seen[doc_id] += 1
        if seen[doc_id] > 1:
            if candidates[rank].id:
                raise InvalidInputError(f"{query}: candidate {doc_id!r} appears twice")
            ids[rank] = f"{doc_id}-{seen[doc_id]}"
    return ids
