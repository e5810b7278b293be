import random

import numpy as np
import pytest

from semrecall.core.data.hits import run_from_hits
from semrecall.core.data.run import Ranking
from semrecall.core.recall.misses_first import coverage_by_query, next_to_label
from tests.core.common import evaluate
from tests.harness import PRICED, counts, eventually, judge_table, query
from tests.loopback import Reply, marked_grade

PATH = "/v1/datasets/d/metrics"


def needed_by_the_rule(relevant, found):
    misses = [rank for rank in range(len(found)) if not found[rank]]
    hits = [rank for rank in range(len(found)) if found[rank]]
    if any(relevant[rank] for rank in misses):
        return len(found)
    return len(misses) + next((n for n, rank in enumerate(hits, 1) if relevant[rank]), len(hits))


@pytest.mark.parametrize("seed", range(6))
def test_rounds_give_the_full_score_for_a_tenth_more_than_the_rule_needs_at_most(seed):
    draw = np.random.default_rng(seed)
    truth, run, full = {}, {}, {}
    for number in range(150):
        size = int(draw.integers(1, 60))
        scores = np.sort(draw.integers(1, 6 if seed % 2 else 10**6, size + 5))[::-1].tolist()
        kept = [r for r in range(size + 5) if draw.random() < (0.9 if number % 9 else 0.1)][:size]
        truth[f"q{number}"] = Ranking([f"d{r}" for r in range(size)], scores[:size])
        run[f"q{number}"] = Ranking([f"d{r}" for r in kept], [scores[r] for r in kept])
        full[f"q{number}"] = (draw.random(size) < draw.choice([0, 0.03, 0.4])).astype(np.int8)

    known = {}
    runs = (run_from_hits("side", side, "similarity") for side in (truth, run))
    for name, coverage in coverage_by_query(*runs, 60).items():
        known[name], asked = np.full_like(full[name], -1), np.zeros(len(full[name]), bool)
        while (ranks := next_to_label(coverage, known[name], asked)).size:
            known[name][ranks], asked[ranks] = full[name][ranks], True
        if seed % 2 == 0:
            found = [doc in run[name].ids for doc in truth[name].ids]
            assert asked.sum() <= 1.1 * needed_by_the_rule(full[name], found)

    options = {"k": 60, "score_kind": "similarity", "per_query": True}
    bought, everything = (evaluate(truth, run, verdicts, **options) for verdicts in (known, full))
    assert (bought.tied_hits > 0) == bool(seed % 2)
    assert bought.semantic_recall.mean == everything.semantic_recall.mean
    for name, scored in everything.per_query.items():
        assert bought.per_query[name].semantic_recall == scored.semantic_recall


def made_up(seed, count=12, size=20):
    draw = random.Random(seed)
    shares = [draw.choice([0, 0.1, 0.5]) for _ in range(count)]
    posted = [
        query(f"q{n}", [3 * (draw.random() < share) for _ in range(size)])
        for n, share in enumerate(shares)
    ]
    run = {q["id"]: [c["id"] for c in q["candidates"] if draw.random() < 0.85] for q in posted}
    return posted, {"run": run, "k": size, "per_query": True}


def noisy(call):
    flipped = random.Random(call.model + call.passage).random() < 0.08
    return Reply.grade(3) if flipped else marked_grade(call)


def by_query(metrics):
    return {name: scored["semantic_recall"] for name, scored in metrics["per_query"].items()}


@pytest.mark.parametrize("judges", ["a", "ab", "abc"])
async def test_on_demand_equals_full_labelling_and_a_second_run_pays_for_nothing(
    panel, provider, judges
):
    provider.respond = noisy
    posted, body = made_up(len(judges))
    await panel.batch(posted, strategy="on_demand", judges=list(judges))
    bought = await panel.post(PATH, body | {"judge_missing": True}, wait=60)
    calls, total = len(provider.calls), 240 * len(judges)
    assert bought["batch"]["labels"] == counts(judged=calls, skipped=total - calls)
    assert calls < total
    unknown = [scored for scored in bought["per_query"].values() if scored["undecided"]]
    assert {scored["semantic_neighbors"] for scored in unknown} == {None}
    assert (await panel.get("/v1/datasets/d/agreement"))["biased_subset"]
    assert (await panel.post(PATH, body | {"judge_missing": True}))["batch"] is None
    assert await panel.rows("demands") == 0

    assert (await panel.batch(posted))["labels"] == counts(cached=calls, judged=total - calls)
    full = await panel.post(PATH, body)
    assert by_query(bought) == by_query(full)
    assert bought["semantic_recall"]["mean"] == full["semantic_recall"]["mean"] < 1
    assert not full["biased_subset"]


