"""The commands that compare, import and export labels."""

import json
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import semrecall
from semrecall import formats
from semrecall.cli import options as o
from semrecall.cli.inputs import LabelFiles
from semrecall.cli.options import flag, one_of, only_with, option
from semrecall.cli.output import say, show
from semrecall.cli.service import Service
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    from semrecall.core.data.qrels import Qrels
    from semrecall.formats import LabelsFile


def agreement(
    *,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="QRELS", help="Files of labels, usually one for each judge or person."
        ),
    ],
    qrels: Annotated[
        list[Path] | None, option("FILE", "Another way to give a QRELS file. Repeat it for more.")
    ],
    dataset: o.OrDataset,
    relevant_from: Annotated[
        o.Texts,
        option(
            "[SOURCE=]GRADE",
            "The lowest grade that counts as relevant: 2 for all sources, or nist=2 for one. "
            "Repeat it for more.",
        ),
    ],
    human: Annotated[
        o.Texts,
        option(
            "SOURCE",
            "This source is a person, so leave it out of the panel's figures. Repeat it for more.",
        ),
    ],
    group_by: o.GroupBy,
    revision: o.Revision,
    reading: LabelFiles,
    service: Service,
    as_json: o.AsJson,
) -> None:
    """Show how well judges and people agree with each other.

    It compares every two sources of labels, in a dataset or in files, by kappa and other figures. A
    file's source is named after the file: nist.qrels is nist.

    \b
    Examples:
      semrecall agreement --dataset faq
      semrecall agreement nist.qrels gpt.qrels llama.qrels --relevant-from 2 --human nist
    """
    files = [*(qrels or ()), *(files or ())]
    one_of(dataset=dataset, QRELS=files)
    only_with(dataset, "--dataset", group_by=group_by, revision=revision)
    only_with(files, "files", relevant_from=relevant_from, human=human)
    reading.only_with(files, "files")
    if dataset:
        with service.client() as client:
            show(client.agreement(dataset, group_by=group_by, revision=revision), as_json)
        return
    sources = _by_name(reading.read(files))
    if len(sources) < 2:
        raise InvalidInputError(
            "agreement needs labels from two or more sources. Give several files, or --dataset"
        )
    rules = [rule if "=" in rule else f"*={rule}" for rule in relevant_from or ()]
    cuts = o.pairs("--relevant-from", rules, float)
    if "*" in cuts:
        cuts = dict.fromkeys(sources, cuts.pop("*")) | cuts
    report = semrecall.agreement(
        sources, relevant_from=cuts, scale=reading.grades, humans=human or ()
    )
    show(report, as_json)


def _by_name(files: "list[LabelsFile]") -> "dict[str, Qrels]":
    # Beside its raters, a panel would agree with itself.
    found = [
        (file, source)
        for file in files
        for source in file.sources
        if source.name != formats.PANEL or len(file.sources) == 1
    ]
    times = Counter(source.name for _, source in found)
    return {s.name if times[s.name] == 1 else f"{file.name}:{s.name}": s for file, s in found}


