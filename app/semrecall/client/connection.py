"""Where a client's requests go: to a server, or to the service in this process."""

import os
import warnings
import weakref
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple
from uuid import UUID

import httpx

from semrecall.client.display import Display
from semrecall.client.parts import Splitter
from semrecall.client.wire import Wire
from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.files import StrPath

if TYPE_CHECKING:
    from semrecall.client.embedded import Embedded


class _Link(NamedTuple):
    wire: Wire
    embedded: "Embedded | None" = None


class Connection:
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        config: StrPath | None = None,
        judges: Sequence[str] | None = None,
        data_dir: StrPath | None = None,
        progress: bool | None = None,
        retries: int = 5,
        timeout: float = 600,
    ) -> None:
        """`url` and `api_key` default to SEMRECALL_URL and SEMRECALL_API_KEY.

        With no URL the service runs in this process, with `config` and `data_dir`. `judges` are
        configured names or, in this process, PROVIDER/MODEL. `progress` is by default shown in a
        terminal or a notebook.
        """
        self.url = (os.environ.get("SEMRECALL_URL") if url is None else url) or None
        self.unfinished: list[UUID] = []
        """The batches that this client started or followed, and has not seen come to an end."""
        self._display = Display(progress)
        self._splitter = Splitter()
        self.judges = None if judges is None else [judges] if isinstance(judges, str) else [*judges]
        """The names of the judges that were chosen, if any were."""
        if self.url:
            _check_for_server(config or data_dir, self.judges)
            key = api_key or os.environ.get("SEMRECALL_API_KEY")
            self._open = partial(_remote, self.url, key, timeout, retries)
        else:
            self._open = partial(_in_process, config, self.judges, data_dir, timeout, retries)
        self._links: dict[int, _Link] = {}
        if self._embedded:
            self.judges = self.judges and self._embedded.config.panel

    @property
    def _link(self) -> _Link:
        """One for each process, since neither connections nor threads survive a fork."""
        if (process := os.getpid()) not in self._links:
            self._links[process] = link = self._open()
            if link.embedded:
                weakref.finalize(self, link.embedded.drop).atexit = False
        return self._links[process]

    @property
    def _wire(self) -> Wire:
        return self._link.wire

    @property
    def _embedded(self) -> "Embedded | None":
        return self._link.embedded

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_links": {}, "unfinished": []}

    async def close(self) -> None:
        """In this process: stores the calls in flight, and pauses the batches that are open."""
        await self._wire.http.aclose()

    def _warn(self, text: str) -> None:
        if self._display.shown:
            self._display.say(text)
        else:
            warnings.warn(text, stacklevel=2)


def _in_process(
    config: StrPath | None,
    judges: Sequence[str] | None,
    data_dir: StrPath | None,
    timeout: float,
    retries: int,
) -> _Link:
    from semrecall.client.embedded import Embedded
    from semrecall.settings import Settings

    embedded = Embedded(Settings.load(config=config, data_dir=data_dir), judges)
    http = httpx.AsyncClient(transport=embedded, base_url="http://127.0.0.1", timeout=timeout)
    return _Link(Wire(http, retries), embedded)


def _check_for_server(local: StrPath | None, judges: Sequence[str] | None) -> None:
    if local:
        raise InvalidInputError(
            "a server has its own configuration and data folder; leave those out, or else the "
            "URL and SEMRECALL_URL"
        )
    for judge in judges or ():
        if "/" in judge:
            raise InvalidInputError(
                f"a server uses only the judges that its owner configured; give the name of one "
                f"in place of {judge!r}"
            )


def _remote(url: str, key: str | None, timeout: float, retries: int) -> _Link:
    try:
        address = httpx.URL(url.strip())
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InvalidInputError("the server's URL must look like http://127.0.0.1:8000")
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInputError("the API key holds a line break or a character that no key has")
    http = httpx.AsyncClient(
        base_url=address,
        headers={"Authorization": f"Bearer {key}"} if key else None,
        timeout=httpx.Timeout(timeout, connect=10),
        # A proxy from the environment cannot reach this machine's own server.
        trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
    )
    return _Link(Wire(http, retries))
