"""The `metrics` command, and what the commands that score runs share."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

import semrecall
from semrecall.cli import options as o
from semrecall.cli.inputs import QrelsFile, RunFiles, WeightsFile
from semrecall.cli.options import flag, only_with, option
from semrecall.cli.output import pass_gate, say, show
from semrecall.cli.service import Service, ServiceWithJudges
from semrecall.core.compare.measure_names import classic_among
from semrecall.core.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from semrecall.client.blocking import Client
    from semrecall.core.compare.gates import Gate
    from semrecall.core.data.run import Run
    from semrecall.core.result import Result

RunName = Annotated[
    str,
    option(
        "RUN",
        "The results to score: a run file, or the name of a run stored in --dataset. NAME@2 is "
        "version 2 of a stored run, and NAME@-1 the one before the latest. If a file has that "
        "name, the file is used. For arrays, I.npy::D.npy gives ids with their scores, and "
        "FILE.hdf5::GROUP one search setting.",
    ),
]
PerQuery = Annotated[bool, flag("--per-query", "Also show the figures of each query.")]
FailUnder = Annotated[
    o.Texts,
    option(
        "NAME=MIN",
        "Exit with 3 if a mean is below MIN, as in semantic_recall=0.95 or nDCG@10=0.6, or with "
        "4 if that cannot be decided, as when labels are missing. MIN alone applies to each "
        "measure that you name, or else to Semantic Recall. Repeat it for more.",
        rich_help_panel=o.GATES,
    ),
]


@dataclass
class Scoring:
    """What a run is scored against, and how."""

    truth: Annotated[
        o.File,
        option(
            "FILE",
            "The truth: a run file with the results of an exact search, as `semrecall truth` "
            "writes it.",
        ),
    ]
    truth_score_kind: Annotated[
        o.Text,
        option(
            "KIND", "What the truth's scores mean, if that differs from the run's --score-kind."
        ),
    ]
    dataset: o.OrDataset
    revision: o.Revision
    k: o.K
    per_query: PerQuery
    weighting: WeightsFile
    tolerance: o.Tolerance = "0.01"

    def __post_init__(self) -> None:
        only_with(self.dataset, "--dataset", revision=self.revision)
        only_with(self.truth, "--truth", truth_score_kind=self.truth_score_kind)
        self.keywords: dict[str, Any] = {"k": self.k, "per_query": self.per_query}
        self.keywords["tolerance"] = o.tolerance_of(self.tolerance)
        self.keywords["weights"] = self.weighting.read()

    def read(self, files: RunFiles, *runs: str) -> list[Any]:
        """The truth's file or None, and then each run's."""
        from semrecall.core.data.order import checked_truth

        if not self.truth:
            # Each may have scores of its own kind, which no other takes on.
            return [None, *(replace(files).rankings(run) for run in runs)]
        of_truth = files.for_truth(self.truth_score_kind)
        truth = checked_truth(lambda: of_truth.rankings(str(self.truth)))
        files.kind = files.kind or truth.score_kind
        return [truth, *map(files.rankings, runs)]


@dataclass
class Buying:
    heading = "Buying labels"
    judge_missing: Annotated[
        bool,
        flag(
            "--judge-missing",
            "Have the judges label what these figures need and no label covers yet. No pair is "
            "paid for twice.",
        ),
    ]
    dry_run: o.DryRun
    rubric: o.Rubric
    caps: o.Caps

    def __post_init__(self) -> None:
        only_with(self.judge_missing, "--judge-missing", dry_run=self.dry_run, **vars(self.caps))


@dataclass
class Saving:
    heading = "Storing the run"
    save_as: Annotated[
        o.Text,
        option(
            "NAME",
            "Store the run in --dataset under this name. If the name is taken, the run becomes "
            "its next version.",
        ),
    ]
    param: Annotated[
        o.Texts,
        option("NAME=VALUE", "A setting to store with the run, as in ef=64. Repeat it for more."),
    ]
    cost: Annotated[
        o.Texts,
        option(
            "NAME=NUMBER",
            "A cost to store with the run, as in latency_ms=1.4. Any name will do, and less is "
            "better. Repeat it for more.",
        ),
    ]

    def __post_init__(self) -> None:
        only_with(self.save_as, "--save-as", param=self.param, cost=self.cost)
        self.keywords: dict[str, Any] = {"params": o.pairs("--param", self.param, _number_or_text)}
        self.keywords["cost"] = o.pairs("--cost", self.cost, float)


def metrics(
    *,
    run: RunName,
    scoring: Scoring,
    analysis: Annotated[
        bool,
        flag(
            "--analysis",
            "Also show how many semantic neighbors the queries have, their scores and ranks, "
            "Tolerant Recall at other tolerances, and how many queries reach each level of "
            "recall.",
        ),
    ],
    group_by: o.GroupBy,
    fail_under: FailUnder,
    min_share: o.MinShare = 0.5,
    files: RunFiles,
    labels: QrelsFile,
    buying: Buying,
    precision: Annotated[
        float | None,
        option(
            "ERROR",
            "Buy fewer labels: estimate Semantic Recall from a random sample, to within this "
            "error with 95% confidence. Try 0.005; the most is 0.1.  [default: 0, which is exact]",
            rich_help_panel=Buying.heading,
        ),
    ],
    seed: Annotated[
        int | None,
        option(
            "N",
            "The seed of the sample for --precision.  [default: 0]",
            rich_help_panel=Buying.heading,
            min=0,
        ),
    ],
    saving: Saving,
    service: ServiceWithJudges,
    as_json: o.AsJson,
) -> None:
    """Score a run by recall, Semantic Recall and Tolerant Recall.

    All three compare the run with the truth, which is each query's top k from an exact search.
    Recall counts every neighbor that the run missed. Semantic Recall counts only the relevant ones,
    called semantic neighbors, so it needs labels. Tolerant Recall forgives a miss if the run found
    another hit that scores almost as well.

    Take the truth and the labels from --dataset, or give --truth with --qrels or --judge-missing.
    Files alone need no database; --truth with --judge-missing makes a new dataset each time.

    \b
    Examples:
      semrecall metrics --dataset faq --run hnsw.run --fail-under semantic_recall=0.95
      semrecall metrics --truth exact.run --run hnsw.run --qrels nist.qrels \\
          --relevant-from 2 --score-kind similarity --analysis
      semrecall metrics --truth exact.run --run hnsw.run --beir scifact --judge-missing
    """
    from semrecall.core.compare import gates
    from semrecall.core.recall.sampling import check_precision

    truth, judged = scoring.truth, buying.judge_missing
    o.one_of(dataset=scoring.dataset, truth=truth)
    only_with(truth and not judged, "--truth, and without --judge-missing", qrels=labels.qrels)
    only_with(scoring.dataset, "--dataset", save_as=saving.save_as)
    only_with(
        scoring.dataset or judged,
        "--dataset or --judge-missing",
        group_by=group_by,
        precision=precision,
    )
    only_with(precision, "--precision", seed=seed)
    check_precision(precision or 0)
    only_with(truth and judged, "--truth and --judge-missing", rubric=buying.rubric)
    only_with(judged, "--judge-missing", judge=service.judge)
    only_with(not buying.dry_run, "a real run", fail_under=fail_under, save_as=saving.save_as)
    limits = [gates.parse_limit(rule) for rule in fail_under or ()]
    for name in classic_among(limit.metric for limit in limits if limit.metric):
        raise InvalidInputError(
            f"--fail-under: {name} is not one of the three recalls. To check it, use `semrecall "
            "evaluate`"
        )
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
        if precision:
            floors = [one.value for one in limits if one.metric in (None, "semantic_recall")]
            scoring.keywords |= {"precision": precision, "seed": seed, "limits": floors}
            scoring.keywords["min_share"] = min_share

        def score(client: "Client", name: str, found: "list[Run | str]") -> "Result":
            keywords: dict[str, Any] = scoring.keywords | {"score_kind": files.kind}
            if buying.dry_run:
                return client.estimate_missing(name, found[0], **keywords)
            return client.metrics(name, found[0], judge_missing=judged, **keywords)

        result = score_on_dataset([run], scoring, files, buying, saving, service, score)
    show(result, as_json)
    gate = gates.fail_under(result, *limits, min_share=min_share) if limits else None
    finish(result, gate, service)


def finish(result: object, gate: "Gate | None", service: Service) -> None:
    # A gate that the labels at hand can settle is not held up by a few that failed.
    if gate is None or gate.outcome == "undecided":
        service.finish(getattr(result, "batch", None))
    if gate is not None:
        pass_gate(gate)


def score_on_dataset(
    runs: list[str],
    scoring: Scoring,
    files: RunFiles,
    buying: Buying,
    saving: Saving,
    service: Service,
    score: "Callable[[Client, Any, list[Run | str]], Any]",
    keeps: Callable[[Any], bool] = lambda _: True,
) -> Any:
    """Calls `score` with the dataset's name and the runs. A truth file first becomes a dataset.

    `keeps` says of the result whether the run is to be stored.
    """
    from semrecall.client.comparing import NothingJudgedError, check_panel
    from semrecall.client.wire import dataset_path

    # Mistakes that would otherwise show only after storing the truth, or after buying.
    if scoring.dataset and saving.save_as:
        dataset_path(scoring.dataset, saving.save_as)
    candidates, name = None, scoring.dataset
    found: list[Run | str] = []
    kind: Any = None
    if scoring.truth:
        of_truth = files.for_truth(scoring.truth_score_kind)
        candidates = of_truth.candidates([scoring.truth], None)
        kind = scoring.truth_score_kind or candidates.settings.get("score_kind") or of_truth.kind
        files.kind = files.kind or kind
        found = list(map(files.rankings, runs))
    with service.client() as client:
        if candidates:
            settings: Any = {"strategy": "on_demand", "score_kind": kind, "rubric": buying.rubric}
            name = client.judge(candidates, **settings).dataset
        # `score` says so if it cannot make the dataset.
        with suppress(NotFoundError):
            if name:
                check_panel(summary := client.dataset(name), client.judges)
                files.kind = files.kind or summary.score_kind
        found = found or list(map(files.run, runs))
        try:
            result = score(client, name, found)
        except InvalidInputError as error:
            if isinstance(error, NothingJudgedError):
                say(*filter(None, [error.batch.reason]))
                service.finish(error.batch)
            if scoring.truth:
                client.delete_dataset(str(name))
            raise
        if buying.dry_run and scoring.truth:
            client.delete_dataset(str(name))
        if saving.save_as and keeps(result):
            last = result[-1] if isinstance(result, list) else result
            # A stored run keeps its own revision.
            revision = scoring.revision if isinstance(found[-1], str) else last.revision
            saving.keywords |= {"revision": revision, "score_kind": files.kind}
            if files.queries:
                saving.keywords["queries"] = files.read_queries()
            stored = client.save_run(str(name), saving.save_as, found[-1], **saving.keywords)
            say(f"The run is stored as {stored.name}@{stored.version}.")
        return result


def _number_or_text(value: str) -> object:
    try:
        number = json.loads(value)
    except ValueError:
        return value
    return number if isinstance(number, int | float) else value
