"""Lists, scores and grades, from whatever types Python, NumPy and JSON give them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import inf, isnan, nan
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from semrecall.core.arrays import Floats
from semrecall.core.errors import InvalidInputError

_T = TypeVar("_T")


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{what}: {error}") from None


def each_query(values: Mapping[str, Any], convert: Callable[[Any], _T]) -> dict[str, _T]:
    converted = {}
    try:
        for query_id, value in values.items():
            converted[query_id] = convert(value)
    except InvalidInputError as error:
        raise InvalidInputError(f"query {query_id!r}: {error}") from None
    return converted


def end_to_end(
    lists: Mapping[str, Iterable[Any]], convert: Callable[[list[Any]], _T], item: str
) -> _T:
    """Converts all queries' values at once, which is fast, and yet an error names its place."""
    values: list[Any] = []
    for part in lists.values():
        values += part
    try:
        return convert(values)
    except InvalidInputError:
        for query_id, part in lists.items():
            for number, value in enumerate(part, 1):
                with blaming(f"query {query_id!r}, {item} {number}"):
                    convert([value])
        raise


def is_array(value: object) -> bool:
    """Also a tensor, an HDF5 dataset or a data frame's column."""
    return hasattr(value, "__array__") and not isinstance(value, np.generic)


def to_list(values: object) -> list[Any]:
    if isinstance(values, list):
        return values
    if is_array(values):
        values = np.asarray(values).tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInputError(f"expected a list, not {values!r:.40}")
    return list(values)


def to_scores(values: list[Any]) -> Floats:
    """None, for no score, becomes NaN. So a NaN that was given becomes infinite, to be refused."""
    if not set(map(type, values)) <= {float, np.float32, np.float64}:
        return np.array(list(map(_to_score, values)), dtype=np.float64)
    scores = np.fromiter(values, np.float64, len(values))
    scores[np.isnan(scores)] = inf
    return scores


def _to_score(value: Any) -> float:
    if value is None:
        return nan
    # JSON that was written from float32 often has its numbers in quotes.
    if not isinstance(value, bool) and isinstance(value, float | int | str | Real):
        with suppress(ValueError, OverflowError):
            return inf if isnan(score := float(value)) else score
    raise InvalidInputError(f"the score {value!r:.40} is not a number")


def is_rating(value: object) -> bool:
    """A number with at most three decimals. One with more is a run's score, given by mistake."""
    return (
        isinstance(value, float | np.floating) and abs((float(value) * 1000 + 0.5) % 1 - 0.5) < 1e-3
    )


def to_grades(values: object) -> list[int]:
    """3.0 is 3, and True is 1."""
    items = to_list(values)
    if set(map(type, items)) <= {int}:
        return items
    for value in items:
        if not (isinstance(value, Real | np.bool_) and value % 1 == 0):
            raise InvalidInputError(f"the grade {value!r:.40} is not a whole number")
    return list(map(int, items))
