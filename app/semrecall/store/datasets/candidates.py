"""A dataset's candidate lists. A list never changes: a revision retires it and adds another."""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from sqlalchemy import ARRAY, column, insert, table

from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.packed import PackedIds
from semrecall.store import kept
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres import arrays
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.tables import candidate_lists

_CHUNK = 500
# With arrays of no stated type, which SQLAlchemy would otherwise convert item by item.
_LISTS = table(
    candidate_lists.name,
    *(column(it.name, None if isinstance(it.type, ARRAY) else it.type) for it in candidate_lists.c),
)


async def put(
    connection: Connection, dataset: Dataset, lists: Sequence[CandidateList], drop_others: bool
) -> bool:
    """Write the dataset's next revision, unless it would equal this one. True if it differs."""
    rows = await sql(
        connection,
        """SELECT query_id, id, digest FROM candidate_lists
           WHERE dataset_id = :id AND removed_in IS NULL
             AND (:all OR query_id = ANY(:query_ids))""",
        id=dataset.id,
        all=drop_others,
        query_ids=[ranked.query_id for ranked in lists],
    )
    digests = await asyncio.to_thread(lambda: {r.query_id: r.digest() for r in lists})
    same = {row.query_id for row in rows if digests.get(row.query_id) == row.digest}
    retired = [row.id for row in rows if row.query_id not in same]
    added = [ranked for ranked in lists if ranked.query_id not in same]
    if retired:
        await sql(
            connection,
            "UPDATE candidate_lists SET removed_in = :revision WHERE id = ANY(:ids)",
            revision=dataset.revision + 1,
            ids=retired,
        )
    for start in range(0, len(added), _CHUNK):
        values = [
            {name: getattr(ranked, name) for name in CandidateList.__slots__}
            | {"dataset_id": dataset.id, "added_in": dataset.revision + 1}
            | {"digest": digests[ranked.query_id], "size": len(ranked.doc_ids)}
            for ranked in added[start : start + _CHUNK]
        ]
        await connection.execute(insert(_LISTS), values)
    return bool(retired or added)


async def latest_passages(connection: Connection, lists: Sequence[CandidateList]) -> set[bytes]:
    """The hashes in the last list that any dataset stored for each of these lists' queries."""
    rows = await sql(
        connection,
        """SELECT passage_hashes FROM candidate_lists WHERE id IN (
               SELECT max(id) FROM candidate_lists WHERE query_hash = ANY(:hashes)
               GROUP BY query_hash)""",
        hashes=[ranked.query_hash for ranked in lists],
    )
    return set[bytes]().union(*(row[0] for row in rows))


async def read(
    connection: Connection,
    dataset: Dataset,
    revision: int,
    *,
    query_ids: Collection[str] | None = None,
    start: int = 0,
    limit: int | None = None,
    with_fields: bool = False,
) -> dict[int, CandidateList]:
    """A revision's lists by row id, in the order of their arrival, from row `start` on."""
    rows = await sql(
        connection,
        """SELECT id, query_id, query_hash, tags, doc_ids, passage_hashes, scores, text, context,
                  CASE WHEN :with_fields THEN fields END
           FROM candidate_lists
           WHERE dataset_id = :id AND id >= :start
             AND added_in <= :revision AND (removed_in IS NULL OR removed_in > :revision)
             AND (:query_ids ::text[] IS NULL OR query_id = ANY(:query_ids))
           ORDER BY id LIMIT :limit""",
        id=dataset.id,
        revision=revision,
        query_ids=None if query_ids is None else list(query_ids),
        start=start,
        limit=limit,
        with_fields=with_fields,
    )
    return {row[0]: CandidateList(*row[1:]) for row in rows}


async def read_query_ids(
    connection: Connection, dataset: Dataset, revision: int, among: Collection[str] | None = None
) -> dict[int, str]:
    """A revision's query ids by row id, in the order of their arrival."""
    rows = await sql(
        connection,
        """SELECT id, query_id FROM candidate_lists WHERE dataset_id = :id AND added_in <= :revision
           AND (removed_in IS NULL OR removed_in > :revision)
           AND (:query_ids ::text[] IS NULL OR query_id = ANY(:query_ids)) ORDER BY id""",
        id=dataset.id,
        revision=revision,
        query_ids=None if among is None else list(among),
    )
    return {row[0]: row[1] for row in rows}


async def read_packed(
    connection: Connection,
    dataset: Dataset,
    revision: int,
    query_ids: Collection[str] | None = None,
) -> Sequence[CandidateList]:
    """A revision's lists, in the order of their arrival, without their fields."""
    load = partial(_read_packed, connection, dataset, revision, query_ids)
    if query_ids is not None:
        return await load()
    # After a restore, the same numbers can come to stand for other lists.
    made = await sql(
        connection,
        "SELECT created_at FROM revisions WHERE dataset_id = :id AND number = :revision",
        id=dataset.id,
        revision=revision,
    )
    if not made:
        return await load()
    return await kept.get(("lists", dataset.id, revision), tuple(made[0]), load, _bytes)


async def _read_packed(
    connection: Connection, dataset: Dataset, revision: int, query_ids: Collection[str] | None
) -> list[CandidateList]:
    ids, lists = list(await read_query_ids(connection, dataset, revision, query_ids)), []
    for start in range(0, len(ids), _CHUNK):
        rows = await sql(
            connection,
            f"""SELECT query_id, query_hash, tags, {arrays.IDS}, {arrays.HASHES}, {arrays.SCORES},
                       text, context
                FROM candidate_lists WHERE id = ANY(:ids) ORDER BY id""",
            ids=ids[start : start + _CHUNK],
        )
        for *query, size, doc_ids, hashes, scores, text, context in rows:
            packed = (
                PackedIds(doc_ids, size),
                arrays.to_hashes(hashes),
                arrays.to_scores(scores),
            )
            lists.append(CandidateList(query[0], query[1], query[2], *packed, text, context))
    return lists


def _bytes(lists: Sequence[Any]) -> int:
    return sum(
        1000 + len(r.text or "") + len(r.context or "") + len(r.doc_ids.data) + 24 * len(r.doc_ids)
        for r in lists
    )


async def with_failures(connection: Connection, dataset: Dataset) -> list[str]:
    """The ids of the queries on which one of its judges has failed, in any revision."""
    rows = await sql(
        connection,
        """SELECT DISTINCT query_id FROM candidate_lists WHERE dataset_id = :id
           AND query_hash = ANY(ARRAY(
               SELECT DISTINCT query_hash FROM failures JOIN raters USING (judge_id)
               WHERE dataset_id = :id))""",
        id=dataset.id,
    )
    return [row[0] for row in rows]
