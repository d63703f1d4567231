"""Whether `average_effect` covers the truth, or rightly refuses, on designs drawn at random.

    python benchmarks/hard_cases.py

Seeds below `FIRST_SEED` were used in development. `hard_designs.py` has the grammar.
"""

from typing import Any

import numpy as np
from hard_designs import Design
from stored import store

from helpers import Experiment, average_effect, simulate

FIRST_SEED, DESIGNS = 10_000, 630


def analyse(seed: int) -> dict[str, Any]:
    """One design, and its interval or the start of its refusal."""
    design = Design.at_random(seed)
    table = design.table()
    by_arm = table.groupby("arm").y
    row = {
        "design": seed,
        "assignment": design.assignment,
        "outcome": design.outcome,
        "rows": design.rows,
        "events": by_arm.agg(lambda y: (y != y.median()).sum()).min(),
        "truth": design.truth(),
    }
    try:
        effect = average_effect(Experiment.from_frame(table, **design.options(table)))
    except ValueError as refusal:
        return row | {"low": np.nan, "high": np.nan, "refusal": str(refusal).split(":")[0][:60]}
    return row | {"low": effect.low, "high": effect.high, "refusal": ""}


def main() -> None:
    results = simulate.repeat(lambda seed: analyse(FIRST_SEED + seed), DESIGNS)
    note = "Simulated designs. events: rows of the sparser arm that lack its usual outcome."
    store("hard_cases", results, note)


if __name__ == "__main__":
    main()
