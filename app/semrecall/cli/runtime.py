"""Settings of the interpreter that only a process of our own may change."""

import atexit
import gc
import os
import resource
import sys
from contextlib import suppress


def prepare_process() -> None:
    # The default collector would walk the imports, and then a large batch, over and over.
    # A small command ends before the first collection.
    gc.set_threshold(500_000, 4, 500)
    if _collect_sooner not in gc.callbacks:
        gc.callbacks.append(_collect_sooner)
    # At exit it would walk them several times more, which takes a fifth of a small command's time.
    atexit.register(gc.freeze)
    # Otherwise httpx loads a command line of its own, with click, rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Otherwise NumPy's idle threads spin for their first tenth of a second.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # Each call in flight is a socket, and the usual soft limit is 256 or 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


def _collect_sooner(*_: object) -> None:
    gc.set_threshold(50_000)
    gc.callbacks.remove(_collect_sooner)


def favour_the_event_loop() -> None:
    """After each system call, the loop waits this long for each thread that is computing."""
    sys.setswitchinterval(0.0005)
