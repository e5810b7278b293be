"""How many calls a worker may have in flight to a judge: few at first, and none in an outage."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from semrecall.core.data.answers import Answer, Failure, Grade, Remedy
from semrecall.judges.retry import is_fault

FIRST_CALLS = 5
"""In flight until the judge has answered: all that a bad key or an unknown model gets to see."""
_ONCE_ANSWERED = 40
"""Over all workers. A lone one takes a quarter of the judge's concurrency, if that is more."""
_LOW_LIMITS_END = 160
"""Below this it grows slowly, as a burst past a low rate limit would be mostly rejections."""
FUTILE_IN_A_ROW = 500
FIRST_OUTAGE_WAIT = 2.0
_LONGEST_OUTAGE_WAIT = 15.0
"""Short enough to be back within 30 s. No shorter, as a probe with no reply may be billed."""
LONGEST_PAUSE = 3600.0
_FORGET_AFTER = 300.0


class CircuitBreaker:
    def __init__(self, concurrency: int = 0) -> None:
        self._once_answered_alone = max(_ONCE_ANSWERED, concurrency // 4)
        self._window = FIRST_CALLS
        self._trusted = False
        self._futile = 0
        self._answered_call_began = -math.inf
        """When the latest call that the provider dealt with was sent."""
        self._answered_at = -math.inf
        self._probing = asyncio.Lock()
        self._probed_at = self._next_probe_at = -math.inf
        self._outage: Failure | None = None
        self._outage_wait = 0.0

    @property
    def outage(self) -> Failure | None:
        """While the provider is down: the pause that lasts until the next probe."""
        wait = max(self._next_probe_at - time.monotonic(), 0)
        return self._outage and replace(self._outage, retry_after=wait)

    def window(self, workers: int) -> int:
        """How many calls may be in flight. It doubles with each round of answers at first."""
        if time.monotonic() - self._answered_at > _FORGET_AFTER:
            self.distrust()
        if self._outage:
            return 1
        if not self._trusted:
            return FIRST_CALLS
        # Several each run into a low rate limit by themselves, so they start lower.
        least = self._once_answered_alone if workers == 1 else _ONCE_ANSWERED // workers
        self._window = max(self._window, least)
        return self._window

    def distrust(self) -> None:
        """Back to a few calls, until one is answered."""
        self._trusted = False

    def saw(self, answer: Answer, began: float) -> None:
        """Note one attempt."""
        if is_fault(answer):
            return
        if began >= self._probed_at:
            self._outage, self._outage_wait, self._next_probe_at = None, 0.0, -math.inf
        if isinstance(answer, Grade) or answer.remedy is Remedy.FAIL_PAIR:
            self._trusted = True
            self._window += 1 if self._window < _LOW_LIMITS_END else 3
        elif answer.remedy is Remedy.PAUSE_JUDGE:
            return
        self._answered_call_began = max(self._answered_call_began, began)
        self._answered_at = time.monotonic()

    async def has_answered(
        self, since: float, probe: Callable[[], Awaitable[list[Answer]]]
    ) -> bool:
        """Whether the provider has dealt with a call sent since then. Probes it if need be."""
        async with self._probing:
            began = time.monotonic()
            unknown = max(self._answered_call_began, self._probed_at) < since
            if unknown and began >= self._next_probe_at:
                (answer,) = await probe()
                self._probed_at = time.monotonic()
                silent = self._answered_call_began < since
                if silent and isinstance(answer, Failure) and is_fault(answer):
                    self._open(answer, began)
        return self._answered_call_began >= since

    def _open(self, fault: Failure, probe_began: float) -> None:
        detail = (
            f"The provider is down. The batch goes on by itself once it is back. {fault.detail}"
        )
        self._outage = Failure("outage", detail, Remedy.PAUSE_JUDGE)
        self._outage_wait = min(2 * self._outage_wait or FIRST_OUTAGE_WAIT, _LONGEST_OUTAGE_WAIT)
        asked = min(fault.retry_after or 0, LONGEST_PAUSE)
        self._next_probe_at = max(probe_began + self._outage_wait, time.monotonic() + asked)

    def verdict(self, answer: Answer) -> Answer:
        """A pair's final answer, unless so many fail alike that the settings must be at fault."""
        if isinstance(answer, Grade):
            self._futile = 0
        elif answer.error in ("cut_off", "malformed", "rejected"):
            self._futile += 1
            if self._futile >= FUTILE_IN_A_ROW:
                self._futile = 0
                return _in_a_row(answer)
        return answer


def _in_a_row(failure: Failure) -> Failure:
    detail = f"{FUTILE_IN_A_ROW} pairs in a row gave no grade. {failure.detail}"
    return replace(failure, detail=detail, remedy=Remedy.PAUSE_JUDGE)
