from typing import TYPE_CHECKING, Annotated, Any

import typer

from semrecall.cli import options as o
from semrecall.cli.inputs import Files
from semrecall.cli.output import pass_gate, show
from semrecall.cli.service import Service
from semrecall.cli.values import tolerance_of

if TYPE_CHECKING:
    from semrecall.core.comparison_report import Comparison


@o.reporting_errors()
def compare(
    baseline: Annotated[str, typer.Option(metavar="FILE", help="What the run is compared with.")],
    run: o.Run,
    dataset: o.OrDataset = None,
    truth: o.Truth = None,
    qrels: o.Qrels = None,
    relevant_from: o.RelevantFrom = None,
    source: o.Source = None,
    skip_off_scale: o.SkipOffScale = False,
    k: o.K = None,
    score_kind: o.Kind = None,
    tolerance: o.Tolerance = "0.01",
    per_query: o.PerQuery = False,
    revision: o.Revision = None,
    max_drop: Annotated[
        list[str] | None, typer.Option(metavar="NAME=DROP", help="A gate: exit with 3 or 4.")
    ] = None,
    min_share: o.MinShare = 0.5,
    queries: o.Queries = None,
    corpus: o.Corpus = None,
    beir: o.Beir = None,
    column: o.Columns = None,
    url: o.Url = None,
    data_dir: o.DataDir = None,
    as_json: o.AsJson = False,
) -> None:
    """How a run's recalls differ from a baseline's, query by query.

    \b
    Examples:
      semrecall compare --dataset faq --baseline release --run tonight.run --max-drop 0.01
      semrecall compare --truth exact.run --qrels test.tsv --baseline a.run --run b.run
    """
    from semrecall.core import gates

    o.one_of(dataset=dataset, truth=truth)
    o.only_with(truth, "--truth", qrels=qrels)
    o.only_with(qrels, "--qrels", relevant_from=relevant_from, source=source)
    o.only_with(dataset, "--dataset", revision=revision)
    limits = [gates.parse_limit(rule) for rule in max_drop or ()]
    read = Files(column, score_kind, queries, corpus, beir)
    how: dict[str, Any] = {"k": k, "tolerance": tolerance_of(tolerance), "per_query": per_query}
    result: Comparison
    if dataset:
        with Service(url, data_dir).client() as client:
            read.score_kind = read.score_kind or client.dataset(dataset).score_kind
            runs = read.run(baseline), read.run(run)
            how |= {"score_kind": read.score_kind, "revision": revision}
            result = client.compare(dataset, *runs, **how)
    else:
        from semrecall.offline import recalls

        labels = read.qrels(qrels, source, skip_off_scale) if qrels else None
        exact, before, after = map(read.rankings, (str(truth), baseline, run))
        result = recalls.compare(exact, before, after, labels, relevant_from=relevant_from, **how)
    show(result, as_json)
    if limits:
        pass_gate(gates.max_drop(result, *limits, min_share=min_share))
