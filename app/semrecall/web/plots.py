"""The paper's plots, and those of stored runs. Each is None where its figures are all unknown."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

import numpy as np
from markupsafe import Markup

from semrecall.core.bootstrap import Interval
from semrecall.core.data.hits import run_from_hits
from semrecall.core.recall.evaluation import evaluate_recalls
from semrecall.core.recall.results import Analysis, Metrics, Recalls
from semrecall.core.tuning.picking import frontier
from semrecall.core.wording import percent, visible
from semrecall.render.analysis import binned
from semrecall.schemas.runs import Figure, RunPicks, ScoredVersion
from semrecall.web.charts import Point, Series, bars, lines, ticks_between
from semrecall.web.figures import RECALL_TITLES, amount, moment, titled

_WIDE = 0.002


def groups(metrics: Metrics) -> Markup:
    found = _groups(metrics)
    series = {
        kind_of(name): [getattr(group, name).mean for group in found.values()]
        for name in RECALL_TITLES
    }
    labels = [label.replace(" ", "") if len(found) > 4 else label for label in found]
    return bars("The three recalls, by the number of semantic neighbors", labels, series, 1)


def has_gaps(metrics: Metrics) -> bool:
    found = _groups(metrics).values()
    return any(getattr(group, name).mean is None for group in found for name in RECALL_TITLES)


def histogram(analysis: Analysis) -> Markup | None:
    if not (counts := analysis.histogram):
        return None
    bins = binned(counts)
    labels = [f"≤{high}" if high and len(bins) < len(counts) else str(high) for _, high in bins]
    description = "Queries by their number of semantic neighbors. " + ", ".join(
        f"{label}: {queries}" for label, queries in zip(labels, bins.values(), strict=True)
    )
    return bars(description, labels, {"semantic": list(bins.values())}, max(2, *bins.values()))


def tolerance(analysis: Analysis) -> Markup | None:
    points = [
        Point(p.tolerance, p.mean, f"{p.mean:.3f} at {percent(p.tolerance)}")
        for p in analysis.tolerance_curve
        if p.mean is not None
    ]
    if not points:
        return None
    ticks = {x: percent(x) for x in ticks_between(0, points[-1].x)}
    return lines("Tolerant Recall against the tolerance", [Series("tolerant", points)], ticks)


def robustness(analysis: Analysis) -> Markup | None:
    series = []
    for name, title in RECALL_TITLES.items():
        points = [
            Point(point.delta, share, f"{title}: {share:.0%} of queries reach {point.delta:g}")
            for point in analysis.robustness
            if (share := getattr(point, name)) is not None
        ]
        series += [Series(kind_of(name), points)] if points else []
    ticks = {x: f"{x:g}" for x in ticks_between(0, 1)}
    return lines("The share of queries that reach δ", series, ticks) if series else None


def kind_of(measure: str) -> str:
    """The class that gives a measure its colour."""
    return measure.partition("_")[0] if measure in RECALL_TITLES else "classic"


def against_cost(picks: RunPicks, measure: str) -> Markup | None:
    """Every run that has the cost, with the other measures' frontiers for comparison."""
    runs = [run for run in picks.runs if _is_drawable(run.cost.get(picks.cost, math.inf))]
    if len(runs) < 2:
        return None
    costs = np.array([run.cost[picks.cost] for run in runs])
    cheapest, dearest = float(costs[0]), float(costs[-1])
    if logarithmic := cheapest > 0 and dearest / cheapest > 30:
        powers = ticks_between(math.log10(cheapest), math.log10(dearest), whole=True)
        ticks = {power: _short(10**power) for power in powers}
    else:
        ticks = {x: _short(x) for x in ticks_between(min(0, cheapest), dearest)}
    places = (np.log10(costs) if logarithmic else costs).tolist()
    series = [Series("target", [Point(x(ticks), picks.target) for x in (min, max)], dots=False)]
    for name in sorted(filter(picks.best.get, picks.best), key=lambda name: name == measure):
        means = np.array([None if run.reason else _mean(run, name) for run in runs], np.float64)
        line = [Point(places[row], means[row]) for row in frontier(costs, means).tolist()]
        # Steps, as no run lies between two points.
        line = line[:1] + [p for a, b in pairwise(line) for p in (Point(b.x, a.y), b)]
        series.append(Series(kind_of(name) + " faint" * (name != measure), line, dots=False))
    hints = [f"{visible(run.name)} at {amount(run.cost[picks.cost])}" for run in runs]
    best = picks.best[measure]
    picked = best.run if best and best.reached else None
    series += _marks(zip(runs, places, hints, strict=True), measure, picked)
    return lines(f"{titled(measure)} against cost", series, ticks)


