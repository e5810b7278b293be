"""The review page and its forms."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Query, Request, Response
from pydantic import ConfigDict, ValidationError

from semrecall.core.errors import ConflictError
from semrecall.schemas.pages import Filled
from semrecall.schemas.review import AnswerRequest, Reveal, ReviewerRequest, SkipRequest, Undone
from semrecall.schemas.values import Name, Text
from semrecall.services.context import Context
from semrecall.services.datasets import summaries
from semrecall.services.review import reviewing
from semrecall.web import access
from semrecall.web.links import Links, see_other
from semrecall.web.routing import RESENT_AFTER_SIGN_IN, Service, form, new_router, page

router = new_router()

_NOT_HELD = (
    "Nothing was stored, as that pair is no longer assigned to you. A pair goes to another "
    "reviewer after 15 minutes, and is given up when you skip it or finish in another tab."
)


class _Named(Filled):
    reviewer: Name | None = None


class _Reviewer(ReviewerRequest):
    # The address also hands on the run and the rest that were chosen on other pages.
    # FastAPI would log a warning at the first use of a model whose build was deferred.
    model_config = ConfigDict(extra="ignore", defer_build=False)


class _Skip(SkipRequest):
    model_config = _Reviewer.model_config


class _Answer(AnswerRequest):
    model_config = _Reviewer.model_config

    seen: Text | None = None


@dataclass
class _Outcome:
    """Of the form that the page answers."""

    last: Reveal | None = None
    undone: Undone | None = None
    skipped: bool = False
    refusal: str | None = None

    @contextmanager
    def noting_refusal(self) -> Iterator[None]:
        try:
            yield
        except ConflictError as error:
            self.refusal = _NOT_HELD if error.code == reviewing.NOT_HELD else str(error)


@router.get("/datasets/{name}/review")
async def review_page(service: Service, request: Request, name: Name) -> Response:
    return await _review(service, request, name, _reviewer(request), _Outcome())


async def _review(
    service: Context, request: Request, name: str, reviewer: str | None, outcome: _Outcome
) -> Response:
    """The next pair, and what came of the last."""
    try:
        pair = await reviewing.next_pair(service, name, reviewer) if reviewer else None
    except ConflictError as error:
        # The name cannot review this dataset, and the page is where another is chosen.
        pair, reviewer, outcome.refusal = None, None, str(error)
    return await page(
        request,
        "review.html",
        dataset=await summaries.get_dataset(service, name),
        reviewer=reviewer,
        answered=await reviewing.count_answers(service, name, reviewer) if reviewer else 0,
        pair=pair,
        # Only without a pair, as it reads all the labels.
        progress=None if pair else await reviewing.progress(service, name),
        outcome=outcome,
    )


@router.post("/datasets/{name}/review/reviewer")
async def reviewer_form(request: Request, name: Name) -> Response:
    request.state.form["reviewer"] = request.state.form.get("reviewer", "").strip()
    return _review_as(request, name, form(request, _Named).reviewer)


@router.post("/datasets/{name}/review/finish")
async def finish_form(
    service: Service, request: Request, name: Name, given: Annotated[_Reviewer, Query()]
) -> Response:
    await reviewing.finish(service, name, given.reviewer)
    return _review_as(request, name, None)


# The ids travel in the address, since a browser rewrites line breaks in a form's fields.
@router.post("/datasets/{name}/review/answer", openapi_extra=RESENT_AFTER_SIGN_IN)
async def answer_form(
    service: Service, request: Request, name: Name, given: Annotated[_Answer, Query()]
) -> Response:
    outcome = _Outcome()
    with outcome.noting_refusal():
        outcome.last = await reviewing.answer(service, name, given, given.seen)
    return await _review(service, request, name, given.reviewer, outcome)


@router.post("/datasets/{name}/review/skip")
async def skip_form(
    service: Service, request: Request, name: Name, given: Annotated[_Skip, Query()]
) -> Response:
    outcome = _Outcome()
    with outcome.noting_refusal():
        await reviewing.skip(service, name, given)
        outcome.skipped = True
    return await _review(service, request, name, given.reviewer, outcome)


@router.post("/datasets/{name}/review/undo")
async def undo_form(
    service: Service, request: Request, name: Name, given: Annotated[_Reviewer, Query()]
) -> Response:
    outcome = _Outcome()
    with outcome.noting_refusal():
        outcome.undone = await reviewing.undo(service, name, given.reviewer)
    return await _review(service, request, name, given.reviewer, outcome)


def _reviewer(request: Request) -> str | None:
    """None for a read key: even being shown a pair keeps it from other reviewers."""
    if not request.state.visitor.writes:
        return None
    try:
        return _Named(reviewer=unquote(request.cookies.get(access.REVIEWER_COOKIE, ""))).reviewer
    except ValidationError:
        return None


def _review_as(request: Request, name: str, reviewer: str | None) -> Response:
    response = see_other(Links.of(request).dataset(name, "review"))
    seconds = access.SESSION_SECONDS if reviewer else 0
    access.set_cookie(request, response, access.REVIEWER_COOKIE, quote(reviewer or ""), seconds)
    return response
