"""Rows ranked by a predicted effect, and what each adds to the gain curve and to its areas.

A method that gives terms gives one for each row. Their mean is the figure, and their spread is its
error: it includes the row's influence on where the others rank.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

# The weight that each area gives to the effect at a share q of the ranking, and its integral.
AREAS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], ...]] = {
    "qini": (lambda q: 0.5 - q, lambda q: q * (1 - q) / 2),
    "autoc": (lambda q: -np.log(q) - 1, lambda q: -special.xlogy(q, q)),
}
# Predictions that agree to this many parts are tied. Most models work in float32, and an effect is
# a difference of two larger numbers, so its last two digits of seven are rounding.
ROUNDING = 1e-5
CUTOFF_WINDOW = 0.05  # the share of rows on each side that give the effect at a cut-off


def varies(predicted: np.ndarray) -> bool:
    """Whether predictions differ by more than rounding."""
    return bool(np.ptp(predicted) > ROUNDING * np.abs(predicted).max())


@dataclass(frozen=True, eq=False)
class Ranking:
    """Blocks of tied rows, highest first."""

    scores: np.ndarray
    block: np.ndarray  # each row's
    edges: np.ndarray  # the share of rows before each block, and last 1
    means: np.ndarray  # each block's mean score

    @classmethod
    def of(cls, predicted: np.ndarray, scores: np.ndarray) -> "Ranking":
        order = np.argsort(predicted)[::-1]
        is_edge = _edges_between_ties(predicted[order])
        block = np.empty(len(order), np.int32)
        block[order] = np.cumsum(is_edge[:-1], dtype=np.int32) - 1
        del order
        edges = np.flatnonzero(is_edge)
        return cls(scores, block, edges / len(block), np.bincount(block, scores) / np.diff(edges))

    def within(self, share: float) -> np.ndarray:
        """1 for the rows in the top share. Those tied at the cut-off split the places left."""
        cut = min(int(np.searchsorted(self.edges, share, "right")) - 1, len(self.means) - 1)
        start, end = self.edges[cut : cut + 2]
        inside = (self.block < cut).astype(float)
        inside[self.block == cut] = (share - start) / (end - start)
        return inside

    def gain_terms(self, share: float) -> np.ndarray:
        """For the gain from treating the top share."""
        # The cut-off is estimated too: a row that gets in displaces one from that place.
        at_cutoff = self._mean_between(share - CUTOFF_WINDOW, share + CUTOFF_WINDOW)
        terms = self.within(share)
        terms *= self.scores - at_cutoff
        terms += at_cutoff * share
        return terms

    def area_terms(self) -> Iterator[tuple[str, np.ndarray]]:
        """For each of the `AREAS`. The work is done in place, to spare memory on many rows."""
        sizes = np.diff(self.edges)
        for metric, (weight, integral) in AREAS.items():
            # Weights are read at the middle of each block's last row: AUTOC's is steep at its edge.
            on_others = weight(self.edges[1:-1] - 0.5 / len(self.scores)) * np.diff(self.means)
            on_others = np.append(0, np.cumsum(on_others))
            on_others -= on_others @ sizes
            # Ties share their block's mean weight.
            block_weight = np.diff(integral(self.edges))
            on_others += self.means @ block_weight
            block_weight /= sizes
            on_others -= self.means * block_weight
            yield metric, on_others[self.block] + self.scores * block_weight[self.block]

    def _mean_between(self, start: float, end: float) -> float:
        start, end = max(start, 0), min(end, 1)
        first = np.searchsorted(self.edges, start, "right") - 1
        last = np.searchsorted(self.edges, end)
        overlaps = np.diff(self.edges[first : last + 1].clip(start, end))
        return float(overlaps @ self.means[first:last] / (end - start))


def _edges_between_ties(ranked: np.ndarray) -> np.ndarray:
    """True before each block of tied values, highest first, and after the last."""
    steps, rounding = -np.diff(ranked), ROUNDING * np.abs(ranked[1:])
    is_edge = np.r_[True, steps > rounding, True]
    # Many rows leave tiny steps everywhere, so a run of them is a tie only if it is both narrow
    # and crowded. Otherwise only equal values are.
    edges = np.flatnonzero(is_edge)
    sizes, top, bottom = np.diff(edges), ranked[edges[:-1]], ranked[edges[1:] - 1]
    is_tie = (top - bottom <= ROUNDING * np.abs(top)) & (sizes**2 >= len(ranked))
    is_edge[1:-1] |= ~np.repeat(is_tie, sizes)[1:] & (steps > 0)
    return is_edge
