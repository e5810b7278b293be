"""The formats that hold rows under named columns, and so can hold runs, labels and texts alike."""

from collections.abc import Callable, Iterator
from functools import partial

from semrecall.formats import csv, json, parquet
from semrecall.formats.io.files import InputFile
from semrecall.formats.io.table import Table, whole

IN_PARTS: dict[str, Callable[[InputFile], Iterator[Table]]] = {
    "csv": csv.tables,
    "json": json.tables,
    "parquet": parquet.tables,
}


def _whole(format: str, file: InputFile) -> Table:
    return whole(file, IN_PARTS[format](file))


WHOLE: dict[str, Callable[[InputFile], Table]] = {name: partial(_whole, name) for name in IN_PARTS}
