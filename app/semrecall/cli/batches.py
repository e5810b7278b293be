"""The commands that start, follow, resume and cancel a batch."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semrecall.cli import options as o
from semrecall.cli.inputs import RunFiles, names_stored_run
from semrecall.cli.options import flag, only_with, option
from semrecall.cli.output import show
from semrecall.cli.service import Service, ServiceWithJudges

if TYPE_CHECKING:
    from semrecall.client.upload import BatchOptions

_IDS = typer.Argument(
    metavar="ID",
    help="A batch's id, or at least its first four characters. If a large input was split into "
    "several batches, the id of one stands for all.",
)
NoWait = Annotated[
    bool, flag("--no-wait", "Exit at once, and let the server go on judging. Needs a server.")
]


def judge(
    *,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE",
            help="A file of queries with their candidates' texts. Or one or more runs, with the "
            "texts in --queries and --corpus.",
        ),
    ],
    dataset: Annotated[
        o.Text,
        option(
            "NAME",
            "The dataset to store them in. A query that it already has gets the new candidates.  "
            "[default: a new dataset]",
        ),
    ],
    depth: Annotated[
        int | None,
        option("N", "Take only the top N candidates of each list.  [default: all]", min=1),
    ],
    pool: Annotated[
        bool,
        flag(
            "--pool",
            "Add to each query's candidates instead of replacing them, as happens with several "
            "runs. Such a dataset, a pool, has measures such as nDCG but no recalls.",
        ),
    ],
    replace: Annotated[
        bool, flag("--replace", "Remove the dataset's queries that this input lacks.")
    ],
    skip_dangling: Annotated[
        bool,
        flag(
            "--skip-dangling",
            "Skip ids that have no text in --queries or --corpus, instead of stopping with an "
            "error.",
        ),
    ],
    rubric: o.Rubric,
    field: Annotated[
        o.Texts,
        option(
            "NAME",
            "Show the judges this field of each candidate, such as brand, before its text. "
            "Repeat it for more.",
        ),
    ],
    on_demand: Annotated[
        bool,
        flag(
            "--on-demand",
            "Store the candidates and buy nothing now. Later, `semrecall metrics "
            "--judge-missing` buys only the labels that a run needs.",
        ),
    ],
    no_judges: Annotated[
        bool,
        flag(
            "--no-judges",
            "Store the candidates without any judge, to import your own labels later.",
        ),
    ],
    ids_only: Annotated[
        bool, flag("--ids-only", "Like --no-judges, for a run whose texts you do not have.")
    ],
    dry_run: o.DryRun,
    caps: o.Caps,
    no_wait: NoWait,
    files: RunFiles,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Have the judges label candidates, and store them in a dataset.

    A candidate is a passage that a search returned for a query. To get recalls from the dataset,
    the candidates must be the top k of an exact search.

    This starts a batch, which buys each label that is not in the cache. It prints the estimated
    cost and starts without asking, so try --dry-run first.

    \b
    Examples:
      semrecall judge candidates.jsonl --dataset faq --dry-run
      semrecall judge exact.run --beir scifact --dataset sf --score-kind similarity
      semrecall judge bm25.run dense.run --depth 10 --dataset pool \\
          --queries topics.tsv --corpus passages.tsv --max-cost-usd 5
    """
    only_with(not (no_judges or ids_only), "a batch that has judges", judge=service.judge)
    candidates: object
    if dataset and (names := [path for path in map(str, paths) if names_stored_run(path)]):
        candidates = names[0]  # for the client to refuse
    elif ids_only:
        candidates = files.bare_candidates(paths, depth)
    else:
        candidates = files.candidates(paths, depth, field or (), skip_dangling)
    settings: BatchOptions = {
        "dataset": dataset,
        "judges": [] if no_judges or ids_only else None,
        "rubric": rubric,
        "score_kind": None if pool or len(paths) > 1 else files.kind,
        "judged_fields": field or None,
        "pool": pool or None,
        "replace": replace or None,
        "strategy": "on_demand" if on_demand else None,
        "max_cost_usd": caps.max_cost_usd,
        "max_calls": caps.max_calls,
        "depth": depth if len(paths) == 1 else None,
    }
    with service.client(no_wait) as client:
        if dry_run:
            show(client.estimate(candidates, **settings), as_json)
            return
        batch = client.judge(candidates, wait=not no_wait, **settings)
    show(batch, as_json)
    service.finish(batch, printed=not as_json)


def batches(
    *,
    ids: Annotated[o.Texts, _IDS],
    dataset: Annotated[o.Text, option("NAME", "List only this dataset's batches.")],
    wait: Annotated[
        bool, flag("--wait", "Show the progress of batch ID on a server until it ends or pauses.")
    ],
    service: Service,
    as_json: o.AsJson,
) -> None:
    """List the batches, or show one.

    A batch is one request for labels. The list has the latest first. One batch is shown with its
    progress, its cost, and why it is paused.

    \b
    Examples:
      semrecall batches --dataset faq
      semrecall batches BATCH_ID --wait --url http://127.0.0.1:8000
    """
    only_with(ids, "a batch's id", wait=wait)
    only_with(not ids, "the list, so not with a batch's id", dataset=dataset)
    with service.client() as client:
        if not ids:
            show(client.batches(dataset), as_json)
            return
        show(batch := client.batch(ids, wait=wait), as_json)
    if wait:
        service.finish(batch, printed=not as_json)


def resume(
    *,
    ids: Annotated[list[str], _IDS],
    max_cost_usd: Annotated[
        float | None,
        option(
            "DOLLARS",
            "A new cap on the batch's cost, which includes what it has spent so far.  [default: "
            "its present cap]",
            min=0,
        ),
    ],
    max_calls: Annotated[
        int | None,
        option(
            "N",
            "A new cap on its calls to judges of unknown price.  [default: its present cap]",
            min=0,
        ),
    ],
    accept_model: o.AcceptModel,
    no_wait: NoWait,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Continue a paused batch, and retry its failed labels.

    It buys only what is missing. docs/troubleshooting.md says what to do for each cause of a pause.

    \b
    Example:
      semrecall resume BATCH_ID --max-cost-usd 80
    """
    with service.client(no_wait) as client:
        batch = client.resume(
            ids,
            accept_model=accept_model,
            wait=not no_wait,
            max_cost_usd=max_cost_usd,
            max_calls=max_calls,
        )
    show(batch, as_json)
    service.finish(batch, printed=not as_json)


def cancel(ids: Annotated[list[str], _IDS], service: Service, as_json: o.AsJson) -> None:
    """Stop a batch for good.

    The labels that it has bought stay in the cache.

    \b
    Example:
      semrecall cancel BATCH_ID
    """
    with service.client() as client:
        show(client.cancel(ids), as_json)
