"""Tells apart the forms in which callers hold their data, and keys it by query id."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from semrecall.core.data.ids import to_query_ids
from semrecall.core.data.values import blaming, each_query, is_array, to_list
from semrecall.core.errors import InvalidInputError


class Array(Protocol):
    """NumPy's, a tensor, an HDF5 dataset or a pandas series."""

    def __array__(self) -> NDArray[Any]: ...


class DataFrame(Protocol):
    """Of pandas or polars."""

    @property
    def columns(self) -> Any: ...


Data = Mapping[Any, Any] | Sequence[Any] | Array | DataFrame | str | os.PathLike[str]
"""By query id, with one item a query, as a table, or in a file."""
QueryIds = Collection[Any] | NDArray[Any] | None
"""The ids of an array's rows, which are otherwise "0", "1", ..."""


def is_frame(value: object) -> bool:
    return hasattr(type(value), "columns")


def is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | os.PathLike)


def is_positional(data: object) -> bool:
    """Whether data in memory knows its queries only by row, as arrays and lists do."""
    listed = isinstance(data, Sequence) or is_array(data)
    return listed and not (hasattr(data, "items") or is_frame(data) or is_path(data))


def row_names(query_ids: QueryIds, rows: int) -> list[str]:
    names = to_query_ids(range(rows) if query_ids is None else query_ids)
    if len(names) != rows:
        raise InvalidInputError(f"it has {rows} rows, but `query_ids` has {len(names)}")
    return names


def by_query(data: Any, query_ids: QueryIds) -> dict[str, Any]:
    """From a dictionary by query id, or a list with one item a query."""
    if is_positional(data):
        rows = to_list(data)
        return dict(zip(row_names(query_ids, len(rows)), rows, strict=True))
    if not hasattr(data, "items"):
        raise InvalidInputError(
            f"expected a dictionary, an array, a data frame or a path, not {type(data).__name__}"
        )
    # A pandas series, such as `groupby` gives, has its query ids in its index.
    items = list(data.items())
    return dict(zip(to_query_ids([q for q, _ in items]), (v for _, v in items), strict=True))


def to_groups(tags: Mapping[Any, Any] | None, query_ids: Sequence[str]) -> dict[str, str] | None:
    if tags is None:
        return None
    with blaming("tags"):
        if not hasattr(tags, "items"):
            raise InvalidInputError("expected a dictionary from query ids to groups")
        values = each_query(by_query(tags, None), _group)
        if values and query_ids and values.keys().isdisjoint(query_ids):
            raise InvalidInputError(
                f"no key is a query's id: they look like {next(iter(values))!r}, and the ids like "
                f"{query_ids[0]!r}"
            )
    return {q: str(tag) for q, tag in values.items() if is_given(tag)}


def _group(tag: object) -> object:
    if isinstance(tag, Mapping | list | set) or is_array(tag):
        raise InvalidInputError(f"give the one value to group by, not {tag!r:.60}")
    return tag


def is_given(value: object) -> bool:
    """Not None, and not a data frame's gap: NaN, or pandas' NA, which is neither true nor false."""
    return value is not None and isinstance(same := value == value, bool | np.bool_) and bool(same)


def to_texts(texts: Mapping[Any, Any] | None, query_ids: QueryIds) -> dict[str, str]:
    with blaming("texts"):
        found = {} if texts is None else by_query(texts, query_ids)
    return {q: str(text) for q, text in found.items() if is_given(text)}
