"""Recall = |R ∩ G| / |G|, where R is the run's top k and G the exact one."""

import numpy as np

from semrecall.core.arrays import Floats, Ints, count, ratio
from semrecall.core.data.scores import ROUNDING, ScoreKind, scale_of
from semrecall.core.recall.matching import Hits, Ties


def recall(hits: Hits, ties: Ties) -> Floats:
    """NaN for a query without candidates."""
    return ratio(count(hits.found) + ties.stand_ins, hits.size)


def hits_beating_truth(hits: Hits, usual_noise: float, kind: ScoreKind) -> Ints:
    """Hits that the truth lacks although they beat its last by more than noise can explain."""
    margin = np.maximum(3 * np.fmax(hits.noise, usual_noise), ROUNDING) * hits.magnitude
    lead = scale_of(kind).direction * (hits.own_scores - hits.last_score[:, None])
    return count(np.isnan(hits.exact_scores) & (lead > margin[:, None]))
