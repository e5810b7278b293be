import asyncio

import pytest

from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.services.backup import back_up, restore
from semrecall.store.cache import texts
from semrecall.store.postgres import locks
from tests.harness import counts, eventually, queries, query


async def test_backup_taken_during_a_batch_restores_whole_and_waits_to_be_resumed(
    start, provider, new_database, tmp_path
):
    source, file = await start(), tmp_path / "backup.zip"
    odd = query("tab\t\\N", [3, 0], tags={"a": 'quote" \\'}, context="line\nbreak ไทย")
    await source.batch([odd])
    label = {"query_id": odd["id"], "doc_id": "d1", "grade": 1}
    await source.post("/v1/datasets/d/labels", {"source": "s", "kind": "human", "labels": [label]})
    provider.delay = 0.1
    unfinished = await source.submit(queries(2, 100), dataset="e")
    await eventually(lambda: len(provider.calls) > 30)
    for setting in ("DateStyle = 'SQL, DMY'", "extra_float_digits = -14"):
        ((name,),) = await source.sql("SELECT current_database()")
        await source.sql(f"ALTER DATABASE {name} SET {setting}")
    await source.stop()
    source = await start(worker=False)
    await back_up(source.context, file)
    assert file.stat().st_mode & 0o777 == 0o600

    target = await start(url=(url := new_database()), worker=False)
    await restore(target.context, file)
    for path in ("/v1/datasets", "/v1/datasets/d/queries", "/v1/datasets/d/labels"):
        assert await target.get(path, details=True) == await source.get(path, details=True)
    provider.delay = 0
    target = await start(url=url)
    paused = await target.wait(unfinished)
    assert (paused["status"], paused["judges"]["a"]["pause_code"]) == ("paused", "restored")
    assert paused["labels"] == (await source.wait(unfinished, 0))["labels"]
    resumed = await target.post(f"/v1/batches/{unfinished}/resume", wait=60)
    assert resumed["labels"] == counts(judged=200)
    assert (await target.batch([odd], dataset="new"))["labels"] == counts(cached=2)
    assert len(provider.calls) == 202


async def test_calls_that_were_in_flight_are_not_made_again_by_a_restore(
    start, provider, new_database, tmp_path
):
    source, provider.delay = await start(), 1
    batch_id = await source.submit(queries(1, 8))
    await eventually(lambda: provider.calls)
    await back_up(source.context, tmp_path / "backup.zip")
    assert (await source.wait(batch_id))["status"] == "done"

    target = await start(url=new_database(), worker=False)
    await restore(target.context, tmp_path / "backup.zip")
    assert (await target.wait(batch_id))["status"] == "paused"
    assert [await target.rows(table) for table in ("jobs", "owed")] == [0, 0]


async def test_neither_a_file_nor_a_database_is_ever_overwritten(start, new_database, tmp_path):
    api, file = await start(), tmp_path / "backup.zip"
    await api.batch(queries(1, 50))
    await back_up(api.context, file)
    with pytest.raises(ConflictError, match="never replaces"):
        await back_up(api.context, file)
    with pytest.raises(ConflictError, match="already holds"):
        await restore(api.context, file)

    empty, whole = await start(url=new_database(), worker=False), file.read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:middle], whole[:middle] + bytes(40) + whole[middle + 40 :]):
        file.write_bytes(damaged)
        with pytest.raises(InvalidInputError, match="not a complete semrecall backup"):
            await restore(empty.context, file)
        assert await empty.rows("texts") == 0


async def test_restore_does_not_drop_what_arrives_as_it_begins(start, new_database, tmp_path):
    api, file = await start(worker=False), tmp_path / "backup.zip"
    with pytest.raises(InvalidInputError, match="is empty, so there is nothing to back up"):
        await back_up(api.context, file)
    assert not [*tmp_path.glob("*backup*")]
    await (other := await start(url=new_database())).batch(queries(1, 1))
    await back_up(other.context, file)
    async with api.context.database.transaction() as connection:
        await locks.lock_cache(connection)
        await texts.save(connection, {b"hash": "being submitted"})
        restoring = asyncio.create_task(restore(api.context, file))
        await eventually(api.is_blocked)
    with pytest.raises(ConflictError, match="already holds"):
        await restoring
