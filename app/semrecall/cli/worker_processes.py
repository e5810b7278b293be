"""The workers of `semrecall serve`. Each is a child process, so that no request can slow it.

A child reads the server's settings from its standard input, and ends as soon as that closes. The
kernel closes it however the server ends.
"""

import asyncio
import gc
import logging
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

from semrecall.cli.process import run
from semrecall.cli.runtime import prepare_process
from semrecall.core.errors import SemrecallError, ServiceError
from semrecall.logs import configure_logging
from semrecall.services.context import Context
from semrecall.store.postgres.signals import until
from semrecall.worker.main import run_dedicated_worker

_FIRST_RESTART_SECONDS, _LONGEST_RESTART_SECONDS = 0.5, 30.0
_POLL_SECONDS = 0.05
_STDIN = 0

_log = logging.getLogger(__name__)


class WorkerProcesses:
    def __init__(self, count: int) -> None:
        """Make them before any thread or socket. As forks, they need not import all over again."""
        # A collection writes to every object that it walks, and so would copy the shared pages.
        gc.freeze()
        self._first: list[_Child] = []
        for _ in range(count):
            self._first.append(_Child(fork=sys.platform == "linux", siblings=self._first))

    @asynccontextmanager
    async def working(self, context: Context) -> AsyncIterator[None]:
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
    def __init__(self, fork: bool, siblings: Sequence["_Child"] = ()) -> None:
        theirs, ours = os.pipe()
        self._pipe = os.fdopen(ours, "wb")
        # Ctrl-C reaches every process of the terminal's group. A child inherits this mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self._pid = os.fork() if fork else _spawn(theirs)
            if not self._pid:
                for child in (self, *siblings):
                    child._pipe.close()
                os.dup2(theirs, _STDIN)
                _main()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(theirs)

    async def run(self, orders: bytes, stopping: asyncio.Event) -> int:
        """Its exit status."""
        await asyncio.to_thread(self._send, orders)
        asked = False
        while (status := self._poll()) is None:
            if stopping.is_set() and not asked:
                os.kill(self._pid, signal.SIGTERM)
                asked = True
            await asyncio.sleep(_POLL_SECONDS)
        with suppress(BrokenPipeError):
            self._pipe.close()
        return status

    def _send(self, orders: bytes) -> None:
        with suppress(BrokenPipeError):
            self._pipe.write(orders)
            self._pipe.flush()

    def _poll(self) -> int | None:
        ended, status = os.waitpid(self._pid, os.WNOHANG)
        return os.waitstatus_to_exitcode(status) if ended else None


def _spawn(stdin: int) -> int:
    command = [sys.executable, "-P", "-m", __name__]
    actions = [(os.POSIX_SPAWN_DUP2, stdin, _STDIN)]
    return os.posix_spawn(sys.executable, command, os.environ, file_actions=actions)


async def _keep(child: _Child, orders: bytes, stopping: asyncio.Event) -> int:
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
            child = _Child(fork=False)
        except OSError:
            stopping.set()  # a server without its workers must not look healthy
            raise


def _end_with_the_server() -> None:
    os.read(_STDIN, 1)
    os._exit(1)


def _main() -> NoReturn:
    """It never returns, since a fork would go on to serve."""
    status = 1
    try:
        prepare_process()
        configure_logging()
        with open(_STDIN, "rb", closefd=False) as pipe:
            settings, config = pickle.load(pipe)
        threading.Thread(target=_end_with_the_server, daemon=True).start()
        run(settings, config, run_dedicated_worker, supervised=True)
        status = 0
    except EOFError:
        pass  # the server could not start, and has said why
    except SemrecallError as error:
        _log.error("%s", error)
    except Exception:
        _log.exception("the worker has failed")
    finally:
        os._exit(status)


if __name__ == "__main__":
    _main()
