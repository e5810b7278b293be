import json
import subprocess
import sys
from dataclasses import replace

import pytest

from semrecall.core.data.rubric import BINARY, GRADED
from semrecall.judges.config import JudgeConfig
from semrecall.judges.fingerprint import entrypoint, fingerprint, identity
from semrecall.judges.local_catalog import MODELS

URL = "http://127.0.0.1:8000/v1"
AZURE = {"provider": "azure", "base_url": "https://r.openai.azure.com", "api_key_env": "K"}


def config(**settings):
    return JudgeConfig(**{"provider": "openai", "model": "gpt-6-luna", **settings})


def test_released_keys_never_change():
    """If this fails, users would buy all their labels again. Mend the code, not these values."""
    plain = config()
    full = config(
        **AZURE, deployment="d", params={"seed": 1, "user": "é"}, explain=True, revision=2
    )
    assert entrypoint(plain) == "769b517300dca510a7e0186699e27a139eef7364f4892b7158ea0e0206521994"
    assert (
        fingerprint(plain, GRADED)
        == "8a2248c63c809fe2f19319fd8f35356bfb38c9c43d18f063626f4ef852127a33"
    )
    assert (
        fingerprint(full, BINARY)
        == "10b12da779eb00aea3a68a6e1c5b1f045f63eca2424980038eeba60756fe0429"
    )
    assert (
        fingerprint(config(cache_id="gpu-box"), GRADED)
        == "845eb3ffd7e9cc4c92d047d621ce225f80dbf6fa35b16720c9ddd01f6a543e09"
    )


@pytest.mark.parametrize(
    "change",
    [
        {"provider": "anthropic"},
        {"model": "gpt-6.1-terra"},
        {"base_url": URL},
        {"cache_id": "a"},
        {"params": {"seed": 1}},
        {"explain": True},
        {"response_format": "json_object"},
        {"revision": 1},
        {"max_passage_chars": 100},
    ],
)
def test_what_can_change_an_answer_changes_the_keys(change):
    assert entrypoint(config(**change)) != entrypoint(config())
    assert fingerprint(config(**change), GRADED) != fingerprint(config(), GRADED)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({}, {"api_key_env": "K", "concurrency": 9, "requests_per_minute": 5, "timeout": 1}),
        ({}, {"tokens_per_minute": 5, "max_output_tokens": 9, "prices": {"input": 1, "output": 1}}),
        ({}, {"response_format": "json_schema"}),
        ({"provider": "gemini"}, {"provider": "gemini", "api_version": "v1beta"}),
        ({"provider": "anthropic"}, {"provider": "anthropic", "api_key_header": "x-api-key"}),
        ({}, {"base_url": "https://API.openai.com:443/v1/"}),
        ({"base_url": URL}, {"base_url": "http://localhost:8000/v1//"}),
        ({"base_url": URL, "cache_id": "a"}, {"base_url": "http://moved/v1", "cache_id": "a"}),
        ({"params": {"temperature": 0, "seed": 1}}, {"params": {"seed": 1, "temperature": 0.0}}),
        (
            AZURE,
            AZURE | {"base_url": AZURE["base_url"] + "/openai/v1/", "deployment": "gpt-6-luna"},
        ),
        (
            {"provider": "gemini", "model": "g", "params": {"top_k": 1}},
            {"provider": "gemini", "model": "models/g", "params": {"topK": 1}},
        ),
    ],
)
def test_keys_ignore_limits_prices_and_spelling(one, other):
    assert entrypoint(config(**one)) == entrypoint(config(**other))


def test_rubric_counts_by_what_the_judge_reads():
    key = fingerprint(config(), GRADED)
    reordered = dict(reversed(GRADED.grades.items()))
    assert (
        fingerprint(config(), replace(GRADED, name="x", relevant_from=1, grades=reordered)) == key
    )
    assert fingerprint(config(), replace(GRADED, instructions="Grade it.")) != key
    assert fingerprint(config(), replace(GRADED, grades=GRADED.grades | {0: "no"})) != key


def test_local_judge_is_keyed_by_its_weights_and_not_by_the_rubric():
    local = config(provider="local", model="google/flan-t5-base")
    assert fingerprint(local, GRADED) == fingerprint(local, BINARY)
    assert json.loads(json.dumps(identity(local)))["local"] == MODELS[local.model].identity()


def test_keys_and_prices_load_no_sdk():
    script = """
import sys
from semrecall.core.data.rubric import GRADED
from semrecall.judges import config, fingerprint, prices, registry
judge = config.JudgeConfig(provider="openai", model="gpt-6-luna")
assert fingerprint.fingerprint(judge, GRADED) and prices.worst_case_usd(judge, GRADED, 1, 1)
assert not {"openai", "anthropic", "google.genai", "ctranslate2"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("provider", "address"),
    [
        ("openai", "https://api.openai.com/v1"),
        ("gemini", "https://generativelanguage.googleapis.com/v1"),
        ("anthropic", "https://api.anthropic.com/v1"),
    ],
)
def test_spelling_out_the_providers_own_address_buys_nothing_again(provider, address):
    usual, spelt = (JudgeConfig(provider=provider, model="m", base_url=u) for u in (None, address))
    assert entrypoint(spelt) == entrypoint(usual)
