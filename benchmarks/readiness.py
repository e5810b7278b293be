"""How soon `--help` prints, `serve` is ready, and a lookup answers among ten million labels.

python -m benchmarks.readiness
"""

import argparse
import asyncio
import sys
import time
from pathlib import Path
from statistics import median

from benchmarks.common import administrator, made_up_queries, scratch_cluster, with_workers
from benchmarks.timing import fresh_seed, header, row, run_process
from tests.harness import PRICED, judge_table
from tests.loopback import Provider

# Of the judge that is looked up, a hundred to a query.
FILLER = """
    INSERT INTO labels (judge_id, query_hash, passage_hash, grade, truncated, input_tokens,
                        output_tokens, cost_usd, model)
    SELECT (SELECT min(id) FROM judges), query, substr(sha256(query || int4send(n)), 1, $2),
           n % 4, false, 100, 5, 0.0001, 'm'
    FROM (SELECT substr(sha256(int4send(q)), 1, $2) AS query FROM generate_series(1, $1 / 100) AS q
          ORDER BY 1) AS queries, generate_series(1, 100) AS n"""


def show(work, seconds):
    row(work, *(f"{1000 * figure(seconds):,.0f}" for figure in (median, max)), len(seconds))


async def seconds_to_ready(cluster):
    began = time.perf_counter()
    server = cluster.serve()
    seconds = time.perf_counter() - began
    request = {"query": f"asked at {began}", "candidates": ["a passage"]}
    assert (await server.post("/v1/judge", request))["batch"]["labels"]["judged"] == 1
    judged = time.perf_counter() - began
    server.process.terminate()
    server.process.wait()
    return seconds, judged


async def lookups(server, queries):
    for query in queries:
        began = time.perf_counter()
        items = (await server.post("/v1/labels/lookup", {"queries": [query]}))["items"]
        yield time.perf_counter() - began
        assert sum(item["grade"] is not None for item in items) == 100


async def main(labels):
    queries = made_up_queries(100, 100, fresh_seed())
    header("Work", "Median, ms", "Worst", "Repeats")
    command = Path(sys.executable).with_name("semrecall")
    show("`semrecall --help`", [run_process(command, "--help").seconds for _ in range(10)])
    with Provider(record=False) as provider:
        toml = judge_table("m", provider.url, PRICED, "pack = 10")
        with scratch_cluster(toml) as cluster:
            server = await with_workers(cluster, 1)
            await server.batch(queries)
            async with administrator(cluster) as database:
                size = await database.fetchval("SELECT length(query_hash) FROM labels LIMIT 1")
                await database.execute(FILLER, labels, size)
                await database.execute("CHECKPOINT")
                size = await database.fetchval("SELECT pg_total_relation_size('labels')")
            server.process.terminate()
            server.process.wait()
            ready, judged = zip(*[await seconds_to_ready(cluster) for _ in range(5)], strict=True)
            show("`serve`, until it is ready", ready)
            show("`serve`, until a first `POST /v1/judge` is answered", judged)
            server = await with_workers(cluster, 1)
            await asyncio.sleep(3)
            seconds = [found async for found in lookups(server, queries)]
            show(f"A lookup of 100 pairs among {labels:,} labels", seconds)
    print(f"\nA label takes {size / labels:.0f} bytes, with its index.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=10_000_000)
    asyncio.run(main(parser.parse_args().labels))
