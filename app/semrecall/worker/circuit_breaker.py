"""What a worker has seen of a judge lately, and so how far to trust it."""

import asyncio
import math
import time
from dataclasses import replace

from semrecall.core.answers import Answer, Failure, Grade, Remedy
from semrecall.judges.retry import is_fault

FIRST_CALLS = 5
"""In flight until the judge has answered: all that a bad key or an unknown model gets to see."""
_ONCE_ANSWERED = 40
"""Over all workers."""
_LOW_LIMITS_END = 160
"""Below this it grows slowly, as a burst past a low rate limit would be mostly rejections."""
FUTILE_IN_A_ROW = 500
FIRST_OUTAGE_WAIT = 2.0
_FORGET_AFTER = 300.0


class CircuitBreaker:
    def __init__(self) -> None:
        self.answered_call_began = -math.inf
        """When the latest call that the provider dealt with was sent."""
        self.probing = asyncio.Lock()
        self.probe_failed_at = -math.inf
        self._window = FIRST_CALLS
        self._futile = 0
        self._outage_wait = 0.0
        self._counted_probe = -math.inf

    @property
    def is_down(self) -> bool:
        return bool(self._outage_wait)

    def window(self, workers: int) -> int:
        """How many calls may be in flight. It doubles with each round of answers at first."""
        if time.monotonic() - self.answered_call_began > _FORGET_AFTER:
            self.distrust()
        if self.is_down:
            return 1
        if self._window > FIRST_CALLS:
            self._window = max(self._window, _ONCE_ANSWERED // workers)
        return self._window

    def distrust(self) -> None:
        self._window = FIRST_CALLS

    def saw(self, answer: Answer, began: float) -> None:
        """Note one attempt."""
        if isinstance(answer, Grade) or answer.remedy is Remedy.FAIL_PAIR:
            self._window += 1 if self._window < _LOW_LIMITS_END else 3
        elif is_fault(answer) or answer.remedy is Remedy.PAUSE_JUDGE:
            return
        self.answered_call_began = max(self.answered_call_began, began)
        self._outage_wait = 0.0

    def outage(self, may_be_billed: bool) -> float:
        """Seconds until the next try. They double with each probe that fails."""
        if self._counted_probe != self.probe_failed_at or not self.is_down:
            self._counted_probe = self.probe_failed_at
            longest = 60.0 if may_be_billed else 10.0
            self._outage_wait = min(max(self._outage_wait * 2, FIRST_OUTAGE_WAIT), longest)
        return self._outage_wait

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
