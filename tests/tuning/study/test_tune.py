"""The study on a back end without vectors, and the command on FAISS."""

import json
import re
import shlex
from zlib import crc32

import numpy as np
import pytest
from typer.testing import CliRunner

import semrecall
from semrecall.cli import app
from semrecall.client.display import Display
from semrecall.tuning.indexes import libraries
from semrecall.tuning.indexes.base import RankedArrays, Searched, Truth
from semrecall.tuning.indexes.faiss import Faiss
from semrecall.tuning.study.tune import Plan, run_study
from tests.client.common import folder, offline_folder, serve  # noqa: F401
from tests.harness import PRICED, judge_table
from tests.loopback import Reply
from tests.tuning import made_up

TUNE = "tune shop --k 20 --target 0.9 --draws 12"
PLAIN = "tune shop --k 20 --target 0.9 --draws 0"
SMALL = "tune shop --k 5 --target 0.9 --draws 0 --max-queries 8"
QRELS = "--labels nist.qrels --relevant-from 2"


class OneKnob:
    """Finds as many of the 100 neighbors as its knob says, up to a ceiling."""

    name, language, fingerprint, notes = "dial", "SQL", None, ()

    def __init__(self, queries=60, ceiling=100):
        ids = np.tile(np.arange(100), (queries, 1))
        names = [f"q{row}" for row in range(queries)]
        self.truth = Truth("t", names, RankedArrays(ids, 1 - ids / 200), "similarity", str, None)
        self.ceiling, self.searched = ceiling, []

    def family(self, choose):
        return {}

    def first_families(self):
        return []

    def knob(self, family):
        return "depth", range(1, 1001)

    def search(self, params):
        self.searched.append(params["depth"])
        top = self.truth.top
        kept = top.ids < min(params["depth"], self.ceiling)
        return Searched(RankedArrays(np.where(kept, top.ids, -1), top.scores), 10 * params["depth"])

    def latency_ms(self, params):
        return 1.0

    def code(self, params):
        return f"SET depth = {params['depth']};"


def study(backend, target):
    return run_study(backend, Plan(target), None, Display(False))[0]


@pytest.fixture
def grades(offline_folder):  # noqa: F811
    return made_up.write_folder(offline_folder / "shop")


