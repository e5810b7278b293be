"""Infers the scale of labels that state none, so that a stray 10 among 0 to 3 is noticed."""

from collections.abc import Iterable, Sequence
from itertools import islice
from math import ceil, floor
from statistics import median_low

import numpy as np

from semrecall.core.arrays import Numbers
from semrecall.core.data.rubric import MAX_GRADE

_Counts = dict[int, int]
"""How many labels have each grade."""

_RARE = 0.01
_WIDEST_DENSE_SCALE = 11
_NAMED_PLACES = 10


def span(grades: Numbers) -> tuple[int, ...]:
    """From the lowest grade to the highest. Labels of only relevant pairs imply a 0."""
    return tuple(range(floor(grades.min(initial=0)), ceil(grades.max(initial=1)) + 1))


def some_places(places: Iterable[str], total: int) -> str:
    more = f" and {total - _NAMED_PLACES} more" if total > _NAMED_PLACES else ""
    return ", ".join(islice(places, _NAMED_PLACES)) + more


def off_scale(places: Iterable[str], total: int, scale: Sequence[int], stated: bool) -> str:
    origin = "" if stated else " that the other labels use"
    return f"{some_places(places, total)}, off the scale {list(scale)}{origin}"


def infer(files: Sequence[Sequence[Numbers]]) -> list[tuple[int, ...]]:
    """Each source gets the first file's scale, or the typical one, unless it plainly differs.

    Ratings with fractions have no steps to be off, and get their span.
    """
    sources = [(grades, _counts(grades)) for file in files for grades in file]
    tops = [_top(counts) for _, counts in sources]
    common = max(*tops[: len(files[0])], median_low(tops))
    return [
        span(grades)
        if grades.dtype.kind == "f"
        else tuple(range(min([*counts, 0]), _settled(counts, top, common) + 1))
        for (grades, counts), top in zip(sources, tops, strict=True)
    ]


def _counts(grades: Numbers) -> _Counts:
    times = np.bincount(grades.astype(np.int64, copy=False) + MAX_GRADE).tolist()
    return {grade: n for grade, n in enumerate(times, -MAX_GRADE) if n}


def _share_above(counts: _Counts, top: int) -> float:
    return sum(n for grade, n in counts.items() if grade > top) / max(1, sum(counts.values()))


def _before_gap(counts: _Counts) -> int:
    top = min((grade for grade in counts if grade >= 0), default=0)
    while top + 1 in counts:
        top += 1
    return max(top, 1)


def _top(counts: _Counts) -> int:
    """The highest grade, not counting rare ones beyond a gap."""
    dense = _before_gap(counts)
    strays = dense < _WIDEST_DENSE_SCALE and _share_above(counts, dense) <= _RARE
    # Two grades are too few to show a scale: Cranfield's qrels have 0, 1 and a single 3.
    return dense if strays and dense - 2 in counts and dense > 1 else max([*counts, 1])


def _settled(counts: _Counts, top: int, common: int) -> int:
    if top <= common:
        return 1 if max([*counts, 1]) == 1 else common
    share = _share_above(counts, common)
    is_its_own = share > 0.5 or (share > _RARE and top == _before_gap(counts))
    return top if is_its_own else common
