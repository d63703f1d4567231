"""Cross-fitting the reader's own model, and checking that it estimates a mean."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from helpers.arrays import sample_positions
from helpers.models import estimators
from helpers.models.groups import Grouping
from helpers.models.task import (
    Bounds,
    Constant,
    Regression,
    Rows,
    Task,
    as_share,
    from_share,
    out_of_fold,
)

CHECKED_ROWS = 20_000
TRIAL_ROWS = 1_000  # enough to see whether a model can predict below zero
# A mean residual counts as bias beyond this many standard errors, and this share of the target's
# mean absolute deviation. Nearest neighbours and forests, which do estimate means, stay within it.
BIAS_ERRORS, BIAS_SHARE = 3, 0.05
# Overfitting also moves the held-out mean, but leaves less than this share of it in training.
TRAINING_SHARE = 0.2
# A mean's training targets rise with its predictions at a slope of 1, or more if it is regularized.
LEAST_SLOPE = 0.5
TAIL = 0.05  # left out of that slope: on a rare outcome, boosting overshoots for a few rows
ROUNDING = 1e-5  # of float32 predictions, relative to their size
# These losses aim at the mean. Through their log link, overfitting lowers it, which can be undone.
LOG_LINK_LOSSES = ("count:poisson", "reg:tweedie", "reg:gamma", "poisson", "tweedie", "gamma")


class Columns(Protocol):
    """Gives a matrix's columns their names."""

    @property
    def names(self) -> list[str]:
        """The features in the reader's order, and last the column that only some matrices have."""

    def encoded(self, matrix: np.ndarray) -> pd.DataFrame: ...

    def as_given(self, matrix: np.ndarray) -> pd.DataFrame: ...

    def encoded_name(self, name: str) -> str: ...


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """The reader's estimator, fitted to all rows and, where needed, without each fold."""

    model: "OwnModel"
    by_fold: dict[int | None, Any]
    bounds: Bounds
    scale: float = 1.0

    not_storable = (
        "`save` stores only the default models, since yours could not be loaded without running "
        'code. Use joblib.dump(fitted, "model.joblib") and joblib.load, with the same library '
        "versions on both sides. That file also holds the training rows."
    )

    def predict(self, rows: Rows) -> np.ndarray:
        if rows.fold not in self.by_fold:
            raise ValueError("Only the constant, DR, R and the stack fit your model to each fold.")
        estimator, x = self.by_fold[rows.fold], self.model.frame(rows.matrix)
        if hasattr(estimator, "predict_proba"):
            predictions = estimator.predict_proba(x)[:, 1]
        else:
            predictions = np.ravel(estimator.predict(x))
        return from_share(self.scale * predictions.astype(float), self.bounds)


