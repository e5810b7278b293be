"""What the service asks of a judge, and opening one with only the SDK that it needs."""

import asyncio
import os
import threading
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Protocol

from semrecall.core.data.answers import Answer, Pair
from semrecall.core.data.rubric import Rubric
from semrecall.core.errors import SetupError
from semrecall.judges import prices
from semrecall.judges.config import JudgeConfig
from semrecall.judges.hosted import HostedJudge

_LOADING = threading.Lock()  # the SDKs share modules that import each other


class Judge(Protocol):
    async def ask(self, pairs: Sequence[Pair], rubric: Rubric) -> list[Answer]:
        """One attempt at up to `pack` pairs of one query, which share its usage.

        Called many times at once. What goes wrong is a `Failure`, never an exception.
        """

    async def aclose(self) -> None: ...


async def open_judge(config: JudgeConfig) -> Judge:
    """It touches no network. Raises `SetupError` if the key is missing."""
    if config.provider == "local":
        from semrecall.judges.local.judge import LocalJudge

        return LocalJudge(config.model)
    key = _read_key(config)
    provider = await asyncio.to_thread(_load, config)
    return HostedJudge(config, provider.connect(config, key), key)


def _load(config: JudgeConfig) -> ModuleType:
    """An SDK and the price table take a second or two to load, in which calls must go on."""
    with _LOADING:
        prices.cost_usd(config, prices.TokenCounts())
        return import_module(f"semrecall.judges.providers.{config.provider}")


def _read_key(config: JudgeConfig) -> str | None:
    variable = config.key_variable
    if variable is None:
        return None
    key = os.environ.get(variable, "").strip()
    if not key:
        raise SetupError(
            f"the judge for {config.provider}/{config.model} needs a key: set {variable}, "
            f"or name another variable in its api_key_env"
        )
    if not (key.isascii() and key.isprintable()):
        raise SetupError(f"{variable} holds a line break or a character that no key has")
    return key
