"""How soon input past each default limit is refused, by a server with a cap on its memory.

python -m benchmarks.refusals
"""

import asyncio
import gzip
import json
import resource
import time

from benchmarks.common import peak_megabytes, scratch_cluster

MB = 2**20
MEMORY_CAP = 1024 * MB


def batch(queries, size, text="a short passage"):
    candidates = [{"id": f"d{rank}", "text": text} for rank in range(size)]
    posted = [{"id": n, "text": "q", "candidates": candidates} for n in range(queries)]
    return json.dumps({"judges": [], "queries": posted}).encode()


def bare(body, count):
    return body % (b'"abcdef",' * count)[:-1]


async def pieces(count):
    for _ in range(count):
        yield b" " * MB


CASES = {
    "300 MB, declared": lambda: (pieces(300), {"content-length": str(300 * MB)}),
    "300 MB, in chunks": lambda: (pieces(300), {}),
    "gzip of 4 GB": lambda: (gzip.compress(b" " * 64 * MB) * 64, {"content-encoding": "gzip"}),
    "nested a million deep": lambda: (b'{"queries":' + b"[" * 10**6 + b"]" * 10**6 + b"}", {}),
    "1,000,100 candidates": lambda: (batch(10_001, 100), {}),
    "10,001 in a query": lambda: (batch(1, 10_001), {}),
    "3,000,000 in a query": lambda: (batch(1, 3_000_000), {}),
    "20,000,000 bare texts": lambda: (bare(b'{"queries":[{"candidates":[%b]}]}', 20 * 10**6), {}),
    "a passage over 1 MB": lambda: (batch(1, 1, "x" * (MB + 1)), {}),
    "a passage of 200 MB": lambda: (batch(1, 1, "x" * 200 * MB), {}),
}
METRICS_CASES = {
    "8,000,000 bare ids": lambda: (bare(b'{"truth":{},"run":{"q":[%b]}}', 8 * 10**6), {}),
}


async def main():
    with scratch_cluster("") as cluster:
        server = cluster.serve("--no-worker")
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        for name, make in (METRICS_CASES | CASES).items():
            path = "/v1/batches" if name in CASES else "/v1/metrics"
            content, headers = make()
            headers["content-type"] = "application/json"
            began = time.monotonic()
            reply = await server.client.post(path, content=content, headers=headers)
            seconds, peak = time.monotonic() - began, peak_megabytes(server.process)
            print(f"{name:24} {reply.status_code} in {seconds:.2f} s; peak so far {peak:.0f} MB")
        await server.get("/healthz")


if __name__ == "__main__":
    asyncio.run(main())
