"""The rate finder against simulated limiters, on a simulated clock."""

import heapq
import itertools
import random

import pytest

from semrecall.worker.rate_limit import RateFinder
from tests.limiters import at_random, bucket, fixed_window, sliding_window


def simulate(admit, pairs, latency, retry_after, workers=1, concurrency=256, seed=0, lag=0.005):
    """Returns the seconds taken and the share of calls rejected."""
    order, jitter = itertools.count(), random.Random(seed).uniform
    events, calls, rejected, done, unclaimed = [], 0, 0, 0, pairs
    finders = [RateFinder() for _ in range(workers)]
    windows, running, waiting = [5] * workers, [0] * workers, [0] * workers
    armed = [False] * workers

    def at(time, *event):
        heapq.heappush(events, (time, next(order), event))

    for worker in range(workers):
        at(0, "start", worker, None)
    while done < pairs:
        now, _, (kind, worker, sent) = heapq.heappop(events)
        finder = finders[worker]
        if kind == "answer":
            done, running[worker] = done + 1, running[worker] - 1
            windows[worker] = min(windows[worker] + 1, concurrency // workers)
        elif kind == "429":
            finder.reject(sent, now, retry_after)
            at(now + (retry_after or 0.4), "retry", worker, None)
        elif kind == "retry":
            waiting[worker] += 1
        elif kind == "turn":
            armed[worker] = False
            if now >= finder.next_at:
                waiting[worker] -= 1
                sent, allowed = finder.send(now), admit(now)
                calls, rejected = calls + 1, rejected + (not allowed)
                at(
                    now + (latency if allowed else lag),
                    "answer" if allowed else "429",
                    worker,
                    sent,
                )
        claimed = min(unclaimed, windows[worker] - running[worker])
        if gap := finder.gap(now):
            # Like a worker, keep about a second's calls waiting and hand the rest back.
            claimed = min(claimed, int(1 / gap) + 2 - waiting[worker])
        unclaimed -= claimed
        running[worker] += claimed
        waiting[worker] += claimed
        if waiting[worker] and not armed[worker]:
            armed[worker] = True
            at(max(now, finder.next_at) + jitter(0.0002, 0.002), "turn", worker, None)
    return now, rejected / calls


LIMITERS = {
    "bucket of a second": lambda: bucket(50, 50),
    "small bucket": lambda: bucket(50, 10),
    "sliding second": lambda: sliding_window(50, 1),
    "fixed second": lambda: fixed_window(50, 1),
}


@pytest.mark.parametrize("limiter", LIMITERS)
@pytest.mark.parametrize(("latency", "lag"), [(0.01, 0.005), (0.2, 0.005), (0.2, 0.2)])
@pytest.mark.parametrize("retry_after", [None, 1])
@pytest.mark.parametrize("workers", [1, 2])
def test_an_undeclared_limit_is_used_almost_in_full(limiter, latency, lag, retry_after, workers):
    seconds, rejected = simulate(LIMITERS[limiter](), 2000, latency, retry_after, workers, lag=lag)
    assert 2000 / seconds >= 0.9 * 50
    assert rejected < 0.1


@pytest.mark.parametrize(
    ("limiter", "per_second"),
    [
        (lambda: bucket(80, 4800), 80),
        (lambda: fixed_window(600, 60), 10),
        (lambda: sliding_window(600, 60), 10),
        (lambda: sliding_window(15, 60), 0.25),
    ],
)
def test_a_limit_by_the_minute_is_found_too(limiter, per_second):
    pairs = int(per_second * 600)
    seconds, rejected = simulate(limiter(), pairs, 0.3, 5)
    assert pairs / seconds >= 0.85 * per_second
    assert rejected < (0.3 if per_second > 1 else 0.7)  # at worst, a probe every few seconds


@pytest.mark.parametrize("share", [0.02, 0.1, 0.2])
@pytest.mark.parametrize("seed", range(3))
def test_rejections_at_any_speed_do_not_slow_it_to_a_crawl(share, seed):
    seconds, _ = simulate(at_random(share, seed), 20_000, 0.2, None)
    unhindered, _ = simulate(lambda now: True, 20_000, 0.2, None)
    assert seconds < unhindered * 4
