import asyncio

import pytest

from tests.harness import CALL_COST, PRICED, counts, judge_table, queries, query
from tests.loopback import Reply, marked_grade


async def test_batch_is_judged_by_every_judge_and_its_counts_add_up(panel, provider):
    batch = await panel.batch([query("q1", [3, 0]), query("q2", [2])])
    assert (batch["status"], batch["dataset"], batch["revision"]) == ("done", "d", 1)
    assert batch["labels"] == counts(judged=9)
    assert batch["cost_usd"] == batch["committed_usd"] == pytest.approx(9 * CALL_COST)
    assert list(batch["judges"]) == ["a", "b", "c"]
    assert (
        batch["judges"]["b"].items() >= {"judged": 3, "paused": None, "input_tokens": 300}.items()
    )
    assert sorted(call.model for call in provider.calls) == sorted("abc" * 3)
    assert (await panel.labels())[0] == {
        "query_id": "q1",
        "doc_id": "d0",
        "rank": 1,
        "relevant": True,
        "grade": 3,
        "disputed": False,
        "labels": {name: {"grade": 3} for name in "abc"},
    }


async def test_batch_is_accepted_at_once_and_waits_for_a_worker(start):
    api = await start(worker=False)
    reply = await api.client.post("/v1/batches?wait=0.05", json={"queries": queries(1, 3)})
    batch = reply.json()
    assert (reply.status_code, batch["status"]) == (202, "queued")
    assert (batch["labels"], batch["judges"]["a"]["workers"]) == (counts(pending=3), 0)
    assert "has not ended" in await api.get(f"/v1/batches/{batch['id']}/agreement", 409)
    await start()
    ended = await api.get(reply.headers["location"], wait=60)
    assert (ended["status"], ended["judges"]["a"]["workers"]) == ("done", 1)


async def test_only_queries_are_required(service):
    body = {"queries": [{"text": "why", "candidates": ["grade=2", "no", "grade=2"]}]}
    batch = await service.post("/v1/batches", body, wait=60)
    assert batch["labels"] == counts(judged=2, cached=1)
    items = await service.labels(batch["dataset"])
    assert [item["relevant"] for item in items] == [True, False, True]
    assert len({item["doc_id"] for item in items}) == 3
    again = await service.post("/v1/batches", body, wait=60)
    assert again["dataset"] != batch["dataset"]
    assert await service.labels(again["dataset"]) == items


async def test_report_is_stored_at_the_end_and_does_not_move(panel, provider):
    provider.respond = lambda call: Reply.grade(3) if call.model == "c" else marked_grade(call)
    batch = await panel.batch(queries(2, 4))
    path = f"/v1/batches/{batch['id']}/agreement"
    stored = await panel.get(path)
    assert stored == await panel.get("/v1/datasets/d/agreement") | {
        "accuracy": None,
        "unmatched": None,
    }
    assert list(stored["judges"]["a"]) == ["kind", "in_panel", "labels", "relevant_rate", "grades"]
    assert [(pair["n"], pair["kappa"]) for pair in stored["pairs"]] == [(8, 1), (8, 0), (8, 0)]
    later = await panel.batch(queries(1, 3, "other"))
    assert await panel.get(path) == stored
    assert (await panel.get(f"/v1/batches/{later['id']}/agreement"))["candidates"] == 3
    assert (await panel.get("/v1/datasets/d/agreement"))["candidates"] == 11


async def test_failure_is_no_grade_and_resume_buys_only_it(service, provider):
    def respond(call):
        bad = {"1": Reply.refusal(), "2": Reply.text("Error 503"), "3": Reply.cut_off()}
        return bad.get(call.passage.split()[1], Reply.grade(2))

    provider.respond = respond
    batch = await service.batch([query("q", [2] * 5)])
    assert (batch["status"], batch["labels"]) == ("partial", counts(judged=2, failed=3))
    assert batch["cost_usd"] == pytest.approx(len(provider.calls) * CALL_COST)
    failed = await service.labels(failed=True)
    assert [(i["relevant"], i["grade"], i["labels"]["a"]["grade"]) for i in failed] == [
        (None,) * 3
    ] * 3
    assert [item["labels"]["a"]["error"] for item in failed] == ["refused", "malformed", "cut_off"]

    provider.respond, provider.calls = marked_grade, []
    resumed = await service.post(f"/v1/batches/{batch['id']}/resume")
    assert resumed["status"] in ("queued", "running")
    assert (await service.wait(batch["id"]))["labels"] == counts(judged=5)
    assert len(provider.calls) == 3
    assert await service.labels(failed=True) == []
    assert await service.rows("failures") == 0


