"""The commands that look at all of a dataset's stored runs."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from semrecall.cli import options as o
from semrecall.cli.inputs import WeightsFile
from semrecall.cli.options import option
from semrecall.cli.output import show
from semrecall.cli.service import Service


@dataclass
class Measuring:
    dataset: Annotated[str, option("NAME", "The dataset that holds the stored runs.")]
    measure: Annotated[
        o.Texts,
        option(
            "NAME",
            "A measure, such as semantic_recall or nDCG@10. Repeat it for more.  [default: the "
            "three recalls, or nDCG@10 if the dataset has no truth]",
        ),
    ]
    more: Annotated[o.Texts, typer.Argument(metavar="MEASURE", hidden=True)]
    k: Annotated[
        int | None, option("N", "Score the recalls on the top N hits of each query.", min=1)
    ]
    relevant_from: o.RelevantFrom
    source: o.Source
    revision: Annotated[
        int | None,
        option(
            "N",
            "Score every run against this revision of the dataset.  [default: the one that each "
            "run was stored with]",
            min=1,
        ),
    ]
    weighting: WeightsFile
    tolerance: o.Tolerance = "0.01"

    def keywords(self) -> dict[str, Any]:
        return {
            "measures": [*(self.measure or ()), *(self.more or ())] or None,
            "k": self.k,
            "tolerance": o.tolerance_of(self.tolerance),
            "relevant_from": self.relevant_from,
            "source": self.source,
            "revision": self.revision,
            "weights": self.weighting.read(),
        }


def pick(
    *,
    target: Annotated[float, option("FRACTION", "The mean that a run must reach, such as 0.95.")],
    cost: Annotated[
        o.Text,
        option(
            "NAME",
            "Which stored cost to minimise, such as latency_ms. A run without it is never "
            "picked.  [default: the one that most runs have]",
        ),
    ],
    measuring: Measuring,
    min_share: o.MinShare = 0.5,
    seed: Annotated[
        int, option("N", "The seed that splits the queries for the cross-validation.", min=0)
    ] = 0,
    service: Service,
    as_json: o.AsJson,
) -> None:
    """Find the cheapest stored run that meets a target.

    It looks at the latest version of each run that you stored with --save-as and --cost. A run
    meets the target if its mean is at least two standard errors above it. If none does, it shows
    the nearest. It buys no labels.

    \b
    Examples:
      semrecall pick --dataset faq --target 0.95 --cost latency_ms
      semrecall pick --dataset pool --target 0.7 --cost dollars --measure nDCG@10
    """
    keywords = measuring.keywords()
    with service.client() as client:
        found = client.pick(
            measuring.dataset, target, cost, min_share=min_share, seed=seed, **keywords
        )
    show(found, as_json)


def history(
    *,
    run: Annotated[o.Text, option("NAME", "Show only this stored run.  [default: all]")],
    last: Annotated[int, option("N", "Show the latest N versions of each run.", min=1)] = 30,
    measuring: Measuring,
    service: Service,
    as_json: o.AsJson,
) -> None:
    """Show how each version of the stored runs scores.

    Every version is scored with today's labels. It buys none.

    \b
    Example:
      semrecall history --dataset faq --run nightly --measure semantic_recall --measure nDCG@10
    """
    keywords = measuring.keywords()
    with service.client() as client:
        show(client.history(measuring.dataset, run, last=last, **keywords), as_json)
