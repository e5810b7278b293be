"""A worker's real retries, pacer and circuit breaker, on a clock that skips every wait.

Only the provider and the queue are modelled.
"""

import asyncio
import math
import random
import selectors
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from unittest.mock import patch

from semrecall.core.data.answers import Pair, Remedy
from semrecall.core.data.rubric import GRADED
from semrecall.judges import retry
from semrecall.judges.config import JudgeConfig
from semrecall.store.cache.labels import LabelKey
from semrecall.store.postgres.signals import POLL_SECONDS
from semrecall.store.queue.pending import Job
from semrecall.worker import circuit_breaker, job, rate_limit

CONFIG = JudgeConfig(provider="openai", model="m", base_url="http://127.0.0.1")
KEY = LabelKey(1, b"query", b"passage")
JOB = Job(1, None, 1, None, {KEY: Pair("query", "passage")})


class Clock(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


def simulate(main, seed):
    """Runs the coroutine function, which is given a function that tells the time."""
    clock = Clock()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    with ExitStack() as stack:
        for module in (retry, circuit_breaker, job, rate_limit):
            stack.enter_context(patch.object(module, "time", SimpleNamespace(monotonic=loop.time)))
        stack.enter_context(patch.object(retry, "random", random.Random(seed)))
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(main(loop.time))


async def work(ask, concurrency, now, is_idle, is_over):
    """Takes jobs from an endless batch, and pauses it, by the rules of worker/lane.py."""
    wake, running, paused_until, check_at = asyncio.Event(), {}, -math.inf, 0.0
    pacer = rate_limit.Pacer(None, "", CONFIG, wake.set)
    breaker = circuit_breaker.CircuitBreaker(concurrency)

    async def reserve(_):
        return True

    shared = job.Dependencies(CONFIG, SimpleNamespace(ask=ask), pacer, breaker, reserve)

    async def see_through(job_run):
        nonlocal paused_until
        await job_run.run()
        del running[job_run]
        if getattr(job_run.answers[KEY], "remedy", None) is Remedy.PAUSE_JUDGE:
            # At worst, the lane notices a whole poll late that the pause is over.
            paused_until = now() + job_run.answers[KEY].retry_after + POLL_SECONDS
            breaker.distrust()
            for other in running:
                other.recall()
        wake.set()

    while not is_over():
        if now() >= check_at:
            check_at = now() + POLL_SECONDS
            surplus = max(-(pacer.room or 0) - 2, 0)
            for job_run in [job_run for job_run in reversed(running) if job_run.is_unstarted][
                :surplus
            ]:
                job_run.recall()
        if now() >= paused_until and not is_idle():
            room = min(concurrency, breaker.window(1)) - len(running)
            for _ in range(room if pacer.room is None else min(room, pacer.room)):
                job_run = job.JobRun(JOB, GRADED, shared, {})
                running[job_run] = asyncio.create_task(see_through(job_run))
        wake.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout_at(check_at + 1e-6):
                await wake.wait()
