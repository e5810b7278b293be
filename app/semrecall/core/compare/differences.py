"""A paired comparison of two runs on one truth and one set of verdicts."""

from collections.abc import Sequence

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints, count, defined, ratio
from semrecall.core.bootstrap import SIGNED, Interval
from semrecall.core.compare.results import Comparison, Difference, QueryDifference
from semrecall.core.data.qrels import Relevance
from semrecall.core.data.run import Run
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.errors import InvalidInputError
from semrecall.core.recall.estimates import Estimate, estimate, semantic_bounds
from semrecall.core.recall.evaluation import notes_on, overall
from semrecall.core.recall.layout import lay_out
from semrecall.core.recall.measurement import Measurement, measure
from semrecall.core.recall.semantic import SemanticRecalls
from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE, Tolerance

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
    before, after = overall(old), overall(new)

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
    old, new = notes_on(baseline), notes_on(run)
    return [
        *(note for note in new if note in old),
        *(f"Baseline: {note}" for note in old if note not in new),
        *(f"Run: {note}" for note in new if note not in old),
    ]


def semantic_differences(baseline: Measurement, run: Measurement) -> SemanticRecalls:
    """Both runs share each verdict, so the extremes are far tighter than those of each alone."""
    known = run.semantic.neighbors
    # From whole counts, so that equal differences are equal to the last digit.
    lead = np.rint(np.nan_to_num(run.semantic.value - baseline.semantic.value) * known)
    value = ratio(lead, known)
    if not (run.layout.labelled and run.semantic.undecided.any()):
        return run.semantic._replace(value=value, low=value, high=value)
    (rows, old_sure, old_possible), (_, new_sure, new_possible) = map(_undecided, (baseline, run))

    def least(lead: Floats, ours: Bools, theirs: Bools) -> Floats:
        losses, draws, gains = (
            np.bincount(rows[chosen], minlength=len(known))
            for chosen in (theirs & ~ours, ours == theirs, ours & ~theirs)
        )
        # Every loss lowers it and no gain does. Draws pull it toward 0, so take all or none.
        top, bottom = lead - losses, known + losses
        lowest = np.fmin(ratio(top, bottom), ratio(top, bottom + draws))
        return np.where(np.isnan(lowest) & (gains > 0), 1.0, lowest)

    low, high = least(lead, new_sure, old_possible), 0 - least(-lead, old_sure, new_possible)
    return run.semantic._replace(value=value, low=low, high=high)


def _undecided(measured: Measurement) -> tuple[Ints, Bools, Bools]:
    """Each undecided candidate's query and credit, in an order that does not depend on the run."""
    parts = []
    for block, credit in measured.matching.credits():
        chosen = credit.verdicts == UNDECIDED
        parts.append(
            (block.rows.repeat(count(chosen)), credit.sure[chosen], credit.possible[chosen])
        )
    rows, sure, possible = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable")
    return rows[order], sure[order], possible[order]
