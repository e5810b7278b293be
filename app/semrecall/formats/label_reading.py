"""Reads labels: finds a file's rows, reads each grade, and checks it against its scale."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from semrecall.core.data import scales
from semrecall.core.data.columns import plain
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.qrels import Qrels
from semrecall.core.data.rubric import MAX_GRADE
from semrecall.core.errors import InvalidInputError
from semrecall.formats import csv, trec
from semrecall.formats.detect import TABLES, Reader, format_of
from semrecall.formats.io.files import InputFile, StrPath, choose
from semrecall.formats.io.table import InputTable, whole
from semrecall.formats.json import Document, Record, nested_table
from semrecall.formats.labels import LabelsFile, Skipped
from semrecall.formats.tools import beir, elasticsearch, opensearch, quepid, umbrela

_ESCI_WORDS = {"exact": 3, "substitute": 2, "complement": 1, "irrelevant": 0}
ESCI_NAMES = _ESCI_WORDS | {word[0]: grade for word, grade in _ESCI_WORDS.items()}
"""In the order of the `esci` rubric."""

_YES_NO = {"true": 1, "false": 0, "yes": 1, "no": 0}
_KINDS = {"human": "human", "model": "model", "judge": "model", "llm": "model"}


def _csv(file: InputFile) -> Iterator[InputTable]:
    table = whole(file, csv.tables(file))
    yield quepid.book_csv(table) if quepid.is_book_csv(table) else table


def _json(file: InputFile) -> Iterable[InputTable]:
    document = Document(file)
    if umbrela.fits(document):
        return [umbrela.labels(document)]
    if document.has("query_id", "query"):
        return document.tables()
    for key, read in _BY_LIST.items():
        if isinstance(document.first.value.get(key), list):
            return map(read, document)
    if opensearch.find(document.first):
        return (opensearch.labels(opensearch.find(record) or record) for record in document)
    return [beir.labels(file, document)]


def _import_request(body: Record) -> InputTable:
    """The body of POST /v1/datasets/{name}/labels."""
    shared = {key: body.text(key) for key in ("source", "kind", "relevant_from")}
    if isinstance(scale := body.value.get("scale"), list | dict):
        shared["scale"] = " ".join(map(str, scale))
    rows = (
        (label.need("query_id"), label.need("doc_id"), label.text("grade"), *shared.values())
        for label in body.children("labels", "label")
    )
    return nested_table(body.file, ["query_id", "doc_id", "grade", *shared], rows, "label")


_BY_LIST: dict[str, Callable[[Record], InputTable]] = {
    "query_doc_pairs": quepid.book_labels,
    "queries": quepid.case_labels,
    "requests": elasticsearch.labels,
    "labels": _import_request,
}
"""The layouts of JSON that are told by the name of their list."""

READERS: dict[str, Reader] = {
    **TABLES,
    "trec": trec.qrels,
    **dict.fromkeys(["csv", "quepid"], _csv),
    **dict.fromkeys(["json", "quepid-book", "opensearch", "elasticsearch"], _json),
}


def read_labels(
    path: StrPath,
    *,
    scale: Sequence[int] | None = None,
    names: Mapping[str, int] | None = None,
    skip_off_scale: bool = False,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> LabelsFile:
    """Read a file of labels. The result's `source()` gives those of one judge or person.

    A table has a source for each value of its column `source`, a Quepid book for each judge, and
    umbrela's output for each model. Quepid and OpenSearch know queries by their text, and umbrela
    passages too; the result's `with_ids` turns those into ids. A blank grade is undecided.

    Args:
        scale: All valid grades. By default the file's own, or else they are inferred.
        names: The number for each grade that is a word, as in `{"good": 2}`. A column
            `esci_label` needs none: Exact is 3, Substitute 2, Complement 1 and Irrelevant 0.
        skip_off_scale: List a grade that is off the scale in `skipped`, instead of refusing it.
        format: trec, csv, json, parquet, quepid, quepid-book, opensearch or elasticsearch. By
            default the file tells.
        columns: Which column has a role, as in `{"grade": "final"}`. "" leaves a role empty.
    """
    return read_label_files(
        [path],
        scale=scale,
        names=names,
        skip_off_scale=skip_off_scale,
        format=format,
        columns=columns,
    )[0]


def read_label_files(
    paths: Iterable[StrPath],
    *,
    scale: Sequence[int] | None = None,
    names: Mapping[str, int] | None = None,
    skip_off_scale: bool = False,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> list[LabelsFile]:
    """`read_labels` for raters of one task, whose scale is inferred from all of them.

    One error names the off-scale lines of every file.
    """
    tables = (label_table(path, format, columns) for path in paths)
    return from_tables(tables, scale, names, skip_off_scale)


def label_table(path: StrPath, format: str | None, columns: Mapping[str, str] | None) -> InputTable:
    file = InputFile(path, columns)
    reader = choose(format_of(file, format, "trec"), READERS, f"the labels in {path}")
    return whole(file, reader(file))


def from_tables(
    tables: Iterable[InputTable],
    scale: Sequence[int] | None = None,
    names: Mapping[str, int] | None = None,
    skip_off_scale: bool = False,
) -> list[LabelsFile]:
    parts = [_drafts(table, names, scale) for table in tables]
    if not parts:
        return []
    guesses = iter(scales.infer([[d.values.drop_nulls().to_numpy() for d in p] for p in parts]))
    files, errors = [], []
    for drafts in parts:
        try:
            files.append(_settle(drafts, [next(guesses) for _ in drafts], skip_off_scale))
        except InvalidInputError as error:
            errors.append(str(error))
    if errors:
        raise InvalidInputError("\n".join(errors))
    return files


@dataclass(frozen=True)
class _Draft:
    """One source's rows, before its scale is settled."""

    name: str
    table: InputTable
    values: pl.Series
    """Null where the cell is not a grade. Only ratings can be fractions."""
    scale: tuple[int, ...]
    """Empty unless the caller or the file states it."""
    undecided: int

    def spelt(self, row: int) -> str:
        if (value := self.values[row]) is None:
            return repr(str(self.table.frame[self.table.need("grade", "score")][row])[:30])
        return str(value)


