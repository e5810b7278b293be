import re
import tomllib
from pathlib import Path

import pytest
from pydantic import ValidationError

from semrecall.judges.config import JudgeConfig
from semrecall.judges.provider_catalog import PROVIDERS

LOCAL = {"provider": "local", "model": "google/flan-t5-base"}
MANUAL = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()


def config(**settings):
    return JudgeConfig(**{"provider": "openai", "model": "m", **settings})


@pytest.mark.parametrize(
    "key", ["requests_per_minute", "tokens_per_minute", "timeout", "concurrency"]
)
@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), True])
def test_limit_must_be_positive_and_finite(key, value):
    with pytest.raises(ValidationError, match=key):
        config(**{key: value})


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"temperature": 0}, "temperature"),
        ({"model": ""}, "model"),
        ({"pack": 101}, "less than or equal to 100"),
        ({"base_url": "localhost:8000"}, "must be a URL"),
        ({"base_url": "http://host:port"}, "malformed"),
        ({"prices": {"input": 1}}, "output"),
        ({"params": {"max_tokens": 5}}, "max_output_tokens"),
        ({"params": {"candidateCount": 2}}, "one answer"),
        ({"params": {"stream": True}}, "stream"),
        ({"params": {"output_config": {"format": {}}}}, "format"),
        ({"params": {"temperature": float("nan")}}, "nan|finite"),
        ({"params": {"stop": "\0"}}, "NUL"),
        ({"deployment": "d"}, "only for provider azure"),
        ({"api_version": "v1beta"}, "only for provider azure or gemini or vertex"),
        ({"provider": "gemini", "api_version": "../v1"}, "api_version"),
        ({"provider": "gemini", "response_format": "json_object"}, "only for provider openai"),
        ({"params": {"response_format": {"type": "json_object"}}}, 'response_format = "json_o'),
        ({"provider": "azure"}, "needs base_url"),
        ({"provider": "vertex"}, "needs `project`"),
        ({"provider": "vertex", "api_key_env": "K", "location": "eu"}, "needs `project`"),
        ({"provider": "local"}, "neither a folder nor a model on Hugging Face"),
        ({"provider": "local", "model": "owner/name"}, "needs a cutoff"),
        ({"provider": "local", "model": "/", "cutoff": 0}, "folder needs config.json"),
        ({**LOCAL, "cutoff": float("nan")}, "finite"),
        ({**LOCAL, "relevant_from": 2}, "takes a cutoff in place of"),
        ({"cutoff": 0.5}, "takes relevant_from in place of"),
        ({**LOCAL, "explain": True}, "`explain` does not apply"),
    ],
)
def test_mistake_is_named(settings, complaint):
    with pytest.raises(ValidationError, match=complaint):
        config(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "https://me:s3cret@host/v1"},
        {"base_url": "https://host/v1?key=s3cret"},
        {"api_key": "s3cret"},
        {"api_key_env": "sk-s3cret"},
        {"api_key_env": "AIzaSys3cret" + "x" * 27},
        {"params": {"api_key": "s3cret"}},
    ],
)
def test_misplaced_secret_is_refused_and_not_repeated(settings):
    with pytest.raises(ValidationError) as caught:
        config(**settings)
    assert "s3cret" not in str(caught.value)


def test_usual_key_is_used_only_without_a_base_url():
    assert config().key_variable == "OPENAI_API_KEY"
    assert config(base_url="http://127.0.0.1:8000/v1").key_variable is None


def test_manuals_examples_are_valid():
    assert {example.provider for example in examples().values()} == set(PROVIDERS)


@pytest.mark.parametrize("name", ["luna", "haiku", "azure", "vllm", "ollama"])
def test_manuals_example_turns_thinking_off_as_the_cost_table_assumes(name):
    example = examples()[name]
    assert config(params=example.params).max_output_tokens == 64


def test_manuals_openrouter_example_denies_data_collection():
    assert examples()["openrouter"].params["provider"]["data_collection"] == "deny"


def examples():
    tables = tomllib.loads("\n".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)))
    return {name: JudgeConfig(**table) for name, table in tables["judges"].items()}
