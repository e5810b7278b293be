from pathlib import Path
from typing import Annotated

import typer

from semrecall.cli import options as o
from semrecall.cli.output import say
from semrecall.cli.service import Service
from semrecall.cli.values import tolerance_of


@o.reporting_errors()
def report(
    dataset: o.Dataset,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="`-` for standard output.", show_default="NAME.html"),
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="NAME", help="A stored run; by default the last.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="A stored run to compare it with.")
    ] = None,
    cost: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the runs' costs to plot.")
    ] = None,
    k: o.K = None,
    tolerance: o.Tolerance = "0.01",
    group_by: o.GroupBy = None,
    url: o.Url = None,
    data_dir: o.DataDir = None,
) -> None:
    """Write a dataset's recalls and agreement as one HTML file that needs no server.

    It quotes some of the queries and the disputed passages.

    \b
    Example:
      semrecall report --dataset faq --run ivf-8 --baseline ivf-32 -o faq.html
    """
    from semrecall.formats.io.files import write

    with Service(url, data_dir).client() as client:
        html = client.report(
            dataset,
            run,
            baseline=baseline,
            cost=cost,
            k=k,
            tolerance=tolerance_of(tolerance),
            group_by=group_by,
        )
    if output == Path("-"):
        typer.echo(html.encode())
    else:
        write(path := output or Path(f"{dataset}.html"), html.encode())
        say(f"Wrote {path}.")
