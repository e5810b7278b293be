"""Deleting and purging, also while other work goes on."""

import asyncio

import pytest

from semrecall.core.errors import NotFoundError
from semrecall.schemas.batches import BatchRequest
from semrecall.services.batches.submit import submit_interactive
from semrecall.store.datasets import datasets
from semrecall.store.postgres import locks
from semrecall.store.queue import batches
from semrecall.store.tables import metadata
from tests.harness import PRICED, counts, eventually, judge_table, queries, query
from tests.loopback import Reply, marked_grade


def human(*labels):
    rows = [{"query_id": q, "doc_id": d, "grade": grade} for q, d, grade in labels]
    return {"source": "people", "kind": "human", "relevant_from": 2, "labels": rows}


async def test_delete_archives_frees_the_name_and_can_be_undone(service):
    await service.batch([query("q", [0])])
    await service.post("/v1/datasets/d/labels", human(("q", "d0", 3)))
    before = await service.labels()
    await service.call("DELETE", "/v1/datasets/d")
    assert "restore" in await service.get("/v1/datasets/d/labels", 404)
    assert await service.all("/v1/datasets") == []
    assert len(await service.all("/v1/datasets", archived=True)) == 1
    await service.post("/v1/datasets/d/restore")
    assert await service.labels() == before

    await service.call("DELETE", "/v1/datasets/d")
    assert (await service.batch([query("q", [0])]))["labels"] == counts(cached=1)
    assert (await service.labels())[0]["relevant"] is False
    await service.post("/v1/datasets/d/restore", None, 409)


async def test_delete_stops_the_datasets_batches(start):
    api = await start(worker=False)
    batch_id = await api.submit(queries(1, 2))
    await api.call("DELETE", "/v1/datasets/d")
    assert (await api.wait(batch_id))["status"] == "cancelled"


async def test_purge_removes_what_no_other_dataset_uses_and_says_what_stayed(service, provider):
    provider.respond = lambda call: (
        Reply.refusal() if "grade=9" in call.passage else marked_grade(call)
    )
    await service.batch([query("shared", [1]), query("own", [1, 9])])
    await service.batch([query("shared", [1, 2]), query("own", [3])])
    await service.post("/v1/datasets/d/labels", human(("own", "d0", 3)))
    await service.batch([query("shared", [1])], dataset="archived")
    await service.call("DELETE", "/v1/datasets/archived")

    assert await service.call("DELETE", "/v1/datasets/d", purge=True) == {
        "removed": {"datasets": 1, "texts": 5, "labels": 3, "imported_labels": 1},
        "kept": {"texts": 2, "labels": 1},
    }
    left = [row.body for row in await service.sql("SELECT body FROM texts ORDER BY 1")]
    assert left == ["passage 0 of shared, grade=1", "question shared"]
    for table in ("failures", "backlog", "imported_labels"):
        assert await service.rows(table) == 0
    await service.call("DELETE", "/v1/datasets/d", None, 404, purge=True)
    await service.post("/v1/datasets/archived/restore")
    assert (await service.labels("archived"))[0]["grade"] == 1


async def test_purge_during_a_batch_leaves_nothing_and_spares_other_batches(service, provider):
    provider.delay = 0.3
    await service.submit(queries(3, 10))
    await eventually(lambda: provider.calls)
    other = await service.submit(queries(1, 3), dataset="e")
    await service.call("DELETE", "/v1/datasets/d", purge=True)
    assert (await service.wait(other))["status"] == "done"
    await service.batch([query("later", [1])], dataset="e")
    assert [await service.rows(t) for t in ("labels", "texts", "owed", "jobs")] == [4, 6, 0, 0]


async def test_texts_from_the_judge_route_can_be_purged(service):
    await service.batch([query("q", [1])])
    known = "passage 0 of q, grade=1"
    await service.post("/v1/judge", {"query": "question q", "candidates": [known, "private"]})
    report = await service.call("DELETE", "/v1/judge/texts")
    assert (report["removed"]["texts"], report["removed"]["labels"]) == (1, 1)
    assert report["kept"] == {"texts": 2, "labels": 1}
    assert (await service.labels())[0]["grade"] == 1