async def test_failure_is_not_served_from_the_cache(service, provider):
    provider.respond = lambda call: Reply.refusal()
    assert (await service.batch([query("q", [3])]))["labels"] == counts(failed=1)
    provider.respond = marked_grade
    assert (await service.batch([query("q", [3])]))["labels"] == counts(judged=1)


async def test_unknown_price_is_null(start, provider):
    api = await start(judge_table("a", provider.url) + judge_table("b", provider.url, PRICED))
    batch = await api.batch([query("q", [3])])
    assert batch["cost_usd"] is batch["judges"]["a"]["cost_usd"] is None
    assert batch["judges"]["b"]["cost_usd"] == pytest.approx(CALL_COST)
    labels = (await api.labels(details=True))[0]["labels"]
    assert (labels["a"]["cost_usd"], labels["a"]["model"], labels["a"]["input_tokens"]) == (
        None,
        "a",
        100,
    )


async def test_tokens_that_a_provider_does_not_report_are_null(service, provider):
    bare = {"choices": [{"message": {"content": '{"grade": 3}'}}]}
    provider.respond = lambda call: Reply.error(200, bare)
    judge = (await service.batch([query("q", [3])]))["judges"]["a"]
    label = (await service.labels(details=True))[0]["labels"]["a"]
    assert (judge["calls"], label["grade"]) == (1, 3)
    for shown in (judge, label):
        assert shown["input_tokens"] is shown["output_tokens"] is shown["cost_usd"] is None


async def test_empty_passage_is_not_relevant_and_costs_no_call(panel, provider):
    batch = await panel.batch([{"id": "q", "text": "x", "candidates": ["grade=3", " \n"]}])
    assert (batch["labels"], len(provider.calls)) == (counts(judged=3, skipped=3), 3)
    empty = (await panel.labels())[1]
    assert (empty["relevant"], empty["labels"]["a"]) == (False, {"grade": 0, "empty": True})
    assert (await panel.get("/v1/datasets/d/agreement"))["pairs"][0]["n"] == 1


async def test_padding_is_never_judged(service, provider):
    padded = query("q", [1, 2])
    padded["candidates"].append({"id": -1, "text": "the corpus's last row", "score": -3.4e38})
    assert (await service.batch([padded], score_kind="similarity"))["labels"] == counts(judged=2)


async def test_no_judges_stores_ids_alone_with_an_empty_panel(service, provider):
    batch = await service.batch([{"id": 7, "candidates": [{"id": 1}, {"id": "007"}]}], judges=[])
    assert (batch["status"], batch["labels"], batch["cost_usd"]) == ("done", counts(), 0)
    assert (await service.get("/v1/datasets/d"))["panel"] == []
    assert [(i["query_id"], i["doc_id"]) for i in await service.labels()] == [
        ("7", "1"),
        ("7", "007"),
    ]
    assert provider.calls == []


async def test_on_demand_batch_ends_with_its_labels_skipped(service, provider):
    await service.batch([query("q", [1])], dataset="other")
    batch = await service.batch([query("q", [1, 2])], strategy="on_demand")
    assert (batch["status"], batch["labels"]) == ("done", counts(cached=1, skipped=1))
    assert len(provider.calls) == 1


async def test_judge_sees_context_and_judged_fields_but_no_tag_or_other_field(service, provider):
    fields = {
        "price": 20.0,
        "title": "Red kettle",
        "cost": "secret",
        "sizes": ["S", 2],
        "note": None,
    }
    posted = {"id": "q", "text": "kettle", "context": "for a gas hob", "tags": {"kind": "hidden"}}
    await service.batch(
        [posted | {"candidates": [{"id": "p", "fields": fields}]}],
        judged_fields=["title", "price", "note", "sizes"],
        rubric="esci",
    )
    (call,) = provider.calls
    assert call.query == "kettle\nContext: for a gas hob"
    assert call.passage == "title: Red kettle\nprice: 20\nsizes: S, 2"
    assert "substitute" in str(call.body)
    assert "secret" not in str(call.body)
    assert "hidden" not in str(call.body)
    stored = {"id": "p", "text": call.passage, "score": None, "fields": fields}
    assert await service.all("/v1/datasets/d/queries") == [posted | {"candidates": [stored]}]


