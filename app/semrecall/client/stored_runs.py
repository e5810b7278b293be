"""Storing and fetching runs, and the options of `pick` and `history`."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypedDict

from semrecall.client.comparing import query_ids_of
from semrecall.client.scoring import ScoringRequest, is_stored, or_a_file
from semrecall.client.wire import Wire, dataset_path
from semrecall.core.compare.measure_names import measure_names
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.run import Run
from semrecall.core.errors import InvalidInputError, NotFoundError
from semrecall.core.recall.tolerant import Tolerance
from semrecall.inputs.runs import RunLike
from semrecall.inputs.weights import WeightsLike, to_weights
from semrecall.schemas.metrics import RunSummary


class StoredRunsOptions(TypedDict, total=False):
    measures: str | Iterable[object] | None
    k: int | None
    tolerance: Tolerance | None
    relevant_from: float | None
    source: str | None
    revision: int | None
    weights: WeightsLike


def as_body(options: StoredRunsOptions) -> dict[str, Any]:
    measures = options.get("measures")
    names = None if measures is None else measure_names(measures)
    return {**options, "measures": names, "weights": to_weights(options.get("weights"))}


async def fetch(wire: Wire, dataset: str, name: str) -> tuple[Run, int]:
    """With its revision."""
    reply = await wire.send("GET", dataset_path(dataset, "runs", name))
    run = await asyncio.to_thread(run_from_hits, name, reply["run"], reply["score_kind"])
    return run, reply["revision"]


async def save(
    wire: Wire,
    dataset: str,
    name: str,
    run: RunLike,
    options: dict[str, Any],
    about: dict[str, Any],
    queries: object,
) -> RunSummary:
    path = dataset_path(dataset, "runs", name)
    if is_stored(run):
        with or_a_file():
            run, own = await fetch(wire, dataset, str(run))
        options["revision"] = options["revision"] or own
    request = await ScoringRequest.of(wire, dataset, {"run": run}, options)
    await request.check_rows()
    body = request.body | about
    if queries is not None and not request.has_recalls:
        query_ids = options["query_ids"]
        body["only_queries"] = await asyncio.to_thread(query_ids_of, queries, query_ids, None)
    return await wire.ask(RunSummary, "PUT", path, body)


async def refuse_as_candidates(wire: Wire, dataset: str | None, candidates: object) -> None:
    name = candidates.name if isinstance(candidates, Run) else candidates
    if dataset and is_stored(name):
        with suppress(NotFoundError):
            runs = await wire.listing(RunSummary, dataset_path(dataset, "runs"))
            if any(run.name == name for run in runs):
                raise InvalidInputError(
                    f"{name!r} is a stored run of dataset {dataset!r}, and would replace the "
                    f"exact results that it is scored against. Score it with `metrics`; to "
                    f"label its hits, judge the original results in another dataset"
                )
