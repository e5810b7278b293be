from dataclasses import replace
from itertools import product
from statistics import median_high

import numpy as np
import pytest

from semrecall.core.consensus.majority import majority
from semrecall.core.data.rubric import GRADED
from semrecall.core.data.votes import MISSING, UNDECIDED, Rater, Votes
from semrecall.core.errors import InvalidInputError

JUDGE = Rater("judge", "judge", GRADED.scale, 2, in_panel=True)
HUMAN = Rater("human", "human", GRADED.scale, 2, in_panel=False)


def decide(raters, *candidates):
    raters = [replace(rater, name=str(i)) for i, rater in enumerate(raters)]
    grades = np.array(candidates, dtype=np.int8).reshape(len(candidates), len(raters)).T
    return majority(Votes(raters, grades, ["q"], np.array([0, len(candidates)])), GRADED)


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_verdict_and_grade_are_given_exactly_when_no_absent_answer_could_change_them(size):
    candidates = list(product([MISSING, *GRADED.scale], repeat=size))
    result = decide([JUDGE] * size, *candidates)
    for i, answers in enumerate(candidates):
        outcomes = list(product(*(GRADED.scale if a == MISSING else [a] for a in answers)))
        verdicts = {2 * sum(grade >= 2 for grade in outcome) >= size for outcome in outcomes}
        grades = set(map(median_high, outcomes))
        assert result.relevant[i] == (verdicts.pop() if len(verdicts) == 1 else UNDECIDED)
        assert result.grade[i] == (grades.pop() if len(grades) == 1 else MISSING)


def test_a_tie_is_relevant_and_marked():
    result = decide([JUDGE] * 2, [3, 0], [2, 3], [2, MISSING], [0, 1])
    assert result.relevant.tolist() == [1, 1, 1, 0]
    assert result.tied.tolist() == result.disputed.tolist() == [True, False, False, False]


def test_an_outvoted_judge_makes_a_dispute_but_no_tie():
    result = decide([JUDGE] * 3, [3, 0, 0], [3, 0, MISSING])
    assert result.relevant.tolist() == [0, UNDECIDED]
    assert (result.disputed.all(), result.tied.any()) == (True, False)


def test_humans_override_the_panel_and_decide_among_those_who_labelled():
    result = decide(
        [HUMAN, JUDGE, HUMAN, JUDGE],
        [0, 3, MISSING, 1],
        [1, 0, 3, 0],
        [MISSING, 3, MISSING, 3],
        [MISSING, MISSING, 2, MISSING],
    )
    assert result.relevant.tolist() == [0, 1, 1, 1]
    assert result.grade.tolist() == [0, 3, 3, 2]
    assert result.by_human.tolist() == [True, True, False, True]
    assert result.tied.tolist() == result.disputed.tolist() == [False, True, False, False]


def test_a_rater_off_the_panel_has_no_vote():
    assert decide([JUDGE, replace(JUDGE, in_panel=False)], [0, 3]).relevant.tolist() == [0]


@pytest.mark.parametrize(("raters", "answers"), [([], []), ([HUMAN], [MISSING])])
def test_without_panel_or_human_label_nothing_is_decided(raters, answers):
    result = decide(raters, answers)
    assert (result.relevant.tolist(), result.grade.tolist()) == ([UNDECIDED], [MISSING])


@pytest.mark.parametrize(
    ("rater", "grades", "expected"),
    [
        (replace(JUDGE, graded=False), [0, 1, 2, 3], [0, 0, 2, 2]),
        (replace(HUMAN, scale=(-1, 1, 4), relevant_from=1), [-1, 1, 4], [0, 2, 2]),
        (replace(HUMAN, relevant_from=1), [0, 1, 2, 3], [0, 2, 2, 3]),
        (replace(HUMAN, relevant_from=3), [0, 1, 2, 3], [0, 1, 1, 3]),
    ],
)
def test_other_scales_and_thresholds_give_a_grade_that_fits_the_verdict(rater, grades, expected):
    result = decide([rater], *([grade] for grade in grades))
    assert result.grade.tolist() == expected
    assert result.relevant.tolist() == [grade >= rater.relevant_from for grade in grades]


def test_an_absent_judge_that_only_scores_cannot_raise_the_grade():
    assert decide([JUDGE, replace(JUDGE, graded=False)], [2, MISSING]).grade.tolist() == [2]


def test_a_grade_off_the_scale_is_refused():
    with pytest.raises(InvalidInputError, match=r"query 'q'.*grade 5"):
        decide([JUDGE], [5])
