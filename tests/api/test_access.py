import logging

import pytest

from semrecall.api.server import check_binding
from semrecall.core.errors import SetupError
from semrecall.settings import Settings
from tests.harness import judge_table, queries
from tests.loopback import Reply


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


async def test_without_a_key_other_sites_and_hosts_are_turned_away(service, provider):
    body = {"queries": queries(1, 1)}
    for headers in (
        {"Host": "rebound.example:8000"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
    ):
        await service.post("/v1/batches", body, 403, headers=headers)
        await service.get("/v1/datasets", 403, headers=headers)
    assert provider.calls == []
    for host in ("localhost:8000", "[::1]:8000"):
        await service.get("/v1/datasets", headers={"Host": host, "Origin": f"http://{host}"})


async def test_every_route_needs_a_key_and_a_read_key_neither_stores_nor_spends(start):
    api = await start(api_keys="w1, w2", read_keys="r")
    readable = set()
    for path, methods in (await api.get("/openapi.json"))["paths"].items():
        url = path.format(name="d", run="r", batch_id="b", source="s")
        for method in methods if path != "/healthz" else ():
            for headers in (None, bearer("wrong"), bearer(""), {"Authorization": "Basic w1"}):
                await api.call(method, url, {}, 401, headers)
            statuses = [
                (await api.client.request(method, url, json={}, headers=bearer(key))).status_code
                for key in ("r", "w2")
            ]
            assert statuses[1] not in (401, 403)
            assert statuses[0] != 403 or method != "get"
            if statuses[0] != 403 and method != "get":
                readable.add(path.rpartition("/")[2])
    assert readable == {"lookup", "metrics", "compare", "evaluate", "pick", "history"}
    await api.get("/healthz")


async def test_keys_are_split_at_commas_only(start):
    api = await start(api_keys="k1, my team dummy key,")
    for key, status in {"k1": 200, "my team dummy key": 200, "my": 401, "key": 401}.items():
        await api.get("/v1/datasets", status, headers=bearer(key))


def test_only_loopback_may_be_served_without_a_key():
    for host in ("127.0.0.1", "localhost", "::1"):
        check_binding(host, Settings())
    for host in ("0.0.0.0", "::", ""):
        with pytest.raises(SetupError, match="SEMRECALL_API_KEYS"):
            check_binding(host, Settings())
        check_binding(host, Settings(api_keys="k"))


async def test_public_url_serves_with_and_without_its_prefix(start):
    api = await start(public_url="https://tools.example/judge/")
    headers = {"Host": "tools.example", "Origin": "https://tools.example"}
    for path in ("/v1/batches", "/judge/v1/batches"):
        reply = await api.client.post(path, json={"queries": queries(1, 1)}, headers=headers)
        assert reply.headers["location"].startswith("/judge/v1/batches/")
    assert "/judge/openapi.json" in (await api.client.get("/docs")).text


async def test_no_key_or_passage_reaches_a_log_a_reply_or_an_error(
    start, provider, monkeypatch, caplog
):
    key = "sk-dummy-0123456789abcdef"
    monkeypatch.setenv("JUDGE_KEY", key)
    caplog.set_level(logging.INFO, "semrecall")
    provider.respond = lambda call: Reply.error(
        401, {"error": {"message": f"{call.headers['authorization']} may not read {call.passage}"}}
    )
    api = await start(judge_table("a", provider.url, 'api_key_env = "JUDGE_KEY"'))
    batch = await api.batch([{"text": "q", "candidates": ["a confidential passage text"]}], 202)
    assert "JUDGE_KEY" in batch["reason"]
    logged = str([vars(record) for record in caplog.records])
    stored = str([await api.sql(f"SELECT * FROM {table}") for table in ("judges", "tallies")])
    assert batch["id"] in logged
    for seen in (logged, stored, str(batch)):
        assert key[-8:] not in seen
        assert "confidential" not in seen


async def test_prometheus_figures_cover_labels_cost_and_requests(service):
    await service.batch(queries(1, 3))
    reply = await service.client.get("/metrics", headers={"X-Request-Id": "abc-1"})
    assert reply.headers["x-request-id"] == "abc-1"
    for line in (
        'semrecall_labels_total{judge="a",outcome="judged"} 3.0',
        'semrecall_tokens_total{direction="input",judge="a"} 300.0',
        'semrecall_batches{state="done"} 1.0',
        'semrecall_http_request_seconds_count{route="post_batch",status="200"} 1.0',
        "semrecall_workers 1.0",
    ):
        assert line in reply.text
