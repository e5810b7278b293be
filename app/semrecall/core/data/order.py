"""The one rule for the order of a query's hits, and the one check of which way its scores run."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints
from semrecall.core.data.ids import text_order
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ROUNDING, scale_of
from semrecall.core.errors import InvalidInputError

# So many steps do not all go the wrong way by chance.
_BEYOND_CHANCE = 7
# Fewer are enough to ask for a score_kind, where the direction is only assumed.
_SUSPICIOUS = 3
_WRONG_WAY = "scores_go_the_wrong_way"


def by_rank(run: Run, ranks: Floats) -> Ints:
    """The rows in order. Equal ranks go by score."""
    return _sort(run, [ranks] if run.scores is None else [ranks, -run.direction * run.scores])


def by_score(run: Run) -> Ints:
    """The rows in order. Empty slots come last."""
    assert run.scores is not None
    for row in np.flatnonzero(np.isnan(run.scores) & ~run.empty)[:1].tolist():
        query_id, doc_id = run.pairs.at(row)
        raise InvalidInputError(
            f"{run.name}: query {query_id!r}: document {doc_id!r} has no score to be ranked by"
        )
    return _sort(run, [-run.direction * run.scores])


def _sort(run: Run, keys: list[Floats]) -> Ints:
    """Smallest keys first, and then as trec_eval does: by id, descending."""
    queries = run.pairs.queries
    rows = np.arange(len(queries))
    tied = queries[1:] == queries[:-1]
    for key in keys:
        if (tied & ~(key[1:] >= key[:-1])).any():
            rows = np.lexsort([*reversed(keys), queries])
            tied = np.all([np.diff(values[rows]) == 0 for values in (queries, *keys)], axis=0)
            break
        tied &= key[1:] == key[:-1]
    if tied.any():
        follows = np.concatenate([[False], tied])
        places = np.flatnonzero(follows | np.append(tied, False))
        groups, ids = (~follows[places]).cumsum(), text_order(run.doc_ids[rows[places]])
        rows[places] = rows[places][(groups * (ids.max() + 1) - ids).argsort(kind="stable")]
    return rows


@dataclass(frozen=True)
class _Steps:
    """How the scores move down each query's list, beyond rounding."""

    better: Ints
    worse: Bools


def _steps(run: Run) -> _Steps | None:
    """None if no score is better than the one before it."""
    if (scores := run.scores) is None:
        return None
    better = np.zeros(len(scores) + 1, dtype=np.bool_)
    better[1:-1] = scores[1:] > scores[:-1] if run.direction == 1 else scores[1:] < scores[:-1]
    better[run.offsets] = False
    if not better.any():
        return None
    filled = run.lengths > 0
    starts = run.offsets[:-1][filled]
    gains = np.diff(scores, prepend=np.nan)
    gains *= run.direction
    gains[starts] = np.nan
    offset = scale_of(run.score_kind).offset if run.score_kind else 0
    slack = ROUNDING * np.fmax(np.fmax.reduceat(np.abs(scores), starts), offset)
    steps = _Steps(np.zeros(len(filled), np.int64), np.zeros(len(filled), np.bool_))
    beyond = gains > slack.repeat(run.lengths[filled])
    steps.better[filled] = np.add.reduceat(beyond, starts, dtype=np.int64)
    steps.worse[filled] = np.fmin.reduceat(gains, starts) < -slack
    return steps


def is_by_score(run: Run) -> bool:
    return _steps(run) is None


def check_direction(run: Run, *, either_way: bool = False) -> int:
    """Refuse ranked lists whose scores go backwards, and count those that are merely untidy.

    An index that ranks by estimates and reports recomputed scores, or the reverse, is a little
    out of order, and now and then a short list is reversed by chance. Neither is an error.
    """
    if (steps := _steps(run)) is None:
        return 0
    untidy = int((steps.better > 0).sum())
    if either_way:
        return min(untidy, int(steps.worse.sum()))
    backwards = (steps.better > 0) & ~steps.worse
    if backwards.sum() < steps.worse.sum():
        backwards &= steps.better >= _BEYOND_CHANCE
    if backwards.any():
        raise _wrong_way(run, int(backwards.argmax()))
    return untidy


def check_unranked(run: Run) -> Run:
    """Refuse hits that have no ranks, if sorting them by score would turn every list round.

    They need not come in any order, but distances that pass for similarities nearly always do.
    """
    steps = _steps(run)
    if steps is None or steps.worse.any() or not steps.better.any():
        return run
    assumed = not (run.score_kind or run.has_distances)
    if steps.better.sum() >= (_SUSPICIOUS if assumed else _BEYOND_CHANCE):
        raise _wrong_way(run, int((steps.better > 0).argmax()))
    note = "The hits were sorted, largest score first. If those are distances, state their kind."
    return replace(run, notes=[*run.notes, note]) if assumed else run


def checked_truth(read: Callable[[], Run]) -> Run:
    """By default a truth gets the run's kind of scores, which is then the likely fault."""
    try:
        truth = read()
        check_direction(truth, either_way=not truth.score_kind)
    except InvalidInputError as error:
        if error.code != _WRONG_WAY:
            raise
        advice = "If the truth's scores are of another kind than the run's, give `truth_score_kind`"
        raise InvalidInputError(f"{error}. {advice}", code=error.code) from None
    return truth


def untidy_notes(queries: int) -> list[str]:
    note = f"Queries whose hits are not in the order of their scores: {queries}."
    return [f"{note} The hits were kept in the given order."] if queries else []


def _wrong_way(run: Run, query: int) -> InvalidInputError:
    seen = f"the scores {'rise' if run.direction == 1 else 'fall'} down the list"
    if run.score_kind:
        cause = f"{seen}, which contradicts `score_kind` {run.score_kind!r}. State the right one"
    else:
        example = "l2 or cosine_distance" if run.direction == 1 else "similarity"
        cause = f"{seen}, so it needs a `score_kind`. State one, such as {example}"
    return InvalidInputError(
        f"{run.name}: query {run.query_ids[query]!r}: {cause}, or list the best first",
        code=_WRONG_WAY,
    )
