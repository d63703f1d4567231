"""From an encoded matrix to the default model's inputs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from helpers.arrays import sample
from helpers.models.interactions import Product, multiply
from helpers.models.standardiser import FITTING_ROWS, Standardiser
from helpers.models.task import Rows


@dataclass(frozen=True, eq=False)
class Inputs:
    """The standardised columns, followed by any products of them."""

    codes: tuple[int, ...]  # columns that name a group, and must not be read as amounts
    standardiser: Standardiser
    products: tuple[Product, ...] = ()
    product_standardiser: Standardiser | None = None

    @classmethod
    def fit(cls, matrix: np.ndarray, codes: Iterable[int] = ()) -> "Inputs":
        codes = tuple(codes)
        return cls(codes, Standardiser.fit(_without(codes, sample(matrix, FITTING_ROWS))))

    def with_products(self, matrix: np.ndarray, products: Iterable[Product]) -> "Inputs":
        products = tuple(dict.fromkeys(products))
        if not products:
            return self
        columns = multiply(self.standardise(sample(matrix, FITTING_ROWS)), products)
        return replace(self, products=products, product_standardiser=Standardiser.fit(columns))

    def standardise(self, matrix: np.ndarray) -> np.ndarray:
        return self.standardiser.transform(_without(self.codes, matrix))

    def rows(self, matrix: np.ndarray, fold: int | None = None) -> Rows:
        rows = Rows(matrix, self.standardise(matrix), fold)
        if self.product_standardiser is None:
            return rows
        products = multiply(rows.inputs, self.products)
        return rows.with_inputs(self.product_standardiser.transform(products))


def _without(columns: tuple[int, ...], matrix: np.ndarray) -> np.ndarray:
    return np.delete(matrix, columns, axis=1) if columns else matrix
