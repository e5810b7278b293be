import inspect
import re

import polars as pl
import pytest

from semrecall import formats
from semrecall.core.errors import InvalidInputError
from semrecall.formats import (
    evaluate_files,
    read_labels,
    read_rankings,
    relevance_of,
)

TRUTH = {"a": [1, 2], "b": [3, 4]}


@pytest.fixture
def ranked(save):
    return lambda name, hits, **options: read_rankings(save(f"{name}.json", hits), **options)


def test_a_query_without_hits_scores_0_and_is_listed(ranked):
    result = evaluate_files(ranked("truth", TRUTH), ranked("run", {"a": ["1", "2"], "z": [9]}))
    assert result.recall.mean == 0.5
    assert (result.missing_queries, result.unknown_queries) == (["b"], ["z"])


def test_copies_of_one_neighbor_count_once(ranked):
    run = ranked("run", {"a": [1, 1], "b": [3, 3]})
    assert evaluate_files(ranked("truth", TRUTH), run).recall.mean == 0.5


def test_a_query_without_labels_is_null_and_leaves_the_others_alone(save, ranked):
    truth = ranked("truth", TRUTH)
    relevance = relevance_of(truth, read_labels(save("qrels", "b 0 3 1\nb 0 9 1\n")).source())
    run = ranked("run", {"a": [1, 2], "b": [3, 8]})
    per_query = evaluate_files(truth, run, relevance, per_query=True).per_query
    assert [per_query[q].semantic_recall for q in "ab"] == [None, 1]
    assert (relevance.listed_share(), relevance.listed_share(1)) == (0.25, 0.5)


def test_a_run_on_another_scale_gets_no_tolerant_recall(ranked):
    truth = ranked("truth", {"q": {"a": 0.8, "b": 0.6}}, score_kind="similarity")
    result = evaluate_files(truth, ranked("run", {"q": {"a": 0.9, "c": 0.75}}))
    assert (result.recall.mean, result.tolerant_recall.mean) == (0.5, None)


def test_colliding_hashes_never_match_different_documents(ranked, monkeypatch):
    real = pl.Series.hash
    monkeypatch.setattr(pl.Series, "hash", lambda ids, seed=0: real(ids, seed) * min(seed, 1))
    run = ranked("run", {"a": [2, 7], "b": [8, 9]})
    assert evaluate_files(ranked("truth", TRUTH), run).recall.mean == 0.25


@pytest.mark.parametrize(
    ("truth", "run", "message"),
    [
        (TRUTH, {"c": [1, 2]}, "no query id"),
        (TRUTH, {"a": ["01", "02"]}, "no document id.*'1'.*'01'"),
        (TRUTH, {"a": []}, "the run has none"),
        (TRUTH, {"a": [1]}, "give `k`"),
        ({"a": ["x", "x"]}, {"a": ["x", "y"]}, "lists document 'x' more than once"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(ranked, truth, run, message):
    with pytest.raises(InvalidInputError, match=message):
        evaluate_files(ranked("truth", truth), ranked("run", run))


def test_graded_qrels_need_a_threshold_and_the_message_counts_each_grade(save):
    graded = read_labels(save("graded", "a 0 1 0\na 0 2 2\nb 0 3 2\nb 0 4 1\n")).source()
    with pytest.raises(InvalidInputError, match=r"0 \(1×\), 1 \(1×\), 2 \(2×\).*relevant_from"):
        graded.threshold()
    with pytest.raises(InvalidInputError, match="`relevant_from` is 3"):
        graded.threshold(3)
    assert graded.threshold(2) == 2
    assert read_labels(save("binary", "a 0 1 0\na 0 2 1\n")).source().threshold() == 1


def test_qrels_of_another_collection_are_refused(save, ranked):
    with pytest.raises(InvalidInputError, match=r"lists none.*'a', 'D1'.*'a', '1'"):
        relevance_of(ranked("truth", TRUTH), read_labels(save("qrels", "a 0 D1 1\n")).source())


@pytest.mark.parametrize(
    "call",
    [
        "beir_folder(path)",
        "evaluate_files(truth, run, relevance)",
        "iter_corpus(path, format, only, fields, columns)",
        "join(runs, queries, corpus, depth, skip_dangling)",
        "read_candidates(path, format, score_kind, fields, columns)",
        "read_label_files(paths, scale, names, skip_off_scale, format, columns)",
        "read_labels(path, scale, names, skip_off_scale, format, columns)",
        "read_queries(path, format, columns)",
        "read_rankings(path, format, score_kind, columns, group, scores)",
        "relevance_of(truth, source, relevant_from)",
        "sources_from_grades(queries, kinds, scales, relevant_from)",
        "write_labels(target, format, sources, queries, name, index)",
        "write_run(target, rankings, tag)",
    ],
)
def test_the_manuals_functions_keep_their_parameters(call):
    name, *promised = re.findall(r"\w+", call)
    parameters = inspect.signature(getattr(formats, name)).parameters
    assert [name for name in parameters if name in promised] == promised
