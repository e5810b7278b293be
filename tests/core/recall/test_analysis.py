from statistics import fmean, median, stdev

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import semrecall
from semrecall.core.data.run import Ranking
from tests.core.common import draw_verdicts, evaluate, lettered, searches, verdicts

K = 9
TRUTH, RUN = searches(np.random.default_rng(0), 200, 14, np.arange(100, 112))
VERDICTS = draw_verdicts(np.random.default_rng(1), TRUTH, [0] * 15 + [1] * 10 + [-1])
OPTIONS = {"k": K, "score_kind": "similarity", "per_query": True}
RESULT = evaluate(TRUTH, RUN, VERDICTS, analysis=True, **OPTIONS)
ANALYSIS = RESULT.analysis
DECIDED = {q: VERDICTS[q][:K] == 1 for q in TRUTH if -1 not in VERDICTS[q][:K]}


def test_the_histogram_counts_only_fully_judged_queries():
    sizes = [relevant.sum() for relevant in DECIDED.values()]
    assert ANALYSIS.histogram == [sizes.count(size) for size in range(K + 1)]
    assert ANALYSIS.decided_queries == len(DECIDED)
    assert ANALYSIS.undecided_queries == len(TRUTH) - len(DECIDED) > 0


@pytest.mark.parametrize(("field", "verdict"), [("semantic_neighbors", 1), ("other_neighbors", 0)])
def test_score_statistics_are_those_of_a_plain_loop(field, verdict):
    scores, gaps = [], []
    for q, relevant in DECIDED.items():
        exact = TRUTH[q].scores[:K]
        ranks = np.flatnonzero(relevant == verdict)
        scores += [exact[rank] for rank in ranks]
        gaps += [exact[rank] - exact[rank + 1] for rank in ranks if rank + 1 < len(exact)]
    found = getattr(ANALYSIS, field)
    for spread, values in (found.score, scores), (found.gap, gaps):
        assert (spread.count, spread.mean, spread.std, spread.median) == pytest.approx(
            (len(values), fmean(values), stdev(values), median(values))
        )


def test_rank_biserial_follows_from_scipys_u_with_ties():
    values = []
    for q, relevant in DECIDED.items():
        scores = np.array(TRUTH[q].scores[:K])
        if 0 < relevant.sum() < len(relevant):
            u = mannwhitneyu(scores[relevant], scores[~relevant], method="asymptotic").statistic
            values.append(2 * u / (relevant.sum() * (~relevant).sum()) - 1)
    found = ANALYSIS.rank_biserial
    assert (found.mean, found.std, found.queries) == pytest.approx(
        (fmean(values), stdev(values), len(values))
    )


def test_r_precision_counts_the_first_hits_and_their_stand_ins():
    ours, exact = [], []
    for q, relevant in DECIDED.items():
        members = dict(zip(TRUTH[q].ids[:K], TRUTH[q].scores, strict=False))
        neighbors = {doc for doc, good in zip(members, relevant, strict=True) if good}
        if size := len(neighbors):
            last = min(members.values())
            first = dict(zip(RUN[q].ids[:size], RUN[q].scores, strict=False))
            tied = sum(members[doc] == last for doc in neighbors - set(RUN[q].ids[:K]))
            spare = sum(doc not in members and score == last for doc, score in first.items())
            ours.append((len(neighbors & first.keys()) + min(tied, spare)) / size)
            exact.append(relevant[:size].mean())
    assert ANALYSIS.r_precision.mean == pytest.approx(fmean(ours))
    assert ANALYSIS.exact_r_precision.mean == pytest.approx(fmean(exact))


def test_each_point_of_the_curve_is_tolerant_recall_at_that_tolerance():
    automatic = evaluate(TRUTH, RUN, None, tolerance="auto", **OPTIONS).tolerance
    assert ANALYSIS.automatic_tolerance == automatic
    assert automatic in [point.tolerance for point in ANALYSIS.tolerance_curve]
    for point in ANALYSIS.tolerance_curve:
        alone = evaluate(TRUTH, RUN, None, tolerance=point.tolerance, **OPTIONS).tolerant_recall
        assert (point.mean, point.ci95) == (alone.mean, alone.ci95)


