"""A model behind an API, whose vectors are paid for."""

from collections.abc import Iterator
from itertools import islice
from typing import cast

from semrecall.client import background
from semrecall.client.display import Display
from semrecall.core.data.answers import Failure, Remedy
from semrecall.core.errors import STOPPED, ConflictError
from semrecall.judges.config import JudgeConfig
from semrecall.judges.failures import Code
from semrecall.judges.providers.base import Embeds
from semrecall.services.direct_calls import Budget, Caller, describe, estimate, model_key
from semrecall.tuning.embedders.models import Keep, Kind, Missing, Model

_TEXTS_A_CALL = 32
"""The most that Text Embeddings Inference takes by default. Other servers take more."""
_ADVICE: dict[Code, str] = {
    "malformed": "The reply did not hold one vector for each text.",
    "refused": "A content filter declined a text.",
    "too_long": "A text is longer than the model takes. Set the embedder's max_chars to cut it.",
    "rejected": "The provider rejected a text. If some are long, set the embedder's max_chars.",
    "bad_parameter": "The model does not take one of the embedder's settings.",
}


class HostedModel(Model):
    takes_empty = False

    def __init__(
        self, config: JudgeConfig, dimensions: int | None, budget: Budget, display: Display
    ) -> None:
        self._config, self._dimensions = config, dimensions
        self._budget, self._display = budget, display

    def identity(self) -> object:
        return model_key(self._config), self._dimensions

    def fill(self, missing: Missing, keep: Keep) -> None:
        self._budget.check(self._config)
        expected = estimate(self._config, -(-missing.number // _TEXTS_A_CALL), missing.size)
        self._display.say(f"Estimate: {describe(expected)}")
        if cap := self._budget.refusal(expected.cost_usd, expected.calls):
            raise ConflictError(
                f"embedding these texts would take about {describe(expected)}, and pass {cap}. "
                f"None of them was sent",
                code=STOPPED,
            )
        caller = Caller(self._config, self._budget, 0, _ADVICE)
        try:
            background.run(self._buy(caller, missing.kind, missing.texts, keep))
        finally:
            if caller.usage.calls:
                self._display.say(f"Used: {describe(caller.usage)}")

    async def _buy(self, caller: Caller, kind: Kind, texts: Iterator[str], keep: Keep) -> None:
        async def embed(some: list[str]) -> None:
            reply = await caller.call(
                lambda provider: cast(Embeds, provider).embed(some, kind, self._dimensions), some
            )
            if not isinstance(reply, Failure):
                assert reply.vectors is not None
                keep(some, reply.vectors)
            elif reply.remedy is Remedy.FAIL_PAIR and len(some) > 1:
                # There may just be too many for one call.
                await embed(some[: len(some) // 2])
                await embed(some[len(some) // 2 :])
            else:
                raise ConflictError(
                    f"cannot embed with {self._config.provider}/{self._config.model}. "
                    f"{reply.detail}\nThe same command goes on from here; nothing is bought twice.",
                    code=STOPPED,
                )

        async with caller:
            await caller.for_each(iter(lambda: list(islice(texts, _TEXTS_A_CALL)), []), embed)
