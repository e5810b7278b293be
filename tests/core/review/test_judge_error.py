"""The random sample, and the intervals that rest on it."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import kstest
from statsmodels.stats.proportion import proportion_confint

from semrecall.core.consensus.learned import MAJORITY
from semrecall.core.data.rubric import BINARY
from semrecall.core.data.votes import UNDECIDED, Rater, Votes
from semrecall.core.recall.misses_first import HIT, MISSED, TIED, Coverage
from semrecall.core.review.accuracy import accuracy
from semrecall.core.review.judge_error import expected_recall, judge_error
from semrecall.core.review.sampling import Sample, Sampler, combine, random_keys, stratify

QUERIES, K = 40, 50
IDS = [f"q{n}" for n in range(QUERIES)]
DOCS = [[f"d{rank}" for rank in range(K)]] * QUERIES
SIZE = QUERIES * K


class World:
    """A judge who overlooks most relevant misses, and so flatters the run."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.truth = rng.random(SIZE) < rng.uniform(0.15, 0.6, QUERIES).repeat(K)
        self.missed = rng.random(SIZE) < rng.choice([0.03, 0.4], QUERIES, p=[0.8, 0.2]).repeat(K)
        self.said = self.truth ^ (rng.random(SIZE) < np.where(self.missed & self.truth, 0.7, 0.1))
        judge = Rater("j", "judge", (0, 1), 1, True)
        self.votes = Votes([judge], np.array([self.said], np.int8), IDS, np.arange(QUERIES + 1) * K)
        self.strata = stratify(self.missed, self.votes.offsets)

    def recall(self, relevant):
        found = (relevant & ~self.missed).reshape(-1, K).sum(axis=1)
        return (found / relevant.reshape(-1, K).sum(axis=1)).mean()

    def sample(self, members):
        return Sample(self.strata, members, self.truth.astype(np.int8))

    def review(self, seed, turns):
        """The uncertain pairs are the judge's errors: the worst that they could be for a sample."""
        sampler = Sampler(seed, random_keys(seed, IDS, DOCS), self.strata, np.ones(SIZE, np.bool_))
        offered, drawn = np.zeros((2, SIZE), np.bool_)
        for turn in range(turns):
            draw = sampler.draw(turn, ~offered, lambda: 1.0 * (self.said != self.truth))
            offered[draw.column], drawn[draw.column] = True, draw.reason == "random"
        return self.sample(sampler.reached(offered, drawn))

    def error(self, sample, role=MISSED, stand_ins=0):
        roles = np.where(self.missed, role, HIT).astype(np.int8).reshape(-1, K)
        covered = {q: Coverage(row, stand_ins) for q, row in zip(IDS, roles, strict=True)}
        return judge_error(self.votes, sample, lambda: covered)

    def accuracy(self, sample):
        return accuracy(self.votes, BINARY, MAJORITY, sample).judges["j"]


WORLD = World()


def test_random_keys_are_uniform_and_never_change():
    numbers = random_keys("d", IDS, DOCS)
    assert kstest(numbers, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(numbers, random_keys("e", IDS, DOCS))[0, 1]) < 0.06
    assert random_keys("faq", ["q1"], [["leave", "parking"]]) == pytest.approx(
        [0.11532642, 0.89198475]
    )


def test_intervals_hold_the_truth_that_the_judge_misses():
    samples = [WORLD.review(str(seed), 200) for seed in range(100)]
    errors, rates = [WORLD.error(s) for s in samples], [WORLD.accuracy(s) for s in samples]
    right = WORLD.said == WORLD.truth
    for true, intervals, widest in [
        (WORLD.recall(WORLD.truth), [found.ci95 for found in errors], 0.08),
        (right.mean(), [found.accuracy_ci95 for found in rates], 0.2),
        (right[WORLD.truth].mean(), [found.sensitivity_ci95 for found in rates], 0.4),
        (right[~WORLD.truth].mean(), [found.specificity_ci95 for found in rates], 0.25),
    ]:
        low, high = np.array(intervals).T
        assert ((low <= true) & (true <= high)).mean() >= 0.92
        assert np.median(high - low) < widest
    assert np.mean([found.accuracy for found in rates]) == pytest.approx(right.mean(), abs=0.01)
    assert np.mean([found.ci95[1] < WORLD.recall(WORLD.said) for found in errors]) > 0.5


