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
  0 done          3 a gate found it worse      5 a batch ended with failed labels
  1 trouble       4 a gate is undecided        6 a batch is paused or cancelled
  2 bad input                                130 interrupted"""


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
