"""Reads and writes runs and truths."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from semrecall.core.arrays import Floats, Ints
from semrecall.core.data.columns import names_distances, plain
from semrecall.core.data.hits import chroma_rows, run_from_hits
from semrecall.core.data.ids import EMPTY_ID, to_query_ids
from semrecall.core.data.order import (
    by_rank,
    by_score,
    check_direction,
    check_unranked,
    is_by_score,
    untidy_notes,
)
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.run import Ranking, Run
from semrecall.core.data.scores import SCALES, ScoreKind, scale_of
from semrecall.core.data.values import blaming
from semrecall.core.errors import InvalidInputError
from semrecall.formats import arrays, hdf5, parquet, trec
from semrecall.formats.detect import TABLES, format_of, names_format
from semrecall.formats.io.files import InputFile, StrPath, Target, choose, suffix_of, write
from semrecall.formats.io.table import InputTable, whole
from semrecall.formats.json import Document, to_json
from semrecall.formats.tools import beir, rank_llm

_ID_LISTS = ["neighbors", "neighborsid", "neighborids", "closestids", "docids", "ids", "pids"]
_SCORE_LISTS = ["scores", "distances", "similarities", "neighborsdistance"]
_SCORE_ENDINGS = ("score", "similarity", "distance")


def holds_lists(column: str) -> bool:
    """Whether it is named like a column of a table with one row a query."""
    return plain(column) in (*_ID_LISTS, *_SCORE_LISTS)


class _JsonRun(NamedTuple):
    """Scores by id cannot be sorted before their kind is settled, so it is no `Run` yet."""

    hits: dict[str, Any]
    score_kind: ScoreKind | None
    numbered: bool = False


def _json(file: InputFile) -> Iterable[InputTable] | _JsonRun:
    document = Document(file)
    first = document.first.value
    if rows := chroma_rows(first):
        if len(list(document)) > 1:
            raise file.error("it has several of Chroma's results; put each under its query's id")
        return _JsonRun(rows, None, numbered=True)
    if rank_llm.fits(document):
        lists = rank_llm.rankings(document)
    elif any(holds_lists(key) and isinstance(first[key], list) for key in first):
        return [InputTable(file, pl.DataFrame([record.value for record in document], strict=False))]
    elif document.has("query_id", "query"):
        return document.tables()
    else:
        lists = beir.rankings(document)
    found = {}
    for record, query_id, hits in lists:
        if query_id in found:
            raise record.error(f"query {query_id!r} appears twice")
        found[query_id] = hits
    return _JsonRun(found, first.get("score_kind"))


READERS: dict[str, Callable[..., Iterable[InputTable] | _JsonRun | Run]] = {
    **TABLES,
    "parquet": partial(parquet.tables, wanted=holds_lists),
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
    """Read a run or a truth, each list best first.

    Arrays hold row numbers, which the result's `with_ids(query_ids, doc_ids)` turns into ids.

    Args:
        format: trec, json, csv, parquet, npy, bigann, ivecs or hdf5. By default the file tells.
        score_kind: What the scores mean. If the file states a kind, the two must agree.
        fallback_kind: The kind to assume if neither the file nor `score_kind` gives one.
        columns: Which column has a role, as in `{"score": "bm25"}`. `{"score": ""}` keeps the
            order of the rows.
        group: The search setting to read from an HDF5 file of results.
        scores: The file that holds the scores for a NumPy or big-ann file of ids.
    """
    file = InputFile(path, columns)
    format = format_of(file, format, "trec")
    read = choose(format, READERS, f"the rankings in {path}")
    if (group is not None and format != "hdf5") or (scores and format not in ("npy", "bigann")):
        raise file.error(
            f"only HDF5 has groups, and only NumPy and big-ann files have their scores in a "
            f"second one, but it is {format}"
        )
    part = InputFile(scores) if scores else group
    found = read(file, part) if part else read(file)
    if not isinstance(found, Run | _JsonRun):
        return from_table(whole(file, found), score_kind, fallback_kind)
    if (stated := found.score_kind) and str(stated) not in SCALES:
        raise file.error(f"it states the unknown kind of score {stated!r}")
    if score_kind and stated and scale_of(score_kind) != scale_of(stated):
        raise file.error(f"it says its scores are {stated}, not {score_kind}")
    kind = score_kind or stated or fallback_kind
    if isinstance(found, Run):
        return replace(found, score_kind=kind)
    return replace(run_from_hits(str(path), found.hits, kind), numbered=found.numbered)


def from_table(
    table: InputTable, score_kind: ScoreKind | None, fallback_kind: ScoreKind | None
) -> Run:
    """With one row a hit, or with one row a query and its hits in a list."""
    lists = [name for name, dtype in table.frame.schema.items() if dtype.is_nested()]
    chosen = table.file.columns.get("doc_id")
    if ids := [name for name in lists if plain(name) in ([plain(chosen)] if chosen else _ID_LISTS)]:
        scores = [name for name in lists if plain(name) in _SCORE_LISTS]
        return _from_lists(table, ids[0], scores, score_kind or fallback_kind)
    docs, queries = table.need("doc_id", "text"), table.need("query_id", "query")
    pairs = table.ids(queries), table.ids(docs)
    return order(table, *pairs, [queries, docs], score_kind, fallback_kind)[0]


def _from_lists(table: InputTable, ids: str, scores: Sequence[str], kind: ScoreKind | None) -> Run:
    name, frame = str(table.file.path), table.frame
    key = table.find("query_id") or ("id" if "id" in frame.columns else table.find("query"))
    with blaming(name):
        query_ids = to_query_ids(table.ids(key).to_list() if key else range(frame.height))
    given = frame[scores[0]].to_list() if scores else [None] * frame.height
    lists = map(Ranking, (found or [] for found in frame[ids].to_list()), given)
    run = run_from_hits(name, dict(zip(query_ids, lists, strict=True)), kind)
    return replace(run, numbered=not key, has_distances=any(map(names_distances, scores[:1])))


def order(
    table: InputTable,
    query_ids: pl.Series,
    doc_ids: pl.Series,
    used: Sequence[str],
    score_kind: ScoreKind | None,
    fallback_kind: ScoreKind | None = None,
) -> tuple[Run, Ints]:
    """The run, and the table's row for each hit. The `used` columns say nothing about order."""
    name, pairs = str(table.file.path), Pairs.from_columns(query_ids, doc_ids)
    lines, offsets = pairs.by_query()
    kind = score_kind or fallback_kind
    run = Run(name, pairs.query_ids, offsets, pairs.doc_ids, None, kind).take(lines)
    ranks, column = _ranks(table), table.find("score")
    may_guess = ranks is None and not column and "score" not in table.file.columns
    if may_guess and (column := _other_score(table, query_ids, used)):
        run.notes.append(f"{name}: the column {column!r} was taken as the score.")
    if column and not table.blank(column).all():
        scores = table.numbers(column, "score", doc_ids == EMPTY_ID).to_numpy()[lines]
        with blaming(name):
            run = replace(run.with_scores(scores), has_distances=names_distances(column))
        # The column's name outweighs a guess. Milvus calls similarities so, but they come in order.
        if run.has_distances and not score_kind and run.direction == 1 and ranks is None:
            run = replace(run, score_kind=None) if not is_by_score(run) else run
    if ranks is None:
        if run.scores is None:
            return run, lines
        return check_unranked(run).take(rows := by_score(run)), lines[rows]
    run = run.take(rows := by_rank(run, ranks[lines]))
    # Even without a score_kind: the ranks may have been counted from the wrong end.
    untidy = check_direction(run)
    if run.scores is None or not table.scores_decide:
        return replace(run, notes=untidy_notes(untidy)), lines[rows]
    moves = by_score(run)
    hits = moves[~run.empty[moves]]
    if moved := len(np.unique(run.pairs.queries[hits[1:][hits[1:] < hits[:-1]]])):
        places = np.sort(hits)[np.sort(hits) != hits]
        first = (places - offsets[run.pairs.queries[places]]).min() + 1
        note = (
            f"{name}: the ranks differ from trec_eval's order in {moved} of {len(offsets) - 1} "
            f"queries, from rank {first} on. As in trec_eval, scores decide, and equal ones go by "
            "descending id."
        )
        run = replace(run, notes=[note])
    return run.take(moves), lines[rows[moves]]


