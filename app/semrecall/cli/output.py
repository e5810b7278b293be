"""Results go to standard output, remarks to standard error, and outcomes into the exit code."""

import json
from enum import IntEnum
from typing import TYPE_CHECKING

import typer

from semrecall.core.advice import reword

if TYPE_CHECKING:
    from semrecall.core.compare.gates import Gate
    from semrecall.core.result import Result


class Exit(IntEnum):
    TROUBLE = 1
    BAD_INPUT = 2
    WORSE = 3
    UNDECIDED = 4
    PARTIAL = 5
    STOPPED = 6
    INTERRUPTED = 130


EXIT_CODES = """\b
Exit codes:
  0    Done, and any gate (--fail-under, --max-drop) passed
  1    An error, such as no server, a refused key or a conflict with what is stored
  2    Bad input: an option, a file, or a name that does not exist
  3    A gate failed
  4    A gate could not be decided, as when labels are missing
  5    A batch ended with failed labels
  6    A batch is paused, as at its cost cap, or cancelled
  130  Interrupted"""


def say(*lines: str) -> None:
    from semrecall.core.wording import visible

    for line in lines:
        typer.echo(visible(reword(line, "cli")), err=True)


def show(result: "Result", as_json: bool) -> None:
    typer.echo(json.dumps(result.to_dict()) if as_json else reword(repr(result), "cli"))


def pass_gate(gate: "Gate") -> None:
    say(f"{gate.outcome.upper()}: {gate.reason}")
    if not gate:
        raise typer.Exit(Exit.WORSE if gate.outcome == "worse" else Exit.UNDECIDED)
