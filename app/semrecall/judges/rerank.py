"""A reranker behind an API as a judge. One call scores many of a query's passages."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import aiohttp

from semrecall.core.data.answers import Answer, Grade, Pair
from semrecall.core.data.rubric import Rubric
from semrecall.judges import prices
from semrecall.judges.config import JudgeConfig
from semrecall.judges.failures import ANOTHER_JUDGE, Code, FailureCause
from semrecall.judges.hosted import failure_of, model_of, usage_of
from semrecall.judges.prices import TokenCounts
from semrecall.judges.providers import responses, transport
from semrecall.judges.providers.base import NOT_BILLED, CallResult
from semrecall.judges.providers.responses import Response, count, dig, items, text

_BY_STATUS: dict[int, Code] = {
    424: "server_error",  # TEI: its model failed
    498: "bad_key",  # Cohere
    501: "not_found",  # llama.cpp, started without --reranking
}
_TOO_LONG = re.compile(
    r"too large to process|must have less than|too many tokens|max(imum)? allowed (tokens|batch)"
)
_ADVICE: dict[Code, str] = {
    "too_long": (
        "The pair is too long for the server. Give llama.cpp a larger ubatch size, if the model "
        f"can read more. Otherwise lower max_passage_chars, which {ANOTHER_JUDGE}"
    ),
    "malformed": "The reply held no score for this passage. Check that base_url is a reranker's.",
    "not_found": (
        "No such model or endpoint. Calls go to base_url with /rerank added: it ends in /v2 for "
        "Cohere, has no version for TEI, and else ends in /v1. llama.cpp needs reranking on."
    ),
}


class RerankJudge:
    def __init__(self, config: JudgeConfig, key: str | None) -> None:
        assert config.cutoff is not None
        self._config, self._cutoff, self._key = config, config.cutoff, key
        self._url = f"{config.base_url}/rerank"
        self._is_tei = False
        # Not the session's, as aiohttp shows those to a proxy, outside the tunnel.
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._session = transport.open_session(self._url)

    async def aclose(self) -> None:
        await self._session.close()

    async def ask(self, pairs: Sequence[Pair], rubric: Rubric) -> list[Answer]:
        """Grade 1 from the cut-off up and 0 below it, whatever the rubric."""
        config, query, passages = self._config, pairs[0].query, [pair.passage for pair in pairs]
        scores: dict[int, float] = {}
        try:
            async with asyncio.timeout(config.timeout):
                response = await self._post(query, passages)
        except aiohttp.ClientError as error:
            call = responses.connection_failure(error)
        except TimeoutError:
            call = CallResult(FailureCause("timeout", f"{config.timeout:g} s"), tokens=None)
        else:
            call = self._read(response)
            scores = _scores(response.body, len(pairs)) if response.status == 200 else {}

        cause = call.reply if isinstance(call.reply, FailureCause) else FailureCause("malformed")
        cause = replace(cause, advice=_ADVICE.get(cause.code, ""))
        failure = failure_of(config, self._key, cause, [query, *passages])
        model = model_of(config, call)
        return [
            Grade(int(scores[index] >= self._cutoff), model, usage, scores[index])
            if index in scores
            else replace(failure, usage=usage)
            for index, usage in enumerate(usage_of(config, call).split(len(pairs)))
        ]

    async def _post(self, query: str, passages: list[str]) -> Response:
        """TEI alone has another shape of request, and says so when it is sent the usual one."""
        if not self._is_tei:
            usual = {"model": self._config.model, "query": query, "documents": passages}
            response = await self._send(usual)
            if response.status != 422 or "missing field `texts`" not in str(response.body):
                return response
            self._is_tei = True
        # Left to itself, it would score a long passage by its start.
        return await self._send({"query": query, "texts": passages, "truncate": False})

    async def _send(self, fields: dict[str, Any]) -> Response:
        body = fields | self._config.params
        async with self._session.post(
            self._url, json=body, headers=self._headers, allow_redirects=False
        ) as reply:
            return Response.parse(reply.status, reply.headers, await reply.read())

    def _read(self, response: Response) -> CallResult:
        """All of it but the scores."""
        body = response.body
        if response.status != 200:
            too_long = _TOO_LONG.search(responses.error_words(response))
            code = "too_long" if too_long else _BY_STATUS.get(response.status)
            cause = responses.http_failure(response, self._config.params, code)
            return CallResult(cause, NOT_BILLED)
        stated = response.headers.get("x-compute-tokens", "")
        tokens = (
            count(body, "meta", "billed_units", "input_tokens")
            or count(body, "usage", "total_tokens")
            or (int(stated) if re.fullmatch(r"[0-9]{1,8}", stated) else 0)
        )
        is_free = prices.cost_usd(self._config, TokenCounts(1)) == 0
        return CallResult(
            "",
            TokenCounts(tokens) if tokens else None,
            text(body, "model"),
            cost_usd=0.0 if is_free else None,
        )


def _scores(body: Any, passages: int) -> dict[int, float]:
    """By each passage's place in the request. None of them, if the reply's places make no sense."""
    results = items(body) or items(body, "results") or items(body, "data")
    places = [dig(result, "index") for result in results]
    in_range = all(type(place) is int and 0 <= place < passages for place in places)
    if not in_range or len(set(places)) < len(places):
        return {}
    found = (result.get("relevance_score", result.get("score")) for result in results)
    return {
        place: float(score)
        for place, score in zip(places, found, strict=True)
        if type(score) in (int, float) and abs(score) < 1e30  # and so not NaN
    }
