"""A paired comparison of two runs on one truth and one set of verdicts."""

from collections.abc import Sequence

import numpy as np

from semrecall.core import summary
from semrecall.core.arrays import Floats, Ints, defined
from semrecall.core.bootstrap import SIGNED, Interval
from semrecall.core.comparison_report import Comparison, Difference, QueryDifference
from semrecall.core.data.qrels import Relevance
from semrecall.core.data.run import Run
from semrecall.core.errors import InvalidInputError
from semrecall.core.estimates import Estimate, estimate, semantic_bounds
from semrecall.core.layout import lay_out
from semrecall.core.measurement import Measurement, measure
from semrecall.core.paired_bounds import semantic_differences
from semrecall.core.tolerance import DEFAULT_TOLERANCE, Tolerance

WORSE_QUERIES = 100


def compare_recalls(
    truth: Run,
    baseline: Run,
    run: Run,
    relevance: Relevance | None = None,
    *,
    k: int | None = None,
    tolerance: Tolerance = DEFAULT_TOLERANCE,
    per_query: bool = False,
) -> Comparison:
    """How the run's recalls differ from the baseline's, query by query."""
    truth = truth.assuming(run.score_kind or baseline.score_kind)
    # The run goes first, so that what still fails afterwards is the baseline's fault.
    new = measure(layout := lay_out(truth, run, relevance, k), tolerance)
    try:
        old = measure(lay_out(truth, baseline, relevance, k), tolerance)
    except InvalidInputError as error:
        raise InvalidInputError(f"with the baseline as the run: {error}") from None
    before, after = summary.overall(old), summary.overall(new)

    semantic = semantic_differences(old, new)
    bounds, reason = semantic_bounds(semantic, layout.labelled)
    # A query that may have no semantic neighbor is not surely better or worse.
    at_best, at_worst = (
        np.where(semantic.neighbors > 0, end, np.nan) for end in (semantic.high, semantic.low)
    )
    recall, tolerant = new.recall - old.recall, new.tolerant - old.tolerant
    settled = np.where(semantic.low == semantic.high, semantic.value, np.nan)
    ends = (np.where(layout.labelled, end, np.nan) for end in (semantic.low, semantic.high))
    columns = np.stack([recall, settled, *ends, tolerant], axis=1)

    losses = np.nan_to_num([recall, tolerant, at_best])
    worse = np.flatnonzero((losses < 0).any(axis=0))
    worse_ids = np.array([truth.query_ids[row] for row in worse.tolist()], dtype=object)
    worse = worse[np.argsort(worse_ids)]
    worse = worse[np.lexsort(losses[:, worse])]
    every = _by_query(truth.query_ids, columns, np.arange(len(recall))) if per_query else []
    lacking = set(old.diagnostics.missing_queries) - set(new.diagnostics.missing_queries)
    return Comparison(
        k=layout.k,
        tolerance=new.tolerance,
        score_kind=layout.score_kind,
        queries=after.queries,
        recall=_plain_difference(before.recall, after.recall, recall),
        semantic_recall=_difference(
            before.semantic_recall,
            after.semantic_recall,
            estimate(semantic.value, reason, possible=SIGNED),
            bounds,
            (at_worst, at_best),
        ),
        tolerant_recall=_plain_difference(before.tolerant_recall, after.tolerant_recall, tolerant),
        worse_queries=_by_query(truth.query_ids, columns, worse[:WORSE_QUERIES]),
        worse_total=len(worse),
        missing_from_baseline=sorted(lacking),
        per_query={found.query_id: found for found in every} if per_query else None,
        notes=_notes(old, new),
    )


def _plain_difference(old: Estimate, new: Estimate, changes: Floats) -> Difference:
    reason = new.reason or (old.reason and f"with the baseline as the run: {old.reason}")
    change = estimate(changes, reason, possible=SIGNED)
    bounds = None if change.mean is None else (change.mean, change.mean)
    return _difference(old, new, change, bounds, (changes, changes))


def _difference(
    old: Estimate,
    new: Estimate,
    change: Estimate,
    bounds: Interval | None,
    extremes: tuple[Floats, Floats],
) -> Difference:
    return Difference(
        **vars(change),
        bounds=bounds,
        baseline=old.mean,
        run=new.mean,
        baseline_reason=old.reason,
        run_reason=new.reason,
        better=int((extremes[0] > 0).sum()) if bounds else None,
        worse=int((extremes[1] < 0).sum()) if bounds else None,
    )


def _by_query(query_ids: Sequence[str], columns: Floats, rows: Ints) -> list[QueryDifference]:
    return [
        QueryDifference(
            query_ids[row],
            defined(recall),
            defined(semantic),
            (low, high) if low <= high else None,
            defined(tolerant),
        )
        for row, (recall, semantic, low, high, tolerant) in zip(
            rows.tolist(), columns[rows].tolist(), strict=True
        )
    ]


def _notes(baseline: Measurement, run: Measurement) -> list[str]:
    old, new = summary.notes(baseline), summary.notes(run)
    return [
        *(note for note in new if note in old),
        *(f"Baseline: {note}" for note in old if note not in new),
        *(f"Run: {note}" for note in new if note not in old),
    ]
