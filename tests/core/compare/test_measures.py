from math import log2

import pytest

from semrecall import evaluate
from semrecall.core.data.run import Ranking
from semrecall.core.errors import InvalidInputError
from tests.core.common import lettered

pytest.importorskip("ir_measures", reason="it has no wheel for Linux on ARM")

QRELS = {"q": {"a": 1, "b": 3, "c": 0, "d": 2}}


def test_measures_are_those_worked_by_hand():
    expected = {
        "nDCG@3": (1 + 3 / log2(4)) / (3 + 2 / log2(3) + 1 / log2(4)),
        "AP": (1 + 2 / 3) / 3,
        "AP(rel=2)": 1 / 3 / 2,
        "RR(rel=2)": 1 / 3,
        "RR(rel=2)@2": 0,
        "P@2": 0.5,
        "R(rel=2)@3": 0.5,
        "Judged@2": 0.5,
    }
    result = evaluate(QRELS, lettered(q="axb"), list(expected))
    assert result.measures == pytest.approx(expected)
    assert result.judged_share == 2 / 3
    assert "from 1 as relevant: AP, P@2." in result.notes[0]


@pytest.mark.parametrize("ids", [["9", "10"], ["10", "9"]])
def test_every_measure_breaks_ties_as_trec_eval_does(ids):
    run = {"q": dict.fromkeys(ids, 1.0)}
    result = evaluate({"q": {"9": 1}}, run, ["RR", "RR@10", "Judged@1"])
    assert set(result.measures.values()) == {1}


def test_one_measures_settings_do_not_leak_into_anothers():
    names = ["nDCG(gains={1:1,2:3,3:7})@3", "nDCG@3", "nDCG@2", "P(judged_only=True)@2", "NumRet"]
    run = lettered(q="axb")
    alone = {name: evaluate(QRELS, run, [name]).measures[name] for name in names}
    assert evaluate(QRELS, run, names).measures == alone


def test_a_missing_query_scores_zero_and_an_unjudged_one_is_ignored():
    qrels = {"empty": {}, "junk": {"a": -2}, "lost": {"a": 1}, "q": {"a": 1}}
    run = lettered(empty="a", junk="a", lost="", q="a")
    result = evaluate(qrels, run, ["RR", "nDCG@10"], per_query=True)
    assert result.measures == {"RR": 1 / 3, "nDCG@10": 1 / 3}
    assert (result.missing_queries, result.unknown_queries) == (["lost"], ["empty"])
    assert result.per_query["q"]["RR"] == 1


def test_padding_and_repeats_are_no_hits():
    run = {"q": Ranking(["a", "x", "a", "-1"], [3, 2, 1, -3.4e38])}
    assert evaluate(QRELS, run, ["RR", "NumRet"]).measures == {"RR": 1, "NumRet": 2}


def test_distances_need_their_kind():
    run = {"q": Ranking(["a", "x"], [0.1, 0.2])}
    assert evaluate(QRELS, run, ["RR"], score_kind="l2").measures == {"RR": 1}
    with pytest.raises(InvalidInputError, match="score_kind"):
        evaluate(QRELS, run, ["RR"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ndcg@10", "try nDCG"),
        ("P", "needs a cutoff"),
        ("P@0", "cutoff must be"),
        ("AP(rel=0)", "rel must be"),
        ("nDCG(rel=2)@10", "rel"),
        ("nDCG(gains={1:0.1,2:1})@10", "gains must be whole numbers"),
        ("nDCG(gains={'2':3})@10", "gains must be whole numbers"),
        ("ERR@10", "does not compute"),
        ("P@", "not of the form"),
        ("AP(2)", "not of the form"),
        ("P@ten", "not of the form"),
        ("", "not of the form"),
    ],
)
def test_a_bad_measure_is_refused_by_name(name, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        evaluate(QRELS, lettered(q="a"), [name])
    assert repr(name) in str(raised.value)


@pytest.mark.parametrize("run", [lettered(other="a"), lettered(q="xy")])
def test_ids_that_match_nothing_are_an_error_not_a_zero(run):
    with pytest.raises(InvalidInputError, match="look like"):
        evaluate(QRELS, run)


def test_run_and_labels_that_are_swapped_are_refused():
    run = {"q": {"a": 0.9, "b": 0.5}}
    with pytest.raises(InvalidInputError, match="swapped"):
        evaluate(run, QRELS, "nDCG@10")
    assert evaluate(run, QRELS, "nDCG@10", score_kind="similarity").measures["nDCG@10"] > 0


def test_padding_among_relevant_ids_is_no_relevant_document():
    relevant, run = {"p": [5, 6, -1], "q": ["7", "-1", "-1"]}, {"p": [5, 6], "q": [7, 8]}
    assert set(evaluate(relevant, run, ["R@2", "nDCG@2", "AP"]).measures.values()) == {1}


def test_a_query_without_hits_still_counts_among_the_queries_and_the_relevant_documents():
    qrels = {"q": {"a": 1}, "lost": {"a": 1, "b": 2, "c": 0}}
    found = evaluate(qrels, lettered(q="a"), ["NumQ", "NumRel", "NumRet", "IPrec@0.0"])
    assert found.measures == {"NumQ": 2, "NumRel": 3, "NumRet": 1, "IPrec@0.0": 0.5}


def test_one_of_ir_measures_objects_needs_no_list():
    from ir_measures import P

    assert evaluate(QRELS, lettered(q="ax"), P @ 2).measures == {"P@2": 0.5}
