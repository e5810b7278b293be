"""The command that shows the whole product on a sample."""

import shlex
import shutil
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from semrecall.cli.options import DataDir, File, Texts, option
from semrecall.cli.output import Exit, say

if TYPE_CHECKING:
    from semrecall.core.recall.estimates import Estimate
    from semrecall.demo.run import DemoResult

SaveSample = Annotated[
    File, option("FOLDER", "Only write the sample's corpus and queries to this folder.")
]


def demo(
    config: Annotated[
        File, option("FILE", "Use the judges of this semrecall.toml, which may cost money.")
    ],
    judge: Annotated[
        Texts,
        option(
            "JUDGE",
            "Use this judge: a name from --config, or PROVIDER/MODEL. Repeat it for a panel.  "
            "[default: two small local judges]",
        ),
    ],
    data_dir: DataDir,
    save_sample: SaveSample,
) -> None:
    """Try semrecall on a small sample, without an API key.

    It searches a sample handbook with a real index, has two local judges label the results, and
    shows the three recalls. The first time, it downloads 670 MB of models.

    \b
    Examples:
      semrecall demo
      semrecall demo --save-sample handbook
    """
    from semrecall.cli.process import judging, run
    from semrecall.config import load_config, parse_config
    from semrecall.demo.run import DATASET, PANEL, run_demo
    from semrecall.demo.sample import K, search_sample, write_sample
    from semrecall.judges.local.judge import load
    from semrecall.services.context import Context
    from semrecall.settings import Settings

    if save_sample:
        say(f"Wrote {' and '.join(map(str, write_sample(save_sample)))}.")
        return
    settings = Settings.load(data_dir=data_dir)
    # Unless asked, it leaves ./semrecall.toml alone: a demo should not spend money.
    configured = load_config(config, judge) if config or judge else parse_config(f"panel = {PANEL}")
    typer.echo(f"Panel: {', '.join(configured.panel)}")
    for name in configured.panel:
        if configured.judge(name).provider == "local":
            load(configured.judge(name).local_model)
    searched = search_sample()
    typer.echo(
        f"Searched {len(searched.passages)} handbook passages for {len(searched.questions)} "
        f"questions, top {K}: exactly, and by {searched.index}."
    )

    async def work(context: Context) -> "DemoResult":
        async with judging(context, "Judging") as show:
            return await run_demo(context, searched, partial(show, ""))

    outcome = run(settings, configured, work, private=True)
    if not outcome.batch.ended:
        say(outcome.batch.reason or "Stopped. Run it again to go on from here.")
        raise typer.Exit(Exit.STOPPED if outcome.batch.at_rest else Exit.INTERRUPTED)
    _report(outcome)
    folder = f" --data-dir {shlex.quote(str(data_dir))}" if data_dir else ""
    # `make demo` leaves its environment inactive, so the command may not be on the PATH.
    program = (
        "semrecall" if shutil.which("semrecall") else f"{shlex.quote(sys.executable)} -m semrecall"
    )
    typer.echo(
        f"\nTo see the pages, run `{program} serve{folder}` and open "
        f"http://127.0.0.1:8000/datasets/{DATASET}"
    )
    if outcome.batch.labels.failed:
        raise typer.Exit(Exit.PARTIAL)


def _report(outcome: "DemoResult") -> None:
    labels, metrics = outcome.batch.labels, outcome.metrics
    typer.echo(f"Labels: {labels.judged} judged, {labels.cached} cached, {labels.failed} failed.\n")
    for pair in outcome.agreement.pairs:
        if pair.agreement is not None:
            kappa = "undefined" if pair.kappa is None else f"{pair.kappa:.2f}"
            typer.echo(
                f"Agreement of {pair.a} and {pair.b}: {pair.agreement:.1%} of {pair.n} pairs, "
                f"kappa {kappa}"
            )
    typer.echo()
    typer.echo(_line("Recall", metrics.recall))
    typer.echo(_line("Semantic Recall", metrics.semantic_recall))
    typer.echo(_line("Tolerant Recall", metrics.tolerant_recall))
    typer.echo(
        "\nRecall counts every missed neighbor; Semantic Recall counts only the relevant ones; "
        f"Tolerant Recall forgives a miss if a hit scores within {metrics.tolerance:.0%} of it."
    )


def _line(name: str, estimate: "Estimate") -> str:
    if estimate.mean is None:
        return f"{name:16} undefined: {estimate.reason}"
    interval = "  (95%: {:.3f} to {:.3f})".format(*estimate.ci95) if estimate.ci95 else ""
    return f"{name:16} {estimate.mean:.3f}{interval}"
