"""Each provider's real SDK against the loopback server: what is sent, and what is read."""

import asyncio
import json
import socket

import pytest
from google.auth.credentials import Credentials
from google.auth.exceptions import RefreshError

from semrecall.core.data.answers import Grade, Pair, Remedy, Usage
from semrecall.core.data.rubric import BINARY, GRADED, Rubric
from semrecall.core.errors import SetupError
from semrecall.judges import prompt
from semrecall.judges.config import JudgeConfig
from semrecall.judges.hosted import HostedJudge
from semrecall.judges.providers import anthropic, openai, vertex
from semrecall.judges.providers.gemini import GenerateContent
from semrecall.judges.registry import open_judge
from tests.judges.common import CALL_COST, KEY, ONE_PER_SDK, PAIR, PRICES, PROVIDERS
from tests.loopback import Provider, Reply, in_turn

every_provider = pytest.mark.parametrize("provider", PROVIDERS)
every_sdk = pytest.mark.parametrize("provider", ONE_PER_SDK)


@every_provider
async def test_answer_names_the_model_that_gave_it_and_its_cost(provider, judge_for, server):
    server.respond = in_turn(Reply.grade(2, model="m-2027"))
    answer = await judge_for(provider, prices=PRICES).ask(PAIR, GRADED)
    assert answer == Grade(2, "m-2027", Usage(1, 100, 5, pytest.approx(CALL_COST)))
    (call,) = server.calls
    assert (call.wire, call.model, call.query, call.passage) == (provider, "m", *PAIR)


@every_provider
async def test_refusal_and_cut_off_are_paid_failures_not_grades(provider, judge_for, server):
    server.respond = in_turn(Reply.refusal(), Reply.cut_off('{"grade": 3}'))
    judge = judge_for(provider, prices=PRICES)
    for error in ("refused", "cut_off"):
        answer = await judge.ask(PAIR, GRADED)
        assert (answer.error, answer.remedy) == (error, Remedy.FAIL_PAIR)
        assert answer.usage == Usage(1, 100, 5, pytest.approx(CALL_COST))
    assert "max_output_tokens" in answer.detail


@every_provider
async def test_429s_use_up_no_attempt(provider, judge_for, server):
    server.respond = in_turn(*[Reply.error(429)] * 4, *[Reply.error(500)] * 2, Reply.grade(1))
    answer = await judge_for(provider, prices=PRICES).ask(PAIR, GRADED)
    assert answer == Grade(1, "m", Usage(7, 100, 5, pytest.approx(CALL_COST)))


@every_provider
@pytest.mark.parametrize(
    ("reply", "error", "cost"),
    [(Reply.error(500), "server_error", 0), (Reply.drop(), "connection", None)],
)
async def test_fault_gets_four_attempts_and_none_from_the_sdk(
    provider, reply, error, cost, judge_for, server
):
    server.respond = in_turn(reply)
    answer = await judge_for(provider, prices=PRICES).ask(PAIR, GRADED)
    assert (answer.error, answer.remedy, answer.usage.cost_usd) == (error, Remedy.RETRY, cost)
    assert len(server.calls) == answer.usage.calls == 4


@every_sdk
async def test_hang_times_out_at_an_unknown_cost(provider, judge_for, server):
    server.respond = in_turn(Reply.hang())
    answer = await judge_for(provider, timeout=0.02, prices=PRICES).ask(PAIR, GRADED)
    assert (answer.error, answer.usage) == ("timeout", Usage(4, cost_usd=None))


@every_sdk
async def test_server_that_is_down_costs_nothing(provider, judge_for):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        answer = await judge_for(provider, base_url=url, prices=PRICES).ask(PAIR, GRADED)
    assert (answer.error, answer.remedy, answer.usage) == ("connection", Remedy.RETRY, Usage(4))


