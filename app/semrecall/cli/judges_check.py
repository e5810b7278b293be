from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from semrecall.cli import options as o
from semrecall.cli.inputs import Files
from semrecall.cli.output import say, show

if TYPE_CHECKING:
    from semrecall.config import Config
    from semrecall.core.trial import Trial
    from semrecall.services.context import Context
    from semrecall.services.trial_sample import Sample


@o.reporting_errors()
def check(
    file: Annotated[Path | None, typer.Argument(help="Candidates, or a run.")] = None,
    dataset: o.OrDataset = None,
    qrels: Annotated[Path | None, typer.Option(help="Human labels for the file.")] = None,
    relevant_from: o.RelevantFrom = None,
    queries: o.Queries = None,
    corpus: o.Corpus = None,
    beir: o.Beir = None,
    sample: Annotated[int, typer.Option(min=1, max=10_000, help="How many pairs.")] = 200,
    rubric: o.Rubric = None,
    judge: o.Judges = None,
    max_cost_usd: Annotated[
        float | None, typer.Option(min=0, help="Stop before this many dollars. [default: 5]")
    ] = None,
    max_calls: o.MaxCalls = None,
    dry_run: o.DryRun = False,
    config: o.ConfigFile = None,
    data_dir: o.DataDir = None,
    as_json: o.AsJson = False,
) -> None:
    """Try the panel's judges on a sample of your pairs, before you pay for all of them.

    It reports kappa against human labels, consistency, the effect of packing and of planted words,
    and the price. It runs in this process, and reads a dataset from this process's database.

    \b
    Examples:
      semrecall judges check --dataset faq --judge openai/gpt-6-luna
      semrecall judges check exact.run --beir data --qrels human.qrels --relevant-from 2
    """
    from semrecall.cli.process import judging, run
    from semrecall.config import load_config
    from semrecall.schemas.batches import Caps
    from semrecall.services import trial, trial_sample
    from semrecall.settings import Settings

    o.one_of(FILE=file, dataset=dataset)
    o.only_with(file, "FILE", qrels=qrels, queries=queries, corpus=corpus, beir=beir)
    o.only_with(qrels, "--qrels", relevant_from=relevant_from)
    settings = Settings.load(config=config, data_dir=data_dir)
    configured = trial.with_variants(load_config(settings.config, judge))
    caps = Caps(max_cost_usd, max_calls, default_usd=5)
    files = Files(queries=queries, corpus=corpus, beir=beir)
    chosen = file and _read(files, file, qrels, relevant_from, sample, rubric, configured)

    async def work(context: "Context") -> "Trial | None":
        pairs = chosen or await trial_sample.from_dataset(
            context, dataset or "", sample, configured.rubric(rubric) if rubric else None
        )
        estimate = await trial.estimate_trial(context, pairs, caps)
        price = "an unknown price" if estimate.cost_usd is None else f"${estimate.cost_usd:.4f}"
        say(
            f"Panel: {', '.join(configured.panel)}. All passes over {len(pairs.humans)} pairs "
            f"take up to {estimate.calls} calls at {price}, without any thinking."
        )
        if dry_run:
            return None
        async with judging(context, "Checking") as show_pass:
            return await trial.run_trial(context, pairs, caps, show_pass)

    if result := run(settings, configured, work):
        show(result, as_json)


def _read(
    files: Files,
    file: Path,
    qrels: Path | None,
    relevant_from: int | None,
    size: int,
    rubric: str | None,
    config: "Config",
) -> "Sample":
    from pydantic import ValidationError

    from semrecall import formats
    from semrecall.api.problems import describe
    from semrecall.core.errors import InvalidInputError
    from semrecall.schemas.batches import BatchRequest
    from semrecall.services.planning import DEFAULT_RUBRIC
    from semrecall.services.trial_sample import from_batch

    body = files.candidates([file], None).as_json()
    try:
        request = BatchRequest.model_validate(body)
    except ValidationError as error:
        raise InvalidInputError(f"{file}: {describe(error.errors(), body)}") from None
    relevant = {}
    if qrels:
        source = files.qrels(qrels, None, False)
        least = formats.threshold(source, relevant_from)
        relevant = {
            q: {d: g >= least for d, g in docs.items()} for q, docs in source.qrels().items()
        }
    return from_batch(
        request, relevant, size, config.rubric(rubric or request.rubric or DEFAULT_RUBRIC)
    )
