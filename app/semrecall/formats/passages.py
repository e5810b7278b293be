"""Queries and candidates with their texts, and what a judge is shown of a document."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from semrecall.core.text import FieldValue
from semrecall.formats.io import columns
from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import Table, cell

Fields = dict[str, FieldValue]


# Not frozen, which would make each of a million four times as slow to create.
@dataclass(slots=True)
class Candidate:
    """A document of a corpus is one without a score."""

    id: str | None
    text: str | None = None
    score: float | None = None
    fields: Fields | None = None

    def as_json(self) -> dict[str, Any]:
        given = {"id": self.id, "text": self.text, "score": self.score}
        if self.fields is None and None not in given.values():
            return given
        return _given(**given, fields=self.fields)


@dataclass(frozen=True, slots=True)
class Query:
    id: str | None
    text: str | None
    candidates: list[Candidate] = field(default_factory=list)
    context: str | None = None
    tags: dict[str, str] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        """One of the `queries` of POST /v1/batches."""
        given = _given(id=self.id, text=self.text, context=self.context, tags=self.tags or None)
        return given | {"candidates": [candidate.as_json() for candidate in self.candidates]}


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def titled(title: str | None, text: str) -> str:
    title = (title or "").strip()
    return text if text.startswith(title) else f"{title}\n{text}".rstrip()


def to_fields(values: Mapping[str, object]) -> Fields | None:
    fields: Fields = {}
    for name, value in values.items():
        if value in (None, "") or (isinstance(value, float) and not math.isfinite(value)):
            continue
        fields[name.strip()] = value if isinstance(value, str | int | float) else cell(value)
    return fields or None


def from_object(
    doc: Mapping[str, object], extra: Sequence[str] = ()
) -> tuple[str | None, Fields | None]:
    """A search engine's stored document: its text and `extra` fields, or else all its fields."""
    for key in columns.matches("text", doc, {}):
        title = next((doc[name] for name in columns.matches("title", doc, {})), None)
        fields = to_fields({name: doc.get(name) for name in extra})
        return titled(cell(title), cell(doc[key]) or ""), fields
    ids = columns.matches("doc_id", doc, {})
    return None, to_fields({name: value for name, value in doc.items() if name not in ids})


def present(table: Table, fields: Sequence[str]) -> list[str]:
    names = set(map(columns.plain, table.frame.columns))
    return [name for name in fields if columns.plain(name) in names]


def check_fields(file: InputFile, fields: Sequence[str], found: Collection[str]) -> None:
    if absent := [name for name in fields if name not in found]:
        raise file.error(f"it has no column {absent[0]!r} to use as a field")


def from_rows(table: Table, extra: Sequence[str]) -> Iterator[tuple[str | None, Fields | None]]:
    """Each row's text and fields. `extra` names fields beyond the usual ones."""
    text_name = table.find("text")
    title_name = table.find("title") if text_name else None
    by_plain = {columns.plain(name): name for name in table.frame.columns}
    names = [
        n for n in table.frame.columns if columns.is_field(n) and n not in (text_name, title_name)
    ]
    # One spelling for the usual names, since a field's name is part of what is judged.
    spelt = {name: "_".join(name.lower().replace("-", " ").split()) for name in names}
    spelt |= {by_plain[columns.plain(name)]: name for name in present(table, extra)}
    if not spelt:
        text_name = table.need("text")
    nothing = pl.repeat(None, table.frame.height, eager=True)
    texts = table.texts(text_name).fill_null("") if text_name else nothing
    titles = table.texts(title_name) if title_name else nothing
    values = [table.frame[name].to_list() for name in spelt]
    for text, title, *row in zip(texts.to_list(), titles.to_list(), *values, strict=True):
        fields = to_fields(dict(zip(spelt.values(), row, strict=True))) if row else None
        if fields and not text:
            yield title or None, fields
        else:
            yield titled(title, text or ""), fields
