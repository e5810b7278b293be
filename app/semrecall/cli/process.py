"""Runs a command's work with the database open, and winds it down on SIGINT or SIGTERM."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import uvloop

from semrecall.client.display import Display
from semrecall.config import Config
from semrecall.schemas.batches import Batch
from semrecall.services.context import Context, open_context
from semrecall.settings import Settings
from semrecall.worker.main import run_worker

_T = TypeVar("_T")


def run(
    settings: Settings,
    config: Config,
    work: Callable[[Context], Awaitable[_T]],
    supervised: bool = False,
    private: bool = False,
) -> _T:
    """A `supervised` process may get one signal twice: with its group, and from its parent.

    The batches of a `private` one stop when it ends.
    """

    async def main() -> _T:
        stopping = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            stop = stopping.set if supervised else partial(_stop, stopping, number)
            asyncio.get_running_loop().add_signal_handler(number, stop)
        async with open_context(settings, config, stopping, private) as context:
            return await work(context)

    return uvloop.run(main())


@asynccontextmanager
async def with_worker(context: Context) -> AsyncIterator[None]:
    """Work the queue meanwhile, and drain it afterwards."""
    worker = asyncio.create_task(run_worker(context))
    worker.add_done_callback(lambda _: context.stopping.set())
    try:
        yield
    finally:
        context.stopping.set()
        await worker


@asynccontextmanager
async def judging(context: Context, title: str) -> AsyncIterator[Callable[[str, Batch], None]]:
    """For a command that sees its own batches through. Gives a way to show one, with a remark."""
    with Display(None).progress(title) as update:

        def show(remark: str, batch: Batch) -> None:
            update(batch.labels.total - batch.labels.pending, batch.labels.total, remark)

        async with with_worker(context):
            yield show


def _stop(stopping: asyncio.Event, number: int) -> None:
    if stopping.is_set():
        os._exit(128 + number)
    print("Waiting for the calls under way. Press Ctrl-C again to quit at once.", file=sys.stderr)
    stopping.set()
