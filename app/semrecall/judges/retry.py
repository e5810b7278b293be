"""The one retry policy. The SDKs' own retries are off."""

import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable

from tenacity import AsyncRetrying, RetryCallState, retry_if_result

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
    failure = await attempt()
    # Nearly every call ends here, and is spared the cost of setting tenacity up.
    if failure and _worth_retrying(failure):
        return await _Retries(attempt, failure).run(sleep)
    return failure


def is_fault(answer: Answer) -> bool:
    """Whether the provider or the way to it failed, which may be an outage."""
    if isinstance(answer, Failure) and answer.remedy is Remedy.RETRY:
        return answer.error not in ("rate_limited", "malformed")
    return False


def _worth_retrying(failure: Failure | None) -> bool:
    return failure is not None and failure.remedy is Remedy.RETRY


class _Retries:
    def __init__(self, attempt: Attempt, first: Failure) -> None:
        self._attempt = attempt
        self._last_failure = first
        self._failures: Counter[str] = Counter()
        self._deadline = time.monotonic() + PATIENCE

    async def run(self, sleep: Sleep) -> Failure | None:
        retrying = AsyncRetrying(
            sleep=sleep,
            retry=retry_if_result(_worth_retrying),
            wait=self._wait,
            stop=self._stop,
            retry_error_callback=lambda _: self._last_failure,
        )
        return await retrying(self._next)

    async def _next(self) -> Failure | None:
        # Tenacity's first turn takes over the failure that we were handed.
        failure = await self._attempt() if self._failures else self._last_failure
        if failure:
            self._last_failure = failure
            self._failures[self._kind] += 1
        return failure

    @property
    def _kind(self) -> str:
        return "fault" if is_fault(self._last_failure) else self._last_failure.error

    def _wait(self, _: RetryCallState) -> float:
        doublings = min(self._failures[self._kind] - 1, 16)
        backoff = min(FIRST_BACKOFF * 2.0**doublings, MAX_BACKOFF)
        # The jitter comes on top of the provider's wait, so that calls do not return all at once.
        return max(self._last_failure.retry_after or 0, backoff / 2) + random.uniform(
            0, backoff / 2
        )

    def _stop(self, state: RetryCallState) -> bool:
        if self._kind == "rate_limited":
            return time.monotonic() + state.upcoming_sleep > self._deadline
        allowed = MALFORMED_ATTEMPTS if self._kind == "malformed" else FAULT_ATTEMPTS
        return self._failures[self._kind] >= allowed or state.upcoming_sleep > PATIENCE
