"""Review: people grade one pair at a time, blind."""

from dataclasses import dataclass

from pydantic import Field

from semrecall.core.review.sampling import Reason, Stratum
from semrecall.schemas.labels import Label
from semrecall.schemas.values import Id, Name, Request, Whole


class ReviewerRequest(Request):
    reviewer: Name = Field(description="Their labels are a human source of this name.")


class SkipRequest(ReviewerRequest):
    query_id: Id
    doc_id: Id


class AnswerRequest(SkipRequest):
    grade: Whole


@dataclass(frozen=True)
class ReviewPair:
    """It holds no rank, score, label or reason for the draw: any of them could sway the answer."""

    query_id: str
    doc_id: str
    query: str
    context: str | None
    passage: str
    instructions: str
    grades: dict[int, str]
    relevant_from: int


@dataclass(frozen=True)
class NextPair:
    pair: ReviewPair | None
    """None when nothing is left for this reviewer."""


@dataclass(frozen=True)
class Reveal:
    query_id: str
    doc_id: str
    grade: int
    """The reviewer's, as is `relevant`."""
    relevant: bool
    labels: dict[str, Label]
    """The panel's answers."""
    reason: Reason
    stratum: Stratum
    rate: float | None
    """For a random draw, the share of its stratum that had been drawn with it."""


@dataclass(frozen=True)
class StratumProgress:
    candidates: int
    sampled: int
    rate: float | None


@dataclass(frozen=True)
class ReviewProgress:
    candidates: int
    """Those with a query and a passage to read."""
    answered: int
    remaining: int
    skipped: int
    """Of the remaining ones."""
    random: int
    """Of the answered ones, those drawn at random. The rest were `uncertain`."""
    uncertain: int
    reviewers: dict[str, int]
    """Each one's answers that still hold."""
    sample: dict[Stratum, StratumProgress]
    """The random sample as it stands, with imported labels that were declared one."""
