"""Numbers as people type them: with either decimal mark, marks between thousands, and units."""

import pandas as pd

from helpers.tables.codes import EXACT_DIGITS

UNIT = r"[$€£¥₹%]|USD|EUR|GBP|CHF"
EXPONENT = r"([eE][-+]?\d+)?"
# By decimal mark. In India, the groups above a thousand have two digits.
GROUPED = {
    ".": r"[1-9]\d{0,2}(,\d\d)*([, '’]\d\d\d)+",
    ",": r"[1-9]\d{0,2}([. '’]\d\d\d)+",
}
NUMBER = {
    mark: rf"([-+]?((([0-9]+|{grouped})([{mark}][0-9]*)?|[{mark}][0-9]+){EXPONENT}|[iI]nf(inity)?))"
    for mark, grouped in GROUPED.items()
}
WHOLE = rf"-?\d{{1,{EXACT_DIGITS}}}"


def plain_characters(values: pd.Series) -> pd.Series:
    """Text with ordinary digits, spaces and minus signs in place of their look-alikes."""
    is_unusual = values.str.contains(r"[^ -~]")
    if not is_unusual.any():
        return values
    plain = values.copy()
    plain[is_unusual] = values[is_unusual].str.normalize("NFKC").str.replace("−", "-")
    return plain


def find_unit(values: pd.Series) -> str | None:
    """The one currency or percent sign that `values` are in, if there is one."""
    marked = values[values.str.contains(UNIT)]
    units = marked.str.replace(rf"^.*?({UNIT}).*$", r"\1", regex=True).unique()
    if len(units) != 1:
        return None
    # A few percentages among amounts are a different kind of offer, not the same kind of number.
    if units[0] == "%" and len(marked) <= len(values) / 2:
        return None
    return str(units[0])


def without_unit(values: pd.Series) -> pd.Series:
    return values.str.replace(rf" *({UNIT}) *", "", regex=True)


def with_minus_signs(values: pd.Series) -> pd.Series:
    """Accountants write -3.50 as (3.50)."""
    if not values.str.startswith("(").any():
        return values
    return values.str.replace(r"^\(([\d.,]+)\)$", r"-\1", regex=True)


def readings(values: pd.Series) -> dict[str, pd.Series]:
    """The numbers under each decimal mark that suits all the `values`."""
    return {
        mark: _parse(values, mark)
        for mark, pattern in NUMBER.items()
        if values.str.fullmatch(pattern).all()
    }


def _parse(values: pd.Series, mark: str) -> pd.Series:
    ungrouped = values.str.replace(rf"[^-+\w{mark}]", "", regex=True)
    digits = ungrouped.str.replace(",", ".").str.lstrip("+")
    if digits.str.fullmatch(WHOLE).all():
        return digits.astype("int64[pyarrow]").astype("int64")
    return digits.astype("float64[pyarrow]").astype("float64")


def choose(
    values: pd.Series, options: dict[str, pd.Series], decimal: str | None, point_is_usual: bool
) -> str:
    """The decimal mark of `values`, among the `options` that `readings` gave."""
    if len(options) == 1:
        return next(iter(options))
    if decimal is not None:
        return decimal
    doubtful = values[options["."] != options[","]]
    if doubtful.empty:
        return "."
    if point_is_usual and not doubtful.str.contains(",").any():
        return "."
    raise ValueError(
        f"In column {values.name!r}, {doubtful.iloc[0]!r} could have a decimal mark or a mark "
        "between thousands. Give decimal='.' or decimal=','."
    )
