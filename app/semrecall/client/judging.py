"""Submitting candidates."""

import asyncio
from collections.abc import Sequence
from itertools import islice
from typing import Any, Unpack
from uuid import uuid4

from semrecall.client.following import Following
from semrecall.client.parts import Item, body_of
from semrecall.client.replies import Batch, total_estimate
from semrecall.client.upload import BatchOptions, Upload, prepare
from semrecall.client.wire import parse
from semrecall.render.replies import spending
from semrecall.schemas.batches import BatchEstimate, describe_caps


class Judging(Following):
    async def judge(
        self,
        candidates: object,
        queries: object = None,
        corpus: object = None,
        *,
        wait: bool = True,
        idempotency_key: str | None = None,
        **options: Unpack[BatchOptions],
    ) -> Batch:
        """Store candidates in a dataset and buy the labels that it lacks.

        With `queries` and `corpus`, which hold the texts, `candidates` is the exact search's
        result in any form that `semrecall.metrics` takes, or with `pool=True` a list of such.
        Without them it is a list of queries as the HTTP API takes them, a file or a data frame.
        It returns once the batch has ended or needs you, so look at its `status`.
        """
        upload = await self._prepare(candidates, queries, corpus, options)
        key = idempotency_key or uuid4().hex
        unchecked = len(upload.queries)
        if upload.settings.get("strategy") != "on_demand" and self._display.shown:
            self._announce(await self._estimate(upload))
            unchecked = 0

        sent: list[Batch] = []

        async def send(part: Sequence[Item], earlier: list[Batch]) -> Batch:
            nonlocal unchecked
            # A fault in the last part must come to light before the first is stored. The first
            # needs no trial, as the server takes all of it or nothing.
            if not earlier and len(part) < unchecked:
                await self._estimate(upload, len(part), unchecked)
                unchecked = len(part)
            settings = upload.settings
            if earlier:
                first = earlier[0]
                settings = settings | {"dataset": first.dataset, "part_of": first.id}
                settings["replace"] = False
            body = body_of(settings, "queries", part)
            part_key = f"{key}/{len(earlier)}" if earlier else key
            reply = await self._wire.send("POST", "/v1/batches", body, key=part_key)
            sent.append(self._started(reply))
            return sent[-1]

        async with self._paused_if_interrupted(sent):
            await self._splitter.send(upload.items(), send)
        return await self._see_through(sent, wait)

    async def estimate(
        self,
        candidates: object,
        queries: object = None,
        corpus: object = None,
        **options: Unpack[BatchOptions],
    ) -> BatchEstimate:
        """What `judge` would buy, net of the cache. It stores nothing."""
        return await self._estimate(await self._prepare(candidates, queries, corpus, options))

    async def _prepare(
        self, candidates: object, queries: object, corpus: object, options: BatchOptions
    ) -> Upload:
        chosen: Any = {"judges": self.judges} if options.get("judges") is None else {}
        return await asyncio.to_thread(
            prepare, candidates, queries, corpus, options | chosen, self._warn
        )

    async def _estimate(
        self, upload: Upload, start: int = 0, end: int | None = None
    ) -> BatchEstimate:
        async def send(part: Sequence[Item], _: object) -> BatchEstimate:
            body = body_of(upload.settings | {"dry_run": True}, "queries", part)
            return parse(BatchEstimate, await self._wire.send("POST", "/v1/batches", body))

        return total_estimate(await self._splitter.send(islice(upload.items(), start, end), send))

    def _announce(self, estimate: BatchEstimate) -> None:
        self._display.say(f"Panel: {', '.join(estimate.judges) or 'empty'}")
        if estimate.calls:
            most = f" at first, and at most {spending(m)}" if (m := estimate.at_most) else ""
            self._display.say(
                f"Estimate: {spending(estimate)}{most}; {estimate.labels.cached:,} labels "
                f"are cached. It pauses at {describe_caps(estimate)}."
            )
