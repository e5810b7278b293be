from semrecall.formats import read_labels


def test_a_reply_that_umbrela_could_not_read_is_not_grade_0(save):
    rows = [
        {"model": "gpt", "query": "tea", "passage": "green", "judgment": 2, "result_status": 1},
        {"model": "gpt", "query": "tea", "passage": "black", "judgment": 0, "result_status": 0},
    ]
    for content in rows, [{"judgments": rows}]:
        read = read_labels(save("out.jsonl", content)).with_ids({"q": "tea"}, {"d": "green"})
        source = read.source("gpt")
        assert (source.to_dict(), source.kind, source.undecided) == ({"q": {"d": 2}}, "model", 1)


def test_umbrela_judgments_on_candidates_keep_their_ids(save):
    line = {"query": {"qid": 1, "text": "?"}, "candidates": [{"docid": 7, "judgment": 3}]}
    assert read_labels(save("out.jsonl", [line])).source().to_dict() == {"1": {"7": 3}}
