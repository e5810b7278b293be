"""Each pair that was offered to a reviewer: why, and what came of it."""

from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import delete, func, insert, select, update

from semrecall.core.review.sampling import Draw, Reason, Stratum
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.raters import LabelSource
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.tables import reviews

State = Literal["held", "answered", "skipped", "released"]
"""Released: its answer was undone, and the pair was then left to anybody."""
HOLD = timedelta(minutes=15)
"""After this long, a pair that its reviewer has not come back to may go to another."""


@dataclass(frozen=True, slots=True)
class Review:
    id: int
    reviewer: str
    query_id: str
    doc_id: str
    query_hash: bytes
    passage_hash: bytes
    reason: Reason
    stratum: Stratum
    rate: float | None
    state: State
    grade: int | None
    blind_grade: int | None
    """The first answer, given before the reveal. An undo leaves it."""
    stale: bool


_COLUMNS = [
    *(reviews.c[field.name] for field in fields(Review)[:-1]),
    reviews.c.touched_at < func.now() - HOLD,
]


async def read(
    connection: Connection, dataset: Dataset, reviewer: str | None = None
) -> list[Review]:
    """The one touched last comes first."""
    statement = select(*_COLUMNS).where(reviews.c.dataset_id == dataset.id)
    if reviewer is not None:
        statement = statement.where(reviews.c.reviewer == reviewer)
    rows = await connection.execute(statement.order_by(reviews.c.touched_at.desc()))
    return [Review(*row) for row in rows]


async def read_answers(
    connection: Connection, source: LabelSource
) -> dict[tuple[bytes | None, bytes | None], int]:
    """A reviewer's grades by the hashes of the query and the passage."""
    rows = await sql(
        connection,
        """SELECT query_hash, passage_hash, grade FROM reviews JOIN raters USING (dataset_id)
           WHERE raters.id = :id AND reviewer = name AND state = 'answered'""",
        id=source.id,
    )
    return {(query, passage): grade for query, passage, grade in rows}


async def read_names(connection: Connection, dataset: Dataset) -> list[str]:
    statement = select(reviews.c.reviewer).where(reviews.c.dataset_id == dataset.id).distinct()
    return list(await connection.scalars(statement))


async def read_periods(connection: Connection, dataset: Dataset) -> list[tuple[int, list[int]]]:
    """Each revision, with the ids of its stored runs, under which random pairs were reviewed."""
    rows = await sql(
        connection,
        """SELECT DISTINCT number, ARRAY(
               SELECT max(runs.id) FROM runs
               WHERE dataset_id = :id AND revision = number AND created_at <= touched_at
               GROUP BY name ORDER BY 1)
           FROM reviews, LATERAL (
               SELECT max(number) AS number FROM revisions
               WHERE dataset_id = :id AND created_at <= touched_at) AS latest
           WHERE dataset_id = :id AND reason = 'random' AND number IS NOT NULL ORDER BY 1, 2""",
        id=dataset.id,
    )
    return [(revision, run_ids) for revision, run_ids in rows]


async def label_copies(
    connection: Connection, dataset: Dataset, only: Review | None = None
) -> None:
    """Give each answer to the candidates that have the same texts under other ids."""
    await sql(
        connection,
        """INSERT INTO imported_labels AS label
               (rater_id, query_id, doc_id, grade, query_hash, passage_hash)
           SELECT DISTINCT ON (raters.id, list.query_id, doc_ids[position])
               raters.id, list.query_id, doc_ids[position], grade, query_hash, passage_hash
           FROM reviews JOIN raters ON raters.dataset_id = :id AND name = reviewer
           JOIN candidate_lists AS list USING (query_hash),
           unnest(array_positions(passage_hashes, passage_hash)) AS position
           WHERE reviews.dataset_id = :id AND list.dataset_id = :id AND removed_in IS NULL
             AND state = 'answered' AND reviews.id = coalesce(:only, reviews.id)
           ON CONFLICT (rater_id, query_id, doc_id) DO UPDATE
           SET grade = excluded.grade, query_hash = excluded.query_hash,
               passage_hash = excluded.passage_hash, created_at = now()
           WHERE (label.query_hash, label.passage_hash)
                 <> (excluded.query_hash, excluded.passage_hash)""",
        id=dataset.id,
        only=only.id if only else None,
    )


async def hold(
    connection: Connection, dataset: Dataset, reviewer: str, draw: Draw, **pair: str | bytes | None
) -> Review:
    """`pair` is its two ids and two hashes."""
    statement = insert(reviews).values(
        dataset_id=dataset.id,
        reviewer=reviewer,
        reason=draw.reason,
        stratum=draw.stratum,
        rate=draw.rate,
        state="held",
        touched_at=func.clock_timestamp(),
        **pair,
    )
    return Review(*(await connection.execute(statement.returning(*_COLUMNS))).one())


async def mark(
    connection: Connection, review: Review, state: State, grade: int | None = None
) -> None:
    values: dict[str, Any] = {"state": state, "grade": grade, "touched_at": func.clock_timestamp()}
    if review.blind_grade is None:
        values["blind_grade"] = grade
    await connection.execute(update(reviews).where(reviews.c.id == review.id).values(values))


async def release(connection: Connection, review: Review) -> None:
    """End a hold. An answer that was undone stays on record."""
    if review.blind_grade is None:
        await connection.execute(delete(reviews).where(reviews.c.id == review.id))
    else:
        await mark(connection, review, "released")
