"""What rankers returned, kept with their parameters and cost. A name has versions."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, Select, delete, exists, insert, select, update

from semrecall.core.data.hits import PackedHits
from semrecall.core.data.packed import PackedIds
from semrecall.core.data.run import Ranking
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.text import FieldValue
from semrecall.core.errors import NotFoundError
from semrecall.schemas.metrics import RunSummary
from semrecall.store import kept
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres import arrays
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.tables import run_hits, runs

_VERSIONED = re.compile(r"(.+)@(-?[0-9]{1,9})")
_COLUMNS = [column for column in runs.c if column.name not in ("dataset_id", "only_queries")]
_later = runs.alias()
_IS_LATEST = ~exists().where(
    _later.c.dataset_id == runs.c.dataset_id,
    _later.c.name == runs.c.name,
    _later.c.version > runs.c.version,
)


@dataclass(frozen=True)
class StoredRun(RunSummary):
    id: int
    score_kind: ScoreKind | None
    hits_revision: int
    """Of the texts that are kept beside exact results. 0 if there were none."""


def _run(row: Row[Any]) -> StoredRun:
    return StoredRun(**row._asdict())


async def _select(connection: Connection, statement: Select[Any]) -> list[StoredRun]:
    return list(map(_run, await connection.execute(statement)))


async def save(
    connection: Connection,
    dataset: Dataset,
    name: str,
    hits: Mapping[str, Ranking],
    *,
    revision: int,
    score_kind: ScoreKind | None,
    params: dict[str, FieldValue],
    cost: dict[str, float],
    only_queries: list[str] | None = None,
    hits_revision: int = 0,
    has_same_texts: Callable[[StoredRun], Awaitable[bool]],
) -> StoredRun:
    """As the name's next version, unless its latest is the same. Hold the dataset's lock."""
    facts = {"score_kind": score_kind, "params": params, "cost": cost}
    version = 1
    for last in (await versions(connection, dataset, name))[-1:]:
        if (
            facts.items() <= vars(last).items()
            and await read_only_queries(connection, last) == only_queries
            and await read_hits(connection, last) == hits
            and await has_same_texts(last)
        ):
            return last
        version = last.version + 1
    state = {"revision": revision, "hits_revision": hits_revision, "only_queries": only_queries}
    row = insert(runs).values(dataset_id=dataset.id, name=name, version=version, **facts, **state)
    run = _run((await connection.execute(row.returning(*_COLUMNS))).one())
    rows = [
        {"run_id": run.id, "query_id": query_id, "doc_ids": found.ids, "scores": found.scores}
        for query_id, found in hits.items()
    ]
    await connection.execute(insert(run_hits), rows)
    if not dataset.settings.pool:
        await _save_misses(connection, dataset, run, max(len(r.ids) for r in hits.values()))
    return run


async def _save_misses(
    connection: Connection, dataset: Dataset, run: StoredRun, depth: int
) -> None:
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
        depth=depth,
        id=dataset.id,
        revision=run.revision,
    )


async def remove(connection: Connection, dataset: Dataset, name: str) -> None:
    await connection.execute(
        delete(runs).where(runs.c.dataset_id == dataset.id, runs.c.name == name)
    )


async def correct_kind(connection: Connection, dataset: Dataset, kind: ScoreKind | None) -> None:
    """Runs that have the kind which their dataset is about to lose get the new one too."""
    if before := dataset.settings.score_kind:
        alike = update(runs).where(runs.c.dataset_id == dataset.id, runs.c.score_kind == before)
        await connection.execute(alike.values(score_kind=kind))


async def versions(
    connection: Connection, dataset: Dataset, name: str | None = None
) -> list[StoredRun]:
    """Of one name or of all, the oldest first."""
    statement = select(*_COLUMNS).where(runs.c.dataset_id == dataset.id).order_by(runs.c.id)
    return await _select(connection, statement.where(runs.c.name == name) if name else statement)


async def get(connection: Connection, dataset: Dataset, name: str) -> StoredRun:
    """A name's latest version, or version N for NAME@N. A name can itself end like that.

    NAME@-1 is the version before the latest.
    """
    if found := await versions(connection, dataset, name):
        return found[-1]
    cause = f"dataset {dataset.name!r} has no run named {name!r}"
    parts = _VERSIONED.fullmatch(name)
    if parts and (found := await versions(connection, dataset, parts[1])):
        number = int(parts[2]) + found[-1].version * parts[2].startswith("-")
        if run := next((run for run in found if run.version == number), None):
            return run
        cause += f" (the latest version of {parts[1]!r} is {found[-1].version})"
    raise NotFoundError(cause, code="run_not_found")


async def page(connection: Connection, dataset: Dataset, after: int, limit: int) -> list[StoredRun]:
    """Each name's latest version."""
    statement = select(*_COLUMNS).where(
        runs.c.dataset_id == dataset.id, runs.c.id > after, _IS_LATEST
    )
    return await _select(connection, statement.order_by(runs.c.id).limit(limit))


async def read_hits(connection: Connection, run: StoredRun) -> Mapping[str, Ranking]:
    async def load() -> PackedHits:
        rows = await sql(
            connection,
            f"SELECT query_id, {arrays.IDS}, {arrays.SCORES} FROM run_hits WHERE run_id = :id",
            id=run.id,
        )
        return PackedHits(
            (query_id, Ranking(PackedIds(ids, size), arrays.to_scores(scores)))
            for query_id, size, ids, scores in rows
        )

    def size(hits: Mapping[str, Any]) -> int:
        return sum(500 + 2 * len(found.ids.data) + 8 * len(found.ids) for found in hits.values())

    return await kept.get(("hits", run.id), (run.created_at,), load, size)


async def read_only_queries(connection: Connection, run: StoredRun) -> list[str] | None:
    rows = await sql(connection, "SELECT only_queries FROM runs WHERE id = :id", id=run.id)
    found: list[str] | None = rows[0][0]
    return found


async def latest_ids(connection: Connection, dataset: Dataset, revision: int) -> list[int]:
    """Of each name's last version that was stored against the revision."""
    rows = await sql(
        connection,
        """SELECT max(id) FROM runs WHERE dataset_id = :id AND revision = :revision
           GROUP BY name ORDER BY 1""",
        id=dataset.id,
        revision=revision,
    )
    return [row[0] for row in rows]


async def missed_ranks(connection: Connection, run_ids: list[int]) -> list[tuple[str, list[int]]]:
    """For each of these runs and each query, the ranks missed within the run's depth."""
    statement = "SELECT query_id, ranks FROM run_misses WHERE run_id = ANY(:ids)"
    rows = await sql(connection, statement, ids=run_ids)
    return [(query_id, ranks) for query_id, ranks in rows]
