"""A query's ids, hashes or scores as one string of bytes, which reads like a list.

A million candidates would otherwise be three million objects, to be made and then kept.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, compress
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Bools, Floats
from semrecall.core.data.candidates import PAIR_KEY, CandidateList
from semrecall.core.data.ids import BETWEEN, IdColumn, compact
from semrecall.core.data.text import EMPTY_HASH

HASH = f"V{len(EMPTY_HASH)}"
"""NumPy's type for a text's hash."""
NO_TEXT = bytes(len(EMPTY_HASH))
"""In place of a hash."""

_T = TypeVar("_T")
_LISTS_AT_ONCE = 200


class _Packed(Sequence[_T]):
    __slots__ = ("data", "size")

    def __init__(self, data: bytes, size: int) -> None:
        self.data, self.size = data, size

    @staticmethod
    def _unpack(data: bytes) -> list[_T]:
        raise NotImplementedError

    def __len__(self) -> int:
        return self.size

    @overload
    def __getitem__(self, index: int) -> _T: ...
    @overload
    def __getitem__(self, index: slice) -> list[_T]: ...
    def __getitem__(self, index: int | slice) -> _T | list[_T]:
        return self._unpack(self.data)[index]

    def __iter__(self) -> Iterator[_T]:
        return iter(self._unpack(self.data))

    def __eq__(self, other: object) -> bool:
        if type(other) is type(self) and self.data == other.data:
            return True
        return isinstance(other, list | _Packed) and self[:] == other[:]

    def index(self, value: Any, start: int = 0, stop: int = sys.maxsize) -> int:
        return self._unpack(self.data).index(value, start, stop)

    def count(self, value: Any) -> int:
        return self._unpack(self.data).count(value)


# Loops index one list many times before they go on to the next.
_recent = lru_cache(8)


class PackedIds(_Packed[str]):
    """A JSON list of valid ids."""

    __slots__ = ()

    @staticmethod
    @_recent
    def _unpack(data: bytes) -> list[str]:
        ids: list[str] = json.loads(data)
        return ids


class PackedHashes(_Packed[bytes | None]):
    __slots__ = ()

    @staticmethod
    @_recent
    def _unpack(data: bytes) -> list[bytes | None]:
        return [None if key == NO_TEXT else key for key in np.frombuffer(data, HASH).tolist()]


class PackedScores(_Packed[Any]):
    """Doubles, with NaN for None."""

    __slots__ = ()

    @staticmethod
    @_recent
    def _unpack(data: bytes) -> list[float | None]:
        scores = np.frombuffer(data)
        found: list[float | None] = np.where(np.isnan(scores), np.array(None), scores).tolist()
        return found


def join_ids(lists: Sequence[Sequence[str]]) -> IdColumn:
    """Of valid ids, end to end."""
    sizes = list(map(len, lists))
    packed = [ids.data for ids in compress(lists, sizes) if type(ids) is PackedIds]
    # Without escapes, the JSON holds the ids as they are.
    if len(packed) == np.count_nonzero(sizes) and not any(b"\\" in data for data in packed):
        parts = (packed[at : at + _LISTS_AT_ONCE] for at in range(0, len(packed), _LISTS_AT_ONCE))
        texts = (BETWEEN.join([data[2:-2] for data in part]) for part in parts)
        if packed and (column := compact(texts)) is not None:
            return column
    return np.fromiter(chain.from_iterable(lists), object, sum(sizes))


def join_scores(lists: Sequence[PackedScores | None], sizes: Sequence[int]) -> Floats:
    absent = np.float64(np.nan).tobytes()
    parts = (
        absent * size if it is None else it.data for it, size in zip(lists, sizes, strict=True)
    )
    return np.frombuffer(bytearray().join(parts))


def _joined(hashes: Sequence[bytes | None]) -> bytes:
    if type(hashes) is PackedHashes:
        return hashes.data
    return b"".join([key or NO_TEXT for key in hashes])


def _hashes(lists: Sequence[CandidateList]) -> NDArray[np.void]:
    """Each candidate's passage's hash, or NO_TEXT."""
    return np.frombuffer(b"".join([_joined(r.passage_hashes) for r in lists]), HASH)


def with_hash(lists: Sequence[CandidateList], wanted: bytes) -> Bools:
    """Which candidates' passages have it."""
    halves, (first, second) = _hashes(lists).view(np.uint64), np.frombuffer(wanted, np.uint64)
    found: Bools = (halves[::2] == first) & (halves[1::2] == second)
    return found


def pair_keys(lists: Sequence[CandidateList]) -> NDArray[np.bytes_]:
    """A PAIR_KEY for each candidate."""
    return joined_keys([(r.query_hash or NO_TEXT, _joined(r.passage_hashes)) for r in lists])


def joined_keys(by_query: Sequence[tuple[bytes, bytes]]) -> NDArray[np.bytes_]:
    """The PAIR_KEYs of queries' hashes, each given with its passages' end to end."""
    queries, passages = (b"".join([pair[side] for pair in by_query]) for side in (0, 1))
    sizes = [len(own) // len(NO_TEXT) for _, own in by_query]
    halves = np.frombuffer(queries, HASH).repeat(sizes), np.frombuffer(passages, HASH)
    return np.stack(halves, axis=1).view(PAIR_KEY).ravel()
