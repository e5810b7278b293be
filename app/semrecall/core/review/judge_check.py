"""What a trial of a judge on a sample of pairs shows, from its grades in several passes."""

from dataclasses import dataclass

import numpy as np

from semrecall.core.agreement.report import agreement
from semrecall.core.arrays import Ints
from semrecall.core.bootstrap import Interval
from semrecall.core.data.votes import MISSING, UNDECIDED, Grades, Rater, Verdicts, Votes
from semrecall.core.result import Result


@dataclass(frozen=True)
class HumanAgreement:
    n: int
    kappa: float | None
    kappa_ci95: Interval | None
    relevant_rate: float | None
    """By the humans, on those pairs."""


@dataclass(frozen=True)
class Shift:
    """How another pass differs from the first, on the `n` pairs that both graded."""

    n: int
    same_grade: float | None
    same_verdict: float | None
    raised: float | None
    """The share whose grade went up."""
    relevant_rate_change: float | None


@dataclass(frozen=True)
class JudgeFindings:
    graded: int
    failed: int
    relevant_rate: float | None
    humans: HumanAgreement
    repeat: Shift
    packing: Shift | None
    """From one passage a call to several. None for a local judge."""
    planted_words: Shift
    planted_instruction: Shift
    """These two are on the pairs that the judge first found not relevant."""
    usd_per_thousand: float | None
    packed_usd_per_thousand: float | None


@dataclass(frozen=True, repr=False)
class JudgeCheck(Result):
    pairs: int
    queries: int
    rubric: str
    judges: dict[str, JudgeFindings]
    cost_usd: float | None
    """Of this trial, net of the cache."""


def mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None


def shift(first: Grades, second: Grades, relevant_from: int) -> Shift:
    both = (first != MISSING) & (second != MISSING)
    first, second = first[both], second[both]
    before, after = first >= relevant_from, second >= relevant_from
    return Shift(
        n=int(both.sum()),
        same_grade=mean(first == second),
        same_verdict=mean(before == after),
        raised=mean(second > first),
        relevant_rate_change=mean(after.astype(int) - before),
    )


def against_humans(
    grades: Grades, relevant_from: int, humans: Verdicts, sizes: Ints
) -> HumanAgreement:
    """`sizes` gives the number of pairs of each query, which the interval resamples."""
    rows = [
        np.where(grades == MISSING, MISSING, grades >= relevant_from),
        np.where(humans == UNDECIDED, MISSING, humans),
    ]
    raters = [Rater("judge", "judge", (0, 1), 1, True), Rater("human", "human", (0, 1), 1, False)]
    names, offsets = [str(query) for query in range(len(sizes))], np.cumsum([0, *sizes])
    for pair in agreement(Votes(raters, np.array(rows, np.int8), names, offsets)).pairs:
        return HumanAgreement(pair.n, pair.kappa, pair.kappa_ci95, pair.relevant_rate_b)
    return HumanAgreement(0, None, None, None)
