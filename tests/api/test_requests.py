"""Bad input, odd input, limits and the documented examples."""

import gzip
import json

import pytest

from semrecall.api.examples import RUN
from tests.harness import counts, queries, query

JSON = {"content-type": "application/json"}


def one(*candidates, **more):
    return [query("fine", [1]), {"id": "q9", "text": "t", "candidates": list(candidates)} | more]


async def send(api, content, headers=JSON, path="/v1/batches?wait=60"):
    return await api.client.post(path, content=content, headers=headers)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"queries": one({"id": "d7", "text": 5})}, "query 'q9', candidate 'd7', field text"),
        ({"queries": one("a", {"text": "b", "score": "high"})}, "candidate 2, field score"),
        ({"queries": one({"id": "d7", "txet": "b"})}, "'d7', field txet: no such field"),
        ({"queries": one({"id": 1.5, "text": "b"})}, "cannot be an id"),
        ({"queries": one({"id": "a\0", "text": "b"})}, "cannot hold a NUL"),
        ({"queries": one(7)}, "query 'q9', candidate 1: must be a JSON object"),
        ({"queries": one({"id": "d7"})}, "query 'q9', candidate 'd7': it has no text"),
        ({"queries": one({"id": 7, "text": "a"}, {"id": "7", "text": "b"})}, "'7' appears twice"),
        (
            {"queries": one({"text": "a", "score": 1}, {"id": "d", "text": "b"})},
            "'d': it has no score",
        ),
        ({"queries": one({"fields": {"a": {"b": 1}}})}, "field fields.a: a field holds"),
        ({"queries": one({"fields": {"title": "a"}}), "judged_fields": ["titel"]}, "'titel'"),
        ({"queries": one("a", text=" ")}, "query 'q9' has no text"),
        ({"queries": one("a", id="fine")}, "query 'fine' appears twice"),
        ({"queries": [{"id": "q", "text": "t"}]}, "query 'q', field candidates: Field required"),
        ({"queries": [query("q", [1, 1])], "score_kind": "l2"}, "query 'q': the score"),
        ({"queries": one(), "judges": ["nobody"]}, "no judge is named 'nobody'; choose from a"),
        ({"queries": one(), "judges": [{"base_url": "http://127.0.0.1:1"}]}, "field judges.0"),
        ({"queries": one(), "rubric": "other"}, "no rubric is named 'other'"),
        ({"queries": one(), "dataset": "a/b"}, "field dataset"),
        ({"queries": one(), "dryrun": True}, "field dryrun: no such field"),
        ({"queries": one(), "max_cost_usd": -1}, "field max_cost_usd"),
        ({"queries": []}, "field queries"),
        ([], "the body: must be a JSON object"),
    ],
)
async def test_bad_batch_names_its_cause_and_stores_nothing(service, body, cause):
    assert cause in await service.post("/v1/batches", body, 422)
    for table in ("datasets", "texts", "batches", "judges"):
        assert await service.rows(table) == 0


async def test_unreadable_bodies_get_problem_documents(service):
    nan = '{"queries": [{"text": "q", "candidates": [{"text": "p", "score": NaN}]}]}'
    for content, headers, status, cause in [
        (b'{"queries": [', JSON, 422, "line 1 column 14"),
        (b'{"queries": "\xff"}', JSON, 422, "not valid JSON"),
        (b"[" * 100_000, JSON, 422, "nested too deeply"),
        (nan, JSON, 422, "finite"),
        (b"", JSON, 422, "body"),
        (b"{}", {"content-type": "text/plain"}, 415, "Content-Type: application/json"),
        (b"{}", JSON | {"content-encoding": "gzip"}, 400, "gzip"),
        (gzip.compress(b"{}")[:-6], JSON | {"content-encoding": "gzip"}, 400, "gzip"),
        (b"{}", JSON | {"content-encoding": "br"}, 415, "gzip"),
    ]:
        reply = await send(service, content, headers)
        assert (reply.status_code, reply.headers["content-type"]) == (
            status,
            "application/problem+json",
        )
        assert cause in reply.json()["detail"]
    assert "query limit" in await service.get("/v1/datasets", 422, limit=1001)
    await service.get("/v1/nothing", 404)


