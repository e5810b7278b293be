"""People grade one pair at a time, and see the judges' grades only afterwards."""

import asyncio
from collections import Counter

from semrecall.core.arrays import Floats
from semrecall.core.consensus.learned import doubt
from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.core.review.sampling import STRATA
from semrecall.schemas.review import (
    AnswerRequest,
    Reveal,
    ReviewPair,
    ReviewProgress,
    SkipRequest,
    StratumProgress,
)
from semrecall.services.context import Context
from semrecall.services.labels import views
from semrecall.services.labels.loading import load_dataset
from semrecall.services.review.sampling import SamplingFrame, load_frame
from semrecall.store.cache import texts
from semrecall.store.datasets import candidates, imported, raters, reviews
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.imported import ImportedLabel
from semrecall.store.datasets.raters import LabelSource
from semrecall.store.datasets.reviews import Review
from semrecall.store.postgres.database import Connection


async def next_pair(context: Context, name: str, reviewer: str) -> ReviewPair | None:
    """The same pair until it is answered or skipped. None when nothing is left."""
    async with context.changing(name) as (connection, dataset):
        await _own_source(connection, dataset, reviewer)
        for review in await reviews.read(connection, dataset, reviewer):
            if review.state == "held":
                if pair := await _show(connection, dataset, review):
                    await reviews.mark(connection, review, "held")
                    return pair
                await reviews.release(connection, review)
        drawn = await _draw(connection, dataset, reviewer)
        return await _show(connection, dataset, drawn) if drawn else None


async def answer(context: Context, name: str, given: AnswerRequest) -> Reveal:
    """Store the reviewer's grade for the pair that they hold. Sending it twice does no harm."""
    reviewer, query_id, doc_id, grade = given.reviewer, given.query_id, given.doc_id, given.grade
    async with context.changing(name) as (connection, dataset):
        source = await _own_source(connection, dataset, reviewer)
        rubric = dataset.settings.rubric
        if grade not in rubric.scale:
            raise InvalidInputError(f"grade: {grade} is not on the scale {list(rubric.scale)}")
        review = await _offered(connection, dataset, given)
        if review.grade != grade:
            _check_unanswered(review)
            source = source or await raters.add_reviewer(connection, dataset, reviewer)
            label = ImportedLabel(grade, review.query_hash, review.passage_hash)
            await imported.save(connection, source, {(query_id, doc_id): label})
            await reviews.mark(connection, review, "answered", grade)
        who = await raters.read(connection, dataset)
        labelled = await load_dataset(connection, dataset, dataset.revision, who, [query_id])
        listed = await views.describe_all(connection, labelled, details=False)
    panel = labelled.raters.panel
    labels = next((item.labels for item in listed if item.doc_id == doc_id), {})
    return Reveal(
        query_id=query_id,
        doc_id=doc_id,
        grade=grade,
        relevant=grade >= rubric.relevant_from,
        labels={rater: label for rater, label in labels.items() if rater in panel},
        reason=review.reason,
        stratum=review.stratum,
        rate=review.rate,
    )


async def skip(context: Context, name: str, given: SkipRequest) -> None:
    """The pair is left to other reviewers."""
    async with context.changing(name) as (connection, dataset):
        await _own_source(connection, dataset, given.reviewer)
        review = await _offered(connection, dataset, given)
        _check_unanswered(review)
        await reviews.mark(connection, review, "skipped")


async def undo(context: Context, name: str, reviewer: str) -> ReviewPair | None:
    """Take back the reviewer's last answer. Its pair is their next, unless its text has changed."""
    async with context.changing(name) as (connection, dataset):
        source = await _own_source(connection, dataset, reviewer)
        own = await reviews.read(connection, dataset, reviewer)
        answers = [review for review in own if review.state == "answered"]
        if not (source and answers):
            raise ConflictError(f"reviewer {reviewer!r} has no answer to take back")
        last, *earlier = answers
        pair = last.query_id, last.doc_id
        await imported.remove(connection, source, *pair)
        await reviews.mark(connection, last, "held")
        for review in earlier:
            # The undone answer had replaced one for an older text of the pair.
            if (review.query_id, review.doc_id) == pair and review.grade is not None:
                label = ImportedLabel(review.grade, review.query_hash, review.passage_hash)
                await imported.save(connection, source, {pair: label})
                break
        return await _show(connection, dataset, last)


