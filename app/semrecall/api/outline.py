"""Measures JSON by its punctuation, far faster than a parser and in no memory."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_STEP = 2**16
"""Each step holds the GIL, which the event loop may need hundreds of times for one request."""
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'",:[{}'))
_SCORES = re.compile(rb'"scores"\s*:\s*\[')


class Outline(NamedTuple):
    items: int
    """Of all lists together."""
    unbroken: int
    """About how many values follow each other without the end of an object between them."""


def outlines(body: bytearray) -> Iterator[Outline]:
    """Of ever more of the body, and lastly of all of it."""
    items = unbroken = 0
    for marks in _punctuation(body):
        # Each comma or opening is followed by a value, and a colon marks those in objects.
        items += sum(map(marks.count, b",[{")) - marks.count(b":")
        head, closed, rest = marks.partition(b"}")
        unbroken += head.count(b",")
        yield Outline(items, unbroken)
        if closed:
            unbroken = rest.rpartition(b"}")[2].count(b",")


def count_scores(body: bytearray) -> int:
    """The items of the lists that are named `scores`."""
    count = end = 0
    while (found := _SCORES.search(body, end)) and (end := body.find(b"]", found.end())) > 0:
        count += body.count(b",", found.end(), end) + 1
    return count


def _punctuation(body: bytearray) -> Iterator[bytes]:
    """Outside of strings."""
    in_string = escaped = False
    for start in range(0, len(body), _STEP):
        part = bytes(body[start + escaped : start + _STEP]).replace(b"\\\\", b"")
        escaped = part.endswith(b"\\")
        marks = part.replace(b'\\"', b"").translate(None, _NOT_PUNCTUATION).replace(b'""', b"")
        pieces = marks.split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string ^= len(pieces) % 2 == 0
