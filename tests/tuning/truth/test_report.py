import json

import numpy as np
import pytest

from semrecall import Client, formats
from tests.cli.conftest import cli, folder, offline_folder  # noqa: F401

RANDOM = np.random.default_rng(0)
CORPUS = RANDOM.normal(size=(8, 5)).astype(np.float32)
CORPUS /= np.linalg.norm(CORPUS, axis=1, keepdims=True)
QUERIES = RANDOM.normal(size=(2, 5)).astype(np.float32)
SCORES = QUERIES.astype(np.float64) @ CORPUS.T
ORDER = np.argsort(-SCORES)


@pytest.fixture
def run(cli):  # noqa: F811
    np.save("corpus.npy", CORPUS)
    np.save("queries.npy", QUERIES)
    return cli


def read(path, **options):
    return formats.read_rankings(path, **options).rankings()


@pytest.mark.parametrize("name", ["t.run", "t.run.gz", "t.json"])
def test_a_folder_gives_a_truth_under_its_own_ids(run, name):
    report = run(f"truth . --output {name} --json").json
    assert (report["k"], report["metric"], report["score_error"]) == (8, "ip", None)
    assert read(name)["q1"].ids == [f"p{row}" for row in ORDER[1]]
    assert read(name)["q1"].scores == pytest.approx(SCORES[1, ORDER[1]], rel=1e-12)


def test_vectors_alone_go_by_row_number(run, tmp_path):
    (tmp_path / "sift").mkdir()
    for name, rows in (("sift_base", 3 * CORPUS), ("sift_query", QUERIES), ("sift_learn", QUERIES)):
        lengths = np.full((len(rows), 1), 5, np.int32).view(np.float32)
        np.hstack([lengths, rows]).tofile(f"sift/{name}.fvecs")
    assert "give your index's as --metric" in run("truth sift --output t.run", code=2).stderr
    assert run("truth sift --metric l2 --k 3 --output t.run --json").json["score_kind"] == "l2"
    found = read("t.run", score_kind="l2")["0"]
    assert found.ids == [str(row) for row in ORDER[0, :3]]
    assert found.scores[0] == pytest.approx(np.linalg.norm(3 * CORPUS[ORDER[0, 0]] - QUERIES[0]))


def test_one_long_vector_among_many_of_unit_length_needs_a_metric(run):
    many = np.tile(CORPUS, (300, 1))
    many[1501] *= 50
    np.save("many.npy", many)
    line = "truth --corpus-vectors many.npy --query-vectors queries.npy --output t.run"
    assert "document '1501' has length 50" in run(line, code=2).stderr
    run(f"{line} --metric ip")
    np.save("many.npy", 0 * many)
    assert "all zeros" in run(line, code=2).stderr


def test_an_hdf5_file_states_its_metric(run):
    with pytest.importorskip("h5py").File("glove.hdf5", "w") as root:
        root["train"], root["test"] = CORPUS * np.arange(1, 9)[:, None], QUERIES
        root.attrs["distance"] = "angular"
    assert run("truth glove.hdf5 --output t.run --json").json["metric"] == "cosine"
    assert read("t.run")["1"].ids == ORDER[1].astype(str).tolist()
    arrays = "--corpus-vectors glove.hdf5::train --query-vectors queries.npy"
    assert run(f"truth {arrays} --metric ip --output t.run --json").json["documents"] == 8


def test_a_dataset_costs_nothing_until_a_run_needs_labels(run, folder, provider):  # noqa: F811
    assert "dataset's panel is a." in run("truth . --k 4 --dataset d").stdout
    assert not provider.calls
    bare = "--corpus-vectors corpus.npy --query-vectors queries.npy"
    assert "has no judges" in run(f"truth {bare} --k 4 --dataset bare").stdout
    hits = {f"q{n}": [f"p{row}" for row in ORDER[n, 1:4]] for n in range(2)}
    with Client() as client:
        assert client.metrics("d", hits, k=4, judge_missing=True).recall.mean == 0.75
        assert client.metrics("bare", ORDER[:, :4]).recall.mean == 1
    assert provider.calls


