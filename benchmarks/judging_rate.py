"""Labels stored a second, beside curator and a bare loop on the default openai SDK.

    python -m benchmarks.judging_rate

The provider is a loopback server that replies after 200 ms. Our time runs from the POST to the
finished batch, agreement report included. Each peer gets the best of several concurrencies.
Ours may have 1,024 calls in flight, as 512 would hold any client to 2,560 calls a second.
"""

import argparse
import asyncio
import json
import tempfile
import time
from collections import defaultdict

from benchmarks.common import made_up_queries, scratch_cluster
from benchmarks.timing import fresh_seed, ratio_header, ratio_row, run_peer
from semrecall.core.data.rubric import GRADED
from semrecall.judges import prompt
from tests.harness import PRICED, judge_table
from tests.loopback import Provider

JSON = {"Content-Type": "application/json"}
PEERS = {"curator": ("curator", "curator_labels"), "bare loop": (None, "openai_loop")}


def peer_rate(name, provider, queries, concurrency):
    schema = {"name": "label", "strict": True, "schema": prompt.reply_schema(GRADED, False)}
    texts = [prompt.user_text(q["text"], [c["text"]]) for q in queries for c in q["candidates"]]
    job = {
        "base_url": f"{provider.url}/v1",
        "system": prompt.system_text(GRADED, False),
        "response_format": {"type": "json_schema", "json_schema": schema},
        "texts": texts,
        "concurrency": concurrency,
    }
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(job), file=file, flush=True)
        return len(texts) / run_peer(*PEERS[name], file.name)["seconds"]


def best_concurrency(name, provider, queries):
    tried = {n: round(peer_rate(name, provider, queries, n)) for n in (128, 256, 512, 1024)}
    print(f"{name}, labels a second by concurrency: {tried}", flush=True)
    return max(tried, key=tried.get)


async def batch_rate(server, queries, dataset, outcome):
    body = json.dumps({"dataset": dataset, "queries": queries}).encode()
    began = time.perf_counter()
    reply = await server.client.post("/v1/batches?wait=3000", content=body, headers=JSON)
    labels = reply.json()["labels"]
    assert labels[outcome] == labels["total"], labels
    return labels["total"] / (time.perf_counter() - began)


async def our_rates(provider, queries, pack):
    """Of a default `serve`: cold on a new database, and then with every label cached."""
    toml = judge_table("m", provider.url, PRICED, "concurrency = 1024", f"pack = {pack}")
    with scratch_cluster(toml) as cluster:
        server = cluster.serve()
        await server.until_workers(len(server.workers()))
        cold = await batch_rate(server, queries, "cold", "judged")
        return cold, await batch_rate(server, queries, "again", "cached")


async def main(count, repeats):
    seed, rates = fresh_seed(), defaultdict(list)
    with Provider(delay=0.2, record=False) as provider:
        trial = made_up_queries(30, 100, seed - 1)
        best = {name: best_concurrency(name, provider, trial) for name in PEERS}
        for repeat in range(repeats):
            queries = made_up_queries(count, 100, seed + repeat)
            cold, cached = await our_rates(provider, queries, 1)
            packed, _ = await our_rates(provider, queries, 10)
            found = {"cold": cold, "cached": cached, "packed": packed}
            found |= {name: peer_rate(name, provider, queries, best[name]) for name in PEERS}
            for name, rate in found.items():
                rates[name].append(rate)
            shown = ", ".join(f"{name} {rate:,.0f}/s" for name, rate in found.items())
            print(f"Repeat {repeat + 1} of {repeats}: {shown}", flush=True)
        large, _ = await our_rates(provider, made_up_queries(4 * count, 100, seed), 10)
    print()
    ratio_header()
    ratio_row("Labels stored, one pair a call", rates["cold"], "curator", rates["curator"], "/s")
    ratio_row("The same", rates["cold"], "A bare openai loop", rates["bare loop"], "/s")
    ratio_row("With `pack = 10`", rates["packed"], "curator", rates["curator"], "/s")
    ratio_row(
        "The same, once, on four times as many", [large], "curator", rates["curator"][-1:], "/s"
    )
    ratio_row("A fully cached batch", rates["cached"], "Our cold rate", rates["cold"], "/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=250, help="of 100 candidates each")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    asyncio.run(main(options.queries, options.repeats))
