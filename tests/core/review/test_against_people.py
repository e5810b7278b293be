import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, precision_score, recall_score

from semrecall.core.data.answers import Grade, Usage
from semrecall.core.data.rubric import GRADED
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.review.against_people import (
    against_people,
    best_threshold,
    kappa_difference,
    verdicts_at,
    wrong_pairs,
)
from semrecall.core.review.judge_check import Answers, SamplePair, summarise

QUERIES = np.arange(400) // 10


def simulated(seed, noise=0.6, leniency=0.0):
    """People's verdicts, and a judge's scores and grades of the same hidden relevance."""
    merit = np.random.default_rng(seed).normal(1.2, 1, 400)
    scores = merit + leniency + np.random.default_rng([seed, int(noise * 10)]).normal(0, noise, 400)
    return (merit >= 1.5).astype(np.int8), scores, scores.round().clip(0, 3)


def answers(grades, given=None):
    found = {n: Grade(int(grade), "m", Usage()) for n, grade in enumerate(grades[:given])}
    return Answers("j", GRADED, 2, False, False, {"first": found})


def sample_of(people):
    return [
        SamplePair("q", "d", str(q), "p", bool(it)) for q, it in zip(QUERIES, people, strict=True)
    ]


def test_figures_agree_with_scikit_learn_on_the_pairs_that_both_labelled():
    people, _, grades = simulated(0)
    grades[:15], people[10:30] = np.nan, UNDECIDED
    found = against_people(verdicts_at(grades, 2), people, QUERIES)
    both = people[30:], grades[30:] >= 2
    assert found.n == 370
    for name, figure in (
        ("kappa", cohen_kappa_score),
        ("precision", precision_score),
        ("recall", recall_score),
    ):
        low, high = getattr(found, f"{name}_ci95")
        assert getattr(found, name) == pytest.approx(figure(*both))
        assert low < figure(*both) < high


def test_undefined_figures_are_null():
    nothing = np.zeros(400, np.int8)
    found = against_people(nothing, nothing, QUERIES)
    assert (found.kappa, found.precision, found.recall, found.precision_ci95) == (None,) * 4
    assert against_people(nothing, nothing + UNDECIDED, QUERIES).n == 0


def test_difference_is_paired():
    people, _, grades = simulated(1)
    judge, other = verdicts_at(grades, 2), verdicts_at(grades, 2)
    other[::40] = 1 - people[::40]
    found = kappa_difference(other, judge, people, QUERIES)
    expected = cohen_kappa_score(other, people) - cohen_kappa_score(judge, people)
    assert found.mean == pytest.approx(expected)
    assert found.ci95[1] < 0
    assert np.ptp(found.ci95) < np.ptp(against_people(judge, people, QUERIES).kappa_ci95) / 2


def test_wrong_pairs_come_with_the_surest_first():
    people = np.array([0, 0, 1, 1, 1, 1, UNDECIDED], np.int8)
    grades = np.array([2, 3, 1, 0, 2, np.nan, 3])
    assert wrong_pairs(grades, 2, people).tolist() == [1, 3, 0, 2]


def test_cutoff_is_short_and_near_the_true_border():
    people, scores, _ = simulated(2, noise=0.2, leniency=3)
    cutoff, held_out = best_threshold(scores, people, QUERIES, 0, None)
    assert cutoff == pytest.approx(4.5, abs=0.2) == round(cutoff, 4)
    assert cohen_kappa_score(held_out, people) > 0.8


def test_cross_validation_finds_no_skill_in_noise():
    fitted, held_out = [], []
    for seed in range(10):
        people, noise = simulated(seed)[0], np.random.default_rng(seed + 99).normal(size=400)
        _, verdicts = best_threshold(noise, people, QUERIES, -9, None)
        fitted.append(max(cohen_kappa_score(noise >= it, people) for it in np.sort(noise)[::8]))
        held_out.append(cohen_kappa_score(verdicts, people))
    assert np.mean(held_out) < np.mean(fitted) / 2


def test_no_judge_is_ranked_lower_for_being_tuned():
    kept = 0
    for seed in range(40):
        # Grades 2 and 3 are about as good a threshold, so the folds choose by chance.
        people, _, grades = simulated(seed, noise=0.8, leniency=0.5)
        threshold, verdicts = best_threshold(grades, people, QUERIES, 2, (0, 1, 2, 3))
        assert cohen_kappa_score(verdicts, people) >= cohen_kappa_score(grades >= 2, people)
        kept += threshold == 2
    assert 0 < kept < 40


@pytest.mark.parametrize("seed", range(3))
def test_check_names_the_sharp_but_lenient_judge_and_its_threshold(seed):
    people, _, lenient = simulated(seed, noise=0.3, leniency=1)
    candidates = {"noisy": answers(simulated(seed, noise=0.8)[2]), "lenient": answers(lenient)}
    found = summarise(sample_of(people), candidates, 0, 0, [])
    assert (found.best, found.judges["lenient"].best_threshold.line) == (
        "lenient",
        "relevant_from = 3",
    )
    assert found.judges["noisy"].best_threshold.from_best.ci95[1] < 0


def test_judge_that_failed_most_pairs_is_not_the_best():
    people, _, grades = simulated(0)
    candidates = {"few": answers(people * 2, given=20), "all": answers(grades)}
    assert summarise(sample_of(people), candidates, 0, 0, []).best == "all"
