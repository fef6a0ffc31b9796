"""What all kinds of column share: cells as text, blanks, and readings that depend on a convention."""

import datetime
import warnings
from collections.abc import Collection
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

BLANK_WORDS = ("?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
NO_VALUE = (*BLANK_WORDS, "-", "--", "\u2013", "\u2014", ".", "none", "missing", "n.a.", "#div/0!", "#value!", "#num!")
"""Blanks among numbers and dates, where no word can be a level."""
POINT, COMMA, DAY_FIRST, MONTH_FIRST = "decimal-point", "decimal-comma", "day-first", "month-first"
CONVENTIONS = (POINT, COMMA, DAY_FIRST, MONTH_FIRST)
ANY = ""


class Reading(NamedTuple):
    """A column's values under each convention that fits all its cells, or under `ANY` if none matters.

    Attributes:
        unit: What stands beside the numbers, such as % or $.
        likeliest: The convention to take where nothing else decides, if one is far more common.
    """

    column: pd.Series
    options: dict[str, np.ndarray]
    unit: str = ""
    likeliest: str = ""

    @property
    def shown(self) -> set[str]:
        """The convention that the cells themselves prove, if they do."""
        return set(self.options) - {ANY} if len(self.options) == 1 else set()

    def settle(self, *evidence: Collection[str]) -> tuple[np.ndarray, str]:
        """The values and their convention. Where two fit, the first evidence that names only one of them decides."""
        for named in (self.options, *evidence, {POINT if self._points_are_plain() else self.likeliest}):
            if len(fitting := [each for each in self.options if each in named]) == 1:
                return self.options[fitting[0]], fitting[0]
        first, second = self.options.values()
        doubt = "mark decimals or thousands" if COMMA in self.options else "have the day or the month first"
        remedy = " or ".join(f"--kind {self.column.name}={each}" for each in self.options)
        return refuse(self.column, abs(first - second) > 0, f"it may {doubt}; train with {remedy}")

    def _points_are_plain(self) -> bool:
        """With no sign of decimal commas anywhere, 1.234 is what it seems."""
        return {POINT, COMMA} <= set(self.options) and not (abs(self.options[POINT]) > abs(self.options[COMMA])).any()


def alternatives(column: pd.Series, options: dict[str, np.ndarray], unit: str = "") -> Reading:
    first, *others = options.values()
    alike = bool(others) and np.array_equal(first, others[0], equal_nan=True)
    return Reading(column, {ANY: first} if alike else options, unit)


def refuse(column: pd.Series, bad: Any, why: str) -> NoReturn:
    """Name the first cell under the mask `bad`, by the label of its row."""
    first = int(np.argmax(np.asarray(bad)))
    raise ValueError(f"column {column.name!r} has {str(column.iloc[first])[:60]!r} in row {column.index[first]}: {why}")


def is_text(column: pd.Series) -> bool:
    return column.dtype != object and types.is_string_dtype(column.dtype)


def text(column: pd.Series, blanks: Collection[str] = ()) -> pd.Series:
    """Each cell as text without outer spaces. It is missing if it is empty or, in any letter case, one of `blanks`."""
    cells = column if is_text(column) else column.astype(object).map(_spelled, na_action="ignore")
    cells = cells.astype("string[pyarrow]").str.replace("[\u00a0\u202f\u2009]", " ", regex=True).str.strip()
    return cells.mask(cells.str.lower().isin(["", *blanks]))


def _spelled(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(cell))
    if isinstance(cell, float | np.floating) and float(cell).is_integer() and abs(float(cell)) < 1e16:
        return str(int(cell))
    return str(cell)


def matches(cells: pd.Series, pattern: str) -> np.ndarray:
    """Which cells are wholly of this form, in any letter case. A missing one is not."""
    return cells.str.fullmatch(f"(?:{pattern})", case=False).to_numpy(bool, na_value=False)


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)
