"""Large replies go out in pieces, and say what a whole one would."""

import json
from dataclasses import asdict

import httpx
import pytest

from semrecall.api.app import create_app
from semrecall.schemas.metrics import MetricsRequest
from semrecall.services.reports import plain_metrics
from tests.harness import queries


@pytest.fixture
def watch(service):
    """Sends a request, and gives its JSON with the connections in use as each piece went out."""
    app = create_app(service.context)

    async def send_one(method, path, body=None, **params):
        in_use = []

        async def watched(scope, receive, send):
            async def note(message):
                if message.get("body"):
                    in_use.append(service.context.database.engine.pool.checkedout())
                await send(message)

            await app(scope, receive, note)

        async with httpx.AsyncClient(transport=httpx.ASGITransport(watched)) as client:
            reply = await client.request(
                method, f"http://localhost{path}", json=body, params=params
            )
        assert reply.status_code == 200, reply.text
        return reply.json(), in_use

    return send_one


async def test_large_lookup_is_sent_in_pieces_and_holds_no_connection_meanwhile(service, watch):
    posted = [*queries(60, 100), *queries(1, 6000, "deep"), {"text": "none", "candidates": []}]
    await service.batch([posted[0], posted[59]])
    found, in_use = await watch("POST", "/v1/labels/lookup", {"queries": posted})
    assert len(in_use) > 3
    assert not any(in_use)
    items = found.pop("items")
    assert found == {"next": None, "consensus": "majority", "consensus_note": None}
    assert [(item["query_id"], item["doc_id"]) for item in items] == [
        (query["id"], candidate["id"]) for query in posted for candidate in query["candidates"]
    ]
    assert [item for item in items if item["grade"] is not None] == await service.labels()


async def test_large_page_of_queries_is_sent_in_pieces_and_leads_to_the_next(service, watch):
    posted = queries(30, 3)
    for query in posted:
        query["candidates"][0]["text"] += " long" * 10_000
    await service.batch(posted, judges=[])
    first, in_use = await watch("GET", "/v1/datasets/d/queries", limit=22)
    assert len(in_use) > 2
    rest = await service.get("/v1/datasets/d/queries", cursor=first["next"])
    assert (len(first["items"]), rest["next"]) == (22, None)
    assert [
        [c["text"] for c in query["candidates"]] for query in first["items"] + rest["items"]
    ] == [[c["text"] for c in query["candidates"]] for query in posted]
    await service.get("/v1/datasets/nothing/queries", 404)


async def test_figures_for_many_queries_are_sent_in_pieces(watch):
    truth = {f"q{n}": ["a", "b"] for n in range(6000)}
    body = {"truth": truth, "run": truth, "relevant": {"q1": ["a"]}, "per_query": True}
    found, in_use = await watch("POST", "/v1/metrics", body)
    assert len(in_use) > 1
    assert found == json.loads(json.dumps(asdict(plain_metrics(MetricsRequest(**body)))))
