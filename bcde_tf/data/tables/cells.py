"""From the cells of one column, as people type and save them, to numbers, moments in time or levels."""

import datetime
import re
import unicodedata
import warnings
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from pandas.api import types

BLANKS = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
_PLAIN = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[iI]nf(?:inity)?)"
_POINT = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"
_COMMA = r"[-+]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?(?:[eE][-+]?\d+)?"
_LOOKS_NUMERIC = rf"{_PLAIN}|[-+(]?[$€£]?[-+]?\d[\d.,' ]*(?:[eE][-+]?\d+)? ?[%$€£)]?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = r"^(\d{1,2})([-./])(\d{1,2})[-./](?:\d\d){1,2}(?:$|[ ,T])"
_LOOKS_DATED = (
    r"^\d{4}[-./]\d{1,2}[-./]\d{1,2}|^\d{1,2}[-./]\d{1,2}[-./]\d{4}|^\d{1,2}[-/]\d{1,2}[-/]\d\d\b|^\d\d\.\d\d\.\d\d\b"
    rf"|\d{{1,2}}\w{{0,2}}[-./ ]+{_MONTH}[-./, ]+\d{{2,4}}|{_MONTH} \d{{1,2}}\w{{0,2}},? \d{{4}}"
)


def refuse(column: pd.Series, bad: Any, why: str) -> NoReturn:
    """Name the first cell under the mask `bad`, by the label of its row."""
    first = int(np.argmax(np.asarray(bad)))
    raise ValueError(f"column {column.name!r} has {str(column.iloc[first])[:60]!r} in row {column.index[first]}: {why}")


def text(column: pd.Series) -> pd.Series:
    """Each cell as text, or as missing if it is blank."""
    cells = column.astype("string").str.replace("[\u00a0\u202f]", " ", regex=True).str.strip()
    return cells.mask(cells.str.lower().isin(BLANKS))


def guess_kind(column: pd.Series) -> str:
    """What most cells look like. A stray cell is then an error, and does not turn numbers into levels."""
    if isinstance(column.dtype, pd.CategoricalDtype) or types.is_bool_dtype(column):
        return "category"
    if types.is_datetime64_any_dtype(column):
        return "date"
    if not (types.is_numeric_dtype(column) or types.is_timedelta64_dtype(column)):
        cells = text(column).dropna()
        if _share(cells.str.contains(_LOOKS_DATED, flags=re.IGNORECASE)) > 0.8:
            return "date"
        if _share(cells.str.replace("\u2212", "-").str.fullmatch(_LOOKS_NUMERIC)) <= 0.8:
            return "category"
    return "real" if (numbers(column) % 1 > 0).any() else "whole"


def numbers(column: pd.Series) -> np.ndarray:
    """Finite numbers, and NaN for a blank. A duration counts in days."""
    if types.is_timedelta64_dtype(column):
        values = column / pd.Timedelta(days=1)
    elif types.is_numeric_dtype(column) and not types.is_complex_dtype(column):
        values = column
    else:
        values = _spelled_numbers(column)
    values = values.to_numpy(np.float64, na_value=np.nan, copy=True)
    if np.isinf(values).any():
        refuse(column, np.isinf(values), "every number must be finite")
    return values


def _spelled_numbers(column: pd.Series) -> pd.Series:
    cells = text(column).str.replace("\u2212", "-").str.replace(r"(\d)[ '](\d{3})", r"\1\2", regex=True)
    plain, point, comma = (cells.str.fullmatch(form).fillna(True) for form in (_PLAIN, _POINT, _COMMA))
    if not plain.all():
        point |= plain
        comma &= cells.str.contains(r"\d").fillna(True)
        if point.all() and comma.all():
            refuse(column, ~plain, "its comma may mark decimals or thousands; save numbers with a decimal point alone")
        if not (point.all() or comma.all()):
            refuse(column, ~max(point, comma, key=sum), "the other cells are numbers; mend it or leave it blank")
        cells = cells.str.replace(",", "") if point.all() else cells.str.replace(".", "").str.replace(",", ".")
    return cells.astype("Float64")


def times(column: pd.Series) -> pd.Series:
    """Moments in UTC. One without a time zone is taken as it stands."""
    if types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True)
    cells = text(column)
    parts = cells.str.extract(_DAY_AND_MONTH)
    first, second = (parts[i].astype("Int64").fillna(0) for i in (0, 2))
    day_first = bool((first > 12).any() or ((parts[1] == ".").any() and not (second > 12).any()))
    if day_first and (second > 12).any():
        refuse(column, second > 12, "other cells have the day first; write all dates as 2024-12-31")
    if not day_first and not (second > 12).any() and (first != second).any():
        refuse(column, first != second, "it may have the day or the month first; write dates as 2024-12-31")
    dated = cells.where(cells.str.contains(rf"{_LOOKS_DATED}|^\d{{8}}$", flags=re.IGNORECASE).fillna(False))
    if day_first:
        dated = dated.str.replace(r"^(\d{1,2})[-./](\d{1,2})[-./]", r"\2/\1/", regex=True)
    moments = pd.to_datetime(dated, format="mixed", utc=True, errors="coerce")
    if (bad := moments.isna() & cells.notna()).any():
        refuse(column, bad, "it is not a date; write dates as 2024-12-31")
    return moments


def may_be_serial_dates(name: str, values: np.ndarray) -> bool:
    """Spreadsheets count days from 1900, so the years from 1950 to 2100 have these numbers."""
    return bool(re.search("date|day|time", name, re.IGNORECASE)) and not ((values < 18_264) | (values > 73_415)).any()


def days(moments: pd.Series) -> np.ndarray:
    """Days since 1970, whatever the unit that pandas keeps."""
    since = moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(datetime.date(1970, 1, 1))
    return since / np.timedelta64(1, "D")


def level_key(level: str, exact: bool) -> str:
    """What makes two spellings one level: 1 is 1.0 and, unless `exact`, Male is MALE with a full stop."""
    if re.fullmatch(r"-?\d+(\.0*)?", level):
        return str(int(level.partition(".")[0]))
    return level if exact else " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=3)


def _share(matches: pd.Series) -> float:
    return float(matches.sum() / max(1, len(matches)))
