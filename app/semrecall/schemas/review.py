"""Review: people grade one pair at a time, blind."""

from dataclasses import dataclass
from hashlib import sha256

from semrecall.core.review.sampling import Reason, Stratum
from semrecall.schemas.labels import Label
from semrecall.schemas.values import Id, Name, Request, Whole


class ReviewerRequest(Request):
    reviewer: Name
    """The person's name. Their labels are stored as a human source of this name."""


class SkipRequest(ReviewerRequest):
    query_id: Id
    doc_id: Id


class AnswerRequest(SkipRequest):
    grade: Whole
    """One of the `grades` that came with the pair."""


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

    @property
    def digest(self) -> str:
        """Tells these texts from others that the same ids have had."""
        return sha256(repr((self.query, self.context, self.passage)).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class NextPair:
    pair: ReviewPair | None
    """None when nothing is left for this reviewer."""


@dataclass(frozen=True)
class Undone:
    pair: ReviewPair | None
    """The pair, which is now the reviewer's next. None if its text has changed."""
    query_id: str
    doc_id: str
    grade: int | None
    """The grade that was taken back. None for a skip."""


@dataclass(frozen=True)
class Reveal:
    query_id: str
    doc_id: str
    query: str | None
    passage: str | None
    changed: bool
    """The pair was replaced or removed before the answer came, so it has no texts or `labels`.

    The grade is kept for the texts that were shown.
    """
    grade: int
    """The reviewer's grade."""
    relevant: bool
    """Whether that grade counts as relevant."""
    labels: dict[str, Label]
    """The panel's answers."""
    reason: Reason
    """Why the pair was offered: drawn at `random`, or because its verdict is the most
    `uncertain`.
    """
    stratum: Stratum
    """Its group in the sample: `missed` by a stored run, in a `hard` query that has many misses, or
    `other`.
    """
    rate: float | None
    """For a random draw, the share of its stratum that had been drawn by then."""


@dataclass(frozen=True)
class StratumProgress:
    candidates: int
    sampled: int
    rate: float | None


@dataclass(frozen=True)
class ReviewProgress:
    candidates: int
    """How many pairs have texts to read. Copies under other ids count once."""
    answered: int
    remaining: int
    skipped: int
    """How many of the remaining pairs were skipped."""
    random: int
    """How many of the answered pairs were drawn at random. The rest were `uncertain`."""
    uncertain: int
    reviewers: dict[str, int]
    """For each reviewer, how many of their answers still apply."""
    sample: dict[Stratum, StratumProgress]
    """The random sample as it stands, with imported labels that were declared one."""
    waiting: int
    """Random answers that are left out of the sample until the pairs before them are reviewed."""
    to_restore: int
    """How many pairs must be reviewed before those count again. They are offered first."""