def test_expected_recall_equals_enumeration():
    chances, missed = np.array([0.9, 0.2, 0.5, 0.05, 0.3]), np.array([0, 1, 0, 1, 0], np.bool_)

    def enumerated(chances):
        ways = np.array(list(product([False, True], repeat=5))[1:])
        weights = np.where(ways, chances, 1 - chances).prod(axis=1)
        return np.average((ways & ~missed).sum(axis=1) / ways.sum(axis=1), weights=weights)

    mean, effects = expected_recall(chances, missed, np.zeros(5, np.int64))
    assert mean == pytest.approx(enumerated(chances))
    slopes = [
        (enumerated(chances + step) - enumerated(chances)) / 1e-6 for step in np.eye(5) * 1e-6
    ]
    assert effects == pytest.approx(slopes, abs=1e-5)


def test_census_gives_the_exact_figure_and_tied_hits_stand_in():
    census = WORLD.sample(np.ones(SIZE, np.bool_))
    assert WORLD.error(census).ci95 == pytest.approx([WORLD.recall(WORLD.truth)] * 2, abs=1e-5)
    assert WORLD.error(census, TIED, K).ci95 == pytest.approx([1, 1])


def test_simple_random_sample_gets_wilsons_interval():
    members = np.arange(SIZE) % 20 == 0
    found = WORLD.accuracy(replace(WORLD.sample(members), strata=np.zeros(SIZE, np.int64)))
    right = (WORLD.said == WORLD.truth)[members].sum()
    assert found.accuracy_ci95 == pytest.approx(proportion_confint(right, 100, method="wilson"))


def test_skipping_the_judges_errors_cannot_hide_them():
    sample = WORLD.review("skips", 400)
    sample.labels[WORLD.said != WORLD.truth] = UNDECIDED
    rate, error = WORLD.accuracy(sample), WORLD.error(sample)
    assert rate.accuracy_ci95[0] < (WORLD.said == WORLD.truth).mean() < rate.accuracy == 1
    assert error.ci95[0] < WORLD.recall(WORLD.truth) < error.ci95[1]


def test_sample_that_is_small_or_lacks_the_misses_gives_a_reason():
    for members, why in [
        (np.zeros(SIZE, np.bool_), "no random sample"),
        (np.arange(SIZE) < 29, "has 29 human labels"),
        (~WORLD.missed, f"0 of the run's {WORLD.missed.sum()} misses"),
        (~WORLD.truth, "no pair in the random sample is relevant"),
    ]:
        found = WORLD.error(WORLD.sample(members))
        assert (found.ci95, found.estimate) == (None, None)
        assert why in found.reason
    assert "do not yet represent" in WORLD.accuracy(WORLD.sample(WORLD.missed)).reason


@pytest.mark.parametrize("hard", [0, 3])
def test_hits_are_sampled_too_when_few_or_no_queries_are_hard(hard):
    strata = np.array([0] * 600 + [1] * hard + [2] * (SIZE - 600 - hard))
    sampler = Sampler("s", random_keys("s", IDS, DOCS), strata, np.ones(SIZE, bool))
    free = np.ones(SIZE, bool)
    for turn in range(100):
        free[sampler.draw(turn, free, lambda: np.full(SIZE, np.nan)).column] = False
    assert 20 < (~free[strata == 2]).sum() < 55


def test_draws_under_earlier_strata_keep_their_rates():
    """Weighted by their strata, the members give the share of misses, which were drawn oftener."""
    world, everyone, shares = World(), np.ones(SIZE, np.bool_), []
    other = stratify(np.arange(SIZE) % 7 == 0, world.votes.offsets)
    for seed in map(str, range(20)):
        keys = random_keys(seed, IDS, DOCS)
        first, second = (Sampler(seed, keys, strata, everyone) for strata in (world.strata, other))
        drawn = np.zeros(SIZE, np.bool_)
        for turn, sampler in enumerate([first] * 150 + [second] * 40):
            drawn[sampler.draw(turn, ~drawn, lambda: np.nan).column] = True
        reach = combine(keys, [second.reach(drawn, drawn), first.reach(drawn, drawn)])
        assert np.array_equal(keys <= reach.limits, drawn)
        strata = reach.strata[drawn]
        weights = np.bincount(reach.strata)[strata] / np.bincount(strata)[strata]
        shares.append(np.average(world.missed[drawn], weights=weights))
    assert world.missed[drawn].mean() > 2 * world.missed.mean()
    assert np.mean(shares) == pytest.approx(world.missed.mean(), abs=0.005)


def test_a_run_that_is_stored_is_not_advised_to_be():
    world = World()
    sample = world.sample((np.arange(SIZE) % 20 == 0) & ~world.missed)
    assert "Store the run" in world.error(sample).reason
    assert world.error(replace(sample, favoured=world.missed)).reason.endswith(". Review more")
