"""What a provider does: send one prompt, and say what came of it."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, Protocol

from semrecall.judges.failures import Trouble
from semrecall.judges.prices import Tokens

NOT_BILLED = Tokens()
NO_KEY = "none"
"""For a server that needs no key. Given none at all, the SDKs would search for credentials."""


class Outcome(NamedTuple):
    result: str | Trouble
    """The model's whole reply, or why there is none."""
    tokens: Tokens | None = NOT_BILLED
    """None if the call may have been billed, but we were not told for what."""
    model: str | None = None
    tier: str | None = None
    cost_usd: float | None = None
    """The charge, where the reply states it. It counts instead of any price."""


Send = Callable[[str], Awaitable[Outcome]]
"""Makes one attempt, with this text as the user's message."""


class Provider(Protocol):
    def prepare(self, system: str, schema: dict[str, Any]) -> Send:
        """Build, once, all of the request that does not depend on the pair."""

    async def aclose(self) -> None: ...


class Response(NamedTuple):
    """Any server may send any shape, so the body is read through `dig` and its kin below."""

    status: int
    headers: Mapping[str, str]
    body: Any

    @classmethod
    def parse(cls, status: int, headers: Mapping[str, str], content: str | bytes) -> "Response":
        text = content if isinstance(content, str) else content.decode(errors="replace")
        try:
            return cls(status, headers, json.loads(text))
        except (ValueError, RecursionError):
            return cls(status, headers, text)


def dig(value: Any, *path: str | int) -> Any:
    """The value at that path, or None."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def text(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def items(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def dollars(value: Any, *path: str | int) -> float | None:
    found = dig(value, *path)
    return float(found) if type(found) in (int, float) and 0 <= found < 1e6 else None


def count(value: Any, *path: str | int) -> int:
    found = dig(value, *path)
    return int(found) if isinstance(found, int | float) and 0 < found < 100_000_000 else 0