async def test_with_failed_labels_the_bounds_hold_and_resume_goes_on(service, provider):
    provider.respond = lambda call: (
        Reply.refusal() if random.Random(call.passage).random() < 0.2 else marked_grade(call)
    )
    posted, body = made_up(7)
    await service.batch(posted, strategy="on_demand")
    bought = await service.post(PATH, body | {"judge_missing": True}, wait=60)
    assert (bought["batch"]["status"], bought["semantic_recall"]["mean"]) == ("partial", None)
    assert len({call.passage for call in provider.calls}) == len(provider.calls)

    provider.respond = marked_grade
    await service.post(f"/v1/batches/{bought['batch']['id']}/resume", wait=60)
    resumed = await service.post(PATH, body)
    await service.batch(posted)
    full = await service.post(PATH, body)
    low, high = bought["semantic_recall"]["bounds"]
    assert low <= full["semantic_recall"]["mean"] <= high
    assert by_query(resumed) == by_query(full)


async def test_it_obeys_dry_run_and_the_cap_and_survives_its_worker(start, provider):
    toml = judge_table("a", provider.url, PRICED, "max_output_tokens = 8")
    api = await start(toml, worker=False)
    posted, body = made_up(3)
    await api.batch(posted, strategy="on_demand")
    body |= {"judge_missing": True, "max_cost_usd": 0.005}
    estimate = await api.post(PATH, body | {"dry_run": True})
    assert await api.rows("batches") == 1

    batch = await api.post(PATH, body, 202)
    assert batch["labels"]["pending"] == estimate["calls"]
    worker = await start(toml)
    paused = await api.post(PATH, body, 202, wait=60)
    assert (paused["id"], paused["status"]) == (batch["id"], "paused")
    assert 0 < paused["cost_usd"] <= 0.005
    await api.post(f"/v1/batches/{batch['id']}/resume", {"max_cost_usd": 1})
    await eventually(lambda: len(provider.calls) > paused["labels"]["judged"])
    await worker.stop()
    await start(toml)
    assert (await api.wait(batch["id"]))["labels"]["judged"] == len(provider.calls)
    assert estimate["calls"] < len(provider.calls) < estimate["at_most"]["calls"] == 240
    assert (await api.post(PATH, body))["semantic_recall"]["mean"] is not None


async def test_it_says_what_it_lacks_before_it_spends(start, provider):
    api = await start(api_keys="w", read_keys="r")
    api.client.headers["Authorization"] = "Bearer w"
    body = {"run": {"q": ["d0", "x"]}, "judge_missing": True}
    await api.batch([{"id": "q", "candidates": [{"id": "d0"}, {"id": "d1"}]}], judges=[])
    assert "no judge to ask" in await api.post(PATH, body, 409)
    await api.call("PATCH", "/v1/datasets/d", {"panel": ["a"]})
    assert "candidate 'd0'" in await api.post(PATH, body, 422)
    await api.batch([query("q", [3, 0])], strategy="on_demand")
    assert "no query has the tag" in await api.post(PATH, body | {"group_by": "x"}, 422)
    await api.post(PATH, body, 403, headers={"Authorization": "Bearer r"})
    assert provider.calls == []


async def test_runs_that_differ_only_in_their_stand_ins_get_a_batch_each(start):
    api = await start(worker=False)
    tied = query("q", [0, 3, 3, 0])
    for candidate in tied["candidates"][1:]:
        candidate["score"] = 0.5
    await api.batch([tied], strategy="on_demand", score_kind="similarity")
    batches = set()
    for score in (0.5, 0.1):
        run = {"q": {"ids": ["d0", "x", "y", "z"], "scores": [0.9, 0.5, score, 0.1]}}
        body = {"run": run, "judge_missing": True}
        batches.add((await api.post("/v1/datasets/d/metrics", body, 202))["id"])
    assert len(batches) == 2
