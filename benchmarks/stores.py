"""Loads a collection into real stores, tunes each with one command, and checks the result by hand.

    python -m benchmarks.stores FOLDER [--stores lancedb milvus usearch chroma] [--k 10 100]

FOLDER holds TREC Deep Learning passages in BEIR's layout, with their all-MiniLM-L6-v2 vectors. The
command gets the store, a text file with one query a line, and the embedder. USearch and Chroma go
through the manual's recipes, and Chroma needs `pip install chromadb`.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import Collection
from benchmarks.timing import header, row, run_process
from semrecall.client.display import Display
from semrecall.core.data.text import query_id_of
from semrecall.tuning.embedders.choosing import open_embedder
from tests.tuning.stores import real

EMBEDDER = "local/sentence-transformers/all-MiniLM-L6-v2"
TARGET = 0.95
BY_NAME = "lancedb", "milvus"
OPTIONS = {
    "lancedb": ["--lancedb", "lancedb", "--table", "passages"],
    "milvus": ["--milvus", "milvus.db", "--table", "passages"],
    "usearch": ["--search", "usearch_store.py:search", "--knob", "ef=10..1000"],
    "chroma": ["--search", "chroma_store.py:search", "--knob", "ef=10..1000"],
}


def load(store, folder):
    data = Collection(Path(folder))
    ids = [record["_id"] for record in data.corpus]
    # Milvus holds at most 65,535 bytes of text.
    texts = [record["text"][:15_000] for record in data.corpus]
    getattr(real, f"fill_{store}")(Path(), ids, texts, data.vectors)


def by_hand(store, k, code):
    """Runs the printed code on each query, and prints the ids that it finds."""
    variables, found = getattr(real, f"open_{store}")(Path()), []
    for vector in np.load("asked.npy"):
        exec(code, variables := variables | {"vector": vector, "k": int(k)})
        found.append(real.ids_of(variables["hits"]))
    print(json.dumps(found))


def apart(*words):
    """In a process of its own, since only one at a time can open a file of Milvus Lite."""
    script = (
        "import sys; from benchmarks import stores; getattr(stores, sys.argv[1])(*sys.argv[2:])"
    )
    command = sys.executable, "-c", script, *words
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE).stdout


def digest(store):
    """Of the files of a store that is known by name. A recipe is the user's, and may write."""
    found = Path(OPTIONS[store][1]).rglob("*") if store in BY_NAME else ()
    files = sorted(path for path in found if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def write_queries(data):
    """The texts alone, and NIST's labels under the ids that derive from those."""
    texts = {query["_id"]: query["text"] for query in data.queries}
    Path("queries.txt").write_text("".join(f"{text}\n" for text in texts.values()))
    lines = (f"{query_id_of(texts[q])} 0 {doc} {g}\n" for (q, doc), g in data.grades.items())
    Path("nist.qrels").write_text("".join(lines))
    np.save("asked.npy", open_embedder(EMBEDDER, Display(False)).queries([*texts.values()]))


def measure(store, folder, data, k):
    ids = np.array([record["_id"] for record in data.corpus])
    asked, corpus = np.load("asked.npy").astype(np.float64), data.vectors.astype(np.float64)
    # The BLAS can round two copies of a passage differently.
    scores = (asked @ corpus.T / np.linalg.norm(corpus, axis=1)).round(12)
    exact = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    given = [*OPTIONS[store], "--queries", "queries.txt", "--embedder", EMBEDDER, "--k", k]
    semrecall, equal = (sys.executable, "-m", "semrecall"), "from the vectors"
    if store in BY_NAME:
        run_process(*semrecall, "truth", *given, "--output", "exact.json")
        place = {doc_id: at for at, doc_id in enumerate(ids)}
        truth = json.loads(Path("exact.json").read_text()).values()
        rows = np.array([[place[hit["id"]] for hit in hits] for hits in truth])
        # By score, since copies of a passage tie.
        same = np.take_along_axis(scores, rows, 1) == np.take_along_axis(scores, exact, 1)
        equal = f"{same.all(axis=1).sum()} of {len(rows)}"
    else:
        given += [folder, "--metric", "cosine"]
    labels = "--qrels", "nist.qrels", "--relevant-from", 2, "--target", TARGET
    tuned = run_process(*semrecall, "tune", *given, *labels, "--no-store", "--json")
    result = json.loads(tuned.output)
    pick, recalls = result["best"]["semantic_recall"], []
    found = json.loads(apart("by_hand", store, k, pick["code"]))
    for query, rows, hits in zip(data.queries, exact, found, strict=True):
        if wanted := {doc for doc in ids[rows] if data.grades.get((query["_id"], doc), 0) >= 2}:
            hits = ids[list(map(int, hits))] if store == "usearch" else hits
            recalls.append(len(wanted.intersection(hits)) / len(wanted))
    setting = " ".join(f"{name}={value}" for name, value in pick["params"].items())
    figures = (pick[part]["semantic_recall"] for part in ("in_sample", "held_out"))
    figures = [f"{figure:.4f}" for figure in (*figures, np.mean(recalls))]
    speed = result["trials"], f"{tuned.seconds:.0f} s"
    row(store, k, equal, setting + " (out of reach)" * (not pick["reached"]), *figures, *speed)


def main(folder, stores, k):
    data, folder = Collection(folder), folder.resolve()
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path.cwd()), os.environ.get("PYTHONPATH", "")])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_queries(data)
        quality = "In sample", "Held out", "By hand"
        header("Store", "k", "Lists equal to NumPy's", "Setting", *quality, "Trials", "Time")
        for store in stores:
            apart("load", store, folder)
            before = digest(store)
            for depth in k:
                measure(store, folder, data, depth)
            assert digest(store) == before, f"{store}'s files have changed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--stores", nargs="+", choices=OPTIONS, default=[*OPTIONS][:3])
    parser.add_argument("--k", type=int, nargs="+", default=[10, 100])
    main(**vars(parser.parse_args()))