async def progress(context: Context, name: str) -> ReviewProgress:
    async with context.reading(name) as (connection, dataset):
        frame = await _frame(connection, dataset)
    sampler = frame.sampler
    answers = {column: review for column, review in frame.reviews if review.state == "answered"}
    skipped = {column for column, review in frame.reviews if review.state == "skipped"}
    reasons = Counter(review.reason for review in answers.values())

    def stratum(number: int) -> StratumProgress:
        within = (frame.sample.strata >= 0) & (sampler.strata == number)
        size, sampled = int(within.sum()), int((within & frame.sample.members).sum())
        return StratumProgress(size, sampled, sampled / size if size else None)

    return ReviewProgress(
        candidates=int(sampler.eligible.sum()),
        answered=len(answers),
        remaining=int((sampler.eligible & ~frame.among(answers)).sum()),
        skipped=len(skipped - answers.keys()),
        random=reasons["random"],
        uncertain=reasons["uncertain"],
        reviewers=dict(sorted(Counter(review.reviewer for review in answers.values()).items())),
        sample={name: stratum(number) for number, name in enumerate(STRATA)},
    )


async def _own_source(
    connection: Connection, dataset: Dataset, reviewer: str
) -> LabelSource | None:
    """Refuses a name that cannot review. A reviewer has a source from their first answer on."""
    who = await raters.read(connection, dataset)
    source = who.source(reviewer)
    if reviewer in who.panel or (source and not source.reviews):
        raise ConflictError(
            f"{reviewer!r} is one of the dataset's judges or imported sources; "
            f"review under another name"
        )
    if source and tuple(source.scale) != dataset.settings.rubric.scale:
        raise ConflictError(
            f"the rubric has changed since {reviewer!r} began, and their stored labels rely on "
            f"the old one; review under another name"
        )
    return source


async def _frame(connection: Connection, dataset: Dataset) -> SamplingFrame:
    who = await raters.read(connection, dataset)
    labelled = await load_dataset(connection, dataset, dataset.revision, who)
    return await load_frame(connection, dataset, dataset.revision, labelled)


async def _draw(connection: Connection, dataset: Dataset, reviewer: str) -> Review | None:
    frame = await _frame(connection, dataset)
    taken = frame.among(
        column
        for column, review in frame.reviews
        if review.state == "answered"
        or review.reviewer == reviewer
        or (review.state == "held" and not review.stale)
    )

    def doubts() -> Floats:
        return doubt(frame.labelled.votes, frame.labelled.majority)

    draw = await asyncio.to_thread(frame.sampler.draw, len(frame.reviews), ~taken, doubts)
    if draw is None:
        return None
    for column, review in frame.reviews:
        if column == draw.column and review.state == "held":
            await reviews.release(connection, review)
    ((ranked, index),) = views.locate(frame.labelled, [draw.column])
    return await reviews.hold(
        connection,
        dataset,
        reviewer,
        draw,
        query_id=ranked.query_id,
        doc_id=ranked.doc_ids[index],
        query_hash=ranked.query_hash,
        passage_hash=ranked.passage_hashes[index],
    )


async def _show(connection: Connection, dataset: Dataset, review: Review) -> ReviewPair | None:
    """None if the pair, with these texts, is no longer in the dataset."""
    lists = await candidates.read(
        connection, dataset, dataset.revision, query_ids=[review.query_id]
    )
    for ranked in lists.values():
        passages = zip(ranked.doc_ids, ranked.passage_hashes, strict=True)
        if (
            ranked.query_hash == review.query_hash
            and (review.doc_id, review.passage_hash) in passages
        ):
            rubric = dataset.settings.rubric
            return ReviewPair(
                query_id=review.query_id,
                doc_id=review.doc_id,
                query=ranked.text or "",
                context=ranked.context,
                passage=(await texts.read(connection, [review.passage_hash]))[review.passage_hash],
                instructions=rubric.instructions,
                grades=dict(sorted(rubric.grades.items())),
                relevant_from=rubric.relevant_from,
            )
    return None


async def _offered(connection: Connection, dataset: Dataset, given: SkipRequest) -> Review:
    reviewer, query_id, doc_id = given.reviewer, given.query_id, given.doc_id
    for review in await reviews.read(connection, dataset, reviewer):
        if (review.query_id, review.doc_id) == (query_id, doc_id) and review.state != "skipped":
            return review
    raise ConflictError(
        f"query {query_id!r}, document {doc_id!r} is not with reviewer {reviewer!r}: it was never "
        f"offered, was skipped, or waited so long that it went to another. Ask for the next pair"
    )


def _check_unanswered(review: Review) -> None:
    if review.state == "answered":
        raise ConflictError(
            f"reviewer {review.reviewer!r} already gave this pair the grade {review.grade}; "
            f"undo takes an answer back"
        )
