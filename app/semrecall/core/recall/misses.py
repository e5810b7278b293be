"""Which members of G a run gets credit for, by finding them or through the rule for ties."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from semrecall.core.arrays import Bools, count
from semrecall.core.data.ids import as_texts
from semrecall.core.data.votes import UNDECIDED, Verdicts
from semrecall.core.recall.layout import Block
from semrecall.core.recall.matching import Matching, Ties


@dataclass(frozen=True)
class Credit:
    """Queries × ranks of G. It speaks only of members that are relevant or undecided."""

    verdicts: Verdicts
    sure: Bools
    possible: Bools
    """More than `sure` where stand-ins are left for some undecided tied members but not all."""


@dataclass(frozen=True)
class Misses:
    relevant: list[str]
    undecided: list[str]


def credits(matching: Matching) -> Iterator[tuple[Block, Credit]]:
    layout = matching.layout
    for block, hits, ties in zip(layout.blocks, matching.hits, matching.ties, strict=True):
        yield block, _credit(hits.found, block.verdicts[:, : layout.k], ties)


def _credit(found: Bools, verdicts: Verdicts, ties: Ties) -> Credit:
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


def misses(matching: Matching) -> list[Misses]:
    """For each query, the members without credit that are relevant or may be, by rank."""
    truth = matching.layout.truth
    uncredited = np.zeros(len(truth.doc_ids), dtype=np.int8)
    for block, credit in credits(matching):
        rows, ranks = np.nonzero(~credit.sure & (credit.verdicts != 0))
        uncredited[truth.offsets[block.rows[rows]] + ranks] = credit.verdicts[rows, ranks]

    def listed(verdict: int) -> list[list[str]]:
        chosen = truth.where(uncredited == verdict)
        ids = as_texts(chosen.doc_ids)
        return [ids[start:end] for start, end in pairwise(chosen.offsets.tolist())]

    return list(map(Misses, listed(1), listed(UNDECIDED)))
