"""Records of one query with its candidates: our batches, rank_llm's and umbrela's."""

import math
from collections.abc import Iterator
from typing import Any

from semrecall.formats.io.table import Stated, Table, cell
from semrecall.formats.json import Document, Record, nested_table
from semrecall.formats.passages import Candidate, Query, from_object, titled


def fits(document: Document) -> bool:
    first = document.first.value
    if isinstance(queries := first.get("queries"), list) and queries:
        first = queries[0]
    return isinstance(first, dict) and isinstance(first.get("candidates"), list)


def settings(document: Document) -> dict[str, Any]:
    """What a batch holds beside its queries."""
    first = document.first.value
    return {key: first[key] for key in first if key != "queries"} if "queries" in first else {}


def records(document: Document) -> Iterator[Record]:
    for record in document:
        yield from record.children("queries", "query") if "queries" in record.value else [record]


def query_of(record: Record) -> Query:
    head = record
    if isinstance(record.value.get("query"), dict):
        head = record.child(record.value["query"], "query")
    tags = record.child(record.value.get("tags") or {}, "tags")
    query = Query(
        head.text("qid", "query_id", "id"),
        head.text("text", "query", "query_text"),
        [_candidate(record, item, at) for at, item in enumerate(record.items("candidates"), 1)],
        head.text("context") or record.text("context"),
        {name: value for name in tags.value if (value := tags.text(name)) is not None},
    )
    if not (query.id or query.text):
        raise record.error("the query has no id and no text")
    return query


def _candidate(query: Record, item: object, rank: int) -> Candidate:
    if isinstance(item, str):
        return Candidate(None, item)
    record = query.child(item, f"candidate {rank}")
    doc, fields = record.value.get("doc"), record.value.get("fields")
    if isinstance(doc, dict):
        text, fields = from_object(doc)
    else:
        text = record.text("text", "doc", "contents", "segment", "passage", "content", "body")
        text = None if text is None else titled(record.text("title"), text)
        fields = fields and record.child(fields, "fields").value
    doc_id = record.text("id", "docid", "doc_id", "_id")
    if doc_id is None and text is None and not fields:
        raise record.error("it has no id and no text")
    return Candidate(doc_id, text, None if doc_id == "-1" else _score(record), fields or None)


def _score(record: Record) -> float | None:
    if (text := record.text("score")) is None:
        return None
    try:
        if math.isfinite(score := float(text)):
            return score
    except ValueError:
        pass
    raise record.error(f"the score {text[:60]!r} is not a finite number")


def rankings(document: Document) -> Table:
    query_ids: dict[str, None] = {}
    rows = []
    for record in records(document):
        query = query_of(record)
        query_id = query.id or query.text or ""
        if query_id in query_ids:
            raise record.error(f"query {query_id!r} appears twice")
        query_ids[query_id] = None
        rows += [(query_id, c.id, cell(c.score), r) for r, c in enumerate(query.candidates, 1)]
    stated = Stated(settings(document).get("score_kind"), list(query_ids), scores_optional=True)
    return nested_table(document.file, ["query_id", "doc_id", "score", "rank"], rows, "hit", stated)
