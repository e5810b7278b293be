"""The one retry policy, which sees a query's passages through to a final answer each.

The SDKs' own retries are off.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from semrecall.core.data.answers import Answer, Failure, Grade, Pair, Remedy, Usage

FAULT_ATTEMPTS = 4
MALFORMED_ATTEMPTS = 2

FIRST_BACKOFF = 0.5
MAX_BACKOFF = 8.0
PATIENCE = 60.0
"""Seconds for which a pair sits out a rate limit, and the longest single wait."""


Sleep = Callable[[float], Awaitable[None]]
Call = Callable[[Sequence[Pair]], Awaitable[list[Answer]]]


async def with_retries(
    attempt: Callable[[], Awaitable[Failure | None]], sleep: Sleep
) -> Failure | None:
    """None on success, or else the last failure. If attempts or patience ran out, it is a RETRY."""
    counts: dict[str, int] = {}
    deadline = None
    while (failure := await attempt()) and failure.remedy is Remedy.RETRY:
        deadline = deadline or time.monotonic() + PATIENCE
        kind = "fault" if is_fault(failure) else failure.error
        counts[kind] = counts.get(kind, 0) + 1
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


class Pack:
    def __init__(self, pairs: Sequence[Pair], size: int | None = None) -> None:
        """`size` is how many go into one call; by default all."""
        self.answers: list[Answer | None] = [None] * len(pairs)
        """Filled as they come, so that what was paid for is kept if `judge` is interrupted."""
        self._pairs, self._size = pairs, size or len(pairs)
        self._earlier: dict[int, Usage] = {}

    async def judge(self, call: Call, sleep: Sleep = asyncio.sleep) -> None:
        """Each answer has the usage of all its attempts. One that ran out of them is a RETRY."""
        every = list(range(len(self._pairs)))
        groups = [every[start : start + self._size] for start in reversed(every[:: self._size])]
        while groups:
            group = groups.pop()
            failure = await with_retries(partial(self._attempt, call, group), sleep)
            if failure is None:
                continue
            if failure.remedy is Remedy.PAUSE_JUDGE or is_long_wait(failure):
                # No passage is at fault, so the others would fail alike.
                group, groups = group + [index for other in groups for index in other], []
            elif len(group) > 1:
                # Halve it until the passage at fault is alone.
                groups += [group[len(group) // 2 :], group[: len(group) // 2]]
                continue
            for index in group:
                self.answers[index] = replace(failure, usage=self._earlier.get(index, Usage()))

    async def _attempt(self, call: Call, group: list[int]) -> Failure | None:
        """Takes those that get a grade out of `group`."""
        replies = await call([self._pairs[index] for index in group])
        failure = None
        for index, reply in zip(list(group), replies, strict=True):
            earlier = self._earlier.get(index)
            usage = reply.usage if earlier is None else earlier + reply.usage
            if isinstance(reply, Grade):
                self.answers[index] = reply if earlier is None else replace(reply, usage=usage)
                group.remove(index)
            else:
                self._earlier[index], failure = usage, failure or reply
        return failure


def is_long_wait(failure: Failure) -> bool:
    """Whether retries ended because the provider wants to be left alone for a while."""
    asked_to_wait = failure.error == "rate_limited" or (failure.retry_after or 0) > PATIENCE
    return failure.remedy is Remedy.RETRY and asked_to_wait
