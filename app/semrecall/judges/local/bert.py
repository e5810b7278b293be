"""BERT and XLM-RoBERTa in CTranslate2: cross-encoders, and the conversion that embedders share."""

from collections.abc import Sequence
from pathlib import Path

import ctranslate2
import numpy as np
from ctranslate2 import specs
from numpy.typing import NDArray

from semrecall.core.errors import SetupError
from semrecall.judges.local.batcher import ENGINE_OPTIONS
from semrecall.judges.local.cache import Weights, converted, version_of
from semrecall.judges.local.recipe import USE_A_FUNCTION
from semrecall.judges.local.scorer import Fitted, Scorer
from semrecall.judges.local.tokens import Vocabulary
from semrecall.judges.local_catalog import PRECISION, LocalModel

_HEAD = "classifier.npz"
_ACTIVATIONS = {
    "gelu": specs.Activation.GELU,
    "gelu_new": specs.Activation.GELUTanh,
    "relu": specs.Activation.RELU,
}
_ATTENTION = ("self.query", "self.key", "self.value", "output.dense", "output.LayerNorm")
_MPNET_ATTENTION = ("attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm")
_MPNET_MAX_DISTANCE = 128
_SERVE_IT = 'Serve it with vLLM, TEI or llama.cpp, and use provider = "rerank"'


class CrossEncoder(Scorer):
    """A reranker as a judge. Its score is the model's relevance logit."""

    def __init__(self, model: LocalModel) -> None:
        with converted(model.checkpoint, _convert_with_head) as folder:
            self._encoder = ctranslate2.Encoder(str(folder), **ENGINE_OPTIONS)
            vocabulary = Vocabulary(folder)
            with np.load(folder / _HEAD) as head:
                self._weight, self._bias = head["weight"], head["bias"]
                model = model.within(int(head.get("positions", model.max_tokens)))
            version = version_of(model.checkpoint, folder)
        self._template = vocabulary.pair_template()
        super().__init__(model, version, vocabulary, len(self._template.join([], [])[0]))

    def score(self, batch: Sequence[Fitted]) -> list[float]:
        ids, segments = zip(*(self._template.join(*pair) for pair in batch), strict=True)
        output = self._encoder.forward_batch(list(ids), token_type_ids=list(segments))
        return [float(row @ self._weight + self._bias) for row in np.array(output.pooler_output)]


def _convert_with_head(source: Path, target: Path) -> None:
    weights = Weights(source)
    _check_architecture(weights, ("bert", "xlm-roberta"), _SERVE_IT)
    last = "classifier" if weights.config["model_type"] == "bert" else "classifier.out_proj"
    if f"{last}.weight" not in weights or len(weights[f"{last}.bias"]) > 2:
        raise SetupError(
            "it is not a cross-encoder: it has no classifier with one output, or with two for "
            "not relevant and relevant. An embedding model cannot be a judge"
        )
    convert_bert(source, target)
    # The logit of a softmax over two classes is the difference of their outputs.
    weight, bias = (
        rows[1] - rows[0] if len(rows) == 2 else rows[0]
        for rows in (weights[f"{last}.weight"], weights[f"{last}.bias"])
    )
    np.savez(target / _HEAD, weight=weight, bias=bias, positions=len(_positions(weights)))


def _check_architecture(weights: Weights, families: tuple[str, ...], fix: str) -> None:
    config = weights.config
    for key, default, known in [
        ("model_type", None, families),
        ("position_embedding_type", "absolute", ("absolute",)),
        ("hidden_act", None, tuple(_ACTIVATIONS)),
    ]:
        if (found := config.get(key, default)) not in known:
            raise SetupError(f"its {key} is {found!r}, not {' or '.join(known)}. {fix}")


def _positions(weights: Weights) -> NDArray[np.float32]:
    """The others than BERT number their positions from after the padding token's id."""
    first = 0 if weights.config["model_type"] == "bert" else weights.config["pad_token_id"] + 1
    return weights["embeddings.position_embeddings.weight"][first:]


def convert_bert(source: Path, target: Path, precision: str = PRECISION) -> None:
    weights = Weights(source, precision)
    _check_architecture(weights, ("bert", "xlm-roberta", "mpnet"), USE_A_FUNCTION)
    config = weights.config
    mpnet = config["model_type"] == "mpnet"
    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=_ACTIVATIONS[config["hidden_act"]],
        layernorm_embedding=True,
        num_source_embeddings=2,
        embeddings_merge=specs.EmbeddingsMerge.ADD,
        relative_attention_bias=mpnet,
    )
    encoder.scale_embeddings = False
    weights.fill_matrix(encoder.embeddings[0], "embeddings.word_embeddings")
    if mpnet:
        # CTranslate2 adds no positions beside a relative bias, so they go in as token types.
        encoder.embeddings[1].weight = _positions(weights)
        for layer in encoder.layer:
            attention = layer.self_attention
            attention.relative_attention_bias = weights["encoder.relative_attention_bias.weight"]
            attention.relative_attention_max_distance = np.int32(_MPNET_MAX_DISTANCE)
    else:
        encoder.position_encodings.encodings = _positions(weights)
        weights.fill_matrix(encoder.embeddings[1], "embeddings.token_type_embeddings")
    weights.fill_norm(encoder.layernorm_embedding, "embeddings.LayerNorm")
    for number, layer in enumerate(encoder.layer):
        at = f"encoder.layer.{number}"
        attention = layer.self_attention
        names = _MPNET_ATTENTION if mpnet else _ATTENTION
        *projections, output, norm = (f"{at}.attention.{name}" for name in names)
        weights.fill_matrix(attention.linear[0], *projections)
        weights.fill_matrix(attention.linear[1], output)
        weights.fill_norm(attention.layer_norm, norm)
        weights.fill_matrix(layer.ffn.linear_0, f"{at}.intermediate.dense")
        weights.fill_matrix(layer.ffn.linear_1, f"{at}.output.dense")
        weights.fill_norm(layer.ffn.layer_norm, f"{at}.output.LayerNorm")

    # The first layer of XLM-RoBERTa's classifier is what BERT calls its pooler.
    poolers = [name for name in ("classifier.dense", "pooler.dense") if f"{name}.weight" in weights]
    model = specs.TransformerEncoderModelSpec(encoder, pooling_layer=bool(poolers))
    if poolers:
        weights.fill_matrix(model.pooler_dense, poolers[0])
    model.config.layer_norm_epsilon = config["layer_norm_eps"]
    model.config.add_attribute("positions_as_token_types", mpnet)
    # The model is fed ids, so its tokens need no real names.
    model.register_vocabulary([str(id_) for id_ in range(config["vocab_size"])])
    model.config.unk_token = "0"
    model.validate()
    model.save(str(target))
