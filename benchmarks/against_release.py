"""What users wait for, in time and peak memory beside a release.

    python -m benchmarks.against_release TREE [ROW ...] [--keep FOLDER]

TREE is a checkout of the release, which runs on this environment's libraries. It fills a data
folder, and each side works on a copy. Every row starts a new server, so its first time is a new
process's, on a dataset that was read before. In the rows that end in -changed, a label is changed
before each request, so nothing that was read before holds.
CPU time counts the server, its workers and Postgres; memory is the server's and its workers'.
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.parse import urlencode

from benchmarks.common import (
    administrator,
    cpu_seconds,
    family,
    forget_peak,
    peak_megabytes,
    postgres_pids,
)
from benchmarks.searches import Searches, as_hits
from benchmarks.timing import header, row
from tests.harness import judge_table
from tests.processes import SEMRECALL, Cluster, environment

SIZES = 250, 1000, 2500, 10_000
"""Each is a dataset of that name, with so many queries of 100 candidates."""
RUNS, REVIEWS, REPEATS = 4, 40, 3
TOML = "".join(judge_table(name, "http://127.0.0.1:9") for name in "abc")  # never called
JSON = {"Content-Type": "application/json"}
# Each judge gives the passage's own grade, or one time in five any grade.
LABELS = """
    INSERT INTO labels (judge_id, query_hash, passage_hash, grade, truncated, input_tokens,
                        output_tokens, model)
    SELECT judges.id, query_hash, passage,
           CASE WHEN random() < 0.2 THEN floor(random() * 4) ELSE get_byte(passage, 0) % 4 END,
           false, 100, 5, 'made-up'
    FROM candidate_lists, unnest(passage_hashes) AS passage, judges ON CONFLICT DO NOTHING"""

CHANGE = """
    UPDATE labels SET grade = 3 - grade WHERE (judge_id, query_hash, passage_hash) IN (
        SELECT judges.id, query_hash, passage_hashes[1]
        FROM judges, (SELECT * FROM candidate_lists ORDER BY id LIMIT 1) AS list)"""

WITH_PEAK = """
import atexit, runpy
atexit.register(lambda: print(open("/proc/self/status").read()))
runpy.run_module("semrecall", run_name="__main__")"""


class Taken(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    resting: float = 0
    """The megabytes that were in use before the first time."""


class Side(NamedTuple):
    """The release or this checkout."""

    python: list[str]
    folder: Path

    @contextmanager
    def cluster(self):
        with Cluster(self.folder, TOML, [*self.python, *SEMRECALL[1:]]) as cluster:
            yield cluster


class Timed:
    """A server that is at rest, and what each request takes of it."""

    def __init__(self, cluster, server):
        self.cluster, self.server, self.taken = cluster, server, []
        forget_peak(server.process)
        self._resting = peak_megabytes(server.process)

    def _cpu(self):
        return cpu_seconds(*family(self.server.process.pid), *postgres_pids(self.cluster))

    async def send(self, method, path, body=None):
        forget_peak(self.server.process)
        cpu, began = self._cpu(), time.perf_counter()
        reply = await self.server.client.request(method, path, content=body, headers=body and JSON)
        seconds = time.perf_counter() - began
        assert reply.status_code == 200, reply.text
        peak = peak_megabytes(self.server.process)
        self.taken.append(Taken(seconds, self._cpu() - cpu, peak, self._resting))


def served(work):
    """A row that `work` does with a `Timed`."""

    async def measure(side):
        with side.cluster() as cluster:
            await (server := cluster.serve()).until_workers(1)
            await asyncio.sleep(0.5)
            await work(timed := Timed(cluster, server))
            return timed.taken

    return measure


def request(method, path, body=lambda: None, changed=False):
    @cache
    def encoded():
        return (document := body()) and json.dumps(document).encode()

    async def work(timed):
        for _ in range(1 + REPEATS):
            if changed:
                await change_labels(timed.cluster)
            await timed.send(method, path, encoded())

    return served(work)


async def change_labels(cluster):
    async with administrator(cluster) as database:
        await database.execute(CHANGE)


async def read_once(side):
    """It also upgrades this checkout's copy of the data."""
    with side.cluster() as cluster:
        server = cluster.serve("--no-worker")
        for size in SIZES:
            await server.post(f"/v1/datasets/{size}/metrics", {"run": "run-1"})


