"""The API's routes and what they need: for a server, and for a client in the same process."""

import asyncio
from collections.abc import Iterable, Iterator
from importlib import import_module

from fastapi import FastAPI
from prometheus_client import CollectorRegistry
from starlette.types import ASGIApp, Receive, Scope, Send

from semrecall.api.bodies import PARSED_AT_ONCE
from semrecall.api.middleware import Observed
from semrecall.api.problems import handle_errors
from semrecall.api.routing import Declared
from semrecall.services.context import Context

ROUTES = ("batches", "labels", "judges", "review", "reports", "datasets", "cache", "operations")
"""The modules of `routes`, in the order of the API's docs."""
_MOST_USED_FIRST = dict.fromkeys(["datasets", "batches", "reports", *ROUTES])


def declared_in(modules: Iterable[str]) -> Iterator[Declared]:
    for name in modules:
        yield from import_module(f"semrecall.api.routes.{name}").router.declared


def equip(app: FastAPI, context: Context) -> None:
    app.state.context = context
    app.state.parsing = asyncio.Semaphore(PARSED_AT_ONCE)
    app.state.registry = CollectorRegistry()
    app.add_middleware(Observed, registry=app.state.registry)
    handle_errors(app)


def create_private_app(context: Context) -> ASGIApp:
    """No pages, and each route only once it is asked for."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    equip(app, context)

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        for path, methods, build in declared_in(_MOST_USED_FIRST):
            if scope["method"] in methods and path.match(scope["path"]):
                if build() not in app.routes:
                    app.routes.append(build())
                break
        await app(scope, receive, send)

    return serve
