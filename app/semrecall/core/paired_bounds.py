"""The difference in Semantic Recall between two runs, for each query, with its extremes.

Both runs share each verdict, so this is far tighter than subtracting their separate bounds.
"""

from dataclasses import replace

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints, count, ratio
from semrecall.core.measurement import Measurement
from semrecall.core.misses import Credit, credits
from semrecall.core.semantic_recall import SemanticRecalls
from semrecall.core.votes import UNDECIDED


def semantic_differences(baseline: Measurement, run: Measurement) -> SemanticRecalls:
    known = run.semantic.neighbors
    # From whole counts, so that equal differences are equal to the last digit.
    lead = np.rint(np.nan_to_num(run.semantic.value - baseline.semantic.value) * known)
    value = ratio(lead, known)
    if not (run.layout.labelled and run.semantic.undecided.any()):
        return replace(run.semantic, value=value, low=value, high=value)
    (rows, old_sure, old_possible), (_, new_sure, new_possible) = map(_undecided, (baseline, run))

    def least(lead: Floats, ours: Bools, theirs: Bools) -> Floats:
        losses, draws, gains = (
            np.bincount(rows[chosen], minlength=len(known))
            for chosen in (theirs & ~ours, ours == theirs, ours & ~theirs)
        )
        # Every loss lowers it and no gain does. Draws pull it toward 0, so take all or none.
        top, bottom = lead - losses, known + losses
        lowest = np.fmin(ratio(top, bottom), ratio(top, bottom + draws))
        return np.where(np.isnan(lowest) & (gains > 0), 1.0, lowest)

    low, high = least(lead, new_sure, old_possible), 0 - least(-lead, old_sure, new_possible)
    return replace(run.semantic, value=value, low=low, high=high)


def _undecided(measured: Measurement) -> tuple[Ints, Bools, Bools]:
    """Each undecided candidate's query and credit, in an order that does not depend on the run."""

    def pick(rows: Ints, credit: Credit) -> tuple[Ints, Bools, Bools]:
        chosen = credit.verdicts == UNDECIDED
        return np.repeat(rows, count(chosen)), credit.sure[chosen], credit.possible[chosen]

    parts = [pick(block.rows, credit) for block, credit in credits(measured.matching)]
    rows, sure, possible = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable")
    return rows[order], sure[order], possible[order]
