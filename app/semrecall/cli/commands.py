"""What holds for every command: groups of options, no option twice, and errors in plain text."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import wraps
from types import NoneType
from typing import Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from semrecall.cli.output import Exit, say
from semrecall.core.errors import STOPPED, InvalidInputError, NotFoundError, SemrecallError

# Typer's "[x>=1]". The help says a limit in words where it is not obvious.
_RANGE = re.compile(r"  \[[\d<=]*x[<>]=\d+\]|; [\d<=]*x[<>]=\d+")
_HYPHEN = "\N{NON-BREAKING HYPHEN}"


def with_groups(function: Callable[..., None]) -> Callable[..., None]:
    """Makes a parameter that is a dataclass stand for its fields, each of them an option.

    Groups that have a field of the same name share that option. Unless it says otherwise, a flag
    is off, and what may be None is None.
    """

    @wraps(function)
    def command(**values: Any) -> None:
        try:
            _call(function, values)
        except SemrecallError as error:
            say(*f"semrecall: {error}".split("\n"))
            if error.code == STOPPED:
                raise typer.Exit(Exit.STOPPED) from None
            bad_input = isinstance(error, InvalidInputError | NotFoundError)
            raise typer.Exit(Exit.BAD_INPUT if bad_input else Exit.TROUBLE) from None

    options, headings = {}, {}
    for option, heading in _options(function, "Options"):
        if option.name not in options:
            options[option.name] = option.replace(kind=option.KEYWORD_ONLY)
            headings[option.name] = heading
    vars(command).update(__signature__=inspect.Signature([*options.values()]), headings=headings)
    command.__annotations__ = {name: option.annotation for name, option in options.items()}
    return command


def _options(taker: Any, heading: str) -> Iterator[tuple[inspect.Parameter, str]]:
    for parameter in inspect.signature(taker).parameters.values():
        if is_dataclass(group := parameter.annotation):
            yield from _options(group, getattr(group, "heading", heading))
            continue
        kind, *_ = get_args(parameter.annotation) or [parameter.annotation]
        if parameter.default is parameter.empty and (kind is bool or NoneType in get_args(kind)):
            parameter = parameter.replace(default=False if kind is bool else None)
        yield parameter, heading


def _call(taker: Any, values: dict[str, Any]) -> Any:
    arguments = {
        name: _call(it.annotation, values) if is_dataclass(it.annotation) else values[name]
        for name, it in inspect.signature(taker).parameters.items()
    }
    return taker(**arguments)


def _refuse_slips(command: TyperCommand | TyperGroup, context: Any, args: list[str]) -> None:
    """The parser would keep only the last of two values, and an empty one would pass for none."""
    values, _, given = command.make_parser(context).parse_args(list(args))
    for option, times in Counter(given).items():
        if times > 1 and not option.multiple:
            context.fail(f"{option.opts[0]} is given {times} times, but it can be given only once.")
        if (
            option.param_type_name == "option"
            and values.get(option.name) == ""
            and option.name != "url"
        ):
            context.fail(f"{option.opts[0]} is empty; is its variable set?")


def _unbroken(text: str) -> str:
    """Keeps a line from ending in the middle of --max-cost-usd."""
    return text.replace("-", _HYPHEN)


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_slips(self, ctx, args)
        return super().parse_args(ctx, args)

    def get_help(self, ctx: Any) -> str:
        return super().get_help(ctx).replace(_HYPHEN, "-")

    def format_help_text(self, ctx: Any, formatter: Any) -> None:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(_unbroken(self.help or ""))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for option in self.get_params(ctx):
            if not (row := option.get_help_record(ctx)):
                continue
            name, text = row[0], _unbroken(_RANGE.sub("", row[1]))
            heading = getattr(option, "rich_help_panel", None)
            heading = heading or vars(self.callback)["headings"].get(option.name, "Options")
            if option.param_type_name == "argument":
                heading, name = "Arguments", str(option.metavar)
            sections.setdefault(heading, []).append((name, text))
        for heading in filter(sections.get, sections):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _refuse_slips(self, ctx, args)
        return super().parse_args(ctx, args)
