"""Tells a file's format from its name, or else from how it starts."""

from semrecall.formats import arrays, csv
from semrecall.formats.io.files import InputFile, suffix_of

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
        raise file.error("workbooks, archives and vectors are not read here; CSV and ids are")
    if arrays.is_bigann(file):
        return "bigann"
    opening = "".join(file.head).lstrip()[:1]
    if opening in ("{", "["):
        return "json"
    if opening == "<":
        return "topics"
    return "csv" if csv.find_header(file) else headerless
