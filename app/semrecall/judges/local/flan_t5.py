"""An instruction-tuned T5 as a judge. Its score is the logit of "yes" minus that of "no"."""

import re
from collections.abc import Sequence

import ctranslate2
import numpy as np

from semrecall.judges.local.cache import converted
from semrecall.judges.local.runtime import ENGINE_OPTIONS
from semrecall.judges.local.scorer import Fitted, Scorer
from semrecall.judges.local.t5 import END, NO, OUTPUTS, YES, convert_t5
from semrecall.judges.local.tokens import Vocabulary
from semrecall.judges.local_catalog import LocalModel


class FlanT5(Scorer):
    def __init__(self, model: LocalModel, prompt: str) -> None:
        """`prompt` holds `{passage}` and, after it, `{query}`."""
        with converted(model.checkpoint, convert_t5) as folder:
            self._translator = ctranslate2.Translator(str(folder), **ENGINE_OPTIONS)
            vocabulary = Vocabulary(folder)
        # The prompt is tokenised apart from the texts, so that no cut can reach it.
        self._before, self._between, self._after = (
            vocabulary.encode(part) for part in re.split(r"\{passage\}|\{query\}", prompt)
        )
        self._after.append(vocabulary.id_of(END))
        super().__init__(model, vocabulary, len(self._before + self._between + self._after))

    def score(self, batch: Sequence[Fitted]) -> list[float]:
        prompts = [
            self._before + pair.passage + self._between + pair.query + self._after for pair in batch
        ]
        results = self._translator.translate_batch(
            [list(map(str, ids)) for ids in prompts],
            beam_size=1,
            max_decoding_length=1,
            return_logits_vocab=True,
        )
        logits = [np.array(result.logits[0][0]).ravel() for result in results]
        return [float(row[OUTPUTS.index(YES)] - row[OUTPUTS.index(NO)]) for row in logits]
