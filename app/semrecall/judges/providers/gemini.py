"""Google's generateContent, as the Gemini API and Vertex both serve it."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import aiohttp
import httpx2
from google import genai
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import types
from google.genai.client import DebugConfig
from pydantic import ValidationError

from semrecall.core.errors import SetupError
from semrecall.judges.config import JudgeConfig
from semrecall.judges.failures import Code, FailureCause
from semrecall.judges.prices import TokenCounts
from semrecall.judges.providers import responses, transport
from semrecall.judges.providers.base import NO_KEY, CallResult, Provider, Send
from semrecall.judges.providers.responses import Response, count, dig, items, text

_NO_QUOTA = re.compile(r"limit: 0\b|credits? (are|is) depleted|spend(ing)? cap")
_FINISHES: dict[str, Code] = {
    "MAX_TOKENS": "cut_off",
    "CONTINUATION": "cut_off",
    "PUP_LIMITED_DISABLED": "forbidden",
    "FINISH_REASON_UNSPECIFIED": "malformed",
    "MALFORMED_RESPONSE": "malformed",
    "MALFORMED_FUNCTION_CALL": "malformed",
    "UNEXPECTED_TOOL_CALL": "malformed",
}
"""Every other reason but STOP is one of Google's many filters."""


def connect(config: JudgeConfig, key: str | None) -> Provider:
    return GenerateContent(config, str(config.endpoint), vertexai=False, api_key=key or NO_KEY)


class _QuickLookup:
    """The SDK tries `name in model` for every field that it converts, before it uses getattr.

    Pydantic's answer is always no, but it walks all fields to find out: half of a call's CPU time.
    """

    def __contains__(self, name: object) -> bool:
        return False


class _Part(_QuickLookup, types.Part): ...


class _Content(_QuickLookup, types.Content): ...


class _Settings(_QuickLookup, types.GenerateContentConfig):
    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """The SDK copies the settings on each call, but changes nothing nested in ours."""
        return self.__copy__()


def _content(words: str) -> types.Content:
    return _Content(role="user", parts=[_Part(text=words)])


