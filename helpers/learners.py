"""The meta-learners of chapters 2 to 6, their stack, and `fit_learners`.

Each learner is fitted from the shared nuisances, and predicts `at` some rows, for which the
nuisance models have already given e(x), mu_0(x) and mu_1(x).
"""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from tqdm import tqdm

from helpers import archive
from helpers.arrays import in_chunks
from helpers.experiment import Experiment
from helpers.experiment.encoding import Encoding, encode
from helpers.experiment.values import as_pandas
from helpers.last_stage import EffectRegression, LastStage, Plain, choose_last_stage
from helpers.models.default import LARGE, SMALL
from helpers.models.task import Model, Regression, Rows, predict
from helpers.nuisance.cross_fitting import CrossFitting
from helpers.nuisance.nuisances import NuisanceModels, Nuisances, NuisanceValues
from helpers.nuisance.overlap import warning_on_overlap
from helpers.nuisance.propensity import Propensity
from helpers.nuisance.recipe import Recipe
from helpers.nuisance.sampling import events_and_their_like
from helpers.provenance import FittedRows
from helpers.stacking import RLoss, stack_weights

NAMES = ("constant", "S", "T", "X", "DR", "R")


class Learner(Protocol):
    def predict(self, at: NuisanceValues) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class ConstantLearner:
    """One effect for everybody: the mean of the doubly robust scores."""

    effect: float

    @classmethod
    def fit(cls, nuisances: Nuisances) -> "ConstantLearner":
        return cls(float(nuisances.scores.mean()))

    def predict(self, at: NuisanceValues) -> np.ndarray:
        return np.full(len(at.rows), self.effect)


@dataclass(frozen=True, eq=False)
class SLearner:
    """mu(x, 1) - mu(x, 0), from one model with the treatment as a feature (Künzel et al. 2019)."""

    outcome: Regression
    treated_share: float

    @classmethod
    def fit(cls, nuisances: Nuisances, model: Model) -> "SLearner":
        experiment, fitted = nuisances.experiment, nuisances.regressions
        share = float(experiment.treated.mean())
        rows = _with_treatment(fitted.rows, experiment.treated[fitted.kept], share)
        outcome = experiment.outcome[fitted.kept]
        return cls(replace(fitted, rows=rows).fit(model, outcome, bounds=nuisances.bounds), share)

    def outcome_if(self, treated: int, rows: Rows) -> np.ndarray:
        return self.outcome.predict(_with_treatment(rows, treated, self.treated_share))

    def predict(self, at: NuisanceValues) -> np.ndarray:
        return self.outcome_if(1, at.rows) - self.outcome_if(0, at.rows)


def _with_treatment(rows: Rows, treated: np.ndarray | int, share: float) -> Rows:
    """The default also gets t times each feature, so that even a line can vary the effect."""
    t = np.broadcast_to(treated, len(rows))[:, None].astype(np.float32)
    centred = t - share
    standardised = centred / np.float32(np.sqrt(share * (1 - share)))
    rows = rows.with_inputs(2 * centred, rows.inputs * standardised)
    return replace(rows, matrix=np.hstack([rows.matrix, t]))


@dataclass(frozen=True, eq=False)
class TLearner:
    """mu_1(x) - mu_0(x), from one model for each arm (Künzel et al. 2019).

    Those two are the nuisance models of the outcome, so there is nothing more to fit.
    """

    def predict(self, at: NuisanceValues) -> np.ndarray:
        mu_0, mu_1 = at.outcomes.T
        return mu_1 - mu_0


