"""The checks on a query and its candidates as they are posted."""

import math
from collections.abc import Callable
from contextlib import suppress
from types import NoneType
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    ValidationInfo,
    WrapSerializer,
    WrapValidator,
)
from pydantic.dataclasses import dataclass as validated
from typing_extensions import TypedDict

from semrecall.core.data.candidates import Candidate, Columns, Query, to_columns
from semrecall.core.data.records import as_candidate, as_query
from semrecall.core.data.text import storable
from semrecall.core.errors import InvalidInputError
from semrecall.schemas.values import MAX_ID_BYTES, FieldIn, Id, Score, Tag, Text

_STRICT = ConfigDict(extra="forbid", defer_build=True)


# A slotted dataclass takes a fifth of a model's memory, and a batch may hold a million.
@validated(slots=True, config=_STRICT)
class PostedCandidate(Candidate):
    """A passage that a search returned. It may also be a bare string.

    A `title` is put before the text. Other tools' names for the text, such as `contents`, and
    rank_llm's `docid` and `doc` are accepted too.
    """

    id: Annotated[
        Id | None, Field(description="If you leave it out, it is made from the text.")
    ] = None
    text: Text | None = None
    score: Annotated[
        Score | None,
        Field(
            description="Its score in the exact search. Give one to all of a query's candidates, "
            "or to none."
        ),
    ] = None
    fields: dict[Text, FieldIn] | None = None
    """Values such as a brand or a price. `judged_fields` says which of them the judges see."""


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


class CandidateColumns(TypedDict, total=False):
    """The candidates as lists of one length. This form is read fastest."""

    ids: list[Id | None]
    texts: list[Text | None]
    scores: list[Score | None]


def _read_candidates(value: object, one_by_one: Callable[[object], Any]) -> Any:
    if (columns := to_columns(value)) is None:
        if isinstance(value, dict):
            raise ValueError("give a list, or `ids`, `texts` and `scores` as lists of one length")
        return one_by_one(value)
    return _if_plain(columns) or one_by_one([candidate.as_json() for candidate in columns])


def _if_plain(columns: Columns) -> Columns | None:
    """What `PostedCandidate` would make of them, if a look at each whole column can tell."""
    from semrecall.core.data.ids import to_ids  # with NumPy, which a small command does without

    ids, texts, scores = columns.ids, columns.texts, columns.scores
    with suppress(InvalidInputError, TypeError):
        if set(map(type, ids)) != {NoneType}:
            ids = to_ids(ids)
            if 4 * max(map(len, ids), default=0) > MAX_ID_BYTES:
                return None
        if set(map(type, texts)) != {NoneType}:
            whole = "".join(texts)
            texts = texts if storable(whole) is whole else list(map(storable, texts))
        kinds = set(map(type, scores))
        if kinds == {NoneType} or (kinds == {float} and math.isfinite(sum(scores))):
            return Columns(ids, texts, scores, columns.fields)
    return None


def _write_candidates(value: object, one_by_one: Callable[[object], Any]) -> Any:
    """Both forms alike, so that either repeats a request that has an idempotency key."""
    return value.as_records() if isinstance(value, Columns) else one_by_one(value)


@validated(frozen=True, kw_only=True, config=_STRICT)
class PostedQuery(Query):
    id: Annotated[
        Id | None, Field(description="If you leave it out, it is made from the text.")
    ] = None
    text: Text | None = None
    context: Annotated[Text | None, Field(description="Shown to the judges with the query.")] = None
    tags: dict[Text, Tag] = Field(
        default={},
        description='Such as `{"topic": "leave"}`, for `group_by`. Judges never see them.',
    )
    candidates: Annotated[
        list[CandidateIn],
        FailFast(),
        WrapValidator(
            _read_candidates, json_schema_input_type=list[CandidateIn] | CandidateColumns
        ),
        WrapSerializer(_write_candidates),
        Field(description="The query's candidates, best first."),
    ]


QueryIn = Annotated[PostedQuery, BeforeValidator(as_query)]
