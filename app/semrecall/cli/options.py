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


Text = str | None
Texts = list[str] | None
File = Path | None

ConfigFile = Annotated[
    File, option("FILE", "Your judges and rubrics.", show_default="./semrecall.toml")
]
DataDir = Annotated[
    File, option("FOLDER", "Where the embedded database lives.", show_default="your data folder")
]
Judges = Annotated[
    Texts, option("JUDGE", "Use this configured judge, or PROVIDER/MODEL. Repeat it for a panel.")
]
AsJson = Annotated[bool, flag("--json", "Print JSON, and nothing else, on standard output.")]
OrDataset = Annotated[Text, option("NAME", "Use this dataset in place of files.")]
Revision = Annotated[
    int | None, option("N", "Use this revision of the dataset, not the latest.", min=1)
]
DryRun = Annotated[bool, flag("--dry-run", "Print the estimate and buy nothing.")]
AcceptModel = Annotated[
    bool, flag("--accept-model", "Take answers from another model than the judge's so far.")
]
Rubric = Annotated[Text, option("NAME", "How to grade: graded, binary, esci or your own rubric.")]
Kind = Annotated[
    Text, option("KIND", "What the scores are: similarity, l2, squared_l2, cosine_distance, ...")
]
Source = Annotated[Text, option("NAME", "Take only this rater's labels.")]
RelevantFrom = Annotated[float | None, option("GRADE", "The lowest grade that counts as relevant.")]
K = Annotated[
    int | None, option("N", "Score the top N. Needed if run and truth differ in depth.", min=1)
]
Tolerance = Annotated[
    str, option("X", "For Tolerant Recall: how much worse a hit may score, such as 0.01, or auto.")
]
GroupBy = Annotated[Text, option("TAG", "Also give the figures for each value of this query tag.")]
MinShare = Annotated[
    float,
    option(
        "SHARE",
        "Decide by Semantic Recall only if this share of the queries has a semantic neighbor.",
        min=0,
        max=1,
    ),
]


MaxCalls = Annotated[
    int | None, option("N", "Make no more calls than this to judges of unknown price.", min=0)
]


@dataclass
class Caps:
    max_cost_usd: Annotated[
        float | None,
        option("DOLLARS", "Pause before it costs more than this.  [default: 50]", min=0),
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
            raise InvalidInputError(f"{name} {pair}: it must be NAME={wanted}") from None
    return found


def tolerance_of(given: str) -> float | Literal["auto"]:
    try:
        return "auto" if given == "auto" else float(given)
    except ValueError:
        raise InvalidInputError(
            f"--tolerance {given}: give a fraction like 0.01, or auto"
        ) from None
