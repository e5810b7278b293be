"""Where a client's requests go: to a server, or to the service in this process."""

import os
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import httpx

from semrecall.client.display import Display
from semrecall.client.parts import Splitter
from semrecall.client.wire import Wire
from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.files import StrPath

if TYPE_CHECKING:
    from semrecall.client.embedded import Embedded


class Link(NamedTuple):
    wire: Wire
    embedded: "Embedded | None" = None


class Connection:
    def __init__(self, open_link: Callable[[], Link], progress: bool | None) -> None:
        self.display = Display(progress)
        self.splitter = Splitter()
        self._open = open_link
        self._links: dict[int, Link] = {}

    @property
    def _link(self) -> Link:
        """One for each process, since neither connections nor threads survive a fork."""
        if (process := os.getpid()) not in self._links:
            self._links[process] = link = self._open()
            if link.embedded:
                weakref.finalize(self, link.embedded.drop).atexit = False
        return self._links[process]

    @property
    def wire(self) -> Wire:
        return self._link.wire

    @property
    def embedded(self) -> "Embedded | None":
        return self._link.embedded

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_links": {}}

    def warn(self, text: str) -> None:
        if self.display.shown:
            self.display.say(text)
        else:
            warnings.warn(text, stacklevel=2)


def in_process(
    config: StrPath | None,
    judges: Sequence[str] | None,
    data_dir: StrPath | None,
    timeout: float,
    retries: int,
) -> Link:
    from semrecall.client.embedded import Embedded
    from semrecall.settings import Settings

    embedded = Embedded(Settings.load(config=config, data_dir=data_dir), judges)
    http = httpx.AsyncClient(transport=embedded, base_url="http://127.0.0.1", timeout=timeout)
    return Link(Wire(http, retries), embedded)


def check_for_server(local: StrPath | None, judges: Sequence[str] | None) -> None:
    if local:
        raise InvalidInputError(
            "a server has its own configuration and data folder. Leave those options out, or run "
            "without a server by giving `url=''`"
        )
    for judge in judges or ():
        if "/" in judge:
            raise InvalidInputError(
                f"a server uses only the judges that its owner configured. Give the name of one "
                f"in place of {judge!r}, or run without a server by giving `url=''`"
            )


def remote(url: str, key: str | None, timeout: float, retries: int) -> Link:
    try:
        address = httpx.URL(url.strip())
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InvalidInputError("the server's URL must look like http://127.0.0.1:8000")
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInputError("the API key holds a line break or a character that no key has")
    local = address.host in ("127.0.0.1", "localhost", "::1")
    http = httpx.AsyncClient(
        base_url=address,
        headers={"Authorization": f"Bearer {key}"} if key else None,
        timeout=httpx.Timeout(timeout, connect=10),
        # A proxy from the environment cannot reach this machine's own server.
        trust_env=not local,
        # Loading the certificates takes longer than a small request.
        verify=not (local and address.scheme == "http"),
    )
    return Link(Wire(http, retries))
