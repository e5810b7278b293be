"""Who labels a dataset: its pinned judges and its imported sources."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sqlalchemy import Row, delete, insert, select, update

from semrecall.core.data.rubric import Rubric
from semrecall.store.cache import judges
from semrecall.store.cache.judges import StoredJudge
from semrecall.store.cache.labels import Reading
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.tables import raters


@dataclass(frozen=True)
class PanelJudge:
    name: str
    judge: StoredJudge
    cutoff: float | None = None
    """For a judge that scores."""
    relevant_from: int | None = None
    """For a judge that grades, if it does not follow the rubric's."""

    @property
    def reading(self) -> Reading:
        return Reading(self.judge.id, self.cutoff)

    def least_relevant(self, rubric: Rubric) -> int:
        """Two grades leave no choice, so a judge's own threshold is for longer scales."""
        if self.relevant_from is None or len(rubric.scale) == 2:
            return rubric.relevant_from
        return self.relevant_from


@dataclass(frozen=True)
class LabelSource:
    id: int
    name: str
    kind: Literal["human", "model"]
    in_panel: bool
    scale: dict[int, str | None]
    """Its grades in ascending order, with their names if they have any."""
    relevant_from: int
    reviews: bool = False
    """Its labels come from the review queue, and not from imports."""


@dataclass(frozen=True)
class Raters:
    judges: Sequence[PanelJudge] = ()
    sources: Sequence[LabelSource] = ()

    @property
    def panel(self) -> list[str]:
        return [j.name for j in self.judges] + [s.name for s in self.sources if s.in_panel]

    def source(self, name: str) -> LabelSource | None:
        return next((source for source in self.sources if source.name == name), None)


async def read(connection: Connection, dataset: Dataset) -> Raters:
    statement = select(raters).where(raters.c.dataset_id == dataset.id).order_by(raters.c.id)
    rows = (await connection.execute(statement)).all()
    stored = await judges.read(connection, [row.judge_id for row in rows if row.kind == "judge"])
    return Raters(
        [
            PanelJudge(row.name, stored[row.judge_id], row.cutoff, row.relevant_from)
            for row in rows
            if row.kind == "judge"
        ],
        [_source(row, dataset.settings.rubric) for row in rows if row.kind != "judge"],
    )


def _source(row: Row[Any], rubric: Rubric) -> LabelSource:
    scale = judges.by_grade(row.scale)
    # A reviewer grades by the rubric, so their threshold moves with it, as a judge's does.
    follows = row.reviews and tuple(scale) == rubric.scale
    threshold = rubric.relevant_from if follows else row.relevant_from
    return LabelSource(row.id, row.name, row.kind, row.in_panel, scale, threshold, row.reviews)


async def pin_judges(connection: Connection, dataset: Dataset, panel: Sequence[PanelJudge]) -> None:
    """Replace the dataset's judges. The labels of those that leave stay in the cache."""
    await judges.save(connection, [member.judge for member in panel])
    await connection.execute(
        delete(raters).where(raters.c.dataset_id == dataset.id, raters.c.kind == "judge")
    )
    for member in panel:
        statement = insert(raters).values(dataset_id=dataset.id, kind="judge", in_panel=True)
        await connection.execute(
            statement.values(
                name=member.name,
                judge_id=member.judge.id,
                cutoff=member.cutoff,
                relevant_from=member.relevant_from,
            )
        )


async def add_source(
    connection: Connection,
    dataset: Dataset,
    name: str,
    kind: Literal["human", "model"],
    scale: dict[int, str | None],
    relevant_from: int,
) -> LabelSource:
    values = {"name": name, "kind": kind, "scale": scale, "relevant_from": relevant_from}
    statement = insert(raters).values(dataset_id=dataset.id, in_panel=kind == "model", **values)
    source_id = (await connection.execute(statement.returning(raters.c.id))).scalar_one()
    return LabelSource(source_id, name, kind, kind == "model", scale, relevant_from)


async def add_reviewer(connection: Connection, dataset: Dataset, name: str) -> LabelSource:
    rubric = dataset.settings.rubric
    scale = dict.fromkeys(rubric.scale)
    source = await add_source(connection, dataset, name, "human", scale, rubric.relevant_from)
    await connection.execute(update(raters).where(raters.c.id == source.id).values(reviews=True))
    return replace(source, reviews=True)


async def remove_source(connection: Connection, source: LabelSource) -> None:
    """With its labels."""
    await sql(connection, "DELETE FROM imported_labels WHERE rater_id = :id", id=source.id)
    await connection.execute(delete(raters).where(raters.c.id == source.id))


async def read_stamps(connection: Connection, dataset: Dataset) -> dict[int, object]:
    """By rater. Each is equal for as long as the rater and all of its labels stay the same."""
    rows = await sql(
        connection,
        """SELECT id, in_panel, relevant_from, cutoff, raters.stamp, label_stamps.stamp
           FROM raters LEFT JOIN label_stamps USING (judge_id)
           WHERE dataset_id = :id ORDER BY id""",
        id=dataset.id,
    )
    return {row.id: tuple(row) for row in rows}


async def update_source(connection: Connection, source: LabelSource) -> None:
    statement = update(raters).where(raters.c.id == source.id)
    await connection.execute(
        statement.values(in_panel=source.in_panel, relevant_from=source.relevant_from)
    )
