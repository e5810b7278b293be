"""One rater's labels, and TREC's rule for what they make relevant."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from semrecall.core.arrays import Bools
from semrecall.core.data import scales
from semrecall.core.data.ids import are_empty, as_texts, to_column
from semrecall.core.data.pairs import ABSENT, Pairs
from semrecall.core.data.rubric import MAX_GRADE
from semrecall.core.data.run import Run, check_rows
from semrecall.core.data.values import (
    blaming,
    each_query,
    end_to_end,
    is_rating,
    to_grades,
    to_list,
)
from semrecall.core.data.votes import Verdicts
from semrecall.core.errors import InvalidInputError

if TYPE_CHECKING:
    import polars as pl

Kind = Literal["human", "model"]
PANEL = "panel"
"""The name of the source that holds the consensus."""
_USUAL_GRADES = frozenset(map(str, range(11)))


@dataclass(frozen=True, eq=False)
class Qrels:
    """One rater's labels, or the panel's, with one label a pair."""

    name: str
    pairs: Pairs
    grades: NDArray[Any]
    """Integers, unless they are ratings of which some are fractions."""
    scale: tuple[int, ...]
    scale_stated: bool = False
    """False if the scale is merely the span of the grades seen."""
    relevant_from: int | None = None
    undecided: int = 0
    """How many further pairs came without a grade."""
    kinds: pl.Series | None = None
    """Whether a person or a model gave each label, where that is known."""
    numbered: bool = False
    """The query ids are only the positions in a list."""
    only_relevant: bool = False
    """They came as bare ids, which say that all other documents are not relevant."""

    @classmethod
    def from_mapping(cls, name: str, labels: Mapping[str, Any]) -> Self:
        """From each query's `{doc: grade}`, or its relevant ids. See also `on_scales`."""
        with blaming(name):
            graded = each_query(labels, _graded)
            doc_ids = end_to_end(graded, to_column, "label")
            grades = end_to_end(
                {q: found.values() for q, found in graded.items()}, _to_array, "label"
            )
        sizes = np.array(list(map(len, graded.values())), dtype=np.int64)
        pairs = Pairs(list(graded), np.arange(len(graded)).repeat(sizes), doc_ids)
        # Only ids of several types can be one id twice.
        if any(len(set(map(type, found))) > 1 for found in graded.values()):
            for row in pairs.repeats()[:1].tolist():
                raise InvalidInputError(
                    "{}: query {!r}: document {!r} is listed twice, once as a number and once as "
                    "text".format(name, *pairs.at(row))
                )
        if undecided := int((is_blank := np.isnan(grades)).sum()):
            pairs, grades = pairs.take(np.flatnonzero(~is_blank)), grades[~is_blank]
        if ((whole := grades.astype(np.int64)) == grades).all():
            grades = whole
        bare = not any(isinstance(found, Mapping) for found in labels.values())
        return cls(
            name, pairs, grades, scales.span(grades), undecided=undecided, only_relevant=bare
        )

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def query_ids(self) -> list[str]:
        return self.pairs.query_ids

    @property
    def kind(self) -> Kind | None:
        """None if it is not known, or if people gave some labels and models others."""
        kinds: list[Kind | None] = [] if self.kinds is None else self.kinds.unique().to_list()
        return kinds[0] if len(kinds) == 1 else None

    @property
    def has_fractions(self) -> bool:
        return self.grades.dtype.kind == "f"

    @cached_property
    def frame(self) -> pl.DataFrame:
        """With the columns query_id, doc_id, grade and kind."""
        import polars as pl

        kinds = pl.lit(None, pl.String) if self.kinds is None else self.kinds
        return self.pairs.to_frame().with_columns(grade=self.grades, kind=kinds)

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """`{query: {doc: grade}}`, without the queries that have no label."""
        rows, offsets = self.pairs.by_query()
        doc_ids, grades = as_texts(self.pairs.doc_ids[rows]), self.grades[rows].tolist()
        return {
            query_id: dict(zip(doc_ids[start:end], grades[start:end], strict=True))
            for query_id, (start, end) in zip(
                self.query_ids, pairwise(offsets.tolist()), strict=True
            )
            if end > start
        }

    def threshold(self, relevant_from: float | None = None) -> float:
        """The lowest relevant grade: as stated, else their own, else 1 where none exceeds 1."""
        lowest = self.relevant_from if relevant_from is None else relevant_from
        if lowest is None and self.has_fractions:
            raise InvalidInputError(
                f"{self.name!r} has ratings from {self.grades.min():g} to {self.grades.max():g}, "
                f"so say from which one a document is relevant with `relevant_from`"
            )
        if lowest is None and self.grades.max(initial=1) > 1:
            raise InvalidInputError(
                f"{self.name!r} has the grades {self._held()}, so say from which one a document "
                f"is relevant with `relevant_from`. TREC Deep Learning counts from 2, most older "
                f"collections from 1"
            )
        if lowest is None:
            return 1
        if not isinstance(lowest, Real) or not (self.has_fractions or lowest % 1 == 0):
            raise InvalidInputError(f"`relevant_from` is {lowest!r}, but not a whole number")
        if not float(lowest) <= self.scale[-1]:
            raise InvalidInputError(
                f"`relevant_from` is {lowest:g}, but {self.name!r} has only the grades "
                f"{self._held()}"
            )
        return float(lowest) if self.has_fractions else int(float(lowest))

    def as_verdicts(self, relevant_from: float | None) -> Self:
        """With 1 for relevant and 0 for not, for what cannot take fractions."""
        grades = (self.grades >= self.threshold(relevant_from)).astype(np.int64)
        return replace(self, grades=grades, scale=(0, 1), scale_stated=True, relevant_from=1)

    def _held(self) -> str:
        highest = [*zip(*np.unique(self.grades, return_counts=True), strict=True)][-20:]
        return ", ".join(f"{grade:g} ({n:,}×)" for grade, n in highest)


