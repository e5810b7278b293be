"""The way to a provider: one kind of aiohttp session, under every SDK."""

import json
from contextlib import suppress
from fnmatch import fnmatch
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

from semrecall.core.errors import SetupError

_KEEP_ALIVE = 4.0
"""Seconds. Many servers close an idle connection at 5, and a call that meets the close is lost."""

REQUEST_OPTIONS: Any = {"max_retries": 0, "timeout": None, "params": {}, "headers": {}}
"""Given with each request, since the SDKs deep-copy a default for every option left out."""
JSON_HEADERS = {"Accept": "application/json", "Content-Type": "application/json"}

_parsed = lru_cache(httpx2.URL)


def open_session(url: str, **options: Any) -> aiohttp.ClientSession:
    """For calls to that host, any number at once. Each whole attempt is timed by its caller."""
    proxy, tls = _proxy_for(url), httpx2.create_ssl_context()
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE, ssl=tls),
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(sock_connect=15.0),
        **options,
    )


def _proxy_for(url: str) -> str | None:
    """aiohttp's `trust_env` would look it up on every call, and add .netrc logins."""
    address, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address.netloc):
        return None
    # urllib does not know entries such as `*.example.com`, `::1` or `http://host`.
    host, scheme = address.hostname or "", address.scheme
    names = (host, f"{scheme}://{host}", f"{scheme}://{address.netloc}")
    exempt = proxies.get("no", "").lower().split(",")
    if any(fnmatch(name, entry.strip(" /")) for name in names for entry in exempt):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(httpx2.InvalidURL):
        # aiohttp would speak HTTP to any other kind, and the failures would count against the cap.
        if httpx2.URL(proxy).scheme in ("http", "https"):
            return proxy
    raise SetupError(
        f"the proxy for {host} must be a valid http:// or https:// address, and cannot be SOCKS; "
        f"set {scheme.upper()}_PROXY to one, or add the host to NO_PROXY"
    )


class HttpClient(httpx2.AsyncClient):
    """The `http_client` of the openai and anthropic SDKs, which call only these three methods.

    Their own aiohttp client goes through all of httpx's layers, for cookies, logins, redirects
    and streams, which take a third of a call's CPU time.
    """

    def __init__(self, url: str) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        encodings = {"Accept-Encoding": self.headers["Accept-Encoding"]}  # httpx decodes them
        self._session = open_session(url, headers=encodings, auto_decompress=False)

    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        body = httpx2.ByteStream(parts.get("content") or b"")
        return httpx2.Request(method, _parsed(url), headers=parts["headers"], stream=body)

    async def send(self, request: httpx2.Request, **_: Any) -> httpx2.Response:
        async with self._session.request(
            request.method,
            str(request.url),
            headers=request.headers.multi_items(),
            data=await request.aread() or None,
            allow_redirects=False,
        ) as raw:
            content = await raw.read()
        return httpx2.Response(
            raw.status, headers=raw.raw_headers, content=content, request=request
        )

    async def aclose(self) -> None:
        await self._session.close()
        await super().aclose()


def open_body(fields: dict[str, Any], messages: list[dict[str, str]]) -> str:
    """A request's JSON up to the text of a last, user's message."""
    body = {**fields, "messages": [*messages, {"role": "user", "content": ""}]}
    return json.dumps(body, separators=(",", ":")).removesuffix('""}]}')


def close_body(opening: str, text: str, last_fields: dict[str, Any]) -> bytes:
    return f"{opening}{json.dumps(text)}}}],{json.dumps(last_fields)[1:]}".encode()
