from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Query, Request, Response
from pydantic import ValidationError

from semrecall.core.errors import ConflictError
from semrecall.schemas.pages import Filled
from semrecall.schemas.review import AnswerRequest, ReviewerRequest, SkipRequest
from semrecall.schemas.values import Name
from semrecall.services.pages.review import answer_and_go_on, read_desk
from semrecall.services.review import reviewing
from semrecall.web import visitors
from semrecall.web.links import Links, see_other
from semrecall.web.routing import Service, form, new_router, page

router = new_router()

_REVIEWER_COOKIE = "semrecall_reviewer"


class _Named(Filled):
    reviewer: Name | None = None


@router.get("/datasets/{name}/review")
async def review_page(service: Service, request: Request, name: Name) -> Response:
    try:
        desk, refusal = await read_desk(service, name, _reviewer(request)), None
    except ConflictError as error:
        # The name is taken in this dataset, and the page is where another is chosen.
        desk, refusal = await read_desk(service, name, None), str(error)
    return await page(request, "review.html", desk=desk, refusal=refusal)


@router.post("/datasets/{name}/review/reviewer")
async def reviewer_form(request: Request, name: Name) -> Response:
    """Without a name, it ends the sitting."""
    request.state.form["reviewer"] = request.state.form.get("reviewer", "").strip()
    reviewer = form(request, _Named).reviewer or ""
    response = _back(request, name)
    seconds = visitors.SESSION_SECONDS if reviewer else 0
    visitors.set_cookie(request, response, _REVIEWER_COOKIE, quote(reviewer), seconds)
    return response


# The ids travel in the address, since a browser rewrites line breaks in a form's fields.
@router.post("/datasets/{name}/review/answer")
async def answer_form(
    service: Service, request: Request, name: Name, given: Annotated[AnswerRequest, Query()]
) -> Response:
    desk = await answer_and_go_on(service, name, given)
    return await page(request, "review.html", desk=desk, refusal=None)


@router.post("/datasets/{name}/review/skip")
async def skip_form(
    service: Service, request: Request, name: Name, given: Annotated[SkipRequest, Query()]
) -> Response:
    await reviewing.skip(service, name, given.reviewer, given.query_id, given.doc_id)
    return _back(request, name)


@router.post("/datasets/{name}/review/undo")
async def undo_form(
    service: Service, request: Request, name: Name, given: Annotated[ReviewerRequest, Query()]
) -> Response:
    await reviewing.undo(service, name, given.reviewer)
    return _back(request, name)


def _reviewer(request: Request) -> str | None:
    """None for a read key: even being shown a pair keeps it from other reviewers."""
    if not request.state.visitor.writes:
        return None
    try:
        return _Named(reviewer=unquote(request.cookies.get(_REVIEWER_COOKIE, ""))).reviewer
    except ValidationError:
        return None


def _back(request: Request, name: str) -> Response:
    return see_other(Links.of(request).to("datasets", name, "review"))