@every_sdk
async def test_no_shape_of_body_raises_or_grades(provider, judge_for, server):
    nonsense = {"choices": [3], "candidates": "x", "content": 1, "usage": [], "error": 7}
    broken_json = Reply.error(502, "{", {"Content-Type": "application/json"})
    bodies = ["<html>3</html>", "", [], [[]], 3, {}, {"choices": None}, nonsense]
    judge = judge_for(provider)
    for reply in [broken_json] + [Reply.error(s, body) for s in (200, 502) for body in bodies]:
        server.respond = in_turn(reply)
        assert (await judge.ask(PAIR, GRADED)).error == "server_error", reply


@every_sdk
async def test_pool_does_not_limit_calls_in_flight(provider, judge_for, server):
    server.respond = in_turn(Reply.hang())
    judge = judge_for(provider)
    asks = [asyncio.create_task(judge.ask(PAIR, GRADED)) for _ in range(130)]
    async with asyncio.timeout(30):
        while server.peak_in_flight < len(asks):
            await asyncio.sleep(0.01)
    for ask in asks:
        ask.cancel()
    await asyncio.wait(asks)
    assert all(ask.cancelled() for ask in asks)


@every_sdk
async def test_request_holds_the_prompt_the_schema_the_cap_and_no_more(provider, judge_for, server):
    await judge_for(provider).ask(PAIR, GRADED)
    system, user = prompt.system_text(GRADED, False), prompt.user_text(PAIR.query, [PAIR.passage])
    schema = prompt.reply_schema(GRADED, False)
    expected = {
        "openai": {
            "model": "m",
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "label", "strict": True, "schema": schema},
            },
            "max_tokens": 4096,
        },
        "anthropic": {
            "model": "m",
            "system": system,
            "messages": [{"role": "user", "content": user}],
            "output_config": {"format": {"type": "json_schema", "schema": schema}},
            "max_tokens": 4096,
        },
        "gemini": {
            "systemInstruction": {"role": "user", "parts": [{"text": system}]},
            "contents": [{"role": "user", "parts": [{"text": user}]}],
            "store": False,
            "generationConfig": {
                "responseMimeType": "application/json",
                "responseJsonSchema": schema,
                "maxOutputTokens": 4096,
            },
        },
    }
    assert server.calls[0].body == expected[provider]


async def test_params_are_sent_beside_the_fixed_fields(judge_for, server):
    await judge_for("openai", params={"reasoning_effort": "none"}).ask(PAIR, GRADED)
    await judge_for("anthropic", params={"output_config": {"effort": "low"}}).ask(PAIR, GRADED)
    gemini = judge_for("gemini", params={"thinking_config": {"thinking_level": "low"}})
    await gemini.ask(PAIR, GRADED)
    await gemini.ask(PAIR, GRADED)
    chat, messages, generate, again = (call.body for call in server.calls)
    assert chat["reasoning_effort"] == "none"
    assert set(messages["output_config"]) == {"effort", "format"}
    assert list(generate["generationConfig"]["thinkingConfig"].values()) == ["LOW"]
    assert again == generate


async def test_param_that_google_lacks_is_named_before_any_call(judge_for, server):
    with pytest.raises(SetupError, match="reasoning_effort"):
        await judge_for("gemini", params={"reasoning_effort": "none"}).ask(PAIR, GRADED)
    answer = await judge_for("gemini", params={"audio_timestamp": True}).ask(PAIR, GRADED)
    assert answer.remedy is Remedy.PAUSE_JUDGE
    assert "audio_timestamp" in answer.detail
    assert not server.calls


@pytest.mark.parametrize(
    ("provider", "settings", "store"),
    [
        ("openai", {"model": "gpt-6-luna"}, False),
        ("openai", {"model": "gpt-6-luna", "params": {"store": True}}, True),
        ("openai", {"model": "gpt-oss-20b"}, None),
        ("azure", {"model": "gpt-6-luna"}, None),
        ("gemini", {}, False),
        ("gemini", {"params": {"store": True}}, True),
        ("vertex", {}, None),
    ],
)
async def test_providers_that_may_log_are_asked_not_to(
    provider, settings, store, judge_for, server
):
    assert (await judge_for(provider, **settings).ask(PAIR, GRADED)).grade == 2
    assert server.calls[0].body.get("store") is store


