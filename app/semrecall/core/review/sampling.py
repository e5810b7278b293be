"""Which pair a reviewer sees next, and which reviewed pairs make a random sample.

Each pair has a fixed random key, and a stratum's sample is its pairs up to some key. So the
sample stays random whatever else gets labelled, and when candidates or runs change.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Bools, Floats, Ints
from semrecall.core.data.votes import Verdicts

Reason = Literal["random", "uncertain"]
Stratum = Literal["missed", "hard", "other"]
STRATA: tuple[Stratum, ...] = ("missed", "hard", "other")

RANDOM_SHARE = 0.75
SMALLEST_SAMPLE = 30
Z95 = 1.959963984540054


@dataclass(frozen=True)
class Draw:
    column: int
    reason: Reason
    stratum: Stratum
    rate: float | None
    """The share of the stratum that the random sample holds with this pair."""


@dataclass(frozen=True)
class Sample:
    """One value for each candidate. Within a stratum, the members are a simple random sample."""

    strata: Ints
    """Negative for a candidate that needs no review."""
    members: Bools
    labels: Verdicts
    """A member's blind verdict; UNDECIDED if it was skipped, or changed after the reveal."""


@dataclass(frozen=True)
class Sampler:
    seed: str
    keys: Floats
    strata: Ints
    eligible: Bools

    def draw(self, turn: int, free: Bools, doubt: Callable[[], Floats]) -> Draw | None:
        """One of the free pairs. `doubt` is NaN for a pair that is no uncertain one."""
        columns = np.flatnonzero(free & self.eligible)
        if not len(columns):
            return None
        # A coin, since taking turns would tell the reviewer which kind comes next.
        if random_keys(self.seed, [""], [[str(turn)]])[0] >= RANDOM_SHARE:
            doubts = np.where(free & self.eligible, doubt(), np.nan)
            if (column := most_doubtful(doubts, self.keys)) is not None:
                return Draw(column, "uncertain", STRATA[self.strata[column]], None)
        column = int(columns[(self.keys / self._paces()[self.strata])[columns].argmin()])
        peers = self.keys[self.eligible & (self.strata == self.strata[column])]
        rate = float((peers <= self.keys[column]).mean())
        return Draw(column, "random", STRATA[self.strata[column]], rate)

    def reached(self, offered: Bools, drawn: Bools) -> Bools:
        """In each stratum, the unbroken run of offered pairs up to the last one drawn at random.

        A pair that was offered for being uncertain counts once the draws have passed it.
        """
        result = np.zeros(len(offered), np.bool_)
        for stratum in (self.eligible & (self.strata == number) for number in range(len(STRATA))):
            gap = self.keys[stratum & ~offered].min(initial=np.inf)
            run = stratum & (self.keys < gap)
            last = self.keys[run & drawn].max(initial=-1) if gap < np.inf else gap
            result |= run & (self.keys <= last)
        return result

    def _paces(self) -> Floats:
        """The strata's relative rates: half of the draws are misses, unless misses abound."""
        sizes = np.maximum(np.bincount(self.strata[self.eligible], minlength=len(STRATA)), 1)
        missed, hard, other = np.array([2, 1, 1]) / sizes
        missed = max(missed, 2 * other)
        # Capped, or a tiny hard stratum would set a pace that starves the others.
        return np.array([missed, np.clip(hard, other, missed), other])


def stratify(missed: Bools, offsets: Ints) -> Ints:
    """Misses decide Semantic Recall, and next the hits that a hard query's misses are set against.

    A query is hard if its share of misses is over twice the dataset's.
    """
    sizes = np.diff(offsets)
    lost = np.diff(np.append(0, missed.cumsum())[offsets])
    hard = (lost * sizes.sum() > 2 * lost.sum() * sizes).repeat(sizes)
    return np.select(
        [missed, hard], [STRATA.index("missed"), STRATA.index("hard")], STRATA.index("other")
    )


def too_small(size: int) -> str | None:
    """Why a random sample of this size gives no figure."""
    if size >= SMALLEST_SAMPLE:
        return None
    if size:
        return f"the random sample has {size} human labels here, and needs {SMALLEST_SAMPLE}"
    return "there is no random sample of human labels; review some pairs to start one"


def most_doubtful(doubts: Floats, keys: Floats) -> int | None:
    """None if all are NaN."""
    if np.isnan(doubts).all():
        return None
    tied = np.flatnonzero(doubts == np.nanmax(doubts))
    # The highest key, which the random draws would reach last.
    return int(tied[keys[tied].argmax()])


def random_keys(seed: str, query_ids: Sequence[str], doc_ids: Sequence[Sequence[str]]) -> Floats:
    """Uniform in [0, 1), from the ids alone. Stored samples rely on these very numbers."""
    queries = _scrambled(_scrambled(_checksums([seed])) ^ _checksums(query_ids))
    mixed = np.repeat(queries, list(map(len, doc_ids))) ^ _checksums(chain.from_iterable(doc_ids))
    return (_scrambled(mixed) >> np.uint64(11)).astype(np.float64) / 2.0**53


def _checksums(names: Iterable[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(crc32, map(str.encode, names)), np.uint64)


def _scrambled(keys: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))
