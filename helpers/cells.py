"""Columns of text to numbers and dates: all of a column or none of it, and never by a guess."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from helpers.columns import DATE, GAPS, ID_NAME

TEXT = pd.StringDtype("pyarrow")
DIGITS = r"[-+$€£\d\s.,/:%]+"
UNIT = r"[$€£¥₹%]|USD|EUR|GBP|CHF"
# Patterns for `fullmatch` are bracketed, or pandas 2.2 would anchor only their last alternative.
CODE = r"(0\d+|\d{16,}|\+\d{9,})"  # as a number, it would lose digits
PLAIN = r"-?\d+(\.\d*)?([eE][-+]?\d+)?"
NUMBER = {
    mark: rf"[-+]?(((\d+|[1-9]\d{{0,2}}([{group}]\d\d\d?)*[{group}]\d\d\d)([{mark}]\d*)?"
    rf"|[{mark}]\d+)([eE][-+]?\d+)?|[iI]nf(inity)?)"
    for mark, group in {".": ", '’", ",": ". '’"}.items()
}
YEAR_LAST = r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b"


def trim(column: pd.Series) -> pd.Series:
    """Text without the spaces round it, and with a gap where nothing is left."""
    trimmed = column.astype(TEXT).str.strip().str.strip("\u200b\ufeff")
    return trimmed.mask((trimmed == "").fillna(False))


def convert(
    table: pd.DataFrame,
    kept: Sequence[str],
    decimal: str | None,
    dayfirst: bool | None,
    point_is_usual: bool,
    notes: list[str],
) -> pd.DataFrame:
    """Type each column of text that is not `kept`. A clear column settles an ambiguous one."""
    columns = [table.iloc[:, place] for place in range(table.shape[1])]
    undecided: dict[int, tuple[np.ndarray, pd.Series, dict[Any, pd.Series]]] = {}
    seen: set[Any] = set()
    for place, column in enumerate(columns):
        if pd.api.types.infer_dtype(column) not in ("string", "empty"):
            continue
        codes, distinct = pd.factorize(trim(column))
        values = pd.Series(distinct, name=column.name)
        readings = {} if column.name in kept else _readings(values, codes, notes)
        for option in (decimal, dayfirst):
            if option in readings:
                readings = {option: readings[option]}
        if len(readings) == 1:
            seen |= set(readings)
        undecided[place] = codes, values, readings
    for place, (codes, values, readings) in undecided.items():
        if readings:
            values = _choose(values, readings, seen, point_is_usual)
        elif values.empty:
            values = values.astype(float)
        else:
            values = pd.Series(values.to_numpy(object))
        columns[place] = values.reindex(codes).set_axis(table.index)
    return pd.concat(columns, axis=1).set_axis(table.columns, axis=1)


def _readings(values: pd.Series, codes: np.ndarray, notes: list[str]) -> dict[Any, pd.Series]:
    """Each way to read all the distinct values: by decimal mark, or by whether days come first."""
    # Plain decimals are the bulk of a large file, and need none of the care below.
    clear = values.head(100).str.fullmatch(r"-?\d+\.(\d\d?|\d{4,})").any()
    if clear and not ID_NAME.search(str(values.name)) and values.str.fullmatch(PLAIN).all():
        return {".": values.astype("float64[pyarrow]").astype(float)}
    plain = values.copy()
    if (odd := values.str.contains(r"[^ -~]")).any():
        plain[odd] = values[odd].str.normalize("NFKC").str.replace("−", "-")
    has_unit = plain.str.contains(UNIT)
    units = set(plain[has_unit].str.replace(rf"^.*?({UNIT}).*$", r"\1", regex=True).unique())
    if len(units) == 1 and (units != {"%"} or has_unit.mean() > 0.5):
        plain = plain.str.replace(rf" *({UNIT}) *", "", regex=True)
    # Beside a few amounts, "none" is an offer or a count; beside many it is Python's gap.
    gaps = plain.str.lower().isin([*GAPS, *["none"] * (len(values) > 12)])
    present = plain[~gaps].str.replace(r"^\(([\d.,]+)\)$", r"-\1", regex=True)
    if present.empty:
        return {}
    fits = {mark: present.str.fullmatch(pattern) for mark, pattern in NUMBER.items()}
    is_id = ID_NAME.search(str(values.name)) and (
        (codes < 0).any() or not values.str.fullmatch(r"\d+").all()
    )
    if is_id or present.str.fullmatch(CODE).any() and not present.str.contains(r"[.,]").any():
        return {}
    readings: dict[Any, pd.Series] = {}
    for mark in (mark for mark, fit in fits.items() if fit.all()):
        digits = present.str.replace(rf"[^-+\w{mark}]", "", regex=True).str.replace(",", ".")
        whole = digits.str.fullmatch(r"-?\d{1,15}").all()
        numbers = digits.str.lstrip("+").astype(f"{'int' if whole else 'float'}64[pyarrow]")
        readings[mark] = numbers.astype(int if whole else float)
        if units == {"%"}:
            readings[mark] = readings[mark] / np.where(has_unit[~gaps], 100, 1)
    fits["date"] = present.str.fullmatch(f"({DATE})")
    if not readings and fits["date"].all():
        readings = _dates(present)
        if not readings:
            _warn(
                f"Column {values.name!r} has impossible dates, or days and months in both orders."
            )
    rows = pd.Series(np.bincount(codes[codes >= 0]))
    best = max(fits.values(), key=lambda fit: rows[~gaps][fit].sum())
    either = fits["."] | fits[","] | fits["date"]
    share = max(either.mean(), rows[~gaps][either].sum() / rows.sum())
    if not readings and not best.all() and share > 0.8:
        stray = best.index[~best][0]
        _warn(
            f"Column {values.name!r} mostly holds numbers or dates, but row "
            f"{(codes == stray).argmax() + 1:,} below the header has {values[stray]!r}."
        )
    if readings and gaps.any():
        notes.append(f"Read {values[gaps].tolist()} in column {values.name!r} as missing.")
    return readings


def _warn(problem: str) -> None:
    warnings.warn(f"{problem} It is left as text: mend it, or list it in text=.", stacklevel=5)


def _dates(values: pd.Series) -> dict[Any, pd.Series]:
    readings = {}
    for dayfirst, order in {True: r"\4-\3-\1", False: r"\4-\1-\3"}.items():
        ordered = values.str.replace(YEAR_LAST, order, regex=True)
        if not dayfirst and values.str.match(r"\d\d?\.").any():
            continue  # with dots, the day always comes first
        for start, century in {r"^([0-3]\d-\d)": r"20\1", r"^([4-9]\d-\d)": r"19\1"}.items():
            ordered = ordered.str.replace(start, century, regex=True)
        dates = pd.to_datetime(ordered, format="ISO8601", errors="coerce", utc=True)
        # The lenient parser would swap an impossible month with its day.
        if not ordered.str.match(r"\d{4}\D(1[3-9]|[2-9]\d)").any():
            rest = pd.to_datetime(ordered[dates.isna()], format="mixed", errors="coerce", utc=True)
            dates = dates.dt.as_unit("us").fillna(rest.dt.as_unit("us"))
        if dates.notna().all():
            readings[dayfirst] = dates.dt.tz_localize(None)
    return readings


def _choose(
    values: pd.Series, readings: dict[Any, pd.Series], seen: set[Any], point_is_usual: bool
) -> pd.Series:
    first, *others = readings.values()
    if not others or (first == others[0]).all():
        return first
    if len(settled := seen & set(readings)) == 1:
        return readings[settled.pop()]
    example = values[(first != others[0]).idxmax()]
    if "." in readings and point_is_usual and "," not in example:
        return readings["."]
    doubt = (
        "a decimal mark or a mark between thousands. Give decimal='.' or decimal=','"
        if "." in readings
        else "the day or the month first. Give dayfirst=True or dayfirst=False"
    )
    raise ValueError(f"In column {values.name!r}, {example!r} could have {doubt}.")
