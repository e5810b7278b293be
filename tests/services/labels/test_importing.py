import pytest

from semrecall.services.labels import importing
from tests.harness import query

PATH = "/v1/datasets/d/labels"


def source(name, grades, kind="human", **settings):
    labels = [
        {"query_id": "q", "doc_id": f"d{rank}", "grade": grade}
        for rank, grade in enumerate(grades)
        if grade is not None
    ]
    return {"source": name, "kind": kind, "labels": labels} | settings


def ids_only(size):
    return [{"id": "q", "candidates": [{"id": f"d{rank}"} for rank in range(size)]}]


async def verdicts(api):
    return [item["relevant"] for item in await api.labels()]


async def test_humans_override_the_panel_and_appear_in_the_pairs(service):
    await service.batch([query("q", [3, 0, 3])])
    report = await service.post(PATH, source("nist", [0, 2, None, 1], relevant_from=2))
    assert report == {"source": "nist", "imported": 3, "changed": 0, "unmatched": 1}
    assert await verdicts(service) == [False, True, True]
    agreement = await service.get("/v1/datasets/d/agreement")
    assert agreement["panel"] == ["a"]
    assert [(p["a"], p["b"], p["n"], p["kappa"]) for p in agreement["pairs"]] == [
        ("a", "nist", 2, -1)
    ]
    assert [item["doc_id"] for item in await service.labels(judge="nist")] == ["d0", "d1"]


async def test_model_source_joins_the_panel_and_can_leave_it(service):
    await service.batch([query("q", [0, 0, 0])])
    await service.post(PATH, source("m", [1, 0], "model"))
    assert await verdicts(service) == [True, False, None]
    assert (await service.get("/v1/datasets/d/agreement"))["tie_share"] == 0.5
    await service.call("PATCH", "/v1/datasets/d", {"panel": ["a"]})
    assert await verdicts(service) == [False] * 3
    assert (await service.labels())[0]["labels"]["m"] == {"grade": 1}


async def test_each_source_keeps_its_own_scale_and_threshold(service):
    await service.batch(ids_only(3), judges=[])
    await service.post(PATH, source("five", [1, 3.0, "5"], scale=[1, 2, 3, 4, 5], relevant_from=4))
    names = {"0": "I", "1": "C", "2": "S", "3": "E"}
    await service.post(PATH, source("esci", ["e", "C", "S"], "model", scale=names, relevant_from=2))
    assert await verdicts(service) == [False, False, True]
    assert [item["labels"]["esci"]["grade"] for item in await service.labels()] == [3, 1, 2]
    (pair,) = (await service.get("/v1/datasets/d/agreement"))["pairs"]
    assert (pair["n"], pair["graded_kappa"]) == (3, None)
    await service.post(PATH, {"source": "five", "relevant_from": 3, "labels": []})
    assert await verdicts(service) == [False, True, True]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            source("s", [1, 2]),
            "label 2 (query 'q', document 'd1'): the grade 2 is not on the scale",
        ),
        (source("s", [1, 2]), "relevant_from"),
        (source("s", [1, 10], relevant_from=2), "the grade 10"),
        (source("s", [0.7], relevant_from=2), "the grade 0.7"),
        (source("s", [True]), "label 'q' 'd0', field grade"),
        (source("s", [1], scale=[0, 1, 2]), "needs `relevant_from`"),
        (source("s", [1], relevant_from=0), "`relevant_from` is 0"),
        (source("s", [1], kind=None), "needs a `kind`"),
        (
            source("s", [1]) | {"labels": source("s", [1])["labels"] + source("s", [0])["labels"]},
            "two",
        ),
    ],
)
async def test_bad_import_names_its_cause_and_stores_nothing(service, body, cause):
    await service.batch(ids_only(2), judges=[])
    assert cause in await service.post(PATH, body, 422)
    assert (await service.get("/v1/datasets/d"))["sources"] == {}


async def test_source_cannot_change_kind_or_take_a_judges_name(service):
    await service.batch([query("q", [1])])
    await service.post(PATH, source("s", [1]))
    await service.post(PATH, source("s", [1], "model"), 409)
    await service.post(PATH, source("a", [1]), 409)
    assert (await service.post(PATH, source("s", [0])))["changed"] == 1


async def test_label_lapses_while_its_text_is_another(service):
    await service.batch([query("q", [0, 0])])
    await service.post(PATH, source("s", [1, 1]))
    await service.batch([query("q", [1, 0])])
    items = await service.labels()
    assert [item["labels"]["s"] for item in items] == [
        {"grade": None, "lapsed": True},
        {"grade": 1},
    ]
    assert await verdicts(service) == [False, True]
    assert (await service.get("/v1/datasets/d/agreement"))["lapsed"] == 1
    await service.batch([query("q", [0, 0], text="another question")])
    assert (await service.get("/v1/datasets/d/agreement"))["lapsed"] == 2
    await service.batch([query("q", [0, 0])])
    assert await verdicts(service) == [True, True]


async def test_supplying_a_missing_text_is_no_change_but_editing_it_then_is(service):
    await service.batch(ids_only(1), judges=[])
    await service.post(PATH, source("s", [1, 1]))
    await service.batch([query("q", [0, 0])], judges=["a"])
    assert await verdicts(service) == [True, True]
    await service.batch([query("q", [1, 1])])
    assert await verdicts(service) == [False, False]


async def test_large_import_goes_in_parts_that_add_up(service, monkeypatch):
    monkeypatch.setattr(importing, "_LABELS_AT_ONCE", 3)
    await service.batch([query(name, [0, 0]) for name in "abc"], strategy="on_demand")
    labels = [{"query_id": q, "doc_id": f"d{n}", "grade": 0} for n in range(3) for q in "abcx"]
    body = {"source": "s", "kind": "human", "labels": labels}
    await service.post(PATH, body)
    report = await service.post(PATH, body | {"labels": [one | {"grade": 1} for one in labels[1:]]})
    assert report == {"source": "s", "imported": 11, "changed": 11, "unmatched": 6}
    assert await verdicts(service) == [False] + [True] * 5


async def test_grades_are_read_by_the_names_that_come_with_them(service):
    await service.batch(ids_only(2), judges=[])
    await service.post(PATH, source("s", ["A"], scale={"0": "A", "1": "B"}))
    await service.post(PATH, source("s", [None, "A"], scale={"0": "B", "1": "A"}))
    assert await verdicts(service) == [False, True]


async def test_import_without_labels_counts_nothing(service):
    await service.batch(ids_only(2), judges=[])
    report = await service.post(PATH, source("s", []))
    assert report == {"source": "s", "imported": 0, "changed": 0, "unmatched": 0}
