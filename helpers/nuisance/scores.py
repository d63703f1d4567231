"""An experiment's own doubly robust scores, which every average and evaluation is made from."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from helpers.estimate import Estimate, mean_estimate
from helpers.experiment import Experiment
from helpers.models.default import QUICK, THOROUGH, DefaultModel
from helpers.models.task import two_values_or_mostly_lowest
from helpers.nuisance.cross_fitting import CrossFitting
from helpers.nuisance.intervals import Noise
from helpers.nuisance.nuisances import Nuisances
from helpers.nuisance.overlap import Gap, describe, find_gaps, union
from helpers.nuisance.propensity import RAREST, Propensity
from helpers.nuisance.recipe import default_propensity_model
from helpers.nuisance.sampling import events_and_their_like
from helpers.nuisance.structure import products_in_outcome

Among = Literal["all", "treated"]
NEXT_TO_ZERO = 1e-12


@dataclass(frozen=True, eq=False)
class Scores:
    """The scores of an experiment's rows, with what their intervals need."""

    values: np.ndarray  # a column for each treated arm
    residuals: np.ndarray
    chances: np.ndarray
    weight: np.ndarray  # of each row in the average
    counted: np.ndarray  # the rows that the average is about
    gaps: list[Gap]  # in the overlap
    unit: np.ndarray | None
    randomised_unit: np.ndarray | None

    @classmethod
    def of(cls, experiment: Experiment, seed: int = 0, among: Among = "all") -> "Scores":
        """They are computed once for each seed, and kept with the experiment."""
        if (seed, among) not in experiment.scores:
            fit = _fit_among_treated if among == "treated" else _fit_among_all
            # A faint pattern in the arms can bias an average, if it is strong in the outcome.
            # The learners go without these products, which cost them more in noise than that.
            scores = fit(CrossFitting.of(experiment, seed=seed).with_products(products_in_outcome))
            scores.values.flags.writeable = False
            experiment.scores[seed, among] = scores
        return experiment.scores[seed, among]

    def noise(self, arm: int = 1) -> Noise:
        control, treated = self.chances[:, 0], self.chances[:, arm]
        return Noise(self.residuals, control, treated, self.unit, self.randomised_unit)

    def average(self, arm: int = 1, *, extrapolate: bool = False) -> Estimate:
        """Unless told to `extrapolate`, the interval allows for what rests on guesses."""
        bias = 0.0 if extrapolate else self._guesswork(arm, self.gaps)
        return self.noise(arm).estimate(self.values[:, arm - 1], self.weight, bias)

    @property
    def certain_gaps(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.is_certain]

    @property
    def overlaps(self) -> bool:
        """Whether guesses could move each arm's average by no more than its standard error."""
        return not self.certain_gaps or all(
            self._guesswork(arm, self.certain_gaps) <= mean_estimate(values, self.unit).se
            for arm, values in enumerate(self.values.T, start=1)
        )

    def require_overlap(self) -> None:
        if not self.overlaps:
            whom = "rows" if self.counted.all() else "treated rows"
            raise ValueError(
                f"{describe(self.certain_gaps, self.counted, whom)} The answer would rest on "
                "guesses about them. Leave out any feature that was measured after treatment. "
                'Otherwise drop those rows: average_effect(experiment, among="overlap") does, and '
                "gives the effect for the rest. To let the outcome models guess, pass "
                "extrapolate=True; intervals do not allow for that guess."
            )

    def _guesswork(self, arm: int, gaps: list[Gap]) -> float:
        """How far an arm's average could be moved by the guesses for rows that lack a comparison.

        A guess is doubted by as much as it departs from the other rows' effect. Where a gap is
        certain, it is also doubted by one residual standard deviation.
        """
        gaps = [gap for gap in gaps if gap.arm in (0, arm)]
        if not gaps:
            return 0.0
        values, count = self.values[:, arm - 1], len(self.values)
        stranded = union(gaps, count) * self.counted
        if stranded.min() > 0 or not stranded.any():
            return np.inf if stranded.any() else 0.0
        others = values[stranded == 0].mean()
        departure = stranded @ (values - others) / count
        certain_share = union([gap for gap in gaps if gap.is_certain], count)[self.counted].mean()
        return float(np.hypot(departure, certain_share * self.residuals.std(dtype=float)))


def doubly_robust_scores(
    experiment: Experiment, *, seed: int = 0, extrapolate: bool = False, among: Among = "all"
) -> np.ndarray:
    """The experiment's own scores, a column for each treated arm, computed once for each seed."""
    return checked_scores(experiment, seed, extrapolate, among).values


def checked_scores(
    experiment: Experiment, seed: int, extrapolate: bool, among: Among = "all"
) -> Scores:
    scores = Scores.of(experiment, seed, among)
    if not extrapolate:
        scores.require_overlap()
    return scores


def _fit_among_all(cross_fitting: CrossFitting) -> Scores:
    experiment = cross_fitting.experiment
    nuisances = _fit_nuisances(cross_fitting, floors=RAREST * experiment.shares)
    everybody = np.broadcast_to(True, len(experiment))
    weight = np.broadcast_to(1.0, len(experiment))
    return _scores(nuisances, nuisances.scores, weight, everybody, range(len(experiment.arms)))


def _fit_among_treated(cross_fitting: CrossFitting) -> Scores:
    """Controls are weighted by their odds of treatment, so that they stand in for the treated."""
    experiment = cross_fitting.experiment
    treated, (control_share, treated_share) = experiment.treated, experiment.shares
    # Nothing divides by the chance of treatment, and a floor would let unlike controls in.
    nuisances = _fit_nuisances(cross_fitting, np.array([RAREST * control_share, NEXT_TO_ZERO]))
    control_chance, treated_chance = nuisances.propensity.chances.T

    over_untreated = experiment.outcome - nuisances.outcomes[:, 0]
    gains = np.where(treated, 1, -treated_chance / control_chance) * over_untreated
    effect = gains.sum() / treated.sum()
    values = effect + (gains - treated * effect) / treated_share
    weight = treated_chance / treated_share
    return _scores(nuisances, values[:, None], weight, treated == 1, needed_arms=range(1))


def _fit_nuisances(cross_fitting: CrossFitting, floors: np.ndarray) -> Nuisances:
    experiment, seed = cross_fitting.experiment, cross_fitting.seed
    propensity = Propensity.fit(cross_fitting, default_propensity_model(experiment, seed), floors)
    bounds = two_values_or_mostly_lowest(experiment.outcome)
    weight = events_and_their_like(cross_fitting, bounds)
    # Shrinking both models' offsets for a block would bias an average, so the outcome's stay whole.
    regressions = replace(cross_fitting.regressions(weight), blocks=propensity.blocks)

    # With even chances, a rough outcome model costs the scores some precision but no bias.
    candidates = THOROUGH if propensity.varies else QUICK
    model = DefaultModel.for_size(
        len(experiment), candidates, sceptical=not propensity.varies, seed=seed
    )
    return Nuisances(cross_fitting, propensity, regressions, bounds).with_outcome_models(model)


def _scores(
    nuisances: Nuisances,
    values: np.ndarray,
    weight: np.ndarray,
    counted: np.ndarray,
    needed_arms: range,
) -> Scores:
    experiment, propensity = nuisances.experiment, nuisances.propensity
    gaps = [
        gap for arm in needed_arms for gap in find_gaps(nuisances.cross_fitting, propensity, arm)
    ]
    return Scores(
        values,
        nuisances.residuals,
        propensity.chances,
        weight,
        counted,
        gaps,
        experiment.unit,
        experiment.randomised_unit,
    )
