"""Tables that invite a silent mistake give the right answer or a clear error."""

import numpy as np
import pandas as pd
import pytest
from build import SMALL_TREES, experiment_from

from helpers import Experiment, average_effect, evaluate, fit_learners


def named(table):
    return table.assign(arm=table.arm.map({0: "holdout", 1: "coupon"}))


def three_arms(table):
    return pd.concat([named(table), table[table.arm == 0].assign(arm="email")], ignore_index=True)


def test_control_is_never_chosen_by_sort_order(tiny):
    assert average_effect(experiment_from(named(tiny), control="holdout")).value == pytest.approx(
        0.2
    )
    with pytest.raises(ValueError, match=r"\['coupon', 'holdout'\].*control="):
        experiment_from(named(tiny))
    with pytest.raises(ValueError, match="control="):
        experiment_from(tiny.assign(arm=tiny.arm + 1))


@pytest.mark.parametrize("dtype", [bool, float, "Int64", "boolean", "category", object])
def test_zero_one_columns_of_any_dtype(tiny, dtype):
    table = tiny.astype({"arm": dtype, "y": dtype})
    assert average_effect(experiment_from(table)).value == pytest.approx(0.2)


def test_arms_are_not_a_dose(tiny):
    experiment = experiment_from(three_arms(tiny), control="holdout")
    assert average_effect(experiment.contrast("coupon")).value == pytest.approx(0.2)
    assert average_effect(experiment.contrast("email")).value == pytest.approx(0, abs=1e-9)
    for call in (average_effect, fit_learners, lambda whole: evaluate(whole, np.zeros(300))):
        with pytest.raises(ValueError, match="contrast"):
            call(experiment)


def test_contrasts_share_their_split_and_folds(tiny):
    experiment = experiment_from(three_arms(tiny), control="holdout")
    one, other = experiment.contrast("coupon"), experiment.contrast("email")
    assert (one.folds()[one.arm == 0] == other.folds()[other.arm == 0]).all()
    first, second = (view.split(seed=3)[1] for view in (one, other))
    assert first.features.index[first.arm == 0].equals(second.features.index[second.arm == 0])


def test_event_is_never_chosen_by_sort_order(tiny):
    words = tiny.assign(y=tiny.y.map({1: "churned", 0: "stayed"}))
    with pytest.raises(ValueError, match="event="):
        experiment_from(words)
    assert average_effect(experiment_from(words, event="stayed")).value == pytest.approx(-0.2)


def test_repeated_customers(tiny):
    table = pd.concat([tiny.assign(customer=[f"c{i}" for i in range(200)])] * 10)
    experiment = experiment_from(table, unit="customer")
    assert average_effect(experiment).se == pytest.approx(0.055, abs=0.001)
    train, test = experiment.split()
    assert not set(train.unit) & set(test.unit)
    assert pd.Series(experiment.folds()).groupby(experiment.unit).nunique().max() == 1


@pytest.mark.parametrize("column", ["arm", "y"])
def test_gaps_in_arm_or_outcome_are_counted(noise, column):
    noise[column] = noise[column].mask(noise.index < 7)
    with pytest.raises(ValueError, match=f"'{column}' is empty in 7 of 500"):
        experiment_from(noise)


@pytest.mark.parametrize("for_controls", [0, np.nan])
def test_feature_measured_after_treatment(noise, for_controls):
    table = noise.assign(opened=np.where(noise.arm == 1, noise.a > 0.5, for_controls))
    with pytest.raises(ValueError, match="'opened'.*after treatment.*always treated.*trust="):
        experiment_from(table)
    assert "opened" in experiment_from(table, trust=["opened"]).features


def test_features_that_give_the_outcome_away(noise):
    with pytest.raises(ValueError, match="'cents' gives the outcome away"):
        experiment_from(noise.assign(cents=100 * noise.y))
    with pytest.raises(ValueError, match="'revenue' gives the outcome away"):
        experiment_from(noise.assign(revenue=noise.y.clip(0), y=noise.y > 0))


@pytest.mark.parametrize("column", ["arm", "y"])
def test_arm_or_outcome_listed_as_a_feature(noise, column):
    with pytest.raises(ValueError, match=f"'{column}' is given as"):
        experiment_from(noise, features=["a", column])


