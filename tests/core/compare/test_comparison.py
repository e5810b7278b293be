import numpy as np
import pytest

import semrecall
from semrecall import InvalidInputError, fail_under, max_drop
from semrecall.core.compare import comparison
from semrecall.core.data.hits import run_from_hits
from tests.core.common import compare, lettered, verdicts

pytest.importorskip("ir_measures", reason="it has no wheel for Linux on ARM")

QUERIES = [f"q{n}" for n in range(8)]
QRELS = {q: {"a": 3, "b": 1, "c": 0} for q in QUERIES}


def run(order, **others):
    return {q: list(others.get(q, order)) for q in QUERIES}


def against(baseline, found, measures="nDCG@3", qrels=QRELS, **options):
    given = {"runs": found} if isinstance(found, list) else {"run": found}
    return semrecall.compare(
        baseline=baseline, relevant=qrels, measures=measures, **given | options
    )


def test_a_reranker_is_better_and_passes_the_gate_on_its_measure():
    result = against(run("cba"), run("abc"), ["nDCG@3", "P@3"])
    found = result.measures["nDCG@3"]
    assert found.baseline == semrecall.evaluate(QRELS, run("cba"), "nDCG@3").measures["nDCG@3"]
    assert (found.run, found.p, found.better, found.worse) == (1, 2 / 2**8, 8, 0)
    assert (result.recall, result.semantic_recall, result.tolerant_recall) == (None, None, None)
    assert result.verdict == (
        "run is better than baseline in nDCG@3 (+0.4131, p = 0.008); not distinguishable from it "
        "in P@3 on 8 queries (+0.0000, p = 1.000)."
    )
    assert max_drop(result, 0.01)
    assert fail_under(result, "nDCG@3=1", "P@3=0.6")
    assert fail_under(result, "P @ 3=0.7").outcome == "worse"
    with pytest.raises(InvalidInputError, match="has only nDCG@3, P@3"):
        max_drop(result, "recall=0.01")


def test_several_runs_keep_their_order_and_share_the_correction():
    runs = [run("cba", q0="bac", q1="bac"), run("abc"), run("cba")]
    results = against(run("bac"), runs)
    assert [one.run_name for one in results] == ["run 1", "run 2", "run 3"]
    assert against(run("bac"), runs[0]).measures["nDCG@3"].p == 2 / 2**6
    assert [one.measures["nDCG@3"].p for one in results] == [2 / 2**6, 6 / 2**8, 6 / 2**8]
    assert [one.measures["nDCG@3"].outcome for one in results] == ["worse", "better", "worse"]
    twice = against(run("bac"), [runs[0], runs[0]])
    assert [one.measures["nDCG@3"].outcome for one in twice] == ["not_distinguishable"] * 2
    assert max_drop(results, 0.2).reason.startswith("run 3: the change in nDCG@3 is -0.2")
    assert str(results).endswith(results[-1].verdict)


def test_with_qrels_the_figure_decides_but_the_verdict_says_what_unjudged_hits_could_do():
    result = against(run("bc"), run("xc"), "P@2")
    found = result.measures["P@2"]
    assert (found.bounds, found.outcome, found.run_judged) == ((-0.5, -0.5), "worse", 0.5)
    assert result.verdict.endswith("though labels for the unjudged hits could change that.")
    assert max_drop(result, 0.1).outcome == "worse"
    complete = dict.fromkeys(QUERIES, ("a", "b"))
    assert "could change" not in against(run("ab"), run("xb"), "P@2", complete).verdict
    assert "could change" not in against(run("bcx"), run("cbx"), ["P@1", "P@3"]).verdict


def test_differences_by_tag():
    tags = dict.fromkeys(QUERIES[:2], "de") | dict.fromkeys(QUERIES[2:7], "en")
    result = against(run("ac"), run("ac", q0="ca", q1="ca"), "RR", tags=tags)
    found = [(group.tag, group.queries, group.measures["RR"].mean) for group in result.by_tag]
    assert found == [("de", 2, -0.5), ("en", 5, 0), (None, 1, 0)]
    result = against(run("ac"), run("ac", q0="ax"), "RR", tags=tags)
    assert [group.measures["RR"].run_judged for group in result.by_tag] == [0.75, 1, 1]


