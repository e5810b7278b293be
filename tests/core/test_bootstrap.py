import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

import semrecall
from semrecall.core.bootstrap import mean_interval


@pytest.mark.parametrize("queries", [2, 30, 1000])
def test_equal_extremes_get_the_clopper_pearson_interval(queries):
    for value in (0, 1):
        exact = proportion_confint(value * queries, queries, method="beta")
        assert mean_interval(np.full(queries, float(value))) == pytest.approx(exact)


def test_values_that_differ_only_by_rounding_count_as_equal():
    assert mean_interval(np.sort([0.1 + 0.2, 0.3])) == pytest.approx(mean_interval(np.full(2, 0.3)))


@pytest.mark.parametrize("queries", [5, 10, 30, 100])
@pytest.mark.parametrize("failing", [0.01, 0.03, 0.1])
def test_interval_holds_the_mean_when_a_sample_can_miss_every_failing_query(queries, failing):
    samples = np.random.default_rng(0).random((400, queries)) >= failing
    low, high = np.transpose([mean_interval(row) for row in np.sort(samples).astype(float)])
    assert ((low <= 1 - failing) & (1 - failing <= high)).mean() >= 0.93


def test_every_kind_of_mean_allows_for_queries_unlike_the_few_seen():
    truth, relevant = {q: ["a", "b"] for q in "12"}, {q: {"a": 1} for q in "12"}
    least = 0.025**0.5
    found = semrecall.metrics(truth, truth, relevant)
    assert found.recall.ci95 == found.semantic_recall.ci95 == pytest.approx((least, 1))
    assert semrecall.evaluate(relevant, truth, ["RR"]).ci95["RR"] == pytest.approx((least, 1))
    change = semrecall.compare(truth, truth, truth, relevant)
    assert change.recall.ci95 == change.semantic_recall.ci95
    assert change.recall.ci95 == pytest.approx((least - 1, 1 - least))


@pytest.mark.parametrize("queries", [5, 30])
def test_agreement_intervals_hold_the_truth_when_a_sample_can_miss_every_dispute(queries):
    """In one query of twenty, the second rater says the opposite of the first."""
    held = []
    for disputed in np.random.default_rng(0).random((100, queries)) < 0.05:
        first = {f"q{n}": {"a": 1, "b": 0} for n in range(queries)}
        second = {f"q{n}": {"a": int(not no), "b": int(no)} for n, no in enumerate(disputed)}
        report = semrecall.agreement({"first": first, "second": second})
        (pair,) = report.pairs
        kappas = pair.kappa_ci95, report.fleiss_kappa_ci95, report.krippendorff_alpha_ci95
        held.append([low <= 0.9 <= high for low, high in kappas])
        held[-1].append(pair.agreement_ci95[0] <= 0.95 <= pair.agreement_ci95[1])
    assert np.mean(held, axis=0).min() >= 0.93


def test_kappa_against_a_rater_who_never_varies_has_an_interval_around_zero():
    always = {f"q{n}": {"a": 1, "b": 1} for n in range(4)}
    varied = {f"q{n}": {"a": 1, "b": 0} for n in range(4)}
    (pair,) = semrecall.agreement({"always": always, "varied": varied}).pairs
    assert pair.kappa_ci95[0] < pair.kappa == 0 < pair.kappa_ci95[1]
