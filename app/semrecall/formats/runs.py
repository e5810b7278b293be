"""Reads and writes runs and truths."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from semrecall.core.data.columns import plain
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.ids import as_series, to_query_ids
from semrecall.core.data.order import by_score
from semrecall.core.data.run import Ranking, Run
from semrecall.core.data.scores import SCALES, ScoreKind, scale_of
from semrecall.core.data.values import blaming
from semrecall.core.errors import InvalidInputError
from semrecall.formats import arrays, hdf5, parquet, trec
from semrecall.formats.detect import WHOLE, format_of, names_format
from semrecall.formats.io.files import InputFile, StrPath, Target, choose, suffix_of, write
from semrecall.formats.io.table import InputTable, check_ids, whole
from semrecall.formats.json import Document, to_json
from semrecall.formats.ordering import check_no_unused_order, names_distances, order
from semrecall.formats.tools import beir, rank_llm

_ID_LISTS = ["neighbors", "neighborsid", "neighborids", "closestids", "docids", "ids", "pids"]
_SCORE_LISTS = ["scores", "distances", "similarities", "neighborsdistance"]
_SCORE_ENDINGS = ("score", "similarity", "distance")


def holds_lists(column: str) -> bool:
    """Whether it is named like a column of a table with one row a query."""
    return plain(column) in (*_ID_LISTS, *_SCORE_LISTS)


def _json(file: InputFile) -> InputTable | beir.Hits:
    document = Document(file)
    if rank_llm.fits(document):
        return rank_llm.rankings(document)
    first = document.first.value
    if any(holds_lists(key) and isinstance(first[key], list) for key in first):
        return InputTable(file, pl.DataFrame([record.value for record in document], strict=False))
    if document.has("query_id", "query"):
        return whole(file, document.tables())
    return beir.rankings(document)


READERS: dict[str, Callable[[InputFile], InputTable | beir.Hits | Run]] = {
    **WHOLE,
    "parquet": lambda file: whole(file, parquet.tables(file, holds_lists)),
    "trec": trec.run,
    "json": _json,
    "hdf5": hdf5.rankings,
    "bigann": arrays.bigann,
    "ivecs": arrays.ivecs,
    "npy": arrays.npy,
}


def read_rankings(
    path: StrPath,
    format: str | None = None,
    *,
    score_kind: ScoreKind | None = None,
    fallback_kind: ScoreKind | None = None,
    columns: Mapping[str, str] | None = None,
    group: str | None = None,
    scores: StrPath | None = None,
) -> Run:
    """A run or a truth, each list best first.

    A file may state the kind of its scores, and `score_kind` must then agree; `fallback_kind`
    need not. `group` picks a search setting of an HDF5 file, and `scores` is the file that holds
    the scores for a NumPy or big-ann file of ids.
    """
    file = InputFile(path, columns)
    format = format_of(file, format, "trec")
    found: InputTable | beir.Hits | Run
    if group is not None and format == "hdf5":
        found = hdf5.rankings(file, group)
    elif scores is not None and format in ("npy", "bigann"):
        found = (arrays.npy if format == "npy" else arrays.bigann)(file, InputFile(scores))
    elif group is not None or scores is not None:
        raise file.error(
            f"only HDF5 has groups, and only NumPy and big-ann files have their scores in a "
            f"second one, but it is {format}"
        )
    else:
        found = choose(format, READERS, f"the rankings in {path}")(file)
    if isinstance(found, InputTable):
        return from_table(found, score_kind, fallback_kind)
    if (stated := found.score_kind) and str(stated) not in SCALES:
        raise file.error(f"it states the unknown kind of score {stated!r}")
    if score_kind and stated and scale_of(score_kind) != scale_of(stated):
        raise file.error(f"it says its scores are {stated}, not {score_kind}")
    kind = score_kind or stated or fallback_kind
    if isinstance(found, Run):
        return replace(found, score_kind=kind)
    return run_from_hits(str(path), found.by_query, kind)


def from_table(
    table: InputTable, score_kind: ScoreKind | None, fallback_kind: ScoreKind | None
) -> Run:
    """With one row a hit, or with one row a query and its hits in a list."""
    if table.frame.is_empty():
        raise table.file.error("it has no rows of data")
    lists = [name for name, dtype in table.frame.schema.items() if dtype.is_nested()]
    chosen = table.file.columns.get("doc_id")
    if ids := [name for name in lists if plain(name) in ([plain(chosen)] if chosen else _ID_LISTS)]:
        scores = [name for name in lists if plain(name) in _SCORE_LISTS]
        return _from_lists(table, ids[0], scores, score_kind or fallback_kind)
    docs, queries = table.need("doc_id", "text"), table.need("query_id", "query")
    named = [name for name in table.frame.columns if plain(name).endswith(_SCORE_ENDINGS)]
    notes = []
    if len(named) == 1 and not (table.find("rank", "score") or "score" in table.file.columns):
        role = "distance" if names_distances(named[0]) else "score"
        table = replace(table, frame=table.frame.rename({named[0]: role}))
        notes = [f"{table.file.path}: the column {named[0]!r} was taken as the score."]
    query_ids = table.ids(queries)
    check_no_unused_order(table, query_ids, [queries, docs])
    run, _ = order(table, query_ids, table.ids(docs), score_kind, fallback_kind)
    run.notes.extend(notes)
    return run


def _from_lists(table: InputTable, ids: str, scores: Sequence[str], kind: ScoreKind | None) -> Run:
    name, frame = str(table.file.path), table.frame
    key = table.find("query_id") or ("id" if "id" in frame.columns else table.find("query"))
    with blaming(name):
        query_ids = to_query_ids(table.ids(key).to_list() if key else range(frame.height))
    given = frame[scores[0]].to_list() if scores else [None] * frame.height
    lists = map(Ranking, (found or [] for found in frame[ids].to_list()), given)
    run = run_from_hits(name, dict(zip(query_ids, lists, strict=True)), kind)
    return replace(run, numbered=not key, has_distances=any(map(names_distances, scores[:1])))


def run_format(path: StrPath) -> str:
    """What `save_run` writes under that name: `json` or `trec`."""
    suffix = suffix_of(path)
    if suffix != ".json" and (names_format(suffix) or suffix == ".tsv"):
        raise InvalidInputError(f"{path}: name it .json, or .run for a TREC run")
    return "json" if suffix == ".json" else "trec"


def save_run(path: StrPath, run: Run, tag: str) -> None:
    """As JSON, where the order of a list is its rank, or as a TREC run, where scores decide."""
    if run_format(path) == "trec":
        write_run(path, run if run.scores is None else run.take(by_score(run)), tag)
        return
    hits = {
        query_id: [{"id": doc_id} for doc_id in found.ids]
        if found.scores is None
        else [{"id": d, "score": s} for d, s in zip(found.ids, found.scores, strict=True)]
        for query_id, found in run.rankings().items()
    }
    write(path, to_json(hits))


def write_run(target: Target, run: Run | Mapping[str, Ranking], tag: str = "semrecall") -> None:
    """A TREC run, without empty slots. A run that has no scores gets minus its ranks."""
    run = run if isinstance(run, Run) else run_from_hits("run", run)
    run = run.where(~run.empty)
    ranks = run.ranks() + 1
    scores = -ranks.astype(np.float64) if run.scores is None else run.scores
    for row in np.flatnonzero(np.isnan(scores))[:1].tolist():
        raise InvalidInputError("query {!r}: document {!r} has no score".format(*run.pairs.at(row)))
    query_ids = pl.Series(run.query_ids, dtype=pl.String)[run.pairs.queries]
    frame = pl.DataFrame(
        {"query_id": query_ids, "doc_id": as_series(run.doc_ids), "rank": ranks, "score": scores}
    )
    check_ids(pl.Series("tag", [tag]), trec.UNFIT_ID, "a TREC run")
    trec.check(frame)
    fields = "query_id", pl.lit("Q0").alias("Q0"), "doc_id", "rank", "score", pl.lit(tag)
    write(target, trec.to_lines(frame.select(fields)))
