"""The commands that use the service, in-process and on a server."""

import re
import signal
import subprocess
from uuid import UUID

import httpx
import pytest

import semrecall
from semrecall import formats
from semrecall.formats.label_writing import WRITERS
from tests.harness import PRICED, eventually, judge_table
from tests.loopback import Reply, marked_grade
from tests.processes import SEMRECALL

JUDGE = "judge exact.run --beir . --dataset d --score-kind similarity"
pytestmark = pytest.mark.usefixtures("folder")


def hint(result):
    """The command that a result's last line suggests."""
    return re.search(r": +semrecall (.*)\n$", result.stderr)[1]


def test_run_and_beir_folder_give_the_figure_that_http_gives(cli, provider, serve):
    assert cli(f"{JUDGE} --dry-run --json").json["calls"] == 6
    assert (cli("datasets --json").json["items"], provider.calls) == ([], [])
    done = cli(f"{JUDGE} --json")
    assert done.stderr.startswith("Panel: a\nEstimate: 6 calls, $0.")
    assert done.json["labels"]["judged"] == 6

    printed = cli("metrics --dataset d --run found.run --save-as ivf --param nprobe=4 --json").json
    url = serve(worker=False)
    reply = httpx.post(f"{url}/v1/datasets/d/metrics", json={"run": "ivf"}, trust_env=False)
    assert printed == reply.json()
    assert printed["semantic_recall"]["mean"] == 0.75
    assert cli(f"datasets d --runs --json --url {url}").json["items"][0]["params"] == {"nprobe": 4}
    cli(f"compare --dataset d --baseline exact.run --run ivf --max-drop 0.1 --url {url}", 3)
    assert "'other'" in cli(f"metrics --dataset other --run ivf --url {url}", 2).stderr


def test_a_stored_run_serves_wherever_its_file_does(cli):
    cli(JUDGE)
    cli("metrics --dataset d --run found.run --save-as ivf")
    cli("metrics --dataset d --run ivf --save-as copy")
    for line in (
        "metrics --dataset d --run RUN --json",
        "evaluate --dataset d --run RUN --relevant-from 3 --per-query --json",
    ):
        assert cli(line.replace("RUN", "copy")).json == cli(line.replace("RUN", "found.run")).json
        assert "no such file" in cli(line.replace("RUN", "kopy"), 2).stderr.lower()


def test_advice_from_the_service_is_in_the_terms_of_each_interface(cli, serve):
    cli(JUDGE)
    cli(f"delete d --url {(url := serve(worker=False))}")
    reply = httpx.get(f"{url}/v1/datasets/d/agreement", trust_env=False).json()
    assert "`POST /v1/datasets/d/restore`" in reply["detail"]
    with semrecall.Client(url) as client, pytest.raises(semrecall.SemrecallError) as raised:
        client.agreement("d")
    assert ("`Client.restore_dataset`" in str(raised.value), raised.value.code) == (
        True,
        reply["code"],
    )
    assert "`semrecall delete NAME --undo`" in cli(f"agreement --dataset d --url {url}", 2).stderr


def test_a_pause_names_the_option_that_lifts_it(cli):
    assert "a higher --max-cost-usd" in " ".join(cli(f"{JUDGE} --max-cost-usd 0", 6).stdout.split())


def test_dangling_ids_are_listed_before_anything_is_bought(cli, provider, folder):
    with (folder / "exact.run").open("a") as run:
        run.write("q0 Q0 ghost 4 0.1 tag\nq9 Q0 p0 1 0.9 tag\n")
    refused = cli(JUDGE, 2).stderr
    assert ("ids: ghost" in refused, "ids: q9" in refused, provider.calls) == (True, True, [])
    assert "ghost" in cli(f"{JUDGE} --skip-dangling").stderr
    assert len(provider.calls) == 6


def test_a_mistyped_run_or_name_is_refused_before_anything_is_stored(cli):
    buy = "--beir . --judge-missing"
    assert "No such file" in cli(f"metrics --truth exact.run --run fond.run {buy}", 2).stderr
    assert "no slash" in cli(f"metrics --dataset d --run found.run --save-as a/b {buy}", 2).stderr
    assert cli("datasets --json").json["items"] == []


def test_runs_pool_to_a_depth_and_make_qrels(cli):
    cli("judge exact.run found.run --depth 2 --beir . --dataset p")
    written = cli("export --dataset p")
    assert written.stdout == "q0 0 p0 3\nq0 0 p1 0\nq1 0 p4 3\nq1 0 p3 0\nq1 0 p6 0\n"
    assert "5 of them were made by models" in written.stderr
    measures = cli("evaluate --dataset p --run found.run --measure P@2 --json").json["measures"]
    assert measures == {"P@2": 0.5}


