"""An interval for the Semantic Recall that people's labels would give, from a random sample.

Prediction-powered inference: a model predicts each neighbor's relevance from the judges' grades,
and the sample's own errors correct the figure that follows. The errors are leave-one-out, and
weighted by their effect on the mean and by their sampling rate, within each stratum and apart for
misses and hits. Such a part with under five sampled pairs is taken at its worst both ways, and
there is no interval if that adds over 0.05.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from semrecall.core.arrays import Bools, Floats, Ints
from semrecall.core.bootstrap import Interval
from semrecall.core.consensus import logistic
from semrecall.core.consensus.features import PanelAnswers
from semrecall.core.consensus.logistic import sigmoid
from semrecall.core.data.votes import UNDECIDED, Votes
from semrecall.core.recall.misses_first import HIT, MISSED, TIED, Coverage
from semrecall.core.review.sampling import Z95, Sample, too_small

_BEYOND_K = -1
_FEWEST_IN_CELL = 5
_MOST_SLACK = 0.05


@dataclass(frozen=True)
class JudgeError:
    """About the judges' mistakes. `semantic_recall.ci95` is about the choice of queries."""

    ci95: Interval | None
    """A 95% interval for the Semantic Recall that people's labels would give on these queries."""
    estimate: float | None
    """The interval's centre, noisier than the judges' own figure."""
    reason: str | None
    """Why there is no interval."""
    sample: int
    """How many pairs of the random sample are in the exact top-k."""
    sampled_misses: int
    misses: int | None
    """How many neighbors the run missed. None without a sample."""
    unsettled: int
    """Pairs that a reviewer skipped, or changed after seeing the judges. They widen `ci95`."""


def judge_error(
    votes: Votes,
    sample: Sample,
    find_coverage: Callable[[], Mapping[str, Coverage]],
    weights: Floats | None = None,
) -> JudgeError:
    """`find_coverage` gives the run's hits and misses, and is called only if there is a sample."""
    if not sample.members.any():
        return JudgeError(None, None, too_small(0), 0, 0, None, 0)
    coverage = find_coverage()
    roles = np.full(votes.offsets[-1], _BEYOND_K, np.int8)
    for query_id, start in zip(votes.query_ids, votes.offsets.tolist(), strict=False):
        found = coverage[query_id]
        own = roles[start : start + len(found.roles)]
        own[:] = found.roles
        if found.stand_ins:
            own[np.flatnonzero(own == TIED)[: found.stand_ins]] = HIT
    inside = (roles != _BEYOND_K) & (sample.strata >= 0)
    missed, labels = np.isin(roles[inside], (MISSED, TIED)), sample.labels[inside]
    members = sample.members[inside]
    known = members & (labels != UNDECIDED)
    result = JudgeError(
        ci95=None,
        estimate=None,
        reason=too_small(int(known.sum())),
        sample=int(known.sum()),
        sampled_misses=int((known & missed).sum()),
        misses=int(missed.sum()),
        unsettled=int((members & ~known).sum()),
    )
    if result.reason:
        return result
    if not labels[known].any():
        return replace(result, reason="no pair in the random sample is relevant; review more")

    panel = PanelAnswers.of(votes)
    queries = panel.queries[inside]
    ranks = np.log1p(np.flatnonzero(inside) - votes.offsets[queries])
    unjudged = (panel.yes + panel.no == 0)[inside]
    features = np.column_stack([panel.features[inside], ranks - ranks.mean(), missed, unjudged])
    prior = np.append(panel.equal_weights(), np.zeros(3))
    chances = _predict(features, queries, known, labels[known].astype(np.float64), prior)
    estimate, effects = expected_recall(np.where(known, labels, chances), missed, queries, weights)

    variance, slack, unsampled = 0.0, np.zeros(2), 0.0
    cells = 2 * sample.strata[inside] + missed
    for cell in (cells == number for number in np.unique(cells)):
        drawn, size = int((cell & members).sum()), int(cell.sum())
        if drawn < _FEWEST_IN_CELL:
            extremes = _extremes(effects, chances, cell & ~known)
            slack += extremes
            unsampled += np.ptp(extremes)
            continue
        errors = (effects * (labels - chances))[cell & known]
        estimate += (size / drawn - 1) * errors.sum()
        slack += size / drawn * _extremes(effects, chances, cell & members & ~known)
        # A sample can lack the few errors that matter, so it must not promise less than the model.
        floor = (effects**2 * chances * (1 - chances))[cell].sum()
        variance += (size / drawn - 1) * max(floor, size / drawn * (errors**2).sum())
    if unsampled > _MOST_SLACK:
        stored = sample.favoured is not None and sample.favoured[inside][missed].all()
        store = (
            "Store the run against the latest revision, so that the review offers its misses "
            "more often"
        )
        reason = (
            f"the random sample leaves out too much: it holds {result.sampled_misses} of the run's "
            f"{result.misses} misses. {'Review more' if stored else f'{store}, and review more'}"
        )
        return replace(result, reason=reason)
    margin = Z95 * np.sqrt(variance)
    low, high = np.clip(np.clip(estimate, 0, 1) + slack + [-margin, margin], 0, 1).tolist()
    return replace(result, ci95=(low, high), estimate=float(np.clip(estimate, 0, 1)))


