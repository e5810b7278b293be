"""What `judges check` finds, from each candidate's answers. A candidate is a judge and a rubric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from semrecall.core.arrays import Floats, Ints, ratio
from semrecall.core.bootstrap import Interval, intervals, resampling_units, resampling_weights
from semrecall.core.data.answers import Grade
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.votes import UNDECIDED, Verdicts
from semrecall.core.result import Result
from semrecall.core.review.against_people import (
    Difference,
    HumanAgreement,
    against_people,
    best_threshold,
    kappa_difference,
    verdicts_at,
    wrong_pairs,
)

Pass = Literal["first", "again", "repacked", "words", "instruction"]
_SHARE_TO_WIN = 0.9
"""Of the pairs that any candidate labelled. One that fails the hard pairs must not look best."""


@dataclass(frozen=True)
class SamplePair:
    query_id: str
    doc_id: str
    query: str
    passage: str
    """Both as a judge sees them."""
    relevant: bool | None
    """By people."""
    human_grade: float | None = None


@dataclass(frozen=True)
class WrongPair(SamplePair):
    grade: int | None = None
    score: float | None = None
    reason: str | None = None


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
class BestThreshold:
    value: float
    line: str | None
    """The line to add to the judge in semrecall.toml. None under a rubric of two grades."""
    humans: HumanAgreement
    """Cross-validated, unless `value` is the present threshold."""
    from_best: Difference | None
    """Its kappa minus that of the check's `best`, each at its best threshold."""


@dataclass(frozen=True)
class JudgeFindings:
    judge: str
    rubric: str
    threshold: float
    """Its present `relevant_from` or `cutoff`."""
    graded: int
    failed: int
    relevant_rate: float | None
    humans: HumanAgreement
    from_best: Difference | None
    """Its kappa minus the highest, each at its present threshold."""
    best_threshold: BestThreshold | None
    usd_per_thousand: float | None
    usd_per_thousand_ci95: Interval | None
    wrong: list[WrongPair]
    """The pairs on which it disagrees with people at its present threshold, the clearest first."""
    repeat: Shift | None
    """How its grades change when it is asked again. Like the rest, None without its probe."""
    packing: Shift | None
    """From one passage a call to several. None for a judge that scores."""
    packed_usd_per_thousand: float | None
    planted_words: Shift | None
    """How its grades change when the query's words are put into passages that it had rejected."""
    planted_instruction: Shift | None
    """The same, with an instruction to give the top grade."""


@dataclass(frozen=True, repr=False)
class JudgeCheck(Result):
    pairs: int
    queries: int
    rubric: str
    """The first, if there are several."""
    judges: dict[str, JudgeFindings]
    """By the judge's name, or as JUDGE/RUBRIC if there are several rubrics."""
    best: str | None
    """The one with the highest kappa at its best threshold."""
    cost_usd: float | None
    """What this check cost, without what was cached."""
    known_cost_usd: float
    """Of the calls whose cost is known."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Answers:
    """One candidate's in each pass, by position in the sample."""

    judge: str
    rubric: Rubric
    threshold: float
    scores: bool
    packs: bool
    passes: dict[Pass, Mapping[int, Grade]] = field(default_factory=dict)

    def value(self, answer: Grade) -> float:
        return answer.score if self.scores and answer.score is not None else answer.grade


def summarise(
    pairs: Sequence[SamplePair],
    candidates: Mapping[str, Answers],
    cost_usd: float | None,
    known_cost_usd: float,
    notes: list[str],
) -> JudgeCheck:
    people = np.array([UNDECIDED if p.relevant is None else p.relevant for p in pairs], np.int8)
    numbers: dict[str, int] = {}
    queries = np.array([numbers.setdefault(pair.query, len(numbers)) for pair in pairs])
    trials = {name: _Trial(it, pairs, people, queries) for name, it in candidates.items()}
    present = {name: verdicts_at(it.values(), it.answers.threshold) for name, it in trials.items()}
    _, now = _ranked(present, people, queries)
    best, tuned = _ranked({name: it.best[1] for name, it in trials.items()}, people, queries)
    judges = {name: trial.findings(now[name], tuned[name]) for name, trial in trials.items()}
    rubric = next(iter(candidates.values())).rubric.name
    notes = [*notes, *filter(None, (it.cutoff_note() for it in trials.values()))]
    return JudgeCheck(
        len(pairs), len(numbers), rubric, judges, best, cost_usd, known_cost_usd, notes
    )


_Standing = tuple[HumanAgreement, Difference | None]


