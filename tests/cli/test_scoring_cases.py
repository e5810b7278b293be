"""Other tools' runs and labels, where order, ties, scores or grades decide the figure."""

import re
from pathlib import Path

import numpy as np
import pytest

CASES = Path(__file__).parents[1] / "cases" / "files"


@pytest.fixture
def case(cli, monkeypatch):
    """Runs a command line in a case's folder."""

    def run(folder, line, code=0):
        if line.startswith("evaluate"):
            pytest.importorskip("ir_measures")
        monkeypatch.chdir(CASES / folder)
        return cli(f"{line} --json", code)

    return run


@pytest.mark.parametrize(
    ("folder", "options", "measure", "right"),
    [
        ("evaluate-ignores-rank", "--run reranked.csv", "RR", 1),
        ("evaluate-ignores-rank", "--run rescored.json", "RR", 0.5),
        ("unknown-score-column", "--run scored.csv", "RR", 1),
        ("float32-tie", "--run a.run", "RR", 1),
        ("self-hit", "--run a.run", "nDCG@10", 0.6309),
        ("self-hit", "--run a.run --drop-self-hits", "nDCG@10", 1),
        ("json-object-order", "--run run.json", "nDCG@10", 0.6131),
        ("distance-column", "--run run.csv", "RR", 1),
        ("colbert-run", "--run ranking.tsv", "RR", 0.5),
    ],
)
def test_the_classic_measures_are_right(case, folder, options, measure, right):
    printed = case(folder, f"evaluate --qrels a.qrels {options}").json
    assert printed["measures"][measure] == pytest.approx(right, abs=1e-4)


@pytest.mark.parametrize(("run", "first_is_right"), [("reranked.csv", 1), ("rescored.json", 0)])
def test_the_recalls_see_the_order_that_the_classic_measures_do(case, run, first_is_right):
    folder = "evaluate-ignores-rank"
    recalls = case(folder, f"metrics --truth truth.run --run {run} --k 1").json
    classic = case(folder, f"evaluate --qrels a.qrels --run {run} --measure P@1").json
    assert recalls["recall"]["mean"] == classic["measures"]["P@1"] == first_is_right
    (note,) = classic["notes"]
    assert "not in the order of their scores: 1" in note
    assert recalls["notes"].count(note) == 1


def test_hits_that_are_their_query_are_pointed_out_while_they_count(case):
    line = "evaluate --qrels a.qrels --run a.run"
    assert "own id" in case("self-hit", line).json["notes"][0]
    assert case("self-hit", f"{line} --drop-self-hits").json["notes"] == []


def test_an_unused_column_of_numbers_is_asked_about(cli, offline_folder):
    (offline_folder / "a.csv").write_text("n,qid,docid,bm25,ef\n0,q0,p1,2,8\n1,q0,p0,9,8\n")
    line = "metrics --truth exact.run --run a.csv --k 1 --per-query --json"
    assert re.search("'bm25' could hold the order.*--column", cli(line, 2).stderr, re.S)
    for column, recall in ("a.csv:score=bm25", 1), ("a.csv:score=", 0):
        assert cli(f"{line} --column {column}").json["per_query"]["q0"]["recall"] == recall


def test_fractional_ratings_are_gains_and_a_threshold_makes_them_verdicts(case):
    folder, line = "opensearch-fractions", "evaluate --qrels list.json --run run.csv"
    printed = case(folder, line).json
    assert printed["measures"] == {"nDCG@10": pytest.approx(0.748, abs=1e-3), "Judged@10": 1}
    assert "AP(rel=0.5)" in printed["notes"][0]
    assert "fractions" in case(folder, f"{line} --measure RR", 2).stderr
    printed = case(folder, f"{line} --measure 'RR(rel=0.5)' 'RR(rel=0.2)'").json
    assert list(printed["measures"].values()) == [0.5, 1]
    line = "metrics --truth run.csv --run run.csv --qrels list.json --per-query"
    assert "--relevant-from" in case(folder, line, 2).stderr
    printed = case(folder, f"{line} --relevant-from 0.5").json
    assert printed["per_query"]["red mug"]["semantic_neighbors"] == 1


def test_a_truth_may_have_one_row_a_query(case):
    printed = case("list-column-truth", "metrics --truth neighbors.parquet --run a.run").json
    assert printed["recall"]["mean"] == 0.5


def test_a_truth_may_have_its_distances_in_a_second_file(case):
    truth = "groundtruth.neighbors.ibin::groundtruth.distances.fbin"
    line = f"metrics --truth {truth} --run a.run --score-kind squared_l2"
    printed = case("cuvs-distances", line).json
    assert (printed["recall"]["mean"], printed["tied_hits"]) == (1, 1)


def test_an_exact_cosine_search_scores_a_run_of_cosine_distances(cli, offline_folder):
    rng = np.random.default_rng(0)
    folder = offline_folder / "vectors"
    folder.mkdir()
    vectors = {"corpus": rng.normal(size=(300, 4)), "queries": rng.normal(size=(5, 4))}
    for name, rows in vectors.items():
        np.save(folder / f"{name}.npy", rows.astype(np.float32))
    corpus, queries = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in vectors.values())
    cosines = queries @ corpus.T
    ids = np.argsort(-cosines)[:, [0, 1, 2, 3, 5]]
    cosines = np.take_along_axis(cosines, ids, axis=1)
    np.savez(offline_folder / "same.npz", I=ids, D=cosines)
    np.savez(offline_folder / "chroma.npz", I=ids, D=1 - cosines)
    cli("truth vectors --metric cosine --k 5 --output cosine.run")

    line = "metrics --truth cosine.run --tolerance 0.02 --json"
    expected = cli(f"{line} --run same.npz --score-kind similarity").json
    line += " --run chroma.npz --score-kind cosine_distance"
    assert cli(f"{line} --truth-score-kind similarity").json == expected
    assert expected["tolerant_recall"]["mean"] > expected["recall"]["mean"]
    assert "--truth-score-kind" in cli(line, 2).stderr
