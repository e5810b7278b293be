"""What self-hosted servers do when their context is full, and how a judge copes.

Ollama drops the front of a prompt that does not fit, and the older half of one that its answer
outgrows. The rubric and the query go first. Its reply looks like any other, and counts the prompt
tokens that it kept, cached ones included: the whole context, or in later versions half of it.

llama.cpp refuses such a prompt. But its slots share one context, and when they fill it together,
it fails every call that is running.
"""

import asyncio
import math
from operator import add

from semrecall.judges.failures import ANOTHER_JUDGE, FailureCause
from semrecall.judges.prices import TokenCounts
from semrecall.judges.providers.base import CallResult

_KEPT_FRONT = 32
"""The most that `num_keep`, which is usually 4, is taken to add to half a context."""
_USUAL_CUTS = {2**power + kept for power in range(11, 19) for kept in (0, 2, 3)}
_SMALLEST_CONTEXT = 1000
_CALLS_PER_SLOT_REGAINED = 50


def ollama_cut(tokens: TokenCounts, context: int | None) -> bool | None:
    """Whether Ollama dropped part of the prompt. None if only a padded call can tell."""
    if context is None:
        return None
    if tokens.input + tokens.output > context:
        return True
    halved = 0 <= tokens.input - context // 2 <= _KEPT_FRONT
    # Another client may have loaded the model anew since, with another context.
    return None if halved or tokens.input in _USUAL_CUTS else False


def seems_cut(tokens: TokenCounts, user: str) -> bool | None:
    """The same for any other server, which may be a gateway in front of Ollama."""
    unspaced_script = (len(user.encode()) - len(user)) // 8  # a token per four such letters
    if _SMALLEST_CONTEXT <= tokens.input < max(len(user.split()), unspaced_script):
        return True
    return None if tokens.input in _USUAL_CUTS else False


def padding(tokens: TokenCounts) -> str:
    """A little more than the answer's room: to any tokenizer, a word is at least one token."""
    return " a" * (tokens.output + 4)


def settle(call: CallResult, tokens: TokenCounts, padded: CallResult) -> CallResult:
    """If the server counted the padding too, it had room for the whole prompt and the answer."""
    reply, more = call.reply, padded.tokens
    if more and more.input:
        if more.input < tokens.input + max(tokens.output, 1):
            reply = cut_prompt(tokens)
    elif isinstance(padded.reply, FailureCause):
        reply = padded.reply
    else:
        reply = FailureCause("server_error", "a reply without its token counts")
    first, second = call.cost_usd, padded.cost_usd
    return call._replace(
        reply=reply,
        tokens=more and TokenCounts(*map(add, tokens, more)),
        cost_usd=None if first is None or more is None else first + (second or 0),
    )


def cut_prompt(tokens: TokenCounts) -> FailureCause:
    return FailureCause(
        "too_long",
        f"it read {tokens.input} tokens and wrote {tokens.output}",
        advice=(
            "The server dropped part of the prompt to fit its context. Give it a longer one (for "
            "Ollama, set OLLAMA_CONTEXT_LENGTH), or turn thinking off or lower max_passage_chars, "
            f"which {ANOTHER_JUDGE}"
        ),
    )


class Slots:
    """Holds no call back until the shared context overflows. Then calls go one at a time, since a
    retry beside the others would fail them all again, and slowly more at once.
    """

    def __init__(self) -> None:
        self._limit = math.inf
        self._taken = 0
        self._line = asyncio.Lock()
        self._freed = asyncio.Event()

    async def __aenter__(self) -> None:
        async with self._line:
            while self._taken + 1 > self._limit:
                self._freed.clear()
                await self._freed.wait()
            self._taken += 1

    async def __aexit__(self, *exc_info: object) -> None:
        self._taken -= 1
        self._limit += 1 / _CALLS_PER_SLOT_REGAINED
        self._freed.set()

    def overflowed(self) -> FailureCause:
        self._limit = 1
        return FailureCause(
            "server_error",
            "HTTP 500: Context size has been exceeded",
            advice=(
                "The concurrent calls together filled the server's context. Lower concurrency, "
                "or give the server a longer context."
            ),
        )
