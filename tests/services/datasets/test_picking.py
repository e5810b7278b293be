"""`pick`, `history` and a dataset's weights, over HTTP."""

import pytest

from tests.harness import query

D = "/v1/datasets/d"
IDS = [f"q{n}" for n in range(10)]


def hits(*doc_ids, of=IDS):
    return dict.fromkeys(of, doc_ids)


async def save(api, name, run, **cost):
    await api.call("PUT", f"{D}/runs/{name}", {"run": run, "cost": cost})


async def pick(api, status=200, **body):
    return await api.post(f"{D}/pick", {"target": 0.9} | body, status)


def picked(reply):
    return {name: best and best["run"] for name, best in reply["best"].items()}


async def test_pick_covers_every_run_and_says_why_one_cannot_win(service):
    await service.batch([query(q, [3, 2, 0]) for q in IDS[:9]])
    assert "no stored runs" in await pick(service, 422)
    await save(service, "old", hits("d0", "d1", "d2"), ms=0)
    await service.batch([query("q9", [3, 2, 0])])
    await save(service, "exact", hits("d0", "d1", "d2"), ms=9, bytes=1)
    await save(service, "relevant", hits("d0", "d1", "x"), ms=5)
    await save(service, "partial", hits("d0", "d1", "d2", of=IDS[:5]), ms=1)
    await save(service, "foreign", hits("x", "y", "z"), ms=1.5)
    await save(service, "shallow", hits("d0"), ms=2)
    await save(service, "unpriced", hits("d0", "d1", "d2"))

    reply = await pick(service)
    assert picked(reply) == {
        "recall": "exact",
        "semantic_recall": "relevant",
        "tolerant_recall": None,
    }
    assert (reply["cost"], reply["k"], reply["trials"]) == ("ms", 3, 4)
    assert reply["best"]["semantic_recall"]["held_out"]["recall"] == pytest.approx(2 / 3)
    runs = {run["name"]: run for run in reply["runs"]}
    assert list(runs) == ["old", "partial", "foreign", "shallow", "relevant", "exact", "unpriced"]
    assert "revision 1" in runs["old"]["reason"]
    assert "shares no document id" in runs["foreign"]["reason"]
    for unscored in runs["old"], runs["foreign"]:
        assert (unscored["depth"], unscored["missing_queries"]) == (None, None)
    assert (runs["partial"]["missing_queries"], runs["partial"]["measures"]["recall"]["mean"]) == (
        5,
        0.5,
    )
    assert (runs["unpriced"]["reason"], runs["unpriced"]["outcomes"]["recall"]) == (
        "it has no cost ms",
        "meets",
    )
    assert [run["run"] for run in reply["frontier"]] == ["partial", "relevant", "exact"]

    assert reply["equal_quality"]["semantic_recall"]["run"] == "relevant"
    for savings in reply["savings"].values():
        saved = savings["semantic_recall"]
        assert saved["saving"] == saved["held_out_saving"] == pytest.approx(1 - 5 / 9)
        assert savings["tolerant_recall"]["saving"] is None
        assert savings["tolerant_recall"]["reason"] == reply["reasons"]["tolerant_recall"]
    alone = (await pick(service, measures=["semantic_recall"]))["savings"]["at_same_number"]
    assert alone["semantic_recall"]["reason"] == "recall is not among the measures"

    assert picked(await pick(service, revision=2, measures=["Recall"])) == {"recall": "old"}
    assert picked(await pick(service, k=1))["recall"] == "shallow"
    assert picked(await pick(service, measures=["nDCG@2"])) == {"nDCG@2": "relevant"}
    nearest = (await pick(service, measures=["P@3"]))["best"]["P@3"]
    assert "count every grade from 1" in str((await pick(service, measures=["P@3"]))["notes"])
    assert (nearest["run"], nearest["reached"]) == ("relevant", False)
    assert "they have bytes, ms" in await pick(service, 422, cost="latency")
    assert "no measure has that name" in await pick(service, 422, measures=["ndgc@10"])


async def test_an_older_run_competes_only_while_its_exact_results_stand(service):
    def scored(*doc_ids):
        return {q: {doc_id: 1 - int(doc_id[1]) / 1000 for doc_id in doc_ids} for q in IDS}

    async def store(*doc_ids, **more):
        found = [{"id": d, "score": score} for d, score in scored(*doc_ids)["q0"].items()]
        posted = [{"id": q, "candidates": found} | more for q in IDS]
        await service.batch(posted, judges=[], score_kind="similarity")

    await store("d0", "d5", "d9")
    await save(service, "old", scored("d0", "d5", "d9"), ms=1)
    await store("d0", "d5", "d9", tags={"topic": "new"})
    await save(service, "same", scored("d0", "d5", "d9"), ms=2)
    asked = {"measures": ["tolerant_recall"]}
    assert picked(await pick(service, **asked)) == {"tolerant_recall": "old"}
    await store("d5", "d8", "d9")
    await save(service, "new", scored("d5", "d8", "d9"), ms=3)
    for more in {}, {"revision": 3}:
        reply = await pick(service, **asked, **more)
        assert (picked(reply), reply["trials"]) == ({"tolerant_recall": "new"}, 1)
    assert "old cannot be picked" in str(reply["notes"])


