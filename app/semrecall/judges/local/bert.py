"""BERT in CTranslate2: the cross-encoder, and the conversion that the embedder shares with it."""

from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import numpy as np
from ctranslate2 import specs

from semrecall.judges.local.batcher import ENGINE_OPTIONS
from semrecall.judges.local.cache import Weights, converted
from semrecall.judges.local.scorer import Fitted, Scorer
from semrecall.judges.local.tokens import Vocabulary
from semrecall.judges.local_catalog import LocalModel

_HEAD = "classifier.npz"


class CrossEncoder(Scorer):
    """A reranker as a judge. Its score is the model's relevance logit."""

    def __init__(self, model: LocalModel) -> None:
        with converted(model.checkpoint, _convert_with_head) as folder:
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


def _convert_with_head(source: Path, target: Path) -> None:
    convert_bert(source, target)
    weights = Weights(source)
    np.savez(
        target / _HEAD, weight=weights["classifier.weight"][0], bias=weights["classifier.bias"][0]
    )


def convert_bert(source: Path, target: Path) -> None:
    weights = Weights(source)
    config = weights.config
    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=specs.EmbeddingsMerge.ADD,
    )
    encoder.scale_embeddings = False
    encoder.position_encodings.encodings = weights["embeddings.position_embeddings.weight"]
    weights.fill_matrix(encoder.embeddings[0], "embeddings.word_embeddings")
    weights.fill_matrix(encoder.embeddings[1], "embeddings.token_type_embeddings")
    weights.fill_norm(encoder.layernorm_embedding, "embeddings.LayerNorm")
    for number, layer in enumerate(encoder.layer):
        at = f"encoder.layer.{number}"
        attention = layer.self_attention
        projections = [f"{at}.attention.self.{part}" for part in ("query", "key", "value")]
        weights.fill_matrix(attention.linear[0], *projections)
        weights.fill_matrix(attention.linear[1], f"{at}.attention.output.dense")
        weights.fill_norm(attention.layer_norm, f"{at}.attention.output.LayerNorm")
        weights.fill_matrix(layer.ffn.linear_0, f"{at}.intermediate.dense")
        weights.fill_matrix(layer.ffn.linear_1, f"{at}.output.dense")
        weights.fill_norm(layer.ffn.layer_norm, f"{at}.output.LayerNorm")

    model = specs.TransformerEncoderModelSpec(encoder, pooling_layer=True)
    weights.fill_matrix(model.pooler_dense, "pooler.dense")
    model.config.layer_norm_epsilon = config["layer_norm_eps"]
    # The model is fed ids, so its tokens need no real names.
    model.register_vocabulary([str(id_) for id_ in range(config["vocab_size"])])
    model.config.unk_token = "0"
    model.validate()
    model.save(str(target))
