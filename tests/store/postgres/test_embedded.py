import asyncio
import os
import shutil
import signal
import subprocess

import asyncpg
import psutil
import pytest

from semrecall.core.errors import SetupError
from semrecall.store.postgres import embedded
from semrecall.store.postgres.embedded import EmbeddedPostgres


@pytest.fixture
def home(tmp_path):
    """Too long for a socket, and awkward for a shell."""
    return tmp_path / ('my "data" $HOME `x`; é' + "x" * 100)


@pytest.fixture
def join(home):
    members = []

    def join_one():
        members.append(member := EmbeddedPostgres(home))
        member.join()
        return member

    yield join_one
    for member in members:
        member.leave()


def ask(member, statement):
    async def run():
        connection = await asyncpg.connect(member.url)
        try:
            return await connection.fetchval(statement)
        finally:
            await connection.close()

    return asyncio.run(run())


def postmaster(home):
    return psutil.Process(int((home / "postgres/postmaster.pid").read_text().split()[0]))


def test_server_is_private_durable_and_stops_with_its_last_member(home, join):
    first, second = join(), join()
    assert (ask(first, "SHOW listen_addresses"), ask(first, "SHOW fsync")) == ("", "on")
    for folder in (home, ask(first, "SHOW unix_socket_directories")):
        assert os.stat(folder).st_mode & 0o777 == 0o700  # noqa: PTH116
    first.leave()
    assert ask(second, "SELECT 1") == 1
    second.leave()
    assert not (home / "postgres/postmaster.pid").exists()


def test_data_survives_a_killed_server_whose_process_id_is_reused(home, join):
    member = join()
    ask(member, "CREATE TABLE kept AS SELECT 7 AS n")
    server = postmaster(home)
    processes = [server, *server.children()]
    for process in processes:
        process.send_signal(signal.SIGKILL)
    psutil.wait_procs(processes, timeout=3)
    pid_file = home / "postgres/postmaster.pid"
    pid_file.write_text(pid_file.read_text().replace(str(server.pid), str(os.getppid()), 1))
    assert ask(join(), "SELECT n FROM kept") == 7


def test_server_that_hangs_in_its_stop_is_ended_and_loses_nothing(home, join, monkeypatch):
    member = join()
    ask(member, "CREATE TABLE kept AS SELECT 7 AS n")
    stuck = ask(member, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
    os.kill(stuck, signal.SIGSTOP)
    monkeypatch.setattr(embedded, "_STOP_SECONDS", 1)
    member.leave()
    monkeypatch.undo()
    assert not (home / "postgres/postmaster.pid").exists()
    assert ask(join(), "SELECT n FROM kept") == 7


def test_second_server_is_not_started_beside_one_in_another_container(home, join, monkeypatch):
    first = join()
    server = postmaster(home)
    with monkeypatch.context() as unseen:
        unseen.setattr(embedded, "_EXIT_SECONDS", 0.1)
        unseen.setattr(EmbeddedPostgres, "_is_running", lambda _: False)
        unseen.setattr(EmbeddedPostgres, "_is_ready", lambda _: False)
        with pytest.raises(SetupError, match="another container"):
            join()
    assert (postmaster(home), ask(first, "SELECT 1")) == (server, 1)


def test_other_major_version_is_refused_with_the_way_across(home, join):
    (home / "postgres").mkdir(parents=True)
    (home / "postgres/PG_VERSION").write_text("17\n")
    with pytest.raises(SetupError, match=r"Postgres 17.*semrecall backup"):
        join()


def test_folder_that_cannot_be_used_is_named(home, join):
    home.write_text("a file")
    with pytest.raises(SetupError, match="`data_dir`"):
        join()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root needs another user")
def test_root_runs_it_without_user_namespaces_or_is_told_what_to_do(
    home, join, tmp_path, monkeypatch
):
    programs, setpriv = tmp_path / "bin", shutil.which("setpriv")
    programs.mkdir()
    (programs / "true").symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", str(programs))
    with pytest.raises(SetupError, match="ordinary user"):
        join()
    if (
        not setpriv
        or subprocess.run(
            [setpriv, "--ambient-caps=+dac_override", "--inh-caps=+dac_override", "true"]
        ).returncode
    ):
        pytest.skip("this root cannot use setpriv")
    (programs / "setpriv").symlink_to(setpriv)
    assert ask(join(), "SELECT 1") == 1
    assert postmaster(home).username() == "nobody"
