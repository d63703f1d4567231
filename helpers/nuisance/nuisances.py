"""mu_a(x) beside e(x), and what is made from them: scores and residuals."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from helpers.experiment import Experiment
from helpers.models.inputs import Inputs
from helpers.models.regressions import Regressions
from helpers.models.task import Bounds, Model, Regression, Rows, as_share
from helpers.nuisance.cross_fitting import CrossFitting
from helpers.nuisance.propensity import Propensity

EDGE = 1e-6  # keeps a probability's variance above zero


@dataclass(frozen=True, eq=False)
class NuisanceValues:
    """Some rows, with what the nuisance models say of them. It is what a learner is asked about."""

    rows: Rows
    propensity: np.ndarray  # e(x)
    outcomes: np.ndarray  # mu_0(x) and mu_1(x), as columns
    bernoulli_variance: np.ndarray | None  # p (1 - p), where the outcome is a probability p


@dataclass(frozen=True, eq=False)
class NuisanceModels:
    """The fitted models of a two-arm experiment. They hold none of its rows."""

    inputs: Inputs
    propensity: Regression
    outcomes: tuple[Regression, ...]
    shares: np.ndarray  # each arm's share of the rows
    bounds: Bounds

    def at(self, matrix: np.ndarray, fold: int | None = None) -> NuisanceValues:
        rows = self.inputs.rows(matrix, fold)
        outcomes = np.transpose([model.predict(rows) for model in self.outcomes])
        variance = self.bernoulli_variance(outcomes) if self.outcomes and self.bounds else None
        return NuisanceValues(rows, self.propensity.predict(rows), outcomes, variance)

    def bernoulli_variance(self, outcomes: np.ndarray) -> np.ndarray:
        chance = as_share(outcomes @ self.shares, self.bounds).clip(EDGE, 1 - EDGE)
        return chance * (1 - chance)


@dataclass(frozen=True, eq=False)
class Nuisances:
    """What the learners share, for the rows that they are fitted to."""

    cross_fitting: CrossFitting
    propensity: Propensity
    regressions: Regressions
    bounds: Bounds
    outcome_models: tuple[Regression, ...] = ()  # mu_a(x), one for each arm

    def with_outcome_models(self, model: Model) -> "Nuisances":
        """Fit `model` to each arm's rows."""
        by_arm = map(self.in_arm, range(len(self.experiment.arms)))
        models = [
            rows.fit(model, self.experiment.outcome[rows.kept], bounds=self.bounds)
            for rows in by_arm
        ]
        return replace(self, outcome_models=tuple(models))

    @property
    def experiment(self) -> Experiment:
        return self.cross_fitting.experiment

    @property
    def folds(self) -> np.ndarray:
        return self.cross_fitting.folds

    @property
    def models(self) -> NuisanceModels:
        (propensity,) = self.propensity.models
        inputs, shares = self.cross_fitting.inputs, self.experiment.shares
        return NuisanceModels(inputs, propensity, self.outcome_models, shares, self.bounds)

    def in_arm(self, code: int) -> Regressions:
        """The fitted rows of one arm."""
        is_in_arm = self.experiment.arm[self.regressions.kept] == code
        return self.regressions.take(np.flatnonzero(is_in_arm))

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Each row's expected outcome in each arm, out of fold."""
        return self.cross_fitting.out_of_fold(*self.outcome_models)

    @property
    def residuals(self) -> np.ndarray:
        """Each row's outcome less what was expected in its own arm."""
        experiment = self.experiment
        return experiment.outcome - self.outcomes[np.arange(len(experiment)), experiment.arm]

    @cached_property
    def scores(self) -> np.ndarray:
        """Every row's doubly robust scores, a column for each treated arm."""
        experiment, chances = self.experiment, self.propensity.chances
        return score_formula(experiment.outcome, experiment.arm, self.outcomes, chances)

    def partialled_out(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Y - m(x) and T - e(x), with m(x) = e(x) mu_1(x) + (1 - e(x)) mu_0(x)."""
        chances = self.propensity.chances[rows]
        expected_outcome = (chances * self.outcomes[rows]).sum(axis=1)
        outcome_residual = self.experiment.outcome[rows] - expected_outcome
        treatment_residual = self.experiment.treated[rows] - chances[:, 1]
        return outcome_residual, treatment_residual


def score_formula(
    outcome: np.ndarray, arm: np.ndarray, expected: np.ndarray, propensity: np.ndarray
) -> np.ndarray:
    """Doubly robust scores, from each row's expected outcome in each arm and its chance of each.

    A row's outcome in arm a is scored as mu_a(x) + 1[T = a] (Y - mu_a(x)) / e_a(x), and its effect
    as that less the control's, which is arm 0 (Kennedy 2023).
    """
    by_arm = [
        expected[:, code] + (arm == code) * (outcome - expected[:, code]) / propensity[:, code]
        for code in range(expected.shape[1])
    ]
    return np.column_stack([treated - by_arm[0] for treated in by_arm[1:]])
