"""Reads files that hold queries together with their candidates' texts."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import polars as pl

from semrecall.core.data.candidates import Candidate, CandidatesFile, Query
from semrecall.core.data.columns import is_field, is_known
from semrecall.core.data.ids import EMPTY_ID
from semrecall.core.data.records import to_tags
from semrecall.core.data.scores import ScoreKind
from semrecall.formats import json
from semrecall.formats.csv import find_header
from semrecall.formats.detect import TABLES, format_of
from semrecall.formats.io.files import InputFile, StrPath, choose
from semrecall.formats.io.table import InputTable, whole
from semrecall.formats.runs import READERS, order
from semrecall.formats.texts import check_fields, field_names, passages
from semrecall.formats.tools import quepid, rank_llm

_T = TypeVar("_T")
_IF_A_RUN = "If it is a run, give `queries` and a `corpus` too"


def read_candidates(
    path: StrPath,
    format: str | None = None,
    *,
    score_kind: ScoreKind | None = None,
    fields: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> CandidatesFile:
    """Read queries with their candidates' texts.

    The file has one row a pair, a batch as JSON, rank_llm's or umbrela's requests, or a Quepid
    book. Rows are ordered as a run's are, and never by a field or a grade.

    Args:
        format: csv, json or parquet. By default the file tells.
        score_kind: What the rows' scores mean, and so which way to sort them.
        fields: Further columns to bring along, beyond the usual ones such as `brand`.
        columns: Which column has a role, as in `{"text": "abstract"}`.
    """
    file = InputFile(path, columns)
    format = format_of(file, format, "csv")
    if format in READERS.keys() - TABLES.keys() or (format == "csv" and not find_header(file)):
        raise file.error(f"it has no header that names a query and a text. {_IF_A_RUN}")
    if format == "json":
        document = json.Document(file)
        if "query_doc_pairs" in document.first.value:
            return CandidatesFile([q for b in document for q in quepid.book_queries(b, fields)])
        if rank_llm.fits(document):
            queries = [rank_llm.query_of(record, fields) for record in rank_llm.records(document)]
            return CandidatesFile(queries, rank_llm.settings(document.first))
    table = whole(file, choose(format, TABLES, f"the candidates in {path}")(file))
    if not table.find("query"):
        names = ", ".join(table.frame.columns[:20])
        raise file.error(f"it has no column query for the query's text, only {names}. {_IF_A_RUN}")
    return from_table(table, score_kind, fields)


def from_table(
    table: InputTable, score_kind: ScoreKind | None, fields: Sequence[str]
) -> CandidatesFile:
    texts = table.texts(table.need("query")).fill_null("").str.strip_chars()
    query_column, doc_column = table.find("query_id"), table.find("doc_id")
    keys = table.ids(query_column or table.need("query")).str.strip_chars()
    check_fields(table.file, fields, field_names(table))
    shown = list(passages(table, fields))
    doc_ids = table.ids(doc_column) if doc_column else pl.Series([str(p) for p in shown])
    # Beside what is read here, pairs often come with their labels.
    named = {**table.file.columns, **{name: name for name in fields}}
    used = [name for name in table.frame.columns if is_known(name, named) or is_field(name)]
    ordered, lines = order(table, keys, doc_ids, used, score_kind)
    rows = lines.tolist()
    scores = [None] * len(rows) if ordered.scores is None else ordered.scores.tolist()
    ids, contexts, text_of = doc_ids.to_list(), table.optional_texts("context"), texts.to_list()
    # Tags that are no object are more often the document's than the query's, unless chosen.
    chosen = table.file.columns.get("tags", "")
    tags = [
        to_tags(t, chosen) if chosen or isinstance(t, dict) else None for t in table.objects("tags")
    ]

    queries = []
    for key, start, end in zip(
        ordered.query_ids, ordered.offsets, ordered.offsets[1:], strict=False
    ):
        candidates, seen = [], set()
        for row, score in zip(rows[start:end], scores[start:end], strict=True):
            if doc_column and ids[row] in seen:
                raise table.error(row, f"query {key!r} has the document {ids[row]!r} twice")
            if ids[row] != EMPTY_ID:
                seen.add(ids[row])
                text, values = shown[row]
                candidates.append(Candidate(ids[row] if doc_column else None, text, score, values))
        text = _shared(table, rows[start:end], text_of, f"query {key!r} has another text")
        if text is None:
            raise table.error(rows[start], f"query {key!r} has no text")
        context = _shared(table, rows[start:end], contexts, f"query {key!r} has another context")
        own = _shared(table, rows[start:end], tags, f"query {key!r} has other tags") or {}
        query_id = key if query_column else None
        queries.append(Query(query_id, text, context=context, tags=own, candidates=candidates))
    return CandidatesFile(queries, notes=ordered.notes)


def _shared(
    table: InputTable, rows: list[int], cells: Sequence[_T | None], cause: str
) -> _T | None:
    """The one value that a query's rows have. It may be given on just one of them."""
    given = [row for row in sorted(rows) if cells[row]]
    for row in given:
        if cells[row] != cells[given[0]]:
            raise table.error(row, f"{cause} at {table.unit} {table.number(given[0])}")
    return cells[given[0]] if given else None
