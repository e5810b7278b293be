"""Paid calls that a command makes by itself, with no queue: for vectors, and for queries.

Keys, retries, prices and redaction are the judges'.
"""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

from semrecall.core.data.answers import Failure, Usage
from semrecall.core.data.text import text_hash
from semrecall.core.errors import STOPPED, ConflictError, InvalidInputError, SetupError
from semrecall.core.wording import counted, dollars, spent
from semrecall.judges import fingerprint, prices
from semrecall.judges.config import JudgeConfig
from semrecall.judges.failures import Code
from semrecall.judges.hosted import Reply, Request
from semrecall.judges.registry import Endpoint, open_endpoint
from semrecall.judges.retry import with_retries
from semrecall.schemas.batches import DEFAULT_MAX_CALLS, Caps

_T = TypeVar("_T")
_CONCURRENCY = 4
_ADVICE: dict[Code, str] = {
    "bad_key": "The credentials are missing or were not accepted.",
    "quota": "The account's credit or quota is used up.",
}


@dataclass
class Budget:
    """As for a batch, a call counts at its worst case until its reply says what it cost."""

    caps: Caps
    committed_usd: float = 0.0
    unpriced_calls: int = 0

    def left(self) -> Caps:
        usd, calls = self.caps.max_cost_usd, self.caps.max_calls
        return Caps(
            None if usd is None else max(usd - self.committed_usd, 0),
            None if calls is None else max(calls - self.unpriced_calls, 0),
            max(self.caps.default_usd - self.committed_usd, 0),
        )

    def check(self, config: JudgeConfig) -> None:
        unlimited = self.caps.max_cost_usd is not None and self.caps.max_calls is None
        if unlimited and not prices.is_known(config):
            raise InvalidInputError(
                f"the price of {config.provider}/{config.model} is unknown, so `max_cost_usd` "
                f"cannot limit what it spends. Set its `prices` in the configuration, or give "
                f"`max_calls` too"
            )

    def refusal(self, usd: float | None, calls: int = 1) -> str | None:
        """Names the cap that leaves no room for this. `usd` is None if the price is unknown."""
        if usd is None:
            most = DEFAULT_MAX_CALLS if self.caps.max_calls is None else self.caps.max_calls
            return f"`max_calls`, which is {most:,}" if self.unpriced_calls + calls > most else None
        cap = self.caps.default_usd if self.caps.max_cost_usd is None else self.caps.max_cost_usd
        over = self.committed_usd + usd > cap
        return f"`max_cost_usd`, which is {dollars(cap)}" if over else None


def model_key(config: JudgeConfig) -> str:
    """Names the model and its settings, without those that only grading has."""
    of_grading = ("prompt", "explain", "pack", "max_passage_chars")
    own = {k: v for k, v in fingerprint.identity(config).items() if k not in of_grading}
    return text_hash(json.dumps(own, sort_keys=True)).hex()


def estimate(config: JudgeConfig, calls: int, sent_bytes: int, output_tokens: int = 0) -> Usage:
    """`sent_bytes` is of all calls together, and `output_tokens` of each."""
    each = prices.TokenCounts(-(-sent_bytes // (calls * prices.BYTES_PER_TOKEN)), output_tokens)
    cost = prices.cost_usd(config, each, tier=config.service_tier)
    return Usage(calls, calls * each.input, calls * each.output, cost and calls * cost)


def describe(usage: Usage) -> str:
    tokens = usage.input_tokens + usage.output_tokens
    size = f"{tokens:,} tokens, " if tokens else ""
    return f"{counted(usage.calls, 'call')}, {size}{spent(usage.cost_usd, 0)}"


class _StoppingError(Exception):
    """Another call has failed, or the user has interrupted, so no new call starts."""


class Caller:
    def __init__(
        self, config: JudgeConfig, budget: Budget, output_cap: int, advice: Mapping[Code, str]
    ) -> None:
        """`advice` replaces the words for those failures that a judge has in terms of labels."""
        self.usage = Usage()
        self._config, self._budget = config, budget
        self._output_cap, self._advice = output_cap, {**_ADVICE, **advice}
        self._endpoint: Endpoint
        self._stopping, self._settled = asyncio.Event(), asyncio.Event()
        self._in_flight, self._next_start = 0, 0.0

    async def __aenter__(self) -> "Caller":
        try:
            self._endpoint = await open_endpoint(self._config)
        except SetupError as error:  # a missing key, which would pause a batch
            raise ConflictError(str(error), code=STOPPED) from None
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._endpoint.aclose()

    async def for_each(self, items: Iterator[_T], work: Callable[[_T], Awaitable[None]]) -> None:
        """Several at once. After an error or Ctrl-C the calls in flight, which are paid, finish."""

        async def take_turns() -> None:
            try:
                with suppress(_StoppingError):
                    for item in items:
                        await work(item)
            except BaseException:
                self._stopping.set()
                raise

        slots = self._config.concurrency or _CONCURRENCY
        tasks = [asyncio.create_task(take_turns()) for _ in range(slots)]
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError:
            self._stopping.set()
            await asyncio.gather(*tasks, return_exceptions=True)
            raise
        for error in list(filter(None, (task.exception() for task in tasks)))[:1]:
            raise error

    async def call(self, request: Request, texts: Sequence[str]) -> Reply | Failure:
        """With retries. `texts` are all that it sends. At a cap it raises, with code STOPPED."""
        size = sum(len(text.encode()) for text in texts)
        answers: list[Reply | Failure] = []

        async def attempt() -> Failure | None:
            await self._pace(size)
            worst = prices.ceiling_usd(self._config, size, self._output_cap)
            await self._reserve(worst)
            answer = await self._endpoint.call(request, texts, self._advice)
            self._settle(worst, answer)
            answers.append(answer)
            return answer if isinstance(answer, Failure) else None

        await with_retries(attempt, self._sleep)
        return answers[-1]

    async def _pace(self, size: int) -> None:
        config, now = self._config, time.monotonic()
        tokens = size // 3 + (self._output_cap if config.traits.counts_output_cap else 0)
        shares = (1, config.requests_per_minute), (tokens, config.tokens_per_minute)
        start = max(self._next_start, now)
        self._next_start = start + max(60 * used / limit if limit else 0 for used, limit in shares)
        await self._sleep(start - now)

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), seconds)
        if self._stopping.is_set():
            raise _StoppingError

    async def _reserve(self, worst: float | None) -> None:
        while cap := self._budget.refusal(worst):
            if not self._in_flight:
                used = dollars(self._budget.committed_usd)
                why = f": {used} is used, and a call can cost up to {dollars(worst)}"
                raise ConflictError(
                    f"the next call could pass {cap}{why if worst else ''}. To go on, run this "
                    f"again, with a higher cap if need be; nothing is bought twice",
                    code=STOPPED,
                )
            self._settled.clear()
            await self._settled.wait()
            await self._sleep(0)
        self._in_flight += 1
        self._budget.committed_usd += worst or 0
        self._budget.unpriced_calls += worst is None

    def _settle(self, worst: float | None, answer: Reply | Failure) -> None:
        """A call of unknown cost stays committed at its worst case, which is not what it cost."""
        usage = answer.usage
        if worst is not None and usage.cost_usd is not None:
            self._budget.committed_usd += usage.cost_usd - worst
        elif worst is not None and isinstance(answer, Failure):
            usage = replace(usage, cost_usd=0.0)
        self.usage += usage
        self._in_flight -= 1
        self._settled.set()
