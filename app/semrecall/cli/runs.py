"""The commands that score a run."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

import semrecall
from semrecall.cli import options as o
from semrecall.cli.inputs import QrelsFile, RunFiles
from semrecall.cli.options import flag, only_with, option
from semrecall.cli.output import pass_gate, say, show
from semrecall.cli.service import Service, ServiceWithJudges
from semrecall.core.compare.measure_names import DEFAULT_MEASURES
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    from semrecall.core.data.run import Run
    from semrecall.core.result import Result

RunName = Annotated[str, option("RUN", "The results to score: a file, or a stored run's name.")]
PerQuery = Annotated[bool, flag("--per-query", "Add each query's figures.")]


@dataclass
class Scoring:
    """What a run is scored against, and how."""

    truth: Annotated[o.File, option("FILE", "The exact search's results.")]
    truth_score_kind: Annotated[o.Text, option("KIND", "Of its scores, if not --score-kind.")]
    dataset: o.OrDataset
    revision: o.Revision
    k: o.K
    per_query: PerQuery
    tolerance: o.Tolerance = "0.01"

    def __post_init__(self) -> None:
        o.one_of(dataset=self.dataset, truth=self.truth)
        only_with(self.dataset, "--dataset", revision=self.revision)
        only_with(self.truth, "--truth", truth_score_kind=self.truth_score_kind)
        self.keywords: dict[str, Any] = {"k": self.k, "per_query": self.per_query}
        self.keywords["tolerance"] = o.tolerance_of(self.tolerance)

    def read(self, files: RunFiles, *runs: str) -> "list[Run]":
        """The truth's file, and then each run's."""
        from semrecall.core.data.order import checked_truth

        of_truth = files.for_truth(self.truth_score_kind)
        truth = checked_truth(lambda: of_truth.rankings(str(self.truth)))
        files.kind = files.kind or truth.score_kind
        return [truth, *map(files.rankings, runs)]


@dataclass
class Buying:
    heading = "Buying labels"
    judge_missing: Annotated[bool, flag("--judge-missing", "First buy the labels that it needs.")]
    dry_run: o.DryRun
    rubric: o.Rubric
    caps: o.Caps

    def __post_init__(self) -> None:
        only_with(self.judge_missing, "--judge-missing", dry_run=self.dry_run, **vars(self.caps))


@dataclass
class Saving:
    heading = "Storing the run"
    save_as: Annotated[o.Text, option("NAME", "Store the run in the dataset under this name.")]
    param: Annotated[o.Texts, option("NAME=VALUE", "A setting of its index, as in ef=64.")]
    cost: Annotated[o.Texts, option("NAME=NUMBER", "A cost of it, as in latency_ms=1.4.")]

    def __post_init__(self) -> None:
        only_with(self.save_as, "--save-as", param=self.param, cost=self.cost)
        self.keywords: dict[str, Any] = {"params": o.pairs("--param", self.param, _number_or_text)}
        self.keywords["cost"] = o.pairs("--cost", self.cost, float)


def metrics(
    *,
    run: RunName,
    scoring: Scoring,
    analysis: Annotated[bool, flag("--analysis", "Add the histogram, tolerance curve and more.")],
    group_by: o.GroupBy,
    fail_under: Annotated[
        o.Texts, option("NAME=MIN", "Exit with 3 if this mean is lower, or 4 if it is undecided.")
    ],
    min_share: o.MinShare = 0.5,
    files: RunFiles,
    labels: QrelsFile,
    buying: Buying,
    saving: Saving,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Give a run's recall, Semantic Recall and Tolerant Recall.

    With --truth it needs no database, unless it is to judge.

    \b
    Examples:
      semrecall metrics --dataset faq --run hnsw.run --fail-under semantic_recall=0.95
      semrecall metrics --truth exact.run --run hnsw.run --qrels nist.qrels \\
          --relevant-from 2 --score-kind similarity --analysis
      semrecall metrics --truth exact.run --run hnsw.run --beir scifact --judge-missing
    """
    from semrecall.core.compare import gates

    truth, judged = scoring.truth, buying.judge_missing
    only_with(truth and not judged, "--truth, and without --judge-missing", qrels=labels.qrels)
    only_with(scoring.dataset, "--dataset", save_as=saving.save_as)
    only_with(scoring.dataset or judged, "--dataset or --judge-missing", group_by=group_by)
    only_with(truth and judged, "--truth and --judge-missing", rubric=buying.rubric)
    only_with(judged, "--judge-missing", judge=service.judge)
    only_with(not buying.dry_run, "a real run", fail_under=fail_under, save_as=saving.save_as)
    limits = [gates.parse_limit(rule) for rule in fail_under or ()]
    qrels = labels.read(files)
    scoring.keywords["analysis"] = analysis
    result: Any
    if truth and not judged:
        exact, found = scoring.read(files, run)
        result = semrecall.metrics(
            exact, found, qrels, relevant_from=labels.relevant_from, **scoring.keywords
        )
        if files.corpus and qrels is None:
            say("For Semantic Recall, add --qrels FILE or --judge-missing.")
    else:
        scoring.keywords |= vars(buying.caps) | {"group_by": group_by, "revision": scoring.revision}
        result = _on_dataset(run, scoring, files, buying, saving, service)
    show(result, as_json)
    gate = gates.fail_under(result, *limits, min_share=min_share) if limits else None
    # A gate that the labels at hand can settle is not held up by a few that failed.
    if gate is None or gate.outcome == "undecided":
        service.finish(getattr(result, "batch", None))
    if gate is not None:
        pass_gate(gate)


