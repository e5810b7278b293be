"""Reads files of labels."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from semrecall.core.data import scales
from semrecall.core.errors import InvalidInputError
from semrecall.formats import grading, trec
from semrecall.formats.detect import WHOLE, format_of
from semrecall.formats.io.files import InputFile, StrPath, choose
from semrecall.formats.io.table import InputTable, from_records, whole
from semrecall.formats.json import Document, Record
from semrecall.formats.labels import LabelsFile
from semrecall.formats.tools import beir, elasticsearch, opensearch, quepid, umbrela


def _csv(file: InputFile) -> InputTable:
    table = WHOLE["csv"](file)
    return quepid.book_csv(table) if quepid.is_book_csv(table) else table


def _json(file: InputFile) -> InputTable:
    document = Document(file)
    first = document.first
    if umbrela.fits(document):
        return umbrela.labels(document)
    if document.has("query_id", "query"):
        return whole(file, document.tables())
    readers: dict[str, Callable[[Record], InputTable]] = {
        "query_doc_pairs": quepid.book_labels,
        "queries": quepid.case_labels,
        "requests": elasticsearch.labels,
        "labels": _import_request,
    }
    key = next((key for key in readers if isinstance(first.value.get(key), list)), None)
    if key:
        return whole(file, map(readers[key], document))
    if opensearch.find(first):
        return whole(file, (opensearch.labels(opensearch.find(r) or r) for r in document))
    return beir.labels(file, document)


def _import_request(body: Record) -> InputTable:
    """The body of POST /v1/datasets/{name}/labels."""
    shared = {key: body.text(key) for key in ("source", "kind", "relevant_from")}
    if isinstance(scale := body.value.get("scale"), list | dict):
        shared["scale"] = " ".join(map(str, scale))
    rows = [
        {"query_id": label.need("query_id"), "doc_id": label.need("doc_id")}
        | {"grade": label.text("grade"), **shared}
        for label in body.children("labels", "label")
    ]
    return from_records(body.file, list(enumerate(rows, 1)), unit="label", nested=True)


READERS: dict[str, Callable[[InputFile], InputTable]] = WHOLE | {
    "trec": trec.qrels,
    "csv": _csv,
    "json": _json,
    "quepid": _csv,
    "quepid-book": _json,
    "opensearch": _json,
    "elasticsearch": _json,
}


def read_labels(
    path: StrPath,
    *,
    scale: Sequence[int] | None = None,
    names: Mapping[str, int] | None = None,
    skip_off_scale: bool = False,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> LabelsFile:
    """`names` maps named grades to numbers. Without a `scale` it is the file's, or inferred."""
    return read_label_files(
        [path],
        scale=scale,
        names=names,
        skip_off_scale=skip_off_scale,
        format=format,
        columns=columns,
    )[0]


def read_label_files(
    paths: Iterable[StrPath],
    *,
    scale: Sequence[int] | None = None,
    names: Mapping[str, int] | None = None,
    skip_off_scale: bool = False,
    format: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> list[LabelsFile]:
    """`read_labels` for raters of one task, whose scale is inferred from all of them.

    One error names the off-scale lines of every file.
    """

    def read(path: StrPath) -> InputTable:
        file = InputFile(path, columns)
        return choose(format_of(file, format, "trec"), READERS, f"the labels in {path}")(file)

    return from_tables(map(read, paths), scale, names, skip_off_scale)


def from_tables(
    tables: Iterable[InputTable],
    scale: Sequence[int] | None = None,
    names: Mapping[str, int] | None = None,
    skip_off_scale: bool = False,
) -> list[LabelsFile]:
    drafts = [grading.drafts(table, names) for table in tables]
    if not drafts:
        return []
    inferred = iter(scales.infer([[draft.counts() for draft in part] for part in drafts]))
    given = tuple(sorted(set(scale or ())))
    files, errors = [], []
    for part in drafts:
        chosen = [
            given or draft.scale or guess for draft, guess in zip(part, inferred, strict=False)
        ]
        try:
            files.append(grading.settle(part, chosen, bool(given), skip_off_scale))
        except InvalidInputError as error:
            errors.append(str(error))
    if errors:
        raise InvalidInputError("\n".join(errors))
    return files
