"""Reads a response, and the errors that providers share. A provider's own rules come first."""

import json
import math
import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import aiohttp
import numpy as np
from pydantic.alias_generators import to_snake

from semrecall.judges.failures import Code, FailureCause
from semrecall.judges.prices import TokenCounts
from semrecall.judges.providers.base import NOT_BILLED, CallResult

_BY_STATUS: dict[int, Code] = {
    401: "bad_key",
    402: "quota",
    403: "forbidden",
    404: "not_found",
    405: "not_found",
    407: "forbidden",
    408: "server_error",
    409: "server_error",
    410: "not_found",
    413: "too_long",
    429: "rate_limited",
    499: "server_error",
}
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|prompt is too long|input token count|maximum model length"
)
_NO_MODEL = re.compile(
    r"(invalid|unknown|not a valid) model|model\b.{0,100}(not[ _]found|does not exist)"
)
_BAD_SETTING = re.compile(
    r"(unsupported|unknown|unrecognized)[ _](parameter|value|field|name|key|request argument)"
    r"|response_format|schema|json mode|output_config|max_?(completion_|output_?)?tokens"
    r"|service[_ ]?tier|\bflex (is|tier|processing|inference)"
)
_EXPIRED = re.compile(r"(token|key|jwt|credentials?)\b.{0,60}expired|expired[ _]?(token|key|jwt)")
_NO_CAPACITY = (
    "The flex tier has no capacity at present, or the rate limit was reached. The judge waits and "
    "goes on by itself. To pay the full price instead, remove service_tier."
)
_NAMES_STORE = re.compile(r"""(['"`]|: )store\b(?![\\'"]*: ?false)""")
_UNKNOWN_FIELD = re.compile(
    r"unknown|unrecogni[sz]ed|unsupported|unexpected|not (supported|permitted|allowed)"
)
_PLAIN_WORDS = ("provider", "user", "type", "enabled")
"""Names in `params` that errors of every kind use, so they point to no setting."""
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|h|m|s|$)")
_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600}
_LONGEST_WAIT = 86_400.0

UNREADABLE = CallResult(FailureCause("server_error", "HTTP 200 without a reply in it"), tokens=None)


class Response(NamedTuple):
    """Any server may send any shape, so the body is read through `dig` and its kin below."""

    status: int
    headers: Mapping[str, str]
    body: Any

    @classmethod
    def parse(cls, status: int, headers: Mapping[str, str], content: str | bytes) -> "Response":
        text = content if isinstance(content, str) else content.decode(errors="replace")
        try:
            return cls(status, headers, json.loads(text))
        except (ValueError, RecursionError):
            return cls(status, headers, text)


def dig(value: Any, *path: str | int) -> Any:
    """The value at that path, or None."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def text(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def items(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def dollars(value: Any, *path: str | int) -> float | None:
    found = dig(value, *path)
    return float(found) if type(found) in (int, float) and 0 <= found < 1e6 else None


def count(value: Any, *path: str | int) -> int:
    found = dig(value, *path)
    return int(found) if isinstance(found, int | float) and 0 < found < 100_000_000 else 0


def embedded(rows: Sequence[Any], texts: int, tokens: TokenCounts | None) -> CallResult:
    """Each row is a list of numbers, or float32s in base64."""
    with suppress(TypeError, ValueError):
        vectors = np.array(
            [np.frombuffer(b64decode(row), "<f4") if type(row) is str else row for row in rows],
            dtype=np.float32,
        )
        if vectors.ndim == 2 and len(vectors) == texts and vectors.size:
            return CallResult("", tokens, vectors=vectors)
    return CallResult(FailureCause("malformed"), tokens)


def error_words(response: Response) -> str:
    """The error's codes and message in lower case, up to where it may begin to echo the pair."""
    codes = (text(response.body, "error", name) for name in ("type", "code"))
    return " ".join((*codes, _message(response.body)[:2000])).lower().partition("<query>")[0]


def rejects_store(response: Response) -> bool:
    """Servers name a field that they do not know in many ways, not all in the error's message."""
    if response.status not in (400, 422):
        return False
    said = str(response.body).lower().partition("<query>")[0]
    return bool(_NAMES_STORE.search(said) and _UNKNOWN_FIELD.search(said))


def http_failure(
    response: Response,
    params: Mapping[str, Any],
    code: Code | None = None,
    wait: float | None = None,
    flex: bool = False,
) -> FailureCause:
    """`code` and `wait` are what the provider's own rules made of the response, if anything."""
    code, advice = code or _usual_code(response, params), ""
    if flex and (code == "rate_limited" or response.status == 503):
        code, advice = "rate_limited", _NO_CAPACITY
    asked = _retry_after(response.headers)
    if asked is None and code == "rate_limited":
        asked = wait
    if asked is not None:
        asked = min(max(asked, 0.0), _LONGEST_WAIT)
    return FailureCause(code, f"HTTP {response.status}", _message(response.body), asked, advice)


def connection_failure(error: BaseException) -> CallResult:
    """The SDKs wrap aiohttp's exceptions, and report a dropped connection as a timeout."""
    while error.__cause__ and not isinstance(error, aiohttp.ClientError):
        error = error.__cause__
    if isinstance(error, aiohttp.ClientHttpProxyError):  # its own words name the proxy's URL
        return CallResult(FailureCause("connection", f"the proxy answered HTTP {error.status}"))
    never_sent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    cause = FailureCause("connection", type(error).__name__, str(error) if never_sent else "")
    return CallResult(cause, NOT_BILLED if never_sent else None)


def duration(value: str) -> float | None:
    """Seconds in `6m0s`, `45.8s`, `20ms` or `7`."""
    if not value or _DURATION.sub("", value):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(value))


def seconds_until(value: str, parse: Callable[[str], datetime]) -> float | None:
    try:
        moment = parse(value)
    except (ValueError, OverflowError):
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


def longest(waits: Iterable[float | None]) -> float | None:
    return max((wait for wait in waits if wait is not None), default=None)


def _usual_code(response: Response, params: Mapping[str, Any]) -> Code:
    status, words = response.status, error_words(response)
    if status == 403 and _EXPIRED.search(words):  # as some gateways say it
        return "bad_key"
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if status < 400:
        return "not_found"  # a redirect, which would take the text to an address nobody named
    if _TOO_LONG.search(words) and status <= 500:  # llama.cpp has sent this as a 500
        return "too_long"
    if status >= 500 or response.headers.get("x-should-retry") == "true":
        return "server_error"
    if _NO_MODEL.search(words):
        return "not_found"
    if _BAD_SETTING.search(words) or _names_one_of(params, words):
        return "bad_parameter"
    # Pausing for an error that we do not know would let one odd pair block all the others.
    return "rejected"


def _names_one_of(params: Mapping[str, Any], words: str) -> bool:
    return any(
        re.search(rf"\b{re.escape(to_snake(name)).replace('_', '[_ ]?')}\b", words)
        or (isinstance(value, dict) and _names_one_of(value, words))
        for name, value in params.items()
        if name not in _PLAIN_WORDS
    )


def _message(body: Any) -> str:
    paths = (("error", "message"), ("error",), ("message",), ("detail",), ())
    return next(filter(None, (text(body, *path) for path in paths)), "")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return seconds
        except ValueError:
            continue
    return seconds_until(headers.get("retry-after", ""), parsedate_to_datetime)
