"""The commands, as real processes."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

from benchmarks.fault_run import fault_run
from tests.harness import counts, eventually, judge_table, queries
from tests.loopback import Reply, marked_grade
from tests.processes import Cluster, environment, semrecall


async def test_servers_started_at_once_share_one_new_embedded_database(tmp_path, provider):
    with Cluster(tmp_path, judge_table("a", provider.url)) as cluster:
        servers = [cluster.serve(wait=False) for _ in range(3)]
        batches = [await cluster.ready(server).batch(queries(1, 5)) for server in servers]
    assert [batch["labels"] for batch in batches] == [counts(judged=5), *[counts(cached=5)] * 2]
    assert [server.process.returncode for server in servers] == [0, 0, 0]
    assert not (tmp_path / "data/postgres/postmaster.pid").exists()
    lines = [json.loads(line) for line in cluster.log().splitlines() if line.startswith("{")]
    accepted = next(line for line in lines if line.get("batch_id") == batches[0]["id"])
    assert [
        line["path"]
        for line in lines
        if line.get("request_id") == accepted["request_id"] and "path" in line
    ] == ["/v1/batches"]
    assert "passage" not in cluster.log()


async def test_review_forms_put_no_library_warning_in_the_log(tmp_path, provider):
    with Cluster(tmp_path, judge_table("a", provider.url)) as cluster:
        server = cluster.serve()
        await server.batch(queries(1, 5), dataset="d")
        pair = (await server.post("/v1/datasets/d/review/next", {"reviewer": "r"}))["pair"]
        given = {"reviewer": "r", "grade": 1} | {key: pair[key] for key in ("query_id", "doc_id")}
        for form in ("answer", "undo", "skip"):
            reply = await server.client.post(f"/datasets/d/review/{form}", params=given)
            assert reply.status_code == 200
    assert "Warning" not in cluster.log()


async def test_sigterm_repeats_no_call_and_kill_only_those_in_flight(tmp_path, provider):
    provider.delay = 0.1
    with Cluster(tmp_path, judge_table("a", provider.url, "concurrency = 16")) as cluster:
        server = cluster.serve()
        batch_id = await server.submit(queries(5, 100))
        await eventually(lambda: len(provider.calls) > 50)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0
        drained = len(provider.calls)

        server = cluster.serve()
        await eventually(lambda: len(provider.calls) > drained + 50)
        server.process.kill()
        assert len({call.passage for call in provider.calls[: drained + 50]}) == drained + 50

        server = cluster.serve()  # it adopts the Postgres that was left running
        assert (await server.wait(batch_id))["labels"] == counts(judged=500)
    assert len(provider.calls) <= 500 + 16


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_workers_are_processes_that_are_restarted_and_die_with_the_server(
    tmp_path, provider, database_url
):
    toml = judge_table("a", provider.url)
    with Cluster(tmp_path, toml, database_url=database_url) as cluster:
        server = cluster.serve("--workers", 2)
        await server.until_workers(2)
        (tmp_path / "semrecall.toml").write_text("edited since, and no longer TOML")
        first = server.workers()
        assert len(first) == 2
        first[1].kill()
        first[0].terminate()
        await eventually(lambda: all(map(has_ended, first)))
        assert (await server.batch(queries(1, 3)))["labels"] == counts(judged=3)
        await eventually(lambda: len(server.workers()) == 2)

        (tmp_path / "semrecall.toml").write_text(toml)
        other = cluster.serve("--workers", 2)
        workers = server.workers() + other.workers()
        server.process.kill()
        other.process.kill()
        await eventually(lambda: all(map(has_ended, workers)))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda it: it.name)
async def test_signal_to_the_whole_group_lets_the_calls_in_flight_be_stored(
    tmp_path, provider, database_url, start, number
):
    provider.delay = 1
    with Cluster(tmp_path, judge_table("a", provider.url), database_url=database_url) as cluster:
        server = cluster.serve(process_group=0)
        await server.submit(queries(1, 100))
        await eventually(lambda: provider.in_flight)
        os.killpg(server.process.pid, number)
        assert server.process.wait(60) == 0
    assert await (await start(worker=False)).rows("labels") == len(provider.calls) < 100
    assert "Traceback" not in cluster.log()


async def test_faults_kills_and_a_postgres_crash_lose_and_invent_nothing(tmp_path):
    report = await fault_run(tmp_path, queries=15, kills=1)
    assert report.wrong_grades == 0
    assert report.repeated_calls <= report.most_in_flight_at_the_kills
    assert report.labels["judged"] + report.labels["failed"] == report.labels["total"] == 4500
    assert 0 < report.refused <= report.labels_after_resume["failed"] <= report.refused + 2


def test_demo_judges_the_sample_once_and_its_backup_restores(tmp_path):
    first = semrecall("demo", data_dir=tmp_path / "one")
    assert first.returncode == 0, first.stderr
    assert "240 judged, 0 cached, 0 failed" in first.stdout
    figures = dict(re.findall(r"^(.*Recall) +(\d\.\d+)", first.stdout, re.MULTILINE))
    assert 0.5 < float(figures["Recall"]) < float(figures["Semantic Recall"]) <= 1
    assert float(figures["Recall"]) <= float(figures["Tolerant Recall"])
    assert "kappa 0." in first.stdout

    backup = semrecall("backup", tmp_path / "b.zip", "--data-dir", tmp_path / "one")
    assert "240 judges' labels" in backup.stdout, backup.stderr
    assert semrecall("restore", tmp_path / "b.zip", data_dir=tmp_path / "two").returncode == 0
    again = semrecall("demo", data_dir=tmp_path / "two")
    assert again.stdout == first.stdout.replace("240 judged, 0 cached", "0 judged, 240 cached")


def test_judges_command_makes_one_call_each_and_names_what_is_wrong(tmp_path, provider):
    provider.respond = lambda call: Reply.error(404) if call.model == "b" else marked_grade(call)
    tables = [judge_table(name, provider.url) for name in "ab"]
    tables.append(judge_table("c", provider.url, 'api_key_env = "UNSET_KEY"'))
    (tmp_path / "semrecall.toml").write_text("".join(tables))
    done = semrecall("judges", cwd=tmp_path)
    assert (done.returncode, len(provider.calls)) == (1, 2)
    assert re.fullmatch(
        r"ok +a: a, .*\nFAILED +b: not_found.*\nFAILED +c: .*UNSET_KEY.*\n", done.stdout
    )
    chosen = semrecall("judges", "--judge", "openai/a", "--json", cwd=tmp_path)
    assert [(item["name"], item["ok"]) for item in json.loads(chosen.stdout)["items"]] == [
        ("a", True)
    ]


def test_bad_settings_give_a_message_without_a_traceback_or_a_password(tmp_path):
    (tmp_path / "bad.toml").write_text(
        '[judges.a]\nprovider = "openai"\nmodel = "m"\nconcurrency = 0'
    )
    for arguments, settings, status, cause in [
        (["--config", tmp_path / "bad.toml"], {}, 2, "bad.toml: judges.a.concurrency"),
        ([], {"database_url": "mysql://u:hunter2@127.0.0.1/d"}, 2, "SEMRECALL_DATABASE_URL"),
        ([], {"database_url": "postgresql://u:hunter2@127.0.0.1:x/d"}, 1, "malformed"),
        ([], {"database_url": f"postgresql://u:hunter2@/d?host={tmp_path}"}, 1, "cannot connect"),
    ]:
        done = semrecall("serve", "--port", 0, *arguments, data_dir=tmp_path, **settings)
        assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
        assert done.stderr.count("semrecall: ") == 1
        assert not re.search("Traceback|hunter2", done.stderr)


def test_help_loads_no_heavy_library():
    check = "import sys, semrecall.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", check], capture_output=True, text=True, check=True
    )
    heavy = {"openai", "anthropic", "google", "numpy", "fastapi", "sqlalchemy", "pydantic"}
    assert not heavy & set(loaded.stdout.split())


def test_listing_from_a_server_needs_no_numpy():
    modules = "cli.datasets", "cli.batches", "client.blocking", "render.datasets"
    check = f"import sys, semrecall.{', semrecall.'.join(modules)}; print(*sys.modules)"
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", check], text=True).split()


def test_small_command_loads_only_what_it_uses(database_url, tmp_path):
    semrecall("datasets", cwd=tmp_path, database_url=database_url)  # creates the tables
    command = [sys.executable, "-X", "importtime", "-m", "semrecall", "datasets"]
    variables = environment(database_url=database_url)
    done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "sqlalchemy" in loaded) == (0, True), done.stderr
    assert not loaded & {"alembic", "pgqueuer", "polars", "fastapi_offline", "jinja2"}
