"""Deciding each column's kind, from what the user declared or from its cells, and learning the column."""

import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from bcde_tf.data.arrays import wild
from bcde_tf.data.names import find, some
from bcde_tf.data.tables import cells, dates, numbers, sentinels, tails
from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.cells import CONVENTIONS, DAY_FIRST, MONTH_FIRST, Reading
from bcde_tf.data.tables.columns import Column
from bcde_tf.data.tables.quantities import Bounds, Date, Number, Real, Whole, WholeInput, check_target, is_fine

KINDS = ("real", "positive", "whole", "count", "category", "date")
UNNAMED = "Unnamed: "
MOST_CELLS = 0.8
FEW_LEVELS = 20
EXACT_DIGITS = 15


class Declared(NamedTuple):
    """What the user said of a column. An empty field is left to the cells."""

    kind: str = ""
    bounds: Bounds | None = None
    convention: str = ""

    @classmethod
    def parse(cls, name: str, given: Any) -> Self:
        """From words with commas between them, such as "whole,1..5"."""
        kind, bounds, convention = "", None, ""
        for word in re.split(r"[, ]+", str(given).strip()):
            ends = re.fullmatch(r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)?\.\.(-?\d+(?:\.\d+)?(?:e-?\d+)?)?", word)
            if ends and float(ends[1] or "-inf") < float(ends[2] or "inf"):
                bounds = float(ends[1]) if ends[1] else None, float(ends[2]) if ends[2] else None
            elif word in CONVENTIONS:
                convention = word
            elif word in KINDS and not kind:
                kind = word
            else:
                choices = ", ".join([*KINDS, "LOW..HIGH", *CONVENTIONS])
                raise ValueError(f"the kind of {name!r} must be one of {choices}, not {given!r}")
        usual: dict[str, Bounds] = {"positive": (0.0, None), "count": (0.0, None), "real": (None, None)}
        bounds, kind = bounds or usual.get(kind), {"positive": "real", "count": "whole"}.get(kind, kind)
        implied = "date" if convention in (DAY_FIRST, MONTH_FIRST) else "number"
        return cls(kind or implied, bounds, convention)


def declarations(kinds: Any, names: Sequence[str]) -> dict[str, Declared]:
    if not isinstance(kinds, Mapping):
        raise ValueError(f"kinds must map names of columns to kinds, not {kinds!r}")
    found = find(list(map(str, kinds)), names, "the table")
    return {name: Declared.parse(name, kind) for name, kind in zip(found, kinds.values(), strict=True)}


class Draft(NamedTuple):
    """A column that is read as far as it can be by itself. A category needs no reading."""

    column: pd.Series
    kind: str
    declared: Declared
    reading: Reading | None


def draft(column: pd.Series, declared: Declared, target: bool) -> Draft | None:
    """None if the column has nothing to learn from."""
    values = numbers.plain(column)
    kind = declared.kind or _guess(column, values)
    reading = dates.read(column) if kind == "date" else None
    if kind in ("number", "real", "whole"):
        reading = numbers.read(column, values)
    if problem := _useless(column, reading, declared):
        if target:
            raise ValueError(f"the target {column.name!r} {problem}")
        cells.warn(f"column {column.name!r} {problem}, and is left out")
        return None
    if target and kind == "date":
        raise ValueError(f"the target {column.name!r} holds dates, which can only be in x: predict a duration instead")
    if target and reading:
        numbers.check_not_censored(column)
    return Draft(column, kind, declared, reading)


def _guess(column: pd.Series, values: np.ndarray | None) -> str:
    """What most cells look like. A stray cell is then an error, and does not turn numbers into levels."""
    if isinstance(column.dtype, pd.CategoricalDtype) or types.is_bool_dtype(column):
        return "category"
    if dates.is_typed(column):
        return "date"
    if values is not None:
        has_fractions = (values > np.floor(values)).any()
        return "category" if not has_fractions and cells.is_text(column) and _are_codes(column) else "number"
    if _is_nested(column):
        remedy = f"give each item a column, or leave it out with --ignore {column.name}"
        raise ValueError(f"column {column.name!r} holds lists or records: {remedy}")
    tally = numbers.spelling(column)[0].value_counts()
    found, shares = pd.Series(tally.index, dtype="string[pyarrow]"), tally.to_numpy(float) / max(1, tally.sum())
    if shares[cells.matches(found, dates.DATE)].sum() > MOST_CELLS:
        return "date"
    numeric = cells.matches(found, numbers.NUMBER) | cells.matches(found, numbers.DURATION)
    bands = cells.matches(found, "[<>≤≥].*").any() and len(found) <= FEW_LEVELS // 4
    if shares[numeric].sum() > MOST_CELLS or (numeric.sum() > FEW_LEVELS and numeric.mean() > 0.5):
        return "category" if bands or _are_codes(cells.text(column, cells.NO_VALUE)) else "number"
    return "category"


def _is_nested(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.ArrowDtype):
        return bool(pa.types.is_nested(column.dtype.pyarrow_dtype))
    return column.dtype == object and any(map(types.is_list_like, column))


def _are_codes(found: pd.Series) -> bool:
    """Digits are codes if numbers would lose some of them: 042 beside 42, or more than a float holds."""
    if not (marked := cells.matches(found, rf"0\d+|\d{{{EXACT_DIGITS + 1},}}")).any():
        return False
    distinct = found.dropna().drop_duplicates()
    if not cells.matches(distinct, r"\d+").all():
        return False
    merging = distinct.astype(float).duplicated().any()
    return bool(merging or ((found[marked].str.len() > 2).any() and len(distinct) <= len(found) / 2))


