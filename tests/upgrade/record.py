"""Has a release store some of everything, and keeps it for test_upgrade.py.

    python -m tests.upgrade.record COMMIT

Run it once, when COMMIT is released, and commit the new folder. It holds the release's data
folder, backup and cache export, and `recorded.json.gz`: what the release was sent, what it bought,
and what it then answered. Add here whatever a new release can store.
"""

import asyncio
import gzip
import json
import os
import shutil
import subprocess
import sys
import tomllib
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness import PRICED, eventually, queries, query
from tests.loopback import Provider, Reply, grades_for
from tests.processes import Cluster

KEY = "LOOPBACK_KEY"
HOSTED = {
    "plain": ("openai", 'params = { reasoning_effort = "none" }', "concurrency = 2"),
    "packed": ("openai", "pack = 3"),
    "explained": ("openai", "explain = true"),
    "azure": ("azure", 'deployment = "judging"'),
    "gemini": ("gemini",),
    "vertex": ("vertex",),
    "anthropic": ("anthropic",),
    "rerouted": ("openai",),
}
LOCAL = {"cross-encoder": "cross-encoder/ms-marco-MiniLM-L6-v2", "flan-t5": "google/flan-t5-base"}


def configuration(url):
    """The judges with a `cache_id` have `{url}` for the address, as theirs may change."""

    def table(name, provider, *lines):
        common = f'provider = "{provider}"', f'model = "{name}"', f'api_key_env = "{KEY}"', PRICED
        return "\n".join([f"[judges.{name}]", *common, *lines, ""])

    movable = 'base_url = "{url}"', 'cache_id = "loopback"'
    tables = [table(name, *lines, *movable) for name, lines in HOSTED.items()]
    tables.append(table("addressed", "openai", f'base_url = "{url}/v1"'))
    tables += [f'[judges.{n}]\nprovider = "local"\nmodel = "{m}"\n' for n, m in LOCAL.items()]
    return "".join(tables)


def answer(call, **more):
    """The passage's `grade=N`, from which each model strays for about one passage in five."""

    def grade(passage):
        marked = int(passage.partition("grade=")[2][:1] or 0)
        strays = zlib.crc32(f"{call.model} {passage}".encode()) % 5 == 0
        return 3 - marked if strays and "grade=" in passage and len(passage) < 100 else marked

    if call.model == "explained":
        return Reply.grade(grade(call.passage), f"It says: {call.passage[:30]}")
    if call.model == "rerouted":
        return Reply.grade(grade(call.passage), **more)
    return grades_for(call, [grade(passage) for passage in call.passages])


def pairs(calls):
    return [(call.model, call.query, passage) for call in calls for passage in call.passages]


def filler(length):
    """Without a repeat, so that no two pieces of it are alike."""
    return " ".join(f"shelf {number} is empty." for number in range(length))[:length]


def run_of(asked, missed):
    """Misses one candidate in `missed`, and fills up with hits that score ever lower."""
    run = {}
    for n, one in enumerate(asked):
        hits = [{"id": hit["id"], "score": hit["score"]} for hit in one["candidates"]]
        found = [hit for rank, hit in enumerate(hits) if (n * n + rank) % missed]
        others = [{"id": f"x{i}", "score": 0.894 - (n + i) / 500} for i in range(len(hits))]
        run[one["id"]] = (found + others)[: len(hits)]
    return run


