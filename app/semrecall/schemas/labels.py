"""Labels as they are asked for, imported and read."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, NotRequired, Self, TypeVar

from pydantic import (
    AliasChoices,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    StrictFloat,
)
from pydantic.dataclasses import dataclass as validated
from typing_extensions import TypedDict

from semrecall.core.consensus.learned import Method, Rule
from semrecall.core.result import Result
from semrecall.schemas.batches import (
    DEFAULT_MAX_CALLS,
    DEFAULT_MAX_COST_USD,
    Batch,
    BatchRequest,
    Calls,
    Dollars,
)
from semrecall.schemas.candidates import PostedQuery, SearchHit
from semrecall.schemas.rubrics import NamedRubric
from semrecall.schemas.values import Id, Name, Page, Request, Text, Whole

_T = TypeVar("_T")


def _bare(value: object) -> Any:
    return {"text": value} if isinstance(value, str) else value


class LooseQuery(Request, extra="ignore"):
    id: Id | None = Field(default=None, validation_alias=AliasChoices("id", "qid"))
    text: Text
    context: Text | None = None


class JudgeRequest(Request, extra="ignore"):
    """One query. The other fields are as in a batch. Requests of rank_llm and umbrela work too."""

    query: Annotated[LooseQuery, BeforeValidator(_bare, json_schema_input_type=LooseQuery | str)]
    judged_fields: list[Text] | None = None
    candidates: Annotated[
        list[SearchHit],
        FailFast(),
        Field(
            description="As in a batch, but unknown keys are ignored, so you can send your "
            "search hits as they are."
        ),
    ]
    context: Text | None = None
    judges: Annotated[list[Name], Field(min_length=1)] | None = None
    rubric: Name | NamedRubric | None = None
    max_cost_usd: Dollars = DEFAULT_MAX_COST_USD
    max_calls: Calls = DEFAULT_MAX_CALLS
    dry_run: Literal[False] = False
    """For an estimate, use `POST /v1/batches`."""

    def as_batch(self) -> BatchRequest:
        query = PostedQuery(
            id=self.query.id,
            text=self.query.text,
            context=self.query.context or self.context,
            candidates=self.candidates,
        )
        shared = ("judges", "rubric", "judged_fields", "max_cost_usd", "max_calls")
        stated = {name: getattr(self, name) for name in shared if name in self.model_fields_set}
        return BatchRequest(queries=[query], **stated)


class Label(TypedDict):
    """One judge's or source's answer. With no grade and no error, it is pending or was not asked
    for.
    """

    grade: int | None
    error: NotRequired[str]
    """Why the judge gave no grade, such as `refused`; docs/troubleshooting.md lists the codes."""
    detail: NotRequired[str]
    reason: NotRequired[str]
    """The judge's reason for its grade, if it is configured with `explain`."""
    score: NotRequired[float]
    """The score of a reranker or a local judge."""
    truncated: NotRequired[bool]
    """The judge did not see the whole text."""
    empty: NotRequired[bool]
    """The passage is empty, so it counts as not relevant and no judge was asked."""
    lapsed: NotRequired[bool]
    """An imported label that is left out, as the query or passage now has a different text."""
    model: NotRequired[str]
    input_tokens: NotRequired[int | None]
    output_tokens: NotRequired[int | None]
    cost_usd: NotRequired[float | None]
    created_at: NotRequired[datetime]


@dataclass(frozen=True, slots=True)
class LabelledCandidate:
    query_id: str
    doc_id: str
    rank: int
    relevant: bool | None
    """The verdict of the panel, or of people. None while a missing label could change it."""
    grade: int | None
    """The median of their grades. None while a missing label could change it."""
    disputed: bool
    """The votes on it are split."""
    labels: dict[str, Label]


@dataclass(frozen=True)
class VerdictPage(Page[_T]):
    consensus: Method
    """How the labels were combined into these verdicts."""
    consensus_note: str | None
    """Why that is not the dataset's own method, or why to be careful with it."""

    @classmethod
    def of(cls, page: Page[_T], rule: Rule) -> Self:
        return cls(page.items, page.next, rule.method, rule.note)


@dataclass(frozen=True)
class JudgeReply(VerdictPage[LabelledCandidate]):
    batch: Batch


@dataclass(frozen=True)
class LabelFilter:
    query: str | None = None
    judge: str | None = None
    disputed: bool | None = None
    failed: bool | None = None


@dataclass(frozen=True)
class SemanticNeighbors:
    query_id: str
    neighbors: list[str]
    """The relevant candidates, by rank."""
    undecided: int
    """How many candidates have no verdict yet."""


@dataclass(frozen=True)
class QueryGrades:
    """Each list has a value for each candidate, by rank. A grade that is absent is None."""

    query_id: str
    doc_ids: list[str]
    grades: list[int | None]
    """The panel's grades."""
    by_human: list[bool]
    """Whether people decided that grade."""
    raters: dict[str, list[int | None]]
    """The grades of each judge and each imported source."""


@dataclass(frozen=True)
class UnmatchedLabels:
    """One source's grades for documents that are not among a query's candidates."""

    source: str
    query_id: str
    doc_ids: list[str]
    grades: list[int]


@validated(slots=True, config=ConfigDict(extra="forbid"))
class LabelIn:
    query_id: Id
    doc_id: Id
    grade: Annotated[StrictFloat | Text, Field(description="A grade of the scale, or its name.")]


class ImportRequest(Request):
    source: Name
    """A name for whoever made the labels. It cannot be a judge's or a reviewer's."""
    kind: Literal["human", "model"] | None = None
    """Needed for a new source. Human labels override the panel's verdict, and a model joins the
    panel.
    """
    scale: list[Whole] | dict[int, Text] | None = None
    """All valid grades: a list, or with names as in `{"0": "bad", "1": "good"}`. By default the
    rubric's.
    """
    relevant_from: Whole | None = None
    """The lowest grade that counts as relevant. Without it, a new source has the grades 0 and 1."""
    random_sample: bool | None = Field(
        default=None,
        description="True if people labelled pairs drawn at random from all of the dataset's "
        "candidates, without seeing the judges' answers. False takes that back for these pairs.",
    )
    labels: Annotated[list[LabelIn], FailFast()]


@dataclass(frozen=True, repr=False)
class ImportReport(Result):
    source: str
    imported: int
    changed: int
    """How many replaced another grade from the same source."""
    unmatched: int
    """How many are for documents that are not candidates. They count once those are."""
