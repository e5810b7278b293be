"""What follows when a provider misbehaves, and when the owner steps in."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from semrecall.store import lanes
from semrecall.worker import circuit_breaker
from semrecall.worker.job import PROBE
from tests.harness import PRICED, counts, eventually, judge_table, queries, query
from tests.loopback import Reply, in_turn, marked_grade


def asked(provider):
    return Counter(call.passage for call in provider.calls if call.passage != PROBE.passage)


@pytest.mark.parametrize("reply", [Reply.error(500), Reply.drop(), Reply.error(400)])
async def test_pair_that_always_fails_fails_alone(service, provider, reply):
    provider.respond = lambda call: reply if "grade=9" in call.passage else marked_grade(call)
    batch = await service.batch([query("q", [1] * 20 + [9])])
    assert (batch["status"], batch["labels"]) == ("partial", counts(judged=20, failed=1))
    assert asked(provider)["passage 20 of q, grade=9"] == (1 if reply.status == 400 else 4)


async def test_429_uses_up_no_attempt(service, provider):
    provider.respond = in_turn(*[Reply.error(429)] * 4, *[Reply.error(503)] * 2, Reply.grade(2))
    batch = await service.batch([query("q", [2])])
    assert (batch["labels"], batch["judges"]["a"]["calls"]) == (counts(judged=1), 7)


async def test_long_retry_after_pauses_the_judge_until_then(service, provider):
    provider.respond = lambda call: Reply.error(429, headers={"Retry-After": "600"})
    batch_id = await service.submit(queries(1, 30))
    judge = (await service.wait(batch_id, 1.5))["judges"]["a"]
    assert (judge["pause_code"], judge["resumes_by_itself"], judge["failed"]) == (
        "rate_limited",
        True,
        0,
    )
    assert len(provider.calls) <= circuit_breaker.FIRST_CALLS


@pytest.mark.parametrize(
    ("reply", "code", "named"),
    [
        (Reply.error(401), "bad_key", "credentials"),
        (Reply.error(429, {"error": {"type": "insufficient_quota"}}), "quota", "Add credit"),
        (Reply.error(404), "not_found", "model"),
        (
            Reply.error(
                400, {"error": {"code": "unsupported_parameter", "message": "no temperature"}}
            ),
            "bad_parameter",
            "temperature",
        ),
    ],
)
async def test_judge_pauses_after_a_handful_of_calls_and_the_others_go_on(
    panel, provider, reply, code, named
):
    provider.respond = lambda call: reply if call.model == "b" else marked_grade(call)
    batch = await panel.batch(queries(4, 50), 202)
    assert (batch["status"], batch["labels"]) == ("paused", counts(judged=400, pending=200))
    assert batch["judges"]["b"]["pause_code"] == code
    assert named in batch["reason"]
    assert sum(call.model == "b" for call in provider.calls) <= circuit_breaker.FIRST_CALLS


async def test_resume_after_a_restart_with_the_right_key_buys_only_what_is_missing(
    start, provider, monkeypatch
):
    toml = judge_table("a", provider.url, 'api_key_env = "JUDGE_KEY"')
    unset = await start(toml)
    batch = await unset.batch(queries(2, 50), 202)
    assert "set JUDGE_KEY" in batch["reason"]
    await unset.stop()

    def revoked_midway(call):
        good = call.headers["authorization"] == "Bearer new" or len(provider.calls) <= 30
        return marked_grade(call) if good else Reply.error(401)

    provider.respond = revoked_midway
    for key, labels in [("old", counts(judged=30, pending=70)), ("new", counts(judged=100))]:
        monkeypatch.setenv("JUDGE_KEY", key)
        api = await start(toml)
        assert (await api.post(f"/v1/batches/{batch['id']}/resume", wait=60))["labels"] == labels
        await api.stop()
    assert sum(call.headers["authorization"] == "Bearer new" for call in provider.calls) == 70


async def test_rerouted_model_pauses_the_judge_until_it_is_accepted(service, provider):
    await service.batch([query("q", [1])])
    provider.respond = lambda call: Reply.grade(3, model="successor")
    batch = await service.batch([query("r", [3] * 100)], 202)
    assert batch["labels"] == counts(pending=100)
    assert "successor" in batch["reason"]
    resume = f"/v1/batches/{batch['id']}/resume"
    assert (await service.post(resume, wait=60))["status"] == "paused"
    assert (await service.post(resume, {"accept_model": True}, wait=60))["status"] == "done"
    assert (await service.get("/v1/datasets/d"))["judges"]["a"]["answered_by"] == ["a", "successor"]


async def test_answers_of_a_rerouted_model_count_only_once_accepted_and_are_bought_once(
    service, provider
):
    provider.respond = lambda call: Reply.grade(3, model="a" if len(provider.calls) < 9 else "b")
    batch = await service.batch([query("q", [3] * 100)], 202)
    graded = [item for item in await service.labels() if item["grade"] is not None]
    assert len(graded) == batch["labels"]["judged"] == 8
    done = await service.post(f"/v1/batches/{batch['id']}/resume", {"accept_model": True}, wait=60)
    assert (done["status"], len(provider.calls)) == ("done", 100)
    models = Counter(item["labels"]["a"]["model"] for item in await service.labels(details=True))
    assert models == {"a": 8, "b": 92}


async def test_answers_that_were_kept_aside_are_not_bought_again(service, provider):
    await service.batch([query("q", [1])])
    provider.respond = lambda call: Reply.grade(3, model="successor")
    body = {"query": "again", "candidates": list("abcde")}
    for _ in range(10):
        batch = (await service.post("/v1/judge", body, 202))["batch"]
        assert "successor" in batch["reason"]
    assert len(provider.calls) == 1 + 5

    provider.respond = marked_grade
    assert (await service.post(f"/v1/batches/{batch['id']}/resume", wait=60))["status"] == "done"


@pytest.mark.parametrize(("size", "works_until"), [(1, 0), (300, 0), (300, 120), (300, 298)])
async def test_outage_pauses_resumes_by_itself_and_fails_no_pair(
    service, provider, size, works_until
):
    provider.respond = lambda call: (
        marked_grade(call) if len(provider.calls) <= works_until else Reply.error(503)
    )
    batch_id = await service.submit(queries(1, size))

    async def pauses():
        return (await service.wait(batch_id, 0))["judges"]["a"]["pause_code"] == "outage"

    await eventually(pauses)
    await asyncio.sleep(1.2)  # through a retry that fails too
    provider.respond = marked_grade
    assert (await service.wait(batch_id))["labels"] == counts(judged=size)


async def test_judge_that_never_gives_a_grade_is_paused_before_it_wastes_much(
    service, provider, monkeypatch
):
    monkeypatch.setattr(circuit_breaker, "FUTILE_IN_A_ROW", 20)
    provider.respond = lambda call: Reply.cut_off()
    batch = await service.batch(queries(10, 100), 202)
    assert "max_output_tokens" in batch["reason"]
    assert len(provider.calls) < 200


async def test_cancel_stops_the_spending_keeps_what_was_paid_and_spares_shared_pairs(
    start, provider
):
    provider.delay = 0.1
    api = await start(judge_table("a", provider.url, PRICED, "concurrency = 4"))
    doomed = await api.submit(queries(4, 20))
    await eventually(lambda: provider.calls)
    spared = await api.submit(queries(4, 20)[2:3], dataset="e")
    await api.wait(spared, 0.1)
    cancelled = await api.post(f"/v1/batches/{doomed}/cancel")
    before = len(provider.calls)
    assert (cancelled["status"], cancelled["labels"]["pending"]) == ("cancelled", 0)

    assert (await api.wait(spared))["labels"] == counts(judged=20)
    assert len(provider.calls) <= before + 4 + 20
    assert set(asked(provider).values()) == {1}
    bought = len(provider.calls) - 20
    assert (await api.wait(doomed))["labels"] == counts(judged=bought, skipped=80 - bought)
    assert [await api.rows(table) for table in ("jobs", "owed", "backlog")] == [0, 0, 0]
    await api.get(f"/v1/batches/{doomed}/agreement")
    assert "Submit it again" in await api.post(f"/v1/batches/{doomed}/resume", None, 409)


async def test_cancel_also_stops_pairs_that_wait_to_be_retried(service, provider):
    provider.respond = lambda call: Reply.error(429, headers={"Retry-After": "30"})
    batch_id = await service.submit(queries(1, 3))
    await eventually(lambda: len(provider.calls) == 3)
    await service.post(f"/v1/batches/{batch_id}/cancel")

    async def emptied():
        return await service.rows("owed") == 0

    await eventually(emptied, 10)
    assert len(provider.calls) == 3
    assert await service.rows("backlog") == 0


async def test_stopping_stores_the_calls_in_flight_and_hands_the_rest_back(start, provider):
    provider.delay = 0.2
    api, worker = await start(worker=False), await start()
    batch_id = await api.submit(queries(2, 50))
    await eventually(lambda: len(provider.calls) > 10)
    await worker.stop()
    assert await api.rows("labels") == len(provider.calls) < 100
    await start()
    assert (await api.wait(batch_id))["status"] == "done"
    assert len(provider.calls) == 100


async def test_concurrency_holds_over_all_workers_and_rubrics(start, provider):
    provider.delay = 0.05
    toml = judge_table("a", provider.url, "concurrency = 6")
    services = [await start(toml), await start(toml)]
    await asyncio.gather(
        services[0].batch(queries(2, 40)),
        services[1].batch([query("q", [1] * 80)], dataset="e", rubric="binary"),
    )
    assert provider.peak_in_flight == 6


async def test_small_batch_and_judge_route_go_ahead_of_a_large_batch(start, provider):
    provider.delay = 0.05
    api = await start(judge_table("a", provider.url, "concurrency = 4"))
    await api.submit(large := queries(30, 100))
    await eventually(lambda: provider.calls)
    await api.batch([query("small", [1] * 5)], dataset="e")
    queued = [candidate["text"] for candidate in large[1]["candidates"][-3:]]
    await api.post("/v1/judge", {"query": large[1]["text"], "candidates": [*queued, "new"]})
    assert len(provider.calls) < 150  # in plain order, those three come after 197 others
    assert set(asked(provider).values()) == {1}


async def test_403_for_one_text_fails_that_pair_and_for_all_pauses_the_judge(service, provider):
    provider.respond = lambda call: (
        Reply.error(403) if "grade=9" in call.passage else marked_grade(call)
    )
    assert (await service.batch([query("q", [9] + [1] * 30)]))["labels"] == counts(
        judged=30, failed=1
    )
    provider.respond = lambda call: Reply.error(403)
    batch = await service.batch([query("r", [1] * 300)], 202)
    assert (batch["judges"]["a"]["pause_code"], batch["labels"]) == (
        "forbidden",
        counts(pending=300),
    )


async def test_outage_of_dropped_calls_does_not_eat_the_cap(service, provider):
    provider.respond = lambda call: Reply.drop()
    batch_id = await service.submit(queries(1, 50), max_cost_usd=0.5)
    await service.wait(batch_id, 4)
    provider.respond = marked_grade
    assert (await service.wait(batch_id))["labels"] == counts(judged=50)


async def test_workers_that_were_held_up_do_not_take_each_others_jobs(start, provider, monkeypatch):
    monkeypatch.setattr(lanes, "SILENCE", timedelta(seconds=3))
    provider.delay = 0.2
    api, _ = await start(), await start()
    batch_id = await api.submit(queries(4, 100))
    await eventually(lambda: len(provider.calls) > 100)
    async with api.context.database.transaction() as connection:
        await lanes.lock_lanes(connection, await lanes.all_entrypoints(connection))
        await asyncio.sleep(4)
    assert (await api.wait(batch_id))["status"] == "done"
    assert len(provider.calls) == 400