async def test_purge_leaves_calls_alone_that_another_dataset_pays_for(service, provider):
    provider.delay = 1
    paying = await service.submit(queries(1, 4), dataset="e")
    await eventually(lambda: len(provider.calls) == 4)
    await service.wait(await service.submit(queries(1, 4)), 0.3)
    await service.call("DELETE", "/v1/datasets/d", purge=True)
    assert (await service.wait(paying))["labels"] == counts(judged=len(provider.calls))


async def test_batch_of_a_deleted_dataset_cannot_be_resumed(service, provider):
    provider.respond = lambda call: Reply.refusal()
    batch = await service.batch(queries(1, 1))
    await service.call("DELETE", "/v1/datasets/d")
    assert "restore" in await service.post(f"/v1/batches/{batch['id']}/resume", None, 409)


async def test_delete_that_cannot_stop_the_batches_deletes_nothing(start, monkeypatch):
    async def lose_the_database(*_):
        raise ConnectionResetError

    api = await start(worker=False)
    await api.submit(queries(1, 2))
    monkeypatch.setattr(batches, "close", lose_the_database)
    await api.call("DELETE", "/v1/datasets/d", None, 503)
    await api.get("/v1/datasets/d")


async def test_resume_during_a_delete_does_not_reopen_the_batch(service, provider):
    provider.respond = lambda call: Reply.refusal()
    batch = await service.batch(queries(1, 1))
    async with service.context.database.transaction() as connection:
        await locks.lock_dataset(connection, "d")
        await datasets.set_archived(connection, await datasets.get(connection, "d"), True)
        resuming = asyncio.create_task(service.post(f"/v1/batches/{batch['id']}/resume", None, 409))
        await eventually(lambda: resuming.done() or service.is_blocked())
    await resuming


async def test_purge_lets_its_calls_finish_that_another_dataset_waits_for(service, provider):
    provider.delay = 1
    await service.submit(queries(1, 4))
    await eventually(lambda: len(provider.calls) == 4)
    await service.submit(queries(1, 4))
    waiting = await service.submit(queries(1, 3), dataset="e")

    async def all_have_joined():
        return await service.rows("backlog") == 0

    await eventually(all_have_joined)
    await service.call("DELETE", "/v1/datasets/d", purge=True)
    batch = await service.wait(waiting)
    assert (batch["labels"], batch["cost_usd"], len(provider.calls)) == (counts(cached=3), 0, 4)
    assert [await service.rows(t) for t in ("labels", "texts", "owed", "jobs")] == [3, 4, 0, 0]


async def test_call_that_outlives_its_purged_payer_and_fails_is_asked_again(service, provider):
    provider.delay, provider.respond = 0.6, lambda call: Reply.drop()
    await service.submit(queries(1, 1))
    await eventually(lambda: provider.calls)
    waiting = await service.submit(queries(1, 1), dataset="e")
    await service.wait(waiting, 0.1)
    provider.delay, provider.respond = 0, marked_grade
    await service.call("DELETE", "/v1/datasets/d", purge=True)
    assert (await service.wait(waiting))["status"] == "done"
    assert [await service.rows(t) for t in ("labels", "owed", "backlog")] == [1, 0, 0]


@pytest.mark.parametrize("route", ["/v1/batches", "/v1/judge"])
async def test_purged_words_are_in_no_table_and_in_no_statistics(start, provider, route):
    api = await start(judge_table("a", provider.url, PRICED, "explain = true"))
    provider.respond = lambda call: Reply.grade(1, "SECRET", model=call.passage[-1])
    rubric = {"extends": "graded", "instructions": "SECRET"}
    candidates = [{"text": f"SECRET {n}", "fields": {"f": "SECRET"}} for n in range(4)]
    for text in ("SECRET one", "SECRET two"):
        asked = {"text": text, "context": "SECRET"}
        body = {"query": asked, "candidates": candidates}
        if route == "/v1/batches":
            asked |= {"candidates": candidates, "tags": {"t": "SECRET"}}
            body = {"dataset": "d", "queries": [asked]}
        await api.post(route, body | {"rubric": rubric}, 202, wait=60)
    await api.sql("ANALYZE " + ", ".join(metadata.tables))
    if route == "/v1/batches":
        await api.call("DELETE", "/v1/datasets/d", purge=True)
    else:
        await api.call("DELETE", "/v1/judge/texts")
    for table in (*metadata.tables, "pg_stats"):
        assert not await api.sql(f"SELECT 1 FROM {table} AS t WHERE t::text ~ 'SECRET'"), table


