"""CSV and TSV, as programs write them and as spreadsheets save them.

The header must be within the first 50 lines. A TSV may use quotes as CSV does or have them as
text, and is refused if it could be read both ways.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import polars as pl

from semrecall.core.data.columns import is_field, is_known, matches
from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import InputTable, chunks, from_cells

FORMULA = r"[=+\-@\t\r]"
"""A spreadsheet runs a cell that starts like this."""

_SEPARATORS = ",\t;|"
_BEIR_QRELS = ["query-id", "corpus-id", "score"]
_LONGEST_CELL = 1 << 26
_HEADERLESS = "a file with no header has {} on each line, but"


@dataclass(frozen=True)
class Header:
    separator: str
    line: int
    names: list[str]

    @property
    def width(self) -> int:
        """Without the unnamed columns at its end."""
        return max(at for at, name in enumerate(self.names, 1) if name)


def find_header(file: InputFile) -> Header | None:
    """The first line that holds two column names, or else the best if several do."""
    csv.field_size_limit(_LONGEST_CELL)
    best, most = None, 1
    for number, line in enumerate(file.head, 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = [name.strip() for name in cells]
            known = len({name for name in names if is_known(name, file.columns) or is_field(name)})
            # A line of data can hold a word such as "title", but seldom a number and two of them.
            if known > most and not (best and any(map(_is_number, names))):
                best, most = Header(separator, number, names), known
    return best


def tables(file: InputFile, header: Header | None = None) -> Iterator[InputTable]:
    header = header or find_header(file)
    if header is None:
        raise file.unknown_layout(
            f"no line near the top names its columns, such as query_id and doc_id; it starts with "
            f"{''.join(file.head).strip().splitlines()[0][:80]!r}. Add a header, or give `columns`"
        )
    names = _distinct(header.names)
    is_beir = header.names == _BEIR_QRELS
    for chunk in chunks(_rows(file, header)):
        table = from_cells(
            file, names, chunk, separator=header.separator, last_wins=is_beir, headed=True
        )
        unguarded = pl.all().str.replace(f"^'('*{FORMULA})", "$1")
        yield replace(table, frame=table.frame.select(unguarded))


def _distinct(names: Sequence[str]) -> list[str]:
    """A repeated name gets a trailing space, so that `InputTable.find` still sees the clash."""
    distinct: list[str] = []
    for name in names:
        name = name or " "
        while name in distinct:
            name += " "
        distinct.append(name)
    return distinct


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*-?\d+([.,]\d+)?\s*", cell))


def _dialect(separator: str, quoted: bool) -> dict[str, Any]:
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return {"delimiter": separator, "quoting": quoting, "skipinitialspace": True, "strict": True}


def _is_quoted(file: InputFile, header: Header) -> bool:
    """Many TSV files are written with no quoting, so a quote in them is part of the text."""
    if header.separator != "\t":
        return True
    reader, end, doubtful = csv.reader(file.lines(), **_dialect("\t", quoted=True)), 0, None
    try:
        for cells in reader:
            line, end = end + 1, reader.line_num
            if end > line and not doubtful and _are_rows("\t".join(cells), header):
                doubtful = line, end
    except csv.Error:
        return False
    if doubtful:
        raise file.error(
            f"a quote opens here and closes on line {doubtful[1]}, but the lines look like rows of "
            f"their own. If they are, put each such cell in quotes and double the quotes inside "
            f"it; if not, save the file as CSV or JSON Lines",
            f"line {doubtful[0]}",
        )
    return True


def _are_rows(lines: str, header: Header) -> bool:
    """Whether each line has the header's tabs. One that starts with a tab may be indented text."""
    return all(
        header.width <= line.count("\t") + 1 <= len(header.names) and not line.startswith("\t")
        for line in re.split("[\r\n]+", lines)
    )


def _rows(file: InputFile, header: Header) -> Iterator[tuple[int, list[str]]]:
    width, named = len(header.names), header.width
    repeated = header.names if header.line else None  # joined files each bring their header
    reader = csv.reader(file.lines(), **_dialect(header.separator, _is_quoted(file, header)))
    end = 0
    try:
        for cells in reader:
            line, end = end + 1, reader.line_num
            if line < header.line:
                filled = sum(bool(cell.strip()) for cell in cells)
                if filled >= max(named, 3) and any(map(_is_number, cells)):
                    raise file.error(f"it is above the header, line {header.line}", f"line {line}")
            elif line > header.line and "".join(cells).strip() and cells != repeated:
                if len(cells) != width:
                    _check_width(file, header, line, cells)
                    cells = (cells + [""] * width)[:width]
                yield line, cells
    except csv.Error as error:
        cause = f"its quotes do not pair up ({error}); double each quote inside a quoted cell"
        raise file.error(cause, f"line {end + 1}") from None


