"""The pages and their forms. Each route parses, calls the services and renders what they give."""

from typing import Annotated
from urllib.parse import quote, unquote
from uuid import UUID

from fastapi import Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import Field, ValidationError

from semrecall.core.errors import ConflictError
from semrecall.schemas.batches import Calls, ResumeRequest
from semrecall.schemas.datasets import DatasetPatch
from semrecall.schemas.pages import (
    AgreementChoice,
    Filled,
    HomeChoice,
    QueryChoice,
    RecallsChoice,
    ReportChoice,
)
from semrecall.schemas.review import AnswerRequest, Reveal, ReviewerRequest, SkipRequest
from semrecall.schemas.values import Name, Score
from semrecall.services.batches import progress, stopping
from semrecall.services.context import Context
from semrecall.services.datasets import summaries
from semrecall.services.pages.agreement import read_agreement
from semrecall.services.pages.query import read_query
from semrecall.services.pages.recalls import read_recalls
from semrecall.services.paging import Paging
from semrecall.services.review import reviewing
from semrecall.web import access
from semrecall.web.access import find_key
from semrecall.web.links import Links, see_other
from semrecall.web.rendering import report_html
from semrecall.web.routing import Service, form, new_router, page

router = new_router()
open_router = new_router(signed_in=False)

_DATASETS = 25
_BATCHES = 10
_REVIEWER_COOKIE = "semrecall_reviewer"


class _Resume(Filled):
    max_cost_usd: Annotated[Score, Field(ge=0)] | None = None
    max_calls: Calls | None = None
    accept_model: bool = False


@router.get("/")
async def home_page(
    service: Service, request: Request, choice: Annotated[HomeChoice, Query()]
) -> Response:
    datasets = await summaries.list_datasets(service, False, Paging(choice.datasets, _DATASETS))
    batches = await progress.list_batches(service, None, Paging(choice.batches, _BATCHES))
    return await page(request, "home.html", datasets=datasets, batches=batches)


@router.get("/batches")
async def live_batches(
    service: Service, request: Request, choice: Annotated[HomeChoice, Query()]
) -> Response:
    """The part of the home page that its script asks for again."""
    batches = await progress.list_batches(service, None, Paging(choice.batches, _BATCHES))
    return await page(request, "parts/batches.html", batches=batches)


@router.post("/batches/{batch_id}/resume")
async def resume_form(service: Service, request: Request, batch_id: UUID) -> Response:
    await stopping.resume(service, batch_id, ResumeRequest(**vars(form(request, _Resume))), 0)
    return _back_to_batch(request, batch_id)


@router.post("/batches/{batch_id}/cancel")
async def cancel_form(service: Service, request: Request, batch_id: UUID) -> Response:
    await stopping.cancel(service, batch_id)
    return _back_to_batch(request, batch_id)


def _back_to_batch(request: Request, batch_id: UUID) -> Response:
    links = Links.of(request)
    return see_other(f"{links.to(**links.keep('batches'))}#batch-{batch_id}")


@router.get("/datasets/{name}")
async def dataset_page(
    service: Service, request: Request, name: Name, choice: Annotated[RecallsChoice, Query()]
) -> Response:
    view = await read_recalls(service, name, choice)
    return await page(request, "recalls.html", view=view, choice=choice)


@router.get("/datasets/{name}/query")
async def query_page(
    service: Service, request: Request, name: Name, choice: Annotated[QueryChoice, Query()]
) -> Response:
    """The id is a parameter, as proxies and browsers rewrite slashes and dots in a path."""
    view = await read_query(service, name, choice)
    return await page(request, "query.html", view=view, choice=choice)


@router.get("/datasets/{name}/agreement")
async def agreement_page(
    service: Service, request: Request, name: Name, choice: Annotated[AgreementChoice, Query()]
) -> Response:
    view = await read_agreement(service, name, choice)
    return await page(request, "agreement.html", view=view, choice=choice)


@router.get("/datasets/{name}/report")
async def report_download(
    service: Service, name: Name, choice: Annotated[ReportChoice, Query()]
) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}.html"
    return HTMLResponse(
        await report_html(service, name, choice), headers={"Content-Disposition": disposition}
    )


