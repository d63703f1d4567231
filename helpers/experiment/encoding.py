"""Feature columns to a matrix of numbers, by a rule that is learned once and then frozen."""

import warnings
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pandas as pd

from helpers.arrays import CHUNK, bulk, sample
from helpers.columns import find_columns, name_key, spelling
from helpers.experiment.values import as_numbers, commonest_first, kind_of, read_labels

# A category's commonest levels get a 0/1 column each. If there are more, a last one codes all.
FLAGGED_LEVELS = 32
MEDIAN_ROWS = 100_000  # enough for the value that fills a gap


@dataclass(frozen=True)
class Column:
    """How one feature is encoded. Gaps in numbers get the median, and a flag of their own."""

    name: str
    kind: str
    levels: tuple[object, ...] = ()
    median: float = 0.0
    has_gaps: bool = False
    origin: float = 0.0  # subtracted where float32 would blur the values
    has_times: bool = False  # a date with a time fills two columns: the day and the time of day
    flags: int = 0  # how many levels have a column of their own

    @classmethod
    def learn(cls, column: pd.Series, flagged: int) -> "Column":
        kind = kind_of(column)
        if kind == "category":
            codes, labels = read_labels(column)
            levels = tuple(labels[code] for code in commonest_first(codes))
            return cls(column.name, kind, levels, flags=min(max(len(levels), 1), flagged))

        values = as_numbers(column)
        present = values[~np.isnan(values)]
        some = sample(present, MEDIAN_ROWS) if len(present) else np.zeros(1)
        has_gaps = len(present) < len(values)
        learned = cls(column.name, kind, median=float(np.median(some)), has_gaps=has_gaps)
        if kind == "date":
            return replace(learned, has_times=bool((some % 1).any()))
        middle, reach = bulk(some)
        is_blurred = abs(middle) > reach and values.dtype != np.float32
        return replace(learned, origin=middle if is_blurred else 0.0)

    @property
    def has_codes(self) -> bool:
        return len(self.levels) > self.flags

    @property
    def part_names(self) -> list[str]:
        """A name for each column of the matrix that it fills."""
        if self.kind == "category":
            levels = self.levels[: self.flags] or [""]
            return [f"{self.name}_{level}" for level in levels] + [str(self.name)] * self.has_codes
        time, gap = f"{self.name}_time", f"{self.name}_missing"
        return [str(self.name)] + [time] * self.has_times + [gap] * self.has_gaps

    @property
    def width(self) -> int:
        return len(self.part_names)

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        if self.kind == "category":
            return self._encode_levels(column)
        return self._encode_numbers(column)

    def decode(self, parts: np.ndarray) -> pd.Series:
        """The feature again, from its columns of the matrix, to the precision of float32."""
        if self.kind == "category":
            codes = np.where(parts.any(axis=1), parts.argmax(axis=1), -1)
            codes = parts[:, -1].astype(int) if self.has_codes else codes
            return pd.Series(pd.Series([*self.levels, np.nan], dtype=object).to_numpy()[codes])
        values = pd.Series(parts[:, : 1 + self.has_times].sum(axis=1, dtype=float) + self.origin)
        if self.has_gaps:
            values = values.mask(parts[:, -1] == 1)
        return pd.to_datetime(values, unit="D") if self.kind == "date" else values

    def _encode_levels(self, column: pd.Series) -> list[np.ndarray]:
        own_codes, labels = read_labels(column)
        known = {spelling(level): code for code, level in enumerate(self.levels)}
        codes = np.array([*(known.get(spelling(label), -1) for label in labels), -1])[own_codes]
        unseen = column[(codes < 0) & (own_codes >= 0)]
        if len(unseen):
            warnings.warn(
                f"Column {self.name!r} has values that were not seen in fitting, such as "
                f"{unseen.unique()[:5].tolist()}, in {len(unseen):,} rows. "
                "They are treated as missing.",
                stacklevel=6,
            )
        flags = [codes == code for code in range(self.flags)]
        return [*flags, codes] if self.has_codes else flags

    def _encode_numbers(self, column: pd.Series) -> list[np.ndarray]:
        if column.isna().all():
            column = pd.Series(np.nan, index=column.index)
        elif kind_of(column) != self.kind:
            raise ValueError(
                f"Column {self.name!r} held {self.kind}s in fitting, but now holds values such "
                f"as {column.dropna().iloc[0]!r}. Convert it to {self.kind}s."
            )
        values = as_numbers(column)
        gaps = np.isnan(values)
        filled = np.where(gaps, self.median, values) if gaps.any() else values
        if self.origin:
            filled = filled.astype(float) - self.origin
        parts = np.divmod(filled, 1) if self.has_times else [filled]
        return [part.astype(np.float32, copy=False) for part in parts] + [gaps] * self.has_gaps


Encoding = tuple[Column, ...]


def learn_encoding(features: pd.DataFrame, flagged: int = FLAGGED_LEVELS) -> Encoding:
    """The encoding of each feature, in order of name, so that column order does not matter."""
    names = sorted(features.columns, key=lambda name: (name_key(name), str(name)))
    return tuple(Column.learn(features[name], flagged) for name in names)


def layout(encoding: Encoding) -> list[tuple[Column, int]]:
    """Each feature, with the place of its first column in the matrix."""
    starts = accumulate((column.width for column in encoding), initial=0)
    return list(zip(encoding, starts, strict=False))


def code_columns(encoding: Encoding) -> list[int]:
    """The columns of the matrix that hold codes, which no model may read as amounts."""
    return [start + column.flags for column, start in layout(encoding) if column.has_codes]


def encode(table: pd.DataFrame, encoding: Encoding) -> np.ndarray:
    """The float32 matrix, with no gaps, for the rows of `table`. Columns are found by name."""
    names = find_columns(table, [column.name for column in encoding])
    parts = []
    for column, name in zip(encoding, names, strict=True):
        parts += column.encode(table[name])
    matrix = np.empty((len(table), len(parts)), dtype=np.float32)
    # Filling a few rows at a time keeps them in the processor's cache.
    for start in range(0, len(table) if parts else 0, CHUNK):
        rows = slice(start, start + CHUNK)
        matrix[rows] = np.array([part[rows] for part in parts]).T
    return matrix


def take_features(
    features: pd.DataFrame, rows: np.ndarray, matrix: np.ndarray, encoding: Encoding
) -> pd.DataFrame:
    """Some rows of `features`. Columns that their `matrix` holds exactly become views of it."""
    matrix.flags.writeable = False
    views = {
        column.name: matrix[:, start]
        for column, start in layout(encoding)
        if features[column.name].dtype == np.float32
        and column.kind == "number"
        and not column.has_gaps
    }
    rest = features.drop(columns=list(views))[rows]
    columns = {name: views[name] if name in views else rest[name] for name in features}
    return pd.DataFrame(columns, rest.index, copy=False)
