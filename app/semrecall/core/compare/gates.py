"""Rules that turn a result into pass, worse or undecided, for a nightly job.

A gate asks about the queries that it is given, and on those the mean is exact. So the interval
over queries is reported but never decides. Failing only on a significant drop would pass real ones:
if 2 of 200 queries lose all their semantic neighbors, the interval still reaches 0. Passing only
when the whole interval does would leave a small query set undecided.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import inf
from typing import Any, Literal, NamedTuple, get_args

from semrecall.core.bootstrap import MEAN_ROUNDING, Interval
from semrecall.core.compare.measure_names import (
    RECALLS,
    classic_among,
    cutoff_of,
    measure_name,
    measure_names,
    spelt_as,
)
from semrecall.core.compare.results import Comparison, Difference, Measures
from semrecall.core.compare.verdicts import BEATEN_TRUTH
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.estimates import (
    MIN_SHARE,
    Estimate,
    SemanticEstimate,
    check_share,
    too_few_neighbors,
)
from semrecall.core.recall.results import Metrics
from semrecall.core.wording import percent

GateOutcome = Literal["pass", "undecided", "worse"]


@dataclass(frozen=True)
class Gate:
    outcome: GateOutcome
    reason: str

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert gate` does what it seems to."""
        return self.outcome == "pass"


@dataclass(frozen=True)
class Limit:
    metric: str | None
    """None for a number alone."""
    value: float


Rule = str | float | Limit


class _Figure(NamedTuple):
    found: Estimate
    bounds: Interval | None
    caveat: str | None = None
    """Why it cannot pass."""


def parse_limit(rule: Rule) -> Limit:
    """From "recall=0.9", "P(rel=2)@10=0.5" or a number alone."""
    if isinstance(rule, Limit):
        return rule
    name, _, number = map(measure_name, str(rule).rpartition("="))
    cause = ""
    if re.fullmatch(r"\d+\.?\d*\s*%?|\.\d+\s*%", number) and not name.startswith("Num"):
        size = float(number.removesuffix("%"))
        if size <= 100 and (size > 1 or "%" in number):
            raise InvalidInputError(
                f"the rule {rule!r} needs a fraction from 0 to 1. For {size:g} points out of 100, "
                f"write {name}{'=' * bool(name)}{size / 100:g}"
            )
    with suppress(ValueError):
        if 0 <= (value := float(number)) <= 1 or (name.startswith("Num") and 0 <= value < inf):
            try:
                if name and name not in RECALLS:
                    cutoff_of(name)
                return Limit(name or None, value)
            except InvalidInputError as error:
                cause = f": {error}"
    raise InvalidInputError(
        f"the rule {rule!r} must be NUMBER or NAME=NUMBER, with a fraction from 0 to 1 and one "
        f"of {', '.join(RECALLS)} or a classic measure{cause or ', such as nDCG@10'}"
    )


def measures_for(measures: Sequence[str], limits: Sequence[Limit]) -> list[str]:
    """What must be measured so that the limits can be checked. Empty if the recalls will do."""
    named = [limit.metric for limit in limits if limit.metric]
    if not measures and not classic_among(named):
        return []
    has_bare = len(named) < len(limits)
    names = measure_names(measures) if measures else ["semantic_recall"] * has_bare
    for name in named:
        if not spelt_as(name, names):
            names.append(name)
    return names


def fail_under(
    result: Metrics | Measures | Comparison | Sequence[Comparison],
    *rules: Rule,
    min_share: float = MIN_SHARE,
) -> Gate:
    """Check that each named mean is at least its limit, as in `fail_under(result, "nDCG@10=0.6")`.

    The gate is true if it passes. Its `outcome` is "pass", "worse" or "undecided", and its `reason`
    says why. In a comparison, it checks the runs and not the baseline.

    A number alone applies to each measure that you asked for and that has no rule, or else to
    Semantic Recall. A rule on Semantic Recall is undecided unless `min_share` of the queries have a
    semantic neighbor.
    """
    check_share(min_share)

    def gates(one: Metrics | Measures | Comparison) -> Iterator[Gate]:
        for name, limit, figure in _chosen(one, _own_figures(one), rules):
            known = figure._replace(bounds=None if figure.found.mean is None else figure.bounds)
            yield _gate(name, name, known, limit, "", one, min_share)

    return worst(_of_each(result, gates))


def max_drop(
    comparison: Comparison | Sequence[Comparison], *rules: Rule, min_share: float = MIN_SHARE
) -> Gate:
    """Check that no named mean fell more than its limit, as in `max_drop(found, "recall=0.01")`.

    The drop is absolute: 0.01 lets 0.95 fall to 0.94. Every run must pass. The result, a number
    alone and `min_share` are as in `fail_under`.
    """
    check_share(min_share)

    def gates(one: Comparison) -> Iterator[Gate]:
        # Bounds on one side of the limit settle it, so one failed label does not stop the job.
        figures = {
            name: _Figure(found, found.bounds if found.queries else None, found.caveat)
            for name, found in one.all_measures().items()
        }
        for name, limit, figure in _chosen(one, figures, rules):
            if limit == 1 and not name.startswith("Num"):
                raise InvalidInputError(
                    f"{name} cannot fall by more than 1, so that rule could never fail. For 1 "
                    "point out of 100, write 0.01"
                )
            hidden = _hidden_drop(one.all_measures()[name], limit)
            figure = figure._replace(caveat=figure.caveat or hidden)
            what = f"the change in {name}"
            yield _gate(name, what, figure, 0 - limit, "+", one, min_share)

    return worst(_of_each(comparison, gates))