def _drafts(
    table: InputTable, names: Mapping[str, int] | None, scale: Sequence[int] | None
) -> list[_Draft]:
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
    drafts = []
    for name, rows in parts.items():
        graded = rows.where(~rows.blank(column))
        own = ESCI_NAMES.values() if is_esci else _setting(graded, "scale")
        steps, undecided = tuple(sorted(set(scale or own))), rows.frame.height - graded.frame.height
        drafts.append(_Draft(name, graded, _values(graded, column, words), steps, undecided))
    if not any(draft.values.len() for draft in drafts):
        raise table.file.error("it has no grades")
    return drafts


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


def _setting(table: InputTable, role: str) -> list[int]:
    """Whole numbers that all the rows of a source share."""
    column = table.find(role)
    if column is None or (blank := table.blank(column)).all():
        return []
    table = table.where(~blank)
    cells = table.texts(column).str.strip_chars().str.replace_all(r"[.,]0\b", "")
    table.refuse(cells != cells[0], cells, f"its {role} {{}} differs from the source's first")
    unfit = ~cells.head(1).str.contains(r"^-?[0-9]{1,3}(\s+-?[0-9]{1,3})*$")
    table.refuse(unfit, cells, f"the {role} {{}} is not whole numbers with spaces between them")
    return [int(number) for number in cells[0].split()]


def _settle(drafts: list[_Draft], guesses: list[tuple[int, ...]], skip: bool) -> LabelsFile:
    first = drafts[0].table
    query, doc = first.need("query_id", "query"), first.need("doc_id", "text")
    sources, skipped = [], []
    for draft, guess in zip(drafts, guesses, strict=True):
        scale, values = draft.scale or guess, draft.values
        on_scale = values.is_not_null()
        if draft.scale or not values.dtype.is_float():
            on_scale &= values.is_in(pl.Series(scale, dtype=values.dtype).implode())
            values = values.cast(pl.Int64)
        off = (~on_scale).arg_true().to_list()
        if off and not (skip and on_scale.any()):
            raise first.file.error(_off_scale(draft, off, scale))
        skipped += [
            Skipped(draft.table.place(row), f"the grade {draft.spelt(row)} is off the scale")
            for row in off
        ]
        table = draft.table.where(on_scale)
        source = Qrels(
            draft.name,
            Pairs.from_columns(table.ids(query), table.ids(doc)),
            values.filter(on_scale).to_numpy(),
            scale,
            bool(draft.scale),
            next(iter(_setting(table, "relevant_from")), None),
            draft.undecided,
            _kinds(table),
            only_relevant=table.only_relevant,
        )
        sources.append(_without_repeats(source, table, skipped))
    by_text = not first.find("query_id"), not first.find("doc_id")
    return LabelsFile(str(first.file.path), sources, skipped, *by_text)


def _off_scale(draft: _Draft, rows: list[int], scale: tuple[int, ...]) -> str:
    places = (f"{draft.table.place(row)} has {draft.spelt(row)}" for row in rows)
    source = "" if draft.name == draft.table.file.stem else f" of source {draft.name!r}"
    if draft.values[rows[0]] is None:
        return (
            f"{scales.some_places(places, len(rows))}, but a grade{source} is a whole number from "
            f"-{MAX_GRADE} to {MAX_GRADE}. Map named grades to numbers with `names`, or leave such "
            f"labels out with `skip_off_scale`"
        )
    cause = scales.off_scale(places, len(rows), scale, bool(draft.scale))
    return (
        f"{cause}{source}. State the right `scale`, or leave such labels out with `skip_off_scale`"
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
        if not table.last_wins:
            query_id, doc_id = source.pairs.at(row)
            pair = f"query {query_id[:60]!r} and document {doc_id[:60]!r}"
            raise table.error(
                row,
                f"{'the same query and passage' if table.derived_ids else pair} have the grade "
                f"{grades[row]} here but {grades[earlier]} at {table.unit} {table.number(earlier)}",
            )
        skipped.append(Skipped(table.place(earlier), f"{table.place(row)} grades the pair again"))
    rows = pl.Series(firsts).is_last_distinct().arg_true().to_numpy().astype(np.int64)
    kinds = None if source.kinds is None else source.kinds[rows]
    return replace(source, pairs=source.pairs.take(rows), grades=grades[rows], kinds=kinds)
