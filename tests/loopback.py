"""A provider on 127.0.0.1 that speaks OpenAI, Azure, Gemini, Vertex, Anthropic and rerank.

    with Provider() as provider:
        provider.respond = lambda call: Reply.refusal() if "x" in call.passage else Reply.grade(2)
        config = JudgeConfig(provider="openai", model="m", base_url=provider.url)

`url` serves as any provider's base_url, with or without `/v1`: the path tells the format.
"""

import asyncio
import json
import re
import socket
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import uvloop
from aiohttp import web

Wire = Literal["openai", "azure", "gemini", "vertex", "anthropic", "rerank"]

_QUERY = re.compile(r"<query>(.*?)</query>", re.DOTALL)
_PASSAGE = re.compile(r"<passage(?: \d+)?>(.*?)</passage>", re.DOTALL)
_MARKER = re.compile(r"grade=(-?\d+)")
_GOOGLE_PATH = re.compile(r"/models/([^/:]+):generateContent$")


@dataclass(frozen=True)
class Call:
    wire: Wire
    path: str
    """With its query string."""
    model: str
    query: str
    passages: list[str]
    packed: bool
    headers: Mapping[str, str]
    """Names match in any case."""
    body: dict[str, Any]

    @property
    def passage(self) -> str:
        return "\n".join(self.passages)


@dataclass(frozen=True)
class Reply:
    """Made by the class methods. `model`, `input_tokens` and `output_tokens` go to any of them."""

    kind: Literal["text", "refusal", "cut_off", "http", "hang", "drop"]
    content: Any = ""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None
    """The model that claims to have answered; by default the one asked for."""
    input_tokens: int | None = None
    """By default 100, or a token per four characters where the pair is longer than that."""
    output_tokens: int = 5
    tier: str | None = None
    """The service tier that claims to have answered; by default the one asked for."""

    @classmethod
    def grade(cls, grade: int, reason: str | None = None, **more: Any) -> Self:
        answer = {"grade": grade} if reason is None else {"grade": grade, "reason": reason}
        return cls.text(json.dumps(answer), **more)

    @classmethod
    def text(cls, text: str, **more: Any) -> Self:
        """The model says exactly this."""
        return cls("text", text, **more)

    @classmethod
    def refusal(cls, **more: Any) -> Self:
        return cls("refusal", **more)

    @classmethod
    def cut_off(cls, text: str = '{"gra', **more: Any) -> Self:
        return cls("cut_off", text, **more)

    @classmethod
    def error(cls, status: int, body: Any = None, headers: Mapping[str, str] | None = None) -> Self:
        """Any HTTP response, a 200 too. A `str` body is sent as it is, any other as JSON."""
        if body is None:
            body = {"error": {"code": status, "message": f"loopback error {status}"}}
        return cls("http", body, status, headers or {})

    @classmethod
    def hang(cls) -> Self:
        """No response, until the caller gives up."""
        return cls("hang")

    @classmethod
    def drop(cls) -> Self:
        """The connection closes without a response."""
        return cls("drop")


def marked_grade(call: Call) -> Reply:
    """The N of `grade=N` in the passage, else 0."""
    markers = map(_MARKER.search, call.passages)
    return grades_for(call, [int(marker[1]) if marker else 0 for marker in markers])


def grades_for(call: Call, grades: list[int]) -> Reply:
    if call.packed:
        return Reply.text(json.dumps(dict(enumerate(grades, 1))))
    return Reply.grade(*grades)


def in_turn(*replies: Reply) -> Callable[[Call], Reply]:
    """Gives each reply once, and the last from then on."""
    remaining = iter(replies)
    return lambda call: next(remaining, replies[-1])


class Provider:
    """`respond` runs on the server's own thread, as each call arrives and before `delay`."""

    def __init__(
        self,
        respond: Callable[[Call], Reply] = marked_grade,
        delay: float = 0.0,
        record: bool = True,
    ) -> None:
        self.record = record
        self.respond = respond
        self.delay = delay
        self.compresses = False
        self.calls: list[Call] = []
        self.documents: dict[str, Any] = {}
        """The JSON that a GET of each path gives."""
        self.in_flight = 0
        self.peak_in_flight = 0

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()
        return self

    def __exit__(self, *exc_info: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, listener: socket.socket) -> None:
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.SockSite(self._runner, listener, backlog=2048).start()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        if request.method == "GET" and request.path in self.documents:
            return web.json_response(self.documents[request.path])
        body = json.loads(await request.content.read() or "{}")
        if body.get("messages") == []:  # how some clients ask for the rate limit's headers
            return web.json_response({"error": {"message": "messages is empty"}}, status=400)
        call = _read_call(request, body)
        if call is None:
            return web.json_response({"error": {"message": "no such path"}}, status=404)
        if self.record:
            self.calls.append(call)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            reply = self.respond(call)
            await asyncio.sleep(self.delay)
            if reply.kind == "hang":
                await asyncio.Event().wait()
            if reply.kind == "drop" and request.transport:
                request.transport.abort()
                return web.Response()
            response = _write_reply(call, reply)
            if self.compresses:
                response.enable_compression(web.ContentCoding.gzip)
            return response
        finally:
            self.in_flight -= 1


