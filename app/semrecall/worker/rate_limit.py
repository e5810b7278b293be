"""Spaces a judge's calls out: under its declared limits, and under any that its 429s reveal."""

import asyncio
import math
import time
from bisect import bisect_right, insort
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from semrecall.judges.config import JudgeConfig
from semrecall.judges.retry import PATIENCE
from semrecall.store import lanes
from semrecall.store.postgres.database import DATABASE_ERRORS, Database

_LONGEST_SLOWDOWN, _SHORTEST_SLOWDOWN = 15.0, 3.0
_LONGEST_GAP, _LONGEST_STOP = 4.0, 8.0
"""Seconds between calls while some get through, and while none does."""
_MARGIN = 0.97
_TOLERATED = 0.1
"""The share of rejections that is no reason to slow down, except near a limit that we found."""
_CATCH_UP = 0.1
"""Seconds. A timer that fires this late, as on a busy machine, costs no throughput."""
_MEMORY = 30.0
_ENOUGH = 5
"""Accepted calls from which to tell a rate."""

_BOOKING_SECONDS = 0.1
"""How much of a declared rate one trip to the database books."""
_HEADROOM = 1.02
"""Calls do not arrive as evenly as they leave."""


class Sent(NamedTuple):
    at: float
    gap: float
    """The spacing that was in force; 0 if none."""


