import json
import signal
import subprocess
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from semrecall.client.upload import prepare
from semrecall.core.wording import dollars
from tests.client.common import PASSAGES
from tests.harness import eventually, judge_table
from tests.loopback import Reply
from tests.processes import SEMRECALL

pytest.importorskip("ir_measures", reason="it has no wheel for Linux on ARM")

SIDES = "--baseline exact.run --run found.run"
PRECISION = "--measure P(rel=2)@3"


@pytest.fixture
def served(serve, monkeypatch):
    """One server for all of a test's commands is faster than a worker for each."""
    monkeypatch.setenv("SEMRECALL_URL", serve())


def test_files_give_a_list_for_several_runs_and_gates_take_any_measure(cli):
    line = f"compare --qrels nist.qrels {SIDES}"
    alone = cli(f"{line} --json").json
    assert (list(alone["measures"]), alone["recall"]) == (["nDCG@10"], None)
    several = cli(f"{line} --run exact.run {PRECISION} RR --json").json
    assert [one["run_name"] for one in several] == ["found.run", "exact.run"]
    assert several[0]["measures"]["P(rel=2)@3"]["mean"] == pytest.approx(-1 / 6)
    assert "WORSE: the change in P(rel=2)@3" in cli(f"{line} --max-drop P(rel=2)@3=0.1", 3).stderr
    cli(f"{line} --measure MRR --max-drop 0 --fail-under RR=1")
    cli("evaluate --qrels nist.qrels --run found.run --fail-under P(rel=2)@3=0.5", 3)
    for slip, cause in {
        "--run found.run": "given twice",
        "--measure ndcg@10": "try nDCG",
        "--measure semantic_recall": "needs the exact search's results",
        "--judge-missing": "--qrels goes only with files",
        "--json --format markdown": "--json goes only with",
        "--k 5": "as in nDCG@5",
        "--group-by topic": "--queries",
    }.items():
        assert cause in cli(f"{line} {slip}", 2).stderr


def test_markdown_shows_users_text_as_text(cli, offline_folder):
    text = "<b>a</b> | *b* \\| `c` [d](e) @ann #1 $x$"
    queries = ({"_id": q, "text": text, "tags": {"topic": "_x_\n# y"}} for q in ("q0", "q1"))
    (offline_folder / "asked.jsonl").write_text("\n".join(map(json.dumps, queries)))
    (offline_folder / "found.run").rename(offline_folder / "**new**.run")
    line = "compare --qrels nist.qrels --baseline exact.run --run **new**.run --queries asked.jsonl"
    page = cli(f"{line} --group-by topic --max-drop 0 --format markdown", 3).stdout
    assert page.startswith("Gate: **worse**, as the change in nDCG@10 is")
    assert "A gate goes by the mean" in page.partition("\n")[0]
    tokens = MarkdownIt("gfm-like", {"linkify": False}).parse(page)
    parts = [part for token in tokens for part in token.children or ()]
    assert {part.type for part in parts} == {"text", "strong_open", "strong_close"}
    shown = [part.content for part in parts]
    assert text.replace("@", "@\u200b").replace("#", "#\u200b") in shown
    assert "**new**.run" in shown


def test_it_pools_and_judges_once_and_stores_runs_in_the_pool(cli, folder, provider, served):
    line = f"compare {SIDES} {PRECISION} --judge-missing --beir . --json"
    assert cli(f"{line} --dry-run").json["calls"] == 9
    assert cli("datasets --json").json["items"] == []
    cli(f"{line} --dataset pool --max-cost-usd 0 --max-drop 0.5", 6)
    assert provider.calls == []
    for again in "--dataset pool --save-as new", "":
        found = cli(f"{line} {again}").json["measures"]["P(rel=2)@3"]
        assert (found["baseline"], found["run"], len(provider.calls)) == (0.5, 1 / 3, 9)
    stored = "--dataset pool --baseline new --run exact.run"
    assert "exact.run is not distinguishable from new" in cli(f"compare {stored}").stdout
    assert (
        cli("evaluate --dataset pool --run new --judge-missing --dry-run --json").json["calls"] == 0
    )
    cli("evaluate --dataset pool --run new --judge-missing --fail-under RR@3=1")

    (folder / "few.jsonl").write_text('{"_id": "p0", "text": "passage"}')
    before = cli("datasets --json").json
    lacking = f"compare {SIDES} --judge-missing --queries queries.jsonl --corpus few.jsonl"
    assert "a --corpus that has every hit" in cli(lacking, 2).stderr
    assert (cli("datasets --json").json, len(provider.calls)) == (before, 9)


