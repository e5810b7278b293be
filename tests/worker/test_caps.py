"""Caps on cost, calls and rate."""

import time
from datetime import timedelta
from uuid import uuid4

import pytest

from semrecall.store import lanes
from semrecall.store.postgres.database import sql
from semrecall.store.queue import jobs, pending
from tests.harness import CALL_COST, PRICED, counts, eventually, judge_table, queries, query
from tests.loopback import Reply, in_turn, marked_grade


async def test_cap_holds_on_two_workers_and_resume_raises_it(start, provider):
    provider.delay = 0.01
    toml = "".join(judge_table(n, provider.url, PRICED, "max_output_tokens = 8") for n in "ab")
    api, _ = await start(toml), await start(toml)
    batch = await api.batch(queries(4, 50), 202, max_cost_usd=0.02)
    assert (batch["status"], batch["judges"]["a"]["pause_code"]) == ("paused", "cost_cap")
    assert batch["cost_usd"] == pytest.approx(len(provider.calls) * CALL_COST)
    assert 0.018 < batch["cost_usd"] <= 0.02
    done = await api.post(f"/v1/batches/{batch['id']}/resume", {"max_cost_usd": 1}, wait=60)
    assert (done["labels"], len(provider.calls)) == (counts(judged=400), 400)


async def test_paused_batch_ends_once_others_have_bought_all_its_labels(start, provider):
    api = await start(judge_table("a", provider.url))
    first = (await api.batch(queries(3, 4), 202, max_calls=2))["id"]
    await api.batch(queries(3, 4)[::2], dataset="some")
    assert (await api.wait(first, 0))["status"] == "paused"
    await api.batch(queries(3, 4), dataset="all")
    ended = await api.wait(first, 0)
    assert (ended["status"], ended["labels"]) == ("done", counts(judged=2, cached=10))
    assert await api.get(f"/v1/batches/{first}/agreement")
    assert (len(provider.calls), await api.rows("backlog")) == (12, 0)


async def test_paused_judge_missing_ends_after_a_second_one_with_a_higher_cap(service, provider):
    await service.batch(queries(3, 4), strategy="on_demand")
    body = {"run": {f"q{n}": ["d0", "d1", "x", "y"] for n in range(3)}, "judge_missing": True}
    await service.post("/v1/datasets/d/metrics", body | {"max_cost_usd": 0}, 202, wait=60)
    await service.post("/v1/datasets/d/metrics", body, wait=60)
    listed = await service.all("/v1/batches")
    assert [batch["status"] for batch in listed] == ["done"] * 3
    assert listed[0]["labels"]["judged"] == listed[1]["labels"]["cached"] == len(provider.calls)


async def test_cap_holds_when_every_reply_is_as_dear_as_it_can_be_and_is_retried(service, provider):
    provider.respond = lambda call: Reply.text("no JSON", output_tokens=4096)
    batch = await service.batch(queries(1, 100), 202, max_cost_usd=0.1)
    assert 0.08 < len(provider.calls) * (100 + 2 * 4096) / 1e6 == pytest.approx(batch["cost_usd"])
    assert batch["cost_usd"] <= 0.1


async def test_call_with_no_reply_counts_at_its_worst_against_the_cap(service, provider):
    provider.respond = in_turn(Reply.drop(), Reply.grade(1))
    batch = await service.batch([query("q", [1])])
    assert batch["cost_usd"] == pytest.approx(CALL_COST)
    assert batch["committed_usd"] > CALL_COST + 2 * 4096 / 1e6


async def test_cap_of_zero_still_serves_the_cache_and_free_judges(start, provider):
    free = judge_table("free", provider.url, "prices = { input = 0, output = 0 }")
    api = await start(judge_table("a", provider.url, PRICED) + free)
    await api.batch([query("q", [1])], dataset="e", judges=["a"])
    batch = await api.batch([query("q", [1, 2])], 202, max_cost_usd=0)
    assert batch["labels"] == counts(cached=1, judged=2, pending=1)


async def test_judge_of_unknown_price_has_a_cap_on_calls(start, provider):
    api = await start(judge_table("a", provider.url))
    batch = await api.batch(queries(1, 100), 202, max_calls=37)
    assert (len(provider.calls), batch["judges"]["a"]["pause_code"]) == (37, "call_cap")
    done = await api.post(f"/v1/batches/{batch['id']}/resume", {"max_calls": 100}, wait=60)
    assert done["status"] == "done"