def test_rescoring_makes_tolerant_recall_possible_and_keeps_the_order(run):
    rows = np.column_stack([ORDER[:, [1, 0, 3]], [-1, -1]])
    exact = np.take_along_axis(SCORES, rows[:, :3], 1)
    estimates = np.array([[3, 2, 1, -3e38]] * 2, np.float32)
    np.savez("pq.npz", I=rows, D=estimates)
    error = run("truth . --k 3 --output t.run --rescore pq.npz --rescored pq.json --json").json
    errors = np.abs(estimates[:, :3] - exact) / np.abs(exact)
    assert error["score_error"] == pytest.approx(
        {
            "median": np.median(errors),
            "p95": np.percentile(errors, 95),
            "max": errors.max(),
            "too_close": (estimates[:, :3] > exact).mean(),
        }
    )
    assert read("pq.json")["q0"].ids == [f"p{row}" for row in rows[0, :3]]
    assert read("pq.json")["q0"].scores == pytest.approx(exact[0])
    scoring = "metrics --truth t.run --beir . --score-kind similarity --json --run"
    assert run(f"{scoring} pq.npz").json["tolerant_recall"]["mean"] is None
    assert run(f"{scoring} pq.json").json["tolerant_recall"]["mean"] == pytest.approx(2 / 3)


def test_the_error_of_squared_distances_is_measured_on_distances(run):
    distances = np.linalg.norm(CORPUS[ORDER[:, :3]] - QUERIES[:, None], axis=2)
    np.savez("pq.npz", I=ORDER[:, :3], D=(0.9 * distances) ** 2)
    result = run("truth . --metric l2 --rescore pq.npz --score-kind squared_l2 --json").json
    assert result["score_error"] == pytest.approx(
        {"median": 0.1, "p95": 0.1, "max": 0.1, "too_close": 1}, abs=1e-5
    )
    wrong = run("truth . --rescore pq.npz --score-kind squared_l2", code=2)
    assert "do not go with the metric ip" in wrong.stderr


def test_a_run_without_scores_gets_them_and_has_no_error(run, tmp_path):
    (tmp_path / "bare.json").write_text(json.dumps({"q1": ["p7", "p0"]}))
    assert run("truth . --rescore bare.json --rescored r.json --json").json["score_error"] is None
    assert read("r.json")["q1"].scores == pytest.approx(SCORES[1, [7, 0]])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (".", "give --output, --dataset or --rescore"),
        (". --output t.run --k 9", "corpus's 8 documents"),
        (". --output t.npy", "name it .json, or .run"),
        (". --output nowhere/t.run", "there is no folder nowhere"),
        (". --output t.run --metric dot", "one of ip, cosine, l2"),
        (". --output t.run --model klingon", "english or multilingual"),
        (". --output t.run --corpus-vectors queries.npy", "8 texts, but queries.npy has 2 vectors"),
        (". --output t.run --table items", "--table goes only with --pgvector"),
        (". --rescore found.run --rescored r.run", "would re-rank it"),
        (". --rescore found.run --output ./found.run", "would overwrite the run"),
        (". --rescore stray.json", "not in the corpus: p99"),
        ("--corpus-vectors corpus.npy --output t.run", "a file as --query-vectors"),
        ("corpus.npy --output t.run", "neither a folder nor an HDF5 file"),
        ("absent --output t.run", "absent: it cannot be read"),
    ],
)
def test_bad_input_names_its_cause(run, tmp_path, line, cause):
    (tmp_path / "stray.json").write_text(json.dumps({"q0": ["p99"]}))
    assert cause in run(f"truth {line}", code=2).stderr


@pytest.mark.parametrize("line", ["truth . --k 3", "judge exact.run --beir . --no-judges"])
def test_the_queries_tags_reach_the_dataset(run, folder, line):  # noqa: F811
    asked = [{"_id": f"q{n}", "text": "?", "tags": {"lang": t}} for n, t in enumerate(["de", "en"])]
    (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, asked)))
    run(f"{line} --dataset d")
    groups = run("metrics --dataset d --run exact.run --group-by lang --json").json["by_tag"]
    assert [(group["tag"], group["queries"]) for group in groups] == [("de", 1), ("en", 1)]


@pytest.mark.parametrize(
    "options",
    [
        "--queries mine.json --output ./mine.json",
        "--corpus mine.json --rescore found.run --rescored mine.json",
    ],
)
def test_the_queries_and_the_corpus_are_not_overwritten(run, tmp_path, options):
    (tmp_path / "mine.json").write_text(held := '["one", "two"]')
    assert "is one of the inputs" in run(f"truth . {options}", code=2).stderr
    assert (tmp_path / "mine.json").read_text() == held


def test_a_dataset_that_keeps_its_panel_is_not_said_to_have_no_judges(run, folder):  # noqa: F811
    run("truth . --k 3 --dataset d")
    assert "dataset's panel is a." in run("truth . --k 4 --dataset d --no-judges").stdout
