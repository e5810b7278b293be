"""Parquet, with the same column names as CSV."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl

from semrecall.core.data.columns import is_field, is_known
from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import InputTable

_CHUNK_ROWS = 100_000


@contextmanager
def scanned(file: InputFile) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(file.local, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise file.error(f"it is not a complete Parquet file ({error})") from None


def tables(file: InputFile, wanted: Callable[[str], bool] = is_field) -> Iterator[InputTable]:
    with scanned(file) as rows:
        # A corpus often has a column of vectors, many times the size of its texts.
        unread = [
            name
            for name, dtype in rows.collect_schema().items()
            if dtype.is_nested()
            and dtype != pl.List(pl.String)
            and not (is_known(name, file.columns) or wanted(name))
        ]
        # Slices, because polars' own batches are read far ahead of a slow consumer.
        for start in range(0, rows.select(pl.len()).collect().item(), _CHUNK_ROWS):
            frame = rows.drop(unread).slice(start, _CHUNK_ROWS).collect()
            places = pl.int_range(1, frame.height + 1, eager=True) + start
            yield InputTable(file, frame, places, "row", headed=True)


def to_parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()
