"""Pages of the cache that did not come straight from an export."""

import json
from dataclasses import asdict

from semrecall.core.data.rubric import BINARY
from semrecall.judges.fingerprint import keys_of


def page(identity, name="binary", created_at="2026-01-01T00:00:00Z"):
    identity = {"provider": "openai", "model": "m"} | identity
    rubric = asdict(BINARY) | {"name": name}
    label = {"query_hash": "0" * 32, "passage_hash": "1" * 32, "grade": 1, "model": "m"}
    label |= {"input_tokens": 1, "output_tokens": 1, "cost_usd": None, "created_at": created_at}
    judge = {"fingerprint": keys_of(identity, BINARY)[1], "identity": identity, "rubric": rubric}
    return {"judge": judge, "items": [label]}


async def test_any_storable_identity_comes_back_with_its_fingerprint(service):
    odd = page({"model": "BAAI/Infinity-Instruct", "params": {"stop": ["\\u0000"], "x": 1e22}})
    assert (await service.post("/v1/cache", odd))["imported"] == 1
    assert (await service.post("/v1/cache", await service.get("/v1/cache")))["existing"] == 1


async def test_what_cannot_be_stored_or_read_back_is_refused(service):
    for bad in [
        page({}, name="a\0"),
        page({"params": {"\ud800": 1}}),
        page({"params": [float("inf")]}),
        page({}, created_at="0001-01-01T00:00:00Z"),
        page({}, created_at="9999-12-31T23:59:59-05:00"),
    ]:
        headers = {"Content-Type": "application/json"}
        reply = await service.client.post("/v1/cache", content=json.dumps(bad), headers=headers)
        assert reply.status_code == 422, bad
