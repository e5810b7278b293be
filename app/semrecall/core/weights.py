"""Query weights, which make a mean over sampled queries stand for the traffic."""

from collections.abc import Mapping, Sequence

import numpy as np

from semrecall.core.arrays import Floats
from semrecall.core.errors import InvalidInputError

Weights = Mapping[str, float]
"""By query id. Only their ratios matter, and none at all means that every query counts alike."""
BAD_WEIGHTS = "bad_weights"


def aligned(weights: Weights | None, query_ids: Sequence[str]) -> Floats | None:
    """One for each of these queries, or None if they all count alike."""
    if not weights:
        return None
    if lacking := [query_id for query_id in query_ids if query_id not in weights]:
        raise InvalidInputError(
            f"{len(lacking):,} of the {len(query_ids):,} queries have no weight, such as "
            f"{lacking[0]!r}; those with one look like {next(iter(weights))!r}. Give `weights` "
            f"for all, with 0 for a query that should not count",
            code=BAD_WEIGHTS,
        )
    found = np.array([weights[query_id] for query_id in query_ids], dtype=np.float64)
    if not (np.isfinite(found).all() and (found >= 0).all() and found.any()):
        raise InvalidInputError(
            "`weights` must be finite numbers from 0 up, and not all 0", code=BAD_WEIGHTS
        )
    return None if (found == found[0]).all() else found / found.max()


def that_count(values: Floats, weights: Floats | None) -> Floats:
    """Without the queries of weight 0, which are the last axis."""
    return values if weights is None else values[..., weights > 0]


def effective_queries(weights: Floats) -> float:
    """Kish's: how many queries of equal weight would give as precise a mean."""
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0.0


def weights_notes(weights: Floats | None) -> list[str]:
    if weights is None:
        return []
    return [
        f"Means are weighted. These {len(weights):,} weighted queries are about as precise as "
        f"{effective_queries(weights):,.0f} unweighted ones."
    ]
