"""A dataset's labels as the qrels of the classic measures."""

import asyncio
from collections.abc import Collection, Sequence

import numpy as np

from semrecall.core.compare.measures import Grading
from semrecall.core.data.packed import join_ids
from semrecall.core.data.pairs import Pairs
from semrecall.core.data.qrels import Qrels
from semrecall.core.data.votes import MISSING
from semrecall.core.errors import NotFoundError
from semrecall.formats import PANEL
from semrecall.services.labels.loading import Labelled
from semrecall.store.datasets import imported
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.postgres.database import Connection

_Unmatched = Sequence[tuple[str, str, list[str], list[int]]]


async def read_grading(
    connection: Connection,
    dataset: Dataset,
    revision: int,
    labelled: Labelled,
    source: str | None,
    only: Collection[str] | None = None,
) -> Grading:
    """The panel's grades, or one judge's or source's. A source brings all of its own."""
    names = [PANEL, *(rater.name for rater in labelled.votes.raters)]
    if source is not None and source not in names:
        raise NotFoundError(
            f"the dataset has no judge or source named {source!r}; it has {', '.join(names)}"
        )
    row = names.index(source or PANEL) - 1
    unmatched: _Unmatched = []
    if row >= len(labelled.raters.judges):
        unmatched = await imported.read_unmatched(connection, dataset, revision)
    own = [found for found in unmatched if found[0] == source and (not only or found[1] in only)]
    return await asyncio.to_thread(_grading, labelled, row if row >= 0 else None, own)


def _grading(labelled: Labelled, row: int | None, unmatched: _Unmatched) -> Grading:
    rater = None if row is None else labelled.votes.raters[row]
    by_judges = rater.kind == "judge" if rater else bool(labelled.raters.judges)
    votes = labelled.counted_votes if by_judges else labelled.votes
    grades = (labelled.consensus.grade if row is None else votes.grades[row]).astype(np.int64)
    every = _pairs([(ranked.query_id, ranked.doc_ids) for ranked in labelled.lists])
    graded = np.flatnonzero(grades != MISSING)
    pairs, grades = every.take(graded), grades[graded]
    if unmatched:
        pairs = Pairs.concatenate([pairs, _pairs([found[1:3] for found in unmatched])])
        grades = np.concatenate([grades, *(found[3] for found in unmatched)])
        firsts = np.setdiff1d(np.arange(len(pairs)), pairs.repeats())
        pairs, grades = pairs.take(firsts), grades[firsts]
    rules = rater or labelled.rubric
    # Nobody expects a label from people for every pair.
    undecided = 0 if rater and rater.kind == "human" else len(every) - len(graded)
    name, scale = rater.name if rater else PANEL, tuple(sorted(rules.scale))
    qrels = Qrels(name, pairs, grades, scale, True, rules.relevant_from, undecided)
    return Grading(qrels, every if by_judges else None)


def _pairs(lists: Sequence[tuple[str, Sequence[str]]]) -> Pairs:
    queries = np.arange(len(lists)).repeat([len(doc_ids) for _, doc_ids in lists])
    return Pairs([query_id for query_id, _ in lists], queries, join_ids([ids for _, ids in lists]))
