"""Comparisons on a dataset: what they buy, and runs of different revisions."""

import random

import numpy as np
import pytest

from semrecall.core.recall.misses_first import HIT, MISSED, Coverage, joint_coverage, next_to_label
from tests.harness import counts, query

pytest.importorskip("ir_measures", reason="it has no wheel for Linux on ARM")

COMPARE, EVALUATE = "/v1/datasets/d/compare", "/v1/datasets/d/evaluate"


def hits(**queries):
    return {q: [f"d{digit}" for digit in digits] for q, digits in queries.items()}


def bought(roles, full, known):
    known, asked = known.copy(), np.zeros(len(full), bool)
    while (ranks := next_to_label(roles, known, asked)).size:
        known[ranks], asked[ranks] = full[ranks], True
    return known


def test_the_joint_rounds_leave_no_run_a_label_to_buy():
    draw = random.Random(0)
    for _ in range(500):
        size = draw.randint(1, 6)
        full = np.int8([draw.random() < 0.3 for _ in range(size)])
        cached = np.where([draw.random() < 0.3 for _ in full], full, -1)
        runs = [Coverage(np.int8(draw.choices([HIT, MISSED], [2, 1], k=size)), 0) for _ in "abc"]
        known = bought(joint_coverage(runs), full, cached)
        assert all((bought(run, full, known) == known).all() for run in runs)


async def test_a_pool_buys_each_hit_that_the_measures_read_once(service, provider):
    posted = [query(q, [3, 0, 2, 1, 3]) for q in "ab"]
    await service.batch(posted, pool=True, strategy="on_demand")
    await service.call("PUT", "/v1/datasets/d/runs/old", {"run": hits(a="104", b="124")})
    runs = {"x": hits(a="024", b="214"), "y": hits(a="014", b="124")}
    body = {"baseline": "old", "runs": runs, "measures": ["P(rel=2)@2", "RR@1"]}

    before = (await service.post(COMPARE, body))["items"][0]["measures"]["P(rel=2)@2"]
    assert [before[key] for key in ("mean", "better", "worse", "p")] == [None] * 4
    assert (before["outcome"], before["bounds"]) == ("undecided", [-0.5, 0.5])
    assert "no grades" in await service.post(EVALUATE, {"run": "old"}, 422)

    body["judge_missing"] = True
    assert "no cut-off" in await service.post(COMPARE, body | {"measures": ["AP"]}, 422)
    assert "hit 'd9'" in await service.post(COMPARE, body | {"runs": {"x": hits(a="09")}}, 422)
    assert (await service.post(COMPARE, body | {"dry_run": True}))["calls"] == 5
    assert provider.calls == []
    x, y = (await service.post(COMPARE, body, wait=60))["items"]
    assert x["batch"]["labels"] == counts(judged=5)
    assert [one["measures"]["P(rel=2)@2"]["bounds"] for one in (x, y)] == [[0.25, 0.25], [0, 0]]
    assert (await service.post(COMPARE, body))["items"][0]["batch"] is None

    asked = {"run": "old", "measures": ["P(rel=2)@3"]}
    assert (await service.post(EVALUATE, asked))["bounds"]["P(rel=2)@3"] == [1 / 3, 2 / 3]
    found = await service.post(EVALUATE, asked | {"judge_missing": True}, wait=60)
    assert (found["measures"]["P(rel=2)@3"], len(provider.calls)) == (2 / 3, 7)
    page = await service.client.post(COMPARE, json=body, params={"format": "markdown"})
    assert page.text.startswith("**x is not distinguishable from old")


async def test_both_sides_semantic_recall_is_bought_in_one_batch(service, provider):
    await service.batch([query(q, [3, 0, 3, 0]) for q in "abc"], strategy="on_demand")
    sides = {
        "baseline": hits(a="0129", b="0128", c="0123"),
        "run": hits(a="0923", b="9123", c="0123"),
    }
    found = await service.post(COMPARE, sides | {"judge_missing": True}, wait=60)
    assert (found["semantic_recall"]["baseline"], found["semantic_recall"]["run"]) == (1, 2.5 / 3)
    assert len(provider.calls) == 3 + 4 + 1
    assert await service.rows("batches") == 2
    assert [(q["query_id"], q["text"]) for q in found["worse_queries"]] == [("b", "question b")]


