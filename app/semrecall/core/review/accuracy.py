"""How often the judges say what people say, from the random sample alone."""

from dataclasses import dataclass

import numpy as np

from semrecall.core.arrays import Bools, Floats
from semrecall.core.bootstrap import Interval
from semrecall.core.consensus.learned import Method, Rule, panel_verdicts
from semrecall.core.consensus.majority import majority
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.votes import MISSING, UNDECIDED, Verdicts, Votes
from semrecall.core.review.sampling import Z95, Sample, too_small

_MOST_UNSAMPLED = 0.1


@dataclass(frozen=True)
class RaterAccuracy:
    """How often its verdict, relevant or not, is the same as people's."""

    n: int
    """How many pairs of the sample it has labelled."""
    reason: str | None = None
    """Why there are no figures."""
    accuracy: float | None = None
    accuracy_ci95: Interval | None = None
    sensitivity: float | None = None
    """Of what people call relevant, the share that it does too."""
    sensitivity_ci95: Interval | None = None
    specificity: float | None = None
    """The same for not relevant."""
    specificity_ci95: Interval | None = None


@dataclass(frozen=True)
class Accuracy:
    sample: int
    """How many pairs people have labelled in the random sample. It needs 30."""
    unsettled: int
    """Pairs that a reviewer skipped, or changed after seeing the judges. They widen intervals."""
    reason: str | None
    """Why there are no figures."""
    judges: dict[str, RaterAccuracy]
    panel: RaterAccuracy
    """The accuracy of the panel's verdicts, without any person's override."""
    consensus: Method
    """The one behind `panel`. Never calibrated, which has learned from this very sample."""


def accuracy(votes: Votes, rubric: Rubric, rule: Rule, sample: Sample) -> Accuracy:
    rows = [row for row, rater in enumerate(votes.raters) if rater.kind != "human"]
    machines = Votes(
        [votes.raters[r] for r in rows], votes.grades[rows], votes.query_ids, votes.offsets
    )
    weighted = rule.method == "weighted"
    verdicts = panel_verdicts(rule, machines) if weighted else majority(machines, rubric).relevant
    size = int((sample.members & (sample.labels != UNDECIDED)).sum())
    return Accuracy(
        sample=size,
        unsettled=int(sample.members.sum()) - size,
        reason=too_small(size),
        judges={
            rater.name: _rate(
                np.where(grades == MISSING, np.int8(UNDECIDED), grades >= rater.relevant_from),
                sample,
            )
            for rater, grades in zip(machines.raters, machines.grades, strict=True)
        },
        panel=_rate(verdicts, sample),
        consensus="weighted" if weighted else "majority",
    )


def _rate(verdicts: Verdicts, sample: Sample) -> RaterAccuracy:
    rated = (verdicts != UNDECIDED) & (sample.strata >= 0)
    chosen = rated & sample.members
    said, truth, strata = verdicts[chosen], sample.labels[chosen], sample.strata[chosen]
    settled = truth != UNDECIDED
    n = int(settled.sum())
    if reason := too_small(n):
        return RaterAccuracy(n, reason)
    sizes = np.bincount(sample.strata[rated])
    drawn = np.bincount(strata, minlength=len(sizes))
    unsampled = sizes[drawn == 0].sum()
    if unsampled > _MOST_UNSAMPLED * sizes.sum():
        return RaterAccuracy(
            n,
            f"the reviewed pairs do not yet represent {unsampled:,} of the candidates; review more",
        )
    weights = sizes[strata] / drawn[strata]

    def figures(among: Bools, right: Bools, wrong: Bools) -> tuple[float | None, Interval | None]:
        """`right` and `wrong` are the unsettled pairs that could turn out so."""
        hits = among & (said == truth)
        if not among.any():
            return None, None
        low = _wilson(weights[among | wrong], hits[among | wrong])[0]
        high = _wilson(weights[among | right], (hits | right)[among | right])[1]
        unknown = float(unsampled / (unsampled + weights[among].sum()))
        share = float(weights[hits].sum() / weights[among].sum())
        return share, (low * (1 - unknown), high + (1 - high) * unknown)

    yes, no = ~settled & (said == 1), ~settled & (said == 0)
    return RaterAccuracy(
        n,
        None,
        *figures(settled, ~settled, ~settled),
        *figures(truth == 1, yes, no),
        *figures(truth == 0, no, yes),
    )


def _wilson(weights: Floats, hits: Bools) -> Interval:
    """Wilson's interval, at the size of an unweighted sample that is as precise."""
    share, size = weights[hits].sum() / weights.sum(), weights.sum() ** 2 / (weights**2).sum()
    if 0 < share < 1:
        variance = ((weights * (hits - share)) ** 2).sum() / weights.sum() ** 2
        size = min(size, share * (1 - share) / variance)
    pull = Z95**2 / size
    centre, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip(np.array([centre - reach, centre + reach]) / (1 + pull), 0, 1).tolist()
    return min(low, float(share)), max(high, float(share))