@cache
def searches():
    return Searches.draw(max(SIZES), 100, seed=0)


def truth(size):
    return as_hits(searches().exact[:size], searches().exact_scores[:size])


def found(size):
    return as_hits(searches().found[:size], searches().found_scores[:size])


def plain_metrics():
    every = searches()
    rows = enumerate(zip(every.exact, every.grades >= 2, strict=True))
    good = {str(n): list(map(str, ids[chosen])) for n, (ids, chosen) in rows}
    size = max(SIZES)
    return {"truth": truth(size), "run": found(size), "relevant": good, "score_kind": "similarity"}


async def next_answer(server, dataset):
    pair = (await server.post(f"/v1/datasets/{dataset}/review/next", {"reviewer": "ann"}))["pair"]
    grade = int(pair["doc_id"]) % 4
    return {"reviewer": "ann", "grade": grade} | {key: pair[key] for key in ("query_id", "doc_id")}


async def review_keys(size, timed):
    for _ in range(20):
        answer = urlencode(await next_answer(timed.server, size))
        await timed.send("POST", f"/datasets/{size}/review/answer?{answer}")


async def purges(timed):
    """Of ten queries, beside the million candidates of the other datasets."""
    for turn in range(1 + REPEATS):
        await add_dataset(timed.server, "brief", truth(10), f"brief {turn}")
        await timed.send("DELETE", "/v1/datasets/brief?purge=true")


def run_process(side, *arguments, **settings):
    """What it has `Taken`, without the memory, and what it printed."""
    cpu, began = sum(os.times()[2:4]), time.perf_counter()
    variables = environment(data_dir=side.folder / "data", **settings)
    # An install has its bytecode.
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    variables["PYTHONPYCACHEPREFIX"] = str(side.folder.parent / "bytecode")
    command = [*side.python, *map(str, arguments)]
    printed = subprocess.check_output(command, env=variables, cwd=side.folder, text=True)
    return Taken(time.perf_counter() - began, sum(os.times()[2:4]) - cpu, 0), printed


def small_command(*words, with_server):
    async def measure(side):
        with side.cluster() as cluster:
            url = ""
            if with_server:
                await (server := cluster.serve()).until_workers(1)
                url = server.url
            command = partial(run_process, side, "-m", "semrecall", *words, url=url)
            return [command()[0] for _ in range(3 + REPEATS)][1:]

    return measure


async def scoring_command(side):
    """Without a server. Postgres is up, so that its CPU time can be read."""
    words = "metrics", "--dataset", max(SIZES), "--run", "run-1"

    def score():
        before = cpu_seconds(*postgres_pids(cluster))
        taken, printed = run_process(side, "-c", WITH_PEAK, *words)
        cpu = taken.cpu + cpu_seconds(*postgres_pids(cluster)) - before
        return Taken(taken.seconds, cpu, int(printed.split("VmHWM:")[1].split()[0]) / 1024)

    with side.cluster() as cluster:
        cluster.serve("--no-worker")
        return [score() for _ in range(REPEATS)][1:]


async def cached_batch(side):
    """Into a new dataset, and then again. Only the client's process counts, with its service."""

    def judge(*arguments):
        script = Path(__file__).with_name("cached_batch.py")
        return Taken(*map(float, run_process(side, script, max(SIZES), *arguments)[1].split()))

    with side.cluster() as cluster:
        cluster.serve("--no-worker")  # keeps the database up
        judge("cached", "store")
        async with administrator(cluster) as database:
            await database.execute(LABELS)
            await database.execute("VACUUM ANALYZE")
        return [judge("cached-again"), judge("cached-again")]


