"""The flex tier: half the price, slow calls, and spells without capacity."""

import time
from datetime import timedelta

import pytest

from semrecall.core.data.answers import Grade, Usage
from semrecall.core.data.rubric import GRADED
from semrecall.judges import retry
from semrecall.judges.config import JudgeConfig
from semrecall.judges.fingerprint import fingerprint
from semrecall.judges.prices import TokenCounts, cost_usd, estimate, worst_case_usd
from semrecall.store import lanes
from semrecall.worker import job
from semrecall.worker.circuit_breaker import FIRST_CALLS, CircuitBreaker
from semrecall.worker.rate_limit import RateFinder
from tests.harness import CALL_COST, PRICED, counts, eventually, judge_table, queries
from tests.loopback import Reply, in_turn, marked_grade

FLEX = 'service_tier = "flex"'
LUNA = {"provider": "openai", "model": "gpt-6-luna"}
JUDGES = [
    LUNA,
    {"provider": "gemini", "model": "gemini-3.5-flash-lite"},
    LUNA | {"provider": "azure", "base_url": "https://r.openai.azure.com", "api_key_env": "K"},
    LUNA | {"prices": {"input": 1, "output": 2}},
]


def flex_table(name, url):
    return judge_table("a", url, PRICED, FLEX).replace("openai", name)


@pytest.mark.parametrize("settings", JUDGES)
def test_flex_keeps_the_labels_halves_the_price_and_reserves_it_in_full(settings):
    usual, flex = JudgeConfig(**settings), JudgeConfig(**settings, service_tier="flex")
    tokens, asks = TokenCounts(1000, 100), [("q", [["p"]])]
    assert fingerprint(flex, GRADED) == fingerprint(usual, GRADED)
    assert cost_usd(flex, tokens, tier="flex") == pytest.approx(cost_usd(usual, tokens) / 2)
    assert (
        cost_usd(flex, tokens, tier="default") == cost_usd(flex, tokens) == cost_usd(usual, tokens)
    )
    halved = estimate(usual, GRADED, asks).cost_usd / 2
    assert estimate(flex, GRADED, asks).cost_usd == pytest.approx(halved)
    assert worst_case_usd(flex, GRADED, 9, 9) == worst_case_usd(usual, GRADED, 9, 9)


def test_flex_waits_longer_than_providers_take_unless_told_otherwise():
    assert JudgeConfig(**LUNA, service_tier="flex").timeout > 900
    assert JudgeConfig(**LUNA, params={"service_tier": "flex"}).timeout > 900
    assert JudgeConfig(**LUNA, service_tier="flex", timeout=30).timeout == 30


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"provider": "anthropic"}, "only for"), ({"params": {"service_tier": "auto"}}, "set twice")],
)
def test_flex_that_could_not_apply_is_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        JudgeConfig(**LUNA | settings, service_tier="flex")


@pytest.mark.parametrize(("name", "status"), [("openai", 429), ("gemini", 503)])
async def test_no_capacity_is_a_wait_and_each_call_costs_what_its_tier_does(
    name, status, start, provider, monkeypatch
):
    monkeypatch.setattr(retry, "PATIENCE", 0.1)
    monkeypatch.setattr(job, "FIRST_OUTAGE_WAIT", 0.5)
    provider.respond = lambda call: Reply.error(
        status, {"error": {"message": "Resource Unavailable"}}
    )
    service = await start(flex_table(name, provider.url))
    batch_id = await service.submit(queries(1, 2))

    async def paused():
        judge = (await service.wait(batch_id, 0))["judges"]["a"]
        return judge["pause_code"] and judge

    judge = await eventually(paused)
    assert (judge["pause_code"], judge["resumes_by_itself"]) == ("rate_limited", True)
    assert "no capacity" in judge["paused"]
    provider.respond = lambda call: (
        Reply.grade(0, tier="standard") if "passage 0" in call.passage else marked_grade(call)
    )
    batch = await service.wait(batch_id)
    assert batch["labels"] == counts(judged=2)
    assert batch["cost_usd"] == batch["committed_usd"] == pytest.approx(1.5 * CALL_COST)
    assert job.PROBE.passage not in {call.passage for call in provider.calls}


async def test_only_a_refusal_that_names_a_wait_slows_the_other_calls(start, provider, monkeypatch):
    waits = []
    monkeypatch.setattr(RateFinder, "reject", lambda self, sent, now, wait: waits.append(wait))
    limit = Reply.error(429, headers={"retry-after": "0.01"})
    provider.respond = in_turn(Reply.error(429), limit, Reply.grade(1))
    batch = await (await start(flex_table("openai", provider.url))).batch(queries(1, 1))
    assert (batch["labels"], waits) == (counts(judged=1), [0.01])


async def test_model_without_flex_pauses_the_judge(start, provider):
    message = "Flex is not available for this model."
    provider.respond = lambda call: Reply.error(400, {"error": {"message": message}})
    batch = await (await start(flex_table("openai", provider.url))).batch(queries(1, 2), 202)
    assert batch["judges"]["a"]["pause_code"] == "bad_parameter"


async def test_slow_call_is_not_taken_over_even_while_its_worker_stops(
    start, provider, monkeypatch
):
    monkeypatch.setattr(lanes, "SILENCE", timedelta(seconds=2.5))
    provider.delay = 4.5
    first = await start(flex_table("openai", provider.url))
    batch_id = await first.submit(queries(1, 2))
    await eventually(lambda: provider.in_flight == 2)
    second = await start(flex_table("openai", provider.url))
    await first.stop()
    assert (await second.wait(batch_id))["labels"] == counts(judged=2)
    assert len(provider.calls) == 2


@pytest.mark.parametrize(
    ("concurrency", "workers", "window"), [(64, 1, 40), (512, 1, 128), (512, 2, 20)]
)
def test_first_answer_widens_a_lone_workers_window_by_its_concurrency(concurrency, workers, window):
    breaker = CircuitBreaker(concurrency)
    assert breaker.window(workers) == FIRST_CALLS
    breaker.saw(Grade(1, "m", Usage()), 0)
    assert breaker.window(workers) == window


def test_answers_that_took_minutes_still_widen_the_window():
    breaker = CircuitBreaker()
    breaker.saw(Grade(1, "m", Usage()), began=time.monotonic() - 800)
    assert breaker.window(1) > FIRST_CALLS
