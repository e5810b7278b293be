"""Whether heavy requests hold up the judging, or /healthz.

    python -m benchmarks.crowding

First, while two workers judge a batch, 64 threads each post 10,000 candidates to one dataset and
another looks up a million. No pair may be bought twice. Then each kind of large request is sent
alone, with a million candidates. Throughout, /healthz must answer 200 within a second.
"""

import argparse
import asyncio
import json
import multiprocessing
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import psutil

import semrecall
from benchmarks.common import forget_peak, made_up_queries, peak_megabytes, scratch_cluster
from benchmarks.timing import fresh_seed, header, row
from tests.harness import PRICED, judge_table
from tests.loopback import Provider, marked_grade

DEPTH = 100


@dataclass
class Health:
    probes: int = 0
    failed: int = 0
    worst_seconds: float = 0
    worst_cpu_seconds: float = 0
    """The most that the server computed during one probe. A busy machine does not stretch this."""


def probe(url, pid, pipe):
    """In a process of its own, so that the threads that post cannot delay it."""
    health, server = Health(), psutil.Process(pid)
    with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
        pipe.send("ready")
        while not pipe.poll(0.05):
            began, used = time.monotonic(), sum(server.cpu_times()[:2])
            health.failed += client.get("/healthz").status_code != 200
            health.probes += 1
            health.worst_seconds = max(health.worst_seconds, time.monotonic() - began)
            used = sum(server.cpu_times()[:2]) - used
            health.worst_cpu_seconds = max(health.worst_cpu_seconds, used)
    pipe.send(health)


@contextmanager
def watched(server, work):
    """Prints a row on the work that is done meanwhile, and gives the health, filled in later."""
    ours, theirs = multiprocessing.Pipe()
    arguments = server.url, server.process.pid, theirs
    prober = multiprocessing.get_context("spawn").Process(target=probe, args=arguments, daemon=True)
    prober.start()
    theirs.close()
    ours.recv()
    forget_peak(server.process)
    began, health = time.monotonic(), Health()
    yield health
    seconds, peak = time.monotonic() - began, peak_megabytes(server.process)
    ours.send("stop")
    vars(health).update(vars(ours.recv()))
    prober.join()
    worst = (f"{figure:.2f}" for figure in (health.worst_seconds, health.worst_cpu_seconds))
    row(work, f"{seconds:.1f}", f"{peak:,.0f}", health.probes, health.failed, *worst)


def send(server, method, path, body=None, **options):
    """The size of the reply, which is not kept. A busy server is asked again."""
    content = body and json.dumps(body).encode()
    headers = {"Content-Type": "application/json"} | options.pop("headers", {})
    with httpx.Client(base_url=server.url, timeout=3600, trust_env=False) as client:
        while True:
            with client.stream(method, path, content=content, headers=headers, **options) as reply:
                if reply.status_code != 503:
                    assert reply.is_success, reply.read()
                    return sum(map(len, reply.iter_bytes()))
                time.sleep(int(reply.headers["retry-after"]))


def renamed(queries, prefix):
    """Other ids and texts, in a fraction of the time that making them up takes."""
    return [
        {"id": f"{prefix}{query['id']}", "text": f"{prefix} {query['text']}"}
        | {"candidates": [c | {"text": f"{prefix} {c['text']}"} for c in query["candidates"]]}
        for query in queries
    ]


