"""OpenAI's chat and embeddings, also as vLLM, Ollama, llama.cpp and OpenRouter serve them."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import aiohttp
import httpx2
import openai

from semrecall.judges.config import JudgeConfig
from semrecall.judges.failures import Code, FailureCause
from semrecall.judges.prices import TokenCounts
from semrecall.judges.providers import context, responses, transport
from semrecall.judges.providers.base import NO_KEY, NOT_BILLED, CallResult, Provider, Send
from semrecall.judges.providers.responses import Response, count, dig, dollars, items, text

_NO_CREDIT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|_spend_limit_exceeded|_usage_limit_exceeded"
    r"|billing_(hard_limit|not_active)"
)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt")
_OPENAI_MODEL = re.compile(r"(gpt-|o)\d")
_NO_SCHEMAS = re.compile(r"response_format|json_schema")
_USE_JSON_OBJECT = (
    'The server does not take a JSON schema. Set response_format = "json_object" for the judge.'
)
_CLIENT_ERRORS = (openai.APIError, httpx2.HTTPError, aiohttp.ClientError, OSError)


def connect(config: JudgeConfig, key: str | None) -> Provider:
    return ChatCompletions(
        config,
        url=f"{config.endpoint}/chat/completions",
        model=config.model,
        auth={"Authorization": f"Bearer {key}"} if key else {},
        compatible=config.custom_endpoint is not None,
    )


def reaches_openai(config: JudgeConfig) -> bool:
    if config.provider != "openai" or config.is_under("openrouter.ai"):
        return False
    return config.is_under("api.openai.com") or bool(_OPENAI_MODEL.match(config.model))


def fixed_fields(config: JudgeConfig, schema: dict[str, Any]) -> dict[str, Any]:
    reply_format: dict[str, Any] = {"type": config.response_format or "json_schema"}
    if reply_format["type"] == "json_schema":
        reply_format["json_schema"] = {"name": "label", "strict": True, "schema": schema}
    fields: dict[str, Any] = {"response_format": reply_format}
    if config.service_tier:
        fields["service_tier"] = config.service_tier
    if config.is_under("openrouter.ai"):
        # For a model with a short context, it would otherwise cut the middle out of a long prompt.
        fields["plugins"] = [{"id": "context-compression", "enabled": False}]
    return fields


class _Client(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """Without those that the SDK takes from OPENAI_* variables, whoever the server is."""
        return {**transport.JSON_HEADERS, "User-Agent": self.user_agent}


class ChatCompletions:
    def __init__(
        self, config: JudgeConfig, url: str, model: str, auth: dict[str, str], compatible: bool
    ) -> None:
        self._config = config
        self._url = url
        self._model = model
        self._compatible = compatible
        # Ollama ignores the newer name, and OpenAI's reasoning models reject the older.
        self._cap_field = "max_tokens" if compatible else "max_completion_tokens"
        # Unless told not to, OpenAI logs as the project says, also behind a gateway. Other
        # servers are not sent the field, as many reject it.
        self._asks_not_to_log = reaches_openai(config) and "store" not in config.params
        # Ollama's cloud tells no context and is billed, so it is treated like any other server.
        self._in_cloud = config.is_under("ollama.com") or model.endswith("cloud")
        self._slots = context.Slots()
        headers = {"Authorization": openai.omit, **auth}
        self._options = transport.REQUEST_OPTIONS | {"headers": headers, "security": {}}
        self._client = _Client(
            api_key=NO_KEY,
            base_url=config.endpoint,
            http_client=transport.HttpClient(url),
        )

    def prepare(self, system: str, schema: dict[str, Any]) -> Send:
        fields = {**self._config.params, "model": self._model, **fixed_fields(self._config, schema)}
        return partial(
            self._send, transport.open_body(fields, [{"role": "system", "content": system}])
        )

    async def embed(self, texts: Sequence[str], kind: str, dimensions: int | None) -> CallResult:
        fields: dict[str, Any] = {**self._config.params, "model": self._model, "input": texts}
        if dimensions:
            fields["dimensions"] = dimensions
        if not self._compatible:
            fields["encoding_format"] = "base64"  # a quarter of the size, but not every server's
        url = "embeddings".join(self._url.rsplit("chat/completions", 1))
        response = await self._exchange(url, json.dumps(fields).encode())
        if isinstance(response, CallResult):
            return response
        if response.status != 200:
            return CallResult(self._classify(response))
        data, usage = items(response.body, "data"), dig(response.body, "usage")
        by_index = {count(item, "index"): dig(item, "embedding") for item in data}
        sent = count(usage, "prompt_tokens") or count(usage, "total_tokens")
        rows = [by_index.get(index) for index in range(len(data))]
        call = responses.embedded(rows, len(texts), TokenCounts(sent) if sent else None)
        return call._replace(cost_usd=_charge(usage))

    async def aclose(self) -> None:
        await self._client.close()

    async def _send(self, opening: str, user: str) -> CallResult:
        cap = self._config.max_output_tokens
        call, body = await self._post(opening, user, cap)
        tokens = call.tokens
        if not self._compatible or isinstance(call.reply, FailureCause) or tokens is None:
            return call
        if text(body, "system_fingerprint") == "fp_ollama" and not self._in_cloud:
            cut, cap = context.ollama_cut(tokens, await self._ollama_context()), 1
        else:
            cut = context.seems_cut(tokens, user)
        if cut is None:
            padded, _ = await self._post(opening, user + context.padding(tokens), cap)
            return context.settle(call, tokens, padded)
        return call._replace(reply=context.cut_prompt(tokens)) if cut else call

    async def _ollama_context(self) -> int | None:
        """Asked each time, as a restart or another client can change it."""
        url = f"{str(self._config.endpoint).removesuffix('/v1')}/api/ps"
        try:
            raw = await self._client.get(url, cast_to=httpx2.Response, options=self._options)
        except _CLIENT_ERRORS:
            return None
        names = (self._model.lower(), f"{self._model.lower()}:latest")
        for loaded in items(Response.parse(200, {}, raw.content).body, "models"):
            if text(loaded, "name").lower() in names:
                return count(loaded, "context_length") or None
        return None

    async def _post(self, opening: str, user: str, cap: int) -> tuple[CallResult, Any]:
        """What came of one request, and the reply's body."""
        async with self._slots:
            adaptable: dict[str, Any] = {self._cap_field: cap}
            if self._asks_not_to_log:
                adaptable["store"] = False
            body = transport.close_body(opening, user, adaptable)
            response = await self._exchange(self._url, body)
        if isinstance(response, CallResult):
            return response, None
        call = self._read(response) if response.status < 300 else self._refused(response, adaptable)
        return call, response.body

    async def _exchange(self, url: str, body: bytes) -> Response | CallResult:
        """The response of any status, or why none came."""
        try:
            raw = await self._client.post(
                url, cast_to=httpx2.Response, content=body, options=self._options
            )
        except openai.APIStatusError as error:
            raw = error.response
        except _CLIENT_ERRORS as error:
            return responses.connection_failure(error)
        return Response.parse(raw.status_code, raw.headers, raw.content)

    def _refused(self, response: Response, sent: dict[str, Any]) -> CallResult:
        if "store" in sent and responses.rejects_store(response):
            self._asks_not_to_log = False
            return CallResult(FailureCause("store_unknown"))
        if "max_tokens" in sent and _wants_newer_cap(response):
            self._cap_field = "max_completion_tokens"
            return CallResult(FailureCause("cap_renamed"))
        cause = self._classify(response)
        return CallResult(cause, None if cause.code == "cut_off" else NOT_BILLED)

    def _read(self, response: Response) -> CallResult:
        body = response.body
        choice, tokens = dig(body, "choices", 0), _tokens(dig(body, "usage"))
        finish = text(choice, "finish_reason")
        reply: str | FailureCause
        if error := dig(body, "error") or dig(choice, "error"):
            # OpenRouter has already sent 200 when the model behind it fails.
            status = count(error, "code") or 500
            reply = self._classify(Response(status, response.headers, {"error": error}))
            if tokens is None and status < 500 and reply.code != "cut_off":
                tokens = NOT_BILLED
        elif not isinstance(choice, dict):
            return responses.UNREADABLE
        elif finish == "content_filter" or dig(choice, "message", "refusal"):
            reply = FailureCause(
                "refused", "content filter" if finish == "content_filter" else "refusal"
            )
        elif finish == "length":
            reply = FailureCause("cut_off", "finish reason length")
        elif finish in ("error", "abort", "insufficient_system_resource"):
            reply = FailureCause("server_error", f"finish reason {finish}")
        else:
            content = dig(choice, "message", "content")
            reply = text(content) or "".join(text(part, "text") for part in items(content))
        model, tier = text(body, "model"), text(body, "service_tier")
        return CallResult(reply, tokens, model, tier, _charge(dig(body, "usage")))

    def _classify(self, response: Response) -> FailureCause:
        metadata = dig(response.body, "error", "metadata")
        upstream = dig(metadata, "raw")
        if upstream:
            response = _unwrapped(response, upstream)
        status, words = response.status, responses.error_words(response)
        flagged = dig(metadata, "reasons") or "flagged" in words
        code: Code | None = None
        if status == 500 and "context size has been exceeded" in words:
            return self._slots.overflowed()
        # Behind OpenRouter, the credit that ran out is the user's only if the key is.
        if _NO_CREDIT.search(words) and (not upstream or dig(metadata, "is_byok")):
            code = "quota"
        elif status == 400 and "output limit was reached" in words:
            code = "cut_off"
        elif status == 402 and "retry-after" in response.headers:
            code = "rate_limited"  # OpenRouter: calls in flight hold the remaining credit
        elif status == 429 and "request too large" in words:
            code = "too_long"  # more than a whole minute's tokens, so waiting cannot help
        elif (status == 400 and _FILTERED.search(words)) or (status == 403 and flagged):
            code = "refused"
        wait = responses.longest(
            responses.duration(response.headers.get(f"x-ratelimit-reset-{unit}", ""))
            for unit in ("requests", "tokens")
            if response.headers.get(f"x-ratelimit-remaining-{unit}") == "0"
        )
        cause = responses.http_failure(
            response, self._config.params, code, wait, self._config.is_flex
        )
        sent_schema = self._config.response_format != "json_object"
        if cause.code == "bad_parameter" and sent_schema and _NO_SCHEMAS.search(words):
            return replace(cause, advice=_USE_JSON_OBJECT)
        return cause


