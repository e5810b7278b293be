"""The names of score kinds and consensus methods, for schemas that must load without NumPy."""

from typing import Literal

ScoreKind = Literal[
    "similarity",
    "l2",
    "squared_l2",
    "cosine_distance",
    "negative_inner_product",
    "inner_product_distance",
    "elasticsearch_l2",
    "elasticsearch_cosine",
    "elasticsearch_dot_product",
    "elasticsearch_max_inner_product",
    "opensearch_l2",
    "opensearch_cosine",
    "opensearch_inner_product",
    "opensearch_legacy_cosine",
]

Method = Literal["majority", "weighted", "calibrated"]
