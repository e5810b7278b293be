import pytest

from semrecall.core.errors import ServiceError
from semrecall.store.postgres import disk
from semrecall.worker import lane
from tests.harness import counts, eventually, queries


async def fill_disk(api, table):
    await api.sql(
        """CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql
           AS $$BEGIN RAISE disk_full; END$$"""
    )
    await api.sql(f"CREATE TRIGGER no_space BEFORE INSERT ON {table} EXECUTE FUNCTION no_space()")


async def health(api, status):
    async def reply():
        found = await api.client.get("/healthz")
        return found.status_code == status and found.json()

    return await eventually(reply)


async def test_full_disk_shows_in_every_process_and_no_answer_is_lost_once_there_is_space(
    start, provider, monkeypatch
):
    api = await start(worker=False)
    await fill_disk(api, "labels")
    batch_id = await api.submit(queries(1, 20))
    await start()
    assert "disk is full" in (await health(api, 503))["detail"]
    for batch in (await api.wait(batch_id, 0), *await api.all("/v1/batches")):
        assert (batch["status"], batch["judges"]["a"]["pause_code"]) == ("paused", "disk_full")
        assert "disk is full" in batch["reason"]
    await api.sql("DROP TRIGGER no_space ON labels")
    assert (await api.wait(batch_id))["labels"] == counts(judged=20)
    assert len(provider.calls) == 20
    monkeypatch.setattr(disk, "_REMEMBERED_SECONDS", 1)
    await health(api, 200)


async def test_request_that_meets_a_full_disk_says_so(service):
    await fill_disk(service, "texts")
    assert "disk is full" in await service.batch(queries(1, 1), 503)
    assert "disk is full" in await service.get("/healthz", 503)


async def test_worker_that_stops_with_answers_it_cannot_store_says_how_many(
    service, provider, monkeypatch
):
    monkeypatch.setattr(lane, "_GIVE_UP_SECONDS", 1)
    await fill_disk(service, "labels")
    await service.submit(queries(1, 3))
    await health(service, 503)
    with pytest.raises(ServiceError, match="3 answers that were paid for are lost"):
        await service.stop()
    assert len(provider.calls) == 3
