import tracemalloc

import numpy as np
import pandas as pd
import pytest
from build import SMALL_TREES, experiment_from
from scipy import stats

from helpers import average_effect, evaluate, fit_learners, gain_curve, group_effects
from helpers.estimate import Z
from helpers.nuisance import doubly_robust_scores


def widening(influences):
    """Student's t over the normal's 1.96, with a degree of freedom for each row that matters."""
    rows_that_matter = 3 * len(influences) / stats.kurtosis(influences, fisher=False)
    return stats.t.ppf(0.975, rows_that_matter) / Z


@pytest.fixture
def segments(tiny):
    """Two equal segments with effects of +0.2 and -0.2."""
    return pd.concat([tiny, tiny.assign(arm=1 - tiny.arm, x=-1.0)], ignore_index=True)


def test_figures_are_in_outcome_units_and_finite(segments):
    experiment, truth = experiment_from(segments), 0.2 * segments.x
    row = evaluate(experiment, truth).iloc[0]
    expected = {"qini": 0.05, "autoc": 0.2 * np.log(2), "slope": 1, "dr_loss": -0.04}
    assert row[list(expected)].to_dict() == pytest.approx(expected, rel=0.05)
    assert gain_curve(experiment, truth, steps=4).gain.tolist() == pytest.approx(
        [0, 0.05, 0.1, 0.05, 0], abs=0.002
    )
    groups = group_effects(experiment, truth, groups=2)
    assert np.allclose(groups[["predicted", "effect"]].T, [0.2, -0.2], atol=0.005)
    assert evaluate(experiment, -truth).qini_high.iloc[0] < 0


@pytest.mark.parametrize("seed", range(3))
def test_a_constant_has_qini_zero_and_no_slope_in_any_row_order(tiny, seed):
    table = tiny.sample(frac=1, random_state=seed) if seed else tiny
    row = evaluate(experiment_from(table), np.full(200, 0.3)).iloc[0]
    assert np.allclose(row[["qini", "qini_low", "qini_high", "autoc"]], 0) and np.isnan(row.slope)


def test_the_curve_ends_at_the_average_effect_and_encloses_the_qini(shop):
    experiment, score = experiment_from(shop), shop.age.fillna(0)
    curve, effect = gain_curve(experiment, score, steps=600), average_effect(experiment)
    margin = Z * effect.se * widening(doubly_robust_scores(experiment)[:, 0])
    assert curve[["gain", "gain_low"]].iloc[-1].tolist() == pytest.approx(
        [effect.value, effect.value - margin]
    )
    area = np.trapezoid(curve.excess, curve.share)
    assert area == pytest.approx(evaluate(experiment, score).qini.iloc[0])


def test_paired_differences(noise):
    experiment, scores = experiment_from(noise), noise[["a", "b"]].assign(twice=2 * noise.a)
    alone, paired = evaluate(experiment, scores), evaluate(experiment, scores, against="a")
    assert paired.qini["b"] == pytest.approx(alone.qini["b"] - alone.qini["a"])
    assert np.allclose(paired.loc["twice", ["qini_low", "qini_high"]], 0)


def test_repeating_every_unit_does_not_narrow_the_intervals(noise):
    once = noise.assign(unit=range(500), x=1)
    widths = []
    for table in (once, pd.concat([once] * 4, ignore_index=True)):
        row = evaluate(experiment_from(table, features="x", unit="unit"), table.a).iloc[0]
        widths.append([row[f"{name}_high"] - row[name] for name in ("qini", "slope", "dr_loss")])
    assert widths[1] == pytest.approx(widths[0], rel=0.02)


def test_training_rows_are_refused(noise):
    experiment = experiment_from(noise)
    train, test = experiment.split()
    learners = fit_learners(train, model=SMALL_TREES, learners=["T"])
    effects = learners.predict(noise)
    for disguised in (effects, effects["T"], effects.sort_values("T") * 2):
        for rows in (train, experiment):
            with pytest.raises(ValueError, match="fitted on rows.*allow_fitted_rows"):
                evaluate(rows, disguised)
    assert evaluate(train, effects, allow_fitted_rows=True).qini_low["T"] > 0
    assert evaluate(test, effects).qini_low["T"] < 0
    assert evaluate(train, learners.out_of_fold).qini_low["T"] < 0


def test_another_file_with_coarse_features_is_not_mistaken_for_training_rows(noise):
    coarse = noise.assign(a=noise.a > 0)[["a", "arm", "y"]]
    first, second = coarse[:250], coarse[250:].reset_index(drop=True)
    effects = fit_learners(experiment_from(first), model=SMALL_TREES).predict(second)
    assert np.isfinite(evaluate(experiment_from(second), effects).qini).all()


