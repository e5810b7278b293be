"""The commands that need no service."""

import re
import subprocess
import sys

import numpy as np
import pytest

import semrecall
from semrecall.cli.inputs import RunFiles
from tests.client.common import EXACT, FOUND, PASSAGES, QUESTIONS

ON_FILES = "--truth exact.run --qrels nist.qrels --relevant-from 2 --score-kind similarity"


def test_json_is_what_the_python_function_gives(cli):
    printed = cli(f"metrics {ON_FILES} --run found.run --analysis --per-query --json").json
    options = {"relevant_from": 2, "score_kind": "similarity", "analysis": True, "per_query": True}
    assert printed == semrecall.metrics("exact.run", "found.run", "nist.qrels", **options).to_dict()
    assert printed["semantic_recall"]["mean"] == 0.75


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        (f"metrics {ON_FILES} --run found.run --fail-under semantic_recall=0.75", 0, "PASS"),
        (
            f"metrics {ON_FILES} --run found.run --fail-under 0.7 --fail-under recall=0.6",
            3,
            "WORSE",
        ),
        ("metrics --truth exact.run --run found.run --fail-under 0.7", 4, "no relevance labels"),
        (f"compare {ON_FILES} --baseline exact.run --run found.run --max-drop 0.25", 0, "PASS"),
        (f"compare {ON_FILES} --baseline exact.run --run found.run --max-drop 0.2", 3, "-0.2500"),
        ("metrics --truth exact.run --run found.run --qrels nist.qrels", 2, "--relevant-from"),
        ("metrics --truth exact.run --run lost.run", 2, "lost.run: it cannot be read"),
        ("metrics --run found.run", 2, "either --dataset or --truth"),
        (
            "metrics --dataset d --run found.run --qrels nist.qrels",
            2,
            "--qrels goes only with",
        ),
        ("metrics --truth exact.run --run found.run --max-cost-usd 0", 2, "--judge-missing"),
        ("metrics --truth exact.run --run found.run --group-by a", 2, "or --judge-missing"),
        ("metrics --truth exact.run --run found.run --score-kind cos", 2, "one of similarity"),
        ("metrics --truth exact.run --run found.run --tolerance nan", 2, "tolerance"),
        ("evaluate --qrels nist.qrels --run found.run --measure nDGC@3", 2, "nDCG"),
        ("judge exact.run", 2, "--queries and a --corpus"),
    ],
)
def test_exit_code_tells_the_outcome(cli, line, code, said):
    assert said in cli(line, code).stderr


@pytest.mark.parametrize(
    "gate", ["metrics --fail-under 0.95", "compare --baseline exact.run --max-drop 0"]
)
def test_gate_on_too_few_queries_is_undecided_until_the_share_is_lowered(cli, offline_folder, gate):
    (offline_folder / "exact.run").write_text("".join(f"q{n} Q0 a 1 1 t\n" for n in range(30)))
    (offline_folder / "two.qrels").write_text("q0 0 a 1\nq1 0 a 1\n")
    line = f"{gate} --truth exact.run --run exact.run --qrels two.qrels"
    assert "UNDECIDED: only 2 of the 30 queries" in cli(line, 4).stderr
    assert "PASS" in cli(f"{line} --min-share 0.05").stderr


def test_measures_follow_one_flag_or_several(cli):
    base = "evaluate --qrels nist.qrels --run found.run --json --measure P@1"
    expected = {"P@1": 1, "R(rel=2)@3": 0.75}
    assert cli(f"{base} 'R(rel=2)@3'").json["measures"] == expected
    assert cli(f"{base} --measure 'R(rel=2)@3'").json["measures"] == expected


def test_relevant_from_counts_for_the_measures_that_state_no_grade(cli):
    base = "evaluate --qrels nist.qrels --run found.run --json --measure"
    found = cli(f"{base} AP RR@5 'AP(rel=1)' nDCG --relevant-from 2").json["measures"]
    stated = cli(f"{base} 'AP(rel=2)' 'RR(rel=2)@5' AP nDCG").json["measures"]
    assert [*found.values()] == [*stated.values()]
    assert found["AP"] != found["AP(rel=1)"]


def test_row_numbers_take_the_ids_of_the_queries_and_the_corpus(cli):
    np.savez("exact.npz", D=EXACT[0], I=EXACT[1])
    np.save("D.npy", FOUND[0])
    np.save("I.npy", FOUND[1])
    files = ON_FILES.replace("exact.run", "exact.npz")
    found = cli(f"metrics {files} --run I.npy::D.npy --beir . --json").json
    assert (found["semantic_recall"]["mean"], found["tolerant_recall"]["mean"]) == (0.75, 0.5)


