import asyncio

from tests.harness import counts, queries, query
from tests.loopback import Reply, marked_grade


async def sizes(api, **params):
    found = await api.all("/v1/datasets/d/queries", limit=1, **params)
    return {item["id"]: len(item["candidates"]) for item in found}


async def test_each_change_makes_a_revision_and_the_old_ones_stay(service):
    await service.batch([query("a", [1, 2]), query("b", [3])])
    await service.batch([query("a", [1, 2, 3]), query("c", [])])
    await service.batch([query("b", [3])], replace=True)
    assert await sizes(service, revision=1) == {"a": 2, "b": 1}
    assert await sizes(service, revision=2) == {"a": 3, "b": 1, "c": 0}
    assert await sizes(service) == {"b": 1}
    assert await service.all("/v1/datasets/d/query-ids", revision=2) == ["b", "a", "c"]
    assert await service.all("/v1/datasets/d/query-ids") == ["b"]
    revisions = await service.all("/v1/datasets/d/revisions", limit=2)
    assert [(r["number"], r["queries"], r["candidates"]) for r in revisions] == [
        (1, 2, 3),
        (2, 3, 4),
        (3, 1, 1),
    ]
    assert "its latest is 3" in await service.get("/v1/datasets/d/labels", 404, revision=4)


async def test_batches_that_create_one_dataset_at_once_all_land_in_it(service):
    await asyncio.gather(*(service.batch([query(f"q{n}", [1])]) for n in range(6)))
    dataset = await service.get("/v1/datasets/d")
    assert (dataset["queries"], dataset["revision"]) == (6, 6)


async def test_stored_run_stays_with_its_revision(service):
    await service.batch([query("q", [3, 0])])
    run = {"run": {"q": ["d0", "d1"]}, "params": {"nprobe": 4}, "cost": {"bytes_read": 10}}
    await service.call("PUT", "/v1/datasets/d/runs/ivf", run)
    newer = query("q", [3, 0])
    newer["candidates"][1]["id"] = "new"
    await service.batch([newer])
    pinned = await service.post("/v1/datasets/d/metrics", {"run": "ivf"})
    latest = await service.post("/v1/datasets/d/metrics", {"run": "ivf", "revision": 2})
    assert [(m["revision"], m["recall"]["mean"]) for m in (pinned, latest)] == [(1, 1), (2, 0.5)]
    (listed,) = await service.all("/v1/datasets/d/runs")
    assert (listed["params"], listed["cost"]) == (run["params"], run["cost"])
    await service.call("DELETE", "/v1/datasets/d/runs/ivf")
    await service.post("/v1/datasets/d/metrics", {"run": "ivf"}, 404)


async def test_settings_are_inherited_and_a_conflict_says_how_to_change_them(panel, provider):
    await panel.batch([query("q", [1])], judges=["a"], rubric="binary", score_kind="similarity")
    assert list((await panel.batch([query("r", [1])]))["judges"]) == ["a"]
    assert "relevant: gives all" in str(provider.calls[-1].body)
    for conflict in ({"rubric": "graded"}, {"score_kind": "elasticsearch_cosine"}):
        assert "PATCH /v1/datasets/d" in await panel.batch([query("s", [1])], 409, **conflict)
    assert "pool" in await panel.batch([query("s", [1])], 409, pool=True)
    assert await sizes(panel) == {"q": 1, "r": 1}
    await panel.call("PATCH", "/v1/datasets/d", {"rubric": "graded"})
    assert (await panel.batch([query("q", [1])], rubric="graded"))["labels"] == counts(judged=1)


async def test_score_kind_cannot_be_set_against_the_stored_scores(service):
    await service.batch([query("q", [1, 2])])
    assert "query 'q'" in await service.call("PATCH", "/v1/datasets/d", {"score_kind": "l2"}, 422)
    assert "query 'q'" in await service.batch([query("r", [1])], 422, score_kind="l2")