@dataclass(frozen=True, eq=False)
class XLearner:
    """e(x) tau_0(x) + (1 - e(x)) tau_1(x), from imputed effects (Künzel et al. 2019)."""

    tau_0: EffectRegression  # fitted to the controls
    tau_1: EffectRegression  # fitted to the treated

    @classmethod
    def fit(cls, nuisances: Nuisances, last_stage: LastStage) -> "XLearner":
        mu_0, mu_1 = nuisances.outcome_models
        controls, treated = nuisances.in_arm(0), nuisances.in_arm(1)
        y = nuisances.experiment.outcome

        def imputed_for_controls(fold: int | None) -> np.ndarray:
            return predict(mu_1, controls.rows, fold) - y[controls.kept]

        def imputed_for_treated(fold: int | None) -> np.ndarray:
            return y[treated.kept] - predict(mu_0, treated.rows, fold)

        tau_0 = last_stage.fit(controls, imputed_for_controls)
        tau_1 = last_stage.fit(treated, imputed_for_treated)
        return cls(tau_0, tau_1)

    def predict(self, at: NuisanceValues) -> np.ndarray:
        e = at.propensity
        return e * self.tau_0.predict(at) + (1 - e) * self.tau_1.predict(at)


@dataclass(frozen=True, eq=False)
class DRLearner:
    """The doubly robust scores, regressed on the features (Kennedy 2023)."""

    tau: Regression

    @classmethod
    def fit(cls, nuisances: Nuisances, model: Model) -> "DRLearner":
        rows = nuisances.regressions
        return cls(rows.fit(model, nuisances.scores[rows.kept, 0]))

    def predict(self, at: NuisanceValues) -> np.ndarray:
        return self.tau.predict(at.rows)


@dataclass(frozen=True, eq=False)
class RLearner:
    """The tau that minimises the sum of (Y - m(x) - (T - e(x)) tau(x))^2 (Nie and Wager 2021)."""

    tau: EffectRegression

    @classmethod
    def fit(cls, nuisances: Nuisances, last_stage: LastStage) -> "RLearner":
        rows = nuisances.regressions
        y_residual, t_residual = nuisances.partialled_out(rows.kept)
        return cls(last_stage.fit(rows, y_residual / t_residual, weight=t_residual**2))

    def predict(self, at: NuisanceValues) -> np.ndarray:
        return self.tau.predict(at)


@dataclass(frozen=True, eq=False)
class EffectModel:
    """What predicts, and what is saved. It holds no training table."""

    encoding: Encoding
    arms: tuple[Any, ...]
    nuisance_models: NuisanceModels
    learners: dict[str, Learner]
    columns: tuple[str, ...]  # the learners to return, perhaps with "stack"
    weights: dict[str, float]  # in the stack, if there is one

    def predict(self, features: pd.DataFrame) -> pd.DataFrame:
        return self.effects(encode(features, self.encoding), features.index)

    def effects(
        self, matrix: np.ndarray, index: pd.Index | None = None, folds: np.ndarray | None = None
    ) -> pd.DataFrame:
        """From the final models or, given each row's fold, from those that have not seen it."""

        def answer(some: np.ndarray, fold: int | None) -> np.ndarray:
            return self._effects(self.nuisance_models.at(matrix.take(some, axis=0), fold))

        effects = in_chunks(answer, len(matrix), folds).reshape(len(matrix), len(self.columns))
        return pd.DataFrame(effects, index, list(self.columns), copy=False)

    def untreated_outcome(self, features: pd.DataFrame) -> np.ndarray:
        models, pooled = self.nuisance_models, self.learners.get("S")
        rows = models.inputs.rows(encode(features, self.encoding))
        if not models.outcomes and isinstance(pooled, SLearner):
            return pooled.outcome_if(0, rows)
        return predict(models.outcomes[0], rows)

    def _effects(self, at: NuisanceValues) -> np.ndarray:
        low, high = self.nuisance_models.bounds or (0, np.inf)
        effects = {
            name: learner.predict(at).clip(low - high, high - low)
            for name, learner in self.learners.items()
        }
        if self.weights:
            shares = [share * effects[name] for name, share in self.weights.items() if share]
            effects["stack"] = np.sum(shares, axis=0)
        return np.column_stack([effects[name] for name in self.columns])


@dataclass(frozen=True, eq=False)
class Training:
    """What only the process that fitted the learners has."""

    nuisances: Nuisances
    recipe: Recipe
    fitted_rows: FittedRows


