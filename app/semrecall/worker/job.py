"""One job on one worker: its attempts, what each must wait for, and what they cost."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard, TypeVar

from semrecall.core.data.answers import Answer, Failure, Grade, Pair, Remedy, Usage
from semrecall.core.data.rubric import Rubric
from semrecall.judges import pieces, prices
from semrecall.judges.config import JudgeConfig
from semrecall.judges.registry import Judge
from semrecall.judges.retry import FAULT_ATTEMPTS, Pack, is_fault, is_long_wait
from semrecall.store.cache.labels import LabelKey
from semrecall.store.cache.pieces import Piece
from semrecall.store.queue.counters import Counts
from semrecall.store.queue.pending import Job
from semrecall.worker.circuit_breaker import FIRST_OUTAGE_WAIT, LONGEST_PAUSE, CircuitBreaker
from semrecall.worker.rate_limit import Pacer

PROBE = Pair("Is this working?", "Yes.")
"""Tells a pair that always fails from an outage."""
MAX_TAKEOVERS = 6
_OF_ONE_WORKER = {"not_ready", "model_unavailable", "bad_key", "forbidden", "quota", "not_found"}
"""Failures that a worker with another key, or on another machine, may not have."""

_log = logging.getLogger(__name__)
_T = TypeVar("_T")


@dataclass
class Dependencies:
    """What all of a lane's jobs share."""

    config: JudgeConfig
    judge: Judge
    pacer: Pacer
    breaker: CircuitBreaker
    reserve: Callable[["JobRun"], Awaitable[bool]]
    """Sets one more call aside from the payer's budget, if it can."""
    overrun_usd: float = 0.0
    """To reserve on top of each call's worst case, since a call has cost more than that."""

    def reservation_usd(self, rubric: Rubric, *text_bytes: int) -> float | None:
        worst = prices.worst_case_usd(self.config, rubric, *text_bytes)
        return None if worst is None else worst + self.overrun_usd


class _InterruptedError(Exception):
    def __init__(self, answer: Failure | None = None) -> None:
        self.answer = answer


def _is_of_one_worker(answer: Answer | None) -> TypeGuard[Failure]:
    return (
        isinstance(answer, Failure)
        and answer.remedy is Remedy.PAUSE_JUDGE
        and answer.error in _OF_ONE_WORKER
    )


