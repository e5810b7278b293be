import json
from pathlib import Path

import pytest

from tests.harness import query
from tests.loopback import Reply, marked_grade

CASES = json.loads(next((Path(__file__).parents[1] / "core").rglob("recall*.json")).read_text())
RECALLS = ("recall", "semantic_recall", "tolerant_recall")


def means(metrics):
    return {name: metrics[name]["mean"] for name in RECALLS}


async def test_every_case_comes_out_with_and_without_a_dataset(service):
    for number, case in enumerate(CASES):
        request, name = dict(case["request"]), f"case-{number}"
        assert means(await service.post("/v1/metrics", request)) == pytest.approx(case["expected"])

        truth, relevant = request.pop("truth")["q"], request.pop("relevant")["q"]
        candidates = [
            hit | {"text": f"{hit['id']} grade={3 * (hit['id'] in relevant)}"} for hit in truth
        ]
        await service.batch(
            [{"id": "q", "text": name, "candidates": candidates}],
            dataset=name,
            score_kind=request.pop("score_kind"),
        )
        metrics = await service.post(f"/v1/datasets/{name}/metrics", request)
        assert means(metrics) == pytest.approx(case["expected"]), case["name"]


async def test_failed_label_widens_the_bounds_and_gives_no_mean(service, provider):
    provider.respond = lambda call: (
        Reply.refusal() if "grade=9" in call.passage else marked_grade(call)
    )
    await service.batch([query("q", [3, 9])])
    metrics = await service.post("/v1/datasets/d/metrics", {"run": {"q": ["d0", "x"]}})
    assert (metrics["semantic_recall"]["mean"], metrics["semantic_recall"]["bounds"]) == (
        None,
        [0.5, 1],
    )
    assert metrics["tolerant_recall"]["mean"] is None
    assert (metrics["panel"], metrics["consensus"]) == (["a"], "majority")


async def test_integer_ids_match_string_ids(service):
    body = {"truth": {"1": ["7", "007"]}, "run": {"1": [7, {"id": 8}]}, "relevant": {"1": [7]}}
    assert means(await service.post("/v1/metrics", body)) == dict(
        zip(RECALLS, [0.5, 1, None], strict=True)
    )


async def test_reports_group_by_a_tag(panel):
    posted = [
        query("a", [3, 0], tags={"lang": "en"}),
        query("b", [3, 0], tags={"lang": 7}),
        query("c", [3, 0]),
    ]
    await panel.batch(posted)
    run = {"a": ["d0", "d1"], "b": ["d1", "x"], "c": ["d0", "x"]}
    metrics = await panel.post("/v1/datasets/d/metrics", {"run": run, "group_by": "lang"})
    by_tag = {group["tag"]: group["semantic_recall"]["mean"] for group in metrics["by_tag"]}
    assert by_tag == {"en": 1, "7": 0, None: 1}
    agreement = await panel.get("/v1/datasets/d/agreement", group_by="lang")
    assert [group["candidates"] for group in agreement["by_tag"]] == [2, 2, 2]
    assert "the tags are lang" in await panel.get("/v1/datasets/d/agreement", 422, group_by="x")


async def test_undefined_agreement_is_null(panel):
    await panel.batch([query("q", [0, 0])])
    report = await panel.get("/v1/datasets/d/agreement")
    assert (report["fleiss_kappa"], report["pairs"][0]["kappa"]) == (None, None)
    assert report["pairs"][0]["agreement"] == 1


async def test_hits_may_come_as_columns(service):
    truth = {"q": {"ids": ["a", "b", 7], "scores": [0.9, 0.8, 0.7]}}
    run = {"q": [{"id": "a", "score": 0.9}, {"id": "7", "score": 0.7}, {"id": "x", "score": 0.699}]}
    body = {"truth": truth, "run": run, "relevant": {"q": ["a", "b"]}, "score_kind": "similarity"}
    as_objects = await service.post("/v1/metrics", body)
    assert means(as_objects) == pytest.approx(dict(zip(RECALLS, (2 / 3, 0.5, 2 / 3), strict=True)))
    body["run"] = {"q": {"ids": ["a", "7", "x"], "scores": [0.9, 0.7, 0.699]}}
    assert await service.post("/v1/metrics", body) == as_objects
    for hits, cause in (
        ({"ids": ["a", "b"], "scores": [0.9]}, "2 ids but 1 scores"),
        ({"ids": ["a", ""]}, "hit 2"),
        ({"ids": ["a", "b\0"], "scores": [0.9, 0.8]}, "hit 2"),
        ({"ids": ["a"], "scores": ["high"]}, "not a number"),
        ({"ids": ["a"], "score": [0.9]}, "not 'score'"),
    ):
        assert cause in await service.post("/v1/metrics", body | {"run": {"q": hits}}, 422)
