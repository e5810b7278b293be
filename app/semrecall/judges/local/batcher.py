"""How the local models use the processor: pairs go in batches of similar length, one a thread."""

import asyncio
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from semrecall.core.data.answers import Answer, Pair
from semrecall.judges.local_catalog import PRECISION

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

THREADS = min(_CORES, 8)
"""Batches that one model runs at once."""

# One thread a batch: OpenMP threads wait by spinning, which starves a judge on the same cores.
ENGINE_OPTIONS = {"compute_type": PRECISION, "inter_threads": THREADS, "intra_threads": 1}


# Larger batches are no faster on a CPU, and hold their answers back for longer.
_MAX_PAIRS = 8
_MAX_CHARACTERS = 4000


class _Request(NamedTuple):
    pair: Pair
    size: int
    answer: asyncio.Future[Answer]


class Batcher:
    def __init__(self, answer: Callable[[Sequence[Pair]], list[Answer]], threads: int) -> None:
        """`answer` blocks, and runs on up to `threads` batches at once."""
        self._answer = answer
        self._threads = threads
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="local-judge")
        self._waiting: list[_Request] = []
        self._runners: list[asyncio.Task[None]] = []

    async def ask(self, pair: Pair) -> Answer:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append(_Request(pair, len(pair.query) + len(pair.passage), answer))
        self._runners = [runner for runner in self._runners if not runner.done()]
        if len(self._runners) < self._threads:
            self._runners.append(asyncio.create_task(self._run()))
        return await answer

    async def aclose(self) -> None:
        """Answer the pairs still wanted, then end the threads."""
        await asyncio.gather(*self._runners)
        self._executor.shutdown()

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while batch := self._take():
            pairs = [request.pair for request in batch]
            try:
                answers = await loop.run_in_executor(self._executor, self._answer, pairs)
            except Exception as error:
                for request in batch:
                    if not request.answer.done():
                        request.answer.set_exception(error)
            else:
                for request, answer in zip(batch, answers, strict=True):
                    if not request.answer.done():
                        request.answer.set_result(answer)

    def _take(self) -> list[_Request]:
        """The oldest request, so that none starves, and those nearest to it in length."""
        wanted = [request for request in self._waiting if not request.answer.cancelled()]
        nearest = sorted(wanted, key=lambda request: abs(request.size - wanted[0].size))
        batch = nearest[:1]
        for request in nearest[1:_MAX_PAIRS]:
            if request.size + sum(member.size for member in batch) > _MAX_CHARACTERS:
                break
            batch.append(request)
        taken = {request.answer for request in batch}
        self._waiting = [request for request in wanted if request.answer not in taken]
        return batch
