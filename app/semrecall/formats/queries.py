"""Reads queries, with or without ids, counts and weights, and writes them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise, repeat

import polars as pl

from semrecall.core.data.candidates import Query
from semrecall.core.data.columns import matches, plain
from semrecall.core.data.records import to_tags
from semrecall.core.data.text import query_id_of
from semrecall.core.errors import InvalidInputError
from semrecall.core.traffic.sampling import is_total
from semrecall.formats import csv, json, trec
from semrecall.formats.detect import TABLES, Reader, format_of, names_format
from semrecall.formats.io.files import InputFile, LayoutError, StrPath, choose, suffix_of, write
from semrecall.formats.io.table import InputTable, chunks, from_cells, whole, with_rows

_TEXT = ("query", "text", "title")
_HEADINGS = ("queries", "questions", "keyword", "searchquery", "searchterms", "topqueries")
"""Names for the texts that only the header of a list of queries has."""
_FORMS = (
    "Queries are read from one query a line, from lines of id<TAB>text, from TREC topics, and from "
    "JSON Lines, CSV or Parquet with a `query` or `text` for each"
)
_NUMBERED = re.compile(r"\s*[A-Za-z_-]{0,8}\d+\.?[ :,;|\t]")
_SEPARATORS = ",\t;|"
_NUMBER = re.compile(r'"?\d[\d.,\s]*"?')
_COUNTED = re.compile(r" *\d+( |$)")
_BRACKETED = re.compile(r'\s*(\[[^\W\d][^\]"\n]*\]|\{\w+\})')
"""A query such as `[urgent] reset` starts like JSON."""


class _Topics(dict[str, Query]):
    """NIST's topic 051 is query 51, but some runs keep the padding."""

    def __getitem__(self, query_id: str) -> Query:
        return super().__getitem__(trec.unpadded(query_id))

    def __contains__(self, query_id: object) -> bool:
        return super().__contains__(trec.unpadded(str(query_id)))


def read_queries(
    path: StrPath, format: str | None = None, *, columns: Mapping[str, str] | None = None
) -> dict[str, Query]:
    """Read queries by id, in the file's order. A repeated query counts once.

    A query without an id gets one from its text and context, the same as over HTTP. A TREC topic's
    text is its title. Without a header, a number before a tab is an id and not a count.

    Args:
        format: csv (also for TSV and plain lines), json, parquet or topics. By default the file
            tells.
        columns: Which column has a role, as in `{"query": "search", "tags": "topic"}`.
    """
    file = InputFile(path, columns)
    queries = _Topics() if format_of(file, format, "csv") == "topics" else dict[str, Query]()
    table = whole(file, _tables(file, format, is_log=False))
    _refuse_total(table)
    for row, query in enumerate(_queries(table)):
        if queries.setdefault(str(query.id), query) != query:
            name = query.id if _id_column(table) else query.text
            raise table.error(row, f"query {name!r} appears again, with another text or tags")
    return queries


def read_weights(path: StrPath, *, columns: Mapping[str, str] | None = None) -> dict[str, float]:
    """Read each query's `weight`, or else its count or its number of lines, by id.

    Repeats add up, and blank searches are left out. `columns` says which column has a role, as in
    `{"count": "clicks"}`.
    """
    file = InputFile(path, columns)
    table = whole(file, _tables(file, None, is_log=True, needs_text=False))
    _refuse_total(table)
    name, key = table.find("weight", "count"), _id_column(table)
    if not key:
        table = table.where(_texts(table) != "")
    ids = table.ids(key) if key else [str(query.id) for query in _queries(table)]
    if not len(ids):
        raise file.error("it has no query with a text")
    weights = dict.fromkeys(ids, 0.0)
    # Ids also repeat in runs and labels, whose lines are no searches.
    if not name and (key or matches("doc_id", table.frame.columns) or len(weights) == len(ids)):
        raise file.error("its queries have no weight or count; `semrecall queries sample` sets one")
    for query_id, weight in zip(ids, _amounts(table, name) if name else repeat(1), strict=False):
        weights[query_id] += weight
    return weights


def read_log(file: InputFile) -> Iterator[pl.DataFrame]:
    """In parts, with the columns that `draw_sample` takes. It can be read again."""
    for table in with_rows(file, _tables(file, None, is_log=True)):
        columns = {"text": _texts(table)}
        if name := table.find("count", "weight"):
            columns["count"] = _amounts(table, name)
        for role, name in ("id", _id_column(table)), ("context", table.find("context")):
            if name:
                columns[role] = table.ids(name) if role == "id" else table.texts(name)
        if table.find("tags"):
            tags = (json.to_json(tags).decode() for tags in _tags(table))
            columns["tags"] = pl.Series(tags, dtype=pl.String)
        yield pl.DataFrame(columns)


def check_writable(path: StrPath) -> None:
    if names_format(suffix_of(path)) != "json":
        raise InvalidInputError(f"{path}: queries are written as JSON Lines; end it in .jsonl")


