"""Reads a model's reply. Only the schema's field counts: a digit in prose is not a grade."""

import json
import re
from typing import Any, NamedTuple

from semrecall.core.data.rubric import Rubric
from semrecall.core.data.text import storable
from semrecall.judges.failures import FailureCause

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_REASON_CHARS = 1000


class ParsedGrade(NamedTuple):
    grade: int
    reason: str | None


def parse_reply(
    text: str, rubric: Rubric, slots: int | None = None
) -> list[ParsedGrade | FailureCause]:
    """One result, or one for each of a pack's `slots`, matched by key and never by position."""
    fields = json_object(text)
    if fields is None:
        cause = "not a single JSON object" if text.strip() else "empty reply"
        return [FailureCause("malformed", cause)] * (slots or 1)
    if slots is None:
        return [_grade(fields, rubric)]
    keys = [str(number) for number in range(1, slots + 1)]
    if any(key.isdecimal() and key not in keys for key in fields):
        # It counted from 0, or split a passage in two, so no number can be trusted.
        return [FailureCause("malformed", "a grade for a passage that was not sent")] * slots
    entries = map(fields.get, keys)
    return [_grade(e if isinstance(e, dict) else {"grade": e}, rubric) for e in entries]


def _grade(fields: dict[str, Any], rubric: Rubric) -> ParsedGrade | FailureCause:
    grade, reason = fields.get("grade"), fields.get("reason")
    if isinstance(grade, bool) or not isinstance(grade, int | float):
        return FailureCause("malformed", "no number in `grade`")
    if grade not in rubric.grades:
        return FailureCause("malformed", "grade off the scale")
    return ParsedGrade(
        int(grade), storable(reason[:_REASON_CHARS]) if isinstance(reason, str) else None
    )


def _without_contradiction(items: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(items)
    if len(fields) < len(items) and any(fields[name] != value for name, value in items):
        raise ValueError("one field has two values")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_without_contradiction, strict=False)


def json_object(text: str) -> dict[str, Any] | None:
    """The reply as one object, after any thinking."""
    fields = _whole_object(text)
    # Some chat templates put the opening tag in the prompt, so only the closing one comes back.
    return _whole_object(text.partition("</think>")[2]) if fields is None else fields


def _whole_object(text: str) -> dict[str, Any] | None:
    fenced = _FENCE.fullmatch(text.strip())
    try:
        value = _DECODER.decode(fenced[1] if fenced else text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
