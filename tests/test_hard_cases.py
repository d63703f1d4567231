"""No confident wrong average, and no honest experiment refused."""

import hard_cases
import numpy as np
import pandas as pd
import pytest
from build import SMALL_TREES, experiment_from
from hard_designs import Design
from scipy.special import expit
from sklearn.linear_model import Ridge

from helpers import (
    analyse_campaign,
    average_effect,
    evaluate,
    fit_learners,
    group_effects,
    simulate,
)


def holds(effect, truth):
    return effect.low <= truth <= effect.high


def is_near(effect, truth):
    return abs(effect.value - truth) < 3 * effect.se


def coverage(draw, truth, runs, **options):
    tables = (draw(np.random.default_rng(seed)) for seed in range(runs))
    return np.mean([holds(average_effect(experiment_from(t, **options)), truth) for t in tables])


def spared(share, seed=0):
    """The top `share` by spend are always treated, and the treatment does nothing."""
    rng = np.random.default_rng(seed)
    spend = rng.lognormal(3, 1, 6_000)
    arm = (spend > np.quantile(spend, 1 - share)) | (rng.random(6_000) < 0.5)
    return pd.DataFrame({"spend": spend, "arm": arm, "y": spend / 2 + rng.normal(0, 10, 6_000)})


@pytest.mark.parametrize("propensity", [None, 0.5])
def test_customers_who_are_never_held_out_are_named_and_can_be_left_out(propensity):
    experiment = experiment_from(spared(0.04), propensity=propensity)
    with pytest.raises(ValueError, match=r"4% of rows.*'spend' above 11\d.*among=\"overlap\""):
        average_effect(experiment)
    rest = average_effect(experiment, among="overlap")
    assert is_near(rest, 0) and "leaves out 24" in repr(rest)


def test_no_list_is_made_from_them():
    with pytest.raises(ValueError, match="'spend' above"):
        analyse_campaign(spared(0.04), treatment="arm", outcome="y", features=["spend"]).targets()


@pytest.mark.parametrize("seed", range(4))
def test_however_few_they_are_they_move_no_confident_answer(seed):
    try:
        assert holds(average_effect(experiment_from(spared(0.003, seed))), 0)
    except ValueError as refusal:
        assert "do not overlap" in str(refusal)


@pytest.mark.parametrize("seed", range(4))
def test_a_band_that_is_never_held_out_is_named(seed):
    table = spared(0, seed)
    in_band = table.spend.rank(pct=True).between(0.5, 0.52)
    table = table.assign(arm=table.arm | in_band, y=table.y + 30 * in_band)
    with pytest.raises(ValueError, match="'spend' between"):
        average_effect(experiment_from(table))


def test_a_level_that_is_never_held_out_is_named(noise):
    tier = np.where(noise.a > 1.2, "gold", np.where(noise.b > 0, "silver", "plain"))
    table = noise[["y"]].assign(tier=tier, arm=noise.arm | (tier == "gold"))
    with pytest.raises(ValueError, match="'tier' is 'gold'"):
        average_effect(experiment_from(table))


@pytest.mark.parametrize("days", [25, 150])
def test_odds_that_differ_by_day_within_units(days):
    rng = np.random.default_rng(0)
    unit, day = np.divmod(np.arange(6_000), days)
    good = (rng.random(days) < 0.5)[day]
    table = pd.DataFrame({"unit": unit, "day": day, "arm": rng.random(6_000) < 0.3 + 0.4 * good})
    effect = average_effect(experiment_from(table.assign(y=rng.normal(good)), unit="unit"))
    assert is_near(effect, 0) and effect.high - effect.low < 0.15


def test_odds_that_differ_by_unit():
    rng, unit = np.random.default_rng(0), np.arange(6_000) // 100
    good = (rng.random(60) < 0.5)[unit]
    table = pd.DataFrame({"unit": unit, "arm": rng.random(6_000) < 0.3 + 0.4 * good})
    experiment = experiment_from(table.assign(y=rng.normal(good)), unit="unit")
    for among in ("all", "treated"):
        effect = average_effect(experiment, among=among)
        assert is_near(effect, 0) and effect.se < 0.04
    assert abs(fit_learners(experiment).predict(table)["stack"].mean()) < 0.1


def test_rows_that_alternate_hide_no_pattern():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"wave": np.arange(60_000) % 2, "region": rng.choice([*"abcdef"], 60_000)})
    good = table.region.isin([*"ace"]) ^ table.wave
    table = table.assign(arm=rng.random(60_000) < 0.3 + 0.4 * good, y=rng.normal(1.0 * good))
    assert is_near(average_effect(experiment_from(table)), 0)


@pytest.mark.parametrize("strength", [0.5, 0.12])
def test_a_product_of_two_features_is_adjusted_for(strength):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4_000, 20))).add_prefix("x")
    product = table.x0 * table.x1
    table["arm"] = rng.random(4_000) < expit(strength * product)
    effect = average_effect(experiment_from(table.assign(y=rng.normal(2 * product + table.arm))))
    assert is_near(effect, 1) and effect.se < 0.04