def write_queries(path: StrPath, records: Iterable[Mapping[str, object]]) -> None:
    """As JSON Lines, without the keys whose value is None."""
    check_writable(path)
    given = ({k: v for k, v in record.items() if v is not None} for record in records)
    write(path, b"".join(map(json.to_json, given)))


def _id_column(table: InputTable) -> str | None:
    """A plain `id` is the query's. Beside a `query`, a `doc_id` is what was clicked or expected."""
    if not table.find("query") or "doc_id" in table.file.columns:
        return table.find("query_id", "doc_id")
    plain_ids = (name for name in table.frame.columns if plain(name) == "id")
    return table.find("query_id") or next(plain_ids, None)


def _texts(table: InputTable) -> pl.Series:
    return table.texts(table.need(*_TEXT)).fill_null("").str.strip_chars()


def _tags(table: InputTable) -> list[dict[str, str]]:
    key = table.file.columns.get("tags", "tags")
    return [to_tags(tags, key) for tags in table.objects("tags")]


def _amounts(table: InputTable, name: str) -> pl.Series:
    amounts, cells = table.numbers(name, name), table.frame[name]
    table.refuse(amounts < 0, cells, f"the {name} {{}} is negative")
    if name == table.find("count") and cells.dtype == pl.String:
        grouped = cells.str.contains(r"^\s*[1-9]\d{0,2}[.,]\d{3}\s*$")
        table.refuse(grouped, cells, f"write the {name} {{}} without a thousands separator")
    return amounts


def _refuse_total(table: InputTable) -> None:
    if (name := table.find("weight", "count")) and table.frame.height > 2:
        amounts = table.parsed(name).fill_null(0)
        row = amounts.arg_max() or 0
        if is_total(str(table.frame.row(row)), amounts[row], float(amounts.sum())):
            raise table.error(row, "it looks like a total of the other rows; remove it")


def _queries(table: InputTable) -> Iterator[Query]:
    texts, contexts = _texts(table), table.optional_texts("context")
    ids: Iterable[str]
    if name := _id_column(table):
        table.refuse(texts == "", ids := table.ids(name), "query {} has no text")
    else:
        table.refuse(texts == "", texts, "the query has no text")
        ids = map(query_id_of, texts, contexts)
    for query_id, text, context, tags in zip(ids, texts, contexts, _tags(table), strict=True):
        yield Query(query_id, text, context=context, tags=tags)


def _tables(
    file: InputFile, format: str | None, *, is_log: bool, needs_text: bool = True
) -> Iterator[InputTable]:
    """A log is read for its counts, and other files for their ids."""
    text_tables: Reader = partial(_text_tables, is_log=is_log)
    readers = TABLES | {"csv": text_tables, "json": _json_tables, "topics": trec.topics}
    found = format_of(file, format, "csv")
    guessed = not (format or names_format(suffix_of(file.path)))
    if guessed and found == "json" and _BRACKETED.match("".join(file.head)):
        found = "csv"
    if guessed and found == "topics" and suffix_of(file.path) == ".tsv":
        found = "csv"
    read = choose(found, readers, f"the queries in {file.path}")
    try:
        for table in read(file):
            table.need(*_TEXT, *(() if needs_text else ("query_id", "doc_id")))
            yield table
    except LayoutError as error:
        raise LayoutError(f"{error}. {_FORMS}") from None


def _json_tables(file: InputFile) -> Iterable[InputTable]:
    if not re.match(r'\s*\[\s*"', "".join(file.head)):
        return TABLES["json"](file)
    texts = json.parse(file, "".join(file.lines()), 1)
    rows = [(n, [text if isinstance(text, str) else None]) for n, text in enumerate(texts, 1)]
    return [from_cells(file, ["query"], rows, unit="record")]


def _text_tables(file: InputFile, is_log: bool) -> Iterable[InputTable]:
    """CSV and TSV, with a header or without, and plain lines."""
    if csv.find_header(file):
        return csv.tables(file)
    head = [(n, line.rstrip()) for n, line in enumerate(file.head, 1) if line.strip()]
    lines, is_csv = [line for _, line in head], suffix_of(file.path) in (".csv", ".tsv")
    if _starts_with_ids(file, lines, is_log):
        return csv.id_and_text_tables(file)
    # Further down in a list of queries, a line such as "keywords, synonyms" is one of them.
    for number, line in head if is_csv else head[:1]:
        if header := _header(file, number, line, _starts_table(head, number)):
            plain_lines = len(header.names) == 1 and not is_csv
            return _lines(file, number) if plain_lines else csv.tables(file, header)
    if separator := _before_counts(lines):
        return csv.tables(file, csv.Header(separator, 0, ["query", "count"]))
    # In a few lines of a list, a tab is part of what was typed.
    if 2 * sum("\t" in line for line in lines) >= len(lines):
        return csv.id_and_text_tables(file)
    if all(map(_COUNTED.match, lines)) and any(line.startswith(" ") for line in lines):
        return _counted_lines(file)
    in_columns = any(min(line.count(mark) for line in lines) for mark in ",;|")
    if lines[1:] and (in_columns or all(map(_NUMBERED.match, lines))):
        raise file.unknown_layout(
            f"its lines seem to hold more than a query, as in {lines[0][:80]!r}. Add a header that "
            f"names the columns, or the single word `query` if each line is one"
        )
    if is_csv and lines and any(matches(role, lines[:1]) for role in ("query_id", "count")):
        raise file.unknown_layout(f"its only column is {lines[0]!r}, so it has no queries")
    return csv.tables(file, csv.Header(",", 0, ["query"])) if is_csv else _lines(file, 0)


