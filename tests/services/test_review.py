"""The review queue, and what keeps its sample random."""

import asyncio

import pytest

from semrecall.store.datasets import aligned_grades
from tests.harness import queries, query

REVIEW = "/v1/datasets/d/review"


def ids(pair):
    return {"query_id": pair["query_id"], "doc_id": pair["doc_id"]}


def planted(pair):
    return int(pair["passage"][-1])


async def take(api, reviewer="ann"):
    return (await api.post(f"{REVIEW}/next", {"reviewer": reviewer}))["pair"]


async def give(api, pair, grade, reviewer="ann", status=200):
    body = {"reviewer": reviewer, "grade": grade} | ids(pair)
    return await api.post(f"{REVIEW}/answer", body, status)


async def review(api, count, reviewer="ann", grade=planted):
    reveals = []
    while len(reveals) < count and (pair := await take(api, reviewer)):
        reveals.append(await give(api, pair, grade(pair), reviewer))
    return reveals


async def undo(api, status=200):
    return await api.post(f"{REVIEW}/undo", {"reviewer": "ann"}, status)


async def sampled(api):
    return sum(stratum["sampled"] for stratum in (await api.get(REVIEW))["sample"].values())


async def test_pair_is_blind_until_answered_and_the_answer_wins(service):
    await service.batch([query("q", [3], context="on a phone")])
    pair = await take(service)
    assert pair == await take(service)
    assert pair.keys() == {
        *("query_id", "doc_id", "query", "context", "passage"),
        *("instructions", "grades", "relevant_from"),
    }
    assert (pair["query"], pair["context"]) == ("question q", "on a phone")
    assert "not on the scale" in await give(service, pair, 4, status=422)
    assert "never offered" in await give(service, pair, 0, "bob", 409)

    reveal = await give(service, pair, 0)
    assert (reveal["labels"], reveal["relevant"]) == ({"a": {"grade": 3}}, False)
    assert reveal == await give(service, pair, 0)
    assert "undo" in await give(service, pair, 1, status=409)
    (item,) = await service.labels()
    assert (item["relevant"], item["labels"]["ann"]) == (False, {"grade": 0})
    assert await take(service) is None

    assert (await undo(service))["pair"] == pair == await take(service)
    assert (await service.labels())[0]["relevant"] is True
    assert "no answer" in await undo(service, 409)


async def test_reviewers_at_once_never_share_a_pair(service):
    await service.batch(queries(3, 4))
    done = await asyncio.gather(*(review(service, 99, name) for name in ("ann", "bob", "cy")))
    pairs = [tuple(ids(reveal).values()) for reveals in done for reveal in reveals]
    assert len(pairs) == len(set(pairs)) == 12
    progress = await service.get(REVIEW)
    assert (progress["answered"], progress["remaining"], await sampled(service)) == (12, 0, 12)
    assert min(progress["random"], progress["uncertain"]) > 0


async def test_skipped_or_abandoned_pair_goes_to_another_reviewer(service):
    await service.batch([query("q", [3])])
    pair = await take(service)
    assert await take(service, "bob") is None
    await service.sql("UPDATE reviews SET touched_at = now() - interval '16 minutes'")
    assert await take(service, "bob") == pair
    assert "went to another" in await give(service, pair, 3, status=409)
    assert await service.post(f"{REVIEW}/skip", {"reviewer": "bob"} | ids(pair)) == {"pair": None}
    assert (await service.get(REVIEW))["skipped"] == 1
    assert await take(service) == pair


async def test_changed_text_is_reviewed_again_and_undo_brings_back_the_older_label(service):
    await service.batch([query("q", [3])])
    await review(service, 1)
    await service.batch([query("q", [1])])
    assert (await service.labels())[0]["labels"]["ann"] == {"grade": None, "lapsed": True}
    assert await sampled(service) == 0
    assert [reveal["grade"] for reveal in await review(service, 9)] == [1]
    assert (await service.labels(revision=1))[0]["labels"]["ann"] == {"grade": 3}
    await undo(service)
    assert (await service.labels(revision=1))[0]["labels"]["ann"] == {"grade": 3}


