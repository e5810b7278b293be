"""Options and error reporting that commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from semrecall.cli.output import Exit, say
from semrecall.core.errors import InvalidInputError, NotFoundError, SemrecallError

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", help="Judges and rubrics.", show_default="./semrecall.toml"),
]
DataDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir", help="Where the embedded database lives.", show_default="your data folder"
    ),
]
Judges = Annotated[
    list[str] | None,
    typer.Option(
        "--judge",
        metavar="PROVIDER/MODEL",
        help="Use this judge, or a configured one by name, in place of the default panel.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Url = Annotated[
    str | None,
    typer.Option(
        "--url", help="A server. By default SEMRECALL_URL, or else the service runs in-process."
    ),
]
Dataset = Annotated[str, typer.Option("--dataset", metavar="NAME", help="The dataset.")]
Revision = Annotated[int | None, typer.Option(min=1, help="Of the dataset; by default the latest.")]
MaxCost = Annotated[
    float | None, typer.Option("--max-cost-usd", min=0, help="Pause at this cost; at first 50.")
]
MaxCalls = Annotated[
    int | None,
    typer.Option("--max-calls", min=0, help="The same in calls, for judges of unknown price."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the estimate and buy nothing.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Leave the batch to the server and exit.")]
AcceptModel = Annotated[
    bool, typer.Option("--accept-model", help="Mix in the answers of a rerouted model.")
]
Rubric = Annotated[
    str | None, typer.Option("--rubric", help="graded, binary, esci or one of your own.")
]
Kind = Annotated[
    str | None,
    typer.Option(
        "--score-kind",
        metavar="KIND",
        help="similarity, l2, squared_l2, cosine_distance, or an engine's scale.",
    ),
]
Queries = Annotated[Path | None, typer.Option("--queries", help="The queries' ids and texts.")]
Corpus = Annotated[Path | None, typer.Option("--corpus", help="The passages' ids and texts.")]
Beir = Annotated[Path | None, typer.Option("--beir", help="A BEIR folder, which holds both.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=NAME", help="Which column to read, as in grade=final."),
]
Run = Annotated[
    str, typer.Option("--run", metavar="FILE", help="The index's results, or a stored run's name.")
]
Truth = Annotated[Path | None, typer.Option("--truth", help="The exact search's results.")]
OrDataset = Annotated[
    str | None, typer.Option("--dataset", metavar="NAME", help="A dataset, in place of files.")
]
Qrels = Annotated[Path | None, typer.Option("--qrels", help="Relevance labels.")]
RelevantFrom = Annotated[
    int | None, typer.Option("--relevant-from", metavar="GRADE", help="The lowest relevant grade.")
]
Source = Annotated[
    str | None, typer.Option("--source", metavar="NAME", help="Take this rater's labels.")
]
Scale = Annotated[
    str | None, typer.Option("--scale", metavar="GRADES", help="Every grade, as 0-3 or 0,1,3.")
]
GradeNames = Annotated[
    list[str] | None, typer.Option("--grade", metavar="NAME=N", help="What a named grade is worth.")
]
SkipOffScale = Annotated[
    bool, typer.Option("--skip-off-scale", help="Leave out grades that are off the scale.")
]
K = Annotated[int | None, typer.Option("--k", min=1, help="By default the depth of both sides.")]
Tolerance = Annotated[str, typer.Option(metavar="X", help="For Tolerant Recall, or `auto`.")]
MinShare = Annotated[
    float,
    typer.Option(
        min=0,
        max=1,
        metavar="SHARE",
        help="Semantic Recall decides only if this share of the queries has a semantic neighbor.",
    ),
]
PerQuery = Annotated[bool, typer.Option("--per-query", help="Add each query's figures.")]
GroupBy = Annotated[str | None, typer.Option(metavar="TAG", help="Also by this tag of a dataset.")]


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Exit with a message and no traceback."""
    try:
        yield
    except SemrecallError as error:
        say(*f"semrecall: {error}".split("\n"))
        bad_input = isinstance(error, InvalidInputError | NotFoundError)
        raise typer.Exit(Exit.BAD_INPUT if bad_input else Exit.TROUBLE) from None


def only_with(condition: object, needed: str, **given: object) -> None:
    """An option that was ignored would make a figure mean something else than its reader thinks."""
    for name, value in given.items():
        if not condition and value is not None and value is not False and value != []:
            raise InvalidInputError(f"--{name.replace('_', '-')} goes only with {needed}")


def one_of(**given: object) -> None:
    if sum(bool(value) for value in given.values()) != 1:
        names = (name if name.isupper() else f"--{name}" for name in given)
        raise InvalidInputError(f"give either {' or '.join(names)}")
