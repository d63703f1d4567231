"""How columns are found by name, and what ids, gaps and dates look like when they are typed."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|row|no|nr|number)$|^unnamed)|[a-z]I[dD]$")
# What programs write for a missing number. Among words, "NA" may be a region, and is kept.
GAPS = {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "\\n"}
GAPS |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "0000-00-00", "9999-12-31"}
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]?{MONTH}[-, ]*\d\d(?:\d\d)?|{MONTH} \d\d?,? \d{{4}})(?:(?:T|,? )\d\d?:\d\d.*)?"
)


def spelling(label: object) -> str:
    """A label without what typing varies: case, spacing, a full stop, 1.0 for 1."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split()).rstrip(".")


def require_columns(table: pd.DataFrame, names: list[str]) -> None:
    """Refuse a table in which one of `names` is absent or stands twice."""
    _require_frame(table)
    if missing := [name for name in names if name not in table.columns]:
        raise ValueError(f"The table has no column {missing}. It has {list(table.columns)}.")
    if repeated := [name for name in table.columns[table.columns.duplicated()] if name in names]:
        raise ValueError(f"The table has several columns named {repeated}. Keep one of each.")


def find_columns(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    """The table's own names for `names`, which may differ in case, spaces or underscores."""
    _require_frame(table)
    alike: dict[str, list[str]] = {}
    for name in table.columns.unique():
        alike.setdefault(name_key(name), []).append(name)
    found = []
    for name in names:
        matches = [name] if name in table.columns else alike.get(name_key(name), [name])
        if len(matches) > 1:
            raise ValueError(f"{name!r} could be any of the columns {matches}. Type one exactly.")
        found += matches
    require_columns(table, found)
    return found


def name_key(name: object) -> str:
    return spelling(name).replace(" ", "_")


def _require_frame(table: object) -> None:
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"Expected a pandas DataFrame, not a {type(table).__name__}.")
