"""A judge gets back to its rate after any spell of rejections or outage."""

import asyncio
import math
import random
import re
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from uuid import UUID

import pytest

from semrecall.core.data.answers import Failure, Grade, Remedy, Usage
from semrecall.render.printing import tables
from semrecall.services.batches import progress
from semrecall.worker.job import PROBE
from tests.harness import counts, eventually, queries
from tests.limiters import at_random, bucket, fixed_window, sliding_window
from tests.loopback import Reply, marked_grade
from tests.simulation import simulate, work

FULL_SPEED, LIMIT, TIMEOUT = 32, 10, 20

LIMITERS = {
    "none": (lambda seed: lambda now: True, FULL_SPEED),
    "2% at random": (lambda seed: at_random(0.02, seed), 0.98 * FULL_SPEED),
    "bucket": (lambda seed: bucket(LIMIT, LIMIT), LIMIT),
    "sliding second": (lambda seed: sliding_window(LIMIT, 1), LIMIT),
    "fixed second": (lambda seed: fixed_window(LIMIT, 1), LIMIT),
    "quota by the minute": (lambda seed: fixed_window(60 * LIMIT, 60), LIMIT),
}
"""What lies underneath the spell, and the calls a second that it allows."""


def failure(error, retry_after=None, cost=0.0):
    return Failure(error, "", Remedy.RETRY, Usage(1, cost_usd=cost), retry_after)


FAILURES = {
    "429": failure("rate_limited"),
    "429, wait 2 s": failure("rate_limited", 2),
    "429, wait 25 s": failure("rate_limited", 25),
    "429, wait 400 s": failure("rate_limited", 400),
    "503": failure("server_error"),
    "503, wait 25 s": failure("server_error", 25),
    "dropped": failure("connection", cost=None),
    "timeout": failure("timeout", cost=None),
}
SPARED = {
    "no call": lambda seed: lambda now: False,
    "a tenth": lambda seed: at_random(0.9, seed),
    "half": lambda seed: at_random(0.5, seed),
    "most": lambda seed: at_random(0.2, seed),
    "one a second": lambda seed: bucket(1, 1),
}


@dataclass(frozen=True)
class Spell:
    failure: str
    spared: str = "no call"
    limiter: str = "none"
    begins: float = 0
    lasts: float = 5
    latency: float = 0.25
    slow_failures: bool = False
    idle_after: float = 0
    seed: int = 0

    @classmethod
    def drawn(cls, seed):
        draw = random.Random(seed)
        latency = draw.choice([0.25, 2, 10])
        return cls(
            draw.choice(list(FAILURES)),
            draw.choice(["no call", "no call", *SPARED]),
            draw.choice(["none", *LIMITERS]),
            # With replies that slow, a judge needs this long to reach its rate in the first place.
            draw.uniform(40, 50) if latency == 10 else draw.choice([0, draw.uniform(0, 20)]),
            draw.choice([0.5, 5, 5, 45, 90, 400]),
            latency,
            draw.random() < 0.3,
            draw.choice([0, 0, 15, 600]),
            seed,
        )


