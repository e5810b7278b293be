from datetime import UTC, datetime

import genai_prices
import pytest

from semrecall.core.data.answers import Usage
from semrecall.core.data.rubric import GRADED
from semrecall.judges import prompt
from semrecall.judges.config import JudgeConfig
from semrecall.judges.prices import TokenCounts, cost_usd, estimate, worst_case_usd
from tests.judges.common import PRICES

AZURE = {"provider": "azure", "base_url": "https://r.openai.azure.com", "api_key_env": "K"}
TOKENS = TokenCounts(1000, 100)


def config(**settings):
    return JudgeConfig(**{"provider": "openai", "model": "gpt-6-luna", **settings})


def listed(tokens, model, provider_id, **more):
    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
    )
    price = genai_prices.calc_price(usage, model, provider_id=provider_id, **more)
    return pytest.approx(float(price.total_price))


@pytest.mark.parametrize("sent", [1000, 100_000, 100_001, 300_000])
@pytest.mark.parametrize(
    ("settings", "provider_id"),
    [
        ({}, "openai"),
        (AZURE, "azure"),
        ({"provider": "anthropic", "model": "claude-haiku-5-5"}, "anthropic"),
        ({"provider": "gemini", "model": "gemini-3.8-flash"}, "google"),
        ({"provider": "vertex", "model": "gemini-3.5-flash-lite", "project": "p"}, "google"),
        ({"base_url": "https://openrouter.ai/api/v1", "model": "openai/gpt-4o-mini"}, "openrouter"),
    ],
)
def test_cost_agrees_with_genai_prices(settings, provider_id, sent):
    judge, tokens = config(**settings), TokenCounts(sent, 70, cached=600, cache_written=200)
    assert cost_usd(judge, tokens) == listed(tokens, judge.model, provider_id)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "no-such-model"},
        {"base_url": "http://127.0.0.1:8000/v1"},
        {"base_url": "https://me--vllm.modal.run/v1", "model": "moonshotai/Kimi-K3"},
        {"provider": "gemini", "model": "gemma-3"},
        {**AZURE, "params": {"service_tier": "priority"}},
    ],
)
def test_unknown_price_is_none(settings):
    judge = config(**settings)
    assert cost_usd(judge, TOKENS, judge.model) is None
    assert worst_case_usd(judge, GRADED, 10, 10) is None
    assert estimate(judge, GRADED, [("q", [["p"]])]).cost_usd is None


def test_cost_follows_the_model_and_tier_that_served_the_call():
    assert cost_usd(config(), TOKENS, "gpt-5.6-luna") == listed(TOKENS, "gpt-5.6-luna", "openai")
    assert cost_usd(config(), TOKENS, "unlisted-alias") == listed(TOKENS, "gpt-6-luna", "openai")
    flex = listed(TOKENS, "gpt-6-luna", "openai", price_context={"service_tier": "flex"})
    assert cost_usd(config(params={"service_tier": "flex"}), TOKENS) == flex
    assert cost_usd(config(), TOKENS, tier="flex") == flex != cost_usd(config(), TOKENS)


def test_vertex_is_not_priced_as_the_gemini_api_reroutes():
    judge = config(provider="vertex", model="gemini-2.5-pro", project="p")
    before = datetime(2026, 11, 1, tzinfo=UTC)
    assert cost_usd(judge, TOKENS) == listed(
        TOKENS, judge.model, "google", genai_request_timestamp=before
    )


def test_own_prices_win_and_may_be_zero():
    assert cost_usd(config(prices=PRICES), TokenCounts(1000, 100, cached=500)) == pytest.approx(
        0.002
    )
    assert cost_usd(config(prices={"input": 0, "output": 0}), TOKENS) == 0


@pytest.mark.parametrize(
    "passage", ["<query" * 2000, "😀" * 50_000, ""], ids=["tags", "emoji", "empty"]
)
def test_worst_case_covers_a_token_a_byte_and_the_whole_cap(passage):
    judge = config()
    user = prompt.user_text("q", [passage[: judge.max_passage_chars]])
    sent = len(user.encode()) + prompt.fixed_bytes(GRADED, False)
    dearest = cost_usd(judge, TokenCounts(sent, judge.max_output_tokens, cache_written=sent))
    assert dearest <= worst_case_usd(judge, GRADED, 1, len(passage.encode())) < 2 * dearest


def test_estimate_counts_the_prompt_on_every_call():
    usage = estimate(config(prices=PRICES), GRADED, [("q" * 50, [["p" * 350]] * 1000)])
    assert usage.input_tokens == 100_000 + 250 * prompt.fixed_bytes(GRADED, False)
    assert usage.cost_usd == pytest.approx((usage.input_tokens + 10 * usage.output_tokens) / 1e6)
    assert estimate(config(model="no-such-model"), GRADED, []) == Usage()


def test_local_judge_is_free():
    local = config(provider="local", model="google/flan-t5-base")
    assert worst_case_usd(local, GRADED, 10, 10) == 0
    assert estimate(local, GRADED, [("q", [["p"]] * 5)]) == Usage(calls=5)
