"""Find products of two or three inputs that predict a target.

Trees split on one input at a time, so they can miss a pattern that shows in no input alone. One
matrix product on the residuals tests every pair.
"""

import math

import numpy as np
from scipy import special

from helpers.arrays import sample_positions, strongest

Product = tuple[int, ...]  # the columns that are multiplied

FALSE_ALARM = 0.01  # the chance of finding a pair in pure noise; likewise a triple
FEWEST_ROWS, MOST_ROWS = 5_000, 50_000
OPERATIONS = 2e9  # for one screen, which sets its rows between those two: a tenth of a second
TRIPLE_COLUMNS = 64  # the cost of triples grows with the cube of this
ADDITIVE_COLUMNS = 100  # the inputs whose own effects are taken out first
SHORTLIST = 40
ROWS_PER_COLUMN = 10  # fewer, and those own effects would absorb the noise
ROUNDING = 1e-4  # a spread this small, on a standard scale, is all that float32 leaves of nothing
MOST_PRODUCTS = 8  # a target with more is one for the trees and the kernel


def multiply(x: np.ndarray, products: tuple[Product, ...] | list[Product]) -> np.ndarray:
    """A column for each product."""
    columns = np.empty((len(x), len(products)), x.dtype)
    for place, product in enumerate(products):
        columns[:, place] = x[:, product].prod(axis=1)
    return columns


def find_products(x: np.ndarray, target: np.ndarray) -> list[Product]:
    """The products that clearly add to a straight line through the standardised inputs `x`."""
    rows = sample_positions(len(x), MOST_ROWS)
    x, target = x[rows], target[rows] - target[rows].mean()
    if not x.size or not target.any():
        return []
    target = (target / target.std()).astype(np.float32)
    additive = strongest(np.abs(target @ x), min(ADDITIVE_COLUMNS, len(x) // ROWS_PER_COLUMN))
    design = np.column_stack([np.ones(len(x), np.float32), x[:, additive]])

    found: list[Product] = []
    for order, screen in ((2, _screen_pairs), (3, _screen_triples)):
        if x.shape[1] < order:
            break
        known = np.hstack([design, multiply(x, found)], dtype=float)
        scores = screen(x, _residual(known, target).astype(np.float32))
        threshold = -special.ndtri(FALSE_ALARM / 2 / math.comb(x.shape[1], order))
        shortlist = sorted(scores, key=scores.__getitem__, reverse=True)[:SHORTLIST]
        found += _forward_selection(x, target, known, shortlist, threshold)
    return found


def _forward_selection(
    x: np.ndarray, target: np.ndarray, known: np.ndarray, shortlist: list[Product], threshold: float
) -> list[Product]:
    """Add the strongest product, take it out of the target and of the others, and repeat."""
    residual = _residual(known, target)
    columns = _residual(known, multiply(x, shortlist))
    chosen: list[Product] = []
    while shortlist and len(chosen) < MOST_PRODUCTS:
        scores = _z_scores(residual @ columns, residual**2 @ columns**2)
        scores[columns.std(axis=0) < ROUNDING] = 0
        best = int(scores.argmax())
        if scores[best] < threshold or residual.std() < ROUNDING:
            break
        chosen.append(shortlist[best])
        direction = columns[:, best] / np.linalg.norm(columns[:, best])
        residual = residual - direction * (direction @ residual)
        columns = columns - np.outer(direction, direction @ columns)
    return chosen


def _screen_pairs(x: np.ndarray, residual: np.ndarray) -> dict[Product, float]:
    rows = _affordable_rows(len(x), x.shape[1] ** 2)
    return _strongest_pairs(x[rows], residual[rows])


def _screen_triples(x: np.ndarray, residual: np.ndarray) -> dict[Product, float]:
    """A triple is a pair that predicts the residual times a third input."""
    columns = strongest((x != 0).mean(axis=0), TRIPLE_COLUMNS)  # rare levels come last
    rows = _affordable_rows(len(x), len(columns) ** 3 / 3)
    x, residual = x[np.ix_(rows, columns)], residual[rows]
    scores: dict[Product, float] = {}
    for first in range(len(columns) - 2):
        later = columns[first + 1 :]
        pairs = _strongest_pairs(x[:, first + 1 :], residual * x[:, first])
        for (second, third), score in pairs.items():
            scores[int(columns[first]), int(later[second]), int(later[third])] = score
    return scores


def _strongest_pairs(x: np.ndarray, residual: np.ndarray) -> dict[Product, float]:
    weighted = x * residual[:, None]
    scores = np.triu(_z_scores(weighted.T @ x, (weighted**2).T @ x**2), k=1)
    best = np.unravel_index(strongest(scores.ravel(), SHORTLIST), scores.shape)
    return {(int(i), int(j)): float(scores[i, j]) for i, j in zip(*best, strict=True) if i < j}


def _z_scores(sums: np.ndarray, sums_of_squares: np.ndarray) -> np.ndarray:
    """Each sum over its own noise, so that no rare level or huge row passes for a pattern."""
    return np.abs(sums) / np.sqrt(sums_of_squares + 1e-20)


def _affordable_rows(count: int, operations_per_row: float) -> np.ndarray:
    return sample_positions(count, max(FEWEST_ROWS, int(OPERATIONS / operations_per_row)))


def _residual(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    coefficients = np.linalg.lstsq(design.T @ design, design.T @ values, rcond=1e-9)[0]
    return values - design @ coefficients
