"""Clients that are made again and again, dropped, forked, or left idle beside a command."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import textwrap

import pytest

import semrecall
from tests.harness import PRICED, eventually, judge_table, queries, query
from tests.loopback import Reply, marked_grade
from tests.processes import SEMRECALL

KEYED = 'api_key_env = "JUDGE_KEY"'


def only_good_key(call):
    good = call.headers["authorization"] == "Bearer good"
    return marked_grade(call) if good else Reply.error(401)


@pytest.mark.parametrize("first_key", ["", "wrong"])
@pytest.mark.parametrize("same_client", [True, False])
def test_cell_works_once_the_key_is_set(folder, provider, monkeypatch, first_key, same_client):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url, KEYED))
    provider.respond = only_good_key
    monkeypatch.setenv("JUDGE_KEY", first_key)
    with semrecall.Client() as first, semrecall.Client() as second:
        assert first.judge(queries(2, 50)).status == "paused"
        monkeypatch.setenv("JUDGE_KEY", "good")
        assert (first if same_client else second).judge(queries(2, 50)).status == "done"


def test_judge_missing_goes_on_once_the_key_is_set(folder, provider, monkeypatch):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url, KEYED))
    for key, status in ("", "paused"), ("good", "done"):
        monkeypatch.setenv("JUDGE_KEY", key)
        with semrecall.Client() as client:
            client.judge([query("q", [3, 3])], dataset="d", strategy="on_demand")
            found = client.metrics("d", {"q": ["d0", "x"]}, judge_missing=True)
            assert found.batch.status == status


def test_judge_missing_again_gets_no_second_cap(folder, provider):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url))
    for _ in range(2):
        with semrecall.Client() as client:
            client.judge([query("q", [3] * 9)], dataset="d", strategy="on_demand")
            client.metrics("d", {"q": ["d0"]}, k=9, judge_missing=True, max_calls=3)
    assert len(provider.calls) == 3


async def test_worker_with_a_bad_key_leaves_the_work_to_the_others(start, provider, monkeypatch):
    provider.delay, provider.respond = 0.02, only_good_key
    monkeypatch.setenv("BAD_KEY", "bad")
    monkeypatch.setenv("JUDGE_KEY", "good")
    api = await start(judge_table("a", provider.url, 'api_key_env = "BAD_KEY"'))
    good = await start(judge_table("a", provider.url, KEYED))

    async def both_are_there():
        return await api.rows("lanes") == 2

    await eventually(both_are_there)
    batch = await api.batch(queries(3, 100))
    assert (batch["status"], batch["judges"]["a"]["workers"]) == ("done", 1)
    assert 300 < len(provider.calls) <= 305
    await good.stop()
    assert (await api.batch(queries(1, 1, "r"), 202))["judges"]["a"]["pause_code"] == "bad_key"


async def test_dropped_clients_hold_no_connection(folder, start):
    watcher = await start(worker=False)

    async def others():
        return await watcher.sql(
            """SELECT 1 FROM pg_stat_activity
               WHERE datname = current_database() AND application_name LIKE 'semrecall _%'"""
        )

    for number in range(3):
        client = semrecall.Client()
        assert client.judge(queries(1, 2, f"q{number}")).status == "done"
    assert await others()
    del client

    async def none_is_left():
        return not await others()

    await eventually(none_is_left, 10)


@pytest.mark.parametrize("beside", ["an idle client", "a server"])
async def test_spending_stops_when_a_command_is_killed(folder, provider, client, start, beside):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url, PRICED))
    if beside == "a server":
        await start()
    client.judge(queries(1, 1, "earlier"))
    (folder / "c.json").write_text(json.dumps(queries(30, 100)))
    provider.delay = 0.3
    command = await asyncio.create_subprocess_exec(
        *SEMRECALL, "judge", "c.json", "--dataset", "killed", stderr=subprocess.DEVNULL
    )
    await eventually(lambda: len(provider.calls) > 100, 120)
    os.kill(command.pid, signal.SIGKILL)
    await command.wait()
    await asyncio.sleep(0.5)
    at_death, provider.delay = len(provider.calls), 0

    assert client.judge(queries(1, 2, "later")).status == "done"
    await asyncio.sleep(1.5)
    (left,) = client.batches("killed")
    assert (left.status, left.judges["a"].pause_code) == ("paused", "interrupted")
    assert len(provider.calls) == at_death + 2


async def test_command_spends_nothing_on_a_batch_that_is_suspended(folder, provider, client):
    # It is mostly suspended while it holds the judge's lane, and must lose that sooner than usual.
    program = """
        import datetime, runpy, semrecall.store.postgres.locks as locks
        locks.FROZEN_AFTER = datetime.timedelta(seconds=3)
        runpy.run_module("semrecall", run_name="__main__")"""
    (folder / "c.json").write_text(json.dumps(queries(10, 100)))
    provider.delay = 2
    command = await asyncio.create_subprocess_exec(
        sys.executable, "-c", textwrap.dedent(program), "judge", "c.json", stderr=subprocess.DEVNULL
    )
    try:
        await eventually(lambda: len(provider.calls) >= 5, 120)
        command.send_signal(signal.SIGSTOP)
        before, provider.delay = len(provider.calls), 0
        # The suspended command has queued the second query, and made no call for it yet.
        batch = client.judge([query("other", [1, 1]), *queries(2, 100)[1:]])
        assert (batch.status, batch.labels.judged) == ("done", 102)
        assert batch.judges["a"].calls == len(provider.calls) - before == 102
    finally:
        command.kill()
        await command.wait()


async def test_clients_share_the_concurrency_and_buy_each_pair_once(folder, provider):
    (folder / "semrecall.toml").write_text(judge_table("a", provider.url, "concurrency = 6"))
    provider.delay = 0.05
    async with semrecall.AsyncClient() as one, semrecall.AsyncClient() as two:
        posted = queries(4, 50)
        batches = await asyncio.gather(one.judge(posted), two.judge(posted[::-1]))
    assert [batch.status for batch in batches] == ["done"] * 2
    assert (len(provider.calls), provider.peak_in_flight) == (200, 6)


def test_batch_of_a_server_without_workers_is_not_bought_by_a_client(serve, client, provider):
    with semrecall.Client(serve(worker=False)) as other:
        left = other.judge(queries(3, 3, "left"), wait=False)
    client.judge(queries(1, 2))
    assert (client.batch(left.id).labels.pending, len(provider.calls)) == (9, 2)
    assert client.resume(left.id).status == "done"


@pytest.mark.parametrize("remote", [False, True])
def test_used_client_works_in_forked_processes(folder, serve, remote):
    script = """
        import multiprocessing, semrecall

        def work(n):
            posted = [{"id": "q", "text": f"q{n}", "candidates": ["grade=3", "grade=0"]}]
            batch = client.judge(posted)
            return batch.status, [item.grade for item in client.labels(batch.dataset)]

        client = semrecall.Client()
        work(9)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            found = pool.map(work, range(4))
        assert [*found, work(8)] == [("done", [3, 0])] * 5, found
    """
    environment = os.environ | {"SEMRECALL_URL": serve() if remote else ""}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run(command, env=environment, check=True, timeout=240)


def test_used_client_can_be_sent_to_another_process(client):
    client.judge(queries(1, 1), dataset="d")
    with pickle.loads(pickle.dumps(client)) as copy:
        assert copy.dataset("d").queries == 1