async def test_part_of_a_purged_batch_is_refused_and_leaves_the_judge_working(service):
    request = BatchRequest(queries=queries(1, 1))
    request.part_of, _ = await submit_interactive(service.context, request)
    await service.call("DELETE", "/v1/judge/texts")
    with pytest.raises(NotFoundError):
        await submit_interactive(service.context, request)
    assert (await service.batch(queries(1, 1)))["status"] == "done"


async def test_purge_lets_a_packed_call_finish_that_another_dataset_wants_in_part(start, provider):
    api = await start(judge_table("a", provider.url, PRICED, "pack = 4"))
    provider.delay = 1
    await api.submit(queries(1, 4))
    await eventually(lambda: provider.calls)
    wanted = query("q0", [0, 1, 2, 3])
    wanted["candidates"] = wanted["candidates"][2:]
    waiting = await api.submit([wanted], dataset="e")

    async def has_joined():
        return await api.rows("backlog") == 0

    await eventually(has_joined)
    await api.call("DELETE", "/v1/datasets/d", purge=True)
    assert ((await api.wait(waiting))["status"], len(provider.calls)) == ("done", 1)
    assert [item["grade"] for item in await api.labels("e")] == [2, 3]
    assert [await api.rows(t) for t in ("labels", "texts", "owed", "jobs")] == [2, 3, 0, 0]


async def test_judge_route_gives_every_grade_though_a_purge_takes_cached_ones(service, provider):
    await service.batch([query("q", [3])])
    provider.delay = 0.5
    body = {"query": "question q", "candidates": ["passage 0 of q, grade=3", "new, grade=1"]}
    judging = asyncio.create_task(service.post("/v1/judge", body))
    await eventually(lambda: len(provider.calls) == 2)
    await service.call("DELETE", "/v1/datasets/d", purge=True)
    assert [item["grade"] for item in (await judging)["items"]] == [3, 1]


async def test_judge_route_says_so_when_its_own_texts_are_purged(service, provider):
    provider.delay = 0.5
    judging = asyncio.create_task(
        service.post("/v1/judge", {"query": "q", "candidates": ["p"]}, 409)
    )
    await eventually(lambda: provider.calls)
    await service.call("DELETE", "/v1/judge/texts")
    assert "a purge removed" in await judging
    assert await service.rows("texts") == 0


async def test_purge_keeps_a_text_that_another_dataset_has_in_any_role(service):
    await service.batch([{"text": "asked", "candidates": ["shared", "a question", "own"]}])
    other = [
        {"text": "a question", "candidates": ["asked"]},
        {"id": "q", "text": "more", "candidates": ["shared"]},
    ]
    await service.batch(other, dataset="other")
    report = await service.call("DELETE", "/v1/datasets/d", purge=True)
    assert (report["removed"]["texts"], report["kept"]) == (1, {"texts": 3, "labels": 0})


@pytest.mark.parametrize("wording", [None, "an earlier wording"])
async def test_label_of_a_hit_belongs_to_its_dataset_whichever_list_has_the_querys_text(
    service, wording
):
    asked = query("q", [3])
    await service.batch([asked | {"text": wording or asked["text"]}], strategy="on_demand")
    hits = [{"id": "q", "text": wording, "candidates": [{"id": "hit", "text": "grade=2"}]}]
    await service.post("/v1/datasets/d/hits", {"queries": hits})
    await service.batch([asked], strategy="on_demand")
    body = {"run": {"q": ["hit"]}, "measures": ["P@1"], "judge_missing": True}
    await service.post("/v1/datasets/d/evaluate", body, wait=60)
    assert await service.rows("labels") == 1

    assert (await service.call("DELETE", "/v1/judge/texts"))["removed"]["labels"] == 0
    assert (await service.call("DELETE", "/v1/datasets/d", purge=True))["removed"]["labels"] == 1
