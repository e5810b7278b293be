"""People grade one pair at a time, and see the judges' grades only afterwards."""

import asyncio
from collections import Counter
from itertools import compress

from semrecall.core.errors import ConflictError, InvalidInputError
from semrecall.core.review.sampling import STRATA
from semrecall.schemas.review import (
    AnswerRequest,
    Reveal,
    ReviewPair,
    ReviewProgress,
    SkipRequest,
    StratumProgress,
    Undone,
)
from semrecall.services.context import Context
from semrecall.services.labels import views
from semrecall.services.labels.loading import load_dataset
from semrecall.services.review.drawing import draw
from semrecall.services.review.sampling import SamplingFrame, load_frame
from semrecall.store.cache import texts
from semrecall.store.datasets import candidates, imported, raters, reviews
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.imported import ImportedLabel
from semrecall.store.datasets.raters import LabelSource
from semrecall.store.datasets.reviews import Review, State
from semrecall.store.postgres.database import Connection

NOT_HELD = "not_held"
"""The code of an answer or a skip for a pair that is not with the reviewer."""
_OPEN_TO_ANSWER = ("held", "answered")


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
        drawn = await draw(connection, dataset, reviewer)
        return await _show(connection, dataset, drawn) if drawn else None


async def answer(
    context: Context, name: str, given: AnswerRequest, seen: str | None = None
) -> Reveal:
    """Store the reviewer's grade for the pair that they hold. Sending it twice does no harm.

    `seen` is the pair's digest, for a page that may have been left behind by another.
    """
    reviewer, query_id, doc_id, grade = given.reviewer, given.query_id, given.doc_id, given.grade
    async with context.changing(name) as (connection, dataset):
        source = await _own_source(connection, dataset, reviewer)
        rubric = dataset.settings.rubric
        if grade not in rubric.scale:
            raise InvalidInputError(f"grade: {grade} is not on the scale {list(rubric.scale)}")
        review = await _offered(connection, dataset, given)
        pair = await _show(connection, dataset, review)
        if pair and seen not in (None, pair.digest):
            raise ConflictError(
                "the passage's text was replaced after it was shown, so that grade was not stored"
            )
        if review.grade != grade:
            _check_unanswered(review)
            source = source or await raters.add_reviewer(connection, dataset, reviewer)
            label = ImportedLabel(grade, review.query_hash, review.passage_hash)
            await imported.save(connection, source, {(query_id, doc_id): label})
            await reviews.mark(connection, review, "answered", grade)
            await reviews.label_copies(connection, dataset, review)
        who = await raters.read(connection, dataset)
        labelled = await load_dataset(connection, dataset, dataset.revision, who, [query_id])
        listed = await views.describe_all(connection, labelled, details=False)
    # A changed text has yet to be reviewed, and that must be blind too.
    panel = labelled.raters.panel if pair else []
    labels = next((item.labels for item in listed if item.doc_id == doc_id), {})
    return Reveal(
        query_id=query_id,
        doc_id=doc_id,
        query=pair.query if pair else None,
        passage=pair.passage if pair else None,
        changed=pair is None,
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


async def undo(context: Context, name: str, reviewer: str) -> Undone:
    """Take back the reviewer's last answer or skip."""
    async with context.changing(name) as (connection, dataset):
        source = await _own_source(connection, dataset, reviewer)
        own = await reviews.read(connection, dataset, reviewer)
        done = [review for review in own if review.state in ("answered", "skipped")]
        if not done:
            raise ConflictError(f"reviewer {reviewer!r} has no answer or skip to take back")
        last, *earlier = done
        await reviews.mark(connection, last, "held")
        if source and last.grade is not None:
            bare = await imported.remove(connection, source, last.query_hash, last.passage_hash)
            # The undone answer may have replaced one for an older text of the pair.
            older = {
                ids: ImportedLabel(review.grade, review.query_hash, review.passage_hash)
                for review in reversed(earlier)
                if (ids := (review.query_id, review.doc_id)) in bare and review.grade is not None
            }
            await imported.save(connection, source, older)
        pair = await _show(connection, dataset, last)
    return Undone(pair, last.query_id, last.doc_id, last.grade)


async def finish(context: Context, name: str, reviewer: str) -> None:
    """The pairs that the reviewer holds are free for others at once."""
    async with context.changing(name) as (connection, dataset):
        for review in await reviews.read(connection, dataset, reviewer):
            if review.state == "held":
                await reviews.release(connection, review)


async def count_answers(context: Context, name: str, reviewer: str) -> int:
    async with context.reading(name) as (connection, dataset):
        own = await reviews.read(connection, dataset, reviewer)
    return sum(review.state == "answered" for review in own)


async def progress(context: Context, name: str) -> ReviewProgress:
    async with context.reading(name) as (connection, dataset):
        who = await raters.read(connection, dataset)
        labelled = await load_dataset(connection, dataset, dataset.revision, who)
        frame = await load_frame(connection, dataset, dataset.revision, labelled)
    return await asyncio.to_thread(_progress, frame)


def _progress(frame: SamplingFrame) -> ReviewProgress:
    sampler, offers = frame.sampler, frame.offers
    every = ((r.query_hash, key) for r in frame.pairs.lists for key in r.passage_hashes)
    readable = set(compress(every, sampler.eligible.tolist()))

    def by_texts(state: State) -> dict[tuple[bytes, bytes], Review]:
        return {(r.query_hash, r.passage_hash): r for _, r in offers.reviews if r.state == state}

    def stratum(number: int) -> StratumProgress:
        within = (frame.sample.strata >= 0) & (sampler.strata == number)
        size, sampled = int(within.sum()), int((within & frame.sample.members).sum())
        return StratumProgress(size, sampled, sampled / size if size else None)

    answers = by_texts("answered")
    reasons = Counter(review.reason for review in answers.values())
    answered = frame.pairs.among(c for c, review in offers.reviews if review.state == "answered")
    waiting = answered & offers.drawn & sampler.eligible & ~frame.reached
    return ReviewProgress(
        candidates=len(readable),
        answered=len(answers),
        remaining=len(readable - answers.keys()),
        skipped=len(by_texts("skipped").keys() - answers.keys()),
        random=reasons["random"],
        uncertain=reasons["uncertain"],
        reviewers=dict(sorted(Counter(review.reviewer for review in answers.values()).items())),
        sample={name: stratum(number) for number, name in enumerate(STRATA)},
        waiting=int(waiting.sum()),
        to_restore=sampler.gaps(offers.offered, waiting),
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
    for other in [] if source else await reviews.read_names(connection, dataset):
        if other != reviewer and other.casefold() == reviewer.casefold():
            raise ConflictError(
                f"{other!r} already reviews this dataset. If that is you, type it as {other!r}; "
                f"if not, choose a name that differs by more than its capitals"
            )
    return source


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
        if (review.query_id, review.doc_id) == (
            query_id,
            doc_id,
        ) and review.state in _OPEN_TO_ANSWER:
            return review
    raise ConflictError(
        f"query {query_id!r}, document {doc_id!r} is not assigned to reviewer {reviewer!r}: it "
        "was never offered, was skipped, or waited so long that it went to another reviewer. Ask "
        "for the next pair",
        code=NOT_HELD,
    )


def _check_unanswered(review: Review) -> None:
    if review.state == "answered":
        raise ConflictError(
            f"reviewer {review.reviewer!r} already gave this pair the grade {review.grade}; "
            f"undo takes an answer back"
        )