def test_pooling_leaves_an_exact_top_k_as_it_is(cli, folder, provider, served):
    cli("judge exact.run --beir . --dataset d --score-kind similarity --on-demand")
    (folder / "team.qrels").write_text("q0 0 p1 3\n")
    cli("import team.qrels --dataset d --kind human --relevant-from 2")
    before = cli("datasets d --json").json
    line = f"compare --dataset d {SIDES} {PRECISION} semantic_recall --json"
    assert (
        cli(f"{line} --max-drop P(rel=2)@3=0.1", 4).json["measures"]["P(rel=2)@3"]["run"] == 1 / 3
    )
    assert "lacks its text" in cli(f"{line} --judge-missing", 2).stderr
    assert cli(f"{line} --judge-missing --beir . --dry-run").json["calls"] == 8
    bought = cli(f"{line} --judge-missing --beir . --max-cost-usd 5").json
    assert bought["measures"]["P(rel=2)@3"]["bounds"] == pytest.approx([-1 / 6, -1 / 6])
    assert (bought["recall"]["run"], len(provider.calls)) == (0.5, 8)
    assert cli(line).json["measures"] == bought["measures"]
    assert cli("datasets d --json").json | {"judges": None} == before | {"judges": None}
    assert [found["name"] for found in cli("datasets --json").json["items"]] == ["d"]


def test_the_clients_depth_cuts_each_run_and_not_their_pool():
    runs, texts = [{"q": ["a", "b"]}, {"q": ["c", "d"]}], dict.fromkeys("qabcd", "text")
    upload = prepare(runs, texts, texts, {"pool": True, "depth": 1}, print)
    assert [item.weight for item in upload.items()] == [2]


