"""What a store's hits are held against: its vectors, or else the user's exact search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from semrecall.core.arrays import Bools, Floats
from semrecall.core.data.ids import EMPTY
from semrecall.core.data.run import Ranking, Run
from semrecall.core.data.scores import ROUNDING, ScoreKind, convert, magnitude, scale_of
from semrecall.core.errors import InvalidInputError
from semrecall.formats import CandidatesFile
from semrecall.tuning.indexes.base import RankedArrays, Truth
from semrecall.tuning.stores.base import Queries, Store
from semrecall.tuning.truth.collection import Collection
from semrecall.tuning.truth.ids import rows_of
from semrecall.tuning.truth.neighbors import Neighbors
from semrecall.tuning.truth.rescoring import exact_scores

_SAME_SCORE = 1e-3
"""Two searches whose scores differ by more, relative to the largest, do not score alike."""


class Reference(ABC):
    truth: Truth

    def __init__(self, queries: Queries, known: Sequence[str]) -> None:
        self.queries, self._known = queries, known
        self._numbers: dict[str, int] = {}
        self._others: list[str] = []
        """The ids of hits that are not known, which are numbered on from those that are."""

    @abstractmethod
    def scored(self, hits: Sequence[Ranking], kind: ScoreKind | None) -> RankedArrays:
        """The hits of all queries, by number, with scores that compare with the truth's."""

    @abstractmethod
    def notes(self) -> list[str]: ...

    def neighbors(self, query: int) -> set[str]:
        return {self._doc_id(row) for row in self.truth.top.ids[query].tolist() if row != EMPTY}

    def _doc_id(self, number: int) -> str:
        size = len(self._known)
        return self._known[number] if number < size else self._others[number - size]

    def _numbered(self, hits: Sequence[Ranking], k: int) -> tuple[np.ndarray, Floats]:
        unseen = dict.fromkeys(i for found in hits for i in found.ids if i not in self._numbers)
        self._numbers |= rows_of(unseen, self._known) if unseen else {}
        for doc_id in (i for i in unseen if i not in self._numbers):
            self._numbers[doc_id] = len(self._known) + len(self._others)
            self._others.append(doc_id)
        rows, scores = np.full((len(hits), k), EMPTY), np.full((len(hits), k), np.nan)
        for query, found in enumerate(hits):
            rows[query, : len(found.ids)] = [self._numbers[i] for i in found.ids]
            scores[query, : len(found.ids)] = np.array(found.scores or np.nan, np.float64)
        return rows, scores


class VectorReference(Reference):
    """The truth is ours, and every hit is scored again from its vector."""

    def __init__(self, name: str, found: Neighbors) -> None:
        super().__init__(found.collection.queries, found.collection.doc_ids)
        self.truth, self._found = Truth.of(name, found, self._doc_id), found

    def scored(self, hits: Sequence[Ranking], kind: ScoreKind | None) -> RankedArrays:
        collection = self._found.collection
        rows, own = self._numbered(hits, self.truth.k)
        is_new = rows >= len(collection.corpus)
        exact = exact_scores(collection, np.where(is_new, EMPTY, rows))
        of_new = convert(own, kind, collection.score_kind) if kind else np.nan
        return RankedArrays(rows, np.where(is_new, of_new, exact))

    def check_exact(self, name: str, hits: Sequence[Ranking]) -> bool:
        """Stops unless these are the exact neighbors. False if some are newer than the vectors."""
        found, top, kind = self.scored(hits, None), self._found, self._found.collection.score_kind
        assert found.scores is not None
        sign, short = scale_of(kind).direction, (found.ids == EMPTY).any(axis=1)
        worst = np.where(short, -np.inf, np.fmin.reduce(sign * found.scores, axis=1))
        bar = worst + ROUNDING * magnitude(top.scores, kind)
        missed = (sign * top.scores > bar[:, None]) & ~_among(top.rows, found.ids)
        for query, rank in np.argwhere(missed)[:1].tolist():
            raise InvalidInputError(
                f"{name} is not exact: for {missed.any(axis=1).sum():,} of {len(hits):,} queries "
                f"it misses a nearer document, such as {self._doc_id(top.rows[query, rank])!r} for "
                f"query {self.truth.query_ids[query]!r}. If it searches quantised vectors, leave "
                f"out --exact. If it has a filter, give only the vectors that pass, or none; and "
                f"check --metric"
            )
        return not self._others

    def notes(self) -> list[str]:
        return [*self._found.notes, *_new_rows(len(self._others))]


