"""The analysis and the comparison over HTTP, which must equal the plain functions'."""

import pytest
from pydantic import TypeAdapter

import semrecall
from semrecall.schemas.metrics import DatasetComparison
from tests.harness import query

GRADES = {"a": [3, 0, 2], "b": [0, 3, 0]}
POSTED = [query(q, grades) for q, grades in GRADES.items()]
TRUTH = {q["id"]: [{"id": c["id"], "score": c["score"]} for c in q["candidates"]] for q in POSTED}
RUN = TRUTH | {"a": [*TRUTH["a"][:2], {"id": "x", "score": 0.8985}]}
PLAIN = {"truth": TRUTH, "relevant": {"a": ["d0", "d2"], "b": ["d1"]}, "score_kind": "similarity"}


@pytest.fixture
async def judged(service):
    await service.batch(POSTED, score_kind="similarity")
    return service


async def test_the_analysis_is_the_same_in_python_and_on_both_routes(judged):
    asked = {"run": RUN, "analysis": True, "per_query": True}
    plain = await judged.post("/v1/metrics", PLAIN | asked)
    assert plain == semrecall.metrics(**PLAIN, **asked).to_dict()
    assert plain.items() < (await judged.post("/v1/datasets/d/metrics", asked)).items()
    assert plain["analysis"]["histogram"] == [0, 1, 1, 0]
    assert plain["per_query"]["a"]["missed_neighbors"] == ["d2"]
    assert (await judged.post("/v1/datasets/d/metrics", {"run": RUN}))["analysis"] is None


async def test_a_comparison_is_the_same_in_python_inline_and_from_a_stored_run(judged):
    asked = {"baseline": TRUTH, "run": RUN, "per_query": True}
    plain = await judged.post("/v1/compare", PLAIN | asked)
    assert plain == semrecall.compare(**PLAIN, **asked).to_dict()
    assert plain["semantic_recall"]["mean"] == -0.25

    await judged.call("PUT", "/v1/datasets/d/runs/old", {"run": TRUTH})
    asked |= {"baseline": "old", "baseline_name": "baseline"}
    stored = await judged.post("/v1/datasets/d/compare", asked)
    texts = {"a": "question a", "b": "question b"}
    with_texts = semrecall.compare(**PLAIN, baseline=TRUTH, run=RUN, per_query=True, texts=texts)
    assert with_texts.to_dict().items() < stored.items()
    printed = str(TypeAdapter(DatasetComparison).validate_python(stored))
    assert "panel: a." in printed
    assert "by a tied vote: 0%" in printed