def _ranks(table: InputTable) -> Floats | None:
    name = table.find("rank")
    if name is None or table.blank(name).all():
        return None
    ranks: Floats = table.numbers(name, "rank").to_numpy()
    # Many tools fill the rank field with a constant.
    return ranks if (ranks != ranks[0]).any() else None


def _other_score(table: InputTable, query_ids: pl.Series, used: Sequence[str]) -> str | None:
    """The order of the lines is not taken for rank while a column of numbers could hold it."""
    free = {name: dtype for name, dtype in table.frame.schema.items() if name not in used}
    if len(named := [name for name in free if plain(name).endswith(_SCORE_ENDINGS)]) == 1:
        return named[0]
    for name, dtype in free.items():
        if not (dtype.is_numeric() or dtype == pl.String):
            continue
        numbers = table.parsed(name)
        if numbers.null_count() > table.blank(name).sum() or (numbers.diff()[1:] == 1).all():
            continue  # text, or a data frame's index
        if pl.DataFrame({"query": query_ids, "number": numbers}).n_unique() > query_ids.n_unique():
            raise table.file.error(
                f"it has no column rank or score, but {name!r} could hold the order. Rename it to "
                f"one of those, or choose it as the score with `columns`. If lower is better, also "
                f"state its `score_kind`. To go by the order of the rows, remove it, or leave the "
                f"score empty with `columns`"
            )
    return None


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


def write_run(
    target: Target, rankings: Run | Mapping[str, Ranking], tag: str = "semrecall"
) -> None:
    """Write a TREC run to a path or a binary stream, with `tag` as the last field of each line.

    Empty slots are left out, and a run that has no scores gets minus its ranks. The scores read
    back exactly, and decide the order: equal ones then go by id.
    """
    run = rankings if isinstance(rankings, Run) else run_from_hits("run", rankings)
    run = run.where(~run.empty)
    ranks = run.ranks() + 1
    scores = -ranks.astype(np.float64) if run.scores is None else run.scores
    for row in np.flatnonzero(np.isnan(scores))[:1].tolist():
        raise InvalidInputError("query {!r}: document {!r} has no score".format(*run.pairs.at(row)))
    write(target, trec.to_run(run.pairs.to_frame().with_columns(rank=ranks, score=scores), tag))
