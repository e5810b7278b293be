"""What people would say of each candidate, given the judges' grades and its query.

A logistic regression, with a shrunk offset for each query. The offsets help only where queries
have several human labels each.
"""

from dataclasses import dataclass

import numpy as np

from semrecall.core.arrays import Bools, Floats
from semrecall.core.consensus import logistic
from semrecall.core.consensus.features import PanelAnswers
from semrecall.core.consensus.logistic import Fit, sigmoid
from semrecall.core.data.votes import UNDECIDED, Verdicts

# Where relevance is rare, the prior inflates the predicted share, and the cut must not follow.
_FURTHEST_CUT = 1.0


@dataclass(frozen=True)
class Calibration:
    fit: Fit
    log_odds: Floats
    cut: float
    open: Bools
    """Some judge has labelled the candidate, and no person."""

    def doubt(self) -> Floats:
        """Greatest at the cut; NaN for a candidate that is not open."""
        return np.where(self.open, -np.abs(self.log_odds - self.cut), np.nan)


def calibrate(panel: PanelAnswers, human: Verdicts, queries: int) -> Calibration:
    """`human` is UNDECIDED where no person has spoken. With no labels, judges weigh the same."""
    answered, features = panel.yes + panel.no > 0, panel.features
    known = answered & (human != UNDECIDED)
    prior = panel.equal_weights()
    outcomes = human[known].astype(np.float64)
    fit = logistic.fit(features[known], panel.queries[known], outcomes, queries, prior)
    log_odds, rest = fit.log_odds(features, panel.queries), answered & ~known
    return Calibration(fit, log_odds, _cut(log_odds[rest]), rest)


def _cut(log_odds: Floats) -> float:
    """Leaves as many above it as are expected to be relevant; even odds would leave too few."""
    # Rounded, so that the cut never falls between two sums that differ only by rounding.
    values, counts = np.unique(log_odds.round(9), return_counts=True)
    if len(values) < 2:
        return 0.0
    below = np.append(0, counts.cumsum())
    best = np.abs(below - (1 - sigmoid(log_odds)).sum()).argmin()
    ends = np.concatenate([[values[0] - 1], values, [values[-1] + 1]])
    return float(np.clip((ends[best] + ends[best + 1]) / 2, -_FURTHEST_CUT, _FURTHEST_CUT))
