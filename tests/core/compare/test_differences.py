from itertools import product

import numpy as np
import pytest
from scipy.stats import bootstrap

from semrecall.core.data.run import Ranking
from semrecall.core.errors import InvalidInputError
from tests.core.common import compare, draw_verdicts, evaluate, lettered, searches, verdicts


@pytest.mark.parametrize("name", ["recall", "semantic_recall", "tolerant_recall"])
def test_a_difference_has_scipys_paired_interval(name):
    rng = np.random.default_rng(0)
    truth, baseline, run = searches(rng, 150, 12, np.arange(100, 130), runs=2)
    labels, options = draw_verdicts(rng, truth, [0, 1]), {"k": 8, "score_kind": "similarity"}
    sides = [evaluate(truth, side, labels, per_query=True, **options) for side in (baseline, run)]
    old, new = (np.array([getattr(q, name) for q in s.per_query.values()], float) for s in sides)
    old, new = old[~np.isnan(old)], new[~np.isnan(new)]

    found = getattr(compare(truth, baseline, run, labels, **options), name)
    assert (found.baseline, found.run) == tuple(getattr(side, name).mean for side in sides)
    assert found.mean == pytest.approx(new.mean() - old.mean())
    assert (found.better, found.worse) == ((new > old).sum(), (new < old).sum())
    low, high = bootstrap(
        [old, new],
        lambda a, b, axis: b.mean(axis) - a.mean(axis),
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    assert found.ci95 == pytest.approx((low, high), abs=0.08 * (high - low))


@pytest.mark.parametrize("ties", [False, True])
def test_bounds_hold_every_outcome_and_without_ties_are_its_extremes(ties):
    rng = np.random.default_rng(1)
    for _ in range(40):
        truth, baseline, run = searches(rng, 2, 5, [1, 1, 2] if ties else rng.random(9999), runs=2)
        labels = draw_verdicts(rng, truth, [1, 0, -1, -1])
        truth["fixed"] = baseline["fixed"] = run["fixed"] = Ranking("abcde", [1] * 5)
        labels["fixed"] = np.zeros(5, np.int8)
        if not ties:
            baseline, run = ({q: Ranking(r.ids) for q, r in s.items()} for s in (baseline, run))

        def differences(q, truth=truth, sides=(baseline, run), labels=labels):
            """Every way in which one query can turn out, each scored as a query of its own."""
            ways = product(*([0, 1] if verdict == -1 else [verdict] for verdict in labels[q]))
            worlds = {str(n): np.int8(way) for n, way in enumerate(ways)}

            def spread(side):
                return dict.fromkeys(worlds, side[q]) | {"fixed": side["fixed"]}

            old, new = (evaluate(spread(truth), spread(s), worlds, per_query=True) for s in sides)
            pairs = ([r.per_query[w].semantic_recall for r in (old, new)] for w in worlds)
            return {None if a is None else b - a for a, b in pairs}

        worlds = ([d for d in w if d is not None] for w in product(*map(differences, "01")))
        means = [np.mean(world) for world in worlds if world]
        bounds = compare(truth, baseline, run, labels).semantic_recall.bounds
        if not means:
            assert bounds is None
        elif ties:
            assert bounds[0] - 1e-12 <= min(means) <= max(means) <= bounds[1] + 1e-12
        else:
            assert bounds == pytest.approx((min(means), max(means)))


def test_a_shared_undecided_miss_leaves_both_means_open_but_not_the_difference():
    sides = lettered(q="ab"), lettered(q="ax"), lettered(q="ay")
    found = compare(*sides, verdicts(q="1?")).semantic_recall
    assert (found.baseline, found.run, found.mean, found.bounds) == (None, None, 0, (0, 0))


def test_queries_that_got_worse_come_worst_first():
    truth = lettered(same="abc", little="abc", much="abc", better="abc")
    baseline, run = truth | lettered(better="axy"), truth | lettered(little="axy", much="xbc")
    result = compare(truth, baseline, run, verdicts(**dict.fromkeys(truth, "100")))
    assert [(q.query_id, q.semantic_recall) for q in result.worse_queries] == [
        ("much", -1),
        ("little", 0),
    ]
    assert (result.tolerant_recall.mean, result.tolerant_recall.worse) == (None, None)


def test_without_labels_the_semantic_difference_is_null_not_zero():
    result = compare(lettered(q="ab"), lettered(q="ab"), lettered(q="ax"), None, per_query=True)
    found = result.semantic_recall
    assert (found.mean, found.bounds, found.worse, result.recall.mean) == (None, None, None, -0.5)
    assert result.per_query["q"].semantic_recall_bounds is None


def test_a_fault_in_the_baseline_is_said_to_be_there():
    with pytest.raises(InvalidInputError, match=r"baseline.*shares no document id"):
        compare(lettered(q="ab"), lettered(q="xy"), lettered(q="ab"), None)
