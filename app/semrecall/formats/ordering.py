"""Puts a table's rows in rank order, whatever the order of its lines."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from semrecall.core.arrays import Bools, Floats, Ints
from semrecall.core.rankings import EMPTY_ID
from semrecall.core.scores import ROUNDING, SCALES, ScoreKind, scale_of
from semrecall.formats.io.columns import plain
from semrecall.formats.io.table import Table
from semrecall.formats.pairs import number_queries

# This many steps do not all go one way by chance.
_BEYOND_CHANCE = 7


@dataclass(frozen=True)
class Ordered:
    query_ids: list[str]
    offsets: Ints
    rows: Ints | None
    """The table's rows in rank order. None if they are in it already."""
    scores: Floats | None
    """In rank order."""
    score_kind: ScoreKind | None
    notes: list[str]


def order(
    table: Table, query_ids: pl.Series, doc_ids: pl.Series, score_kind: ScoreKind | None
) -> Ordered:
    stated = table.stated
    if stated.score_kind and str(stated.score_kind) not in SCALES:
        raise table.file.error(f"its score_kind {stated.score_kind!r} is not a known one")
    if score_kind and stated.score_kind and scale_of(score_kind) != scale_of(stated.score_kind):
        raise table.file.error(f"it says its scores are {stated.score_kind}, not {score_kind}")
    kind = score_kind or stated.score_kind
    names, queries = number_queries(query_ids)
    names = list(dict.fromkeys([*names, *stated.query_ids]))
    ranks, scores = _ranks(table), _scores(table, doc_ids)
    is_distance = plain(table.find("score") or "").startswith("dist")
    direction = scale_of(kind).direction if kind else -1 if is_distance else 1
    # Smaller comes first, like a rank.
    costs = None if scores is None else -direction * scores

    rows = _sort(queries, [] if ranks is None else [ranks], None)
    notes = []
    if costs is not None:
        backwards, forwards = _steps(_take(queries, rows), _take(costs, rows), len(names))
        if (wrong := _backwards_query(backwards, forwards, ranks is not None, kind)) is not None:
            raise table.file.error(_wrong_way(kind, direction, ranks), f"query {names[wrong]!r}")
        by_score = stated.scores_decide or ranks is None
        if ranks is not None and backwards.any():
            notes.append(
                f"{table.file.path}: ranks and scores disagree in {(backwards > 0).sum()} of "
                f"{len(names)} queries; the {'scores' if by_score else 'ranks'} decide the order"
            )
        keys = [costs] if ranks is None else [costs, ranks] if by_score else [ranks, costs]
        rows = _sort(queries, keys, doc_ids)
    elif ranks is not None:
        rows = _sort(queries, [ranks], doc_ids)
    offsets = np.concatenate([[0], np.bincount(queries, minlength=len(names)).cumsum()])
    in_order = None if scores is None else _take(scores, rows)
    return Ordered(names, offsets, rows, in_order, kind, notes)


def _ranks(table: Table) -> Floats | None:
    name = table.find("rank")
    if name is None or table.blank(name).all():
        return None
    ranks: Floats = table.numbers(name, "rank").to_numpy()
    # Many tools fill the rank field with a constant.
    return ranks if (ranks != ranks[0]).any() else None


def _scores(table: Table, doc_ids: pl.Series) -> Floats | None:
    name = table.find("score")
    if name is None or (blank := table.blank(name)).all():
        return None
    empty = doc_ids == EMPTY_ID
    excused = empty | blank if table.stated.scores_optional else empty
    return table.numbers(name, "score", excused).to_numpy()


def _take(values: np.ndarray, rows: Ints | None) -> np.ndarray:
    return values if rows is None else values[rows]


def _sort(queries: Ints, keys: list[Floats], doc_ids: pl.Series | None) -> Ints | None:
    """By query, then by the keys, then as trec_eval does: by id, descending."""
    tied: Bools = np.ones(max(0, len(queries) - 1), dtype=np.bool_)
    for key in (queries, *keys):
        if (tied & ~(key[1:] >= key[:-1])).any():
            break
        tied &= key[1:] == key[:-1]
    else:
        if doc_ids is None or not tied.any():
            return None
    by = [pl.Series(str(at), key) for at, key in enumerate((queries, *keys))]
    by += [] if doc_ids is None else [doc_ids.alias("doc")]
    frame = pl.DataFrame(by)
    descending = [name == "doc" for name in frame.columns]
    rows = frame.select(pl.arg_sort_by(frame.columns, descending=descending, maintain_order=True))
    return rows.to_series().to_numpy().astype(np.int64)


def _steps(queries: Ints, costs: Floats, total: int) -> tuple[Ints, Ints]:
    """For each query, how often its scores get better down the list, and how often worse."""
    inside = queries[1:] == queries[:-1]
    steps = costs[1:] - costs[:-1]
    if not (inside & (steps < 0)).any():
        return np.zeros(total, dtype=np.int64), np.zeros(total, dtype=np.int64)
    slack = ROUNDING * np.abs(costs[1:])
    better, worse = (queries[1:][inside & moved] for moved in (steps < -slack, steps > slack))
    return np.bincount(better, minlength=total), np.bincount(worse, minlength=total)


def _backwards_query(
    backwards: Ints, forwards: Ints, ranked: bool, kind: ScoreKind | None
) -> int | None:
    wholly = (backwards > 0) & (forwards == 0)
    if ranked:
        wrong = bool(wholly.sum() > (forwards > 0).sum())
    else:
        # The lines may merely be shuffled, and a stated kind says how to sort them.
        wrong = not forwards.any() and int(backwards.sum()) >= (_BEYOND_CHANCE if kind else 2)
    return int(wholly.argmax()) if wrong else None


def _wrong_way(kind: ScoreKind | None, direction: int, ranks: Floats | None) -> str:
    seen = f"its scores {'rise' if direction == 1 else 'fall'} down the list"
    if kind:
        other = "" if ranks is not None else ", or list the best first"
        return f"{seen}, which contradicts score_kind {kind!r}; state the right one{other}"
    example = "l2, squared_l2 or cosine_distance" if direction == 1 else "similarity"
    return f"{seen}, so it needs a score_kind, such as {example}"