class SearchReference(Reference):
    """The truth is the user's exact search. A hit that beats it shows that it is not exact."""

    def __init__(
        self,
        name: str,
        exact: Store,
        asked: Collection,
        hits: Sequence[Ranking],
        with_texts: Callable[[Run], CandidatesFile],
    ) -> None:
        super().__init__(asked.queries, asked.doc_ids)
        if not (k := max(len(found.ids) for found in hits)):
            raise InvalidInputError(f"{exact.name} returned no hits for any query")
        self._exact, self._checked, self._inserted = exact, False, set[str]()
        self._rows, self._scores = self._numbered(hits, k)
        unscored = np.isnan(self._scores[self._rows != EMPTY]).any()
        top = RankedArrays(self._rows, None if unscored else self._scores)

        def candidates() -> CandidatesFile:
            return with_texts(truth.by_id(top))

        truth = Truth(name, asked.query_ids, top, exact.score_kind, self._doc_id, candidates)
        self.truth = truth
        falling = np.nansum(-np.diff(self._scores, axis=1))
        self._sign = scale_of(exact.score_kind).direction if exact.score_kind else np.sign(falling)

    def scored(self, hits: Sequence[Ranking], kind: ScoreKind | None) -> RankedArrays:
        rows, scores = self._numbered(hits, self.truth.k)
        if self.truth.top.scores is None or np.isnan(scores[rows != EMPTY]).any():
            return RankedArrays(rows)
        self._check(rows, scores)
        return RankedArrays(rows, scores)

    def _check(self, rows: np.ndarray, scores: Floats) -> None:
        size = magnitude(self._scores, self.truth.score_kind).clip(1e-30)
        errors = []
        for query in range(len(rows)):
            _, ours, theirs = np.intersect1d(rows[query], self._rows[query], return_indices=True)
            errors.append(np.abs(scores[query, ours] - self._scores[query, theirs]) / size[query])
        error = np.fmax.reduce(np.concatenate(errors), initial=np.nan)
        # An estimate can flatter a hit, so it proves nothing.
        if not (error <= _SAME_SCORE and self._sign):
            return
        self._checked = True
        margins = (4 * error + ROUNDING) * size
        bars = self._bars(self._scores) + margins
        beating = (self._sign * scores > bars[:, None]) & ~_among(rows, self._rows)
        for query, rank in np.argwhere(beating).tolist():
            if (doc_id := self._doc_id(rows[query, rank])) in self._inserted:
                continue
            # It may have been inserted since, and then the exact search finds it now.
            now = self._exact.search(self.queries[[query]], self.truth.k, {}).hits
            bar = self._bars(self._numbered(now, self.truth.k)[1])[0] + margins[query]
            if doc_id not in now[0].ids and self._sign * scores[query, rank] > bar:
                raise InvalidInputError(
                    f"{self._exact.name} is not exact: for query {self.truth.query_ids[query]!r} "
                    f"it misses document {doc_id!r}, whose score of {scores[query, rank]:.6g} "
                    f"belongs in its top {self.truth.k}. Make it scan every vector, or give "
                    f"--corpus-vectors in place of --exact"
                )
            self._inserted.add(doc_id)

    def _bars(self, scores: Floats) -> Floats:
        """What a hit must beat to get into each list. Any gets into a short one."""
        bars: Floats = np.nan_to_num(self._sign * scores, nan=-np.inf).min(axis=1)
        return bars

    def notes(self) -> list[str]:
        unchecked = (
            f"{self._exact.name} is assumed to be exact. To have that checked, give the corpus's "
            "vectors, or let both functions return true scores."
        )
        return _new_rows(len(self._inserted)) if self._checked else [unchecked]


def _among(rows: np.ndarray, others: np.ndarray) -> Bools:
    return np.array([np.isin(own, theirs) for own, theirs in zip(rows, others, strict=True)])


def _new_rows(rows: int) -> list[str]:
    note = (
        f"The store has rows that the truth does not cover: {rows:,} of the rows that it returned "
        "are new, and count against recall. They were inserted since, or your copy lacks them."
    )
    return [note] if rows else []