class _StatusError(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


async def _raise_for_status(raw: aiohttp.ClientResponse) -> None:
    """Runs ahead of the SDK's own check, which breaks on an error body of unexpected shape."""
    if raw.status != 200:
        response = Response.parse(raw.status, raw.headers, await raw.read())
        raise _StatusError(response._replace(body=dig(items(response.body), 0) or response.body))


class GenerateContent:
    def __init__(self, config: JudgeConfig, url: str, **client_options: Any) -> None:
        self._config = config
        self._settings = _settings(config)
        # Unless told not to, the Gemini API logs as the project says. Vertex has no such field.
        self._asks_not_to_log = config.provider == "gemini" and self._settings.store is None
        self._session = transport.open_session(url, raise_for_status=_raise_for_status)
        tls = httpx2.create_ssl_context()
        # Whatever is left unsaid here, the SDK takes from GOOGLE_* variables.
        self._client = genai.Client(
            **client_options,
            debug_config=DebugConfig(client_mode=None),
            http_options=types.HttpOptions(
                base_url=url,
                api_version=_api_version(config),
                # How long the call may stay in Google's queue.
                headers={"X-Server-Timeout": str(int(config.timeout))} if config.is_flex else None,
                retry_options=types.HttpRetryOptions(attempts=1),
                aiohttp_client=self._session,
                # It builds two httpx clients that it never uses, and a SOCKS proxy would stop it.
                client_args={"verify": tls, "trust_env": False},
                async_client_args={"ssl": tls, "allow_redirects": False, "trust_env": False},
            ),
        )

    def prepare(self, system: str, schema: dict[str, Any]) -> Send:
        asked = {"system_instruction": _content(system), "response_json_schema": schema}
        settings = self._settings.model_copy(update=asked)
        return partial(self._send, settings, settings.model_copy(update={"store": False}))

    async def embed(self, texts: Sequence[str], kind: str, dimensions: int | None) -> CallResult:
        task = "RETRIEVAL_QUERY" if kind == "query" else "RETRIEVAL_DOCUMENT"
        try:
            reply = await self._client.aio.models.embed_content(
                model=self._config.model.removeprefix("models/"),
                # Given bare strings, some models would make one vector of them all.
                contents=[types.Content(parts=[types.Part(text=words)]) for words in texts],
                config=types.EmbedContentConfig(task_type=task, output_dimensionality=dimensions),
            )
        except _StatusError as error:
            return CallResult(self._classify(error.response))
        except (aiohttp.ClientError, OSError) as error:
            return responses.connection_failure(error)
        except (ValueError, TypeError):  # the SDK could not read the reply
            return responses.UNREADABLE
        rows = [embedding.values for embedding in reply.embeddings or ()]
        sent = reply.usage_metadata and reply.usage_metadata.prompt_token_count
        return responses.embedded(rows, len(texts), TokenCounts(sent) if sent else None)

    async def aclose(self) -> None:
        await self._client.aio.aclose()
        self._client.close()
        await self._session.close()

    async def _send(
        self, plain: types.GenerateContentConfig, unlogged: types.GenerateContentConfig, user: str
    ) -> CallResult:
        settings = unlogged if self._asks_not_to_log else plain
        try:
            reply = await self._client.aio.models.generate_content(
                model=self._config.model.removeprefix("models/"),
                contents=_content(user),
                config=settings,
            )
        except _StatusError as error:
            if settings is unlogged and responses.rejects_store(error.response):
                self._asks_not_to_log = False
                return CallResult(FailureCause("store_unknown"))
            return CallResult(self._classify(error.response))
        except (aiohttp.ClientError, OSError, UnicodeDecodeError) as error:
            return responses.connection_failure(error)
        except GoogleAuthError as error:
            passing = isinstance(error, TransportError) or error.retryable
            code: Code = "connection" if passing else "bad_key"
            return CallResult(FailureCause(code, type(error).__name__, str(error)))
        except ValueError as error:  # the SDK sent nothing: this API lacks one of the params
            return CallResult(FailureCause("bad_parameter", message=str(error)))
        raw = reply.sdk_http_response
        return _read(Response.parse(200, {}, (raw and raw.body) or "").body)

    def _classify(self, response: Response) -> FailureCause:
        error, words = dig(response.body, "error"), responses.error_words(response)
        details = items(error, "details")
        quotas = [text(one, "quotaId") for detail in details for one in items(detail, "violations")]
        code: Code | None = None
        if "API_KEY_INVALID" in [text(detail, "reason") for detail in details] or (
            response.status == 400 and "api key" in words
        ):
            code = "bad_key"
        elif text(error, "status") == "FAILED_PRECONDITION":
            code = "forbidden"
        # A daily limit is worded like a minute's, and may even advertise a short delay.
        elif response.status == 429 and ("PerDay" in "".join(quotas) or _NO_QUOTA.search(words)):
            code = "quota"
        wait = responses.longest(
            responses.duration(text(detail, "retryDelay")) for detail in details
        )
        return responses.http_failure(
            response, self._config.params, code, wait, self._config.is_flex
        )


def _api_version(config: JudgeConfig) -> str:
    """The Gemini API knows its `-latest` names only on v1beta, and documents flex only there."""
    beta = config.provider == "gemini" and (config.model.endswith("-latest") or config.service_tier)
    return config.api_version or ("v1beta" if beta else "v1")


def _settings(config: JudgeConfig) -> types.GenerateContentConfig:
    fixed = {
        "max_output_tokens": config.max_output_tokens,
        "response_mime_type": "application/json",
        "automatic_function_calling": {"disable": True},
        "automatic_continuation": False,
        "should_return_http_response": True,
    }
    if config.service_tier:
        fixed["service_tier"] = config.service_tier
    try:
        return _Settings.model_validate({**config.params, **fixed})
    except ValidationError as error:
        names = ", ".join(".".join(map(str, problem["loc"])) for problem in error.errors())
        raise SetupError(
            f"the params of {config.provider}/{config.model} must be fields of google-genai's "
            f"GenerateContentConfig; correct or remove {names}"
        ) from None


def _read(body: Any) -> CallResult:
    candidate = dig(body, "candidates", 0)
    finish = text(candidate, "finishReason")
    reply: str | FailureCause
    if blocked := text(body, "promptFeedback", "blockReason"):
        reply = FailureCause("refused", "block reason", blocked)
    elif not finish:
        return responses.UNREADABLE
    elif finish == "STOP":
        parts = items(candidate, "content", "parts")
        reply = "".join(text(part, "text") for part in parts if not dig(part, "thought"))
    else:
        reply = FailureCause(_FINISHES.get(finish, "refused"), "finish reason", finish)
    usage = dig(body, "usageMetadata")
    return CallResult(reply, _tokens(usage), text(body, "modelVersion"), text(usage, "serviceTier"))


def _tokens(usage: Any) -> TokenCounts | None:
    sent = count(usage, "promptTokenCount")
    output = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
    return TokenCounts(sent, output, count(usage, "cachedContentTokenCount")) if sent else None
