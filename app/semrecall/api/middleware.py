"""What happens around every request, to the API and the pages alike."""

import logging
import re
import time
from uuid import uuid4

from prometheus_client import CollectorRegistry, Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from semrecall import logs
from semrecall.api.problems import unexpected

_NEVER_FRAMED = {"X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}
"""In a frame, another site could lure a click onto a button that spends, as on /docs."""

_log = logging.getLogger(__name__)


class Observed:
    """Gives each request an id, its headers, a line in the log and a place in Prometheus."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "semrecall_http_request_seconds",
            "Time to answer a request.",
            ["route", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else uuid4().hex
        began, status = time.monotonic(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update({"X-Request-Id": request_id} | _NEVER_FRAMED)
            await send(message)

        token = logs.request_id.set(request_id)
        try:
            await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if status:
                raise
            await unexpected(error)(scope, receive, send_with_headers)
        finally:
            self._record(scope, status, time.monotonic() - began)
            logs.request_id.reset(token)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        route = getattr(scope.get("route"), "name", "none")
        self._seconds.labels(route, status).observe(seconds)
        if route not in ("healthz", "prometheus") or status != 200:
            request = {"method": scope["method"], "path": scope["path"], "status": status}
            _log.info("request", extra=request | {"ms": round(seconds * 1000, 1)})


def under_prefix(app: ASGIApp, prefix: str) -> ASGIApp:
    """Some proxies strip the subpath and some pass it on. uvicorn's root_path suits the first."""

    async def prefixed(scope: Scope, receive: Receive, send: Send) -> None:
        path = "/" if scope["path"] == prefix else scope["path"]
        path = path if path.startswith(f"{prefix}/") else prefix + path
        await app({**scope, "root_path": prefix, "path": path}, receive, send)

    return prefixed
