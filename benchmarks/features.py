"""Each feature through HTTP, Python and the command line, with its time and peak memory.

    python -m benchmarks.features [--queries 10 1000 10000] [--only WORDS ...] [--cpu]

All three use one running server. HTTP is timed from ready-made bodies and has the server's memory.
Python is timed after its imports and a command as a whole process; each has its own memory.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from itertools import count as counting
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

import semrecall
from benchmarks.common import (
    administrator,
    cpu_seconds,
    family,
    forget_peak,
    peak_megabytes,
    postgres_pids,
    scratch_cluster,
)
from benchmarks.feature_inputs import Inputs, Models
from benchmarks.feature_list import FEATURES, PANEL, D, batches
from benchmarks.timing import fresh_seed, header, row, run_process
from tests.harness import judge_table
from tests.processes import environment

INTERFACES = "HTTP", "Python", "Command"
DEPTH, MOST_GROWTH = 100, 12
WAITING = "/batches", "/metrics", "/compare", "/check"
"""The routes that may buy labels."""
KEY = 'api_key_env = "LOOPBACK_KEY"'
OTHER_MODELS = """
[judges.reranker]
provider = "rerank"
cutoff = 1.5
concurrency = 256
{shared}

[embedders.e]
provider = "openai"
{shared}
"""
# In the order of the table's key, which is by far the quickest.
LABELS = """
    WITH graded AS MATERIALIZED (
        SELECT query_hash, passage, right(body, 1)::int AS grade
        FROM candidate_lists, unnest(passage_hashes) AS passage JOIN texts ON hash = passage)
    INSERT INTO labels (judge_id, query_hash, passage_hash, grade, truncated, input_tokens,
                        output_tokens, model)
    SELECT id, query_hash, passage, grade, false, 100, 5, 'made-up'
    FROM graded, judges ORDER BY 1, 2, 3"""


class Taken(NamedTuple):
    seconds: float
    megabytes: float
    cpu: float
    """Of the caller, the server and Postgres."""


def configuration(url):
    price = "prices = { input = 0.1, output = 0.1 }"
    judges = (judge_table(j, url, KEY, price, "pack = 10", "concurrency = 256") for j in PANEL)
    shared = "\n".join([KEY, price, 'model = "m"', f'base_url = "{url}/v1"'])
    return "".join(['panel = ["a"]\n', *judges, OTHER_MODELS.format(shared=shared)])


class Bench:
    """A server with the dataset d, and the three ways to use it."""

    def __init__(self, cluster, count, seed):
        self.cluster, self.server, self._seeds = cluster, cluster.serve(), counting(seed)
        self.count, self._shared = count, None
        self._callers = multiprocessing.get_context("forkserver")
        homes = {getattr(semrecall, name).__module__ for name in semrecall.__all__}
        self._callers.set_forkserver_preload(
            ["benchmarks.common", "benchmarks.feature_inputs", *homes]
        )

    def shared(self):
        if not self._shared:
            given, folder = self._new(DEPTH)
            self._send(self._encoded(batches(given, "d", PANEL, strategy="on_demand")))
            asyncio.run(self._store_labels())
            self._send(
                self._encoded([("PUT", f"{D}/runs/r", {"run": given.run, "cost": {"ms": 1}})])
            )
            self._shared = given, folder
        return self._shared

    async def _store_labels(self):
        async with administrator(self.cluster) as database:
            await database.execute("SET work_mem = '512MB'")
            await database.execute(LABELS)
            await database.execute("VACUUM ANALYZE")

    def _new(self, depth):
        given = Inputs(self.count, depth, next(self._seeds))
        (folder := self.cluster.folder / given.name).mkdir()
        (folder / "semrecall.toml").symlink_to(self.cluster.folder / "semrecall.toml")
        given.write(folder)
        return given, folder

    def measure(self, feature, interface):
        given, folder = self._new(feature.depth) if feature.depth else self.shared()
        if feature.before:
            self._send(self._encoded(feature.before(given)))
        way = {"HTTP": self._over_http, "Python": self._in_python, "Command": self._as_command}
        return way[interface](feature, given, folder)

    def _server_cpu(self):
        return cpu_seconds(*family(self.server.process.pid), *postgres_pids(self.cluster))

    def _encoded(self, requests):
        return [(method, path, body and json.dumps(body)) for method, path, body in requests]

    def _send(self, requests):
        headers = {"Content-Type": "application/json"}
        with httpx.Client(base_url=self.server.url, headers=headers, trust_env=False) as http:
            for method, path, body in requests:
                page = {"limit": 1000} if method == "GET" else {}
                page |= {"wait": 600} if path.endswith(WAITING) else {}
                while True:
                    reply = http.request(method, path, content=body, params=page, timeout=None)
                    assert reply.status_code == 200, reply.text[:1000]
                    found = reply.json()
                    assert found.get("status", "done") == "done", found
                    if not (cursor := found.get("next")):
                        break
                    page["cursor"] = cursor

    def _over_http(self, feature, given, _):
        requests = self._encoded(feature.http(given))
        forget_peak(self.server.process)
        cpu, began = self._server_cpu(), time.perf_counter()
        self._send(requests)
        seconds = time.perf_counter() - began
        return Taken(seconds, peak_megabytes(self.server.process), self._server_cpu() - cpu)

    def _in_python(self, feature, given, folder):
        about = self.count, feature.depth or DEPTH, given.seed
        cpu, number = self._server_cpu(), FEATURES.index(feature)
        with ProcessPoolExecutor(1, self._callers) as caller:
            taken = caller.submit(call, number, about, self.server.url, folder).result()
        return taken._replace(cpu=taken.cpu + self._server_cpu() - cpu)

    def _as_command(self, feature, given, folder):
        words = feature.command.format(given.name, count=given.count).split()
        words += ["--url", self.server.url] if feature.served else []
        command = Path(sys.executable).with_name("semrecall")
        cpu = self._server_cpu() + sum(os.times()[2:4])
        done = run_process(command, *words, cwd=folder, env=variables(folder))
        return Taken(*done[:2], self._server_cpu() + sum(os.times()[2:4]) - cpu)


def variables(folder):
    """Vectors and generated queries are kept in the folder, and go with it."""
    return environment(data_dir=folder / "data") | {"XDG_CACHE_HOME": str(folder / "cache")}


def call(number, about, url, folder):
    feature, given = FEATURES[number], Inputs(*about)
    for name in feature.python.__code__.co_names:
        getattr(given, name, None)  # makes the forms that it uses
    os.environ.update(variables(folder))
    os.chdir(folder)
    with semrecall.Client(url, progress=False) as client:
        cpu, began = time.process_time(), time.perf_counter()
        result = feature.python(client, given)
        seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    assert getattr(result, "status", "done") == "done", result
    assert not getattr(result, "stopped", None), result
    return Taken(seconds, peak_megabytes(psutil.Process()), cpu)


def measure(bench, feature, by_cpu):
    """By interface. None for one that failed."""
    found = {}
    for interface, exists in zip(INTERFACES, feature[1:4], strict=True):
        try:
            if exists:
                taken = bench.measure(feature, interface)
                found[interface] = taken._replace(seconds=taken.cpu) if by_cpu else taken
        except Exception:
            traceback.print_exc()
            found[interface] = None
    return found


def summarise(results, counts):
    """`results` is by feature, then by count, then by interface."""
    steps, growths = [count for count in counts if count // 10 in counts], []
    print("Seconds, as HTTP / Python / command:\n")
    growing = (f"From {count // 10:,} to {count:,}" for count in steps)
    header("Feature", *(f"{count:,} queries" for count in counts), "MB at the largest", *growing)
    for name, found in results.items():
        cells = [_cells(found[count], "{0.seconds:.2f}") for count in counts]
        cells.append(_cells(found[max(counts)], "{0.megabytes:,.0f}"))
        for count in steps:
            small, large = found[count // 10], found[count]
            ratios = {
                way: Taken(*(b / max(a, 0.001) for a, b in zip(small[way], taken, strict=True)))
                for way, taken in large.items()
                if taken and small[way]
            }
            growths += [(ratio, f"{name}, {way}") for way, ratio in ratios.items()]
            cells.append(_cells(ratios, "{0.seconds:.1f}×"))
        row(name, *map(" / ".join, cells))
    for figure, what in ("seconds", "time"), ("megabytes", "memory"):
        ranked = sorted(((getattr(ratio, figure), where) for ratio, where in growths), reverse=True)
        worst = [found for found in ranked if found[0] > MOST_GROWTH] or ranked[:1]
        if worst:
            print(f"\nWorst growth in {what}: " + "; ".join(f"{r:.1f}× ({w})" for r, w in worst))


def _cells(found, form):
    shown = {way: form.format(taken) if taken else "failed" for way, taken in found.items()}
    return [shown.get(way, "-") for way in INTERFACES]


def main(counts, only, by_cpu):
    chosen = [f for f in FEATURES if any(words.lower() in f.name.lower() for words in only)]
    seed, results = fresh_seed(), {feature.name: {} for feature in chosen}
    os.environ["LOOPBACK_KEY"] = "none"
    with Models() as provider:
        for count in counts:
            began = time.perf_counter()
            header(f"{count:,} queries, in seconds and (MB)", *INTERFACES)
            with scratch_cluster(configuration(provider.url)) as cluster:
                bench = Bench(cluster, count, seed)
                asyncio.run(bench.server.until_workers(1))
                if not all(feature.depth for feature in chosen):
                    bench.shared()
                for feature in chosen:
                    found = results[feature.name][count] = measure(bench, feature, by_cpu)
                    row(feature.name, *_cells(found, "{0.seconds:.2f} ({0.megabytes:,.0f})"))
            print(f"\nThat took {time.perf_counter() - began:.0f} s.\n")
    summarise(results, counts)
    return all(all(found.values()) for sizes in results.values() for found in sizes.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, nargs="+", default=[10, 1000, 10_000])
    parser.add_argument("--only", nargs="+", default=[""], help="words of the features' names")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = parser.parse_args()
    sys.exit(not main(options.queries, options.only, options.cpu))
