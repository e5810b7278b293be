"""Labels for the candidates in a request, bought now."""

import time

from semrecall.core.errors import ConflictError, InvalidInputError, NotFoundError
from semrecall.schemas.labels import JudgeReply, JudgeRequest
from semrecall.services.batches.progress import get_batch
from semrecall.services.batches.submit import submit_interactive
from semrecall.services.context import Context
from semrecall.services.labels import loading, views

_TRIES = 3


async def judge(context: Context, request: JudgeRequest, wait: float, details: bool) -> JudgeReply:
    if request.judges is None and not context.config.panel:
        raise InvalidInputError("the server's default panel is empty, so name some `judges`")
    asked, deadline = request.as_batch(), time.monotonic() + wait
    for _ in range(_TRIES):
        try:
            batch_id, plan = await submit_interactive(context, asked)
            batch = await get_batch(context, batch_id, deadline - time.monotonic())
        except NotFoundError:
            break
        async with context.database.snapshot() as connection:
            labelled = await loading.load(
                connection, plan.intake.lists, plan.raters, plan.settings.rubric
            )
            found = await views.describe_all(connection, labelled, details)
        unanswered = any(label == {"grade": None} for it in found for label in it.labels.values())
        if not (unanswered and batch.status in ("done", "partial")):
            return JudgeReply(found, None, labelled.rule.method, labelled.rule.note, batch)
        # A dataset's purge took labels that this request shared with it.
        asked.part_of = asked.part_of or batch_id
    raise ConflictError(
        "a purge removed this request's texts while they were judged; send it again"
    )