def _hidden_drop(found: Difference, limit: float) -> str | None:
    """A query that neither side searched scores 0 for both, which shrinks any drop."""
    share = found.share_with_hits
    if not (found.bounds and share and found.bounds[0] / share < -limit - MEAN_ROUNDING):
        return None
    return (
        f"neither side has hits for {percent(1 - share)} of the queries, and on the others it is "
        f"{found.bounds[0] / share:+.4f}. Search them all, or leave them out of the labels"
    )


def _of_each(result: Any, gates: Callable[[Any], Iterator[Gate]]) -> Iterator[Gate]:
    for one in result if isinstance(result, Sequence) else [result]:
        name = f"{one.run_name}: " if getattr(one, "runs_compared", 1) > 1 else ""
        yield from (replace(gate, reason=name + gate.reason) for gate in gates(one))


def _own_figures(result: Metrics | Measures | Comparison) -> dict[str, _Figure]:
    if isinstance(result, Measures):
        return {
            name: _Figure(Estimate(mean, None, result.ci95[name], result.queries, None), bounds)
            for name, mean in result.measures.items()
            for bounds in [result.bounds[name]]
        }
    if isinstance(result, Comparison):
        return {
            name: _Figure(
                Estimate(found.run, None, None, found.queries, found.run_reason),
                found.run_bounds,
                found.caveat if found.caveat == BEATEN_TRUTH else None,
            )
            for name, found in result.all_measures().items()
        }
    figures = {}
    for name in RECALLS:
        found = getattr(result, name)
        bounds = found.mean, found.mean
        if isinstance(found, SemanticEstimate):
            bounds = found.sampling_ci95 or found.bounds or bounds
        figures[name] = _Figure(found, bounds, BEATEN_TRUTH if result.run_beats_truth else None)
    return figures


def _chosen(
    result: object, figures: Mapping[str, _Figure], rules: Iterable[Rule]
) -> Iterator[tuple[str, float, _Figure]]:
    def find(name: str) -> str:
        if found := spelt_as(name, figures):
            return found
        raise InvalidInputError(
            f"a rule is about {name}, but the result has only {', '.join(figures)}"
        )

    limits = list(map(parse_limit, rules))
    named = {find(limit.metric) for limit in limits if limit.metric}
    others = [name for name in getattr(result, "measures", ()) if name not in named]
    for limit in limits:
        for name in map(find, [limit.metric] if limit.metric else others or ["semantic_recall"]):
            yield name, limit.value, figures[name]


def _gate(
    name: str, what: str, figure: _Figure, floor: float, sign: str, result: Any, min_share: float
) -> Gate:
    # Recall is over all the queries that count, which those of weight 0 do not.
    few = name == "semantic_recall" and too_few_neighbors(
        figure.found.queries, result.recall.queries, min_share
    )
    if figure.bounds and few:
        return Gate("undecided", f"{few}. Gate on another recall, or lower `min_share`")
    gate = _check(what, figure.found, figure.bounds, floor, sign)
    return (
        Gate("undecided", f"{gate.reason}, but {figure.caveat}") if gate and figure.caveat else gate
    )


def _check(what: str, found: Estimate, bounds: Interval | None, floor: float, sign: str) -> Gate:
    if bounds is None:
        return Gate("undecided", f"{what} has no value: {found.reason}")
    low, high = bounds
    # Enough digits that a figure just off the limit does not read as the limit.
    off = [abs(v - floor) for v in bounds if abs(v - floor) > MEAN_ROUNDING]
    style = f"{sign}.{next(n for n in range(4, 11) if min(off, default=1) >= 10**-n)}f"
    sampled = isinstance(found, SemanticEstimate) and found.estimated
    if low < floor - MEAN_ROUNDING <= high:
        return Gate(
            "undecided",
            f"missing labels leave {what} from {low:{style}} to {high:{style}}, on both sides of "
            f"{floor:g}{'. To settle it, use `judge_missing` with it in `limits`' * sampled}",
        )
    passes = low >= floor - MEAN_ROUNDING
    value = f"{low:{style}} to {high:{style}}" if found.mean is None else f"{found.mean:{style}}"
    if sampled:
        value = f"estimated at {value} (sampling interval {low:{style}} to {high:{style}})"
    reason = f"{what} is {value}, {'not ' * passes}under {floor:g}"
    if found.ci95 and not sampled:
        reason += f" (95% interval {found.ci95[0]:{style}} to {found.ci95[1]:{style}})"
    return Gate("pass" if passes else "worse", reason)


def worst(checked: Iterable[Gate]) -> Gate:
    gates = list(checked)
    if not gates:
        raise InvalidInputError('a gate needs at least one rule, such as "semantic_recall=0.95"')
    outcome = max((gate.outcome for gate in gates), key=get_args(GateOutcome).index)
    return Gate(outcome, "; ".join(gate.reason for gate in gates if gate.outcome == outcome))
