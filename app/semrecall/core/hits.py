"""Sets a run's hits beside the truth: which members of G they are, and what they really score."""

from dataclasses import dataclass

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints, ratio
from semrecall.core.layout import NO_HIT, NOT_IN_TRUTH, Block
from semrecall.core.scores import ScoreKind, magnitude


@dataclass(frozen=True)
class Hits:
    """One block of queries. Scores are as given, and NaN where there is none."""

    # queries × ranks of G, the exact top-k
    members: Bools
    member_scores: Floats
    found: Bools
    # queries × ranks of the run
    outside: Bools
    """A hit that is not in G. An empty slot or a repeat is no hit."""
    own_scores: Floats
    exact_scores: Floats
    """The truth's score for a hit that it lists, at any depth."""
    # one for each query
    size: Ints
    last_score: Floats
    magnitude: Floats
    noise: Floats
    """The run's largest error on a score that the truth also has, relative to `magnitude`."""


def find_hits(block: Block, k: int, kind: ScoreKind | None) -> Hits:
    ranks, (queries, depth) = block.ranks, block.truth_scores.shape
    listed = ranks >= 0
    cells = (ranks + depth * np.arange(queries)[:, None])[listed]
    found = np.zeros(queries * depth, dtype=np.bool_)
    found[cells] = True
    exact_scores = np.full(ranks.shape, np.nan)
    exact_scores[listed] = block.truth_scores.take(cells)
    own_scores = np.where(ranks == NO_HIT, np.nan, block.run_scores)

    members = np.arange(min(k, depth)) < block.depths[:, None]
    member_scores = block.truth_scores[:, :k]
    size = np.minimum(block.depths, k)
    scale = magnitude(member_scores, kind)
    error = np.fmax.reduce(np.abs(own_scores - exact_scores), axis=1)
    return Hits(
        members=members,
        member_scores=member_scores,
        found=found.reshape(queries, depth)[:, :k],
        outside=(ranks == NOT_IN_TRUTH) | (ranks >= k),
        own_scores=own_scores,
        exact_scores=exact_scores,
        size=size,
        last_score=member_scores[np.arange(queries), size - 1],
        magnitude=scale,
        noise=ratio(error, np.where(scale > 0, scale, 1)),
    )
