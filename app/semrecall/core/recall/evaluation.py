"""Recall, Semantic Recall and Tolerant Recall of a run. docs/metrics.md states the rules."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from semrecall.core.arrays import Ints, defined, rows_by_tag
from semrecall.core.data.generated import generated_notes
from semrecall.core.data.ids import as_texts, query_note
from semrecall.core.data.order import untidy_notes
from semrecall.core.data.qrels import Relevance
from semrecall.core.data.run import Run
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.recall.analysis import analyse
from semrecall.core.recall.estimates import estimate, semantic_estimate
from semrecall.core.recall.layout import lay_out
from semrecall.core.recall.matching import Matching
from semrecall.core.recall.measurement import Measurement, measure
from semrecall.core.recall.results import Metrics, NeighborGroup, QueryMetrics, Recalls, TagRecalls
from semrecall.core.recall.sampled import Samplings, sample_of, with_sample
from semrecall.core.recall.sampling import Sampling
from semrecall.core.recall.semantic import SemanticRecalls
from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE, Tolerance
from semrecall.core.weights import Weights, weights_notes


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
    weights: Weights | None = None,
    sampling: Sampling | Samplings | None = None,
) -> Metrics:
    """Score a run against the exact search's results. `tags` gives each query's group."""
    layout = lay_out(truth, run, relevance, k)
    measured = measure(layout, tolerance, weights)
    return Metrics(
        **vars(overall(measured, sampling)),
        **vars(measured.diagnostics),
        k=layout.k,
        tolerance=measured.tolerance,
        score_kind=layout.score_kind,
        groups=_by_neighbors(measured),
        by_tag=None if tags is None else _by_tag(measured, tags),
        per_query=_by_query(measured) if per_query else None,
        analysis=analyse(measured) if analysis else None,
        notes=notes_on(measured),
    )


def overall(measured: Measurement, sampling: Sampling | Samplings | None = None) -> Recalls:
    """A sample speaks only for all queries together, so groups keep their bounds."""
    found = _recalls(measured, np.arange(len(measured.recall)))
    semantic = with_sample(found.semantic_recall, sample_of(measured, sampling), measured)
    return replace(found, semantic_recall=semantic)


def _by_neighbors(measured: Measurement) -> list[NeighborGroup]:
    """The paper's groups: |SN| under 20% of k, from 20% to under 80%, and 80% or more."""
    if not measured.layout.labelled:
        return []
    k = measured.layout.k
    some, many = -(-k // 5), -(-4 * k // 5)
    known = measured.semantic.neighbors
    least, most = (
        np.digitize(n, [some, many]) for n in (known, known + measured.semantic.undecided)
    )
    groups = [
        ("few", f"SN < {some}", most == 0),
        ("some", f"{some} ≤ SN < {many}", (least == 1) & (most == 1)),
        ("many", f"SN ≥ {many}", least == 2),
    ]
    if (least != most).any():
        groups.append(("unknown", "SN unknown", least != most))
    return [
        NeighborGroup(name=name, label=label, **vars(_recalls(measured, np.flatnonzero(chosen))))
        for name, label, chosen in groups
    ]


def _by_tag(measured: Measurement, tags: Mapping[str, str]) -> list[TagRecalls]:
    return [
        TagRecalls(tag=tag, **vars(_recalls(measured, rows)))
        for tag, rows in rows_by_tag(measured.layout.truth.query_ids, tags).items()
    ]


def _by_query(measured: Measurement) -> dict[str, QueryMetrics]:
    columns = measured.recall, measured.tolerant, measured.stand_ins, *measured.semantic
    rows = zip(*(column.tolist() for column in columns), strict=True)
    missed = _misses(measured.matching) if measured.layout.labelled else ()
    found = map(query_metrics, rows, *missed)
    return dict(zip(measured.layout.truth.query_ids, found, strict=True))


def query_metrics(
    row: Sequence[Any], missed: list[str] | None = None, missed_undecided: list[str] | None = None
) -> QueryMetrics:
    """`row` ends in the fields of `SemanticRecalls`. Without labels, no misses are listed."""
    recall, tolerant, stand_ins, value, low, high, neighbors, undecided = row
    return QueryMetrics(
        recall=defined(recall),
        semantic_recall=defined(value) if low == high else None,
        semantic_recall_bounds=(low, high) if missed is not None and low <= high else None,
        tolerant_recall=defined(tolerant),
        semantic_neighbors=None if undecided else neighbors,
        undecided=undecided,
        tied_hits=stand_ins,
        missed_neighbors=missed,
        missed_undecided=missed_undecided,
    )


def _misses(matching: Matching) -> Iterator[list[list[str]]]:
    """Each query's members without credit, by rank: the relevant ones, and then the undecided."""
    truth = matching.layout.truth
    uncredited = np.zeros(len(truth.doc_ids), dtype=np.int8)
    for block, credit in matching.credits():
        rows, ranks = np.nonzero(~credit.sure & (credit.verdicts != 0))
        uncredited[truth.offsets[block.rows[rows]] + ranks] = credit.verdicts[rows, ranks]
    for verdict in (1, UNDECIDED):
        chosen = truth.where(uncredited == verdict)
        ids = as_texts(chosen.doc_ids)
        yield [ids[start:end] for start, end in pairwise(chosen.offsets.tolist())]


def notes_on(measured: Measurement) -> list[str]:
    found, k = measured.diagnostics, measured.layout.k
    lines = generated_notes(measured.layout.truth.query_ids) + weights_notes(measured.weights)
    if found.requested_k is not None and found.requested_k > k:
        lines.append(
            f"k was cut from {found.requested_k} to {k}, the length of the truth's longest list."
        )
    for query_ids, what in (
        (found.missing_queries, "Queries without hits in the run, which score 0"),
        (found.empty_queries, "Queries without candidates, which are left out"),
        (found.unknown_queries, "Queries that only the run has, which are ignored"),
    ):
        lines += query_note(what, query_ids)
    if found.tied_hits:
        lines.append(
            f"Hits that count as neighbors because they tie with the last of the exact top-{k}: "
            f"{found.tied_hits}."
        )
    if found.hits_beating_truth:
        lines.append(
            "Hits that are not in the truth, yet score better than the last of the exact "
            f"top-{k}: {found.hits_beating_truth}. The truth may be out of date or not exact, or "
            "the truth and the run may have been swapped."
        )
    if found.run_equals_truth:
        lines.append(
            "The run equals the truth for every query. If the run is approximate, check that the "
            "truth comes from an exact search and not from the same index."
        )
    lines += untidy_notes(found.unordered_queries)
    if found.score_error is None and measured.no_tolerant_recall is None:
        lines.append(
            "No hit has a score in both the run and the truth, so the run's scores could not be "
            "checked. Tolerant Recall assumes that they are exact."
        )
    return list(dict.fromkeys(lines + measured.layout.notes))


def _recalls(measured: Measurement, rows: Ints) -> Recalls:
    rows = rows[~np.isnan(measured.recall[rows])]
    semantic = SemanticRecalls._make(column[rows] for column in measured.semantic)
    weights = None if measured.weights is None else measured.weights[rows]
    return Recalls(
        queries=len(rows),
        recall=estimate(measured.recall[rows], None, weights=weights),
        semantic_recall=semantic_estimate(semantic, measured.layout.labelled, weights),
        tolerant_recall=estimate(
            measured.tolerant[rows], measured.no_tolerant_recall, weights=weights
        ),
    )
