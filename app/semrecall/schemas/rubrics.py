"""A user's rubric, as the configuration or a request states it."""

from typing import Annotated

from pydantic import AfterValidator, Field

from semrecall.core.data.text import canonical
from semrecall.schemas.values import Name, Request, Text, Whole


def _to_shown(text: str) -> str:
    if not (shown := canonical(text)):
        raise ValueError("is empty")
    return shown


_Shown = Annotated[Text, Field(max_length=12_000), AfterValidator(_to_shown)]


class ExampleTable(Request):
    query: _Shown
    passage: _Shown
    grade: Whole


class RubricTable(Request):
    """How the judges grade. State a rubric in full, or extend another and state what differs."""

    extends: Name | None = None
    """The rubric to start from, such as `graded`."""
    instructions: Annotated[Text, Field(max_length=20_000)] | None = None
    """What the judge is asked to decide."""
    grades: dict[int, Annotated[Text, Field(max_length=2_000)]] | None = None
    """What each grade means, as the judge reads it."""
    relevant_from: int | None = None
    """The lowest grade that counts as relevant."""
    examples: Annotated[list[ExampleTable], Field(max_length=50)] | None = None
    """Pairs with their right grades. Every call sends them all."""


class NamedRubric(RubricTable):
    """A rubric that is written out. Under a known name, such as `graded`, it extends that one."""

    name: Name = "custom"
