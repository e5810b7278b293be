import numpy as np
import pytest
from scipy.spatial.distance import cdist

from semrecall import InvalidInputError
from semrecall.tuning.truth import exact
from semrecall.tuning.truth.collection import Collection
from semrecall.tuning.truth.exact import exact_top_k
from semrecall.tuning.truth.ids import RowNumbers
from semrecall.tuning.truth.rescoring import exact_scores

METRICS = ["ip", "cosine", "l2"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(exact, "_BLOCK_ROWS", 64)
    monkeypatch.setattr(exact, "_QUERIES_AT_ONCE", 8)
    monkeypatch.setattr(exact, "_VALUES_AT_ONCE", 3000)


def collection(corpus, queries, metric):
    corpus, queries = np.asarray(corpus), np.asarray(queries, np.float32)
    return Collection(corpus, queries, RowNumbers(len(corpus)), RowNumbers(len(queries)), metric)


def all_scores(given):
    queries, corpus = given.queries.astype(np.float64), given.corpus.astype(np.float64)
    if given.metric == "ip":
        return queries @ corpus.T
    return cdist(queries, corpus) if given.metric == "l2" else 1 - cdist(queries, corpus, "cosine")


def assert_is_brute_force(given, k):
    table = all_scores(given)
    order = np.argsort(table if given.metric == "l2" else -table, axis=1, kind="stable")[:, :k]
    scores, rows = exact_top_k(given, k)
    assert rows.tolist() == order.tolist()
    assert scores == pytest.approx(np.take_along_axis(table, order, 1), rel=1e-9, abs=0)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(12))
def test_equals_brute_force(metric, seed):
    random = np.random.default_rng(seed)
    size, dimensions = random.integers(1, 900), random.integers(2, 40)
    dtype = [np.float32, np.float16, np.float64, ">f4"][seed % 4]
    corpus = random.normal(size=(size, dimensions)) * random.lognormal(size=(size, 1))
    given = collection(corpus.astype(dtype), random.normal(size=(19, dimensions)), metric)
    for k in {1, min(10, size), min(100, size), size}:
        assert_is_brute_force(given, k)


@pytest.mark.parametrize("metric", METRICS)
def test_differences_below_float32_rounding_still_decide(metric):
    random = np.random.default_rng(0)
    corpus = random.normal(size=32) + 1e-7 * random.normal(size=(500, 32))
    assert_is_brute_force(collection(corpus, random.normal(size=(5, 32)), metric), 10)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 1000), (1e-30, 0), (1e12, 0)])
def test_any_scale_and_origin(metric, scale, offset):
    vectors = (np.random.default_rng(0).normal(size=(410, 16)) * scale + offset).astype(np.float32)
    assert_is_brute_force(collection(vectors[10:], vectors[:10], metric), 7)


@pytest.mark.parametrize("metric", ["ip", "l2"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_ties_go_to_the_lower_row(metric, dtype):
    vectors = np.random.default_rng(0).integers(1, 4, (720, 3)).astype(dtype) * 40
    assert_is_brute_force(collection(vectors[20:], vectors[:20], metric), 50)


@pytest.mark.parametrize("metric", METRICS)
def test_copies_of_a_vector_come_in_row_order(metric):
    random = np.random.default_rng(0)
    corpus = np.tile(random.normal(size=(1, 37)).astype(np.float32), (3000, 1))
    _, rows = exact_top_k(collection(corpus, random.normal(size=(3, 37)), metric), 100)
    assert rows.tolist() == [list(range(100))] * 3


def test_a_corpus_sorted_from_worst_to_best():
    corpus = np.column_stack([np.arange(1000), np.ones(1000)]).astype(np.float32)
    assert_is_brute_force(collection(corpus, [[1, 0], [-1, 2]], "ip"), 5)


def test_a_zero_document_has_a_cosine_of_zero():
    scores, rows = exact_top_k(collection([[-1.0, 0], [0, 0], [2, 0]], [[3, 0]], "cosine"), 3)
    assert (scores.tolist(), rows.tolist()) == ([[1, 0, -1]], [[2, 1, 0]])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN or infinity"), (-np.inf, "NaN or"), (1e30, "too large")]
)
def test_a_broken_vector_is_named(metric, value, cause):
    vectors = np.ones((200, 4), np.float32)
    vectors[150, 2] = value
    with pytest.raises(InvalidInputError, match=f"document '150': its vector holds {cause}"):
        exact_top_k(collection(vectors, vectors[:2], metric), 3)
    with pytest.raises(InvalidInputError, match=f"query '150': its vector holds {cause}"):
        collection(vectors[:2], vectors, metric)


def test_what_has_no_answer_is_refused():
    with pytest.raises(InvalidInputError, match="query '1': its vector is all zeros"):
        collection([[1.0, 0]], [[1, 0], [0, 0]], "cosine")
    with pytest.raises(InvalidInputError, match="2 dimensions but the queries of 3"):
        collection([[1.0, 0]], [[1, 0, 0]], "ip")
    with pytest.raises(InvalidInputError, match=r"k is 2 but .* corpus's 1 documents"):
        exact_top_k(collection([[1.0, 0]], [[1, 0]], "ip"), 2)


@pytest.mark.parametrize("metric", METRICS)
def test_rescoring_gives_exact_scores_and_keeps_empty_slots(metric):
    random = np.random.default_rng(0)
    given = collection(random.normal(size=(50, 8)), random.normal(size=(2, 8)), metric)
    scores, table = exact_scores(given, np.array([[7, 3, -1], [49, -1, -1]])), all_scores(given)
    expected = [[table[0, 7], table[0, 3], np.nan], [table[1, 49], np.nan, np.nan]]
    np.testing.assert_allclose(scores, expected, rtol=1e-12)
    with pytest.raises(InvalidInputError, match="row 50 of a corpus of 50"):
        exact_scores(given, np.array([[50], [0]]))
