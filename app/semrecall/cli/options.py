"""Options that several commands take, and checks of what was given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer

from semrecall.core.errors import InvalidInputError

_T = TypeVar("_T")


def option(metavar: str, help: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, **more)


def flag(name: str, help: str) -> Any:
    """Named, so that Typer adds no --no-NAME."""
    return typer.Option(name, help=help)


GATES = "Gates, which set the exit code"

Text = str | None
Texts = list[str] | None
File = Path | None

ConfigFile = Annotated[
    File,
    option(
        "FILE",
        "The file that defines your judges and rubrics.  [default: SEMRECALL_CONFIG, or "
        "./semrecall.toml]",
    ),
]
DataDir = Annotated[
    File,
    option(
        "FOLDER",
        "The data folder, which holds the embedded database.  [default: SEMRECALL_DATA_DIR, or "
        "on Linux ~/.local/share/semrecall]",
    ),
]
Judges = Annotated[
    Texts,
    option(
        "JUDGE",
        "A judge's name from semrecall.toml, or PROVIDER/MODEL. Repeat it for a panel.  "
        "[default: the dataset's panel, or else `panel` in semrecall.toml, or else every judge "
        "there, or else a small local one]",
    ),
]
AsJson = Annotated[bool, flag("--json", "Print JSON, and nothing else, on standard output.")]
OrDataset = Annotated[Text, option("NAME", "Use this stored dataset instead of files.")]
Revision = Annotated[
    int | None,
    option(
        "N",
        "Use this revision of the dataset. Each change to its candidates makes a revision.  "
        "[default: the latest]",
        min=1,
    ),
]
DryRun = Annotated[bool, flag("--dry-run", "Print the estimated calls and cost, and buy nothing.")]
AcceptModel = Annotated[
    bool,
    flag(
        "--accept-model",
        "Accept a judge's answers although they come from another model than its earlier ones.",
    ),
]
Rubric = Annotated[
    Text,
    option(
        "NAME",
        "How the judges grade: graded (0 to 3), binary, esci (for products), or a rubric from "
        "semrecall.toml.  [default: the dataset's, or graded]",
    ),
]
Kind = Annotated[
    Text,
    option(
        "KIND",
        "What the scores mean: similarity (cosine or dot product), l2, squared_l2, "
        "cosine_distance, negative_inner_product, inner_product_distance, or a kind of "
        "Elasticsearch or OpenSearch (see docs/metrics.md). Tolerant Recall needs it.  [default: "
        "what the file or dataset states]",
    ),
]
Source = Annotated[
    Text,
    option("NAME", "Use only the labels of this source: a judge, a person or an imported file."),
]
RelevantFrom = Annotated[
    float | None,
    option(
        "GRADE",
        "The lowest grade that counts as relevant. Give it if the labels have grades above 1 and "
        "do not state it themselves. Without it, measures such as AP count from 1.",
    ),
]
K = Annotated[
    int | None,
    option(
        "N",
        "Score the recalls on the top N. Needed if the run's lists and the truth's differ in "
        "length.  [default: that length]",
        min=1,
    ),
]
Tolerance = Annotated[
    str,
    option(
        "X",
        "For Tolerant Recall: how much worse a hit may score than the neighbor that it replaces. "
        "0.01 is 1%, and auto takes it from the gaps between the truth's scores.",
    ),
]
GroupBy = Annotated[
    Text, option("TAG", "Also show the figures for each value of this query tag, such as topic.")
]
MinShare = Annotated[
    float,
    option(
        "SHARE",
        "Let Semantic Recall decide only if at least this share of the queries, from 0 to 1, has "
        "a semantic neighbor.",
        min=0,
        max=1,
    ),
]


MaxCalls = Annotated[
    int | None,
    option(
        "N",
        "The most calls to make to models whose price is unknown. If you set --max-cost-usd for "
        "such a judge, set this too.  [default: 100000]",
        min=0,
    ),
]


@dataclass
class Caps:
    heading = "Caps on spending"
    max_cost_usd: Annotated[
        float | None,
        option(
            "DOLLARS", "Pause before it costs more than this many dollars.  [default: 50]", min=0
        ),
    ]
    max_calls: MaxCalls


def only_with(condition: object, needed: str, **given: object) -> None:
    """An option that was ignored would make a figure mean something else than its reader thinks."""
    for name, value in given.items():
        if not condition and value is not None and value is not False and value != []:
            raise InvalidInputError(f"--{name.replace('_', '-')} goes only with {needed}")


def one_of(**given: object) -> None:
    if sum(bool(value) for value in given.values()) != 1:
        names = (name if name.isupper() else f"--{name}" for name in given)
        raise InvalidInputError(f"give either {' or '.join(names)}")


def pairs(name: str, given: Sequence[str] | None, convert: Callable[[str], _T]) -> dict[str, _T]:
    """The values of an option that takes NAME=VALUE."""
    found = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if key in found:
            raise InvalidInputError(f"{name} {pair}: {key!r} already has a value")
        try:
            if not (key and equals):
                raise ValueError
            found[key] = convert(value)
        except ValueError:
            wanted = "NUMBER" if convert in (int, float) else "VALUE"
            raise InvalidInputError(f"{name} {pair}: write it as NAME={wanted}") from None
    return found


def tolerance_of(given: str) -> float | Literal["auto"]:
    try:
        return "auto" if given == "auto" else float(given)
    except ValueError:
        raise InvalidInputError(
            f"--tolerance {given}: give a fraction like 0.01, or auto"
        ) from None
