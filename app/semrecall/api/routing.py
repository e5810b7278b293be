"""What all routes share: access is checked before the body is read, and the body within limits."""

import re
import warnings
from collections.abc import Callable, Collection, Coroutine
from functools import cache
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from pydantic.warnings import UnsupportedFieldAttributeWarning
from starlette.routing import BaseRoute, compile_path

from semrecall.api.bodies import parse_body, read_body
from semrecall.api.problems import RESPONSES
from semrecall.schemas.values import Text
from semrecall.services.paging import Paging
from semrecall.web.access import READ_ONLY_KEY, identify_by_headers
from semrecall.web.routing import Service as Service

READ_ONLY = {"x-read-only": True}
"""As `openapi_extra`, marks a POST that neither stores nor spends."""


def check_access(request: Request, writes: bool) -> None:
    if (caller := identify_by_headers(request)) is None:
        sent = "that key is not valid; " * ("authorization" in request.headers)
        raise HTTPException(
            401,
            f"{sent}send one of this server's keys as `Authorization: Bearer KEY`",
            {"WWW-Authenticate": "Bearer"},
        )
    if writes and not caller.writes:
        raise HTTPException(403, READ_ONLY_KEY)


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        writes = self.methods != {"GET"} and self.openapi_extra != READ_ONLY
        model = self.body_field and self.body_field.field_info.annotation
        if self.body_field and isinstance(model, type) and issubclass(model, BaseModel):
            model.model_rebuild()
            # FastAPI hides this warning only if the model's build was not deferred.
            with warnings.catch_warnings(
                action="ignore", category=UnsupportedFieldAttributeWarning
            ):
                self.body_field.validate(None)

        async def guarded(request: Request) -> Response:
            check_access(request, writes)
            if model:
                settings = request.app.state.context.settings
                body = await read_body(request, settings)
                turns = request.app.state.parsing
                parsed = await parse_body(body, model, settings, turns) if body else None
                request = _Parsed(request, parsed)
            return await handle(request)

        return guarded


class _Parsed(Request):
    """Hands FastAPI a model that is already validated."""

    def __init__(self, request: Request, model: object) -> None:
        super().__init__(request.scope, request.receive)
        self._model = model

    async def body(self) -> bytes:
        return b"" if self._model is None else b"parsed"

    async def json(self) -> object:
        return self._model


class Declared(NamedTuple):
    path: re.Pattern[str]
    methods: Collection[str]
    build: Callable[[], BaseRoute]


class Router(APIRouter):
    """Builds a route only once it is wanted. Building all would outlast a small command."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.declared: list[Declared] = []

    def add_api_route(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @cache
        def build() -> BaseRoute:
            APIRouter.add_api_route(self, path, endpoint, **options)
            return self.routes[-1]

        pattern, *_ = compile_path(self.prefix + path)
        self.declared.append(Declared(pattern, options["methods"], build))


def new_router(prefix: str, tag: str) -> Router:
    return Router(
        prefix=prefix,
        tags=[tag],
        route_class=_Route,
        responses=RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        # Only so that the docs page offers a field for the key.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
    )


async def _paging(
    cursor: Annotated[
        Text | None,
        Query(description="To get the following page, pass the `next` of the last reply."),
    ] = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")] = 100,
) -> Paging:
    return Paging(cursor, limit)


Wait = Annotated[
    float,
    Query(
        ge=0,
        le=86_400,
        description="Wait up to this many seconds for the judging to end. A pause that needs you "
        "also ends the wait.",
    ),
]
AtRevision = Annotated[
    int | None,
    Query(
        ge=1, lt=2**31, description="The revision of the dataset to read. By default the latest."
    ),
]
Details = Annotated[bool, Query(description="Add each label's model, tokens, cost and time.")]
PageWanted = Annotated[Paging, Depends(_paging)]
