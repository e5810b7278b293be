"""A run's classic measures, and two runs side by side."""

from dataclasses import dataclass

from semrecall.core.bootstrap import Interval
from semrecall.core.data.scores import ScoreKind
from semrecall.core.recall.estimates import Estimate
from semrecall.core.result import Result


@dataclass(frozen=True, repr=False)
class Measures(Result):
    measures: dict[str, float]
    """Means over the judged queries. Counts, such as NumRet, are sums."""
    ci95: dict[str, Interval | None]
    queries: int
    judged_share: float
    """Of the run's hits for those queries, the share that the qrels list."""
    missing_queries: list[str]
    """The run has no hits for these, so they score 0."""
    unknown_queries: list[str]
    """The qrels have no labels for these, so they are ignored."""
    per_query: dict[str, dict[str, float]] | None
    notes: list[str]


@dataclass(frozen=True)
class Difference(Estimate):
    """`mean`, `std` and `ci95` are those of the difference, query by query."""

    bounds: Interval | None
    """Holds the mean however any undecided verdicts turn out."""
    baseline: float | None
    run: float | None
    """Each side's own mean. Undecided verdicts can leave these open and the difference settled."""
    baseline_reason: str | None
    run_reason: str | None
    better: int | None
    worse: int | None
    """How many queries surely are."""


@dataclass(frozen=True)
class QueryDifference:
    query_id: str
    recall: float | None
    semantic_recall: float | None
    semantic_recall_bounds: Interval | None
    tolerant_recall: float | None


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """A difference is the run's figure minus the baseline's."""

    k: int
    tolerance: float | None
    score_kind: ScoreKind | None
    queries: int
    recall: Difference
    semantic_recall: Difference
    tolerant_recall: Difference
    worse_queries: list[QueryDifference]
    """Those that lost in any recall: worst first, and cut short if there are many."""
    worse_total: int
    missing_from_baseline: list[str]
    """Only the run has hits for these, so they count as gains."""
    per_query: dict[str, QueryDifference] | None
    notes: list[str]
