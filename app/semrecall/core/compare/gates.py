"""Rules that turn a result into pass, worse or undecided, for a nightly job.

A gate asks about the queries that it is given, and on those the mean is exact. So the sampling
interval is reported but never decides; docs/metrics.md gives the argument.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from semrecall.core.bootstrap import MEAN_ROUNDING, Interval
from semrecall.core.compare.results import Comparison, Difference
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.estimates import MIN_SHARE, Estimate, check_share, too_few_neighbors
from semrecall.core.recall.results import Metrics

GateOutcome = Literal["pass", "undecided", "worse"]
RecallName = Literal["recall", "semantic_recall", "tolerant_recall"]


@dataclass(frozen=True)
class Gate:
    outcome: GateOutcome
    reason: str

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert gate` does what it seems to."""
        return self.outcome == "pass"


@dataclass(frozen=True)
class Limit:
    metric: RecallName
    value: float


def parse_limit(rule: str | float | Limit) -> Limit:
    """From "recall=0.9". A number alone is about Semantic Recall."""
    if isinstance(rule, Limit):
        return rule
    name, _, number = str(rule).rpartition("=")
    name = "_".join(name.lower().replace("-", " ").split()) or "semantic_recall"
    names: tuple[RecallName, ...] = get_args(RecallName)
    for metric in names:
        try:
            if metric == name and 0 <= float(number) <= 1:
                return Limit(metric, float(number))
        except ValueError:
            break
    raise InvalidInputError(
        f"the rule {rule!r} must be NAME=NUMBER, with one of {', '.join(names)} and a fraction "
        f"from 0 to 1"
    )


def fail_under(metrics: Metrics, *rules: str | float | Limit, min_share: float = MIN_SHARE) -> Gate:
    """Is each named mean at least its limit? For example `"semantic_recall=0.95"`.

    A rule on Semantic Recall is undecided unless `min_share` of the queries have a semantic
    neighbor.
    """
    check_share(min_share)

    def check(limit: Limit) -> Gate:
        found: Estimate = getattr(metrics, limit.metric)
        bounds = metrics.semantic_recall.bounds if limit.metric == "semantic_recall" else None
        known = None if found.mean is None else bounds or (found.mean, found.mean)
        if known and (why := _too_few(limit, found, metrics.queries, min_share)):
            return Gate("undecided", why)
        return _check(limit.metric, found, known, limit.value, sign="")

    return _worst(map(check, map(parse_limit, rules)))


def max_drop(
    comparison: Comparison, *rules: str | float | Limit, min_share: float = MIN_SHARE
) -> Gate:
    """Is each named mean at most its limit below the baseline's? For example `"recall=0.01"`.

    `min_share` is as in `fail_under`.
    """
    check_share(min_share)

    def check(limit: Limit) -> Gate:
        found: Difference = getattr(comparison, limit.metric)
        # Bounds on one side of the limit settle it, so one failed label does not stop the job.
        known = found.bounds if found.queries else None
        if known and (why := _too_few(limit, found, comparison.queries, min_share)):
            return Gate("undecided", why)
        gate = _check(f"the change in {limit.metric}", found, known, 0 - limit.value, "+")
        if gate and (lacking := comparison.missing_from_baseline):
            return Gate(
                "undecided",
                f"the baseline has no hits for {len(lacking)} of the run's queries, such as "
                f"{lacking[0]!r}, and their gains could hide a drop in {limit.metric}",
            )
        return gate

    return _worst(map(check, map(parse_limit, rules)))


def _too_few(limit: Limit, found: Estimate, queries: int, min_share: float) -> str | None:
    why = limit.metric == "semantic_recall" and too_few_neighbors(found.queries, queries, min_share)
    return f"{why}. Gate on another recall, or lower `min_share`" if why else None


def _check(what: str, found: Estimate, bounds: Interval | None, floor: float, sign: str) -> Gate:
    if bounds is None:
        return Gate("undecided", f"{what} has no value: {found.reason}")
    low, high = bounds
    # Enough digits that a figure just off the limit does not read as the limit.
    off = [abs(v - floor) for v in bounds if abs(v - floor) > MEAN_ROUNDING]
    style = f"{sign}.{next(n for n in range(4, 11) if min(off, default=1) >= 10**-n)}f"
    if low < floor - MEAN_ROUNDING <= high:
        return Gate(
            "undecided",
            f"undecided verdicts leave {what} from {low:{style}} to {high:{style}}, on both "
            f"sides of {floor:g}",
        )
    passes = low >= floor - MEAN_ROUNDING
    value = f"{low:{style}} to {high:{style}}" if found.mean is None else f"{found.mean:{style}}"
    reason = f"{what} is {value}, {'not ' * passes}under {floor:g}"
    if found.ci95:
        reason += f" (95% interval {found.ci95[0]:{style}} to {found.ci95[1]:{style}})"
    return Gate("pass" if passes else "worse", reason)


def _worst(checked: Iterable[Gate]) -> Gate:
    gates = list(checked)
    if not gates:
        raise InvalidInputError('a gate needs at least one rule, such as "semantic_recall=0.95"')
    outcome = max((gate.outcome for gate in gates), key=get_args(GateOutcome).index)
    return Gate(outcome, "; ".join(gate.reason for gate in gates if gate.outcome == outcome))