async def test_pick_and_history_say_when_queries_were_generated(service):
    generated = [f"generated-{q}" for q in IDS]
    await service.batch([query(q, [3]) for q in generated])
    await save(service, "run", hits("d0", of=generated), ms=1)
    for reply in await pick(service), await service.post(f"{D}/history", {}):
        assert "Queries generated by an LLM: 10" in str(reply["notes"])


async def test_queries_of_weight_zero_do_not_count_as_lacking_a_neighbor(service):
    await service.batch([query(q, [3 if q in IDS[:4] else 0]) for q in IDS])
    await save(service, "exact", hits("d0"), ms=1)
    assert picked(await pick(service))["semantic_recall"] is None
    weights = {q: int(q in IDS[:5]) for q in IDS}
    assert picked(await pick(service, weights=weights))["semantic_recall"] == "exact"


async def test_missing_labels_count_against_a_run_until_they_are_bought(service):
    await service.batch([query(q, [3, 0]) for q in IDS], strategy="on_demand")
    await save(service, "exact", hits("d0", "d1"), ms=9)
    await save(service, "cheap", hits("d0", "x"), ms=1)
    options = {"measures": ["semantic_recall"], "min_share": 0}
    reply = await pick(service, **options)
    assert reply["runs"][0]["outcomes"] == {"semantic_recall": "undecided"}
    assert picked(reply) != {"semantic_recall": "cheap"}
    assert any("could be the pick for semantic_recall: cheap" in note for note in reply["notes"])
    await service.batch([query(q, [3, 0]) for q in IDS])
    assert picked(await pick(service, **options)) == {"semantic_recall": "cheap"}


async def test_a_pool_picks_on_its_latest_labels_and_all_its_queries(service):
    await service.batch([query(q, [3, 0]) for q in IDS[:5]], pool=True)
    await save(service, "early", hits("d0", of=IDS[:5]), ms=1)
    await service.batch([query(q, [3, 0]) for q in IDS])
    await save(service, "unjudged", hits("new", "d0"), ms=2)
    await save(service, "good", hits("d0"), ms=3)
    reply = await pick(service, measures=["P@1"])
    assert [run["outcomes"]["P@1"] for run in reply["runs"]] == [
        "falls_short",
        "undecided",
        "meets",
    ]
    assert picked(reply) == {"P@1": "good"}
    assert "no recalls" in await pick(service, 409, measures=["recall"])
    early, *_ = (await service.post(f"{D}/history", {}))["runs"]
    assert (early["measures"]["nDCG@10"]["queries"], early["missing_queries"]) == (5, 0)


async def test_history_scores_each_version_on_its_own_revision(service):
    await service.batch([query("q", [3, 0])])
    await save(service, "nightly", {"q": ["d0", "d1"]})
    await save(service, "nightly", {"q": ["d1", "x"]})
    await service.batch([query("q", [0, 3])])
    await save(service, "nightly", {"q": ["d1", "x"]})
    await save(service, "other", {"q": ["d0"]})

    async def figures(**body):
        reply = await service.post(f"{D}/history", {"measures": ["semantic_recall", "P@1"]} | body)
        return [
            (run["version"], *(figure["mean"] for figure in run["measures"].values()))
            for run in reply["runs"]
        ]

    assert await figures(run="nightly") == [(1, 1, 1), (2, 0, 0), (3, 1, 1)]
    assert await figures(run="nightly", revision=2) == [(1, 1, 0), (2, 1, 1), (3, 1, 1)]
    assert await figures(last=1) == [(3, 1, 1), (1, None, 0)]
    await service.post(f"{D}/history", {"run": "nope"}, 404)


async def test_a_datasets_weights_count_in_every_figure_unless_a_request_has_its_own(service):
    await service.batch([query(q, [3]) for q in IDS])
    await save(service, "exact", hits("d0"), ms=9)
    await save(service, "head", hits("d0") | hits("x", of=IDS[5:]), ms=1)

    async def means(**more):
        body = {"run": "head"} | more
        metrics = await service.post(f"{D}/metrics", body)
        compared = await service.post(f"{D}/compare", body | {"baseline": "exact"})
        classic = await service.post(f"{D}/evaluate", body | {"measures": ["P@1"]})
        (version,) = (await service.post(f"{D}/history", body))["runs"]
        recalls = metrics["recall"], version["measures"]["recall"]
        found = [1 + compared["recall"]["mean"], classic["measures"]["P@1"]]
        return [*found, *(r["mean"] for r in recalls)], picked(await pick(service, **more))[
            "recall"
        ]

    plain, weighted = ([0.5] * 4, "exact"), (pytest.approx([0.99] * 4), "head")
    weights = {q: 99 if q in IDS[:5] else 1 for q in IDS}
    assert (await means(), await means(weights=weights)) == (plain, weighted)
    assert "no weight" in await service.call("PUT", f"{D}/weights", {"weights": {"q0": 1}}, 422)
    await service.call("PUT", f"{D}/weights", {"weights": weights})
    assert await service.get(f"{D}/weights") == {"weights": weights}
    assert (await means(), await means(weights={})) == (weighted, plain)