@pytest.mark.parametrize(
    ("base_url", "model", "asked"),
    [
        (None, "ft:mine", True),
        ("https://eu.api.openai.com/v1", "ft:mine", True),
        ("https://notapi.openai.com/v1", "ft:mine", False),
        ("https://openrouter.ai/api/v1", "gpt-6-luna", False),
    ],
)
def test_any_model_at_openais_addresses_is_asked_not_to_log(base_url, model, asked):
    config = JudgeConfig(provider="openai", model=model, base_url=base_url)
    assert openai.reaches_openai(config) is asked


@pytest.mark.parametrize("provider", ["openai", "gemini"])
@pytest.mark.parametrize(
    "rejection",
    [
        Reply.error(400, [{"error": {"message": 'Unknown name "store": Cannot find field.'}}]),
        Reply.error(400, {"error": {"message": "Unrecognized request argument supplied: store"}}),
        Reply.error(422, {"detail": [{"loc": ["body", "store"], "msg": "Not permitted"}]}),
    ],
)
async def test_server_that_rejects_store_is_not_sent_it_again(
    provider, rejection, judge_for, server
):
    server.respond = lambda call: rejection if "store" in call.body else Reply.grade(1)
    judge = judge_for(provider, model="gpt-6-luna")
    answers = [await judge.ask(PAIR, GRADED) for _ in range(2)]
    assert [(answer.grade, answer.usage.calls) for answer in answers] == [(1, 2), (1, 1)]


@pytest.mark.parametrize("echo", ["Dogs are not allowed in the store", '{"store": false} unknown'])
async def test_error_that_echoes_the_request_does_not_turn_logging_on(echo, judge_for, server):
    server.respond = in_turn(Reply.error(400, {"error": {"message": echo}}), Reply.grade(1))
    judge = judge_for(model="gpt-6-luna")
    for _ in range(2):
        await judge.ask(PAIR, GRADED)
    assert [call.body.get("store") for call in server.calls] == [False, False]


async def test_server_without_schemas_works_with_the_setting_that_its_failure_names(
    judge_for, server
):
    unavailable = {"error": {"message": "This response_format type is unavailable now"}}
    server.respond = lambda call: (
        Reply.grade(1)
        if call.body["response_format"] == {"type": "json_object"}
        else Reply.error(400, unavailable)
    )
    assert 'response_format = "json_object"' in (await judge_for().ask(PAIR, GRADED)).detail
    assert (await judge_for(response_format="json_object").ask(PAIR, GRADED)).grade == 1


def test_openrouter_is_told_not_to_shorten_a_prompt():
    config = JudgeConfig(provider="openai", model="m", base_url="https://openrouter.ai/api/v1")
    plugins = openai.fixed_fields(config, {})["plugins"]
    assert plugins == [{"id": "context-compression", "enabled": False}]


@pytest.mark.parametrize(
    ("key", "header"), [(KEY, {"x-api-key": KEY}), ("eyJ.a.b", {"authorization": "Bearer eyJ.a.b"})]
)
def test_foundry_gets_a_key_as_x_api_key_and_a_token_as_bearer(key, header):
    url = "https://my-resource.services.ai.azure.com/anthropic"
    config = JudgeConfig(provider="anthropic", model="m", base_url=url)
    assert anthropic.key_header(config, key) == header


async def test_output_cap_takes_the_name_that_the_server_wants(judge_for, server):
    old_name = {"code": "unsupported_parameter", "message": "'max_tokens' is not supported"}
    server.respond = lambda call: (
        Reply.error(400, {"error": old_name}) if "max_tokens" in call.body else Reply.grade(1)
    )
    judge = judge_for("openai", max_output_tokens=50)
    assert [(await judge.ask(PAIR, GRADED)).usage.calls for _ in range(2)] == [2, 1]
    assert (await judge_for("azure", max_output_tokens=50).ask(PAIR, GRADED)).usage.calls == 1
    assert [call.body.get("max_completion_tokens") for call in server.calls] == [None, 50, 50, 50]


