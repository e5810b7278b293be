"""Labels for the candidates in a request, bought now."""

from semrecall.core.errors import InvalidInputError
from semrecall.schemas.labels import JudgeReply, JudgeRequest
from semrecall.services import items, labelling
from semrecall.services.context import Context
from semrecall.services.progress import get_batch
from semrecall.services.submit import submit_interactive


async def judge(context: Context, request: JudgeRequest, wait: float, details: bool) -> JudgeReply:
    if request.judges is None and not context.config.panel:
        raise InvalidInputError("the server's default panel is empty, so name some `judges`")
    batch_id, plan = await submit_interactive(context, request.as_batch())
    batch = await get_batch(context, batch_id, wait)
    async with context.database.snapshot() as connection:
        labelled = await labelling.load(
            connection, plan.intake.lists, plan.raters, plan.settings.rubric
        )
        found = await items.describe_all(connection, labelled, details)
    return JudgeReply(found, None, labelled.rule.method, labelled.rule.note, batch)
