"""Dates as people type them, with the day, the month or the year first."""

import pandas as pd

YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b"
YEAR_FIRST = {True: r"\3-\2-\1", False: r"\3-\1-\2"}  # by whether the day came first
CENTURIES = {r"^([0-3]\d-\d)": r"20\1", r"^([4-9]\d-\d)": r"19\1"}  # 1940 to 2039
IMPOSSIBLE_MONTH = r"\d{4}\D(1[3-9]|[2-9]\d)"
# Three numbers with no padding, no time and no full year at the end, as in 10.11.12.
VERSION = r"[1-9]\d*\.[1-9]\d?\.[1-9]\d?"
TIME_ZONE = r":\d\d(?:\.\d+)? ?[-+]\d\d"


def may_be_versions(values: pd.Series) -> bool:
    return bool(values.str.fullmatch(VERSION).all())


def readings(values: pd.Series) -> dict[bool, pd.Series]:
    """The dates under each order that suits all the `values`, by whether the day comes first."""
    # With dots the day always comes first, and with the year first there is only one order.
    has_dots = values.str.match(r"\d\d?\.").any()
    has_two_orders = values.str.match(YEAR_LAST).any() and not has_dots
    found = {}
    for dayfirst in (True, False) if has_two_orders else (True,):
        dates = _parse(_year_first(values, dayfirst))
        if dates.notna().all():
            found[dayfirst] = dates
    return found


def _year_first(values: pd.Series, dayfirst: bool) -> pd.Series:
    ordered = values.str.replace(YEAR_LAST, YEAR_FIRST[dayfirst], regex=True)
    for short_year, full_year in CENTURIES.items():
        ordered = ordered.str.replace(short_year, full_year, regex=True)
    return ordered


def _parse(values: pd.Series) -> pd.Series:
    """Times in UTC, with a gap for each value that is not a date."""
    dates = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True).dt.as_unit("us")
    # The lenient parser would swap an impossible month with its day.
    if dates.hasnans and not values.str.match(IMPOSSIBLE_MONTH).any():
        rest = pd.to_datetime(values[dates.isna()], format="mixed", errors="coerce", utc=True)
        dates = dates.fillna(rest.dt.as_unit("us"))
    return dates.dt.tz_localize(None)


def choose(values: pd.Series, options: dict[bool, pd.Series], dayfirst: bool | None) -> bool:
    """Whether the day comes first in `values`, among the `options` that `readings` gave."""
    if len(options) == 1:
        return next(iter(options))
    if dayfirst is not None:
        return dayfirst
    doubtful = values[options[True] != options[False]]
    if doubtful.empty:
        return True
    raise ValueError(
        f"In column {values.name!r}, {doubtful.iloc[0]!r} could have the day or the month first. "
        "Give dayfirst=True or dayfirst=False."
    )
