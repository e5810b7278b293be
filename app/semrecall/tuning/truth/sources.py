"""Finds and reads the texts and the vectors of a corpus and of its queries."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from semrecall import formats
from semrecall.client.display import Display
from semrecall.core.data.columns import for_corpus, for_queries
from semrecall.core.errors import InvalidInputError
from semrecall.formats import Candidate, Query, hdf5
from semrecall.formats.io.files import InputFile, StrPath, suffix_of
from semrecall.formats.tools import beir
from semrecall.formats.vectors import (
    HDF5_SUFFIXES,
    SUFFIXES,
    Vectors,
    parquet_contents,
    read_vector_ids,
    read_vectors,
)
from semrecall.tuning.embedders.embedder import Embedder
from semrecall.tuning.embedders.models import Kind
from semrecall.tuning.truth.embedding import embed_records
from semrecall.tuning.truth.ids import RowNumbers, check_ids, in_order

Role = Literal["corpus", "queries"]
Texts = Path | Mapping[str, str]
"""In a file, or by id."""

_OPTIONS = {"corpus": "--corpus-vectors", "queries": "--query-vectors"}
_FILE_NAMES = {"corpus": "corpus|base", "queries": "queries|query"}
_HDF5_ARRAYS = {"corpus": "train", "queries": "test"}
_HDF5_METRICS = {
    "euclidean": "l2",
    "angular": "cosine",
    "cosine": "cosine",
    "normalized": "ip",
    "ip": "ip",
}


@dataclass(frozen=True, eq=False)
class Side:
    """The corpus, or the queries."""

    role: Role
    texts: Texts | None
    vectors: StrPath | Vectors | None
    embedder: Embedder | None
    columns: Mapping[str, str] | None = None
    ids: Sequence[str] | None = None
    """Of the vectors' rows. By default those of the texts, or else their row numbers."""
    only: Container[str] | None = None
    """The queries to embed, if not all."""

    @property
    def is_absent(self) -> bool:
        return self.texts is None and self.vectors is None

    def read(self, display: Display) -> tuple[Sequence[str], Vectors]:
        """The ids and the vectors, which are made from the texts if there are none."""
        if self.is_absent:
            if self.role == "corpus":
                raise self.no_vectors()
            return [], np.empty((0, 0), np.float32)
        ids = self.ids if self.texts is None else [record.id or "" for record in self.records()]
        named = self.texts if isinstance(self.texts, Path) else f"the {self.role}"
        check_ids(ids or (), named)
        if self.vectors is None:
            kind: Kind = "passage" if self.role == "corpus" else "query"
            return ids or (), embed_records(self.embedder, kind, self.records, display)
        if isinstance(self.vectors, np.ndarray):
            rows, holder, own_ids = self.vectors, "the array", None
        else:
            rows, holder = read_vectors(self.vectors), str(self.vectors)
            role = "doc_id" if self.role == "corpus" else "query_id"
            own_ids = read_vector_ids(self.vectors, role, self.columns or {})
            check_ids(own_ids or (), holder)
        own_ids = own_ids or list(self.ids or ())
        if ids is not None and len(ids) != len(rows):
            what = "texts" if self.texts else "ids"
            raise InvalidInputError(
                f"{named} has {len(ids):,} {what}, but {holder} has {len(rows):,} vectors"
            )
        if ids and own_ids and list(ids) != own_ids:
            rows = in_order(rows, own_ids, ids, holder)
        return ids or own_ids or RowNumbers(len(rows)), rows

    def read_for_store(self, display: Display) -> tuple[Sequence[str], Vectors]:
        """No default model will do: only the one that filled a store means anything in it."""
        if self.texts is not None and self.vectors is None and self.embedder is None:
            raise self.no_vectors()
        return self.read(display)

    def no_vectors(self) -> InvalidInputError:
        embedder = ", or name their model with --embedder" if self.texts else ""
        return InvalidInputError(
            f"there are no vectors of the {self.role}; give a folder that has {self.role}.npy, or "
            f"a file as {_OPTIONS[self.role]}{embedder}"
        )

    def records(self) -> Iterable[Candidate | Query]:
        if self.role == "queries":
            found = self.queries().items()
            return (query for key, query in found if self.only is None or key in self.only)
        if isinstance(self.texts, Mapping):
            return (Candidate(doc_id, text) for doc_id, text in self.texts.items())
        return formats.iter_corpus(str(self.texts), columns=for_corpus(self.columns or {}))

    def queries(self) -> dict[str, Query]:
        if isinstance(self.texts, Mapping):
            return {query_id: Query(query_id, text) for query_id, text in self.texts.items()}
        return formats.read_queries(str(self.texts), columns=for_queries(self.columns or {}))