def test_every_query_that_got_worse_can_be_listed():
    qrels = {str(n): {"a": 1} for n in range(120)}
    old, new = dict.fromkeys(qrels, ("a", "b", "c")), dict.fromkeys(qrels, ("b", "a", "c"))
    new["77"] = ["b", "c", "a"]
    short, whole = (against(old, new, "RR", qrels, all_worse=on) for on in (False, True))
    assert (len(short.worse_queries), short.worse_total, len(whole.worse_queries)) == (
        100,
        120,
        120,
    )
    assert (short.worse_queries[0].query_id, short.worse_queries[1].measures) == (
        "77",
        {"RR": -0.5},
    )


def test_a_shallower_baseline_gives_no_silent_gain():
    result = against(run("a"), run("abc"))
    assert "reads the baseline's top 1 and the run's top 3" in result.verdict
    assert max_drop(result, 0).outcome == "undecided"
    assert against(run("a"), run("abc"), "nDCG@1").measures["nDCG@1"].caveat is None
    with pytest.raises(InvalidInputError, match="Set `k` to 1"):
        semrecall.compare(run("abc"), run("a"), run("abc"), k=3)


def test_the_recalls_stand_beside_classic_measures_if_they_can_be_had():
    options = {"truth": run("abc"), "relevant_from": 1}
    result = against(run("abc"), run("abx"), ["Recall", "P@3"], **options)
    assert result.measures["recall"] == result.recall
    assert (result.recall.outcome, result.semantic_recall.mean) == ("worse", 0)
    shallow = against(run("ab"), run("ba"), "P@2", **options)
    assert (shallow.recall, shallow.measures["P@2"].mean) == (None, 0)
    assert "give `k`" in shallow.notes[0]
    with pytest.raises(InvalidInputError, match="needs the exact search's results"):
        against(run("ab"), run("ba"), "recall")
    with pytest.raises(InvalidInputError, match="needs relevance labels"):
        against(run("ab"), run("ba"), qrels=None)


def test_without_verdicts_no_count_of_queries_is_zero():
    sides = lettered(p="ab", q="ab"), lettered(p="ab", q="ab"), lettered(p="ab", q="ax")
    result = compare(*sides, {})
    found = result.semantic_recall
    assert (found.better, found.worse, found.p, found.outcome) == (None, None, None, "undecided")
    assert (result.recall.better, result.recall.worse) == (0, 1)
    partly = compare(*sides, verdicts(p="10", q="1?")).semantic_recall
    assert (partly.better, partly.worse, partly.undecided_queries) == (0, None, 1)


def test_a_swapped_truth_and_run_pass_no_gate_but_a_stale_truth_may():
    exact = np.array([[0.9, 0.8, 0.7]] * 2), np.array([[1, 2, 3]] * 2)
    found = np.array([[0.9, 0.8, 0.6]] * 2), np.array([[1, 2, 4]] * 2)
    kind = {"score_kind": "similarity"}
    assert fail_under(semrecall.metrics(exact, found, **kind), "recall=0.5")
    gate = fail_under(semrecall.metrics(found, exact, **kind), "tolerant_recall=0.9")
    assert (gate.outcome, "swapped" in gate.reason) == ("undecided", True)
    swapped = semrecall.compare(found, exact, exact, **kind)
    assert not max_drop(swapped, "recall=0.5")
    assert not fail_under(swapped, "recall=0.5")
    newer = np.array([[0.95, 0.9, 0.8], [0.9, 0.8, 0.6]]), np.array([[9, 1, 2], [1, 2, 4]])
    assert fail_under(semrecall.metrics(exact, newer, **kind), "recall=0.5")


def test_baseline_is_scored_once_for_each_depth_however_often_it_is_compared(monkeypatch):
    truth = run_from_hits("truth", lettered(q="abc"))
    old, new = (
        comparison.ComparedRun(run_from_hits(ids, lettered(q=ids)), truth) for ids in ("axc", "abx")
    )
    scored, real = [], comparison.lay_out
    monkeypatch.setattr(comparison, "lay_out", lambda *it: scored.append(it[1].name) or real(*it))
    found = [comparison.compare_runs(old, [new], k=k)[0].recall.baseline for k in (2, 2, 1)]
    assert (found, scored.count("axc")) == ([0.5, 0.5, 1], 2)
