"""What `features` works on: a made-up collection in each form, a store and a provider."""

import base64
import hashlib
import json
import random
from dataclasses import replace
from functools import cached_property

import numpy as np
from aiohttp import web

from benchmarks.searches import Searches, as_hits
from tests.loopback import Provider, Reply, marked_grade

PASSAGES = [f"Passage number {n}" for n in range(2000)]
"""The store's, which stay the same as the queries grow."""
STORE = """
import numpy as np

VECTORS = np.load("passages.npy")

def search(vector, k, rows):
    return np.argsort(-(VECTORS[:rows] @ vector))[:k]
"""


class Inputs:
    """`count` queries of `depth` hits. Each form is made when it is first asked for."""

    def __init__(self, count, depth, seed):
        self.count, self.seed, self.name = count, seed, f"of-{seed}"
        self.searches = searches = Searches.draw(count, depth, seed)
        searches.grades.flat[:4] = range(4)  # even the smallest has every grade
        self.exact = searches.exact_scores, searches.exact
        self.found = searches.found_scores, searches.found
        self.other = searches.found_scores, np.roll(searches.found, 1, axis=1)
        self.questions = [f"What does number {n} of {seed} stand for?" for n in range(count)]
        self.weights = {str(n): 1 + count // (n + 1) for n in range(count)}

    @cached_property
    def corpus(self):
        draw = random.Random(self.seed)
        prose = "".join(draw.choices("etaoinshrdlu  ", k=100_000))
        grades = dict.fromkeys(self.searches.found.ravel().tolist(), 0)
        exact, graded = self.searches.exact.ravel().tolist(), self.searches.grades.ravel().tolist()
        grades.update(zip(exact, graded, strict=True))
        return {
            str(doc): f"{doc} {prose[(at := draw.randrange(99_000)) : at + 300]} grade={grade}"
            for doc, grade in grades.items()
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
    def pairs(self):
        return [
            {"query": self.questions[int(query)], "passage": self.corpus[doc], "grade": grade}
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
    def log(self):
        """A hundred searches for each query, of ten times as many texts."""
        ranks = np.random.default_rng(self.seed).zipf(1.1, 100 * self.count) % (10 * self.count)
        return [f"what is number {rank}" for rank in ranks.tolist()]

    @cached_property
    def vectors(self):
        return embed(self.questions)

    def with_texts(self, run):
        return [
            {
                "id": q,
                "text": text,
                "candidates": [h | {"text": self.corpus[h["id"]]} for h in hits],
            }
            for text, (q, hits) in zip(self.questions, run.items(), strict=True)
        ]

    def write(self, folder):
        replace(self.searches, found=self.other[1]).write(folder)
        (folder / "index.run").rename(folder / "other.run")
        self.searches.write(folder)
        lines = {
            "queries.jsonl": _texts(enumerate(self.questions)),
            "corpus.jsonl": _texts(self.corpus.items()),
            "passages.jsonl": _texts(enumerate(PASSAGES)),
            "weights.csv": ["query_id,weight", *(f"{q},{w}" for q, w in self.weights.items())],
            "log.txt": self.log,
            "store.py": [STORE],
        }
        for name, texts in lines.items():
            with (folder / name).open("w") as file:
                file.writelines(f"{line}\n" for line in texts)
        np.save(folder / "queries.npy", self.vectors)
        np.save(folder / "passages.npy", embed(PASSAGES))


def _texts(by_id):
    return (json.dumps({"_id": str(key), "text": text}) for key, text in by_id)


def embed(texts):
    noise = b"".join(hashlib.shake_128(text.encode()).digest(64) for text in texts)
    vectors = np.frombuffer(noise, np.int8).reshape(-1, 64).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class Models(Provider):
    """Grades, reranks, writes queries and embeds."""

    def __init__(self):
        super().__init__(self._answer, delay=0.02, record=False)

    def _answer(self, call):
        if call.query:
            return marked_grade(call)
        return Reply.text(json.dumps({"query": f"what is number {call.passage.split()[0]}"}))

    async def _handle(self, request):
        if not request.path.endswith("/embeddings"):
            return await super()._handle(request)
        texts = (await request.json())["input"]
        data = [
            {"index": index, "embedding": base64.b64encode(vector).decode()}
            for index, vector in enumerate(embed(texts))
        ]
        return web.json_response({"data": data, "usage": {"prompt_tokens": 10 * len(texts)}})
