"""Learned consensus and the random sample's figures, through the API."""

import numpy as np
import pytest

from semrecall.schemas.metrics import DatasetMetricsRequest
from semrecall.services import reports
from semrecall.services.labels import loading
from tests.harness import queries
from tests.services.test_review import REVIEW, give, review, sampled, take, undo

LISTS = queries(12, 20)
PAIRS = [(q["id"], c["id"]) for q in LISTS for c in q["candidates"]]
TRUTH = np.array([int(c["text"][-1]) for q in LISTS for c in q["candidates"]])
RUN = {q["id"]: [c["id"] for c in q["candidates"][:17]] + ["x", "y", "z"] for q in LISTS}


async def bring(api, source, kind, grades, every=1, status=200, **more):
    labels = [
        {"query_id": query, "doc_id": doc, "grade": int(grade)}
        for (query, doc), grade in zip(PAIRS, grades, strict=True)
    ]
    body = {"source": source, "kind": kind, "relevant_from": 2, "labels": labels[::every]}
    return await api.post("/v1/datasets/d/labels", body | more, status)


async def choose(api, method):
    assert (await api.call("PATCH", "/v1/datasets/d", {"consensus": method}))["consensus"] == method


async def metrics(api, **more):
    return await api.post("/v1/datasets/d/metrics", {"run": RUN} | more)


async def accuracy(api):
    return (await api.get("/v1/datasets/d/agreement"))["accuracy"]


@pytest.fixture
async def api(service):
    """Judge `a` is always right, and two imported models are lenient."""
    await service.batch(LISTS)
    rng = np.random.default_rng(0)
    for name in ("m", "n"):
        await bring(service, name, "model", np.minimum(TRUTH + rng.integers(3, size=240), 3))
    return service


@pytest.mark.parametrize("method", ["weighted", "calibrated"])
async def test_every_reader_gets_the_same_verdicts_and_the_methods_name(api, method):
    await bring(api, "nist", "human", TRUTH, every=3)
    before = await api.labels()
    await choose(api, method)
    items = await api.labels(limit=30)
    assert items != before
    assert items == await api.labels()
    assert items[100:120] == await api.labels(query="q5")
    looked_up = await api.post("/v1/labels/lookup", {"dataset": "d", "queries": LISTS[5:6]})
    assert looked_up["items"] == items[100:120]
    neighbors = await api.all("/v1/datasets/d/semantic-neighbors", limit=5)
    relevant = [(item["query_id"], item["doc_id"]) for item in items if item["relevant"]]
    assert [
        (found["query_id"], doc) for found in neighbors for doc in found["neighbors"]
    ] == relevant
    scored = await metrics(api, per_query=True)
    for found in neighbors:
        assert scored["per_query"][found["query_id"]]["semantic_neighbors"] == len(
            found["neighbors"]
        )
    paths = ("labels", "semantic-neighbors", "agreement")
    for result in [scored, looked_up, *[await api.get(f"/v1/datasets/d/{path}") for path in paths]]:
        assert (result["consensus"], result["consensus_note"]) == (method, None)


async def test_pages_share_one_fit_until_any_label_changes(api, monkeypatch):
    fits, learn = [], loading.learn
    monkeypatch.setattr(loading, "learn", lambda *given: fits.append(1) or learn(*given))
    await choose(api, "calibrated")
    await api.batch(queries(1, 4, "late"), strategy="on_demand")

    async def read():
        await api.labels(limit=50)
        return len(fits), await api.get("/v1/datasets/d/labels")

    count, page = await read()
    assert (count, page["consensus"]) == (1, "majority")
    assert "too few human labels" in page["consensus_note"]
    assert (await metrics(api))["consensus_note"] == page["consensus_note"]
    await bring(api, "nist", "human", TRUTH, every=3)
    count, page = await read()
    assert (count, page["consensus"]) == (2, "calibrated")
    await api.post(
        "/v1/judge", {"query": "question late0", "candidates": ["passage 0 of late0, grade=0"]}
    )
    assert (await read())[0] == 3


async def test_imported_labels_are_a_random_sample_only_if_declared_one(api):
    await bring(api, "nist", "human", TRUTH, every=3)
    assert "no random sample" in (await accuracy(api))["reason"]
    assert (await metrics(api))["judge_error"]["ci95"] is None
    assert "human labels" in await bring(api, "m", "model", TRUTH, status=422, random_sample=True)

    await bring(api, "nist", "human", TRUTH, every=3, random_sample=True)
    await bring(api, "nist", "human", TRUTH)
    found = await accuracy(api)
    assert (found["sample"], found["judges"]["a"]["accuracy"]) == (80, 1)
    assert found["panel"]["specificity"] < found["panel"]["sensitivity"] == 1
    scored = await metrics(api)
    low, high = scored["judge_error"]["ci95"]
    assert low < scored["semantic_recall"]["mean"] < high
    assert (await metrics(api, k=15))["judge_error"]["sample"] == 60

    await api.batch(queries(6, 20, "new"))
    assert "not yet represent 120" in (await accuracy(api))["judges"]["a"]["reason"]
    assert (await metrics(api, revision=1))["judge_error"] == scored["judge_error"]
    await bring(api, "nist", "human", TRUTH, random_sample=False)
    assert await sampled(api) == 0


async def test_only_blind_random_answers_measure_the_judges_and_purge_removes_them(api):
    reveals = await review(api, 45)
    found = await accuracy(api)
    assert sum(r["reason"] == "random" for r in reveals) <= found["sample"] < 45
    assert found["judges"]["a"]["accuracy"] == 1

    while (await give(api, pair := await take(api), 3))["reason"] != "random":
        await undo(api)
        await api.post(
            f"{REVIEW}/skip", {"reviewer": "ann"} | {k: pair[k] for k in ("query_id", "doc_id")}
        )
    before = await accuracy(api)
    await undo(api)
    await give(api, pair, 0)
    after = await accuracy(api)
    assert (after["sample"], after["unsettled"]) == (before["sample"] - 1, before["unsettled"] + 1)

    await api.call("DELETE", "/v1/datasets/d", purge=True)
    assert await api.rows("reviews") == await api.rows("imported_labels") == 0


async def test_printed_reports_show_the_figures_or_why_there_are_none(api):
    async def printed():
        scored = await reports.dataset_metrics(api.context, "d", DatasetMetricsRequest(run=RUN))
        agreed = await reports.dataset_agreement(api.context, "d", None, None)
        return scored, f"{scored}\n{agreed}"

    assert (await printed())[1].count("no random sample") == 2
    await bring(api, "nist", "human", TRUTH, every=3, random_sample=True)
    scored, text = await printed()
    assert "{:.3f} to {:.3f}".format(*scored.judge_error.ci95) in text
    assert "Panel (majority)" in text


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("method", ["weighted", "calibrated"])
async def test_sample_gives_an_interval_without_a_panel_and_beside_empty_input(service, method):
    odd = [{"id": "none", "text": "t", "candidates": []}]
    odd.append({"id": "blank", "text": "t", "candidates": [{"id": "d0", "text": ""}]})
    await service.batch(odd + LISTS, judges=[])
    await choose(service, method)
    await bring(service, "nist", "human", TRUTH, random_sample=True)
    scored = await metrics(service)
    assert scored["consensus"] == "majority"
    exact = scored["semantic_recall"]["bounds"][1]
    assert scored["judge_error"]["ci95"] == pytest.approx([exact, exact])
    assert (await accuracy(service))["panel"]["accuracy"] is None
    assert (await service.get(REVIEW))["candidates"] == len(PAIRS)
