"""Cells as numbers: with either decimal mark, with a unit, or as a duration or a time of day, which count in days."""

import decimal
import re

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from bcde_tf.data.tables import cells
from bcde_tf.data.tables.cells import ANY, COMMA, POINT, Reading

_EXPONENT = r"(?:e[-+]?\d+)?"
_SIGNS = "$€£¥₹%‰"


def _digits(mark: str, grouping: str) -> str:
    gap = f"[{grouping} '\u2019]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{2,3}})*{gap}\d{{3}}"
    return rf"(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}"


_DIGITS = {POINT: _digits(".", ","), COMMA: _digits(",", ".")}
_PARTS = (
    rf"(?P<limit>[<>≤≥]=? ?)?(?P<before>[-+(]?(?:[{_SIGNS}] ?)?[-+]?)"
    rf"(?P<digits>{_DIGITS[POINT]}|{_DIGITS[COMMA]})(?P<after> ?[{_SIGNS}]?[-)]?)"
)
NUMBER = re.sub(r"\?P<\w+>", "?:", _PARTS) + "|[-+]?inf(?:inity)?"
WORD_UNIT = r" ?[a-zµ°][a-z/²³°]{0,5}"
DURATION = (
    r"-?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[ap]m)?|-?\d+ days?(?:,? \+?\d+:\d\d:\d\d(?:\.\d+)?)?"
    r"|P(?:\d+D)?T(?:[\d.]+[HMS])+|P\d+D"
)
_MAY_BE_GROUPED = r"[-+]?(?:\d+|[1-9]\d{0,2}\.\d{3})"
_PEEK = 8


def plain(column: pd.Series) -> np.ndarray | None:
    """The values of a column that needs no interpreting, which most do not."""
    if column.dtype.kind == "m":
        return column.astype("timedelta64[us]").to_numpy() / np.timedelta64(1, "D")
    if types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan, copy=True)
    if not cells.is_text(column):
        return None
    try:
        return pa.array(column).cast(pa.float64()).to_numpy(zero_copy_only=False).copy()
    except pa.ArrowInvalid:
        return None


def read(column: pd.Series, values: np.ndarray | None = None) -> Reading:
    """Finite numbers, and NaN for a blank. `values` are those of `plain`, if the caller has them."""
    values = plain(column) if values is None else values
    if values is None:
        reading = _spelled(column)
    elif not cells.is_text(column):
        reading = Reading(column, {ANY: values})
    elif _shows_decimals(column, values):
        reading = Reading(column, {POINT: values})
    else:
        reading = _spelled(column) if column.str.contains(".", regex=False).any() else Reading(column, {ANY: values})
    if (infinite := np.isinf(next(iter(reading.options.values())))).any():
        cells.refuse(column, infinite, "every number must be finite")
    return reading


def truths_as_digits(column: pd.Series) -> pd.Series:
    """True and False as 1 and 0, in a column that holds nothing else."""
    words = cells.text(column, cells.NO_VALUE).str.lower()
    if not words.dropna().isin(["true", "false", "0", "1"]).all():
        return column
    return words.replace({"true": "1", "false": "0"})


def _shows_decimals(column: pd.Series, values: np.ndarray) -> bool:
    """Whether one of the first fractions has a point that cannot mark thousands."""
    rows = np.flatnonzero(values > np.floor(values))[:_PEEK]
    return any(not re.fullmatch(_MAY_BE_GROUPED, column.array[row]) for row in rows)


def spelling(column: pd.Series) -> tuple[pd.Series, str]:
    """The cells as text, and without a word such as kg if that ends them all. Also returns the word."""
    found = cells.text(column, cells.NO_VALUE).str.replace("\u2212", "-")
    first = next(iter(found.dropna()), "")
    if ending := re.fullmatch(rf"(?:{NUMBER})({WORD_UNIT})", first, re.IGNORECASE):
        shorter = found.str.removesuffix(unit := ending[1].strip()).str.strip()
        if (cells.matches(shorter, NUMBER) & (shorter != found).fillna(False))[found.notna()].all():
            return shorter, unit
    return found, ""


