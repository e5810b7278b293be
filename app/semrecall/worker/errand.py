"""One job on one worker: its attempts, what each must wait for, and what they cost."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from semrecall.core.answers import Answer, Failure, Pair, Remedy, Usage
from semrecall.core.rubric import Rubric
from semrecall.judges import prices
from semrecall.judges.base import Judge
from semrecall.judges.config import JudgeConfig
from semrecall.judges.packs import Pack, is_long_wait
from semrecall.judges.retry import FAULT_ATTEMPTS, is_fault
from semrecall.store.queue.owed import Job
from semrecall.store.tallies import Counts
from semrecall.worker.circuit_breaker import FIRST_OUTAGE_WAIT, CircuitBreaker
from semrecall.worker.rate_limit import Pacer

PROBE = Pair("Is this working?", "Yes.")
"""Tells a pair that always fails from an outage."""
MOST_PICKS = 6

_log = logging.getLogger(__name__)
_T = TypeVar("_T")


@dataclass(frozen=True)
class Outfit:
    """What all of a lane's errands share."""

    config: JudgeConfig
    judge: Judge
    pacer: Pacer
    breaker: CircuitBreaker
    reserve: Callable[[Job], Awaitable[bool]]
    """Sets one more attempt aside from the payer's budget, if it can."""


class _InterruptedError(Exception):
    def __init__(self, answer: Failure | None = None) -> None:
        self.answer = answer


