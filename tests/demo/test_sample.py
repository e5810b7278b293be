import numpy as np
import pytest

from semrecall.demo.ivf import IvfIndex
from semrecall.demo.sample import K, search_sample
from semrecall.judges.local.embedder import embed


@pytest.fixture(scope="module")
def searched():
    return search_sample()


def test_both_searches_give_true_cosines_and_the_exact_one_the_best(searched):
    cosines = embed(list(searched.questions.values())) @ embed(list(searched.passages.values())).T
    for question, row in zip(searched.questions, cosines, strict=True):
        cosine_of = dict(zip(searched.passages, row, strict=True))
        best = sorted(row, reverse=True)[:K]
        assert [score for _, score in searched.exact[question]] == pytest.approx(best, abs=1e-5)
        for hits in (searched.exact[question], searched.by_probes[searched.probes].hits[question]):
            assert len(dict(hits)) == K
            assert hits == sorted(hits, key=lambda hit: -hit[1])
            assert dict(hits) == pytest.approx({id_: cosine_of[id_] for id_, _ in hits}, abs=1e-5)


def test_the_index_misses_some_neighbors(searched):
    printed = searched.by_probes[searched.probes].hits
    found = [len(set(hits) & set(printed[q])) for q, hits in searched.exact.items()]
    assert 0.6 < np.mean(found) / K < 0.95


def test_the_search_is_repeatable(searched):
    assert search_sample() == searched


def test_more_probes_scan_more_vectors_and_all_probes_scan_all():
    vectors = np.random.default_rng(0).normal(size=(200, 8)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    index = IvfIndex(vectors, lists=10, seed=0)
    one, three, every = (set(index.probe(vectors[7], probes)) for probes in (1, 3, 10))
    assert {7} < one < three < every == set(range(200))
