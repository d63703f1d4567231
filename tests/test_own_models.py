"""The reader's own model: used as given, or refused if it does not estimate a mean."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from build import SMALL_TREES, experiment_from
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
    RidgeClassifier,
)
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier, XGBRFRegressor

from helpers import analyse_campaign, fit_learners, simulate
from helpers.policy import untreated_outcome

QUICK = {"n_estimators": 30, "max_depth": 2, "n_jobs": 1}
LIGHT = QUICK | {"verbose": -1}


def trial(kind, rows=3_000):
    """The table, and each row's effect. `spend` comes before `age`, against the alphabet."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"spend": rng.normal(size=rows), "age": rng.normal(size=rows)})
    table = table.assign(region=rng.choice(["north", "south, <east>"], rows))
    table["arm"] = rng.integers(0, 2, rows)
    north = table.region == "north"
    base = 0.1 + 0.05 * np.tanh(table.spend) if kind == "0/1" else np.exp(table.spend / 3)
    effect = 0.06 + 0 * base if kind == "0/1" else 1.0 * north
    mean = base + table.arm * effect
    outcome = {
        "0/1": 1 * (rng.random(rows) < mean),
        "counts": rng.poisson(mean),
        "skewed": mean * rng.lognormal(-0.5, 1, rows),
    }
    return table.assign(y=outcome[kind]), effect


def effects(table, model, **options):
    return fit_learners(experiment_from(table), model=model, folds=2, **options).predict(table)


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("0/1", RidgeClassifier()),
        ("0/1", make_pipeline(StandardScaler(), SVC())),
        ("0/1", GridSearchCV(XGBClassifier(**QUICK), {"scale_pos_weight": [3, 6]}, cv=2)),
        ("0/1", GridSearchCV(LogisticRegression(), {"class_weight": ["balanced"]}, cv=2)),
        ("0/1", XGBRegressor(objective="binary:hinge", **QUICK)),
        ("skewed", XGBRegressor(objective="reg:absoluteerror", **QUICK)),
        ("skewed", TransformedTargetRegressor(Ridge(), func=np.log, inverse_func=np.exp)),
    ],
)
@pytest.mark.parametrize("learner", ["S", "T"])
def test_a_model_that_does_not_estimate_the_mean_is_refused(kind, model, learner):
    with pytest.raises(ValueError, match="predicts labels|does not estimate the mean"):
        fit_learners(experiment_from(trial(kind)[0]), model=model, learners=[learner])


def test_so_is_one_whose_errors_cancel_between_the_arms():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": 1.0, "arm": np.arange(4_000) % 2})
    table["y"] = rng.random(4_000) < 0.45 + 0.1 * table.arm
    median = DecisionTreeRegressor(criterion="absolute_error")
    with pytest.raises(ValueError, match="does not estimate the mean"):
        effects(table, median, learners=["S"])


def test_so_is_such_a_model_in_the_last_stage():
    median = XGBRegressor(objective="reg:quantileerror", quantile_alpha=0.8, **QUICK)
    with pytest.raises(ValueError, match="effect_model=XGBRegressor.. does not estimate the mean"):
        effects(trial("counts")[0], Ridge(), effect_model=median, learners=["DR"])


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("0/1", XGBRegressor(objective="reg:logistic", **QUICK)),
        ("0/1", XGBRFClassifier(**QUICK)),
        ("0/1", LGBMClassifier(early_stopping_round=3, **LIGHT)),
        ("counts", XGBRFRegressor(**QUICK)),
        ("counts", XGBRegressor(objective="count:poisson", **QUICK)),
        ("skewed", XGBRegressor(objective="reg:tweedie", **QUICK)),
        ("counts", LGBMRegressor(objective="poisson", **LIGHT)),
        ("counts", HistGradientBoostingRegressor(loss="poisson", max_iter=30, max_depth=2)),
        ("counts", PoissonRegressor(alpha=0)),
        ("counts", XGBRegressor(early_stopping_rounds=3, **QUICK)),
        ("counts", make_pipeline(StandardScaler(), XGBRegressor(early_stopping_rounds=3, **QUICK))),
    ],
)
def test_models_with_other_losses_or_early_stopping_find_the_effect(kind, model):
    table, truth = trial(kind)
    found = effects(table, model, learners=["T", "X", "DR", "R"])
    assert np.allclose(found.mean(), truth.mean(), rtol=0.4)
    if kind != "0/1":
        assert (found.corrwith(truth) > 0.6).all()


def test_an_overfitted_log_link_is_brought_back_to_the_mean():
    table, _ = trial("skewed")
    table["y"] *= np.random.default_rng(1).random(len(table)) < 0.2
    model = XGBRegressor(objective="reg:tweedie", n_jobs=1)
    learners = fit_learners(experiment_from(table), model=model, learners=["T"])
    fresh = table.assign(age=table.age[::-1].to_numpy())
    untreated = untreated_outcome({1: learners}, fresh[table.arm == 1])
    assert untreated.mean() == pytest.approx(table.y[table.arm == 0].mean(), rel=0.25)