class Errand:
    """Ends with `answers`: for each label a grade, a failure, or None to hand it back unanswered.

    A failure with the remedy PAUSE_JUDGE hands the label back too, and its `retry_after` says when
    the pause ends by itself.
    """

    def __init__(self, job: Job, rubric: Rubric, outfit: Outfit) -> None:
        self.job = job
        self.answers: list[Answer | None] = []
        self.spent = Counts()
        """To add to the payer's tally."""
        self._rubric = rubric
        self._outfit = outfit
        # A lost worker may have used the reservation that came with the job.
        self._reserved = job.picks == 1
        sizes = [
            len(text.encode()) for text in (job.pairs[0].query, *(p.passage for p in job.pairs))
        ]
        worst = prices.worst_case_usd(outfit.config, rubric, *sizes)
        if worst != job.reserved_usd:
            # It was queued under other prices or another output cap than this worker has.
            self.spent.commit(job.reserved_usd, -self._reserved)
            self.job, self._reserved = replace(job, reserved_usd=worst), False
        self._faults: list[tuple[float, Failure]] = []
        self._recalled = False
        self._waiting: asyncio.Timeout | None = None

    @property
    def is_unstarted(self) -> bool:
        return self._waiting is not None and not self.spent.calls and not self._recalled

    def recall(self) -> None:
        """Make no further call. One that is in flight goes on, as it is paid for."""
        if not self._recalled and self._waiting:
            self._waiting.reschedule(0)
        self._recalled = True

    async def run(self) -> None:
        pack, otherwise = Pack(self.job.pairs), None
        try:
            if self.job.picks > MOST_PICKS:
                otherwise = Failure("worker_lost", f"{MOST_PICKS} workers died while judging this.")
            else:
                await pack.judge(self._attempt, self._sleep)
        except _InterruptedError as interruption:
            otherwise = interruption.answer
        except Exception as error:
            _log.exception("judging a pair raised")
            detail = f"semrecall itself failed ({type(error).__name__}); see the worker's log."
            otherwise = Failure("internal", detail, Remedy.PAUSE_JUDGE)
        self.answers = [self._final(answer) if answer else otherwise for answer in pack.answers]
        if self._reserved:
            self.spent.commit(self.job.reserved_usd, -1)

    def _final(self, answer: Answer) -> Answer:
        breaker = self._outfit.breaker
        if isinstance(answer, Failure):
            if is_long_wait(answer):
                wait = min(answer.retry_after or FIRST_OUTAGE_WAIT, 3600)
                return replace(answer, remedy=Remedy.PAUSE_JUDGE, retry_after=wait)
            remedy = Remedy.FAIL_PAIR if answer.remedy is Remedy.RETRY else answer.remedy
            answer = replace(answer, remedy=remedy, retry_after=None)
        return breaker.verdict(answer)

    async def _attempt(self, pairs: Sequence[Pair]) -> list[Answer]:
        breaker = self._outfit.breaker
        # Calls that get no reply may be billed, so an outage that goes on is given only one.
        telling = 1 if breaker.is_down else FAULT_ATTEMPTS - 1
        if len(self._faults) >= telling and not await self._others_pass(self._faults[-telling][0]):
            failure = self._faults[-1][1]
            wait = breaker.outage(may_be_billed=failure.usage.cost_usd is None)
            detail = f"The provider is down, and is tried again by itself. {failure.detail}"
            raise _InterruptedError(Failure("outage", detail, Remedy.PAUSE_JUDGE, retry_after=wait))
        answers = await self._call(pairs)
        first = answers[0]
        if isinstance(first, Failure) and is_fault(first):
            self._faults.append((time.monotonic(), first))
        # A firewall in front of the provider may object to this one text.
        if (
            isinstance(first, Failure)
            and first.error == "forbidden"
            and await self._others_pass(time.monotonic())
        ):
            return [replace(first, remedy=Remedy.FAIL_PAIR, usage=a.usage) for a in answers]
        return answers

    async def _others_pass(self, since: float) -> bool:
        """Whether the provider has dealt with a call sent since then. A probe, if need be."""
        breaker = self._outfit.breaker
        await self._wait(breaker.probing.acquire())
        try:
            if max(breaker.answered_call_began, breaker.probe_failed_at) < since:
                await self._call([PROBE])
                if breaker.answered_call_began < since:
                    breaker.probe_failed_at = time.monotonic()
        finally:
            breaker.probing.release()
        return breaker.probe_failed_at < max(since, breaker.answered_call_began)

    async def _call(self, pairs: Sequence[Pair]) -> list[Answer]:
        outfit, pacer = self._outfit, self._outfit.pacer
        if not self._reserved and not self._recalled:
            self._reserved = await outfit.reserve(self.job)
        if self._recalled or not self._reserved:
            raise _InterruptedError
        ticket = pacer.pass_at_once()
        if ticket is None:
            tokens = pacer.counts_tokens and prices.rate_limit_tokens(
                outfit.config, self._rubric, pairs
            )
            ticket = await self._wait(pacer.wait_turn(tokens))
        answers = await outfit.judge.ask(pairs, self._rubric)
        first = answers[0]
        if isinstance(first, Failure) and first.error == "rate_limited":
            pacer.rejected(ticket, first.retry_after)
        outfit.breaker.saw(first, ticket.at)
        self._account(sum((answer.usage for answer in answers[1:]), first.usage), is_fault(first))
        return answers

    def _account(self, usage: Usage, fault: bool) -> None:
        spent, reserved_usd = self.spent, self.job.reserved_usd
        spent.calls += usage.calls
        spent.input_tokens += usage.input_tokens
        spent.output_tokens += usage.output_tokens
        # What got no reply may or may not be billed. It stays committed at its worst case.
        if reserved_usd is None or (usage.cost_usd is None and not fault):
            spent.unpriced_calls += usage.calls
        elif usage.cost_usd:
            spent.cost_usd += usage.cost_usd
            spent.committed_usd += usage.cost_usd - reserved_usd
        self._reserved = usage.cost_usd == 0

    async def _sleep(self, seconds: float) -> None:
        await self._wait(asyncio.sleep(seconds))

    async def _wait(self, awaitable: Awaitable[_T]) -> _T:
        try:
            async with asyncio.timeout(0 if self._recalled else None) as self._waiting:
                return await awaitable
        except TimeoutError:
            raise _InterruptedError from None
        finally:
            self._waiting = None
