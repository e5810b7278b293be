import pytest

from semrecall.core.compare.gates import Limit, fail_under, max_drop, parse_limit
from semrecall.core.errors import InvalidInputError
from tests.core.common import compare, evaluate, lettered, verdicts

TRUTH = lettered(**{f"q{n}": "ab" for n in range(200)})
LABELS = verdicts(**dict.fromkeys(TRUTH, "10"))
TWO_LOST = TRUTH | lettered(q0="xb", q1="xb")


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [
        ("semantic_recall=0.99", "pass"),
        ("semantic_recall=0.991", "worse"),
        ("recall=0.991", "pass"),
        ("tolerant_recall=0", "undecided"),
    ],
)
def test_fail_under_goes_by_the_mean_of_the_named_recall(rule, outcome):
    gate = fail_under(evaluate(TRUTH, TWO_LOST, LABELS), rule)
    assert (gate.outcome, bool(gate)) == (outcome, outcome == "pass")


def test_narrow_bounds_across_the_limit_are_undecided():
    metrics = evaluate(TRUTH, TRUTH | lettered(q0="ax"), LABELS | verdicts(q0="1?"))
    assert (metrics.semantic_recall.mean, metrics.semantic_recall.bounds) == (1, (0.9975, 1))
    assert fail_under(metrics, 0.999).outcome == "undecided"
    assert fail_under(metrics, 0.9975).outcome == "pass"


def test_a_drop_in_few_queries_fails_although_its_interval_reaches_zero():
    comparison = compare(TRUTH, TRUTH, TWO_LOST, LABELS)
    assert comparison.semantic_recall.ci95[1] == 0
    assert max_drop(comparison, 0.005).outcome == "worse"
    assert max_drop(comparison, 0.005).reason.startswith(
        "the change in semantic_recall is -0.0100, under -0.005"
    )
    assert max_drop(comparison, 0.01).outcome == "pass"


def test_an_unchanged_run_passes_with_no_drop_allowed():
    assert max_drop(compare(TRUTH, TWO_LOST, TWO_LOST, LABELS), 0, "recall=0").outcome == "pass"


def test_wide_bounds_settle_a_drop_if_they_lie_on_one_side():
    truth = lettered(q="ab")
    comparison = compare(truth, truth, lettered(q="ax"), verdicts(q="1?"))
    assert (comparison.semantic_recall.mean, comparison.semantic_recall.bounds) == (None, (-0.5, 0))
    assert [max_drop(comparison, drop).outcome for drop in (0.4, 0.5)] == ["undecided", "pass"]


def test_queries_that_the_baseline_lacks_cannot_hide_a_drop():
    baseline = {q: hits for q, hits in TRUTH.items() if q not in ("q7", "q8")}
    comparison = compare(TRUTH, baseline, TWO_LOST, LABELS)
    assert comparison.semantic_recall.mean == 0
    assert max_drop(comparison, 0.005).outcome == "undecided"


def test_queries_that_neither_side_searched_cannot_hide_a_drop():
    old, new = (dict([*run.items()][:40]) for run in (TRUTH, TWO_LOST))
    comparison = compare(TRUTH, old, new, LABELS)
    found = comparison.semantic_recall
    assert (found.mean, found.share_with_hits) == (pytest.approx(-0.01), 0.2)
    gates = [max_drop(comparison, limit) for limit in (0.005, 0.02, 0.05)]
    assert [gate.outcome for gate in gates] == ["worse", "undecided", "pass"]
    assert "for 80% of the queries, and on the others it is -0.0500" in gates[1].reason


def test_a_drop_that_no_run_could_exceed_is_refused():
    with pytest.raises(InvalidInputError, match=r"could never fail.*0\.01"):
        max_drop(compare(TRUTH, TRUTH, TWO_LOST, LABELS), 1)


@pytest.mark.parametrize(
    ("having", "outcome"), [(2, "undecided"), (99, "undecided"), (100, "pass")]
)
def test_semantic_recall_decides_only_if_half_of_the_queries_have_a_neighbor(having, outcome):
    labels = LABELS | verdicts(**dict.fromkeys([*TRUTH][having:], "00"))
    metrics, comparison = evaluate(TRUTH, TRUTH, labels), compare(TRUTH, TRUTH, TRUTH, labels)
    for gate, result in (fail_under, metrics), (max_drop, comparison):
        assert gate(result, 0.95).outcome == outcome
        assert (f"only {having} of the 200" in gate(result, 0.95).reason) == (outcome != "pass")
        assert gate(result, 0.95, min_share=0.01)
        assert gate(result, "recall=0.95")
        with pytest.raises(InvalidInputError, match="from 0 to 1"):
            gate(result, 0.95, min_share=50)


def test_the_worst_of_several_rules_decides():
    metrics = evaluate(TRUTH, TWO_LOST, LABELS)
    assert fail_under(metrics, "recall=0.5", "tolerant_recall=0.5").outcome == "undecided"
    assert fail_under(metrics, "tolerant_recall=0.5", "recall=1").outcome == "worse"


def test_a_figure_just_under_the_limit_does_not_read_as_the_limit():
    assert (
        "0.990000, under 0.990002" in fail_under(evaluate(TRUTH, TWO_LOST, LABELS), 0.990002).reason
    )


def test_a_rule_may_be_spelt_loosely():
    assert parse_limit("Tolerant-Recall = .9") == Limit("tolerant_recall", 0.9)


@pytest.mark.parametrize("rule", ["ndcg=0.5", "recall=950", "recall=nan", "recall", "recall=-0.1"])
def test_a_bad_rule_is_refused(rule):
    with pytest.raises(InvalidInputError, match="NAME=NUMBER"):
        parse_limit(rule)


@pytest.mark.parametrize(
    ("rule", "meant"), [("1%", "0.01"), (5, "0.05"), ("nDCG@10=0.5 %", "nDCG@10=0.005")]
)
def test_a_percentage_is_refused_with_the_fraction_to_write(rule, meant):
    with pytest.raises(InvalidInputError, match=f"write {meant}$"):
        parse_limit(rule)


def test_a_query_of_weight_zero_does_not_count_as_one_without_a_neighbor():
    weights = {query_id: float(n < 50) for n, query_id in enumerate(TRUTH)}
    assert fail_under(evaluate(TRUTH, TRUTH, LABELS, weights=weights), 0.95)
    assert max_drop(compare(TRUTH, TRUTH, TRUTH, LABELS, weights=weights), 0.01)