def _predict(
    features: Floats, queries: Ints, known: Bools, labels: Floats, prior: Floats
) -> Floats:
    """Each neighbor's chance of being relevant, as if its own label were not known."""
    fit = logistic.fit(features[known], queries[known], labels, int(queries.max()) + 1, prior)
    log_odds, variance = fit.log_odds(features, queries), fit.variance(features, queries)
    # One Newton step takes a label back out of the fit.
    fitted = sigmoid(log_odds[known])
    variance[known] /= 1 - variance[known] * fitted * (1 - fitted)
    log_odds[known] -= variance[known] * (labels - fitted)
    return sigmoid(log_odds / np.sqrt(1 + np.pi / 8 * variance))


def _extremes(effects: Floats, chances: Floats, chosen: Bools) -> Floats:
    """How far down, and how far up, these neighbors' labels could move the mean."""
    moves = effects[chosen] * (np.array([[0], [1]]) - chances[chosen])
    return np.array([moves.min(axis=0).sum(), moves.max(axis=0).sum()])


_NODES = 12


def expected_recall(
    chances: Floats, missed: Bools, queries: Ints, query_weights: Floats | None = None
) -> tuple[float, Floats]:
    """The mean, and how much it differs between each neighbor's being relevant and not.

    With M relevant misses among S semantic neighbors, a query loses M / S. Its expectation follows
    from 1 / (1 + n) = ∫ tⁿ dt over [0, 1], since E[tⁿ] is a product over independent neighbors.
    """
    chances = np.minimum(chances, 1 - 1e-9)
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    # Crowded towards t = 1, where a query with many semantic neighbors has all its mass.
    nodes = (nodes + 1) / 2
    share, dilution = np.zeros((2, len(chances)))
    for gap, weight in zip(nodes**3, 1.5 * nodes**2 * weights, strict=True):
        factors = 1 - gap * chances
        others = weight * np.exp(np.bincount(queries, np.log(factors)))[queries] / factors
        pulls = missed * chances / factors
        share += others
        dilution += gap * others * (np.bincount(queries, pulls)[queries] - pulls)
    none = np.exp(np.bincount(queries, np.log1p(-chances)))
    counts = np.ones(len(none)) if query_weights is None else query_weights[: len(none)]
    scored = (counts * (1 - none)).sum()
    loss = float((counts[queries] * missed * chances * share).sum() / scored)
    # A query's only semantic neighbor also brings it into the mean.
    alone = none[queries] / (1 - chances)
    return 1 - loss, counts[queries] * (dilution - missed * share + loss * alone) / scored
