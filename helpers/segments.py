"""Customers in a few groups of one feature's values, and how the groups compare."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from helpers.estimate import Estimate, mean_estimate
from helpers.experiment.values import as_numbers, commonest_first, in_words, kind_of, read_labels

QUANTILES = 5
NAMED_LEVELS = 10  # more would be too small to compare, and too many to read


@dataclass(frozen=True, eq=False)
class Segments:
    codes: np.ndarray  # each row's place among the labels
    labels: list[str]

    @classmethod
    def of(cls, column: pd.Series) -> "Segments":
        """Fifths, or the commonest categories. Gaps are a group of their own."""
        cut = _commonest_levels if kind_of(column) == "category" else _quantiles
        codes, labels = cut(column)
        return cls(np.where(codes < 0, len(labels), codes), [*labels, "missing"])

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.labels))

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values, len(self.labels)) / self.sizes.clip(1)

    def difference(
        self, scores: np.ndarray, first: int, second: int, unit: np.ndarray | None
    ) -> Estimate:
        """The mean score in one group less that in another."""
        means, shares = self.means(scores), self.sizes / len(scores)
        weight = (self.codes == first) / shares[first] - (self.codes == second) / shares[second]
        influence = weight * (scores - means[self.codes])
        return mean_estimate(means[first] - means[second] + influence, unit)

    def balance(self, arm: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
        """The most by which two arms differ in their share of a group, and Pearson's p-value."""
        arms = int(arm.max()) + 1
        cells = self.codes[rows] * arms + arm[rows]
        counts = np.bincount(cells, minlength=len(self.labels) * arms).reshape(-1, arms)
        counts = counts[np.ix_(counts.any(axis=1), counts.any(axis=0))]
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        statistic = ((counts - expected) ** 2 / expected).sum()
        degrees_of_freedom = max((len(counts) - 1) * (arms - 1), 1)
        imbalance = np.ptp(counts / counts.sum(axis=0), axis=1).max()
        return float(imbalance), float(special.chdtrc(degrees_of_freedom, statistic))


def _commonest_levels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, levels = read_labels(column)
    order = commonest_first(codes)
    labels = [*(str(levels[code]) for code in order[:NAMED_LEVELS]), "any other"]
    group_of_level = np.argsort(order).clip(max=len(labels) - 1)
    return np.append(group_of_level, -1)[codes], labels


def _quantiles(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    values, kind = as_numbers(column), kind_of(column)
    is_gap = np.isnan(values)
    if is_gap.all():
        return np.full(len(values), -1), []
    shares = np.arange(1, QUANTILES + 1) / QUANTILES
    tops = np.unique(np.quantile(values[~is_gap], shares, method="lower"))
    codes = np.where(is_gap, -1, np.searchsorted(tops, values))
    labels = []
    for code, top in enumerate(tops):
        low, high = in_words(values[codes == code].min(), kind), in_words(top, kind)
        labels.append(low if low == high else f"{low} to {high}")
    return codes, labels
