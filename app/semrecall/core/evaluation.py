"""Recall, Semantic Recall and Tolerant Recall of a run. docs/metrics.md states the rules."""

from collections.abc import Mapping

from semrecall.core import summary
from semrecall.core.analysis import analyse
from semrecall.core.data.qrels import Relevance
from semrecall.core.data.run import Run
from semrecall.core.layout import lay_out
from semrecall.core.measurement import measure
from semrecall.core.metrics import Metrics
from semrecall.core.tolerance import DEFAULT_TOLERANCE, Tolerance


def evaluate_recalls(
    truth: Run,
    run: Run,
    relevance: Relevance | None = None,
    *,
    k: int | None = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    per_query: bool = False,
    analysis: bool = False,
    tags: Mapping[str, str] | None = None,
) -> Metrics:
    """Score a run against the exact search's results. `tags` gives each query's group."""
    layout = lay_out(truth, run, relevance, k)
    measured = measure(layout, tolerance)
    return Metrics(
        **vars(summary.overall(measured)),
        **vars(measured.diagnostics),
        k=layout.k,
        tolerance=measured.tolerance,
        score_kind=layout.score_kind,
        groups=summary.by_neighbors(measured),
        by_tag=None if tags is None else summary.by_tag(measured, tags),
        per_query=summary.by_query(measured) if per_query else None,
        analysis=analyse(measured) if analysis else None,
        notes=summary.notes(measured),
    )
