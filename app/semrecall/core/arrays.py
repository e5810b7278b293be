"""Array types and small helpers. Inside the core NaN means undefined; in a result, None does."""

from collections.abc import Iterable, Mapping, Sequence
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Numbers = NDArray[np.number[Any]]


def ratio(top: Numbers, bottom: Numbers) -> Floats:
    """top / bottom, and NaN where bottom is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(bottom == 0, np.nan, np.true_divide(top, bottom))


def count(mask: Bools) -> Ints:
    """How many are true in each row."""
    # Adding bytes is several times faster than widening each one first.
    total = np.min_scalar_type(mask.shape[1])
    counts: Ints = np.einsum("ij->i", mask.view(np.uint8), dtype=total).astype(np.int64)
    return counts


def defined(value: float | Floats) -> float | None:
    return None if isnan(value) else float(value)


def spans(starts: Ints, lengths: Ints) -> Ints:
    """The ranges from each start, of each length, end to end."""
    shifts: Ints = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    return shifts + np.arange(len(shifts))


def rows_by_tag(query_ids: Sequence[str], tags: Mapping[str, str]) -> dict[str | None, Ints]:
    """The positions of each tag value's queries, by value; the untagged come last, under None."""
    rows: dict[str | None, list[int]] = {}
    for row, query_id in enumerate(query_ids):
        rows.setdefault(tags.get(query_id), []).append(row)
    return {tag: np.array(rows[tag]) for tag in sorted(rows, key=lambda t: (t is None, t))}


def ascending(parts: Iterable[Floats]) -> Floats:
    """Without NaN. Sorting makes a sum the same whatever order the queries came in."""
    values = np.concatenate(list(parts))
    values.sort()
    return values[: np.searchsorted(values, np.nan)]


def mean_of(ordered: Floats) -> float | None:
    return float(ordered.mean()) if len(ordered) else None


def median_of(ordered: Floats) -> float | None:
    size = len(ordered)
    return float(ordered[(size - 1) // 2] + ordered[size // 2]) / 2 if size else None


def std_of(ordered: Floats) -> float | None:
    return float((ordered - ordered[0]).std(ddof=1)) if len(ordered) > 1 else None
