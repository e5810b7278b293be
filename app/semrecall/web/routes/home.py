"""The home page: datasets, and batches with their forms and failed pairs."""

import re
from typing import Annotated
from uuid import UUID

from fastapi import Query, Request, Response
from pydantic import Field

from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.schemas.batches import Calls, ResumeRequest
from semrecall.schemas.pages import (
    FailuresChoice,
    Filled,
    HomeChoice,
)
from semrecall.schemas.values import Name, Score
from semrecall.services.batches import progress, stopping
from semrecall.services.context import Context
from semrecall.services.pages.failures import read_failures
from semrecall.services.pages.home import read_home
from semrecall.web.links import Links, see_other
from semrecall.web.routing import Service, form, new_router, page

router = new_router()


def _dollars(typed: str) -> str:
    """As people type them: 0.15, 0,15 or $0.15. In 1,500 the comma could mean either."""
    text = typed.strip().strip("$ ")
    if not re.fullmatch(r"\d*\.?\d+|\d*,\d\d?|0?,\d+", text):
        raise InvalidInputError(
            f"the cap {typed!r} is not a clear amount. Type it as 0.15 or 1500, with no mark "
            "between the thousands"
        )
    return text.replace(",", ".")


def _calls(typed: str) -> str:
    if not re.fullmatch(r"\d+|[1-9]\d?\d?([,. ]\d{3})+", typed.strip()):
        raise InvalidInputError(f"the cap on calls {typed!r} is not a whole number, such as 1500")
    return re.sub(r"\D", "", typed)


class _Resume(Filled):
    max_cost_usd: Annotated[Score, Field(ge=0)] | None = None
    max_calls: Calls | None = None
    accept_model: bool = False


@router.get("/")
async def home_page(
    service: Service, request: Request, choice: Annotated[HomeChoice, Query()]
) -> Response:
    return await _home(service, request, choice)


async def _home(
    service: Context, request: Request, choice: HomeChoice, refusal: Exception | None = None
) -> Response:
    view, status = await read_home(service, choice), 409 if refusal else 200
    shown = {"view": view, "choice": choice, "refusal": refusal and str(refusal)}
    return await page(request, "home.html", status, **shown)


@router.get("/batches")
async def live_batches(
    service: Service, request: Request, choice: Annotated[HomeChoice, Query()]
) -> Response:
    """The part of the home page that its script asks for again."""
    return await page(
        request, "parts/home.html", view=await read_home(service, choice), choice=choice
    )


@router.post("/batches/{batch_id}/resume")
async def resume_form(
    service: Service, request: Request, batch_id: UUID, choice: Annotated[HomeChoice, Query()]
) -> Response:
    before = await progress.count_labelled(service, batch_id)
    typed = request.state.form
    try:
        for name, clean in (("max_cost_usd", _dollars), ("max_calls", _calls)):
            typed |= {name: clean(typed[name])} if name in typed else {}
        await stopping.resume(service, batch_id, ResumeRequest(**vars(form(request, _Resume))), 0)
    except (ConflictError, InvalidInputError) as error:
        return await _home(service, request, choice, error)
    return _back_to_batch(request, batch_id, resumed=batch_id, labelled=before)


@router.post("/batches/{batch_id}/cancel")
async def cancel_form(service: Service, request: Request, batch_id: UUID) -> Response:
    await stopping.cancel(service, batch_id)
    return _back_to_batch(request, batch_id)


def _back_to_batch(request: Request, batch_id: UUID, **more: object) -> Response:
    links = Links.of(request)
    return see_other(f"{links.to(**links.keep('datasets', 'batches'), **more)}#batch-{batch_id}")


@router.get("/datasets/{name}/failed")
async def failures_page(
    service: Service, request: Request, name: Name, choice: Annotated[FailuresChoice, Query()]
) -> Response:
    return await page(request, "failures.html", view=await read_failures(service, name, choice))
