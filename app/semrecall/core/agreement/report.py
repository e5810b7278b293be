"""How far raters agree: in pairs, as a panel, and query by query."""

from collections.abc import Mapping, Sequence

import numpy as np

from semrecall.core.agreement.coefficients import kappa
from semrecall.core.agreement.counts import classes_of, label_matrix
from semrecall.core.agreement.pairs import pair_agreements
from semrecall.core.agreement.panel import panel_agreement
from semrecall.core.agreement.results import (
    Agreement,
    QueryAgreement,
    RaterSummary,
    Statistics,
    TagAgreement,
)
from semrecall.core.arrays import Bools, Ints, defined, ratio, rows_by_tag
from semrecall.core.data.votes import Levels, Rater, Votes, levels, panel_of

WORST_QUERIES = 100


def agreement(votes: Votes, *, tags: Mapping[str, str] | None = None) -> Agreement:
    """`tags` gives each query's value of the tag to group by."""
    answers = levels(votes)
    # Resampling by sorted id gives the same intervals whatever order the queries came in.
    order = np.array(sorted(range(len(votes.query_ids)), key=votes.query_ids.__getitem__), np.int64)
    panel = panel_of(votes.raters)
    compared = panel if len(panel) > 1 else list(range(len(votes.raters)))
    classes = classes_of(votes.raters, answers)
    per_query, total = _by_query(votes, classes[:, compared], order)
    by_tag = None
    if tags is not None:
        by_tag = [
            TagAgreement(tag=tag, **vars(_statistics(votes, answers, order[rows])))
            for tag, rows in rows_by_tag(sorted(votes.query_ids), tags).items()
        ]
    return Agreement(
        **vars(_statistics(votes, answers, order)),
        panel=[votes.raters[row].name for row in panel],
        kappa_with_people=_with_people(votes.raters, classes),
        per_query=per_query,
        per_query_total=total,
        per_query_raters=[votes.raters[row].name for row in compared],
        by_tag=by_tag,
    )


def _statistics(votes: Votes, answers: Levels, queries: Ints) -> Statistics:
    matrix = label_matrix(votes, answers, queries)
    return Statistics(
        **vars(panel_agreement(matrix)),
        queries=len(queries),
        candidates=matrix.levels.shape[1],
        judges={
            r.name: _summary(r, row) for r, row in zip(votes.raters, matrix.levels, strict=True)
        },
        pairs=pair_agreements(matrix),
    )


def _summary(rater: Rater, answers: Levels) -> RaterSummary:
    counts = np.bincount(answers, minlength=len(rater.scale) + 1)[1:].tolist()
    grades = dict(zip(rater.scale, counts, strict=True))
    relevant = sum(times for grade, times in grades.items() if grade >= rater.relevant_from)
    return RaterSummary(
        kind=rater.kind,
        in_panel=rater.in_panel,
        labels=sum(counts),
        relevant_rate=relevant / sum(counts) if any(counts) else None,
        grades={str(grade): times for grade, times in grades.items()},
    )


def _with_people(raters: Sequence[Rater], classes: Bools) -> dict[str, float | None]:
    no, yes = classes[:, [rater.kind == "human" for rater in raters]].sum(axis=1, dtype=np.int32)
    labelled = np.flatnonzero(no + yes)
    people = np.stack([no > yes, no <= yes], axis=1)[labelled].astype(np.float64)
    return {
        rater.name: defined(kappa(classes[:, row, labelled] @ people))
        for row, rater in enumerate(raters)
        if rater.kind != "human"
    }


def _by_query(votes: Votes, classes: Bools, order: Ints) -> tuple[list[QueryAgreement], int]:
    """The queries with the least agreement, and how many have any to measure."""

    def per_query(values: Ints | Bools) -> Ints:
        sums = np.zeros(len(values) + 1, np.int64)
        np.cumsum(values, out=sums[1:])
        return np.diff(sums[votes.offsets])

    no, yes = classes.sum(axis=1, dtype=np.int32)
    labels = no + yes
    pairs = per_query(labels * (labels - 1) // 2)
    share = ratio(pairs - per_query(no * yes), pairs)
    sizes, disputed = per_query(labels > 1), per_query(no * yes > 0)
    measured = order[pairs[order] > 0]
    worst = measured[np.lexsort((-disputed[measured], share[measured]))][:WORST_QUERIES]
    return [
        QueryAgreement(votes.query_ids[q], int(sizes[q]), float(share[q]), int(disputed[q]))
        for q in worst.tolist()
    ], len(measured)
