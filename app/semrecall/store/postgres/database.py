"""Connections and transactions."""

import asyncio
import logging
import math
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from copy import copy
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl, urlencode
from weakref import WeakKeyDictionary

import asyncpg
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from semrecall.core.errors import BusyError, SetupError
from semrecall.settings import Settings
from semrecall.store.postgres import disk, owners
from semrecall.store.postgres.admission import Admission
from semrecall.store.postgres.embedded import EmbeddedPostgres
from semrecall.store.postgres.migrate import migrate
from semrecall.store.postgres.signals import Signals

Connection = AsyncConnection
DATABASE_ERRORS = (
    DBAPIError,
    PoolTimeoutError,
    OSError,
    SetupError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
)
"""What a call can raise while Postgres is down, restarting or overloaded."""

_Connect = Callable[[], Awaitable[asyncpg.Connection]]
_Write = Callable[[Connection], Awaitable[None]]
_CONNECTIONS, _KEPT = 16, 8
_SUSPENDED_AFTER = "2min"
"""A request that is silent for so long in mid-transaction, as after Ctrl-Z, loses its locks."""
_LIBPQ_ONLY = re.compile(r"channel_binding|connect_timeout|gssencmode|keepalives\w*|sslsni")
_statement = cache(text)
_afterwards = WeakKeyDictionary[Any, list[_Write]]()
_log = logging.getLogger(__name__)


async def sql(connection: Connection, statement: str, /, **values: Any) -> Sequence[Any]:
    """Run hand-written SQL. Cast a parameter as `:name ::type`, with the space."""
    result = await connection.execute(_statement(statement), values)
    return result.all() if result.returns_rows else []


def afterwards(connection: Connection, write: _Write) -> None:
    """For what can be worked out again. Once this transaction has ended well, `write` gets its own.

    It is given up if it would have to wait for a lock, or if the database takes no writes.
    """
    _afterwards.setdefault(connection.sync_connection, []).append(write)


@dataclass
class _Request:
    wait_seconds: float
    has_stored: bool = False


class Database:
    def __init__(self, connect: _Connect, embedded: EmbeddedPostgres | None = None) -> None:
        self._connect = connect
        self._embedded = embedded
        self._open_pool()
        self._health = _pool(connect, pool_size=1, max_overflow=0, isolation_level="AUTOCOMMIT")
        self._admission = Admission(_CONNECTIONS - 1)  # one is left for the process's own use
        self._request: _Request | None = None
        self.signals = Signals(connect)

    def _open_pool(self, ping: bool = True) -> None:
        more = _CONNECTIONS - _KEPT
        self.engine = _pool(self._connect, ping, pool_size=_KEPT, max_overflow=more)
        self._snapshots = self.engine.execution_options(
            isolation_level="REPEATABLE READ", postgresql_readonly=True
        )

    async def close(self) -> None:
        await self.engine.dispose()
        await self._health.dispose()

    @asynccontextmanager
    async def for_worker(self) -> AsyncIterator["Database"]:
        """The same database, through connections that no request can take."""
        view = copy(self)
        view._request = None
        # A worker tries everything again, and a ping would add three trips to a round's ten.
        view._open_pool(ping=False)
        try:
            yield view
        finally:
            await view.engine.dispose()

    def for_request(self, wait_seconds: float) -> "Database":
        """The same database, where a longer wait for a connection or a lock is a `BusyError`."""
        view = copy(self)
        view._request = _Request(wait_seconds)
        return view

    def transaction(self, dataset: str | None = None) -> AbstractAsyncContextManager[Connection]:
        """Name the `dataset` that it will lock, and a request waits for it without a connection."""
        return self._begin(writes=True, dataset=dataset)

    def snapshot(self) -> AbstractAsyncContextManager[Connection]:
        """A read-only transaction whose statements all see the same moment."""
        return self._begin(writes=False, dataset=None)

    @asynccontextmanager
    async def _begin(self, writes: bool, dataset: str | None) -> AsyncIterator[Connection]:
        request = self._request
        # "Busy" promises that nothing was stored.
        patience = request.wait_seconds if request and not request.has_stored else None
        async with (
            self._admission.admitted(writes, dataset, patience) if request else nullcontext(),
            (self.engine if writes else self._snapshots).connect() as connection,
        ):
            try:
                async with connection.begin():
                    if request:
                        await _limit_waits(connection, request.wait_seconds, writes)
                    yield connection
            except DATABASE_ERRORS as error:
                if patience and is_lock_timeout(error):
                    raise BusyError("another request is using the same data") from None
                if writes and is_disk_full(error):
                    with suppress(*DATABASE_ERRORS):
                        async with self._health.connect() as aside:
                            await disk.report_full(aside)
                raise
            optional = _afterwards.pop(connection.sync_connection, [])
            if optional:
                await connection.close()
                await self._try_writes(optional)
        if request and writes:
            request.has_stored = True

    async def _try_writes(self, writes: Sequence[_Write]) -> None:
        try:
            # The last of a disk's space is for labels.
            if not await self.is_full():
                async with self.engine.begin() as connection:
                    await _limit_waits(connection, 0.001, writes=True)
                    await sql(connection, "SET LOCAL synchronous_commit = off")
                    for write in writes:
                        await write(connection)
        except DATABASE_ERRORS as error:
            _log.debug("an optional write was given up: %s", error)

    async def is_full(self) -> bool:
        """Raises if Postgres does not answer. It has a connection of its own."""
        if self._embedded and self._embedded.is_full():
            return True
        async with self._health.connect() as connection:
            return await disk.is_reported_full(connection)


