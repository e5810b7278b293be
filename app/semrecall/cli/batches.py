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

_IDS = typer.Argument(help="A batch's id, or its first characters. One part stands for all.")
NoWait = Annotated[bool, flag("--no-wait", "Leave the batch to the server and exit.")]


def judge(
    *,
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Candidates with texts, or runs."),
    ],
    dataset: Annotated[o.Text, option("NAME", "Store them in this dataset, not in a new one.")],
    depth: Annotated[int | None, option("N", "Take only the top N of each list.", min=1)],
    pool: Annotated[bool, flag("--pool", "Add to each query's candidates, as several runs do.")],
    replace: Annotated[bool, flag("--replace", "Drop the dataset's other queries.")],
    skip_dangling: Annotated[bool, flag("--skip-dangling", "Leave out ids that have no text.")],
    rubric: o.Rubric,
    field: Annotated[o.Texts, option("NAME", "Show the judges this field of each candidate.")],
    on_demand: Annotated[
        bool, flag("--on-demand", "Buy nothing until `semrecall metrics --judge-missing` needs it.")
    ],
    no_judges: Annotated[bool, flag("--no-judges", "Only store them, and set no panel.")],
    ids_only: Annotated[bool, flag("--ids-only", "Store a run without texts, and set no panel.")],
    dry_run: o.DryRun,
    caps: o.Caps,
    no_wait: NoWait,
    files: RunFiles,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Store candidates in a dataset and buy the labels that it lacks.

    It names the panel and the estimate, and starts without asking.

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
    wait: Annotated[bool, flag("--wait", "Follow the batch on a server until it ends.")],
    service: Service,
    as_json: o.AsJson,
) -> None:
    """List batches, the latest first, or show one.

    \b
    Examples:
      semrecall batches --dataset faq
      semrecall batches BATCH_ID --wait --url http://127.0.0.1:8000
    """
    only_with(ids, "a batch's id", wait=wait)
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
    caps: o.Caps,
    accept_model: o.AcceptModel,
    no_wait: NoWait,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Go on with a batch's paused and failed pairs.

    The batch keeps its caps unless you give new ones, which also cover what it has spent so far.

    \b
    Example:
      semrecall resume BATCH_ID --max-cost-usd 80
    """
    with service.client(no_wait) as client:
        batch = client.resume(ids, accept_model=accept_model, wait=not no_wait, **vars(caps))
    show(batch, as_json)
    service.finish(batch, printed=not as_json)


def cancel(ids: Annotated[list[str], _IDS], service: Service, as_json: o.AsJson) -> None:
    """Stop a batch for good. What it bought stays in the cache.

    \b
    Example:
      semrecall cancel BATCH_ID
    """
    with service.client() as client:
        show(client.cancel(ids), as_json)
