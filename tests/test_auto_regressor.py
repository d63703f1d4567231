import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpers import AutoRegressor, simulate

EXEMPT = {
    "check_sample_weight_equivalence_on_dense_data": "repeated rows can fall in different folds"
}


@parametrize_with_checks([AutoRegressor()], expected_failed_checks=lambda _: EXEMPT)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_weights_decide_whose_target_is_fitted():
    rng = np.random.default_rng(0)
    x, is_heavy = rng.normal(size=(600, 2)), np.arange(600) % 2 == 0
    y = np.where(is_heavy, x[:, 0], -x[:, 0])
    model = AutoRegressor().fit(x, y, sample_weight=np.where(is_heavy, 9, 1))
    assert np.polyfit(x[:, 0], model.predict(x), 1)[0] == pytest.approx(0.8, abs=0.1)


def test_two_values_give_probabilities_and_a_far_origin_is_no_obstacle():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_000, 1))
    chance = 1 / (1 + np.exp(-3 * x[:, 0]))
    predicted = AutoRegressor().fit(x + 1.7e9, rng.random(1_000) < chance).predict(x + 1.7e9)
    assert predicted.min() > 0 and predicted.max() < 1 and np.abs(predicted - chance).mean() < 0.04


def test_it_works_inside_econmls_learners():
    from econml.dml import NonParamDML
    from econml.dr import DRLearner
    from econml.metalearners import XLearner

    shop, auto, prior = simulate.coupon(2_000), AutoRegressor(), DummyClassifier()
    last = {"model_final": auto, "random_state": 0}
    for learner in (
        XLearner(models=auto, propensity_model=prior),
        DRLearner(model_regression=auto, model_propensity=prior, **last),
        NonParamDML(model_y=auto, model_t=prior, discrete_treatment=True, **last),
    ):
        effects = learner.fit(shop.outcome, shop.treated, X=shop.features).effect(shop.features)
        assert shop.error(effects) < 0.65 * shop.truth.effect.std()
