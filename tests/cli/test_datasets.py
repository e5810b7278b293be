"""A dataset gives the figures that files give, and its errors give advice that works."""

import pytest

import semrecall
from tests.cli.conftest import trec_run
from tests.client.common import EXACT, FOUND, PASSAGES, QUESTIONS
from tests.harness import PRICED, judge_table
from tests.loopback import Reply, marked_grade

STORE = "judge exact.run --ids-only --dataset d"
DISTANCES = "--score-kind cosine_distance"


@pytest.fixture(autouse=True)
def chroma(folder):
    (folder / "chroma.run").write_text(trec_run(1 - FOUND[0], FOUND[1]))


@pytest.mark.parametrize("kind", ["human", "model"])
def test_a_source_has_all_its_labels_and_the_panel_counts_those_left_out(cli, folder, kind):
    lines = ["q0 0 p0 1", "q0 0 p6 1", "q0 0 p7 1", "q1 0 p4 0", "q9 0 p1 1"]
    (folder / "team.qrels").write_text("\n".join(lines))
    cli("judge exact.run --beir . --dataset d --no-judges")
    cli(f"import team.qrels --dataset d --source team --kind {kind}")
    score = "evaluate --run found.run --per-query --json"
    stored, file = (
        cli(f"{score} {x}").json for x in ("--dataset d --source team", "--qrels team.qrels")
    )
    assert (file | {"notes": None}).items() < (stored | {"notes": None}).items()
    assert sorted(cli("export --dataset d --source team").stdout.splitlines()) == lines

    assert "3 imported labels are left out" in cli(f"{score} --dataset d").json["notes"][-1]
    assert "3 imported labels are left out" in cli("export --dataset d").stderr
    assert "are not candidates: 3." in cli("agreement --dataset d").stdout
    by_text = cli("export - --dataset d --source team --format quepid")
    assert ("p7" in by_text.stdout, "1 imported labels are left" in by_text.stderr) == (True, True)

    (folder / "queries.jsonl").write_text(
        '{"_id":"q0","text":"new"}\n{"_id":"q1","text":"question 1"}'
    )
    cli("judge exact.run --beir . --dataset d --no-judges")
    assert cli("export --dataset d --source team").stdout.splitlines() == lines[3:]


def test_a_wrong_import_can_be_corrected_or_taken_back(cli, folder):
    def mean():
        return cli("metrics --dataset d --run found.run --json").json["semantic_recall"]["mean"]

    cli("judge exact.run --beir . --dataset d")
    judged = mean()
    (folder / "h.qrels").write_text("\n".join(f"q{q} 0 p{p} 1" for q in (0, 1) for p in range(8)))
    add = "import h.qrels --dataset d --kind human --relevant-from"
    assert "earlier ones" not in cli(f"{add} 2").stderr
    assert mean() is None
    assert (
        "the earlier ones too, now count as relevant from 1, not from 2" in cli(f"{add} 1").stderr
    )
    assert mean() not in (None, judged)

    assert "it has h." in cli("delete d --source a", 2).stderr
    assert cli("delete d --source h --json").json["sources"] == {}
    assert mean() == judged


def test_evaluate_scores_a_stored_run_against_its_own_revision(cli):
    cli("judge exact.run --beir . --dataset d")
    cli("metrics --dataset d --run found.run --save-as ivf")
    score = "evaluate --dataset d --json --run"
    before = cli(f"{score} ivf").json
    cli("judge found.run --beir . --dataset d")
    assert cli(f"{score} ivf").json == before == cli(f"{score} found.run --revision 1").json
    assert cli(f"{score} ivf --revision 2").json == cli(f"{score} found.run").json != before


def test_a_dataset_without_a_kind_is_named_when_its_scores_do_not_fit_the_runs(cli):
    cli(STORE)
    refused = cli(score := f"metrics --dataset d --run chroma.run {DISTANCES}", 2).stderr
    assert "its own scores are not" in refused
    assert "`semrecall change NAME --score-kind`" in refused
    cli("change d --score-kind similarity")
    cli(score)


def test_a_stated_kind_applies_to_a_run_that_was_stored_without_one(cli):
    cli("judge exact.run --beir . --dataset d")
    hits = {
        f"q{row}": [
            (f"p{doc}", round(1 - float(score), 2)) for score, doc in zip(*found, strict=True)
        ]
        for row, found in enumerate(zip(*FOUND, strict=True))
    }
    with semrecall.Client() as client:
        client.save_run("d", "old", hits)
    measures = cli("evaluate --dataset d --run found.run --json").json
    assert cli(evaluate := f"evaluate --dataset d --run old {DISTANCES} --json").json == measures
    cli("change d --score-kind similarity")
    assert cli(evaluate).json == measures
    score = "metrics --dataset d --tolerance 0.3 --json --run"
    assert "--score-kind" in cli(f"{score} old", 2).stderr
    expected = cli(f"{score} chroma.run {DISTANCES}").json
    assert cli(f"{score} old {DISTANCES} --save-as old").json == expected
    assert cli(f"{score} old").json["tolerant_recall"] == expected["tolerant_recall"]


