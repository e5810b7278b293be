"""The one retry policy. The SDKs' own retries are off."""

import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from semrecall.core.data.answers import Answer, Failure, Remedy

FAULT_ATTEMPTS = 4
MALFORMED_ATTEMPTS = 2

FIRST_BACKOFF = 0.5
MAX_BACKOFF = 8.0
PATIENCE = 60.0
"""Seconds for which a pair sits out a rate limit, and the longest single wait."""


Sleep = Callable[[float], Awaitable[None]]
Attempt = Callable[[], Awaitable[Failure | None]]


async def with_retries(attempt: Attempt, sleep: Sleep) -> Failure | None:
    """None on success, or else the last failure. If attempts or patience ran out, it is a RETRY."""
    counts: Counter[str] = Counter()
    deadline = None
    while (failure := await attempt()) and failure.remedy is Remedy.RETRY:
        deadline = deadline or time.monotonic() + PATIENCE
        kind = "fault" if is_fault(failure) else failure.error
        counts[kind] += 1
        wait = _wait(failure, counts[kind])
        if kind == "rate_limited":
            give_up = time.monotonic() + wait > deadline
        else:
            allowed = MALFORMED_ATTEMPTS if kind == "malformed" else FAULT_ATTEMPTS
            give_up = counts[kind] >= allowed or wait > PATIENCE
        if give_up:
            break
        await sleep(wait)
    return failure


def _wait(failure: Failure, times_failed: int) -> float:
    backoff = min(FIRST_BACKOFF * 2.0 ** min(times_failed - 1, 16), MAX_BACKOFF)
    # The jitter comes on top of the provider's wait, so that calls do not return all at once.
    return max(failure.retry_after or 0, backoff / 2) + random.uniform(0, backoff / 2)


def is_fault(answer: Answer) -> bool:
    """Whether the provider or the way to it failed, which may be an outage."""
    if isinstance(answer, Failure) and answer.remedy is Remedy.RETRY:
        return answer.error not in ("rate_limited", "malformed")
    return False
