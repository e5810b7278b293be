"""Requests with retries, and replies as dataclasses or as errors."""

import json
import math
import random
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import pydantic_core
from pydantic import TypeAdapter, ValidationError
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception

from semrecall.core.advice import reword
from semrecall.core.errors import HTTP_STATUS, TOO_LARGE, BusyError, InvalidInputError, ServiceError
from semrecall.schemas.values import Listing, Name

FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 30.0
_PIECE_BYTES = 2**20
_ERRORS = {400: InvalidInputError} | {status: kind for kind, status in HTTP_STATUS.items()}
_T = TypeVar("_T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class _PassingError(ServiceError):
    def __init__(self, message: str, arrived: bool, retry_after: str = "") -> None:
        super().__init__(message)
        self.arrived = arrived
        self.retry_after = int(retry_after) if retry_after.isdecimal() else 0


class _BusyError(_PassingError):
    """The server is at work for others. That is no failure, so it uses up no retry."""


class _Body:
    """Sent in pieces, since each layer below would copy a whole one, and can be sent again."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self.data), _PIECE_BYTES):
            yield self.data[start : start + _PIECE_BYTES]


class Wire:
    def __init__(self, http: httpx.AsyncClient, retries: int) -> None:
        self.http = http
        self._retries = retries
        self._patience = http.timeout.read or math.inf
        self._server = str(http.base_url.copy_with(userinfo=b"")).rstrip("/")

    async def send(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | None = None,
        *,
        key: str | None = None,
        repeatable: bool = True,
        **params: Any,
    ) -> Any:
        """The reply's JSON. Unless `repeatable`, it is sent again only if it never arrived."""
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        content = _Body(encode(given(body)) if isinstance(body, Mapping) else body or b"")
        headers["Content-Length"] = str(len(content.data))
        request = self.http.build_request(
            method, path, content=content, params=given(params), headers=headers
        )
        failures = 0

        def give_up(state: RetryCallState) -> bool:
            nonlocal failures
            if isinstance(_error_of(state), _BusyError):
                return not self._retries or (state.seconds_since_start or 0) > self._patience
            failures += 1
            return failures > self._retries

        retrying = AsyncRetrying(
            retry=retry_if_exception(
                lambda error: isinstance(error, _PassingError) and (repeatable or not error.arrived)
            ),
            stop=give_up,
            wait=_backoff,
            reraise=True,
        )
        try:
            return await retrying(self._once, request)
        finally:
            content.data = b""  # httpx's reference cycles would keep every part of a large input

    async def ask(
        self,
        kind: type[_T],
        method: str,
        path: str,
        body: Mapping[str, Any] | bytes | None = None,
        **options: Any,
    ) -> _T:
        """As `send`, with the reply as a `kind`."""
        return parse(kind, await self.send(method, path, body, **options))

    async def pages(self, path: str, **params: Any) -> AsyncIterator[dict[str, Any]]:
        cursor = None
        while True:
            yield (page := await self.send("GET", path, limit=1000, cursor=cursor, **params))
            if (cursor := page["next"]) is None:
                return

    async def listing(self, kind: type[_T], path: str, **params: Any) -> Listing[_T]:
        pages = self.pages(path, **params)
        return Listing([parse(kind, item) async for page in pages for item in page["items"]])

    async def _once(self, request: httpx.Request) -> Any:
        try:
            reply = await self.http.send(request)
        except httpx.RequestError as error:
            arrived = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            cause = str(error) or type(error).__name__
            raise _PassingError(f"no answer from {self._server}: {cause}", arrived) from None
        try:
            document = pydantic_core.from_json(reply.content)
        except ValueError:
            document = None
        if reply.is_success and isinstance(document, dict):
            return document
        raise self._error(reply, document if isinstance(document, dict) else {})

    def _error(self, reply: httpx.Response, problem: Mapping[str, Any]) -> Exception:
        status, detail, code = reply.status_code, problem.get("detail"), problem.get("code")
        answered = f"{self._server} answered {status} {reply.reason_phrase}"
        if status == 413:
            return InvalidInputError(detail or answered, code=TOO_LARGE)
        if status in (429, 502, 503, 504):
            message = f"{answered}: {detail}" if detail else answered
            retry_after = reply.headers.get("retry-after", "")
            if code == BusyError.code:
                return _BusyError(message, False, retry_after)
            return _PassingError(message, status != 429, retry_after)
        if not isinstance(detail, str):
            return ServiceError(f"{answered}, and not as semrecall would; check the URL")
        if status == 404 and detail == "Not Found":
            return ServiceError(
                f"{answered}. Check the URL, which must not end in /v1, and that the server is "
                "not older than this client"
            )
        if status in _ERRORS:
            return _ERRORS[status](reword(detail, "python"), code=code)
        hint = ". The client takes it from SEMRECALL_API_KEY" if status == 401 else ""
        return ServiceError(f"{answered}: {detail}{hint}", code=code)


def _error_of(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _backoff(state: RetryCallState) -> float:
    error = _error_of(state)
    asked: int = getattr(error, "retry_after", 0)
    if isinstance(error, _BusyError):
        # It has waited at the server already. Those turned away together must not return together.
        return min(asked * random.uniform(1, 3), _LONGEST_BACKOFF)
    return min(max(FIRST_BACKOFF * 2.0 ** (state.attempt_number - 1), asked), _LONGEST_BACKOFF)


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def encode(value: object) -> bytes:
    try:
        return pydantic_core.to_json(value, fallback=_plain)
    except ValueError:
        # Half a surrogate pair, which scraped text can hold, needs the slower encoder's escapes.
        return json.dumps(value, default=_plain).encode()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidInputError(f"{value!r:.60} cannot be sent as JSON")


def parse(kind: type[_T], document: object) -> _T:
    try:
        parsed: _T = _adapter(kind).validate_python(document)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise ServiceError(
            f"the server's reply is not what this client expects at `{place}`; install the same "
            "release on both"
        ) from None
    return parsed


def dataset_path(dataset: str, *rest: str) -> str:
    """A slash or a dot in a name could lead to another route, so names are checked here."""
    for name in (dataset, *rest):
        if not isinstance(name, str):
            raise InvalidInputError(
                f"expected the name of a dataset or run, not {type(name).__name__}; check the "
                f"order of the arguments"
            )
        try:
            _adapter(Name).validate_python(name)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InvalidInputError(f"{name!r:.80}: {cause}") from None
    return "/".join(["/v1/datasets", *(quote(name, safe="") for name in (dataset, *rest))])
