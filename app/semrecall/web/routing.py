"""What all pages share: the sign-in, guarded forms, and errors that are pages too."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from http import HTTPStatus
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, quote, urlsplit

from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from semrecall.core.errors import HTTP_STATUS, BusyError
from semrecall.services.context import Context
from semrecall.services.health import describe_outage
from semrecall.web import access
from semrecall.web.access import READ_ONLY_KEY
from semrecall.web.links import Links, see_other

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    # With no-referrer, browsers would send our own forms with the Origin null.
    "Referrer-Policy": "same-origin",
}
RESENT_AFTER_SIGN_IN = {"x-resent": True}
"""As `openapi_extra`, marks a form that is all in its address, and outlasts an ended sign-in."""
_UNSENT_SECONDS = 600
_MOST_FORM_BYTES = 64_000
_Form = TypeVar("_Form", bound=BaseModel)
_Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class _OpenRoute(APIRoute):
    """Needs no sign-in."""

    def get_route_handler(self) -> _Handler:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                request.state.visitor = access.identify(request)
                if request.method == "POST":
                    access.check_same_origin(request)
                    request.state.form = await _read_form(request)
                response = self.turn_away(request) or await handle(request)
            except Exception as error:
                response = await _explain(request, error)
            response.headers.update(_HEADERS)
            return response

        return guarded

    def turn_away(self, request: Request) -> Response | None:
        return None


class _SignedInRoute(_OpenRoute):
    def turn_away(self, request: Request) -> Response | None:
        visitor, posted = request.state.visitor, request.method == "POST"
        if visitor is None:
            return self._to_sign_in(request)
        if posted:
            access.check_token(request, visitor, request.state.form)
            if not visitor.writes:
                raise HTTPException(403, READ_ONLY_KEY)
        return None

    def _to_sign_in(self, request: Request) -> Response:
        links = Links.of(request)
        came_from = urlsplit(request.headers.get("referer", ""))._replace(scheme="", netloc="")
        onward = came_from.geturl() if request.method == "POST" else links.here()
        response = see_other(links.to("sign-in", next=onward))
        if self.openapi_extra == RESENT_AFTER_SIGN_IN:
            # Not in the address, where any link could put a form of its choosing.
            unsent = quote(links.here(), safe="")
            access.set_cookie(request, response, access.UNSENT_COOKIE, unsent, _UNSENT_SECONDS)
        return response


def new_router(signed_in: bool = True) -> APIRouter:
    route = _SignedInRoute if signed_in else _OpenRoute
    return APIRouter(route_class=route, include_in_schema=False)


async def page(request: Request, template: str, status: int = 200, **values: object) -> Response:
    # The API's routes import this file, and a command that calls them shows no page.
    from semrecall.web.rendering import render

    visitor = getattr(request.state, "visitor", None)
    html = await render(template, links=Links.of(request), visitor=visitor, **values)
    return HTMLResponse(html, status)


def form(request: Request, model: type[_Form], *only: str) -> _Form:
    given = request.state.form
    try:
        return model.model_validate({name: given.get(name) for name in only} if only else given)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_FORM_BYTES:
            raise HTTPException(413, "the form is too large")
    return dict(parse_qsl(body.decode(errors="replace")))


async def no_such_page(request: Request, status: int) -> Response:
    """For a browser that asks for an address which no route has."""
    with suppress(HTTPException):
        request.state.visitor = access.identify(request)
    response = await _explain(request, HTTPException(status, "there is no page at this address"))
    response.headers.update(_HEADERS)
    return response


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, detail = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        first = error.errors()[0]
        field = next((step for step in first["loc"] if step not in ("query", "path")), "the form")
        status, detail = 422, f"{field}: {first['msg'].removeprefix('Value error, ')}"
    elif known := [code for kind, code in HTTP_STATUS.items() if isinstance(error, kind)]:
        status, detail = known[0], str(error)
    elif isinstance(error, BusyError):
        status, detail = 503, f"{error}; try again"
    elif outage := describe_outage(error):
        status, detail = 503, outage
    else:
        raise error
    title = "This cannot be used" if status == 422 else HTTPStatus(status).phrase
    return await page(request, "error.html", status, title=title, detail=detail)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context.for_request()


Service = Annotated[Context, Depends(_context)]
