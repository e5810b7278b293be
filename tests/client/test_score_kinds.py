from tests.client.common import EXACT, FOUND, PASSAGES, QUESTIONS


def test_a_run_of_another_kind_than_its_dataset_is_converted(client):
    client.judge(EXACT, QUESTIONS, PASSAGES, dataset="d", score_kind="similarity")
    expected = client.metrics("d", FOUND, tolerance=0.3)
    assert expected.tolerant_recall.mean > expected.recall.mean
    distances, kind = (1 - FOUND[0], FOUND[1]), {"score_kind": "cosine_distance"}
    client.save_run("d", "chroma", distances, **kind)

    for run, options in (distances, kind), ("chroma", {}), ("chroma", kind):
        result = client.metrics("d", run, tolerance=0.3, **options)
        assert result.tolerant_recall == expected.tolerant_recall
        assert result.score_kind == "similarity"
    assert client.compare("d", "chroma", distances, **kind).tolerant_recall.mean == 0
