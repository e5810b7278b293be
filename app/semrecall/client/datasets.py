"""Listing, changing and removing datasets."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from semrecall.client.connection import Connection
from semrecall.client.runs import is_stored, or_a_file
from semrecall.client.wire import dataset_path, parse
from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.run import Run
from semrecall.core.data.scores import ScoreKind
from semrecall.inputs.runs import RunLike
from semrecall.schemas.datasets import DatasetSummary, PurgeReport
from semrecall.schemas.values import Listing


class Datasets(Connection):
    async def dataset(self, name: str) -> DatasetSummary:
        return parse(DatasetSummary, await self._wire.send("GET", dataset_path(name)))

    async def datasets(self, *, deleted: bool = False) -> Listing[DatasetSummary]:
        found = await self._wire.items("/v1/datasets", archived=deleted)
        return Listing(parse(list[DatasetSummary], found))

    async def run(self, dataset: str, name: str) -> Run:
        """A stored run's hits, in a form that serves wherever a run does."""
        reply = await self._wire.send("GET", dataset_path(dataset, "runs", name))
        return await asyncio.to_thread(run_from_hits, name, reply["run"], reply["score_kind"])

    async def _fetched(self, dataset: str, run: RunLike) -> RunLike:
        with or_a_file():
            return await self.run(dataset, str(run)) if is_stored(run) else run

    async def change_dataset(
        self,
        name: str,
        *,
        panel: Sequence[str] | None = None,
        rubric: str | Mapping[str, Any] | None = None,
        score_kind: ScoreKind | None = None,
        consensus: str | None = None,
    ) -> DatasetSummary:
        """Buys nothing and loses no label. The judges are pinned as they are now configured."""
        body = {"panel": panel, "rubric": rubric, "score_kind": score_kind, "consensus": consensus}
        return parse(DatasetSummary, await self._wire.send("PATCH", dataset_path(name), body))

    async def delete_dataset(self, name: str) -> DatasetSummary:
        """Archives it and cancels its batches. `restore_dataset` brings it back."""
        reply = await self._wire.send("DELETE", dataset_path(name), repeatable=False)
        return parse(DatasetSummary, reply)

    async def restore_dataset(self, name: str) -> DatasetSummary:
        reply = await self._wire.send("POST", dataset_path(name, "restore"), repeatable=False)
        return parse(DatasetSummary, reply)

    async def purge_dataset(self, name: str) -> PurgeReport:
        """Removes it for good, with the texts and paid labels that no other dataset uses."""
        reply = await self._wire.send("DELETE", dataset_path(name), repeatable=False, purge=True)
        return parse(PurgeReport, reply)