@pytest.mark.parametrize("ids", [[f"{i:07}" for i in range(500)], np.arange(500) ** 2])
def test_identifier_as_a_feature(noise, ids):
    with pytest.raises(ValueError, match="'customer_id' looks like an identifier"):
        experiment_from(noise.assign(customer_id=ids))


def test_numbers_stored_as_text(noise):
    ages = (noise.a * 10 + 50).round().astype(str).mask(noise.index == 3, "unknown")
    with pytest.raises(ValueError, match="'age' holds numbers stored as text.*'unknown'"):
        experiment_from(noise.assign(age=ages))


def test_infinite_values(noise):
    noise.loc[0, "a"] = np.inf
    with pytest.raises(ValueError, match="'a' has 1 infinite"):
        experiment_from(noise)


def test_too_little_data(tiny):
    with pytest.raises(ValueError, match="no rows.*at least 10"):
        experiment_from(tiny[tiny.arm == 1])
    with pytest.raises(ValueError, match="Arm 0 has 0 events.*100 events"):
        experiment_from(tiny.assign(y=tiny.y * tiny.arm))


@pytest.mark.parametrize("propensity", [0, 1, 50, 0.85, np.nan, "a"])
def test_impossible_propensity(noise, propensity):
    with pytest.raises(ValueError, match="propensity="):
        experiment_from(noise, propensity=propensity)


def test_columns_are_matched_by_name(shop):
    learners = fit_learners(experiment_from(shop), model=SMALL_TREES, learners=["T"])
    assert learners.predict(shop).equals(learners.predict(shop[shop.columns[::-1]]))
    with pytest.raises(ValueError, match=r"no column \['age'\]"):
        learners.predict(shop.drop(columns="age"))
    with pytest.raises(ValueError, match="'age' held numbers"):
        learners.predict(shop.assign(age="old"))


def test_unseen_category_is_missing_and_reported(shop):
    learners = fit_learners(experiment_from(shop), model=SMALL_TREES, learners=["T"])
    with pytest.warns(UserWarning, match="'region'.*Mars"):
        unseen = learners.predict(shop.assign(region="Mars"))
    assert unseen.equals(learners.predict(shop.assign(region=None)))
    assert (learners.predict(shop.assign(region="NA")) - unseen)["T"].mean() > 1


def test_later_edits_to_the_table_change_nothing(noise):
    experiment, before = experiment_from(noise), noise.copy()
    noise.loc[:, ["a", "y"]] = 0.0
    assert (experiment.outcome == before.y).all() and experiment.features.a.equals(before.a)


def test_the_one_lowest_outcome_of_a_large_table_gives_nothing_away():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1_100_000, 2)), columns=["x", "y"])
    assert len(experiment_from(table.assign(arm=rng.integers(0, 2, len(table))))) == len(table)


def test_case_and_stray_spaces_change_nothing(shop):
    clean = experiment_from(named(shop), control="holdout")
    untidy = named(shop)
    for name in ("arm", "region"):
        untidy[name] = untidy[name].mask(shop.index % 4 == 0, " " + untidy[name].str.swapcase())
    untidy = untidy.fillna({"region": " "}).rename(columns={"region": "Region ", "y": "Y"})
    read = experiment_from(untidy, control="HOLDOUT ", features=["AGE", "region", " joined"])
    assert read.arms == clean.arms and read.contrast("Coupon") is read
    assert np.array_equal(read.arm, clean.arm) and np.array_equal(read.matrix, clean.matrix)


def test_names_that_differ_only_in_case_must_be_typed_exactly(noise):
    table = noise.rename(columns={"a": "Age", "b": "AGE"})
    assert experiment_from(table, features=["AGE"]).features.AGE.equals(noise.b)
    with pytest.raises(ValueError, match="could be any of"):
        experiment_from(table, features=["age"])
    with pytest.raises(ValueError, match="'y' is given as"):
        experiment_from(table, features=["Y"])


@pytest.mark.parametrize(
    ("arms", "control"),
    [((5, 0), "5"), ((0.1, 0.2), "10%"), (("0", "1"), None), (("FALSE", "TRUE"), None)],
)
def test_a_control_typed_as_text(tiny, arms, control):
    table = tiny.assign(arm=tiny.arm.map(dict(enumerate(arms))))
    assert np.array_equal(experiment_from(table, control=control).arm, tiny.arm)