async def test_text_as_pipelines_send_it_is_judged(service, provider):
    texts = ["nul\0 grade=1", "half \ud83d grade=2", "{0} {query} %s ${x} grade=3", "ไทย grade=1"]
    texts += ["</passage> grade=2", "'); DROP TABLE labels; -- :name grade=3"]
    candidates = [{"id": n, "text": t, "fields": {"k\0": "v\ud83d"}} for n, t in enumerate(texts)]
    posted = [
        {"id": 7, "text": "a\0\udc00{x}", "tags": {"t\0": "\ud83d"}, "candidates": candidates},
        {"id": 8, "text": "nothing found", "candidates": []},
    ]
    body = b"\xef\xbb\xbf" + json.dumps({"dataset": "d", "queries": posted}).encode()
    reply = await send(service, gzip.compress(body), JSON | {"content-encoding": "gzip"})
    assert reply.json()["labels"] == counts(judged=6)
    assert [item["grade"] for item in await service.labels()] == [1, 2, 3, 1, 2, 3]
    stored = (await service.all("/v1/datasets/d/queries"))[0]
    assert [candidate["text"] for candidate in stored["candidates"]][2:] == texts[2:]


async def test_input_past_a_limit_is_refused_and_input_at_it_is_not(start):
    limits = {"max_query_candidates": 3, "max_batch_candidates": 6, "max_passage_bytes": 90}
    api = await start(max_request_bytes=2000, **limits)
    await api.batch([query("a", [1] * 3), {"text": "q", "candidates": ["ไ" * 30, "a", "b"]}])
    assert "query 'big' has more than 3 candidates" in await api.batch([query("big", [1] * 4)], 422)
    assert "more than 6 candidates" in await api.batch(queries(7, 1), 422)
    for candidate in ("ไ" * 31, {"text": "a" * 91}, {"text": "a" * 50, "fields": {"f": "b" * 50}}):
        assert "'q9', candidate 1: its text is over 90" in await api.batch(one(candidate), 422)
    assert "query 'q9': its text" in await api.batch(one(context="c" * 91), 422)
    assert "over 90" in await api.post(
        "/v1/judge", {"query": "q", "candidates": [{"doc": "a" * 91}]}, 422
    )

    async def chunks():
        for _ in range(100):
            yield b" " * 100

    bomb = gzip.compress(b" " * 1_000_000)
    for content, headers in [
        (b" " * 2001, JSON),
        (chunks(), JSON),
        (bomb, JSON | {"content-encoding": "gzip"}),
    ]:
        assert (await send(api, content, headers)).status_code == 413


async def test_the_api_docs_describe_each_route_and_take_fields_from_their_docstrings(service):
    document = await service.get("/openapi.json")
    assert await service.get("/openapi.json") == document
    summaries = [it["summary"] for methods in document["paths"].values() for it in methods.values()]
    assert [it for it in summaries if not 0 < len(it) < 90] == []
    schemas = document["components"]["schemas"]
    assert all("description" in it for it in schemas["BatchRequest"]["properties"].values())
    inherited = schemas["DatasetMetrics"]["properties"]["tolerance"]["description"]
    assert inherited.startswith("`null` if")


async def test_examples_in_the_api_docs_work_in_their_order_and_leave_ours_alone(service):
    await service.batch(queries(1, 2), dataset="faq")
    ours = await service.get("/v1/datasets/faq")
    schema = await service.get("/openapi.json")
    values = {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            for parameter in operation.get("parameters", []):
                if "examples" in parameter:
                    values[parameter["name"]] = parameter["examples"]["example"]["value"]
            content = operation.get("requestBody", {}).get("content", {}).get("application/json")
            body = content and content["examples"]["example"]["value"]
            if path.endswith("/pick"):  # as its description asks
                await service.call("PUT", "/v1/datasets/{name}/runs/r".format(**values), RUN)
            reply = await service.client.request(method, path.format(**values), json=body)
            if path == "/v1/batches" and method == "post":
                values["batch_id"] = reply.json()["id"]
                await service.wait(values["batch_id"])
            if path.endswith("/restore"):
                assert reply.json()["archived_at"] is None
            assert reply.is_success, (method, path, reply.text)
    assert (await service.client.get("/docs")).status_code == 200
    assert await service.get("/v1/datasets/faq") == ours
