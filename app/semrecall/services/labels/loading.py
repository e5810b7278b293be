"""Gathers every rater's grades for some candidate lists, and the verdicts that follow."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, count, pairwise

import numpy as np

from semrecall.core.arrays import Bools
from semrecall.core.consensus.learned import MAJORITY, Rule, decide, learn
from semrecall.core.consensus.majority import Consensus, majority
from semrecall.core.data.candidates import CandidateList
from semrecall.core.data.packed import with_hash
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.text import EMPTY_HASH
from semrecall.core.data.votes import MISSING, Grades, Rater, Verdicts, Votes
from semrecall.store import kept
from semrecall.store.cache import labels, pieces
from semrecall.store.cache.labels import LabelKey
from semrecall.store.cache.pieces import PartlyJudged
from semrecall.store.datasets import aligned_grades, candidates, datasets, imported, raters, reviews
from semrecall.store.datasets.datasets import Dataset
from semrecall.store.datasets.raters import PanelJudge, Raters
from semrecall.store.postgres.database import Connection

Cell = tuple[int, int]
"""A rater's row and a candidate's column."""


@dataclass(frozen=True, eq=False)
class Labelled:
    """The rows of `votes` and `lapsed` are the judges, and then the sources."""

    lists: Sequence[CandidateList]
    raters: Raters
    rubric: Rubric
    votes: Votes
    lapsed: Bools
    cut: list[Cell]
    """The labels that are of their passage's start alone."""
    rule: Rule = MAJORITY

    def with_cut_as_missing(self) -> "Labelled":
        """Without the cut labels that the rest of their passage could overturn."""
        grades = self.votes.grades.copy()
        for cell in self.cut:
            if grades[cell] < self.votes.raters[cell[0]].relevant_from:
                grades[cell] = MISSING
        return replace(self, votes=replace(self.votes, grades=grades)) if self.cut else self

    @cached_property
    def tag_names(self) -> list[str]:
        return sorted({name for ranked in self.lists for name in ranked.tags})

    @cached_property
    def empty(self) -> Bools:
        return with_hash(self.lists, EMPTY_HASH)

    @cached_property
    def counted_votes(self) -> Votes:
        # Nobody is asked about an empty passage. It is not relevant, but that is no agreement.
        grades = self.votes.grades.copy()
        for row, rater in zip(grades, self.votes.raters, strict=True):
            if rater.in_panel:
                row[self.empty & (row == MISSING)] = rater.scale[0]
        return replace(self.votes, grades=grades)

    @cached_property
    def majority(self) -> Consensus:
        return majority(self.counted_votes, self.rubric)

    @cached_property
    def consensus(self) -> Consensus:
        return decide(self.rule, self.counted_votes, self.rubric, self.majority, self.empty)

    def verdicts(self) -> dict[str, Verdicts]:
        relevant, spans = self.consensus.relevant, pairwise(self.votes.offsets.tolist())
        return {q: relevant[a:b] for q, (a, b) in zip(self.votes.query_ids, spans, strict=True)}


async def load_dataset(
    connection: Connection,
    dataset: Dataset,
    revision: int,
    who: Raters | None = None,
    query_ids: Collection[str] | None = None,
) -> Labelled:
    """By the dataset's own consensus; or by majority, if only some raters or queries are wanted."""
    lists = await candidates.read_packed(connection, dataset, revision, query_ids)

    async def by_majority(who: Raters) -> Labelled:
        judged, readings = None, [member.reading for member in who.judges]
        made = await datasets.read_revisions(connection, dataset, revision - 1, 1)
        if made and made[0].queries == len(lists):
            judged = await aligned_grades.read(connection, dataset, revision, readings, lists)
        return await load(connection, lists, who, dataset.settings.rubric, judged=judged)

    async def by_own_rule() -> Labelled:
        found = await by_majority(await raters.read(connection, dataset))
        if (method := dataset.settings.consensus) == "majority":
            return found
        rule = await asyncio.to_thread(
            lambda: learn(method, found.votes, found.majority, found.empty)
        )
        return replace(found, rule=rule)

    async def state() -> object:
        return lists, await _raters_state(connection, dataset)

    if who or query_ids is not None:
        return await by_majority(who or await raters.read(connection, dataset))
    return await kept.get(
        ("labels", dataset.id, revision),
        state,
        by_own_rule,
        lambda found: 3 * found.votes.grades.nbytes + 12 * int(found.votes.offsets[-1]),
    )


async def _raters_state(connection: Connection, dataset: Dataset) -> object:
    who, stamps = (
        await raters.read(connection, dataset),
        await raters.read_stamps(connection, dataset),
    )
    return dataset, who, stamps


async def read_state(connection: Connection, dataset: Dataset, revision: int) -> object:
    """Equal for as long as the revision and all its raters' labels and failures stay the same."""
    revisions = await datasets.read_revisions(connection, dataset, revision - 1, 1)
    return revisions, await _raters_state(connection, dataset)


async def load_rule(snapshot: Connection, dataset: Dataset, revision: int) -> Rule:
    """The dataset's consensus, for a part of it. It is learned again only once labels change."""
    if dataset.settings.consensus == "majority":
        return MAJORITY

    async def learned() -> Rule:
        return (await load_dataset(snapshot, dataset, revision)).rule

    state = partial(read_state, snapshot, dataset, revision)
    return await kept.get(("rule", dataset.id, revision), state, learned, lambda _: 1_000_000)


