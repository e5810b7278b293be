"""Adds up the replies to a submission that was sent in parts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

from semrecall.schemas.batches import Batch, BatchEstimate, FailureCount, Spending

_T = TypeVar("_T")
_Batch = TypeVar("_Batch", bound=Batch)
_WORST_LAST = ["done", "partial", "cancelled", "paused", "queued", "running"]


def total_batch(parts: Sequence[_Batch]) -> _Batch:
    """Under the first part's id, with the status of the one that is furthest from done."""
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
        **_sums(parts, "labels", "replaced", "cost_usd", "known_cost_usd", "committed_usd"),
    )


def total_estimate(parts: Sequence[BatchEstimate]) -> BatchEstimate:
    sums = _sums(parts, "labels", "replaced", *(field.name for field in fields(Spending)))
    refusal = next((part.refusal for part in parts if part.refusal), None)
    return replace(parts[0], judges=_by_judge(parts), refusal=refusal, **sums)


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


def _failures(parts: Sequence[Batch]) -> list[FailureCount] | None:
    alike = defaultdict(list)
    for part in parts:
        if part.failures is None:
            return None
        for failure in part.failures:
            alike[failure.judge, failure.error].append(failure)
    return list(map(total, alike.values()))


def _by_judge(parts: Sequence[Batch | BatchEstimate]) -> dict[str, Any]:
    names = dict.fromkeys(name for part in parts for name in part.judges)
    found = {name: [part.judges[name] for part in parts if name in part.judges] for name in names}
    # A judge may be paused in one part alone, and the total must say so.
    return {
        name: total(sorted(own, key=lambda judge: not getattr(judge, "paused", None)))
        for name, own in found.items()
    }