@dataclass(eq=False, repr=False)
class Learners:
    """Fitted learners, from `fit_learners` or from `load`."""

    model: EffectModel
    training: Training | None = None

    def __repr__(self) -> str:
        source = f"{len(self.nuisances.experiment):,} rows" if self.training else "loaded"
        return f"Learners({', '.join(self.columns)}; {source})"

    @property
    def columns(self) -> list[str]:
        return list(self.model.columns)

    def predict(self, features: pd.DataFrame) -> pd.DataFrame:
        """Effects for any table with the fitted features: its index, and a column a learner."""
        features = as_pandas(features)
        matrix = encode(features, self.model.encoding)
        effects = self.model.effects(matrix, features.index)
        if self.training:
            self.training.fitted_rows.mark(effects, matrix)
        return effects

    @property
    def out_of_fold(self) -> pd.DataFrame:
        """Effects for the fitted rows, each from models that were fitted to the other folds.

        Tuning and blending saw every fold, so leave a final verdict to rows held out altogether.
        With your own model and no stack, the first use fits the folds that nothing needed before.
        """
        experiment, folds = self.nuisances.experiment, self.nuisances.folds
        effects = self._cross_fitted.effects(experiment.matrix, experiment.features.index, folds)
        self._training.fitted_rows.note_out_of_fold(effects, folds)
        return effects

    @property
    def weights(self) -> pd.Series:
        """Each learner's share in the stack. They are non-negative and sum to 1."""
        if not self.model.weights:
            raise ValueError("There are no weights, because 'stack' was not among the learners.")
        return pd.Series(self.model.weights, name="weight")

    @property
    def expected_outcomes(self) -> pd.DataFrame:
        """mu_0(x) and mu_1(x) for the fitted rows, out of fold: a column for each arm."""
        nuisances, recipe = self.nuisances, self._training.recipe
        needed = recipe.cross_fitted().outcome_model
        if not nuisances.outcome_models or needed is not recipe.outcome_model:
            nuisances = nuisances.with_outcome_models(needed)
        index, arms = nuisances.experiment.features.index, list(nuisances.experiment.arms)
        return pd.DataFrame(nuisances.outcomes, index, arms, copy=True)

    @property
    def row_weights(self) -> pd.Series:
        """How many rows each one stood for in fitting: 1, unless a rare outcome was sampled."""
        index = self.nuisances.experiment.features.index
        return pd.Series(self.nuisances.regressions.weight, index, name="weight", copy=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the default models to a .zip file, for `load`."""
        archive.write(self.model, path)

    @property
    def nuisances(self) -> Nuisances:
        return self._training.nuisances

    @property
    def _training(self) -> Training:
        if self.training is None:
            raise ValueError("A saved model has no training rows. Use predict on a table of yours.")
        return self.training

    @cached_property
    def _cross_fitted(self) -> EffectModel:
        recipe = self._training.recipe.cross_fitted()
        if recipe == self._training.recipe:
            return self.model
        nuisances = fit_nuisances(self.nuisances.cross_fitting, recipe, self.columns)
        return fit_effects(nuisances, recipe, self.columns)


def fit_learners(
    experiment: Experiment,
    *,
    model: Any = None,
    effect_model: Any = None,
    propensity_model: Any = None,
    folds: int | np.ndarray | None = None,
    learners: Sequence[str] = (*NAMES, "stack"),
    seed: int = 0,
) -> Learners:
    """Fit meta-learners to a two-arm experiment, over nuisances that are cross-fitted once.

    - `model`: a scikit-learn-style model of the outcome; by default one is tuned. It sees a table
      of named columns: as you gave them if it has a `ColumnTransformer`, and otherwise with gaps
      filled and a 0/1 column for each level, as in `region_north`. Its class weights are turned
      off, plain XGBoost gets the logistic loss on a 0/1 outcome, and a model whose held-out
      predictions miss the mean is refused, or rescaled if it has a Poisson-like loss.
    - `effect_model`: one for the last stage of X, DR and R, which predicts effects. By default it
      is `model` without its monotone constraints, or a tuned one if that cannot go below zero.
    - `propensity_model`: one for the chance of treatment, if that is not known; by default tuned.
    - `folds`: a number of folds, or a fold label for each row.
    - `learners`: which to return. The stack blends all the others, so it fits them too.
    """
    names = [learners] if isinstance(learners, str) else list(learners)
    if not names or set(names) - {*NAMES, "stack"}:
        raise ValueError(f"learners= takes some of {[*NAMES, 'stack']}, not {names}.")
    experiment.require_two_arms()
    recipe = Recipe.choose(experiment, names, model, effect_model, propensity_model, seed)
    nuisances = fit_nuisances(CrossFitting.of(experiment, folds, seed), recipe, names)
    if warning := warning_on_overlap(nuisances.cross_fitting, nuisances.propensity):
        warnings.warn(warning, stacklevel=2)
    training = Training(nuisances, recipe, FittedRows.of(experiment))
    return Learners(fit_effects(nuisances, recipe, names), training)


def fit_nuisances(cross_fitting: CrossFitting, recipe: Recipe, names: list[str]) -> Nuisances:
    propensity = Propensity.fit(cross_fitting, recipe.propensity_model)
    bounds = recipe.find_bounds(cross_fitting.experiment.outcome)
    weight = events_and_their_like(cross_fitting, bounds) if recipe.is_refined else 1.0
    nuisances = Nuisances(cross_fitting, propensity, cross_fitting.regressions(weight), bounds)
    return nuisances if names == ["S"] else nuisances.with_outcome_models(recipe.outcome_model)


def fit_effects(nuisances: Nuisances, recipe: Recipe, names: list[str]) -> EffectModel:
    experiment = nuisances.experiment
    needed = NAMES if "stack" in names else tuple(names)
    last_stage: LastStage = Plain(recipe.effect_model)
    if "X" in needed or "R" in needed:
        last_stage = choose_last_stage(nuisances, recipe)
    fit = {
        "constant": lambda: ConstantLearner.fit(nuisances),
        "S": lambda: SLearner.fit(nuisances, recipe.pooled_model),
        "T": lambda: TLearner(),
        "X": lambda: XLearner.fit(nuisances, last_stage),
        "DR": lambda: DRLearner.fit(nuisances, recipe.effect_model),
        "R": lambda: RLearner.fit(nuisances, last_stage),
    }
    progress = tqdm(needed, "Fitting", delay=2, leave=False, disable=len(experiment) <= SMALL)
    learners: dict[str, Any] = {name: fit[name]() for name in progress}
    model = EffectModel(
        experiment.encoding, experiment.arms, nuisances.models, learners, needed, {}
    )
    if "stack" not in names:
        return model

    weights = _weigh(model, nuisances)
    used = {name: learners[name] for name in NAMES if name in names or weights[name] > 0}
    return replace(model, learners=used, columns=tuple(names), weights=weights)


def _weigh(model: EffectModel, nuisances: Nuisances) -> dict[str, float]:
    """Each learner's share in the stack, from its effects out of fold."""
    experiment, fitted = nuisances.experiment, nuisances.regressions.sample(LARGE)
    y_residual, t_residual = nuisances.partialled_out(fitted.kept)
    loss = RLoss(
        target=y_residual / t_residual,
        weight=t_residual**2 * fitted.weight[fitted.kept],
        unit=None if experiment.unit is None else experiment.unit[fitted.kept],
        folds=fitted.folds,
    )
    outcomes = nuisances.outcomes[fitted.kept]
    variance = model.nuisance_models.bernoulli_variance(outcomes) if nuisances.bounds else None
    effects = model.effects(fitted.rows.matrix, folds=fitted.folds)
    usual_outcome = outcomes @ experiment.shares
    return stack_weights(effects, loss, fitted.rows.inputs, usual_outcome, variance).to_dict()
