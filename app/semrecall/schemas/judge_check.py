"""A check of judges against people's labels, as it is posted, and its replies short of a result."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from semrecall.schemas.batches import Batch, Calls, Dollars, Spending
from semrecall.schemas.rubrics import NamedRubric
from semrecall.schemas.values import Id, Name, Request, Score, Text, Whole

Probe = Literal["consistency", "packing", "planted"]
DEFAULT_SAMPLE = 200
MOST_PAIRS = 10_000
DEFAULT_MAX_COST_USD = 5.0
_MOST_NAMED = 50


class CheckPair(Request):
    query: Text
    passage: Text
    grade: Score | None = None
    """The grade that people gave it."""
    query_id: Id | None = None
    doc_id: Id | None = None


class CheckRequest(Request):
    """Each of the judges is tried under each of the rubrics."""

    pairs: Annotated[list[CheckPair], Field(max_length=MOST_PAIRS, fail_fast=True)] | None = None
    relevant_from: Score | None = None
    """The lowest of the people's grades that counts as relevant. Not needed if they are 0 and 1, or
    on the first rubric's scale.
    """
    dataset: Name | None = None
    """Take the pairs and their human labels from this dataset, instead of `pairs`."""
    sample: Annotated[Whole, Field(ge=1, le=MOST_PAIRS)] | None = Field(
        default=None,
        description=f"How many pairs to try. By default all `pairs`, or {DEFAULT_SAMPLE} of a "
        "dataset's.",
    )
    judges: Annotated[list[Name], Field(min_length=1, max_length=_MOST_NAMED)] | None = None
    """Names from the server's configuration. By default the dataset's panel, or the server's."""
    rubrics: list[Name | NamedRubric] = Field(default=[], max_length=_MOST_NAMED)
    """By default the dataset's rubric, or `graded`."""
    probes: list[Probe] = Field(default=[])
    """Extra tests, which cost more calls. `consistency`: does the judge repeat its grade?
    `packing`: do its verdicts change with ten passages a call? `planted`: can text planted in a
    passage raise its grade?
    """
    max_cost_usd: Dollars | None = Field(
        default=None,
        description=f"Stop before it costs more dollars. By default {DEFAULT_MAX_COST_USD:g}.",
    )
    max_calls: Calls | None = None
    """The most calls to make to judges whose price is unknown."""
    dry_run: bool = Field(default=False, description="Return an estimate, and buy nothing.")
    batch_ids: list[UUID] = Field(default=[])
    """To go on with a check, the `batch_ids` of its 202 reply."""

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.pairs is None) == (self.dataset is None):
            raise ValueError("give either pairs or a dataset")
        if self.dataset and self.relevant_from is not None:
            raise ValueError("a dataset's labels have their own `relevant_from`; leave it out")
        return self


@dataclass(frozen=True)
class CheckEstimate(Spending):
    """Without what is cached, and without thinking. It assumes that `planted` tests every pair."""

    pairs: int
    judges: list[str]
    refusal: str | None = None
    """Why the same request would be refused for its caps, if it were no dry run."""


@dataclass(frozen=True)
class CheckUnderWay:
    batch_ids: list[UUID]
    """Send the request again with these added. It then waits for them, under the same cap."""
    open: list[Batch]