@pytest.mark.parametrize(
    ("provider", "settings", "path", "header"),
    [
        ("openai", {}, "/chat/completions", "authorization"),
        ("anthropic", {}, "/v1/messages", "authorization"),
        ("anthropic", {"api_key_header": "x-api-key"}, "/v1/messages", "x-api-key"),
        ("azure", {}, "/openai/v1/chat/completions", "api-key"),
        (
            "azure",
            {"deployment": "d", "api_version": "2024-10-21"},
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
            "api-key",
        ),
        ("gemini", {}, "/v1/models/m:generateContent", "x-goog-api-key"),
        (
            "gemini",
            {"api_version": "v1alpha"},
            "/v1alpha/models/m:generateContent",
            "x-goog-api-key",
        ),
        (
            "gemini",
            {"model": "gemini-flash-latest"},
            "/v1beta/models/gemini-flash-latest:generateContent",
            "x-goog-api-key",
        ),
        ("vertex", {}, "/v1/publishers/google/models/m:generateContent", "x-goog-api-key"),
        (
            "vertex",
            {"project": "p"},
            "/v1/projects/p/locations/global/publishers/google/models/m:generateContent",
            "x-goog-api-key",
        ),
    ],
)
async def test_environment_neither_redirects_a_judge_nor_adds_to_its_key(
    provider, settings, path, header, judge_for, server, ambient
):
    await judge_for(provider, **settings).ask(PAIR, GRADED)
    (call,) = server.calls
    assert call.path == path
    assert [name.lower() for name, value in call.headers.items() if KEY in value] == [header]
    assert "ambient" not in str(list(call.headers.items()))
    assert ("authorization" in call.headers) == (header == "authorization")


@pytest.mark.parametrize("provider", ["openai", "gemini", "vertex", "anthropic"])
async def test_base_url_without_api_key_env_gets_no_key(provider, judge_for, server, ambient):
    project = {"project": "p"} if provider == "vertex" else {}
    assert (await judge_for(provider, api_key_env=None, **project).ask(PAIR, GRADED)).grade == 2
    assert "authorization" not in server.calls[0].headers
    assert "ambient" not in str(list(server.calls[0].headers.items()))


@pytest.fixture
def ambient(monkeypatch, server):
    names = """OPENAI_API_KEY OPENAI_ADMIN_KEY OPENAI_ORG_ID OPENAI_PROJECT_ID OPENAI_API_VERSION
        AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN
        ANTHROPIC_PROFILE GOOGLE_API_KEY GEMINI_API_KEY GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION
        GOOGLE_GENAI_API_VERSION"""
    for name in names.split():
        monkeypatch.setenv(name, "ambient")
    for sdk in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI", "GOOGLE_VERTEX"):
        monkeypatch.setenv(f"{sdk}_BASE_URL", f"{server.url}/ambient")
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "X-Extra: ambient\nAuthorization: ambient")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    monkeypatch.setenv("GOOGLE_GENAI_USE_ENTERPRISE", "true")
    monkeypatch.setenv("GOOGLE_GENAI_CLIENT_MODE", "replay")


@every_sdk
async def test_proxy_variables_apply(provider, judge_for, server, monkeypatch):
    with Provider(in_turn(Reply.grade(3))) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for exempt, grade in [("example.invalid", 3), ("127.0.0.1", 2)]:
            monkeypatch.setenv("no_proxy", exempt)
            assert (await judge_for(provider).ask(PAIR, GRADED)).grade == grade