def test_a_forest_is_used_as_given():
    table, _ = trial("counts")
    forest, x = XGBRFRegressor(random_state=0, **QUICK), table[["spend"]].astype("float32")
    control, treated = (
        forest.fit(x[table.arm == arm], table.y[table.arm == arm]).predict(x) for arm in (0, 1)
    )
    found = effects(table[["spend", "arm", "y"]], forest, learners=["T"])
    assert np.allclose(found["T"], treated - control, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(monotone_constraints={"spend": -1, "arm": 1}, **QUICK),
        XGBRegressor(monotone_constraints="(-1,0,0)", **QUICK),
        LGBMRegressor(monotone_constraints=[-1, 0, 0], **LIGHT),
        HistGradientBoostingRegressor(monotonic_cst={"spend": -1}, max_iter=20, max_depth=2),
    ],
)
def test_a_constraint_reaches_the_column_that_it_names(model):
    table, _ = trial("counts")
    learners = fit_learners(experiment_from(table), model=model, folds=2, learners=["S", "T", "R"])
    rising = table[:50].assign(spend=np.linspace(-2, 2, 50), age=0.0, region="north")
    assert (np.diff(untreated_outcome({1: learners}, rising)) <= 1e-6).all()


@pytest.mark.parametrize("numbers", [["spend", "age"], ["spend", "arm"]])
def test_a_pipeline_that_names_columns_gets_them_as_they_were_given(numbers):
    table, truth = trial("counts")
    columns = make_column_transformer((OneHotEncoder(), ["region"]), (StandardScaler(), numbers))
    found = effects(table, make_pipeline(columns, XGBRegressor(**QUICK)))
    assert np.allclose(found.mean(), truth.mean(), atol=0.15)
    assert (found.drop(columns="constant").corrwith(truth) > 0.6).all()


def test_such_a_pipeline_sees_the_tables_own_dtypes(shop):
    table = shop.assign(
        visits=shop.index % 5,
        member=shop.index % 2 == 0,
        tier=pd.Categorical(np.where(shop.index % 3, "gold ", "plain")),
        seen=(shop.joined + pd.Timedelta("2h1s")).dt.tz_localize("Asia/Tokyo"),
    )
    experiment = experiment_from(table)
    given = experiment.named_columns().as_given(experiment.matrix)
    exact = ["visits", "member", "tier"]
    assert given[exact].equals(table[exact]) and (given.seen == table.seen).all()
    assert np.allclose(given.age, table.age, equal_nan=True)


@pytest.mark.parametrize(
    "last_stage",
    [
        KNeighborsRegressor(80),
        GridSearchCV(DecisionTreeRegressor(), {"min_samples_leaf": [1, 80]}, cv=3),
        StackingRegressor([("line", Ridge())], cv=2),
    ],
)
@pytest.mark.parametrize("learner", ["X", "R"])
def test_any_regressor_serves_as_the_last_stage(last_stage, learner):
    table, truth = trial("counts", 1_500)
    options = {"effect_model": last_stage, "propensity_model": LogisticRegression()}
    found = effects(table, Ridge(), learners=[learner], **options)
    assert (found[learner] - truth).std() < 0.5


class Counted(LinearRegression):
    fits = []

    def fit(self, X, y, sample_weight=None):
        self.fits.append(list(X))
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize(("learner", "count"), [("S", 1), ("T", 2), ("constant", 8)])
def test_only_the_needed_folds_are_fitted_and_predict_fits_nothing(learner, count):
    table, _ = trial("counts", 500)
    Counted.fits.clear()
    learners = fit_learners(experiment_from(table), model=Counted(), folds=3, learners=[learner])
    assert len(Counted.fits) == count and {"age", "region_north", "spend"} < set(Counted.fits[0])
    learners.predict(table)
    assert len(Counted.fits) == count


def test_a_models_error_comes_from_fit_learners_and_names_the_argument():
    with pytest.raises(ValueError, match="model=Ridge.. could not be fitted.*alpha"):
        fit_learners(experiment_from(trial("counts", 500)[0]), model=Ridge(-1), learners=["T"])


def test_the_propensity_model_is_used():
    experiment = simulate.coupon(2_000, confounding=1, spread=0).experiment()
    blind = {"model": DummyRegressor(), "learners": ["constant"], "folds": 2}
    right, wrong = (
        fit_learners(experiment, propensity_model=model, **blind).out_of_fold.constant.mean()
        for model in (make_pipeline(StandardScaler(), LogisticRegression()), DummyClassifier())
    )
    assert abs(right - 4) < 3 and wrong > 15


def test_a_campaign_takes_the_readers_model(noise):
    options = {"treatment": "arm", "outcome": "y", "features": ["a", "b"]}
    Counted.fits.clear()
    assert len(analyse_campaign(noise, model=Counted(), **options).targets()) == 500
    assert Counted.fits
    with pytest.raises(ValueError, match="predicts labels"):
        analyse_campaign(noise, model=SVC(), **options)


def test_no_features_need_no_model(tiny):
    found = fit_learners(experiment_from(tiny, features=[]), model=SMALL_TREES).predict(tiny)
    assert np.allclose(found, 0.2, atol=0.02)


@pytest.mark.parametrize("threads", ["4,2", "0", "64"])
def test_any_thread_setting_gives_a_usable_count(threads):
    script = (
        "from helpers.arrays import cpu_count, workers\n"
        "with workers() as pool: assert 1 <= pool._max_workers <= cpu_count()"
    )
    environment = os.environ | {"OMP_NUM_THREADS": threads}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0
