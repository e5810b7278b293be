"""The commands that try the judges out."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast, get_args

import typer

from semrecall.cli import options as o
from semrecall.cli.inputs import QrelsFile, RunFiles
from semrecall.cli.options import only_with, option
from semrecall.cli.output import Exit, say, show
from semrecall.cli.service import Service, say_no_server_is_used
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    from semrecall.client.judge_check import Pairs


def judges(
    invoked: typer.Context, config: o.ConfigFile, judge: o.Judges, as_json: o.AsJson
) -> None:
    """Test your judges' settings and keys, with one call each.

    A judge is a model that grades how relevant a passage is to a query. This exits with 1 if any
    judge fails. To see how good a judge's grades are, use `semrecall judges check`.

    \b
    Examples:
      semrecall judges
      semrecall judges --judge openai/gpt-6-luna
    """
    if invoked.invoked_subcommand:
        if config or judge or as_json:
            raise InvalidInputError("put the options after `semrecall judges check`")
        return
    import asyncio

    from semrecall.config import load_config
    from semrecall.core.wording import visible
    from semrecall.services.judge_check.one_call import check_judges
    from semrecall.settings import Settings

    configured = load_config(Settings.load(config=config).config, judge)
    if judge or not configured.has_own_judges:
        configured = replace(configured, judges={n: configured.judge(n) for n in configured.panel})
    say_no_server_is_used("tests this machine's judges")
    say(f"Asking {', '.join(configured.judges)}")
    checkups = asyncio.run(check_judges(configured))
    if as_json:
        typer.echo(json.dumps({"items": [asdict(checkup) for checkup in checkups]}))
    for checkup in [] if as_json else checkups:
        cost = "price unknown" if checkup.cost_usd is None else f"${checkup.cost_usd:.6f}"
        ok = f"ok      {checkup.name}: {checkup.answered_by}, {checkup.seconds:.1f} s, {cost}"
        failed = f"FAILED  {checkup.name}: {checkup.error}. {checkup.detail}"
        typer.echo(visible(ok if checkup.ok else failed))
    if not all(checkup.ok for checkup in checkups):
        raise typer.Exit(Exit.TROUBLE)


@dataclass
class _HumanLabels(QrelsFile):
    qrels: Annotated[
        o.File,
        option(
            "FILE",
            "The people's labels, if FILE has no grades. Give the texts with --queries and "
            "--corpus, or --beir.",
            "--qrels",
            "--labels",
        ),
    ]
    relevant_from: Annotated[
        float | None,
        option(
            "GRADE",
            "The lowest of the people's grades that counts as relevant. Not needed if they are 0 "
            "and 1, or on the first rubric's scale.",
        ),
    ]

    def __post_init__(self) -> None:
        """Without --qrels, the options for labels apply to FILE's own grades."""


@dataclass
class _Where(Service):
    judge: Annotated[
        o.Texts,
        option(
            "JUDGE",
            "A judge to try: a name from semrecall.toml, or PROVIDER/MODEL. Repeat it for more.  "
            "[default: the dataset's panel, or else the configured one]",
        ),
    ] = None


def check(
    *,
    file: Annotated[
        o.File,
        typer.Argument(
            metavar="FILE",
            help="A CSV, JSON Lines or Parquet file with the columns query, passage and grade. "
            "Or candidates or a run, whose labels are in --qrels.",
        ),
    ],
    dataset: o.OrDataset,
    rubric: Annotated[
        o.Texts,
        option(
            "NAME",
            "A rubric to try each judge with. Repeat it for more.  [default: the dataset's, or "
            "graded]",
        ),
    ],
    probe: Annotated[
        o.Texts,
        option(
            "NAME",
            "An extra test, which costs more calls. consistency: does the judge repeat its "
            "grade? packing: do its verdicts change with ten passages a call? planted: can text "
            "planted in a passage raise its grade? Repeat it for more.",
        ),
    ],
    sample: Annotated[
        int | None,
        option(
            "N",
            "How many pairs to try, up to 10000.  [default: all labelled pairs of a file; 200 of "
            "a run or a dataset, the labelled ones first]",
            min=1,
            max=10_000,
        ),
    ],
    max_cost_usd: Annotated[
        float | None,
        option(
            "DOLLARS",
            "Stop before it costs more than this many dollars. Run it again to go on.  [default: "
            "5]",
            min=0,
        ),
    ],
    max_calls: o.MaxCalls,
    dry_run: o.DryRun,
    files: RunFiles,
    labels: _HumanLabels,
    service: _Where,
    as_json: o.AsJson,
) -> None:
    """Compare judges and rubrics with human labels.

    Do this before you pay a judge for a whole dataset. For each judge and rubric it shows kappa,
    precision and recall against the people's labels, the price, the best threshold, and the pairs
    that it got wrong. Use pairs from 20 queries or more.

    \b
    Examples:
      semrecall judges check pairs.csv --judge openai/gpt-6-luna --rubric graded --rubric binary
      semrecall judges check --qrels human.qrels --beir data --relevant-from 2
      semrecall judges check --dataset faq --probe consistency --probe packing --probe planted
    """
    from semrecall.client.judge_check import CheckOptions
    from semrecall.schemas.judge_check import Probe

    if dataset and labels.qrels:
        raise InvalidInputError(
            "--dataset uses the dataset's own human labels; import these into it first, or give "
            "--qrels with --beir in place of --dataset"
        )
    o.one_of(FILE=file or labels.qrels, dataset=dataset)
    for name in set(probe or ()) - set(get_args(Probe)):
        raise InvalidInputError(f"--probe {name}: choose from {', '.join(get_args(Probe))}")
    only_with(not dataset, "FILE", beir=files.beir, queries=files.queries, corpus=files.corpus)
    pairs = None if dataset else _read(file, files, labels)
    has_labels, needed = pairs and pairs.qrels is not None, "--qrels, or a FILE with grades"
    only_with(has_labels, needed, source=labels.source, relevant_from=labels.relevant_from)
    labels.reading.only_with(has_labels, needed)
    options = CheckOptions(
        dataset=dataset,
        rubrics=rubric,
        probes=cast("list[Probe] | None", probe),
        relevant_from=labels.relevant_from,
        sample=sample,
        max_cost_usd=max_cost_usd,
        max_calls=max_calls,
    )
    with service.client() as client:
        if not dry_run:
            show(client.check_judges(pairs, **options), as_json)
            return
        estimate = client.estimate_check(pairs, **options)
    if as_json:
        typer.echo(json.dumps(asdict(estimate)))
    elif estimate.refusal:
        say(f"A real run would be refused, as {estimate.refusal}.")


def _read(file: Path | None, files: RunFiles, labels: QrelsFile) -> "Pairs":
    from semrecall.client.judge_check import Pairs, with_texts_of
    from semrecall.formats import graded_pairs

    if file and file.suffix == ".qrels" and not labels.qrels:
        file, labels = None, replace(labels, qrels=file)
    qrels = labels.read(files) if labels.qrels else None
    if file is None:
        assert qrels is not None
        return with_texts_of(qrels, files.queries, files.corpus, files.text_columns)
    alone = not (labels.qrels or files.queries or files.corpus)
    if alone and (table := graded_pairs.graded_table(file, files.columns(file))):
        reading = labels.reading
        names = o.pairs("--grade", reading.grade, int) or None
        texts, graded = graded_pairs.from_table(
            table, reading.grades, names, reading.skip_off_scale
        )
        return Pairs(texts, graded.source(labels.source), all_labelled=True)
    return Pairs(files.candidates([file], None), qrels)