def _pool(connect: _Connect, ping: bool = True, **options: Any) -> AsyncEngine:
    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect,
        pool_pre_ping=ping,
        pool_timeout=120,
        hide_parameters=True,  # they hold users' texts, and errors reach the log
        **options,
    )


async def _limit_waits(connection: Connection, seconds: float, writes: bool) -> None:
    await sql(
        connection,
        """SELECT set_config('lock_timeout', :wait, true),
                  set_config('idle_in_transaction_session_timeout', :idle, true)""",
        wait=str(math.ceil(1000 * seconds)),
        idle=_SUSPENDED_AFTER if writes else "0",
    )


@asynccontextmanager
async def open_database(settings: Settings, private: bool = False) -> AsyncIterator[Database]:
    """Connect, starting the embedded server unless a URL is set, and migrate.

    The batches that start through a `private` one are its own; see `owners`.
    """
    name = owners.new_name() if private else owners.SERVER
    async with AsyncExitStack() as stack:
        embedded = None
        if settings.database_url:
            connect = partial(
                _connect, name, *for_asyncpg(settings.database_url.get_secret_value())
            )
        else:
            embedded = EmbeddedPostgres(settings.data_dir)
            stack.push_async_callback(asyncio.to_thread, embedded.leave)
            await asyncio.to_thread(embedded.join)
            connect = partial(_connect_embedded, name, embedded)
        database = Database(connect, embedded)
        stack.push_async_callback(database.close)
        await _check_server(connect)
        async with database.transaction() as connection:
            await connection.run_sync(migrate)
        await stack.enter_async_context(database.signals.listening())
        yield database


def for_asyncpg(url: str) -> tuple[str, ssl.SSLContext | None]:
    """asyncpg takes the options of libpq that it lacks for server settings, and then fails."""
    address, _, query = url.partition("?")
    options = {name: value for name, value in parse_qsl(query) if not _LIBPQ_ONLY.fullmatch(name)}
    if "channel_binding=require" in query:
        _log.warning(
            "channel_binding is not supported; use sslmode=verify-full to verify the server"
        )
    tls = None
    if options.get("sslrootcert") == "system":
        del options["sslrootcert"]
        tls = ssl.create_default_context()
    return f"{address}?{urlencode(options)}", tls


async def _connect(name: str, url: str, tls: ssl.SSLContext | None = None) -> asyncpg.Connection:
    # asyncpg reads the URL itself, so that sslmode and its kin mean what they do to libpq.
    connection = await asyncpg.connect(url, ssl=tls, timeout=10)
    # The queue's tables swing between empty and full, so a plan made once soon goes bad.
    await connection.execute(
        f"SET jit = off; SET plan_cache_mode = force_custom_plan; SET application_name = '{name}';"
        "SET default_transaction_isolation = 'read committed'"
    )
    return connection


async def _connect_embedded(name: str, embedded: EmbeddedPostgres) -> asyncpg.Connection:
    try:
        return await _connect(name, embedded.url)
    except OSError:
        # Nobody else would bring it back after a crash.
        await asyncio.to_thread(embedded.join)
        return await _connect(name, embedded.url)


async def reach(connect: _Connect, url_name: str) -> asyncpg.Connection:
    """A connection, or an error that is safe to show."""
    try:
        return await connect()
    except ValueError:
        # The parser's own message may quote part of the password.
        raise SetupError(
            f"{url_name} is malformed; check its port and options, and "
            "percent-encode any @ : / ? # in its password"
        ) from None
    except DATABASE_ERRORS as error:
        raise SetupError(f"cannot connect to Postgres: {str(error) or 'no answer'}") from None


async def _check_server(connect: _Connect) -> None:
    connection = await reach(connect, "SEMRECALL_DATABASE_URL")
    version, encoding = connection.get_server_version(), connection.get_settings().server_encoding
    await connection.close()
    if version.major < 15:
        raise SetupError(f"semrecall needs Postgres 15 or later; this server is {version.major}")
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise SetupError(f"the database's encoding is {encoding}; create it with ENCODING 'UTF8'")


def _state(error: BaseException) -> str | None:
    return getattr(getattr(error, "orig", error), "sqlstate", None)


def is_lock_timeout(error: BaseException) -> bool:
    return bool(_state(error) == asyncpg.LockNotAvailableError.sqlstate)


def is_disk_full(error: BaseException) -> bool:
    return bool(_state(error) == asyncpg.DiskFullError.sqlstate)


def is_outage(error: Exception) -> bool:
    """Whether the error says that Postgres is away or overloaded, rather than that we erred."""
    if is_lock_timeout(error) or (isinstance(error, DBAPIError) and error.connection_invalidated):
        return True
    state = _state(error)
    # Connection, rollback, resources and operator intervention.
    return state[:2] in ("08", "40", "53", "57") if state else isinstance(error, DATABASE_ERRORS)
