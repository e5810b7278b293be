"""Requests for the recalls and the classic measures, stored runs, and the reports on a dataset."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import Discriminator, Field, PlainValidator, Tag, model_validator
from typing_extensions import TypedDict

from semrecall.core.agreement.results import Agreement
from semrecall.core.compare.results import Comparison, Measures
from semrecall.core.consensus.learned import Method
from semrecall.core.data.rubric import MAX_GRADE
from semrecall.core.data.run import Ranking
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.text import FieldValue
from semrecall.core.recall.estimates import MIN_SHARE
from semrecall.core.recall.results import Metrics
from semrecall.core.recall.sampling import NOT_FOR_COMPARISONS, Sampling, check_precision
from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE
from semrecall.core.result import Result
from semrecall.core.review.accuracy import Accuracy
from semrecall.core.review.judge_error import JudgeError
from semrecall.schemas.batches import DEFAULT_MAX_CALLS, DEFAULT_MAX_COST_USD, Batch, Calls, Dollars
from semrecall.schemas.values import (
    FieldIn,
    Id,
    Name,
    Request,
    Revision,
    Score,
    Text,
    Weights,
    Whole,
)

NO_TEXT = "no_text"
"""The code of the error for a hit that cannot be judged."""


class Hit(TypedDict):
    id: str | int
    score: NotRequired[float | None]
    distance: NotRequired[float | None]


class Columns(TypedDict):
    """The hits as lists of one length. This form is read fastest."""

    ids: list[str | int]
    scores: NotRequired[list[float | None] | None]
    distances: NotRequired[list[float | None] | None]


def _as_given(value: object) -> object:
    """`core.data` checks it, by the rules that hold for every way in."""
    return value


def _name_or_hits(run: Any) -> str:
    return "stored" if isinstance(run, str) else "hits"


_Hits = list[Hit | str | int] | Columns | dict[str, float]
_Labels = list[str | int] | dict[str, float]
Rankings = dict[Id, Annotated[Any, PlainValidator(_as_given, json_schema_input_type=_Hits)]]
_GivenOrStored = Annotated[
    Annotated[Rankings, Tag("hits")] | Annotated[Name, Tag("stored")], Discriminator(_name_or_hits)
]
_Analysis = Annotated[
    bool,
    Field(
        description="Add `analysis`: how many semantic neighbors the queries have, their scores "
        "and ranks, Tolerant Recall at other tolerances, and how many queries reach each recall."
    ),
]


_Qrels = dict[Id, Annotated[Any, PlainValidator(_as_given, json_schema_input_type=_Labels)]]
_Grade = Annotated[float, Field(ge=-MAX_GRADE, le=MAX_GRADE, strict=True)]
_Scale = Annotated[
    list[Whole] | None,
    Field(description="All valid grades. By default they are inferred from the labels."),
]
_GroupBy = Annotated[
    Text | None, Field(description="Add `by_tag`: the figures for each value of this query tag.")
]
_OnlyQueries = Annotated[
    list[Id] | None,
    Field(
        min_length=1,
        description="On a pool, score only these queries: the ones that you searched. By default "
        "all.",
    ),
]
MAX_RUNS = 100


class _Scoring(Request):
    score_kind: ScoreKind | None = None
    """What the run's scores mean. By default the same as the truth's."""
    per_query: bool = False
    """Add the figures of each query."""
    weights: Weights = None


class _Recalls(_Scoring):
    k: Annotated[Whole, Field(ge=1)] | None = None
    """Score the recalls on the top k. Needed if the run's and the truth's lists differ in size."""
    tolerance: Annotated[Score, Field(ge=0, lt=1)] | Literal["auto"] = DEFAULT_TOLERANCE
    """For Tolerant Recall: how much worse a hit may score than the neighbor that it replaces. 0.01
    is 1%, and `auto` takes it from the gaps between the truth's scores.
    """

    def options(self) -> dict[str, Any]:
        return {"k": self.k, "tolerance": self.tolerance, "per_query": self.per_query}


class _WithTruth(_Recalls):
    truth_score_kind: ScoreKind | None = None
    """What the truth's scores mean, if that differs from `score_kind`."""
    relevant: _Qrels | None = None
    """The labels: each query's relevant ids, or its grades by id. The rest are not relevant."""
    relevant_from: _Grade | None = None
    """The lowest grade that counts as relevant. The recalls need it if a grade is above 1."""
    scale: _Scale = None


