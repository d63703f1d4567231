"""Groups of rows that trees and lines may fail to tell apart: stores, days, or region by wave."""

from dataclasses import dataclass

import numpy as np

CLEAR_JUMPS = 3  # standard errors by which the jumps between groups must exceed chance


@dataclass(frozen=True)
class Factor:
    """Where one feature's value stands in the matrix."""

    start: int
    flags: int = 0  # if it is spread over 0/1 columns, how many

    def values(self, matrix: np.ndarray) -> np.ndarray:
        if not self.flags:
            return matrix[:, self.start]
        levels = np.arange(1, self.flags + 1, dtype=np.float32)
        return matrix[:, self.start : self.start + self.flags] @ levels


@dataclass(frozen=True)
class Grouping:
    """Rows divided by the value of one feature, or of two together."""

    name: str
    first: Factor
    second: Factor | None = None
    hidden: bool = False  # whether some of its groups show in no model's inputs

    def values(self, matrix: np.ndarray) -> np.ndarray:
        """Each row's group. A pair is one complex number, which NumPy can sort and search."""
        if self.second is None:
            return self.first.values(matrix)
        return self.first.values(matrix) + 1j * self.second.values(matrix)

    def codes(self, matrix: np.ndarray) -> np.ndarray:
        """Each row's group as a number from 0, in order of value."""
        return np.unique(self.values(matrix), return_inverse=True)[1]


def has_group_effects(codes: np.ndarray, target: np.ndarray, weight: np.ndarray) -> bool:
    """Whether the target jumps between neighbouring groups by more than a slow trend or chance."""
    sizes = np.bincount(codes, weight)
    deviations = weight * (target - np.average(target, weights=weight))
    means = np.bincount(codes, deviations) / sizes
    variances = np.bincount(codes, deviations**2) / sizes**2

    # By chance, a squared jump is its noise on average. Groups with more rows count for more.
    noise = variances[1:] + variances[:-1]
    precision = 1 / (1 / sizes[1:] + 1 / sizes[:-1])
    excess = precision @ (np.diff(means) ** 2 - noise)
    # A square has twice the variance of its mean squared, and neighbouring jumps add half again.
    standard_error = np.sqrt(3) * np.linalg.norm(precision * noise)
    return bool(excess > CLEAR_JUMPS * standard_error)