def _check_width(file: InputFile, header: Header, line: int, cells: list[str]) -> None:
    surplus = "".join(cells[len(header.names) :]).strip()
    if len(cells) >= header.width and not surplus:
        return
    stray = _stray_return(file, line)
    if stray or not _is_query_alone(file, header, len(cells)):
        raise file.error(
            f"the header has {header.width} cells but this row {len(cells)}, starting "
            f"{cells[0][:40]!r}"
            + ("; quote any cell that holds the separator" if surplus else stray),
            f"line {line}",
        )


def _is_query_alone(file: InputFile, header: Header, cells: int) -> bool:
    """Quepid, which knows a query by its text, ends the row there if it has no hits."""
    return bool(
        matches("query", header.names[cells - 1 : cells], file.columns)
        and matches("doc_id", header.names[cells:], file.columns)
        and not matches("query_id", header.names, file.columns)
    )


def _stray_return(file: InputFile, line: int) -> str:
    """A sentence if a carriage return, which editors hide, has split that line."""
    near = list(islice(file.lines(), max(line - 2, 0), line))
    split = next((text for text in near if text.endswith("\r") and text.strip()), None)
    if split is None or not any(text.endswith("\n") for text in file.head):
        return ""
    return (
        f". A lone carriage return after {split[:-1][-40:]!r} ends a line; replace it with a space"
    )


def id_and_text_tables(file: InputFile) -> Iterator[InputTable]:
    """MS MARCO's `id<TAB>text`, or its documents' `id<TAB>url<TAB>title<TAB>text`."""
    if find_header(file) or not any("\t" in line for line in file.head):
        yield from tables(file)
        return
    lines = ((n, line.rstrip("\r\n")) for n, line in enumerate(file.lines(), 1) if line.strip())
    names: list[str] = []
    for chunk in chunks((n, _unquoted(line.split("\t"))) for n, line in lines):
        names = names or _layout(file, chunk)
        for line, cells in chunk:
            if len(cells) < len(names) or "".join(cells[len(names) :]).strip():
                raise file.error(
                    f"{_HEADERLESS.format('<TAB>'.join(names))} this one has {len(cells) - 1} tabs"
                    + _stray_return(file, line),
                    f"line {line}",
                )
        yield from_cells(file, names, [(n, c[: len(names)]) for n, c in chunk], separator="\t")


def _layout(file: InputFile, rows: Sequence[tuple[int, list[str]]]) -> list[str]:
    """A heading that passed for a row would put every text after it on the wrong row."""
    line, first = rows[0]
    if len(first) >= 4 and first[1].lower().startswith("http"):
        return ["id", "url", "title", "text"]
    cause = None
    if not "".join(first[1:]).strip():
        cause = f"this one has only {first[0][:40]!r}; remove it"
    elif matches("doc_id", first[:1]) or matches("query_id", first[:1]):
        cause = f"this one looks like a header; name the column {first[1][:40]!r} `text`"
    elif len(first) == 4 and all(map(_is_number, first[:2])) and first[3].strip():
        cause = (
            "this one looks like a pair of MS MARCO's top1000. Add the header "
            "qid<TAB>pid<TAB>query<TAB>passage, and give it alone as the candidates"
        )
    elif " " in first[0].strip() and not any(" " in "".join(c[1:]).strip() for _, c in rows):
        cause = "here the text seems to come first; add the header text<TAB>id"
    if cause:
        raise file.error(f"{_HEADERLESS.format('id<TAB>text')} {cause}", f"line {line}")
    return ["id", "text"]


def _unquoted(cells: list[str]) -> list[str]:
    """Quotes are text here, unless they plainly come from a CSV writer."""
    all_quoted = cells[0].startswith('"')
    return [
        cell[1:-1].replace('""', '"')
        if (all_quoted or '""' in cell) and re.fullmatch(r'"([^"]|"")*"', cell)
        else cell
        for cell in cells
    ]


def to_csv(frame: pl.DataFrame, separator: str = ",") -> bytes:
    guarded = pl.col(pl.String).str.replace(f"^('*{FORMULA})", "'$1")
    return frame.with_columns(guarded).write_csv(separator=separator).encode()
