"""A batch against a provider that misbehaves, while workers are killed and Postgres crashes.

    python -m benchmarks.fault_run

Every stored grade must be the provider's true one, the counts must add up throughout, and no more
calls may be repeated than were in flight. The tests run a small version.
"""

import argparse
import asyncio
import random
import re
import tempfile
import time
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import made_up_queries
from semrecall.store.postgres.embedded import EmbeddedPostgres
from semrecall.worker.job import PROBE
from tests.harness import PRICED, judge_table
from tests.loopback import Provider, Reply
from tests.processes import Cluster

JUDGES = "abc"
CONCURRENCY = 64
PASSING_FAULTS = [
    (0.03, Reply.error(429, headers={"Retry-After": "0.2"})),
    (0.02, Reply.error(500)),
    (0.002, Reply.hang()),
    (0.005, Reply.drop()),
    (0.01, Reply.text("Error 503")),
    (0.005, Reply.grade(10)),
]


def true_grade(judge, passage):
    """None where that judge refuses the passage every time."""
    draw = zlib.crc32(f"{judge}{passage}".encode())
    marked = int(re.search(r"grade=(\d)", passage)[1])
    return None if draw % 200 == 0 else (marked + (draw % 7 == 0)) % 4


class Misbehaving:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.answered = Counter()

    def __call__(self, call):
        draw = self.random.random()
        for share, reply in PASSING_FAULTS:
            if (draw := draw - share) < 0:
                return reply
        if call.passage == PROBE.passage:
            return Reply.grade(0)
        grade = true_grade(call.model, call.passage)
        if grade is None:
            return Reply.refusal()
        self.answered[call.model, call.passage] += 1
        return Reply.grade(grade)


@dataclass
class Report:
    labels: dict
    labels_after_resume: dict
    refused: int
    wrong_grades: int
    repeated_calls: int
    most_in_flight_at_the_kills: int
    seconds: float
    cost_usd: float
    committed_usd: float


async def fault_run(folder, queries, kills, seed=0):
    posted = made_up_queries(queries, 100, seed, words=8)
    postgres, respond = EmbeddedPostgres(folder / "postgres"), Misbehaving(seed)
    postgres.join()
    try:
        with Provider(respond, delay=0.02) as provider:
            limits = (PRICED, f"concurrency = {CONCURRENCY}", "timeout = 3")
            toml = "".join(judge_table(name, provider.url, *limits) for name in JUDGES)
            with Cluster(folder, toml, database_url=postgres.url) as cluster:
                server = cluster.serve("--no-worker")
                began = time.monotonic()
                batch_id = await server.submit(posted)
                await _do_harm(cluster, server, batch_id, postgres, kills)
                batch = await server.wait(batch_id, 1800)
                seconds = time.monotonic() - began
                resumed = await server.post(f"/v1/batches/{batch_id}/resume", wait=600)
                items = await server.labels()
    finally:
        postgres.leave()

    texts = {c["id"]: c["text"] for query in posted for c in query["candidates"]}
    pairs = [
        (item["labels"][judge]["grade"], true_grade(judge, texts[item["doc_id"]]))
        for item in items
        for judge in JUDGES
    ]
    assert sum(stored is None for stored, _ in pairs) == resumed["labels"]["failed"]
    return Report(
        labels=batch["labels"],
        labels_after_resume=resumed["labels"],
        refused=sum(true is None for _, true in pairs),
        wrong_grades=sum(stored not in (None, true) for stored, true in pairs),
        repeated_calls=respond.answered.total() - len(respond.answered),
        most_in_flight_at_the_kills=kills * CONCURRENCY * len(JUDGES),
        seconds=round(seconds, 1),
        cost_usd=resumed["cost_usd"],
        committed_usd=resumed["committed_usd"],
    )


async def _do_harm(cluster, server, batch_id, postgres, kills):
    workers = [cluster.worker(), cluster.worker()]
    for step in range(kills + 1):
        while await _share_done(server, batch_id) < (step + 1) / (kills + 3):
            await asyncio.sleep(0.05)
        if step == kills // 2:
            postgres._run("pg_ctl", "stop", "-m", "immediate")
            await asyncio.sleep(1)
            postgres.join()
        else:
            workers.pop(0).kill()
            workers.append(cluster.worker())


async def _share_done(server, batch_id):
    labels = (await server.wait(batch_id, 0))["labels"]
    assert min(labels.values()) >= 0, labels
    return 1 - labels["pending"] / labels["total"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=250, help="of 100 candidates each")
    parser.add_argument("--kills", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = fault_run(Path(scratch), options.queries, options.kills, random.randrange(10**6))
        for name, value in vars(asyncio.run(run)).items():
            print(f"{name}: {value}")
