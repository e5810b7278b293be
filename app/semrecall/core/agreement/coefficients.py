"""Agreement coefficients. Each takes a stack of square tables and gives NaN where undefined.

A table's two axes come first, so that `table[i, j]` holds that cell for the whole stack.
"""

import numpy as np

from semrecall.core.arrays import Floats, ratio


def raw_agreement(table: Floats) -> Floats:
    return ratio(np.trace(table), table.sum(axis=(0, 1)))


def class_agreement(table: Floats, level: int) -> Floats:
    """Of the times that either rater chose this class, the share in which the other did too."""
    return ratio(2 * table[level, level], table[level].sum(axis=0) + table[:, level].sum(axis=0))


def kappa(table: Floats) -> Floats:
    """(observed − expected agreement) / (1 − expected agreement).

    This is Cohen's kappa for a confusion matrix, and Fleiss' for the coincidence matrix of
    candidates that every rater labelled.
    """
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    total = rows.sum(axis=0)
    chance = (rows * columns).sum(axis=0)
    return ratio(total * np.trace(table) - chance, total * total - chance)


def ordinal_alpha(coincidences: Floats) -> Floats:
    """Krippendorff's alpha: 1 − observed / expected disagreement.

    Two grades are as far apart as the squared difference of their mean ranks among all labels.
    With two classes that is the nominal alpha.
    """
    totals = coincidences.sum(axis=1)
    ranks = np.cumsum(totals, axis=0) - totals / 2
    distance = (ranks[:, None] - ranks[None, :]) ** 2
    observed = (coincidences * distance).sum(axis=(0, 1))
    expected = (totals[:, None] * totals[None, :] * distance).sum(axis=(0, 1))
    return 1 - ratio((totals.sum(axis=0) - 1) * observed, expected)