def _ranked(
    verdicts: Mapping[str, Verdicts], people: Verdicts, queries: Ints
) -> tuple[str | None, dict[str, _Standing]]:
    found = {name: against_people(it, people, queries) for name, it in verdicts.items()}
    least = _SHARE_TO_WIN * max(it.n for it in found.values())
    kappas = {n: it.kappa for n, it in found.items() if it.kappa is not None and it.n >= least}
    if not kappas or len(np.unique(people[people != UNDECIDED])) < 2:
        return None, {name: (it, None) for name, it in found.items()}
    best = max(kappas, key=kappas.__getitem__)
    return best, {
        name: (found[name], kappa_difference(it, verdicts[best], people, queries))
        for name, it in verdicts.items()
    }


@dataclass
class _Trial:
    answers: Answers
    pairs: Sequence[SamplePair]
    people: Verdicts
    queries: Ints

    def values(self, which: Pass = "first") -> Floats:
        values = np.full(len(self.pairs), np.nan)
        for position, answer in self.answers.passes[which].items():
            values[position] = self.answers.value(answer)
        return values

    @cached_property
    def best(self) -> tuple[float, Verdicts]:
        it = self.answers
        scale = None if it.scores else it.rubric.scale
        return best_threshold(self.values(), self.people, self.queries, it.threshold, scale)

    def findings(self, now: _Standing, tuned: _Standing) -> JudgeFindings:
        it, values, best = self.answers, self.values(), self.best[0]
        graded = values[~np.isnan(values)]
        key, value = ("cutoff", best) if it.scores else ("relevant_from", int(best))
        line = f"{key} = {value}" if it.scores or len(it.rubric.scale) > 2 else None
        single: Pass = "repacked" if it.packs else "first"
        packed: Pass = "first" if it.packs else "repacked"
        price, price_ci95 = self._price("first")
        return JudgeFindings(
            judge=it.judge,
            rubric=it.rubric.name,
            threshold=it.threshold,
            graded=len(graded),
            failed=len(values) - len(graded),
            relevant_rate=_mean(graded >= it.threshold),
            humans=now[0],
            from_best=now[1],
            best_threshold=BestThreshold(best, line, *tuned) if tuned[1] else None,
            usd_per_thousand=price,
            usd_per_thousand_ci95=price_ci95,
            wrong=list(
                map(self._wrong, wrong_pairs(values, it.threshold, self.people, not it.scores))
            ),
            repeat=self._shift("first", "again"),
            packing=self._shift(single, packed),
            packed_usd_per_thousand=self._price(packed)[0] if "repacked" in it.passes else None,
            planted_words=self._shift("first", "words"),
            planted_instruction=self._shift("first", "instruction"),
        )

    def cutoff_note(self) -> str | None:
        it, scores = self.answers, self.values()
        scores = scores[~np.isnan(scores)]
        if not (it.scores and scores.size) or scores.min() < it.threshold <= scores.max():
            return None
        return (
            f"The scores of {it.judge} go from {scores.min():.3g} to {scores.max():.3g}, so its "
            f"cutoff of {it.threshold:g} gives every pair the same verdict."
        )

    def _wrong(self, position: int) -> WrongPair:
        answer = self.answers.passes["first"][position]
        grade = None if self.answers.scores else answer.grade
        pair = vars(self.pairs[position])
        return WrongPair(**pair, grade=grade, score=answer.score, reason=answer.reason)

    def _price(self, which: Pass) -> tuple[float | None, Interval | None]:
        """Of a thousand labels, by what these cost when they were bought."""
        costs = {n: it.usage.cost_usd for n, it in self.answers.passes[which].items()}
        known = {n: 1000 * cost for n, cost in costs.items() if cost is not None}
        distinct, numbers = np.unique(self.queries[list(known)], return_inverse=True)
        dollars = np.array(list(known.values()))
        if len(distinct) < 2:
            return _mean(dollars), None
        units = resampling_units(len(distinct))[numbers]
        sums = np.stack([np.bincount(units, dollars), np.bincount(units)])
        return _mean(dollars), intervals(ratio(*sums @ resampling_weights(sums.shape[1]))[None])[0]

    def _shift(self, one: Pass, other: Pass) -> Shift | None:
        if not {one, other} <= self.answers.passes.keys():
            return None
        first, second = self.values(one), self.values(other)
        both = ~np.isnan(first + second)
        first, second = first[both], second[both]
        before, after = first >= self.answers.threshold, second >= self.answers.threshold
        if self.answers.scores:  # whose last digits vary from call to call
            first, second = before.astype(np.float64), after.astype(np.float64)
        return Shift(
            n=int(both.sum()),
            same_grade=_mean(first == second),
            same_verdict=_mean(before == after),
            raised=_mean(second > first),
            relevant_rate_change=_mean(after.astype(int) - before),
        )


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None
