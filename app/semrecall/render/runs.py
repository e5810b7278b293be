"""The tables of a run: its recalls and its classic measures."""

from collections.abc import Iterable

from semrecall.core.compare.results import Measures
from semrecall.core.recall.results import Metrics, QueryMetrics, Recalls
from semrecall.core.wording import listing, percent
from semrecall.render.analysis import analysis_tables
from semrecall.render.table import NO_TAG, ROWS, Cell, Null, Table, first_of, number, settings, span

RECALL_NAMES = ("Recall", "Semantic", "Tolerant")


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


def _main(metrics: Metrics) -> Table:
    estimates = metrics.recall, metrics.semantic_recall, metrics.tolerant_recall
    semantic = metrics.semantic_recall
    rows = _rows([("All", metrics)])
    if any(found.ci95 for found in estimates):
        intervals = (span(found.ci95, found.reason or "too few queries") for found in estimates)
        rows.append(["  95% interval", "", *intervals])
    if semantic.estimated:
        rows.append(["  estimated, within", "", "", span(semantic.sampling_ci95, None), ""])
    if semantic.bounds and semantic.bounds[0] < semantic.bounds[1]:
        rows.append(["  bounds", "", "", span(semantic.bounds, None), ""])
    rows += _rows((group.label, group) for group in metrics.groups if group.queries)
    notes = []
    if semantic.estimated:
        notes.append(
            "Semantic Recall is estimated from a random sample of the labels. With 95% "
            "confidence, all the labels would give a figure within the range shown. The bounds "
            "are the lowest and highest figure that they could possibly give."
        )
    if metrics.groups:
        notes.append(
            "SN is a query's number of semantic neighbors: the relevant ones in its exact top k."
        )
    if semantic.no_semantic_neighbors:
        notes.append(
            "Queries with no semantic neighbor, which Semantic Recall leaves out: "
            f"{semantic.no_semantic_neighbors}."
        )
    if any(group.name == "unknown" for group in metrics.groups):
        notes.append(
            "Missing labels leave SN unknown for some queries, so the other groups may not be "
            "typical."
        )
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
        why = unlabelled or ("labels are missing" if found.undecided else "no semantic neighbor")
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


def classic_tables(result: Measures) -> list[Table]:
    why = "too few queries" if result.queries < 2 else "a count has no interval"
    rows = [
        [name, f"{value:.4f}", span(result.ci95[name], why, ".4f")]
        for name, value in result.measures.items()
    ]
    header, notes = ["Measure", "Value", "95% interval"], result.notes
    if any(low < high for low, high in result.bounds.values()):
        header.append("Bounds")
        for row, ends in zip(rows, result.bounds.values(), strict=True):
            row.append(span(ends, None, ".4f"))
        notes = ["Bounds: where a figure can end up once the unjudged hits have labels.", *notes]
    title = f"Judged queries: {result.queries:,}; hits judged: {percent(result.judged_share_read)}"
    return [Table(title, header, rows, notes)]
