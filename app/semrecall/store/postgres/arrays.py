"""Reads array columns whole, without an object for each element."""

import numpy as np

from semrecall.core.data.packed import HASH, NO_TEXT, PackedHashes, PackedScores

IDS = "cardinality(doc_ids), convert_to(to_json(doc_ids)::text, 'UTF8')"
"""The size and the data of `PackedIds`."""
HASHES = f"array_send(array_replace(passage_hashes, NULL, '\\x{NO_TEXT.hex()}'))"
SCORES = "array_send(array_replace(scores, NULL, 'NaN'))"

# An array is sent as a header, and then each element after its length.
_HEADER = 20
_HASH = np.dtype([("length", "V4"), ("value", HASH)])
_SCORE = np.dtype([("length", "V4"), ("value", ">f8")])


def to_hashes(sent: bytes) -> PackedHashes:
    values = np.frombuffer(sent[_HEADER:], _HASH)["value"]
    return PackedHashes(values.tobytes(), len(values))


def to_scores(sent: bytes | None) -> PackedScores | None:
    if sent is None:
        return None
    values = np.frombuffer(sent[_HEADER:], _SCORE)["value"]
    return PackedScores(values.astype(np.float64).tobytes(), len(values))
