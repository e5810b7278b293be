"""Where a client's requests go: to a server, or to the service in this process."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID

import httpx

from semrecall.client.display import Display
from semrecall.client.parts import Splitter
from semrecall.client.wire import Wire
from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.files import StrPath

if TYPE_CHECKING:
    from semrecall.client.embedded import Embedded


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
        self._embedded: Embedded | None = None
        if self.url:
            _check_for_server(config or data_dir, self.judges)
            http = _connect(self.url, api_key or os.environ.get("SEMRECALL_API_KEY"), timeout)
        else:
            from semrecall.client import embedded

            self._embedded = embedded.Embedded(_path(config), self.judges, _path(data_dir))
            self.judges = self.judges and self._embedded.config.panel
            http = httpx.AsyncClient(
                transport=self._embedded, base_url="http://127.0.0.1", timeout=timeout
            )
        self._wire = Wire(http, retries)

    async def close(self) -> None:
        """In this process: stores the calls in flight, and pauses the batches that are open."""
        await self._wire.http.aclose()

    def _warn(self, text: str) -> None:
        if self._display.shown:
            self._display.say(text)
        else:
            warnings.warn(text, stacklevel=2)


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)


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


def _connect(url: str, key: str | None, timeout: float) -> httpx.AsyncClient:
    try:
        address = httpx.URL(url.strip())
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InvalidInputError("the server's URL must look like http://127.0.0.1:8000")
    key = (key or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidInputError("the API key holds a line break or a character that no key has")
    return httpx.AsyncClient(
        base_url=address,
        headers={"Authorization": f"Bearer {key}"} if key else None,
        timeout=httpx.Timeout(timeout, connect=10),
        # A proxy from the environment cannot reach this machine's own server.
        trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
    )
