"""The one thing that the rest of the service asks of a judge."""

from collections.abc import Sequence
from typing import Protocol

from semrecall.core.data.answers import Answer, Pair
from semrecall.core.data.rubric import Rubric


class Judge(Protocol):
    async def ask(self, pairs: Sequence[Pair], rubric: Rubric) -> list[Answer]:
        """One attempt at up to `pack` pairs of one query, which share its usage.

        Called many times at once. What goes wrong is a `Failure`, never an exception.
        """

    async def aclose(self) -> None: ...
