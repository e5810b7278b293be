"""Fills real stores, and opens them as the code that `tune` prints expects."""

import re
import runpy
from pathlib import Path

import numpy as np

DOCS = Path(__file__).parents[3] / "docs"


def recipe(name):
    """The manual's block of Python that starts with that file's name."""
    manual = (DOCS / "tune.md").read_text() + (DOCS / "stores.md").read_text()
    return re.search(rf"```python\n# {re.escape(name)}\n(.*?)```", manual, re.S)[1]


def fill_lancedb(folder, ids, texts, vectors, name="passages", index="pq", **columns):
    import lancedb
    import pyarrow as pa
    from lancedb.index import HnswSq, IvfPq

    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    rows = {"id": ids, "text": texts, "vector": column, **columns}
    rows = pa.table({name: values for name, values in rows.items() if values is not None})
    table = lancedb.connect(folder / "lancedb").create_table(name, rows)
    size, dimensions = vectors.shape
    configs = {
        "pq": IvfPq("cosine", max(8, size // 400), dimensions // 8),
        "hnsw": HnswSq("l2", 1, m=4, ef_construction=10),
    }
    if index:
        table.create_index("vector", config=configs[index])
    return table


def open_lancedb(folder):
    import lancedb

    return {"table": lancedb.connect(folder / "lancedb").open_table("passages")}


def fill_milvus(folder, ids, texts, vectors, name="passages", flush=True, links=8, **columns):
    """The texts and any other columns are dynamic fields, as in Milvus's quick start."""
    from pymilvus import DataType

    client = open_milvus(folder, load=False)["client"]
    schema = client.create_schema(enable_dynamic_field=True)
    schema.add_field("id", DataType.VARCHAR, is_primary=True, max_length=64)
    schema.add_field("vector", DataType.FLOAT_VECTOR, dim=vectors.shape[1])
    index, graph = client.prepare_index_params(), {"M": links, "efConstruction": 8 * links}
    index.add_index("vector", index_type="HNSW", metric_type="COSINE", params=graph)
    client.create_collection(name, schema=schema, index_params=index)
    columns = {"id": ids, "text": texts, "vector": vectors, **columns}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    for start in range(0, len(rows), 5000):
        client.insert(name, rows[start : start + 5000])
    if flush:
        client.flush(name)
        # It builds the index as it loads.
        client.release_collection(name)
        client.load_collection(name)
    return client


def open_milvus(folder, load=True):
    from pymilvus import MilvusClient

    from semrecall.tuning.stores.milvus import LITE_OPTIONS

    client = MilvusClient(str(folder / "milvus.db"), grpc_options=LITE_OPTIONS)
    if load:
        client.load_collection("passages")
    return {"client": client}


def fill_usearch(folder, ids, texts, vectors, links=8):
    """Its keys are the row numbers, and its vectors bf16."""
    from usearch.index import Index

    index = Index(ndim=vectors.shape[1], metric="cos", dtype="bf16", connectivity=links)
    index.add(np.arange(len(vectors)), vectors, threads=1)
    index.save(folder / "passages.usearch")
    (folder / "usearch_store.py").write_text(recipe("usearch_store.py"))


def open_usearch(folder):
    return runpy.run_path(str(folder / "usearch_store.py"))


def fill_chroma(folder, ids, texts, vectors):
    import chromadb

    client = chromadb.PersistentClient(
        folder / "chroma", chromadb.Settings(anonymized_telemetry=False)
    )
    graph = {"hnsw": {"space": "cosine", "max_neighbors": 8}}
    passages = client.create_collection("passages", configuration=graph, embedding_function=None)
    for start in range(0, len(ids), 5000):
        part = slice(start, start + 5000)
        passages.add(ids[part], vectors[part], documents=texts[part])
    (folder / "chroma_store.py").write_text(recipe("chroma_store.py"))


def open_chroma(folder):
    return runpy.run_path(str(folder / "chroma_store.py"))


def ids_of(hits):
    """Of LanceDB's or Milvus's rows, USearch's keys and distances, or Chroma's result."""
    if isinstance(hits, tuple):
        return [str(key) for key in hits[0]]
    return hits["ids"][0] if isinstance(hits, dict) else [hit["id"] for hit in hits]
