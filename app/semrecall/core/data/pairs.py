"""Finds equal (query, document) pairs among millions, by sorting hashes and then checking them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Ints
from semrecall.core.data.ids import IdColumn, alike, as_series, as_texts, concatenate, hashes

if TYPE_CHECKING:
    import polars as pl

ABSENT = -1


def positions(known: Sequence[str], wanted: Sequence[str]) -> Ints:
    """Where each wanted id is among the known ones, or ABSENT."""
    if known == wanted:
        return np.arange(len(known))
    places = dict(zip(known, count()))
    return np.array([places.get(one, ABSENT) for one in wanted], dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Pairs:
    query_ids: list[str]
    queries: Ints
    """Each row's position in `query_ids`."""
    doc_ids: IdColumn

    @classmethod
    def from_columns(cls, query_ids: pl.Series, doc_ids: pl.Series) -> Self:
        stretches = query_ids.rle().struct.unnest()
        distinct: dict[str, int] = {}
        numbers = [distinct.setdefault(q, len(distinct)) for q in stretches["value"].to_list()]
        queries = np.array(numbers, dtype=np.int64).repeat(stretches["len"].to_numpy())
        return cls(list(distinct), queries, doc_ids.rechunk())

    @classmethod
    def concatenate(cls, parts: Sequence[Pairs]) -> Self:
        query_ids = list(dict.fromkeys(q for part in parts for q in part.query_ids))
        queries = [positions(query_ids, part.query_ids)[part.queries] for part in parts]
        return cls(query_ids, np.concatenate(queries), concatenate([p.doc_ids for p in parts]))

    def __len__(self) -> int:
        return len(self.queries)

    def at(self, row: int) -> tuple[str, str]:
        return self.query_ids[self.queries[row]], as_texts(self.doc_ids[row : row + 1])[0]

    def take(self, rows: Ints) -> Self:
        return replace(self, queries=self.queries[rows], doc_ids=self.doc_ids[rows])

    def to_frame(self) -> pl.DataFrame:
        query_ids = as_series(np.array(self.query_ids, object))[self.queries]
        return query_ids.to_frame("query_id").with_columns(doc_id=as_series(self.doc_ids))

    def by_query(self) -> tuple[Ints, Ints]:
        """The rows with each query's together, and the offsets at which the queries start."""
        sizes = np.bincount(self.queries, minlength=len(self.query_ids))
        return self.queries.argsort(kind="stable"), np.concatenate([[0], sizes.cumsum()])

    @cached_property
    def firsts(self) -> Ints | None:
        """For each row, the first with the same pair. None if no pair is repeated."""
        keys, order = self._own
        for seed in count(1):
            if (is_new := keys[1:] != keys[:-1]).all():
                return None
            starts = np.flatnonzero(np.concatenate([[True], is_new]))
            firsts = np.empty_like(order)
            sizes = np.diff(starts, append=len(order))
            firsts[order] = np.minimum.reduceat(order, starts).repeat(sizes)
            if not (self.doc_ids[firsts] != self.doc_ids).any():
                break
            keys, order = self._sorted(self.queries, self._bits, seed)
        return firsts

    def repeats(self) -> Ints:
        if self.firsts is None:
            return np.empty(0, dtype=np.int64)
        return np.flatnonzero(self.firsts != np.arange(len(self)))

    def rows_of(self, wanted: Pairs) -> Ints:
        """For each wanted pair, a row here that has it, or ABSENT."""
        ours, theirs = alike(self.doc_ids, wanted.doc_ids)
        if ours is not self.doc_ids or theirs is not wanted.doc_ids:
            return replace(self, doc_ids=ours).rows_of(replace(wanted, doc_ids=theirs))
        found = np.full(len(wanted), ABSENT)
        for seed in count() if len(self) and len(wanted) else ():
            keys, order = self._sorted(self.queries, self._bits, seed) if seed else self._own
            needles, targets = self._needles(wanted, seed)
            at = keys[:-1].searchsorted(needles)
            rows = order[at]
            rows[keys[at] != needles] = ABSENT
            found[targets] = rows
            if not (np.asarray(ours[found] != theirs) & (found != ABSENT)).any():
                break
        return found

    def _needles(self, wanted: Pairs, seed: int) -> tuple[NDArray[np.uint64], Ints]:
        if not seed and wanted.query_ids == self.query_ids:
            return wanted._own
        # A query that is absent here gets a number that no row here has.
        numbers = positions(self.query_ids, wanted.query_ids) % (len(self.query_ids) + 1)
        return wanted._sorted(numbers[wanted.queries], self._bits, seed)

    def _sorted(self, queries: Ints, bits: int, seed: int) -> tuple[NDArray[np.uint64], Ints]:
        # With the query in the top bits, rows that are grouped by query stay in the cache.
        keys = queries.view(np.uint64) << np.uint64(64 - bits)
        keys |= hashes(self.doc_ids, seed) >> np.uint64(bits)
        order = keys.argsort()
        return keys[order], order

    @cached_property
    def _own(self) -> tuple[NDArray[np.uint64], Ints]:
        return self._sorted(self.queries, self._bits, 0)

    @property
    def _bits(self) -> int:
        return max(1, len(self.query_ids).bit_length())