@router.post("/datasets/{name}/consensus")
async def consensus_form(service: Service, request: Request, name: Name) -> Response:
    await summaries.change_dataset(service, name, form(request, DatasetPatch, "consensus"))
    return see_other(f"{Links.of(request).to('datasets', name, 'agreement')}#consensus")


class _Named(Filled):
    reviewer: Name | None = None


@router.get("/datasets/{name}/review")
async def review_page(service: Service, request: Request, name: Name) -> Response:
    try:
        return await _review(service, request, name, _reviewer(request))
    except ConflictError as error:
        # The name is taken in this dataset, and the page is where another is chosen.
        return await _review(service, request, name, None, refusal=str(error))


async def _review(
    service: Context,
    request: Request,
    name: str,
    reviewer: str | None,
    last: Reveal | None = None,
    refusal: str | None = None,
) -> Response:
    """The next pair, and what the judges made of the last."""
    pair = await reviewing.next_pair(service, name, reviewer) if reviewer else None
    # Only without a pair: like drawing one, it reads all the labels.
    so_far = None if pair else await reviewing.progress(service, name)
    dataset = await summaries.get_dataset(service, name)
    shown = {"dataset": dataset, "pair": pair, "progress": so_far, "last": last}
    return await page(request, "review.html", 200, reviewer=reviewer, refusal=refusal, **shown)


@router.post("/datasets/{name}/review/reviewer")
async def reviewer_form(request: Request, name: Name) -> Response:
    """Without a name, it ends the review."""
    request.state.form["reviewer"] = request.state.form.get("reviewer", "").strip()
    reviewer = form(request, _Named).reviewer or ""
    response = _back_to_review(request, name)
    seconds = access.SESSION_SECONDS if reviewer else 0
    access.set_cookie(request, response, _REVIEWER_COOKIE, quote(reviewer), seconds)
    return response


# The ids travel in the address, since a browser rewrites line breaks in a form's fields.
@router.post("/datasets/{name}/review/answer")
async def answer_form(
    service: Service, request: Request, name: Name, given: Annotated[AnswerRequest, Query()]
) -> Response:
    last = await reviewing.answer(service, name, given)
    return await _review(service, request, name, given.reviewer, last)


@router.post("/datasets/{name}/review/skip")
async def skip_form(
    service: Service, request: Request, name: Name, given: Annotated[SkipRequest, Query()]
) -> Response:
    await reviewing.skip(service, name, given)
    return _back_to_review(request, name)


@router.post("/datasets/{name}/review/undo")
async def undo_form(
    service: Service, request: Request, name: Name, given: Annotated[ReviewerRequest, Query()]
) -> Response:
    await reviewing.undo(service, name, given.reviewer)
    return _back_to_review(request, name)


def _reviewer(request: Request) -> str | None:
    """None for a read key: even being shown a pair keeps it from other reviewers."""
    if not request.state.visitor.writes:
        return None
    try:
        return _Named(reviewer=unquote(request.cookies.get(_REVIEWER_COOKIE, ""))).reviewer
    except ValidationError:
        return None


def _back_to_review(request: Request, name: str) -> Response:
    return see_other(Links.of(request).to("datasets", name, "review"))


class _SignIn(Filled):
    key: str = ""
    next: str | None = None


@open_router.get("/sign-in")
async def sign_in_page(request: Request, next: str | None = None) -> Response:
    onward = Links.of(request).within(next)
    if request.state.visitor:
        return see_other(onward)
    return await page(request, "sign_in.html", next=onward, refused=False)


@open_router.post("/sign-in")
async def sign_in(service: Service, request: Request) -> Response:
    given = form(request, _SignIn)
    onward = Links.of(request).within(given.next)
    key = find_key(given.key.strip().encode(), service.settings)
    if key is None:
        return await page(request, "sign_in.html", 403, next=onward, refused=True)
    response = see_other(onward)
    access.sign_in(request, response, key)
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    response = see_other(Links.of(request).to("sign-in"))
    access.set_cookie(request, response, access.SESSION_COOKIE, "", 0)
    return response
