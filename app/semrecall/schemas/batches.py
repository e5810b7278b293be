"""A batch as it is posted, and as it is reported."""

from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from numbers import Real
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import FailFast, Field

from semrecall.core.choices import ScoreKind
from semrecall.core.errors import InvalidInputError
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
    """Settings that you leave out come from the dataset, or else from the server."""

    queries: Annotated[list[QueryIn], FailFast(), Field(min_length=1)]
    """A query replaces the dataset's query of the same id. The others stay, unless `replace`."""
    dataset: Name | None = None
    """The dataset to store them in, which is created if need be. By default a new one."""
    judges: list[Name] | None = None
    """Names from the server's configuration. Any that are new to the dataset join its panel. `[]`
    stores the candidates, with or without texts, and judges nothing.
    """
    rubric: Name | NamedRubric | None = None
    """How the judges grade: `graded` (the default), `binary`, `esci`, a rubric from the server's
    configuration, or one written out.
    """
    score_kind: ScoreKind | None = None
    """What the candidates' scores mean. Tolerant Recall needs it."""
    judged_fields: list[Text] | None = None
    """The `fields` that judges see, as `name: value` lines before the text. By default they see all
    fields of a candidate without text, and none of one with text.
    """
    pool: bool | None = None
    """Add to each query's candidates instead of replacing them, to collect labels for several runs.
    Such a dataset has measures like nDCG, but no recalls.
    """
    replace: bool = False
    """Remove the dataset's queries that this batch lacks."""
    strategy: Literal["all", "on_demand"] = "all"
    """`all` buys every label now. `on_demand` buys none until `judge_missing` needs them."""
    max_cost_usd: Dollars = DEFAULT_MAX_COST_USD
    """The batch pauses before it costs more than this many dollars. If you state it and a judge's
    price is unknown, state `max_calls` too.
    """
    max_calls: Calls = DEFAULT_MAX_CALLS
    """The batch pauses after this many calls to judges whose price is unknown."""
    part_of: UUID | None = None
    """For an input that you send in parts: the id of the first part's batch. The parts share its
    caps, and are cancelled and resumed together.
    """
    dry_run: bool = False
    """Return an estimate of the calls, tokens and cost, and store nothing."""


@dataclass(frozen=True)
class Caps:
    """For a command that makes several requests. None is a cap that the user did not state."""

    max_cost_usd: float | None = None
    max_calls: int | None = None
    default_usd: float = DEFAULT_MAX_COST_USD

    def __post_init__(self) -> None:
        for name, cap in (("max_cost_usd", self.max_cost_usd), ("max_calls", self.max_calls)):
            # Nothing is ever over NaN.
            if cap is not None and not (isinstance(cap, Real) and 0 <= float(cap) < inf):
                raise InvalidInputError(f"`{name}` must be a number from 0 up, not {cap!r}")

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
    """A new cap on the cost, which includes what is already spent. By default it stays."""
    max_calls: Calls | None = None
    """A new cap on the calls to judges whose price is unknown. By default it stays."""
    accept_model: bool = False
    """After a `model_changed` pause, accept the answers of the model that answers now."""


Status = Literal["queued", "running", "paused", "done", "partial", "cancelled"]
Cap = Literal["max_cost_usd", "max_calls"]


@dataclass(frozen=True)
class LabelCounts:
    """`total` is candidates times judges, and the sum of the rest."""

    total: int
    cached: int
    """Labels that were already there, or that an overlapping batch paid for."""
    judged: int
    """Labels that this batch bought."""
    failed: int
    pending: int
    skipped: int
    """Empty passages, which count as not relevant, and labels that an `on_demand` or cancelled
    batch did not buy.
    """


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
    """Which cap limits this judge: `max_calls` if its price is unknown."""
    paused: str | None
    """If this judge is paused, the cause and what to do about it."""
    pause_code: str | None
    """The cause for programs, such as `cost_cap`; docs/troubleshooting.md lists them."""
    resumes_by_itself: bool
    workers: int
    """How many running workers are configured with this judge. With 0, its labels stay pending."""
    held_back: str | None
    """Says so while the provider's rate limit slows this judge."""


@dataclass(frozen=True)
class FailureCount:
    judge: str
    error: str
    labels: int
    detail: str
    """The cause of one of these failures, and what to do about it."""
    retry_helps: bool
    """If false, resuming would fail in the same way until the judge is changed."""


@dataclass(frozen=True, repr=False)
class Batch(Result):
    id: UUID
    dataset: str | None
    dataset_deleted: bool
    """While this is true, the batch cannot be resumed."""
    revision: int | None
    strategy: str
    status: Status
    """`paused`: every judge with work left is paused. `done`: it has ended. `partial`: it has ended
    with failed labels, which resuming retries.
    """
    reason: str | None
    """Why it is paused, and what to do about it."""
    labels: LabelCounts
    judges: dict[str, JudgeProgress]
    cost_usd: float | None
    """What the replies said was billed, failed calls included. None if a price is unknown."""
    known_cost_usd: float
    """The cost of the calls whose price is known."""
    committed_usd: float
    """What counts against the cap: the cost, plus the most that unanswered calls could cost."""
    max_cost_usd: float
    max_calls: int
    other_parts: list[UUID]
    """The batches that share these caps. They are cancelled and resumed with this one."""
    created_at: datetime
    finished_at: datetime | None
    failures: list[FailureCount] | None
    """Why labels failed. None while the batch runs, once it is cancelled, and in a list."""
    replaced: int | None = None
    """How many queries' candidates it replaced with different ones. None if not counted."""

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

    @property
    def in_rounds(self) -> bool:
        """Its pending labels are then only those of the present round."""
        return self.strategy == "misses_first"

    @property
    def to_finish(self) -> float | None:
        """What the pending labels cost at each judge's rate so far, if all have one."""
        total = 0.0
        for judge in (judge for judge in self.judges.values() if judge.pending):
            if judge.cost_usd is None or not judge.judged:
                return None
            total += judge.pending * judge.cost_usd / (judge.judged + judge.failed)
        return total


@dataclass(frozen=True)
class JudgeEstimate(Spending, LabelCounts):
    cap: Cap


@dataclass(frozen=True, repr=False)
class BatchEstimate(Result, Spending):
    """What a batch would buy beyond the cache. It assumes four bytes a token, and no thinking."""

    dataset: str | None
    labels: LabelCounts
    judges: dict[str, JudgeEstimate]
    max_cost_usd: float
    max_calls: int
    dry_run: Literal[True] = True
    at_most: Spending | None = None
    """For `judge_missing`, the most that all rounds could buy. The rest covers only the first."""
    replaced: int = 0
    """How many queries' candidates it would replace with different ones."""
    panel: list[str] = field(default_factory=list)
    """The dataset's panel after the batch, which may have more than the batch's `judges`."""
    notes: list[str] = field(default_factory=list)
    refusal: str | None = None
    """Why the same request would be refused for its caps, if it were no dry run."""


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
