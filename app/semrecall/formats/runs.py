"""Reads and writes runs and truths."""

import json
from collections.abc import Callable, Mapping

import polars as pl

from semrecall.core.errors import InvalidInputError
from semrecall.core.rankings import EMPTY_ID, Ranking
from semrecall.core.scores import ScoreKind
from semrecall.formats import bigann, hdf5, ivecs, npy, trec
from semrecall.formats.detect import format_of, names_format
from semrecall.formats.io.files import InputFile, StrPath, Target, choose, suffix_of, write
from semrecall.formats.io.table import Table, check_ids, whole
from semrecall.formats.json import Document
from semrecall.formats.ordering import order
from semrecall.formats.rankings import RankingsFile
from semrecall.formats.rows import WHOLE
from semrecall.formats.tools import beir, rank_llm


def _json(file: InputFile) -> Table:
    document = Document(file)
    if rank_llm.fits(document):
        return rank_llm.rankings(document)
    if document.has("query_id", "query"):
        return whole(file, document.tables())
    return beir.rankings(file, document)


READERS: dict[str, Callable[[InputFile], Table]] = WHOLE | {
    "trec": trec.run,
    "json": _json,
    "hdf5": hdf5.rankings,
    "bigann": bigann.rankings,
    "ivecs": ivecs.rankings,
    "npy": npy.rankings,
}


def read_rankings(
    path: StrPath,
    format: str | None = None,
    *,
    score_kind: ScoreKind | None = None,
    columns: Mapping[str, str] | None = None,
    group: str | None = None,
    scores: StrPath | None = None,
) -> RankingsFile:
    """A run or a truth, each list best first.

    `score_kind` says which way the scores run, and distances need it unless the file states it.
    `group` picks a search setting of an HDF5 file; `scores` is the .npy beside a .npy of ids.
    """
    file = InputFile(path, columns)
    format = format_of(file, format, "trec")
    if group is not None and format == "hdf5":
        table = hdf5.rankings(file, group)
    elif scores is not None and format == "npy":
        table = npy.rankings(file, InputFile(scores))
    elif group is not None or scores is not None:
        raise file.error(f"`group` is for HDF5 and `scores` for NumPy files, but it is {format}")
    else:
        table = choose(format, READERS, f"the rankings in {path}")(file)
    if table.frame.is_empty() and not table.stated.query_ids:
        raise file.error("it has no rows of data")
    return from_table(table, str(path), score_kind)


def from_table(table: Table, name: str, score_kind: ScoreKind | None) -> RankingsFile:
    doc_ids = table.ids(table.need("doc_id", "text"))
    ordered = order(table, table.ids(table.need("query_id", "query")), doc_ids, score_kind)
    return RankingsFile(
        name,
        ordered.query_ids,
        ordered.offsets,
        doc_ids.rechunk() if ordered.rows is None else doc_ids.gather(ordered.rows),
        ordered.scores,
        ordered.score_kind,
        table.stated.numbered,
        ordered.notes,
    )


def run_format(path: StrPath) -> str:
    """What `save_run` writes under that name: `json` or `trec`."""
    suffix = suffix_of(path)
    if suffix != ".json" and (names_format(suffix) or suffix == ".tsv"):
        raise InvalidInputError(f"{path}: name it .json, or .run for a TREC run")
    return "json" if suffix == ".json" else "trec"


def save_run(path: StrPath, rankings: RankingsFile, tag: str) -> None:
    """As JSON, where the order of a list is its rank, or as a TREC run, where scores decide."""
    if run_format(path) == "json":
        write(path, json.dumps(rankings.as_json(), ensure_ascii=False).encode())
    else:
        write_run(path, rankings, tag)


def write_run(
    target: Target, rankings: Mapping[str, Ranking] | RankingsFile, tag: str = "semrecall"
) -> None:
    """A TREC run, without empty slots. A list that has no scores gets minus its ranks."""
    rows: list[tuple[str, str, int, float | None]] = []
    by_query = rankings.rankings() if isinstance(rankings, RankingsFile) else rankings
    for query_id, ranking in by_query.items():
        scores = ranking.scores
        if scores is None:
            scores = range(-1, -len(ranking.ids) - 1, -1)
        hits = (hit for hit in zip(ranking.ids, scores, strict=True) if hit[0] != EMPTY_ID)
        rows += ((query_id, doc_id, rank, score) for rank, (doc_id, score) in enumerate(hits, 1))
    schema = {"query_id": pl.String, "doc_id": pl.String, "rank": pl.Int64, "score": pl.Float64}
    frame = pl.DataFrame(rows, schema, orient="row")
    for query_id, doc_id, *_ in frame.filter(~frame["score"].is_finite().fill_null(False)).rows():
        raise InvalidInputError(f"query {query_id!r}: document {doc_id!r} has no finite score")
    check_ids(pl.Series("tag", [tag]), trec.UNFIT_ID, "a TREC run")
    trec.check(frame)
    fields = "query_id", pl.lit("Q0").alias("Q0"), "doc_id", "rank", "score", pl.lit(tag)
    write(target, trec.to_lines(frame.select(fields)))
