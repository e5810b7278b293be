"""From a table of labels to sources: each grade is read, and checked against its scale."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from semrecall.core.data.columns import plain
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.qrels import Qrels
from semrecall.core.data.rubric import MAX_GRADE
from semrecall.core.data.scales import Counts, off_scale, some_places, span
from semrecall.formats.io.table import InputTable
from semrecall.formats.labels import LabelsFile, Skipped

_ESCI_WORDS = {"exact": 3, "substitute": 2, "complement": 1, "irrelevant": 0}
ESCI_NAMES = _ESCI_WORDS | {word[0]: grade for word, grade in _ESCI_WORDS.items()}
"""In the order of the `esci` rubric."""

_YES_NO = {"true": 1, "false": 0, "yes": 1, "no": 0}
_KINDS = {"human": "human", "model": "model", "judge": "model", "llm": "model"}


@dataclass(frozen=True)
class Draft:
    """One source's rows, before its scale is settled."""

    name: str
    table: InputTable
    cells: pl.Series
    values: pl.Series
    """Null where the cell is not a grade. Only ratings can be fractions."""
    scale: tuple[int, ...] | None
    """If the file states it."""
    undecided: int

    def counts(self) -> Counts:
        return dict(sorted(self.values.drop_nulls().cast(pl.Int64).value_counts().iter_rows()))


def drafts(table: InputTable, names: Mapping[str, int] | None) -> list[Draft]:
    column = table.need("grade", "score")
    if not table.find("grade") and table.find("rank"):
        raise table.file.error("it has ranks and scores but no grades, so it looks like a run")
    is_esci = plain(column) == "escilabel" and names is None
    words = ESCI_NAMES if is_esci else {k.strip().lower(): v for k, v in (names or {}).items()}
    parts = {table.file.stem: table}
    if (by := table.find("source")) and not table.blank(by).all():
        sources = table.ids(by)
        if table.separator:
            _check_spellings(table, sources)
        parts = {name: table.where(sources == name) for name in sources.unique(maintain_order=True)}
    result = []
    for name, rows in parts.items():
        graded = rows.where(~rows.blank(column))
        values = _values(graded, column, words)
        scale = tuple(sorted(set(words.values()))) if is_esci else _stated_scale(graded)
        undecided = rows.frame.height - graded.frame.height
        result.append(Draft(name, graded, graded.frame[column], values, scale, undecided))
    if not any(draft.values.len() for draft in result):
        raise table.file.error("it has no grades")
    return result


def _check_spellings(table: InputTable, sources: pl.Series) -> None:
    """A name that was typed in two ways would split one rater in two."""
    spellings: dict[str, str] = {}
    for name in sources.unique(maintain_order=True):
        key = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (first := spellings.setdefault(key, name)) != name:
            row = int((sources == name).arg_true()[0])
            raise table.error(row, f"the source {name!r} is nearly {first!r}; spell it one way")


def _values(table: InputTable, column: str, words: Mapping[str, int]) -> pl.Series:
    numbers = table.parsed(column)
    if words or numbers.has_nulls():
        spelt = table.texts(column).str.strip_chars().str.to_lowercase()
        named = spelt.replace_strict({**_YES_NO, **words}, default=None, return_dtype=pl.Float64)
        numbers = named.zip_with(named.is_not_null(), numbers)
    fit = numbers.abs() <= MAX_GRADE
    if plain(column) == "rating" and not words and (fit & (numbers != numbers.floor())).any():
        return numbers.clone().scatter((~fit).arg_true(), None)
    fit &= numbers == numbers.floor()
    values = numbers.cast(pl.Int64, strict=False).alias("grade")
    return values if fit.all() else values.scatter((~fit).arg_true(), None)


def _setting(table: InputTable, role: str) -> list[int] | None:
    """Whole numbers that all the rows of a source share."""
    column = table.find(role)
    if column is None or (blank := table.blank(column)).all():
        return None
    table = table.where(~blank)
    cells = table.texts(column).str.strip_chars().str.replace_all(r"[.,]0\b", "")
    table.refuse(cells != cells[0], cells, f"its {role} {{}} differs from the source's first")
    unfit = ~cells.head(1).str.contains(r"^-?[0-9]{1,3}(\s+-?[0-9]{1,3})*$")
    table.refuse(unfit, cells, f"the {role} {{}} is not whole numbers with spaces between them")
    return [int(number) for number in cells[0].split()]


