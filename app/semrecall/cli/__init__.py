"""The `semrecall` command. Each command imports what it needs only when it runs."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Annotated, Any

import typer

from semrecall.cli.commands import Command, Group, with_groups
from semrecall.cli.output import EXIT_CODES
from semrecall.cli.runtime import prepare_process

_HOMES = {
    "demo": "demo",
    "truth": "indexes",
    "judge": "batches",
    "metrics": "runs",
    "compare": "comparing",
    "evaluate": "comparing",
    "pick": "stored_runs",
    "history": "stored_runs",
    "tune": "indexes",
    "agreement": "labels",
    "report": "datasets",
    "import": "labels",
    "export": "labels",
    "batches": "batches",
    "resume": "batches",
    "cancel": "batches",
    "datasets": "datasets",
    "change": "datasets",
    "delete": "datasets",
    "serve": "server",
    "worker": "server",
    "backup": "server",
    "restore": "server",
    "wipe": "server",
    "judges": "judges",
    "queries": "queries",
}
"""The file of each command, in the order of --help."""


@cache
def _build(name: str) -> Any:
    home = vars(import_module(f"{__name__}.{_HOMES[name]}"))
    one = typer.Typer(name=name, rich_markup_mode=None, add_completion=False)
    if name == "judges":
        one.callback(cls=Group, invoke_without_command=True)(with_groups(home["judges"]))
        one.command(cls=Command)(with_groups(home["check"]))
    elif name == "queries":
        one.callback(cls=Group, no_args_is_help=True)(home["queries"])
        one.command(cls=Command)(with_groups(home["sample"]))
        one.command(cls=Command)(with_groups(home["generate"]))
    else:
        one.command(name, cls=Command)(with_groups(home.get(f"{name}_") or home[name]))
    return typer.main.get_command(one)


class _Commands(Mapping[str, Any]):
    """Builds only the one that is run. All would take a tenth of a small command's time."""

    def __getitem__(self, name: str) -> Any:
        return _build(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


class _Top(Group):
    def __init__(self, **options: Any) -> None:
        options["commands"] = _Commands()
        super().__init__(**options)


app = typer.Typer(
    cls=_Top,
    help="Find out which of your search systems is better, and which is the cheapest that is "
    "good enough. LLM judges label the results.\n\nNew here? Run `semrecall demo`, then read "
    "docs/tutorial.md. Each command has examples in its own --help, and docs/glossary.md "
    "explains the terms.",
    epilog=EXIT_CODES,
    rich_markup_mode=None,  # drawing it with rich would double the time that --help takes
    context_settings={"max_content_width": 100},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they can show local variables, keys among them
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"semrecall {version('semrecall')}")
        raise typer.Exit


@app.callback()
def _start(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    prepare_process()