async def test_further_judge_joins_the_panel_and_leaves_older_verdicts_open(panel):
    await panel.batch([query("old", [3, 0])], judges=["a"])
    await panel.batch([query("new", [0])], judges=["b"])
    assert (await panel.get("/v1/datasets/d"))["panel"] == ["a", "b"]
    assert [item["relevant"] for item in await panel.labels()] == [True, None, None]
    await panel.call("PATCH", "/v1/datasets/d", {"panel": ["a"]})
    assert [item["relevant"] for item in await panel.labels()] == [True, False, None]


async def test_pool_merges_rankers_and_has_no_recalls(service):
    first, second = query("q", [3, 0, 1]), query("q", [3, 0, 1, 2])
    second["candidates"] = second["candidates"][:0:-1]
    await service.batch([first], pool=True)
    assert (await service.batch([second]))["labels"] == counts(cached=2, judged=1)
    assert [item["doc_id"] for item in await service.labels()] == ["d0", "d1", "d2", "d3"]
    assert "no recalls" in await service.post("/v1/datasets/d/metrics", {"run": {"q": ["d0"]}}, 409)


async def test_labels_are_filtered_and_paged(panel, provider):
    def respond(call):
        if call.model == "c" and call.passage.startswith("passage 1 "):
            return Reply.refusal()
        return Reply.grade(3) if call.model == "b" else marked_grade(call)

    provider.respond = respond
    await panel.batch([*queries(7, 6), query("none", [])])
    everything = await panel.labels()
    assert len(everything) == 42
    filters = [
        ({}, lambda item: True),
        ({"query": "q3"}, lambda item: item["query_id"] == "q3"),
        ({"disputed": True}, lambda item: item["labels"]["a"]["grade"] < 2),
        ({"failed": True}, lambda item: item["rank"] == 2),
        ({"failed": False, "disputed": False}, lambda i: i["rank"] != 2 and i["relevant"]),
    ]
    for params, wanted in filters:
        for limit in (1, 5, 6):
            assert await panel.labels(limit=limit, **params) == list(filter(wanted, everything))
    assert {tuple(item["labels"]) for item in await panel.labels(judge="b")} == {("b",)}
    assert await panel.labels(judge="b", failed=True) == []
    assert "a, b, c" in await panel.get("/v1/datasets/d/labels", 422, judge="x")
    assert "no query 'x'" in await panel.get("/v1/datasets/d/labels", 404, query="x")
    assert "cursor" in await panel.get("/v1/datasets/d/labels", 422, cursor="x")


async def test_paging_is_not_disturbed_by_a_new_batch(service):
    await service.batch(queries(2, 2))
    first = await service.get("/v1/datasets/d/labels", limit=3)
    await service.batch(queries(2, 5))
    rest = await service.get("/v1/datasets/d/labels", cursor=first["next"])
    assert [(item["query_id"], item["rank"]) for item in rest["items"]] == [("q1", 2)]


async def test_semantic_neighbors_are_the_relevant_ones_by_rank(service, provider):
    provider.respond = lambda call: (
        Reply.refusal() if "grade=9" in call.passage else marked_grade(call)
    )
    await service.batch([query("q", [0, 3, 9, 2]), query("empty", []), query("r", [1])])
    path = "/v1/datasets/d/semantic-neighbors"
    assert await service.all(path, limit=2) == [
        {"query_id": "q", "neighbors": ["d1", "d3"], "undecided": 1},
        {"query_id": "empty", "neighbors": [], "undecided": 0},
        {"query_id": "r", "neighbors": [], "undecided": 0},
    ]
    assert (await service.all(path, k=2))[0] == {
        "query_id": "q",
        "neighbors": ["d1"],
        "undecided": 0,
    }


async def test_text_is_not_judged_without_the_fields_that_were_asked_for(service, provider):
    bare = [{"id": "q", "text": "boots", "candidates": [{"id": "d", "text": "Boot"}]}]
    assert "no candidate has fields" in await service.batch(bare, 422, judged_fields=["size"])
    sized = [bare[0] | {"candidates": [{"id": "d", "text": "Boot", "fields": {"size": 9}}]}]
    await service.batch(sized, judged_fields=["size"])
    assert "no candidate has fields" in await service.batch(bare, 422)
    await service.batch(bare, judged_fields=[])
    assert [call.passage for call in provider.calls] == ["size: 9\nBoot", "Boot"]
