"""A run's figures for one query at a time, which follow new labels without scoring it again."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from semrecall.core.data.ids import EMPTY_ID
from semrecall.core.data.run import Run
from semrecall.core.data.votes import UNDECIDED, Verdicts
from semrecall.core.recall.evaluation import query_metrics
from semrecall.core.recall.layout import lay_out
from semrecall.core.recall.matching import Ties, credit_of
from semrecall.core.recall.measurement import measure
from semrecall.core.recall.misses_first import HIT, TIED, coverage_of
from semrecall.core.recall.results import QueryMetrics
from semrecall.core.recall.semantic import semantic_recall
from semrecall.core.recall.tolerant import Tolerance


class RecallsByQuery:
    """All that needs no label. Whether the run's scores can be trusted takes all its queries."""

    def __init__(self, truth: Run, run: Run, k: int | None, tolerance: Tolerance) -> None:
        measured = measure(lay_out(truth, run, None, k), tolerance)
        self.k, self.tolerance = measured.layout.k, measured.tolerance
        self.no_tolerant_recall = measured.no_tolerant_recall
        self._coverage = coverage_of(measured.matching)
        figures = np.stack([measured.recall, measured.tolerant], axis=1).tolist()
        self._figures = dict(zip(truth.query_ids, figures, strict=True))
        self.nbytes = len(truth.doc_ids) + 500 * len(truth.query_ids)

    def of(self, query_id: str, doc_ids: Sequence[str], verdicts: Verdicts) -> QueryMetrics:
        """With the query's exact results, and a verdict for each."""
        coverage, filled = self._coverage[query_id], [it != EMPTY_ID for it in doc_ids]
        roles = coverage.roles[None, :]
        found, verdicts = roles == HIT, verdicts[None, np.flatnonzero(filled)[: roles.size]]
        ties = Ties(np.zeros_like(found), roles == TIED, np.array([coverage.stand_ins]))
        uncredited = np.where(credit_of(found, verdicts, ties).sure, 0, verdicts)[0]
        missed = [[*compress(compress(doc_ids, filled), uncredited == it)] for it in (1, UNDECIDED)]
        semantic = [column.item() for column in semantic_recall(found, verdicts, ties)]
        return query_metrics((*self._figures[query_id], coverage.stand_ins, *semantic), *missed)
