"""The classic measures as a table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from semrecall.core.printing.table import Table, percent, span

if TYPE_CHECKING:
    from semrecall.core.compare.results import Measures


def classic_tables(result: Measures) -> list[Table]:
    why = "too few queries" if result.queries < 2 else "a count has none"
    rows = [
        [name, f"{value:.4f}", span(result.ci95[name], why, ".4f")]
        for name, value in result.measures.items()
    ]
    title = f"Judged queries: {result.queries:,}; hits judged: {percent(result.judged_share)}"
    return [Table(title, ["Measure", "Value", "95% interval"], rows, result.notes)]
