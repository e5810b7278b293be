"""A batch as it is posted, and as it is reported."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import FailFast, Field

from semrecall.core.data.scores import ScoreKind
from semrecall.core.result import Result
from semrecall.core.wording import dollars
from semrecall.schemas.candidates import QueryIn
from semrecall.schemas.rubrics import NamedRubric
from semrecall.schemas.values import Name, Request, Text, Whole

DEFAULT_MAX_COST_USD = 50.0
DEFAULT_MAX_CALLS = 100_000

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False, strict=True)]
Calls = Annotated[Whole, Field(ge=0, lt=2**53)]


class BatchRequest(Request):
    """Settings that are left out come from the dataset, or else from the server."""

    queries: Annotated[list[QueryIn], FailFast(), Field(min_length=1)]
    dataset: Name | None = Field(default=None, description="A new one is made if absent.")
    judges: list[Name] | None = Field(default=None, description="`[]` stores and judges nothing.")
    rubric: Name | NamedRubric | None = None
    score_kind: ScoreKind | None = None
    judged_fields: list[Text] | None = Field(
        default=None, description="The `fields` that judges see."
    )
    pool: bool | None = Field(default=None, description="Merge candidates into each query's list.")
    replace: bool = Field(default=False, description="Drop the dataset's other queries.")
    strategy: Literal["all", "on_demand"] = "all"
    max_cost_usd: Dollars = Field(
        default=DEFAULT_MAX_COST_USD,
        description="If you state it, a judge of unknown price needs `max_calls` too.",
    )
    max_calls: Calls = Field(default=DEFAULT_MAX_CALLS, description="For judges of unknown price.")
    part_of: UUID | None = Field(
        default=None, description="An earlier batch of the dataset, whose caps this one shares."
    )
    dry_run: bool = Field(default=False, description="Return an estimate, and store nothing.")


@dataclass(frozen=True)
class Caps:
    """For a command that makes several requests. None is a cap that the user did not state."""

    max_cost_usd: float | None = None
    max_calls: int | None = None
    default_usd: float = DEFAULT_MAX_COST_USD

    def for_request(self, spent_usd: float = 0, calls_made: int = 0) -> dict[str, Any]:
        """What is left of them."""
        usd = self.default_usd if self.max_cost_usd is None else self.max_cost_usd
        calls = DEFAULT_MAX_CALLS if self.max_calls is None else self.max_calls
        left = {"max_cost_usd": max(usd - spent_usd, 0), "max_calls": max(calls - calls_made, 0)}
        if self.max_cost_usd is not None and self.max_calls is None:
            del left["max_calls"]  # so that a judge of unknown price is refused
        return left


class ResumeRequest(Request):
    max_cost_usd: Dollars | None = None
    max_calls: Calls | None = None
    accept_model: bool = Field(
        default=False, description="Take the answers of the model that a provider has rerouted to."
    )


Status = Literal["queued", "running", "paused", "done", "partial", "cancelled"]
Cap = Literal["max_cost_usd", "max_calls"]


@dataclass(frozen=True)
class LabelCounts:
    """`total` is candidates times judges, and the sum of the rest."""

    total: int
    cached: int
    judged: int
    failed: int
    pending: int
    skipped: int


@dataclass(frozen=True)
class Spending:
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """None if a price is unknown."""


@dataclass(frozen=True)
class JudgeProgress(LabelCounts):
    calls: int
    input_tokens: int | None
    """None if the provider does not report tokens."""
    output_tokens: int | None
    cost_usd: float | None
    """Failed calls included. None if the price or the tokens are unknown."""
    cap: Cap
    """The one that holds this judge: `max_calls` if its price is unknown."""
    paused: str | None
    """The cause and the fix."""
    pause_code: str | None
    resumes_by_itself: bool
    workers: int
    """How many are configured with this judge. With none, its labels stay pending."""
    held_back: str | None
    """While 429s slow the judge: `held to about 50 calls a second by ...`."""


@dataclass(frozen=True)
class FailureCount:
    judge: str
    error: str
    labels: int
    detail: str
    """That of one of them: the cause and the fix."""
    retry_helps: bool
    """If not, resuming would fail in the same way until the judge is changed."""


@dataclass(frozen=True, repr=False)
class Batch(Result):
    id: UUID
    dataset: str | None
    dataset_deleted: bool
    revision: int | None
    strategy: str
    status: Status
    reason: str | None
    """Why it is paused."""
    labels: LabelCounts
    judges: dict[str, JudgeProgress]
    cost_usd: float | None
    known_cost_usd: float
    """Of the calls whose price is known."""
    committed_usd: float
    """What counts against the cap: the cost, and the worst case of calls with no reply yet."""
    max_cost_usd: float
    max_calls: int
    other_parts: list[UUID]
    """The batches that share these caps. They are cancelled and resumed with this one."""
    created_at: datetime
    finished_at: datetime | None
    failures: list[FailureCount] | None
    """Why labels failed. None while it is being judged, once it is cancelled, and in a list."""
    replaced: int | None = None
    """How many queries got different candidates from it. None if that was not counted."""

    @property
    def ids(self) -> tuple[UUID, ...]:
        """Of the batches that these figures cover."""
        return (self.id,)

    @property
    def ended(self) -> bool:
        return self.status in ("done", "partial", "cancelled")

    @property
    def at_rest(self) -> bool:
        """It has ended, or stays paused until its owner resumes it."""
        waiting = any(judge.resumes_by_itself for judge in self.judges.values())
        return self.ended or (self.status == "paused" and not waiting)


@dataclass(frozen=True)
class JudgeEstimate(Spending, LabelCounts):
    cap: Cap


@dataclass(frozen=True, repr=False)
class BatchEstimate(Result, Spending):
    """What a batch would buy, net of the cache. Output tokens leave out any thinking."""

    dataset: str | None
    labels: LabelCounts
    judges: dict[str, JudgeEstimate]
    max_cost_usd: float
    max_calls: int
    dry_run: Literal[True] = True
    at_most: Spending | None = None
    """For `judge_missing`, whose other figures cover only the first round."""
    replaced: int = 0
    """The dataset's queries whose candidates it would replace by different ones."""
    panel: list[str] = field(default_factory=list)
    """The dataset's after the batch, which may have more than the batch's `judges`."""
    notes: list[str] = field(default_factory=list)


def describe_caps(batch: Batch | BatchEstimate) -> str:
    """Only those that hold one of its judges."""
    applying = {judge.cap for judge in batch.judges.values()}
    if "max_calls" not in applying:
        return dollars(batch.max_cost_usd)
    calls = f"{batch.max_calls:,} calls to judges of unknown price"
    return f"{dollars(batch.max_cost_usd)}, or {calls}" if "max_cost_usd" in applying else calls


def describe_replaced(batch: Batch | BatchEstimate) -> str:
    return (
        f"This replaces the candidates of {batch.replaced:,} of the queries in dataset "
        f"{batch.dataset!r} with different ones. Later runs are scored against the new ones, and "
        "earlier revisions are kept."
    )