class Recorder:
    def __init__(self, server, provider):
        self.server, self.provider = server, provider
        self.posted, self.batches, self.runs = [], {}, {}

    async def batch(self, dataset, asked, judges, ends="done", **settings):
        body = {"dataset": dataset, "queries": asked, "judges": judges} | settings
        self.posted.append(body := {"score_kind": "similarity"} | body)
        batch = await self.server.post("/v1/batches", body, 202)
        self.batches[dataset] = batch["id"]
        if ends:
            assert (await self.server.wait(batch["id"], 300))["status"] == ends
        if not settings.get("pool"):
            self.runs[dataset] = run_of(asked, 3)

    async def whole_datasets(self):
        asked = [one | {"tags": {"half": str(n % 2)}} for n, one in enumerate(queries(6, 5))]
        asked[0] |= {"text": " cafe\u0301 ไทย\t\\N?\r\n", "context": 'a "quoted"\nline'}
        asked[1]["candidates"][0] |= {"text": None, "fields": {"title": "grade=3", "year": 2020}}
        asked[1]["candidates"][1] |= {"fields": {"title": "kept from the judge"}}
        asked[1]["candidates"][2] |= {"text": ""}
        panel = [name for name in HOSTED if name != "rerouted"]
        await self.batch("hosted", asked[:4], panel)
        await self.batch("hosted", asked, panel)
        await self.batch("addressed", queries(2, 4, "a"), ["addressed"])

        texts = ["The car park has 40 spaces.", "Lunch is at noon.", "Staff get 25 days of leave."]
        asked = [query("parking", [0] * 3), query("leave", [0] * 3)]
        for one, text in zip(asked, ["Is there parking?", "How much leave?"], strict=True):
            one["text"] = text
            for candidate, passage in zip(one["candidates"], texts, strict=True):
                candidate["text"] = passage
        await self.batch("local", asked, list(LOCAL))

        rubric = {"name": "own", "extends": "graded", "instructions": "Is it of use?"}
        for part in (slice(0, 3), slice(2, 5)):
            asked = [one | {"candidates": one["candidates"][part]} for one in queries(2, 5, "p")]
            await self.batch("pool", asked, ["plain"], pool=True, rubric=rubric)

    async def long_passages(self):
        """What makes each relevant lies past the cut."""
        asked = [query("long", [0, 3, 0])]
        asked[0]["candidates"][0]["text"] = f"{filler(15_000)} grade=3"
        await self.batch("long", asked, ["plain", "packed"])
        asked = [query("long", [0, 0], text="How many spaces does the car park have?")]
        asked[0]["candidates"][0]["text"] = f"{filler(2_700)} The car park has 40 spaces."
        await self.batch("long-local", asked, list(LOCAL))

    async def human_labels(self):
        asked, path = queries(8, 5, "r"), "/v1/datasets/reviewed"
        await self.batch("reviewed", asked, ["plain", "packed", "explained"])
        for source, kind, rows in (("team", "human", asked[:2]), ("other-llm", "model", asked)):
            labels = [
                {"query_id": one["id"], "doc_id": f"d{rank}", "grade": (n + rank + n % 2) % 4}
                for n, one in enumerate(rows)
                for rank in range(6)  # the last is no candidate
            ]
            body = {"source": source, "kind": kind, "relevant_from": 2, "labels": labels}
            await self.server.post(f"{path}/labels", body)
        for turn in range(13):
            body = {"reviewer": "reviewer"}
            pair = (await self.server.post(f"{path}/review/next", body))["pair"]
            body |= {"query_id": pair["query_id"], "doc_id": pair["doc_id"]}
            if turn:
                grade = int(pair["passage"][-1]) if turn % 4 else 0
                await self.server.post(f"{path}/review/answer", body | {"grade": grade})
            else:
                await self.server.post(f"{path}/review/skip", body)
        for missed in (2, 4):
            run = {"run": run_of(asked, missed), "params": {"ef": missed}, "cost": {"ms": 1.5}}
            await self.server.call("PUT", f"{path}/runs/ef-{missed}", run)
        await self.batch("deleted", queries(2, 3, "x"), ["plain"])
        label = {"query_id": "x0", "doc_id": "d0", "grade": 1}
        body = {"source": "team", "kind": "human", "labels": [label]}
        await self.server.post("/v1/datasets/deleted/labels", body)
        await self.server.call("DELETE", "/v1/datasets/deleted")

    async def unfinished_batches(self):
        failures = {"passage 0 of f0": Reply.refusal(), "passage 1 of f0": Reply.cut_off()}
        self.provider.respond = lambda call: failures.get(call.passage[:15]) or answer(call)
        await self.batch("failed", queries(2, 3, "f"), ["plain"], "partial")
        self.provider.calls[:] = [c for c in self.provider.calls if c.passage[:15] not in failures]

        await self.batch("rerouted", queries(1, 2, "m"), ["rerouted"])
        self.provider.respond = lambda call: answer(call, model="another")
        await self.batch("rerouted", queries(4, 10, "m"), ["rerouted"], "paused")

        asked = queries(4, 10, "c")
        asked[-1]["candidates"][-1]["text"] = f"{filler(13_000)} grade=2"
        await self.batch("capped", asked, ["plain"], "paused", max_cost_usd=0.002)

        self.provider.delay, before = 0.3, len(self.provider.calls)
        await self.batch("open", queries(6, 10, "o"), ["plain"], None)
        await eventually(lambda: len(self.provider.calls) > before + 5)

    def requests(self):
        """Those whose replies must stay the same, in this order."""
        yield "GET", "/v1/datasets", None
        yield "POST", "/v1/datasets/deleted/restore", None
        for dataset, batch_id in self.batches.items():
            path = f"/v1/datasets/{dataset}"
            yield "GET", f"/v1/batches/{batch_id}", None
            for rest in ("", "/revisions", "/queries", "/labels?details=true&limit=1000"):
                yield "GET", path + rest, None
            for rest in ("/grades", "/semantic-neighbors", "/agreement"):
                yield "GET", path + rest, None
            if run := self.runs.get(dataset):
                yield "POST", f"{path}/metrics", {"run": run, "per_query": True}
        yield "GET", f"/v1/batches/{self.batches['hosted']}/agreement", None
        yield "GET", "/v1/datasets/hosted/labels?revision=1", None
        body = {"run": self.runs["hosted"], "group_by": "half", "analysis": True}
        yield "POST", "/v1/datasets/hosted/metrics", body
        path = "/v1/datasets/reviewed"
        yield "GET", f"{path}/review", None
        yield "GET", f"{path}/runs", None
        yield "POST", f"{path}/metrics", {"run": "ef-2"}
        yield "POST", f"{path}/compare", {"run": "ef-2", "baseline": "ef-4"}