async def test_own_rubric_comes_from_the_configuration_or_the_request(start, provider):
    rubric = {
        "instructions": "Is it polite?",
        "grades": {"1": "no", "5": "yes"},
        "relevant_from": 5,
    }
    toml = '[rubrics.tone]\ninstructions = "Is it polite?"\ngrades = { 1 = "no", 5 = "yes" }\n'
    api = await start(judge_table("a", provider.url) + toml + "relevant_from = 5")
    batch = await api.batch([query("q", [5, 1, 2])], rubric="tone")
    assert batch["labels"] == counts(judged=2, failed=1)
    assert [item["relevant"] for item in await api.labels()] == [True, False, None]
    inline = await api.batch([query("q", [5, 1])], dataset="e", rubric=rubric)
    assert inline["labels"] == counts(cached=2)


async def test_local_judges_refuse_a_rubric_that_they_cannot_follow(start):
    api = await start("", worker=False)
    rubric = {"extends": "graded", "instructions": "Is it polite?"}
    assert "cannot follow" in await api.batch(queries(1, 1), 422, rubric=rubric)


async def test_dry_run_is_net_of_the_cache_and_stores_nothing(service, provider):
    await service.batch([query("q", [1, 2])], dataset="other")
    posted = query("q", [1, 2, 3, 0])
    posted["candidates"].append({**posted["candidates"][-1], "id": "copy"})
    estimate = await service.batch([posted], dry_run=True)
    assert (estimate["labels"], estimate["calls"]) == (counts(cached=3, pending=2), 2)
    tokens = estimate["input_tokens"] + 2 * estimate["output_tokens"]
    assert estimate["cost_usd"] == pytest.approx(tokens / 1e6) != 0
    assert (len(provider.calls), await service.rows("batches"), await service.rows("texts")) == (
        2,
        1,
        3,
    )
    assert (await service.batch([posted]))["labels"] == counts(cached=3, judged=2)


async def test_repeated_idempotency_key_gives_the_first_batch(service):
    key, body = {"Idempotency-Key": "night-1"}, {"queries": queries(1, 2)}
    replies = await asyncio.gather(
        *(service.post("/v1/batches", body, headers=key, wait=60) for _ in range(4))
    )
    assert len({reply["id"] for reply in replies}) == await service.rows("datasets") == 1
    other = {"queries": queries(1, 3)}
    assert replies[0]["id"] in await service.post("/v1/batches", other, 409, headers=key)


async def test_empty_idempotency_key_counts_as_none(service):
    key, body = {"Idempotency-Key": ""}, {"queries": queries(1, 2)}
    replies = [await service.post("/v1/batches", body, headers=key, wait=60) for _ in range(2)]
    assert replies[0]["id"] != replies[1]["id"]


async def test_candidates_in_columns_are_the_same_request_as_in_a_list(service):
    listed = [{"id": 7, "text": "é\0", "score": 0.5}, {"id": "d", "text": "b", "score": 0.25}]
    columns = {f"{key}s": [candidate[key] for candidate in listed] for key in listed[0]}
    one_by_one = [candidate | {"fields": None} for candidate in listed]

    def post(candidates, status=202):
        body = {"queries": [{"text": "q", "candidates": candidates}], "judges": []}
        return service.post("/v1/batches", body, status, headers={"Idempotency-Key": "same"})

    assert len({(await post(form))["id"] for form in (one_by_one, listed, columns)}) == 1
    for uneven in (columns | {"ids": [7]}, {"d": 0.5}, {"ids": "d"}, {}):
        assert "lists of one length" in await post(uneven, 422)
    assert "candidate 'd', field text" in await post(columns | {"texts": ["a", 5]}, 422)
    assert "CANDIDATES" in await post({"ids": list(range(20_000))}, 422)


async def test_batches_are_listed_from_the_latest(service):
    ids = [(await service.batch(queries(1, 1), dataset=name))["id"] for name in "ded"]
    assert [batch["id"] for batch in await service.all("/v1/batches", limit=2)] == ids[::-1]
    assert [batch["id"] for batch in await service.all("/v1/batches", dataset="e")] == [ids[1]]
    await service.get("/v1/batches/nonsense", 404)