def live_through(spell):
    """The share of its rate that the judge has 30 s after the spell, and when calls failed."""
    make_limiter, rate = LIMITERS[spell.limiter]
    admits, spares = make_limiter(spell.seed), SPARED[spell.spared](spell.seed + 1)
    failure, ends = FAILURES[spell.failure], spell.begins + spell.lasts
    failure_delay = spell.latency if spell.slow_failures else 0.02
    by_the_minute = spell.limiter == "quota by the minute"
    span = 60 if by_the_minute else 20
    accepted, failed = [], []

    def due():
        recovered = ends
        if failed and failure.retry_after:
            recovered = max(ends, failed[-1] + failure_delay + failure.retry_after)
        moment = max(recovered + 30, ends + spell.idle_after + spell.latency + 10)
        # A quota's rate shows only over one of its own minutes.
        return math.ceil(moment / 60) * 60 - 0.3 if by_the_minute else moment

    async def main(now):
        async def ask(pairs, rubric):
            if spell.begins <= now() < ends and not spares(now()):
                failed.append(now())
                await asyncio.sleep(TIMEOUT if failure.error == "timeout" else failure_delay)
                return [failure]
            if not admits(now()):
                await asyncio.sleep(0.02)
                return [FAILURES["429"]]
            accepted.append(now())
            await asyncio.sleep(spell.latency)
            return [Grade(1, "m", Usage(1))]

        await work(
            ask,
            int(FULL_SPEED * spell.latency),
            now,
            is_idle=lambda: ends <= now() < ends + spell.idle_after,
            is_over=lambda: now() > due() + span,
        )

    simulate(main, spell.seed)
    return sum(due() <= at < due() + span for at in accepted) / span / rate, failed


@pytest.mark.parametrize(
    "spell", [Spell.drawn(seed) for seed in range(60)], ids=lambda spell: spell.seed
)
def test_judge_is_back_at_its_rate_30_seconds_after_any_spell(spell):
    assert live_through(spell)[0] >= 0.9


@pytest.mark.parametrize("seed", [429, 874, 2600, 2672, 2756])
def test_stray_429s_do_not_hold_a_recovering_judge_down(seed):
    assert live_through(replace(Spell.drawn(seed), limiter="2% at random"))[0] >= 0.9


def test_outage_with_no_replies_gets_four_calls_a_minute_at_most():
    _, failed = live_through(Spell("dropped", begins=10, lasts=700))
    assert 30 < sum(at > 110 for at in failed) <= 40


def test_wait_that_a_provider_in_an_outage_asks_for_is_obeyed():
    _, failed = live_through(Spell("503, wait 25 s", lasts=400))
    probes = [at for at in failed if at > 100]
    assert min(later - earlier for earlier, later in pairwise(probes)) >= 25


async def test_five_seconds_of_429s_delay_a_batch_only_briefly_and_progress_says_why(
    service, provider
):
    provider.respond = lambda call: Reply.error(429, headers={"Retry-After": "2"})
    batch_id = await service.submit(queries(1, 20))

    async def held_back():
        return (await service.wait(batch_id, 0))["judges"]["a"]["held_back"]

    said, _ = await asyncio.gather(eventually(held_back), asyncio.sleep(5))
    assert "the provider's rate limit" in said
    provider.respond = marked_grade
    batch = await service.wait(batch_id, 30)
    assert (batch["labels"], batch["judges"]["a"]["held_back"]) == (counts(judged=20), None)
    later = await service.submit(queries(2, 100, "later"))
    assert (await service.wait(later, 30))["labels"] == counts(judged=200)


async def test_progress_tells_the_rate_that_the_provider_allows(service, provider):
    admits = sliding_window(10, 1)
    provider.respond = lambda call: (
        marked_grade(call) if admits(time.monotonic()) else Reply.error(429)
    )
    batch_id = await service.submit(queries(4, 100))

    async def near_the_limit():
        batch = await progress.get_batch(service.context, UUID(batch_id))
        said = batch.judges["a"].held_back or ""
        return re.match(r"held to about (9|10|11) calls a second by", said) and batch

    batch = await eventually(near_the_limit)
    assert f"a: {batch.judges['a'].held_back}" in tables(batch)[0].notes
    page = await service.client.get("/")
    assert re.search(r"a is held .* by the provider&#39;s rate limit", page.text)


async def test_key_that_is_refused_once_an_outage_ends_is_reported(service, provider):
    provider.respond = lambda call: Reply.error(503)
    batch_id = await service.submit(queries(1, 5))
    await eventually(lambda: any(call.passage == PROBE.passage for call in provider.calls))
    provider.respond = lambda call: Reply.error(401)
    assert (await service.wait(batch_id, 30))["judges"]["a"]["pause_code"] == "bad_key"