def undrawn(picks: RunPicks, measure: str) -> list[str]:
    def has_place(run: ScoredVersion) -> bool:
        found = run.measures.get(measure)
        return bool(found and found.bounds) and _is_drawable(run.cost.get(picks.cost, math.inf))

    return [run.name for run in picks.runs if not has_place(run)]


def over_time(runs: Sequence[ScoredVersion], measure: str) -> Markup | None:
    """The versions of one run."""
    placed = [
        (run, run.version, f"Version {run.version}, {moment(run.created_at)}") for run in runs
    ]
    if not (marks := _marks(placed, measure)):
        return None
    ticks = {x: f"{x:g}" for x in ticks_between(runs[0].version, runs[-1].version, whole=True)}
    # A line across a version that is unknown would say that nothing changed there.
    stretches = [
        Series(
            kind_of(measure), [Point(r.version, _mean(r, measure) or 0) for r in some], dots=False
        )
        for known, some in groupby(runs, lambda run: _mean(run, measure) is not None)
        if known
    ]
    return lines(f"{titled(measure)} by version", [*stretches, *marks], ticks)


def _mean(run: ScoredVersion, measure: str) -> float | None:
    return run.measures[measure].mean if run.measures else None


def _marks(
    placed: Iterable[tuple[ScoredVersion, float, str]], measure: str, picked: str | None = None
) -> list[Series]:
    """A dot for each run, and a bar across whatever missing labels leave open."""
    dots: dict[str, list[Point]] = {}
    series = []
    for run, x, name in placed:
        if (found := run.measures.get(measure)) is None:
            continue
        lacking = f", lacks {run.missing_queries:,} of the queries" * bool(run.missing_queries)
        if ends := _open_ends(found):
            hint = f"{name}: anywhere from {ends[0]:.4f} to {ends[1]:.4f}{lacking}"
            series.append(Series("undecided", [Point(x, end, hint) for end in ends]))
        if found.mean is not None:
            kind = "partial" if lacking else "picked" if run.name == picked else ""
            kind += " estimated" * found.estimated
            hint = f"{name}: {found.mean:.4f}{', estimated' * found.estimated}{lacking}"
            dots.setdefault(kind, []).append(Point(x, found.mean, hint))
    return series + [
        Series(f"{kind_of(measure)} {kind}", dots[kind], False) for kind in sorted(dots)
    ]


def any_open(runs: Sequence[ScoredVersion], measures: Sequence[str]) -> bool:
    return any(_open_ends(run.measures[name]) for run in runs if run.measures for name in measures)


def any_estimated(runs: Sequence[ScoredVersion], measures: Sequence[str]) -> bool:
    return any(run.measures[name].estimated for run in runs if run.measures for name in measures)


def is_open(mean: float | None, bounds: Interval | None) -> bool:
    """Whether missing labels leave a figure so open that its bounds are worth showing."""
    return bounds is not None and (mean is None or bounds[1] - bounds[0] >= _WIDE)


def _open_ends(found: Figure) -> Interval | None:
    return found.bounds if not found.estimated and is_open(found.mean, found.bounds) else None


def warm_up() -> None:
    """Loads the parts of NumPy and pygal that are imported on first use."""
    truth = {query: [("a", 0.9), ("b", 0.8)] for query in "12"}
    run = run_from_hits("run", truth | {"1": [("a", 0.9), ("c", 0.7)]}, "similarity")
    groups(evaluate_recalls(run_from_hits("truth", truth), run, analysis=True))


def _groups(metrics: Metrics) -> dict[str, Recalls]:
    return {"All": metrics, **{group.label: group for group in metrics.groups if group.queries}}


def _is_drawable(cost: float) -> bool:
    return cost == 0 or 1e-30 < abs(cost) < 1e30


def _short(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"
