"""Majority consensus: one verdict and one grade for each candidate, from all its labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Bools
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.votes import (
    MISSING,
    UNDECIDED,
    Grades,
    Levels,
    Rater,
    Verdicts,
    Votes,
    levels,
    panel_of,
)

_Counts = NDArray[np.int32]


@dataclass(frozen=True)
class Consensus:
    """One value for each candidate."""

    relevant: Verdicts
    grade: Grades
    """The upper median on the rubric's scale; MISSING while an absent answer could change it."""
    disputed: Bools
    """Among those who decide, some say relevant and some say not."""
    tied: Bools
    """Exactly half of them say each."""
    by_human: Bools


def majority(votes: Votes, rubric: Rubric) -> Consensus:
    """Relevant if at least half of the whole panel says so, or of the humans who labelled it.

    The verdict is UNDECIDED while an absent answer could change it.
    """
    answers = levels(votes)
    humans = [row for row, rater in enumerate(votes.raters) if rater.kind == "human"]
    rows = panel_of(votes.raters) + humans
    by_human = _tally(answers[humans] > 0) > 0
    given = answers[rows] > 0
    has_say = given.copy()
    has_say[: len(rows) - len(humans)] = ~by_human
    given &= has_say
    # The least and the greatest grade that each answer is, or can still be.
    least, greatest = np.empty((2, *given.shape), dtype=np.int8)
    for voter, row in enumerate(rows):
        least[voter], greatest[voter] = _grade_range(votes.raters[row], answers[row], rubric)

    voters = _tally(has_say)
    yes = _tally(given & (least >= rubric.relevant_from))
    no = _tally(given) - yes
    verdicts = np.full(len(voters), UNDECIDED, dtype=np.int8)
    verdicts[2 * no > voters] = 0
    verdicts[(2 * yes >= voters) & (voters > 0)] = 1
    low, high = (_upper_median(grades, has_say, voters, rubric) for grades in (least, greatest))
    return Consensus(
        relevant=verdicts,
        grade=np.where((voters > 0) & (low == high), low, np.int8(MISSING)),
        disputed=(yes > 0) & (no > 0),
        tied=(yes > 0) & (yes == no) & (yes + no == voters),
        by_human=by_human,
    )


def _tally(votes: Bools) -> _Counts:
    counts: _Counts = votes.sum(axis=0, dtype=np.int32)
    return counts


def _upper_median(grades: Grades, has_say: Bools, voters: _Counts, rubric: Rubric) -> Grades:
    """The highest grade that at least half of the voters reach."""
    steps = np.zeros(len(voters), dtype=np.uint8)
    for grade in rubric.scale[1:]:
        steps += 2 * _tally(has_say & (grades >= grade)) >= voters
    return np.array(rubric.scale, dtype=np.int8).take(steps)


def _grade_range(rater: Rater, answers: Levels, rubric: Rubric) -> tuple[Grades, Grades]:
    grades = [_on_rubric(grade, rater, rubric) for grade in rater.scale]
    low = np.array([grades[0], *grades], dtype=np.int8)
    high = np.array([grades[-1], *grades], dtype=np.int8)
    return low.take(answers), high.take(answers)


def _on_rubric(grade: int, rater: Rater, rubric: Rubric) -> int:
    """The rubric's nearest grade that says the same about relevance as the rater's own does."""
    relevant = grade >= rater.relevant_from
    if not rater.graded or rater.scale != rubric.scale:
        return rubric.relevant_from if relevant else rubric.scale[0]
    if relevant:
        return max(grade, rubric.relevant_from)
    return min(grade, max(g for g in rubric.scale if g < rubric.relevant_from))
