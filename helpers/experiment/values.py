"""Reading one column as labels or as numbers, whatever its dtype."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from helpers.columns import spelling

NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
DURATIONS = {"timedelta64", "timedelta"}
DATES = {"datetime64", "datetime", "date"}


def as_pandas(table: Any) -> pd.DataFrame:
    """A Polars or Arrow table as a pandas one. Anything else is left as it is."""
    return table.to_pandas() if hasattr(type(table), "to_pandas") else table


def kind_of(column: pd.Series) -> str:
    """Whether a column holds a "number", a "date" or a "category"."""
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held in NUMERIC | DURATIONS:
        return "number"
    return "date" if held in DATES else "category"


def as_numbers(column: pd.Series) -> np.ndarray:
    """A column of numbers, dates (as days) or durations (as days), with NaN in its gaps."""
    if kind_of(column) == "date":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if pd.api.types.infer_dtype(column, skipna=True) in DURATIONS:
        column = pd.to_timedelta(column) / pd.Timedelta(days=1)
    values = column.to_numpy(np.float32 if column.dtype == "float32" else float, na_value=np.nan)
    if unusable := int((np.abs(values) > np.finfo(np.float32).max).sum()):
        raise ValueError(
            f"Column {column.name!r} has {unusable:,} infinite or enormous values, perhaps from "
            "a division by zero. Replace them with numbers or leave them empty."
        )
    return values


def in_words(value: float, kind: str) -> str:
    """One of the values from `as_numbers`, as the reader would write it."""
    if kind == "date":
        return str(np.datetime64(int(value // 1), "D"))
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def read_labels(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's code, or -1 for a blank, and each label in the commonest of its spellings."""
    codes, found = pd.factorize(column)
    labels = found.tolist()
    counts = np.bincount(codes[codes >= 0])
    merged, _ = pd.factorize(np.array([spelling(each) or None for each in labels], dtype=object))
    # Rarest first, so that the commonest spelling is the one that stays.
    usual = {merged[place]: labels[place] for place in np.argsort(counts, kind="stable")}
    names = [usual[code] for code in range(merged.max(initial=-1) + 1)]
    trimmed = [name.strip() if isinstance(name, str) else name for name in names]
    return np.append(merged, -1)[codes], trimmed


def commonest_first(codes: np.ndarray) -> np.ndarray:
    """The codes by frequency and then by first appearance, so that names do not matter."""
    return np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")


def find_label(typed: Any, labels: Sequence[Any]) -> int | None:
    """The place among `labels` of one that may be typed in another case, or as text."""
    if typed is None:
        return None
    wanted = spelling(typed)
    if amount := re.fullmatch(r"[$€£]?(-?\d*\.?\d+) ?([%€]?)", wanted):
        typed = float(amount[1]) / (100 if amount[2] == "%" else 1)
    for place, label in enumerate(labels):
        if spelling(label) == wanted or label == typed:
            return place
    return None


def by_arm(given: Mapping[Any, Any], arms: Sequence[Any], option: str) -> dict[Any, Any]:
    """`given`, keyed by the experiment's own labels. Every treated arm must be in it, once."""
    places = [find_label(label, arms) for label in given]
    if len(set(places)) < len(places) or set(places) - {0} != set(range(1, len(arms))):
        raise ValueError(
            f"Give {option}= as a dict with one entry for each of {list(arms[1:])}, "
            f"not for {list(given)}."
        )
    return {
        arms[place]: value for place, value in zip(places, given.values(), strict=True) if place
    }


def in_order(values: Any, index: pd.Index, name: str) -> Any:
    """A Series or table with the rows of `index`, matched by label. Other values are as given."""
    if not isinstance(values, pd.Series | pd.DataFrame) or values.index.equals(index):
        return values
    if not (values.index.is_unique and index.is_unique):
        raise ValueError(
            f"The {name} are not in the order of the rows, and index labels repeat, so they "
            "cannot be matched. Give them the same index as the rows, in the same order."
        )
    return values.reindex(index)
