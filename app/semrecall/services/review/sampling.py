"""Sets a dataset's reviews, stored runs and declared samples beside its candidates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semrecall.core.arrays import Bools
from semrecall.core.data.text import EMPTY_HASH
from semrecall.core.data.votes import UNDECIDED
from semrecall.core.review.sampling import Sample, Sampler, random_keys, stratify
from semrecall.services.labels.loading import Labelled
from semrecall.store.datasets import candidates, imported, reviews, runs
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.imported import SampledLabel, same_texts
from semrecall.store.datasets.reviews import Review
from semrecall.store.postgres.database import Connection


@dataclass(frozen=True)
class SamplingFrame:
    """Columns are those of the votes. Reviews of a text that has since changed are left out."""

    labelled: Labelled
    sampler: Sampler
    reviews: Sequence[tuple[int, Review]]
    declared: Sequence[int]
    """The columns of imported random samples."""
    covered: Sequence[Bools]
    """For each revision that an imported sample was drawn from, the candidates that it had."""

    def among(self, columns: Iterable[int]) -> Bools:
        chosen = np.zeros(len(self.sampler.keys), np.bool_)
        chosen[list(columns)] = True
        return chosen

    @cached_property
    def sample(self) -> Sample:
        reached = self.sampler.reached(
            self.among(column for column, _ in self.reviews),
            self.among(column for column, review in self.reviews if review.reason == "random"),
        )
        thresholds = {rater.name: rater.relevant_from for rater in self.labelled.votes.raters}
        said: dict[int, set[bool]] = {}
        standing = set()
        for column, review in self.reviews:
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
        strata = self.sampler.strata
        for chance in (self.sampler.eligible, *self.covered):
            strata = np.unique(2 * strata + chance, return_inverse=True)[1]
        empty = self.labelled.empty
        return Sample(np.where(empty, -1, strata), self.among([*said, *declared]) & ~empty, labels)


async def load_sample(
    connection: Connection, dataset: Dataset, revision: int, labelled: Labelled
) -> Sample:
    """`labelled` is the whole revision."""
    if not any(source.kind == "human" for source in labelled.raters.sources):
        empty = labelled.empty
        return Sample(
            -empty.astype(np.int64), np.zeros_like(empty), np.full(len(empty), UNDECIDED, np.int8)
        )
    return (await load_frame(connection, dataset, revision, labelled)).sample


async def load_frame(
    connection: Connection, dataset: Dataset, revision: int, labelled: Labelled
) -> SamplingFrame:
    lists, votes = labelled.lists, labelled.votes
    starts: dict[str, int] = dict(zip(votes.query_ids, votes.offsets.tolist(), strict=False))
    by_id = {ranked.query_id: ranked for ranked in lists}
    indexes: dict[str, dict[str, int]] = {}

    def column_of(found: Review | SampledLabel) -> int | None:
        if (ranked := by_id.get(found.query_id)) is None:
            return None
        if ranked.query_id not in indexes:
            indexes[ranked.query_id] = {doc: index for index, doc in enumerate(ranked.doc_ids)}
        index = indexes[ranked.query_id].get(found.doc_id)
        shown = found.query_hash, found.passage_hash
        if index is None or not same_texts(
            shown, (ranked.query_hash, ranked.passage_hashes[index])
        ):
            return None
        return starts[ranked.query_id] + index

    missed = np.zeros(votes.offsets[-1], np.bool_)
    misses = await runs.missed_ranks(connection, dataset, revision)
    missed[[starts[query_id] - 1 + rank for query_id, ranks in misses for rank in ranks]] = True
    readable = [
        bool(r.query_hash and key) and key != EMPTY_HASH for r in lists for key in r.passage_hashes
    ]
    sampler = Sampler(
        dataset.name,
        random_keys(dataset.name, votes.query_ids, [ranked.doc_ids for ranked in lists]),
        stratify(missed, votes.offsets),
        np.array(readable, np.bool_),
    )
    offered = await reviews.read(connection, dataset)
    declared = await imported.read_sampled(connection, labelled.raters.sources)
    covered = {
        other: await _also_in(connection, dataset, other, labelled)
        for other in sorted({label.revision for label in declared} - {revision})
    }
    return SamplingFrame(
        labelled,
        sampler,
        [(column, review) for review in offered if (column := column_of(review)) is not None],
        [
            column
            for label in declared
            if (column := column_of(label)) is not None
            and (label.revision == revision or covered[label.revision][column])
        ],
        list(covered.values()),
    )


async def _also_in(
    connection: Connection, dataset: Dataset, revision: int, labelled: Labelled
) -> Bools:
    """The candidates that another revision has too, with the same texts."""
    then = {
        (ranked.query_id, doc_id): (ranked.query_hash, key)
        for ranked in (await candidates.read(connection, dataset, revision)).values()
        for doc_id, key in zip(ranked.doc_ids, ranked.passage_hashes, strict=True)
    }
    same = [
        (old := then.get((ranked.query_id, doc_id))) is not None
        and same_texts(old, (ranked.query_hash, key))
        for ranked in labelled.lists
        for doc_id, key in zip(ranked.doc_ids, ranked.passage_hashes, strict=True)
    ]
    return np.array(same, np.bool_)
