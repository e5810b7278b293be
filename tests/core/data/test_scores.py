from typing import get_args

import numpy as np
import pytest

from semrecall.core.data.scores import SCALES, ScoreKind, check_order, convert
from semrecall.core.errors import InvalidInputError

SIMILARITY = np.array([1, 0.6, 0, -0.3, -1])
DISTANCE = np.array([0, 0.5, 1, 4, 300])
LUCENE_INNER_PRODUCT = np.array([2, 1.6, 1, 1 / 1.3, 1 / 2])
AS_REPORTED = {
    "similarity": SIMILARITY,
    "l2": DISTANCE,
    "squared_l2": DISTANCE**2,
    "cosine_distance": 1 - SIMILARITY,
    "negative_inner_product": -SIMILARITY,
    "inner_product_distance": 1 - SIMILARITY,
    "elasticsearch_l2": 1 / (1 + DISTANCE**2),
    "elasticsearch_cosine": (1 + SIMILARITY) / 2,
    "elasticsearch_dot_product": (1 + SIMILARITY) / 2,
    "elasticsearch_max_inner_product": LUCENE_INNER_PRODUCT,
    "opensearch_l2": 1 / (1 + DISTANCE**2),
    "opensearch_cosine": (1 + SIMILARITY) / 2,
    "opensearch_inner_product": LUCENE_INNER_PRODUCT,
    "opensearch_legacy_cosine": 1 / (2 - SIMILARITY),
}


@pytest.mark.parametrize("kind", get_args(ScoreKind))
def test_each_kind_converts_back_to_what_the_engine_measured(kind):
    expected = -DISTANCE if kind.endswith("l2") else SIMILARITY
    assert SCALES[kind].closeness(AS_REPORTED[kind]) == pytest.approx(expected)
    assert SCALES[kind].is_distance == kind.endswith("l2")


@pytest.mark.parametrize("kind", get_args(ScoreKind))
def test_each_kind_accepts_its_own_order_and_refuses_the_reverse(kind):
    check_order("q7", AS_REPORTED[kind].tolist(), kind)
    with pytest.raises(InvalidInputError, match=r"query 'q7'.*rank 2"):
        check_order("q7", AS_REPORTED[kind][::-1].tolist(), kind)


@pytest.mark.parametrize(
    ("kind", "rounded", "wrong"),
    [
        ("squared_l2", [-1e-7, 1], [-0.1, 1]),
        ("squared_l2", [1e-7, 0, -1e-7], [0.01, 0]),
        ("cosine_distance", [1e-7, 0, 2e-7], [0.5, 2.1]),
        ("elasticsearch_cosine", [1.0000001, 0.5], [1.7, 0.5]),
        ("similarity", [0.5, 0.5000001], [0.5, 0.501]),
        ("similarity", [2e-9, 1e-9], [1e-9, 2e-9]),
        ("similarity", [0.5, 0.4, -3.4028235e38], [0.4, 0.5, -3.4028235e38]),
        ("similarity", [], [1, float("nan")]),
        ("similarity", [1] * 50, [1 + i * 1e-6 for i in range(50)]),
    ],
)
def test_rounding_and_padding_pass_where_real_faults_do_not(kind, rounded, wrong):
    check_order("q", rounded, kind)
    with pytest.raises(InvalidInputError, match="query 'q'"):
        check_order("q", wrong, kind)


def test_an_unknown_kind_is_answered_with_the_known_ones():
    with pytest.raises(InvalidInputError, match="squared_l2"):
        check_order("q", [1], "euclid")


@pytest.mark.parametrize("target", SCALES)
def test_scores_of_any_kind_convert_to_any_other(target):
    cosines = np.linspace(-0.9, 0.9, 7)
    squares = 2 - 2 * cosines
    by_engine = {
        "similarity": cosines,
        "l2": np.sqrt(squares),
        "squared_l2": squares,
        "cosine_distance": 1 - cosines,
        "negative_inner_product": -cosines,
        "inner_product_distance": 1 - cosines,
        "opensearch_legacy_cosine": 1 / (2 - cosines),
    }
    inner_product = np.where(cosines >= 0, cosines + 1, 1 / (1 - cosines))
    for kinds, scores in (
        ("elasticsearch_l2 opensearch_l2", 1 / (1 + squares)),
        ("elasticsearch_cosine elasticsearch_dot_product opensearch_cosine", (1 + cosines) / 2),
        ("elasticsearch_max_inner_product opensearch_inner_product", inner_product),
    ):
        by_engine |= dict.fromkeys(kinds.split(), scores)
    for kind, scores in by_engine.items():
        assert convert(scores, kind, target) == pytest.approx(by_engine[target], abs=1e-12)
