"""A ranker's results for a set of queries. The truth is the run of an exact search."""

from collections.abc import Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, permutations
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Bools, Floats, Ints
from semrecall.core.data.ids import (
    EMPTY,
    EMPTY_ID,
    IdColumn,
    are_empty,
    are_integers,
    array_to_column,
    as_texts,
)
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.scores import PADDING_SCORE, ScoreKind, convert, scale_of
from semrecall.core.errors import InvalidInputError

_QUERIES_PROBED, _HITS_PROBED = 50, 20


@dataclass(frozen=True)
class Ranking:
    """One query's documents, best first."""

    ids: Sequence[str]
    scores: Sequence[float | None] | None = None
    """One for each id, with None for a document that came without."""


@dataclass(frozen=True, eq=False)
class Run:
    """All queries' lists end to end, each best first. Empty slots and repeats are kept."""

    name: str
    """For errors: a path, or the argument's name."""
    query_ids: list[str]
    offsets: Ints
    """Query i owns the rows from offsets[i] up to offsets[i + 1]."""
    doc_ids: IdColumn
    scores: Floats | None = None
    """NaN where a row has none."""
    score_kind: ScoreKind | None = None
    numbered: bool = False
    """The ids are row numbers from an array; see `with_ids`."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told about the reading."""
    has_distances: bool = False
    """The scores came under that name. It counts only while their kind is not stated."""

    @classmethod
    def from_arrays(
        cls,
        name: str,
        ids: NDArray[Any],
        scores: NDArray[Any] | None = None,
        score_kind: ScoreKind | None = None,
    ) -> Self:
        """From queries × ranks, such as FAISS's `I` and `D`. The queries are "0", "1", ..."""
        if ids.dtype.kind not in "iuUSTO" and ids.size:
            raise InvalidInputError(
                f"ids must be integers or strings, not {ids.dtype}. FAISS returns the scores "
                f"first and the ids second"
            )
        if ids.ndim != 2:
            raise InvalidInputError(f"the ids must be queries × ranks, but have shape {ids.shape}")
        if scores is not None and (scores.shape != ids.shape or scores.dtype.kind not in "fiu"):
            raise InvalidInputError(
                f"the ids have shape {ids.shape}, but the scores are {scores.dtype} of shape "
                f"{scores.shape}"
            )
        queries, depth = ids.shape
        query_ids, offsets = list(map(str, range(queries))), np.arange(queries + 1) * depth
        run = cls(name, query_ids, offsets, array_to_column(ids), None, score_kind, numbered=True)
        if scores is None:
            return run
        values = scores.astype(np.float64, order="C").ravel()
        values[np.isnan(values)] = np.inf
        return run.with_scores(values)

    @property
    def direction(self) -> int:
        """1 if a larger score is better, and -1 if a smaller one is."""
        if self.score_kind:
            return scale_of(self.score_kind).direction
        return -1 if self.has_distances else 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @cached_property
    def pairs(self) -> Pairs:
        queries = np.arange(len(self.query_ids)).repeat(self.lengths)
        return Pairs(self.query_ids, queries, self.doc_ids)

    @cached_property
    def empty(self) -> Bools:
        return are_empty(self.doc_ids)

    def ranks(self) -> Ints:
        """Each row's position in its list, from 0."""
        ranks = np.arange(len(self.doc_ids))
        ranks -= self.offsets[:-1].repeat(self.lengths)
        return ranks

    def ranking(self, position: int) -> Ranking:
        start, end = self.offsets[position : position + 2].tolist()
        ids = as_texts(self.doc_ids[start:end])
        if self.scores is None:
            return Ranking(ids)
        scores = self.scores[start:end]
        if (absent := np.isnan(scores)).any():
            return Ranking(ids, np.where(absent, np.array(None), scores).tolist())
        return Ranking(ids, scores.tolist())

    def rankings(self) -> dict[str, Ranking]:
        return {query_id: self.ranking(at) for at, query_id in enumerate(self.query_ids)}

    def where(self, keep: Bools) -> Self:
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        return replace(self.take(rows), offsets=rows.searchsorted(self.offsets))

    def take(self, rows: Ints) -> Self:
        """With these rows in place of its own, and its offsets as they are."""
        if len(rows) == len(self.doc_ids) and (rows[1:] > rows[:-1]).all():
            return self
        scores = None if self.scores is None else self.scores[rows]
        return replace(self, doc_ids=self.doc_ids[rows], scores=scores)

    def top(self, depth: int | None) -> Self:
        """The first `depth` slots of each list, less the empty ones and the repeats."""
        keep = ~self.empty if depth is None else ~self.empty & (self.ranks() < depth)
        keep[self.pairs.repeats()] = False
        return self.where(keep)

    def with_scores(self, scores: Floats) -> Self:
        """Checked, and without those of empty slots, which may be anything. It keeps the array."""
        if not (scores < PADDING_SCORE).all() or not (scores > -PADDING_SCORE).all():
            for row in np.flatnonzero((np.abs(scores) >= PADDING_SCORE) & ~self.empty)[:1]:
                raise InvalidInputError(
                    f"query {self.pairs.at(row)[0]!r}: the score at rank {self.ranks()[row] + 1} "
                    f"is not a finite number below {PADDING_SCORE:g}. If that slot is empty, give "
                    f"it the id {EMPTY}"
                )
        scores[self.empty] = np.nan
        return replace(self, scores=None if np.isnan(scores).all() else scores)

    def assuming(self, kind: ScoreKind | None) -> Self:
        """With this kind of scores, unless it states its own."""
        return self if self.score_kind or not kind else replace(self, score_kind=kind)

    def converted(self, kind: ScoreKind | None) -> Self:
        """With its scores turned into this kind. If it states none, they are taken to be so."""
        if not (kind and self.score_kind) or self.scores is None or kind == self.score_kind:
            return self.assuming(kind)
        return replace(self, scores=convert(self.scores, self.score_kind, kind), score_kind=kind)

    def with_ids(self, query_ids: Sequence[str], doc_ids: Sequence[str] | None = None) -> Self:
        """Turn an array's row numbers into ids, given in the order of the vectors.

        Hits that are texts are ids already.
        """
        if not self.numbered:
            raise InvalidInputError(f"{self.name}: it has ids of its own, not row numbers")
        if len(query_ids) != len(self.query_ids):
            raise InvalidInputError(
                f"{self.name}: it has {len(self.query_ids)} rows but there are {len(query_ids)} "
                f"query ids"
            )
        named = rows = self.doc_ids
        if doc_ids is not None and are_integers(rows):
            for row in rows[(rows < EMPTY) | (rows >= len(doc_ids))][:1]:
                raise InvalidInputError(
                    f"{self.name}: it names row {row} of a corpus of {len(doc_ids)} documents"
                )
            ids = (EMPTY_ID if row == EMPTY else doc_ids[row] for row in rows.tolist())
            named = np.fromiter(ids, object, len(rows))
        return replace(self, query_ids=list(query_ids), doc_ids=named, numbered=False)


