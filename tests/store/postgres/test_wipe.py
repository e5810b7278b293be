import secrets

import pytest

from semrecall.core.errors import ConflictError
from semrecall.store.postgres.embedded import EmbeddedPostgres
from tests.harness import PRICED, counts, judge_table
from tests.loopback import Reply
from tests.processes import semrecall


def posted(marker):
    """Texts that Postgres cannot compress, so that a search finds them."""

    def text():
        return marker + secrets.token_hex(12)

    return [
        {
            "id": text(),
            "text": text(),
            "tags": {"t": text()},
            "candidates": [text() for _ in range(20)],
        }
        for _ in range(5)
    ]


def files_with(marker, folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.relative_to(folder) for path in files if marker.encode() in path.read_bytes()]


async def test_wipe_leaves_no_byte_of_a_purged_text_and_keeps_all_else(tmp_path, start, provider):
    provider.respond = lambda call: Reply.grade(2, reason=call.passage)
    toml, kept = judge_table("a", provider.url, PRICED, "explain = true"), posted("KEPT")
    api = await start(toml, url=None, data_dir=tmp_path)
    await api.batch(posted("SECRET"), dataset="gone")
    await api.batch(kept)
    await api.sql("ANALYZE")
    await api.sql("DO $$BEGIN RAISE LOG 'SECRET'; END$$")
    await api.call("DELETE", "/v1/datasets/gone", purge=True)
    labels = await api.labels(details=True)
    with pytest.raises(ConflictError, match="another process"):
        EmbeddedPostgres(tmp_path).wipe()
    await api.stop()
    before = {path.parts[:2] for path in files_with("SECRET", tmp_path)}
    assert before >= {("postgres", "base"), ("postgres", "pg_wal"), ("postgres.log",)}

    wiped = semrecall("wipe", data_dir=tmp_path)
    assert wiped.returncode == 0, wiped.stderr
    assert files_with("SECRET", tmp_path) == []
    assert files_with("KEPT", tmp_path)

    # As a power cut between the wipe's two renames would leave it.
    (tmp_path / "postgres").rename(tmp_path / "postgres.old")
    api = await start(toml, url=None, data_dir=tmp_path)
    assert await api.labels(details=True) == labels
    again = await api.batch([*kept, {"text": "new", "candidates": ["new"]}], dataset="next")
    assert again["labels"] == counts(cached=100, judged=1)


def test_wipe_says_what_another_server_takes(tmp_path):
    done = semrecall("wipe", database_url=f"postgresql:///d?host={tmp_path}")
    assert (done.returncode, "`semrecall backup`" in done.stderr) == (2, True)
