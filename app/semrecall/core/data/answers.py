"""What a judge is shown, and what it gives back."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple


class Pair(NamedTuple):
    """A query and a passage, both in their canonical rendering."""

    query: str
    passage: str


@dataclass(frozen=True, slots=True)
class Usage:
    """What an answer cost, over all its attempts."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None when the price, or what was billed, is unknown."""

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.cost_usd, other.cost_usd
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if mine is None or theirs is None else mine + theirs,
        )

    def split(self, parts: int) -> list["Usage"]:
        """Even shares that add up to the whole."""
        if parts == 1:
            return [self]
        cost = None if self.cost_usd is None else self.cost_usd / parts
        return [
            Usage(
                (self.calls + extra) // parts,
                (self.input_tokens + extra) // parts,
                (self.output_tokens + extra) // parts,
                cost,
            )
            for extra in reversed(range(parts))
        ]


@dataclass(frozen=True, slots=True)
class Grade:
    grade: int
    """On the rubric's scale; from a judge that only scores, 1 above its cut-off and 0 below."""
    model: str
    """The model that really answered."""
    usage: Usage
    score: float | None = None
    reason: str | None = None
    truncated: bool = False
    """The judge did not see all of the query or the passage."""


class Remedy(Enum):
    """What a failure calls for."""

    RETRY = "retry"
    FAIL_PAIR = "fail_pair"
    PAUSE_JUDGE = "pause_judge"


@dataclass(frozen=True, slots=True)
class Failure:
    """No grade was given. Never a vote, and never served from the cache."""

    error: str
    """A short code, such as `refused`; docs/troubleshooting.md lists them."""
    detail: str
    remedy: Remedy = Remedy.FAIL_PAIR
    usage: Usage = Usage()
    retry_after: float | None = None
    """Seconds that the provider asked us to wait."""


Answer = Grade | Failure
