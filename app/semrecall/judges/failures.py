"""Each way in which a hosted judge can fail, and what is safe to store and show of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from semrecall.core.data.answers import Remedy
from semrecall.core.data.text import storable

Code = Literal[
    "rate_limited",
    "server_error",
    "timeout",
    "connection",
    "malformed",
    "cap_renamed",
    "store_unknown",
    "refused",
    "cut_off",
    "too_long",
    "rejected",
    "bad_key",
    "forbidden",
    "quota",
    "not_found",
    "bad_parameter",
]

_NEW_PANEL = (
    'set the dataset\'s panel again with `PATCH /v1/datasets/{name} {"panel": ...}` and judge '
    "again."
)
ANOTHER_JUDGE = f"makes it a new judge, whose labels are all bought again: then {_NEW_PANEL}"

FAILURES: dict[Code, tuple[Remedy, str]] = {
    "rate_limited": (
        Remedy.RETRY,
        "The provider's rate limit was reached. Set requests_per_minute or lower concurrency.",
    ),
    "server_error": (Remedy.RETRY, "The provider failed to answer. Try again later."),
    "timeout": (Remedy.RETRY, "No reply came in time. Raise timeout or lower concurrency."),
    "connection": (
        Remedy.RETRY,
        "The connection failed. Check base_url, the network, and that the server is up.",
    ),
    "malformed": (
        Remedy.RETRY,
        "The reply held no grade on the rubric's scale. Use a model and a server that follow "
        "JSON schemas.",
    ),
    "cap_renamed": (
        Remedy.RETRY,
        "The server calls the output cap max_completion_tokens. Later calls use that name.",
    ),
    "store_unknown": (
        Remedy.RETRY,
        "The server does not take `store`, which asks it not to log. Later calls leave it out.",
    ),
    "refused": (
        Remedy.FAIL_PAIR,
        "The model or a content filter declined this pair. The pair may stay undecided without "
        "this judge's vote. Import a human label for it, or take this judge off the panel: "
        f"{_NEW_PANEL}",
    ),
    "cut_off": (
        Remedy.FAIL_PAIR,
        "The reply reached the output cap, which includes thinking. Raise max_output_tokens, or "
        f"turn thinking down in params, which {ANOTHER_JUDGE}",
    ),
    "too_long": (
        Remedy.FAIL_PAIR,
        "The pair and the output cap together exceed the model's context. Lower "
        "max_output_tokens, or give the server a longer context. A lower max_passage_chars "
        f"{ANOTHER_JUDGE}",
    ),
    "rejected": (
        Remedy.FAIL_PAIR,
        "The provider rejected this request. If it rejects all, check the model and params.",
    ),
    "bad_key": (
        Remedy.PAUSE_JUDGE,
        "The credentials are missing or were not accepted. Correct them and resume; a server or "
        "worker needs a restart first.",
    ),
    "forbidden": (
        Remedy.PAUSE_JUDGE,
        "The account may not make this call. Check its permissions and region, and that it is "
        "not on hold.",
    ),
    "quota": (
        Remedy.PAUSE_JUDGE,
        "The account's credit or quota is used up. Add credit, raise the limit or wait for it to "
        "reset, then resume.",
    ),
    "not_found": (
        Remedy.PAUSE_JUDGE,
        "No such model or endpoint. Check model and base_url (often it must end in /v1).",
    ),
    "bad_parameter": (
        Remedy.PAUSE_JUDGE,
        "The model does not take one of the settings. Change or remove it in the judge's params, "
        "or its service_tier.",
    ),
}
ADAPTED: tuple[Code, ...] = ("cap_renamed", "store_unknown")
"""The judge has changed its request to suit the server, so each of these comes only at first."""


@dataclass(frozen=True, slots=True)
class FailureCause:
    """Why one attempt gave no grade."""

    code: Code
    signal: str = ""
    """The status, stop reason or exception that told us."""
    message: str = ""
    """The provider's own words, which may echo the key or the pair."""
    retry_after: float | None = None
    advice: str = ""
    """Replaces the code's usual words, where the cause is known more exactly."""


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
