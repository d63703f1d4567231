"""Features on one scale, with long tails drawn in so that no row dominates a fit."""

from dataclasses import dataclass

import numpy as np

from helpers.arrays import bulk, sample

FITTING_ROWS = 50_000  # enough for a mean, a spread and a skew
LARGEST = 3e38  # of float32
SKEWED = 1.5  # the skewness from which a column is put on a logarithmic scale
RARE_LEVEL = 0.05  # a 0/1 column rarer than this keeps its zeros, which trees can then skip
TAIL = 3  # standard deviations, beyond which values grow only logarithmically


@dataclass(frozen=True, eq=False)
class Standardiser:
    lowest: np.ndarray  # values are clipped to these two
    highest: np.ndarray
    origin: np.ndarray
    skewed: np.ndarray  # which columns are on a logarithmic scale
    stretch: np.ndarray  # for those, the inverse of the size at which that scale sets in
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, matrix: np.ndarray) -> "Standardiser":
        x = sample(matrix, FITTING_ROWS)
        # A typing error, or a code for "unknown" such as -2147483648, would blur all other values.
        middle, reach = np.reshape([bulk(column) for column in x.T], (-1, 2)).T
        lowest = (middle - reach).clip(-LARGEST, LARGEST).astype(np.float32)
        highest = (middle + reach).clip(-LARGEST, LARGEST).astype(np.float32)
        x = x.clip(lowest, highest)
        origin = x.min(axis=0)
        x -= origin
        width = x.max(axis=0)
        two_valued = ((x == 0) | (x == width)).all(axis=0)

        mean = x.mean(axis=0, dtype=float)
        deviations = x - mean
        third_moment = (deviations * deviations * deviations).mean(axis=0)
        skewed = ~two_valued & (third_moment > SKEWED * deviations.std(axis=0) ** 3)
        stretch = (2 / mean[skewed]).astype(np.float32)
        x[:, skewed] = np.arcsinh(x[:, skewed] * stretch)

        centre = x.mean(axis=0, dtype=float).astype(np.float32)
        centre[two_valued & (centre < RARE_LEVEL * width)] = 0
        spread = np.where(two_valued, width / 2, x.std(axis=0, dtype=float))
        spread = np.where(spread > 0, spread, 1).astype(np.float32)
        return cls(lowest, highest, origin, skewed, stretch, centre, spread)

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        x = matrix.clip(self.lowest, self.highest)
        x -= self.origin
        x[:, self.skewed] = np.arcsinh(x[:, self.skewed] * self.stretch)
        x -= self.centre
        x /= self.spread
        far = np.flatnonzero(np.abs(x) > TAIL)
        values = x.take(far)
        body = values.clip(-TAIL, TAIL)
        x.put(far, body + np.arcsinh(values - body))
        return x
