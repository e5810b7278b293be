"""Reads corpora."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set

import polars as pl

from semrecall.core.data.candidates import Candidate, Fields
from semrecall.core.data.columns import matches, plain
from semrecall.core.data.records import RecordKeys, to_fields
from semrecall.formats import csv, trec
from semrecall.formats.detect import TABLES, format_of
from semrecall.formats.io.files import InputFile, StrPath, choose
from semrecall.formats.io.table import InputTable, with_rows

READERS = TABLES | {"csv": csv.id_and_text_tables, "topics": trec.topics}


def iter_corpus(
    path: StrPath,
    format: str | None = None,
    *,
    only: Collection[str] | None = None,
    fields: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> Iterator[Candidate]:
    """Each document in the file's order, holding only a part of the file in memory.

    Args:
        format: csv (also for TSV), json or parquet. By default the file tells.
        only: Keep just the documents with these ids.
        fields: Further columns to bring along, beyond the usual ones such as `brand`.
        columns: Which column has a role, as in `{"text": "abstract"}`.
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