def _on_dataset(
    run: str, scoring: Scoring, files: RunFiles, buying: Buying, saving: Saving, service: Service
) -> "Result":
    """A truth file first becomes a new dataset."""
    from semrecall.client.wire import dataset_path

    # Mistakes that would otherwise show only after storing the truth, or after buying.
    if scoring.dataset and saving.save_as:
        dataset_path(scoring.dataset, saving.save_as)
    candidates = hits = None
    kind: Any = None
    if scoring.truth:
        of_truth = files.for_truth(scoring.truth_score_kind)
        candidates = of_truth.candidates([scoring.truth], None)
        kind = scoring.truth_score_kind or candidates.settings.get("score_kind") or of_truth.kind
        files.kind = files.kind or kind
        hits = files.rankings(run)
    with service.client() as client:
        name = scoring.dataset or str(
            client.judge(
                candidates, strategy="on_demand", score_kind=kind, rubric=buying.rubric
            ).dataset
        )
        summary = client.dataset(name)
        if client.judges and set(client.judges) != set(summary.judges):
            raise InvalidInputError(
                f"--judge-missing asks the dataset's panel, which is "
                f"{', '.join(summary.judges) or 'empty'}; set another with `semrecall change`"
            )
        files.kind = files.kind or summary.score_kind
        found = hits or files.run(run)
        keywords: dict[str, Any] = scoring.keywords | {"score_kind": files.kind}
        if buying.dry_run:
            estimate = client.estimate_missing(name, found, **keywords)
            if scoring.truth:
                client.delete_dataset(name)
            return estimate
        result = client.metrics(name, found, judge_missing=buying.judge_missing, **keywords)
        if saving.save_as:
            saving.keywords |= {"revision": result.revision, "score_kind": files.kind}
            client.save_run(name, saving.save_as, found, **saving.keywords)
        return result


def _number_or_text(value: str) -> object:
    try:
        number = json.loads(value)
    except ValueError:
        return value
    return number if isinstance(number, int | float) else value


def compare(
    *,
    run: RunName,
    baseline: Annotated[str, option("RUN", "The results to compare them with.")],
    scoring: Scoring,
    max_drop: Annotated[
        o.Texts, option("NAME=DROP", "Exit with 3 if this mean fell more, or 4 if it is undecided.")
    ],
    min_share: o.MinShare = 0.5,
    files: RunFiles,
    labels: QrelsFile,
    service: Service,
    as_json: o.AsJson,
) -> None:
    """Show how a run's recalls differ from a baseline's, query by query.

    \b
    Examples:
      semrecall compare --dataset faq --baseline release --run tonight.run --max-drop 0.01
      semrecall compare --truth exact.run --qrels test.tsv --baseline a.run --run b.run
    """
    from semrecall.core.compare import gates

    only_with(scoring.truth, "--truth", qrels=labels.qrels)
    limits = [gates.parse_limit(rule) for rule in max_drop or ()]
    qrels = labels.read(files)
    if dataset := scoring.dataset:
        with service.client() as client:
            files.kind = files.kind or client.dataset(dataset).score_kind
            runs = files.run(baseline), files.run(run)
            scoring.keywords |= {"score_kind": files.kind, "revision": scoring.revision}
            result: Any = client.compare(dataset, *runs, **scoring.keywords)
    else:
        truth, before, after = scoring.read(files, baseline, run)
        result = semrecall.compare(
            truth, before, after, qrels, relevant_from=labels.relevant_from, **scoring.keywords
        )
    show(result, as_json)
    if limits:
        pass_gate(gates.max_drop(result, *limits, min_share=min_share))


def evaluate(
    *,
    run: RunName,
    dataset: Annotated[o.Text, option("NAME", "Take the labels of this dataset.")],
    revision: o.Revision,
    measure: Annotated[o.Texts, option("NAME...", "Such as nDCG@10, as ir-measures names them.")],
    more: Annotated[o.Texts, typer.Argument(metavar="MEASURE", hidden=True)],
    drop_self_hits: Annotated[
        bool, flag("--drop-self-hits", "Drop a hit whose id is its query's, as BEIR does.")
    ],
    per_query: PerQuery,
    files: RunFiles,
    labels: QrelsFile,
    service: Service,
    as_json: o.AsJson,
) -> None:
    """Give classic measures, such as nDCG, by trec_eval's rules.

    \b
    Examples:
      semrecall evaluate --qrels dl19.qrels --run bm25.run --measure nDCG@10 'AP(rel=2)'
      semrecall evaluate --dataset pool --run bm25.run --json
    """
    o.one_of(qrels=labels.qrels, dataset=dataset)
    only_with(dataset, "--dataset", revision=revision)
    measures = [*(measure or ()), *(more or ())] or DEFAULT_MEASURES
    keywords: dict[str, Any] = {"per_query": per_query, "drop_self_hits": drop_self_hits}
    keywords["relevant_from"] = labels.relevant_from
    if dataset:
        with service.client() as client:
            files.kind = files.kind or client.dataset(dataset).score_kind
            found = files.run(run)
            keywords |= {"source": labels.source, "score_kind": files.kind, "revision": revision}
            result = client.evaluate(dataset, found, measures, **keywords)
    else:
        qrels = labels.read(files)
        assert qrels is not None
        result = semrecall.evaluate(qrels, files.rankings(run), measures, **keywords)
    show(result, as_json)
