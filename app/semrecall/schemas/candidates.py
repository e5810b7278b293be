"""A query and its candidates."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, FailFast, Field
from pydantic.dataclasses import dataclass as validated

from semrecall.schemas.values import FieldIn, Id, Request, Score, Tag, Text


# A slotted dataclass takes a fifth of a model's memory, and a batch may hold a million.
@validated(slots=True, config=ConfigDict(extra="forbid"))
class Candidate:
    id: Annotated[Id | None, Field(description="Derived from the text if absent.")] = None
    text: Text | None = None
    score: Annotated[Score | None, Field(description="The exact search's score.")] = None
    fields: dict[Text, FieldIn] | None = None


def _bare_text(value: object) -> Any:
    return {"text": value} if isinstance(value, str) else value


CandidateIn = Annotated[
    Candidate, BeforeValidator(_bare_text, json_schema_input_type=Candidate | str)
]


class Query(Request):
    id: Id | None = Field(default=None, description="Derived from the text if absent.")
    text: Text | None = None
    context: Text | None = Field(default=None, description="Shown to the judges with the query.")
    tags: dict[Text, Tag] = Field(default={}, description="For `group_by`; never shown to a judge.")
    candidates: Annotated[list[CandidateIn], FailFast(), Field(description="In rank order.")]
