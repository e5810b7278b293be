"""Sets a run's hits beside the truth: which members of G they are, and which they tie with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints, ascending, count, median_of, ratio
from semrecall.core.data.scores import ROUNDING, ScoreKind, magnitude
from semrecall.core.data.votes import UNDECIDED, Verdicts
from semrecall.core.recall.layout import NO_HIT, NOT_IN_TRUTH, Block, Layout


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


@dataclass(frozen=True)
class Ties:
    hits: Bools
    """Hits outside G whose exact score is G's last."""
    missed: Bools
    """Members of G with that score that the run lacks."""
    stand_ins: Ints
    """For each query, how many of those hits stand for one of those members."""


@dataclass(frozen=True)
class Credit:
    """Queries × ranks of G. It speaks only of members that are relevant or undecided."""

    verdicts: Verdicts
    sure: Bools
    possible: Bools
    """More than `sure` where stand-ins are left for some undecided tied members but not all."""


@dataclass(frozen=True)
class Matching:
    """`hits` and `ties` have an item for each of the layout's blocks."""

    layout: Layout
    hits: list[Hits]
    ties: list[Ties]
    usual_noise: float
    """The median of the queries' `noise`."""

    def credits(self) -> Iterator[tuple[Block, Credit]]:
        """Which members of G the run gets credit for, by finding them or by the rule for ties."""
        for block, hits, ties in zip(self.layout.blocks, self.hits, self.ties, strict=True):
            yield block, credit_of(hits.found, block.verdicts[:, : self.layout.k], ties)


def match(layout: Layout) -> Matching:
    blocks = [_find_hits(block, layout.k, layout.score_kind) for block in layout.blocks]
    noise = median_of(ascending(hits.noise for hits in blocks)) or 0.0
    return Matching(layout, blocks, [_find_ties(hits, noise) for hits in blocks], noise)


def _find_hits(block: Block, k: int, kind: ScoreKind | None) -> Hits:
    ranks, (queries, depth) = block.ranks, block.truth_scores.shape
    listed = ranks >= 0
    cells = (ranks + depth * np.arange(queries)[:, None])[listed]
    found = np.zeros(queries * depth, dtype=np.bool_)
    found[cells] = True
    exact_scores = np.full(ranks.shape, np.nan)
    exact_scores[listed] = block.truth_scores.take(cells)
    own_scores, no_hit = block.run_scores, ranks == NO_HIT
    if no_hit.any():
        own_scores = np.where(no_hit, np.nan, own_scores)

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


def _find_ties(hits: Hits, usual_noise: float) -> Ties:
    """A hit's exact score is the truth's, if the truth is deep enough to list it.

    Failing that it is the run's own, but only where the run has the query's other scores right,
    and then to within the rounding that those show. `usual_noise` serves a query with no others.
    """
    noise = np.where(np.isnan(hits.noise), usual_noise, hits.noise)
    # Scaling the noise back can round it down, and it must still admit an error of its own size.
    reach = np.where(noise <= ROUNDING, noise * hits.magnitude * 1.001, -1.0)[:, None]
    last = hits.last_score[:, None]
    by_own_score = np.isnan(hits.exact_scores) & (np.abs(hits.own_scores - last) <= reach)
    tied = hits.outside & ((hits.exact_scores == last) | by_own_score)
    missed = ~hits.found & (hits.member_scores == last)
    return Ties(tied, missed, np.minimum(count(tied), count(missed)))


def credit_of(found: Bools, verdicts: Verdicts, ties: Ties) -> Credit:
    if not ties.stand_ins.any():
        return Credit(verdicts, found, found)
    relevant, undecided = (ties.missed & (verdicts == value) for value in (1, UNDECIDED))
    covered = found | (relevant & (relevant.cumsum(axis=1) <= ties.stand_ins[:, None]))
    spare = (ties.stand_ins - count(relevant))[:, None]
    return Credit(
        verdicts,
        sure=covered | (undecided & (spare >= count(undecided)[:, None])),
        possible=covered | (undecided & (spare > 0)),
    )
