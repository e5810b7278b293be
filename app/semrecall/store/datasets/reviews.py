"""Each pair that was offered to a reviewer: why, and what came of it."""

from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Literal

from sqlalchemy import delete, func, insert, select, update

from semrecall.core.review.sampling import Draw, Reason, Stratum
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres.database import Connection
from semrecall.store.tables import reviews

State = Literal["held", "answered", "skipped"]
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
        await mark(connection, review, "skipped")
