"""The canonical rendering of what a judge sees, and the hashes that key its labels.

Stored labels are found by these hashes: any change here makes users pay for them again.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Integral
from uuid import UUID

from semrecall.core.errors import InvalidInputError

Scalar = str | bool | int | float
FieldValue = Scalar | list[Scalar] | None

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def storable(text: str) -> str:
    """Replace what neither Postgres nor UTF-8 can hold: NUL, and half a surrogate pair."""
    try:
        # Encoding finds a surrogate ten times as fast as the pattern does.
        if "\0" not in text and (text.isascii() or text.encode()):
            return text
    except UnicodeEncodeError:
        pass
    return _UNSTORABLE.sub("\ufffd", text)


def to_text(value: object) -> str | None:
    """A JSON value as text, so that 7, 7.0 and "7" are one id."""
    if isinstance(value, str):
        return storable(value)
    if value is None:
        return None
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, list):
        return ", ".join(filter(None, map(to_text, value)))
    return str(value).lower() if isinstance(value, bool) else str(value)


def to_id(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str) and value:
        if storable(value) != value:
            raise InvalidInputError(
                "an id cannot hold a NUL character or invalid Unicode (half a surrogate pair)"
            )
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, UUID):
        return str(value)
    raise InvalidInputError(
        f"{value!r:.40} cannot be an id. Give a whole number, or a string that is not empty"
    )


def canonical(text: str) -> str:
    """One spelling for texts that differ only in how they were saved."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", storable(text).lstrip("\ufeff").strip())


def render_query(text: str, context: str | None) -> str:
    text, context = canonical(text), canonical(context or "")
    return f"{text}\nContext: {context}" if context else text


def render_passage(
    text: str | None, fields: Mapping[str, FieldValue], judged_fields: Iterable[str]
) -> str:
    """A `name: value` line for each judged field that has a value, and then the text."""
    values = ((name, _render_value(fields.get(name))) for name in judged_fields)
    lines = [f"{name}: {value}" for name, value in values if value]
    return canonical("\n".join([*lines, canonical(text or "")]))


def _render_value(value: FieldValue) -> str:
    if isinstance(value, list):
        return ", ".join(filter(None, map(_render_value, value)))
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        # Data frames turn 20 into 20.0 as soon as a column has a gap.
        return str(int(value))
    return "" if value is None else canonical(str(value))


def text_hash(rendered: str) -> bytes:
    return hashlib.sha256(rendered.encode()).digest()[:16]


def derived_id(key: bytes) -> str:
    """For a query or a passage that comes without an id, from the hash of its text."""
    return key[:8].hex()


def query_id_of(text: str, context: str | None = None) -> str:
    return derived_id(text_hash(render_query(text, context)))


EMPTY_HASH = text_hash("")
"""The hash of an empty passage, which is not relevant and is never sent to a judge."""
