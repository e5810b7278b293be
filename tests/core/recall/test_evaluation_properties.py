import json
import tracemalloc
from dataclasses import asdict
from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.stats import bootstrap

from semrecall.core.bootstrap import mean_interval
from semrecall.core.data.run import Ranking
from semrecall.core.data.votes import UNDECIDED
from tests.core.common import evaluate, searches


@pytest.mark.parametrize("tolerance", [0, 1 / 16, 1 / 4])
@pytest.mark.parametrize("kind", ["similarity", "l2"])
def test_tolerant_recall_is_scipys_largest_matching(kind, tolerance):
    k, is_distance = 9, kind == "l2"
    levels = np.arange(0, 30) if is_distance else np.arange(-12, 18)
    truth, run = searches(np.random.default_rng(0), 400, 14, levels, ascending=is_distance)
    result = evaluate(truth, run, None, k=k, tolerance=tolerance, score_kind=kind, per_query=True)
    for q, measured in result.per_query.items():
        members = np.array(truth[q].scores[:k])
        hits = np.array([*dict(zip(run[q].ids[:k], run[q].scores, strict=False)).values()])[:, None]
        if is_distance:
            allowed = hits <= members * (1 + tolerance)
        else:
            allowed = hits >= members - tolerance * abs(members)
        matched = (maximum_bipartite_matching(csr_array(allowed)) >= 0).sum()
        assert measured.tolerant_recall == matched / len(members)
        assert measured.recall <= measured.tolerant_recall


def possible_semantic_recalls(truth, run, verdicts):
    """The score under every outcome, by the definition; None where SN is empty."""
    hits = dict(zip(run.ids, run.scores, strict=True))
    members = dict(zip(truth.ids, truth.scores, strict=True))
    spare = sum(doc not in members and s == truth.scores[-1] for doc, s in hits.items())
    scores = set()
    for outcome in product(*([0, 1] if v == UNDECIDED else [v] for v in verdicts)):
        neighbors = {doc for doc, verdict in zip(members, outcome, strict=True) if verdict}
        tied = sum(members[doc] == truth.scores[-1] for doc in neighbors - hits.keys())
        found = len(neighbors & hits.keys()) + min(spare, tied)
        scores.add(found / len(neighbors) if neighbors else None)
    return scores


def test_bounds_are_the_extremes_of_enumerating_every_outcome():
    rng = np.random.default_rng(1)
    for _ in range(150):
        truth, run = searches(rng, 3, 7, [1, 1, 2, 3])
        # A query without neighbors that fixes k and shares an id.
        truth["fixed"] = run["fixed"] = Ranking("abcdefg", [1] * 7)
        verdicts = {q: rng.choice(np.int8([1, 0, 0, -1, -1]), len(r.ids)) for q, r in truth.items()}
        verdicts["fixed"][:] = 0
        result = evaluate(truth, run, verdicts, per_query=True)

        outcomes = {q: possible_semantic_recalls(truth[q], run[q], verdicts[q]) for q in truth}
        for q, scores in outcomes.items():
            known = scores - {None}
            bounds = (min(known), max(known)) if known else None
            assert result.per_query[q].semantic_recall_bounds == bounds
            assert result.per_query[q].semantic_recall == (
                min(known) if known == scores and len(known) == 1 else None
            )
        worlds = ([s for s in world if s is not None] for world in product(*outcomes.values()))
        means = [sum(world) / len(world) for world in worlds if world]
        assert result.semantic_recall.bounds == (
            pytest.approx((min(means), max(means))) if means else None
        )


def test_neither_the_order_of_queries_nor_the_names_of_documents_change_a_digit():
    rng = np.random.default_rng(2)
    truth, run = searches(rng, 300, 30, np.arange(100, 125))
    verdicts = {q: rng.integers(2, size=len(r.ids), dtype=np.int8) for q, r in truth.items()}
    tags = {q: q[-1] for q in truth if len(q) > 2}
    options = {"k": 20, "tolerance": "auto", "score_kind": "similarity", "per_query": True}
    names = {f"d{i}": str(name) for i, name in enumerate(rng.permutation(30))}

    def scrambled(side):
        order = rng.permutation(list(side)).tolist()
        return {q: Ranking([names[doc] for doc in side[q].ids], side[q].scores) for q in order}

    options |= {"tags": tags, "analysis": True}
    first = evaluate(truth, run, verdicts, **options)
    second = evaluate(scrambled(truth), scrambled(run), verdicts, **options)
    for measured in first.per_query.values():
        measured.missed_neighbors[:] = map(names.get, measured.missed_neighbors)
    assert first == second
    json.dumps(asdict(first), allow_nan=False)
    assert first.tied_hits > 0
    assert first.semantic_recall.bounds == (first.semantic_recall.mean,) * 2


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(3).beta(5, 0.5, 1200),
        np.random.default_rng(4).binomial(10, 0.9, 40) / 10,
        np.append(np.random.default_rng(5).uniform(0.94, 1, 999), 0),
    ],
    ids=["skewed", "few values", "outlier"],
)
def test_the_interval_is_that_of_scipys_bootstrap(values):
    theirs = bootstrap([values], np.mean, n_resamples=4000, method="percentile", rng=0)
    low, high = theirs.confidence_interval
    assert mean_interval(np.sort(values)) == pytest.approx((low, high), abs=0.08 * (high - low))


def test_one_deep_query_does_not_widen_the_others():
    truth = {str(q): Ranking("ab", [2, 1]) for q in range(3000)}
    truth["deep"] = Ranking([str(i) for i in range(10_000)], list(range(10_000, 0, -1)))
    tracemalloc.start()
    try:
        result = evaluate(truth, truth, None, score_kind="similarity")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.tolerant_recall.mean == 1
    assert peak < 10_000_000  # one byte for each cell of the full rectangle is 30 MB
