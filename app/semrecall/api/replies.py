"""Replies that can be large, encoded and sent a piece at a time."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import fields, is_dataclass
from itertools import islice
from typing import Any

from fastapi import Request, Response
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

_PIECE_BYTES = 2**18


class LongReply(Response):
    """A result as JSON. In place of a list, a field may hold an async iterator of its parts."""

    media_type = "application/json"

    def __init__(self, result: object) -> None:
        self.status_code, self.background, self._result = 200, None, result
        self.init_headers()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The status waits for the first full piece, so that an early error can still set its own.
        start = {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
        request, held, started = Request(scope, receive), bytearray(), False
        async with aclosing(_encode(self._result)) as pieces:
            async for piece in pieces:
                held += piece
                if len(held) >= _PIECE_BYTES:
                    if not started:
                        await send(start)
                    await send(_body(held, more=True))
                    held, started = bytearray(), True
                    await asyncio.sleep(0)
                    if await request.is_disconnected():
                        return
        if not started:
            self.headers["Content-Length"] = str(len(held))
            await send(start)
        await send(_body(held, more=False))


def _body(data: bytearray, more: bool) -> dict[str, Any]:
    return {"type": "http.response.body", "body": bytes(data), "more_body": more}


async def _encode(value: Any) -> AsyncGenerator[bytes]:
    if is_dataclass(value):
        for index, field in enumerate(fields(value)):
            yield (b"," if index else b"{") + to_json(field.name) + b":"
            async for piece in _encode(getattr(value, field.name)):
                yield piece
        yield b"}"
    elif isinstance(value, list | dict | AsyncIterator):
        opening, closing = (b"{", b"}") if isinstance(value, dict) else (b"[", b"]")
        yield opening
        separator = b""
        async for part in value if isinstance(value, AsyncIterator) else _alone(value):
            for piece in _members(part):
                yield separator + piece
                separator = b","
        yield closing
    else:
        yield to_json(value, inf_nan_mode="null")


async def _alone(value: Any) -> AsyncIterator[Any]:
    yield value


def _members(whole: list[Any] | dict[Any, Any]) -> Iterator[bytes]:
    """As many at a time as make about one piece, without the brackets."""
    kind, rest = (dict, iter(whole.items())) if isinstance(whole, dict) else (list, iter(whole))
    count = 1
    while some := kind(islice(rest, count)):
        yield (encoded := to_json(some, inf_nan_mode="null"))[1:-1]
        count = min(8 * count, count * _PIECE_BYTES // len(encoded) + 1)
