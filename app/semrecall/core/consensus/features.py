"""The panel's answers, in the forms that models learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints
from semrecall.core.data.votes import Levels, Rater, Votes, levels, panel_of

_SLOPE = 4.0
"""Before any human label: the log odds from a panel's lowest grades to its highest."""


@dataclass(frozen=True)
class PanelAnswers:
    raters: Sequence[Rater]
    answers: Levels
    yes: Ints
    no: Ints
    queries: Ints
    """Each candidate's query, as a number."""

    @classmethod
    def of(cls, votes: Votes, ignore: Bools | None = None) -> Self:
        rows = panel_of(votes.raters)
        raters, answers = [votes.raters[row] for row in rows], levels(votes)[rows]
        if ignore is not None:
            answers[:, ignore] = 0
        thresholds = np.array([rater.scale.index(rater.relevant_from) for rater in raters])
        yes = (answers > thresholds[:, None]).sum(axis=0)
        queries = np.arange(len(votes.query_ids)).repeat(np.diff(votes.offsets))
        return cls(raters, answers, yes, (answers > 0).sum(axis=0) - yes, queries)

    @cached_property
    def features(self) -> Floats:
        """Candidates × (1 and each judge's leaning). An absent answer leans neither way."""
        columns = [
            np.append(0, leanings(rater)).take(row)
            for rater, row in zip(self.raters, self.answers, strict=True)
        ]
        return np.column_stack([np.ones(len(self.queries)), *columns])

    def equal_weights(self) -> Floats:
        return np.append(0, np.full(len(self.raters), _SLOPE / max(len(self.raters), 1)))


def leanings(rater: Rater) -> Floats:
    """How far each grade lies above the rater's threshold, as a share of its scale."""
    threshold = rater.scale.index(rater.relevant_from) - 0.5
    return (np.arange(len(rater.scale), dtype=np.float64) - threshold) / (len(rater.scale) - 1)
