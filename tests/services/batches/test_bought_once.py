"""A pair is bought once per fingerprint."""

import asyncio
from collections import Counter

from tests.harness import counts, eventually, judge_table, queries, query
from tests.loopback import Reply, marked_grade


async def test_same_pairs_cost_nothing_under_any_ids_or_dataset(panel, provider):
    posted = queries(3, 4)
    await panel.batch(posted)
    again = await panel.batch(posted)
    assert (again["labels"], again["revision"], again["cost_usd"]) == (counts(cached=36), 1, 0)
    renamed = [
        {"id": n, "text": q["text"], "candidates": [c["text"] for c in reversed(q["candidates"])]}
        for n, q in enumerate(posted)
    ]
    assert (await panel.batch(renamed, dataset="other"))["labels"] == counts(cached=36)
    assert len(provider.calls) == 36


async def test_editing_one_passage_makes_one_call_a_judge(panel):
    posted = queries(3, 4)
    await panel.batch(posted)
    posted[1]["candidates"][2]["text"] += "!"
    assert (await panel.batch(posted))["labels"] == counts(cached=33, judged=3)


async def test_text_saved_another_way_is_the_same_text(service):
    await service.batch([{"id": "q", "text": "café", "candidates": ["one\ntwo"]}])
    saved = {"id": "q", "text": "\ufeffcafe\u0301 ", "candidates": ["one\r\ntwo\r\n"]}
    assert (await service.batch([saved]))["labels"] == counts(cached=1)


async def test_context_and_rubric_are_part_of_the_key(service):
    await service.batch([query("q", [1])])
    assert (await service.batch([query("q", [1], context="c")]))["labels"] == counts(judged=1)
    binary = await service.batch([query("q", [1])], dataset="e", rubric="binary")
    assert binary["labels"] == counts(judged=1)


async def test_renaming_a_judge_or_changing_its_limits_buys_nothing(start, provider):
    await (await start()).batch(queries(2, 4))
    renamed = await start(judge_table("z", provider.url, "concurrency = 3", model="a"))
    assert (await renamed.batch(queries(2, 4)))["labels"] == counts(cached=8)
    assert (await renamed.batch(queries(2, 4), judges=["z"]))["labels"] == counts(cached=8)
    assert (await renamed.get("/v1/datasets/d"))["panel"] == ["z"]


async def test_moving_the_threshold_buys_nothing_and_moves_the_verdicts(start, provider):
    await (await start()).batch([query("q", [1, 2, 3])])
    api = await start(judge_table("a", provider.url) + "[rubrics.graded]\nrelevant_from = 3")

    async def verdicts():
        return [item["relevant"] for item in await api.labels()]

    await api.batch([query("q", [1, 2, 3])])
    assert await verdicts() == [False, True, True]  # the dataset keeps its own copy until asked
    await api.batch([query("q", [1, 2, 3])], rubric="graded")
    assert await verdicts() == [False, False, True]
    await api.call("PATCH", "/v1/datasets/d", {"rubric": {"name": "graded", "relevant_from": 1}})
    assert await verdicts() == [True, True, True]
    assert len(provider.calls) == 3


async def test_edited_judge_neither_hides_labels_nor_buys_them_unasked(start, provider):
    await (await start()).batch([query("q", [3])])
    api = await start(judge_table("a", provider.url, model="newer"))
    assert (await api.labels())[0]["labels"] == {"a": {"grade": 3}}
    for settings in ({}, {"judges": ["a"]}):
        assert "PATCH /v1/datasets/d" in await api.batch([query("q", [3])], 409, **settings)
    await api.call("PATCH", "/v1/datasets/d", {"panel": ["a"]})
    assert len(provider.calls) == 1
    assert (await api.batch([query("q", [3])]))["labels"] == counts(judged=1)
    assert await api.rows("labels") == 2


