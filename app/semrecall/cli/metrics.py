import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from semrecall.cli import options as o
from semrecall.cli.inputs import Files
from semrecall.cli.output import pass_gate, say, show
from semrecall.cli.service import Service
from semrecall.cli.values import pairs, tolerance_of
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    from semrecall.client.blocking import Client
    from semrecall.core.metrics import Metrics
    from semrecall.formats import CandidatesFile, RankingsFile


@o.reporting_errors()
def metrics(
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
    analysis: Annotated[
        bool, typer.Option("--analysis", help="Add the histogram, tolerance curve and more.")
    ] = False,
    group_by: o.GroupBy = None,
    revision: o.Revision = None,
    fail_under: Annotated[
        list[str] | None, typer.Option(metavar="NAME=MIN", help="A gate: exit with 3 or 4.")
    ] = None,
    min_share: o.MinShare = 0.5,
    judge_missing: Annotated[
        bool, typer.Option("--judge-missing", help="First buy the labels that this run needs.")
    ] = False,
    dry_run: o.DryRun = False,
    max_cost_usd: o.MaxCost = None,
    max_calls: o.MaxCalls = None,
    rubric: o.Rubric = None,
    queries: o.Queries = None,
    corpus: o.Corpus = None,
    beir: o.Beir = None,
    column: o.Columns = None,
    save_as: Annotated[
        str | None, typer.Option(metavar="NAME", help="Keep the run in the dataset.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A setting of the kept run.")
    ] = None,
    cost: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NUMBER", help="A cost of the kept run.")
    ] = None,
    judge: o.Judges = None,
    config: o.ConfigFile = None,
    url: o.Url = None,
    data_dir: o.DataDir = None,
    as_json: o.AsJson = False,
) -> None:
    """Recall, Semantic Recall and Tolerant Recall of a run.

    With --truth it needs no database, unless it is to judge.

    \b
    Examples:
      semrecall metrics --dataset faq --run hnsw.run --fail-under semantic_recall=0.95
      semrecall metrics --truth exact.run --run hnsw.run --qrels nist.qrels \\
          --relevant-from 2 --score-kind similarity --analysis
      semrecall metrics --truth exact.run --run hnsw.run --beir scifact --judge-missing
    """
    from semrecall.core import gates

    o.one_of(dataset=dataset, truth=truth)
    offline = truth and not judge_missing
    o.only_with(offline, "--truth, and without --judge-missing", qrels=qrels)
    o.only_with(qrels, "--qrels", relevant_from=relevant_from, source=source)
    o.only_with(dataset, "--dataset", revision=revision, save_as=save_as)
    o.only_with(not offline, "--dataset", group_by=group_by)
    o.only_with(save_as, "--save-as", param=param, cost=cost)
    o.only_with(truth and judge_missing, "--truth and --judge-missing", rubric=rubric)
    caps: dict[str, Any] = {"max_cost_usd": max_cost_usd, "max_calls": max_calls}
    o.only_with(judge_missing, "--judge-missing", dry_run=dry_run, judge=judge, **caps)
    o.only_with(not dry_run, "a real run", fail_under=fail_under, save_as=save_as)
    limits = [gates.parse_limit(rule) for rule in fail_under or ()]
    kept = pairs("--param", param, _number_or_text), pairs("--cost", cost, float)
    read = Files(column, score_kind, queries, corpus, beir)
    how: dict[str, Any] = {"k": k, "tolerance": tolerance_of(tolerance)}
    how |= {"per_query": per_query, "analysis": analysis}

    service = Service(url, data_dir, config, judge)
    result: Metrics
    if truth and offline:
        from semrecall.offline import recalls

        labels = read.qrels(qrels, source, skip_off_scale) if qrels else None
        exact, found = read.rankings(truth), read.rankings(run)
        result = recalls.metrics(exact, found, labels, relevant_from=relevant_from, **how)
        if read.corpus and not qrels:
            say("For Semantic Recall, add --qrels FILE or --judge-missing.")
    else:
        from semrecall.client.wire import dataset_path

        # Mistakes that would otherwise show only after storing the truth, or after buying.
        if dataset and save_as:
            dataset_path(dataset, save_as)
        candidates = read.candidates([truth], None) if truth else None
        hits: RankingsFile | str | None = None
        if candidates:
            read.score_kind = read.score_kind or candidates.settings.get("score_kind")
            hits = read.rankings(run)
        with service.client() as client:
            name = dataset or _store(client, candidates, read, rubric)
            summary = client.dataset(name)
            _check_panel(client.judges, list(summary.judges))
            read.score_kind = read.score_kind or summary.score_kind
            hits = hits or read.run(run)
            how |= caps | {"score_kind": read.score_kind, "group_by": group_by}
            if dry_run:
                show(client.estimate_missing(name, hits, revision=revision, **how), as_json)
                if truth:
                    client.delete_dataset(name)
                return
            result = client.metrics(
                name, hits, judge_missing=judge_missing, revision=revision, **how
            )
            if save_as:
                client.save_run(
                    name, save_as, hits, params=kept[0], cost=kept[1], revision=result.revision
                )
    show(result, as_json)
    batch = getattr(result, "batch", None)
    # A gate that the labels at hand can settle is not held up by a few that failed.
    gate = gates.fail_under(result, *limits, min_share=min_share) if limits else None
    if gate is None or gate.outcome == "undecided":
        service.finish(batch)
    if gate is not None:
        pass_gate(gate)


def _store(
    client: "Client", truth: "CandidatesFile | None", read: Files, rubric: str | None
) -> str:
    batch = client.judge(truth, strategy="on_demand", score_kind=read.score_kind, rubric=rubric)
    return str(batch.dataset)


def _check_panel(chosen: list[str] | None, panel: list[str]) -> None:
    if chosen and set(chosen) != set(panel):
        raise InvalidInputError(
            f"--judge-missing asks the dataset's panel, which is {', '.join(panel) or 'empty'}; "
            f"set another with `semrecall change --panel`"
        )


def _number_or_text(value: str) -> object:
    try:
        number = json.loads(value)
    except ValueError:
        return value
    return number if isinstance(number, int | float) else value
