"""A copy of each judge's grades for a revision, a byte a candidate, which spares a scan of labels.

Whoever reads a revision brings the copy up to date. New labels can only fill its gaps, so it is
begun anew only once a label has been changed or removed.
"""

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.votes import MISSING, Grades
from semrecall.store.cache.labels import Reading, read_grades
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres.database import Connection, afterwards, sql


async def read(
    connection: Connection,
    dataset: Dataset,
    revision: int,
    judges: Sequence[Reading],
    lists: Sequence[CandidateList],
) -> Grades:
    """As `read_grades`, for all the revision's lists."""
    where = {"id": dataset.id, "revision": revision}
    rows = await sql(
        connection,
        """SELECT now.judge_id, now.stamp, now.rewritten, cutoff, grades,
                  copy.stamp = now.stamp AS is_current
           FROM label_stamps AS now LEFT JOIN aligned_grades AS copy
             ON (dataset_id, revision, copy.judge_id, copy.rewritten)
                = (:id, :revision, now.judge_id, now.rewritten)
           WHERE now.judge_id = ANY(:judge_ids)""",
        **where,
        judge_ids=[judge.judge_id for judge in judges],
    )
    stored = {row.judge_id: row for row in rows}
    sizes = np.array([len(ranked.doc_ids) for ranked in lists], np.int64)
    grades, behind = np.full((len(judges), sizes.sum()), MISSING, np.int8), []
    for number, judge in enumerate(judges):
        if (copy := stored.get(judge.judge_id)) is None:
            continue  # a judge's first label gives it a stamp
        if copy.grades is not None and copy.cutoff == judge.cutoff:
            grades[number] = np.frombuffer(copy.grades, np.int8)
            if copy.is_current or not (grades[number] == MISSING).any():
                continue
        behind.append(number)
    if not behind:
        return grades

    gaps = np.flatnonzero((grades[behind] == MISSING).any(axis=0))
    with_gap = np.diff(gaps.searchsorted(sizes.cumsum()), prepend=0) > 0
    wanted, columns = [judges[number] for number in behind], with_gap.repeat(sizes)
    found = await read_grades(connection, wanted, list(compress(lists, with_gap)))
    copies = []
    for number, judge, own in zip(behind, wanted, found, strict=True):
        grades[number][columns] = own
        now = stored[judge.judge_id]
        stamps = {"stamp": now.stamp, "rewritten": now.rewritten}
        copies.append(judge._asdict() | stamps | {"grades": grades[number].tobytes()})
    afterwards(connection, partial(_save, where, copies))
    return grades


async def _save(
    where: dict[str, int], copies: Sequence[dict[str, Any]], connection: Connection
) -> None:
    await sql(
        connection,
        """DELETE FROM aligned_grades WHERE dataset_id = :id AND revision < :revision
           AND revision NOT IN (SELECT revision FROM runs WHERE dataset_id = :id)""",
        **where,
    )
    for copy in copies:
        await sql(
            connection,
            """INSERT INTO aligned_grades
               VALUES (:id, :revision, :judge_id, :cutoff, :stamp, :rewritten, :grades)
               ON CONFLICT (dataset_id, revision, judge_id) DO UPDATE
               SET cutoff = excluded.cutoff, stamp = excluded.stamp,
                   rewritten = excluded.rewritten, grades = excluded.grades""",
            **where,
            **copy,
        )