def import_(
    *,
    file: Annotated[
        o.File,
        typer.Argument(
            metavar="FILE",
            help="A file of labels (see docs/formats.md), or with --cache an exported cache.",
        ),
    ],
    qrels: Annotated[o.File, option("FILE", "Another way to give FILE.")],
    dataset: Annotated[o.Text, option("NAME", "Add the labels to this dataset.")],
    cache: Annotated[
        bool,
        flag(
            "--cache",
            "FILE is from `semrecall export --cache`. Its labels serve judges that are "
            "configured the same way, and overwrite none of yours.",
        ),
    ],
    source: Annotated[
        o.Text,
        option(
            "NAME",
            "The name to store the labels under. If the file has several sources, the one to "
            "import.  [default: the file's name, or all of its sources]",
        ),
    ],
    kind: Annotated[
        Literal["human", "model"] | None,
        typer.Option(
            metavar="KIND",
            help="Who made the labels: human or model. Human labels override the panel's "
            "verdict, and a model joins the panel. Needed unless the file says so.",
        ),
    ],
    relevant_from: o.RelevantFrom,
    random_sample: Annotated[
        bool,
        flag(
            "--random-sample",
            "Declare that people labelled a random sample of the dataset's candidates, without "
            "seeing the judges' grades. Only then do the labels count in the judges' accuracy.",
        ),
    ],
    accept_model: o.AcceptModel,
    reading: LabelFiles,
    service: Service,
    as_json: o.AsJson,
) -> None:
    """Add your own labels to a dataset, or load an exported cache.

    Importing a pair again replaces that source's grade. A label for a document that is not a
    candidate is kept, and counts once it becomes one.

    \b
    Examples:
      semrecall import nist.qrels --dataset dl19 --kind human --relevant-from 2
      semrecall import ratings.csv --dataset shop --kind human --grade good=1 --grade bad=0
      semrecall import luna.jsonl.gz --cache
    """
    one_of(FILE=file, qrels=qrels)
    one_of(dataset=dataset, cache=cache)
    only_with(dataset, "--dataset", source=source, kind=kind, relevant_from=relevant_from)
    only_with(dataset, "--dataset", random_sample=random_sample)
    reading.only_with(dataset, "--dataset")
    only_with(cache, "--cache", accept_model=accept_model)
    path = Path(file or qrels or "")
    if dataset is None:
        with service.client() as client:
            show(client.import_cache(path, accept_model=accept_model), as_json)
        return
    (labels,) = reading.read([path])
    with service.client() as client:
        reports = client.import_labels(
            dataset,
            labels,
            source=source,
            kind=kind,
            relevant_from=relevant_from,
            scale=reading.grades,
            random_sample=random_sample or None,
        )
    show(reports, as_json)


def export(
    *,
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="The file to write, or - for standard output. A name that ends in .gz is "
            "compressed.",
        ),
    ] = "-",
    dataset: Annotated[o.Text, option("NAME", "Write this dataset's labels.")],
    cache: Annotated[
        bool,
        flag(
            "--cache",
            "Write the cache of all paid labels, for `semrecall import --cache` elsewhere. It "
            "holds hashes of the queries and passages, but a judge's reasons may quote them.",
        ),
    ],
    format: Annotated[
        o.Text,
        option(
            "NAME",
            "qrels, jsonl, csv, tsv, parquet, quepid, quepid-book, opensearch or elasticsearch.  "
            "[default: by the file's suffix; qrels on standard output]",
        ),
    ],
    source: o.Source,
    all_sources: Annotated[
        bool, flag("--all-sources", "Also write the grades of each judge and each imported source.")
    ],
    index: Annotated[o.Text, option("NAME", "The name of your index, for --format elasticsearch.")],
    revision: o.Revision,
    judge: Annotated[
        o.Text,
        option(
            "JUDGE",
            "With --cache, write only this judge's labels. Give its name, its model or the start "
            "of its fingerprint.",
        ),
    ],
    service: Service,
    as_json: o.AsJson,
) -> None:
    """Write a dataset's labels, or the cache of paid labels, to a file.

    For a dataset it writes the panel's grade for each candidate, and leaves out those that are
    still undecided.

    \b
    Examples:
      semrecall export faq.qrels --dataset faq
      semrecall export book.json --dataset faq --format quepid-book --all-sources
      semrecall export luna.jsonl.gz --cache --judge luna
    """
    one_of(dataset=dataset, cache=cache)
    only_with(dataset, "--dataset", format=format, source=source, all_sources=all_sources)
    only_with(dataset, "--dataset", revision=revision)
    only_with(format == "elasticsearch", "--format elasticsearch", index=index)
    only_with(cache, "--cache; for a dataset's judge use --source", judge=judge)
    only_with(not all_sources, "an export of one source, so not with --all-sources", source=source)
    only_with(file != "-", "a FILE to write", cache=cache, json=as_json)
    with service.client() as client:
        if dataset is None:
            show(client.export_cache(file, judge=judge), as_json)
            return
        written = client.export_labels(
            dataset,
            sys.stdout.buffer if file == "-" else file,
            format or ("qrels" if file == "-" else None),
            source=source,
            all_sources=all_sources,
            index=index,
            revision=revision,
        )
    if as_json:
        typer.echo(json.dumps(asdict(written)))
    say(f"Wrote {written.labels:,} labels, and left out {written.undecided:,} undecided ones.")
    if written.from_models and not written.marks_models:
        say(
            f"{written.from_models:,} of them were made by models. This format cannot mark them "
            "as such."
        )
