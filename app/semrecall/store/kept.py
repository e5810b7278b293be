"""What this process has read or worked out, for as long as the database says that it still holds.

Each value is kept with its version: all that it follows from, which the caller has just read. So
nothing has to be told of a change, whichever process made it. Treat the values as read-only.
"""

import asyncio
import os
import pickle
from collections.abc import Awaitable, Callable, Hashable
from contextvars import ContextVar
from functools import wraps
from hashlib import sha256
from threading import Lock
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from sqlalchemy import Executable, Result

from semrecall.store.postgres.database import Connection

MOST_BYTES = 300_000_000
_MOST_VALUES = 500

_T = TypeVar("_T")
_P = ParamSpec("_P")


class _Entry(NamedTuple):
    version: Any
    value: Any
    size: int


_entries: dict[Hashable, _Entry] = {}
"""The last used is last."""
_lock = Lock()  # each client without a server has a thread of its own
_loading = ContextVar("loading", default=False)

if hasattr(os, "register_at_fork"):
    # A fork lacks the thread that would release the lock.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


async def get(
    key: Hashable,
    read_version: Callable[[], Awaitable[object]] | tuple[object, ...],
    load: Callable[[], Awaitable[_T]],
    size: Callable[[_T], int],
) -> _T:
    """`size` estimates the bytes that a value adds to those of its version."""
    version = await read_version() if callable(read_version) else read_version
    if (found := _entries.get(key)) and found.version == version:
        _put(key, found)
        value: _T = found.value
        return value
    del found
    with _lock:
        _entries.pop(key, None)  # before its successor takes memory too
    before = _loading.set(True)
    try:
        value = await load()
    finally:
        _loading.reset(before)
    # Outside a snapshot, a change can come in between.
    if not callable(read_version) or await read_version() == version:
        _put(key, _Entry(version, value, size(value)))
    return value


def _put(key: Hashable, entry: _Entry) -> None:
    """As the last used."""
    if entry.size > MOST_BYTES:
        return
    with _lock:
        _entries.pop(key, None)
        _entries[key] = entry
        total = sum(one.size for one in _entries.values())
        while total > MOST_BYTES or len(_entries) > _MOST_VALUES:
            total -= _entries.pop(next(iter(_entries))).size


def forget() -> None:
    with _lock:
        _entries.clear()


def while_unchanged(
    work: Callable[Concatenate[Connection, _P], Awaitable[_T]],
) -> Callable[Concatenate[Connection, _P], Awaitable[_T]]:
    """Keeps the result of a function of a snapshot and of small arguments.

    Its version is what each of its statements returned. They are run again before each use, so the
    function can read whatever it likes. Only what `get` loads is left out, as its version is in.
    """

    @wraps(work)
    async def kept(snapshot: Connection, /, *args: _P.args, **named: _P.kwargs) -> _T:
        key = work, _digest((args, named))
        if (found := _entries.get(key)) and await found.version.still_hold(snapshot):
            _put(key, found)
            value: _T = found.value
            return value
        reads = _Reads()
        value = await work(cast(Connection, _Watched(snapshot, reads)), *args, **named)
        size = 10 * len(await asyncio.to_thread(pickle.dumps, value)) + reads.size()
        _put(key, _Entry(reads, value, size))
        return value

    return kept


class _Reads(dict[bytes, tuple[Executable, Any, bytes]]):
    """Statements, each once, with their parameters and the digest of their rows."""

    async def still_hold(self, snapshot: Connection) -> bool:
        for statement, parameters, digest in self.values():
            if _rows_digest(await snapshot.execute(statement, parameters)) != digest:
                return False
        return True

    def size(self) -> int:
        return sum(2000 + 10 * len(pickle.dumps(read[1])) for read in self.values())


class _Watched:
    """A connection that can only execute, so that no read passes unseen."""

    def __init__(self, connection: Connection, reads: _Reads) -> None:
        self._connection, self._reads, self.dialect = connection, reads, connection.dialect
        self.sync_connection = connection.sync_connection  # for `afterwards`

    async def execute(self, statement: Any, parameters: Any = None) -> Any:
        result = await self._connection.execute(statement, parameters)
        if _loading.get() or not result.returns_rows:
            return result
        frozen, compiled = result.freeze(), statement.compile(dialect=self.dialect)
        read = statement, parameters, _rows_digest(frozen())
        self._reads[_digest((compiled.string, compiled.params, parameters))] = read
        rows: Any = frozen()
        rows.returns_rows = True
        return rows


def _rows_digest(rows: Result[Any]) -> bytes:
    return _digest(list(map(tuple, rows)))


def _digest(value: object) -> bytes:
    return sha256(pickle.dumps(value)).digest()
