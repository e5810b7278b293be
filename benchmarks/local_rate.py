"""The local judges through the service, beside the same model in a bare loop.

    python -m benchmarks.local_rate

The loop is the fastest that we found: all pairs sorted by length, eight to a batch, and a batch on
each core. Both sides have loaded the model before the clock starts.
"""

import argparse
import asyncio
import random
import time

from benchmarks.common import scratch_cluster, with_workers
from benchmarks.judging_rate import batch_rate
from benchmarks.local_quality import score
from benchmarks.timing import fresh_seed, ratio_header, ratio_row
from semrecall.core.data.answers import Pair
from semrecall.demo.sample import read_sample
from semrecall.judges.local.judge import load
from semrecall.judges.local_catalog import MODELS

QUERIES = {"multilingual": 12, "cross-encoder": 25, "flan-t5": 4}
"""Of 100 candidates each, so that every model takes about as long."""


def english_queries(count, seed):
    """The demo's words in a new order, in passages of 20 to 100 words."""
    draw, words = random.Random(seed), " ".join(read_sample()[1].values()).split()

    def text(least, most):
        return " ".join(draw.choices(words, k=draw.randint(least, most)))

    return [
        {"text": text(4, 10), "candidates": [text(20, 100) for _ in range(100)]}
        for _ in range(count)
    ]


def loop_rate(scorer, queries):
    began = time.perf_counter()
    pairs = [Pair(query["text"], passage) for query in queries for passage in query["candidates"]]
    score(scorer, pairs)
    return len(pairs) / (time.perf_counter() - began)


async def main(queries, repeats):
    seed = fresh_seed()
    ratio_header()
    for name, model in MODELS.items():
        scorer, ours, theirs = load(model), [], []
        with scratch_cluster(f'[judges.j]\nprovider = "local"\nmodel = "{name}"') as cluster:
            server = await with_workers(cluster, 1)
            await server.batch([{"text": "warm", "candidates": ["up"]}])
            for repeat in range(repeats):
                given = english_queries(queries or QUERIES[model.name], seed + repeat)
                ours.append(await batch_rate(server, given, f"d{repeat}", "judged"))
                theirs.append(loop_rate(scorer, given))
        ratio_row(f"`{model.name}` through the service", ours, "A bare loop", theirs, "/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--queries", type=int, help="the same number for every model")
    options = parser.parse_args()
    asyncio.run(main(options.queries, options.repeats))
