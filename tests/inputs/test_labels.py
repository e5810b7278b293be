import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score, ndcg_score

import semrecall
from semrecall import InvalidInputError

GRADES = np.random.default_rng(0).integers(4, size=(3, 5, 20))


def qrels(grades):
    return {q: dict(enumerate(row)) for q, row in enumerate(grades.tolist())}


def frame(grades):
    queries, docs = np.indices(grades.shape).reshape(2, -1)
    return pl.DataFrame({"qid": queries, "docid": docs, "relevance": grades.ravel()}).reverse()


def test_ndcg_of_arrays_is_scikit_learns():
    pytest.importorskip("ir_measures", reason="it has no wheel for Linux on ARM")
    distances = np.random.default_rng(1).random((5, 20))
    run = np.sort(distances), np.argsort(distances)
    result = semrecall.evaluate(frame(GRADES[0]), run, "nDCG@10", score_kind="l2")
    assert result.measures == {"nDCG@10": pytest.approx(ndcg_score(GRADES[0], -distances, k=10))}
    assert f"nDCG@10  {result.measures['nDCG@10']:.4f}" in str(result)


def test_agreement_lines_up_raters_by_query_and_document():
    labels = {"a": qrels(GRADES[0]), "b": frame(GRADES[1]), "people": qrels(GRADES[2, :2])}
    report = semrecall.agreement(labels, relevant_from=2, humans=["people"])
    both, with_people, _ = report.pairs
    a, b, people = GRADES.reshape(3, -1)
    assert both.graded_kappa == pytest.approx(cohen_kappa_score(a, b))
    assert with_people.kappa == pytest.approx(cohen_kappa_score(a[:40] >= 2, people[:40] >= 2))
    assert (report.panel, with_people.n, both.scale) == (["a", "b"], 40, [0, 1, 2, 3])


def test_qrels_files_give_what_dictionaries_do(tmp_path):
    held = {"a": qrels(GRADES[0]), "b": qrels(GRADES[1])}
    for name, grades in zip(held, GRADES, strict=False):
        lines = (f"{q} 0 {doc} {grade}\n" for (q, doc), grade in np.ndenumerate(grades))
        (tmp_path / name).write_text("".join(lines))
    from_files = semrecall.agreement({name: tmp_path / name for name in held}, relevant_from=2)
    assert from_files == semrecall.agreement(held, relevant_from=2)


def test_a_binary_rater_keeps_its_own_threshold():
    labels = {"graded": qrels(GRADES[0]), "binary": qrels(GRADES[0] >= 2)}
    (pair,) = semrecall.agreement(labels, relevant_from={"graded": 2}).pairs
    assert (pair.kappa, pair.graded_kappa) == (1, None)
    with pytest.raises(InvalidInputError, match="'binary' has no grade above 1"):
        semrecall.agreement(labels, relevant_from=2)


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        ({"q": {"d": 3}}, {}, "'b' has the grades 3.*relevant.from"),
        ({"q": {"d": 5}}, {"relevant_from": 1, "scale": range(4)}, "b: .* has 5, off the scale"),
        ({"q": {"d": 999}}, {}, "the grade 999"),
        ({"q": {"other": 1}}, {}, "no two sources"),
        ({}, {}, "'b' has no labels"),
        ({"q": {"d": 1}}, {"humans": ["c"]}, "no source is named 'c'"),
        (pd.DataFrame({"qid": "q", "docid": "d", "label": [0, 1]}), {}, "grade 1 here but 0"),
    ],
)
def test_bad_labels_are_refused_with_their_cause(second, options, message):
    with pytest.raises(InvalidInputError, match=message):
        semrecall.agreement({"a": {"q": {"d": 1}}, "b": second}, **options)


def test_fractional_ratings_agree_as_verdicts():
    pairs = {"qid": "q", "docid": list("abcd")}
    rated = pl.DataFrame(pairs | {"rating": [0.9, 0.6, 0.4, 0.1]})
    labels = {"rated": rated, "binary": pl.DataFrame(pairs | {"label": [1, 1, 0, 0]})}
    assert semrecall.agreement(labels, relevant_from={"rated": 0.5}).pairs[0].kappa == 1
    with pytest.raises(InvalidInputError, match=r"ratings from 0\.1 to 0\.9"):
        semrecall.agreement(labels)


@pytest.mark.parametrize("form", [np.ndarray.tolist, list, lambda rows: dict(enumerate(rows))])
def test_lists_of_grades_are_not_read_as_the_ids_of_relevant_documents(form):
    ids, grades = np.tile(np.arange(20), (5, 1)), GRADES[0] // 2
    with pytest.raises(InvalidInputError, match="relevant: query '0': these look like grades"):
        semrecall.metrics(ids, ids, form(grades))
    with pytest.raises(InvalidInputError, match="look like grades"):
        semrecall.agreement({"a": grades, "b": 1 - grades})
    assert semrecall.metrics(ids, ids, [[15, 15, 1]] * 5).semantic_recall.mean == 1