class ByQuery(Protocol):
    """A run or labels."""

    @property
    def name(self) -> str: ...
    @property
    def query_ids(self) -> list[str]: ...
    @property
    def numbered(self) -> bool: ...


def check_rows(one: ByQuery, other: ByQuery) -> None:
    for rows, named in permutations((one, other)):
        check_rows_cover(rows, named.name, named.query_ids)


def check_rows_cover(
    rows: ByQuery, owner: str, query_ids: Collection[str], *, exactly: bool = False
) -> None:
    """Rows 0, 1, 2 would otherwise be scored as queries 1, 2, 3, or a slice as the first queries.

    A row may lack its query on the other side, unless they must match `exactly`.
    """
    if not rows.numbered or rows.query_ids == query_ids:
        return
    ours, theirs = set(rows.query_ids), set(query_ids)
    if theirs - ours:
        cause = f"also has the query {min(theirs - ours)!r}"
    elif exactly and ours - theirs:
        cause = f"has no query {min(ours - theirs)!r}"
    else:
        return
    advice = "Name the rows with `query_ids`"
    if isinstance(rows, Run) and are_integers(rows.doc_ids):
        advice += ". If its hits are row numbers of the corpus, name those too, with `doc_ids`"
    raise InvalidInputError(
        f"{rows.name}: its {len(ours):,} rows count as the queries '0', '1', ..., but {owner} "
        f"{cause}, of {len(theirs):,} in all. {advice}"
    )


def check_not_shifted(
    name: str, owner: str, lists: Iterable[tuple[Iterable[str], Container[str]]]
) -> None:
    """Row numbers count from 0 and many collections' ids from 1, so one passes for the other.

    `lists` has each query's hits, and the documents that they should be among.
    """
    found: dict[int, list[str]] = {0: [], 1: [], -1: []}
    for hits, wanted in islice(lists, _QUERIES_PROBED):
        numbers = [
            int(hit) for hit in islice(hits, _HITS_PROBED) if hit.isdecimal() and len(hit) < 20
        ]
        for shift, shared in found.items():
            shared += [doc_id for n in numbers if (doc_id := str(n + shift)) in wanted]
    for shift, shared in found.items():
        # Far more than chance gives, even where documents with neighboring ids are alike.
        if len(shared) > 2 * len(found[0]) + 20 and len(set(shared)) >= 10:
            raise InvalidInputError(
                f"{name}: its document ids are off by one. In a sample, {len(found[0])} "
                f"hits are in {owner}, but {len(shared)} would be with {shift:+} on each id. If "
                f"either has row numbers of the corpus, turn them into the ids on those rows"
            )
