"""The checks on a query and its candidates as they are posted."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, FailFast, Field, ValidationInfo
from pydantic.dataclasses import dataclass as validated

from semrecall.core.data.candidates import Candidate, Query
from semrecall.core.data.records import as_candidate, as_query
from semrecall.schemas.values import FieldIn, Id, Score, Tag, Text

_STRICT = ConfigDict(extra="forbid")


# A slotted dataclass takes a fifth of a model's memory, and a batch may hold a million.
@validated(slots=True, config=_STRICT)
class PostedCandidate(Candidate):
    """A `title` goes before the text. rank_llm's `docid` and `doc` are accepted too."""

    id: Annotated[Id | None, Field(description="Derived from the text if absent.")] = None
    text: Text | None = None
    score: Annotated[Score | None, Field(description="The exact search's score.")] = None
    fields: dict[Text, FieldIn] | None = None


def _leniently(value: object, info: ValidationInfo) -> Any:
    found = as_candidate(value, info.data.get("judged_fields") or ())
    if not isinstance(found, dict):
        return found
    return {key: found.get(key) for key in ("id", "text", "fields")}


CandidateIn = Annotated[
    PostedCandidate, BeforeValidator(as_candidate, json_schema_input_type=PostedCandidate | str)
]
SearchHit = Annotated[
    PostedCandidate, BeforeValidator(_leniently, json_schema_input_type=dict[str, Any] | str)
]
"""A candidate whose other keys are ignored. Its model declares `judged_fields` before it."""


@validated(frozen=True, kw_only=True, config=_STRICT)
class PostedQuery(Query):
    id: Annotated[Id | None, Field(description="Derived from the text if absent.")] = None
    text: Text | None = None
    context: Annotated[Text | None, Field(description="Shown to the judges with the query.")] = None
    tags: dict[Text, Tag] = Field(default={}, description="For `group_by`; never shown to a judge.")
    candidates: Annotated[list[CandidateIn], FailFast(), Field(description="In rank order.")]


QueryIn = Annotated[PostedQuery, BeforeValidator(as_query)]
