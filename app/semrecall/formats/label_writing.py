"""Writes files of labels."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from semrecall.core.data.qrels import Qrels
from semrecall.core.errors import InvalidInputError
from semrecall.formats import csv, parquet, trec
from semrecall.formats.io.files import Target, choose, suffix_of, write
from semrecall.formats.io.table import ROUNDED_ID, check_ids
from semrecall.formats.labels import LabelExport
from semrecall.formats.tools import elasticsearch, opensearch, quepid


@dataclass(frozen=True)
class Writer:
    render: Callable[[LabelExport], bytes]
    marks_models: bool
    suffixes: tuple[str, ...] = ()
    needs_queries: bool = False


@dataclass(frozen=True)
class Written:
    format: str
    labels: int
    undecided: int
    """Pairs left out for want of a grade, over all sources."""
    from_models: int
    marks_models: bool
    """Whether the file itself says that labels came from models."""


def _rows(out: LabelExport) -> pl.DataFrame:
    """One row for each label of each source."""
    return pl.concat(
        source.frame.with_columns(
            source=pl.lit(source.name),
            scale=pl.lit(
                " ".join(map(str, source.scale)) if source.scale_stated else None, pl.String
            ),
            relevant_from=pl.lit(source.relevant_from, pl.Int64),
        ).select("query_id", "doc_id", "grade", "source", "kind", "scale", "relevant_from")
        for source in out.sources
    )


def _delimited(out: LabelExport, separator: str) -> bytes:
    rows = _rows(out)
    for column in "query_id", "doc_id", "source":
        check_ids(rows[column], rf"^\s|\s$|{ROUNDED_ID}", out.format)
    return csv.to_csv(rows, separator)


WRITERS = {
    "qrels": Writer(
        lambda out: trec.to_qrels(out.only().frame), False, (".qrels", ".txt", ".trec")
    ),
    "jsonl": Writer(lambda out: _rows(out).write_ndjson().encode(), True, (".jsonl", ".ndjson")),
    "csv": Writer(partial(_delimited, separator=","), True, (".csv",)),
    "tsv": Writer(partial(_delimited, separator="\t"), True, (".tsv",)),
    "parquet": Writer(lambda out: parquet.to_parquet(_rows(out)), True, (".parquet", ".pq")),
    "quepid": Writer(quepid.to_case, False, needs_queries=True),
    "quepid-book": Writer(quepid.to_book, True, needs_queries=True),
    "opensearch": Writer(opensearch.to_judgments, True, needs_queries=True),
    "elasticsearch": Writer(elasticsearch.to_rank_eval, False, needs_queries=True),
}


def write_labels(
    target: Target,
    format: str | None,
    sources: Qrels | Sequence[Qrels],
    *,
    queries: Mapping[str, str] | None = None,
    name: str | None = None,
    index: str | None = None,
) -> Written:
    """Write labels. Undecided pairs are left out, and counted in the result.

    Args:
        target: A path or a binary stream. A name that ends in .gz is compressed, and a failed
            write leaves the old file as it was.
        format: qrels, jsonl, csv, tsv, parquet, quepid, quepid-book, opensearch or elasticsearch.
            With None, the path's suffix decides. Only the tables and a book hold several sources.
            Quepid must be told to create a book's judges as users.
        sources: From `read_labels` or `sources_from_grades`.
        queries: Each query's text by id, which Quepid, OpenSearch and Elasticsearch need.
        name: The title of a book or a judgment list.
        index: Elasticsearch's index. Put your own search into the file's template.
    """
    sources = [sources] if isinstance(sources, Qrels) else sources
    format = format or _format_of(target)
    writer = choose(format, WRITERS, "labels to write")
    names = [source.name for source in sources]
    if len(set(names)) < len(names):
        raise InvalidInputError(f"two sources are named {max(names, key=names.count)!r}")
    undecided = sum(source.undecided for source in sources)
    if not any(map(len, sources)):
        raise InvalidInputError(f"there are no labels to write; {undecided} pairs are undecided")
    if format == "parquet" and str(target).lower().endswith(".gz"):
        raise InvalidInputError(f"{target}: Parquet is compressed already, so leave out .gz")
    write(
        target, writer.render(LabelExport(format, sources, queries or {}, name or names[0], index))
    )
    from_models = sum(int((source.frame["kind"] == "model").sum()) for source in sources)
    return Written(format, sum(map(len, sources)), undecided, from_models, writer.marks_models)


def _format_of(target: Target) -> str:
    suffix = suffix_of(target) if isinstance(target, str | os.PathLike) else None
    for format, writer in WRITERS.items():
        if suffix in writer.suffixes:
            return format
    raise InvalidInputError(f"state the format to write: {', '.join(WRITERS)}")
