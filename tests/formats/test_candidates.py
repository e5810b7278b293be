import json

import pytest

from semrecall.core.errors import InvalidInputError
from semrecall.formats import (
    Candidate,
    Query,
    read_candidates,
    read_rankings,
)
from semrecall.schemas.batches import BatchRequest

BATCH = {
    "id": "1",
    "text": "tea",
    "candidates": [
        {"id": "007", "text": "null", "score": 0.9},
        {"id": "7", "text": "a,\nb", "score": 0.5},
    ],
}
RANK_LLM = {
    "query": {"qid": 1, "text": "tea"},
    "candidates": [
        {"docid": "007", "score": 0.9, "doc": {"segment": "null"}},
        {"docid": 7, "score": 0.5, "doc": "a,\nb"},
    ],
}
CANDIDATES = {
    "batch.json": json.dumps({"queries": [BATCH]}, indent=1),
    "batch.jsonl": [BATCH],
    "rank_llm.jsonl": [RANK_LLM],
    "rank_llm.json": [RANK_LLM],
    "pairs.csv": 'qid,query,docid,passage,score\n1,tea,7,"a,\nb",0.5\n1,,007,null,0.9\n',
    "pairs.jsonl": [{"qid": 1, "query": "tea", **candidate} for candidate in BATCH["candidates"]],
}


@pytest.mark.parametrize("name", CANDIDATES)
def test_candidates_become_the_body_of_a_batch(save, name):
    body = read_candidates(save(name, CANDIDATES[name])).as_json()
    assert body == {"queries": [BATCH]}
    assert BatchRequest(**body).queries[0].candidates[0].id == "007"


def test_a_batch_keeps_its_settings_context_tags_and_fields(save):
    query = {
        "text": "t",
        "context": "c",
        "tags": {"l": "de"},
        "candidates": [{"fields": {"a": [1]}}],
    }
    body = {"rubric": "esci", "queries": [query]}
    assert read_candidates(save("batch.json", body)).as_json() == body


def test_pairs_need_no_ids(save):
    read = read_candidates(save("pairs.csv", "query,text\ntea,b\ncoffee,c\ntea,a\n"))
    assert [(q.id, q.text, [c.text for c in q.candidates]) for q in read.queries] == [
        (None, "tea", ["b", "a"]),
        (None, "coffee", ["c"]),
    ]


def test_a_quepid_book_gives_candidates_by_position(save):
    pairs = [
        {"query_text": "tea", "doc_id": "b", "position": 2, "document_fields": '{"title": "B"}'},
        {"query_text": "tea", "doc_id": "a", "position": 1, "document_fields": {"text": "A"}},
    ]
    pairs[0]["information_need"] = "to drink"
    hits = [Candidate("a", "A"), Candidate("b", fields={"title": "B"})]
    assert read_candidates(save("book.json", {"query_doc_pairs": pairs})).queries == [
        Query(None, "tea", context="to drink", candidates=hits)
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,tea,a,x\n1,milk,b,y\n", "line 3: query '1' has another text at line 2"),
        ("1,tea,a,x\n1,tea,a,y\n", "line 3: query '1' has the document 'a' twice"),
        ("1,,a,x\n", "line 2: query '1' has no text"),
    ],
)
def test_pairs_that_contradict_each_other_are_refused(save, rows, message):
    with pytest.raises(InvalidInputError, match=message):
        read_candidates(save("pairs.csv", "qid,query,docid,text\n" + rows))


def test_a_later_batchs_own_settings_are_not_dropped(save):
    batches = [{"rubric": rubric, "queries": [BATCH]} for rubric in ("esci", "esci", "graded")]
    with pytest.raises(InvalidInputError, match="line 3: its settings are not the first batch's"):
        read_candidates(save("batches.jsonl", batches))


def pairs(column):
    return f"query,doc_id,text,{column}\nq,a,A,1\nq,b,B,3\nq,c,C,2\n"


def ids(path, **options):
    return [hit.id for hit in read_candidates(path, **options).queries[0].candidates]


@pytest.mark.parametrize(("column", "order"), [("bm25_score", "bca"), ("l2_distance", "acb")])
def test_a_column_named_like_a_score_orders_candidates_as_it_does_a_run(save, column, order):
    path = save("pairs.csv", pairs(column))
    assert ids(path) == read_rankings(path).ranking(0).ids == list(order)
    assert read_candidates(path).notes == read_rankings(path).notes != []


def test_another_column_of_numbers_is_asked_about_as_in_a_run(save):
    path = save("pairs.csv", pairs("bm25"))
    for read in read_candidates, read_rankings:
        with pytest.raises(InvalidInputError, match="'bm25' could hold the order"):
            read(path)
    assert ids(path, columns={"score": "bm25"}) == list("bca")
    assert ids(path, columns={"score": ""}) == list("abc")


@pytest.mark.parametrize(
    ("column", "fields"), [("price", []), ("label", []), ("review_score", ["review_score"])]
)
def test_a_field_or_a_label_does_not_order_candidates(save, column, fields):
    assert ids(save("pairs.csv", pairs(column)), fields=fields) == list("abc")
