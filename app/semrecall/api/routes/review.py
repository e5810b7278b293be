from typing import Annotated

from semrecall.api import examples
from semrecall.api.examples import DatasetName
from semrecall.api.routing import Service, new_router
from semrecall.schemas.review import (
    AnswerRequest,
    NextPair,
    Reveal,
    ReviewerRequest,
    ReviewProgress,
    SkipRequest,
    Undone,
)
from semrecall.services.review import reviewing

router = new_router("/v1/datasets/{name}/review", "review")

_REVIEWER = {"reviewer": "ann"}
# The draws follow from the names, so this is the first pair of the example dataset.
_PAIR = _REVIEWER | {"query_id": "q1", "doc_id": "carry-over"}
_Reviewer = Annotated[ReviewerRequest, examples.body(_REVIEWER)]


@router.post("/next")
async def next_pair(service: Service, name: DatasetName, body: _Reviewer) -> NextPair:
    """Get a pair for a person to grade.

    It comes without the judges' grades. The pair stays with this reviewer until they answer it,
    skip it, finish, or are away for 15 minutes.
    """
    return NextPair(await reviewing.next_pair(service, name, body.reviewer))


@router.post("/answer")
async def answer_pair(
    service: Service,
    name: DatasetName,
    body: Annotated[AnswerRequest, examples.body(_PAIR | {"grade": 3})],
) -> Reveal:
    """Store the reviewer's grade, and see what the judges said."""
    return await reviewing.answer(service, name, body)


@router.post("/undo")
async def undo_answer(service: Service, name: DatasetName, body: _Reviewer) -> Undone:
    """Take back the reviewer's last answer or skip, and get that pair again."""
    return await reviewing.undo(service, name, body.reviewer)


@router.post("/skip")
async def skip_pair(
    service: Service, name: DatasetName, body: Annotated[SkipRequest, examples.body(_PAIR)]
) -> NextPair:
    """Leave the pair to other reviewers, and get the next one."""
    await reviewing.skip(service, name, body)
    return NextPair(await reviewing.next_pair(service, name, body.reviewer))


@router.post("/finish")
async def finish_review(service: Service, name: DatasetName, body: _Reviewer) -> ReviewProgress:
    """Give back the reviewer's open pair, so that another reviewer can have it."""
    await reviewing.finish(service, name, body.reviewer)
    return await reviewing.progress(service, name)


@router.get("")
async def review_progress(service: Service, name: DatasetName) -> ReviewProgress:
    """See how much has been reviewed, and by whom."""
    return await reviewing.progress(service, name)
