"""Picking among a dataset's stored runs, and their history."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, FailFast, Field

from semrecall.core.bootstrap import Interval
from semrecall.core.data.rubric import MAX_GRADE
from semrecall.core.data.text import FieldValue
from semrecall.core.recall.estimates import MIN_SHARE, Estimate
from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE
from semrecall.core.result import Result
from semrecall.core.tuning.among_runs import Outcome
from semrecall.core.tuning.results import Savings
from semrecall.schemas.candidates import QueryIn
from semrecall.schemas.metrics import RunSummary
from semrecall.schemas.values import Name, Request, Revision, Score, Text, Weights, Whole


class HitTextsRequest(Request):
    queries: Annotated[list[QueryIn], FailFast(), Field(min_length=1)]


@dataclass(frozen=True)
class HitTexts:
    pool_revision: int
    """Send this as `pool_revision` when you compare or evaluate with `judge_missing`."""


class StoredRunsRequest(Request):
    measures: list[Text] | None = Field(
        default=None,
        max_length=100,
        description="By default the three recalls, and on a pool nDCG@10.",
    )
    k: Annotated[Whole, Field(ge=1)] | None = None
    """Score the recalls on the top k. By default as deep as both the truth and the runs go."""
    tolerance: Annotated[Score, Field(ge=0, lt=1)] | Literal["auto"] = DEFAULT_TOLERANCE
    """For Tolerant Recall: how much worse a hit may score than the neighbor that it replaces."""
    relevant_from: Annotated[Score, Field(ge=-MAX_GRADE, le=MAX_GRADE)] | None = Field(
        default=None, description="For classic measures: the lowest relevant grade."
    )
    source: Name | None = None
    """For classic measures: use only the labels of this judge or imported source."""
    revision: Revision | None = Field(
        default=None, description="Score every run against this revision, not its own."
    )
    weights: Weights = None


def check_target(target: float) -> float:
    if not 0 < target <= 1:
        raise ValueError("it must be a fraction up to 1, such as 0.95")
    return target


class PickRequest(StoredRunsRequest):
    target: Annotated[Score, AfterValidator(check_target)]
    """The mean that a run must reach, such as 0.95."""
    cost: Text | None = None
    """Which stored cost to minimise. By default the one that most runs have."""
    min_share: Annotated[Score, Field(ge=0, le=1)] = MIN_SHARE
    """Pick by Semantic Recall only if this share of the queries has a semantic neighbor."""
    seed: Annotated[
        Whole, Field(ge=0, description="The seed that splits the queries for cross-validation.")
    ] = 0


class HistoryRequest(StoredRunsRequest):
    run: Name | None = Field(default=None, description="By default every stored run.")
    last: Annotated[Whole, Field(ge=1, description="How many versions of each run.")] = 30


@dataclass(frozen=True)
class Figure(Estimate):
    bounds: Interval | None
    """The lowest and highest mean that the missing labels could lead to."""
    estimated: bool
    """The mean comes from the sample of labels that `precision` bought for this run."""
    sampling_ci95: Interval | None


@dataclass(frozen=True, repr=False)
class ScoredVersion(RunSummary):
    k: int | None
    """The k of the recalls."""
    measures: dict[str, Figure]
    """Empty if it cannot be scored. The next two are then None."""
    depth: int | None
    """The length of its longest list."""
    missing_queries: int | None
    """How many of the dataset's queries it has no hits for. They score 0."""
    reason: str | None
    """Why it cannot be scored or, in a pick, chosen."""


@dataclass(frozen=True, repr=False)
class History(Result):
    dataset: str
    measures: list[str]
    runs: list[ScoredVersion]
    """By name, and then the oldest first."""
    notes: list[str]


@dataclass(frozen=True, repr=False)
class Contender(ScoredVersion):
    floors: dict[str, float | None]
    """What must reach the target: the mean less the margin, with missing labels at their worst."""
    outcomes: dict[str, Outcome | None]


@dataclass(frozen=True)
class RunSetting:
    run: str
    params: dict[str, FieldValue]
    cost: float
    bytes_read: float | None
    latency_ms: float | None
    in_sample: dict[str, float | None]
    """The means on all queries, with missing labels at their worst."""


@dataclass(frozen=True)
class PickedRun(RunSetting):
    reached: bool
    """If false, no run meets the target, and this is the nearest."""
    held_out: dict[str, float | None]
    """What a run picked this way scores on queries that were not used to pick it."""
    held_out_ci95: dict[str, Interval | None]
    held_out_cost: float | None


@dataclass(frozen=True, repr=False)
class RunPicks(Result):
    """For each measure, the cheapest stored run that meets the target."""

    dataset: str
    revision: int
    k: int | None
    target: float
    cost: str
    seed: int
    trials: int
    """How many runs could be picked."""
    queries: dict[str, int]
    too_few_queries: dict[str, bool]
    reasons: dict[str, str | None]
    """Why a measure has no pick."""
    best: dict[str, PickedRun | None]
    equal_quality: dict[str, PickedRun | None]
    """The cheapest runs with as much Semantic and Tolerant Recall as the pick for recall."""
    savings: Savings
    frontier: list[RunSetting]
    """The runs that beat every cheaper one in some measure, the cheapest first."""
    runs: list[Contender]
    """The latest version of every stored run: the cheapest first, and those without a cost last."""
    notes: list[str]
