from semrecall.formats import read_labels


def test_opensearch_failures_are_undecided_and_its_fractions_can_be_named(save):
    rated = {
        "query": "tea",
        "ratings": [{"docId": "d", "rating": "0.5"}],
        "failures": [{"docId": "e"}],
    }
    stored = {"name": "llm", "type": "LLM_JUDGMENT", "judgmentRatings": [rated]}
    path = save("reply.json", {"hits": {"hits": [{"_source": stored}]}})
    assert read_labels(path).source().to_dict() == {"tea": {"d": 0.5}}
    source = read_labels(path, names={"0.5": 1}).source()
    assert (source.to_dict(), source.kind, source.undecided) == ({"tea": {"d": 1}}, "model", 1)
