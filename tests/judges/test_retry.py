from types import SimpleNamespace

import pytest

from semrecall.core.data.answers import Grade, Remedy, Usage
from semrecall.core.data.rubric import GRADED
from semrecall.judges import retry
from tests.judges.common import CALL_COST, PAIR, PRICES
from tests.loopback import Reply, in_turn


@pytest.fixture
def waits(monkeypatch):
    """Records the policy's waits, on a clock that only they move."""
    waited = []
    real = retry.with_retries

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(retry, "with_retries", lambda ask, _: real(ask, sleep))
    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=lambda: sum(waited)))
    return waited


def limited(seconds):
    return Reply.error(429, headers={"Retry-After": str(seconds)})


async def test_malformed_reply_gets_one_more_try_and_both_are_paid(judge_for, server):
    server.respond = in_turn(Reply.text("Error 503"), Reply.grade(1), Reply.grade(10))
    judge, both = judge_for(prices=PRICES), Usage(2, 200, 10, pytest.approx(2 * CALL_COST))
    assert await judge.ask(PAIR, GRADED) == Grade(1, "m", both)
    answer = await judge.ask(PAIR, GRADED)
    assert (answer.error, answer.remedy, answer.usage) == ("malformed", Remedy.RETRY, both)


async def test_faults_and_malformed_replies_each_have_their_own_attempts(judge_for, server):
    server.respond = in_turn(Reply.drop(), Reply.text("?"), Reply.drop())
    assert (await judge_for().ask(PAIR, GRADED)).usage.calls == retry.FAULT_ATTEMPTS + 1


async def test_backoff_grows_and_is_jittered(judge_for, server, waits):
    server.respond = in_turn(Reply.error(503))
    judge = judge_for()
    await judge.ask(PAIR, GRADED)
    await judge.ask(PAIR, GRADED)
    assert 0 < waits[0] < waits[1]
    assert len(set(waits)) == 6


async def test_429_is_waited_out_for_a_bounded_time(judge_for, server, waits):
    server.respond = in_turn(limited(11))
    answer = await judge_for().ask(PAIR, GRADED)
    assert (answer.error, answer.remedy, answer.retry_after) == ("rate_limited", Remedy.RETRY, 11)
    assert len(waits) == 5
    assert min(waits) >= 11


async def test_long_wait_is_handed_back_at_once(judge_for, server, waits):
    server.respond = in_turn(limited(600))
    answer = await judge_for().ask(PAIR, GRADED)
    assert (answer.retry_after, answer.usage.calls, waits) == (600, 1, [])