def _unwrapped(response: Response, upstream: Any) -> Response:
    """OpenRouter says only "Provider returned error", and attaches that provider's own reply."""
    if isinstance(upstream, str):
        upstream = Response.parse(response.status, {}, upstream).body
    return response._replace(body=dig(items(upstream), 0) or upstream)


def _wants_newer_cap(response: Response) -> bool:
    words = responses.error_words(response)
    return response.status == 400 and "max_tokens" in words and "unsupported" in words


def _tokens(usage: Any) -> TokenCounts | None:
    sent = count(usage, "prompt_tokens")
    if not sent:
        return None
    # Some servers, such as xAI's, bill reasoning beside the completion and not within it.
    output = count(usage, "completion_tokens")
    reasoning = count(usage, "completion_tokens_details", "reasoning_tokens")
    if reasoning > output:
        output += reasoning
    return TokenCounts(
        sent,
        max(output, count(usage, "total_tokens") - sent),
        count(usage, "prompt_tokens_details", "cached_tokens"),
        count(usage, "prompt_tokens_details", "cache_write_tokens"),
    )


def _charge(usage: Any) -> float | None:
    """As OpenRouter states it. With the user's own key, `cost` is only OpenRouter's fee."""
    cost = dollars(usage, "cost")
    if cost is None or not dig(usage, "is_byok"):
        return cost
    upstream = dollars(usage, "cost_details", "upstream_inference_cost")
    return None if upstream is None else cost + upstream
