"""One judge on one worker.

All its dealings with the database happen in rounds, each one transaction: store the answers that
have come in, top up the queue, take new jobs. The more answers arrive, the more each round stores.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from uuid import UUID

from semrecall.core.data.answers import Grade
from semrecall.core.data.rubric import Rubric
from semrecall.judges.config import JudgeConfig
from semrecall.judges.fingerprint import entrypoint
from semrecall.judges.pieces import split
from semrecall.judges.registry import Judge
from semrecall.services.context import Context
from semrecall.store import lanes
from semrecall.store.cache import judges, pieces
from semrecall.store.lanes import LockedLane
from semrecall.store.postgres.database import DATABASE_ERRORS
from semrecall.store.postgres.signals import POLL_SECONDS, signal, until
from semrecall.store.queue import backlog, budgets, jobs, pending
from semrecall.store.queue.pending import Job
from semrecall.worker.budget import Spent, spend
from semrecall.worker.circuit_breaker import CircuitBreaker
from semrecall.worker.job import Dependencies, JobRun
from semrecall.worker.rate_limit import Pacer
from semrecall.worker.results import store_results

DEFAULT_CONCURRENCY = 64
_GATHER_SECONDS = 0.005
"""How long an answer may wait for others to share its commit."""
_STARTS_AT_ONCE = 8
"""Hundreds started together would all leave late, and come back together to a waiting worker."""
_BATCHES_A_ROUND = 16
_GRACE_SECONDS = 3.0
"""Whatever held us up for this long may have held others up. They get as long to check in."""
_GIVE_UP_SECONDS = 20.0
_UNFIT_SECONDS = 30.0
"""For how long a worker whose own key or model fails leaves the lane to the others."""

_log = logging.getLogger(__name__)


class Lane:
    def __init__(
        self,
        context: Context,
        worker_id: UUID,
        config: JudgeConfig,
        judge: Judge,
        on_completed: Callable[[], None],
    ) -> None:
        self._context = context
        self._worker_id = worker_id
        self._config = config
        self._on_completed = on_completed
        self._entrypoint = entrypoint(config)
        # A local judge is limited by each machine, so more workers simply do more.
        local = config.provider == "local"
        self._concurrency = config.concurrency or (None if local else DEFAULT_CONCURRENCY)
        self._window = max(4 * (self._concurrency or DEFAULT_CONCURRENCY), 256) * config.pack
        self._wake = asyncio.Event()
        self._starting = asyncio.Semaphore(_STARTS_AT_ONCE)
        pacer = Pacer(context.database, self._entrypoint, config, self._wake.set)
        breaker = CircuitBreaker(self._concurrency or 0)
        self._dependencies = Dependencies(config, judge, pacer, breaker, self._reserve)

        self._rubrics: dict[int, Rubric] = {}
        self._running: dict[int, tuple[JobRun, asyncio.Task[None]]] = {}
        self._finished: list[JobRun] = []
        self._top_ups: list[tuple[JobRun, asyncio.Future[bool]]] = []
        self._stored_overrun_usd = 0.0
        self._others = lanes.Others(0, 0)
        self._serving = False
        self._unfit_until = -math.inf
        self._check_at = 0.0
        self._feed_due = True
        self._taken_since_feed = 0
        self._last_failed = self._last_worked = self._grace_until = -math.inf

    async def run(self) -> int:
        """Until the process is stopping, and all is stored. Returns how many answers are not."""
        stopping = self._context.stopping
        with self._context.database.signals.subscribed(self._entrypoint, self.nudge):
            while not stopping.is_set() or self._running or self._finished:
                self._wake.clear()
                try:
                    await self._round()
                except Exception as error:
                    if not await self._survive(error):
                        break
                else:
                    self._last_worked = time.monotonic()
                    if not stopping.is_set() or self._running:
                        await self._rest()
        self._dependencies.pacer.close()
        held = self._finished + [job_run for job_run, _ in self._running.values()]
        return sum(
            isinstance(answer, Grade) for job_run in held for answer in job_run.answers.values()
        )

    def nudge(self) -> None:
        """Something has changed: a batch came, went, paused or resumed, or we are to stop."""
        self._check_at = 0.0
        self._wake.set()

    async def _rest(self) -> None:
        began = time.monotonic()
        await until(self._wake)
        if self._check_at and len(self._running) > 3 * len(self._finished):
            await asyncio.sleep(began + _GATHER_SECONDS - time.monotonic())

    async def _survive(self, error: Exception) -> bool:
        if self._last_failed < self._last_worked or not isinstance(error, DATABASE_ERRORS):
            _log.error(
                "cannot use the queue in the database; answers are kept until it is back",
                exc_info=error,
            )
        self._last_failed = time.monotonic()
        self.nudge()
        await asyncio.sleep(0.5)
        down_for = self._last_failed - self._last_worked
        return not (self._context.stopping.is_set() and down_for > _GIVE_UP_SECONDS)

    async def _round(self) -> None:
        finished, top_ups = list(self._finished), list(self._top_ups)
        # Only answers that this round stores may widen it, as those can still pause the judge.
        window = self._dependencies.breaker.window(self._workers)
        async with self._context.database.transaction() as connection:
            began = time.monotonic()
            lane = await lanes.lock_lane(connection, self._entrypoint)
            if time.monotonic() - self._last_worked > _GRACE_SECONDS:
                self._grace_until, self._check_at = time.monotonic() + _GRACE_SECONDS, 0.0
            if time.monotonic() - began > _GRACE_SECONDS:
                # This transaction's now() is old, and so would be any heartbeat that it wrote.
                self._wake.set()
                return
            if any(job_run.setup_failure for job_run in finished):
                await self._leave_to_others(lane, finished)
            stored = await store_results(lane, finished)
            if stored.pauses:
                self._dependencies.breaker.distrust()
            overran = self._dependencies.overrun_usd > self._stored_overrun_usd
            if stored.pauses or overran or time.monotonic() >= self._check_at:
                await self._check_up(lane)
            # Each further call of a job comes by here, so a crash loses no earlier piece.
            for job_run, _ in top_ups:
                await pieces.save(lane, job_run.piece_grades)
            spent = await self._feed(lane, [job_run.job for job_run, _ in top_ups])
            picked = await self._claim(lane, self._room(len(finished), window))
        del self._finished[: len(finished)], self._top_ups[: len(top_ups)]
        for (_, reply), ok in zip(top_ups, spent.granted, strict=True):
            reply.set_result(ok)
        if stored.completed or spent.completed:
            self._on_completed()
        for job_run in picked:
            task = asyncio.create_task(self._see_through(job_run))
            self._running[job_run.job.id] = (job_run, task)

    async def _leave_to_others(self, lane: LockedLane, finished: Sequence[JobRun]) -> None:
        """Another worker's key may be good, so only the lane's last worker pauses a batch."""
        was_serving, self._unfit_until = self._serving, time.monotonic() + _UNFIT_SECONDS
        self._dependencies.breaker.distrust()
        await self._check_up(lane)
        if self._others.on_our_batches:
            for job_run in finished:
                if (failure := job_run.setup_failure) and was_serving:
                    was_serving = False
                    _log.warning("leaving a judge to the other workers: %s", failure.detail)
                job_run.forget_setup_failure()
            await signal(lane.connection, self._entrypoint)

    async def _check_up(self, lane: LockedLane) -> None:
        self._check_at = time.monotonic() + POLL_SECONDS
        self._feed_due = True
        self._others = await lanes.other_workers(lane, self._worker_id)
        steps_aside = self._others.on_our_batches and time.monotonic() < self._unfit_until
        self._serving = not steps_aside and await lanes.is_wanted(lane)
        if self._serving:
            await lanes.check_in(lane, self._worker_id, self._dependencies.pacer.held_to)
        else:
            await lanes.check_out(lane.connection, self._worker_id, self._entrypoint)
        self._stored_overrun_usd = await budgets.share_overrun(lane, self._dependencies.overrun_usd)
        self._dependencies.overrun_usd = max(
            self._dependencies.overrun_usd, self._stored_overrun_usd
        )
        job_runs = [job_run for job_run, _ in self._running.values()]
        await pending.take_from_others(lane, self._silence)
        await jobs.heartbeat(lane, [job_run.job.id for job_run in job_runs + self._finished])
        stopped = await budgets.stopped(lane, {job_run.job.payer for job_run in job_runs})
        surplus = -(self._dependencies.pacer.room or 0) - 2
        for job_run in reversed(job_runs):
            if self._context.stopping.is_set() or not self._serving or job_run.job.payer in stopped:
                job_run.recall()
            elif surplus > 0 and job_run.is_unstarted:
                job_run.recall()
                surplus -= 1

    async def _feed(self, lane: LockedLane, top_ups: Sequence[Job]) -> Spent:
        refills = []
        if self._feed_due and not self._context.stopping.is_set():
            self._feed_due, self._taken_since_feed = False, 0
            refills = await backlog.refills(lane, self._window // 2, _BATCHES_A_ROUND)
        await self._learn_rubrics(lane, [refill.key.judge_id for refill in refills])
        spent = await spend(lane, self._dependencies, self._rubrics, top_ups, refills, self._window)
        if spent.moved:
            self._feed_due = True
            self._wake.set()
            if self._others.on_our_batches:
                await signal(lane.connection, self._entrypoint)
        return spent

    async def _claim(self, lane: LockedLane, room: int) -> list[JobRun]:
        if room > 0 and self._concurrency:
            room = min(room, self._concurrency - await jobs.count_running(lane, self._silence))
        if room <= 0:
            return []
        job_ids = await jobs.dequeue(lane, self._worker_id, room, self._silence)
        self._taken_since_feed += len(job_ids) * self._config.pack
        if len(job_ids) < room or self._taken_since_feed > self._window // 4:
            if not self._feed_due and self._taken_since_feed:
                self._wake.set()
            self._feed_due = True
        ours = self._running.keys() | {job_run.job.id for job_run in self._finished}
        picked = await pending.pick(lane, [job_id for job_id in job_ids if job_id not in ours])
        await self._learn_rubrics(lane, [job.payer.judge_id for job in picked])
        pairs = {key: pair for job in picked for key, pair in job.pairs.items()}
        texts = {key: split(self._config, pair.passage) for key, pair in pairs.items()}
        known = await pieces.read(lane.connection, texts)
        return [
            JobRun(j, self._rubrics[j.payer.judge_id], self._dependencies, known) for j in picked
        ]

    @property
    def _silence(self) -> timedelta:
        """After which another worker's job is taken over."""
        return timedelta(days=1) if time.monotonic() < self._grace_until else lanes.SILENCE

    @property
    def _workers(self) -> int:
        return self._others.all + 1

    def _room(self, stored: int, window: int) -> int:
        if self._context.stopping.is_set() or not self._serving:
            return 0
        # An answer that came in during this round may yet pause the judge.
        held = len(self._running) + len(self._finished) - stored
        if self._concurrency is None:
            return DEFAULT_CONCURRENCY - held
        # An even share, or the first worker would keep every slot however busy its CPU is.
        share = math.ceil(self._concurrency / self._workers)
        room = min(share, window, self._dependencies.breaker.window(self._workers)) - held
        paced = self._dependencies.pacer.room
        return room if paced is None else min(room, paced)

    async def _learn_rubrics(self, lane: LockedLane, judge_ids: Sequence[int]) -> None:
        stored = await judges.read(lane.connection, set(judge_ids) - self._rubrics.keys())
        self._rubrics |= {judge_id: judge.rubric for judge_id, judge in stored.items()}

    async def _see_through(self, job_run: JobRun) -> None:
        async with self._starting:
            await asyncio.sleep(0)
        await job_run.run()
        del self._running[job_run.job.id]
        self._finished.append(job_run)
        self._wake.set()

    async def _reserve(self, job_run: JobRun) -> bool:
        reply: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._top_ups.append((job_run, reply))
        self._wake.set()
        return await reply
