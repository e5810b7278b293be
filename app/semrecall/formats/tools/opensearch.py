"""Judgment lists of OpenSearch's Search Relevance Workbench. They know a query by its text."""

import re

from semrecall.formats.io.table import InputTable
from semrecall.formats.json import Record, nested_table, to_json
from semrecall.formats.labels import LabelExport

_KINDS = ("model", "human", None)
_DESCRIPTION = "Written by semrecall. Labels by models: {}. By people: {}. Of unknown origin: {}."


def find(record: Record) -> Record | None:
    """The list itself, or the one in the reply to a GET."""
    if "judgmentRatings" in record.value:
        return record
    match record.value:
        case {"hits": {"hits": [{"_source": {"judgmentRatings": _} as found}]}}:
            return record.child(found, "_source")
    return None


def labels(record: Record) -> InputTable:
    about = record.text("name"), _kind(record)
    rows = []
    for query in record.children("judgmentRatings", "query"):
        ratings = list(query.children("ratings", "rating"))
        ratings += query.children("failures", "failure") if query.value.get("failures") else ()
        rows += [(query.need("query"), r.need("docId"), r.text("rating"), *about) for r in ratings]
    names = ["query", "doc_id", "rating", "source", "kind"]
    return nested_table(record.file, names, rows, "rating", last_wins=True)


def _kind(record: Record) -> str | None:
    if record.text("type") == "LLM_JUDGMENT":
        return "model"
    counts = re.fullmatch(_DESCRIPTION.format(*[r"(\d+)"] * 3), record.text("description") or "")
    kinds = zip(_KINDS, counts.groups(), strict=True) if counts else ()
    present = [kind for kind, count in kinds if count != "0"]
    return present[0] if len(present) == 1 else None


def to_judgments(out: LabelExport) -> bytes:
    frame = out.by_text(out.only())
    ratings: dict[str, list[dict[str, str]]] = {}
    for query, doc_id, grade, _ in frame.iter_rows():
        ratings.setdefault(query, []).append({"docId": doc_id, "rating": str(grade)})
    kinds = frame["kind"].to_list()
    return to_json(
        {
            "name": out.name,
            "description": _DESCRIPTION.format(*map(kinds.count, _KINDS)),
            "type": "IMPORT_JUDGMENT",
            "judgmentRatings": [{"query": q, "ratings": rated} for q, rated in ratings.items()],
        }
    )