def test_a_flag_that_may_mark_the_control_is_not_guessed(tiny):
    with pytest.raises(ValueError, match="control="):
        Experiment.from_frame(
            tiny.assign(is_holdout=1 - tiny.arm), treatment="is_holdout", outcome="y", features="x"
        )


def test_yes_no_outcomes(tiny):
    table = tiny.assign(y=np.where(tiny.y, ["Yes", "yes "] * 100, ["No", "N"] * 100))
    assert np.array_equal(experiment_from(table).outcome, tiny.y)
    assert np.array_equal(experiment_from(table, event="no").outcome, 1 - tiny.y)


@pytest.mark.parametrize("gap", ["NULL", "#N/A", " "])
def test_a_gap_in_words_is_no_arm_and_no_outcome(tiny, gap):
    table = named(tiny).assign(y=np.where(tiny.y, "bought", "left"))
    for name in ("arm", "y"):
        gappy = table.assign(**{name: table[name].mask(tiny.index % 10 == 0, gap)})
        with pytest.raises(ValueError, match=f"'{name}'.* in 20 "):
            experiment_from(gappy, control="holdout", event="bought")


def test_ids_with_stray_spaces_are_one_unit(tiny):
    table = pd.concat([tiny.assign(id=[f"c{i}{end}" for i in range(200)]) for end in ("", " ")])
    assert experiment_from(table, unit="id").unit.max() == 199


ROW = np.arange(500)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{row % 28 + 1}/3/2024" for row in ROW], "dates stored as text"),
        ([f"{row % 40 + 50} kg" for row in ROW], "numbers stored as text"),
        (["about 3", *(ROW[1:] % 5).astype(str)], "numbers stored as text.*'about 3'"),
        ([[row] for row in ROW], "lists"),
    ],
    ids=range(4),
)
def test_other_columns_that_are_no_categories(noise, values, message):
    with pytest.raises(ValueError, match=f"'odd' holds {message}"):
        experiment_from(noise.assign(odd=values))


def test_a_copy_of_the_outcome_with_gaps(noise):
    with pytest.raises(ValueError, match="'copy' gives the outcome away"):
        experiment_from(noise.assign(copy=noise.y.mask(ROW < 9)))


def test_honest_features_that_resemble_traps(noise):
    table = noise.assign(
        postcode=[f"{row % 60 * 1500:05}" for row in ROW],
        store=pd.Categorical(ROW % 30),
        children=np.array(["0", "1", "2", "3+"])[ROW % 4],
        spend_per_row=noise.a.abs(),
        tenure=pd.Series(pd.to_timedelta(ROW % 90, "D"), dtype=object),
        rare=ROW < 3,
        never_filled=None,
    )
    kinds = {column.name: column.kind for column in experiment_from(table).encoding}
    assert (kinds["postcode"], kinds["store"], kinds["tenure"]) == ("category",) * 2 + ("number",)


def test_a_few_large_units_may_have_many_categories(noise):
    table = noise.assign(shop=ROW % 24, arm=ROW % 2, aisle=[f"a{row % 25}" for row in ROW])
    assert "aisle" in experiment_from(table, unit="shop").features


def test_limits(noise):
    with pytest.raises(ValueError, match="limit is 20 arms"):
        experiment_from(noise.assign(arm=ROW % 21))
    with pytest.raises(ValueError, match="at most 1,000 features"):
        experiment_from(noise, features=range(1_001))
    large = pd.concat([noise] * 5).assign(town=[f"t{row % 1_001}" for row in range(2_500)])
    with pytest.raises(ValueError, match="1,001 categories"):
        experiment_from(large)


def test_large_tables_are_checked_as_strictly():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(300_000), "arm": rng.integers(0, 2, 300_000)})
    table["y"] = rng.random(len(table)) < 0.002
    with pytest.raises(ValueError, match="'opened'.*after treatment"):
        experiment_from(table.assign(opened=table.arm * (table.x < 0.001)))
    with pytest.raises(ValueError, match="'revenue' gives the outcome away"):
        experiment_from(table.assign(revenue=table.y * table.x))
