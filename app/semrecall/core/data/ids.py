"""What an id is, and columns of millions of them.

7, 7.0 and "7" are one id, and "007" is another. A column stays as it came, since converting it
would take longer than scoring it: integers, Python's strings, or a file's strings in polars.
Those that come packed become integers, or else UTF-8 bytes of one width.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Bools, Ints
from semrecall.core.data.text import storable, to_id
from semrecall.core.data.values import to_list
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    import polars as pl

EMPTY = -1
"""The id of an empty slot, with which FAISS and others pad a short list."""
EMPTY_ID = str(EMPTY)

IdColumn: TypeAlias = "NDArray[Any] | pl.Series"

_SCRAMBLE = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio
BETWEEN = b'","'
_NUMBERS = re.compile(rb'(?:[1-9][0-9]{0,17}+","|0","|-1",")++')
"""Ids that are written just as an integer of 64 bits would be."""
_WIDEST = 64
"""Every id of a column of bytes takes the room of its longest."""


def to_ids(values: object) -> list[str]:
    if isinstance(values, set | frozenset):
        raise InvalidInputError("a set has no order, so it cannot name rows; give a list of ids")
    items = to_list(values)
    with suppress(TypeError):
        # One look at all the text is much faster than one at each id.
        if storable(text := "".join(items)) == text and all(items):
            return items if not items or type(items[0]) is str else list(map(str, items))
    return list(map(str if set(map(type, items)) == {int} else to_id, items))


def to_query_ids(values: object) -> list[str]:
    ids = to_ids(values)
    if len(set(ids)) < len(ids):
        repeated = Counter(ids).most_common(1)[0][0]
        raise InvalidInputError(f"the query id {repeated!r} comes more than once")
    return ids


def query_note(what: str, query_ids: Sequence[str]) -> list[str]:
    """One note that counts the queries and names a few, or none if there are none."""
    sample = ", ".join(map(repr, query_ids[:3])) + (", ..." if query_ids[3:] else "")
    return [f"{what}: {len(query_ids)} ({sample})."] if query_ids else []


def to_column(values: list[Any]) -> NDArray[Any]:
    if values and type(values[0]) is not str and set(map(type, values)) <= {int, np.int64}:
        with suppress(OverflowError):
            return np.array(values, dtype=np.int64)
    return np.fromiter(to_ids(values), object, len(values))


def array_to_column(ids: NDArray[Any]) -> NDArray[Any]:
    if ids.dtype.kind == "u" and ids.itemsize >= 4:
        # The largest value is what -1 becomes in an unsigned array.
        padding, signed = ids == np.iinfo(ids.dtype).max, ids.astype(np.int64)
        if (signed[~padding] < 0).any():
            return to_column(np.where(padding, EMPTY, ids.astype(object)).ravel().tolist())
        return np.where(padding, EMPTY, signed).ravel()
    if ids.dtype.kind in "iu":
        return ids.astype(np.int64, copy=False).ravel()
    return to_column(ids.ravel().tolist())


def compact(parts: Iterable[bytes]) -> IdColumn | None:
    """From valid ids in UTF-8 without quotes, and BETWEEN them. None if one is too long."""
    columns = []
    for part in parts:
        if _NUMBERS.fullmatch(part + BETWEEN):
            columns.append(np.fromstring(part, np.int64, sep=BETWEEN.decode()))
        elif (width := max(map(len, ids := part.split(BETWEEN)))) <= _WIDEST:
            columns.append(np.fromiter(ids, f"S{width}", len(ids)))
        else:
            return None
    return concatenate(columns)


def _compacted(ids: IdColumn) -> IdColumn | None:
    if _kind(ids) != "O" or not len(ids):
        return ids
    text = BETWEEN.decode().join(as_texts(ids)).encode()
    return compact([text]) if text.count(b'"') == 2 * (len(ids) - 1) else None


def _kind(ids: IdColumn) -> str:
    return ids.dtype.kind if isinstance(ids, np.ndarray) else "polars"


def are_integers(ids: IdColumn) -> TypeGuard[Ints]:
    return _kind(ids) in ("i", "u")


def as_texts(ids: IdColumn) -> list[str]:
    if not isinstance(ids, np.ndarray):
        return ids.to_list()
    if ids.dtype.kind == "S":
        return list(map(bytes.decode, ids.tolist()))
    texts: list[str] = ids.tolist() if ids.dtype == object else list(map(str, ids.tolist()))
    return texts


def as_series(ids: IdColumn) -> pl.Series:
    import polars as pl

    if are_integers(ids):
        return pl.Series(ids).cast(pl.String)
    return ids if isinstance(ids, pl.Series) else pl.Series(as_texts(ids), dtype=pl.String)


def alike(*columns: IdColumn) -> Sequence[IdColumn]:
    """The same ids, all held in one way."""
    kinds = {_kind(ids) for ids in columns if len(ids)}
    if len(kinds) <= 1:
        return columns
    if not all(isinstance(ids, np.ndarray) for ids in columns):
        return list(map(as_series, columns))
    if "O" not in kinds:
        return [np.asarray(ids).astype("S", copy=False) for ids in columns]
    if len(short := [ids for ids in map(_compacted, columns) if ids is not None]) == len(columns):
        return alike(*short)
    return [np.fromiter(as_texts(ids), object, len(ids)) for ids in columns]


def concatenate(columns: Sequence[IdColumn]) -> IdColumn:
    first, *rest = alike(*(ids for ids in columns if len(ids)))
    if isinstance(first, np.ndarray):
        return np.concatenate([first, *rest])
    import polars as pl

    return pl.concat([first, *map(as_series, rest)], rechunk=True)


def are_empty(ids: IdColumn) -> Bools:
    return np.asarray(ids == {"i": EMPTY, "S": EMPTY_ID.encode()}.get(_kind(ids), EMPTY_ID))


def hashes(ids: IdColumn, seed: int) -> NDArray[np.uint64]:
    if not isinstance(ids, np.ndarray):
        return ids.hash(seed).to_numpy()
    if ids.dtype.kind == "S":
        # The zeros that fill an id up add nothing, so the column's width does not matter.
        quads = -(-ids.itemsize // 4)
        factors = np.random.default_rng(seed).integers(2**64, size=_WIDEST, dtype=np.uint64)
        words = ids.astype(f"S{4 * quads}", order="C", copy=False).view(np.uint32)
        sums: NDArray[np.uint64] = np.einsum("iq,q->i", words.reshape(-1, quads), factors[:quads])
        return sums
    if ids.dtype == object:
        # Python keeps each string's hash.
        ids = np.fromiter(map(hash, ids + str(seed) if seed else ids), np.int64, len(ids))
    return ids.view(np.uint64) * np.uint64(pow(_SCRAMBLE, seed + 1, 2**64))


def text_order(ids: IdColumn) -> Ints:
    """Numbers that sort as the ids do when they are compared as text, so 9 comes after 10."""
    if not isinstance(ids, np.ndarray):
        return ids.rank("dense").to_numpy().astype(np.int64)
    return np.unique(np.array(as_texts(ids), np.dtypes.StringDType()), return_inverse=True)[1]
