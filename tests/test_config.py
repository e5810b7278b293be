import pytest

from semrecall.config import load_config, parse_config
from semrecall.core.errors import InvalidInputError

LUNA = '[judges.luna]\nprovider = "openai"\nmodel = "gpt-6-luna"\n'


def test_without_judges_the_panel_is_the_multilingual_one_and_the_others_have_names():
    assert parse_config("").panel == ["multilingual"]
    assert list(parse_config("").judges) == ["multilingual", "cross-encoder", "flan-t5"]
    assert parse_config(LUNA).panel == ["luna"]


def test_a_built_in_judge_can_be_named_beside_ones_own(tmp_path):
    (path := tmp_path / "semrecall.toml").write_text(LUNA)
    built_in = parse_config("").judge("multilingual")
    assert load_config(path, ["multilingual"]).judge("multilingual") == built_in
    both = parse_config('panel = ["luna", "multilingual"]\n' + LUNA)
    assert both.judges == {"multilingual": built_in, **parse_config(LUNA).judges}


def test_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "semrecall.toml"
    path.write_bytes(LUNA.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_config(path) == parse_config(LUNA)
    path.write_bytes(LUNA.encode("utf-16"))
    with pytest.raises(InvalidInputError, match="save it as UTF-8"):
        load_config(path)


def test_judge_option_takes_a_name_or_a_provider_and_model(tmp_path):
    (path := tmp_path / "semrecall.toml").write_text(LUNA)
    config = load_config(
        path, ["openai/gpt-6-luna", "luna", "local/google/flan-t5-base", "gemini/g"]
    )
    assert config.panel == ["luna", "flan-t5", "g"]
    with pytest.raises(InvalidInputError, match="judge opnai/m: provider"):
        load_config(path, ["opnai/m"])


def test_output_cap_shrinks_when_thinking_is_off():
    off = LUNA + 'params = { reasoning_effort = "none" }\n'
    caps = [
        parse_config(t).judge("luna").max_output_tokens
        for t in (LUNA, off, off + "max_output_tokens = 9")
    ]
    assert caps == [4096, 64, 9]


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ('panel = ["x"]\n' + LUNA, "no judge is named 'x'"),
        (LUNA + "requests_per_minute = nan", "judges.luna.requests_per_minute"),
        (LUNA + 'api_key = "sk-secret"', "judges.luna.api_key"),
        ("[judges.a]\nprovider = openai", "line 2"),
        ('[rubrics.r]\ninstructions = "x"', "lacks grades and relevant_from"),
        ('[rubrics.r]\nextends = "binary"\nrelevant_from = 2', "must be one of \\[1\\]"),
    ],
)
def test_bad_configuration_names_its_cause(toml, cause):
    with pytest.raises(InvalidInputError, match=cause) as caught:
        parse_config(toml)
    assert "sk-secret" not in str(caught.value)
