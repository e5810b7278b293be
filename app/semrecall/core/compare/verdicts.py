"""From the differences of each query to a tested difference of means, and to a plain sentence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from semrecall.core.arrays import Bools, Ints
from semrecall.core.bootstrap import MEAN_ROUNDING, Interval
from semrecall.core.compare.measures import judged_share
from semrecall.core.compare.results import Difference, Outcome
from semrecall.core.compare.scores import PValues, Scores
from semrecall.core.compare.significance import ALPHA, holm
from semrecall.core.data.pairs import ABSENT, positions
from semrecall.core.recall.estimates import WIDEST_BOUNDS
from semrecall.core.weights import Weights

BEATEN_TRUTH = (
    "every hit that is not in the truth scores better than the truth's last, so the truth and a "
    "run were swapped, or the truth is out of date"
)


@dataclass(frozen=True)
class Paired:
    """A run and its baseline on one measure."""

    baseline: Scores
    run: Scores
    change: Scores
    if_judged: Scores | None = None
    """With qrels: the change with the bounds that labels for the unjudged hits would have."""
    hits_judged: Ints | None = None
    """For a classic measure: the baseline's and the run's, as `ClassicMeasures` gives them."""
    caveat: str | None = None
    no_hits: frozenset[str] = frozenset()
    """The queries for which neither has a hit."""

    def share_with_hits(self) -> float | None:
        change = self.change
        weights = ~np.isnan(change.low) * (1.0 if change.weights is None else change.weights)
        searched = [query_id not in self.no_hits for query_id in change.query_ids]
        return float(weights[searched].sum() / weights.sum()) if weights.any() else None

    def of_queries(self, query_ids: Sequence[str]) -> Self:
        moved = self._with_each(lambda scores: scores.of_queries(query_ids))
        if self.hits_judged is None:
            return moved
        rows = positions(self.change.query_ids, query_ids)
        return replace(moved, hits_judged=self.hits_judged[..., rows] * (rows != ABSENT))

    def weighted(self, weights: Weights | None) -> Self:
        return self._with_each(lambda scores: scores.weighted(weights))

    def _with_each(self, changed: Callable[[Scores], Scores]) -> Self:
        parts = {name: changed(s) for name, s in vars(self).items() if isinstance(s, Scores)}
        return replace(self, **parts)  # type: ignore[arg-type]


def differences(family: Sequence[Mapping[str, Paired]]) -> list[dict[str, Difference]]:
    """For each measure, the tests are corrected for the size of the family."""
    found: list[dict[str, Difference]] = [{} for _ in family]
    for name in family[0]:
        members = [measures[name] for measures in family]
        tests = np.array([(paired.if_judged or paired.change).p_values() for paired in members])
        corrected = np.apply_along_axis(holm, 0, tests.astype(np.float64)).tolist()
        for results, paired, p in zip(found, members, corrected, strict=True):
            results[name] = _difference(paired, PValues(*p))
    return found


def _difference(paired: Paired, p: PValues) -> Difference:
    change, old, new = paired.change, paired.baseline.estimate(), paired.run.estimate()
    mean, bounds = change.estimate(), change.bounds()
    # What the labels so far give can be far from the answer, even in its sign.
    if mean.mean is not None and bounds and bounds[1] - bounds[0] > WIDEST_BOUNDS + MEAN_ROUNDING:
        mean = replace(mean, mean=None, std=None, ci95=None, reason="labels are missing")
    is_open = p.least <= ALPHA < p.most
    outcome: Outcome | None = "not_distinguishable"
    if bounds is None:
        outcome = None
    elif paired.if_judged is None and (is_open or (mean.mean is None and p.most > ALPHA)):
        outcome = "undecided"
    elif p.found <= ALPHA:
        weights = 1.0 if change.weights is None else change.weights
        outcome = "better" if np.nansum(weights * change.value) > 0 else "worse"

    counts = ~np.isnan(change.value)
    better, worse = counts & (change.low > 0), counts & (change.high < 0)
    may_gain, may_lose = (change.high > 0) & ~better, (change.low < 0) & ~worse

    def surely(sure: Bools, possibly: Bools) -> int | None:
        return int(sure.sum()) if sure.any() or (counts.any() and not possibly.any()) else None

    shown = p.found if mean.mean is not None else p.most if p.most <= ALPHA else None
    judged = [None] * 2 if paired.hits_judged is None else [*map(judged_share, paired.hits_judged)]
    return Difference(
        **vars(mean),
        bounds=bounds,
        baseline=old.mean,
        run=new.mean,
        baseline_reason=old.reason,
        run_reason=new.reason,
        baseline_bounds=paired.baseline.bounds(),
        run_bounds=paired.run.bounds(),
        baseline_judged=judged[0],
        run_judged=judged[1],
        better=surely(better, may_gain),
        worse=surely(worse, may_lose),
        undecided_queries=int((may_gain | may_lose).sum()),
        p=None if outcome == "undecided" else shown,
        outcome=outcome,
        unjudged_could_overturn=is_open and paired.if_judged is not None,
        share_with_hits=paired.share_with_hits(),
        caveat=paired.caveat,
    )


def sentence(
    baseline: str, run: str, found: Mapping[str, Difference], measures: Sequence[str]
) -> str:
    """On the measures asked for. Without any, on Semantic Recall or, failing that, on recall."""
    if not measures:
        fallback = {None: ["recall"], "undecided": ["semantic_recall", "recall"]}
        measures = fallback.get(found["semantic_recall"].outcome, ["semantic_recall"])
    clauses = [
        _clause("it" if number else baseline, name, found[name])
        for number, name in enumerate(measures)
    ]
    caveats = dict.fromkeys(filter(None, (found[name].caveat for name in measures)))
    return f"{run} is {'; '.join([*clauses, *(f'note that {text}' for text in caveats)])}."


def _clause(baseline: str, name: str, found: Difference) -> str:
    if found.bounds is None:
        return f"not comparable with {baseline} in {name}, as {found.reason}"
    if found.outcome == "undecided":
        return (
            f"undecided against {baseline} in {name}, as missing labels leave the difference "
            f"anywhere from {_span(found.bounds)}"
        )
    size = _span(found.bounds) if found.mean is None else f"{found.mean:+.4f}"
    figures = f"{size}, {p_text(found.p or 1, 'p ')}"
    if found.outcome == "not_distinguishable":
        queries = f"{found.queries:,} {'query' if found.queries == 1 else 'queries'}"
        clause = f"not distinguishable from {baseline} in {name} on {queries} ({figures})"
    else:
        clause = f"{found.outcome} than {baseline} in {name} ({figures})"
    return (
        clause
        + ", though labels for the unjudged hits could change that" * found.unjudged_could_overturn
    )


def _span(ends: Interval) -> str:
    return f"{ends[0]:+.4f} to {ends[1]:+.4f}"


def p_text(p: float, name: str = "") -> str:
    """Rounded up, so that a p just over the limit never reads as on it."""
    if p < 0.001:
        return f"{name}< 0.001"
    return f"{name and f'{name}= '}{np.ceil(p * 1000 - 1e-9) / 1000:.3f}"