def test_grades_off_the_scale_are_named_and_skipped_only_on_request(cli, offline_folder):
    (offline_folder / "llm.qrels").write_text("q0 0 p0 3\nq0 0 p1 10\nq0 0 p2 0\nq1 0 p4 2\n")
    line = "agreement nist.qrels llm.qrels --relevant-from 2 --human nist --scale 0-3"
    assert "llm.qrels: line 2 has 10" in cli(line, 2).stderr
    done = cli(f"{line} --skip-off-scale --json")
    assert "Skipped llm.qrels, line 2" in done.stderr
    assert (done.json["panel"], done.json["pairs"][0]["n"]) == (["llm"], 3)


def test_ids_cannot_drive_the_terminal(cli, offline_folder):
    (offline_folder / "odd.run").write_text("\x1b[2J Q0 p0 1 0.9 tag\n")
    said = cli("judge odd.run --beir .", 2).stderr
    assert "\\x1b[2J" in said


@pytest.mark.parametrize(
    ("lines", "absent"),
    [
        (["--help"], "numpy pydantic rich polars httpx"),
        (
            [
                f"metrics {ON_FILES} --run found.run --json",
                "evaluate --qrels nist.qrels --run found.run",
            ],
            "sqlalchemy asyncpg fastapi starlette httpx openai",
        ),
    ],
)
def test_commands_load_only_what_they_need(cli, lines, absent):
    script = (
        "import sys; from semrecall.cli import app\n"
        f"for line in {lines}: assert not app(line.split(), standalone_mode=False)\n"
        f"assert not (loaded := sys.modules.keys() & {set(absent.split())}), loaded"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("run", ["exact.run", "exact.npy"])
def test_chosen_columns_apply_to_the_queries_and_the_corpus(cli, offline_folder, run):
    np.save("exact.npy", EXACT[1])
    for name in "queries", "corpus":
        file = offline_folder / f"{name}.jsonl"
        file.write_text(file.read_text().replace('"text":', f'"text": "no", "of_{name}":'))
    read = RunFiles(["query=of_queries", "text=of_corpus"], None, None, offline_folder, None)
    first = read.candidates([offline_folder / run], 1).queries[0]
    assert (first.text, first.candidates[0].text) == (QUESTIONS[0], PASSAGES[EXACT[1][0, 0]])


def test_row_numbers_are_not_scored_as_ids_that_count_from_one(cli, offline_folder):
    rows = np.array([np.random.default_rng(q).permutation(120)[:10] for q in range(12)])
    np.save("rows.npy", rows)
    queries, documents = [f"q{n}" for n in range(12)], range(1, 121)
    for name, ids in ("q.tsv", queries), ("c.tsv", documents):
        (offline_folder / name).write_text("".join(f"{n}\ttext\n" for n in ids))
    pairs = [(q, row + 1) for q, hits in zip(queries, rows, strict=True) for row in hits]
    (offline_folder / "ids.run").write_text("".join(f"{q} Q0 {d} 1 {d} t\n" for q, d in pairs))
    (offline_folder / "ids.qrels").write_text("".join(f"{q} 0 {d} 1\n" for q, d in pairs))

    for line in (
        "metrics --truth ids.run --run rows.npy",
        "evaluate --qrels ids.qrels --run rows.npy",
    ):
        assert re.search("--queries.*row numbers of the corpus.*--corpus", cli(line, 2).stderr)
        assert "off by one" in cli(f"{line} --queries q.tsv", 2).stderr
        assert "1.000" in cli(f"{line} --queries q.tsv --corpus c.tsv").stdout
    with pytest.raises(semrecall.InvalidInputError, match=r"`query_ids`.*`doc_ids`"):
        semrecall.metrics("ids.run", rows)
    with pytest.raises(semrecall.InvalidInputError, match="120 would be with -1"):
        semrecall.metrics(rows, "ids.run", query_ids=queries)
    named = {"query_ids": queries, "doc_ids": documents}
    assert semrecall.metrics("ids.run", rows, **named).recall.mean == 1
    assert semrecall.evaluate("ids.qrels", rows, "P@10", **named).measures == {"P@10": 1}


def test_a_truth_that_the_run_beats_may_have_been_swapped_with_it(cli):
    line = "metrics --truth found.run --run exact.run --score-kind similarity"
    assert "swapped" in cli(line).stdout


def test_labels_of_a_query_text_that_is_unknown_are_not_dropped_silently(cli, offline_folder):
    (offline_folder / "l.csv").write_text("query,docid,rating\nquestion 0,p0,1\nqestion 1,p4,1\n")
    said = cli("evaluate --qrels l.csv --run found.run --queries queries.jsonl").stderr
    assert "Skipped l.csv, 'qestion 1'" in said