@pytest.mark.parametrize(
    "limit", ["requests_per_minute = 3000", "tokens_per_minute = 13e6"], ids=["requests", "tokens"]
)
async def test_declared_limit_holds_over_two_workers(start, provider, limit):
    arrivals = []
    provider.respond = lambda call: arrivals.append(time.monotonic()) or marked_grade(call)
    toml = judge_table("a", provider.url, limit)
    api, _ = await start(toml), await start(toml)
    began = time.monotonic()
    await api.batch(queries(2, 50))
    # A slow machine only makes calls later, so this cannot fail by chance.
    assert all(at - began >= number / 51 for number, at in enumerate(arrivals))


async def test_jobs_of_a_lost_worker_are_taken_over_and_reserved_again(
    start, provider, monkeypatch
):
    api, worker = (
        await start(worker=False),
        await start(judge_table("a", provider.url, PRICED, "concurrency = 1")),
    )
    provider.delay = 0.3
    batch_id = await api.submit(queries(1, 4))
    await eventually(lambda: provider.calls)
    await worker.stop()
    (entrypoint,) = (await api.sql("SELECT entrypoint FROM judges"))[0]
    async with api.context.database.transaction() as connection:
        lane = await lanes.lock_lane(connection, entrypoint)
        lost = await pending.pick(lane, await jobs.dequeue(lane, uuid4(), 2, lanes.SILENCE))
    monkeypatch.setattr(lanes, "SILENCE", timedelta(seconds=1.5))
    await start()
    batch = await api.wait(batch_id)
    assert batch["labels"] == counts(judged=4)
    forfeited = sum(job.reserved_usd for job in lost)
    assert batch["committed_usd"] == pytest.approx(4 * CALL_COST + forfeited) != batch["cost_usd"]


async def test_parts_of_a_split_batch_share_one_cap(start, provider):
    api = await start(judge_table("a", provider.url))
    first = await api.batch(queries(1, 30, "a"), max_calls=50)
    second = await api.batch(queries(1, 30, "b"), 202, part_of=first["id"])
    assert (second["labels"], second["max_calls"]) == (counts(judged=20, pending=10), 50)
    assert "part_of" in await api.batch(queries(1, 1), 409, dataset="e", part_of=first["id"])
    done = await api.post(f"/v1/batches/{second['id']}/resume", {"max_calls": 60}, wait=60)
    assert (done["status"], (await api.wait(first["id"]))["max_calls"]) == ("done", 60)


async def test_cap_holds_when_queued_jobs_meet_a_worker_with_a_larger_output_cap(start, provider):
    provider.delay = 0.1
    first = await start(judge_table("a", provider.url, PRICED, "max_output_tokens = 8"))
    batch_id = await first.submit(queries(2, 100), max_cost_usd=0.5)
    await eventually(lambda: provider.calls)
    await first.stop()
    provider.delay, provider.respond = 0, lambda call: Reply.grade(1, output_tokens=4000)
    batch = await (await start()).wait(batch_id)
    assert (batch["status"], batch["committed_usd"]) == ("paused", pytest.approx(batch["cost_usd"]))
    assert 0.49 < batch["cost_usd"] <= 0.5


async def test_lowered_cap_applies_to_the_jobs_that_are_queued(start, provider):
    provider.delay = 0.1
    api = await start(judge_table("a", provider.url, "concurrency = 2"))
    batch_id = await api.submit(queries(1, 100))
    await eventually(lambda: provider.calls)
    resume = f"/v1/batches/{batch_id}/resume"
    assert "has spent" in await api.post(resume, {"max_calls": 0}, 409)
    await api.post(resume, {"max_calls": 30}, wait=60)
    assert len(provider.calls) == 30


async def test_shared_cap_cannot_be_lowered_past_its_use_through_a_part_that_is_done(
    start, provider
):
    api = await start(judge_table("a", provider.url))
    first = await api.batch(queries(1, 1, "a"))
    await api.batch(queries(1, 9, "b"), part_of=first["id"])
    resume = f"/v1/batches/{first['id']}/resume"
    assert "has spent" in await api.post(resume, {"max_calls": 5}, 409)


