"""Serves the API until the process is asked to stop."""

import asyncio
import socket
from contextlib import AbstractContextManager, nullcontext

import uvicorn

from semrecall.api.app import create_app
from semrecall.core.errors import SetupError
from semrecall.services.context import Context
from semrecall.settings import Settings
from semrecall.web.access import is_loopback
from semrecall.web.rendering import warm_up


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """The process's own handler sets `stopping`, which the worker needs to hear of too."""
        return nullcontext()


def check_binding(host: str, settings: Settings) -> None:
    if not (is_loopback(host) or settings.api_keys):
        raise SetupError(
            f"on {host or 'every address'} anyone who reaches this machine could read your texts "
            f"and spend your money. Set SEMRECALL_API_KEYS to a long random key, such as the "
            f"output of `openssl rand -hex 24`, or serve on 127.0.0.1"
        )


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another with --port"
        ) from None


async def serve_api(context: Context, listener: socket.socket) -> None:
    config = uvicorn.Config(
        create_app(context),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=75,  # longer than clients keep a connection, so that they close it
        timeout_graceful_shutdown=30,
    )
    server = _Server(config)
    stopping = asyncio.create_task(context.stopping.wait())
    stopping.add_done_callback(lambda _: setattr(server, "should_exit", True))
    # A little later, so that it does not slow the start.
    loop = asyncio.get_running_loop()
    warming = loop.call_later(0.5, loop.run_in_executor, None, warm_up)
    try:
        await server.serve([listener])
    finally:
        stopping.cancel()
        warming.cancel()