def _useless(column: pd.Series, reading: Reading | None, declared: Declared) -> str | None:
    if reading:
        values = next(iter(reading.options.values()))
        if np.isnan(values).all():
            return "is blank in every row"
        unnamed = str(column.name).startswith(UNNAMED) and not declared.kind and not dates.is_typed(column)
        counts_rows = unnamed and not (values % 1).any() and len(np.unique(values)) == len(values)
        return "has no name and numbers the rows" if counts_rows and numbers.plain(column) is not None else None
    stands = declared.kind or isinstance(column.dtype, pd.CategoricalDtype)
    filled = cells.text(column, () if stands else cells.BLANK_WORDS).dropna()
    if filled.empty:
        return "is blank in every row"
    if stands or filled.nunique() <= max(FEW_LEVELS, 0.9 * len(filled)):
        return None
    if (amounts := cells.matches(filled, rf"(?:{numbers.NUMBER}){numbers.WORD_UNIT}")).mean() > 0.5:
        remedy = f"give all cells one unit, or leave the column out with --ignore {column.name}"
        cells.refuse(filled, amounts, f"its numbers have different units; {remedy}")
    return "holds unique text, as an id does"


def learn(draft: Draft, shown: Collection[str], target: bool, keep_wild: bool, rows: int) -> tuple[Column, np.ndarray]:
    """The column and its values. Unless `keep_wild`, sentinels become blank, and other far values get tails.

    Args:
        shown: The conventions that the table's columns prove.
        rows: As for `WholeInput.learn`.
    """
    column, kind, declared, reading = draft
    if reading is None:
        category = Category.learn(column, target, bool(declared.kind) or isinstance(column.dtype, pd.CategoricalDtype))
        return category, category.read(column).settle()[0]
    values, convention = reading.settle({declared.convention}, shown)
    if declared.convention and convention not in (declared.convention, cells.ANY):
        raise ValueError(f"column {column.name!r} is declared {declared.convention}, but its cells are {convention}")
    fields: dict[str, Any] = {"name": str(column.name), "convention": convention or declared.convention}
    if kind == "date":
        return Date.learn(values, **fields), values
    fields |= {"unit": reading.unit, "sentinels": () if keep_wild else _blank_sentinels(column, values)}
    if not declared.kind and dates.may_be_serials(fields["name"], values):
        cells.warn(f"column {column.name!r} is read as numbers. If they are days, give --kind {column.name}=date")
    # A float of more digits is always whole.
    all_whole = not ((values > np.floor(values)) | (abs(values) > 10.0**EXACT_DIGITS)).any()
    whole = kind == "whole" or (kind == "number" and all_whole)
    learnt: WholeInput | Real | Whole
    if not target:
        learnt = WholeInput.learn(values, rows, **fields) if whole else Real.learn(values, (None, None), **fields)
    else:
        bounds = declared.bounds
        if bounds is None and reading.unit == "%" and not ((values < 0) | (values > 100)).any():
            bounds = 0.0, 100.0
        learnt = Whole.learn(values, bounds, **fields) if whole else Real.learn(values, bounds, **fields)
        check_target(column, learnt, values)
    return learnt if keep_wild else _with_tails(learnt, column, values, declared.bounds if target else None), values


def _blank_sentinels(column: pd.Series, values: np.ndarray) -> tuple[float, ...]:
    if codes := sentinels.find(values):
        _warn_of(column, values, np.isin(values, codes), "are taken as blank", wild.REMEDY)
        values[np.isin(values, codes)] = np.nan
    return codes


def _with_tails(
    learnt: WholeInput | Real | Whole, column: pd.Series, values: np.ndarray, declared: Bounds | None
) -> Number:
    """A tail has no end. So it takes the place of a bound that was guessed, and a declared bound allows none."""
    others = np.where(np.isin(values, getattr(learnt, "common", ())), np.nan, values)
    low, high = declared or (None, None)
    found = tails.find(others, whole=not isinstance(learnt, Real))
    found = tuple(tail for tail in found if (high if tail.is_upper else low) is None and tail.holds(others).any())
    if not found:
        return learnt
    far = np.any([tail.holds(others) for tail in found], 0)
    _warn_of(column, values, far, "get a heavy tail", "If they are slips, mend them or leave them blank")
    if isinstance(learnt, Whole):
        learnt = dataclasses.replace(learnt, fine=is_fine(values[~far & ~np.isnan(values)]))
    for tail in found:
        learnt = learnt if isinstance(learnt, WholeInput) else learnt.unbounded(tail.is_upper)
    return dataclasses.replace(learnt, tails=found)


def _warn_of(column: pd.Series, values: np.ndarray, far: np.ndarray, fate: str, remedy: str) -> None:
    places = some([f"{values[i]:g} in row {column.index[i]}" for i in np.flatnonzero(far)], 5)
    cells.warn(f"column {column.name!r} has values far from all others, which {fate}: {places}. {remedy}")


def quantity(column: pd.Series, declared: Declared) -> np.ndarray:
    """The numbers or dates of a column that stands by itself, as weights and times do."""
    kind = declared.kind or _guess(column, numbers.plain(column))
    return (dates if kind == "date" else numbers).read(column).settle({declared.convention})[0]
