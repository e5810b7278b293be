"""The paper's analysis as tables."""

from semrecall.core.recall.estimates import Estimate
from semrecall.core.recall.results import Analysis, Metrics, Robustness
from semrecall.core.wording import percent
from semrecall.render.table import DASH, Cell, Table, number, span

_BINS = 10
_LONGEST_BAR = 30


def analysis_tables(metrics: Metrics, analysis: Analysis) -> list[Table]:
    if analysis.histogram is None:
        note = f"{DASH} Histogram, scores and ranks: {analysis.rank_biserial.reason}."
        labelled = [Table("Semantic neighbors", notes=[note])]
    else:
        labelled = [_histogram(analysis, analysis.histogram), _scores(analysis), _ranks(analysis)]
    return [*labelled, _tolerances(analysis), _robustness(metrics, analysis)]


def _title(text: str, analysis: Analysis) -> str:
    if not analysis.undecided_queries:
        return text
    total = analysis.decided_queries + analysis.undecided_queries
    return f"{text} (fully judged queries only: {analysis.decided_queries:,} of {total:,})"


def binned(histogram: list[int]) -> dict[tuple[int, int], int]:
    """Queries by their least and greatest number of semantic neighbors. Zero has its own bin."""
    k = len(histogram) - 1
    step = -(-k // _BINS)
    bins = [(0, 0), *((low, min(low + step - 1, k)) for low in range(1, k + 1, step))]
    return {(low, high): sum(histogram[low : high + 1]) for low, high in bins}


def _histogram(analysis: Analysis, histogram: list[int]) -> Table:
    bins = binned(histogram)
    rows = [
        [
            str(low) if low == high else f"{low} to {high}",
            f"{queries:,}",
            "#" * -(-_LONGEST_BAR * queries // max(bins.values())),
        ]
        for (low, high), queries in bins.items()
    ]
    title = _title("Semantic neighbors per query", analysis)
    return Table(title, ["SN", "Queries", ""], rows, text_columns=(0, 2))


def _scores(analysis: Analysis) -> Table:
    classes = {
        "Semantic neighbors": analysis.semantic_neighbors,
        "Others": analysis.other_neighbors,
    }
    rows: list[list[Cell]] = []
    for what, field in ("score", "score"), ("gap to the next", "gap"):
        for name, statistics in classes.items():
            found = getattr(statistics, field)
            values = found.mean, found.std, found.median
            figures = (number(value, found.reason or "only one value", "#.4g") for value in values)
            rows.append([f"{name}: {what}", f"{found.count:,}", *figures])
    return Table(_title("Exact scores", analysis), ["", "Count", "Mean", "Std", "Median"], rows)


def _estimate(found: Estimate, reason: str | None = None) -> list[Cell]:
    reason = reason or found.reason
    return [number(found.mean, reason), span(found.ci95, reason or "too few queries")]


def _ranks(analysis: Analysis) -> Table:
    figures = {
        "Rank-biserial correlation": analysis.rank_biserial,
        "R-precision of the run": analysis.r_precision,
        "R-precision of the exact search": analysis.exact_r_precision,
    }
    rows = [[name, f"{found.queries:,}", *_estimate(found)] for name, found in figures.items()]
    header = ["", "Queries", "Mean", "95% interval"]
    return Table(_title("Rank and relevance", analysis), header, rows)


def _tolerances(analysis: Analysis) -> Table:
    title, automatic = "Tolerant Recall against the tolerance", analysis.automatic_tolerance
    curve = analysis.tolerance_curve
    note = f"{DASH} Automatic tolerance: {analysis.automatic_tolerance_reason}."
    if automatic is not None:
        note = f"The automatic tolerance is {percent(automatic)}."
    # The reason for the widest tolerance that has no figure also holds for the narrower ones.
    reason = next((point.reason for point in reversed(curve) if point.reason), None)
    if all(point.mean is None for point in curve):
        return Table(title, notes=[f"{DASH} Tolerant: {reason}.", note])
    rows = [
        [
            percent(point.tolerance) + " (automatic)" * (point.tolerance == automatic),
            *_estimate(point, point.reason and reason),
        ]
        for point in curve
    ]
    return Table(title, ["Tolerance", "Tolerant", "95% interval"], rows, [note])


def _robustness(metrics: Metrics, analysis: Analysis) -> Table:
    def semantic(point: Robustness) -> Cell:
        bounds = point.semantic_recall_bounds
        if point.semantic_recall is None and bounds and bounds[0] < bounds[1]:
            return span(bounds, None)
        return number(point.semantic_recall, metrics.semantic_recall.reason)

    rows = [
        [
            f"{point.delta:g}",
            number(point.recall, metrics.recall.reason),
            semantic(point),
            number(point.tolerant_recall, metrics.tolerant_recall.reason),
        ]
        for point in analysis.robustness
    ]
    title = "Robustness: the share of queries that score at least δ"
    return Table(title, ["δ", "Recall", "Semantic", "Tolerant"], rows)
