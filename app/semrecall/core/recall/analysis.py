"""The analysis in Kuffo et al. (arXiv 2604.20417), with Robustness-δ (arXiv 2507.00379)."""

from collections.abc import Iterable, Sequence

import numpy as np

from semrecall.core.arrays import (
    Bools,
    Floats,
    Ints,
    ascending,
    count,
    defined,
    mean_of,
    median_of,
    ratio,
    std_of,
)
from semrecall.core.bootstrap import SIGNED
from semrecall.core.recall.estimates import NO_LABELS, Estimate, estimate, semantic_bounds
from semrecall.core.recall.matching import Hits, Matching, Ties
from semrecall.core.recall.measurement import Measurement
from semrecall.core.recall.results import (
    Analysis,
    Robustness,
    ScoreStatistics,
    Spread,
    TolerancePoint,
)
from semrecall.core.recall.tolerant import NO_DIVISOR

TOLERANCES = (0.0, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1)
DELTAS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0)


def analyse(measured: Measurement) -> Analysis:
    matching, semantic = measured.matching, measured.semantic
    layout, blocks = matching.layout, matching.hits
    decided = ~np.isnan(measured.recall) & (semantic.undecided == 0)
    reason = None
    if not decided.any():
        reason = (
            "every query has candidates that still lack labels"
            if measured.layout.labelled
            else NO_LABELS
        )
    # A query with an undecided verdict has neither class, and so drops out of every figure.
    relevant, others = [], []
    for block, hits in zip(layout.blocks, blocks, strict=True):
        known = hits.members & decided[block.rows, None]
        relevant.append(known & (block.verdicts[:, : layout.k] == 1))
        others.append(known & ~relevant[-1])
    gaps = [score_gaps(hits) for hits in blocks]
    ranks = (block.ranks for block in layout.blocks)
    good_hits = list(map(relevant_hits, ranks, relevant, matching.ties))

    def precision(good: Iterable[Bools]) -> Estimate:
        values = layout.join(map(r_precision, good, map(count, relevant)))
        if_none = "no fully judged query has a semantic neighbor"
        return estimate(values, reason, if_none, weights=measured.weights)

    histogram = np.bincount(semantic.neighbors[decided], minlength=layout.k + 1).tolist()
    automatic = measured.by_tolerance.automatic_tolerance()
    return Analysis(
        decided_queries=int(decided.sum()),
        undecided_queries=int((semantic.undecided > 0).sum()),
        histogram=None if reason else histogram,
        semantic_neighbors=_score_statistics(blocks, gaps, relevant, reason),
        other_neighbors=_score_statistics(blocks, gaps, others, reason),
        rank_biserial=estimate(
            layout.join(map(rank_biserial, blocks, relevant)),
            reason,
            "no fully judged query has both relevant and other neighbors",
            SIGNED,
            measured.weights,
        ),
        r_precision=precision(good_hits),
        exact_r_precision=precision(relevant),
        tolerance_curve=_tolerance_curve(measured, automatic),
        automatic_tolerance=automatic,
        automatic_tolerance_reason=_why_not_automatic(matching) if automatic is None else None,
        robustness=[_robustness(measured, delta) for delta in DELTAS],
    )


def _score_statistics(
    blocks: Sequence[Hits], gaps: Sequence[Floats], chosen: Sequence[Bools], reason: str | None
) -> ScoreStatistics:
    if not any(mask.any() for mask in chosen):
        reason = reason or "there are no such neighbors"

    def spread(tables: Iterable[Floats], if_none: str) -> Spread:
        values = ascending(map(np.extract, chosen, tables))
        why = None if len(values) else reason or if_none
        return Spread(len(values), mean_of(values), std_of(values), median_of(values), why)

    score = spread((hits.member_scores for hits in blocks), "the truth has no scores for them")
    return ScoreStatistics(
        score, spread(gaps, score.reason or "none is followed by a neighbor with a score")
    )


def _tolerance_curve(measured: Measurement, automatic: float | None) -> list[TolerancePoint]:
    chosen = {x for x in (*TOLERANCES, measured.tolerance, automatic) if x is not None}
    at, weights = measured.by_tolerance.at, measured.weights
    return [
        TolerancePoint(tolerance=x, **vars(estimate(*at(x), weights=weights)))
        for x in sorted(chosen)
    ]


def _why_not_automatic(matching: Matching) -> str | None:
    unscored = all(np.isnan(hits.member_scores).all() for hits in matching.hits)
    if unscored:
        return "the truth has no scores"
    return "`score_kind` is not stated" if matching.layout.score_kind is None else NO_DIVISOR


def _robustness(measured: Measurement, delta: float) -> Robustness:
    def reaches(values: Floats) -> Floats:
        return np.where(np.isnan(values), np.nan, values >= delta)

    def share(values: Floats) -> float | None:
        weights = ~np.isnan(values) * (1 if measured.weights is None else measured.weights)
        return defined(ratio(weights[values >= delta].sum(), weights.sum()))

    semantic = measured.semantic
    extremes = semantic._replace(low=reaches(semantic.low), high=reaches(semantic.high))
    bounds, reason = semantic_bounds(extremes, measured.layout.labelled, measured.weights)
    return Robustness(
        delta=delta,
        recall=share(measured.recall),
        semantic_recall=None if reason else share(semantic.value),
        semantic_recall_bounds=bounds,
        tolerant_recall=share(measured.tolerant),
    )


def score_gaps(hits: Hits) -> Floats:
    """From each member of G to the next one down; NaN for the last."""
    gaps: Floats = np.abs(np.diff(hits.member_scores, axis=1, append=np.nan))
    return gaps


def rank_biserial(hits: Hits, relevant: Bools) -> Floats:
    """P(a semantic neighbor outranks another member) − P(the reverse), for each query.

    Members with equal scores share their mean rank. NaN where either class is empty.
    """
    width = relevant.shape[1]
    columns = np.arange(width, dtype=np.int32)
    same = hits.member_scores[:, 1:] == hits.member_scores[:, :-1]
    doubled = np.broadcast_to(2 * columns, relevant.shape)
    if same.any():
        first = np.where(np.pad(same, ((0, 0), (1, 0))), 0, columns)
        last = np.where(np.pad(same, ((0, 0), (0, 1))), width, columns)[:, ::-1]
        doubled = np.maximum.accumulate(first, 1) + np.minimum.accumulate(last, 1)[:, ::-1]
    neighbors = count(relevant)
    rank_sums = (doubled * relevant).sum(axis=1, dtype=np.int64)
    return ratio(neighbors * (hits.size - 1) - rank_sums, neighbors * (hits.size - neighbors))


def r_precision(good: Bools, neighbors: Ints) -> Floats:
    """The share of good ones among each list's first |SN|; NaN where SN is empty."""
    return ratio(count(good & (np.arange(good.shape[1]) < neighbors[:, None])), neighbors)


def relevant_hits(ranks: Ints, relevant: Bools, ties: Ties) -> Bools:
    """The run's slots that hold a semantic neighbor, or a tied hit that stands for one."""
    in_g = (ranks >= 0) & (ranks < relevant.shape[1])
    good: Bools = in_g & np.take_along_axis(relevant, np.where(in_g, ranks, 0), axis=1)
    if ties.stand_ins.any():
        good |= ties.hits & (ties.hits.cumsum(axis=1) <= count(ties.missed & relevant)[:, None])
    return good
