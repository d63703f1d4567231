"""An encoded matrix as a table with named columns, for the reader's own model."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from helpers.columns import spelling
from helpers.experiment.encoding import Encoding, code_columns, layout

REFUSED_IN_NAMES = r'[\[\]<{}":,]'  # by XGBoost or by LightGBM


@dataclass(frozen=True, eq=False)
class NamedColumns:
    """A matrix with one column more than the encoding has the treatment in that one."""

    encoding: Encoding
    dtypes: dict[str, Any]  # of the features, in the reader's order
    treatment: str

    @property
    def names(self) -> list[str]:
        return [*self.dtypes, self.treatment]

    def encoded_name(self, name: str) -> str:
        return re.sub(REFUSED_IN_NAMES, "_", str(name))

    def encoded(self, matrix: np.ndarray) -> pd.DataFrame:
        """Numbers under their own names, and a 0/1 column for each level, as in `region_north`."""
        parts = [name for column in self.encoding for name in column.part_names]
        names: dict[str, None] = {}
        for part in [*parts, self.treatment][: matrix.shape[1]]:
            name = self.encoded_name(part)
            while name in names:
                name += "_"
            names[name] = None
        table = pd.DataFrame(matrix, columns=list(names), copy=False)
        return table.drop(columns=table.columns[code_columns(self.encoding)])

    def as_given(self, matrix: np.ndarray) -> pd.DataFrame:
        """The features as they stood in the reader's table, with their labels and gaps."""
        columns, end = {}, 0
        for column, start in layout(self.encoding):
            end = start + column.width
            columns[column.name] = _restored(
                column.decode(matrix[:, start:end]), self.dtypes[column.name]
            )
        if matrix.shape[1] > end:
            columns[self.treatment] = pd.Series(matrix[:, end])
        return pd.DataFrame({name: columns[name] for name in self.names if name in columns})


def _restored(values: pd.Series, dtype: Any) -> pd.Series:
    """Decoded values in the reader's own dtype, so that a selector by dtype finds them."""
    if isinstance(dtype, pd.CategoricalDtype):
        codes = {spelling(level): code for code, level in enumerate(dtype.categories)}
        found = values.map(spelling, na_action="ignore").map(codes).fillna(-1)
        return pd.Series(pd.Categorical.from_codes(found.astype(int), dtype=dtype))
    if values.dtype.kind == "M":
        in_utc = values.dt.round("s")
        zone = getattr(dtype, "tz", None)
        return in_utc if zone is None else in_utc.dt.tz_localize("UTC").dt.tz_convert(zone)
    if dtype.kind == "m":
        return pd.to_timedelta(values, unit="D")
    return (values.round() if dtype.kind in "biu" else values).astype(dtype)
