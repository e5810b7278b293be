"""Each feature through HTTP, Python and the command line, with its time and peak memory.

    python -m benchmarks.features [--queries 10 250 1000 10000]

All three use one running server. HTTP is timed from ready-made bodies and has the server's memory.
Python is timed after its imports and a command as a whole process; each has its own memory.
"""

import argparse
import asyncio
import contextlib
import json
import random
import sys
import time
from functools import cached_property
from pathlib import Path

import httpx

import semrecall
from benchmarks.common import administrator, forget_peak, peak_megabytes, scratch_cluster
from benchmarks.feature_list import FEATURES
from benchmarks.searches import Searches, as_hits
from benchmarks.timing import fresh_seed, header, row, run_process
from tests.harness import judge_table
from tests.loopback import Provider

ROOT = Path(__file__).parents[1]
MOST_JUDGED_THRICE = 1000
"""More queries are judged through HTTP alone, as a million labels take minutes."""
COPY_LABELS = """
    INSERT INTO labels (judge_id, query_hash, passage_hash, grade, truncated, input_tokens,
                        output_tokens, model)
    SELECT id, query_hash, passage_hash, grade, truncated, input_tokens, output_tokens, model
    FROM labels JOIN judges ON id <> judge_id"""


class Inputs:
    """One made-up collection in each form that a feature takes."""

    def __init__(self, count, seed):
        self.seed, self.searches = seed, (searches := Searches.draw(count, 100, seed))
        self.exact = searches.exact_scores, searches.exact
        self.found = searches.found_scores, searches.found
        self.questions = [f"What does number {n} of {seed} stand for?" for n in range(count)]

    @cached_property
    def corpus(self):
        draw = random.Random(self.seed)
        prose = "".join(draw.choices("etaoinshrdlu  ", k=100_000))
        return {
            doc: f"{doc} {prose[(at := draw.randrange(99_000)) : at + 300]} grade={grade}"
            for docs in self.qrels.values()
            for doc, grade in docs.items()
        }

    @cached_property
    def qrels(self):
        rows = zip(self.searches.exact.tolist(), self.searches.grades.tolist(), strict=True)
        return {
            str(n): dict(zip(map(str, ids), grades, strict=True))
            for n, (ids, grades) in enumerate(rows)
        }

    @cached_property
    def rows(self):
        return [
            {"query_id": query, "doc_id": doc, "grade": grade}
            for query, docs in self.qrels.items()
            for doc, grade in docs.items()
        ]

    @cached_property
    def good(self):
        return {q: [d for d, grade in docs.items() if grade >= 2] for q, docs in self.qrels.items()}

    @cached_property
    def truth(self):
        return as_hits(*reversed(self.exact))

    @cached_property
    def run(self):
        return as_hits(*reversed(self.found))

    @cached_property
    def batch(self):
        return [
            {
                "id": q,
                "text": text,
                "candidates": [h | {"text": self.corpus[h["id"]]} for h in hits],
            }
            for text, (q, hits) in zip(self.questions, self.truth.items(), strict=True)
        ]

    def write(self, folder):
        self.searches.write(folder)
        for name, texts in ("queries", enumerate(self.questions)), ("corpus", self.corpus.items()):
            with (folder / f"{name}.jsonl").open("w") as file:
                file.writelines(json.dumps({"_id": str(i), "text": t}) + "\n" for i, t in texts)


def over_http(feature, given, server):
    requests = [(m, path, body and json.dumps(body)) for m, path, body in feature.http(given)]
    forget_peak(server.process)
    headers = {"Content-Type": "application/json"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=None, trust_env=False) as http:
        began = time.perf_counter()
        for method, path, body in requests:
            page = {"limit": 1000} if method == "GET" else None
            while True:
                reply = http.request(method, path, content=body, params=page)
                assert reply.status_code == 200, reply.text
                if not (cursor := reply.json().get("next")):
                    break
                page["cursor"] = cursor
    return time.perf_counter() - began, peak_megabytes(server.process)


def in_python(feature, given, server, folder):
    about = FEATURES.index(feature), len(given.questions), given.seed, server.url, str(folder)
    program = f"from benchmarks.features import call; call{about}"
    done = run_process(sys.executable, "-c", program, cwd=ROOT)
    return float(done.output), done.megabytes


def call(number, count, seed, url, folder):
    feature, given = FEATURES[number], Inputs(count, seed)
    for name in {"corpus", "qrels"}.intersection(feature.python.__code__.co_names):
        getattr(given, name)
    for name in semrecall.__all__:
        getattr(semrecall, name)
    with contextlib.chdir(folder), semrecall.Client(url, progress=False) as client:
        began = time.perf_counter()
        result = feature.python(client, given)
        print(time.perf_counter() - began)
    assert getattr(result, "status", "done") == "done", result


def as_command(feature, server, folder):
    words = feature.command.split() + (["--url", server.url] if feature.served else [])
    return run_process(Path(sys.executable).with_name("semrecall"), *words, cwd=folder)[:2]


async def copy_labels(cluster, server, given):
    """To the two judges that were spared the work."""
    await server.batch(given.batch[:1], judges=["py", "cli"], strategy="on_demand")
    async with administrator(cluster) as database:
        await database.execute(COPY_LABELS)


def measure(count, seed, provider):
    """By feature, the seconds and megabytes of each interface that has it."""
    settings = "prices = { input = 0.1, output = 0.1 }", "pack = 10", "concurrency = 256"
    toml = "".join(judge_table(name, provider.url, *settings) for name in ("http", "py", "cli"))
    with scratch_cluster(toml) as cluster:
        server, given = cluster.serve(), Inputs(count, seed)
        given.write(cluster.folder)
        time.sleep(2)  # for its worker to start
        for feature in FEATURES:
            if feature is FEATURES[0] and count > MOST_JUDGED_THRICE:
                yield [over_http(feature, given, server), None, None]
                asyncio.run(copy_labels(cluster, server, given))
                continue
            yield [
                feature.http and over_http(feature, given, server),
                in_python(feature, given, server, cluster.folder),
                feature.command and as_command(feature, server, cluster.folder),
            ]


def show_growth(small, large):
    header("Feature", "HTTP", "Python", "Command")
    for feature, *sizes in zip(FEATURES, small, large, strict=True):
        cells = zip(*sizes, strict=True)
        row(
            feature.name,
            *(f"{b[0] / a[0]:.1f}×, {b[1] / a[1]:.1f}×" if a and b else "" for a, b in cells),
        )


def main(counts):
    seed, results = fresh_seed(), {}
    with Provider(delay=0.02, record=False) as provider:
        for count in counts:
            header(f"{count:,} queries × 100", "HTTP", "Python", "Command")
            for feature, found in zip(FEATURES, measure(count, seed, provider), strict=True):
                results.setdefault(count, []).append(found)
                row(feature.name, *(f"{f[0]:.2f} s, {f[1]:,.0f} MB" if f else "" for f in found))
            print()
    for count in (count for count in counts if count * 10 in counts):
        print(f"Time and memory, from {count:,} queries to ten times as many:\n")
        show_growth(results[count], results[count * 10])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, nargs="+", default=[10, 250, 1000, 10_000])
    main(parser.parse_args().queries)
