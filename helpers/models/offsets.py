"""Mend a fitted regression with an offset for each group of rows, such as each store."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from helpers.models.groups import Grouping
from helpers.models.task import Bounds, Regression, Rows, Task, as_share, from_share

# How many rows with no residual are added to each group's own, to shrink its offset.
PENALTIES = np.logspace(-0.3, 4, 14)
CLEAR_GAIN = 2  # standard errors by which shrunken offsets must lower the out-of-fold error
EDGE = 1e-9  # keeps log odds finite


@dataclass(frozen=True, eq=False)
class WithOffsets:
    """A regression plus each group's offset: in log odds, if there are bounds."""

    regression: Regression
    grouping: Grouping
    groups: np.ndarray  # their values, sorted
    offsets: np.ndarray  # a row for each group and a column for each fold
    bounds: Bounds

    def predict(self, rows: Rows) -> np.ndarray:
        values = self.grouping.values(rows.matrix)
        place = np.searchsorted(self.groups, values).clip(max=len(self.groups) - 1)
        is_known = self.groups[place] == values
        offsets = self.offsets.mean(axis=1) if rows.fold is None else self.offsets[:, rows.fold]
        return _shift(self.regression.predict(rows), is_known * offsets[place], self.bounds)


def add_offsets(
    regression: Regression, task: Task, shrunken: Sequence[Grouping], whole: Sequence[Grouping]
) -> Regression:
    """Add each group's mean residual: for `shrunken` as far as it helps, and for `whole` in full.

    Each fold gets offsets from its own training rows.
    """
    folds = range(task.fold_count)
    held = task.folds[:, None] == folds
    predictions = np.column_stack([regression.predict(task.rows.in_fold(fold)) for fold in folds])
    weight = task.weight / task.weight.mean()

    for grouping in [*shrunken, *whole]:
        groups, codes = np.unique(grouping.values(task.rows.matrix), return_inverse=True)
        residuals = task.held_out_target[:, None] - predictions
        train_sizes = _totals(codes, weight, ~held)
        train_sums = _totals(codes, weight, ~held * residuals)
        by_penalty = train_sums / (train_sizes + PENALTIES[:, None, None])

        if grouping in whole:
            offsets = by_penalty[0]
        else:
            offsets = _best_out_of_fold(by_penalty, codes, weight, held, residuals)
            if not _clearly_helps(offsets[codes, task.folds], residuals[held], weight):
                continue

        if task.bounds:
            usual = _totals(codes, weight, ~held * predictions) / train_sizes.clip(EDGE)
            offsets = _log_odds(usual + offsets, task.bounds) - _log_odds(usual, task.bounds)
        predictions = _shift(predictions, offsets[codes], task.bounds)
        regression = WithOffsets(regression, grouping, groups, offsets, task.bounds)
    return regression


def _best_out_of_fold(
    by_penalty: np.ndarray,
    codes: np.ndarray,
    weight: np.ndarray,
    held: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    held_sizes = _totals(codes, weight, held)
    held_sums = _totals(codes, weight, held * residuals)
    added_squares = by_penalty**2 * held_sizes - 2 * by_penalty * held_sums
    return by_penalty[added_squares.sum(axis=(1, 2)).argmin()]


def _clearly_helps(offsets: np.ndarray, residuals: np.ndarray, weight: np.ndarray) -> bool:
    gain = weight * (residuals**2 - (residuals - offsets) ** 2)
    return bool(gain.sum() > CLEAR_GAIN * gain.std() * np.sqrt(len(gain)))


def _totals(codes: np.ndarray, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each group's weighted sum of each column."""
    return np.column_stack([np.bincount(codes, weight * column) for column in values.T])


def _log_odds(means: np.ndarray, bounds: Bounds) -> np.ndarray:
    return special.logit(as_share(means, bounds).clip(EDGE, 1 - EDGE))


def _shift(means: np.ndarray, offsets: np.ndarray, bounds: Bounds) -> np.ndarray:
    if bounds is None:
        return means + offsets
    return from_share(special.expit(_log_odds(means, bounds) + offsets), bounds)
