"""Opens a configured judge, importing only the SDK that it needs."""

import asyncio
import os
import threading
from importlib import import_module
from types import ModuleType

from semrecall.core.errors import SetupError
from semrecall.judges import prices
from semrecall.judges.base import Judge
from semrecall.judges.config import JudgeConfig
from semrecall.judges.hosted import HostedJudge

_LOADING = threading.Lock()  # the SDKs share modules that import each other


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
