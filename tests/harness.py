"""The service in this process, on a real Postgres, with its API behind an httpx client."""

import asyncio
from contextlib import AsyncExitStack

import httpx

from semrecall.api.app import create_app
from semrecall.cli.process import with_worker
from semrecall.config import parse_config
from semrecall.services.context import open_context
from semrecall.settings import Settings
from semrecall.store.postgres.database import sql


def judge_table(name, url, *lines, model=None):
    settings = ['provider = "openai"', f'model = "{model or name}"', f'base_url = "{url}/v1"']
    return "\n".join([f"[judges.{name}]", *settings, *lines, ""])


PRICED = "prices = { input = 1, output = 2 }"
CALL_COST = (100 * 1 + 5 * 2) / 1e6
"""Of one loopback call, at those prices."""


def query(query_id, grades, **more):
    """Candidates d0, d1, ... in which the loopback provider finds these grades."""
    candidates = [
        {"id": f"d{rank}", "text": f"passage {rank} of {query_id}, grade={grade}"}
        | {"score": round(0.9 - rank / 2000, 6)}
        for rank, grade in enumerate(grades)
    ]
    return {"id": query_id, "text": f"question {query_id}", "candidates": candidates} | more


def queries(count, size, prefix="q"):
    return [query(f"{prefix}{n}", [(n + rank) % 4 for rank in range(size)]) for n in range(count)]


def counts(**given):
    labels = dict.fromkeys(["cached", "judged", "failed", "pending", "skipped"], 0) | given
    return {"total": sum(labels.values())} | labels


async def eventually(check, seconds=30):
    """The first true result of `check`, which may be async."""
    async with asyncio.timeout(seconds):
        while True:
            result = check()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.02)


class Api:
    """Calls that assert the status and return the JSON."""

    client: httpx.AsyncClient

    async def call(self, method, path, body=None, status=200, headers=None, **params):
        reply = await self.client.request(method, path, json=body, params=params, headers=headers)
        assert reply.status_code == status, reply.text
        if status >= 400:
            assert reply.headers["content-type"] == "application/problem+json"
            assert reply.json()["status"] == status
            return reply.json()["detail"]
        return reply.json()

    async def get(self, path, status=200, **params):
        return await self.call("GET", path, None, status, **params)

    async def post(self, path, body=None, status=200, **params):
        return await self.call("POST", path, body, status, **params)

    async def batch(self, queries, status=200, **settings):
        """Posts a batch, by default to the dataset `d`, and waits until it is at rest."""
        body = {"dataset": "d", "queries": queries} | settings
        return await self.post("/v1/batches", body, status, wait=60)

    async def submit(self, queries, **settings):
        body = {"dataset": "d", "queries": queries} | settings
        return (await self.post("/v1/batches", body, 202))["id"]

    async def wait(self, batch_id, seconds=60):
        return await self.get(f"/v1/batches/{batch_id}", wait=seconds)

    async def all(self, path, limit=1000, **params):
        items, cursor = [], {}
        while True:
            page = await self.get(path, limit=limit, **params, **cursor)
            items += page["items"]
            if page["next"] is None:
                return items
            cursor = {"cursor": page["next"]}

    async def labels(self, dataset="d", **params):
        return await self.all(f"/v1/datasets/{dataset}/labels", **params)


class Service(Api):
    async def start(self, database_url, toml, worker, settings):
        self._stack = stack = AsyncExitStack()
        settings = Settings(database_url=database_url, **settings)
        self.context = await stack.enter_async_context(
            open_context(settings, parse_config(toml), asyncio.Event())
        )
        if worker:
            await stack.enter_async_context(with_worker(self.context))
        transport = httpx.ASGITransport(create_app(self.context))
        self.client = await stack.enter_async_context(
            httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1:8000")
        )

    async def stop(self):
        await self._stack.aclose()

    async def sql(self, statement, **values):
        async with self.context.database.transaction() as connection:
            return await sql(connection, statement, **values)

    async def rows(self, table):
        return (await self.sql(f"SELECT count(*) FROM {table}"))[0][0]

    async def is_blocked(self):
        """Whether some request waits for a lock."""
        return await self.sql(
            """SELECT pid FROM pg_stat_activity
               WHERE datname = current_database() AND wait_event_type = 'Lock'"""
        )
