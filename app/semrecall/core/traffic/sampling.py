"""Draws distinct queries from a log, weighted so that their mean estimates the traffic's.

Each search gets an exponential random number, and the queries with the smallest are kept. That
needs no counts, and so no memory for the queries that are not kept. If τ is the smallest number
left out, a query with c searches had the chance 1 − exp(−cτ), and its weight is c over that chance:
the Horvitz-Thompson estimator for a bottom-k sample.
"""

import json
import math
import re
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from semrecall.core.arrays import Floats
from semrecall.core.data.text import query_id_of
from semrecall.core.errors import InvalidInputError
from semrecall.core.traffic.results import PARTS, TAG, SampledQuery, TrafficSample

Log = Callable[[], Iterable[pl.DataFrame]]
"""Gives the log in parts, twice: a `text`, and any of `count`, `id`, `context`, `tags` as JSON."""

_TOTAL = re.compile(r"\b(totals?|sum)\b", re.IGNORECASE)
_OPTIONAL = ("id", "context", "tags")
_KEY = pl.concat_str(
    pl.col("text").str.normalize().str.to_lowercase().str.replace_all(r"\s+", " "),
    pl.col("context").fill_null("").str.normalize().str.strip_chars(),
    separator="\0",
).alias("key")


def draw_sample(log: Log, n: int, seed: int) -> TrafficSample:
    if isinstance(n, bool) or not isinstance(n, int) or n < 1:
        raise InvalidInputError(f"n is {n!r} but must be a whole number, 1 or more")
    kept, limit = _smallest(log, n, seed)
    if kept.is_empty():
        raise InvalidInputError("the log has no query with a text and a count above 0")
    rows, searches, with_blanks = _count(log, kept)
    counts = rows["count"].to_numpy()
    sums = searches, with_blanks or searches
    if searches > 2 and any(is_total(rows["text"][0], counts[0], found) for found in sums):
        raise InvalidInputError(
            f"the log's row {rows['text'][0]!r} looks like a total of the other rows; remove it"
        )
    weights = counts / -np.expm1(-counts * limit)
    weights /= weights.sum()
    # A log's ids may be those of its lines or sessions, which say nothing about a query.
    own_ids = bool(rows["id"].is_not_null().all() and rows["id"].is_unique().all())
    queries = [
        SampledQuery(
            row["id"] if own_ids else query_id_of(row["text"], row["context"]),
            row["text"],
            row["context"] or None,
            json.loads(row["tags"] or "{}") | {TAG: part},
            weight,
            row["count"],
        )
        for row, part, weight in zip(
            rows.iter_rows(named=True), _parts(counts, weights), weights.tolist(), strict=True
        )
    ]
    notes = []
    if np.isinf(limit):
        notes.append(f"The log has only {len(queries):,} distinct queries, and all are taken.")
    if with_blanks is None and counts.max() == 1:
        notes.append(
            "No query came twice, so all weigh the same. If the log has a column of counts, name "
            "it `count` in a header, or give it that role with `columns`. Without a header, a "
            "number before a tab is an id."
        )
    return TrafficSample(queries, searches, notes)


def is_total(name: str, amount: float, of_all_rows: float) -> bool:
    """Whether a row is a spreadsheet's total of the others."""
    return math.isclose(2 * amount, of_all_rows) and bool(_TOTAL.search(name))


def _searches(part: pl.DataFrame) -> pl.DataFrame:
    absent = {name: pl.lit(None, pl.String) for name in _OPTIONAL} | {"count": pl.lit(1.0)}
    part = part.with_columns(**{k: v for k, v in absent.items() if k not in part.columns})
    return part.filter(pl.col("text") != "", pl.col("count") > 0)


def _smallest(log: Log, n: int, seed: int) -> tuple[pl.Series, float]:
    """The keys of the n queries that drew the smallest numbers, and the next number."""
    random, limit = np.random.default_rng(seed), np.inf
    kept = pl.DataFrame(schema={"key": pl.String, "drawn": pl.Float64})
    for part in map(_searches, log()):
        # The least of c exponential numbers is one such number divided by c.
        drawn = random.exponential(size=part.height) / part["count"].to_numpy()
        low = part.with_columns(drawn=drawn).filter(drawn < limit).select(_KEY, "drawn")
        kept = pl.concat([kept, low]).sort("drawn").unique("key", keep="first", maintain_order=True)
        if kept.height > n:
            kept, limit = kept.head(n + 1), kept["drawn"][n]
    return kept["key"].head(n), limit


def _count(log: Log, keys: pl.Series) -> tuple[pl.DataFrame, float, float | None]:
    """A row for each key, the most frequent first; all the searches; and the sum of any counts.

    That sum has the blank searches too.
    """
    one_id = pl.when(pl.col("id").n_unique() == 1).then(pl.col("id").first())
    merged = pl.col("count").sum(), one_id, pl.col("context", "tags").first()
    spellings, searches, with_blanks = list[pl.DataFrame](), 0.0, None
    for given in log():
        part = _searches(given)
        if "count" in given.columns:
            with_blanks = (with_blanks or 0) + float(given["count"].sum())
        searches += float(part["count"].sum())
        ours = part.with_columns(_KEY).filter(pl.col("key").is_in(keys.implode()))
        rows = pl.concat([*spellings, ours], how="diagonal")
        spellings = [rows.group_by("key", "text").agg(*merged)]
    commonest = spellings[0].sort("count", "text", descending=True)
    rows = commonest.group_by("key").agg(pl.col("text").first(), *merged)
    return rows.sort("count", "key", descending=[True, False]), searches, with_blanks


def _parts(counts: Floats, weights: Floats) -> list[str]:
    """By thirds of the traffic. Equal counts go together, and the lowest is always the tail."""
    busier = (np.cumsum(weights) - weights)[np.searchsorted(-counts, -counts)]
    thirds = np.where(counts == counts[-1], 2, np.minimum(3 * busier, 2)).astype(int)
    return [PARTS[third] for third in thirds]
