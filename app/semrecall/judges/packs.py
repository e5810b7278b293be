"""Sees one query's passages through to a final answer each, with as few calls as it can."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from semrecall.core.data.answers import Answer, Failure, Grade, Pair, Remedy, Usage
from semrecall.judges.retry import PATIENCE, Sleep, with_retries

Call = Callable[[Sequence[Pair]], Awaitable[list[Answer]]]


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
            if not _may_be_a_passages_fault(failure):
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


def _may_be_a_passages_fault(failure: Failure) -> bool:
    return failure.remedy is not Remedy.PAUSE_JUDGE and not is_long_wait(failure)


def is_long_wait(failure: Failure) -> bool:
    """Whether retries ended because the provider wants to be left alone for a while."""
    asked_to_wait = failure.error == "rate_limited" or (failure.retry_after or 0) > PATIENCE
    return failure.remedy is Remedy.RETRY and asked_to_wait
