"""Every rater's grades for a set of candidates: the input of consensus and agreement."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from semrecall.core.errors import InvalidInputError

MISSING = -128
"""In a grade array: pending, failed or never asked."""
UNDECIDED = -1
"""In a verdict array, beside 1 for relevant and 0 for not."""

Grades = NDArray[np.int8]
Verdicts = NDArray[np.int8]
RaterKind = Literal["judge", "model", "human"]


@dataclass(frozen=True)
class Rater:
    """One of our judges, or an imported source of a model's or people's labels."""

    name: str
    kind: RaterKind
    scale: tuple[int, ...]
    """Its grades, ascending."""
    relevant_from: int
    in_panel: bool
    """Whether it votes. Humans are never in the panel: they override it."""
    graded: bool = True
    """False for a judge that only scores, whose grades say no more than relevant or not."""


@dataclass(frozen=True)
class Votes:
    raters: Sequence[Rater]
    grades: Grades
    """Raters × candidates, each row on its rater's own scale."""
    query_ids: Sequence[str]
    offsets: NDArray[np.int64]
    """Query i owns the columns from offsets[i] up to offsets[i + 1]."""


Levels = NDArray[np.uint8]

_OFF_SCALE = 255


def levels(votes: Votes) -> Levels:
    """Raters × candidates: a grade's position on its rater's scale, from 1; 0 if it is missing."""
    _check_shape(votes)
    result = np.empty(votes.grades.shape, dtype=np.uint8)
    for row, rater in enumerate(votes.raters):
        # Indexed by grade, where a negative one counts from the end.
        table = np.full(256, _OFF_SCALE, dtype=np.uint8)
        table[[MISSING, *rater.scale]] = np.arange(len(rater.scale) + 1)
        result[row] = table.take(votes.grades[row])
    if result.max(initial=0) == _OFF_SCALE:
        row, column = np.argwhere(result == _OFF_SCALE)[0].tolist()
        query = int(np.searchsorted(votes.offsets, column, side="right")) - 1
        rater = votes.raters[row]
        raise InvalidInputError(
            f"query {votes.query_ids[query]!r}: {rater.name!r} gave the grade "
            f"{votes.grades[row, column]}, which is not on its scale {list(rater.scale)}"
        )
    return result


def panel_of(raters: Sequence[Rater]) -> list[int]:
    return [row for row, rater in enumerate(raters) if rater.in_panel and rater.kind != "human"]


def _check_shape(votes: Votes) -> None:
    offsets = votes.offsets
    if len(offsets) != len(votes.query_ids) + 1 or offsets[0] or (np.diff(offsets) < 0).any():
        raise InvalidInputError("offsets must rise from 0, with one more than there are queries")
    expected = len(votes.raters), int(offsets[-1])
    if votes.grades.shape != expected:
        raise InvalidInputError(
            f"grades have shape {votes.grades.shape}, but raters × candidates is {expected}"
        )
    for name, times in Counter(rater.name for rater in votes.raters).items():
        if times > 1:
            raise InvalidInputError(f"more than one source of labels is named {name!r}")
