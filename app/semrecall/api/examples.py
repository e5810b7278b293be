"""The docs page's examples. Sent in the page's order they all succeed, and a test sends them."""

from typing import Annotated, Any

from fastapi import Body, Path

from semrecall.schemas.values import Name

# The examples change and delete it, so it must be a name that nobody has chosen.
_DATASET = "semrecall-api-docs-example"
_QUESTION = "How many days of leave do I get?"
_PASSAGES = {
    "leave": ("Staff get 25 days of paid leave a year.", 0.83),
    "carry-over": ("Up to five days of unused leave carry over to the next year.", 0.71),
    "parking": ("The car park is closed on public holidays.", 0.402),
}
_RUN = {
    "q1": [
        {"id": "leave", "score": 0.83},
        {"id": "carry-over", "score": 0.71},
        {"id": "canteen", "score": 0.401},
    ]
}

BATCH = {
    "dataset": _DATASET,
    "score_kind": "similarity",
    "queries": [
        {
            "id": "q1",
            "text": _QUESTION,
            "tags": {"topic": "leave"},
            "candidates": [
                {"id": doc_id, "text": text, "score": score}
                for doc_id, (text, score) in _PASSAGES.items()
            ],
        }
    ],
}
RESUME = {"max_cost_usd": 100}
JUDGE = {"query": _QUESTION, "candidates": [text for text, _ in _PASSAGES.values()]}
PATCH = {"rubric": {"name": "graded", "relevant_from": 2}}
IMPORT = {
    "source": "support-team",
    "kind": "human",
    "relevant_from": 2,
    "labels": [
        {"query_id": "q1", "doc_id": "leave", "grade": 3},
        {"query_id": "q1", "doc_id": "parking", "grade": 0},
    ],
}
DATASET_METRICS = {"run": _RUN, "per_query": True, "analysis": True}
METRICS = {
    "truth": {"q1": [{"id": doc_id, "score": score} for doc_id, (_, score) in _PASSAGES.items()]},
    "run": _RUN,
    "relevant": {"q1": ["leave"]},
    "score_kind": "similarity",
}
_WORSE_RUN = {"q1": [*_RUN["q1"][1:], {"id": "lockers", "score": 0.35}]}
COMPARE = METRICS | {"baseline": _RUN, "run": _WORSE_RUN}
DATASET_COMPARE = {"baseline": _RUN, "run": _WORSE_RUN}
DATASET_EVALUATE = {"run": _RUN, "measures": ["nDCG@10", "P(rel=2)@3"]}
EVALUATE = DATASET_EVALUATE | {"qrels": {"q1": {"leave": 3, "carry-over": 1, "parking": 0}}}
RUN = {"run": _RUN, "params": {"nprobe": 4}, "cost": {"latency_ms": 1.2}}


def body(value: dict[str, Any]) -> Any:
    return Body(openapi_examples={"example": {"value": value}})


DatasetName = Annotated[Name, Path(openapi_examples={"example": {"value": _DATASET}})]
SourceName = Annotated[Name, Path(openapi_examples={"example": {"value": IMPORT["source"]}})]
RunName = Annotated[Name, Path(openapi_examples={"example": {"value": "nprobe-4"}})]
