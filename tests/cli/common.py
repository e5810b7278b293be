import re

from typer.main import get_command

from semrecall.cli import app

_TOP = dict(get_command(app).commands)
COMMANDS = _TOP | {
    f"{group} {name}": command
    for group in ("judges", "queries")
    for name, command in _TOP[group].commands.items()
}
_SPELT_OUT = r"(?<=`)semrecall (judges check|queries \w+|\w+)([^`]*)|(?<=: )\s*semrecall (\w+)(.*)"


def options_of(*commands):
    return {
        name for command in commands for option in COMMANDS[command].params for name in option.opts
    }


def unknown_options(text, commands):
    """Those that the commands lack. A command that the text spells out answers for its own."""
    parts = [(re.sub(_SPELT_OUT, "", text), commands)]
    parts += [(b + d, [a + c]) for a, b, c, d in re.findall(_SPELT_OUT, text)]
    return [
        option
        for words, takers in parts
        for option in set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", words)) - options_of(*takers)
        if option != "--help"
    ]
