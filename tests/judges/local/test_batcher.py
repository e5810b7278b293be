import asyncio
import threading

import pytest

from semrecall.core.data.answers import Failure, Pair
from semrecall.judges.local.batcher import Batcher


class Echo:
    """Answers each pair with its own query, and records the batches."""

    def __init__(self):
        self.batches = []

    def __call__(self, pairs):
        self.batches.append(pairs)
        return [Failure("echo", pair.query) for pair in pairs]


async def test_pairs_are_batched_by_length_and_each_gets_its_own_answer():
    echo = Echo()
    batcher = Batcher(echo, threads=2)
    pairs = [Pair(str(n), "x" * (300 if n % 2 else 10)) for n in range(32)]
    answers = await asyncio.gather(*map(batcher.ask, pairs))
    await batcher.aclose()
    assert [answer.detail for answer in answers] == [pair.query for pair in pairs]
    assert [len(batch) for batch in echo.batches] == [8] * 4
    assert all(len({pair.passage for pair in batch}) == 1 for batch in echo.batches)


async def test_the_oldest_pair_goes_first_and_a_long_one_goes_alone():
    echo = Echo()
    batcher = Batcher(echo, threads=1)
    pairs = [Pair("long", "x" * 10_000), Pair("a", "x"), Pair("b", "x")]
    await asyncio.gather(*map(batcher.ask, pairs))
    await batcher.aclose()
    assert echo.batches == [pairs[:1], pairs[1:]]


async def test_cancelled_callers_cost_nothing_more_and_do_not_harm_the_others():
    echo, started, release = Echo(), threading.Event(), threading.Event()

    def slow(pairs):
        started.set()
        release.wait()
        return echo(pairs)

    batcher = Batcher(slow, threads=1)
    asks = [asyncio.create_task(batcher.ask(Pair(name, "x"))) for name in ("running", "kept")]
    await asyncio.to_thread(started.wait)
    queued = asyncio.create_task(batcher.ask(Pair("queued", "x")))
    await asyncio.sleep(0)
    asks[0].cancel()
    queued.cancel()
    release.set()
    assert (await asks[1]).detail == "kept"
    await batcher.aclose()
    assert [pair.query for batch in echo.batches for pair in batch] == ["running", "kept"]


async def test_an_error_reaches_its_batch_and_later_pairs_are_answered():
    def fussy(pairs):
        if pairs[0].query == "bad":
            raise MemoryError
        return Echo()(pairs)

    batcher = Batcher(fussy, threads=1)
    with pytest.raises(MemoryError):
        await batcher.ask(Pair("bad", "x"))
    assert (await batcher.ask(Pair("good", "x"))).detail == "good"
    await batcher.aclose()
