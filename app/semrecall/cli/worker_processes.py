"""The workers of `semrecall serve`. Each is a child process, so that no request can slow it.

A child reads the server's settings from its standard input, and ends as soon as that closes. The
kernel closes it however the server ends.
"""

import asyncio
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Self

import typer

from semrecall.cli.options import reporting_errors
from semrecall.cli.runtime import prepare_process
from semrecall.core.errors import ServiceError

if TYPE_CHECKING:
    from semrecall.services.context import Context

_FIRST_RESTART_SECONDS, _LONGEST_RESTART_SECONDS = 0.5, 30.0
_POLL_SECONDS = 0.05

_log = logging.getLogger(__name__)


class WorkerProcesses:
    def __init__(self, count: int) -> None:
        """They start now, to load their libraries while the server loads its own."""
        self._first = [_Child() for _ in range(count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """They still run only if the server could not start."""
        for child in self._first:
            child.kill()

    @asynccontextmanager
    async def working(self, context: "Context") -> AsyncIterator[None]:
        """Keeps them running meanwhile, and lets them store their calls in flight afterwards."""
        # Not the file's name: a worker that restarts must have the server's judges, edited or not.
        orders = pickle.dumps((context.settings, context.config))
        ends = asyncio.gather(*(_keep(child, orders, context.stopping) for child in self._first))
        try:
            yield
        finally:
            context.stopping.set()
            statuses = await ends
        # One that SIGTERM ends outright was still starting, and held nothing.
        if set(statuses) - {0, -signal.SIGTERM}:
            raise ServiceError("a worker could not finish its work; the log above has the cause")


class _Child:
    def __init__(self) -> None:
        # Ctrl-C reaches every process of the terminal's group. A child inherits this mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            command = [sys.executable, "-P", "-m", __name__]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    async def run(self, orders: bytes, stopping: asyncio.Event) -> int:
        """Its exit status."""
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            await asyncio.to_thread(lambda: (pipe.write(orders), pipe.flush()))
            asked = False
            while self._process.poll() is None:
                if stopping.is_set() and not asked:
                    self._process.terminate()
                    asked = True
                await asyncio.sleep(_POLL_SECONDS)
        return self._process.wait()

    def kill(self) -> None:
        with self._process:
            self._process.kill()


async def _keep(child: _Child, orders: bytes, stopping: asyncio.Event) -> int:
    from semrecall.store.signals import until

    delay = _FIRST_RESTART_SECONDS
    while True:
        began = time.monotonic()
        status = await child.run(orders, stopping)
        if stopping.is_set():
            return status
        if time.monotonic() - began > _LONGEST_RESTART_SECONDS:
            delay = _FIRST_RESTART_SECONDS
        _log.error("a worker has ended; starting another", extra={"exit_status": status})
        await until(stopping, delay)
        if stopping.is_set():
            return 0
        delay = min(2 * delay, _LONGEST_RESTART_SECONDS)
        try:
            child = _Child()
        except OSError:
            stopping.set()  # a server without its workers must not look healthy
            raise


@reporting_errors()
def _work() -> None:
    from semrecall.cli.process import run
    from semrecall.logs import configure_logging
    from semrecall.worker.main import run_worker

    def end_with_the_server() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    prepare_process()
    configure_logging()
    try:
        settings, config = pickle.load(sys.stdin.buffer)
    except EOFError:
        return  # the server was killed while it started
    threading.Thread(target=end_with_the_server, daemon=True).start()
    run(settings, config, run_worker, supervised=True)


if __name__ == "__main__":
    typer.run(_work)
