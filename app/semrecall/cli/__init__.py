"""The `semrecall` command. Each command imports what it needs only when it runs."""

from typing import Annotated

import typer

from semrecall.cli import (
    batches,
    comparing,
    datasets,
    demo,
    indexes,
    judges,
    labels,
    queries,
    runs,
    server,
    stored_runs,
)
from semrecall.cli.commands import Command, Group, with_groups
from semrecall.cli.output import EXIT_CODES
from semrecall.cli.runtime import prepare_process

app = typer.Typer(
    cls=Group,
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


for command in (
    demo.demo,
    indexes.truth,
    batches.judge,
    runs.metrics,
    comparing.compare,
    comparing.evaluate,
    stored_runs.pick,
    stored_runs.history,
    indexes.tune,
    labels.agreement,
    datasets.report,
    labels.import_,
    labels.export,
    batches.batches,
    batches.resume,
    batches.cancel,
    datasets.datasets,
    datasets.change,
    datasets.delete,
    server.serve,
    server.worker,
    server.backup,
    server.restore,
    server.wipe,
):
    app.command(command.__name__.removesuffix("_"), cls=Command)(with_groups(command))

_judges = typer.Typer(name="judges", cls=Group, rich_markup_mode=None)
_judges.callback(invoke_without_command=True)(with_groups(judges.judges))
_judges.command(cls=Command)(with_groups(judges.check))
app.add_typer(_judges)

_queries = typer.Typer(
    name="queries",
    cls=Group,
    help="Make a file of test queries, from a search log or with an LLM.\n\n\b\nExamples:\n  "
    "semrecall queries sample searches.csv --output queries.jsonl\n  semrecall queries generate "
    "corpus.jsonl --judge openai/gpt-6-luna --output queries.jsonl",
    rich_markup_mode=None,
    no_args_is_help=True,
)
_queries.command(cls=Command)(with_groups(queries.sample))
_queries.command(cls=Command)(with_groups(queries.generate))
app.add_typer(_queries)
