"""Embed texts with a MiniLM model of sentence-transformers."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import ctranslate2
import numpy as np
from numpy.typing import NDArray

from semrecall.judges.local.batcher import ENGINE_OPTIONS, THREADS
from semrecall.judges.local.bert import convert_bert
from semrecall.judges.local.cache import converted
from semrecall.judges.local.tokens import Vocabulary
from semrecall.judges.local_catalog import ENGLISH, Embedder

DIMENSIONS = 384
_BATCH_SIZE = 8


def embed(texts: Sequence[str], model: Embedder = ENGLISH) -> NDArray[np.float32]:
    """One unit vector a text. Blocks, downloads on first use, and may raise `SetupError`."""
    encoder, vocabulary = _load(model)
    start, end = vocabulary.id_of(model.start), vocabulary.id_of(model.end)
    room = model.max_tokens - 2
    vectors = np.empty((len(texts), DIMENSIONS), dtype=np.float32)

    def fill(rows: list[int]) -> None:
        batch = [[start, *vocabulary.encode_start(texts[row], room).ids, end] for row in rows]
        states = np.array(encoder.forward_batch(batch).last_hidden_state)
        for row, ids, padded in zip(rows, batch, states, strict=True):
            mean = padded[: len(ids)].mean(axis=0)
            vectors[row] = mean / np.linalg.norm(mean)

    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    batches = [order[at : at + _BATCH_SIZE] for at in range(0, len(order), _BATCH_SIZE)]
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(fill, batches))
    return vectors


@cache
def _load(model: Embedder) -> tuple[ctranslate2.Encoder, Vocabulary]:
    with converted(model.checkpoint, convert_bert) as folder:
        return ctranslate2.Encoder(str(folder), **ENGINE_OPTIONS), Vocabulary(folder)
