"""A query with its ranked candidates: as they come in, and as a dataset holds them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from semrecall.core.data.text import EMPTY_HASH, FieldValue

Fields = dict[str, FieldValue]
PAIR_KEY = f"S{2 * len(EMPTY_HASH)}"
"""NumPy's type for a query's hash followed by a passage's."""
_NO_TEXT = bytes(len(EMPTY_HASH))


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
    doc_ids: list[str]
    passage_hashes: list[bytes | None]
    scores: list[float] | None
    text: str | None = None
    context: str | None = None
    fields: list[Fields | None] | None = None

    def digest(self) -> bytes:
        """Equal for equal content, so that posting a list again makes no new revision."""
        hashes = b"".join(h or b"-" for h in (self.query_hash, *self.passage_hashes))
        rest = [self.tags, self.doc_ids, self.scores, self.fields]
        return hashlib.sha256(json.dumps(rest, sort_keys=True).encode() + hashes).digest()[:16]

    def pair_keys(self) -> bytes:
        """A PAIR_KEY for each candidate."""
        passages = [key or _NO_TEXT for key in self.passage_hashes]
        return (self.query_hash or _NO_TEXT).join([b"", *passages])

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