def _graded(docs: object) -> Mapping[Any, Any]:
    if isinstance(docs, dict | Mapping):
        return docs
    column = to_column(to_list(docs))
    ids = column[~are_empty(column)].tolist()
    graded = dict.fromkeys(ids, 1)
    if len(graded) < len(ids) and _USUAL_GRADES.issuperset(map(str, graded)):
        raise InvalidInputError(
            "these look like grades, but a list holds the ids of the relevant documents. Give "
            "{doc: grade}, or list each id once"
        )
    return graded


def _to_array(values: list[Any]) -> NDArray[Any]:
    """None, for no grade, becomes NaN."""
    if not set(map(type, values)) <= {int}:
        to_grades([value for value in values if value is not None and not is_rating(value)])
    with suppress(OverflowError):
        array = np.fromiter(values, np.float64, len(values)).round(3)
        if not (np.abs(array) > MAX_GRADE).any():
            return array
    raise InvalidInputError(
        f"the grade {max(filter(None, values), key=abs)} is beyond ±{MAX_GRADE}"
    )


def on_scales(raters: Sequence[Qrels], scale: Iterable[int] | None = None) -> list[Qrels]:
    """Each with the stated scale or an inferred one. A grade that is off it is refused."""
    stated = () if scale is None else tuple(map(int, np.unique(_to_array(to_grades(scale)))))
    chosen = [stated] * len(raters)
    if raters and not stated:
        chosen = scales.infer([[qrels.grades] for qrels in raters])
    settled = []
    for qrels, steps in zip(raters, chosen, strict=True):
        off = np.flatnonzero(~np.isin(qrels.grades, steps))
        if off.size and (stated or not qrels.has_fractions):
            places = (
                "query {!r}, document {!r} has {}".format(*qrels.pairs.at(row), qrels.grades[row])
                for row in off.tolist()
            )
            cause = scales.off_scale(places, len(off), steps, bool(stated))
            raise InvalidInputError(f"{qrels.name}: {cause}. State the right `scale`")
        settled.append(replace(qrels, scale=steps, scale_stated=bool(stated)))
    return settled


@dataclass(frozen=True, eq=False)
class Relevance:
    """A verdict for each of a truth's rows."""

    truth: Run
    verdicts: Verdicts
    listed: Bools | None = None
    """Whether the labels list that row at all, if they may leave rows out."""

    def listed_share(self, k: int | None = None) -> float:
        """The share of the truth's top k that the labels list."""
        if self.listed is None:
            return 1.0
        members = ~self.truth.empty
        listed, truth = self.listed[members], self.truth.where(members)
        return float((listed if k is None else listed[truth.ranks() < k]).mean())

    def notes(self, k: int) -> list[str]:
        if self.listed is None:
            return []
        share = f"{self.listed_share(k):.1%} of the exact top-{k}"
        return [f"The labels list {share}; the rest count as not relevant."]


def relevance_of(truth: Run, source: Qrels, relevant_from: float | None = None) -> Relevance:
    """Say which of the truth's documents are relevant, by the labels of `source`.

    This is TREC's rule: a document is relevant from the grade `relevant_from`, and one that is not
    listed is not. The result's `listed_share(k)` says how much of the truth the labels list.
    """
    check_rows(truth, source)
    lowest = source.threshold(relevant_from)
    rows = source.pairs.rows_of(truth.pairs)
    listed = (rows != ABSENT) & ~truth.empty
    if len(source) and not listed.any() and not truth.empty.all():
        example = truth.pairs.at(int(truth.empty.argmin()))
        raise InvalidInputError(
            f"{source.name!r} lists none of the pairs of {truth.name}: its own look like "
            f"{source.pairs.at(0)}, and the truth's like {example}"
        )
    verdicts = np.zeros(len(rows), dtype=np.int8)
    verdicts[listed] = (source.grades >= lowest)[rows[listed]]
    return Relevance(truth, verdicts, None if source.only_relevant else listed)
