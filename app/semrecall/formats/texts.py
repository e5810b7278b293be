"""Reads queries and corpora."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set

import polars as pl

from semrecall.core.data.candidates import Candidate, Fields, Query
from semrecall.core.data.columns import matches, plain
from semrecall.core.data.records import RecordKeys, to_fields, to_tags
from semrecall.formats import csv, trec
from semrecall.formats.detect import TABLES, format_of
from semrecall.formats.io.files import InputFile, LayoutError, StrPath, choose
from semrecall.formats.io.table import InputTable, whole, with_rows

READERS = TABLES | {"csv": csv.id_and_text_tables, "topics": trec.topics}


class _Topics(dict[str, Query]):
    """NIST's topic 051 is query 51, but some runs keep the padding."""

    def __getitem__(self, query_id: str) -> Query:
        return super().__getitem__(trec.unpadded(query_id))

    def __contains__(self, query_id: object) -> bool:
        return super().__contains__(trec.unpadded(str(query_id)))


def read_queries(
    path: StrPath, format: str | None = None, *, columns: Mapping[str, str] | None = None
) -> dict[str, Query]:
    """By id, in the file's order."""
    file = InputFile(path, columns)
    format = format_of(file, format, "csv")
    queries = _Topics() if format == "topics" else dict[str, Query]()
    try:
        table = whole(file, choose(format, READERS, f"the queries in {path}")(file))
        # A query file's plain `id` is the query's.
        ids = table.ids(table.need("query_id", "doc_id"))
    except LayoutError as error:
        raise LayoutError(
            f"{error}. Queries are read from lines of id<TAB>text, from TREC topics, and from JSON "
            f"Lines, CSV or Parquet with a query_id and a text for each"
        ) from None
    texts = table.texts(table.need("query", "text", "title")).fill_null("").str.strip_chars()
    table.refuse(texts == "", ids, "query {} has no text")
    rows = zip(ids, texts, table.optional_texts("context"), table.objects("tags"), strict=True)
    for row, (query_id, text, context, tags) in enumerate(rows):
        query = Query(
            query_id, text, context=context, tags=to_tags(tags, file.columns.get("tags", "tags"))
        )
        if queries.setdefault(query_id, query) != query:
            raise table.error(row, f"query {query_id!r} appears again, with another text or tags")
    return queries


def iter_corpus(
    path: StrPath,
    format: str | None = None,
    *,
    only: Collection[str] | None = None,
    fields: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> Iterator[Candidate]:
    """Each document in the file's order, holding only a part of the file in memory.

    `only` keeps just those ids. `fields` names further columns to bring along.
    """
    wanted = only if only is None or isinstance(only, Set) else set(only)
    file, found = InputFile(path, columns), set[str]()
    read = choose(format_of(file, format, "csv"), READERS, f"the corpus in {path}")
    for table in with_rows(file, read(file)):
        found.update(field_names(table))
        ids = table.ids(table.need("doc_id"))
        if wanted is not None:
            keep = pl.Series([doc_id in wanted for doc_id in ids.to_list()], dtype=pl.Boolean)
            table, ids = table.where(keep), ids.filter(keep)
        for doc_id, (text, values) in zip(ids.to_list(), passages(table, fields), strict=True):
            yield Candidate(doc_id, text, None, values)
    # Only now, since a long stretch of JSON records may lack a field.
    check_fields(file, fields, found)


def passages(table: InputTable, extra: Sequence[str]) -> Iterator[tuple[str | None, Fields | None]]:
    """Each row's text and fields. `extra` names fields beyond the usual ones."""
    text = table.find("text")
    keys = RecordKeys.of(table.frame.columns, text, text and table.find("title"), extra)
    if not (keys.fields or table.find("fields")):
        table.need("text")
    texts = {name: table.texts(name) for name in (keys.text, keys.title) if name}
    if text and "text" not in table.file.columns:
        # JSON records need not all have their text under one key.
        for other in table.frame.columns:
            if matches("text", [other]) and table.frame[other].dtype == pl.String:
                texts[text] = texts[text].fill_null(table.frame[other])
    cells = {name: texts.get(name, table.frame[name]).to_list() for name in keys.used()}
    for own, *row in zip(table.objects("fields"), *cells.values(), strict=True):
        record = dict(zip(cells, row, strict=True))
        yield keys.read(record, to_fields(own) if isinstance(own, dict) else None)


def field_names(table: InputTable) -> set[str]:
    own = (name for cell in table.objects("fields") if isinstance(cell, dict) for name in cell)
    return set(map(plain, [*table.frame.columns, *own]))


def check_fields(file: InputFile, fields: Sequence[str], found: Collection[str]) -> None:
    if absent := [name for name in fields if plain(name) not in found]:
        raise file.error(f"it has no column {absent[0]!r} to use as a field")
