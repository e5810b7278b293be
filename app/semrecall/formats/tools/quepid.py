"""Quepid's books and cases. They know a query by its text."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from urllib.parse import quote, unquote

import polars as pl

from semrecall.core.data.candidates import Candidate, Query
from semrecall.core.data.columns import is_field, plain
from semrecall.formats.csv import FORMULA
from semrecall.formats.io.table import InputTable, check_ids
from semrecall.formats.json import Record, nested_table, parse, to_json
from semrecall.formats.labels import LabelExport
from semrecall.formats.tools.rank_llm import candidate_of

# A book knows a judge only by e-mail address, so ours carry their kind in a reserved domain.
_OUR_ADDRESS = re.compile(r"(.+)@(human|model|rater)\.invalid")


def is_book_csv(table: InputTable) -> bool:
    names = list(map(plain, table.frame.columns))
    has_pair = {"query", "docid"} <= set(names) and not table.find("query_id")
    return has_pair and not table.find("grade", "score") and bool(_judges(table))


def _judges(table: InputTable) -> list[str]:
    taken = set(map(table.find, ("query", "doc_id", "text", "title", "rank", "context")))
    free = (name for name in table.frame.columns if name.strip() and name not in taken)
    return [name for name in free if not is_field(name)]


def book_csv(table: InputTable) -> InputTable:
    """One column a judge becomes one row a label. Row numbers, fields and notes are no judges."""
    seen = Counter[str]()
    parts, places = [], []
    for column in _judges(table):
        rated = table.where(~table.blank(column))
        if re.fullmatch(r"Unnamed: \d+|index", column) or not _holds_grades(rated, column):
            continue
        pair = rated.frame.select(query=table.need("query"), doc_id=table.need("doc_id"))
        name = _numbered(column.strip(), seen)
        parts.append(pair.with_columns(grade=rated.texts(column), source=pl.lit(name)))
        places += [rated.number(row) for row in range(pair.height)]
    if not parts:
        raise table.file.error("none of its columns holds grades")
    return replace(table, frame=pl.concat(parts), places=pl.Series(places), headed=False)


def _holds_grades(rated: InputTable, column: str) -> bool:
    """Distinct values count, so that a judge who often writes n/a is not taken for notes."""
    numbers = rated.parsed(column).filter(rated.texts(column).is_first_distinct())
    return len(numbers) >= max(2 * numbers.null_count(), 1)


def _numbered(name: str, seen: Counter[str]) -> str:
    seen[name] += 1
    return name if seen[name] == 1 else f"{name} {seen[name]}"


def book_labels(book: Record) -> InputTable:
    scale = book.value.get("scale")
    scale = " ".join(map(str, scale)) if isinstance(scale, list) else None
    names = ["query", "doc_id", "grade", "source", "kind", "scale"]
    rows = ((*row, scale) for row in _judgements(book))
    return nested_table(book.file, names, rows, "judgement")


def _judgements(book: Record) -> Iterator[tuple[str | None, ...]]:
    for pair in book.children("query_doc_pairs", "pair"):
        seen = Counter[str]()
        for judgement in (
            pair.children("judgements", "judgement") if pair.value.get("judgements") else ()
        ):
            address = judgement.text("user_email")
            if ours := _OUR_ADDRESS.fullmatch(address or ""):
                name, kind = unquote(ours[1]), None if ours[2] == "rater" else ours[2]
            else:
                # Quepid's AI judges have no address, and nor do anonymous people.
                name, kind = (address, "human") if address else (_numbered("Anonymous", seen), None)
            unrated = judgement.value.get("unrateable") or judgement.value.get("judge_later")
            rating = None if unrated else judgement.text("rating")
            yield pair.need("query_text").strip(), pair.need("doc_id"), rating, name, kind


def case_labels(case: Record) -> InputTable:
    rows = []
    for query in case.children("queries", "query"):
        if "relevant_documents" in query.value:
            raise case.file.error(
                "it is in the format of the Rated Ranking Evaluator (RRE), which is not read; "
                "export the Quepid case as Basic CSV instead"
            )
        text = query.need("query", "query_text")
        if isinstance(query.value.get("ratings"), list):
            ratings = query.children("ratings", "rating")
            rows += [(text, rating.need("doc_id"), rating.text("rating")) for rating in ratings]
        else:
            by_doc = query.child(query.value.get("ratings") or {}, "ratings")
            rows += [(text, doc_id, by_doc.text(doc_id)) for doc_id in by_doc.value]
    return nested_table(case.file, ["query", "doc_id", "grade"], rows, "rating")


def book_queries(book: Record, fields: Sequence[str]) -> list[Query]:
    ranked: dict[str, list[tuple[float, Candidate]]] = {}
    needs: dict[str, str | None] = {}
    for pair in book.children("query_doc_pairs", "pair"):
        query, doc = pair.need("query_text").strip(), pair.value.get("document_fields") or {}
        if isinstance(doc, str):
            doc = parse(book.file, doc, 1) if doc.lstrip().startswith("{") else {"text": doc}
        item = {"id": pair.need("doc_id"), "doc": pair.child(doc, "document_fields").value}
        position = pair.text("position") or ""
        candidate = candidate_of(pair, item, "document_fields", fields)
        rank = float(position) if position.isdecimal() else float("inf")
        ranked.setdefault(query, []).append((rank, candidate))
        needs[query] = needs.get(query) or pair.text("information_need") or None
    return [
        Query(None, query, context=needs[query], candidates=[candidate for _, candidate in hits])
        for query, unsorted in ranked.items()
        for hits in [sorted(unsorted, key=lambda hit: hit[0])]
    ]


def to_case(out: LabelExport) -> bytes:
    frame = out.by_text(out.only())
    check_ids(frame["doc_id"], rf"^'*{FORMULA}|^\s|\s$", "Quepid's CSV, unlike quepid-book,")
    # A space in front is Quepid's own guard against formulas.
    query = pl.col("query_id").str.replace(f"^({FORMULA})", " $1")
    return frame.select(query=query, docid="doc_id", rating="grade").write_csv().encode()


def to_book(out: LabelExport) -> bytes:
    pairs: dict[tuple[str, str], list[dict[str, object]]] = {}
    for source in out.sources:
        for query, doc_id, grade, kind in out.by_text(source).iter_rows():
            judgement = {"rating": grade, "user_email": _address(source.name, kind)}
            pairs.setdefault((query, doc_id), []).append(judgement)
    scale: Sequence[int] = sorted({grade for source in out.sources for grade in source.scale})
    listed = [
        {"query_text": query, "doc_id": doc_id, "judgements": judgements}
        for (query, doc_id), judgements in pairs.items()
    ]
    return to_json({"name": out.name, "scale": scale, "query_doc_pairs": listed})


def _address(name: str, kind: str | None) -> str:
    if kind == "human" and re.fullmatch(r"[^@\s]+@[^@\s]+", name):
        return name
    return f"{quote(name, safe='')}@{kind or 'rater'}.invalid"