def test_the_parity_of_three_flags_is_adjusted_for_by_averages_and_learners():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 2, (3_000, 12))).add_prefix("x")
    good = table.x2 ^ table.x5 ^ table.x9
    table = table.assign(arm=rng.random(3_000) < 0.3 + 0.4 * good, y=rng.normal(good))
    assert is_near(average_effect(experiment_from(table)), 0)
    effects = fit_learners(experiment_from(table), folds=2, learners=["R"]).predict(table)
    assert abs(effects["R"].mean()) < 0.12


def test_kang_and_schafers_design_is_too_hard_to_adjust():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(4, 5_000))
    table = pd.DataFrame(
        {
            "a": np.exp(z[0] / 2),
            "b": z[1] / (1 + np.exp(z[0])) + 10,
            "c": (z[0] * z[2] / 25 + 0.6) ** 3,
            "d": (z[1] + z[3] + 20) ** 2,
            "arm": rng.random(5_000) < expit([-1, 0.5, -0.25, -0.1] @ z),
            "y": rng.normal(210 + [27.4, 13.7, 13.7, 13.7] @ z),
        }
    )
    with pytest.raises(ValueError, match="too hard to adjust|do not overlap"):
        average_effect(experiment_from(table))


def whales(rng):
    spend = (rng.random(10_000) < 0.1) * rng.lognormal(3, 2, 10_000)
    return pd.DataFrame({"arm": rng.random(10_000) < 0.9, "y": spend})


def test_a_few_huge_values_are_allowed_for_and_pointed_out():
    assert coverage(whales, 0, 200, propensity=0.9) >= 0.93
    table = whales(np.random.default_rng(0))
    table.loc[(~table.arm).idxmax(), "y"] = 100_000
    effect = average_effect(experiment_from(table))
    assert effect.largest_share > 0.95 and abs(effect.without_largest) < abs(effect.value) / 5
    assert "5 rows supply" in repr(effect)


def test_few_events_are_allowed_for():
    def draw(rng):
        arm = rng.random(3_000) < 0.2
        return pd.DataFrame({"arm": arm, "y": rng.random(3_000) < 0.004 + 0.012 * arm})

    assert 0.93 <= coverage(draw, 0.012, 400, trust=["y"]) <= 0.98


def test_a_few_clusters_of_unequal_size_are_allowed_for():
    def draw(rng):
        unit = np.repeat(np.arange(20), 2 + (50 * rng.lognormal(0, 1, 20)).astype(int))
        y = rng.normal(rng.normal(size=20)[unit])
        return pd.DataFrame({"unit": unit, "arm": rng.permutation(20)[unit] % 2, "y": y})

    assert 0.93 <= coverage(draw, 0, 300, unit="unit") <= 0.985


def test_a_group_without_both_arms_has_no_measured_effect_and_a_thin_one_is_wide():
    verdicts = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        score, arm = rng.normal(size=800), rng.random(800) > 0.03
        experiment = experiment_from(pd.DataFrame({"arm": arm, "y": rng.normal(2 * score)}))
        groups = group_effects(experiment, score, groups=20)
        has_control = (~arm[np.argsort(-score)]).reshape(20, -1).any(axis=1)
        assert np.array_equal(groups.effect.notna(), has_control)
        verdicts += [*(groups.effect_low * groups.effect_high < 0)[has_control]]
    assert np.mean(verdicts) > 0.93


def test_differences_that_are_only_rounding_rank_nobody(noise):
    experiment = experiment_from(noise.assign(y=noise.y + noise.arm * noise.a), features=[])
    jitter, levels = 3e-8 * np.tanh(noise.a), 0.05 + 0.05 * (noise.b > 0)
    table = evaluate(experiment, pd.DataFrame({0: 0.05 + jitter, 1: levels + jitter, 2: levels}))
    assert table.qini[0] == pytest.approx(0) and table.qini[1] == pytest.approx(table.qini[2])
    assert evaluate(experiment, 1e-8 * noise.a).qini_low.iloc[0] > 0


def test_out_of_fold_effects_do_not_rank_backwards_when_the_effect_is_constant():
    verdicts = []
    for seed in range(20):
        shop = simulate.coupon(600, spread=0, seed=seed)
        experiment = shop.experiment(known_propensity=True)
        learners = fit_learners(experiment, model=Ridge(1e8), learners=["DR"])
        row = evaluate(experiment, learners.out_of_fold).iloc[0]
        verdicts.append(row.qini_low < 0 < row.qini_high)
    assert sum(verdicts) >= 18


@pytest.mark.parametrize("controls", [1, 3])
def test_a_feature_measured_afterwards_is_named_despite_a_few_controls(controls):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": np.arange(6_000) % 2, "y": rng.normal(size=6_000)})
    table["clicked"] = table.arm * (rng.random(6_000) < 0.06)
    table.loc[2 * np.arange(controls), "clicked"] = 1
    with pytest.raises(ValueError, match="'clicked'.*measured after treatment"):
        experiment_from(table)


