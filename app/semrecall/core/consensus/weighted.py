"""Each judge's habits of grading, inferred from the panel's answers alone.

After Dawid and Skene (1979), with two true classes: relevant, and not.
"""

import numpy as np

from semrecall.core.arrays import Floats
from semrecall.core.consensus.features import PanelAnswers
from semrecall.core.consensus.logistic import sigmoid

# Judges share mistakes, which the model denies, and running on to convergence chases those.
_ROUNDS = 8
_PSEUDO_COUNT = 0.5


def dawid_skene(panel: PanelAnswers) -> tuple[float, list[Floats]]:
    """The prior log odds of relevance, and for each judge what each of its grades adds to them."""
    answered = panel.yes + panel.no > 0
    answers, yes, no = panel.answers[:, answered], panel.yes[answered], panel.no[answered]
    # Unanimous candidates anchor the classes, or they could drift to "on the topic, and not".
    anchored = (yes == len(answers)) | (no == len(answers))
    # From the majority: where little is relevant, vote shares would make a class of lone errors.
    start = chances = (1 + np.sign(yes - no)) / 2
    for _ in range(_ROUNDS):
        prior = float(np.log((chances.sum() + 1) / ((1 - chances).sum() + 1)))
        points, log_odds = [], np.full(len(chances), prior)
        for rater, row in zip(panel.raters, answers, strict=True):
            relevant, other = (
                np.bincount(row, weights, len(rater.scale) + 1)[1:] + _PSEUDO_COUNT
                for weights in (chances, 1 - chances)
            )
            points.append(np.log(relevant / relevant.sum() / other * other.sum()))
            log_odds += np.append(0, points[-1]).take(row)
        chances = np.where(anchored, start, sigmoid(log_odds))
    return prior, points