async def test_ctrl_c_while_buying_stores_no_run_and_buys_nothing_twice(cli, folder, provider):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url, "concurrency = 1"))
    provider.delay = 0.5
    line = f"compare {SIDES} --judge-missing --beir . --dataset pool --save-as new --json"
    command = [*SEMRECALL, *line.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:  # noqa: ASYNC220
        await eventually(lambda: provider.calls, 60)
        process.send_signal(signal.SIGINT)
        stderr = process.communicate()[1]
    assert (process.returncode, len(provider.calls) < 9) == (130, True), stderr
    assert "To go on, run this again" in stderr
    provider.delay = 0
    again = cli(line)
    assert (again.json["measures"]["nDCG@10"]["run_judged"], len(provider.calls)) == (1, 9)
    assert "stored as new@1" in again.stderr


def test_a_truth_file_buys_both_sides_labels(cli, folder):
    line = f"compare --truth exact.run {SIDES} --judge-missing --beir . --json"
    assert cli(line).json["semantic_recall"]["mean"] == -0.25


@pytest.fixture
def job(cli, folder, served):
    """Runs the manual's step for a commit. Each query has the hits in `found`, as digits."""
    manual = (Path(__file__).parents[2] / "docs/gate.md").read_text()
    workflow = yaml.safe_load(manual.partition("```yaml")[2].partition("```")[0])
    steps = workflow["jobs"]["search-quality"]["steps"]

    def run(commit, parent=None, code=0, found=None, texts=None, options="--format markdown"):
        found = found or {"q0": "20", "q1": "43", "q2": "0"}
        given = {q: f"question {q}" for q in found} | {f"p{n}": p for n, p in enumerate(PASSAGES)}
        for name, start in ("queries", "q"), ("corpus", "p"):
            own = [(i, t) for i, t in (given | (texts or {})).items() if i[0] == start and t]
            lines = (json.dumps({"_id": i, "text": text}) for i, text in own)
            (folder / f"{name}.jsonl").write_text("\n".join(lines))
        hits = [(q, d, rank) for q, digits in found.items() for rank, d in enumerate(digits)]
        (folder / "new.run").write_text(
            "".join(f"{q} Q0 p{d} {r + 1} {9 - r} x\n" for q, d, r in hits)
        )
        event = "pull_request" if parent else "push"
        (script,) = (step["run"] for step in steps if f"'{event}'" in step.get("if", ""))
        script = script.replace("$(git rev-parse HEAD^)", str(parent))
        script = script.replace("$(git rev-parse HEAD)", commit).replace("\\\n", "")
        command = script.removeprefix("semrecall").partition(">>")[0].strip()
        result = cli(command.replace("--format markdown", options), code)
        return result.json or result.stdout + result.stderr

    return run


def change(result):
    found = result["measures"]["nDCG@10"]
    return result["queries"], pytest.approx(found["mean"], abs=1e-4)


def test_the_manuals_workflow_is_right_when_pull_requests_change_the_queries(job, cli, provider):
    assert "Store that run first" in job("pr", "m1", 2)
    first = job("m1")
    assert "hits judged: 100%" in first
    assert "stored as m1@1" in first
    worse = {"q0": "12", "q1": "43", "q2": "0"}
    printed = job("pr", "m1", 3, worse)
    assert printed.startswith("Gate: **worse**")
    assert "| q0 | question q0 |" in printed

    added = {"q0": "20", "q1": "43", "q2": "0", "q3": "4"}
    for _ in "ab":
        result = job("pr", "m1", found=added, options="--json")
        assert change(result) == (3, 0)
        assert "that only the run has, which are left out: 1 ('q3')" in str(result["notes"])
        assert "score 0" not in str(result["notes"])
        calls = len(provider.calls)
        assert job("m1").partition("\n\n")[0].splitlines()[:4] == first.splitlines()[:4]
    assert len(provider.calls) == calls
    assert change(job("pr", "m1", found={"q0": "20"}, options="--json")) == (1, 0)
    reworded = job("pr", "m1", found=worse, texts={"q0": "another"}, options="--json")
    assert change(reworded) == (2, 0)
    assert len(provider.calls) == calls + 2
    # A query for which the search breaks is not one that was removed.
    job("pr", "m1", 3, {"q0": "20", "q1": "43"}, {"q2": "question q2"})

    job("m2", found=added, texts={"q0": "another"})
    assert "stored as m1@1" in job("m1")
    assert change(job("pr", "m2", found=added, texts={"q0": "another"}, options="--json")) == (4, 0)
    old, new = (
        run["measures"]["nDCG@10"] for run in cli("history --dataset search --json").json["runs"]
    )
    assert (old["queries"], new["queries"], old["bounds"][0]) == (3, 4, old["bounds"][1])
    assert f"{old['mean']:.4f}" in first


def test_the_manuals_workflow_is_right_when_pull_requests_edit_documents(job):
    first = job("m1")
    assert change(job("pr", "m1", texts={"p4": "mended, grade=3"}, options="--json")) == (3, 0)
    for _ in "ab":
        ruined = job("pr", "m1", 3, texts={"p4": "ruined, grade=0"}, options="--json")
        assert change(ruined) == (3, -1 / 3)
    assert "such as document 'p4'" in str(ruined["notes"])
    again = job("m1")
    assert (again.splitlines()[:4], "stored as m1@1" in again) == (first.splitlines()[:4], True)
    deleted = job("pr", "m1", 0, {"q0": "20", "q1": "45", "q2": "0"}, {"p3": None}, "--json")
    assert change(deleted) == (3, 0)
    job("m2", texts={"p4": "ruined, grade=0"})
    assert change(job("pr", "m2", options="--json")) == (3, 1 / 3)


def test_a_run_that_fails_does_not_take_the_baselines_place(cli, folder, served):
    cli("judge exact.run --beir . --dataset d --score-kind similarity --no-judges")
    (folder / "nightly").mkdir()
    cli("metrics --dataset d --run exact.run --save-as nightly")
    line = "compare --dataset d --baseline nightly --run found.run --save-as nightly"
    for _ in "ab":
        assert "is not stored" in cli(f"{line} --max-drop recall=0.1", 3).stderr
    assert "stored as nightly@2" in cli(f"{line} --max-drop recall=0.6").stderr
    found = cli("compare --dataset d --baseline nightly@-1 --run nightly --json").json
    assert found["recall"]["mean"] == -0.5
    history = cli("history --dataset d --measure recall tolerant_recall --measure recall --json")
    assert history.json["measures"] == ["recall", "tolerant_recall"]


def test_an_undecided_comparison_shows_bounds_alone_and_why(cli, folder, provider, served):
    options = f"{PRECISION} --judge-missing --beir . --dataset pool"
    cli(f"evaluate --run exact.run {options}")
    provider.respond = lambda call: Reply.error(401, "Incorrect API key")
    line = f"compare {SIDES} {options}"
    found = cli(f"{line} --json", 6).json["measures"]["P(rel=2)@3"]
    assert [found[key] for key in ("mean", "std", "ci95", "p")] == [None] * 4
    assert (found["outcome"], found["bounds"]) == ("undecided", pytest.approx([-1 / 6, 1 / 3]))
    shown = cli(f"{line} --max-drop 0.01 --format markdown", 6)
    gate, verdict, *_ = shown.stdout.split("\n\n")
    assert "undecided" in gate
    assert "The judging is paused (bad_key)" in verdict
    assert "| 0.333 to 0.833 | – | -0.1667 to +0.3333 | – | – |" in shown.stdout
    assert "Bought 0 labels ($0.00); 6 cached; 3 still missing." in shown.stdout.replace("\\", "")
    assert "The batch is paused (bad_key)" in shown.stderr
    listed = cli("batches").stdout
    assert "paused (bad_key)" in listed.splitlines()[2]
    assert listed.count("done") == 1


def test_a_pause_at_the_cap_says_what_the_rest_costs(cli, served):
    line = "judge exact.run --beir . --dataset d"
    cost = cli(f"{line} --depth 1 --json").json["cost_usd"] / 2
    batch = cli(f"{line} --max-cost-usd 0 --json", 6).json
    cap = cost
    while not batch["labels"]["judged"]:
        cap += cost
        batch = (paused := cli(f"resume {batch['id']} --max-cost-usd {cap} --json", 6)).json
    pending = batch["labels"]["pending"]
    assert f"should cost {dollars(pending * cost)}, or {dollars(4 * cost)} in all" in paused.stderr
    assert "paused (cost_cap)" in paused.stderr
    assert "Later rounds" not in paused.stderr

    line = "metrics --dataset d --run found.run --judge-missing --json --max-cost-usd"
    while "should cost" not in (paused := cli(f"{line} {cap}", 6)).stderr:
        cap += cost
    assert "Later rounds may cost" in paused.stderr


def test_a_cap_that_cannot_hold_stores_nothing_and_allows_a_dry_run(cli, folder, provider, serve):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url))
    server = f"--url {serve()}"
    for command in (
        f"compare {SIDES} --judge-missing --dataset pool",
        "metrics --truth exact.run --run found.run --judge-missing",
        "judge exact.run",
    ):
        line = f"{command} --beir . --max-cost-usd 5 {server}"
        assert "A real run would be refused" in cli(f"{line} --dry-run").stdout
        assert "price of judge 'a' is unknown" in cli(line, 2).stderr
        assert cli(f"datasets --json {server}").json["items"] == []
    cli(f"judge exact.run --beir . --dataset d --score-kind similarity --on-demand {server}")
    line = f"compare --dataset d {SIDES} {PRECISION} --judge-missing {server}"
    assert "is unknown" in cli(f"{line} --beir . --max-cost-usd 5", 2).stderr
    assert "lacks its text" in cli(line, 2).stderr
    assert provider.calls == []
