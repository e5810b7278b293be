"""The agreement report, with the pairs on which the raters differ."""

import asyncio
from dataclasses import dataclass, replace

import numpy as np

from semrecall.core.agreement.report import agreement
from semrecall.core.agreement.results import PairAgreement, QueryAgreement, Statistics
from semrecall.core.arrays import Bools, Ints
from semrecall.core.data.votes import MISSING, UNDECIDED, Votes
from semrecall.core.errors import NotFoundError
from semrecall.core.review.against_people import (
    HumanAgreement,
    against_people,
    verdicts_at,
    wrong_pairs,
)
from semrecall.core.review.sampling import Sample
from semrecall.schemas.metrics import DatasetAgreement
from semrecall.schemas.pages import AgreementChoice
from semrecall.services.context import Context
from semrecall.services.labels.loading import Labelled
from semrecall.services.pages.parts import (
    CandidateRow,
    Heading,
    NumberedPage,
    paginate,
    read_candidates,
    read_heading,
)
from semrecall.services.reports import LabelledDataset
from semrecall.store.postgres.database import Connection

_WORST_QUERIES = 10
_DISPUTES = 10


@dataclass(frozen=True)
class JudgeCheck:
    """A judge against people, on all the pairs that both labelled."""

    figures: HumanAgreement
    wrong: Ints
    """Columns of the votes, those first on which it was surest."""


@dataclass(frozen=True)
class AgreementView:
    heading: Heading
    report: DatasetAgreement
    shown: Statistics
    """The report, or its part for the chosen value of the tag. What follows is about this."""
    raters: PairAgreement | None
    """The two that were chosen. The disputes are then theirs, and not the panel's."""
    worst: list[tuple[QueryAgreement, str | None]]
    """Each with its text."""
    disputes: NumberedPage[CandidateRow]
    checks: dict[str, JudgeCheck]
    wrong: dict[str, NumberedPage[CandidateRow]]
    """For the judges whose wrong pairs are listed."""


async def read_agreement(context: Context, name: str, choice: AgreementChoice) -> AgreementView:
    async with context.reading(name) as (connection, dataset):
        loaded = await LabelledDataset.load(connection, dataset, choice.revision)
        heading = await read_heading(connection, loaded)
        sample = await loaded.read_sample(connection)
        return await agreement_of(connection, loaded, heading, sample, choice)


async def agreement_of(
    connection: Connection,
    loaded: LabelledDataset,
    heading: Heading,
    sample: Sample,
    choice: AgreementChoice,
    every_judge: bool = False,
) -> AgreementView:
    labelled, votes = loaded.labelled, loaded.labelled.votes
    tag = heading.tag(choice.group_by)
    report = await asyncio.to_thread(loaded.agreement, sample, tag)
    shown: Statistics = report
    worst = report.per_query
    wanted = np.ones(votes.grades.shape[1], np.bool_)
    if tag is not None and choice.value is not None:
        shown = _tagged(report, tag, choice.value)
        queries = np.array([r.tags.get(tag) == choice.value for r in labelled.lists])
        wanted = queries.repeat(np.diff(votes.offsets))
        worst = (await asyncio.to_thread(agreement, _only(votes, queries, wanted))).per_query
    checks = await asyncio.to_thread(_checks, labelled, wanted)
    wrong = {
        name: await read_candidates(
            connection, labelled, paginate(check.wrong.tolist(), choice.list_page, _DISPUTES)
        )
        for name, check in checks.items()
        if every_judge or name == choice.judge
    }
    raters = _two(shown, choice.a, choice.b) if choice.a and choice.b else None
    wanted &= _differ(votes, raters) if raters else labelled.consensus.disputed
    columns = paginate(np.flatnonzero(wanted).tolist(), choice.list_page, _DISPUTES)
    disputes = await read_candidates(connection, labelled, columns)
    texts = {ranked.query_id: ranked.text for ranked in labelled.lists}
    listed = [(query, texts[query.query_id]) for query in worst[:_WORST_QUERIES] if query.disputed]
    return AgreementView(heading, report, shown, raters, listed, disputes, checks, wrong)


def _checks(labelled: Labelled, wanted: Bools) -> dict[str, JudgeCheck]:
    votes, decided = labelled.votes, labelled.majority
    columns = np.flatnonzero(wanted & decided.by_human & (decided.relevant != UNDECIDED))
    people = decided.relevant[columns]
    queries = np.searchsorted(votes.offsets, columns, side="right") - 1
    checks = {}
    for rater, grades in zip(votes.raters, votes.grades[:, columns], strict=True):
        if rater.kind != "human" and (grades != MISSING).any():
            values, least = np.where(grades == MISSING, np.nan, grades), rater.relevant_from
            checks[rater.name] = JudgeCheck(
                against_people(verdicts_at(values, least), people, queries),
                columns[wrong_pairs(values, least, people)],
            )
    return checks


def _tagged(report: DatasetAgreement, tag: str, value: str) -> Statistics:
    for group in report.by_tag or []:
        if group.tag == value:
            return group
    raise NotFoundError(f"no query's tag {tag!r} is {value!r}")


def _two(statistics: Statistics, a: str, b: str) -> PairAgreement:
    for pair in statistics.pairs:
        if {pair.a, pair.b} == {a, b}:
            return pair
    raise NotFoundError(f"{a!r} and {b!r} are not two sources that labelled the same pair here")


def _only(votes: Votes, queries: Bools, columns: Bools) -> Votes:
    return replace(
        votes,
        grades=votes.grades[:, columns],
        query_ids=[votes.query_ids[row] for row in np.flatnonzero(queries).tolist()],
        offsets=np.concatenate([[0], np.diff(votes.offsets)[queries].cumsum()]),
    )


def _differ(votes: Votes, pair: PairAgreement) -> Bools:
    rows = [row for row, rater in enumerate(votes.raters) if rater.name in (pair.a, pair.b)]
    one, other = (votes.grades[row] >= votes.raters[row].relevant_from for row in rows)
    differ: Bools = (one != other) & (votes.grades[rows] != MISSING).all(axis=0)
    return differ