def _starts_with_ids(file: InputFile, lines: list[str], is_log: bool) -> bool:
    """Whether it is id<TAB>text, even though a text is "query", or a number, or ends in one."""
    rows = [[cell.strip(' "') for cell in line.split("\t")] for line in lines]
    if {len(row) for row in rows} != {2}:
        return False
    ids, first = [row[0] for row in rows], rows[0][0]
    if is_log:
        if lines[2:] and all(map(str.isdecimal, ids)) and ids == sorted(ids, key=int, reverse=True):
            raise file.error(
                "the numbers before the tabs may be counts or ids; add the header "
                "count<TAB>query or id<TAB>query"
            )
        return first.isdecimal() and not all(text.isdecimal() for _, text in rows)
    is_named = any(matches(role, [first], file.columns) for role in (*_TEXT, "count", "weight"))
    # A column `n` numbers queries as often as it counts them.
    if (is_named and plain(first) != "n") or plain(first) in _HEADINGS:
        return False
    if _before_counts(lines) != "\t" or all(_NUMBERED.fullmatch(f"{one} ") for one in ids):
        return True
    if " " not in first:
        raise file.error(
            "the numbers after the tabs may be counts or the queries; add the header "
            "query<TAB>count or id<TAB>query"
        )
    return False


def _starts_table(head: list[tuple[int, str]], number: int) -> bool:
    """Whether the line is the first, or has only titles above it and at least three rows below."""
    at = [n for n, _ in head].index(number)
    lines = [line for _, line in head]
    separator = max(_SEPARATORS, key=lines[at].count)
    width = lines[at].count(separator)
    are_titles = all(line.strip(separator).count(separator) < width for line in lines[:at])
    if at and not width:
        # In one column, only a mark or an empty row tells a title from a query.
        is_apart = head[at - 1][0] < number - 1 or lines[at - 1] == '""'
        is_marked = all(line.startswith(("#", "sep=")) for line in lines[:at])
        are_titles = is_marked or (is_apart and at <= 3)
    are_rows = lines[at + 3 :] and all(line.count(separator) >= width for line in lines[at + 1 :])
    return at == 0 or bool(are_titles and are_rows)


def _header(file: InputFile, number: int, line: str, is_first: bool) -> csv.Header | None:
    """If it names texts or ids and their counts. The first line may name the texts alone."""

    def has(*roles: str) -> bool:
        return any(matches(role, names, file.columns) for role in roles)

    separator = max(_SEPARATORS, key=line.count)
    names = [name.strip(' "') for name in line.split(separator)]
    if not has(*_TEXT):
        names = ["query" if plain(name) in _HEADINGS else name for name in names]
    counted = has("count", "weight") and has(*_TEXT, "query_id", "doc_id")
    if (counted or (is_first and has(*_TEXT))) and not any(map(str.isdecimal, names)):
        return csv.Header(separator, number, names)
    return None


def _before_counts(lines: list[str]) -> str | None:
    """The separator, if each line is a text and then a count. Rising numbers are ids."""
    for separator in "\t,;":
        rows = [line.rpartition(separator) for line in lines]
        if all(text and count.strip(' "').isdecimal() for text, _, count in rows):
            counts = [int(count.strip(' "')) for *_, count in rows]
            if not all(a < b for a, b in pairwise(counts)):
                return separator
    # If most are numbers, the others are counts that were written wrongly, and are refused as such.
    ends = [line.partition("\t")[2] for line in lines]
    if all(ends) and len(ends) < 2 * sum(bool(_NUMBER.fullmatch(end)) for end in ends):
        return None if all(end.strip(' "').isdecimal() for end in ends) else "\t"
    return None


def _lines(file: InputFile, after: int) -> Iterator[InputTable]:
    lines = ((n, [line]) for n, line in enumerate(file.lines(), 1) if n > after and line.strip())
    return (from_cells(file, ["query"], chunk) for chunk in chunks(lines))


def _counted_lines(file: InputFile) -> Iterator[InputTable]:
    """What `uniq -c` writes."""
    for table in _lines(file, 0):
        cells = table.frame["query"].str.extract_groups(r"^ *(?<count>\d+)(?<query>\s.*)")
        yield InputTable(file, cells.struct.unnest(), table.places)