@dataclass(frozen=True, eq=False)
class OwnModel:
    """A scikit-learn-style estimator, which sees a table with named columns."""

    estimator: Any  # from `estimators.seeded_copy`
    option: str  # the argument that it was passed as, for messages
    columns: Columns
    with_folds: bool  # whether anything will ask for out-of-fold predictions
    seed: int
    as_given: bool  # whether it encodes the features by itself

    @classmethod
    def of(
        cls, estimator: Any, option: str, columns: Columns, *, with_folds: bool, seed: int
    ) -> "OwnModel":
        copy = estimators.seeded_copy(estimator, option, seed)
        return cls(copy, option, columns, with_folds, seed, estimators.selects_columns(copy))

    def frame(self, matrix: np.ndarray) -> pd.DataFrame:
        return self.columns.as_given(matrix) if self.as_given else self.columns.encoded(matrix)

    def takes_offsets(self, grouping: Grouping) -> bool:
        """It is used as given, unless its columns leave some groups out."""
        return grouping.hidden

    def cross_fit(self, task: Task) -> Regression:
        if estimators.is_classifier(self.estimator) and task.bounds is None:
            name = type(self.estimator).__name__
            raise ValueError(f"{self.option}={name}() is a classifier, but the target is not 0/1.")
        if not task.rows.matrix.size:
            return Constant(float(np.average(task.target_without(None), weights=task.weight)))

        if not self.with_folds:
            task = replace(task, target=task.target_without(None))  # it has no folds either
        fitted = CrossFitted(self, self._fit(task, [None]), task.bounds)
        losses = estimators.settings(self.estimator, "objective", "loss").values()
        has_log_link = any(loss in LOG_LINK_LOSSES for loss in losses)
        training_bias = self._training_bias(fitted, task)
        if self.with_folds or training_bias:
            by_fold = self._fit(task, list(range(task.fold_count)))
            fitted = replace(fitted, by_fold=fitted.by_fold | by_fold)
        if not training_bias:
            return fitted

        predicted, actual, tolerance = _held_out_means(fitted, task.sample(CHECKED_ROWS))
        bias = predicted - actual
        if abs(bias) > tolerance and has_log_link:
            return replace(fitted, scale=actual / predicted)
        if abs(bias) > tolerance and training_bias / bias > TRAINING_SHARE:
            raise self._not_a_mean(
                f"on held-out rows it predicts {predicted:.3g} on average, where its target "
                f"averages {actual:.3g}"
            )
        return fitted

    def cross_fitted(self) -> "OwnModel":
        return self if self.with_folds else replace(self, with_folds=True)

    def for_effects(self, matrix: np.ndarray) -> "OwnModel | None":
        """The same model for a target of either sign, unless it cannot fit one."""
        model = replace(self, estimator=estimators.for_effects(self.estimator))
        if estimators.is_classifier(model.estimator):
            return None
        if hasattr(model.estimator, "get_xgb_params") or not matrix.size:
            return model
        matrix = matrix[sample_positions(len(matrix), TRIAL_ROWS)]
        count = len(matrix)
        below_zero = np.random.default_rng(self.seed).normal(-10, 1, count)
        trial = Task(Rows(matrix, matrix), below_zero, np.zeros(count, int), np.ones(count))
        try:
            with np.errstate(all="ignore"):
                fitted = CrossFitted(model, model._fit(trial, [None]), None)
                return model if fitted.predict(trial.rows).mean() < 0 else None
        except ValueError:
            return None

    def _fit(self, task: Task, folds: list[int | None]) -> dict[int | None, Any]:
        from sklearn.base import clone

        x, fitted = self.frame(task.rows.matrix), {}
        template = self._adapted(list(x), task.bounds)
        for fold in folds:
            train = task.folds != fold
            y = as_share(task.target_without(fold), task.bounds)
            fitted[fold] = clone(template, safe=False)
            try:
                estimators.fit_estimator(
                    fitted[fold], x[train], y[train], task.weight[train], self.seed
                )
            except Exception as error:
                raise ValueError(
                    f"{self.option}={type(self.estimator).__name__}() could not be fitted to the "
                    f"columns {list(x)[:20]}. It said: {error}"
                ) from error
        return fitted

    def _adapted(self, names: list[str], bounds: Bounds) -> Any:
        """A copy that suits this regression's target and columns."""
        from sklearn.base import clone

        estimator = estimators.for_probabilities(self.estimator) if bounds else self.estimator
        estimator = clone(estimator, safe=False)
        extra = self.columns.names[-1]
        if self.as_given:
            estimators.route_column(estimator, extra, is_present=extra in names)
            return estimator

        for path, signs in estimators.constraints_by_name(estimator, self.columns.names).items():
            by_column = {self.columns.encoded_name(name): sign for name, sign in signs.items()}
            known = {*names, self.columns.encoded_name(extra)}
            if unknown := [name for name, sign in by_column.items() if sign and name not in known]:
                raise ValueError(f"{path} names {unknown}, but the model's columns are {names}.")
            estimator.set_params(**{path: tuple(by_column.get(name, 0) for name in names)})
        return estimator

    def _training_bias(self, fitted: CrossFitted, task: Task) -> float:
        """The mean residual of the training rows, or 0 if it is too small to look into."""
        task = replace(task, target=task.target_without(None)).sample(CHECKED_ROWS)
        predictions = fitted.predict(task.rows)
        if not np.isfinite(predictions).all():
            raise ValueError(f"{self.option}= predicts values that are not finite numbers.")
        if _are_exaggerated(predictions, task):
            raise self._not_a_mean("its predictions differ far more than the rows' targets do")
        bias = np.average(predictions - task.held_out_target, weights=task.weight)
        return float(bias) if abs(bias) > TRAINING_SHARE * _tolerance(task, predictions) else 0.0

    def _not_a_mean(self, evidence: str) -> ValueError:
        return ValueError(
            f"{self.option}={type(self.estimator).__name__}() does not estimate the mean: "
            f"{evidence}. Class weights, a median loss, a transformed target or a fit that has not "
            "converged can do that, and it distorts every effect. Try a regressor with squared "
            "error."
        )


def _are_exaggerated(predictions: np.ndarray, task: Task) -> bool:
    """Whether the training targets rise by far less than their predictions, as labels' do."""
    weight = task.weight / task.weight.sum()
    predictions = predictions.clip(*np.quantile(predictions, [TAIL, 1 - TAIL]))
    centred = predictions - weight @ predictions
    variance = weight @ centred**2
    if variance <= (ROUNDING * np.abs(predictions).max()) ** 2:
        return False
    terms = weight * centred * (task.held_out_target - weight @ task.held_out_target) / variance
    slope, standard_error = terms.sum(), np.linalg.norm(terms)
    return bool(slope < LEAST_SLOPE and slope + BIAS_ERRORS * standard_error < 1)


def _held_out_means(fitted: CrossFitted, task: Task) -> tuple[float, float, float]:
    """The mean prediction out of fold, the mean target, and how far apart they may be."""
    predictions = out_of_fold(fitted, task.rows, task.folds)
    predicted = float(np.average(predictions, weights=task.weight))
    actual = float(np.average(task.held_out_target, weights=task.weight))
    return predicted, actual, _tolerance(task, predictions)


def _tolerance(task: Task, predictions: np.ndarray) -> float:
    """The largest mean residual that is put down to chance, or is too small to matter."""
    target, weight = task.held_out_target, task.weight / task.weight.sum()
    residuals = predictions - target
    standard_error = np.linalg.norm(weight * (residuals - weight @ residuals))
    deviation = weight @ np.abs(target - weight @ target)
    return float(max(BIAS_ERRORS * standard_error, BIAS_SHARE * deviation))