LARGE = "/v1/datasets/10000"
STORED = {"baseline": "run-0", "run": "run-1"}
ROWS = {
    "recalls": request("POST", f"{LARGE}/metrics", lambda: {"run": "run-1"}),
    "comparison": request("POST", f"{LARGE}/compare", lambda: STORED),
    "report": request("GET", f"{LARGE}/report"),
    "recalls-command": scoring_command,
    "review-key": served(partial(review_keys, 2500)),
    "review-key-250": served(partial(review_keys, 250)),
    "query-page": request("GET", "/datasets/2500/query?id=7"),
    "dataset-page": request("GET", "/datasets/2500"),
    "plain-metrics": request("POST", "/v1/metrics", plain_metrics),
    "query-page-changed": request("GET", "/datasets/2500/query?id=7", changed=True),
    "query-page-250-changed": request("GET", "/datasets/250/query?id=7", changed=True),
    "recalls-changed": request("POST", f"{LARGE}/metrics", lambda: {"run": "run-1"}, changed=True),
    "purge": served(purges),
    "command": small_command("datasets", "250", with_server=False),
    "command-with-server": small_command("datasets", "250", with_server=True),
    "cached-batch": cached_batch,  # last, as it adds two million candidates
}
"""Each takes a `Side`, and returns what its first time and its later ones have `Taken`."""


async def add_dataset(server, name, hits, topic="number"):
    queries = [
        {"id": query, "text": f"What is {topic} {query}?", "tags": {"kind": int(query) % 4}}
        | {"candidates": [hit | {"text": f"Passage {hit['id']} on {topic}"} for hit in own]}
        for query, own in hits.items()
    ]
    for at in range(0, len(queries), 2500):
        part = queries[at : at + 2500]
        await server.batch(part, dataset=name, score_kind="similarity", strategy="on_demand")


async def fill(side):
    """Three judges have labelled everything, and a person some pairs of the smaller datasets."""
    with side.cluster() as cluster:
        server = cluster.serve()
        await add_dataset(server, str(max(SIZES)), truth(max(SIZES)))
        async with administrator(cluster) as database:
            await database.execute(LABELS)
        for size in SIZES:
            if size < max(SIZES):
                await add_dataset(server, str(size), truth(size))
            for n in range(RUNS if size < max(SIZES) else 2):
                run = {q: hits[n:] + worse(hits, n) for q, hits in found(size).items()}
                body = {"run": run, "cost": {"bytes_read": 1e6 / 2**n}}
                await server.call("PUT", f"/v1/datasets/{size}/runs/run-{n}", body)
        async with administrator(cluster) as database:
            await database.execute("VACUUM ANALYZE")
        for size in (250, 2500) * REVIEWS:
            await server.post(f"/v1/datasets/{size}/review/answer", await next_answer(server, size))


def worse(hits, count):
    return [{"id": f"9999999{n}", "score": hits[-1]["score"] - 0.01} for n in range(count)]


def show(name, ours, theirs):
    def cell(unit, new, old):
        return f"{new:,.0f} {unit}, {old:,.0f} {unit}: {old / new:.1f}×" if new else "–"

    def figures(taken):
        first, *later = taken
        times = first[:2], [median(one[n] for one in later or taken) for n in (0, 1)]
        peak = max(one.megabytes for one in taken)
        return [*(1000 * seconds for pair in times for seconds in pair), peak, peak - first.resting]

    row(name, *map(cell, ["ms"] * 4 + ["MB"] * 2, figures(ours), figures(theirs)))


async def main(tree, names, folder):
    paths = f"PYTHONPATH={tree / 'app'}:{tree / 'migrations'}"
    filled = Side(["env", paths, sys.executable], folder / "filled")
    if not filled.folder.exists():
        unfinished = Path(tempfile.mkdtemp(dir=folder))
        await fill(filled._replace(folder=unfinished))
        unfinished.rename(filled.folder)
    with tempfile.TemporaryDirectory() as copies:
        sides = Side([sys.executable], Path(copies, "a")), Side(filled.python, Path(copies, "b"))
        for side in sides:
            shutil.copytree(filled.folder, side.folder)
            await read_once(side)
        print("Each cell has this checkout's figure, the release's, and their ratio.\n")
        header("Row", "First time", "CPU", "Later times", "CPU", "Peak memory", "Above rest")
        for name in (name for name in ROWS if name in names):
            show(name, *[await ROWS[name](side) for side in sides])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=Path)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data for the next run")
    options = parser.parse_args()
    if unknown := set(options.rows) - ROWS.keys():
        parser.error(f"there is no row {min(unknown)!r}")
    with tempfile.TemporaryDirectory() as scratch:
        (kept := (options.keep or Path(scratch)).resolve()).mkdir(exist_ok=True)
        asyncio.run(main(options.tree.resolve(), options.rows or ROWS, kept))