class Buying(Request):
    """What the requests on a dataset have in common."""

    revision: Revision | None = None
    """The revision of the dataset to score against. By default a stored run's, or the latest."""
    judge_missing: bool = False
    """First have the judges label what these figures need and no label covers yet."""
    max_cost_usd: Dollars = DEFAULT_MAX_COST_USD
    """`judge_missing` pauses before it costs more than this many dollars."""
    max_calls: Calls = DEFAULT_MAX_CALLS
    """`judge_missing` pauses after this many calls to judges whose price is unknown."""
    dry_run: bool = False
    """With `judge_missing`, return an estimate and buy nothing."""


class MetricsRequest(_WithTruth):
    truth: Rankings = Field(description="The exact search's results, by query id.")
    run: Rankings = Field(description="The index's results, by query id.")
    analysis: _Analysis = False


class DatasetMetricsRequest(Buying, _Recalls):
    run: _GivenOrStored = Field(
        description="The index's results by query id, or the name of a stored run."
    )
    analysis: _Analysis = False
    group_by: _GroupBy = None
    precision: Score | None = None
    """Estimate Semantic Recall from a random sample of the labels, to within this error with 95%
    confidence. `judge_missing` then buys only that sample. Try 0.005; the most is 0.1, and 0 is
    exact.
    """
    seed: Annotated[
        Whole, Field(ge=0, lt=2**63, description="The seed of the sample for `precision`.")
    ] = 0
    limits: list[Annotated[Score, Field(ge=0, le=1)]] = Field(default=[], max_length=10)
    """With `precision`, the limits that your gate has for Semantic Recall. The sample grows until
    `sampling_ci95` lies on one side of each.
    """
    min_share: Annotated[Score, Field(ge=0, le=1)] = MIN_SHARE
    """With `precision`, the share of the queries that your gate needs to have a semantic neighbor.
    The sample also grows until it shows whether they do.
    """

    def sampling(self) -> Sampling | None:
        if not self.precision:
            return None
        check_precision(self.precision)
        return Sampling(self.precision, self.seed, sorted(self.limits), self.min_share)


class _Classic(_Scoring):
    measures: list[Text] | None = Field(default=None, max_length=100)
    """Such as `nDCG@10` or `P(rel=2)@10`. A comparison also takes `recall`, `semantic_recall` and
    `tolerant_recall`, which are its default if there is a truth. Otherwise its default is
    `nDCG@10`.
    """
    relevant_from: _Grade | None = None
    """The lowest grade that counts as relevant, for measures without a `(rel=N)`."""
    drop_self_hits: bool = False
    """Ignore each hit that has the same id as its query, as BEIR does."""


class _Pooling(Buying, _Classic):
    source: Name | None = None
    """For the classic measures, use only the labels of this judge or imported source."""
    depth: Annotated[Whole, Field(ge=1, lt=2**31)] | None = None
    """How many hits of each list `judge_missing` judges. By default as many as the measures read.
    Needed for a measure without a cut-off, such as AP.
    """
    only_queries: _OnlyQueries = None
    pool_revision: Revision | None = None
    """The revision that you got when you posted the hits' texts. It keeps out texts that others
    have posted since. By default the latest.
    """


class _Comparing(Request):
    baseline: Any
    baseline_name: Text | None = Field(default=None, description="What to call the baseline.")
    run: Any
    runs: Any
    all_worse: bool = False
    """List every query that got worse, not only the worst 100."""

    @model_validator(mode="after")
    def _has_runs(self) -> Self:
        if (self.run is None) == (self.runs is None):
            raise ValueError("give either `run` or `runs`")
        if self.runs is not None and not 1 <= len(self.runs) <= MAX_RUNS:
            raise ValueError(f"`runs` must hold 1 to {MAX_RUNS} runs")
        return self

    def named_runs(self) -> list[tuple[str, Any]]:
        """The baseline, and then the runs."""
        runs = {_name(self.run, "run"): self.run} if self.runs is None else self.runs
        named = runs.items() if isinstance(runs, dict) else {name: name for name in runs}.items()
        return [(self.baseline_name or _name(self.baseline, "baseline"), self.baseline), *named]


def _name(run: object, default: str) -> str:
    return run if isinstance(run, str) else default