async def record(release, work, kept):
    source = f"PYTHONPATH={release / 'app'}{os.pathsep}{release / 'migrations'}"
    command = ["env", source, f"{KEY}=dummy", sys.executable, "-m", "semrecall"]
    with Provider(answer) as provider:
        toml = configuration(provider.url)
        cluster = Cluster(work, toml.replace("{url}", provider.url), command)
        with cluster:
            recorder = Recorder(cluster.serve(), provider)
            await recorder.whole_datasets()
            await recorder.long_passages()
            await recorder.human_labels()
            await recorder.unfinished_batches()
    for name in ("postgres.log", "postgres/postmaster.opts"):  # they name this machine's paths
        (work / "data" / name).unlink()
    shutil.make_archive(kept / "data", "xztar", work / "data")

    with cluster:
        server = cluster.serve("--no-worker")
        assert cluster.spawn("backup", kept / "backup.zip").wait() == 0
        export = "export", kept / "cache.jsonl.gz", "--cache", "--url", server.url
        assert cluster.spawn(*export).wait() == 0
        replies = []
        for method, path, body in recorder.requests():
            reply = (await server.client.request(method, path, json=body)).raise_for_status()
            replies.append([method, path, body, reply.json()])
    recorded = {"toml": toml, "posted": recorder.posted, "batches": recorder.batches}
    return recorded | {"bought": pairs(provider.calls), "replies": replies}


def main(commit):
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        subprocess.run(["git", "archive", "-o", work / "release.tar", commit], check=True)
        shutil.unpack_archive(work / "release.tar", release := work / "release")
        version = tomllib.loads((release / "pyproject.toml").read_text())["project"]["version"]
        (kept := work / version).mkdir()
        recorded = {"commit": commit} | asyncio.run(record(release, work, kept))
        (kept / "recorded.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode()))
        shutil.copytree(kept, Path(__file__).parent / version)


if __name__ == "__main__":
    main(*sys.argv[1:])
