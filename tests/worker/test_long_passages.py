"""A passage that is too long for a judge is judged whole, in pieces."""

import random

import pytest

from semrecall.judges import pieces
from tests.harness import PRICED, counts, eventually, judge_table
from tests.loopback import Reply, marked_grade

SMALL = "max_passage_chars = 80"


def passage(*sentences):
    """Each sentence lies in one piece of 80 characters, and in no other."""
    return "".join(f"{number:.<20}{text:.<50}" for number, text in enumerate(sentences))


def asking(*texts):
    return [
        {
            "id": "q",
            "text": "?",
            "candidates": [{"id": f"d{n}", "text": t} for n, t in enumerate(texts)],
        }
    ]


@pytest.fixture
async def api(start, provider):
    return await start(judge_table("a", provider.url, PRICED, SMALL))


async def cut_as_in_the_first_release(api):
    await api.sql("DELETE FROM piece_labels")
    await api.sql("UPDATE labels SET grade = 0, truncated = true, first_piece_only = true")


def test_pieces_overlap_and_leave_nothing_out():
    draw = random.Random(0)
    for _ in range(300):
        text, size = list(range(draw.randint(1, 400))), draw.randint(1, 90)
        found = pieces.cut(text, size)
        assert found[0] == text[:size]
        assert max(map(len, found)) <= size
        assert (len(found) == 1) == (len(text) <= size)
        # So a sentence of up to an eighth of a piece is whole in one of them.
        spans = [text[start : start + size // 8 + 1] for start in range(len(text))]
        assert all(any(p[0] <= s[0] and s[-1] <= p[-1] for p in found) for s in spans)


def test_cuts_stay_where_stored_pieces_have_them():
    assert list(pieces.starts(30_000, 12_000)) == [0, 10_500, 21_000]


async def test_answer_past_the_first_piece_makes_the_passage_a_semantic_neighbor(service, provider):
    long = "".join(f"word{n} " for n in range(2500)) + "grade=3"
    estimate = await service.batch(asking("grade=3", long), dry_run=True)
    batch = await service.batch(asking("grade=3", long))
    assert batch["labels"] == counts(judged=2)
    assert estimate["calls"] == len(provider.calls) == 1 + 2
    assert batch["cost_usd"] <= estimate["cost_usd"]
    found = await service.post("/v1/datasets/d/metrics", {"run": {"q": ["d0", "x"]}})
    assert (found["semantic_recall"]["mean"], found["truncated"]) == (0.5, 0)
    label = (await service.labels(details=True))[1]["labels"]["a"]
    assert label["cost_usd"] == pytest.approx(batch["cost_usd"], abs=0.0002)
    assert (await service.batch(asking("grade=3", long)))["labels"] == counts(cached=2)


async def test_edit_buys_only_the_piece_that_changed(api, provider):
    await api.batch(asking(passage("a", "b", "c")))
    edited = asking(passage("a", "b", "grade=2"))
    assert (await api.batch(edited, dry_run=True))["calls"] == 1
    await api.batch(edited)
    assert (len(provider.calls), (await api.labels())[0]["grade"]) == (4, 2)


async def test_pieces_are_packed(start, provider):
    api = await start(judge_table("a", provider.url, PRICED, SMALL, "pack = 4"))
    posted = asking(passage(*"abcde", "grade=3"), "short, grade=1")
    estimate = await api.batch(posted, dry_run=True)
    await api.batch(posted)
    assert [len(call.passages) for call in provider.calls] == [4, 3]
    assert (estimate["calls"], [item["grade"] for item in await api.labels()]) == (2, [3, 1])


async def test_failed_piece_leaves_the_verdict_null_unless_another_is_relevant(api, provider):
    provider.respond = lambda call: Reply.refusal() if "bad" in call.passage else marked_grade(call)
    batch = await api.batch(asking(passage("grade=1", "bad 1"), passage("bad 2", "grade=2")))
    unsure, relevant = await api.labels()
    assert (batch["labels"], unsure["relevant"], relevant["relevant"]) == (
        counts(failed=2),
        None,
        True,
    )
    assert "Piece 2 of the passage's 2" in unsure["labels"]["a"]["detail"]
    await api.call("PATCH", "/v1/datasets/d", {"rubric": {"name": "graded", "relevant_from": 3}})
    assert [item["relevant"] for item in await api.labels()] == [None, None]

    provider.respond = marked_grade
    await api.post(f"/v1/batches/{batch['id']}/resume", wait=60)
    assert ([item["grade"] for item in await api.labels()], len(provider.calls)) == ([1, 2], 6)


@pytest.mark.parametrize("cap", [{"max_calls": 7}, {"max_cost_usd": 0.003}])
async def test_cap_stops_between_pieces_and_none_is_bought_twice(start, provider, cap):
    priced = [PRICED, "max_output_tokens = 8"] * ("max_cost_usd" in cap)
    api = await start(judge_table("a", provider.url, SMALL, *priced))
    batch = await api.batch(asking(passage(*map(str, range(20)))), 202, **cap)
    assert (batch["status"], (await api.labels())[0]["relevant"]) == ("paused", None)
    assert 0 < len(provider.calls) < 20
    await api.post(
        f"/v1/batches/{batch['id']}/resume", {"max_calls": 99, "max_cost_usd": 1}, wait=60
    )
    assert ((await api.labels())[0]["relevant"], len(provider.calls)) == (False, 20)


async def test_pieces_are_stored_as_they_come_and_go_with_a_purge(api, provider):
    provider.delay = 0.2
    await api.submit(asking(passage(*map(str, range(20)))))
    await eventually(lambda: len(provider.calls) >= 3)
    assert await api.rows("piece_labels") >= 2
    await api.call("DELETE", "/v1/datasets/d", purge=True)
    await api.batch(asking("later"), dataset="e")
    assert await api.rows("piece_labels") == 0


async def test_rerouted_piece_gives_no_label_until_its_model_is_accepted(api, provider):
    await api.batch(asking("short"), dataset="e")
    provider.respond = lambda call: Reply.grade(0, model="b" if "two" in call.passage else "a")
    for _ in range(2):
        batch = await api.batch(asking(passage("one", "two")), 202)
        assert (batch["judges"]["a"]["pause_code"], len(provider.calls)) == ("model_changed", 3)
    done = await api.post(f"/v1/batches/{batch['id']}/resume", {"accept_model": True}, wait=60)
    assert (done["status"], len(provider.calls)) == ("done", 3)


@pytest.mark.parametrize("how", ["all", "judge_missing"])
async def test_cut_label_counts_as_the_first_piece(api, provider, how):
    posted, run = asking(passage("a", "b", "grade=3"), ""), {"run": {"q": ["d1", "x"]}}
    await api.batch(posted)
    await cut_as_in_the_first_release(api)
    provider.calls.clear()
    before = await api.post("/v1/datasets/d/metrics", run)
    assert (before["truncated"], (await api.labels())[0]["relevant"]) == (1, False)
    assert any("only the start" in note for note in before["notes"])

    if how == "all":
        assert (await api.batch(posted, dry_run=True))["calls"] == 2
        await api.batch(posted)
    else:
        await api.post("/v1/datasets/d/metrics", run | {"judge_missing": True}, wait=60)
    after = await api.post("/v1/datasets/d/metrics", run)
    assert (after["truncated"], after["semantic_recall"]["mean"], len(provider.calls)) == (0, 0, 2)
    assert (await api.labels())[0]["labels"]["a"] == {"grade": 3}
    assert await api.rows("piece_labels") == 3


async def test_cut_label_gives_no_verdict_once_a_later_piece_has_failed(api, provider):
    await api.batch(asking(passage("a", "b")))
    await cut_as_in_the_first_release(api)
    provider.respond = lambda call: Reply.refusal()
    await api.batch(asking(passage("a", "b")))
    assert ((await api.labels())[0]["relevant"], await api.rows("labels")) == (None, 1)
