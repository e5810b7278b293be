"""A table, and how it is drawn as plain text or as HTML."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from textwrap import wrap

from rich.cells import cell_len

from semrecall.core.wording import listing, percent, visible

DASH = "–"
NO_TAG = "(no tag)"
ROWS = 10
"""A list of the worst queries or pairs prints this many."""
_NOTE_WIDTH = 100


@dataclass(frozen=True)
class Null:
    """A figure that is undefined. It is drawn as a dash, with its reason under the table."""

    reason: str | None


Cell = str | Null


@dataclass(frozen=True)
class Table:
    """Every string is plain text and may come from a user. Any part may be empty."""

    title: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Cell]] = ()
    notes: Sequence[str] = ()
    text_columns: Sequence[int] = (0,)
    """These are aligned left, and the others right."""

    def printable(self) -> tuple[str, list[list[str]], list[str]]:
        """The title, the header and rows, and the notes, with the nulls' reasons first."""
        columns: dict[str, dict[str, list[Cell]]] = {}
        for row in self.rows:
            for name, cell in zip(self.header, row, strict=True):
                if isinstance(cell, Null) and cell.reason:
                    columns.setdefault(name, {}).setdefault(cell.reason, []).append(row[0])
        places: dict[str, list[str]] = {}
        for name, reasons in columns.items():
            column = (row[self.header.index(name)] for row in self.rows)
            mixed = len(reasons) > 1 or any(cell and isinstance(cell, str) for cell in column)
            for why, labels in reasons.items():
                rows = listing([str(label).strip() for label in labels], 3)
                places.setdefault(why, []).append(f"{name} ({rows})" if mixed else name)
        notes = [f"{DASH} {', '.join(names)}: {why}." for why, names in places.items()]
        cells = [
            [DASH if isinstance(cell, Null) else visible(cell) for cell in row]
            for row in ([self.header, *self.rows] if self.rows else [])
        ]
        return visible(self.title), cells, [visible(note) for note in (*notes, *self.notes)]


def number(value: float | None, reason: str | None, style: str = ".3f") -> Cell:
    return Null(reason) if value is None else format(value, style)


def span(ends: tuple[float, float] | None, reason: str | None, style: str = ".3f") -> Cell:
    return Null(reason) if ends is None else f"{ends[0]:{style}} to {ends[1]:{style}}"


def first_of(shown: int, total: int) -> str:
    """For a title, if a table is cut short."""
    return f" ({shown} of {total:,})" if shown < total else ""


def settings(k: int | None, queries: int, tolerance: float | None) -> str:
    within = "" if tolerance is None else f", tolerance {percent(tolerance)}"
    top = "" if k is None else f"top {k}, "
    return f"{top}{queries:,} {'query' if queries == 1 else 'queries'}{within}"


def as_text(tables: Iterable[Table]) -> str:
    """Free of escape codes, and not to be read as markup."""
    return "\n\n".join(filter(None, ("\n".join(_lines(table)) for table in tables)))


def _lines(table: Table) -> Iterator[str]:
    title, cells, notes = table.printable()
    if title:
        yield title
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    rule = [["-" * width for width in widths]] if cells else []
    for row in (*cells[:1], *rule, *cells[1:]):
        padding = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(
            cell + pad if column in table.text_columns else pad + cell
            for column, (cell, pad) in enumerate(zip(row, padding, strict=True))
        ).rstrip()
    for note in notes:
        yield from wrap(note, _NOTE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def as_html(tables: Iterable[Table]) -> str:
    body = "\n".join(part for table in tables for part in _elements(table))
    # Without these classes a notebook typesets whatever stands between two dollar signs.
    return f'<div class="semrecall tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _elements(table: Table) -> Iterator[str]:
    def row(tag: str, cells: list[str]) -> str:
        sides = (
            "left" if column in table.text_columns else "right" for column in range(len(cells))
        )
        inner = (
            f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(inner)}</tr>"

    title, cells, notes = table.printable()
    if title:
        yield f"<p><strong>{escape(title)}</strong></p>"
    if cells:
        yield f'<table style="margin-left:0"><thead>{row("th", cells[0])}</thead><tbody>'
        yield from (row("td", line) for line in cells[1:])
        yield "</tbody></table>"
    yield from (f"<p>{escape(note)}</p>" for note in notes)


def counts(source: object, names: str) -> list[Cell]:
    return [f"{getattr(source, name):,}" for name in names.split()]


def local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
