"""Requests that wait for each other hold up neither the judging nor the rest."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import asyncpg
import pytest
from sqlalchemy.exc import DBAPIError

from semrecall.client.wire import Wire
from semrecall.store.postgres import locks
from semrecall.store.postgres.database import Database, is_outage
from tests.harness import counts, eventually, queries


@asynccontextmanager
async def suspended(database_url, dataset):
    """Holds a dataset's lock, as a process does that is stopped while it changes it."""
    connection = await asyncpg.connect(database_url)
    try:
        await connection.execute(
            "SELECT pg_advisory_lock(hashtextextended($1, 0))", f"dataset {dataset}"
        )
        yield
    finally:
        await connection.close()


def soon(awaitable):
    return asyncio.wait_for(awaitable, 30)


def assert_busy(reply):
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert reply.json()["code"] == "busy"


async def test_posts_that_wait_for_one_dataset_stop_nothing_else(start, database_url):
    api = await start(max_wait_seconds=120)
    async with suspended(database_url, "d"):
        posts = asyncio.gather(*(api.submit(queries(1, 1, f"t{n}-")) for n in range(40)))
        await eventually(api.is_blocked)
        await soon(api.get("/healthz"))
        other = await soon(api.batch(queries(1, 5), dataset="other"))
        assert other["labels"] == counts(judged=5)
        assert len(await api.is_blocked()) == 1
    await posts
    assert len(await api.all("/v1/datasets/d/queries")) == 40


async def test_judging_and_health_go_on_while_every_pooled_connection_is_taken(service, provider):
    provider.delay = 0.05
    batch_id = await service.submit(queries(3, 100))
    async with AsyncExitStack() as taken:
        for _ in range(16):
            await taken.enter_async_context(service.context.database.snapshot())
        await soon(service.get("/healthz"))
        await eventually(lambda: len(provider.calls) == 300)
    assert (await service.wait(batch_id))["labels"] == counts(judged=300)


async def test_wait_for_a_lock_or_a_connection_ends_in_503_and_stores_nothing(start, database_url):
    api = await start(max_wait_seconds=0.3)
    body = {"dataset": "d", "queries": queries(1, 1)}
    async with suspended(database_url, "d"):
        posts = (api.client.post("/v1/batches", json=body) for _ in range(3))
        for reply in await soon(asyncio.gather(*posts)):
            assert_busy(reply)
    async with AsyncExitStack() as taken:
        for _ in range(15):
            await taken.enter_async_context(api.context.for_request().database.snapshot())
        assert_busy(await api.client.get("/v1/datasets"))
    assert await api.rows("texts") == 0


async def test_request_that_has_stored_something_is_never_called_busy(start, database_url):
    database = (await start(max_wait_seconds=0.1)).context.for_request().database
    async with database.transaction():
        pass
    async with suspended(database_url, "d"):
        with pytest.raises(DBAPIError) as raised:
            async with database.transaction("d") as connection:
                await locks.lock_dataset(connection, "d")
    assert is_outage(raised.value)


@asynccontextmanager
async def stopped_before_commit(api, monkeypatch, method, path, body):
    """A request that has written all its rows, and goes no further."""
    stopped, going_on = asyncio.Event(), asyncio.Event()
    begin = Database.transaction

    @asynccontextmanager
    async def transaction(database, dataset=None):
        async with begin(database, dataset) as connection:
            yield connection
            if dataset and not stopped.is_set():
                stopped.set()
                await going_on.wait()

    monkeypatch.setattr(Database, "transaction", transaction)
    request = asyncio.create_task(api.client.request(method, path, json=body))
    await soon(stopped.wait())
    try:
        yield
    finally:
        going_on.set()
        await request


@pytest.mark.parametrize(
    "held",
    [
        ("POST", "/v1/batches", {"dataset": "d", "queries": queries(3, 2)}),
        ("PUT", "/v1/datasets/d/runs/r", {"run": {"q0": ["d0"]}}),
    ],
    ids=["a batch", "a run"],
)
async def test_purge_behind_a_suspended_process_gives_way_to_others(start, monkeypatch, held):
    api = await start(max_wait_seconds=3)
    await api.batch(queries(1, 2))
    async with stopped_before_commit(await start(worker=False), monkeypatch, *held):
        purge = asyncio.create_task(api.client.delete("/v1/datasets/d?purge=true"))
        await eventually(api.is_blocked)
        other = await soon(api.batch(queries(1, 5, "o"), dataset="other"))
        assert other["labels"] == counts(judged=5)
        await soon(api.post("/v1/judge", {"query": "now", "candidates": ["please"]}))
        assert_busy(await soon(purge))
    await api.call("DELETE", "/v1/datasets/d", purge=True)


async def test_suspended_process_loses_its_locks_in_the_end(start, monkeypatch):
    api, other = await start(), await start(worker=False)
    monkeypatch.setattr("semrecall.store.postgres.database._SUSPENDED_AFTER", "2s")
    held = "POST", "/v1/batches", {"dataset": "d", "queries": queries(3, 2)}
    async with stopped_before_commit(other, monkeypatch, *held):
        monkeypatch.setattr("semrecall.store.postgres.database._SUSPENDED_AFTER", "2min")
        assert (await api.batch(queries(1, 2)))["labels"] == counts(judged=2)
    assert len(await api.all("/v1/datasets/d/queries")) == 1


async def test_client_sends_any_request_again_for_as_long_as_the_server_is_busy(
    start, database_url, monkeypatch
):
    monkeypatch.setattr("semrecall.client.wire._LONGEST_BACKOFF", 0.01)
    api = await start(max_wait_seconds=0.05)
    await api.batch(queries(1, 2))
    statuses = []

    async def note(reply):
        statuses.append(reply.status_code)

    api.client.event_hooks, api.client.timeout = {"response": [note]}, 60
    async with suspended(database_url, "d"):
        sent = Wire(api.client, retries=1).send("DELETE", "/v1/datasets/d", repeatable=False)
        deleting = asyncio.create_task(sent)
        await eventually(lambda: len(statuses) > 4 or deleting.done())
    assert (await deleting)["archived_at"]
