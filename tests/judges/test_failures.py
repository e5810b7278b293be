"""The providers' real errors: how each is classified, how long it waits, and what it reveals."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

import pytest

from semrecall.core.data.answers import Pair, Remedy
from semrecall.core.data.rubric import GRADED
from semrecall.judges import retry
from semrecall.judges.failures import FAILURES
from tests.judges.common import KEY, ONE_PER_SDK, PAIR, PRICES
from tests.loopback import Reply, in_turn

RETRY, FAIL, PAUSE = Remedy.RETRY, Remedy.FAIL_PAIR, Remedy.PAUSE_JUDGE


def error(http_status, message="no", headers=None, **fields):
    return Reply.error(http_status, {"error": {"message": message, **fields}}, headers)


def ok(**body):
    return Reply.error(200, body)


def quota(quota_id, delay="36s"):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": delay}]
    return error(429, "You exceeded your current quota, check your billing", details=details)


def finished(reason):
    return ok(candidates=[{"finishReason": reason, "continuationToken": "YQ=="}])


def coded(http_status, error_code):
    return error(http_status, details={"error_code": error_code})


def wrapped(http_status, raw, **metadata):
    metadata |= {"raw": raw, "provider_name": "Upstream"}
    return error(http_status, "Provider returned error", code=http_status, metadata=metadata)


def upstream(message, **fields):
    return json.dumps({"error": {"message": message, "type": "invalid_request_error", **fields}})


ROWS = {
    "openai": [
        *[(error(status), "server_error", RETRY) for status in (408, 409, 502, 503)],
        (error(429, code="rate_limit_exceeded"), "rate_limited", RETRY),
        (error(429, code="slow_down"), "rate_limited", RETRY),
        (error(400, headers={"x-should-retry": "true"}), "server_error", RETRY),
        (error(401), "bad_key", PAUSE),
        (error(403), "forbidden", PAUSE),
        (error(429, type="insufficient_quota"), "quota", PAUSE),
        (error(429, code="credit_balance_exhausted"), "quota", PAUSE),
        (error(429, code="project_spend_limit_exceeded"), "quota", PAUSE),
        (error(429, code="organization_usage_limit_exceeded"), "quota", PAUSE),
        (error(400, code="unsupported_parameter"), "bad_parameter", PAUSE),
        (error(400, code="unsupported_value"), "bad_parameter", PAUSE),
        (error(404, code="model_not_found"), "not_found", PAUSE),
        (error(400, code="context_length_exceeded"), "too_long", FAIL),
        (error(429, "Request too large for m on tokens per min"), "too_long", FAIL),
        (error(400, "something new"), "rejected", FAIL),
        (error(400, "bad input: <query>unknown parameter"), "rejected", FAIL),
        (ok(choices=[{"finish_reason": "content_filter"}]), "refused", FAIL),
        (ok(choices=[{"finish_reason": "insufficient_system_resource"}]), "server_error", RETRY),
        # OpenRouter
        (error(402, headers={"Retry-After": "1"}), "rate_limited", RETRY),
        (error(402), "quota", PAUSE),
        (error(403, metadata={"reasons": ["violence"]}), "refused", FAIL),
        (error(400, "x/y is not a valid model ID"), "not_found", PAUSE),
        (ok(error={"code": 502, "message": "upstream"}), "server_error", RETRY),
        (ok(choices=[{"error": {"code": 429}}]), "rate_limited", RETRY),
        # llama.cpp and vLLM
        (error(400, type="exceed_context_size_error"), "too_long", FAIL),
        (error(500, "the request exceeds the available context size"), "too_long", FAIL),
        (error(400, "max_tokens too large: maximum context length is 4096"), "too_long", FAIL),
    ],
    "azure": [
        (error(401), "bad_key", PAUSE),
        (error(403), "forbidden", PAUSE),
        (error(404, code="DeploymentNotFound"), "not_found", PAUSE),
        (error(400, code="content_filter"), "refused", FAIL),
    ],
    "gemini": [
        *[(error(status), "server_error", RETRY) for status in (503, 504)],
        (quota("GenerateRequestsPerMinutePerProject"), "rate_limited", RETRY),
        (quota("GenerateRequestsPerDayPerProject"), "quota", PAUSE),
        (error(429, "Quota exceeded for metric: requests, limit: 0"), "quota", PAUSE),
        (error(429, "Your prepayment credits are depleted."), "quota", PAUSE),
        (error(402, status="RESOURCE_EXHAUSTED"), "quota", PAUSE),
        (error(400, details=[{"reason": "API_KEY_INVALID"}]), "bad_key", PAUSE),
        (error(400, status="FAILED_PRECONDITION"), "forbidden", PAUSE),
        (error(403), "forbidden", PAUSE),
        (error(404), "not_found", PAUSE),
        (error(400, "The input token count (2000000) exceeds the maximum"), "too_long", FAIL),
        (ok(promptFeedback={"blockReason": "PROHIBITED_CONTENT"}), "refused", FAIL),
        *[(finished(reason), "refused", FAIL) for reason in ("RECITATION", "SPII", "OTHER")],
        (finished("CONTINUATION"), "cut_off", FAIL),
        (finished("PUP_LIMITED_DISABLED"), "forbidden", PAUSE),
    ],
    "vertex": [
        (error(401, status="UNAUTHENTICATED"), "bad_key", PAUSE),
        (Reply.error(400, [{"error": {"status": "FAILED_PRECONDITION"}}]), "forbidden", PAUSE),
    ],
    "anthropic": [
        (error(529, type="overloaded_error"), "server_error", RETRY),
        (error(401), "bad_key", PAUSE),
        (error(402), "quota", PAUSE),
        (error(403), "forbidden", PAUSE),
        (error(404), "not_found", PAUSE),
        (error(400, "Your credit balance is too low"), "quota", PAUSE),
        (error(400, "You have reached your specified API usage limits"), "quota", PAUSE),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), "quota", PAUSE),
        (coded(429, "contract_spend_limit_reached"), "quota", PAUSE),
        (coded(429, "ramp_limit_exceeded"), "rate_limited", RETRY),
        (coded(400, "organization_on_hold"), "forbidden", PAUSE),
        (coded(400, "cmek_key_disabled"), "forbidden", PAUSE),
        (coded(400, "cmek_key_network_blocked"), "forbidden", PAUSE),
        (coded(400, "cmek_not_approved"), "forbidden", PAUSE),
        (coded(503, "cmek_key_unreachable"), "server_error", RETRY),
        (coded(400, "claude_code_key_creator_not_member"), "forbidden", PAUSE),
        (coded(400, "workspace_policy_violation"), "forbidden", PAUSE),
        (coded(400, "inference_geo_required"), "bad_parameter", PAUSE),
        (coded(400, "request_body_timeout"), "server_error", RETRY),
        (coded(400, "something_new"), "rejected", FAIL),
        (error(413), "too_long", FAIL),
        (error(400, "prompt is too long: 300000 tokens"), "too_long", FAIL),
        (ok(stop_reason="model_context_window_exceeded"), "too_long", FAIL),
        (ok(stop_reason="schema_enforcement_failed"), "malformed", RETRY),
    ],
}


@pytest.fixture
def impatient(monkeypatch):
    """Makes the first failure the answer."""
    monkeypatch.setattr(retry, "PATIENCE", 0)


@pytest.mark.parametrize("provider", ROWS)
async def test_errors_are_classified(provider, judge_for, server, impatient):
    judge = judge_for(provider)
    for reply, code, remedy in ROWS[provider]:
        server.respond = in_turn(reply)
        answer = await judge.ask(PAIR, GRADED)
        assert (answer.error, answer.remedy) == (code, remedy), reply
    assert len(server.calls) == len(ROWS[provider])


@pytest.mark.parametrize(
    ("provider", "params", "message"),
    [
        ("anthropic", {"temperature": 0}, "temperature: Extra inputs are not permitted"),
        ("gemini", {"thinking_config": {"thinking_level": "minimal"}}, "Thinking level is invalid"),
    ],
)
async def test_rejected_setting_pauses_and_is_named(provider, params, message, judge_for, server):
    server.respond = in_turn(error(400, message))
    answer = await judge_for(provider, params=params).ask(PAIR, GRADED)
    assert (answer.error, answer.remedy) == ("bad_parameter", PAUSE)
    assert message in answer.detail


async def test_openrouter_error_is_read_from_the_upstream_reply(judge_for, server, impatient):
    judge = judge_for(params={"provider": {"require_parameters": True, "only": ["upstream"]}})
    too_long = upstream("This model's maximum context length is 8192 tokens")
    no_credit = upstream("no", code="insufficient_quota")
    for reply, code in [
        (wrapped(400, too_long), "too_long"),
        (wrapped(400, json.loads(too_long)), "too_long"),
        (wrapped(400, f"[{too_long}]"), "too_long"),
        (ok(**wrapped(400, too_long).content), "too_long"),
        (wrapped(400, upstream("no", code="content_filter")), "refused"),
        (wrapped(400, upstream("Unsupported parameter: 'seed'")), "bad_parameter"),
        (wrapped(400, "this provider reads only English"), "rejected"),
        (wrapped(400, None), "rejected"),
        (wrapped(429, no_credit, is_byok=False), "rate_limited"),
        (wrapped(429, no_credit, is_byok=True), "quota"),
        (error(400, "provider: Unrecognized key: 'onyl'"), "bad_parameter"),
    ]:
        server.respond = in_turn(reply)
        assert (await judge.ask(PAIR, GRADED)).error == code, reply
    server.respond = in_turn(wrapped(400, upstream(f"Cannot process {PAIR.passage}")))
    assert (await judge.ask(PAIR, GRADED)).detail.endswith("(HTTP 400: Cannot process [text])")


async def test_plain_word_in_params_does_not_make_an_odd_pair_pause_the_judge(judge_for, server):
    server.respond = in_turn(error(400, "The user message has an invalid type of character"))
    judge = judge_for(params={"user": "team", "thinking": {"type": "disabled"}})
    assert (await judge.ask(PAIR, GRADED)).remedy is FAIL


@pytest.mark.parametrize("provider", ["openai", "azure"])
async def test_400_for_a_reached_output_cap_is_cut_off_at_an_unknown_cost(
    provider, judge_for, server
):
    message = "Could not finish the message because max_tokens or model output limit was reached."
    server.respond = in_turn(error(400, message))
    answer = await judge_for(provider, prices=PRICES).ask(PAIR, GRADED)
    assert (answer.error, answer.remedy, answer.usage.cost_usd) == ("cut_off", FAIL, None)


async def test_each_form_of_retry_after_is_read(judge_for, server, impatient):
    def limited(headers):
        return error(429, headers=headers)

    def spent(reset):
        return {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": reset}

    in_a_day = datetime.now(UTC) + timedelta(days=1)
    about_a_day = pytest.approx(86_400, rel=0.01)
    anthropic = {
        "anthropic-ratelimit-input-tokens-remaining": "0",
        "anthropic-ratelimit-input-tokens-reset": in_a_day.isoformat(),
    }
    judges = {provider: judge_for(provider) for provider in ONE_PER_SDK}
    for provider, reply, seconds in [
        ("openai", limited({"retry-after-ms": "1500", "Retry-After": "2"}), 1.5),
        ("openai", limited({"Retry-After": "2.5", **spent("6m0s")}), 2.5),
        ("openai", limited({"Retry-After": format_datetime(in_a_day, usegmt=True)}), about_a_day),
        ("openai", limited({"Retry-After": "nan"}), None),
        ("openai", limited({"Retry-After": "-1"}), 0),
        ("openai", limited(spent("6m0.5s")), 360.5),
        ("openai", limited(spent("20ms")), 0.02),
        ("openai", limited(spent("7")), 7),
        ("openai", limited(spent("-1")), None),
        ("openai", limited({"x-ratelimit-reset-tokens": "6m0s"}), None),
        ("openai", error(503, headers={"Retry-After": "9"}), 9),
        ("gemini", quota("PerMinute", "45.8s"), 45.8),
        ("gemini", error(429), None),
        ("anthropic", limited({"retry-after": "3"}), 3),
        ("anthropic", limited(anthropic), about_a_day),
    ]:
        server.respond = in_turn(reply)
        assert (await judges[provider].ask(PAIR, GRADED)).retry_after == seconds, reply


@pytest.mark.parametrize("echo", [KEY, f"{KEY[:8]}*****{KEY[-4:]}", f"...{KEY[-4:]}", KEY[:14]])
async def test_detail_names_the_keys_variable_and_no_part_of_the_key(echo, judge_for, server):
    server.respond = in_turn(error(401, f"Incorrect API key provided: {echo}."))
    detail = (await judge_for().ask(PAIR, GRADED)).detail
    assert "JUDGE_KEY" in detail
    assert detail.endswith("(HTTP 401: Incorrect API key provided: [key])")


@pytest.mark.parametrize("passage", [PAIR.passage, "Zoe is ill", "เงินเดือนของผู้จัดการ", "a\nb " * 9])
@pytest.mark.parametrize("quote", [str, repr, json.dumps])
async def test_detail_holds_no_passage_text(passage, quote, judge_for, server):
    server.respond = in_turn(error(400, f"Cannot process {quote(passage)}"))
    detail = (await judge_for().ask(Pair("q", passage), GRADED)).detail
    assert len(detail.partition("Cannot process")[2]) <= len(' "[text])')
    assert "Cannot process" in detail


async def test_detail_is_storable(judge_for, server):
    server.respond = in_turn(error(400, "a\0b\ud83d " * 10_000))
    detail = (await judge_for().ask(PAIR, GRADED)).detail
    assert b"\0" not in detail.encode()
    assert len(detail) < 500


def test_manual_lists_every_code():
    manual = (Path(__file__).parents[2] / "docs" / "troubleshooting.md").read_text()
    assert [code for code in FAILURES if f"`{code}`" not in manual] == []
