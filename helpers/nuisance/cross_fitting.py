"""What every regression on one experiment shares: its folds, inputs and groupings."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from helpers.arrays import in_chunks
from helpers.experiment import Experiment
from helpers.experiment.encoding import code_columns
from helpers.experiment.values import in_order
from helpers.models.default import fold_count
from helpers.models.groups import Grouping
from helpers.models.inputs import Inputs
from helpers.models.interactions import Product
from helpers.models.regressions import Regressions
from helpers.models.task import Regression
from helpers.nuisance.structure import find_groupings, products_in_arms


@dataclass(frozen=True, eq=False)
class CrossFitting:
    experiment: Experiment
    folds: np.ndarray
    inputs: Inputs
    groupings: tuple[Grouping, ...]
    seed: int

    @classmethod
    def of(
        cls, experiment: Experiment, folds: int | np.ndarray | None = None, seed: int = 0
    ) -> "CrossFitting":
        labels = _assign_folds(experiment, folds, seed)
        inputs = Inputs.fit(experiment.matrix, code_columns(experiment.encoding))
        plain = cls(experiment, labels, inputs, find_groupings(experiment), seed)
        return plain.with_products(products_in_arms)

    def with_products(self, find: Callable[[Experiment, Inputs], list[Product]]) -> "CrossFitting":
        # With known odds, a pattern that the models miss costs precision but causes no bias.
        if self.experiment.propensity is not None:
            return self
        products = [*self.inputs.products, *find(self.experiment, self.inputs)]
        return replace(self, inputs=self.inputs.with_products(self.experiment.matrix, products))

    def regressions(self, weight: np.ndarray | float = 1.0) -> Regressions:
        """The rows whose `weight` is above 0, ready to be fitted."""
        weight = np.broadcast_to(weight, len(self.folds))
        kept = Regressions.on(self.experiment.matrix, self.inputs, self.folds, weight)
        return replace(kept, groupings=self.groupings)

    def out_of_fold(self, *regressions: Regression) -> np.ndarray:
        """A column of predictions from each regression, for every row of the experiment."""

        def answer(some: np.ndarray, fold: int | None) -> np.ndarray:
            rows = self.inputs.rows(self.experiment.matrix.take(some, axis=0), fold)
            return np.column_stack([regression.predict(rows) for regression in regressions])

        return in_chunks(answer, len(self.folds), self.folds)


def _assign_folds(experiment: Experiment, folds: int | np.ndarray | None, seed: int) -> np.ndarray:
    """Fold labels from a count, from the caller's own labels, or from the size of the data."""
    if folds is None:
        folds = fold_count(len(experiment))
    if isinstance(folds, int | np.integer):
        count, labels = int(folds), experiment.folds(int(folds), seed)
    else:
        given = in_order(folds, experiment.features.index, "fold labels")
        labels, names = pd.factorize(np.ravel(given), sort=True)
        count = len(names)
        if count < 2 or len(labels) != len(experiment) or labels.min() < 0:
            raise ValueError("folds= must be a count of 2 or more, or a fold label for every row.")
        unit = experiment.unit
        if unit is not None and len(np.unique(unit * count + labels)) > len(np.unique(unit)):
            raise ValueError("folds= puts one unit's rows in different folds. Keep them together.")
    for code, arm in enumerate(experiment.arms):
        if not np.bincount(labels[experiment.arm == code], minlength=count).all():
            raise ValueError(f"Arm {arm!r} has no rows in some of the {count} folds. Use fewer.")
    return labels
