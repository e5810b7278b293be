"""TREC runs, qrels and topics: fields apart by white space, with no header."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from xml.sax.saxutils import unescape

import polars as pl

from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import InputTable, check_ids, from_cells, whole_ids

_QUOTED = r'^".*"$'
_UNFIT_ID = rf"\s|{_QUOTED}"

_Fields = Mapping[str, type[pl.DataType]]
_RUN: _Fields = {
    "query_id": pl.String,
    "Q0": pl.String,
    "doc_id": pl.String,
    "rank": pl.Float64,
    "score": pl.Float64,
    "tag": pl.String,
}
_UNTAGGED_RUN = {name: dtype for name, dtype in _RUN.items() if name != "tag"}
_MS_MARCO_RUN: _Fields = {"query_id": pl.String, "doc_id": pl.String, "rank": pl.Float64}
_COLBERT_RUN: _Fields = {**_MS_MARCO_RUN, "score": pl.Float64}
_QRELS: _Fields = {"query_id": pl.String, "0": pl.String, "doc_id": pl.String, "grade": pl.Int64}
_SHORT_QRELS = {name: dtype for name, dtype in _QRELS.items() if name != "0"}


def run(file: InputFile) -> Iterator[InputTable]:
    layouts = [_RUN, _UNTAGGED_RUN, _MS_MARCO_RUN]
    # Qrels have four fields too, but a constant where ColBERT's runs have the document.
    if any(line.split()[1:2] not in ([], ["0"], ["Q0"]) for line in file.head if line[0] != "#"):
        layouts.append(_COLBERT_RUN)
    table = _table(file, "a run", *layouts)
    if "Q0" not in table.frame.columns:
        ranks = table.numbers("rank", "rank")
        pairs = pl.DataFrame([table.frame["query_id"], ranks])
        table.refuse(
            (ranks != ranks.floor())
            | pairs.is_duplicated()
            | pairs.select(pl.col("rank").min().over("query_id") > 1).to_series(),
            table.frame["rank"],
            "with no header and no Q0 the third field is a rank, but {} is not; if it is a score, "
            "add a header such as query_id,doc_id,score with the file's own separator",
        )
    yield replace(table, scores_decide=True)


def qrels(file: InputFile) -> Iterator[InputTable]:
    yield _table(file, "qrels", _QRELS, _SHORT_QRELS)


def _table(file: InputFile, what: str, *layouts: _Fields) -> InputTable:
    widths = [len(line.split()) for line in file.head if line.strip() and line[0] != "#"]
    usual = max(widths, key=widths.count, default=0)
    fields = next((layout for layout in layouts if len(layout) == usual), layouts[0])
    frame = _tidy(file, fields)
    table = _untidy(file, what, fields) if frame is None else InputTable(file, frame)
    cells = (whole_ids(c) if c.name.endswith("_id") else c for c in map(_unquoted, table.frame))
    return replace(table, frame=pl.DataFrame(list(cells)))


def _unquoted(cells: pl.Series) -> pl.Series:
    """R and spreadsheets put every cell of a column in quotes."""
    if cells.dtype == pl.String and all(c.str.contains(_QUOTED).all() for c in (cells[:1], cells)):
        return cells.str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    return cells


def _tidy(file: InputFile, fields: _Fields) -> pl.DataFrame | None:
    """The fast way, if single spaces or tabs part the fields and every line is data."""
    data = file.read_bytes().replace(b"\t", b" ")
    try:
        frame = pl.read_csv(data, has_header=False, separator=" ", quote_char=None, schema=fields)
    except pl.exceptions.PolarsError:
        return None
    commented = b"#" in data and frame["query_id"].str.starts_with("#").any()
    return None if commented or any(frame.null_count().row(0)) else frame


def _untidy(file: InputFile, what: str, fields: _Fields) -> InputTable:
    text = pl.col("text")
    lines = (
        pl.DataFrame({"text": list(file.lines())})
        .with_row_index("line", 1)
        .filter(text.str.contains(r"^\s*[^#\s]"))
        .with_columns(cells=text.str.extract_all(r"[^ \t\r\n]+"))
    )
    widths = lines["cells"].list.len()
    wrong = widths != len(fields)
    if fields is _RUN:
        # trec_eval ignores words after the tag. But an id with a space in it leaves a number in
        # the tag's place, and a lost line end a second Q0.
        tags = lines["cells"].list.slice(5)
        shifted = tags.list.first().cast(pl.Float64, strict=False).is_not_null()
        wrong &= (widths < len(fields)) | shifted | tags.list.contains("Q0")
    InputTable(file, lines, lines["line"]).refuse(
        wrong,
        lines["text"].str.strip_chars(),
        f"a line of {what} has the {len(fields)} fields `{' '.join(fields)}`, but this one is {{}}",
    )
    cells = (pl.col("cells").list.get(at).alias(name) for at, name in enumerate(fields))
    return InputTable(file, lines.select(cells), lines["line"])


def topics(file: InputFile) -> Iterator[InputTable]:
    """The title is the query. Web track topics are XML with a `number` and a `<query>`."""
    text = "".join(file.lines())
    rows, line, counted = [], 1, 0
    for start in re.finditer(r"(?is)<(top|topic)(\s[^>]*)?>(.*?)(?=</\1>|<\1[\s>]|\Z)", text):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        number = re.search(r"number\s*=\s*[\"']([^\"']*)", start[2] or "")
        query_id = number[1] if number else _element(start[3], "num", "Number")
        query_id = query_id and unpadded(query_id)
        rows.append((line, [query_id, _element(start[3], "title|query", "Topic")]))
    if not rows:
        raise file.unknown_layout(
            "it is markup, but has no <top> or <topic> element, as TREC's topics do"
        )
    yield from_cells(file, ["query_id", "query"], rows)


def unpadded(number: str) -> str:
    """NIST pads the numbers of its topics, as in 051, but not those in its qrels."""
    return re.sub(r"^0+(?=\d+$)", "", number)


def _element(topic: str, tag: str, label: str) -> str | None:
    found = re.search(rf"(?is)<(?:{tag})>\s*(?:{label}:)?(.*?)(?=</?[a-z][\w-]*[^<>]*>|\Z)", topic)
    return found and unescape(" ".join(found[1].split()), {"&quot;": '"', "&apos;": "'"})


def to_run(hits: pl.DataFrame, tag: str) -> bytes:
    check_ids(pl.Series("tag", [tag]), _UNFIT_ID, "a TREC run")
    return _to_lines(hits.with_columns(Q0=pl.lit("Q0"), tag=pl.lit(tag)).select(*_RUN))


def to_qrels(labels: pl.DataFrame) -> bytes:
    return _to_lines(labels.select("query_id", pl.lit(0), "doc_id", "grade"))


def _to_lines(frame: pl.DataFrame) -> bytes:
    check_ids(frame["query_id"], f"{_UNFIT_ID}|^#", "a TREC file")
    check_ids(frame["doc_id"], _UNFIT_ID, "a TREC file")
    return frame.write_csv(separator=" ", include_header=False, quote_style="never").encode()
