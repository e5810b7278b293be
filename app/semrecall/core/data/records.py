"""What a judge is shown of a record, be it a row, a line of JSON, a dictionary or a request.

Labels are found by that text, so every way in has to pass through here.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from semrecall.core.data.candidates import Fields
from semrecall.core.data.columns import is_field, matches, plain
from semrecall.core.data.text import to_text
from semrecall.core.errors import InvalidInputError

CANDIDATE_KEYS = frozenset(["id", "text", "score", "fields"])


@dataclass(frozen=True, slots=True)
class RecordKeys:
    """Which of a record's keys hold what."""

    text: str | None
    title: str | None
    """Without a key for the text, a title is one of the fields."""
    fields: Mapping[str, str]
    """The name that a judge sees for each key."""

    @classmethod
    def of(
        cls, names: Sequence[str], text: str | None, title: str | None, extra: Sequence[str]
    ) -> Self:
        """`extra` names fields beyond the usual ones."""
        title = title if text else None
        usual = (key for key in names if is_field(key) and key not in (text, title))
        # One spelling for the usual names, since a field's name is part of what is judged.
        fields = {key: "_".join(key.lower().replace("-", " ").split()) for key in usual}
        by_plain = {plain(key): key for key in names}
        fields |= {by_plain[plain(name)]: name for name in extra if plain(name) in by_plain}
        return cls(text, title, fields)

    def used(self) -> list[str]:
        return list(filter(None, dict.fromkeys([self.text, self.title, *self.fields])))

    def read(
        self, record: Mapping[str, Any], own: Fields | None = None
    ) -> tuple[str | None, Fields | None]:
        """The text under its title, and the fields. `own` are those that it gives as `fields`."""
        fields = own
        if self.fields:
            fields = to_fields({name: record[key] for key, name in self.fields.items()})
            fields |= own or {}
        text, title = _text(record, self.text), _text(record, self.title)
        if fields and not text:
            return title or None, fields
        title = title.strip()
        return text if text.startswith(title) else f"{title}\n{text}".rstrip(), fields or None


def _text(record: Mapping[str, Any], key: str | None) -> str:
    value = record[key] if key else None
    # NaN is how a data frame says that a value is missing.
    return "" if isinstance(value, float) and math.isnan(value) else to_text(value) or ""


def keys_of(record: Mapping[str, Any], extra: Sequence[str] = ()) -> RecordKeys:
    filled = tuple(key for key, value in record.items() if value is not None)
    keys = _keys(filled, tuple(extra))
    if keys.text is None and len(filled) < len(record):
        keys = _keys(tuple(record), tuple(extra))
    if keys.text and isinstance(record[keys.text], Mapping):
        raise InvalidInputError(f"`{keys.text}` must hold a text, not an object")
    return keys


@lru_cache(maxsize=256)
def _keys(names: tuple[str, ...], extra: tuple[str, ...]) -> RecordKeys:
    text, title = (next(iter(matches(r, names)), None) for r in ("text", "title"))
    return RecordKeys.of(names, text, title, extra)


def to_fields(values: Mapping[str, Any]) -> Fields:
    return {
        name.strip(): value if isinstance(value, str | int | float) else to_text(value)
        for name, value in values.items()
        if value is not None and (math.isfinite(value) if isinstance(value, float) else value != "")
    }


def to_tags(value: object, key: str = "tags") -> dict[str, str]:
    """A query's tags. Anything but an object is one tag, named after the key that holds it."""
    values = value if isinstance(value, Mapping) else {key: value or None}
    return {
        str(name): to_text(tag) or ""
        for name, tag in values.items()
        if tag is not None and tag == tag
    }


def as_candidate(value: object, extra: Sequence[str] = ()) -> Any:
    """A candidate of a list under the keys `id`, `text`, `score` and `fields`.

    It may be a bare text, or have its text, title and fields beside its id or in an object `doc`.
    Keys that mean nothing here stay, for the caller to refuse or ignore.
    """
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict) or value.keys() <= CANDIDATE_KEYS:
        return value
    rest = {key: item for key, item in value.items() if item is not None}
    if "docid" in rest and "id" not in rest:
        rest["id"] = rest.pop("docid")
    doc = rest.pop("doc") if isinstance(rest.get("doc"), dict) else {}
    # Of several keys that could hold the text the first counts, and `text` itself before all.
    record = ({"text": rest["text"]} if "text" in rest else {}) | doc | rest
    keys, own = keys_of(record, extra), rest.get("fields", {})
    if not isinstance(own, dict):
        raise InvalidInputError("`fields` must be an object")
    if doc and not keys.text:
        # A search engine's stored document, whose text may be under any name.
        ids = matches("doc_id", doc)
        own = to_fields({key: item for key, item in doc.items() if key not in ids}) | own
        record = rest
        keys = keys_of(record, extra)
    text, fields = keys.read(record, own)
    for key in set(keys.used()) - CANDIDATE_KEYS:
        rest.pop(key, None)
    return rest | {"text": text if keys.text else None, "fields": fields}


def as_query(value: object) -> Any:
    """A query with its candidates under our keys. rank_llm has its id and text in `query`."""
    if not isinstance(value, dict) or not ("query" in value or "qid" in value):
        return value
    rest = dict(value)
    if isinstance(head := rest.get("query"), dict):
        del rest["query"]
        rest |= {key: item for key, item in head.items() if item not in (None, "")}
    for ours, theirs in ("id", "qid"), ("text", "query"):
        if theirs in rest and rest.get(ours) is None:
            rest[ours] = rest.pop(theirs)
    return rest
