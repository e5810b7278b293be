"""Records of one query with its candidates: our batches, rank_llm's and umbrela's."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from semrecall.core.data.candidates import Candidate, Query
from semrecall.core.data.records import as_candidate, as_query, to_tags
from semrecall.core.errors import InvalidInputError
from semrecall.formats.json import Document, Record


def fits(document: Document) -> bool:
    first = document.first.value
    if isinstance(queries := first.get("queries"), list) and queries:
        first = queries[0]
    return isinstance(first, dict) and isinstance(first.get("candidates"), list)


def settings(record: Record) -> dict[str, Any]:
    """What a batch holds beside its queries."""
    batch = record.value
    return {key: batch[key] for key in batch if key != "queries"} if "queries" in batch else {}


def records(document: Document) -> Iterator[Record]:
    for record in document:
        if (own := settings(record)) and own != settings(document.first):
            raise record.error("its settings are not the first batch's, so it needs its own file")
        yield from record.children("queries", "query") if "queries" in record.value else [record]


def query_of(record: Record, fields: Sequence[str] = ()) -> Query:
    """`fields` names those to keep beyond the usual ones."""
    record = replace(record, value=as_query(record.value))
    items = enumerate(record.items("candidates"), 1)
    query = Query(
        record.text("qid", "query_id", "id"),
        record.text("text", "query_text"),
        context=record.text("context"),
        tags=to_tags(record.value.get("tags")),
        candidates=[candidate_of(record, item, f"candidate {n}", fields) for n, item in items],
    )
    if not (query.id or query.text):
        raise record.error("the query has no id and no text")
    return query


def candidate_of(parent: Record, item: object, name: str, fields: Sequence[str]) -> Candidate:
    try:
        item = as_candidate(item, fields)
    except InvalidInputError as error:
        raise parent.child(item, name).error(str(error)) from None
    record = parent.child(item, name)
    doc_id, text = record.text("id", "doc_id", "_id"), record.text("text")
    own = record.child(record.value.get("fields") or {}, "fields").value
    if doc_id is None and text is None and not own:
        raise record.error("it has no id and no text")
    return Candidate(doc_id, text, None if doc_id == "-1" else _score(record), own or None)


def _score(record: Record) -> float | None:
    if (text := record.text("score")) is None:
        return None
    with suppress(ValueError):
        if math.isfinite(score := float(text)):
            return score
    raise record.error(f"the score {text[:60]!r} is not a finite number")


def rankings(document: Document) -> Iterator[tuple[Record, str, object]]:
    """Each query's id and hits."""
    for record in records(document):
        query = query_of(record)
        yield record, query.id or query.text or "", [(c.id, c.score) for c in query.candidates]
