"""Rows from any format, with each row's place in its file. Cells become ids and numbers here."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self, TypeVar

import polars as pl

from semrecall.core.data.columns import IfPresent, matches, plain, usual_names
from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.files import InputFile

ROUNDED_ID = r"^\d([.,]\d+)?E\+\d+$"
"""What a spreadsheet leaves of a long numeric id."""
_FLOAT_ID = r"^-?\d+[.,]0$"
"""Data frames write a whole column of ids like this as soon as it has a gap."""

_T = TypeVar("_T")
_CHUNK_ROWS = 5000


@dataclass(frozen=True)
class InputTable:
    file: InputFile
    frame: pl.DataFrame
    places: pl.Series | None = None
    """Each row's number, in `unit`s. By default they count from 1."""
    unit: str = "line"
    separator: str | None = None
    """Set for a file that a spreadsheet may have saved."""
    nested: bool = False
    """Its rows have no place that an editor shows, so errors also give their first two cells."""
    headed: bool = False
    """The file names its columns. Otherwise the names are ours, and none needs choosing."""
    scores_decide: bool = False
    """Its format ignores ranks."""
    only_relevant: bool = False
    """It lists the relevant documents, and all others are not."""
    last_wins: bool = False
    """Its format lets a pair be graded again further down."""
    derived_ids: bool = False
    """Its ids follow from its texts, so they mean nothing to its author."""

    def number(self, row: int) -> int:
        return row + 1 if self.places is None else int(self.places[row])

    def place(self, row: int) -> str:
        pair = " (query {!r}, document {!r})".format(*self.frame.row(row)) if self.nested else ""
        return f"{self.unit} {self.number(row)}{pair}"

    def error(self, row: int, cause: str) -> InvalidInputError:
        return self.file.error(cause, self.place(row))

    def refuse(self, wrong: pl.Series, cells: pl.Series, cause: str) -> None:
        """Fail at the first wrong row, with its cell in place of the {} in `cause`."""
        if wrong.any():
            row = int(wrong.arg_true()[0])
            raise self.error(row, cause.replace("{}", repr(str(cells[row])[:60]), 1))

    def where(self, keep: pl.Series) -> Self:
        if keep.all():
            return self
        places = pl.int_range(1, len(keep) + 1, eager=True) if self.places is None else self.places
        return replace(self, frame=self.frame.filter(keep), places=places.filter(keep))

    def find(self, *roles: str) -> str | None:
        """The column for the first of these roles that has one."""
        chosen = {
            role: name
            for role, name in self.file.columns.items()
            if (self.headed and not isinstance(name, IfPresent))
            or plain(name) in ("", *map(plain, self.frame.columns))
        }
        for role in roles:
            found = matches(role, self.frame.columns, chosen)
            if len(found) > 1:
                raise self.file.error(
                    f"both {found[0]!r} and {found[1]!r} could be the {role} column; rename one, "
                    f"or choose it with `columns`"
                )
            if found:
                return found[0]
            if chosen.get(role):
                advice = "If that is another file's, choose it for that file with `columns=...`"
                raise self._lacks(chosen[role], f". {advice}")
        return None

    def need(self, *roles: str) -> str:
        if name := self.find(*roles):
            return name
        raise self._lacks(f"{roles[0]} (usual names: {usual_names(roles[0])})")

    def _lacks(self, what: str, advice: str = "") -> InvalidInputError:
        return self.file.unknown_layout(
            f"it has no column {what}, only {', '.join(self.frame.columns[:20])}{advice}"
        )

    def texts(self, name: str) -> pl.Series:
        cells = self.frame[name]
        if cells.dtype.is_nested() or cells.dtype == pl.Binary:
            raise self.file.error(f"column {name!r} holds {cells.dtype}, not one plain value a row")
        return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)

    def optional_texts(self, role: str) -> list[str | None]:
        if (name := self.find(role)) is None:
            return [None] * self.frame.height
        return [text or None for text in self.texts(name).str.strip_chars().to_list()]

    def objects(self, role: str) -> list[Any]:
        """The cells of a column that may hold objects, such as a query's tags."""
        if (name := self.find(role)) is None:
            return [None] * self.frame.height
        return list(map(_object, self.frame[name].to_list()))

    def ids(self, name: str) -> pl.Series:
        cells = self.frame[name]
        if cells.dtype.is_float():
            limit = 2**53 if cells.dtype == pl.Float64 else 2**24
            inexact = (cells != cells.floor()) | ~(cells.abs() < limit)
            self.refuse(inexact, cells, "the id {} is not an exact whole number; store ids as text")
            ids = cells.cast(pl.Int64).cast(pl.String)
        elif self.separator:
            ids = whole_ids(self.texts(name).str.strip_chars())
            rounded = ids.str.contains(ROUNDED_ID)
            self.refuse(rounded, ids, "a spreadsheet has rounded the id {}; save ids as text")
        else:
            ids = self.texts(name)
        self.refuse(ids.is_null() | (ids == ""), ids, f"it has no {name}")
        return ids

    def blank(self, name: str) -> pl.Series:
        cells = self.frame[name]
        if cells.dtype.is_numeric():
            return cells.is_null()
        return self.texts(name).str.strip_chars().fill_null("") == ""

    def parsed(self, name: str) -> pl.Series:
        """A column as floats, with null for whatever is not a number."""
        cells = self.frame[name]
        if cells.dtype.is_numeric():
            return cells.cast(pl.Float64)
        cells = self.texts(name).str.strip_chars()
        if self.separator and self._has_decimal_commas(cells):
            cells = cells.str.replace(",", ".", literal=True)
        return cells.cast(pl.Float64, strict=False)

    def _has_decimal_commas(self, cells: pl.Series) -> bool:
        commas = cells.filter(cells.str.contains(",", literal=True))
        if commas.is_empty() or cells.str.contains(".", literal=True).any():
            return False
        return self.separator == ";" or not commas.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all()

    def numbers(self, name: str, what: str, excused: pl.Series | None = None) -> pl.Series:
        """Finite numbers, and null in the `excused` rows."""
        values = self.parsed(name)
        wrong = ~values.is_finite().fill_null(False)
        if excused is not None and excused.any():
            values, wrong = values.clone().scatter(excused.arg_true(), None), wrong & ~excused
        if wrong.any():
            cells = self.frame[name]
            self.refuse(wrong & self.blank(name), cells, f"it has no {what}")
            cause = f"the {what} {{}} is not a finite number"
            if re.search(r",|\d\s\d", str(cells.filter(wrong)[0])):
                cause += "; use one decimal mark throughout, and no thousands separator"
            self.refuse(wrong, cells, cause)
        return values