def _read_call(request: web.BaseRequest, body: dict[str, Any]) -> Call | None:
    path = request.path
    wire: Wire
    if path.endswith("/rerank"):
        passages, model = body.get("documents", body.get("texts")), body.get("model", "")
        return Call("rerank", path, model, body["query"], passages, True, request.headers, body)
    if google := _GOOGLE_PATH.search(path):
        wire = "vertex" if "/publishers/" in path else "gemini"
        model, text = google[1], body["contents"][-1]["parts"][0]["text"]
    elif path.endswith(("/chat/completions", "/v1/messages")):
        chat = "azure" if path.startswith("/openai/") else "openai"
        wire = "anthropic" if path.endswith("/messages") else chat
        model, text = body["model"], body["messages"][-1]["content"]
    else:
        return None
    (query,), passages = _QUERY.findall(text) or [""], _PASSAGE.findall(text)
    packed = "<passage 1>" in text
    return Call(wire, request.path_qs, model, query, passages, packed, request.headers, body)


def _write_reply(call: Call, reply: Reply) -> web.Response:
    if reply.kind == "http":
        if isinstance(reply.content, str):
            return web.Response(text=reply.content, status=reply.status, headers=reply.headers)
        return web.json_response(reply.content, status=reply.status, headers=reply.headers)
    input_tokens = reply.input_tokens
    if input_tokens is None:
        input_tokens = max(100, (len(call.query) + len(call.passage)) // 4)
        if call.wire == "openai":  # words after the passages are how a judge tests for a cut
            input_tokens += len(call.body["messages"][-1]["content"].rpartition(">")[2].split())
    body = _BODIES[call.wire](reply, reply.model or call.model, input_tokens)
    if tier := reply.tier or call.body.get("service_tier") or call.body.get("serviceTier"):
        if "usageMetadata" in body:
            body["usageMetadata"]["serviceTier"] = tier
        else:
            body["service_tier"] = tier
    return web.json_response(body)


def _chat_completion(reply: Reply, model: str, input_tokens: int) -> dict[str, Any]:
    refused = reply.kind == "refusal"
    message = {
        "role": "assistant",
        "content": None if refused else reply.content,
        "refusal": "I cannot help with that." if refused else None,
    }
    finish = "length" if reply.kind == "cut_off" else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": input_tokens + reply.output_tokens,
        },
    }


def _generated_content(reply: Reply, model: str, input_tokens: int) -> dict[str, Any]:
    finish = {"text": "STOP", "refusal": "SAFETY", "cut_off": "MAX_TOKENS"}[reply.kind]
    candidate: dict[str, Any] = {"index": 0, "finishReason": finish}
    if reply.kind != "refusal":
        candidate["content"] = {"role": "model", "parts": [{"text": reply.content}]}
    return {
        "candidates": [candidate],
        "modelVersion": model,
        "usageMetadata": {
            "promptTokenCount": input_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": input_tokens + reply.output_tokens,
        },
    }


def _message(reply: Reply, model: str, input_tokens: int) -> dict[str, Any]:
    stop = {"text": "end_turn", "refusal": "refusal", "cut_off": "max_tokens"}[reply.kind]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [] if reply.kind == "refusal" else [{"type": "text", "text": reply.content}],
        "stop_reason": stop,
        "usage": {"input_tokens": input_tokens, "output_tokens": reply.output_tokens},
    }


def _ranking(reply: Reply, model: str, input_tokens: int) -> dict[str, Any]:
    """Each passage's grade is its score."""
    ranked = sorted(enumerate(json.loads(reply.content).values()), key=lambda item: -item[1])
    results = [{"index": index, "relevance_score": score} for index, score in ranked]
    return {"model": model, "results": results, "usage": {"total_tokens": input_tokens}}


_BODIES = {
    "rerank": _ranking,
    "openai": _chat_completion,
    "azure": _chat_completion,
    "gemini": _generated_content,
    "vertex": _generated_content,
    "anthropic": _message,
}