async def test_dollar_cap_that_cannot_hold_is_refused_before_any_call(start, provider):
    api = await start(judge_table("a", provider.url))
    await api.batch(queries(1, 3), dataset="lazy", strategy="on_demand", max_cost_usd=0)
    missing = {"run": {"q0": ["d0"]}, "judge_missing": True}
    for path, body in (
        ("/v1/batches", {"queries": queries(1, 3)}),
        ("/v1/judge", {"query": "q", "candidates": ["p"]}),
        ("/v1/datasets/lazy/metrics", missing | {"k": 3}),
    ):
        for dollars in 0, 50:
            assert "`prices`" in await api.post(path, body | {"max_cost_usd": dollars}, 422)
    assert "`prices`" in (await api.batch(queries(1, 3), dry_run=True, max_cost_usd=5))["refusal"]
    assert (provider.calls, await api.rows("batches")) == ([], 1)

    both = await api.batch(queries(1, 3), 202, max_cost_usd=0, max_calls=2)
    assert (len(provider.calls), both["judges"]["a"]["cap"]) == (2, "max_calls")
    assert (await api.batch(queries(1, 2), max_cost_usd=0))["labels"] == counts(cached=2)


async def test_resume_refuses_a_dollar_cap_that_cannot_hold(start, provider):
    provider.respond = lambda call: Reply.refusal()
    api = await start(judge_table("a", provider.url))
    batch = await api.batch(queries(1, 3))
    resume = f"/v1/batches/{batch['id']}/resume"
    assert "`prices`" in await api.post(resume, {"max_cost_usd": 0}, 422)
    assert ((await api.wait(batch["id"]))["status"], len(provider.calls)) == ("partial", 3)


async def test_pages_name_the_cap_that_applies(start, provider):
    api = await start(judge_table("a", provider.url) + judge_table("b", provider.url, PRICED))
    for judges, cap in (
        (["a"], "cap 7 calls to judges of unknown price<"),
        (["b"], "cap $3.00<"),
        (["a", "b"], "cap $3.00, or 7 calls to judges of unknown price<"),
    ):
        await api.batch(queries(1, 1), judges=judges, max_cost_usd=3, max_calls=7)
        assert cap in (await api.client.get("/batches")).text


async def test_parts_are_cancelled_together(start, provider):
    api = await start(worker=False)
    first = await api.submit(queries(1, 3, "a"))
    ids = [first, *[await api.submit(queries(1, 3, name), part_of=first) for name in "bc"]]
    apart = await api.submit(queries(1, 2, "other"))
    cancelled = await api.post(f"/v1/batches/{ids[1]}/cancel")
    assert cancelled["other_parts"] == [ids[0], ids[2]]
    assert "was cancelled" in await api.batch(queries(1, 3, "late"), 409, part_of=first)
    await start()
    assert (await api.wait(apart))["status"] == "done"
    assert [(await api.wait(part))["status"] for part in ids] == ["cancelled"] * 3
    assert len(provider.calls) == 2


async def test_parts_are_resumed_together(start, provider):
    api = await start(judge_table("a", provider.url))
    first = await api.batch(queries(1, 5, "a"), 202, max_calls=2)
    second = await api.batch(queries(1, 5, "b"), 202, part_of=first["id"])
    await api.post(f"/v1/batches/{second['id']}/resume", {"max_calls": 10})
    assert [(await api.wait(part["id"]))["status"] for part in (first, second)] == ["done"] * 2


async def test_reply_that_costs_more_than_its_reservation_corrects_all_later_ones(start, provider):
    provider.delay, provider.respond = 0.02, lambda call: Reply.grade(1, output_tokens=2005)
    toml = judge_table(
        "a", provider.url, "prices = { input = 1, output = 10 }", "max_output_tokens = 64"
    )
    services = [await start(toml), await start(toml)]
    batch = await services[0].batch(queries(4, 100), 202, max_cost_usd=0.5)
    assert 0.45 < batch["cost_usd"] == pytest.approx(len(provider.calls) * 0.02015)
    assert batch["cost_usd"] <= 0.5
    for service in services:
        await service.stop()
    later = await (await start(toml)).batch(queries(1, 100, "later"), 202, max_cost_usd=0.05)
    assert 0 < later["cost_usd"] <= 0.05


async def test_call_whose_job_was_taken_over_still_counts(service, provider):
    provider.delay = 0.5
    batch_id = await service.submit(queries(1, 1))
    await eventually(lambda: provider.calls)
    async with service.context.database.transaction() as connection:
        (entrypoint,) = await lanes.all_entrypoints(connection)
        lane = await lanes.lock_lane(connection, entrypoint)
        (ended,) = await pending.remove(
            lane, [row.id for row in await sql(connection, "TABLE jobs")]
        )
        await pending.put_back(lane, ended.labels)
        await sql(connection, "UPDATE tallies SET owed = 0")
    await service.wait(batch_id)

    async def counts_both():
        return (await service.wait(batch_id))["judges"]["a"]["calls"] == len(provider.calls) == 2

    await eventually(counts_both, 5)
