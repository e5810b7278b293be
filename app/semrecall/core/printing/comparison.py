"""A comparison of two runs as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from semrecall.core.printing.metrics import RECALL_NAMES, settings
from semrecall.core.printing.table import ROWS, Cell, Table, first_of, number, span

if TYPE_CHECKING:
    from semrecall.core.compare.results import Comparison, Difference, QueryDifference

_CHANGE = "+.4f"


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
