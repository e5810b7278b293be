"""Calls over TLS through a proxy, which should see no more than the provider's address."""

import asyncio
import os
from dataclasses import dataclass, field

import pytest

from semrecall.core.data.answers import Usage
from semrecall.core.data.rubric import GRADED
from semrecall.core.errors import SetupError
from tests.judges.common import KEY, ONE_PER_SDK, PAIR

every_client = pytest.mark.parametrize("provider", [*ONE_PER_SDK, "rerank"])


@dataclass
class Proxy:
    address: str = ""
    requests: list[str] = field(default_factory=list)


@pytest.fixture
async def proxy(monkeypatch):
    """Refuses every tunnel, as for a wrong login."""

    async def refuse(reader, writer):
        found.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as listener:
        found = Proxy(f"127.0.0.1:{listener.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("https_proxy", f"http://{found.address}")
        yield found


@pytest.fixture
def ask(judge_for, server):
    def ask_once(provider, scheme="https"):
        settings = {"cutoff": 0.5} if provider == "rerank" else {}
        url = server.url.replace("http", scheme)
        return judge_for(provider, base_url=url, **settings).ask(PAIR, GRADED)

    return ask_once


@every_client
async def test_proxy_is_not_shown_the_key(provider, proxy, ask):
    await ask(provider)
    assert proxy.requests
    assert KEY not in "".join(proxy.requests)


@every_client
async def test_refused_tunnel_costs_nothing_and_is_named(provider, proxy, ask, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://ann:secret@{proxy.address}")
    answer = await ask(provider)
    assert (answer.error, answer.usage) == ("connection", Usage(4))
    assert "the proxy answered HTTP 407" in answer.detail
    assert "secret" not in answer.detail


@every_client
async def test_socks_proxy_that_does_not_apply_is_no_obstacle(provider, proxy, ask, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks5://{proxy.address}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (await ask(provider, "http")).grade


@every_client
@pytest.mark.parametrize("url", ["socks5://ann:secret@{}", "http://ann:secret@{}x"])
async def test_unusable_proxy_is_named_before_any_call(provider, url, proxy, ask, monkeypatch):
    monkeypatch.setenv("https_proxy", url.format(proxy.address))
    with pytest.raises(SetupError, match="HTTPS_PROXY") as raised:
        await ask(provider)
    assert "secret" not in str(raised.value)
    assert not proxy.requests