async def test_worker_with_another_configuration_never_answers(start, provider):
    api = await start(worker=False)
    other = await start(judge_table("a", provider.url, model="other"))
    batch_id = await api.submit(queries(1, 2))
    await other.batch(queries(1, 2), dataset="e")
    assert (await api.wait(batch_id, 0.3))["labels"] == counts(pending=2)


async def test_one_model_cannot_vote_twice(start, provider):
    api = await start(judge_table("a", provider.url) + judge_table("b", provider.url, model="a"))
    assert "the same settings" in await api.batch(queries(1, 1), 422)


async def test_overlapping_batches_on_two_workers_buy_each_pair_once(start, provider):
    provider.delay = 0.02
    services = [await start(), await start()]
    posted = queries(12, 50)
    orders = [posted, posted[::-1], posted[3:9], posted]
    batches = await asyncio.gather(
        *(services[n % 2].batch(order, dataset=f"d{n}") for n, order in enumerate(orders))
    )
    assert set(Counter(call.passage for call in provider.calls).values()) == {1}
    assert sum(batch["labels"]["judged"] for batch in batches) == len(provider.calls) == 600
    assert {batch["status"] for batch in batches} == {"done"}
    for table in ("jobs", "job_log", "owed", "backlog"):
        assert await services[0].rows(table) == 0


async def test_shared_pair_that_fails_fails_in_both_batches(service, provider):
    provider.delay, provider.respond = 0.5, lambda call: Reply.refusal()
    first = await service.submit([query("q", [1])])
    await eventually(lambda: provider.calls)
    second = await service.batch([query("q", [1])], dataset="e")
    assert second["labels"] == (await service.wait(first))["labels"] == counts(failed=1)
    provider.delay, provider.respond = 0, marked_grade
    await service.post(f"/v1/batches/{first}/resume", wait=60)
    resumed = await service.post(f"/v1/batches/{second['id']}/resume", wait=60)
    assert (resumed["status"], resumed["labels"]) == ("done", counts(cached=1))


async def test_lookup_calls_no_judge_and_stores_nothing(service, provider):
    await service.batch([query("q", [3])])
    page = await service.post("/v1/labels/lookup", {"queries": [query("q", [3, 2])]})
    assert [(i["relevant"], i["labels"]) for i in page["items"]] == [
        (True, {"a": {"grade": 3}}),
        (None, {"a": {"grade": None}}),
    ]
    assert (len(provider.calls), await service.rows("texts"), await service.rows("batches")) == (
        1,
        2,
        1,
    )


async def test_judge_route_takes_each_shape_and_shares_the_cache(service, provider):
    texts = ["grade=3 a", "grade=0 b"]
    shapes = [
        {"query": "why", "candidates": texts},
        {
            "query": "why",
            "candidates": [{"id": n, "text": t, "url": "x"} for n, t in enumerate(texts)],
        },
        {
            "query": {"qid": 7, "text": "why"},
            "candidates": [
                {"docid": 1, "score": 9.1, "doc": {"segment": texts[0], "url": "t"}},
                {"docid": "b", "score": 9.5, "doc": texts[1]},
            ],
        },
    ]
    for shape in shapes:
        reply = await service.post("/v1/judge", shape)
        assert [(item["rank"], item["grade"]) for item in reply["items"]] == [(1, 3), (2, 0)]
    assert [(item["query_id"], item["doc_id"]) for item in reply["items"]] == [
        ("7", "1"),
        ("7", "b"),
    ]
    batch = await service.batch([{"text": "why", "candidates": texts}])
    assert (batch["labels"], len(provider.calls)) == (counts(cached=2), 2)
    assert len(await service.all("/v1/datasets")) == 1


async def test_judge_route_says_what_is_pending_when_time_runs_out(start):
    api = await start(worker=False)
    reply = await api.post("/v1/judge", {"query": "q", "candidates": ["p"]}, 202, wait=0)
    assert (reply["items"][0]["relevant"], reply["batch"]["labels"]) == (None, counts(pending=1))
