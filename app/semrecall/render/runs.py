"""The tables of a run: its recalls, its classic measures, and a comparison with another."""

from collections.abc import Iterable

from semrecall.core.compare.results import Comparison, Difference, Measures, QueryDifference
from semrecall.core.recall.results import Metrics, QueryMetrics, Recalls
from semrecall.core.wording import listing, percent
from semrecall.render.analysis import analysis_tables
from semrecall.render.table import NO_TAG, ROWS, Cell, Null, Table, first_of, number, span

RECALL_NAMES = ("Recall", "Semantic", "Tolerant")
_CHANGE = "+.4f"


def metrics_tables(metrics: Metrics) -> list[Table]:
    tables = [_main(metrics)]
    if metrics.by_tag:
        rows = ((NO_TAG if group.tag is None else group.tag, group) for group in metrics.by_tag)
        tables.append(Table("By tag", ["Tag", "Queries", *RECALL_NAMES], _rows(rows)))
    if metrics.analysis:
        tables += analysis_tables(metrics, metrics.analysis)
    if metrics.per_query:
        tables.append(_worst_queries(metrics, metrics.per_query))
    return [*tables, Table(notes=metrics.notes)]


def settings(k: int, queries: int, tolerance: float | None) -> str:
    within = "" if tolerance is None else f", tolerance {percent(tolerance)}"
    return f"top {k}, {queries:,} {'query' if queries == 1 else 'queries'}{within}"


def _main(metrics: Metrics) -> Table:
    estimates = metrics.recall, metrics.semantic_recall, metrics.tolerant_recall
    semantic = metrics.semantic_recall
    rows = _rows([("All", metrics)])
    if any(found.ci95 for found in estimates):
        intervals = (span(found.ci95, found.reason or "too few queries") for found in estimates)
        rows.append(["  95% interval", "", *intervals])
    if semantic.bounds and semantic.bounds[0] < semantic.bounds[1]:
        rows.append(["  bounds", "", "", span(semantic.bounds, None), ""])
    rows += _rows((group.label, group) for group in metrics.groups if group.queries)
    notes = []
    if metrics.groups:
        notes.append("SN: the relevant members of a query's exact top-k, its semantic neighbors.")
    if semantic.no_semantic_neighbors:
        notes.append(
            f"Queries without any, which have no Semantic Recall: {semantic.no_semantic_neighbors}."
        )
    if any(group.name == "unknown" for group in metrics.groups):
        notes.append("While some queries' SN is unknown, the other groups are no random sample.")
    title = f"Recalls: {settings(metrics.k, metrics.queries, metrics.tolerance)}"
    return Table(title, ["Group", "Queries", *RECALL_NAMES], rows, notes)


def _rows(groups: Iterable[tuple[str, Recalls]]) -> list[list[Cell]]:
    def row(name: str, group: Recalls) -> list[Cell]:
        estimates = group.recall, group.semantic_recall, group.tolerant_recall
        return [name, f"{group.queries:,}", *(number(e.mean, e.reason) for e in estimates)]

    return [row(*pair) for pair in groups]


def _worst_queries(metrics: Metrics, per_query: dict[str, QueryMetrics]) -> Table:
    def badness(query_id: str) -> tuple[float, float]:
        found = per_query[query_id]
        return (found.semantic_recall_bounds or (1, 1))[1], found.recall or 0

    def row(query_id: str) -> list[Cell]:
        found = per_query[query_id]
        unlabelled = metrics.semantic_recall.reason if found.missed_neighbors is None else None
        why = unlabelled or ("undecided verdicts" if found.undecided else "no semantic neighbor")
        missed = listing(found.missed_neighbors or [], 3)
        if found.missed_undecided:
            missed = f"{missed} ({len(found.missed_undecided)} undecided)".lstrip()
        return [
            query_id,
            number(found.semantic_neighbors, why, "d"),
            number(found.recall, None),
            number(found.semantic_recall, why),
            number(found.tolerant_recall, metrics.tolerant_recall.reason),
            Null(unlabelled) if unlabelled else missed,
        ]

    scored = [query_id for query_id, found in per_query.items() if found.recall is not None]
    rows = [row(query_id) for query_id in sorted(scored, key=badness)[:ROWS]]
    header = ["Query", "SN", *RECALL_NAMES, "Relevant and missed"]
    return Table(
        f"Queries, worst first{first_of(len(rows), len(scored))}", header, rows, text_columns=(0, 5)
    )


def comparison_tables(comparison: Comparison) -> list[Table]:
    differences = comparison.recall, comparison.semantic_recall, comparison.tolerant_recall
    labels = ["Baseline", "Run", "Difference", "  95% interval", "Queries better", "Queries worse"]
    rows = [list(row) for row in zip(labels, *map(_column, differences), strict=True)]
    bounds = comparison.semantic_recall.bounds
    if bounds and bounds[0] < bounds[1]:
        rows.insert(4, ["  bounds", "", span(bounds, None, _CHANGE), ""])
    scope = settings(comparison.k, comparison.queries, comparison.tolerance)
    tables = [Table(f"Run against baseline: {scope}", ["", *RECALL_NAMES], rows)]
    if worse := [_query(comparison, found) for found in comparison.worse_queries[:ROWS]]:
        title = f"Queries that got worse{first_of(len(worse), comparison.worse_total)}"
        tables.append(Table(title, ["Query", *RECALL_NAMES], worse))
    return [*tables, Table(notes=comparison.notes)]


def _column(found: Difference) -> list[Cell]:
    return [
        number(found.baseline, found.baseline_reason, ".4f"),
        number(found.run, found.run_reason, ".4f"),
        number(found.mean, found.reason, _CHANGE),
        span(found.ci95, found.reason or "too few queries", _CHANGE),
        number(found.better, found.reason, ",d"),
        number(found.worse, found.reason, ",d"),
    ]


def _query(comparison: Comparison, found: QueryDifference) -> list[Cell]:
    overall = comparison.semantic_recall
    why = "no semantic neighbor" if overall.bounds else overall.reason
    return [
        found.query_id,
        number(found.recall, None, "+.3f"),
        span(found.semantic_recall_bounds, why, "+.3f")
        if found.semantic_recall is None
        else number(found.semantic_recall, None, "+.3f"),
        number(found.tolerant_recall, comparison.tolerant_recall.reason, "+.3f"),
    ]


def classic_tables(result: Measures) -> list[Table]:
    why = "too few queries" if result.queries < 2 else "a count has none"
    rows = [
        [name, f"{value:.4f}", span(result.ci95[name], why, ".4f")]
        for name, value in result.measures.items()
    ]
    title = f"Judged queries: {result.queries:,}; hits judged: {percent(result.judged_share)}"
    return [Table(title, ["Measure", "Value", "95% interval"], rows, result.notes)]
