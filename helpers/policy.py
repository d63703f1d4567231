"""Whom to treat, at a cost and under a budget, and what that is worth on held-out rows.

Throughout, `value` is the money that one unit of outcome brings (negative for churn), `costs` is
the cost of treating one customer (a number, or one for each treated arm), and `budget` is the
most that may be spent per customer in the table, treated or not: the total over the list's length.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from helpers.estimate import POWER, Estimate, Z, mean_estimate, unit_totals
from helpers.evaluation import align_effects
from helpers.experiment import Experiment
from helpers.experiment.roles import read_ids
from helpers.experiment.values import as_pandas
from helpers.learners import EffectModel, Learners
from helpers.nuisance import doubly_robust_scores
from helpers.provenance import KEY

Costs: TypeAlias = float | Mapping[Any, float]
Policy: TypeAlias = pd.Series | np.ndarray  # an arm's label for each row
TARGETED, LIKELIEST = "by effect", "by likelihood"
ROUNDING = 1 + 1e-9  # so that ten costs of 0.1 fit into 1


def arm_effects(
    fitted: Mapping[Any, Learners], features: pd.DataFrame | None = None, learner: str = "stack"
) -> pd.DataFrame:
    """A column of effects for each arm in `fitted`, which remembers the rows that were fitted.

    Without `features`, the effects are for all the fitted experiment's rows, out of fold.
    """
    if not fitted:
        raise ValueError("fitted must be a dict with fitted learners for each treated arm.")
    for arm, learners in fitted.items():
        if arm != learners.model.arms[1] or learner not in learners.columns:
            raise ValueError(f"fitted[{arm!r}] must be fitted to that arm, with {learner!r}.")
    columns = {
        arm: _out_of_fold(learners, learner) if features is None else learners.predict(features)
        for arm, learners in fitted.items()
    }
    index = next(iter(columns.values())).index
    table = pd.DataFrame({arm: each[learner].to_numpy() for arm, each in columns.items()}, index)
    marks = "".join(each.attrs.get(KEY, "") for each in columns.values())
    table.attrs = {KEY: marks} if marks else {}
    return table


def _out_of_fold(learners: Learners, learner: str) -> pd.DataFrame:
    """One contrast's effects for the rows of all arms. It has never seen those of the others."""
    contrast = learners.nuisances.experiment
    whole = contrast if contrast.whole is None else contrast.whole
    is_fitted = np.isin(whole.arm, [0, whole.arms.index(contrast.arms[1])])
    effects = np.empty(len(whole))
    effects[is_fitted] = learners.out_of_fold[learner]
    effects[~is_fitted] = learners.model.effects(whole.matrix[~is_fitted])[learner]
    return pd.DataFrame({learner: effects}, whole.features.index)


def untreated_outcome(fitted: Mapping[Any, Learners], features: pd.DataFrame) -> pd.Series:
    """mu_0(x), such as the likelihood to buy if left alone: what a response model ranks by."""
    features, learners = as_pandas(features), next(iter(fitted.values()))
    return pd.Series(learners.model.untreated_outcome(features), index=features.index)


def recommend(
    effects: pd.DataFrame,
    *,
    control: Any,
    value: float,
    costs: Costs,
    budget: float | None = None,
    seed: int = 0,
) -> pd.Series:
    """Each row's most profitable arm, or `control`, from a column of effects for each arm.

    Under a budget, upgrades to a dearer arm are bought in order of profit per unit of cost, ties
    at random, until one does not fit. That is within one customer's profit of the optimum.
    """
    arms = [control, *effects.columns]
    cost = _read_terms(arms, value, costs, budget)
    numbers = effects.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if gaps := (~np.isfinite(numbers)).any(axis=1).sum():
        raise ValueError(f"The effects have no number in {gaps:,} of {len(effects):,} rows.")
    profit = value * np.column_stack([np.zeros(len(numbers)), numbers]) - cost
    choice = profit.argmax(axis=1)
    if budget is not None and cost[choice].sum() > budget * len(choice) * ROUNDING:
        order = np.random.default_rng(seed).permutation(len(choice))
        choice[order] = _ration(profit[order], cost, budget * len(choice) * ROUNDING)
    policy = pd.Series(pd.Index(arms).take(choice), index=effects.index, name="arm")
    policy.attrs = effects.attrs
    return policy


