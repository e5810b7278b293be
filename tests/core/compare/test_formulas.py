from itertools import product

import numpy as np
import pytest

from semrecall.core.compare.comparison import ComparedRun, compare_runs
from semrecall.core.compare.measures import ClassicMeasures, Grading
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.qrels import Qrels, on_scales

ir_measures = pytest.importorskip("ir_measures", reason="it has no wheel for Linux on ARM")

WITH_FORMULA = "nDCG nDCG@3 P@3 P(rel=2)@2 R@3 R(rel=2)@4 AP AP(rel=2)@3 RR RR(rel=2)@3 Success@2"
OTHERS = "Rprec Bpref nDCG(gains={1:1,2:5})@3 P(judged_only=True)@2 NumRet NumRet(rel=1) NumRel"


def trec_eval(name, qrels, run):
    from semrecall.core.compare.measure_names import find_measure

    measure, provider = find_measure(name)
    scored = {q: {doc: -float(rank) for rank, doc in enumerate(hits)} for q, hits in run.items()}
    # `trec_eval -c` counts the relevant documents of a query without hits too.
    scored = {q: hits for q, hits in scored.items() if hits or name == "NumRel"}
    found = provider.iter_calc([measure], qrels, scored)
    return {one.query_id: one.value for one in found}


def hits(rng, docs):
    return [f"d{n}" for n in rng.permutation(docs)[: rng.integers(docs + 1)]]


def test_the_formulas_give_trec_evals_figures():
    rng, queries = np.random.default_rng(0), list(map(str, range(300)))
    qrels = {q: {d: int(rng.integers(-1, 4)) for d in hits(rng, 9)} | {"x": 0} for q in queries}
    run, names = {q: hits(rng, 12) for q in queries}, [*WITH_FORMULA.split(), "Judged@4"]
    found = ClassicMeasures(
        Grading(Qrels.from_mapping("qrels", qrels)), [run_from_hits("run", run)], names
    )
    for name in names:
        expected = trec_eval(name, qrels, run)
        assert found.scores(0, name).value == pytest.approx([expected[q] for q in queries]), name


def on_a_dataset(known, runs):
    """Every hit is a candidate, and those that `known` lacks await their grade, from 0 to 2."""
    every = {q: dict.fromkeys([*known[q], *(d for run in runs for d in run[q])], 0) for q in known}
    (qrels,) = on_scales([Qrels.from_mapping("panel", known)], range(3))
    return Grading(qrels, Qrels.from_mapping("candidates", every).pairs)


def worlds(known, runs):
    """Every way in which one query's unjudged hits can be graded."""
    unjudged = sorted({doc for run in runs for doc in run} - known.keys())
    ways = product(range(3), repeat=len(unjudged))
    return [known | dict(zip(unjudged, way, strict=True)) for way in ways]


def test_bounds_hold_every_way_in_which_the_unjudged_hits_can_be_graded():
    rng, queries = np.random.default_rng(1), list(map(str, range(120)))
    known = {q: {f"d{n}": int(rng.integers(3)) for n in range(rng.integers(1, 6))} for q in queries}
    runs = [{q: hits(rng, 5) for q in queries} for _ in range(3)]
    runs[1] |= {q: runs[0][q] for q in queries[:10]}
    names = [*WITH_FORMULA.split(), *OTHERS.split()]
    found = ClassicMeasures(on_a_dataset(known, runs), [run_from_hits("r", r) for r in runs], names)
    every = {
        f"{q} {n}": world
        for q in queries
        for n, world in enumerate(worlds(known[q], [run[q] for run in runs]))
    }
    rows = np.array([int(key.split()[0]) for key in every])
    for name in names:
        old, new = (
            np.array([values[key] for key in every])
            for run in runs[:2]
            for values in [trec_eval(name, every, {key: run[key.split()[0]] for key in every})]
        )
        change = found.difference(0, 1, name)
        for scores, values in (found.scores(0, name), old), (change, new - old):
            assert (scores.low[rows] <= values + 1e-12).all(), name
            assert (scores.high[rows] >= values - 1e-12).all(), name
            assert ((scores.low <= scores.value) & (scores.value <= scores.high)).all(), name
        if name in WITH_FORMULA.split():
            assert not change.low[:10].any(), name
            assert not change.high[:10].any(), name
        if name.startswith("P@"):
            least = [(new - old)[rows == row].min() for row in range(len(queries))]
            assert change.low == pytest.approx(least)


def compared(known, old, new, measure):
    sides = [ComparedRun(run_from_hits("run", run)) for run in (old, new)]
    grading = on_a_dataset(known, [old, new])
    return compare_runs(sides[0], sides[1:], [measure], grading)[0].measures[measure]


def test_a_query_without_any_label_yet_is_within_the_bounds_of_the_mean():
    old, new = {"a": ["x"], "b": ["y"]}, {"a": ["x"], "b": ["z"]}
    found = compared({"a": {"x": 1}, "b": {}}, old, new, "P@1")
    assert (found.mean, found.bounds, found.run_bounds) == (None, (-0.5, 0.5), (0.5, 1))
    assert (found.better, found.worse, found.undecided_queries) == (None, None, 1)


def test_a_verdict_that_is_not_undecided_stands_however_the_labels_turn_out():
    rng, seen = np.random.default_rng(2), set()
    for _ in range(40):
        queries = list(map(str, range(9)))
        old, new = (dict.fromkeys(queries, docs) for docs in (["a", "b"], ["c", "b"]))
        lead = rng.choice([0.5, 0.97])
        grades = {
            q: {"a": int(rng.random() > lead), "c": int(rng.random() < lead)} for q in queries
        }
        known = {q: grades[q] | {"b": 1} for q in queries}
        del known["0"]["a"], known["1"]["c"]
        seen.add(outcome := compared(known, old, new, "nDCG@2").outcome)
        for a, c in product([0, 2], repeat=2) if outcome != "undecided" else ():
            world = known | {"0": known["0"] | {"a": a}, "1": known["1"] | {"c": c}}
            assert compared(world, old, new, "nDCG@2").outcome == outcome
    assert seen == {"better", "undecided"}
