"""The recalls of a run, and their analysis. Whatever is undefined is None."""

from dataclasses import dataclass

from semrecall.core.bootstrap import Interval
from semrecall.core.data.scores import ScoreKind
from semrecall.core.recall.estimates import Estimate, SemanticEstimate
from semrecall.core.result import Result


@dataclass(frozen=True)
class Spread:
    """Over candidates, pooled across queries."""

    count: int
    mean: float | None
    std: float | None
    median: float | None
    reason: str | None
    """Why there is no mean."""


@dataclass(frozen=True)
class ScoreStatistics:
    """In the truth's own units."""

    score: Spread
    gap: Spread
    """The step in score from a neighbor down to the next one, relevant or not."""


@dataclass(frozen=True)
class TolerancePoint(Estimate):
    """Tolerant Recall at one tolerance."""

    tolerance: float


@dataclass(frozen=True)
class Robustness:
    """The share of queries whose recall is at least `delta`."""

    delta: float
    recall: float | None
    semantic_recall: float | None
    semantic_recall_bounds: Interval | None
    tolerant_recall: float | None


@dataclass(frozen=True)
class Analysis:
    decided_queries: int
    """How many queries have all their verdicts. The fields up to `exact_r_precision` use these."""
    undecided_queries: int
    histogram: list[int] | None
    """How many queries have 0, 1, ..., k semantic neighbors."""
    semantic_neighbors: ScoreStatistics
    other_neighbors: ScoreStatistics
    rank_biserial: Estimate
    """1 if the exact search ranks every semantic neighbor first, and -1 if last."""
    r_precision: Estimate
    """For a query with n semantic neighbors, the share of them among the run's first n hits."""
    exact_r_precision: Estimate
    """The same for the exact search, which unlike its Semantic Recall need not be 1."""
    tolerance_curve: list[TolerancePoint]
    automatic_tolerance: float | None
    automatic_tolerance_reason: str | None
    robustness: list[Robustness]


@dataclass(frozen=True)
class Recalls:
    queries: int
    """How many queries have candidates."""
    recall: Estimate
    """The share of the exact top-k that the run found."""
    semantic_recall: SemanticEstimate
    """The share of the semantic neighbors, the relevant ones of the exact top-k, that it found."""
    tolerant_recall: Estimate
    """Recall, where a hit that scores almost as well can replace a missed neighbor."""


@dataclass(frozen=True)
class NeighborGroup(Recalls):
    """Queries with a similar number of semantic neighbors (SN)."""

    name: str
    """few, some, many, or unknown where undecided verdicts leave the group open."""
    label: str
    """Such as "20 ≤ SN < 80"."""


@dataclass(frozen=True)
class TagRecalls(Recalls):
    tag: str | None
    """None for the queries without the tag."""


@dataclass(frozen=True)
class QueryMetrics:
    recall: float | None
    semantic_recall: float | None
    semantic_recall_bounds: Interval | None
    tolerant_recall: float | None
    semantic_neighbors: int | None
    """None while any of the query's verdicts is undecided."""
    undecided: int
    """How many of its candidates have no verdict yet."""
    tied_hits: int
    missed_neighbors: list[str] | None
    """The semantic neighbors that the run missed, by rank. None without labels."""
    missed_undecided: list[str] | None
    """The misses that have no verdict yet."""


@dataclass(frozen=True)
class Diagnostics:
    """What a reader should know about the input before acting on the means."""

    requested_k: int | None
    """The k that was asked for, if the truth's lists were shorter than that."""
    tied_hits: int
    """How many hits count as a missed neighbor because they have the same score."""
    score_error: float | None
    """The run's median relative error on the scores that the truth also has."""
    hits_beating_truth: int
    """How many hits are not in the truth, yet score better than its last. It may be out of date."""
    run_beats_truth: bool
    """Some hits beat the truth and none trails it, so it is not exact and no gate passes."""
    run_equals_truth: bool
    """The run found the whole truth for every query. Check that the truth is really exact."""
    missing_queries: list[str]
    """The run has no hits for these, so they score 0."""
    empty_queries: list[str]
    """The truth has no candidates for these, so they are left out."""
    unknown_queries: list[str]
    """Only the run has these, so they are ignored."""
    unordered_queries: int
    """How many of the run's lists are not in the order of their scores."""


@dataclass(frozen=True, repr=False)
class Metrics(Result, Diagnostics, Recalls):
    k: int
    tolerance: float | None
    """None if it was to be automatic and the scores gave no value."""
    score_kind: ScoreKind | None
    groups: list[NeighborGroup]
    """The recalls again, by how many semantic neighbors a query has."""
    by_tag: list[TagRecalls] | None
    per_query: dict[str, QueryMetrics] | None
    analysis: Analysis | None
    notes: list[str]
