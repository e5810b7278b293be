"""The formats of files, and telling one from a file's name or else from how it starts."""

import math
from collections.abc import Callable, Iterable

from semrecall.formats import csv, json, parquet
from semrecall.formats.io.files import InputFile, suffix_of
from semrecall.formats.io.table import InputTable

Reader = Callable[[InputFile], Iterable[InputTable]]
"""Gives a file's rows, in parts if it may be large."""

TABLES: dict[str, Reader] = {
    "csv": csv.tables,
    "json": lambda file: json.Document(file).tables(),
    "parquet": parquet.tables,
}
"""The formats with rows under named columns, which can hold runs, labels and texts alike."""
_SUFFIXES = {
    "json": ".json .jsonl .ndjson",
    "csv": ".csv",
    "parquet": ".parquet .pq",
    "hdf5": ".hdf5 .h5",
    "npy": ".npy .npz",
    "ivecs": ".ivecs",
    "bigann": ".bin .ibin .fbin",
}
_MAGIC = {b"PAR1": "parquet", b"\x89HDF": "hdf5", b"\x93NUM": "npy"}
_ALIASES = {"jsonl": "json", "tsv": "csv", "npz": "npy", "qrels": "trec"}


def names_format(suffix: str) -> str | None:
    return next((name for name, all_ in _SUFFIXES.items() if suffix in all_.split()), None)


def format_of(file: InputFile, stated: str | None, headerless: str) -> str:
    """`headerless` is the format of a text file that names no columns."""
    if stated:
        return _ALIASES.get(stated, stated)
    suffix = suffix_of(file.path)
    if format := names_format(suffix):
        return format
    start = file.read_bytes(4)
    if start in _MAGIC:
        return _MAGIC[start]
    if start == b"PK\3\4" or suffix in (".fvecs", ".bvecs", ".xls"):
        raise file.error(
            "it is a workbook, an archive or a file of vectors, which cannot be read here. Save "
            "a workbook as CSV, unpack an archive, or give the neighbors' ids instead of vectors"
        )
    # Published files have all sorts of names, so the size decides: ids, or distances too.
    cells = math.prod(file.leading_numbers())
    if cells and file.local.stat().st_size - 8 in (4 * cells, 8 * cells):
        return "bigann"
    opening = "".join(file.head).lstrip()[:1]
    if opening in ("{", "["):
        return "json"
    if opening == "<":
        return "topics"
    return "csv" if csv.find_header(file) else headerless
