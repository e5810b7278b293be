"""Makes a run of a table with one row a hit, whatever the order of its lines."""

from dataclasses import replace

import numpy as np
import polars as pl

from semrecall.core.arrays import Floats, Ints
from semrecall.core.data.columns import plain
from semrecall.core.data.ids import EMPTY_ID
from semrecall.core.data.order import (
    by_rank,
    by_score,
    check_direction,
    check_unranked,
    is_by_score,
    untidy_notes,
)
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.values import blaming
from semrecall.formats.io.table import InputTable


def order(
    table: InputTable,
    query_ids: pl.Series,
    doc_ids: pl.Series,
    score_kind: ScoreKind | None,
    fallback_kind: ScoreKind | None = None,
) -> tuple[Run, Ints]:
    """The run, and the table's row for each of its hits."""
    name, pairs = str(table.file.path), Pairs.from_columns(query_ids, doc_ids)
    lines, offsets = pairs.by_query()
    run = Run(
        name, pairs.query_ids, offsets, pairs.doc_ids, None, score_kind or fallback_kind
    ).take(lines)
    ranks, column = _ranks(table), table.find("score")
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
    if run.scores is None or not table.stated.scores_decide:
        return replace(run, notes=untidy_notes(untidy)), lines[rows]
    moves = by_score(run)
    hits = moves[~run.empty[moves]]
    if moved := len(np.unique(run.pairs.queries[hits[1:][hits[1:] < hits[:-1]]])):
        note = (
            f"{name}: the ranks differ from trec_eval's order in {moved} of {len(offsets) - 1} "
            f"queries. Scores decide, and equal ones go by descending id."
        )
        run = replace(run, notes=[note])
    return run.take(moves), lines[rows[moves]]


def names_distances(column: str) -> bool:
    return plain(column).startswith("dist") or plain(column).endswith("distance")


def _ranks(table: InputTable) -> Floats | None:
    name = table.find("rank")
    if name is None or table.blank(name).all():
        return None
    ranks: Floats = table.numbers(name, "rank").to_numpy()
    # Many tools fill the rank field with a constant.
    return ranks if (ranks != ranks[0]).any() else None


def check_no_unused_order(table: InputTable, query_ids: pl.Series, used: list[str]) -> None:
    """The order of the lines is not taken for rank while a column of numbers could hold it."""
    if table.find("score") or "score" in table.file.columns or _ranks(table) is not None:
        return
    for name, dtype in table.frame.schema.items():
        if name in used or not (dtype.is_numeric() or dtype == pl.String):
            continue
        numbers = table.parsed(name)
        if numbers.null_count() > table.blank(name).sum() or (numbers.diff()[1:] == 1).all():
            continue  # text, or a data frame's index
        if pl.DataFrame({"query": query_ids, "number": numbers}).n_unique() > query_ids.n_unique():
            raise table.file.error(
                f"it has no column rank or score, but {name!r} could hold the order. Rename it to "
                f"one of those, or remove it to go by the order of the rows. For a file, `columns` "
                f"can choose it as the score, or leave the score empty"
            )