@pytest.mark.parametrize(
    ("exempt", "grade"), [("", 3), ("a.invalid, *", 2), ("*.0.0.1", 2), ("http://127.0.0.1", 2)]
)
async def test_other_spellings_of_the_proxy_variables_apply(
    exempt, grade, judge_for, server, monkeypatch
):
    for name in ("http_proxy", "HTTP_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Provider(in_turn(Reply.grade(3))) as proxy:
        monkeypatch.setenv("all_proxy", proxy.url.removeprefix("http://"))
        monkeypatch.setenv("no_proxy", exempt)
        assert (await judge_for().ask(PAIR, GRADED)).grade == grade


@every_sdk
async def test_compressed_reply_is_read(provider, judge_for, server):
    server.compresses = True
    assert (await judge_for(provider).ask(PAIR, GRADED)).grade == 2
    assert "gzip" in server.calls[0].headers["accept-encoding"]


@every_sdk
async def test_redirect_is_not_followed(provider, judge_for, server):
    with Provider() as other:
        server.respond = lambda call: Reply.error(307, "", {"Location": other.url + call.path})
        answer = await judge_for(provider).ask(PAIR, GRADED)
    assert (answer.error, answer.remedy, other.calls) == ("not_found", Remedy.PAUSE_JUDGE, [])


@every_sdk
@pytest.mark.parametrize("value", [None, " ", "two\nlines"])
async def test_missing_or_garbled_key_names_its_variable(provider, value, server, monkeypatch):
    monkeypatch.delenv("TEAM_KEY", raising=False)
    if value:
        monkeypatch.setenv("TEAM_KEY", value)
    config = JudgeConfig(provider=provider, model="m", base_url=server.url, api_key_env="TEAM_KEY")
    with pytest.raises(SetupError, match="TEAM_KEY"):
        await open_judge(config)


class DummyLogin(Credentials):
    revoked = False

    def refresh(self, request):
        if self.revoked:
            raise RefreshError("invalid_grant")
        self.token = "dummy-token"


async def test_vertex_signs_in_with_google_credentials_and_pauses_without(server, ambient):
    config = JudgeConfig(provider="vertex", model="m", project="p", location="europe-west4")
    login = DummyLogin()
    options = vertex.client_options(config, None) | {"credentials": login}
    judge = HostedJudge(config, GenerateContent(config, server.url, **options), None)
    assert (await judge.ask([PAIR], GRADED))[0].grade == 2
    login.token, login.revoked = None, True
    assert (await judge.ask([PAIR], GRADED))[0].error == "bad_key"
    await judge.aclose()
    (call,) = server.calls
    assert call.headers["authorization"] == "Bearer dummy-token"
    assert call.path.startswith("/v1/projects/p/locations/europe-west4/")


@pytest.mark.parametrize(
    ("location", "host"),
    [(None, "aiplatform"), ("eu", "aiplatform.eu.rep"), ("us-east5", "us-east5-aiplatform")],
)
def test_vertex_address_follows_its_location(location, host):
    config = JudgeConfig(provider="vertex", model="m", project="p", location=location)
    assert vertex.address(config) == f"https://{host}.googleapis.com"


ANSWER, DECOY = '{"grade": 1}', '{"grade": 3}'
THOUGHTFUL_REPLIES = {
    "openai": {
        "choices": [{"finish_reason": "stop", "message": {"content": ANSWER, "reasoning": DECOY}}],
        "usage": {
            "prompt_tokens": 900,
            "completion_tokens": 70,
            "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 200},
            "completion_tokens_details": {"reasoning_tokens": 60},
        },
    },
    "anthropic": {
        "stop_reason": "end_turn",
        "content": [{"type": "thinking", "thinking": DECOY}, {"type": "text", "text": ANSWER}],
        "usage": {
            "input_tokens": 100,
            "cache_read_input_tokens": 600,
            "cache_creation_input_tokens": 200,
            "output_tokens": 70,
        },
    },
    "gemini": {
        "candidates": [
            {
                "finishReason": "STOP",
                "content": {"parts": [{"text": DECOY, "thought": True}, {"text": ANSWER}]},
            }
        ],
        "usageMetadata": {
            "promptTokenCount": 900,
            "cachedContentTokenCount": 600,
            "candidatesTokenCount": 10,
            "thoughtsTokenCount": 60,
        },
    },
}


@every_sdk
async def test_thinking_and_caching_are_billed_but_not_read(provider, judge_for, server):
    server.respond = in_turn(Reply.error(200, THOUGHTFUL_REPLIES[provider]))
    prices = {**PRICES, "cached_input": 0.1, "cache_write": 1.25}
    answer = await judge_for(provider, prices=prices).ask(PAIR, GRADED)
    uncached = 300 if provider == "gemini" else 100 + 200 * 1.25
    cost = (uncached + 600 * 0.1 + 70 * 10) / 1e6
    assert answer == Grade(1, "m", Usage(1, 900, 70, pytest.approx(cost)))


async def test_reply_without_usage_has_an_unknown_cost(judge_for, server):
    server.respond = in_turn(Reply.error(200, {"choices": [{"message": {"content": ANSWER}}]}))
    answer = await judge_for(prices=PRICES).ask(PAIR, GRADED)
    assert answer == Grade(1, "m", Usage(1, cost_usd=None))


def billed(**usage):
    choices = [{"message": {"content": ANSWER}}]
    return Reply.error(200, {"choices": choices, "usage": {"prompt_tokens": 100, **usage}})


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 2005, "completion_tokens_details": {"reasoning_tokens": 2000}},
        {"completion_tokens": 5, "completion_tokens_details": {"reasoning_tokens": 2000}},
        {"completion_tokens": 5, "total_tokens": 2105},
        {
            "completion_tokens": 5,
            "completion_tokens_details": {"reasoning_tokens": 2000},
            "total_tokens": 2105,
        },
    ],
)
async def test_reasoning_counts_once_within_or_beside_the_completion(usage, judge_for, server):
    server.respond = in_turn(billed(**usage))
    assert (await judge_for().ask(PAIR, GRADED)).usage.output_tokens == 2005


