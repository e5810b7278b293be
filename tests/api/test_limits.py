"""Lists that pass a limit are refused before they are parsed."""

import json
import random

from semrecall.api import limits
from tests.harness import queries


async def test_hits_count_against_the_limit_in_every_form(start):
    api = await start(max_batch_candidates=10, worker=False)
    await api.batch(queries(1, 2), judges=[])
    forms = [
        lambda ids: ids,
        lambda ids: [{"id": doc_id} for doc_id in ids],
        lambda ids: {"ids": ids, "scores": [1.0] * len(ids)},
    ]
    for form in forms:
        few, many = ({"q0": form([f'd{n},"[' for n in range(size)])} for size in (18, 41))
        await api.post("/v1/metrics", {"truth": few, "run": few})
        for method, path, body in [
            ("POST", "/v1/metrics", {"truth": few, "run": many}),
            ("POST", "/v1/compare", {"truth": few, "run": few, "baseline": few}),
            ("POST", "/v1/datasets/d/metrics", {"run": many}),
            ("POST", "/v1/datasets/d/compare", {"run": few, "baseline": many}),
            ("PUT", "/v1/datasets/d/runs/r", {"run": many}),
        ]:
            assert "more than 40 hits" in await api.call(method, path, body, 422)
    relevant = {"truth": {}, "run": {}, "relevant": {"q0": list(range(41))}}
    assert "more than 40 hits" in await api.post("/v1/metrics", relevant, 422)


async def test_endless_list_is_refused_before_it_is_parsed(service):
    for path, start in [("/v1/metrics", b'{"run": {"q": ['), ("/v1/batches", b'{"candidates": [')]:
        reply = await service.client.post(
            path,
            content=start + b'"a",' * 4_100_000 + b"no JSON",
            headers={"content-type": "application/json"},
        )
        assert "has more than" in reply.json()["detail"]


def test_outline_counts_the_items_that_a_parser_finds(monkeypatch):
    draw = random.Random(0)

    def text():
        return "".join(draw.choices('a,:[]{}"\\\né', k=draw.randrange(6)))

    def value(depth):
        """With the number of items in its lists."""
        if not depth or draw.random() < 0.3:
            return draw.choice([text(), 1.5, None]), 0
        values, items = zip(*(value(depth - 1) for _ in range(draw.randint(1, 4))), strict=True)
        if draw.random() < 0.5:
            return values, sum(items) + len(values)
        return {f"{text()}{n}": found for n, found in enumerate(values)}, sum(items)

    for _ in range(300):
        monkeypatch.setattr(limits, "_STEP", draw.choice([1, 2, 3, 7, 1000]))
        document, items = value(4)
        *_, whole = limits.outlines(bytearray(json.dumps(document).encode()))
        assert whole.items == items
