"""Removal for good. The caller holds the cache's lock and every lane's."""

from collections.abc import Sequence
from dataclasses import replace

from semrecall.schemas.datasets import Kept, PurgeReport, Removed
from semrecall.store.cache.labels import KEYS, LabelKey, key_columns
from semrecall.store.postgres.database import Connection, sql

_KIN = """
    SELECT id, id FROM datasets
    UNION ALL SELECT unnest(ARRAY[own.id, hits.id]), unnest(ARRAY[hits.id, own.id])
    FROM datasets AS own JOIN datasets AS hits ON hits.name = own.id || '/hits'"""
"""Each dataset with itself, and with the pool of its `hits_name` both ways."""

_AWAITED = """
    SELECT query_hash, passage_hash FROM owed
    UNION ALL SELECT query_hash, passage_hash FROM backlog, unnest(passage_hashes) passage_hash"""


async def datasets(connection: Connection, ids: Sequence[int]) -> PurgeReport:
    """Remove datasets, with the texts and labels that no other uses."""
    await _mark(connection, _pairs("dataset_id = ANY(:ids)"), ids=ids)
    await sql(
        connection,
        """INSERT INTO doomed_texts
           SELECT query_hash FROM candidate_lists WHERE dataset_id = ANY(:ids)
           UNION SELECT passage_hash FROM doomed_pairs""",
        ids=ids,
    )
    imported = await _count(
        connection,
        """DELETE FROM imported_labels
           WHERE rater_id IN (SELECT id FROM raters WHERE dataset_id = ANY(:ids)) RETURNING 1""",
        ids=ids,
    )
    await sql(connection, "DELETE FROM datasets WHERE id = ANY(:ids)", ids=ids)
    swept = await _sweep(connection)
    return PurgeReport(
        replace(swept.removed, imported_labels=imported, datasets=len(ids)), swept.kept
    )


async def outside_datasets(connection: Connection) -> PurgeReport:
    """Remove whatever no dataset uses, but for an imported cache."""
    await sql(connection, "DELETE FROM batches WHERE dataset_id IS NULL")
    await _mark(
        connection,
        """SELECT query_hash, passage_hash FROM labels
           UNION ALL SELECT query_hash, passage_hash FROM piece_labels
           UNION ALL SELECT query_hash, passage_hash FROM withheld_labels
           UNION ALL SELECT query_hash, passage_hash FROM failures""",
    )
    await sql(connection, "INSERT INTO doomed_texts SELECT hash FROM texts")
    return await _sweep(connection, spared="imported")


async def altered_passages(connection: Connection, keys: Sequence[LabelKey]) -> None:
    """Remove these pairs' passages, and any reasons that could quote them. The grades stay."""
    await _use_indexes(connection)
    unused = f"""SELECT * FROM {KEYS} AS key(judge_id, query_hash, passage_hash)
                 WHERE NOT {_is_listed("key.passage_hash")}
                   AND NOT EXISTS (SELECT FROM ({_AWAITED}) AS used
                                   WHERE used.passage_hash = key.passage_hash)"""
    await sql(
        connection,
        f"""WITH unused AS MATERIALIZED ({unused}),
                 gone AS (DELETE FROM texts WHERE hash IN (SELECT passage_hash FROM unused)),
                 pieces AS (DELETE FROM piece_labels
                            WHERE (judge_id, query_hash, passage_hash) IN (SELECT * FROM unused)),
                 withheld AS (DELETE FROM withheld_labels
                              WHERE (judge_id, query_hash, passage_hash) IN (SELECT * FROM unused))
            UPDATE labels SET reason = NULL WHERE reason IS NOT NULL
            AND (judge_id, query_hash, passage_hash) IN (SELECT * FROM unused)""",
        **key_columns(keys),
    )


def _pairs(lists: str) -> str:
    """The query of each list that meets this condition, with every passage under the same id.

    A run's hit is judged for the query as the run searched it, whichever list has the hit's text.
    """
    return f"""
        SELECT asked.query_hash, passage_hash FROM (
            SELECT DISTINCT kin_id, query_id, query_hash FROM candidate_lists
            JOIN ({_KIN}) AS kin(dataset_id, kin_id) USING (dataset_id) WHERE {lists}) AS asked
        JOIN candidate_lists AS list ON (dataset_id, list.query_id) = (kin_id, asked.query_id),
        unnest(passage_hashes) AS passage_hash"""


