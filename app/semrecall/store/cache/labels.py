"""The label cache, and the latest failure of each pair that has no label yet."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from semrecall.core.arrays import Ints
from semrecall.core.data.answers import Failure, Grade, Usage
from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.packed import joined_keys, pair_keys
from semrecall.core.data.votes import MISSING, Grades
from semrecall.store.postgres.database import Connection, sql

_LISTS_AT_ONCE = 500
_Keys = tuple[tuple[bytes, bytes], ...]
"""Queries' hashes, each with its passages' end to end."""


class LabelKey(NamedTuple):
    judge_id: int
    query_hash: bytes
    passage_hash: bytes


@dataclass(frozen=True, slots=True)
class StoredLabel:
    answer: Grade
    created_at: datetime


KEYS = "unnest(:judge_ids ::bigint[], :query_hashes ::bytea[], :passage_hashes ::bytea[])"
"""Label keys as a table, filled by `key_columns`."""


def key_columns(keys: Collection[LabelKey]) -> dict[str, Any]:
    return {
        "judge_ids": [key.judge_id for key in keys],
        "query_hashes": [key.query_hash for key in keys],
        "passage_hashes": [key.passage_hash for key in keys],
    }


ANSWER = "grade, truncated, input_tokens, output_tokens, score, cost_usd, model, reason"
GRADES = """:judge_ids ::bigint[], :query_hashes ::bytea[], :passage_hashes ::bytea[],
    :grades ::smallint[], :truncated ::bool[], :inputs ::int[], :outputs ::int[],
    :scores ::float8[], :costs ::float8[], :models ::text[], :reasons ::text[]"""
"""Label keys and the columns of ANSWER as arrays, filled by `grade_columns`."""


def to_grade(row: Sequence[Any]) -> Grade:
    """From a row that ends in the columns of ANSWER."""
    *_, grade, truncated, inputs, outputs, score, cost, model, reason = row
    return Grade(grade, model, Usage(1, inputs, outputs, cost), score, reason, truncated)


def grade_columns(keys: Collection[LabelKey], answers: Collection[Grade]) -> dict[str, Any]:
    return key_columns(keys) | {
        "grades": [answer.grade for answer in answers],
        "truncated": [answer.truncated for answer in answers],
        "inputs": [answer.usage.input_tokens for answer in answers],
        "outputs": [answer.usage.output_tokens for answer in answers],
        "scores": [answer.score for answer in answers],
        "costs": [answer.usage.cost_usd for answer in answers],
        "models": [answer.model for answer in answers],
        "reasons": [answer.reason for answer in answers],
    }


async def save_grades(connection: Connection, grades: Mapping[LabelKey, Grade]) -> None:
    """A label that exists stays as it is, unless it is of its passage's first piece only."""
    if not grades:
        return
    await sql(
        connection,
        f"""WITH mended AS (
               DELETE FROM failures
               WHERE (judge_id, query_hash, passage_hash) IN (SELECT * FROM {KEYS})
           )
           INSERT INTO labels (judge_id, query_hash, passage_hash, {ANSWER})
           SELECT * FROM unnest({GRADES})
           ON CONFLICT (judge_id, query_hash, passage_hash) DO UPDATE
           SET grade = greatest(labels.grade, excluded.grade),
               score = greatest(labels.score, excluded.score), truncated = excluded.truncated,
               input_tokens = excluded.input_tokens, output_tokens = excluded.output_tokens,
               cost_usd = excluded.cost_usd, model = excluded.model, reason = excluded.reason,
               created_at = now(), first_piece_only = false
           WHERE labels.first_piece_only""",
        **grade_columns(grades, grades.values()),
    )


async def save_failures(connection: Connection, failures: Mapping[LabelKey, Failure]) -> None:
    if not failures:
        return
    await sql(
        connection,
        """INSERT INTO failures (judge_id, query_hash, passage_hash, error, detail)
           SELECT * FROM unnest(:judge_ids ::bigint[], :query_hashes ::bytea[],
                                :passage_hashes ::bytea[], :errors ::text[], :details ::text[])
           ON CONFLICT (judge_id, query_hash, passage_hash) DO UPDATE
           SET error = excluded.error, detail = excluded.detail, created_at = now()""",
        **key_columns(failures),
        errors=[failure.error for failure in failures.values()],
        details=[failure.detail for failure in failures.values()],
    )


