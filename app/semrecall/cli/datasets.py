"""The commands that list, change, delete and report on datasets."""

from pathlib import Path
from typing import Annotated

import typer

from semrecall.cli import options as o
from semrecall.cli.inputs import WeightsFile, score_kind_of
from semrecall.cli.options import flag, option
from semrecall.cli.output import say, show
from semrecall.cli.service import Service, ServiceWithJudges

Name = Annotated[str, typer.Argument(metavar="NAME", help="The dataset.")]


def datasets(
    name: Annotated[
        o.Text,
        typer.Argument(
            metavar="NAME",
            help="Show this dataset, with its judges, thresholds and imported labels.",
        ),
    ],
    runs: Annotated[bool, flag("--runs", "List the runs stored in dataset NAME.")],
    deleted: Annotated[
        bool,
        flag(
            "--deleted",
            "List the deleted datasets, which `semrecall delete --undo` can bring back.",
        ),
    ],
    service: Service,
    as_json: o.AsJson,
) -> None:
    """List the datasets, or show one.

    A dataset holds queries, their candidates and labels, and the runs that you store in it.

    \b
    Examples:
      semrecall datasets
      semrecall datasets faq --runs
    """
    o.only_with(name, "a dataset's name", runs=runs)
    o.only_with(name is None, "the list, so not with a dataset's name", deleted=deleted)
    with service.client() as client:
        if name is None:
            show(client.datasets(deleted=deleted), as_json)
        else:
            show(client.runs(name) if runs else client.dataset(name), as_json)


def change(
    name: Name,
    panel: Annotated[
        o.Texts,
        option(
            "NAME",
            "A member of the new panel: a judge, or a source of imported model labels. Repeat it "
            "for each.",
        ),
    ],
    rubric: o.Rubric,
    score_kind: o.Kind,
    consensus: Annotated[
        o.Text,
        option(
            "METHOD",
            "How the panel's grades become one verdict. majority: a vote, as in a new dataset. "
            "weighted: learns which judges to trust, from 20 or more candidates that 3 judges "
            "labelled. calibrated: learns from 50 or more human labels.",
        ),
    ],
    update_thresholds: Annotated[
        bool,
        flag(
            "--update-thresholds",
            "Take each judge's threshold from semrecall.toml as it is now. Until then, a dataset "
            "keeps the thresholds that its judges joined with.",
        ),
    ],
    weighting: WeightsFile,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Change a dataset's panel, rubric, consensus or weights.

    The panel is the set of judges whose grades count. What you leave out stays as it is, and
    --no-weights removes the weights. This buys no labels and deletes none.

    \b
    Examples:
      semrecall change faq --panel luna --panel flash
      semrecall change faq --update-thresholds
    """
    weights = weighting.read()
    with service.client() as client:
        if weights is not None:
            client.set_weights(name, weights)
            say(
                "The dataset's queries are now weighted."
                if weights
                else "The dataset's queries now all count equally."
            )
        summary = client.change_dataset(
            name,
            panel=[*(panel or ()), *(client.judges or ())] or None,
            rubric=rubric,
            score_kind=score_kind_of(score_kind),
            consensus=consensus,
            update_thresholds=update_thresholds,
        )
    show(summary, as_json)


def delete(
    name: Name,
    purge: Annotated[
        bool,
        flag(
            "--purge",
            "Remove every dataset of this name for good, with the texts and paid labels that "
            "nothing else uses.",
        ),
    ],
    undo: Annotated[
        bool, flag("--undo", "Bring back the dataset that was last deleted under this name.")
    ],
    run: Annotated[o.Text, option("NAME", "Delete only this stored run, with all its versions.")],
    source: Annotated[
        o.Text, option("NAME", "Delete only the labels that were imported under this name.")
    ],
    service: Service,
    as_json: o.AsJson,
) -> None:
    """Delete a dataset, one of its stored runs, or some imported labels.

    Deleting a dataset cancels its batches and frees its name. You can undo that, unless you give
    --purge. --run and --source cannot be undone.

    \b
    Examples:
      semrecall delete faq
      semrecall delete faq --undo
      semrecall delete faq --purge
    """
    if purge or undo or run is not None or source is not None:
        o.one_of(purge=purge, undo=undo, run=run, source=source)
    with service.client() as client:
        if run:
            show(client.delete_run(name, run), as_json)
        elif source:
            show(client.delete_source(name, source), as_json)
        elif purge:
            show(client.purge_dataset(name), as_json)
        elif undo:
            show(client.restore_dataset(name), as_json)
        else:
            show(client.delete_dataset(name), as_json)
            say("--undo brings it back, and --purge removes it for good.")


def report(
    *,
    dataset: Annotated[str, option("NAME", "The dataset.")],
    output: Annotated[
        o.File,
        option(
            "FILE",
            "The file to write, or - for standard output.  [default: the dataset's name and .html]",
            "--output",
            "-o",
        ),
    ],
    run: Annotated[
        o.Text, option("NAME", "The stored run to report on.  [default: the last one stored]")
    ],
    baseline: Annotated[
        o.Text, option("NAME", "The stored run to compare the others with.  [default: the first]")
    ],
    target: Annotated[
        float | None,
        option(
            "FRACTION",
            "Show the cheapest run whose mean reaches this.  [default: 0.95; for a measure such "
            "as nDCG@10, the most that a run reaches]",
        ),
    ] = None,
    measure: Annotated[
        o.Text,
        option(
            "NAME",
            "The measure to pick and compare runs by.  [default: semantic_recall, or nDCG@10 if "
            "the dataset has no truth]",
        ),
    ],
    cost: Annotated[
        o.Text,
        option(
            "NAME",
            "Which stored cost to minimise, such as latency_ms.  [default: the one that most "
            "runs have]",
        ),
    ],
    k: o.K,
    tolerance: o.Tolerance = "0.01",
    group_by: o.GroupBy,
    service: Service,
) -> None:
    """Write a report on a dataset as one HTML file.

    The file opens without a server. It quotes some of your queries and passages, so check it before
    you share it.

    \b
    Example:
      semrecall report --dataset faq --run ivf-8 --baseline ivf-32 -o faq.html
    """
    from semrecall.formats.io.files import write

    x = o.tolerance_of(tolerance)
    with service.client() as client:
        html = client.report(
            dataset,
            run,
            baseline=baseline,
            target=target,
            measure=measure,
            cost=cost,
            k=k,
            tolerance=x,
            group_by=group_by,
        )
    if output == Path("-"):
        typer.echo(html.encode())
    else:
        write(path := output or Path(f"{dataset}.html"), html.encode())
        say(f"Wrote {path}.")
