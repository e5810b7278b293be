"""Verdicts on the exact top-k, from a qrels file or from a dataset."""

from dataclasses import dataclass
from itertools import compress, islice, product

import numpy as np

from semrecall.client.blocking import Client
from semrecall.core.arrays import Floats
from semrecall.core.data.ids import EMPTY
from semrecall.core.data.qrels import Qrels, relevance_of
from semrecall.core.data.run import Run
from semrecall.core.data.votes import UNDECIDED, Verdicts
from semrecall.core.errors import InvalidInputError
from semrecall.core.wording import percent
from semrecall.tuning.indexes.base import Truth
from semrecall.tuning.study.trial import Trial
from semrecall.tuning.truth.ids import NAME_THE_ROWS

_MOST_UNLISTED = 0.02
"""Two exact searches differ at the cut, by ties and rounding."""
_QUERIES_PROBED, _RANKS_PROBED = 200, 20


@dataclass(frozen=True)
class Labels:
    verdicts: Verdicts
    """Queries × k."""
    note: str

    @property
    def complete(self) -> bool:
        return not (self.verdicts == UNDECIDED).any()

    def semantic(self, trial: Trial, weights: Floats | None) -> Floats:
        return trial.semantic(self.verdicts, weights)[0]


def from_qrels(truth: Truth, qrels: Qrels, relevant_from: float | None) -> Labels:
    _check_not_shifted(exact := truth.by_id(truth.top), qrels)
    relevance = relevance_of(exact, qrels, relevant_from)
    verdicts = np.zeros(truth.top.ids.shape, np.int8)
    verdicts[truth.top.ids != EMPTY] = relevance.verdicts
    return Labels(verdicts, " ".join(relevance.notes(truth.k)))


def _check_not_shifted(exact: Run, qrels: Qrels) -> None:
    """Row numbers pass for ids that count from 1: those of the queries, the documents or both."""

    def moved(one: str, by: int) -> str:
        return str(int(one) + by) if by and one.isdecimal() and len(one) < 20 else one

    labels, lists = qrels.to_dict(), [*islice(exact.rankings().items(), _QUERIES_PROBED)]
    listed = {
        (by_query, by_doc): sum(
            moved(doc_id, by_doc) in labels.get(moved(query_id, by_query), ())
            for query_id, found in lists
            for doc_id in found.ids[:_RANKS_PROBED]
        )
        for by_query, by_doc in product((0, 1), repeat=2)
    }
    best = max(listed, key=listed.__getitem__)
    # Far more than chance gives, even where neighboring ids are alike.
    if listed[best] > 2 * listed[0, 0] + 20:
        sides = " and ".join(compress(("queries", "documents"), best))
        raise InvalidInputError(
            f"the ids of the {sides} are off by one. In a sample, {qrels.name!r} lists "
            f"{listed[0, 0]:,} exact neighbors, but would list {listed[best]:,} with 1 added to "
            f"those ids. {NAME_THE_ROWS}"
        )


def from_dataset(truth: Truth, client: Client, dataset: str) -> Labels:
    stored = {(found.query_id, found.doc_id): found.relevant for found in client.labels(dataset)}
    if extra := {query_id for query_id, _ in stored}.difference(truth.query_ids):
        raise InvalidInputError(
            f"dataset {dataset!r} has queries that {truth.name} lacks, such as {min(extra)!r}"
        )
    pairs = [
        (q, doc_id)
        for q, ranked in truth.by_id(truth.top).rankings().items()
        for doc_id in ranked.ids
    ]
    k, unlisted = truth.k, [pair for pair in pairs if pair not in stored]
    if len(unlisted) > _MOST_UNLISTED * len(pairs):
        raise InvalidInputError(
            f"dataset {dataset!r} lacks {percent(len(unlisted) / len(pairs))} of the exact "
            f"top-{k}, such as document {unlisted[0][1]!r} of query {unlisted[0][0]!r}. If it has "
            "fewer neighbors per query, give that number as --k; if it comes from other vectors, "
            "tune without --dataset"
        )
    found = [UNDECIDED if (verdict := stored.get(pair)) is None else verdict for pair in pairs]
    verdicts = np.zeros(truth.top.ids.shape, np.int8)
    verdicts[truth.top.ids != EMPTY] = found
    known = percent(1 - found.count(UNDECIDED) / len(found))
    return Labels(verdicts, f"Dataset {dataset} has verdicts on {known} of the exact top-{k}.")