def _spelled(column: pd.Series) -> Reading:
    """A workbook's column may hold numbers among its text. Those stand as they are."""
    (found, word), known = spelling(column), np.full(len(column), np.nan)
    if not cells.is_text(column):
        typed = np.array([isinstance(cell, int | float | decimal.Decimal | np.number) for cell in column], bool)
        typed &= np.array([not isinstance(cell, complex | np.timedelta64) for cell in column], bool)
        known[typed], found = column[typed].astype(float), found.mask(typed)
    filled = found.notna().to_numpy()
    if filled.any() and cells.matches(found, DURATION)[filled].all():
        return Reading(column, {ANY: np.where(filled, _days(found), known)}, "days")
    if (stray := filled & ~cells.matches(found, NUMBER)).any():
        remedy = f"mend it, leave it blank, or train with --kind {column.name}=category"
        cells.refuse(column, stray, f"the other cells are numbers; {remedy}")
    if (infinite := cells.matches(found, "[-+]?inf.*")).any():
        cells.refuse(column, infinite, "every number must be finite")

    parts = found.astype(pd.ArrowDtype(pa.string())).str.extract(f"(?i)^{_PARTS}$").fillna("").astype("string[pyarrow]")
    around = parts["before"] + parts["after"]
    # A value under a detection limit counts as half of it, and one over a limit as the limit.
    factor = np.where(around.str.contains("[-(]"), -1, 1) * np.where(parts["limit"].str.contains("[<≤]"), 0.5, 1)
    fits = {convention: cells.matches(parts["digits"], form) | ~filled for convention, form in _DIGITS.items()}
    options = {
        convention: np.where(filled, factor * _converted(parts["digits"].where(filled), convention), known)
        for convention in fits
        if fits[convention].all()
    }
    if not options:
        cells.refuse(column, ~max(fits.values(), key=np.sum), "the other cells have another decimal mark; mend it")
    nonzero = filled & (next(iter(options.values())) != 0)
    return cells.alternatives(column, options, word or _sign(column, around, nonzero))


def _converted(digits: pd.Series, convention: str) -> np.ndarray:
    bare = digits.str.replace("[, '\u2019]" if convention == POINT else "[. '\u2019]", "", regex=True)
    return pa.array(bare.str.replace(",", ".")).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _sign(column: pd.Series, around: pd.Series, nonzero: np.ndarray) -> str:
    """The one currency or per cent sign of the column. Only an amount of money means the same without its sign."""
    signs = around.str.replace(f"[^{_SIGNS}]", "", regex=True)
    if not (signed := (signs != "").to_numpy(bool)).any():
        return ""
    usual = str(signs[signed].mode()[0])
    if (other := (signs != usual).to_numpy(bool) & (nonzero if usual in "%‰" else signed)).any():
        cells.refuse(column, other, f"other cells are in {usual}; give all of them one unit")
    return usual


def _days(found: pd.Series) -> np.ndarray:
    def days(cell: str) -> float:
        clock = re.fullmatch(r"(-?)(\d+):(\d\d)(?::([\d.]+))? ?([ap]m)?", cell, re.IGNORECASE)
        if not clock:
            return float(pd.Timedelta(cell) / pd.Timedelta(days=1))
        hours = int(clock[2]) % 12 + 12 * (clock[5].lower() == "pm") if clock[5] else int(clock[2])
        return (-1 if clock[1] else 1) * (3600 * hours + 60 * int(clock[3]) + float(clock[4] or 0)) / 86_400

    which, distinct = pd.factorize(found)
    return np.array([*map(days, distinct), np.nan])[which]


def check_not_censored(column: pd.Series) -> None:
    """A target's cells must be values. One such as <0.5 is only a bound."""
    if plain(column) is None and (bounds := cells.matches(cells.text(column), "[<>≤≥][^a-z]+")).any():
        cells.refuse(column, bounds, "a target cannot be a detection limit; give it a value, or leave it blank")


def check_unit(reading: Reading, values: np.ndarray, unit: str) -> None:
    """Refuse cells that are in another unit than training's. Bare numbers count as that unit."""
    if reading.unit and reading.unit != unit and (unit or reading.unit not in (*"$€£¥₹", "days")):
        cells.refuse(reading.column, ~np.isnan(values), f"training had it {f'in {unit}' if unit else 'with no unit'}")
    if unit == "%" and not reading.unit and (small := abs(values) > 0).any() and not (abs(values) > 1).any():
        cells.refuse(reading.column, small, "training had it in %, and this may be a fraction; write it with its %")
