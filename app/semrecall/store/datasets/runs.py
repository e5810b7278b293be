"""What approximate indexes returned, kept with their parameters and cost."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, delete, insert, select

from semrecall.core.data.run import Ranking
from semrecall.core.data.text import FieldValue
from semrecall.core.errors import NotFoundError
from semrecall.schemas.metrics import RunSummary
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.tables import run_hits, runs


@dataclass(frozen=True)
class StoredRun(RunSummary):
    id: int


def _run(row: Row[Any]) -> StoredRun:
    return StoredRun(row.name, row.revision, row.params, row.cost, row.created_at, row.id)


async def save(
    connection: Connection,
    dataset: Dataset,
    name: str,
    revision: int,
    hits: Mapping[str, Ranking],
    params: dict[str, FieldValue],
    cost: dict[str, float],
) -> StoredRun:
    await remove(connection, dataset, name)
    statement = insert(runs).values(dataset_id=dataset.id, name=name, revision=revision)
    inserted = await connection.execute(statement.values(params=params, cost=cost).returning(runs))
    run = _run(inserted.one())
    rows = [
        {"run_id": run.id, "query_id": query_id, "doc_ids": found.ids, "scores": found.scores}
        for query_id, found in hits.items()
    ]
    await connection.execute(insert(run_hits), rows)
    await sql(
        connection,
        """INSERT INTO run_misses (run_id, query_id, ranks)
           SELECT :run_id ::bigint, list.query_id,
                  array_agg(array_position(list.doc_ids, missed.doc_id))
           FROM candidate_lists AS list
           LEFT JOIN run_hits AS hits ON hits.run_id = :run_id AND hits.query_id = list.query_id,
           LATERAL (SELECT unnest(list.doc_ids[1 : :depth]) EXCEPT SELECT unnest(hits.doc_ids))
               AS missed(doc_id)
           WHERE list.dataset_id = :id
             AND added_in <= :revision AND (removed_in IS NULL OR removed_in > :revision)
           GROUP BY list.query_id""",
        run_id=run.id,
        depth=max(len(found.ids) for found in hits.values()),
        id=dataset.id,
        revision=revision,
    )
    return run


async def remove(connection: Connection, dataset: Dataset, name: str) -> None:
    await connection.execute(
        delete(runs).where(runs.c.dataset_id == dataset.id, runs.c.name == name)
    )


async def get(connection: Connection, dataset: Dataset, name: str) -> StoredRun:
    statement = select(runs).where(runs.c.dataset_id == dataset.id, runs.c.name == name)
    if row := (await connection.execute(statement)).first():
        return _run(row)
    raise NotFoundError(f"dataset {dataset.name!r} has no run named {name!r}", code="run_not_found")


async def page(connection: Connection, dataset: Dataset, after: int, limit: int) -> list[StoredRun]:
    statement = select(runs).where(runs.c.dataset_id == dataset.id, runs.c.id > after)
    return list(map(_run, await connection.execute(statement.order_by(runs.c.id).limit(limit))))


async def read_hits(connection: Connection, run: StoredRun) -> dict[str, Ranking]:
    rows = await sql(
        connection, "SELECT query_id, doc_ids, scores FROM run_hits WHERE run_id = :id", id=run.id
    )
    return {row.query_id: Ranking(row.doc_ids, row.scores) for row in rows}


async def missed_ranks(
    connection: Connection, dataset: Dataset, revision: int
) -> list[tuple[str, list[int]]]:
    """For each stored run of the revision and query, the ranks missed within the run's depth."""
    rows = await sql(
        connection,
        """SELECT query_id, ranks FROM runs JOIN run_misses ON run_id = id
           WHERE dataset_id = :id AND revision = :revision""",
        id=dataset.id,
        revision=revision,
    )
    return [(query_id, ranks) for query_id, ranks in rows]
