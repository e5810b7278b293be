"""A reviewer's desk: the next pair, and what the judges made of the last."""

from dataclasses import dataclass

from semrecall.schemas.datasets import DatasetSummary
from semrecall.schemas.review import AnswerRequest, Reveal, ReviewPair, ReviewProgress
from semrecall.services.context import Context
from semrecall.services.datasets import summaries
from semrecall.services.review import reviewing


@dataclass(frozen=True)
class Desk:
    dataset: DatasetSummary
    reviewer: str | None
    pair: ReviewPair | None
    progress: ReviewProgress | None
    """Only without a pair: like drawing one, it reads all the labels."""
    last: Reveal | None


async def read_desk(
    context: Context, name: str, reviewer: str | None, last: Reveal | None = None
) -> Desk:
    pair = await reviewing.next_pair(context, name, reviewer) if reviewer else None
    progress = None if pair else await reviewing.progress(context, name)
    return Desk(await summaries.get_dataset(context, name), reviewer, pair, progress, last)


async def answer_and_go_on(context: Context, name: str, given: AnswerRequest) -> Desk:
    last = await reviewing.answer(
        context, name, given.reviewer, given.query_id, given.doc_id, given.grade
    )
    return await read_desk(context, name, given.reviewer, last)
