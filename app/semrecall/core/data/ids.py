"""What an id is, and columns of millions of them.

7, 7.0 and "7" are one id, and "007" is another. A column stays as it came, since converting it
would take longer than scoring it: integers, Python's strings, or a file's strings in polars.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Bools, Ints
from semrecall.core.data.text import storable
from semrecall.core.data.values import to_list
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    import polars as pl

EMPTY = -1
"""The id of an empty slot, with which FAISS and others pad a short list."""
EMPTY_ID = str(EMPTY)

IdColumn: TypeAlias = "NDArray[Any] | pl.Series"

_SCRAMBLE = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio


def to_id(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str) and value:
        if storable(value) != value:
            raise InvalidInputError(
                "an id cannot hold a NUL character or invalid Unicode (half a surrogate pair)"
            )
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, UUID):
        return str(value)
    raise InvalidInputError(
        f"{value!r:.40} cannot be an id. Give a whole number, or a string that is not empty"
    )


def to_ids(values: object) -> list[str]:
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


def are_integers(ids: IdColumn) -> TypeGuard[Ints]:
    return isinstance(ids, np.ndarray) and ids.dtype != object


def as_texts(ids: IdColumn) -> list[str]:
    if not isinstance(ids, np.ndarray):
        return ids.to_list()
    texts: list[str] = ids.tolist() if ids.dtype == object else list(map(str, ids.tolist()))
    return texts


def as_series(ids: IdColumn) -> pl.Series:
    import polars as pl

    if are_integers(ids):
        return pl.Series(ids).cast(pl.String)
    return ids if isinstance(ids, pl.Series) else pl.Series(as_texts(ids), dtype=pl.String)


def alike(*columns: IdColumn) -> Sequence[IdColumn]:
    """The same ids, all held in one way."""
    if len({(type(ids), are_integers(ids)) for ids in columns if len(ids)}) <= 1:
        return columns
    if all(isinstance(ids, np.ndarray) for ids in columns):
        return [np.fromiter(as_texts(ids), object, len(ids)) for ids in columns]
    return list(map(as_series, columns))


def concatenate(columns: Sequence[IdColumn]) -> IdColumn:
    first, *rest = alike(*(ids for ids in columns if len(ids)))
    if isinstance(first, np.ndarray):
        return np.concatenate([first, *rest])
    import polars as pl

    return pl.concat([first, *map(as_series, rest)], rechunk=True)


def are_empty(ids: IdColumn) -> Bools:
    return np.asarray(ids == (EMPTY if are_integers(ids) else EMPTY_ID))


def hashes(ids: IdColumn, seed: int) -> NDArray[np.uint64]:
    if not isinstance(ids, np.ndarray):
        return ids.hash(seed).to_numpy()
    if ids.dtype == object:
        # Python keeps each string's hash.
        ids = np.fromiter(map(hash, ids + str(seed) if seed else ids), np.int64, len(ids))
    return ids.view(np.uint64) * np.uint64(pow(_SCRAMBLE, seed + 1, 2**64))


def text_order(ids: IdColumn) -> Ints:
    """Numbers that sort as the ids do when they are compared as text, so 9 comes after 10."""
    if not isinstance(ids, np.ndarray):
        return ids.rank("dense").to_numpy().astype(np.int64)
    return np.unique(np.array(as_texts(ids), np.dtypes.StringDType()), return_inverse=True)[1]