async def load_query(
    snapshot: Connection, dataset: Dataset, revision: int, query_id: str
) -> Labelled:
    """By the dataset's own consensus. It has no list if the revision lacks the query."""
    found = await load_dataset(snapshot, dataset, revision, query_ids=[query_id])
    return replace(found, rule=await load_rule(snapshot, dataset, revision))


async def load(
    connection: Connection,
    lists: Sequence[CandidateList],
    who: Raters,
    rubric: Rubric,
    rule: Rule = MAJORITY,
    judged: Grades | None = None,
) -> Labelled:
    """`judged` has the judges' stored grades, if they have been read."""
    offsets = np.cumsum([0, *(len(ranked.doc_ids) for ranked in lists)], dtype=np.int64)
    voters = [_as_rater(member, rubric) for member in who.judges]
    voters += [
        Rater(source.name, source.kind, tuple(source.scale), source.relevant_from, source.in_panel)
        for source in who.sources
    ]
    grades = np.empty((len(voters), offsets[-1]), np.int8)
    lapsed = np.zeros(grades.shape, np.bool_)
    readings = [member.reading for member in who.judges]
    partly = await partly_judged(connection, who.judges, lists)
    if judged is None:
        judged = await labels.read_grades(connection, readings, lists)
    for row, given in enumerate(judged):
        grades[row] = _on_scale(given.copy(), voters[row])
    for cell, (best, failed) in partly.items():
        if failed:
            rater = voters[cell[0]]
            grade = best if rater.graded else rater.scale[best]
            # The piece that failed might have been the relevant one.
            grades[cell] = grade if grade >= rater.relevant_from else MISSING
    for row, source in enumerate(who.sources, len(who.judges)):
        stored = await imported.read(connection, source, [ranked.query_id for ranked in lists])
        answers = await reviews.read_answers(connection, source) if source.reviews else {}
        grades[row], columns = await asyncio.to_thread(_source_grades, stored, answers, lists)
        lapsed[row, columns] = True
    grades.flags.writeable = lapsed.flags.writeable = False
    votes = Votes(voters, grades, [ranked.query_id for ranked in lists], offsets)
    cut = [cell for cell, found in partly.items() if not found.failed]
    return Labelled(lists, who, rubric, votes, lapsed, cut, rule)


async def partly_judged(
    connection: Connection, judges: Sequence[PanelJudge], lists: Sequence[CandidateList]
) -> dict[Cell, PartlyJudged]:
    """The long passages of which a judge has graded some pieces, but not all."""
    judge_ids = [member.judge.id for member in judges]
    query_hashes = {ranked.query_hash for ranked in lists if ranked.query_hash}
    stored: dict[LabelKey, PartlyJudged] = {}
    for member in judges:
        stored |= await pieces.read_partly_judged(connection, member.reading, query_hashes)
    affected, cells, start = {key.query_hash for key in stored}, {}, 0
    for ranked in lists:
        if ranked.query_hash and ranked.query_hash in affected:
            for column, passage in enumerate(ranked.passage_hashes, start):
                for row, judge_id in enumerate(judge_ids):
                    if found := stored.get(LabelKey(judge_id, ranked.query_hash, passage or b"")):
                        cells[row, column] = found
        start += len(ranked.doc_ids)
    return cells


def _as_rater(member: PanelJudge, rubric: Rubric) -> Rater:
    if member.judge.scores:
        scale = (rubric.scale[0], rubric.relevant_from)
        return Rater(member.name, "judge", scale, rubric.relevant_from, True, graded=False)
    # A batch's report is due under the rubric that it asked, even if the dataset has moved on.
    asked = rubric if rubric.asks_the_same_as(member.judge.rubric) else member.judge.rubric
    return Rater(member.name, "judge", asked.scale, member.least_relevant(asked), True)


def _on_scale(grades: Grades, rater: Rater) -> Grades:
    if not rater.graded:
        answered = grades != MISSING
        grades[answered] = np.take(rater.scale, grades[answered])
    return grades


def _source_grades(
    stored: imported.ByQuery,
    answers: Mapping[tuple[bytes | None, bytes | None], int],
    lists: Sequence[CandidateList],
) -> tuple[Grades, list[int]]:
    """With the columns whose label has lapsed. `answers` has a reviewer's for earlier texts too."""
    starts = list(accumulate((len(ranked.doc_ids) for ranked in lists), initial=0))
    grades, lapsed = np.full(starts[-1], MISSING, np.int8), []
    for ranked, start in zip(lists, starts, strict=False):
        if ranked.query_id not in stored:
            continue
        query, passages = ranked.query_hash, ranked.passage_hashes[:]
        indexes, own = dict(zip(ranked.doc_ids, count(), strict=False)), [MISSING] * len(passages)
        for doc_id, grade, query_hash, passage_hash in stored[ranked.query_id]:
            if (index := indexes.get(doc_id)) is None:
                continue
            if imported.same_texts((query_hash, passage_hash), (query, passages[index])):
                own[index] = grade
            elif (query, passages[index]) in answers:
                own[index] = answers[query, passages[index]]
            else:
                lapsed.append(start + index)
        grades[start : start + len(own)] = own
    return grades, lapsed
