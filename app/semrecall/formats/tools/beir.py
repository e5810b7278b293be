"""BEIR's folders, and JSON keyed by query id: its `{query: {document: number}}`, and our lists."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from semrecall.core.data.ids import to_ids
from semrecall.core.data.values import blaming, is_rating
from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.files import InputFile, StrPath
from semrecall.formats.io.table import InputTable
from semrecall.formats.json import Record, nested_table

_SUFFIXES = [s + z for s in (".jsonl", ".tsv", ".csv") for z in ("", ".gz")] + [".parquet"]


@dataclass(frozen=True)
class BeirFolder:
    corpus: Path
    queries: Path
    splits: dict[str, Path]
    """The files in qrels/, by split."""

    def qrels(self, split: str | None = None) -> Path:
        """By default the only split, or else `test`."""
        split = split or (next(iter(self.splits)) if len(self.splits) == 1 else "test")
        if split not in self.splits:
            raise InvalidInputError(
                f"{self.corpus.parent}: it has no qrels/{split}.tsv; its splits are: "
                f"{', '.join(self.splits) or 'none'}"
            )
        return self.splits[split]


def text_file(folder: Path, stem: str) -> Path | None:
    return next((file for s in _SUFFIXES if (file := folder / f"{stem}{s}").is_file()), None)


def beir_folder(path: StrPath) -> BeirFolder:
    """Find the paths of a BEIR folder's `corpus`, `queries` and `qrels(split)`."""
    folder = Path(path)
    if not folder.is_dir():
        raise InvalidInputError(f"{folder}: there is no such folder")

    def find(stem: str) -> Path:
        if file := text_file(folder, stem):
            return file
        raise InvalidInputError(f"{folder}: it has no {stem}.jsonl, so it is not a BEIR folder")

    splits = {
        file.name.removesuffix(suffix): file
        for suffix in reversed(_SUFFIXES)
        for file in sorted(folder.glob(f"qrels/*{suffix}"))
    }
    return BeirFolder(find("corpus"), find("queries"), splits)


def rankings(records: Iterable[Record]) -> Iterator[tuple[Record, str, object]]:
    """Each query's id and hits, under `run` if it is the body of a request."""
    for record in records:
        run = record.value.get("run")
        is_request = isinstance(run, dict) and all(isinstance(h, list | dict) for h in run.values())
        for query_id, hits in (record.value["run"] if is_request else record.value).items():
            if not isinstance(hits, list | dict):
                raise record.error(
                    f"`{query_id}` must hold a query's hits, as a list or as an object of scores. "
                    f"A record for one hit has the keys query_id and doc_id"
                )
            yield record, query_id, hits


def labels(file: InputFile, records: Iterable[Record]) -> InputTable:
    """Each query's `{document: grade}`, or a list of its relevant documents."""
    queries = [(record, query_id) for record in records for query_id in record.value]
    graded = [(q, _grades(record, q)) for record, q in queries]
    rows = ((q, doc_id, grade) for q, grades in graded for doc_id, grade in grades)
    rated = all(is_rating(g) for _, grades in graded for _, g in grades if type(g) is float)
    listed = all(isinstance(record.value[q], list) for record, q in queries)
    names = ["query_id", "doc_id", "rating" if rated else "grade"]
    return nested_table(file, names, rows, "label", only_relevant=listed)


def _grades(record: Record, query_id: str) -> Iterable[tuple[str, object]]:
    if isinstance(listed := record.value[query_id], list):
        with blaming(f"{record.file.path}: query {query_id!r}"):
            return dict.fromkeys(to_ids(listed), 1).items()
    grades = record.child(listed, f"query {query_id!r}")
    if not {list, dict}.isdisjoint(map(type, grades.value.values())):
        for doc_id in grades.value:
            grades.text(doc_id)
    return grades.value.items()
