import asyncio
import json
from collections import Counter

import pytest

from tests.harness import CALL_COST, PRICED, counts, eventually, judge_table, queries, query
from tests.loopback import Reply, in_turn, marked_grade

GRADES = [3, 0, 1, 2, 2, 0, 3, 1, 0, 2]


@pytest.fixture
async def packer(start, provider):
    return await start(judge_table("a", provider.url, PRICED, "pack = 10"))


async def grades(api, **params):
    return [item["grade"] for item in await api.labels(**params)]


def sizes(provider):
    return [len(call.passages) for call in provider.calls]


@pytest.mark.parametrize("wire", ["openai", "gemini", "anthropic"])
async def test_one_querys_passages_share_a_call_and_its_cost(start, provider, wire, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "dummy")
    table = judge_table("a", provider.url, PRICED, "pack = 10", 'api_key_env = "JUDGE_KEY"')
    api = await start(table.replace('"openai"', f'"{wire}"'))
    posted = [query("q", GRADES * 2 + [3]), query("r", [1, 2])]
    assert (await api.batch(posted, dry_run=True))["calls"] == 4
    batch = await api.batch(posted)
    assert (batch["labels"], sorted(sizes(provider))) == (counts(judged=23), [1, 2, 10, 10])
    assert await grades(api) == [*GRADES * 2, 3, 1, 2]
    labels = [item["labels"]["a"] for item in await api.labels(details=True)]
    assert (
        sum(label["input_tokens"] for label in labels)
        == batch["judges"]["a"]["input_tokens"]
        == 400
    )
    assert sum(label["cost_usd"] for label in labels) == pytest.approx(4 * CALL_COST)
    assert batch["cost_usd"] == batch["committed_usd"] == pytest.approx(4 * CALL_COST)


async def test_packed_labels_are_cached_by_pair_under_their_own_fingerprint(
    packer, start, provider
):
    await packer.batch([query("q", GRADES)])
    assert (await packer.batch([query("q", [*GRADES, 1])]))["labels"] == counts(cached=10, judged=1)
    single = await start()
    assert (await single.batch([query("q", GRADES)], dataset="e"))["labels"] == counts(judged=10)


async def test_grades_are_matched_by_key_and_missing_or_bad_ones_are_asked_again(packer, provider):
    first = {str(n): grade for n, grade in reversed(list(enumerate(GRADES, 1)))} | {
        "4": 9,
        "7": "x",
    }
    del first["2"]
    provider.respond = lambda call: (
        marked_grade(call) if provider.calls[1:] else Reply.text(json.dumps(first))
    )
    await packer.batch([query("q", GRADES)])
    assert (await grades(packer), sizes(provider)) == (GRADES, [10, 3])


@pytest.mark.parametrize("shifted", [json.dumps(dict(enumerate(GRADES))), json.dumps(GRADES)])
async def test_reply_that_counts_from_zero_or_has_no_keys_gives_no_grade(packer, provider, shifted):
    provider.respond = lambda call: (
        marked_grade(call) if provider.calls[1:] else Reply.text(shifted)
    )
    await packer.batch([query("q", GRADES)])
    assert (await grades(packer), sizes(provider)) == (GRADES, [10, 10])


@pytest.mark.parametrize("reply", [Reply.refusal(), Reply.error(500), Reply.cut_off()])
async def test_one_bad_passage_does_not_fail_its_neighbours(packer, provider, reply):
    provider.respond = lambda call: reply if "passage 6 " in call.passage else marked_grade(call)
    batch = await packer.batch([query("q", GRADES)])
    assert batch["labels"] == counts(judged=9, failed=1)
    assert await grades(packer) == [*GRADES[:6], None, *GRADES[7:]]


async def test_grades_that_were_paid_for_are_kept_when_the_judge_pauses_midway(packer, provider):
    provider.respond = in_turn(Reply.text('{"1": 3, "3": 1}'), Reply.error(401))
    batch = await packer.batch([query("q", GRADES)], 202)
    assert batch["labels"] == counts(judged=2, pending=8)


async def test_reasons_come_with_each_packed_grade(start, provider):
    api = await start(judge_table("a", provider.url, "pack = 2", "explain = true"))
    said = {"2": {"grade": 0, "reason": "no"}, "1": {"grade": 3, "reason": "yes"}}
    provider.respond = lambda call: Reply.text(json.dumps(said))
    await api.batch([query("q", [3, 0])])
    assert [item["labels"]["a"] for item in await api.labels()] == [said["1"], said["2"]]


async def test_batches_that_share_part_of_a_pack_buy_each_pair_once_through_a_cancel(
    start, provider
):
    provider.delay = 0.05
    api = await start(judge_table("a", provider.url, PRICED, "pack = 7", "concurrency = 2"))
    doomed = await api.submit(posted := queries(6, 30))
    await eventually(lambda: provider.calls)
    sparse = [q | {"candidates": q["candidates"][::3]} for q in posted]
    others = [await api.submit(sparse, dataset="e"), await api.submit(posted[3:], dataset="f")]
    await asyncio.sleep(0.1)
    await api.post(f"/v1/batches/{doomed}/cancel")
    assert [(await api.wait(batch_id))["status"] for batch_id in others] == ["done", "done"]
    assert set(Counter(text for call in provider.calls for text in call.passages).values()) == {1}
    assert await grades(api, dataset="f") == [
        (n + rank) % 4 for n in (3, 4, 5) for rank in range(30)
    ]


async def test_call_cap_counts_calls_not_labels(start, provider):
    api = await start(judge_table("a", provider.url, "pack = 10"))
    batch = await api.batch(queries(1, 100), 202, max_calls=3)
    assert batch["labels"] == counts(judged=30, pending=70)