@dataclass(frozen=True, eq=False, repr=False)
class Targeting:
    """What a saved campaign is: all that makes a list for new customers, and none of its rows."""

    control: Any
    models: dict[Any, EffectModel]
    # To go by, unless targeting was shown to help.
    averages: dict[Any, float] | None
    terms: dict[str, Any]
    unit: str | None

    def __repr__(self) -> str:
        return f"Targeting({', '.join(map(repr, self.models))} against {self.control!r})"

    def targets(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        """Each new customer's id, effects and `recommended_arm`, as the campaign would give."""
        if new is None:
            raise ValueError("A saved campaign has no customers of its own. Pass a table of them.")
        new = as_pandas(new)
        effects = {
            arm: model.predict(new)["stack"].to_numpy() for arm, model in self.models.items()
        }
        return self.listed(pd.DataFrame(effects), read_ids(new, self.unit))

    def listed(self, effects: pd.DataFrame, ids: pd.Series) -> pd.DataFrame:
        effects = effects.groupby(ids.to_numpy(), sort=False).mean()
        basis = effects if self.averages is None else pd.DataFrame(self.averages, effects.index)
        policy = recommend(basis, control=self.control, **self.terms)
        listed = effects.add_prefix("effect_").assign(recommended_arm=policy)
        return listed.rename_axis([ids.name]).reset_index()


def policy_values(
    experiment: Experiment,
    policies: Mapping[str, Policy],
    *,
    value: float,
    costs: Costs,
    budget: float | None = None,
    allow_fitted_rows: bool = False,
    extrapolate: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """The worth per held-out customer of `policies`, and of the alternatives that need no model.

    Beside the share `treated` and the `cost`, `profit` is over treating nobody, and `lead` is the
    first policy's paired advantage over the row's. Both have `_low` and `_high` columns.
    """
    cost = _read_terms(experiment.arms, value, costs, budget)
    if not policies:
        raise ValueError("policies must be a dict with at least one named policy.")
    shares = {}
    for name, policy in policies.items():
        choice = _read_policy(experiment, policy, allow_fitted_rows)
        if budget is not None and (spent := cost[choice].mean()) > budget * ROUNDING**2:
            raise ValueError(f"{name!r} costs {spent:.4g} a customer; the budget is {budget:.4g}.")
        shares[name] = np.eye(len(cost))[choice, 1:]
    simple = _without_a_model(experiment.arms, cost, np.inf if budget is None else budget)
    if taken := set(shares) & set(simple):
        raise ValueError(f"The names {sorted(taken)} belong to the alternatives. Choose others.")
    shares |= simple
    net = value * doubly_robust_scores(experiment, seed=seed, extrapolate=extrapolate) - cost[1:]
    event = np.array([_event_size(column, experiment.unit) for column in net.T])

    def worth(share: np.ndarray) -> Estimate:
        # Policies may differ on a few rows that happen to hold no buyer, and so look free of noise.
        # As in the "plus four" interval for a proportion, the variance gets four more events.
        plain = mean_estimate(np.einsum("ij,ij->i", net, share), experiment.unit)
        unseen = 2 * np.abs(share * event).max() / len(net)
        return Estimate(plain.value, float(np.hypot(plain.se, unseen)))

    first, rows = next(iter(shares.values())), {}
    for name, share in shares.items():
        rows[name] = (
            {"treated": share.mean(axis=0).sum(), "cost": share.mean(axis=0) @ cost[1:]}
            | worth(share).columns("profit")
            | worth(first - share).columns("lead")
        )
    return pd.DataFrame.from_dict(rows, orient="index")


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """What `judge_targeting` found. It prints as a sentence or two."""

    helps: bool  # whether the policy clearly beats every alternative
    rival: str  # the alternative without a model that did best
    lead: Estimate  # over that rival, per customer
    rows_needed: int | None  # held-out rows for 80% power at the measured leads, if any would do
    claimed: float  # the profit per customer that the effects themselves promise
    policy: pd.Series  # each held-out row's recommended arm
    values: pd.DataFrame  # from `policy_values`

    def __repr__(self) -> str:
        return textwrap.fill(str(self), 80, break_on_hyphens=False)

    def __str__(self) -> str:
        lead = f'Its lead per customer over the best alternative, "{self.rival}", is {self.lead}.'
        if self.helps:
            return f"Targeting helps. {lead}"
        if self.lead == Estimate(0, 0):
            lead = f'The recommended policy is simply "{self.rival}", which needs no model.'
            advice = "No number of held-out rows would show a benefit over that."
        elif self.rows_needed is None:
            advice = "If that is all it gains, no number of held-out rows would show a benefit."
        else:
            advice = f"If that is right, about {self.rows_needed:,} held-out rows would show it."
        return f"This experiment cannot show that targeting helps. {lead} {advice}"


def judge_targeting(
    experiment: Experiment,
    effects: pd.DataFrame,
    *,
    value: float,
    costs: Costs,
    budget: float | None = None,
    likelihood: pd.Series | np.ndarray | None = None,
    allow_fitted_rows: bool = False,
    extrapolate: bool = False,
    seed: int = 0,
) -> Verdict:
    """Whether the recommended policy beats every alternative that needs no model, on held-out rows.

    If all customers respond alike, one of those is the best policy there is, so "helps" is then
    wrong about 2.5% of the time at most. With `likelihood`, the table also shows the same offers
    sent to the rows where that is highest, dearest first; the verdict does not depend on it.
    """
    control, *treated = experiment.arms
    table = align_effects(experiment, effects, allow_fitted_rows)
    if set(table.columns) != set(treated):
        raise ValueError(
            f"The effects need a column for each of the arms {treated}, not {list(table.columns)}. "
            "Build them with arm_effects."
        )
    terms: dict[str, Any] = {"value": value, "costs": costs, "budget": budget, "seed": seed}
    table = table.reindex(columns=treated)  # `table[treated]` would take an arm True for a mask
    policy = recommend(table, control=control, **terms)
    policies: dict[str, Policy] = {TARGETED: policy}
    cost = _read_terms(experiment.arms, value, costs, budget)
    choice = _read_policy(experiment, policy, allow_fitted_rows)
    if likelihood is not None:
        score = align_effects(experiment, likelihood, allow_fitted_rows).to_numpy()[:, 0]
        policies[LIKELIEST] = _same_offers_by(score, policy, cost[choice], choice, seed)
    values = policy_values(
        experiment, policies, allow_fitted_rows=allow_fitted_rows, extrapolate=extrapolate, **terms
    )

    rivals = values.iloc[len(policies) :]
    leads = {
        name: Estimate(float(row.lead), float(row.lead_high - row.lead) / Z)
        for name, row in rivals.iterrows()
    }
    rival = min(leads, key=lambda name: leads[name].value)
    # A constant effect picks its customers by luck, so no lead of its own can be real.
    is_ahead = leads[rival].value > 0 and bool(np.ptp(table.to_numpy(), axis=0).any())
    helps = is_ahead and all(lead.low > 0 for lead in leads.values())
    needed = max(_rows_needed(lead, len(table)) for lead in leads.values()) if is_ahead else None

    effect_by_arm = np.column_stack([np.zeros(len(table)), table])
    promised = effect_by_arm[np.arange(len(table)), choice]
    claimed = float((value * promised - cost[choice]).mean())
    return Verdict(helps, rival, leads[rival], needed, claimed, policy, values)


def _same_offers_by(
    score: np.ndarray, policy: pd.Series, cost: np.ndarray, choice: np.ndarray, seed: int
) -> pd.Series:
    """A policy's offers, dealt out again so that the highest scores get the dearest."""
    shuffled = np.random.default_rng(seed).permutation(len(score))
    lowest_first = shuffled[np.argsort(score[shuffled], kind="stable")]
    rank = np.argsort(lowest_first)
    cheapest_first = np.lexsort([choice, cost])
    return policy.iloc[cheapest_first[rank]].set_axis(policy.index)


def _rows_needed(lead: Estimate, rows: int) -> int:
    """How many rows would show a lead of this size four times in five, to two digits."""
    needed = rows * ((Z + POWER) * lead.se / lead.value) ** 2
    return int(float(f"{needed:.2g}"))


def _read_terms(
    arms: Sequence[Any], value: float, costs: Costs, budget: float | None
) -> np.ndarray:
    """Check the terms of a decision, and return each arm's cost, the control's 0 first."""
    treated = list(arms[1:])
    if not treated or len(set(arms)) < len(arms):
        raise ValueError(f"Name a control and treated arms that all differ, not {list(arms)}.")
    by_arm = (
        dict(costs) if isinstance(costs, Mapping | pd.Series) else dict.fromkeys(treated, costs)
    )
    if by_arm.pop(arms[0], 0) != 0 or set(by_arm) != set(treated):
        raise ValueError(f"costs= needs a cost for each of {treated} and no other, not {costs}.")
    cost = np.array([0, *(by_arm[arm] for arm in treated)], dtype=float)
    if not (np.isfinite(cost) & (cost >= 0)).all():
        raise ValueError(f"costs= must be numbers of 0 or more, not {costs}.")
    if not np.isfinite(value) or value == 0:
        raise ValueError(f"value= must be what a unit of outcome gains or loses, not {value}.")
    if budget is not None and not budget >= 0:
        raise ValueError(f"budget= must be 0 or more per customer, or None, not {budget}.")
    return cost


def _read_policy(experiment: Experiment, policy: Policy, allow_fitted_rows: bool) -> np.ndarray:
    """Each row's position in the experiment's arms under a policy."""
    codes, labels = pd.factorize(pd.Series(policy), use_na_sentinel=False)
    if unknown := [label for label in labels if pd.isna(label) or label not in experiment.arms]:
        raise ValueError(f"A policy holds {unknown[:5]}; the arms are {list(experiment.arms)}.")
    choice: Policy = np.array([experiment.arms.index(label) for label in labels])[codes]
    if isinstance(policy, pd.Series):
        choice = pd.Series(choice, index=policy.index, name="policy")
        choice.attrs = policy.attrs
    return align_effects(experiment, choice, allow_fitted_rows).to_numpy(int)[:, 0]


def _ration(profit: np.ndarray, cost: np.ndarray, total: float) -> np.ndarray:
    """The greedy solution of the multiple-choice knapsack. Earlier rows win ties."""
    rows = np.arange(len(profit))
    # Each row climbs from its best free arm, always by the upgrade with the best rate of return.
    path, rates = (
        [np.where(cost == 0, profit, -np.inf).argmax(axis=1)],
        [np.full(len(rows), np.inf)],
    )
    for _ in range(len(np.unique(cost)) - 1):
        extra, gain = cost - cost[path[-1], None], profit - profit[rows, path[-1], None]
        rate = np.divide(gain, extra, out=np.zeros_like(gain), where=extra > 0)
        path.append(rate.argmax(axis=1))
        rates.append(np.minimum(rate[rows, path[-1]], rates[-1]))
    ladder, rate = np.column_stack(path), np.column_stack(rates[1:])
    steps = np.flatnonzero(rate > 0)
    steps = steps[np.argsort(-rate.ravel()[steps], kind="stable")]
    bought = steps[np.cumsum(np.diff(cost[ladder]).ravel()[steps]) <= total]
    return ladder[rows, np.bincount(bought // rate.shape[1], minlength=len(rows))]


def _without_a_model(arms: Sequence[Any], cost: np.ndarray, budget: float) -> dict[str, np.ndarray]:
    """Each treated arm's share under every policy that could be best if all customers are alike."""
    only = np.eye(len(arms))[:, None, 1:]
    shares = {"nobody": only[0]}
    shares |= {f"{arms[a]} to all": only[a] for a in range(1, len(arms)) if cost[a] <= budget}
    for cheap, dear in permutations(range(len(arms)), 2):
        if cost[cheap] < budget < cost[dear]:
            part = (budget - cost[cheap]) / (cost[dear] - cost[cheap])
            name = f"{arms[dear]} at random" + (f", else {arms[cheap]}" if cheap else "")
            shares[name] = part * only[dear] + (1 - part) * only[cheap]
    return shares


def _event_size(scores: np.ndarray, unit: np.ndarray | None) -> float:
    """The size of the deviations that make up the variance: for a rare outcome, one buyer's."""
    squares = unit_totals(scores - scores.mean(), unit) ** 2
    return float(np.sqrt(squares @ squares / squares.sum())) if squares.any() else 0.0
