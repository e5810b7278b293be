"""What a provider does: send one prompt, and say what came of it."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol

from semrecall.judges.failures import FailureCause
from semrecall.judges.prices import TokenCounts

NOT_BILLED = TokenCounts()
NO_KEY = "none"
"""For a server that needs no key. Given none at all, the SDKs would search for credentials."""


class CallResult(NamedTuple):
    reply: str | FailureCause
    """The model's whole reply, or why there is none."""
    tokens: TokenCounts | None = NOT_BILLED
    """None if the call may have been billed, but we were not told for what."""
    model: str | None = None
    tier: str | None = None
    cost_usd: float | None = None
    """The charge, where the reply states it. It counts instead of any price."""


Send = Callable[[str], Awaitable[CallResult]]
"""Makes one attempt, with this text as the user's message."""


class Provider(Protocol):
    def prepare(self, system: str, schema: dict[str, Any]) -> Send:
        """Build, once, all of the request that does not depend on the pair."""

    async def aclose(self) -> None: ...
