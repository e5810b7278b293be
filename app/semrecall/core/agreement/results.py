"""The agreement report. Values are plain, and whatever is undefined is None.

Statistics are on relevant or not, unless their name starts with `graded`.
"""

from dataclasses import dataclass

from semrecall.core.bootstrap import Interval
from semrecall.core.data.votes import RaterKind
from semrecall.core.result import Result


@dataclass(frozen=True)
class RaterSummary:
    kind: RaterKind
    in_panel: bool
    labels: int
    relevant_rate: float | None
    """The share of its labels that say relevant."""
    grades: dict[str, int]
    """How often it gave each grade of its scale."""


@dataclass(frozen=True)
class PairAgreement:
    a: str
    b: str
    n: int
    """How many candidates both labelled. All the figures are measured on those."""
    agreement: float | None
    """The share on which both say relevant, or both say not relevant."""
    agreement_ci95: Interval | None
    agreement_relevant: float | None
    """When either says relevant, how often the other does too."""
    agreement_not_relevant: float | None
    kappa: float | None
    """Cohen's kappa on relevant or not: 1 is perfect, and 0 is no better than chance."""
    kappa_ci95: Interval | None
    relevant_rate_a: float | None
    relevant_rate_b: float | None
    more_lenient: str | None
    """The one that calls more of them relevant."""
    graded_agreement: float | None
    graded_kappa: float | None
    """Cohen's kappa on the grades, unweighted."""
    graded_alpha: float | None
    """Krippendorff's ordinal alpha on the grades."""
    scale: list[int] | None
    """The grades along `confusion`; None if the two share no scale, and it is then binary."""
    confusion: list[list[int]]
    """Rows are a's answers and columns b's, ascending."""
    binary_confusion: list[list[int]]


@dataclass(frozen=True)
class QueryAgreement:
    query_id: str
    n: int
    """Its candidates with two or more labels."""
    agreement: float
    """The share of pairs of labels on one candidate that agree."""
    disputed: int


@dataclass(frozen=True)
class PanelAgreement:
    fleiss_kappa: float | None
    """On the `complete` candidates."""
    fleiss_kappa_ci95: Interval | None
    krippendorff_alpha: float | None
    """On the candidates that two or more of the panel labelled."""
    krippendorff_alpha_ci95: Interval | None
    graded_fleiss_kappa: float | None
    graded_alpha: float | None
    complete: int
    """Candidates that the whole panel labelled."""


@dataclass(frozen=True)
class Statistics(PanelAgreement):
    queries: int
    candidates: int
    judges: dict[str, RaterSummary]
    pairs: list[PairAgreement]
    """Every two judges or sources that labelled a candidate in common."""


@dataclass(frozen=True)
class TagAgreement(Statistics):
    tag: str | None
    """None for the queries without the tag."""


@dataclass(frozen=True, repr=False)
class Agreement(Result, Statistics):
    panel: list[str]
    kappa_with_people: dict[str, float | None]
    """Each model's kappa with the people's majority verdict on each candidate."""
    per_query: list[QueryAgreement]
    """The 100 queries with the least agreement, the worst first."""
    per_query_total: int
    per_query_raters: list[str]
    """Whom `per_query` compares: the panel, or all sources if the panel has fewer than two."""
    by_tag: list[TagAgreement] | None