class Source:
    """A folder, an HDF5 file of ann-benchmarks, or nothing."""

    def __init__(
        self, path: StrPath | None, embedder: Embedder | None, columns: Mapping[str, str] | None
    ) -> None:
        self._embedder, self._columns = embedder, columns
        self._folder = Path(path) if path is not None and Path(path).is_dir() else None
        self._file = InputFile(path) if path is not None and not self._folder else None
        if self._file and suffix_of(self._file.path) not in HDF5_SUFFIXES:
            raise self._file.error(
                "it is neither a folder nor an HDF5 file; name single files of vectors with "
                "--corpus-vectors and --query-vectors"
            )

    def side(
        self, role: Role, texts: StrPath | Texts | None, vectors: StrPath | Vectors | None
    ) -> Side:
        """What is given takes the place of its own files."""
        if self._file and vectors is None:
            vectors = f"{self._file.path}::{_HDF5_ARRAYS[role]}"
        if self._folder:
            texts = texts or _text_file(self._folder, role)
            if vectors is None and not (self._embedder and texts):
                vectors = _vector_file(self._folder, role)
        if self._embedder and vectors is not None:
            raise InvalidInputError(f"--embedder needs the {role} as texts, and without vectors")
        if not (texts is None or isinstance(texts, Mapping)):
            texts = Path(texts)
        return Side(role, texts, vectors, self._embedder, self._columns)

    def stated_metric(self) -> str | None:
        if self._file is None:
            return None
        with hdf5.opened(self._file) as root:
            distance = hdf5.distance_of(root)
        if distance and distance not in _HDF5_METRICS:
            raise self._file.error(f"its distance is {distance}, but must be ip, cosine or l2")
        return _HDF5_METRICS.get(distance or "")


def _text_file(folder: Path, role: Role) -> Path | None:
    file = beir.text_file(folder, role)
    if file and file.suffix == ".parquet":
        vectors, texts = parquet_contents(file)
        return None if vectors and not texts else file
    return file


def _has_vectors(file: Path, role: Role) -> bool:
    """Parquet often has only texts. If the queries do, the corpus's texts are embedded too."""
    if file.suffix != ".parquet":
        return suffix_of(file) in SUFFIXES
    if role == "corpus" and _text_file(file.parent, "queries"):
        return bool(_vector_file(file.parent, "queries") and parquet_contents(file)[0])
    return bool(parquet_contents(file)[0])


def _vector_file(folder: Path, role: Role) -> Path | None:
    """Such as corpus.npy, sift_base.fvecs or query.public.10K.fbin."""
    named = re.compile(rf"(?<![a-z])({_FILE_NAMES[role]})(?![a-z])", re.IGNORECASE)
    files = sorted(f for f in folder.iterdir() if named.search(f.name) and _has_vectors(f, role))
    files = [file for file in files if file.suffix != ".parquet"] or files
    files = [file for file in files if file.stem == role] or files
    if len(files) > 1:
        raise InvalidInputError(
            f"{folder}: {' and '.join(file.name for file in files)} could each be the {role}; "
            f"choose with {_OPTIONS[role]}"
        )
    return files[0] if files else None