def test_the_curve_is_null_where_the_runs_scores_are_too_rough():
    truth, run = {"q": Ranking("ab", [1, 0.9])}, {"q": Ranking("ac", [0.996, 0.88])}
    curve = evaluate(truth, run, None, score_kind="similarity", analysis=True).analysis
    means = {point.tolerance: point.mean for point in curve.tolerance_curve}
    assert (means[0.005], means[0.01], means[0.05]) == (None, 0.5, 1)


def test_robustness_is_the_share_of_queries_that_reach_delta():
    settled = {q: np.maximum(row, 0) for q, row in VERDICTS.items()}
    result = evaluate(TRUTH, RUN, settled, analysis=True, **OPTIONS)
    for point in result.analysis.robustness:
        for name in "recall", "semantic_recall", "tolerant_recall":
            values = [getattr(found, name) for found in result.per_query.values()]
            shares = [value >= point.delta for value in values if value is not None]
            assert getattr(point, name) == pytest.approx(fmean(shares))


def test_an_undecided_miss_leaves_robustness_open_only_where_it_matters():
    result = evaluate(lettered(q="ab"), lettered(q="ax"), verdicts(q="1?"), analysis=True)
    points = {
        p.delta: (p.semantic_recall, p.semantic_recall_bounds) for p in result.analysis.robustness
    }
    assert (points[0.5], points[0.7]) == ((1, (1, 1)), (None, (0, 1)))
    assert result.analysis.histogram is None
    assert result.analysis.r_precision.reason == "every query has candidates that still lack labels"


def test_without_labels_or_scores_each_figure_is_null_with_a_reason():
    result = evaluate(lettered(q="ab"), lettered(q="ax"), None, analysis=True, per_query=True)
    analysis = result.analysis
    assert (analysis.histogram, analysis.automatic_tolerance) == (None, None)
    assert analysis.automatic_tolerance_reason == "the truth has no scores"
    for found in analysis.rank_biserial, analysis.other_neighbors.gap:
        assert (found.mean, found.reason) == (None, "there are no relevance labels")
    assert result.per_query["q"].missed_neighbors is None


def test_the_listed_misses_account_for_semantic_recall():
    assert RESULT.tied_hits
    for q, relevant in DECIDED.items():
        found = RESULT.per_query[q]
        neighbors = [doc for doc, good in zip(TRUTH[q].ids, relevant, strict=False) if good]
        assert set(found.missed_neighbors) <= set(neighbors) - set(RUN[q].ids[:K])
        if neighbors:
            lost = len(found.missed_neighbors) / len(neighbors)
            assert found.semantic_recall == pytest.approx(1 - lost)


@pytest.mark.parametrize(
    ("labels", "missed", "undecided"),
    [("1101", ["b"], []), ("1011", ["d"], []), ("1?0?", [], ["b"]), ("10??", [], ["c", "d"])],
)
def test_a_miss_for_which_a_tied_hit_stands_is_not_listed(labels, missed, undecided):
    truth, run = {"q": Ranking("abcd", [3, 2, 1, 1])}, {"q": Ranking("ax", [3, 1])}
    found = evaluate(truth, run, verdicts(q=labels), k=4, per_query=True).per_query["q"]
    assert (found.missed_neighbors, found.missed_undecided) == (missed, undecided)


def test_misses_keep_their_ids_past_an_empty_slot():
    truth, run, labels = (
        np.array([[70, -1, 50, 60]]),
        np.array([[70, 1, 2]]),
        np.int8([[1, 0, 0, 1]]),
    )
    as_arrays = semrecall.metrics(truth, run, labels, per_query=True)
    as_lists = [{"0": Ranking(list(map(str, side[0])))} for side in (truth, run)]
    assert evaluate(*as_lists, {"0": labels[0]}, per_query=True) == as_arrays
    assert as_arrays.per_query["0"].missed_neighbors == ["60"]
