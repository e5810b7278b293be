"""Long lists in pages and parts. A cursor is a few numbers that say where the last page ended."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from semrecall.core.errors import InvalidInputError
from semrecall.schemas.values import Page

BAD_CURSOR = "cursor must be the `next` of an earlier page of this list"
_T = TypeVar("_T")


@dataclass(frozen=True)
class Paging:
    """Which page of a list is wanted."""

    cursor: str | None
    limit: int

    def position(self, parts: int) -> tuple[int, ...]:
        """All zero for the first page."""
        if not self.cursor:
            return (0,) * parts
        if not re.fullmatch(r"\.".join(["[0-9]{1,18}"] * parts), self.cursor):
            raise InvalidInputError(BAD_CURSOR)
        return tuple(map(int, self.cursor.split(".")))

    def page(self, items: list[_T], positions: Sequence[tuple[int, ...]]) -> Page[_T]:
        """Give it more than `limit` items if there is a further page."""
        last = positions[self.limit - 1] if len(items) > self.limit else None
        return Page(items[: self.limit], ".".join(map(str, last)) if last else None)


def in_parts(items: Sequence[_T], sizes: Iterable[int], enough: int) -> Iterator[Sequence[_T]]:
    """Each part ends with the item that brings its size to `enough`."""
    start = total = 0
    for end, size in enumerate(sizes, 1):
        if (total := total + size) >= enough or end == len(items):
            yield items[start:end]
            start, total = end, 0