def test_paused_and_partial_batches_have_their_own_codes_and_say_how_to_go_on(cli, provider):
    paused = cli(f"{JUDGE} --max-cost-usd 0", 6)
    provider.respond = lambda call: (
        Reply.text("no grade") if "grade=2" in call.passage else marked_grade(call)
    )
    assert "same --config" in cli(f"{hint(paused).split(' --')[0]} --config /dev/null", 1).stderr
    partial = cli(hint(paused).replace("DOLLARS", "1"), 5)
    cli("metrics --dataset d --run found.run --fail-under 0.9", 4)
    assert "left out 1 undecided" in cli("export out.csv --dataset d").stderr
    provider.respond = marked_grade
    assert "done" in cli(hint(partial)).stdout
    assert len(provider.calls) == 8


def test_failed_labels_are_counted_by_cause_and_resume_is_offered_only_if_it_can_help(
    cli, provider
):
    provider.respond = lambda call: (
        Reply.refusal() if "grade=3" in call.passage else marked_grade(call)
    )
    done = cli(f"{JUDGE} --json", 5)
    (cause,) = done.json["failures"]
    assert (cause["error"], cause["labels"], cause["retry_helps"]) == ("refused", 2, False)
    assert "2 from a, refused: The model or a content filter declined" in done.stderr
    assert "resume" not in done.stderr


def test_a_batch_is_found_by_the_start_of_its_id_unless_another_starts_alike(
    cli, serve, monkeypatch
):
    ids = [UUID(f"abcdef0{n}-0000-4000-8000-000000000000") for n in (1, 2)]
    monkeypatch.setattr("semrecall.services.batches.submit.uuid4", iter(ids).__next__)
    monkeypatch.setenv("SEMRECALL_URL", url := serve(worker=False))
    for dataset in "de":
        cli(f"judge exact.run --beir . --dataset {dataset} --no-wait")
    assert "several batches start with abcdef0" in cli("cancel abcdef0", 2).stderr
    assert cli("cancel ABCDEF01 --json").json["id"] == str(ids[0])
    assert cli("batches abcdef02 --json").json["status"] == "queued"
    found = {
        start: httpx.get(f"{url}/v1/batches/{start}", trust_env=False).json()
        for start in ("abcdef02-00", "abcd", "abc", "ffff")
    }
    assert found.pop("abcdef02-00")["id"] == str(ids[1])
    assert [reply["code"] for reply in found.values()] == ["ambiguous_id", "not_found", "not_found"]


def test_batch_on_a_server_can_be_left_and_cancelled(cli, serve, monkeypatch):
    assert "needs a server" in cli(f"{JUDGE} --no-wait", 2).stderr
    monkeypatch.setenv("SEMRECALL_URL", serve(worker=False))
    assert "its owner configured" in cli(f"{JUDGE} --judge openai/x", 2).stderr
    left = cli(f"{JUDGE} --no-wait --judge a --json")
    assert cli(f"{hint(left)} --json").json["status"] == "cancelled"
    cli(f"batches {left.json['id']} --wait", 6)
    assert left.json["id"] in cli("batches --dataset d").stdout


def test_a_judge_that_joins_a_panel_is_not_announced_as_the_panel(cli, provider, folder):
    with (folder / "semrecall.toml").open("a") as config:
        config.write(judge_table("b", provider.url, PRICED))
    line = "judge exact.run --beir . --dataset d --judge"
    cli(f"{line} a --on-demand")
    said = cli(f"{line} b").stderr
    assert said.startswith("Panel: a, b\nThe panel of dataset 'd' keeps a beside b")
    assert "`semrecall change NAME --panel`" in said


def test_one_command_goes_from_a_truth_file_to_a_figure(cli, provider, folder):
    with (folder / "semrecall.toml").open("a") as config:
        config.write(judge_table("b", provider.url, PRICED))
    line = "metrics --truth exact.run --run found.run --beir . --judge-missing --judge openai/b"
    assert cli(f"{line} --dry-run --json").json["at_most"]["calls"] == 6
    assert (cli("datasets --json").json["items"], provider.calls) == ([], [])
    assert cli(f"{line} --max-cost-usd 0 --json", 6).json["semantic_recall"]["mean"] is None
    done = cli(f"{line} --fail-under 0.75 --json")
    assert "Panel: b\n" in done.stderr
    assert (done.json["semantic_recall"]["mean"], done.json["panel"]) == (0.75, ["b"])
    assert {call.model for call in provider.calls} == {"b"}
    line = f"metrics --dataset {done.json['dataset']} --run found.run --judge-missing --judge a"
    assert "asks the dataset's panel, which is b" in cli(line, 2).stderr


