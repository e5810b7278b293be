"""JSON and JSON Lines as numbered records, and the checks on their parts."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

import polars as pl

from semrecall.core.data.columns import is_field, is_known, matches, plain
from semrecall.core.data.text import storable, to_text
from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import InputTable, chunks, from_cells

Json = dict[str, Any]
_NESTED = frozenset([dict, list])


@dataclass(frozen=True, slots=True)
class Record:
    """One object, which knows where it is for the sake of errors."""

    file: InputFile
    value: Json
    place: str | None = None

    def error(self, cause: str) -> InvalidInputError:
        return self.file.error(cause, self.place)

    def child(self, value: object, name: str) -> "Record":
        place = f"{self.place}, {name}" if self.place else name
        if not isinstance(value, dict):
            raise self.file.error(f"it must be an object, not {json.dumps(value)[:40]}", place)
        return Record(self.file, value, place)

    def items(self, key: str) -> list[Any]:
        if not isinstance(items := self.value.get(key), list):
            raise self.error(f"it has no list `{key}`")
        return items

    def children(self, key: str, name: str) -> Iterator["Record"]:
        for position, item in enumerate(self.items(key), 1):
            yield self.child(item, f"{name} {position}")

    def text(self, *keys: str) -> str | None:
        """The value of the first of these keys that has one."""
        for key in keys:
            if isinstance(value := self.value.get(key), dict | list):
                raise self.error(f"`{key}` must be text or a number, not {json.dumps(value)[:40]}")
            if value is not None:
                return to_text(value)
        return None

    def need(self, *keys: str) -> str:
        if text := self.text(*keys):
            return text
        raise self.error(f"it has no `{keys[0]}`")


class Document:
    """A file's records: its lines, the items of its array, or its one object. Read them once."""

    def __init__(self, file: InputFile) -> None:
        self.file, self.unit = file, "line"
        values = self._values()
        if (first := next(values, None)) is None:
            raise file.error("it has no records")
        self.first = self._record(*first)
        self._all = chain([first], values)

    def __iter__(self) -> Iterator[Record]:
        return (self._record(number, value) for number, value in self._all)

    def _record(self, number: int, value: object) -> Record:
        record = Record(self.file, {}).child(value, f"{self.unit} {number or 1}")
        return record if number else Record(self.file, record.value)

    def _values(self) -> Iterator[tuple[int, Any]]:
        if _are_lines([line.strip() for line in self.file.head if line.strip()]):
            lines = enumerate(self.file.lines(), 1)
            return ((n, parse(self.file, line, n)) for n, line in lines if line.strip())
        value = parse(self.file, "".join(self.file.lines()), 1)
        self.unit = "record"
        return enumerate(value, 1) if isinstance(value, list) else iter([(0, value)])

    def has(self, *roles: str) -> bool:
        """Whether the first record has a plain value for any of these columns."""
        keys = [k for k, v in self.first.value.items() if not isinstance(v, dict | list)]
        return any(matches(role, keys, self.file.columns) for role in roles)

    def tables(self) -> Iterator[InputTable]:
        """For records that are rows."""
        for chunk in chunks(self._all):
            rows = [self._flat(number, value) for number, value in chunk]
            frame = pl.DataFrame([_column(name, rows) for name in dict.fromkeys(chain(*rows))])
            places = pl.Series([number or 1 for number, _ in chunk])
            yield InputTable(self.file, frame, places, self.unit, headed=True)

    def _flat(self, number: int, value: object) -> Json:
        if isinstance(value, dict) and _NESTED.isdisjoint(map(type, value.values())):
            return value
        record = self._record(number, value)
        flat = {}
        for key, item in record.value.items():
            if type(item) not in _NESTED or is_field(key):
                flat[key] = item
            elif plain(key) in ("tags", "fields"):
                flat[key] = json.dumps(item) if isinstance(item, dict) else item
            elif is_known(key, self.file.columns):
                record.text(key)
            elif item and isinstance(item, list) and isinstance(item[0], str):
                flat[key] = item  # it may be asked for as a field, which a vector is not
        return flat


def _column(name: str, rows: list[Json]) -> pl.Series:
    values: list[Any] = [row.get(name) for row in rows]
    if is_field(name) or matches("text", [name]) or matches("context", [name]):
        values = [None if value != value else value for value in values]  # pandas' NaN
    # One look at all of a column's text is much faster than one at each cell.
    is_text = set(map(type, values)) == {str} and storable(text := "".join(values)) == text
    return pl.Series(name, values if is_text else list(map(to_text, values)), pl.String)


def _are_lines(starts: list[str]) -> bool:
    """Whether each line is a record, rather than part of one object that was wrapped by hand."""
    if not (starts and starts[0].startswith("{") and starts[0].endswith(("}", "},"))):
        return False
    try:
        if starts[1:]:
            json.loads(starts[0], strict=False)
    except (ValueError, RecursionError) as error:
        return getattr(error, "pos", 0) < len(starts[0])
    return True


def _object(pairs: list[tuple[str, Any]]) -> Json:
    value = dict(pairs)
    if len(value) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {repeated!r} twice")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_object, strict=False)


def parse(file: InputFile, text: str, line: int) -> Any:
    try:
        return _DECODER.decode(text.rstrip())
    except json.JSONDecodeError as error:
        near = error.doc[max(0, error.pos - 20) : error.pos + 20]
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise file.error(f"it is not valid JSON ({error.msg}) near {near!r}", place) from None
    except (RecursionError, ValueError) as error:
        raise file.error(f"the JSON from line {line} cannot be read: {error}") from None


def nested_table(
    file: InputFile, names: list[str], rows: Iterable[Iterable[object]], unit: str, **rules: bool
) -> InputTable:
    """For rows gathered from inside records. They have no line, so errors name their pair."""
    cells = [(number, list(map(to_text, row))) for number, row in enumerate(rows, 1)]
    return from_cells(file, names, cells, unit=unit, nested=True, **rules)


def to_json(value: Mapping[str, object]) -> bytes:
    return (json.dumps(value, ensure_ascii=False) + "\n").encode()