def test_candidates_of_another_kind_get_only_advice_that_works(cli, provider):
    cli("judge found.run --beir . --dataset d --score-kind similarity")
    refused = cli(f"judge chroma.run --beir . --dataset d {DISTANCES}", 1).stderr
    assert refused.endswith("Use another dataset; labels already bought are shared\n")
    assert (
        cli(f"judge chroma.run --beir . --dataset e {DISTANCES} --json").json["labels"]["cached"]
        == 6
    )


def test_ids_alone_keep_their_queries_tags(cli, folder):
    (folder / "queries.jsonl").write_text('{"_id": "q0", "text": "a", "tags": {"topic": "tax"}}')
    cli(f"{STORE} --queries queries.jsonl")
    groups = cli("metrics --dataset d --run found.run --group-by topic --json").json["by_tag"]
    assert [group["tag"] for group in groups] == ["tax", None]


def test_judge_refuses_a_stored_run_and_says_when_it_replaces_the_truth(cli):
    first = "judge exact.run --beir . --dataset d"
    assert "replaces" not in cli(first).stderr + cli(first).stderr
    cli("metrics --dataset d --run found.run --save-as ivf")
    for options in "--beir .", "--ids-only", "--beir . --dry-run":
        refused = cli(f"judge ivf --dataset d {options}", 2).stderr
        assert "is a stored run of dataset" in refused
    assert "no such file" in cli("judge ivy --dataset d --beir .", 2).stderr.lower()
    with semrecall.Client() as client, pytest.raises(semrecall.InvalidInputError, match="stored"):
        client.judge(client.run("d", "ivf"), "queries.jsonl", "corpus.jsonl", dataset="d")
    assert cli("metrics --dataset d --run ivf --judge-missing --json").json["revision"] == 1

    said = "replaces the candidates of 2 of the queries"
    assert said in cli("judge found.run --beir . --dataset d --dry-run").stdout
    assert said in cli("judge found.run --beir . --dataset d").stderr
    assert said in cli(STORE).stderr
    with semrecall.Client() as client:
        client.judge(EXACT, QUESTIONS, PASSAGES, dataset="e")
        with pytest.warns(UserWarning, match=said):
            client.judge(FOUND, QUESTIONS, PASSAGES, dataset="e")


def test_the_advice_on_refused_pairs_is_shown_everywhere_and_settles_them(cli, provider, folder):
    provider.respond = lambda call: (
        Reply.refusal() if "grade=2" in call.passage else marked_grade(call)
    )
    judged = cli(judge := "judge exact.run --beir . --dataset d", 5)
    (batch,) = cli("batches --json").json["items"]
    score = "metrics --dataset d --run found.run"
    for shown in judged, cli(f"batches {batch['id']}"), cli(score):
        assert shown.output.count("`semrecall change NAME --panel`") == 1
    with semrecall.Client() as client:
        assert "`Client.change_dataset(panel=...)`" in str(client.batch(batch["id"]))
    assert "failed" not in cli(f"{score} --k 2").stdout

    provider.respond = marked_grade
    (folder / "semrecall.toml").write_text(judge_table("b", provider.url, PRICED))
    cli("change d --panel b")
    cli(judge)
    assert cli(f"{score} --json").json["semantic_recall"]["mean"] == 0.75


def test_the_client_logs_why_a_batch_paused_and_a_command_says_it_once(cli, caplog):
    paused = cli("judge exact.run --beir . --dataset d --max-cost-usd 0", 6)
    assert " ".join(paused.output.split()).count("a higher --max-cost-usd") == 1
    assert "is paused" not in caplog.text
    with semrecall.Client() as client:
        batch = client.judge(EXACT, QUESTIONS, PASSAGES, max_cost_usd=0)
    assert f"is paused. {batch.reason}" in caplog.text


def test_a_command_speaks_only_of_the_keys_that_it_needs(cli, folder, provider, caplog):
    with (folder / "semrecall.toml").open("a") as toml:
        toml.write(judge_table("b", provider.url, PRICED, 'api_key_env = "UNSET_KEY_OF_B"'))
    line = "judge exact.run --beir . --judge"
    assert "UNSET_KEY_OF_B" not in cli(f"{line} a").output + caplog.text
    assert "UNSET_KEY_OF_B" in cli(f"{line} b", 6).output
