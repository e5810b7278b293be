"""A query with its ranked candidates: as they come in, and as a dataset holds them."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from operator import attrgetter
from typing import Any, Self

from semrecall.core.data.text import EMPTY_HASH, FieldValue

Fields = dict[str, FieldValue]
PAIR_KEY = f"S{2 * len(EMPTY_HASH)}"
"""NumPy's type for a query's hash followed by a passage's."""
COLUMNS = {"ids": "id", "texts": "text", "scores": "score"}
"""The name of each column in JSON, and that of its values in a record."""
_KEYS = set(COLUMNS.values())


# Not frozen, which would make each of a million four times as slow to create.
@dataclass(slots=True)
class Candidate:
    """A document of a corpus is one without a score."""

    id: str | None = None
    text: str | None = None
    score: float | None = None
    fields: Fields | None = None

    def as_json(self) -> dict[str, Any]:
        given = {"id": self.id, "text": self.text, "score": self.score}
        if self.fields is None and None not in given.values():
            return given
        return _given(**given, fields=self.fields)


@dataclass(frozen=True, slots=True, eq=False)
class Columns(Sequence[Candidate]):
    """A query's candidates as aligned lists, which is several times as fast as an object each."""

    ids: list[Any]
    texts: list[Any]
    scores: list[Any]
    fields: list[Fields | None]

    @classmethod
    def of(cls, candidates: Sequence[Candidate]) -> "Columns":
        if isinstance(candidates, Columns):
            return candidates
        return cls(*(list(map(attrgetter(name), candidates)) for name in Candidate.__slots__))

    @property
    def have_fields(self) -> bool:
        return self.fields.count(None) < len(self)

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Candidate]:
        return map(Candidate, self.ids, self.texts, self.scores, self.fields)

    def __getitem__(self, at: int | slice) -> Any:
        kind: Any = Columns if isinstance(at, slice) else Candidate
        return kind(self.ids[at], self.texts[at], self.scores[at], self.fields[at])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def as_json(self) -> dict[str, list[Any]] | list[dict[str, Any]]:
        """As POST /v1/batches takes them: in columns, unless they have fields."""
        columns = zip(COLUMNS, (self.ids, self.texts, self.scores), strict=True)
        given = {name: them for name, them in columns if any(it is not None for it in them)}
        return given if given and not self.have_fields else self.as_records()

    def as_records(self) -> list[dict[str, Any]]:
        if self.have_fields or not (all(self.ids) and all(self.texts) and all(self.scores)):
            return [it.as_json() for it in self]
        rows = zip(self.ids, self.texts, self.scores, strict=True)
        return [{"id": doc_id, "text": text, "score": score} for doc_id, text, score in rows]


def to_columns(candidates: object) -> Columns | None:
    """From JSON in columns, or from records with no further keys. It checks no value."""
    if type(candidates) is list:
        if set(map(type, candidates)) != {dict} or not set().union(*candidates) <= _KEYS:
            return None
        candidates = {name: [it.get(key) for it in candidates] for name, key in COLUMNS.items()}
    if type(candidates) is not dict or not candidates.keys() <= COLUMNS.keys():
        return None
    sizes = {len(values) if type(values) is list else -1 for values in candidates.values()}
    if len(sizes) != 1 or -1 in sizes:
        return None
    absent: list[Any] = [None] * sizes.pop()
    ids, texts, scores = (candidates.get(name, absent) for name in COLUMNS)
    return Columns(ids, texts, scores, absent)


@dataclass(frozen=True)
class Query:
    id: str | None = None
    text: str | None = None
    _: KW_ONLY
    context: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    candidates: Sequence[Candidate] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        """One of the `queries` of POST /v1/batches."""
        given = _given(id=self.id, text=self.text, context=self.context, tags=self.tags or None)
        return given | {"candidates": [candidate.as_json() for candidate in self.candidates]}


@dataclass(frozen=True)
class CandidatesFile:
    """Queries with their candidates, read from a file or joined from runs and texts."""

    queries: Sequence[Query]
    settings: dict[str, Any] = field(default_factory=dict)
    """What a batch's JSON holds beside its queries, such as `rubric`."""
    notes: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        """The body of POST /v1/batches."""
        return self.settings | {"queries": [query.as_json() for query in self.queries]}


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True, slots=True)
class CandidateList:
    """The lists are aligned and in rank order. A hash is None where no text was given."""

    query_id: str
    query_hash: bytes | None
    tags: dict[str, str]
    doc_ids: Sequence[str]
    passage_hashes: Sequence[bytes | None]
    scores: Sequence[float] | None
    text: str | None = None
    context: str | None = None
    fields: list[Fields | None] | None = None

    def digest(self) -> bytes:
        """Equal for equal content, so that posting a list again makes no new revision."""
        hashes = b"".join(h or b"-" for h in (self.query_hash, *self.passage_hashes))
        rest = [self.tags, self.doc_ids[:], self.scores and self.scores[:], self.fields]
        return hashlib.sha256(json.dumps(rest, sort_keys=True).encode() + hashes).digest()[:16]

    def pooled_with(self, newer: Self) -> Self:
        """The union of both, in order of first appearance. The newer text of a document wins."""
        merged: dict[str, tuple[bytes | None, Fields | None]] = {}
        for ranked in (self, newer):
            for rank, doc_id in enumerate(ranked.doc_ids):
                passage_hash = ranked.passage_hashes[rank]
                if passage_hash is not None or doc_id not in merged:
                    merged[doc_id] = (passage_hash, ranked.fields[rank] if ranked.fields else None)
        all_fields = [fields for _, fields in merged.values()]
        return replace(
            newer if newer.query_hash else self,
            tags=self.tags | newer.tags,
            doc_ids=list(merged),
            passage_hashes=[passage_hash for passage_hash, _ in merged.values()],
            scores=None,
            fields=all_fields if any(all_fields) else None,
        )