class JobRun:
    """Ends with `answers`: for each label a grade, a failure, or None to hand it back unanswered.

    A failure with the remedy PAUSE_JUDGE hands the label back too, and its `retry_after` says when
    the pause ends by itself.
    """

    def __init__(
        self, job: Job, rubric: Rubric, dependencies: Dependencies, known: Mapping[Piece, Grade]
    ) -> None:
        """`known` has the pieces of long passages that need not be bought again."""
        self.job = job
        self.answers: dict[LabelKey, Answer | None] = {}
        self.spent = Counts()
        """To add to the payer's counters."""
        self._rubric = rubric
        self._dependencies = dependencies
        self._pieces = {
            key: [Piece(key, text) for text in pieces.split(dependencies.config, pair.passage)]
            for key, pair in job.pairs.items()
        }
        every = dict.fromkeys(piece for some in self._pieces.values() for piece in some)
        self._known = {piece: known[piece] for piece in every if piece in known}
        self._asked = [piece for piece in every if piece not in known]
        query = next(iter(job.pairs.values())).query
        self._pack = Pack(
            [Pair(query, piece.text) for piece in self._asked], dependencies.config.pack
        )
        sizes = (len(pair.passage.encode()) for pair in job.pairs.values())
        self._worst_usd = prices.worst_case_usd(
            dependencies.config, rubric, len(query.encode()), *sizes
        )
        # A lost worker may have used the reservation that came with the job.
        self._reserved = job.picks == 1
        self._faults: list[float] = []
        self._recalled = False
        self._waiting: asyncio.Timeout | None = None

    @property
    def is_unstarted(self) -> bool:
        return self._waiting is not None and not self.spent.calls and not self._recalled

    @property
    def piece_grades(self) -> dict[Piece, Grade]:
        """Those of its long passages, so far."""
        return self._known | {
            piece: answer
            for piece, answer in zip(self._asked, self._pack.answers, strict=True)
            if isinstance(answer, Grade) and len(self._pieces[piece.passage]) > 1
        }

    @property
    def setup_failure(self) -> Failure | None:
        return next((a for a in self.answers.values() if _is_of_one_worker(a)), None)

    def forget_setup_failure(self) -> None:
        self.answers = {k: None if _is_of_one_worker(a) else a for k, a in self.answers.items()}

    def recall(self) -> None:
        """Make no further call. One that is in flight goes on, as it is paid for."""
        if not self._recalled and self._waiting:
            self._waiting.reschedule(0)
        self._recalled = True

    async def run(self) -> None:
        otherwise = None
        try:
            if self.job.picks > MAX_TAKEOVERS:
                otherwise = Failure(
                    "worker_lost", f"{MAX_TAKEOVERS} workers died while judging this pair."
                )
            else:
                await self._pack.judge(self._attempt, self._sleep)
        except _InterruptedError as interruption:
            otherwise = interruption.answer
        except Exception as error:
            _log.exception("judging a pair failed unexpectedly")
            detail = f"semrecall itself failed ({type(error).__name__}); see the worker's log."
            otherwise = Failure("internal", detail, Remedy.PAUSE_JUDGE)
        said: dict[Piece, Answer | None] = {**self._known}
        for piece, answer in zip(self._asked, self._pack.answers, strict=True):
            said[piece] = self._final(answer) if answer else otherwise
        for key, some in self._pieces.items():
            self.answers[key] = pieces.combine([said[piece] for piece in some])
        if self._reserved:
            self.spent.commit(self.job.reserved_usd, -1)

    def _final(self, answer: Answer) -> Answer:
        breaker = self._dependencies.breaker
        if isinstance(answer, Failure):
            if is_long_wait(answer):
                wait = min(answer.retry_after or FIRST_OUTAGE_WAIT, LONGEST_PAUSE)
                return replace(answer, remedy=Remedy.PAUSE_JUDGE, retry_after=wait)
            remedy = Remedy.FAIL_PAIR if answer.remedy is Remedy.RETRY else answer.remedy
            answer = replace(answer, remedy=remedy, retry_after=None)
        return breaker.verdict(answer)

    async def _attempt(self, pairs: Sequence[Pair]) -> list[Answer]:
        breaker = self._dependencies.breaker
        if breaker.outage:
            await self._others_pass(time.monotonic())
        elif len(self._faults) >= FAULT_ATTEMPTS - 1:
            await self._others_pass(self._faults[1 - FAULT_ATTEMPTS])
        if outage := breaker.outage:
            raise _InterruptedError(outage)
        answers = await self._call(pairs)
        first = answers[0]
        if is_fault(first):
            self._faults.append(time.monotonic())
        # A firewall in front of the provider may object to this one text.
        if (
            isinstance(first, Failure)
            and first.error == "forbidden"
            and await self._others_pass(time.monotonic())
        ):
            return [replace(first, remedy=Remedy.FAIL_PAIR, usage=a.usage) for a in answers]
        return answers

    async def _others_pass(self, since: float) -> bool:
        return await self._dependencies.breaker.has_answered(since, lambda: self._call([PROBE]))

    async def _call(self, pairs: Sequence[Pair]) -> list[Answer]:
        dependencies, pacer = self._dependencies, self._dependencies.pacer
        await self._reserve()
        ticket = pacer.pass_at_once()
        if ticket is None:
            tokens = pacer.counts_tokens and prices.rate_limit_tokens(
                dependencies.config, self._rubric, pairs
            )
            ticket = await self._wait(pacer.wait_turn(tokens))
            await self._reserve()  # calls may have turned out dearer meanwhile
        answers = await dependencies.judge.ask(pairs, self._rubric)
        first = answers[0]
        # Flex refuses calls at any rate, so slowing down is no help. A real limit names a wait.
        if (
            isinstance(first, Failure)
            and first.error == "rate_limited"
            and (first.retry_after is not None or not dependencies.config.is_flex)
        ):
            pacer.rejected(ticket, first.retry_after)
        dependencies.breaker.saw(first, ticket.at)
        self._account(sum((answer.usage for answer in answers[1:]), first.usage), is_fault(first))
        return answers

    async def _reserve(self) -> None:
        held, needed = self.job.reserved_usd, self._worst_usd
        if needed is not None:
            needed += self._dependencies.overrun_usd
        if (held is None) != (needed is None) or (needed or 0) > (held or 0):
            # It was queued under other prices, or another output cap, than hold now.
            self.spent.commit(held, -self._reserved)
            self.job, self._reserved = replace(self.job, reserved_usd=needed), False
        if not self._reserved and not self._recalled:
            self._reserved = await self._dependencies.reserve(self)
        if self._recalled or not self._reserved:
            raise _InterruptedError

    def _account(self, usage: Usage, fault: bool) -> None:
        spent, reserved_usd, dependencies = self.spent, self.job.reserved_usd, self._dependencies
        spent.calls += usage.calls
        spent.input_tokens += usage.input_tokens
        spent.output_tokens += usage.output_tokens
        if usage.cost_usd:
            spent.cost_usd += usage.cost_usd
            spent.committed_usd += usage.cost_usd - (reserved_usd or 0)
            if self._worst_usd is not None and usage.cost_usd > self._worst_usd:
                # Twice the cost, as the next call may think for longer than this one.
                dependencies.overrun_usd = max(
                    dependencies.overrun_usd, 2 * usage.cost_usd - self._worst_usd
                )
        # What got no reply may or may not be billed. It stays committed at its worst case.
        elif reserved_usd is None or (usage.cost_usd is None and not fault):
            spent.unpriced_calls += usage.calls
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
