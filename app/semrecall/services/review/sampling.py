"""The random sample that a dataset's reviews and declared labels make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semrecall.core.arrays import Bools
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.review.sampling import Reach, Sample, Sampler, combine
from semrecall.services.labels.loading import Labelled
from semrecall.services.review.pairs import Pairs
from semrecall.store import kept
from semrecall.store.datasets import candidates, imported, reviews, runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.reviews import Review
from semrecall.store.postgres.database import Connection


@dataclass(frozen=True)
class Offers:
    """What a revision's reviewers were shown. Texts that have since changed are left out."""

    reviews: Sequence[tuple[int, Review]]
    """With each column that has its texts, unless that has an answer of its own."""
    offered: Bools
    drawn: Bools
    """At random."""

    @classmethod
    def of(cls, pairs: Pairs, stored: Sequence[Review]) -> "Offers":
        own = [(pairs.column_of(review), review) for review in stored]
        answered = {column for column, review in own if review.state == "answered"}
        placed = [
            (column, review)
            for home, review in own
            for column in pairs.columns_of(review)
            if column == home or column not in answered
        ]
        drawn = (c for c, review in own if c is not None and review.reason == "random")
        return cls(placed, pairs.among(column for column, _ in placed), pairs.among(drawn))


@dataclass(frozen=True)
class SamplingFrame:
    labelled: Labelled
    pairs: Pairs
    sampler: Sampler
    offers: Offers
    reach: Reach
    declared: Sequence[int]
    """The columns of imported random samples."""
    covered: Sequence[Bools]
    """For each revision that an imported sample was drawn from, the candidates that it had."""

    @cached_property
    def reached(self) -> Bools:
        return self.pairs.keys <= self.reach.limits

    @cached_property
    def sample(self) -> Sample:
        reached = self.reached
        thresholds = {rater.name: rater.relevant_from for rater in self.labelled.votes.raters}
        said: dict[int, set[bool]] = {}
        standing = set()
        for column, review in self.offers.reviews:
            # A pair that is only waiting for its first answer is no member yet.
            if reached[column] and (review.state != "held" or review.blind_grade is not None):
                grades = {review.grade, review.blind_grade}
                said.setdefault(column, set()).update(
                    grade >= thresholds[review.reviewer] for grade in grades if grade is not None
                )
                if review.state == "answered":
                    standing.add(column)
        labels = np.full(len(reached), UNDECIDED, np.int8)
        for column in standing:
            if len(said[column]) == 1:
                (labels[column],) = said[column]
        declared = list(self.declared)
        labels[declared] = self.labelled.majority.relevant[declared]

        # Candidates are alike if they had the same chances to be drawn.
        strata = self.reach.strata
        if declared:
            strata = (self.sampler.strata.max() + 1) * strata + self.sampler.strata
        for chance in (self.sampler.eligible, *self.covered):
            strata = np.unique(2 * strata + chance, return_inverse=True)[1]
        empty = self.labelled.empty
        members = self.pairs.among([*said, *declared]) & ~empty
        return Sample(np.where(empty, -1, strata), members, labels, self.sampler.missed)


async def load_sample(
    connection: Connection, dataset: Dataset, revision: int, labelled: Labelled
) -> Sample:
    """`labelled` is the whole revision."""
    if not any(source.kind == "human" for source in labelled.raters.sources):
        empty = labelled.empty
        strata = -empty.astype(np.int64) if empty.any() else np.broadcast_to(0, len(empty))
        return Sample(strata, np.zeros_like(empty), np.full(len(empty), UNDECIDED, np.int8))

    async def state() -> object:
        reviewed = await reviews.read(connection, dataset)
        periods = await reviews.read_periods(connection, dataset)
        return labelled, reviewed, periods, await runs.versions(connection, dataset)

    async def load() -> Sample:
        return (await load_frame(connection, dataset, revision, labelled)).sample

    key = "sample", dataset.id, revision
    return await kept.get(key, state, load, lambda found: 11 * len(found.labels))


async def load_frame(
    connection: Connection, dataset: Dataset, revision: int, labelled: Labelled
) -> SamplingFrame:
    pairs = Pairs(dataset.name, labelled.lists)

    async def pairs_of(number: int) -> Pairs:
        if number == revision:
            return pairs
        return Pairs(dataset.name, await candidates.read_packed(connection, dataset, number))

    run_ids = await runs.latest_ids(connection, dataset, revision)
    sampler = pairs.sampler(await runs.missed_ranks(connection, run_ids))
    stored = await reviews.read(connection, dataset)
    offers = Offers.of(pairs, stored)
    reaches = [sampler.reach(offers.offered, offers.drawn)]
    if (offers.drawn & (pairs.keys > reaches[0].limits)).any():
        # Candidates or runs have changed. Earlier draws count at the rates of their time.
        for number, ids in await reviews.read_periods(connection, dataset):
            if number <= revision and (number, ids) != (revision, run_ids):
                then = await pairs_of(number)
                shown = Offers.of(then, stored)
                earlier = then.sampler(await runs.missed_ranks(connection, ids))
                reach = earlier.reach(shown.offered, shown.drawn)
                reaches.append(reach.moved(pairs.columns_in(then)))

    declared = await imported.read_sampled(connection, labelled.raters.sources)
    covered = {
        other: pairs.columns_in(await pairs_of(other)) >= 0
        for other in sorted({label.revision for label in declared} - {revision})
    }
    columns = [
        column
        for label in declared
        if (column := pairs.column_of(label)) is not None
        and (label.revision == revision or covered[label.revision][column])
    ]
    reach = combine(pairs.keys, reaches)
    return SamplingFrame(labelled, pairs, sampler, offers, reach, columns, list(covered.values()))
