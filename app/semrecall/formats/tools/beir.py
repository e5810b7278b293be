"""BEIR's folders, and JSON keyed by query id: its `{query: {document: number}}`, and our lists."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from semrecall.core.errors import InvalidInputError
from semrecall.formats.io.files import InputFile, StrPath
from semrecall.formats.io.table import Stated, Table
from semrecall.formats.json import Record, nested_table

_Row = tuple[str, object, object, object]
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


def rankings(file: InputFile, records: Iterable[Record]) -> Table:
    query_ids: dict[str, None] = {}
    rows: list[_Row] = []
    kind, listed = None, set()
    for record in records:
        if _is_request(record.value):
            kind, record = record.value.get("score_kind"), record.child(record.value["run"], "run")
        for query_id, hits in record.value.items():
            if query_id in query_ids:
                raise record.error(f"query {query_id!r} appears twice")
            query_ids[query_id] = None
            if _is_columns(hits):
                hits = _zipped(record.child(hits, f"query {query_id!r}"))
            if isinstance(hits, dict):
                rows += ((query_id, d, s, None) for d, s in _numbers(record, query_id))
            else:
                rows += _hits(record, query_id, hits)
            listed |= {isinstance(hits, list)} if hits else set()
    if len(listed) > 1:
        raise file.error("some queries have a list of hits and others an object; use one form")
    stated = Stated(kind, list(query_ids), scores_optional=True in listed)
    return nested_table(file, ["query_id", "doc_id", "score", "rank"], rows, "hit", stated)


def labels(file: InputFile, records: Iterable[Record]) -> Table:
    rows = (
        (query_id, doc_id, grade)
        for record in records
        for query_id in record.value
        for doc_id, grade in _numbers(record, query_id)
    )
    return nested_table(file, ["query_id", "doc_id", "grade"], rows, "label", Stated())


def _is_request(value: dict[str, Any]) -> bool:
    run = value.get("run")
    return isinstance(run, dict) and all(
        isinstance(hits, list) or _is_columns(hits) for hits in run.values()
    )


def _is_columns(hits: object) -> bool:
    return isinstance(hits, dict) and isinstance(hits.get("ids"), list)


def _zipped(hits: Record) -> list[Any]:
    ids = hits.items("ids")
    if hits.value.get("scores") is None:
        return ids
    if len(scores := hits.items("scores")) != len(ids):
        raise hits.error(f"it has {len(ids)} ids but {len(scores)} scores")
    return list(map(list, zip(ids, scores, strict=True)))


def _numbers(record: Record, query_id: str) -> Iterable[tuple[str, object]]:
    numbers = record.child(record.value[query_id], f"query {query_id!r}")
    if not {list, dict}.isdisjoint(map(type, numbers.value.values())):
        for doc_id in numbers.value:
            numbers.text(doc_id)
    return numbers.value.items()


def _hits(record: Record, query_id: str, hits: object) -> Iterator[_Row]:
    if not isinstance(hits, list):
        raise record.error(
            f"`{query_id}` must hold a query's hits, as a list or as an object of scores. A record "
            f"for one hit has the keys query_id and doc_id"
        )
    for rank, hit in enumerate(hits, 1):
        if isinstance(hit, list) and len(hit) == 2:
            hit = {"id": hit[0], "score": hit[1]}
        fields = hit if isinstance(hit, dict) else {"id": hit}
        item = record.child(fields, f"query {query_id!r}, hit {rank}")
        yield (
            query_id,
            item.need("id", "doc_id", "docid", "_id"),
            item.text("score", "_score"),
            rank,
        )
