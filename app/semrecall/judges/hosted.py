"""A judge behind an API: the same prompt, parser and prices around any provider."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from semrecall.core.data.answers import Answer, Failure, Grade, Pair, Usage
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.text import storable
from semrecall.judges import prices, prompt
from semrecall.judges.config import JudgeConfig
from semrecall.judges.failures import FAILURES, Trouble
from semrecall.judges.providers.base import Outcome, Provider, Send
from semrecall.judges.redact import redact
from semrecall.judges.reply import parse_reply

_MODEL_CHARS = 200
_QUESTIONS_KEPT = 256


class _Question(NamedTuple):
    """What all calls under one rubric, with as many passages, share."""

    rubric: Rubric
    send: Send


class HostedJudge:
    def __init__(self, config: JudgeConfig, provider: Provider, key: str | None) -> None:
        self._config = config
        self._provider = provider
        self._key = key
        self._questions: dict[tuple[str, int | None], _Question] = {}

    async def aclose(self) -> None:
        await self._provider.aclose()

    async def ask(self, pairs: Sequence[Pair], rubric: Rubric) -> list[Answer]:
        config, query = self._config, pairs[0].query
        shown = [pair.passage for pair in pairs]
        slots = config.slots(len(pairs))
        send = self._sender(rubric, slots)
        try:
            async with asyncio.timeout(config.timeout):
                outcome = await send(prompt.user_text(query, shown, bool(slots)))
        except TimeoutError:
            outcome = Outcome(Trouble("timeout", f"{config.timeout:g} s"), tokens=None)

        said, shares = outcome.result, self._usage(outcome).split(len(pairs))
        if isinstance(said, Trouble):
            failure = self._failure(said, [query, *shown])
            return [replace(failure, usage=usage) for usage in shares]
        model = storable((outcome.model or config.model)[:_MODEL_CHARS])
        return [
            replace(self._failure(verdict, ()), usage=usage)
            if isinstance(verdict, Trouble)
            else Grade(
                verdict.grade,
                model,
                usage,
                reason=verdict.reason if config.explain else None,
            )
            for verdict, usage in zip(parse_reply(said, rubric, slots), shares, strict=True)
        ]

    def _sender(self, rubric: Rubric, slots: int | None) -> Send:
        question = self._questions.get((rubric.instructions, slots))
        if question is None or not question.rubric.asks_the_same_as(rubric):
            if len(self._questions) >= _QUESTIONS_KEPT:
                self._questions.clear()
            explain = self._config.explain
            send = self._provider.prepare(
                prompt.system_text(rubric, explain, bool(slots)),
                prompt.reply_schema(rubric, explain, slots),
            )
            question = self._questions[rubric.instructions, slots] = _Question(rubric, send)
        return question.send

    def _usage(self, outcome: Outcome) -> Usage:
        tokens, cost = outcome.tokens, outcome.cost_usd
        if tokens is None:
            return Usage(calls=1, cost_usd=cost)
        if cost is None and not any(tokens):
            return Usage(calls=1)
        if cost is None:
            cost = prices.cost_usd(self._config, tokens, outcome.model, outcome.tier)
        return Usage(1, tokens.input, tokens.output, cost)

    def _failure(self, trouble: Trouble, texts: Sequence[str]) -> Failure:
        remedy, detail = FAILURES[trouble.code]
        detail = trouble.advice or detail
        if trouble.code == "bad_key":
            variable = self._config.key_variable
            detail += (
                f" The key is read from {variable}." if variable else " No api_key_env is set."
            )
        evidence = ": ".join(filter(None, (trouble.signal, trouble.message)))
        if trouble.message:
            evidence = redact(evidence, self._key, texts)
        if evidence:
            detail += f" ({evidence})"
        return Failure(trouble.code, detail, remedy, retry_after=trouble.retry_after)
