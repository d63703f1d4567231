"""Structure that both the outcome and the propensity models must be told of.

An estimate is biased only by a pattern that moves the arm and the outcome alike, and that both
models miss. So whatever shows in either is given to both.
"""

from itertools import combinations

import numpy as np
from scipy import special

from helpers.arrays import sample
from helpers.experiment import Experiment
from helpers.experiment.encoding import FLAGGED_LEVELS, layout
from helpers.models.groups import Factor, Grouping, has_group_effects
from helpers.models.inputs import Inputs
from helpers.models.interactions import MOST_ROWS, Product, find_products

# A column of numbers may name groups if it has no more values than this, each in several rows.
MOST_VALUES, ROWS_PER_VALUE = 2_000, 4
MOST_CELL_COLUMNS = 1_000  # levels of all the features whose pairs are searched
CELL_OPERATIONS = 5e9  # for that search, which sets its rows: a fifth of a second
FALSE_ALARM = 0.001
MOST_PAIRS = 3


def products_in_arms(experiment: Experiment, inputs: Inputs) -> list[Product]:
    """Products of features that predict the arm."""
    draws = sample(experiment.draws(), MOST_ROWS)
    x, arm = inputs.standardise(experiment.matrix[draws]), experiment.arm[draws]
    treated_arms = range(1, len(experiment.arms))
    return [product for code in treated_arms for product in find_products(x, 1.0 * (arm == code))]


def products_in_outcome(experiment: Experiment, inputs: Inputs) -> list[Product]:
    """Products of features that predict the outcome within the arms."""
    draws = sample(experiment.draws(), MOST_ROWS)
    arm, outcome = experiment.arm[draws], experiment.outcome[draws]
    arm_means = np.bincount(arm, outcome) / np.bincount(arm)
    return find_products(inputs.standardise(experiment.matrix[draws]), outcome - arm_means[arm])


def find_groupings(experiment: Experiment) -> tuple[Grouping, ...]:
    """Features with many values, and those with few, or pairs of them, that set the odds."""
    draws = sample(experiment.draws(), MOST_ROWS)
    matrix, arm = experiment.matrix[draws], experiment.arm[draws]
    found, coarse = [], []
    for column, start in layout(experiment.encoding):
        factor = Factor(start + column.flags) if column.has_codes else Factor(start, column.flags)
        grouping = Grouping(repr(column.name), factor, hidden=column.has_codes)
        values = len(np.unique(grouping.values(matrix)))
        are_few = values <= FLAGGED_LEVELS + 1
        repeat = values <= min(MOST_VALUES, len(draws) / ROWS_PER_VALUE)
        if grouping.hidden or (repeat and not are_few):
            found.append(grouping)
        elif are_few and values > 1:
            coarse.append(grouping)
    if experiment.propensity is not None:
        return tuple(found)
    # Any model can follow two values, but not always a few that go up and down.
    several = [each for each in coarse if each.codes(matrix).max() > 1]
    found += [each for each in several if has_own_odds(each.codes(matrix), arm)]
    return (*found, *_crossed(coarse, matrix, arm)) if len(coarse) > 1 else tuple(found)


def has_own_odds(codes: np.ndarray, arm: np.ndarray) -> bool:
    """Whether the odds of some arm jump from group to group."""
    weight = np.ones(len(arm))
    treated_arms = range(1, arm.max() + 1)
    return any(has_group_effects(codes, 1.0 * (arm == code), weight) for code in treated_arms)


def _crossed(coarse: list[Grouping], matrix: np.ndarray, arm: np.ndarray) -> list[Grouping]:
    """Pairs whose cells differ in their arms by more than each feature explains alone."""
    codes = [each.codes(matrix) for each in coarse]
    ends = np.cumsum([each.max() + 1 for each in codes])
    ends = ends[ends <= MOST_CELL_COLUMNS]
    starts = np.append(0, ends[:-1])
    rows = sample(np.arange(len(arm)), int(CELL_OPERATIONS / ends[-1] ** 2))
    levels = np.zeros((len(rows), ends[-1]), np.float32)
    for start, each in zip(starts, codes, strict=False):
        levels[np.arange(len(rows)), start + each[rows]] = 1

    treated_arms = (arm[rows, None] == np.arange(1, arm.max() + 1)).astype(np.float32)
    counts = (levels.T @ levels).astype(float)
    additive = np.linalg.solve(counts + 1e-3 * np.eye(len(counts)), levels.T @ treated_arms)
    pairs = list(combinations(range(len(ends)), 2))
    chances = np.ones(len(pairs))
    for residual in (treated_arms - levels @ additive.astype(np.float32)).T:
        # Each cell's summed residual, squared and over its noise, is one term of a chi-squared.
        weighted = levels * residual[:, None]
        terms = (weighted.T @ levels) ** 2 / (weighted.T @ weighted + 1e-6)
        statistics = np.add.reduceat(np.add.reduceat(terms, starts), starts, axis=1)
        free_levels = ends - starts - 1
        first, second = np.transpose(pairs)
        degrees_of_freedom = free_levels[first] * free_levels[second]
        chances = np.minimum(chances, special.chdtrc(degrees_of_freedom, statistics[first, second]))

    clearest = np.argsort(chances, kind="stable")[:MOST_PAIRS]
    chosen = [pairs[place] for place in clearest if chances[place] < FALSE_ALARM / len(pairs)]
    return [
        Grouping(f"{coarse[i].name} and {coarse[j].name}", coarse[i].first, coarse[j].first)
        for i, j in chosen
    ]
