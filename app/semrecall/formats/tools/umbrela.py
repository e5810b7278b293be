"""umbrela's judgments: bare, in a list for each query, or on rank_llm's candidates."""

from collections.abc import Iterator

from semrecall.formats.io.table import InputTable
from semrecall.formats.json import Document, Record, nested_table
from semrecall.formats.tools import rank_llm

_Row = tuple[str | None, ...]


def fits(document: Document) -> bool:
    first = document.first.value
    is_bare = {"query", "passage", "judgment"} <= first.keys() and not document.has("doc_id")
    return is_bare or isinstance(first.get("judgments"), list) or rank_llm.fits(document)


def labels(document: Document) -> InputTable:
    rows = [row for record in rank_llm.records(document) for row in _rows(record)]
    # Ids count only if every judgment has them, since texts and ids cannot be mixed.
    query = 0 if all(row[0] for row in rows) else 1
    doc = 2 if all(row[2] for row in rows) else 3
    both = ["query_id", "query", "doc_id", "text"]
    names = [both[query], both[doc], "grade", "source", "kind"]
    chosen = ((row[query], row[doc], *row[4:]) for row in rows)
    return nested_table(document.file, names, chosen, "judgment")


def _rows(record: Record) -> Iterator[_Row]:
    if "candidates" in record.value and "judgments" not in record.value:
        query = rank_llm.query_of(record)
        for candidate, item in zip(query.candidates, record.items("candidates"), strict=True):
            if isinstance(item, dict):
                judged = record.child(item, "candidate")
                yield query.id, query.text, candidate.id, candidate.text, *_verdict(judged)
        return
    for item in (
        record.children("judgments", "judgment") if "judgments" in record.value else [record]
    ):
        pair = item.text("qid"), item.text("query"), item.text("docid"), item.text("passage")
        yield *pair, *_verdict(item)


def _verdict(item: Record) -> _Row:
    # umbrela writes a reply that it could not read as grade 0, with result_status 0.
    failed = item.text("result_status") in ("0", "false")
    return None if failed else item.text("judgment"), item.text("model"), "model"
