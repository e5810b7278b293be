"""Inputs and measures that the benchmarks share."""

import gzip
import json
import random
import tempfile
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import asyncpg
import numpy as np
import psutil

from semrecall.store.postgres.embedded import EmbeddedPostgres
from tests.processes import Cluster


def made_up_queries(count, size, seed, words=50):
    """Passages of about MS MARCO's length, each holding the grade that the provider will give."""
    draw = random.Random(seed)
    vocabulary = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 9))) for _ in range(5000)]

    def text(length):
        return " ".join(draw.choices(vocabulary, k=length))

    return [
        {
            "id": f"q{number}",
            "text": f"{text(7)} {number}",
            "candidates": [
                {"id": f"d{number}-{rank}", "text": f"{text(words)} grade={draw.randrange(4)}"}
                | {"score": round(0.9 - rank / 1000, 4)}
                for rank in range(size)
            ],
        }
        for number in range(count)
    ]


@contextmanager
def scratch_cluster(toml, **settings):
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(Path(folder), toml, **settings) as cluster,
    ):
        yield cluster


async def with_workers(cluster, count):
    """A server, once its workers are all up."""
    server = cluster.serve("--workers", count)
    await server.until_workers(count)
    return server


@asynccontextmanager
async def administrator(cluster):
    """A connection to the embedded database of a cluster that is up."""
    connection = await asyncpg.connect(EmbeddedPostgres(cluster.folder / "data").url)
    yield connection
    await connection.close()


def family(pid):
    """A process and its children, such as a server's workers."""
    return [pid, *(child.pid for child in psutil.Process(pid).children())]


def cpu_seconds(*pids):
    """A child that has just ended counts with its parent, which is therefore read after it."""
    seconds = 0
    for pid in reversed(pids):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(psutil.Process(pid).cpu_times()[:4])
    return seconds


def postgres_pids(cluster):
    return family(int((cluster.folder / "data/postgres/postmaster.pid").read_text().split()[0]))


def forget_peak(process):
    for pid in family(process.pid):
        Path(f"/proc/{pid}/clear_refs").write_text("5")


def peak_megabytes(process):
    """The sum of its own peak and its children's."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in family(process.pid))
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024


class Collection:
    """A BEIR folder with `corpus.npy` and `queries.npy` in its files' row order."""

    def __init__(self, folder: Path):
        self.queries, self.corpus = (records(folder, name) for name in ("queries", "corpus"))
        self.query_vectors = np.load(folder / "queries.npy").astype(np.float32)
        self.vectors = np.load(folder / "corpus.npy").astype(np.float32)
        self.grades = grades_in(folder)

    def exact(self, k):
        """FAISS's `D, I`."""
        scores = self.query_vectors @ self.vectors.T
        rows = np.argsort(-scores, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(scores, rows, axis=1), rows

    def searched(self, nprobe, step=1, k=100):
        """Every step-th query with its exact top-k, and the run of FAISS's `IVF512,SQ8`."""
        import faiss

        index = faiss.index_factory(self.vectors.shape[1], "IVF512,SQ8", faiss.METRIC_INNER_PRODUCT)
        index.train(self.vectors)
        index.add(self.vectors)
        index.nprobe = nprobe
        exact, found = self.exact(k), index.search(self.query_vectors, k)
        queries, run = [], {}
        for n, query in list(enumerate(self.queries))[::step]:
            candidates = self._hits(exact[0][n], exact[1][n], ("text",))
            queries.append({"id": query["_id"], "text": query["text"], "candidates": candidates})
            run[query["_id"]] = self._hits(found[0][n], found[1][n], ())
        return queries, run

    def _hits(self, scores, rows, keys):
        return [
            {"id": self.corpus[row]["_id"], "score": float(score)}
            | {key: self.corpus[row][key] for key in keys}
            for score, row in zip(scores, rows, strict=True)
            if row >= 0
        ]


def grades_in(folder):
    rows = [line.split() for line in (folder / "qrels/test.tsv").read_text().splitlines()[1:]]
    return {(query, doc): int(grade) for query, doc, grade in rows}


def records(folder, name):
    path = next(folder.glob(f"{name}.jsonl*"))
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