async def crowd(server, bought, threads, each, many):
    def post(number):
        with semrecall.Client(server.url, progress=False) as client:
            client.judge(renamed(each, f"t{number}-"), dataset="crowded", judges=[])

    batch_id = await server.submit(many[: len(many) // 10], dataset="judged", max_cost_usd=1000)
    while not bought:
        await asyncio.sleep(0.1)
    work = f"{threads} posts of {DEPTH * len(each):,} and a lookup"
    with watched(server, work) as health, ThreadPoolExecutor(threads + 1) as pool:
        before = bought.total()
        lookup = pool.submit(send, server, "POST", "/v1/labels/lookup", {"queries": many})
        list(pool.map(post, range(threads)))
        lookup.result()
        meanwhile = bought.total() - before
    was_running = (await server.wait(batch_id, 0))["status"] == "running"
    batch = await server.wait(batch_id, 3600)
    stored = await server.all("/v1/datasets/crowded/semantic-neighbors")
    assert len(stored) == threads * len(each)
    assert batch["labels"]["judged"] == len(bought) == batch["labels"]["total"], batch
    return health, (
        f"{meanwhile:,} of {len(bought):,} pairs were bought during the crowd, "
        f"{'which the batch outlasted' if was_running else 'which outlasted the batch'}. "
        f"Bought twice: {bought.total() - len(bought)}."
    )


def one_at_a_time(server, many):
    batch = {"dataset": "large", "score_kind": "similarity", "queries": many}
    run = {q["id"]: [{"id": c["id"], "score": c["score"]} for c in q["candidates"]] for q in many}
    ids = {query: [hit["id"] for hit in hits] for query, hits in run.items()}
    labels = [{"query_id": q, "doc_id": d, "grade": 1} for q, docs in ids.items() for d in docs]
    scored, at = {"per_query": True, "analysis": True}, "/v1/datasets/large"
    requests = {
        "Look up": ("POST", "/v1/labels/lookup", batch),
        "Estimate": ("POST", "/v1/batches", batch | {"dry_run": True}),
        "Post, capped at $0": ("POST", "/v1/batches", batch | {"max_cost_usd": 0}),
        "Import": ("POST", f"{at}/labels", {"source": "s", "kind": "model", "labels": labels}),
        "Store a run": ("PUT", f"{at}/runs/r", {"run": run}),
        "Score it": ("POST", f"{at}/metrics", {"run": "r"} | scored),
        "Compare": ("POST", f"{at}/compare", {"run": ids, "baseline": "r"}),
        "Score bare ids": ("POST", "/v1/metrics", {"truth": ids, "run": ids} | scored),
        "Agreement": ("GET", f"{at}/agreement"),
        "A page of queries": ("GET", f"{at}/queries?limit=1000"),
        "The report": ("GET", f"{at}/report"),
        "Purge": ("DELETE", f"{at}?purge=true"),
    }
    for work, request in requests.items():
        with watched(server, work) as health:
            send(server, *request, headers={"Idempotency-Key": work})
        yield health


async def main(threads, posted, large, parts):
    seed, bought = fresh_seed(), Counter()
    each = made_up_queries(posted // DEPTH, DEPTH, seed + 1, words=20)
    many = made_up_queries(large // DEPTH, DEPTH, seed, words=20)

    def respond(call):
        bought[call.query, call.passage] += 1
        return marked_grade(call)

    header(
        "Work", "Seconds", "With workers, MB", "Probes", "Failed", "Slowest, s", "In server CPU, s"
    )
    with (
        Provider(respond, delay=0.1, record=False) as provider,
        scratch_cluster(judge_table("a", provider.url, PRICED)) as cluster,
    ):
        server, healths, outcome = cluster.serve("--workers", 2), [], ""
        await server.until_workers(2)
        if "crowd" in parts:
            health, outcome = await crowd(server, bought, threads, each, many)
            healths.append(health)
        if "alone" in parts:
            healths += one_at_a_time(server, many)
    print(f"\n{outcome}")
    assert bought.total() == len(bought), "pairs were bought twice"
    assert not any(h.failed or h.worst_seconds >= 1 for h in healths), "/healthz failed or was slow"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=64)
    parser.add_argument("--posted", type=int, default=10_000, help="candidates of each thread")
    parser.add_argument("--large", type=int, default=1_000_000, help="of each large request")
    parser.add_argument("--only", choices=["crowd", "alone"])
    options = parser.parse_args()
    chosen = [options.only] if options.only else ["crowd", "alone"]
    asyncio.run(main(options.threads, options.posted, options.large, chosen))