def test_labels_survive_export_and_import_in_every_format(cli, serve, monkeypatch):
    monkeypatch.setenv("SEMRECALL_URL", serve())
    cli(JUDGE)
    assert "--kind" in cli("import nist.qrels --dataset d --relevant-from 2", 2).stderr
    cli("import nist.qrels --dataset d --kind human --relevant-from 2")
    assert cli("agreement --dataset d --json").json["pairs"][0]["agreement"] == 1
    expected = formats.read_labels("nist.qrels").source().to_dict()
    for format in WRITERS:
        index = "--index i" * (format == "elasticsearch")
        cli(f"export {format}.out --dataset d --source nist --format {format} {index}")
        cli(f"import {format}.out --dataset d --source {format} --kind human --relevant-from 2")
        cli(f"export back.qrels --dataset d --source {format}")
        assert formats.read_labels("back.qrels").source().to_dict() == expected, format

    cli("export all.csv --dataset d --all-sources")
    cli("judge exact.run --ids-only --dataset copy --score-kind similarity")
    cli("import all.csv --dataset copy")
    sources = cli("datasets copy --json").json["sources"]
    assert (sources["a"]["kind"], sources["nist"]["kind"]) == ("model", "human")
    assert "panel" not in sources
    assert cli("export --dataset copy").stdout == cli("export --dataset d").stdout


def test_purged_labels_come_back_from_an_exported_cache(cli, provider):
    cli(JUDGE)
    assert cli("export c.jsonl --cache --judge a --json").json["items"][0]["labels"] == 6
    cli("delete d")
    assert cli("datasets --deleted --json").json["items"][0]["name"] == "d"
    cli("delete d --undo")
    assert cli("change d --rubric binary --json").json["rubric"]["name"] == "binary"
    assert cli("delete d --purge --json").json["removed"]["labels"] == 6
    assert cli("import c.jsonl --cache --json").json["items"][0]["imported"] == 6
    assert cli(f"{JUDGE} --json").json["labels"]["cached"] == len(provider.calls) == 6


async def test_ctrl_c_keeps_every_label_and_a_later_command_leaves_the_rest(cli, provider, folder):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url, "concurrency = 1"))
    provider.delay = 1
    with subprocess.Popen(  # noqa: ASYNC220
        [*SEMRECALL, *JUDGE.split()], stderr=subprocess.PIPE, text=True
    ) as process:
        await eventually(lambda: provider.calls, 60)
        process.send_signal(signal.SIGINT)
        stderr = process.communicate()[1]
    bought, provider.delay = len(provider.calls), 0
    assert (process.returncode, bought < 6) == (130, True), stderr

    (folder / "other.csv").write_text("query,text\nunrelated,passage\n")
    cli("judge other.csv")
    assert len(provider.calls) == bought + 1
    resumed = cli(re.search(r"semrecall (resume .*)", stderr)[1] + " --json").json
    assert (resumed["labels"]["judged"], len(provider.calls)) == (6, 7)


def test_a_pause_before_the_first_label_is_reported_as_a_pause(cli, provider):
    provider.respond = lambda call: Reply.error(401)
    line = "evaluate --dataset p --run found.run --beir . --judge-missing"
    paused = cli(line, 6)
    assert ("HTTP 401" in paused.stderr, "bad_key" in paused.stderr) == (True, True)
    assert "--max-cost-usd DOLLARS" in hint(cli(f"{line} --max-cost-usd 0", 6))


@pytest.mark.parametrize(("reply", "code"), [(Reply.error(401), 6), (Reply.refusal(), 5)])
def test_the_demo_has_the_exit_codes_of_other_commands(provider, reply, code):
    provider.respond = lambda call: reply
    done = subprocess.run([*SEMRECALL, "demo", "--config", "semrecall.toml"], capture_output=True)
    assert done.returncode == code, done.stderr


def test_evaluate_says_why_every_label_failed(cli, provider):
    provider.respond = lambda call: Reply.refusal()
    failed = cli("evaluate --dataset p --run found.run --beir . --judge-missing", 5)
    assert "refused" in failed.stderr
    with semrecall.Client() as client, pytest.raises(semrecall.InvalidInputError, match="refused"):
        client.evaluate("p", "found.run", "P@1", judge_missing=True)
