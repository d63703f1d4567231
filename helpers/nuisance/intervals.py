"""Intervals for a mean of doubly robust scores that hold with few events, units or huge values.

The scores that were seen can understate the noise: a small control arm may happen to hold none of
the big spenders. But every row shows a residual that could have fallen in either arm, so the
chances of the arms also give the variance and the skew to be expected.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from helpers.estimate import Estimate, Z, mean_estimate, score_interval, t_quantile, unit_totals

# The expected variance counts for as much as this many draws, as in the "plus four" interval.
PRIOR_DRAWS = 4
FEWEST_DEGREES = 2  # of freedom: one unit may outweigh all the others, but they are still evidence
NEGLIGIBLE = 0.02  # of the margin: within this, the usual interval stands


@dataclass(frozen=True, eq=False)
class Noise:
    """What makes one contrast's scores vary by chance."""

    residuals: np.ndarray
    control_chance: np.ndarray
    treated_chance: np.ndarray
    unit: np.ndarray | None  # errors are clustered by this
    randomised_unit: np.ndarray | None  # the same, if each unit was one draw of an arm

    def estimate(self, terms: np.ndarray, weight: np.ndarray, bias: float = 0.0) -> Estimate:
        """The mean of `terms`, in which each row's score has this `weight`.

        `bias` is the likely size of an error that the scores cannot show.
        """
        usual = mean_estimate(terms, self.unit)
        if usual.se == 0:
            return usual
        count = len(terms)
        seen = unit_totals(terms - usual.value, self.unit) / count
        possible = unit_totals(weight * self.residuals, self.randomised_unit) / count
        expected_variance = self._cumulant(possible, 2)
        draws = self._effective_draws(weight)

        shortfall = max(expected_variance - usual.se**2, 0)
        variance = usual.se**2 + shortfall * PRIOR_DRAWS / (PRIOR_DRAWS + draws) + bias**2
        z = t_quantile(max(draws, FEWEST_DEGREES))
        # One huge value in either arm can reverse the skew that is seen, so allow for both.
        seen_drift = (seen * seen) @ seen / (seen @ seen)
        expected_drift = self._cumulant(possible, 3) / (expected_variance or 1)
        low, _ = score_interval(usual.value, variance, min(seen_drift, expected_drift), z)
        _, high = score_interval(usual.value, variance, max(seen_drift, expected_drift), z)

        change = max(abs(low - usual.low), abs(high - usual.high))
        if change < NEGLIGIBLE * Z * usual.se:
            return usual
        return Estimate(usual.value, usual.se, (low, high))

    def _cumulant(self, amounts: np.ndarray, order: int) -> float:
        """Of a sum in which each draw's amount is divided by the chance of the arm that it gets."""
        powers = amounts * amounts
        for _ in range(order - 2):  # NumPy's general power is ten times slower
            powers *= amounts
        return float(powers @ self._moments[order])

    @cached_property
    def _moments(self) -> dict[int, np.ndarray]:
        """For each draw, the expected powers of 1 / e_1 if treated and of -1 / e_0 if a control."""
        unit, moments = self.randomised_unit, {}
        if_treated, if_control = np.ones(len(self.residuals)), -np.ones(len(self.residuals))
        for order in (2, 3, 4):
            if_treated /= self.treated_chance
            if_control /= -self.control_chance
            moments[order] = unit_totals(if_treated + if_control, unit)
            if unit is not None:
                moments[order] /= np.bincount(unit).clip(1)
        return moments

    def _effective_draws(self, weight: np.ndarray) -> float:
        """How many equal, evenly assigned units would pin the variance down as well as these do.

        It is Satterthwaite's count, which small arms and a few large units both bring down.
        """
        sizes = unit_totals(weight, self.randomised_unit)
        variances = sizes**2 * self._moments[2]
        draws = variances.sum() ** 2 / self._cumulant(sizes, 4)
        if self.unit is None or self.randomised_unit is not None:
            return float(draws)
        by_unit = np.bincount(self.unit, variances)
        return float(min(draws, by_unit.sum() ** 2 / (by_unit @ by_unit)))
