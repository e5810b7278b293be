"""Anthropic's Messages API."""

import re
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import aiohttp
import anthropic
import httpx2

from semrecall.judges.config import JudgeConfig
from semrecall.judges.failures import Code, FailureCause
from semrecall.judges.prices import TokenCounts
from semrecall.judges.providers import responses, transport
from semrecall.judges.providers.base import NO_KEY, CallResult, Provider, Send
from semrecall.judges.providers.responses import Response, count, dig, items, text

_API_VERSION = "2026-10-21"
"""The version whose bodies this file writes and reads."""
_NO_CREDIT = re.compile(r"credit balance is too low|usage limits")
_ACCOUNT_BLOCKED = re.compile(
    r"^(organization_|cmek_|user_profile_|claude_code_|workspace_policy_violation)"
)
"""Error codes that come as a 400, though no request of the account can succeed."""
_SET_GEO = "Set inference_geo in the judge's params, or give the workspace a default."
_STOPS: dict[str, Code] = {
    "refusal": "refused",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "too_long",
}


def connect(config: JudgeConfig, key: str | None) -> Provider:
    return Messages(config, key)


def key_header(config: JudgeConfig, key: str) -> dict[str, str]:
    """Microsoft Foundry takes only an Entra ID token, which is a JWT, as a bearer token."""
    foundry_key = config.is_under("azure.com") and not key.startswith("eyJ")
    name = config.api_key_header or ("x-api-key" if foundry_key else "authorization")
    return {name: f"Bearer {key}" if name == "authorization" else key}


class Messages:
    def __init__(self, config: JudgeConfig, key: str | None) -> None:
        self._config = config
        self._url = f"{config.endpoint}/v1/messages"
        self._client = anthropic.AsyncAnthropic(
            api_key=key or NO_KEY,
            base_url=config.endpoint,
            open_telemetry=False,
            http_client=transport.HttpClient(self._url),
        )
        own = {
            **transport.JSON_HEADERS,
            "User-Agent": self._client.user_agent,
            "anthropic-version": _API_VERSION,
            "Authorization": anthropic.omit,
            **(key_header(config, key) if key else {}),
        }
        # The SDK's defaults include ANTHROPIC_CUSTOM_HEADERS, which only a request can take back.
        unwanted = [*self._client.default_headers, "x-stainless-timeout"]
        headers = {name.lower(): anthropic.omit for name in unwanted} | {
            name.lower(): value for name, value in own.items()
        }
        self._options = transport.REQUEST_OPTIONS | {"headers": headers}

    def prepare(self, system: str, schema: dict[str, Any]) -> Send:
        fields: dict[str, Any] = {
            **self._config.params,
            "model": self._config.model,
            "system": system,
        }
        reply_format = {"format": {"type": "json_schema", "schema": schema}}
        fields["output_config"] = fields.get("output_config", {}) | reply_format
        return partial(self._send, transport.open_body(fields, []))

    async def aclose(self) -> None:
        await self._client.close()

    async def _send(self, opening: str, user: str) -> CallResult:
        body = transport.close_body(opening, user, {"max_tokens": self._config.max_output_tokens})
        try:
            raw = await self._client.post(
                self._url, cast_to=httpx2.Response, content=body, options=self._options
            )
        except anthropic.APIStatusError as error:
            raw = error.response
        except (anthropic.APIError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            return responses.connection_failure(error)
        response = Response.parse(raw.status_code, raw.headers, raw.content)
        return _read(response.body) if raw.is_success else CallResult(self._classify(response))

    def _classify(self, response: Response) -> FailureCause:
        reason = text(response.body, "error", "details", "error_code")
        code: Code | None = None
        if reason.endswith("_spend_limit_reached") or (
            response.status == 400 and _NO_CREDIT.search(responses.error_words(response))
        ):
            code = "quota"
        elif response.status == 400 and _ACCOUNT_BLOCKED.search(reason):
            code = "forbidden"
        elif reason == "request_body_timeout":
            code = "server_error"
        headers = response.headers
        wait = responses.longest(
            responses.seconds_until(
                headers.get(f"anthropic-ratelimit-{unit}-reset", ""), datetime.fromisoformat
            )
            for unit in ("requests", "tokens", "input-tokens", "output-tokens")
            if headers.get(f"anthropic-ratelimit-{unit}-remaining") == "0"
        )
        cause = responses.http_failure(response, self._config.params, code, wait)
        if reason == "inference_geo_required":
            return replace(cause, code="bad_parameter", advice=_SET_GEO)
        return cause


def _read(body: Any) -> CallResult:
    stop = text(body, "stop_reason")
    if not stop:
        return responses.UNREADABLE
    reply: str | FailureCause
    if stop == "end_turn":
        blocks = items(body, "content")
        reply = "".join(text(block, "text") for block in blocks if dig(block, "type") == "text")
    else:
        reply = FailureCause(_STOPS.get(stop, "malformed"), "stop reason", stop)
    return CallResult(reply, _tokens(dig(body, "usage")), text(body, "model"))


def _tokens(usage: Any) -> TokenCounts | None:
    cached = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    sent = count(usage, "input_tokens") + cached + written
    return TokenCounts(sent, count(usage, "output_tokens"), cached, written) if sent else None
