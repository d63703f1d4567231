"""A treatment that comes in doses: a simulated experiment, S-learners for it, and double ML.

The experiment, and the light and heavy settings, are Aaron Pickering's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from helpers.estimate import Estimate
from helpers.experiment.encoding import encode, learn_encoding
from helpers.experiment.features import MAX_LEVELS
from helpers.experiment.values import in_order

STEP, TOP = 0.5, 10.0
SETTINGS: dict[str, dict[str, float]] = {
    "light": {
        "max_depth": 8,
        "n_estimators": 400,
        "learning_rate": 0.05,
        "min_child_weight": 1,
        "gamma": 0,
        "reg_lambda": 0.01,
        "subsample": 0.9,
    },
    "medium": {
        "max_depth": 3,
        "n_estimators": 60,
        "learning_rate": 0.1,
        "min_child_weight": 30,
        "gamma": 0,
        "reg_lambda": 1,
        "subsample": 1,
    },
    "heavy": {
        "max_depth": 3,
        "n_estimators": 10,
        "learning_rate": 0.25,
        "min_child_weight": 50,
        "gamma": 20,
        "reg_lambda": 1,
        "subsample": 1,
    },
}


def response(dose: Any) -> Any:
    """The true dose-response: what a coupon of this size adds to spend."""
    return dose + 0.5 * np.log1p(dose) + 0.3 * (1 - np.cos(dose))


def draw(
    n: int = 1_000, *, w_noise: float | None = None, w_effect: float = 0.6, seed: int = 0
) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The inputs (dose `t`, feature `z`), the outcome `y`, and each row's true effect of a step.

    With `w_noise`, there is also a feature `w`: 0.85 t plus noise of that standard deviation.
    Each unit of it adds `w_effect` to the outcome. The true effect holds `w` fixed.
    """
    rng = np.random.default_rng(seed)
    inputs = pd.DataFrame({"t": rng.uniform(0, TOP, n), "z": rng.normal(size=n)})
    outcome = response(inputs.t) + (5.4 - 1.5 * inputs.z**2) + rng.normal(0, 2, n)
    if w_noise is not None:
        inputs["w"] = 0.85 * inputs.t + rng.normal(0, w_noise, n)
        outcome += w_effect * inputs.w
    truth = unit_effects(lambda rows: response(rows.t), inputs)
    return inputs, outcome.rename("y"), truth


def s_learner(setting: str, *, monotone: bool = False, **changes: Any) -> Any:
    """An unfitted XGBoost model from `SETTINGS`. If `monotone`, it can only rise with `t`."""
    from xgboost import XGBRegressor

    constraint = {"monotone_constraints": {"t": 1}} if monotone else {}
    return XGBRegressor(**{"n_jobs": 1, **SETTINGS[setting], **constraint, **changes})


def unit_effects(
    predict: Callable[[pd.DataFrame], Any],
    inputs: pd.DataFrame,
    dose: str = "t",
    step: float = STEP,
    top: float = TOP,
) -> pd.Series:
    """The change in each row's prediction when its dose rises by `step`, but not past `top`."""
    raised = inputs.assign(**{dose: np.minimum(inputs[dose] + step, top)})
    change = np.asarray(predict(raised), dtype=float) - np.asarray(predict(inputs), dtype=float)
    return pd.Series(change, index=inputs.index, name="effect")


class DoseResponse(NamedTuple):
    """What `double_ml` finds."""

    predict: Callable[[pd.DataFrame], np.ndarray]  # the curve at each row's dose, up to a constant
    average: Estimate  # the mean effect of a step, over the fitted rows
    unexplained: float  # the share of the spline's variance that the features do not predict


def double_ml(
    inputs: pd.DataFrame,
    outcome: Any,
    dose: str = "t",
    step: float = STEP,
    top: float = TOP,
    *,
    knots: int = 4,
    degree: int = 3,
    seed: int = 0,
) -> DoseResponse:
    """One dose-response for all rows, by LinearDML on a spline, adjusted for the other inputs."""
    from econml.dml import LinearDML
    from sklearn.preprocessing import SplineTransformer

    levels = np.unique(inputs[dose])
    # A few levels cannot pin a spline down, so they are joined by straight lines.
    if len(levels) <= knots + degree - 1:
        knots, degree = len(levels), 1
    places = np.quantile(levels, np.linspace(0, 1, knots))[:, None]
    spline = SplineTransformer(degree=degree, knots=places, include_bias=False).fit(places)
    doses, features = inputs[[dose]].to_numpy(float), inputs.drop(columns=dose)
    now, raised = spline.transform(doses), spline.transform(np.minimum(doses + step, top))
    matrix = encode(features, learn_encoding(features, flagged=MAX_LEVELS)).astype(float)
    model = LinearDML(model_y=_Nuisance(), model_t=_Nuisance(), cv=5, random_state=seed)
    outcome = np.asarray(in_order(outcome, inputs.index, "outcomes"), dtype=float)
    model.fit(outcome, now, W=matrix, cache_values=True)
    # The effect is linear in the spline's columns, so their means give its mean and exact error.
    mean = model.effect_inference(T0=now.mean(axis=0)[None], T1=raised.mean(axis=0)[None])
    weights = np.ravel(model.const_marginal_effect())
    return DoseResponse(
        lambda rows: spline.transform(rows[[dose]].to_numpy(float)) @ weights,
        Estimate(mean.point_estimate.item(), mean.stderr.item()),
        float(model.residuals_[1].var(axis=0).sum() / now.var(axis=0).sum()),
    )


class _Nuisance:
    """A smooth curve for each feature, then as many trees on what is left as held-out rows want."""

    def fit(self, matrix: np.ndarray, target: np.ndarray) -> "_Nuisance":
        from sklearn.compose import make_column_transformer
        from sklearn.linear_model import RidgeCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import SplineTransformer, StandardScaler
        from xgboost import XGBRegressor

        curved = [len(np.unique(column)) > 10 for column in matrix.T]
        curves = make_column_transformer((SplineTransformer(), curved), remainder=StandardScaler())
        self.smooth = make_pipeline(curves, RidgeCV(np.logspace(-3, 4, 8))).fit(matrix, target)
        left = target - self.smooth.predict(matrix).reshape(target.shape)
        held = np.arange(len(matrix)) % 5 == 0
        self.trees = XGBRegressor(
            max_depth=3, learning_rate=0.15, min_child_weight=10, early_stopping_rounds=5, n_jobs=1
        ).fit(matrix[~held], left[~held], eval_set=[(matrix[held], left[held])], verbose=False)
        return self

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        trees = self.trees.predict(matrix)
        return trees + self.smooth.predict(matrix).reshape(trees.shape)
