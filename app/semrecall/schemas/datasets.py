"""Datasets, and changes to them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from semrecall.core.choices import Method, ScoreKind
from semrecall.core.data.rubric import Rubric
from semrecall.core.data.text import FieldValue
from semrecall.core.result import Result
from semrecall.schemas.rubrics import NamedRubric
from semrecall.schemas.values import Id, Name, Request, Weight


class DatasetPatch(Request):
    panel: list[Name] | None = None
    """The judges and the sources of model labels whose grades count. Each judge is taken with the
    settings and the threshold that it is configured with now.
    """
    update_thresholds: bool = Field(default=False, strict=True)
    """Take each judge's `cutoff` or `relevant_from` from the configuration as it is now. Until
    then, a dataset keeps the thresholds that its judges joined with.
    """
    rubric: Name | NamedRubric | None = None
    score_kind: ScoreKind | None = None
    """What the candidates' scores mean. The stored scores must fit it."""
    consensus: Method | None = None
    """How the panel's grades become one verdict. `majority` is a vote, `weighted` learns which
    judges to trust, and `calibrated` learns from human labels. With too little to learn from,
    results use `majority` and say so.
    """


class QueryWeights(Request):
    weights: dict[Id, Weight]
    """Each query's weight, by id. 0 leaves a query out. With `{}`, all count equally."""


@dataclass(frozen=True)
class JudgeSummary:
    fingerprint: str
    """A hash of the settings that affect its grades. Labels are cached under it."""
    provider: str
    model: str
    answered_by: list[str]
    """The models that the provider says have answered."""
    cutoff: float | None
    """The lowest score that counts as relevant. None for a judge that gives grades."""
    relevant_from: int
    """The lowest of its grades that counts as relevant."""
    note: str | None = None
    """Says so if the configuration now has another threshold."""


@dataclass(frozen=True)
class SourceSummary:
    kind: Literal["human", "model"]
    scale: dict[int, str | None]
    relevant_from: int
    labels: int


@dataclass(frozen=True, repr=False)
class DatasetSummary(Result):
    name: str
    revision: int
    """The latest revision. Each change to the candidates makes one."""
    queries: int
    candidates: int
    rubric: Rubric
    score_kind: ScoreKind | None
    judged_fields: list[str] | None
    pool: bool
    """The candidates are the hits of several runs, and not the results of an exact search."""
    consensus: Method
    """The method that was chosen. Each result names the one that it could use."""
    panel: list[str]
    judges: dict[str, JudgeSummary]
    sources: dict[str, SourceSummary]
    """Imported labels and reviewers, by name."""
    created_at: datetime
    archived_at: datetime | None


@dataclass(frozen=True)
class RevisionSummary:
    number: int
    queries: int
    candidates: int
    created_at: datetime


@dataclass(frozen=True)
class StoredCandidate:
    id: str
    text: str | None
    """As the judges see it, with any judged fields."""
    score: float | None
    fields: dict[str, FieldValue] | None


@dataclass(frozen=True)
class StoredQuery:
    id: str
    text: str | None
    context: str | None
    tags: dict[str, str]
    candidates: list[StoredCandidate]


@dataclass(frozen=True)
class Removed:
    texts: int
    labels: int
    imported_labels: int = 0
    datasets: int = 0


@dataclass(frozen=True)
class Kept:
    """Still used by another dataset."""

    texts: int
    labels: int


@dataclass(frozen=True, repr=False)
class PurgeReport(Result):
    removed: Removed
    kept: Kept
