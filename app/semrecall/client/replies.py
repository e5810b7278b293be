"""Adds up the replies to an input that was sent in parts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeVar
from uuid import UUID

from semrecall.schemas import batches
from semrecall.schemas.batches import BatchEstimate

_T = TypeVar("_T")
_WORST_LAST = ["done", "partial", "cancelled", "paused", "queued", "running"]


@dataclass(frozen=True, repr=False)
class Batch(batches.Batch):
    parts: tuple[UUID, ...] = ()
    """If the input was split, every part's id. The figures then cover them all."""

    @classmethod
    def of(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        worst = max(parts, key=lambda part: _WORST_LAST.index(part.status))
        ends = [part.finished_at for part in parts if part.finished_at]
        return replace(
            worst,
            id=parts[0].id,
            revision=parts[-1].revision,
            judges=_by_judge([worst, *(part for part in parts if part is not worst)]),
            created_at=parts[0].created_at,
            finished_at=max(ends) if len(ends) == len(parts) else None,
            failures=_failures(parts),
            parts=tuple(part.id for part in parts),
            **_sums(parts, "labels", "cost_usd", "committed_usd"),
        )

    @property
    def ids(self) -> tuple[UUID, ...]:
        return self.parts or (self.id,)


def total_estimate(parts: Sequence[BatchEstimate]) -> BatchEstimate:
    sums = _sums(parts, "labels", *(field.name for field in fields(batches.Spending)))
    return replace(parts[0], judges=_by_judge(parts), **sums)


def total(parts: Sequence[_T]) -> _T:
    """Counts and costs add up, and a cost is unknown if one part's is. The rest is the first's."""
    first: Any = parts[0]
    counted = [
        field.name
        for field in fields(first)
        if field.name != "workers" and field.type in (int, int | None, float, float | None)
    ]
    summed: _T = replace(first, **_sums(parts, *counted))
    return summed


def _sums(parts: Sequence[Any], *names: str) -> dict[str, Any]:
    def add(values: list[Any]) -> Any:
        if None in values:
            return None
        return round(sum(values), 10) if isinstance(values[0], int | float) else total(values)

    return {name: add([getattr(part, name) for part in parts]) for name in names}


def _failures(parts: Sequence[Batch]) -> list[batches.FailureCount] | None:
    alike = defaultdict(list)
    for part in parts:
        if part.failures is None:
            return None
        for failure in part.failures:
            alike[failure.judge, failure.error].append(failure)
    return list(map(total, alike.values()))


def _by_judge(parts: Sequence[Batch | BatchEstimate]) -> dict[str, Any]:
    names = dict.fromkeys(name for part in parts for name in part.judges)
    return {name: total([p.judges[name] for p in parts if name in p.judges]) for name in names}
