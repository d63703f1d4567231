"""What more rows buy, and what leaving out non-events costs, on simulated Criteo-shaped data.

python benchmarks/scaling.py
"""

import time
from unittest.mock import patch

import pandas as pd
from stored import store

from helpers import evaluate, fit_learners, simulate
from helpers.nuisance import sampling

SEEDS = {14_000: 10, 140_000: 8, 1_400_000: 5, 14_000_000: 3}
FRESH = simulate.adverts(200_000, seed=1_000)


def by_size(rows: int, seed: int) -> pd.DataFrame:
    """Fit to half of the rows, as one would with a real file, and evaluate on the other half."""
    train, test = simulate.adverts(rows, seed=seed).experiment(True).split(seed=seed)
    learners = fit_learners(train, seed=seed)
    effects, truth = learners.predict(FRESH.features), FRESH.truth.effect
    qini = evaluate(test, learners.predict(test.features)["stack"]).iloc[0]
    table = pd.DataFrame(
        {"error": FRESH.error(effects) / truth.std(), "average": effects.mean() / truth.mean()}
    )
    table.loc["stack", ["qini", "qini_width"]] = qini["qini"], qini["qini_high"] - qini["qini_low"]
    return table.rename_axis("learner").reset_index().assign(rows=rows, seed=seed)


def by_sample(kept_per_event: float, seed: int) -> dict[str, float]:
    experiment = simulate.adverts(700_000, seed=seed).experiment(True)
    start = time.process_time()
    with patch.object(sampling, "KEPT_PER_EVENT", kept_per_event):
        learners = fit_learners(experiment, seed=seed)
    return {
        "kept_per_event": kept_per_event,
        "seed": seed,
        "cpu_seconds": time.process_time() - start,
        "share_fitted": (learners.row_weights > 0).mean(),
        "error": FRESH.error(learners.predict(FRESH.features)["stack"]) / FRESH.truth.effect.std(),
    }


if __name__ == "__main__":
    tables = [by_size(rows, seed) for rows, seeds in SEEDS.items() for seed in range(seeds)]
    note = "error: RMSE over the effect's standard deviation. average: its mean over the true one."
    store("scaling_rows", pd.concat(tables), note)
    kept = (sampling.KEPT_PER_EVENT, 1e6)
    samples = [by_sample(count, seed) for count in kept for seed in range(5)]
    store("scaling_sample", pd.DataFrame(samples), "The stack, fitted to 700,000 simulated rows.")
