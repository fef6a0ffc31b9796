"""Cells as moments, in days since 1970 in UTC. One without a time zone is taken as it stands."""

import datetime
import re
import warnings

import numpy as np
import pandas as pd

from bcde_tf.data.tables import cells
from bcde_tf.data.tables.cells import ANY, DAY_FIRST, MONTH_FIRST, Reading

DAYS_A_YEAR = 365.2425
SERIAL_OF_1970 = 25_569
"""Spreadsheets count days from the end of 1899."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CENTURY = r"(?:1[6-9]|2[01])"
_NUMERIC = r"^(\d{1,2})[-./] ?(\d{1,2})[-./] ?(\d{4}|\d\d)($|[ ,T].*)"
_NAMED = rf"(?i)^(\d{{1,2}}[-./ ]*{_MONTH}[-./, ]*|{_MONTH} \d{{1,2}},? )(\d\d)($|[ ,T].*)"
DATE = (
    rf"(?:\d{{4}}[-./]\d{{1,2}}[-./]\d{{1,2}}|\d{{1,2}}[-./] ?\d{{1,2}}[-./] ?\d{{4}}|\d{{1,2}}[-/]\d{{1,2}}[-/]\d\d\b"
    rf"|\d\d\.\d\d\.\d\d\b|\d{{8}}T\d\d|{_WEEKDAY}\d{{1,2}}(?:st|nd|rd|th)?[-./ ]*{_MONTH}[-./, ]*\d\d"
    rf"|{_WEEKDAY}{_MONTH} +\d{{1,2}}(?:st|nd|rd|th)?,? \d\d).*"
    rf"|{_CENTURY}\d\d(?:[-/](?:0[1-9]|1[0-2])|-?Q[1-4]|-W\d\d)|(?:{_MONTH}[- ]|\d\d?/){_CENTURY}\d\d"
)
_YEARS_AHEAD = 10


def is_typed(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)


def read(column: pd.Series, around: int | None = None) -> Reading:
    """A year of two digits is the one within 50 years of `around`. Without that, the column decides."""
    if is_typed(column):
        moments = column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column
        return Reading(column, {ANY: days(pd.to_datetime(moments, utc=True))})
    which, distinct = pd.factorize(cells.text(column, cells.NO_VALUE))
    spelled = [re.sub(r"(?:GMT|UTC)([-+])(\d\d?):?(\d\d)?(?: \(.*\))?$", _offset, cell) for cell in distinct]
    numeric = [re.match(_NUMERIC, cell) for cell in spelled]
    short = [match[3] for match in numeric if match and len(match[3]) == 2]
    short += [match[2] for cell in spelled if (match := re.match(_NAMED, cell))]
    middle = around or _middle_year(sorted(set(map(int, short))))

    def full(year: str) -> int:
        return int(year) if len(year) == 4 else middle - 50 + (int(year) - middle + 50) % 100

    spelled = [re.sub(_NAMED, lambda match: f"{match[1]}{full(match[2])}{match[3]}", cell) for cell in spelled]
    orders = {DAY_FIRST: (2, 1), MONTH_FIRST: (1, 2)} if any(numeric) else {ANY: (1, 2)}
    options, bad = {}, {}
    for convention, (month, day) in orders.items():
        ordered = [
            _year_first(full(match[3]), match[month], match[day], match[4]) if match else cell
            for cell, match in zip(spelled, numeric, strict=True)
        ]
        options[convention] = np.append(_parsed(pd.Series(ordered, dtype="string[pyarrow]")), np.nan)[which]
        bad[convention] = np.isnan(options[convention]) & (which >= 0)
    if not (fitting := {convention: options[convention] for convention in options if not bad[convention].any()}):
        if (never := np.all(list(bad.values()), 0)).any():
            cells.refuse(column, never, "it is not a date; write dates as 2024-12-31, and zones as +02:00")
        cells.refuse(column, min(bad.values(), key=np.sum), "other cells have day and month in the other order")
    # No country puts the month first between full stops, though some programs do.
    dotted = any(match and match[0][len(match[1])] == "." for match in numeric)
    return cells.alternatives(column, fitting)._replace(likeliest=DAY_FIRST if dotted else ANY)


def _offset(match: re.Match[str]) -> str:
    """dateutil would reverse the sign after GMT, as POSIX does."""
    return f"{match[1]}{match[2]:0>2}:{match[3] or '00'}"


def _year_first(year: int, month: str, day: str, time: str) -> str:
    return f"{year}-{month:0>2}-{day:0>2}{time}" if 1 <= int(month) <= 12 else "?"


def _middle_year(years: list[int]) -> int:
    """Years of two digits lie as close together as they can, and end at most 10 years from now."""
    if not years:
        return 2000
    gaps = np.diff([*years, years[0] + 100])
    last, latest = years[int(gaps.argmax())], datetime.date.today().year + _YEARS_AHEAD
    return latest - (latest - last) % 100 - int(100 - gaps.max()) // 2


def _parsed(spelled: pd.Series) -> np.ndarray:
    """Days since 1970, or NaN."""
    serial = cells.matches(spelled, r"\d{5}(?:[.,]\d+)?")
    dated = spelled.where(cells.matches(spelled, rf"{DATE}|{_CENTURY}\d\d(?:\d{{4}}|\d{{10}})?"))
    found = days(pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce"))
    if (weeks := cells.matches(spelled, r"\d{4}-W\d\d")).any():
        found[weeks] = days(pd.to_datetime(spelled[weeks] + "-1", format="%G-W%V-%u", utc=True, errors="coerce"))
    if (rest := np.isnan(found) & dated.notna().to_numpy() & ~weeks).any():
        # A zone's name, such as CST, stands for several offsets. pandas would drop it with a warning.
        rest &= ~cells.matches(spelled, r".*:\d\d ?(?:[ap]m )?[a-z]{2,4}t\b.*") | cells.matches(spelled, ".*GMT.*")
        with warnings.catch_warnings(action="ignore"):
            found[rest] = days(pd.to_datetime(dated[rest], format="mixed", utc=True, errors="coerce"))
    serials = spelled[serial].str.replace(",", ".").to_numpy(float) - SERIAL_OF_1970
    found[serial] = np.round(serials * 86_400) / 86_400
    return found


def days(moments: pd.Series) -> np.ndarray:
    """Days since 1970, whatever the unit that pandas keeps."""
    since = moments.astype("datetime64[us, UTC]").dt.tz_localize(None).to_numpy() - np.datetime64("1970-01-01")
    return since / np.timedelta64(1, "D")


def may_be_serials(name: str, values: np.ndarray) -> bool:
    """Whether numbers may be a spreadsheet's days from 1950 to 2100."""
    return bool(re.search("date|day|time", name, re.IGNORECASE)) and not ((values < 18_264) | (values > 73_415)).any()
