"""What a page's address chooses, and the report file."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from semrecall.core.recall.tolerant import DEFAULT_TOLERANCE
from semrecall.schemas.runs import check_target
from semrecall.schemas.values import Id, Name, Revision, Score, Text

_Number = Annotated[int, Field(ge=1, lt=2**31)]


def _fraction(typed: object) -> object:
    """As people type one: 0.95, 0,95 or 95%."""
    if not isinstance(typed, str):
        return typed
    text = typed.strip().lower().replace(",", ".")
    with suppress(ArithmeticError):
        return float(Decimal(text[:-1]) / 100) if text.endswith("%") else text
    return text


class Filled(BaseModel):
    """A browser also sends the fields that were left blank. They take their defaults."""

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}


class HomeChoice(Filled):
    datasets: Text | None = None
    batches: Text | None = None
    resumed: UUID | None = None
    labelled: int | None = None
    """How many labels the batch that was just `resumed` had before."""


class FailuresChoice(Filled):
    revision: Revision | None = None
    list_page: _Number = 1


class ReportChoice(Filled):
    """Every page of a dataset hands these on to the others."""

    run: Name | None = Field(
        default=None, description="The stored run to report on. By default the one stored last."
    )
    baseline: Name | None = Field(
        default=None, description="The run to compare with. By default the one stored first."
    )
    measure: Text | None = Field(
        default=None,
        description="The measure to pick and compare by. By default Semantic Recall, or on a "
        "pool nDCG@10.",
    )
    target: Annotated[Score, BeforeValidator(_fraction), AfterValidator(check_target)] | None = (
        Field(
            default=None,
            description="The mean that a picked run must reach. By default 0.95, or for a "
            "classic measure the most that a run reaches.",
        )
    )
    cost: Text | None = Field(default=None, description="Which stored cost to minimise.")
    k: _Number | None = Field(default=None, description="Score the recalls on the top k.")
    tolerance: Annotated[
        Annotated[Score, Field(ge=0, lt=1)] | Literal["auto"], BeforeValidator(_fraction)
    ] = DEFAULT_TOLERANCE
    group_by: Text | None = Field(
        default=None, description="Also show the figures for each value of this query tag."
    )
    revision: Revision | None = Field(
        default=None, description="The dataset's revision, if no run is named."
    )


class OverviewChoice(ReportChoice):
    find: Text | None = None
    page: _Number = 1
    """Of the queries."""


class ComparisonChoice(ReportChoice):
    list_page: _Number = 1


class QueryChoice(ReportChoice):
    id: Id
    show: Literal["all", "relevant", "missed", "disputed"] = "all"
    list_page: _Number = 1


class AgreementChoice(Filled):
    revision: Revision | None = None
    group_by: Text | None = None
    value: Text | None = None
    a: Name | None = None
    b: Name | None = None
    judge: Name | None = None
    """Whose wrong pairs to list, in place of the disputed ones."""
    list_page: _Number = 1


@dataclass(frozen=True)
class ReportFile:
    html: str
