"""Makes a provider's words safe to store and to show."""

import re
from collections.abc import Sequence

from semrecall.core.data.text import storable

_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_ESCAPED_LETTERS = re.compile(r"(?:\\{1,4}(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}))+")
_MESSAGE_CHARS = 300
_ECHO_CHARS = 16
_KEY_CHARS = 6


def redact(message: str, key: str | None, sent: Sequence[str]) -> str:
    """An error message without any part of the key, and ending where it first quotes a text."""
    words = _words(message[: 10 * _MESSAGE_CHARS])
    if key:
        pieces = _runs(key, _KEY_CHARS) | {key[-4:]}
        words = ["[key]" if "***" in w or any(p in w for p in pieces) else w for w in words]
    message = " ".join(words)[:_MESSAGE_CHARS]

    texts = [" ".join(_words(text)) for text in sent]
    quotes = [run for run in _runs(message, _ECHO_CHARS) if any(run in text for text in texts)]
    # A text shorter than a run is sought whole, unless so short that any message would hold it.
    quotes += [text for text in texts if 4 <= len(text) < _ECHO_CHARS] + ["<query>", "<passage"]
    starts = [start for quote in quotes if (start := message.find(quote)) >= 0]
    return storable(message[: min(starts)] + "[text]" if starts else message)


def _words(text: str) -> list[str]:
    """The same for a text and for its quotation in JSON or Python, bar escaped letters."""
    return _ESCAPED_SPACE.sub(" ", _ESCAPED_LETTERS.sub("…", text)).replace("\\", "").split()


def _runs(text: str, length: int) -> set[str]:
    return {text[start : start + length] for start in range(len(text) - length + 1)}
