"""Spaces a judge's calls out: under its declared limits over all workers, and any that it finds."""

import asyncio
import math
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from semrecall.judges.config import JudgeConfig
from semrecall.store.database import DATABASE_ERRORS, Database
from semrecall.store.queue import lanes

_BOOKING_SECONDS = 0.1
"""How much of a declared rate one trip to the database books."""
_HEADROOM = 1.02
"""Calls do not arrive as evenly as they leave."""
_SPELL = 1.0
"""The least time over which a rate is judged, in seconds: no limit is enforced over less."""
_MARGIN = 0.98
_TOLERATED, _TOLERATED_UNPACED = 0.015, 0.1
"""The share of rejections that is no reason to slow down."""
_CREEP, _LEAP = 0.004, 0.4
"""First steps upward, from a measured limit and from a guess. Each next one is larger."""
_GROWTH = 1.5
_SLOWEST = 1 / 60
_LONGEST_PROBE_GAP = 8.0
_CATCH_UP = 0.1
"""Seconds. A timer that fires this late, as on a busy machine, costs no throughput."""


@dataclass(slots=True)
class Sent:
    at: float
    rejected: bool = False


class RateFinder:
    """Times are seconds on any one clock."""

    def __init__(self) -> None:
        self.rate: float | None = None
        """Calls a second; None until a limit has shown itself."""
        self.next_at = -math.inf
        """When the next call may go."""
        self._spell: list[Sent] = []
        self._last_spell: list[Sent] = []
        self._step = _LEAP
        self._rate_before_cut: float | None = None
        self._shares_after_cuts = deque([0.0, 0.0], maxlen=2)
        self._probe_gap = 0.0
        self._accepted = 0.0
        self._lag = 0.0
        """How long a rejection takes to arrive. Calls more recent than that tell nothing yet."""

    def send(self, now: float) -> Sent:
        """Note a call. Pass the result to `reject` if the provider turns it away."""
        if self._spell and now - self._lag - self._spell[0].at >= _SPELL:
            self._review(now - self._lag)
        if self._probe_gap:
            self.next_at = now + _SPELL + self._lag
        elif self.rate:
            self.next_at = max(self.next_at, now - _CATCH_UP) + 1 / self.rate
        self._spell.append(sent := Sent(now))
        return sent

    def reject(self, sent: Sent, now: float, retry_after: float | None) -> None:
        self._lag = min(now - sent.at, _SPELL)
        sent.rejected = True
        if self.rate is None:
            self._guess(sent, now)
        elif self._probe_gap and self._spell and sent is self._spell[-1]:
            self.next_at = now + max(self._probe_gap, min(retry_after or 0, 60))

    def _guess(self, sent: Sent, now: float) -> None:
        """Without waiting for the spell's end, if most calls are being rejected."""
        calls = [call for call in self._last_spell + self._spell if call.at <= sent.at]
        if sum(call.rejected for call in calls[-20:]) >= max(5, min(10, len(calls))):
            accepted = sum(not call.rejected and call.at > sent.at - _SPELL for call in calls)
            guess = max(accepted, 1) / _SPELL
            self._begin_spell(guess, _LEAP * min(1, 10 / guess))
            # Let the burst leave the provider's window, or it would spoil the next measure.
            self.next_at = now + _SPELL

    def _review(self, until: float) -> None:
        known = self._spell[: bisect_right(self._spell, until, key=lambda call: call.at)]
        calls, elapsed = len(known), until - known[0].at
        rejections = sum(call.rejected for call in known)
        share = rejections / calls
        if self._probe_gap or (self.rate and share > 0.9 and calls > 2):
            longer = min(max(self._probe_gap * 2, _SPELL), _LONGEST_PROBE_GAP)
            self._probe_gap = longer if rejections else 0.0
            # If the last cut came as the quota ran out, it measured nothing.
            self._begin_spell(self._rate_before_cut or self.rate, self._step)
            return

        noise = min(*self._shares_after_cuts, 0.4)
        expected = (_TOLERATED if self.rate else _TOLERATED_UNPACED) + noise
        too_many = share > expected + math.sqrt(expected * (1 - expected) / calls)
        too_many &= rejections >= 2
        if rejections and not too_many and calls < 100 and (elapsed < 3 or calls < 6):
            return  # too few to tell yet
        if self.rate and calls < 0.7 * self.rate * elapsed:
            # We sent less than we were allowed to, so the rate was not put to the test.
            kept = (1 - share) / (1 - noise) if too_many else 1
            self._begin_spell(self.rate * kept, self._step)
            return
        if self._rate_before_cut:
            self._shares_after_cuts.append(share)
        # A spell can straddle the provider's windows badly, so one poor figure is not believed.
        latest = (calls - rejections) / elapsed
        accepted, self._accepted = max(latest, min(self._accepted, latest * 1.05)), latest
        if too_many:
            # The rougher the measure, the faster we leave it, or chance would ratchet us down.
            step = _CREEP + (2 * noise) ** 2 + (1.5 / calls) ** 2
            self._begin_spell(accepted / (1 - noise) * _MARGIN, step)
            self._rate_before_cut = calls / elapsed
        else:
            self._begin_spell(
                self.rate and self.rate * (1 + self._step), min(self._step * _GROWTH, 0.6)
            )

    def _begin_spell(self, rate: float | None, step: float) -> None:
        self.rate = None if rate is None else max(rate, _SLOWEST)
        self._step = step
        self._last_spell, self._spell = self._spell, []
        self._rate_before_cut = None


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
        self._line: deque[tuple[asyncio.Future[Sent], float]] = deque()
        self._usher: asyncio.Task[None] | None = None

    @property
    def counts_tokens(self) -> bool:
        return bool(self._per_token)

    @property
    def held_to(self) -> float | None:
        """Calls a second, while 429s slow the judge."""
        return self._finder.rate

    @property
    def room(self) -> int | None:
        """How many more calls should line up now, or leave if negative. None if unlimited.

        The line is kept to about a second, so that the rest stay in the queue, where an urgent
        pair can pass them and another worker can take them.
        """
        seconds = max(self._typical, 1 / self._finder.rate if self._finder.rate else 0)
        return int(1 / seconds) + 2 - len(self._line) if seconds else None

    def pass_at_once(self) -> Sent | None:
        """The call's ticket, if there is no limit to wait for."""
        if self._per_request or self._per_token or self._finder.rate or self._line:
            return None
        return self._finder.send(time.monotonic())

    async def wait_turn(self, tokens: int) -> Sent:
        seconds = max(self._per_request, self._per_token * tokens) * _HEADROOM
        self._typical = seconds
        place = (asyncio.get_running_loop().create_future(), seconds)
        self._line.append(place)
        if self._usher is None or self._usher.done():
            self._usher = asyncio.create_task(self._let_through())
        try:
            ticket: Sent = await place[0]
        except asyncio.CancelledError:
            with suppress(ValueError):
                self._line.remove(place)
            raise
        return ticket

    def rejected(self, ticket: Sent, retry_after: float | None) -> None:
        self._finder.reject(ticket, time.monotonic(), retry_after)

    def close(self) -> None:
        if self._usher:
            self._usher.cancel()

    async def _let_through(self) -> None:
        while self._line:
            booked, count = 0.0, 0
            for _, seconds in self._line:
                if booked >= _BOOKING_SECONDS:
                    break
                booked, count = booked + seconds, count + 1
            due = await self._book(booked) if booked else 0.0
            for _ in range(count):
                # The finder can move its time while we sleep.
                while (early := max(due, self._finder.next_at) - time.monotonic()) > 0:
                    await asyncio.sleep(max(early, 0.001))
                if self._line:
                    turn, seconds = self._line.popleft()
                    due += seconds
                    if not turn.done():
                        turn.set_result(self._finder.send(time.monotonic()))
                if (self.room or 0) >= len(self._line):
                    self._on_room()

    async def _book(self, seconds: float) -> float:
        while True:
            try:
                async with self._database.transaction() as connection:
                    delay = await lanes.book_time(connection, self._entrypoint, seconds)
                    return time.monotonic() + delay
            except DATABASE_ERRORS:
                await asyncio.sleep(0.5)
