"""A dataset's candidate lists. A list never changes: a revision retires it and adds another."""

import asyncio
from collections.abc import Collection, Sequence

from sqlalchemy import insert

from semrecall.core.data.candidates import CandidateList
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres.database import Connection, sql
from semrecall.store.tables import candidate_lists

_CHUNK = 500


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
    kept = {row.query_id for row in rows if digests.get(row.query_id) == row.digest}
    retired = [row.id for row in rows if row.query_id not in kept]
    added = [ranked for ranked in lists if ranked.query_id not in kept]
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
        await connection.execute(insert(candidate_lists), values)
    return bool(retired or added)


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
