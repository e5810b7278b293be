"""Logistic regression with a shrunk offset for each query, by Newton's method."""

from dataclasses import dataclass

import numpy as np

from semrecall.core.arrays import Floats, Ints

_MOST_STEPS = 50
_LONGEST_STEP = 2.0
_SETTLED = 1e-6


@dataclass(frozen=True)
class Fit:
    weights: Floats
    offsets: Floats
    # The posterior's curvature, with the offsets eliminated.
    covariance: Floats
    coupling: Floats
    offset_precision: Floats

    def log_odds(self, features: Floats, queries: Ints) -> Floats:
        logits: Floats = features @ self.weights + self.offsets[queries]
        return logits

    def variance(self, features: Floats, queries: Ints) -> Floats:
        """Of the log odds."""
        centred = features - self.coupling[queries]
        shared: Floats = np.einsum("ij,ij->i", centred @ self.covariance, centred)
        return shared + 1 / self.offset_precision[queries]


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def fit(features: Floats, queries: Ints, outcomes: Floats, size: int, prior: Floats) -> Fit:
    """The posterior's mode. `features` is labels × weights; `queries` are numbers below `size`.

    Beforehand the weights are normal about `prior`, and the offsets about 0, all with variance 1.
    """
    weights, offsets = prior, np.zeros(size)
    for _ in range(_MOST_STEPS):
        chances = sigmoid(features @ weights + offsets[queries])
        errors, spread = outcomes - chances, chances * (1 - chances)
        weighted = features * spread[:, None]
        # Each offset touches one query only, so a step costs no more for many queries.
        precision = np.ones(size) + np.bincount(queries, spread, size)
        cross = np.column_stack([np.bincount(queries, column, size) for column in weighted.T])
        coupling = cross / precision[:, None]
        covariance = np.linalg.inv(
            features.T @ weighted - cross.T @ coupling + np.eye(len(weights))
        )
        offset_slope = np.bincount(queries, errors, size) - offsets
        slope = features.T @ errors - (weights - prior)
        step = covariance @ (slope - coupling.T @ offset_slope)
        offset_step = offset_slope / precision - coupling @ step
        longest = max(np.abs(step).max(), np.abs(offset_step).max(initial=0))
        damping = _LONGEST_STEP / max(longest, _LONGEST_STEP)
        weights, offsets = weights + damping * step, offsets + damping * offset_step
        if longest < _SETTLED:
            break
    return Fit(weights, offsets, covariance.astype(np.float64), coupling, precision)
