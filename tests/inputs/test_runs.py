import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import semrecall
from semrecall import InvalidInputError
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.run import Ranking
from semrecall.inputs.runs import to_run
from semrecall.inputs.texts import with_texts

RNG = np.random.default_rng(0)
SCORES = np.sort(RNG.uniform(0.8, 0.9, (12, 14)).astype(np.float32))[:, ::-1]
IDS = np.array([RNG.permutation(500)[:14] for _ in range(12)])
KEPT = np.sort([RNG.permutation(14)[:10] for _ in range(12)])
TRUTH = SCORES[:, :10], IDS[:, :10]
RUN = np.take_along_axis(SCORES, KEPT, 1), np.take_along_axis(IDS, KEPT, 1)
GRADES = RNG.integers(4, size=(12, 10))
RELEVANT = GRADES >= 2
OPTIONS = {"score_kind": "similarity", "per_query": True}
EXPECTED = semrecall.metrics(TRUTH, RUN, RELEVANT, analysis=True, **OPTIONS)


def each(shape):
    return lambda values, ids: {
        q: shape(list(zip(ids[q].tolist(), values[q].tolist(), strict=True)))
        for q in range(len(ids))
    }


def shuffled(rows):
    return [rows[i] for i in np.random.default_rng(1).permutation(len(rows))]


def columns(values, ids, *names):
    rows = [(q, ids[q, rank], values[q, rank], rank) for q, rank in np.ndindex(ids.shape)]
    return dict(zip(names, map(np.array, zip(*shuffled(rows), strict=True)), strict=False))


FORMS = {
    "D, I": lambda scores, ids: (scores, ids),
    "I, D": lambda scores, ids: (ids.astype(np.uint64), scores),
    "string arrays": lambda scores, ids: (scores, ids.astype(str)),
    "arrays by query": lambda scores, ids: {str(q): (ids[q], scores[q]) for q in range(len(ids))},
    "pairs": each(list),
    "rows of pairs": lambda scores, ids: list(each(list)(scores, ids).values()),
    "series": lambda scores, ids: pd.Series(each(list)(scores, ids))[::-1],
    "scores by id": each(lambda hits: dict(shuffled(hits))),
    "HTTP": each(lambda hits: [{"id": str(doc), "score": score} for doc, score in hits]),
    "pandas": lambda *side: pd.DataFrame(columns(*side, "qid", "docno", "score", "rank")),
    "polars": lambda *side: pl.DataFrame(columns(*side, "query_id", "doc_id", "Score")),
}
LABELS = {
    "booleans": (RELEVANT, None),
    "lists of booleans": (RELEVANT.tolist(), None),
    "grades": (GRADES, 2),
    "sets": ([set(ids[good]) for ids, good in zip(TRUTH[1], RELEVANT, strict=True)], None),
    "ids": ({q: TRUTH[1][q][RELEVANT[q]].astype(str) for q in range(12)}, None),
    "qrels": (each(dict)(GRADES.astype(float), TRUTH[1]), 2),
    "pairs": (pl.DataFrame({"qid": RELEVANT.nonzero()[0], "docid": TRUTH[1][RELEVANT]}), None),
    "frame": (pd.DataFrame(columns(GRADES, TRUTH[1], "query-id", "corpus-id", "score")), 2),
}


def to_rankings(data, **options):
    return to_run(data, "run", **options).rankings()


def figures(result):
    return result.to_dict() | {"notes": None}


