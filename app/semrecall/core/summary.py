"""Turns each query's scores into means, groups and notes."""

from collections.abc import Mapping, Sequence

import numpy as np

from semrecall.core.arrays import Ints, defined, rows_by_tag
from semrecall.core.data.order import untidy_notes
from semrecall.core.estimates import estimate, semantic_estimate
from semrecall.core.measurement import Measurement
from semrecall.core.metrics import Group, QueryMetrics, Recalls, TagRecalls
from semrecall.core.misses import misses
from semrecall.core.semantic_recall import SemanticRecalls


def overall(measured: Measurement) -> Recalls:
    return _recalls(measured, np.arange(len(measured.recall)))


def by_neighbors(measured: Measurement) -> list[Group]:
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
        Group(name=name, label=label, **vars(_recalls(measured, np.flatnonzero(chosen))))
        for name, label, chosen in groups
    ]


def by_tag(measured: Measurement, tags: Mapping[str, str]) -> list[TagRecalls]:
    return [
        TagRecalls(tag=tag, **vars(_recalls(measured, rows)))
        for tag, rows in rows_by_tag(measured.layout.truth.query_ids, tags).items()
    ]


def by_query(measured: Measurement) -> dict[str, QueryMetrics]:
    query_ids = measured.layout.truth.query_ids
    missed = (
        dict(zip(query_ids, misses(measured.matching), strict=True))
        if measured.layout.labelled
        else {}
    )
    semantic = measured.semantic
    columns = (
        measured.recall,
        np.where(semantic.low == semantic.high, semantic.value, np.nan),
        semantic.low,
        semantic.high,
        measured.tolerant,
        semantic.neighbors,
        semantic.undecided,
        measured.stand_ins,
    )
    return {
        query_id: QueryMetrics(
            recall=defined(recall),
            semantic_recall=defined(value),
            semantic_recall_bounds=(low, high)
            if measured.layout.labelled and low <= high
            else None,
            tolerant_recall=defined(tolerant),
            semantic_neighbors=None if undecided else neighbors,
            undecided=undecided,
            tied_hits=ties,
            missed_neighbors=missed[query_id].relevant if missed else None,
            missed_undecided=missed[query_id].undecided if missed else None,
        )
        for query_id, recall, value, low, high, tolerant, neighbors, undecided, ties in zip(
            query_ids, *(column.tolist() for column in columns), strict=True
        )
    }


def notes(measured: Measurement) -> list[str]:
    found, k = measured.diagnostics, measured.layout.k
    lines = []
    if found.requested_k is not None and found.requested_k > k:
        lines.append(f"k was cut from {found.requested_k} to {k}, the truth's greatest depth.")
    for query_ids, what in (
        (found.missing_queries, "Queries without hits in the run, which score 0"),
        (found.empty_queries, "Queries without candidates, which are in no mean"),
        (found.unknown_queries, "Queries that only the run has, which are ignored"),
    ):
        lines += query_note(what, query_ids)
    if found.tied_hits:
        lines.append(
            f"Hits that tie with the exact top-{k}'s last score and stand for a missed neighbor: "
            f"{found.tied_hits}."
        )
    if found.hits_beating_truth:
        lines.append(
            f"Hits that the truth lacks but that beat the exact top-{k}'s last score: "
            f"{found.hits_beating_truth}. The truth may be stale or not exact."
        )
    if found.run_equals_truth:
        lines.append(
            "The run equals the truth for every query. If the run is approximate, check that the "
            "truth comes from an exact search and not from the same index."
        )
    lines += untidy_notes(found.unordered_queries)
    if found.score_error is None and measured.no_tolerant_recall is None:
        lines.append(
            "No hit has a score in both the run and the truth, so Tolerant Recall takes the run's "
            "scores on trust."
        )
    return list(dict.fromkeys(lines + measured.layout.notes))


def query_note(what: str, query_ids: Sequence[str]) -> list[str]:
    """One note that counts the queries and names a few, or none if there are none."""
    sample = ", ".join(map(repr, query_ids[:3])) + (", ..." if query_ids[3:] else "")
    return [f"{what}: {len(query_ids)} ({sample})."] if query_ids else []


def _recalls(measured: Measurement, rows: Ints) -> Recalls:
    rows = rows[~np.isnan(measured.recall[rows])]
    semantic = SemanticRecalls(*(column[rows] for column in vars(measured.semantic).values()))
    return Recalls(
        queries=len(rows),
        recall=estimate(measured.recall[rows], None),
        semantic_recall=semantic_estimate(semantic, measured.layout.labelled),
        tolerant_recall=estimate(measured.tolerant[rows], measured.no_tolerant_recall),
    )