async def test_each_revision_keeps_the_answer_for_its_own_text_until_that_is_undone(service):
    async def lapsed():
        path = "/v1/datasets/d/agreement"
        return [(await service.get(path, revision=n))["lapsed"] for n in (1, 2, 3)]

    for grade in (3, 1, 3):
        await service.batch([query("q", [grade])])
        await review(service, 9)
    assert await lapsed() == [0, 0, 0]
    await undo(service)
    assert await lapsed() == [0, 1, 0]


async def test_misses_of_a_stored_run_are_drawn_at_a_higher_recorded_rate(service):
    await service.batch(queries(10, 10), judges=[])
    run = {f"q{n}": [f"d{rank}" for rank in range(9)] + ["x"] for n in range(10)}
    await service.call("PUT", "/v1/datasets/d/runs/r", {"run": run})
    reveals = await review(service, 12)
    assert all((r["stratum"] == "missed") == (r["doc_id"] == "d9") for r in reveals)
    rates = [reveal["rate"] for reveal in reveals if reveal["stratum"] == "missed"]
    assert rates == pytest.approx([(n + 1) / 10 for n in range(len(rates))])
    sample = (await service.get(REVIEW))["sample"]
    assert sample["missed"] == {"candidates": 10, "sampled": len(rates), "rate": rates[-1]}
    assert sample["missed"]["rate"] > 2 * sample["other"]["rate"] > 0


async def test_sample_is_kept_while_new_candidates_catch_up(service):
    await service.batch(queries(4, 10), judges=[])
    await review(service, 10)
    await service.batch(queries(4, 10, "new"), judges=[])
    assert await sampled(service) == 10
    first, *_ = await review(service, 20)
    assert first["query_id"].startswith("new")
    assert await sampled(service) == 30


async def test_copy_that_is_posted_later_gets_the_answer_and_is_not_offered(service):
    await service.batch([asked := query("q", [3])])
    await review(service, 1)
    await service.batch([asked | {"id": "again"}])
    assert [item["labels"]["ann"] for item in await service.labels()] == [{"grade": 3}] * 2
    assert await take(service, "bob") is None


async def test_pair_that_is_undone_and_given_back_can_be_answered_later(service):
    await service.batch([query("q", [3])])
    await review(service, 1)
    assert (await undo(service))["grade"] == 3
    assert (await service.post(f"{REVIEW}/finish", {"reviewer": "ann"}))["skipped"] == 0
    await undo(service, 409)
    assert len(await review(service, 9)) == 1


async def test_draws_read_the_labels_again_only_once_they_change(service, monkeypatch):
    await service.batch(asked := queries(4, 10), strategy="on_demand")
    reads, real = [], aligned_grades.read

    def read(connection, dataset, revision, judges, lists):
        reads.extend([1] * len(judges))
        return real(connection, dataset, revision, judges, lists)

    monkeypatch.setattr(aligned_grades, "read", read)
    assert {reveal["reason"] for reveal in await review(service, 14)} == {"random"}
    assert len(reads) == 1
    await service.batch(asked)
    reads.clear()
    assert "uncertain" in {reveal["reason"] for reveal in await review(service, 14)}
    assert len(reads) == 1


async def test_reviewers_and_imported_sources_keep_their_names_apart(service):
    await service.batch(queries(1, 3))
    await review(service, 1)
    body = {"kind": "human", "labels": [{"query_id": "q0", "doc_id": "d0", "grade": 1}]}
    await service.post("/v1/datasets/d/labels", body | {"source": "nist"})
    assert "reviewer" in await service.post("/v1/datasets/d/labels", body | {"source": "ann"}, 409)
    for name in ("nist", "a"):
        assert "another name" in await service.post(f"{REVIEW}/next", {"reviewer": name}, 409)


async def test_reviews_follow_the_threshold_but_not_another_scale(service):
    await service.batch([query("q", [2, 2])])
    await review(service, 2)
    await service.call(
        "PATCH", "/v1/datasets/d", {"rubric": {"name": "graded", "relevant_from": 3}}
    )
    assert [item["relevant"] for item in await service.labels()] == [False, False]
    await service.call("PATCH", "/v1/datasets/d", {"rubric": "binary"})
    assert "rubric has changed" in await service.post(f"{REVIEW}/next", {"reviewer": "ann"}, 409)
