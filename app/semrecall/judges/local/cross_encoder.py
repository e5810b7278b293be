"""A BERT reranker as a judge. Its score is the model's relevance logit."""

from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import numpy as np

from semrecall.judges.local.bert import convert_bert
from semrecall.judges.local.cache import converted
from semrecall.judges.local.runtime import ENGINE_OPTIONS
from semrecall.judges.local.scorer import Fitted, Scorer
from semrecall.judges.local.tokens import Vocabulary
from semrecall.judges.local.weights import Weights
from semrecall.judges.local_catalog import LocalModel

_HEAD = "classifier.npz"


class CrossEncoder(Scorer):
    def __init__(self, model: LocalModel) -> None:
        with converted(model.checkpoint, _convert) as folder:
            self._encoder = ctranslate2.Encoder(str(folder), **ENGINE_OPTIONS)
            vocabulary = Vocabulary(folder)
            with np.load(folder / _HEAD) as head:
                self._weight, self._bias = head["weight"], head["bias"]
        self._start, self._separator = vocabulary.id_of("[CLS]"), vocabulary.id_of("[SEP]")
        super().__init__(model, vocabulary, fixed_tokens=3)

    def score(self, batch: Sequence[Fitted]) -> list[float]:
        ids, segments = [], []
        for pair in batch:
            first = [self._start, *pair.query, self._separator]
            second = [*pair.passage, self._separator]
            ids.append(first + second)
            segments.append([0] * len(first) + [1] * len(second))
        output = self._encoder.forward_batch(ids, token_type_ids=segments)
        return [float(row @ self._weight + self._bias) for row in np.array(output.pooler_output)]


def _convert(source: Path, target: Path) -> None:
    convert_bert(source, target)
    weights = Weights(source)
    np.savez(
        target / _HEAD, weight=weights["classifier.weight"][0], bias=weights["classifier.bias"][0]
    )
