"""Checks that the embedder is the one that filled the store, on a few stored passages."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from semrecall.core.errors import InvalidInputError
from semrecall.formats.vectors import Vectors
from semrecall.tuning.embedders.embedder import Embedder

_PASSAGES = 9
_LONGEST = 2000
"""In characters. The store's pipeline may have cut a longer text elsewhere than we do."""
_MISMATCH, _MATCH = 0.8, 0.98
"""Cosines. A title or a prefix on one side alone falls between them."""
_UNCHECKED = (
    "The embedder was not checked against the store, because the passages' texts are missing."
)
_ADVICE = "Give the model that filled it or, if this is that model, --trust-embedder"


def compare(embedder: Embedder, texts: Sequence[str], stored: Vectors) -> list[str]:
    """Each text belongs to that row of the vectors. Stops on a clear mismatch, or gives notes."""
    rows = _some([text if stored[row].any() else "" for row, text in enumerate(texts)])
    if not rows:
        return [_UNCHECKED]
    ours, theirs = embedder.passages([texts[row] for row in rows]), stored[rows].astype(np.float64)
    if ours.shape != theirs.shape:
        raise InvalidInputError(
            f"{embedder.name} gives vectors of {ours.shape[1]} dimensions, but the store has "
            f"{theirs.shape[1]}"
        )
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    cosine = np.median((ours * theirs).sum(axis=1) / lengths.clip(1e-30))
    found = f"its vectors of {len(rows)} stored passages have a median cosine of {cosine:.2f} "
    found += "with the stored ones"
    if cosine < _MISMATCH:
        raise InvalidInputError(f"{embedder.name} did not fill this store: {found}. {_ADVICE}")
    if cosine < _MATCH:
        return [f"{embedder.name} is close, but {found}. Was a title or a prefix embedded too?"]
    return []


def find_themselves(
    embedder: Embedder, texts: Mapping[str, str], exact: Callable[[Vectors], list[Sequence[str]]]
) -> list[str]:
    """Where no vector can be read: a passage's own vector must find that passage."""
    ids = [[*texts][row] for row in _some([*texts.values()])]
    if not ids:
        return [_UNCHECKED]
    found = exact(embedder.passages([texts[doc_id] for doc_id in ids]))
    hits = sum(doc_id in near for doc_id, near in zip(ids, found, strict=True))
    if 2 * hits < len(ids):
        raise InvalidInputError(
            f"{embedder.name} did not fill this store: of {len(ids)} stored passages, its vectors "
            f"find only {hits} again. {_ADVICE}"
        )
    return []


def _some(texts: Sequence[str]) -> list[int]:
    rows = [row for row, text in enumerate(texts) if text.strip()]
    rows = [row for row in rows if len(texts[row]) <= _LONGEST] or rows
    return rows[:: max(1, len(rows) // _PASSAGES)][:_PASSAGES]