class Reading(NamedTuple):
    """A judge, and how its labels become grades."""

    judge_id: int
    cutoff: float | None = None

    @property
    def grade(self) -> str:
        """A label's grade in SQL: with a cut-off, 1 if its score reaches that and otherwise 0.

        The grade that is stored beside a score is by the cut-off of the day it was bought.
        """
        return "grade" if self.cutoff is None else "(score >= :cutoff ::float8)::int::smallint"


async def read_grades(
    connection: Connection, judges: Sequence[Reading], lists: Sequence[CandidateList]
) -> Grades:
    """Judges × the lists' candidates, in their order: each grade, or MISSING."""
    if not judges:
        return np.empty((0, sum(len(ranked.doc_ids) for ranked in lists)), np.int8)
    loop, parts = asyncio.get_running_loop(), []
    for start in range(0, len(lists), _LISTS_AT_ONCE):
        some = lists[start : start + _LISTS_AT_ONCE]
        hashes = sorted({ranked.query_hash for ranked in some if ranked.query_hash})
        stored = [await _of_queries(connection, judge, hashes) for judge in judges]
        # Aside, while Postgres reads the next part.
        parts.append(loop.run_in_executor(None, _aligned, some, stored))
    return np.hstack([np.empty((len(judges), 0), np.int8), *await asyncio.gather(*parts)])


async def _of_queries(
    connection: Connection, judge: Reading, query_hashes: Sequence[bytes]
) -> tuple[_Keys, bytes]:
    """The keys of all their labels, and the grades."""
    # One index range a query, sent as one string, is far faster than a probe and a row a pair.
    rows = await sql(
        connection,
        f"""SELECT found.* FROM unnest(:hashes ::bytea[]) AS wanted, LATERAL (
               SELECT wanted, string_agg(passage_hash, '') AS passages,
                      string_agg(int2send({judge.grade}), '') AS grades
               FROM labels WHERE judge_id = :judge_id AND query_hash = wanted) AS found
           WHERE passages IS NOT NULL""",
        **judge._asdict(),
        hashes=query_hashes,
    )
    keys = tuple((query, passages) for query, passages, _ in rows)
    return keys, b"".join([row[2] for row in rows])


def _aligned(lists: Sequence[CandidateList], stored: Sequence[tuple[_Keys, bytes]]) -> Grades:
    wanted = pair_keys(lists)

    def places(by_query: _Keys) -> Ints:
        if not by_query:
            return np.full(len(wanted), -1)
        keys = joined_keys(by_query)
        order = np.argsort(keys, kind="stable")
        nearest = order.take(np.searchsorted(keys.take(order), wanted), mode="clip")
        return np.where(keys.take(nearest) == wanted, nearest, -1)

    known = cache(places)  # a panel's judges have mostly labelled the same pairs
    # Place -1 is the MISSING that ends each row.
    rows = [
        np.concatenate([np.frombuffer(grades, ">i2"), [MISSING]])[known(keys)]
        for keys, grades in stored
    ]
    return np.array(rows, np.int8)


async def read_labels(
    connection: Connection, keys: Sequence[LabelKey]
) -> dict[LabelKey, StoredLabel]:
    rows = await sql(
        connection,
        f"""SELECT judge_id, query_hash, passage_hash, created_at, {ANSWER}
            FROM {KEYS} AS key(judge_id, query_hash, passage_hash)
            JOIN labels USING (judge_id, query_hash, passage_hash)""",
        **key_columns(keys),
    )
    return {LabelKey(*row[:3]): StoredLabel(to_grade(row), row[3]) for row in rows}


async def read_failures(
    connection: Connection, judge_ids: Collection[int], query_hashes: Collection[bytes]
) -> dict[LabelKey, Failure]:
    rows = await sql(
        connection,
        """SELECT judge_id, query_hash, passage_hash, error, detail FROM failures
           WHERE judge_id = ANY(:judge_ids) AND query_hash = ANY(:hashes)""",
        judge_ids=list(judge_ids),
        hashes=list(query_hashes),
    )
    return {LabelKey(*row[:3]): Failure(row.error, row.detail) for row in rows}