async def test_runs_of_two_revisions_are_paired_on_the_queries_that_both_have(service):
    await service.batch([query("a", [3, 0]), query("b", [3, 3])], strategy="on_demand")
    await service.call("PUT", "/v1/datasets/d/runs/old", {"run": hits(a="01", b="01")})
    grown = query("a", [3, 0, 3])
    grown["candidates"] = [{"id": c["id"], "text": c["text"]} for c in grown["candidates"][::2]]
    await service.batch([grown, query("c", [3, 3])], strategy="on_demand")
    body = {"baseline": "old", "run": hits(a="02", b="01", c="01"), "judge_missing": True}
    body["measures"] = ["recall", "semantic_recall", "P@2"]

    found = await service.post(COMPARE, body, wait=60)
    assert [one["bounds"] for one in found["measures"].values()] == [[0, 0], [0, 0], [0.25, 0.25]]
    assert (found["queries"], found["baseline_revision"], found["run_revision"]) == (2, 1, 2)
    assert "revision 1 and the run to revision 2" in found["notes"][-1]
    assert found["missing_from_baseline"] == []
    assert (await service.post(COMPARE, body | {"revision": 1, "measures": ["recall"]}))["recall"][
        "mean"
    ] == -0.25

    await service.batch([query("b", [3, 0])], strategy="on_demand")
    edited = await service.post(COMPARE, body, wait=60)
    assert [edited["measures"]["P@2"][key] for key in ("baseline", "run")] == [0.75, 0.75]
    assert "such as document 'd1'" in str(edited["notes"])
    recalls = await service.post(COMPARE, body | {"measures": None}, wait=60)
    assert recalls["semantic_recall"]["mean"] == 0


async def test_a_reworded_query_is_left_out_whichever_measures_are_named(service):
    await service.batch([query(q, [3, 3]) for q in "ab"])
    await service.call("PUT", "/v1/datasets/d/runs/old", {"run": hits(a="01", b="01")})
    await service.batch([query("a", [3, 3], text="another question")])
    body = {"baseline": "old", "run": hits(a="09", b="01")}
    for measures in None, ["recall", "P@2"]:
        found = await service.post(COMPARE, body | {"measures": measures})
        assert (found["queries"], found["recall"]["mean"]) == (1, 0)
        assert "reworded, which are left out: 1 ('a')" in str(found["notes"])


async def test_a_query_keeps_its_tag_and_text_beside_a_run_whose_revision_dropped_it(service):
    asked = [query(q, [3, 3], tags={"kind": q}) for q in "ab"]
    await service.batch(asked)
    for name, found in ("old", "01"), ("new", "09"):
        await service.call("PUT", f"/v1/datasets/d/runs/{name}", {"run": hits(a="01", b=found)})
    await service.batch(asked[:1], replace=True)
    await service.call("PUT", "/v1/datasets/d/runs/later", {"run": hits(a="01")})
    body = {"baseline": "old", "runs": ["new", "later"], "group_by": "kind"}
    new, _ = (await service.post(COMPARE, body))["items"]
    assert [group["tag"] for group in new["by_tag"]] == ["a", "b"]
    assert [worse["text"] for worse in new["worse_queries"]] == ["question b"]


def outside(text):
    return {"queries": [query("a", []) | {"candidates": [{"id": "d9", "text": text}]}]}


async def test_the_texts_of_hits_beside_exact_results_go_with_their_dataset(service):
    await service.batch([query("a", [0])])
    await service.batch([query("a", [3] * 10)], dataset="d.hits", pool=True)
    asked = {"run": hits(a="09"), "measures": ["P@2"], "judge_missing": True}
    assert "lacks its text" in await service.post(EVALUATE, asked, 422)
    before = await service.rows("texts"), await service.rows("labels")
    await service.post("/v1/datasets/d/hits", outside("secret, grade=3"))
    assert (await service.post(EVALUATE, asked, wait=60))["measures"] == {"P@2": 0.5}
    assert "out of date" in await service.post(
        "/v1/datasets/d/hits", {"queries": [query("a", [1])]}, 409
    )

    await service.call("DELETE", "/v1/datasets/d")
    await service.post("/v1/datasets/d/restore", {})
    assert (await service.post(EVALUATE, asked))["measures"] == {"P@2": 0.5}
    await service.call("DELETE", "/v1/datasets/d")
    await service.batch([query("a", [0])])
    assert "lacks its text" in await service.post(EVALUATE, asked, 422)

    purged = await service.call("DELETE", "/v1/datasets/d", purge=True)
    assert (purged["removed"]["datasets"], await service.rows("datasets")) == (2, 1)
    assert (await service.rows("texts"), await service.rows("labels")) == (
        before[0] - 1,
        before[1] - 1,
    )
    await service.get("/v1/datasets/d.hits")


