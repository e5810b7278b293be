"""Batches that exist: following, resuming, cancelling and listing them."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from uuid import UUID

from semrecall.client.connection import Connection
from semrecall.client.replies import Batch
from semrecall.client.wire import parse
from semrecall.core.errors import InvalidInputError
from semrecall.core.wording import dollars
from semrecall.schemas import batches
from semrecall.schemas.values import Listing

BatchIds = batches.Batch | UUID | str | Iterable[UUID | str]
"""A batch, its id or the first characters of that, or the ids of all the parts of a split input."""


class Following(Connection):
    async def batch(self, batch: BatchIds, *, wait: bool = False) -> Batch:
        """Its state now or, with `wait`, once it has ended or needs you."""
        parts = [await self._get(batch_id) for batch_id in await self._ids(batch)]
        if wait and self._embedded and not set(_open(parts)) <= set(self.unfinished):
            raise InvalidInputError(
                "this batch is not being judged by this process; resume it, or give a server's URL"
            )
        return await self._follow(parts) if wait else Batch.of(parts)

    async def batches(self, dataset: str | None = None) -> Listing[Batch]:
        """The latest first."""
        found = await self._wire.items("/v1/batches", dataset=dataset)
        return Listing(parse(list[Batch], found))

    async def resume(
        self,
        batch: BatchIds,
        *,
        max_cost_usd: float | None = None,
        max_calls: int | None = None,
        accept_model: bool = False,
        wait: bool = True,
    ) -> Batch:
        """Take up the paused and the failed pairs. A cap covers what is already spent too."""
        parts = await self._with_other_parts(batch)
        body = {"max_cost_usd": max_cost_usd, "max_calls": max_calls, "accept_model": accept_model}
        resumed = set[UUID]()
        for batch_id in await self._ids(batch):
            # Twice would ask again for the pairs that have failed since.
            if batch_id not in resumed:
                resumed |= {batch_id, *(await self._resume(batch_id, body)).other_parts}
        parts = [self._started(await self._get(part.id)) for part in parts]
        self._display.say(f"Panel: {', '.join(parts[0].judges)}")
        return await self._see_through(parts, wait)

    async def cancel(self, batch: BatchIds) -> Batch:
        """Stop the spending for good, in all its parts. What was bought stays in the cache."""
        for batch_id in await self._ids(batch):
            await self._wire.send("POST", f"/v1/batches/{batch_id}/cancel")
        return Batch.of(await self._with_other_parts(batch))

    async def _ids(self, given: BatchIds) -> list[UUID]:
        if isinstance(given, batches.Batch):
            return list(given.ids)
        ids = []
        for one in [given] if isinstance(given, UUID | str) else given:
            if not re.fullmatch("[0-9a-fA-F-]+", str(one)):
                raise InvalidInputError(f"{str(one)!r:.80} is not a batch's id")
            ids.append(one if isinstance(one, UUID) else (await self._get(one)).id)
        if not ids:
            raise InvalidInputError("no batch is given")
        return list(dict.fromkeys(ids))

    async def _with_other_parts(self, batch: BatchIds) -> list[Batch]:
        parts = {
            part.id: part for part in [await self._get(given) for given in await self._ids(batch)]
        }
        for other in {other for part in parts.values() for other in part.other_parts} - set(parts):
            parts[other] = await self._get(other)
        return sorted(parts.values(), key=lambda part: part.created_at)

    async def _resume(self, batch_id: UUID, body: Mapping[str, object]) -> Batch:
        path = f"/v1/batches/{batch_id}/resume"
        return self._started(await self._wire.send("POST", path, body, repeatable=False))

    def _seen(self, reply: object) -> Batch:
        batch = parse(Batch, reply)
        if batch.ended and batch.id in self.unfinished:
            self.unfinished.remove(batch.id)
        return batch

    def _started(self, reply: object) -> Batch:
        batch = self._seen(reply)
        if not batch.ended and batch.id not in self.unfinished:
            self.unfinished.append(batch.id)
        return batch

    async def _get(self, batch_id: UUID | str, wait: float = 0) -> Batch:
        return self._seen(await self._wire.send("GET", f"/v1/batches/{batch_id}", wait=wait))

    async def _see_through(
        self, parts: list[Batch], wait: bool, remark: Callable[[], Awaitable[str]] | None = None
    ) -> Batch:
        if self._embedded and _open(parts):
            await self._embedded.work()
        return await self._follow(parts, remark) if wait else Batch.of(parts)

    async def _follow(
        self, parts: list[Batch], remark: Callable[[], Awaitable[str]] | None = None
    ) -> Batch:
        if not _open(parts):
            return Batch.of(parts)
        self.unfinished += [found for found in _open(parts) if found not in self.unfinished]
        async with self._paused_if_interrupted(parts):
            with self._display.progress("Judging") as update:
                while _open(parts):
                    wait = 0.5 if self._display.shown else 20
                    for index, part in enumerate(parts):
                        if not part.at_rest:
                            parts[index], wait = await self._get(part.id, wait), 0
                    whole = Batch.of(parts)
                    wanted = whole.labels.total - whole.labels.skipped
                    extra = [await remark()] if remark and self._display.shown else []
                    remarks = ", ".join([*self._remarks(whole), *extra])
                    update(wanted - whole.labels.pending, wanted, remarks)
        return Batch.of(parts)

    @asynccontextmanager
    async def _paused_if_interrupted(self, parts: Sequence[Batch]) -> AsyncIterator[None]:
        """Nobody would expect an interrupted notebook cell to go on spending."""
        try:
            yield
        except BaseException:
            if self._embedded and parts:
                await self._embedded.pause([part.id for part in parts])
            raise

    def _remarks(self, batch: Batch) -> Iterable[str]:
        yield dollars(batch.cost_usd)
        if batch.labels.failed:
            yield f"{batch.labels.failed:,} failed"
        for name, judge in batch.judges.items():
            if judge.paused:
                yield f"{name} is paused ({judge.pause_code})"
            elif judge.held_back:
                yield f"{name} is {judge.held_back}"
            elif judge.pending and not judge.workers and not self._embedded:
                yield f"no worker has {name}"


def _open(parts: Sequence[Batch]) -> list[UUID]:
    return [part.id for part in parts if not part.at_rest]