def test_rows_are_matched_by_index(noise):
    experiment = experiment_from(noise)
    assert evaluate(experiment, noise.a.sort_values()).equals(evaluate(experiment, noise.a))
    with pytest.raises(ValueError, match="no number for 100 of"):
        evaluate(experiment, noise.a[100:])
    with pytest.raises(ValueError, match="no number for 500 of"):
        evaluate(experiment, noise.a * np.nan)
    with pytest.raises(ValueError, match="499 effects for 500 rows"):
        evaluate(experiment, np.zeros(499))


def featureless(arm, y, **columns):
    """An experiment whose scores need no fitting, so that hundreds of them are quick."""
    table = pd.DataFrame({"x": 1.0, "arm": arm, "y": y, **columns})
    return experiment_from(table, features="x", unit="unit" if columns else None)


def standard_error(row, name):
    return (row[f"{name}_high"] - row[name]) / Z


@pytest.mark.parametrize("levels", [3, 10**9])
def test_standard_errors_match_the_jackknife(levels):
    rng = np.random.default_rng(0)
    score, arm = np.floor(rng.random(300) * levels) / levels, rng.integers(0, 2, 300)
    experiment = featureless(arm, 6 * score * arm + rng.normal(size=300) * np.exp(2 * score))
    robust, row = doubly_robust_scores(experiment)[:, 0], evaluate(experiment, score).iloc[0]

    def figures(rows):
        effect, predicted = pd.Series(robust[rows]), score[rows]
        ranked = effect.groupby(predicted).transform("mean").to_numpy()[np.argsort(-predicted)]
        ranked = ranked.repeat(50)  # so that a mean over shares is close to the integral
        count = np.arange(1, len(ranked) + 1)
        lead = ranked.cumsum() / count - ranked.mean()
        return {
            "qini": np.mean(lead * count / len(count)),
            "autoc": lead.mean(),
            "slope": np.polyfit(predicted, effect, 1)[0],
            "dr_loss": np.mean((effect - predicted) ** 2) - effect.var(),
        }

    without = pd.DataFrame([figures(np.arange(300) != left_out) for left_out in range(300)])
    for name, value in figures(slice(None)).items():
        assert row[name] == pytest.approx(value, rel=0.02)
        jackknife = without[name].std(ddof=0) * np.sqrt(299) * widening(without[name])
        assert standard_error(row, name) == pytest.approx(jackknife, rel=0.03)


@pytest.mark.parametrize("copies", [1, 4])
def test_a_constant_never_beats_the_best_constant(noise, copies):
    unit = np.tile(np.arange(500), copies)
    experiment = featureless(noise.arm.to_numpy()[unit], noise.y.to_numpy()[unit], unit=unit)
    effect = average_effect(experiment)
    constants = effect.value + effect.se * np.tile(np.linspace(-1, 1, 21), (len(unit), 1))
    table = evaluate(experiment, constants)
    assert (table.dr_loss_high > 0).all()
    assert table.dr_loss.min() == pytest.approx(-(effect.se**2))


def test_an_extreme_prediction_does_not_make_the_slope_look_certain(noise):
    score = noise.a.mask(noise.index == 0, 200)
    row = evaluate(featureless(noise.arm, noise.y.mask(noise.index == 0, 3)), score).iloc[0]
    assert row.slope_low < 0 < row.slope_high


def test_adding_one_effect_to_everybody_changes_no_comparison_with_random(noise):
    before, after = (featureless(noise.arm, noise.y + lift * noise.arm) for lift in (0, 50))
    scores = noise[["a"]].assign(tied=noise.b.round())
    for function, kept in [(evaluate, "qini|autoc|slope"), (gain_curve, "excess")]:
        first, second = (function(each, scores).filter(regex=kept) for each in (before, after))
        assert np.allclose(first, second)
    first, second = (group_effects(each, scores).filter(like="effect") for each in (before, after))
    assert np.allclose(first + 50, second)


def test_memory_grows_only_with_the_rows():
    rng, rows = np.random.default_rng(0), 50_000
    experiment = featureless(rng.integers(0, 2, rows), rng.normal(size=rows))
    score = rng.normal(size=rows)
    average_effect(experiment)
    tracemalloc.start()
    evaluate(experiment, score)
    gain_curve(experiment, score, steps=100)
    group_effects(experiment, score, groups=50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 8 * rows
