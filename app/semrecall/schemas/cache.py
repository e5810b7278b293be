"""The label cache on its way from one installation to another."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AwareDatetime, ConfigDict, FailFast, Field
from pydantic.dataclasses import dataclass as validated

from semrecall.core.data.rubric import Rubric
from semrecall.core.result import Result
from semrecall.schemas.batches import Dollars
from semrecall.schemas.values import Request, Score, Text, Whole

_Hash = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
_Tokens = Annotated[Whole, Field(ge=0, lt=2**31)]


@dataclass(frozen=True)
class CachedJudge:
    """A judge under one rubric."""

    fingerprint: str
    identity: dict[str, Any]
    rubric: Rubric


@validated(slots=True, frozen=True, config=ConfigDict(extra="forbid"))
class CachedLabel:
    query_hash: _Hash
    passage_hash: _Hash
    grade: Whole
    model: Text
    input_tokens: _Tokens
    output_tokens: _Tokens
    cost_usd: Dollars | None
    created_at: AwareDatetime
    score: Score | None = None
    reason: Text | None = None
    truncated: bool = False


@dataclass(frozen=True)
class CachePage:
    """Labels of one judge. The next page may be another's."""

    judge: CachedJudge | None
    """None if the cache is empty."""
    items: list[CachedLabel]
    next: str | None


class CacheImport(Request):
    """A page of `GET /v1/cache`, as it came."""

    judge: CachedJudge
    items: Annotated[list[CachedLabel], FailFast()]
    next: str | None = Field(default=None, description="Ignored.")
    accept_model: bool = False
    """Accept labels from another model than the one that gave this judge's labels here."""


@dataclass(frozen=True, repr=False)
class CacheImportReport(Result):
    fingerprint: str
    imported: int
    existing: int
    """Already here, and left as they were."""
    being_judged: int
    """Left out, because a running batch is buying them at this moment."""
    configured_as: str | None
    """The judge here that will use them. None if no judge has the same settings."""


@dataclass(frozen=True)
class Exported:
    fingerprint: str
    model: str
    rubric: str
    labels: int
