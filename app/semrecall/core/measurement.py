"""Scores every query of a layout."""

from dataclasses import dataclass

from semrecall.core.arrays import Floats, Ints, ascending, count, median_of
from semrecall.core.hits import Hits, find_hits
from semrecall.core.layout import Layout
from semrecall.core.metrics import Diagnostics
from semrecall.core.recall import Ties, find_ties, hits_beating_truth, recall
from semrecall.core.semantic_recall import SemanticRecalls, semantic_recall
from semrecall.core.tolerance import Matching, Tolerance, check_tolerance, match


@dataclass(frozen=True)
class Measurement:
    """Arrays hold one value for each query, in the truth's order."""

    recall: Floats
    semantic: SemanticRecalls
    tolerant: Floats
    stand_ins: Ints
    tolerance: float | None
    no_tolerant_recall: str | None
    """The reason, if there is none."""
    diagnostics: Diagnostics
    matching: Matching
    layout: Layout


def measure(layout: Layout, tolerance: Tolerance) -> Measurement:
    check_tolerance(tolerance)
    kind = layout.score_kind
    blocks, ties, usual_noise = find_hits_and_ties(layout)
    matching = match(layout, blocks, ties)
    x = matching.automatic_tolerance() if tolerance == "auto" else float(tolerance)
    tolerant, reason = matching.tolerant_recall(x)
    beating = sum(int(hits_beating_truth(h, usual_noise, kind).sum()) for h in blocks if kind)

    semantic = [
        semantic_recall(hits.found, block.verdicts[:, : layout.k], tied)
        for block, hits, tied in zip(layout.blocks, blocks, ties, strict=True)
    ]
    size = layout.join(hits.size for hits in blocks)
    found = layout.join(count(hits.found) for hits in blocks)
    outside = layout.join(count(hits.outside) > 0 for hits in blocks)
    stand_ins = layout.join(tied.stand_ins for tied in ties)
    return Measurement(
        recall=layout.join(map(recall, blocks, ties)),
        semantic=layout.join_fields(semantic),
        tolerant=tolerant,
        stand_ins=stand_ins,
        tolerance=x,
        no_tolerant_recall=reason,
        matching=matching,
        layout=layout,
        diagnostics=Diagnostics(
            requested_k=layout.requested_k,
            tied_hits=int(stand_ins.sum()),
            score_error=matching.score_error,
            hits_beating_truth=beating,
            run_equals_truth=bool((found == size).all() and not outside.any()),
            missing_queries=layout.names((size > 0) & (found == 0) & ~outside),
            empty_queries=layout.names(size == 0),
            unknown_queries=layout.unknown_queries,
            unordered_queries=layout.unordered_queries,
        ),
    )


def find_hits_and_ties(layout: Layout) -> tuple[list[Hits], list[Ties], float]:
    """For each block, and the usual error in the run's scores."""
    blocks = [find_hits(block, layout.k, layout.score_kind) for block in layout.blocks]
    usual_noise = median_of(ascending(hits.noise for hits in blocks)) or 0.0
    return blocks, [find_ties(hits, usual_noise) for hits in blocks], usual_noise