def _is_listed(passage: str) -> str:
    return f"""((SELECT 1 FROM candidate_lists WHERE passage_hashes @> ARRAY[{passage}] LIMIT 1)
               IS NOT NULL)"""


async def _use_indexes(connection: Connection) -> None:
    """For `_is_listed`. The planner expects a scan to find a hash soon, but few are listed."""
    await sql(connection, "SELECT gin_clean_pending_list('candidate_lists_passage_hashes_idx')")
    await sql(connection, "SET LOCAL enable_seqscan = off")


async def _mark(connection: Connection, pairs: str, **values: object) -> None:
    await sql(connection, "CREATE TEMP TABLE doomed_texts (hash bytea) ON COMMIT DROP")
    await sql(
        connection,
        "CREATE TEMP TABLE doomed_pairs (query_hash bytea, passage_hash bytea) ON COMMIT DROP",
    )
    await sql(
        connection, f"INSERT INTO doomed_pairs SELECT DISTINCT * FROM ({pairs}) AS p", **values
    )


async def _sweep(connection: Connection, spared: str = "false") -> PurgeReport:
    # Led by `judges`, so that the labels' primary key serves.
    marked = """(judge_id, query_hash, passage_hash) IN (
        SELECT id, query_hash, passage_hash FROM judges, doomed_pairs)"""
    await sql(connection, "ANALYZE doomed_pairs, doomed_texts")
    all_labels = await _count(connection, f"SELECT FROM labels WHERE {marked}")
    all_texts = await _count(connection, "SELECT FROM texts JOIN doomed_texts USING (hash)")
    await sql(
        connection,
        f"""DELETE FROM doomed_pairs WHERE (query_hash, passage_hash) IN (
                {_pairs("query_hash IN (SELECT query_hash FROM doomed_pairs)")}
                UNION ALL {_AWAITED})""",
    )
    await sql(
        connection,
        f"""DELETE FROM doomed_texts WHERE hash IN (
                SELECT unnest(ARRAY[query_hash, passage_hash]) FROM ({_AWAITED}) AS used
                UNION ALL SELECT passage_hash FROM candidate_lists, unnest(passage_hashes)
                    AS passage_hash WHERE query_hash IN (SELECT hash FROM doomed_texts)
                UNION ALL SELECT query_hash FROM candidate_lists JOIN doomed_texts
                    ON query_hash = hash)""",
    )
    # What is left can only be in use under other queries, which takes a search for each.
    await _use_indexes(connection)
    await sql(connection, f"DELETE FROM doomed_texts WHERE {_is_listed('hash')}")
    await sql(connection, "SET LOCAL enable_seqscan = DEFAULT")
    for table in ("failures", "piece_labels", "withheld_labels"):
        await sql(connection, f"DELETE FROM {table} WHERE {marked}")
    labels = await _count(
        connection, f"DELETE FROM labels WHERE {marked} AND NOT {spared} RETURNING 1"
    )
    texts = await _count(
        connection, "DELETE FROM texts WHERE hash IN (SELECT hash FROM doomed_texts) RETURNING 1"
    )
    await _unused_judges(connection)
    return PurgeReport(Removed(texts, labels), Kept(all_texts - texts, all_labels - labels))


async def _unused_judges(connection: Connection) -> None:
    """Each holds a rubric, which may be a request's own words."""
    unused = " AND ".join(
        f"(SELECT 1 FROM {table} WHERE judge_id = judges.id LIMIT 1) IS NULL"
        for table in ("labels", "piece_labels", "withheld_labels", "failures")
    )
    await sql(
        connection,
        f"""WITH gone AS (
                DELETE FROM judges WHERE {unused} AND id NOT IN (
                    SELECT judge_id FROM tallies UNION SELECT judge_id FROM raters
                    WHERE judge_id IS NOT NULL)
                RETURNING id)
            DELETE FROM label_stamps WHERE judge_id IN (SELECT id FROM gone)""",
    )


async def _count(connection: Connection, statement: str, **values: object) -> int:
    rows = await sql(connection, f"WITH met AS ({statement}) SELECT count(*) FROM met", **values)
    return int(rows[0][0])