async def test_charge_that_the_reply_states_is_the_cost(judge_for, server):
    upstream = {"cost_details": {"upstream_inference_cost": 0.5}}
    priced, unpriced = judge_for(prices=PRICES), judge_for()
    for judge, usage, cost in [
        (unpriced, {"cost": 0.25}, 0.25),
        (priced, {"cost": 0}, 0),
        (priced, {"cost": 0.25, "is_byok": False, **upstream}, 0.25),
        (priced, {"cost": 0.25, "is_byok": True, **upstream}, 0.75),
        (unpriced, {"cost": 0.25, "is_byok": True}, None),
        *[(priced, {"cost": odd}, CALL_COST) for odd in (-1, "1", True, {}, float("nan"))],
    ]:
        server.respond = in_turn(billed(completion_tokens=5, **usage))
        assert (await judge.ask(PAIR, GRADED)).usage.cost_usd == pytest.approx(cost), usage


@every_sdk
async def test_odd_text_goes_out_valid_and_comes_back_storable(provider, judge_for, server):
    server.respond = in_turn(Reply.grade(1, "a\0b\ud83d" + "x" * 5000, model="m\0" + "y" * 500))
    pair = Pair("{query} %s", 'ไทย \0 \ud83d "\\ {0}')
    answer = await judge_for(provider, explain=True).ask(pair, GRADED)
    assert server.calls[0].passage == 'ไทย \ufffd \ufffd "\\ {0}'
    assert answer.reason == "a\ufffdb\ufffd" + "x" * 996
    assert answer.model == "m\ufffd" + "y" * 198


async def test_one_judge_keeps_its_rubrics_apart(judge_for, server):
    judge = judge_for()
    same_words = Rubric("graded", GRADED.instructions, {0: "no", 5: "yes"}, 5)
    rubrics = [GRADED, BINARY, same_words, GRADED]
    for rubric in rubrics:
        await judge.ask(Pair("q", "p"), rubric)
    for rubric, call in zip(rubrics, server.calls, strict=True):
        assert f'"enum": {list(rubric.scale)}' in json.dumps(call.body)