@pytest.mark.parametrize("truth_form", ["D, I", "scores by id", "polars"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_results_gives_the_same_digits(truth_form, form):
    truth, run = FORMS[truth_form](*TRUTH), FORMS[form](*RUN)
    assert semrecall.metrics(truth, run, LABELS["ids"][0], analysis=True, **OPTIONS) == EXPECTED


@pytest.mark.parametrize("form", ["D, I", "pairs"])
@pytest.mark.parametrize("labels", LABELS)
def test_every_form_of_labels_gives_the_same_digits(form, labels):
    relevant, relevant_from = LABELS[labels]
    options = OPTIONS | {"relevant_from": relevant_from, "analysis": True}
    result = semrecall.metrics(FORMS[form](*TRUTH), RUN, relevant, **options)
    assert figures(result) == figures(EXPECTED)


@pytest.mark.parametrize("form", ["D, I", "pandas"])
def test_compare_takes_mixed_forms(form):
    expected = semrecall.compare(TRUTH, TRUTH, RUN, RELEVANT, **OPTIONS)
    assert semrecall.compare(TRUTH, TRUTH, FORMS[form](*RUN), RELEVANT, **OPTIONS) == expected


@pytest.mark.parametrize("truth", [np.array([[7, 8, 9]]), {"q": [7, 8, 9]}])
def test_qrels_follow_trec_and_the_share_listed_is_shown(truth):
    qrels, options = {"q": {"7": 3, "008": 3, 9: 3}}, {"query_ids": ["q"], "relevant_from": 2}
    result = semrecall.metrics(truth, np.array([[7, 1]]), qrels, k=2, **options)
    assert (result.recall.mean, result.semantic_recall.mean) == (0.5, 1)
    assert "list 50.0% of the exact top-2" in result.notes[-1]


@pytest.mark.parametrize("on_disk", ["truth run relevant", "truth", "run", "relevant"])
def test_files_mix_with_the_other_forms(tmp_path, on_disk):
    inputs = {"truth": TRUTH, "run": RUN, "relevant": LABELS["qrels"][0]}
    options = OPTIONS | {"relevant_from": 2}
    for name in on_disk.split():
        values, ids = (GRADES, TRUTH[1]) if name == "relevant" else inputs[name]
        line = "{0} 0 {1} {3}\n" if name == "relevant" else "{0} Q0 {1} {2} {3} tag\n"
        cells = ((q, ids[q, r], r, values[q, r].item()) for q, r in np.ndindex(ids.shape))
        inputs[name] = tmp_path / name
        inputs[name].write_text("".join(line.format(*cell) for cell in cells))
    result = semrecall.metrics(**inputs, analysis=True, **options)
    assert figures(result) == figures(EXPECTED)
    assert "list 100.0%" in result.notes[-1]
    unchanged = semrecall.compare(baseline=inputs["run"], **inputs, **options).semantic_recall
    assert (unchanged.run, unchanged.mean) == (EXPECTED.semantic_recall.mean, 0)


def test_a_frame_may_have_an_index_and_ids_of_mixed_types():
    frame = pd.DataFrame({"qid": [1, 1], "docno": [7, "x"], "vector": [[0.1], [0.2]]})
    assert to_rankings(frame.set_index("qid")) == {"1": Ranking(["7", "x"])}


def test_nan_among_grades_is_an_undecided_verdict():
    result = semrecall.metrics([["a", "b"]], [["a", "x"]], np.array([[1, np.nan]]))
    assert (result.semantic_recall.mean, result.semantic_recall.bounds) == (None, (0.5, 1))


def test_tags_group_queries_whatever_the_type_of_their_ids():
    result = semrecall.metrics(TRUTH, RUN, tags=pd.Series(["en", "de", "en", None]))
    assert {group.tag: group.queries for group in result.by_tag} == {"de": 1, "en": 2, None: 9}


def test_padding_becomes_an_empty_slot_that_json_can_hold():
    found = np.float32([[0.5, np.inf]]), np.array([[3, -1]])
    assert to_rankings(found) == {"0": Ranking(["3", "-1"], [0.5, None])}


def test_distances_without_an_order_are_sorted_only_once_their_kind_is_known():
    distances = {"q": {doc: doc / 10 for doc in range(10)}}
    assert to_rankings(distances, score_kind="l2")["q"].ids[0] == "0"
    with pytest.raises(InvalidInputError, match="score_kind"):
        to_rankings(distances)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"run": RUN[0]}, "run: ids must be integers or strings"),
        ({"run": (RUN[1], RUN[1])}, "run: of two arrays"),
        ({"run": RUN[1][0]}, "run: the ids must be queries × ranks"),
        ({"run": 7}, "run: expected a dictionary"),
        ({"run": {0: {1, 2}}}, "run: query '0': a set has no order"),
        ({"run": {0: [{"name": 1}]}}, 'has no "id"'),
        ({"run": {0: "doc"}}, "run: query '0': expected a list"),
        ({"run": {0: [(0.9, 7)]}}, "run: query '0', hit 1: 0.9 cannot be an id"),
        ({"run": {0: [(7, "high")]}}, "the score 'high' is not a number"),
        ({"run": {7: [1], "7": [1]}}, "the query id '7' comes more than once"),
        ({"run": pd.DataFrame({"qid": [0], "thing": [1]})}, "run: .*thing"),
        ({"run": pd.DataFrame({"qid": [0, 0], "docid": [1, None]})}, "run, row 1: it has no docid"),
        ({"truth": FORMS["polars"](*TRUTH), "relevant": RELEVANT}, "cannot be lined up"),
        ({"run": "no-such-file.run"}, "no-such-file.run"),
        ({"query_ids": set("abcdefghijkl")}, "a set has no order"),
        ({"doc_ids": set(map(str, range(500)))}, "a set has no order"),
        ({"query_ids": ["a"]}, "12 rows, but `query_ids` has 1"),
        ({"relevant": RELEVANT[:, :5]}, r"relevant: .*\(12, 10\)"),
        ({"relevant": GRADES}, "relevant.from"),
        ({"relevant": GRADES - 1, "relevant_from": 1}, "the grade -1 is not"),
        ({"relevant": {0: {5: 0.7}}}, "has ratings from 0.7 to 0.7, so say from which one"),
        ({"relevant": {0: {5: 0.7071}}}, "relevant: query '0', label 1: the grade 0.7071"),
        ({"relevant": {0: [5]}, "relevant_from": 2}, "relevant.from"),
        ({"relevant": {"other": [5]}}, "also has the query 'other'"),
        ({"relevant_from": 2}, "no `relevant`"),
        ({"tolerance": None}, "tolerance is None"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises(InvalidInputError, match=message):
        semrecall.metrics(**{"truth": TRUTH, "run": RUN} | change)


def test_the_package_loads_only_what_is_used():
    script = """
import sys, semrecall
assert "numpy" not in sys.modules
print(semrecall.metrics([[1]], [[1]]), semrecall.metrics([["a"]], [["a"]], [{"a"}]))
assert "pydantic" not in sys.modules
for name in {*semrecall.__all__} - {"tune", "StoreAddress", "sample_queries", "generate_queries"}:
    getattr(semrecall, name)
heavy = {"pandas", "polars", "ir_measures", "sqlalchemy", "fastapi", "faiss", "optuna"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_rows_are_not_matched_with_queries_that_count_from_one(tmp_path):
    ids = np.array([[5, 6], [5, 7]])
    keyed = {1: [5, 6], 2: [5, 7]}
    np.save(path := tmp_path / "I.npy", ids)
    (qrels := tmp_path / "qrels").write_text("1 0 5 1\n2 0 7 1\n")
    for score, *given in (
        (semrecall.evaluate, keyed, ids),
        (semrecall.evaluate, qrels, path),
        (semrecall.metrics, keyed, ids),
        (semrecall.metrics, ids, keyed),
        (semrecall.metrics, ids, ids, keyed),
        (semrecall.metrics, keyed, keyed, [{5}, {7}]),
        (semrecall.metrics, path, path, qrels),
    ):
        with pytest.raises(semrecall.InvalidInputError, match=r"query '2'.*query_ids"):
            score(*given)
        assert score(*given, query_ids=[1, 2]).queries == 2
    assert semrecall.evaluate({1: [7]}, ids, "RR").measures == {"RR": 0.5}


def test_a_column_of_distances_is_not_sorted_by_the_truths_similarities():
    truth, options = {"q": [("a", 0.9), ("b", 0.8), ("c", 0.7)]}, {"k": 1}
    options["truth_score_kind"] = "similarity"
    run = pl.DataFrame({"qid": "q", "docid": ["b", "a", "c"], "distance": [0.2, 0.1, 0.3]})
    with pytest.raises(InvalidInputError, match="contradicts `score_kind` 'similarity'"):
        semrecall.metrics(truth, run, **options)
    assert semrecall.metrics(truth, run, score_kind="cosine_distance", **options).recall.mean == 1
    from_milvus = pl.DataFrame({"qid": "q", "docid": ["a", "b"], "distance": [0.9, 0.8]})
    assert semrecall.metrics(truth, from_milvus, **options).tolerant_recall.mean == 1


def test_lists_of_distances_need_no_kind_for_the_recalls():
    distances = 1 - TRUTH[0], TRUTH[1]
    result = semrecall.metrics(distances, (1 - RUN[0], RUN[1]))
    assert (result.recall, result.unordered_queries) == (EXPECTED.recall, 0)


def test_euclidean_distances_of_long_vectors_do_not_pass_for_cosines():
    kinds = {"truth_score_kind": "similarity", "score_kind": "squared_l2"}
    unit, long = (semrecall.metrics(TRUTH, (n * (2 - 2 * RUN[0]), RUN[1]), **kinds) for n in (1, 4))
    assert unit.tolerant_recall == EXPECTED.tolerant_recall
    assert (long.tolerant_recall.mean, long.recall) == (None, EXPECTED.recall)


CHROMA = {"ids": RUN[1].astype(str).tolist(), "distances": (1 - RUN[0].astype(float)).tolist()}
CHROMA_ROWS = list(enumerate(zip(*CHROMA.values(), strict=True)))
UNASKED = {"documents": None, "metadatas": None, "included": ["distances"]}


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "run",
    [
        CHROMA | UNASKED,
        {q: {"ids": i, "distances": d} for q, (i, d) in CHROMA_ROWS},
        {q: {"ids": [i], "distances": [d]} | UNASKED for q, (i, d) in CHROMA_ROWS},
        *(
            {
                q: [dict(zip(keys, h, strict=True)) for h in zip(*r, strict=True)]
                for q, r in CHROMA_ROWS
            }
            for keys in (("id", "distance"), ("doc_id", "_distance"))
        ),
    ],
)
def test_distances_are_read_under_that_name(run, saved, tmp_path):
    if saved:
        (tmp_path / "run.json").write_text(json.dumps(run))
        run = tmp_path / "run.json"
    assert to_run(run, "run").direction == -1
    kinds = {"score_kind": "cosine_distance", "truth_score_kind": "similarity"}
    found = semrecall.metrics(TRUTH, run, RELEVANT, **kinds)
    assert found.tolerant_recall == EXPECTED.tolerant_recall
    assert found.tolerant_recall.mean > found.recall.mean


def test_chromas_rows_are_named_by_the_caller_and_its_ids_are_no_row_numbers(tmp_path):
    result = {"ids": [["2", "1"]], "distances": None}
    run = to_run(result, "run", None, ["q"], ["x", "y", "z"])
    assert run.rankings() == {"q": Ranking(["2", "1"])}
    (tmp_path / "corpus.tsv").write_text("1\tone\n2\ttwo\n3\tthree\n")
    (query,) = with_texts([to_run(result, "run")], ["tea"], tmp_path / "corpus.tsv").queries
    assert [candidate.text for candidate in query.candidates] == ["two", "one"]
    with pytest.raises(InvalidInputError, match="under each query's id"):
        run_from_hits("run", result)  # as over HTTP
    with pytest.raises(InvalidInputError, match="'1': it has 1 ids but 0 scores"):
        to_run({"ids": [["a"], ["b"]], "distances": [[0.1]]}, "run")


def test_tags_that_cannot_group_the_queries_are_not_passed_over():
    with pytest.raises(InvalidInputError, match="tags: query '0': give the one value"):
        semrecall.metrics(TRUTH, RUN, tags={0: {"topic": "tea"}})
    with pytest.raises(InvalidInputError, match="tags: no key is a query's id"):
        semrecall.metrics(TRUTH, RUN, tags={"q0": "tea"})
    notes = semrecall.metrics(TRUTH, RUN, tags=dict.fromkeys(range(1, 13), "tea")).notes
    assert "not queries of the truth: 1 ('12')" in notes[-1]


def test_a_gap_in_a_nullable_series_of_tags_is_no_tag():
    result = semrecall.metrics(TRUTH, RUN, tags=pd.Series(["en", None], dtype="string"))
    assert {group.tag: group.queries for group in result.by_tag} == {"en": 1, None: 11}


@pytest.mark.parametrize("form", [list, pd.Series, lambda texts: dict(enumerate(texts))])
def test_worse_queries_show_their_texts_whatever_the_type_of_their_ids(form):
    truth, run = [["a", "b"]] * 2, [["a", "x"]] * 2
    found = semrecall.compare(truth, truth, run, texts=form(["tea", np.nan]))
    assert [query.text for query in found.worse_queries] == ["tea", None]
    assert "tea" in str(found)


def test_a_gap_in_a_frames_records_is_no_context():
    records = pd.DataFrame({"text": ["tea", "milk"], "context": ["hot", np.nan]}).to_dict("records")
    joined = with_texts([to_run([[0], [0]], "run")], records, ["passage"])
    assert [query.context for query in joined.queries] == ["hot", None]


def test_records_with_ids_of_their_own_are_not_looked_up_by_row():
    records = [{"_id": "1", "text": "one"}, {"_id": "2", "text": "two"}]
    by_id, texts = [to_run({"1": ["1"]}, "run")], {"1": "one"}
    for name, given in ("queries", (records, texts)), ("corpus", (texts, records)):
        with pytest.raises(InvalidInputError, match=f"{name}: .*row 0 has the id 1.*dictionary"):
            with_texts(by_id, *given)
    chroma = to_run({"ids": [["1"]], "distances": None}, "run")
    with pytest.raises(InvalidInputError, match="corpus: a list is looked up by row"):
        with_texts([chroma], ["tea"], records)
    from_zero = [{"_id": "0", "text": "zero"}, records[0]]
    assert with_texts(by_id, from_zero, from_zero).queries[0].candidates[0].text == "one"
    by_row = with_texts([to_run(np.array([[1], [0]]), "run")], records, records)
    assert (by_row.queries[0].text, by_row.queries[0].candidates[0].text) == ("one", "two")