def test_effects_for_fitted_rows_are_refused_however_they_were_joined(noise):
    train, test = experiment_from(noise).split()
    effects = fit_learners(train, model=SMALL_TREES, learners=["T"]).predict(noise)
    for joined in (
        pd.concat([effects, noise.a], axis=1),
        noise[["a"]].join(effects),
        pd.DataFrame({"mine": 40 * effects["T"], "a": noise.a}),
    ):
        with pytest.raises(ValueError, match="fitted on rows"):
            evaluate(train, joined)
        assert len(evaluate(test, joined)) == 2
    with pytest.raises(ValueError, match="fitted on rows"):
        evaluate(train, effects["T"][train.features.index].to_numpy())
    with pytest.raises(ValueError, match="fitted on rows"):
        evaluate(experiment_from(noise), effects)


@pytest.mark.parametrize("seed", range(10))
def test_stores_randomised_whole_are_analysed(seed):
    rng = np.random.default_rng(seed)
    stores = pd.DataFrame(rng.normal(size=(24, 3)), columns=["size", "age", "luck"])
    stores = stores.assign(store=range(24), arm=rng.permutation(24) % 2, flagship=stores.index < 2)
    table = stores.loc[stores.index.repeat(80)]
    table = table.assign(y=rng.normal(table.pop("luck") + table["size"]))
    table["arm"] ^= np.arange(len(table)) < seed % 2  # in half the trials, one row crosses over
    effect = average_effect(experiment_from(table, unit="store"))
    assert abs(effect.value) < 1.5 * (effect.high - effect.value)


def test_customers_who_never_buy_may_be_marked_but_a_visit_may_not():
    rng = np.random.default_rng(0)
    arm, draw, buys = rng.integers(0, 2, 5_000), rng.random(5_000), rng.random(5_000) < 0.2
    active, visited = draw < 0.4, draw < 0.2 + 0.1 * arm
    table = pd.DataFrame({"arm": arm, "active": active, "y": active & buys})
    assert is_near(average_effect(experiment_from(table)), 0)
    with pytest.raises(ValueError, match="'visited' gives the outcome away"):
        experiment_from(pd.DataFrame({"arm": arm, "visited": visited, "y": visited & buys}))


def test_files_joined_with_their_own_indexes_give_the_same_verdict():
    rng, day = np.random.default_rng(0), np.arange(600) // 20
    files = [pd.DataFrame({"day": day, "arm": arm, "y": rng.normal(arm * day)}) for arm in (0, 1)]
    options = {"treatment": "arm", "outcome": "y", "features": ["day"], "model": SMALL_TREES}
    verdicts = [
        str(analyse_campaign(pd.concat(files, ignore_index=fresh), costs=15, **options).verdict)
        for fresh in (False, True)
    ]
    assert verdicts[0] == verdicts[1]


def test_no_features_give_the_difference_in_means(tiny, tmp_path):
    effect = average_effect(experiment_from(tiny, features=[]))
    assert (effect.value, effect.se) == pytest.approx((0.2, 0.055), abs=0.001)
    campaign = analyse_campaign(tiny, treatment="arm", outcome="y", features=[], costs=0.1)
    assert campaign.features.empty and (campaign.targets().recommended_arm == 1).all()
    campaign.save(tmp_path / "campaign.zip")


def test_bands_and_ranks_are_features(noise):
    children = np.array(["0", "1", "2", "3", "4+"])[np.r_[np.arange(498) % 4, 4, 4]]
    table = noise.assign(children=children, spend_rank=noise.a.rank().astype(int))
    assert {"children", "spend_rank"} < set(experiment_from(table).features)


def test_a_table_that_converts_itself_to_pandas_is_taken(noise):
    import pyarrow

    from helpers import Experiment

    table = pyarrow.table(noise)  # as a Polars frame does, with `to_pandas`
    experiment = Experiment.from_frame(table, treatment="arm", outcome="y", features=["a"])
    assert len(fit_learners(experiment, model=Ridge(), learners="T").predict(table)) == 500


@pytest.mark.parametrize("ids", [["4.00250E+15", "4.00251E+15"], [4.0025e17, 4.0026e17]])
def test_ids_that_have_lost_digits_are_no_units(noise, ids):
    with pytest.raises(ValueError, match="have lost digits"):
        experiment_from(noise.assign(id=np.resize(ids, 500)), unit="id")


SMALL_DESIGNS = [seed for seed in range(100) if Design.at_random(seed).rows < 2_500]


def test_a_slice_of_the_random_designs_is_covered():
    results = pd.DataFrame(map(hard_cases.analyse, SMALL_DESIGNS)).dropna()
    assert len(results) >= 0.7 * len(SMALL_DESIGNS)
    assert ((results.low <= results.truth) & (results.truth <= results.high)).mean() >= 0.85


@pytest.mark.parametrize("seed", SMALL_DESIGNS[-10:])
def test_shuffling_the_rows_changes_no_answer_beyond_its_noise(seed):
    design = Design.at_random(seed)
    table = design.table()
    options = design.options(table) | {"trust": ["y", "x0"]}
    del options["treatment"], options["outcome"]
    first, second = (
        average_effect(experiment_from(rows, **options), extrapolate=True)
        for rows in (table, table.sample(frac=1, random_state=0))
    )
    assert abs(first.value - second.value) < (first.high - first.low) / 3
