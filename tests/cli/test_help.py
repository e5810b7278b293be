"""The help explains every command and option, and its examples can be typed as they stand."""

import re
import shlex

import pytest

from tests.cli.common import COMMANDS, unknown_options


def examples(text):
    lines = text.partition("Example")[2].replace("\\\n", " ")
    return [shlex.split(line) for line in re.findall(r"^ +semrecall (.*)", lines, re.MULTILINE)]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_that_parse(name, offline_folder):
    (offline_folder / "labels.zip").touch()
    found = examples(COMMANDS[name].help)
    assert found
    for words in found:
        length = 2 if " ".join(words[:2]) in COMMANDS else 1
        called = " ".join(words[:length])
        assert called.startswith(name)
        COMMANDS[called].make_context(called, words[length:])


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_explained(name):
    assert [it.name for it in COMMANDS[name].params if not (it.help or it.hidden)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_help_names_only_whole_options_that_exist(cli, name):
    text = cli(f"{name} --help").stdout
    assert text.isascii()
    assert unknown_options(text, COMMANDS) == []
