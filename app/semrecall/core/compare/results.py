"""A run's classic measures, and runs beside a baseline."""

from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from semrecall.core.bootstrap import Interval
from semrecall.core.data.scores import ScoreKind
from semrecall.core.recall.estimates import Estimate
from semrecall.core.result import Result

Outcome = Literal["better", "worse", "not_distinguishable", "undecided"]


@dataclass(frozen=True, repr=False)
class Measures(Result):
    measures: dict[str, float]
    """Means over the judged queries. Counts, such as NumRet, are sums."""
    ci95: dict[str, Interval | None]
    bounds: dict[str, Interval]
    """On a dataset with judges: where each figure can end up once the unjudged hits have labels."""
    queries: int
    judged_share: float
    """The share of the run's hits that have a label."""
    judged_share_read: float
    """The same for only the hits that the measures read: the top 10 for nDCG@10."""
    missing_queries: list[str]
    """The run has no hits for these, so they score 0."""
    unknown_queries: list[str]
    """The qrels have no labels for these, so they are ignored."""
    per_query: dict[str, dict[str, float]] | None
    notes: list[str]


@dataclass(frozen=True)
class Difference(Estimate):
    """`mean`, `std` and `ci95` are of run minus baseline, query by query. Negative is worse."""

    bounds: Interval | None
    """The lowest and highest mean difference that the missing labels could lead to. `mean` is None
    until they are within 0.005.
    """
    baseline: float | None
    """The baseline's own mean."""
    run: float | None
    """The run's own mean. Missing labels can leave both None and still settle the difference."""
    baseline_reason: str | None
    run_reason: str | None
    baseline_bounds: Interval | None
    run_bounds: Interval | None
    baseline_judged: float | None
    run_judged: float | None
    """The share of the hits that a classic measure reads that have a label."""
    better: int | None
    worse: int | None
    """How many queries surely got worse. None instead of a 0 that missing labels could raise."""
    undecided_queries: int
    """How many queries missing labels could still make better or worse."""
    p: float | None
    """How often equally good systems would differ this much, corrected for the number of runs.
    None while the outcome is `undecided`.
    """
    outcome: Outcome | None
    """`better` or `worse` if `p` is at most 0.05; `undecided` if missing labels could change it."""
    unjudged_could_overturn: bool
    """With qrels: labels for the unjudged hits could change the outcome."""
    share_with_hits: float | None
    """The share of the queries for which either side has hits. The rest pull `mean` towards 0."""
    caveat: str | None
    """Why a gain may be false. No gate passes while there is one."""


@dataclass(frozen=True)
class QueryDifference:
    query_id: str
    text: str | None
    recall: float | None
    semantic_recall: float | None
    semantic_recall_bounds: Interval | None
    tolerant_recall: float | None
    measures: dict[str, float | None]
    bounds: dict[str, Interval | None]


@dataclass(frozen=True)
class Differences:
    queries: int
    recall: Difference | None
    semantic_recall: Difference | None
    tolerant_recall: Difference | None
    """None without a truth."""
    measures: dict[str, Difference]
    """The measures that were asked for, by name."""

    def all_measures(self) -> dict[str, Difference]:
        """Those that were asked for, and then the other recalls."""
        recalls = {"recall": self.recall, "semantic_recall": self.semantic_recall}
        recalls["tolerant_recall"] = self.tolerant_recall
        return self.measures | {name: found for name, found in recalls.items() if found}


@dataclass(frozen=True)
class TagDifferences(Differences):
    """Each `p` is corrected for the number of tag values too."""

    tag: str | None
    """None for the queries without the tag."""


@dataclass(frozen=True, repr=False)
class Comparison(Result, Differences):
    """A difference is the run's figure minus the baseline's."""

    baseline_name: str
    run_name: str
    runs_compared: int
    verdict: str
    """The outcome in one sentence."""
    k: int | None
    tolerance: float | None
    score_kind: ScoreKind | None
    by_tag: list[TagDifferences] | None
    worse_queries: list[QueryDifference]
    """The 100 queries that lost most in a measure asked for, or else in a recall; worst first."""
    worse_total: int
    missing_from_baseline: list[str]
    """Only the run has hits for these, so they count as gains."""
    per_query: dict[str, QueryDifference] | None
    notes: list[str]


_C = TypeVar("_C", bound=Comparison)


class Comparisons(Result, list[_C], Generic[_C]):
    """One for each run, in their order. They print as one table."""

    def to_dict(self) -> dict[str, Any]:
        return {"items": [found.to_dict() for found in self], "next": None}
