"""Totals over the whole installation, for monitoring."""

from dataclasses import dataclass

from semrecall.store.lanes import SILENCE
from semrecall.store.postgres.database import Connection, sql


@dataclass(frozen=True)
class JudgeFigures:
    name: str
    judged: int
    cached: int
    failed: int
    pending: int
    paused: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


@dataclass(frozen=True)
class Figures:
    judges: list[JudgeFigures]
    batches: dict[str, int]
    workers: int


async def read(connection: Connection) -> Figures:
    judges = await sql(
        connection,
        """SELECT name, sum(judged)::bigint, sum(cached)::bigint, sum(failed)::bigint,
                  sum((total - cached - judged - failed - skipped) * (state = 'open')::int)::bigint,
                  count(pause) FILTER (WHERE state = 'open'),
                  sum(calls)::bigint, sum(input_tokens)::bigint, sum(output_tokens)::bigint,
                  CASE WHEN sum(calls) > sum(unpriced_calls) THEN sum(cost_usd) END
           FROM tallies JOIN batches ON id = batch_id GROUP BY name ORDER BY name""",
    )
    batches = await sql(connection, "SELECT state, count(*) FROM batches GROUP BY state")
    workers = await sql(
        connection,
        "SELECT count(DISTINCT worker_id) FROM lanes WHERE seen_at > now() - :silence ::interval",
        silence=SILENCE,
    )
    return Figures(
        [JudgeFigures(*row) for row in judges], {row[0]: row[1] for row in batches}, workers[0][0]
    )
