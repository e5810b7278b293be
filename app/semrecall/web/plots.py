"""The paper's plots. Each is None where its figures are all unknown."""

import math
from collections.abc import Sequence

from markupsafe import Markup

from semrecall.core.data.hits import run_from_hits
from semrecall.core.recall.estimates import too_few_neighbors
from semrecall.core.recall.evaluation import evaluate_recalls
from semrecall.core.recall.results import Analysis, Metrics, Recalls
from semrecall.core.wording import percent, visible
from semrecall.render.analysis import binned
from semrecall.services.pages.recalls import ScoredRun
from semrecall.web.charts import Point, bars, lines, ticks_between
from semrecall.web.figures import amount

# The style sheet colours series by their place in this order.
_RECALLS = {
    "recall": "Recall",
    "semantic_recall": "Semantic Recall",
    "tolerant_recall": "Tolerant Recall",
}


def groups(metrics: Metrics) -> Markup:
    found = _groups(metrics)
    series = [[getattr(group, name).mean for group in found.values()] for name in _RECALLS]
    labels = [label.replace(" ", "") if len(found) > 4 else label for label in found]
    return bars("The three recalls, by the number of semantic neighbors", labels, series, 1)


def has_gaps(metrics: Metrics) -> bool:
    found = _groups(metrics).values()
    return any(getattr(group, name).mean is None for group in found for name in _RECALLS)


def histogram(analysis: Analysis) -> Markup | None:
    if not (counts := analysis.histogram):
        return None
    bins = binned(counts)
    labels = [f"≤{high}" if high and len(bins) < len(counts) else str(high) for _, high in bins]
    description = "Queries by their number of semantic neighbors. " + ", ".join(
        f"{label}: {queries}" for label, queries in zip(labels, bins.values(), strict=True)
    )
    return bars(description, labels, [list(bins.values())], max(2, *bins.values()))


def tolerance(analysis: Analysis) -> Markup | None:
    points = [
        Point(p.tolerance, p.mean, f"{p.mean:.3f} at {percent(p.tolerance)}")
        for p in analysis.tolerance_curve
        if p.mean is not None
    ]
    if not points:
        return None
    ticks = {x: percent(x) for x in ticks_between(0, points[-1].x)}
    return lines("Tolerant Recall against the tolerance", [[], [], points], ticks)


def robustness(analysis: Analysis) -> Markup | None:
    series = [
        [
            Point(point.delta, share, f"{title}: {share:.0%} of queries reach {point.delta:g}")
            for point in analysis.robustness
            if (share := getattr(point, name)) is not None
        ]
        for name, title in _RECALLS.items()
    ]
    ticks = {x: f"{x:g}" for x in ticks_between(0, 1)}
    return lines("The share of queries that reach δ", series, ticks) if any(series) else None


def costs(runs: Sequence[ScoredRun]) -> list[str]:
    """The kinds of cost that the runs state."""
    return sorted({name for scored in runs for name in scored.run.cost})


def by_cost(runs: Sequence[ScoredRun], cost: str | None) -> list[ScoredRun]:
    """The cheapest first, and those without that cost last."""
    return sorted(runs, key=lambda scored: scored.run.cost.get(cost or "", math.inf))


def frontier(runs: Sequence[ScoredRun], cost: str) -> Markup | None:
    priced = [
        (x, scored)
        for scored in by_cost(runs, cost)
        if scored.recalls and _is_drawable(x := scored.run.cost.get(cost, math.inf))
    ]
    if len(priced) < 2:
        return None
    cheapest, dearest = priced[0][0], priced[-1][0]
    logarithmic = cheapest > 0 and dearest / cheapest > 30
    series = [
        [
            Point(
                math.log10(x) if logarithmic else x,
                mean,
                f"{visible(scored.run.name)}: {title} {mean:.3f} for {amount(x)}",
            )
            for x, scored in priced
            if (mean := getattr(scored.recalls, name).mean) is not None
        ]
        for name, title in _RECALLS.items()
    ]
    if logarithmic:
        powers = ticks_between(math.log10(cheapest), math.log10(dearest), whole=True)
        ticks = {power: _short(10**power) for power in powers}
    else:
        ticks = {x: _short(x) for x in ticks_between(min(0, cheapest), dearest)}
    joined = list(map(_unbeaten, series))
    if semantic_undecided(runs):
        joined[1] = []
    return lines("The three recalls against cost", series, ticks, joined)


def semantic_undecided(runs: Sequence[ScoredRun]) -> str | None:
    """Why Semantic Recall cannot say which of these runs is best."""
    reasons = (
        too_few_neighbors(found.semantic_recall.queries, found.queries)
        for scored in runs
        if (found := scored.recalls) and found.semantic_recall.mean is not None
    )
    return next(filter(None, reasons), None)


def warm_up() -> None:
    """Loads the parts of NumPy and pygal that are imported on first use."""
    truth = {query: [("a", 0.9), ("b", 0.8)] for query in "12"}
    run = run_from_hits("run", truth | {"1": [("a", 0.9), ("c", 0.7)]}, "similarity")
    groups(evaluate_recalls(run_from_hits("truth", truth), run, analysis=True))


def _groups(metrics: Metrics) -> dict[str, Recalls]:
    return {"All": metrics, **{group.label: group for group in metrics.groups if group.queries}}


def _is_drawable(cost: float) -> bool:
    return cost == 0 or 1e-30 < abs(cost) < 1e30


def _unbeaten(points: Sequence[Point]) -> list[Point]:
    """Those that no cheaper point is better than."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda p: (p.x, -p.y)):
        if not kept or point.y >= kept[-1].y:
            kept.append(point)
    return kept


def _short(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:g}{letter}"
    return f"{value:g}"
