"""The whole path from a campaign's table to a target list. It computes, and shows nothing."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from helpers import archive
from helpers.estimate import POWER, Z
from helpers.evaluation import arm_average, evaluate, group_effects
from helpers.experiment import Experiment, roles
from helpers.experiment.encoding import encode
from helpers.experiment.values import as_pandas, by_arm, kind_of
from helpers.learners import Learners, fit_learners
from helpers.nuisance.recipe import Recipe
from helpers.nuisance.scores import Scores, checked_scores
from helpers.policy import Costs, Targeting, Verdict, arm_effects, judge_targeting, recommend
from helpers.segments import Segments

FALSE_IMBALANCE = 0.01  # the chance that a randomised campaign has a feature called unbalanced
SMALLEST_SEGMENT = 0.03  # of the rows: a smaller group's effect is mostly noise
DRIVER_COLUMNS = ["arm", "feature", "share", "highest", "lowest", "gap", "gap_low", "gap_high"]


def analyse_campaign(
    table: pd.DataFrame,
    *,
    value: float = 1.0,
    costs: Costs = 0.0,
    budget: float | None = None,
    model: Any = None,
    effect_model: Any = None,
    propensity_model: Any = None,
    extrapolate: bool = False,
    seed: int = 0,
    **columns: Any,
) -> "Campaign":
    """Check a campaign's table. Each result is computed when it is first asked for.

    `columns` go to `Experiment.from_frame`, whose `unit` is also the id in the target list.
    `value` is the money that a unit of outcome brings, `costs` the cost of treating one customer
    (a number, or a dict by arm), and `budget` the most to spend per customer on the list.
    The three models go to `fit_learners`. They make the list; the default always judges it.
    """
    table, unit = as_pandas(table), columns.get("unit")
    experiment = Experiment.from_frame(table, **columns)
    control, *treated = experiment.arms
    if isinstance(costs, Mapping | pd.Series):
        costs = by_arm(dict(costs), experiment.arms, "costs")
    terms: dict[str, Any] = {"value": value, "costs": costs, "budget": budget, "seed": seed}
    models = {"model": model, "effect_model": effect_model, "propensity_model": propensity_model}
    models = {option: given for option, given in models.items() if given is not None}
    # Bad terms and models are refused now, before anything is fitted.
    recommend(pd.DataFrame(0.0, [0], treated), control=control, **terms)
    Recipe.choose(experiment, ["T"], **models)
    options = {"extrapolate": extrapolate, "seed": seed}
    return Campaign(experiment, roles.read_ids(table, unit), unit, terms, options, models)


@dataclass(eq=False, repr=False)
class Campaign:
    """Models are fitted to half the rows and judged on the rest, then refitted for the list."""

    experiment: Experiment  # the checked rows
    ids: pd.Series  # each row's id
    unit: str | None
    terms: dict[str, Any]  # `value`, `costs`, `budget` and `seed`, as a dict
    options: dict[str, Any]  # `extrapolate` and `seed`, as a dict
    models: dict[str, Any]

    @cached_property
    def arms(self) -> pd.DataFrame:
        """Each arm's rows and mean outcome, and the 1st and 99th percentiles of its chance."""
        data = self.experiment
        table = pd.Series(data.outcome).groupby(data.arm).agg(rows="size", outcome="mean")
        chances = Scores.of(data, self.options["seed"]).chances
        table[["chance_low", "chance_high"]] = np.quantile(chances, [0.01, 0.99], axis=0).T
        return table.set_axis(list(data.arms))

    @cached_property
    def features(self) -> pd.DataFrame:
        """Each feature's kind and gaps, and whether the arms differ in it by more than chance.

        `imbalance` is the most by which two arms differ in their share of one group of its values.
        """
        experiment, rows = self.experiment, {}
        draws = experiment.draws()
        for name, column in experiment.features.items():
            imbalance, p_value = Segments.of(column).balance(experiment.arm, draws)
            is_balanced = p_value > FALSE_IMBALANCE / experiment.features.shape[1]
            rows[name] = [kind_of(column), column.isna().mean(), imbalance, is_balanced]
        types = {"kind": str, "missing": float, "imbalance": float, "balanced": bool}
        return pd.DataFrame.from_dict(rows, orient="index", columns=list(types)).astype(types)

    @cached_property
    def averages(self) -> pd.DataFrame:
        """Each arm's average effect on all rows, and the smallest `detectable` with 80% power.

        `largest_share` of its variance comes from the five most extreme customers.
        """
        scores, rows = checked_scores(self.experiment, **self.options), {}
        for code, arm in enumerate(self.experiment.arms[1:], start=1):
            effect = arm_average(scores, code, self.options["extrapolate"])
            rows[arm] = effect.columns("effect") | {
                "detectable": (Z + POWER) * effect.se,
                "largest_share": effect.largest_share,
            }
        return pd.DataFrame.from_dict(rows, orient="index")

    @cached_property
    def heterogeneity(self) -> pd.DataFrame:
        """Each arm's held-out Qini, and whether it shows that the effect `varies`.

        The intervals are widened so that those of all arms hold together 95% of the time.
        """
        scores = {arm: evaluate(*pair, **self.options).iloc[0] for arm, pair in self._pairs.items()}
        table = pd.DataFrame.from_dict(scores, orient="index")
        margin = (table.qini_high - table.qini) * special.ndtri(1 - 0.025 / len(table)) / Z
        table = table[["qini"]].assign(qini_low=table.qini - margin, qini_high=table.qini + margin)
        ranks = self.held_out[1].nunique() > 1
        return table.assign(varies=ranks & (table.qini_low > 0))

    @cached_property
    def fifths(self) -> dict[Any, pd.DataFrame]:
        """For each arm, the predicted and the measured effect in each fifth of held-out rows."""
        return {arm: group_effects(*pair, **self.options) for arm, pair in self._pairs.items()}

    @cached_property
    def drivers(self) -> pd.DataFrame:
        """For each arm whose effect varies, the features that its predictions follow, best first.

        `share` of the predictions' variance lies between groups of the feature's values. `gap` is
        the measured effect in the group predicted `highest` less that in the `lowest`.
        """
        test, _ = self.held_out
        varying = self.heterogeneity.index[self.heterogeneity.varies]
        rows = []
        for name, column in test.features.items() if len(varying) else ():
            segments = Segments.of(column)
            if (segments.sizes >= SMALLEST_SEGMENT * len(test)).sum() > 1:
                rows += [{"feature": name} | self._driver(segments, arm) for arm in varying]
        return pd.DataFrame(rows, columns=DRIVER_COLUMNS).sort_values("share", ascending=False)

    @cached_property
    def verdict(self) -> Verdict:
        """Whether targeting beats every simple policy on the held-out rows, and by how much."""
        return judge_targeting(*self.held_out, **self.terms | self.options)

    @cached_property
    def held_out(self) -> tuple[Experiment, pd.DataFrame]:
        """The test half, and each arm's effects for it from models that saw none of its rows."""
        _ = self.averages  # refuses arms that do not overlap
        train, test = self.experiment.split(seed=self.options["seed"])
        return test, arm_effects(self._fit(train), test.features)

    def targets(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each customer's id, effects and `recommended_arm`; without `new`, out of fold.

        Unless the verdict is that targeting helps, the arms go by the average effects alone.
        """
        if new is not None:
            # A missing column is named before anything is fitted.
            encode(as_pandas(new).head(0), self.experiment.encoding)
            return self._targeting.targets(new)
        return self._targeting.listed(arm_effects(self._refitted), self.ids)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what makes the list to a .zip file. Then use `load(path).targets(new)`."""
        archive.write(self._targeting, path)

    @cached_property
    def _targeting(self) -> Targeting:
        averages = None if self.verdict.helps else self.averages.effect.to_dict()
        models = {arm: learners.model for arm, learners in self._refitted.items()}
        return Targeting(self.experiment.arms[0], models, averages, self.terms, self.unit)

    def _driver(self, segments: Segments, arm: Any) -> dict[str, Any]:
        test, effects = self.held_out
        predicted = effects[arm].to_numpy()
        means = segments.means(predicted)
        large = np.flatnonzero(segments.sizes >= SMALLEST_SEGMENT * len(test))
        lowest, *_, highest = large[np.argsort(means[large])]

        scores = checked_scores(test, **self.options).values[:, test.arms.index(arm) - 1]
        gap = segments.difference(scores, highest, lowest, test.unit)
        return {
            "arm": arm,
            "share": means[segments.codes].var() / predicted.var(),
            "highest": segments.labels[highest],
            "lowest": segments.labels[lowest],
        } | gap.columns("gap")

    @cached_property
    def _pairs(self) -> dict[Any, tuple[Experiment, pd.Series]]:
        test, effects = self.held_out
        return {
            arm: (test.contrast(arm), effects.iloc[np.isin(test.arm, [0, code]), code - 1])
            for code, arm in enumerate(test.arms[1:], start=1)
        }

    @cached_property
    def _refitted(self) -> dict[Any, Learners]:
        return self._fit(self.experiment)

    def _fit(self, data: Experiment) -> dict[Any, Learners]:
        settings = {"learners": ["stack"], "seed": self.options["seed"], **self.models}
        return {arm: fit_learners(data.contrast(arm), **settings) for arm in data.arms[1:]}
