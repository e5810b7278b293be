"""Clustered vectors in which a query's nearest few documents are the relevant ones."""

import json

import faiss
import numpy as np

from semrecall.tuning.truth.collection import Collection
from semrecall.tuning.truth.ids import RowNumbers

# On so few vectors, threads only wait for each other.
faiss.omp_set_num_threads(1)


def vectors(size, dimensions, queries, unit=True):
    random = np.random.default_rng(size)
    centres = random.normal(size=(20, dimensions))
    found = centres[random.integers(20, size=size + queries)]
    found = (found + random.normal(size=found.shape) * 1.2).astype(np.float32)
    if unit:
        found /= np.linalg.norm(found, axis=1, keepdims=True)
    return found[:size], found[size:]


def collection(size=800, dimensions=16, queries=40, metric="ip"):
    corpus, asked = vectors(size, dimensions, queries, unit=metric == "ip")
    return Collection(corpus, asked, RowNumbers(size), RowNumbers(queries), metric)


def write_folder(folder, size=800, queries=40, texts=True):
    """With nist.qrels beside it. Gives the grade of each (query's text, passage's text)."""
    corpus, asked = vectors(size, 16, queries)
    folder.mkdir()
    np.save(folder / "corpus.npy", corpus)
    np.save(folder / "queries.npy", asked)
    if not texts:
        return {}
    for name, prefix, rows in (("corpus", "d", corpus), ("queries", "q", asked)):
        records = ({"_id": f"{prefix}{n}", "text": f"text {prefix}{n}"} for n in range(len(rows)))
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    nearest = np.argsort(-asked @ corpus.T, axis=1)
    # The first query has no semantic neighbor.
    pairs = [(q, d, 2 if q else 1) for q, docs in enumerate(nearest) for d in docs[: 1 + q % 3]]
    (folder.parent / "nist.qrels").write_text("".join(f"q{q} 0 d{d} {g}\n" for q, d, g in pairs))
    return {(f"text q{q}", f"text d{d}"): grade for q, d, grade in pairs}
