"""The commands that make a file of queries."""

from pathlib import Path
from typing import Annotated

import typer

import semrecall
from semrecall.cli import options as o
from semrecall.cli.inputs import Files
from semrecall.cli.options import option
from semrecall.cli.output import Exit, say, show

Count = Annotated[int, option("N", "How many queries to write.", "--n", min=1)]
Output = Annotated[Path, option("FILE", "The JSON Lines file to write.", "--output", "-o")]
Seed = Annotated[
    int, option("N", "The seed of the random sample. Another seed draws another sample.", min=0)
]


def queries() -> None:
    """Make a file of test queries, from a search log or with an LLM.

    \b
    Examples:
      semrecall queries sample searches.csv --output queries.jsonl
      semrecall queries generate corpus.jsonl --judge openai/gpt-6-luna --output queries.jsonl
    """


def sample(
    log: Annotated[
        Path,
        typer.Argument(
            metavar="LOG",
            help="The search log: one search a line, or a table of queries and their counts. It "
            "may be gzipped. If the column of counts has an unusual name, add --column "
            "count=NAME.",
        ),
    ],
    *,
    n: Count = 300,
    output: Output,
    seed: Seed = 0,
    files: Files,
    as_json: o.AsJson,
) -> None:
    """Draw a sample of queries from a search log.

    Frequent queries are more likely to be drawn. Each gets a weight, which is the share of the
    traffic that it stands for; to use those, pass the file to other commands as --weights. Each
    also gets the tag frequency (head, torso or tail), for --group-by.

    \b
    Example:
      semrecall queries sample searches.csv --n 300 --output queries.jsonl
    """
    drawn = semrecall.sample_queries(log, n, output=output, seed=seed, columns=files.columns(log))
    show(drawn, as_json)
    say(f"Wrote {output}.")


def generate(
    corpus: Annotated[
        Path, typer.Argument(metavar="CORPUS", help="The passages, as a file or a BEIR folder.")
    ],
    *,
    n: Count = 200,
    output: Output,
    judge: Annotated[
        o.Text,
        option(
            "JUDGE",
            "The LLM that writes them: a judge's name from semrecall.toml, or PROVIDER/MODEL.  "
            "[default: the panel's judge, if it has only one]",
        ),
    ],
    like: Annotated[
        o.File,
        option(
            "FILE",
            "A file of real queries. The LLM sees up to ten of them, and follows their style.",
        ),
    ],
    seed: Seed = 0,
    caps: o.Caps,
    config: o.ConfigFile,
    data_dir: o.DataDir,
    files: Files,
    as_json: o.AsJson,
) -> None:
    """Have an LLM write queries for your corpus.

    It writes each query from a random passage. Such queries tend to be easier than real ones, so
    read some before you rely on them. After Ctrl-C or at a cap, run the command again: it pays only
    for what is new.

    \b
    Example:
      semrecall queries generate corpus.jsonl --judge openai/gpt-6-luna --output queries.jsonl
    """
    written = semrecall.generate_queries(
        corpus,
        n,
        judge=judge,
        like=like,
        output=output,
        seed=seed,
        **vars(caps),
        columns=files.columns(corpus),
        config=config,
        data_dir=data_dir,
        progress=True,
    )
    show(written, as_json)
    if written.output:
        say(f"Wrote {output}.")
    if written.stopped:
        raise typer.Exit(Exit.STOPPED)
