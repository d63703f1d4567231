"""The weights that best blend several predictions."""

from collections.abc import Sequence

import numpy as np

# How hard weights are pulled to their prior, in units of one row's squared error.
FIRMNESS = 8.0


def blend_weights(
    predictions: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
    prior: Sequence[float],
    firmness: float | Sequence[float] = FIRMNESS,
) -> np.ndarray:
    """Weights for the columns, non-negative and summing to 1, that best predict `target`.

    They are pulled towards `prior` in proportion to the noise, which matters only where the rows
    cannot tell the columns apart.
    """
    from scipy.optimize import nnls

    # With weights that sum to 1, the blend's error is the blend of the errors.
    errors = (predictions - target[:, None]) * np.sqrt(weight)[:, None]
    best = (errors**2).sum(axis=0).argmin()
    best_squares = errors[:, best] ** 2
    disagreement = errors.var(axis=1) + 1e-300
    noise = np.average(best_squares, weights=disagreement)

    count = len(prior)
    from_prior = np.eye(count) - np.divide(prior, sum(prior))
    penalty = (from_prior * np.sqrt(np.multiply(firmness, noise))).T
    design = np.vstack([np.linalg.qr(errors, mode="r"), penalty])
    design /= np.sqrt(best_squares.sum()) or 1

    # The row of ones rules out all-zero weights. Rescaling then gives the constrained optimum.
    goal = np.append(np.zeros(len(design)), 1)
    weights, _ = nnls(np.vstack([design, np.ones(count)]), goal, maxiter=1000)
    return weights / weights.sum()