def _stated_scale(table: InputTable) -> tuple[int, ...] | None:
    grades = _setting(table, "scale")
    return None if grades is None else tuple(sorted(grades))


def settle(
    drafts: Sequence[Draft], scales: Sequence[tuple[int, ...]], stated: bool, skip: bool
) -> LabelsFile:
    first = drafts[0].table
    query, doc = first.need("query_id", "query"), first.need("doc_id", "text")
    sources, skipped = [], []
    for draft, scale in zip(drafts, scales, strict=True):
        table = draft.table
        is_stated, values = stated or bool(draft.scale), draft.values
        if values.dtype.is_float() and not is_stated:
            on_scale, scale = values.is_not_null(), span(values.drop_nulls().to_numpy())
        else:
            on_scale = values.is_in(pl.Series(scale, dtype=values.dtype).implode()).fill_null(False)
            values = values.cast(pl.Int64)
        off = (~on_scale).arg_true().to_list()
        if off and not (skip and on_scale.any()):
            raise table.file.error(_off_scale(draft, off, scale, is_stated))
        skipped += [
            Skipped(table.place(row), f"the grade {_spelt(draft, row)} is off the scale")
            for row in off
        ]
        table = table.where(on_scale)
        threshold = _setting(table, "relevant_from")
        source = Qrels(
            draft.name,
            Pairs.from_columns(table.ids(query), table.ids(doc)),
            values.filter(on_scale).to_numpy(),
            scale,
            is_stated,
            threshold[0] if threshold else None,
            draft.undecided,
            _kinds(table),
            only_relevant=table.stated.only_relevant,
        )
        sources.append(_without_repeats(source, table, skipped))
    by_text = not first.find("query_id"), not first.find("doc_id")
    return LabelsFile(str(first.file.path), sources, skipped, *by_text)


def _spelt(draft: Draft, row: int) -> str:
    value = draft.values[row]
    return repr(str(draft.cells[row])[:30]) if value is None else str(value)


def _off_scale(draft: Draft, rows: list[int], scale: tuple[int, ...], stated: bool) -> str:
    places = (f"{draft.table.place(row)} has {_spelt(draft, row)}" for row in rows)
    source = "" if draft.name == draft.table.file.stem else f" of source {draft.name!r}"
    if draft.values[rows[0]] is None:
        return (
            f"{some_places(places, len(rows))}, but a grade{source} is a whole number from "
            f"-{MAX_GRADE} to {MAX_GRADE}. Map named grades to numbers with `names`, or leave such "
            f"labels out with `skip_off_scale`"
        )
    return (
        f"{off_scale(places, len(rows), scale, stated)}{source}. State the right `scale`, or leave "
        f"such labels out with `skip_off_scale`"
    )


def _kinds(table: InputTable) -> pl.Series | None:
    if column := table.find("kind"):
        cells = table.texts(column).str.strip_chars().str.to_lowercase()
        kinds = cells.replace_strict(_KINDS, default=None, return_dtype=pl.String)
        # With no known value, the column is about something else.
        if kinds.is_not_null().any():
            unknown = kinds.is_null() & ~table.blank(column)
            table.refuse(unknown, table.frame[column], "the kind {} is neither human nor model")
        return kinds
    return None


def _without_repeats(source: Qrels, table: InputTable, skipped: list[Skipped]) -> Qrels:
    if (firsts := source.pairs.firsts) is None:
        return source
    grades = source.grades
    latest: dict[int, int] = {}
    for row in source.pairs.repeats().tolist():
        earlier = latest.get(first := int(firsts[row]), first)
        latest[first] = row
        if grades[row] == grades[earlier]:
            continue
        if not table.stated.last_wins:
            query_id, doc_id = source.pairs.at(row)
            raise table.error(
                row,
                f"query {query_id[:60]!r} and document {doc_id[:60]!r} have the grade "
                f"{grades[row]} here but {grades[earlier]} at {table.unit} {table.number(earlier)}",
            )
        skipped.append(Skipped(table.place(earlier), f"{table.place(row)} grades the pair again"))
    rows = pl.Series(firsts).is_last_distinct().arg_true().to_numpy().astype(np.int64)
    kinds = None if source.kinds is None else source.kinds[rows]
    return replace(source, pairs=source.pairs.take(rows), grades=grades[rows], kinds=kinds)