def _object(value: object) -> object:
    """A cell of text has an object as JSON, or as pandas saves a dictionary."""
    if isinstance(value, str) and value.startswith("{"):
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                if isinstance(found := parse(value), dict):
                    return found
    return value


def _are_floats(ids: pl.Series) -> bool:
    return all(some.str.contains(_FLOAT_ID).all() for some in (ids[:1], ids))


def whole_ids(ids: pl.Series) -> pl.Series:
    return ids.str.head(-2) if _are_floats(ids) else ids


def chunks(items: Iterable[_T]) -> Iterator[list[_T]]:
    rest = iter(items)
    while chunk := list(islice(rest, _CHUNK_ROWS)):
        yield chunk


def from_cells(
    file: InputFile,
    names: Sequence[str],
    rows: Sequence[tuple[int, Sequence[str | None]]],
    **details: Any,
) -> InputTable:
    """From numbered rows with one cell for each name."""
    cells = zip(*(row for _, row in rows), strict=True) if rows else [()] * len(names)
    frame = pl.DataFrame([pl.Series(n, c, pl.String) for n, c in zip(names, cells, strict=True)])
    return InputTable(
        file, frame, pl.Series([place for place, _ in rows], dtype=pl.Int64), **details
    )


def with_rows(file: InputFile, parts: Iterable[InputTable]) -> Iterator[InputTable]:
    """The parts of a file, which must have a row between them."""
    is_empty = True
    for table in parts:
        # Records with only nested values have places, though no column.
        is_empty &= (table.frame if table.places is None else table.places).is_empty()
        yield table
    if is_empty:
        raise file.error("it has no rows of data")


def whole(file: InputFile, parts: Iterable[InputTable]) -> InputTable:
    tables = list(with_rows(file, parts))
    if len(tables) == 1:
        return tables[0]
    frame = pl.concat([table.frame for table in tables], how="diagonal", rechunk=True)
    places = pl.concat([table.places for table in tables if table.places is not None])
    return replace(tables[0], frame=frame, places=places)


def check_ids(ids: pl.Series, unfit: str, format: str) -> None:
    """Refuse to write ids that would not be read back as they are, as those that match `unfit`."""
    if ids.name != "tag" and _are_floats(ids):
        unfit = _FLOAT_ID
    for wrong in ids.filter(ids.str.contains(f"^$|{unfit}")).head(1):
        raise InvalidInputError(
            f"{format} cannot hold the {ids.name} {wrong!r}; the JSON formats hold any id"
        )
