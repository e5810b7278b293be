"""Labels from people or another tool, tied to the texts that they were given for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.raters import LabelSource
from semrecall.store.postgres.database import Connection, sql


class ImportedLabel(NamedTuple):
    grade: int
    query_hash: bytes | None
    passage_hash: bytes | None


_Hashes = tuple[bytes | None, bytes | None]
"""Of a query and a passage."""


def same_texts(then: _Hashes, now: _Hashes) -> bool:
    """Whether a label still holds. A text missing on either side is no change."""
    return then == now or all(not (a and b) or a == b for a, b in zip(then, now, strict=True))


class SampledLabel(NamedTuple):
    """One that its import declared part of a random sample of `revision`."""

    query_id: str
    doc_id: str
    query_hash: bytes | None
    passage_hash: bytes | None
    revision: int


async def save(
    connection: Connection, source: LabelSource, labels: Mapping[tuple[str, str], ImportedLabel]
) -> None:
    """`labels` is keyed by query id and document id. They replace the source's earlier ones."""
    await sql(
        connection,
        """INSERT INTO imported_labels (rater_id, query_id, doc_id, grade, query_hash, passage_hash)
           SELECT :id, * FROM unnest(:query_ids ::text[], :doc_ids ::text[], :grades ::smallint[],
                                     :query_hashes ::bytea[], :passage_hashes ::bytea[])
           ON CONFLICT (rater_id, query_id, doc_id) DO UPDATE
           SET grade = excluded.grade, query_hash = excluded.query_hash,
               passage_hash = excluded.passage_hash, created_at = now()""",
        id=source.id,
        query_ids=[query_id for query_id, _ in labels],
        doc_ids=[doc_id for _, doc_id in labels],
        grades=[label.grade for label in labels.values()],
        query_hashes=[label.query_hash for label in labels.values()],
        passage_hashes=[label.passage_hash for label in labels.values()],
    )


async def remove(
    connection: Connection, source: LabelSource, query_hash: bytes, passage_hash: bytes
) -> set[tuple[str, str]]:
    """The source's labels for these texts. Returns their query and document ids."""
    # Even without a row here, a reviewer's answer counts in the revisions that have its texts.
    await sql(
        connection, "UPDATE raters SET stamp = gen_random_uuid() WHERE id = :id", id=source.id
    )
    rows = await sql(
        connection,
        """DELETE FROM imported_labels
           WHERE (rater_id, query_hash, passage_hash) = (:id, :query, :passage)
           RETURNING query_id, doc_id""",
        id=source.id,
        query=query_hash,
        passage=passage_hash,
    )
    return set(map(tuple, rows))


async def set_sampled(
    connection: Connection,
    source: LabelSource,
    pairs: Collection[tuple[str, str]],
    revision: int | None,
) -> None:
    """Declare these labels a random sample of a revision or, with None, no sample."""
    await sql(
        connection,
        """UPDATE imported_labels SET sampled_from = :revision
           WHERE rater_id = :id AND (query_id, doc_id) IN (
               SELECT * FROM unnest(:query_ids ::text[], :doc_ids ::text[]))""",
        id=source.id,
        revision=revision,
        query_ids=[query_id for query_id, _ in pairs],
        doc_ids=[doc_id for _, doc_id in pairs],
    )


async def read_sampled(
    connection: Connection, sources: Sequence[LabelSource]
) -> list[SampledLabel]:
    rows = await sql(
        connection,
        """SELECT query_id, doc_id, query_hash, passage_hash, sampled_from FROM imported_labels
           WHERE rater_id = ANY(:ids) AND sampled_from IS NOT NULL""",
        ids=[source.id for source in sources if source.kind == "human"],
    )
    return [SampledLabel(*row) for row in rows]


ByQuery = dict[str, Iterator[tuple[str, int, bytes | None, bytes | None]]]
"""By query id: each document id, with its label's fields. An object each would be slow."""


async def read(connection: Connection, source: LabelSource, query_ids: Collection[str]) -> ByQuery:
    rows = await sql(
        connection,
        """SELECT query_id, array_agg(doc_id), array_agg(grade), array_agg(query_hash),
                  array_agg(passage_hash)
           FROM imported_labels WHERE rater_id = :id AND query_id = ANY(:query_ids)
           GROUP BY query_id""",
        id=source.id,
        query_ids=list(query_ids),
    )
    return {query_id: zip(*columns, strict=True) for query_id, *columns in rows}


async def read_query_ids(connection: Connection, sources: Sequence[LabelSource]) -> set[str]:
    """The queries for which these sources have a label."""
    statement = "SELECT DISTINCT query_id FROM imported_labels WHERE rater_id = ANY(:ids)"
    return {row[0] for row in await sql(connection, statement, ids=[s.id for s in sources])}


async def read_unmatched(
    connection: Connection, dataset: Dataset, revision: int
) -> list[tuple[str, str, list[str], list[int]]]:
    """Source, query id, document ids and grades of the labels that hold but fit no candidate."""
    rows = await sql(
        connection,
        """SELECT name, query_id, array_agg(doc_id ORDER BY doc_id),
                  array_agg(grade ORDER BY doc_id)
           FROM raters JOIN imported_labels AS label ON rater_id = raters.id
           LEFT JOIN (SELECT query_id, query_hash, doc_ids FROM candidate_lists
                      WHERE dataset_id = :id AND added_in <= :revision
                        AND (removed_in IS NULL OR removed_in > :revision)) AS list USING (query_id)
           WHERE dataset_id = :id
             AND (doc_id = ANY(doc_ids) OR label.query_hash <> list.query_hash) IS NOT TRUE
           GROUP BY 1, 2 ORDER BY 1, 2""",
        id=dataset.id,
        revision=revision,
    )
    return list(map(tuple, rows))


async def bind_to_new_texts(
    connection: Connection, dataset: Dataset, sources: Sequence[LabelSource]
) -> None:
    """Tie labels that had no text to the texts of the dataset's latest revision."""
    if not sources:
        return
    await sql(
        connection,
        """UPDATE imported_labels AS label
           SET query_hash = coalesce(label.query_hash, list.query_hash),
               passage_hash = coalesce(label.passage_hash, list.passage_hashes[
                   array_position(list.doc_ids, label.doc_id)])
           FROM candidate_lists AS list
           WHERE list.dataset_id = :id AND list.added_in = :revision
             AND label.rater_id = ANY(:sources) AND label.query_id = list.query_id
             AND (label.query_hash IS NULL AND list.query_hash IS NOT NULL
                  OR label.passage_hash IS NULL AND list.passage_hashes[
                      array_position(list.doc_ids, label.doc_id)] IS NOT NULL)""",
        id=dataset.id,
        revision=dataset.revision,
        sources=[source.id for source in sources],
    )


async def count(connection: Connection, sources: Sequence[LabelSource]) -> dict[int, int]:
    rows = await sql(
        connection,
        "SELECT rater_id, count(*) FROM imported_labels WHERE rater_id = ANY(:ids) GROUP BY 1",
        ids=[source.id for source in sources],
    )
    return {row[0]: row[1] for row in rows}
