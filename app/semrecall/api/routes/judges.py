from typing import Annotated

from fastapi import Response

from semrecall.api import examples
from semrecall.api.routing import Service, Wait, new_router
from semrecall.core.review.judge_check import JudgeCheck
from semrecall.schemas.judge_check import CheckEstimate, CheckRequest, CheckUnderWay
from semrecall.services.judge_check import checking

router = new_router("/v1/judges", "judges")

_CHECK = {
    "pairs": [
        {"query": "How many days of leave do I get?", "passage": passage, "grade": grade}
        for passage, grade in [("Staff get 25 days of leave a year.", 1), ("Lunch is at noon.", 0)]
    ]
}


@router.post("/check", responses={202: {"model": CheckUnderWay, "description": "Still judging."}})
async def check_judges(
    service: Service,
    response: Response,
    body: Annotated[CheckRequest, examples.body(_CHECK)],
    wait: Wait = 300,
) -> JudgeCheck | CheckEstimate | CheckUnderWay:
    """Compare judges and rubrics with human labels.

    If the check takes longer than `wait`, the reply is a 202 with `batch_ids`. Send the same body
    again with those added, until you get the result. A cap or a paused judge ends the check with a
    409 whose `code` is `stopped`.
    """
    reply = await checking.check_judges(service, body, wait)
    response.status_code = 202 if isinstance(reply, CheckUnderWay) else 200
    return reply