@pytest.fixture
def cli(grades):
    def run(line, code=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    return run


@pytest.fixture
def judge(provider, grades, folder):  # noqa: F811
    provider.respond = lambda call: Reply.grade(
        grades.get((call.query.strip(), call.passage.strip()), 0)
    )
    return provider


def without_latency(pick):
    return {name: value for name, value in pick.items() if name not in ("latency_ms", "run")}


@pytest.mark.parametrize("target", [0.01, 0.37, 0.93, 1])
def test_one_knob_is_bisected_to_the_smallest_step_that_passes(target):
    result = study(backend := OneKnob(), target)
    assert result.best.recall.params == {"depth": round(100 * target)}
    assert result.best.recall.held_out.recall == pytest.approx(target)
    assert len(set(backend.searched)) == len(backend.searched) < 20
    assert result.savings.at_equal_quality.tolerant_recall.saving == 0
    assert result.savings.at_equal_quality.tolerant_recall.held_out_difference_ci95 == (0, 0)
    assert repr(result).endswith(f"SET depth = {round(100 * target)};")


def test_a_study_aims_at_the_weighted_mean():
    class EasyHead(OneKnob):
        def search(self, params):
            found = super().search(params)
            found.hits.ids[:30] = self.truth.top.ids[:30]
            return found

    weights = {f"q{row}": 9 if row < 30 else 1 for row in range(60)}
    result = run_study(EasyHead(), Plan(0.9, weights=weights), None, Display(False))[0]
    depth = result.best.recall.params["depth"]
    assert result.best.recall.in_sample.recall == pytest.approx(0.9 + 0.1 * depth / 100)
    assert depth < 50 < study(EasyHead(), 0.9).best.recall.params["depth"]


def test_a_target_out_of_reach_is_said_and_claims_no_saving():
    result = study(OneKnob(ceiling=40), 0.9)
    assert (result.best.recall.reached, result.best.recall.in_sample.recall) == (False, 0.4)
    assert result.savings.at_same_number.tolerant_recall.saving is None
    assert "90% recall is out of reach" in repr(result)
    assert "fewer than 100 rows: 60" in repr(result)
    assert "SET" not in repr(result)


def test_too_few_queries_are_said_and_have_no_held_out_figure():
    result = study(OneKnob(queries=3), 0.98)
    assert result.too_few_queries.recall
    assert list(result.best.recall.held_out) == [None] * 3
    assert "Too few queries: 3 for recall" in repr(result)


def test_with_qrels_the_picks_are_stored_and_the_dataset_gives_the_same_figures(cli, folder):  # noqa: F811
    result = cli(f"{TUNE} {QRELS} --json")
    best, name = result["best"], result["dataset"]
    assert f" /datasets/{name}?target=0.9," in result["notes"][-1]
    saved = 1 - best["semantic_recall"]["bytes_read"] / best["recall"]["bytes_read"]
    assert result["savings"]["at_same_number"]["semantic_recall"]["saving"] == saved > 0
    assert result["queries"] == {"recall": 40, "semantic_recall": 39, "tolerant_recall": 40}
    with semrecall.Client() as client:
        assert {run.name for run in client.runs(name)} == {s["run"] for s in result["frontier"]}
        for metric, pick in best.items():
            stored = client.metrics(name, pick["run"]).to_dict()
            assert {m: stored[m]["mean"] for m in best} == pytest.approx(pick["in_sample"])
            assert pick["in_sample"][metric] >= 0.9
            assert pick["latency_ms"] > 0
        assert "against <bdi>bytes_read" in client.report(name)
    again = cli(f"pick --dataset {name} --target 0.9 --json")
    assert again["savings"]["at_same_number"]["semantic_recall"]["saving"] == saved
    picked = again["best"]
    for metric, pick in best.items():
        assert picked[metric]["run"] == pick["run"]
        assert picked[metric]["in_sample"] == pytest.approx(pick["in_sample"])
    again = cli(f"{TUNE} --dataset {name} --json")["best"]
    assert [*map(without_latency, again.values())] == [*map(without_latency, best.values())]
    assert "give that number as --k" in cli(f"tune shop --dataset {name} --k 30", 2)


def test_a_study_replaces_the_runs_of_its_like_and_no_others(cli, folder):  # noqa: F811
    cli("truth shop --k 5 --dataset d")
    line = "tune shop --dataset d --target 0.9 --draws 0 --json"
    others = [cli(f"{line} {more}") for more in ("--k 5 --index faiss-ivf", "--k 3")]
    with semrecall.Client() as client:
        for name in ("faiss-k5-0.9-semantic", "faiss-k5-0.9-mine"):
            client.save_run("d", name, {"q0": ["d0"]}, params={"index": "old"})
        studies = [*others, cli(f"{line} --k 5")]
        stored = {run.name: run.params for run in client.runs("d")}
    assert stored.pop("faiss-k5-0.9-mine")
    expected = [(s["run"], s["params"]) for result in studies for s in result["frontier"]]
    assert sorted(stored.items()) == sorted(expected, key=lambda pair: pair[0])


def test_the_printed_code_gives_the_printed_recall(cli, grades):
    printed = cli(f"{TUNE} {QRELS} --no-store")
    variables = {name: np.load(f"shop/{name}.npy") for name in ("corpus", "queries")}
    exec(printed.partition("For 90% Semantic Recall, in Python:")[2], variables)
    exact = np.argsort(-variables["queries"] @ variables["corpus"].T, axis=1)[:, :20]
    recall = semrecall.metrics(exact, variables["rows"]).recall.mean
    assert re.search(rf"^Semantic .* {recall:.3f} +\S+ +\S+$", printed, re.MULTILINE)


def test_vectors_alone_are_tuned_for_tolerant_recall(cli, folder):  # noqa: F811
    made_up.write_folder(folder / "bare", texts=False)
    result = cli("tune bare --k 20 --target 0.9 --draws 6 --max-queries 35 --json")
    assert result["best"]["semantic_recall"] is None
    assert result["best"]["tolerant_recall"]["held_out"]["semantic_recall"] is None
    assert result["best"]["tolerant_recall"]["bytes_read"] <= result["best"]["recall"]["bytes_read"]
    assert "35 of the 40 queries" in " ".join(result["notes"])
    assert "text" in cli("tune bare --judge-missing", 2)


def test_k_beyond_a_tiny_corpus_is_cut(cli, offline_folder):  # noqa: F811
    made_up.write_folder(offline_folder / "tiny", size=5, queries=6, texts=False)
    result = cli("tune tiny --draws 6 --no-store --json")
    assert (result["k"], result["best"]["recall"]["held_out"]["recall"]) == (5, 1)


def test_after_ctrl_c_no_trial_is_searched_twice(cli, monkeypatch, offline_folder):  # noqa: F811
    line, searched, search = f"{TUNE} {QRELS} --no-store", [], Faiss.search
    whole = cli(f"{line} --json")

    def interrupted_once(self, params):
        searched.append(params)
        if len(searched) == 30:
            raise KeyboardInterrupt
        return search(self, params)

    monkeypatch.setattr(Faiss, "search", interrupted_once)
    assert "Run the same command" in cli(line, 130)
    resumed = cli(f"{line} --json")
    assert len(searched) == whole["trials"] + 1
    assert [*map(without_latency, resumed["frontier"])] == [
        *map(without_latency, whole["frontier"])
    ]
    assert not [*(offline_folder / "data/studies").iterdir()]


def test_labels_on_demand_give_the_true_semantic_recall_for_part_of_the_calls(cli, judge, grades):
    answer, refused = judge.respond, []

    def refuse_once(call):
        """The only semantic neighbor of q3. The next round makes up for it."""
        if refused or call.query.strip() != "text q3" or answer(call) != Reply.grade(2):
            return answer(call)
        refused.append(call)
        return Reply.refusal()

    judge.respond = refuse_once
    result = cli(f"{PLAIN} --judge-missing --precision 0 --json")
    pick = result["best"]["semantic_recall"]
    variables = {name: np.load(f"shop/{name}.npy") for name in ("corpus", "queries")}
    exec(pick["code"], variables)
    exact = np.argsort(-variables["queries"] @ variables["corpus"].T, axis=1)[:, :20]
    relevant = np.array(
        [
            [grades.get((f"text q{q}", f"text d{d}")) == 2 for d in top]
            for q, top in enumerate(exact)
        ]
    )
    true = semrecall.metrics(exact, variables["rows"], relevant).semantic_recall.mean
    assert pick["in_sample"]["semantic_recall"] == pytest.approx(true)
    assert pick["bytes_read"] < result["best"]["recall"]["bytes_read"]
    assert all(found["held_out"]["semantic_recall"] for found in result["best"].values())
    picked = cli(f"pick --dataset {result['dataset']} --target 0.9 --json")["best"]
    assert picked["semantic_recall"]["run"] == pick["run"]
    assert refused
    assert len(judge.calls) < 0.9 * exact.size


def test_a_study_buys_its_sample_once_and_the_picks_interval_holds(cli, judge):
    judge.respond = lambda call: Reply.grade(3 * (crc32(call.passage.encode()) % 3 > 0))
    command = f"{PLAIN} --judge-missing --precision 0.03 --json"

    result = cli(command)
    calls, pick = len(judge.calls), result["best"]["semantic_recall"]
    again = cli(command)["best"]["semantic_recall"]

    assert (len(judge.calls), without_latency(again)) == (calls, without_latency(pick))
    assert calls < 0.7 * 40 * 20
    low, high = pick["sampling_ci95"]
    assert 0.9 < low < pick["in_sample"]["semantic_recall"] < high
    with semrecall.Client() as client:
        stored = client.pick(result["dataset"], target=0.9).best["semantic_recall"]
        exact = client.metrics(result["dataset"], pick["run"], judge_missing=True)
    assert low < exact.semantic_recall.mean < high
    assert stored.run == pick["run"]
    assert stored.in_sample == pytest.approx(pick["in_sample"])


def test_bought_labels_give_the_weighted_semantic_recall(cli, judge, folder):  # noqa: F811
    weights = {f"q{row}": 1 + 9 * (row % 2) for row in range(40)}
    (folder / "w.csv").write_text(
        "\n".join(["id,weight", *(f"{q},{w}" for q, w in weights.items())])
    )
    judge.respond = lambda call: Reply.grade(3 * (crc32(call.passage.encode()) % 3 > 0))
    line = "tune shop --k 5 --target 0.8 --draws 0 --judge-missing --precision 0.03 --weights w.csv"
    printed = CliRunner().invoke(app, [*line.split(), "--max-queries", "16", "--json"])
    result = json.loads(printed.stdout)
    pick, name = result["best"]["semantic_recall"], result["dataset"]
    with semrecall.Client() as client:
        stored = client.pick(name, target=0.8).best["semantic_recall"]
        exact = client.metrics(name, pick["run"], judge_missing=True, weights=weights)
        assert len(client.batches()) > 2
        unweighted = client.metrics(name, pick["run"], weights={})
    assert (stored.run, stored.in_sample) == (pick["run"], pytest.approx(pick["in_sample"]))
    assert pick["in_sample"]["recall"] == pytest.approx(exact.recall.mean)
    assert exact.recall.mean != pytest.approx(unweighted.recall.mean)
    low, high = pick["sampling_ci95"] or [pick["in_sample"]["semantic_recall"]] * 2
    assert low - 1e-9 <= exact.semantic_recall.mean <= high + 1e-9
    assert printed.stderr.count("Panel: ") == 1


def test_the_cap_covers_all_rounds_and_leaves_semantic_recall_unknown(cli, judge):
    line = "tune shop --k 10 --target 0.9 --draws 0 --max-queries 20 --judge-missing --json"
    result = cli(f"{line} --max-cost-usd 0.01", 6)
    assert result["best"]["recall"]["in_sample"]["semantic_recall"] is None
    assert result["savings"]["at_same_number"]["semantic_recall"]["saving"] is None
    with semrecall.Client() as client:
        assert 0 < sum(batch.cost_usd for batch in client.batches()) <= 0.01
    assert cli(f"{line} --precision 0")["best"]["semantic_recall"]["reached"]
    pairs = [(call.query, call.passage) for call in judge.calls]
    assert len(set(pairs)) == len(pairs)


def test_a_pause_names_its_cause_and_the_way_on(cli, judge):
    answer, judge.respond = judge.respond, lambda call: Reply.error(401)
    printed = cli(f"{SMALL} --judge-missing", 6)
    assert "401" in printed
    judge.respond = answer
    cli(re.search(r"To go on: semrecall (.*)", printed)[1])
    assert "For 90% Semantic Recall" in cli(f"{SMALL} --judge-missing")


def test_a_cancelled_batch_is_not_followed_by_another(cli, judge, serve):  # noqa: F811
    url, answer = serve(), judge.respond
    with semrecall.Client(url) as client:

        def cancel_the_second(call):
            if len(batches := client.batches()) == 3:
                client.cancel(batches[0])
            return answer(call)

        judge.respond = cancel_the_second
        cli(f"{PLAIN} --max-queries 12 --judge-missing --url {url}", 6)
        assert [batch.status for batch in client.batches()] == ["cancelled", "done", "done"]


def test_a_studys_own_dataset_follows_the_configuration(cli, judge, folder):  # noqa: F811
    cli(f"{SMALL} --judge-missing")
    before = len(judge.calls)
    (folder / "semrecall.toml").write_text(judge_table("a", judge.url, PRICED, model="better"))
    cli(f"{SMALL} --judge-missing")
    assert {call.model for call in judge.calls[before:]} == {"better"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target 95", "a fraction up to 1"),
        ("--index annoy", "faiss-hnsw or scann"),
        ("--labels nist.qrels", "--relevant-from"),
        ("--labels nist.qrels --judge-missing", "labels come from"),
        ("--labels one.qrels", "cover only query 'q3' of the 40"),
        ("--precision 0.01", "goes only with --judge-missing"),
        ("--max-cost-usd 3", "goes only with --judge-missing"),
    ],
)
def test_bad_input_names_its_cause(cli, offline_folder, options, cause):  # noqa: F811
    (offline_folder / "one.qrels").write_text("q3 0 d1 1")
    assert cause in cli(f"tune shop --no-store {options}", 2)


def test_without_the_extra_it_says_what_to_install(cli, monkeypatch):
    monkeypatch.setattr(libraries, "find_spec", lambda name: None)
    assert "pip install 'semrecall[tune]'" in cli("tune shop", 1)


def test_no_pick_for_semantic_recall_unless_enough_queries_have_a_neighbor(cli, offline_folder):  # noqa: F811
    qrels = offline_folder / "nist.qrels"
    lines = qrels.read_text().splitlines()
    qrels.write_text("\n".join(x if int(x.split()[0][1:]) < 5 else f"{x[:-1]}0" for x in lines))
    line = f"tune shop --k 5 --target 0.9 --draws 0 --no-store {QRELS} --json"
    found = cli(line)
    assert found["best"]["semantic_recall"] is found["equal_quality"]["semantic_recall"] is None
    assert "only 4 of the 40 queries" in found["reasons"]["semantic_recall"]
    assert cli(f"{line} --min-share 0.1")["best"]["semantic_recall"]["reached"]
