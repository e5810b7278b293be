"""Field types that take values as pipelines really send them."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator
from pydantic_core import to_jsonable_python

from semrecall.core.data.text import FieldValue, storable, to_id
from semrecall.core.result import Result

MAX_ID_BYTES = 1000
_NAME = re.compile(r"[^/\x00-\x1f\x7f\ud800-\udfff]{1,128}")
_T = TypeVar("_T")


class Request(BaseModel):
    # A misspelt field that was ignored could change what is bought.
    # Its validator is built by the route that takes it, as a client needs none.
    model_config = ConfigDict(extra="forbid", defer_build=True)


def _to_id(value: object) -> str:
    if type(value) is str and 0 < len(value) * 4 <= MAX_ID_BYTES and value.isprintable():
        return value
    if len((found := to_id(value)).encode()) > MAX_ID_BYTES:
        raise ValueError(f"an id can be at most {MAX_ID_BYTES} bytes long")
    return found


def _check_name(name: str) -> str:
    if not _NAME.fullmatch(name) or name != name.strip() or name in (".", ".."):
        raise ValueError(
            "a name has 1 to 128 characters, with no slash, control character or outer space"
        )
    return name


def _to_text(value: object) -> object:
    return storable(value) if isinstance(value, str) else value


def _to_tag(value: object) -> object:
    if isinstance(value, bool | int | float):
        return str(value).lower()
    return _to_text(value)


def _to_field(value: object) -> object:
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return [item for item in map(_to_field, value) if item is not None]
    if isinstance(value, list | dict):
        raise ValueError("a field holds text, a number, true, false, or a flat list of those")
    # NaN is how a data frame says that a value is missing.
    return None if isinstance(value, float) and not math.isfinite(value) else _to_text(value)


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


Id = Annotated[str, PlainValidator(_to_id, json_schema_input_type=str | int)]
Name = Annotated[str, AfterValidator(_check_name)]
Text = Annotated[str, BeforeValidator(_to_text)]
Tag = Annotated[str, BeforeValidator(_to_tag)]
FieldIn = Annotated[FieldValue, PlainValidator(_to_field, json_schema_input_type=FieldValue)]
Score = Annotated[float, Field(allow_inf_nan=False)]
Whole = Annotated[int, BeforeValidator(_refuse_boolean)]
Weight = Annotated[Score, Field(ge=0)]
Weights = Annotated[
    dict[Id, Weight] | None,
    Field(
        description="Each query's weight in the means, by id. By default the dataset's weights, "
        "if any. With `{}`, all queries count equally."
    ),
]
Revision = Annotated[int, Field(ge=1, lt=2**31)]


@dataclass(frozen=True)
class Page(Generic[_T]):
    items: list[_T]
    next: str | None
    """Pass this as `cursor` to get the following page. None on the last page."""


class Listing(Result, list[_T]):
    """All the pages of a list."""

    def to_dict(self) -> dict[str, Any]:
        return {"items": to_jsonable_python(list(self)), "next": None}
