"""BEIR's folders, and JSON keyed by query id: its `{query: {document: number}}`, and our lists."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from semrecall.core.data.ids import to_ids
from semrecall.core.data.scores import ScoreKind
from semrecall.core.data.values import blaming
from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.files import InputFile, StrPath
from semrecall.formats.io.table import InputTable, Stated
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


def splits_of(folder: Path) -> dict[str, Path]:
    return {
        file.name.removesuffix(suffix): file
        for suffix in reversed(_SUFFIXES)
        for file in sorted(folder.glob(f"qrels/*{suffix}"))
    }


def beir_folder(path: StrPath) -> BeirFolder:
    folder = Path(path)
    if not folder.is_dir():
        raise InvalidInputError(f"{folder}: there is no such folder")

    def find(stem: str) -> Path:
        if file := text_file(folder, stem):
            return file
        raise InvalidInputError(f"{folder}: it has no {stem}.jsonl, so it is not a BEIR folder")

    return BeirFolder(find("corpus"), find("queries"), splits_of(folder))


class Hits(NamedTuple):
    """Each query's hits as JSON holds them, and the kind of scores that the file states."""

    by_query: dict[str, Any]
    score_kind: ScoreKind | None


def rankings(records: Iterable[Record]) -> Hits:
    found: dict[str, Any] = {}
    kind = None
    for record in records:
        lists = record.value
        if _is_request(lists):
            kind, lists = lists.get("score_kind"), lists["run"]
        for query_id, hits in lists.items():
            if query_id in found:
                raise record.error(f"query {query_id!r} appears twice")
            if not isinstance(hits, list | dict):
                raise record.error(
                    f"`{query_id}` must hold a query's hits, as a list or as an object of scores. "
                    f"A record for one hit has the keys query_id and doc_id"
                )
            found[query_id] = hits
    return Hits(found, kind)


def labels(file: InputFile, records: Iterable[Record]) -> InputTable:
    """Each query's `{document: grade}`, or a list of its relevant documents."""
    queries = [(record, query_id) for record in records for query_id in record.value]
    rows = ((q, doc_id, grade) for record, q in queries for doc_id, grade in _grades(record, q))
    stated = Stated(only_relevant=all(isinstance(r.value[q], list) for r, q in queries))
    return nested_table(file, ["query_id", "doc_id", "grade"], rows, "label", stated)


def _is_request(value: dict[str, Any]) -> bool:
    run = value.get("run")
    return isinstance(run, dict) and all(isinstance(hits, list | dict) for hits in run.values())


def _grades(record: Record, query_id: str) -> Iterable[tuple[str, object]]:
    if isinstance(listed := record.value[query_id], list):
        with blaming(f"{record.file.path}: query {query_id!r}"):
            return dict.fromkeys(to_ids(listed), 1).items()
    grades = record.child(listed, f"query {query_id!r}")
    if not {list, dict}.isdisjoint(map(type, grades.value.values())):
        for doc_id in grades.value:
            grades.text(doc_id)
    return grades.value.items()
