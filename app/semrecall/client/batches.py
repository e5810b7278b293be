"""Submitting batches, finding them by id, and following them until they end or need their owner."""

import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from string import punctuation
from typing import TYPE_CHECKING
from urllib.parse import quote
from uuid import UUID

from semrecall.client.connection import Connection
from semrecall.client.parts import Batch, Item, body_of
from semrecall.client.wire import parse
from semrecall.core.advice import reword
from semrecall.core.errors import InvalidInputError
from semrecall.core.wording import counted, spent, visible
from semrecall.render.batches import spending
from semrecall.schemas import batches
from semrecall.schemas.batches import BatchEstimate, describe_caps, describe_replaced
from semrecall.schemas.totals import total_estimate

if TYPE_CHECKING:
    from semrecall.client.upload import Upload

BatchIds = batches.Batch | UUID | str | Iterable[UUID | str]
"""A batch, its id or the first characters of that, or the ids of all the parts of a split input."""

_ROOM = b" " * 100
"""Pads a trial to the size of a later part, which also has `dataset`, `part_of` and `replace`."""
_log = logging.getLogger(__name__)


class Batches:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.unfinished: list[UUID] = []
        self._introduction: list[str] = []

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"unfinished": []}

    async def submit(self, upload: "Upload", key: str) -> list[Batch]:
        """A batch for each part."""
        key = quote(str(key), safe=f"{punctuation} ")  # a header takes only ASCII
        unchecked = len(upload.queries)
        announced = upload.settings.get("strategy") != "on_demand" and self.connection.display.shown
        if announced:
            found, unchecked = await self.estimate(upload), 0
            self.announce(found)
            self._warn_of_replaced(found)

        sent: list[Batch] = []
        taken = 0

        async def check(part: Sequence[Item], _: object) -> None:
            nonlocal taken
            body = body_of(upload.settings, "queries", part) + _ROOM
            await self.connection.wire.send("POST", "/v1/batches/check", body)
            taken = max(taken, sum(len(item.json) for item in part))

        async def check_all_but(first: int) -> None:
            """Before the first part is stored. The server takes all of that part or nothing."""
            nonlocal unchecked
            if first < unchecked:
                items = upload.items_to_check(first, unchecked, lambda: taken)
                await self.connection.splitter.send(items, check)
                unchecked = first

        async def send(part: Sequence[Item], earlier: list[Batch]) -> Batch:
            settings = upload.settings
            if earlier:
                first = earlier[0]
                settings = settings | {"dataset": first.dataset, "part_of": first.id}
                settings["replace"] = False
            body = body_of(settings, "queries", part)
            part_key = f"{key}/{len(earlier)}" if earlier else key
            reply = await self.connection.wire.send("POST", "/v1/batches", body, key=part_key)
            sent.append(self.started(reply))
            return sent[-1]

        async with self.paused_if_interrupted(sent):
            await self.connection.splitter.send(upload.items(), send, check_all_but)
            if not announced:
                self._warn_of_replaced(Batch.of(sent))
        return sent

    async def check(self, upload: "Upload") -> None:
        """Refuses what `submit` would, and stores nothing."""

        async def send(part: Sequence[Item], _: object) -> None:
            body = body_of(upload.settings, "queries", part) + _ROOM
            await self.connection.wire.send("POST", "/v1/batches/check", body)

        await self.connection.splitter.send(upload.items(), send)

    def _warn_of_replaced(self, found: Batch | BatchEstimate) -> None:
        if found.replaced:
            self.connection.warn(describe_replaced(found))

    async def estimate(self, upload: "Upload") -> BatchEstimate:
        async def send(part: Sequence[Item], _: object) -> BatchEstimate:
            body = body_of(upload.settings | {"dry_run": True}, "queries", part) + _ROOM
            return await self.connection.wire.ask(BatchEstimate, "POST", "/v1/batches", body)

        return total_estimate(await self.connection.splitter.send(upload.items(), send))

    def announce(self, found: BatchEstimate) -> None:
        if found.refusal:
            raise InvalidInputError(found.refusal)
        display = self.connection.display
        lines = [f"Panel: {', '.join(found.panel) or 'empty'}", *found.notes]
        # One command may buy in many rounds.
        for line in () if lines == self._introduction else lines:
            display.say(line)
        self._introduction = lines
        if found.calls:
            most = found.at_most or found
            rounds = f" That is the first round. All rounds: at most {spending(most)}."
            display.say(
                f"Estimate: {spending(found)}; {counted(found.labels.cached, 'label')} cached."
                f"{rounds * (most.calls > found.calls)} It pauses at {describe_caps(found)}."
            )

    async def ids(self, given: BatchIds) -> list[UUID]:
        if isinstance(given, batches.Batch):
            return list(given.ids)
        ids = []
        for one in [given] if isinstance(given, UUID | str) else given:
            if not re.fullmatch("[0-9a-fA-F-]+", str(one)):
                raise InvalidInputError(f"{str(one)!r:.80} is not a batch's id")
            ids.append(one if isinstance(one, UUID) else (await self.get(one)).id)
        if not ids:
            raise InvalidInputError("no batch is given")
        return list(dict.fromkeys(ids))

    async def parts(self, batch: BatchIds) -> list[Batch]:
        return [await self.get(batch_id) for batch_id in await self.ids(batch)]

    async def with_other_parts(self, batch: BatchIds) -> list[Batch]:
        parts = {part.id: part for part in await self.parts(batch)}
        for other in {other for part in parts.values() for other in part.other_parts} - set(parts):
            parts[other] = await self.get(other)
        return sorted(parts.values(), key=lambda part: part.created_at)

    async def resume(self, batch_id: UUID, body: Mapping[str, object]) -> Batch:
        path = f"/v1/batches/{batch_id}/resume"
        return self.started(await self.connection.wire.send("POST", path, body, repeatable=False))

    def _seen(self, reply: object) -> Batch:
        batch = parse(Batch, reply)
        if batch.ended and batch.id in self.unfinished:
            self.unfinished.remove(batch.id)
        return batch

    def started(self, reply: object) -> Batch:
        batch = self._seen(reply)
        if not batch.ended and batch.id not in self.unfinished:
            self.unfinished.append(batch.id)
        return batch

    async def get(self, batch_id: UUID | str, wait: float = 0) -> Batch:
        return self._seen(
            await self.connection.wire.send("GET", f"/v1/batches/{batch_id}", wait=wait)
        )

    async def see_through(
        self, parts: list[Batch], wait: bool, remark: Callable[[], Awaitable[str]] | None = None
    ) -> Batch:
        if self.connection.embedded and open_ids(parts):
            await self.connection.embedded.work()
        batch = await self.follow(parts, remark) if wait else Batch.of(parts)
        if batch.reason:
            _log.warning(
                "Batch %s is paused. %s", batch.id, visible(reword(batch.reason, "python"))
            )
        return batch

    async def follow(
        self, parts: list[Batch], remark: Callable[[], Awaitable[str]] | None = None
    ) -> Batch:
        if not open_ids(parts):
            return Batch.of(parts)
        self.unfinished += [found for found in open_ids(parts) if found not in self.unfinished]
        display = self.connection.display
        async with self.paused_if_interrupted(parts):
            with display.progress("Judging") as update:
                while open_ids(parts):
                    wait = 0.5 if display.shown else 20
                    for index, part in enumerate(parts):
                        if not part.at_rest:
                            parts[index], wait = await self.get(part.id, wait), 0
                    whole = Batch.of(parts)
                    wanted = whole.labels.total - whole.labels.skipped
                    extra = [await remark()] if remark and display.shown else []
                    remarks = ", ".join([*self._remarks(whole), *extra])
                    update(wanted - whole.labels.pending, wanted, remarks)
        return Batch.of(parts)

    @asynccontextmanager
    async def paused_if_interrupted(self, parts: Sequence[Batch]) -> AsyncIterator[None]:
        """Nobody would expect an interrupted notebook cell to go on spending."""
        try:
            yield
        except BaseException:
            if self.connection.embedded and parts:
                await self.connection.embedded.pause([part.id for part in parts])
            raise

    def _remarks(self, batch: Batch) -> Iterable[str]:
        yield spent(batch.cost_usd, batch.known_cost_usd)
        if batch.labels.failed:
            yield f"{batch.labels.failed:,} failed"
        for name, judge in batch.judges.items():
            if judge.paused:
                cause = judge.paused.partition(". ")[0]
                goes_on = f" and goes on by itself: {cause}" * judge.resumes_by_itself
                yield f"{name} is paused ({judge.pause_code}){goes_on}"
            elif judge.held_back:
                yield f"{name} is {judge.held_back}"
            elif judge.pending and not judge.workers and not self.connection.embedded:
                yield f"no worker has {name}"


def open_ids(parts: Sequence[Batch]) -> list[UUID]:
    return [part.id for part in parts if not part.at_rest]