class RateFinder:
    """After a 429, slows down to just under the rate that got through before it.

    The gap between calls then shrinks with the clock, slowly at first, and is gone within 15
    seconds. Only another 429 renews it, so no spell of them can do lasting harm.
    Times are seconds on any one clock.
    """

    def __init__(self) -> None:
        self.next_at = -math.inf
        """When the next call may go."""
        self._sent: list[float] = []
        self._rejected: list[float] = []
        self._slowed_at, self._slowed_for, self._first_gap = -math.inf, 1.0, 0.0
        self._stop = 0.0
        self._shares_when_slow = deque([0.0], maxlen=3)

    def gap(self, now: float) -> float:
        elapsed = min(max(now - self._slowed_at, 0) / self._slowed_for, 1)
        return self._first_gap * (1 - elapsed**4) ** 3

    def held_to(self, now: float) -> float | None:
        """Calls a second; 0 while none gets through, and None if we are not slowed down."""
        if now < self._slowed_at:
            return 0.0
        return 1 / gap if (gap := self.gap(now)) else None

    def send(self, now: float) -> Sent:
        """Note a call. Pass the result to `reject` if the provider turns it away."""
        self._sent.append(now)
        if self._sent[0] < now - 2 * _MEMORY:
            for times in (self._sent, self._rejected):
                del times[: bisect_right(times, now - _MEMORY)]
        sent = Sent(now, self.gap(now))
        self.next_at = max(self.next_at, now - _CATCH_UP) + sent.gap
        return sent

    def reject(self, sent: Sent, now: float, retry_after: float | None) -> None:
        insort(self._rejected, sent.at)
        # A rate takes a second to show its effect: no limit is enforced over less.
        if sent.at < self._slowed_at + (0 if self._stop else 1):
            return
        lag = min(now - sent.at, 5)  # before we speed up, a 429 needs this long to reach us
        accepted, rejected = self._before(sent, max(1, 2 * sent.gap))
        if rejected == 1 and not sent.gap:
            # Calls may just be far apart, so look further back.
            earlier, rejected = self._before(sent, _MEMORY)
            if rejected <= _TOLERATED * earlier:
                return
        if accepted > 0:
            self._slow_down(sent, now, lag)
        else:
            # Nothing gets through, as when a minute's quota is used up. Wait, and try one call.
            self._stop = min(max(1.5 * self._stop, 1), _LONGEST_STOP) if sent.gap else 1
            self.next_at = now + max(self._stop, min(retry_after or 0, PATIENCE))
            self._slowed_at, self._slowed_for, self._first_gap = self.next_at, 2 + lag, 1

    def _slow_down(self, sent: Sent, now: float, lag: float) -> None:
        for seconds in (1, 2, 4, 8, 12):
            accepted, rejected = self._before(sent, seconds)
            if accepted >= _ENOUGH:
                break
        calls, near_limit = accepted + rejected, sent.gap > min(self._first_gap / 2, 0.1)
        tolerated = self._noise(now) or (0 if near_limit else _TOLERATED)
        # One among many proves nothing. At a real limit, more follow.
        if rejected <= (tolerated * calls + 3 if tolerated else min(accepted // 10, 1)):
            return
        gap = min(seconds / max(accepted, 1), _LONGEST_GAP)
        # No limit would reject a call that was slower than what got through last time.
        was_slow = sent.gap > self._first_gap * _MARGIN and accepted >= max(_ENOUGH, rejected)
        self._shares_when_slow.append(rejected / calls if was_slow else 0)
        self._slowed_at, self._stop = now, 0
        # What got through of a burst says little about the limit, so we leave that figure sooner.
        trust = min(sent.gap / gap, 1) ** 2 * (1 - 2 * self._noise(now))
        self._slowed_for = max(_LONGEST_SLOWDOWN * trust, _SHORTEST_SLOWDOWN + lag, 2.5 * gap)
        self._first_gap = gap / _MARGIN
        self.next_at = max(self.next_at, sent.at + self._first_gap)

    def _before(self, sent: Sent, seconds: float) -> tuple[int, int]:
        """How many calls were accepted and rejected, in the seconds up to this one."""
        calls, rejected = (
            bisect_right(times, sent.at) - bisect_right(times, sent.at - seconds)
            for times in (self._sent, self._rejected)
        )
        return calls - rejected, rejected

    def _noise(self, now: float) -> float:
        """The share to ignore, as rejections went on although we slowed down three times."""
        recent = now < self._slowed_at + _MEMORY
        return min(2 * min(self._shares_when_slow), 0.5) if recent else 0


class Pacer:
    def __init__(
        self, database: Database, entrypoint: str, config: JudgeConfig, on_room: Callable[[], None]
    ) -> None:
        self._database = database
        self._entrypoint = entrypoint
        self._on_room = on_room
        self._per_request = 60 / config.requests_per_minute if config.requests_per_minute else 0
        self._per_token = 60 / config.tokens_per_minute if config.tokens_per_minute else 0
        self._typical = self._per_request
        self._finder = RateFinder()
        self._waiting: deque[tuple[asyncio.Future[Sent], float]] = deque()
        self._releasing: asyncio.Task[None] | None = None

    @property
    def counts_tokens(self) -> bool:
        return bool(self._per_token)

    @property
    def held_to(self) -> float | None:
        """Calls a second, while 429s slow the judge."""
        now = time.monotonic()
        binds = self._waiting and self._finder.gap(now) > self._typical
        return self._finder.held_to(now) if binds or self._finder.next_at > now else None

    @property
    def room(self) -> int | None:
        """How many more calls should line up now, or leave if negative. None if unlimited.

        The line is kept to about a second, so that the rest stay in the queue, where an urgent
        pair can pass them and another worker can take them.
        """
        seconds = max(self._typical, self._finder.gap(time.monotonic()))
        return int(1 / seconds) + 2 - len(self._waiting) if seconds else None

    def pass_at_once(self) -> Sent | None:
        """The call's ticket, if there is no limit to wait for."""
        now = time.monotonic()
        if self._per_request or self._per_token or self._finder.gap(now) or self._waiting:
            return None
        return self._finder.send(now)

    async def wait_turn(self, tokens: int) -> Sent:
        seconds = max(self._per_request, self._per_token * tokens) * _HEADROOM
        self._typical = seconds
        place = (asyncio.get_running_loop().create_future(), seconds)
        self._waiting.append(place)
        if self._releasing is None or self._releasing.done():
            self._releasing = asyncio.create_task(self._release())
        try:
            ticket: Sent = await place[0]
        except asyncio.CancelledError:
            with suppress(ValueError):
                self._waiting.remove(place)
            raise
        return ticket

    def rejected(self, ticket: Sent, retry_after: float | None) -> None:
        self._finder.reject(ticket, time.monotonic(), retry_after)

    def close(self) -> None:
        if self._releasing:
            self._releasing.cancel()

    async def _release(self) -> None:
        while self._waiting:
            booked, count = 0.0, 0
            for _, seconds in self._waiting:
                if booked >= _BOOKING_SECONDS:
                    break
                booked, count = booked + seconds, count + 1
            due = await self._book(booked) if booked else 0.0
            for _ in range(count):
                # The finder can move its time while we sleep.
                while (early := max(due, self._finder.next_at) - time.monotonic()) > 0:
                    await asyncio.sleep(max(early, 0.001))
                if self._waiting:
                    turn, seconds = self._waiting.popleft()
                    due += seconds
                    if not turn.done():
                        turn.set_result(self._finder.send(time.monotonic()))
                if (self.room or 0) >= len(self._waiting):
                    self._on_room()

    async def _book(self, seconds: float) -> float:
        while True:
            try:
                async with self._database.transaction() as connection:
                    delay = await lanes.book_time(connection, self._entrypoint, seconds)
                    return time.monotonic() + delay
            except DATABASE_ERRORS:
                await asyncio.sleep(0.5)
