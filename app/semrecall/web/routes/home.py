from typing import Annotated
from uuid import UUID

from fastapi import Query, Request, Response
from pydantic import Field

from semrecall.schemas.batches import Calls, ResumeRequest
from semrecall.schemas.pages import Filled, HomeChoice
from semrecall.schemas.values import Score
from semrecall.services.batches import stopping
from semrecall.services.pages.home import read_batches, read_home
from semrecall.web.links import Links, see_other
from semrecall.web.routing import Service, form, new_router, page

router = new_router()


class _Resume(Filled):
    max_cost_usd: Annotated[Score, Field(ge=0)] | None = None
    max_calls: Calls | None = None
    accept_model: bool = False


@router.get("/")
async def home_page(
    service: Service, request: Request, choice: Annotated[HomeChoice, Query()]
) -> Response:
    home = await read_home(service, choice.datasets, choice.batches)
    return await page(request, "home.html", home=home, batches=home.batches)


@router.get("/batches")
async def live_batches(
    service: Service, request: Request, choice: Annotated[HomeChoice, Query()]
) -> Response:
    """The part of the home page that its script asks for again."""
    batches = await read_batches(service, choice.batches)
    return await page(request, "parts/batches.html", batches=batches)


@router.post("/batches/{batch_id}/resume")
async def resume_form(service: Service, request: Request, batch_id: UUID) -> Response:
    await stopping.resume(service, batch_id, ResumeRequest(**vars(form(request, _Resume))), 0)
    return _back_to(request, batch_id)


@router.post("/batches/{batch_id}/cancel")
async def cancel_form(service: Service, request: Request, batch_id: UUID) -> Response:
    await stopping.cancel(service, batch_id)
    return _back_to(request, batch_id)


def _back_to(request: Request, batch_id: UUID) -> Response:
    links = Links.of(request)
    return see_other(f"{links.to(**links.keep('batches'))}#batch-{batch_id}")