class CompareRequest(_Comparing, _Classic, _WithTruth):
    baseline: Rankings = Field(description="The results that the runs are compared with.")
    run: Rankings | None = None
    runs: dict[Text, Rankings] | None = None
    """Several runs by name, instead of `run`. The reply is then `{"items": [...]}`."""
    truth: Rankings | None = None
    """The exact search's results, by query id. Only the recalls need them."""
    tags: dict[Id, Text] | None = None
    """A group for each query id, as in `{"q1": "billing"}`. It adds `by_tag`."""


class ScoreOptions(_Pooling, _Recalls):
    """How to score runs on a dataset, on any measure."""


class DatasetCompareRequest(_Comparing, ScoreOptions):
    baseline: _GivenOrStored = Field(description="Results by query id, or a stored run's name.")
    run: _GivenOrStored | None = None
    """The new results by query id, or a stored run's name."""
    runs: dict[Text, _GivenOrStored] | list[Name] | None = None
    """Several runs instead of `run`: results by name, or a list of stored runs' names. The reply is
    then `{"items": [...]}`.
    """
    group_by: _GroupBy = None

    @model_validator(mode="before")
    @classmethod
    def _is_exact(cls, body: object) -> object:
        if isinstance(body, dict) and "precision" in body:
            raise ValueError(NOT_FOR_COMPARISONS)
        return body


class EvaluateRequest(_Classic):
    qrels: _Qrels = Field(description="Each query's grades by id, or its relevant ids.")
    run: Rankings
    scale: _Scale = None


class DatasetEvaluateRequest(_Pooling):
    run: _GivenOrStored = Field(description="Results by query id, or a stored run's name.")

    def named_runs(self) -> list[tuple[str, Any]]:
        return [(_name(self.run, "run"), self.run)]


class RunRequest(Request):
    run: Rankings = Field(min_length=1)
    score_kind: ScoreKind | None = None
    """What the run's scores mean. By default the same as the dataset's."""
    params: dict[Text, FieldIn] = Field(default={})
    """The settings that gave this run, such as `{"ef": 64}`."""
    cost: dict[Text, Score] = Field(default={})
    """What it costs, such as `{"latency_ms": 1.4}`. Any name will do, and less is better."""
    revision: Revision | None = None
    """The revision of the dataset whose corpus it searched. By default the latest."""
    only_queries: _OnlyQueries = None


@dataclass(frozen=True, repr=False)
class RunSummary(Result):
    name: str
    revision: int
    params: dict[str, FieldValue]
    cost: dict[str, float]
    created_at: datetime
    version: int
    """From 1. The name alone means the latest, and `NAME@N` version N."""


@dataclass(frozen=True)
class RunHits(RunSummary):
    score_kind: ScoreKind | None
    run: dict[str, Ranking]


@dataclass(frozen=True, repr=False)
class Basis:
    """What a dataset's verdicts rest on."""

    dataset: str
    revision: int
    consensus: Method
    """How the labels were combined into verdicts."""
    consensus_note: str | None
    """Why that is not the dataset's own method, or why to be careful with it."""
    panel: list[str]
    tie_share: float | None
    """The share of the verdicts that are "relevant" because the vote was tied."""
    human_share: float | None
    """The share of the verdicts that people decided."""
    lapsed: int
    """Imported labels left out because their text has changed."""
    unmatched: int | None
    """Imported labels left out as their document is not a candidate. None in a batch's report."""
    truncated: int
    """How many of the judges' labels cover only the start of a long passage."""
    labelled_share: float | None
    """The share of all possible labels that the judges have given."""
    biased_subset: bool
    """Many labels are missing, and not at random, so the agreement may not hold for all."""


@dataclass(frozen=True, repr=False)
class DatasetMetrics(Basis, Metrics):
    judge_error: JudgeError
    """An interval for Semantic Recall that allows for the judges' mistakes. It needs a review."""


@dataclass(frozen=True, repr=False)
class BoughtMetrics(DatasetMetrics):
    batch: Batch | None
    """What `judge_missing` bought. None if nothing was missing."""


@dataclass(frozen=True, repr=False)
class DatasetComparison(Basis, Comparison):
    baseline_revision: int
    run_revision: int
    batch: Batch | None
    """What `judge_missing` bought, for all the runs together. None if nothing was missing."""


@dataclass(frozen=True, repr=False)
class DatasetMeasures(Basis, Measures):
    batch: Batch | None


@dataclass(frozen=True, repr=False)
class DatasetAgreement(Basis, Agreement):
    accuracy: Accuracy | None
    """How often the judges agree with people on a random sample. None in a batch's report."""
