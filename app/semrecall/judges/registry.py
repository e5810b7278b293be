"""What the service asks of a judge, and opening one with only the SDK that it needs."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType
from typing import Protocol, TypeVar, cast

from semrecall.core.data.answers import Answer, Failure, Grade, Pair, Remedy, Usage
from semrecall.core.data.rubric import Rubric
from semrecall.core.errors import SetupError
from semrecall.judges import prices
from semrecall.judges.config import JudgeConfig
from semrecall.judges.failures import Code
from semrecall.judges.hosted import HostedJudge, Reply, Request
from semrecall.judges.keys import KeyCommand, read_key

_Good = TypeVar("_Good", Grade, Reply)
_LOADING = threading.Lock()  # the SDKs share modules that import each other


class Judge(Protocol):
    async def ask(self, pairs: Sequence[Pair], rubric: Rubric) -> list[Answer]:
        """One attempt at up to `pack` pairs of one query, which share its usage.

        Called many times at once. What goes wrong is a `Failure`, never an exception.
        """

    async def aclose(self) -> None: ...


class Endpoint(Protocol):
    """A hosted judge's way to its provider, for something else than grades."""

    async def call(
        self, request: Request, texts: Sequence[str], advice: Mapping[Code, str]
    ) -> Reply | Failure:
        """One attempt. No failure quotes the `texts`, and `advice` replaces its usual words."""

    async def aclose(self) -> None: ...


async def open_endpoint(config: JudgeConfig) -> Endpoint:
    assert not config.scores
    return cast(Endpoint, await open_judge(config))


async def open_judge(config: JudgeConfig) -> Judge:
    """It touches no network. Raises `SetupError` if the key is missing."""
    if config.provider == "local":
        from semrecall.judges.local.judge import LocalJudge

        return LocalJudge(config.local_model)
    if config.api_key_command:
        return _RenewingJudge(config, KeyCommand(config.api_key_command))
    return await _connect(config, read_key(config))


async def _connect(config: JudgeConfig, key: str | None) -> Judge:
    module = await asyncio.to_thread(load_provider, config)
    if config.provider == "rerank":
        judge: Judge = module.RerankJudge(config, key)
        return judge
    return HostedJudge(config, module.connect(config, key), key)


def load_provider(config: JudgeConfig) -> ModuleType:
    """An SDK and the price table take a second or two to load, in which calls must go on."""
    module = "rerank" if config.provider == "rerank" else f"providers.{config.provider}"
    with _LOADING:
        prices.cost_usd(config, prices.TokenCounts())
        return import_module(f"semrecall.judges.{module}")


class _RenewingJudge:
    """Has a connection for each key, as calls under an expired one may still be in flight."""

    def __init__(self, config: JudgeConfig, command: KeyCommand) -> None:
        self._config = config
        self._command = command
        self._connecting = asyncio.Lock()
        self._by_key: dict[str, _Connection] = {}

    async def ask(self, pairs: Sequence[Pair], rubric: Rubric) -> list[Answer]:
        return await self._with_key(lambda judge: judge.ask(pairs, rubric), len(pairs))

    async def call(
        self, request: Request, texts: Sequence[str], advice: Mapping[Code, str]
    ) -> Reply | Failure:
        async def attempt(judge: Judge) -> list[Reply | Failure]:
            return [await cast(Endpoint, judge).call(request, texts, advice)]

        return (await self._with_key(attempt, 1))[0]

    async def _with_key(
        self, attempt: Callable[[Judge], Awaitable[list[_Good | Failure]]], size: int
    ) -> list[_Good | Failure]:
        renewals = 0
        try:
            key = await self._command.get()
            while True:
                connection, sent_at = await self._take(key), time.monotonic()
                try:
                    answers = await attempt(connection.judge)
                finally:
                    connection.calls -= 1
                first = answers[0]
                if not (isinstance(first, Failure) and first.error == "bad_key"):
                    connection.was_accepted = True
                    break
                if renewals and not connection.was_accepted:
                    break  # a new key that has never worked is wrong, not expired
                old, key = key, await self._command.renew(sent_at)
                if key == old:
                    break
                renewals += 1
        except SetupError as error:
            return [Failure("not_ready", f"{error}.", Remedy.PAUSE_JUDGE)] * size
        answers[0] = replace(first, usage=first.usage + Usage(calls=renewals))
        return answers

    async def aclose(self) -> None:
        for connection in self._by_key.values():
            await connection.judge.aclose()

    async def _take(self, key: str) -> "_Connection":
        async with self._connecting:
            if key not in self._by_key:
                for idle in [old for old, it in self._by_key.items() if not it.calls]:
                    await self._by_key.pop(idle).judge.aclose()
                self._by_key[key] = _Connection(await _connect(self._config, key))
            self._by_key[key].calls += 1
            return self._by_key[key]


@dataclass
class _Connection:
    judge: Judge
    calls: int = 0
    """In flight."""
    was_accepted: bool = False