async def test_a_hit_beside_exact_results_keeps_the_text_that_its_run_found(service):
    await service.batch([query("a", [0])])
    first = await service.post("/v1/datasets/d/hits", outside("grade=3"))
    await service.call("PUT", "/v1/datasets/d/runs/old", {"run": hits(a="90")})
    await service.post("/v1/datasets/d/hits", outside("grade=0"))
    body = {"baseline": "old", "run": hits(a="90"), "measures": ["P@1"], "judge_missing": True}
    for pinned, run in ({}, 0), (first, 1):
        found = (await service.post(COMPARE, body | pinned, wait=60))["measures"]["P@1"]
        assert (found["baseline"], found["run"]) == (1, run)


async def test_an_imported_label_that_a_hit_uses_is_not_said_to_be_left_out(service):
    await service.batch([query("a", [0])])
    await service.post("/v1/datasets/d/hits", outside("grade=0"))
    labels = [{"query_id": "a", "doc_id": doc_id, "grade": 1} for doc_id in ("d8", "d9")]
    await service.post("/v1/datasets/d/labels", {"source": "p", "kind": "human", "labels": labels})
    found = await service.post(EVALUATE, {"run": hits(a="9"), "measures": ["P@1"]})
    assert found["measures"] == {"P@1": 1}
    assert found["notes"][-1].startswith("1 imported labels are left out")


async def test_history_keeps_the_hits_labels_of_a_query_that_was_dropped_since(service):
    await service.batch([query(q, [0]) for q in "ab"])
    await service.post("/v1/datasets/d/hits", outside("grade=3"))
    await service.call("PUT", "/v1/datasets/d/runs/r", {"run": hits(a="9", b="0")})
    asked = {"run": "r", "measures": ["P@1"]}
    alone = await service.post(EVALUATE, asked | {"judge_missing": True}, wait=60)
    await service.batch([query("b", [0])], replace=True)
    await service.call("PUT", "/v1/datasets/d/runs/r", {"run": hits(b="0")})
    first, _ = (await service.post("/v1/datasets/d/history", asked))["runs"]
    assert first["measures"]["P@1"]["mean"] == alone["measures"]["P@1"] == 0.5


async def test_a_comparison_of_some_queries_says_so_and_has_no_p(service):
    await service.batch([query(q, [0, 3]) for q in "abcdefg"], pool=True, strategy="on_demand")
    await service.batch([query("a", [0, 3])])
    body = {"baseline": dict.fromkeys("abcdefg", ("d0",)), "run": dict.fromkeys("abcdefg", ("d1",))}
    found = await service.post(COMPARE, body)
    assert [found["measures"]["nDCG@10"][key] for key in ("outcome", "p")] == ["undecided", None]
    assert "ignored" not in str(found["notes"])
    page = await service.client.post(COMPARE, json=body, params={"format": "markdown"})
    assert "7 queries, of which 1 have labels so far" in page.text


async def test_without_a_dataset_the_routes_give_what_the_functions_do(service):
    import semrecall

    qrels = {"a": {"d0": 2, "d1": 0}, "b": {"d1": 1}}
    body = {"baseline": hits(a="10", b="01"), "relevant": qrels, "tags": {"a": "x"}}
    body["runs"] = {"one": hits(a="01", b="01"), "two": hits(a="01", b="10")}
    assert await service.post("/v1/compare", body) == semrecall.compare(**body).to_dict()
    assert "either `run` or `runs`" in await service.post("/v1/compare", body | {"run": {}}, 422)
    asked = {"qrels": qrels, "run": body["baseline"], "per_query": True}
    assert await service.post("/v1/evaluate", asked) == semrecall.evaluate(**asked).to_dict()
