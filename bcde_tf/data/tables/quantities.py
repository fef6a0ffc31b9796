"""Columns of numbers and of dates.

A value that is far more common than its neighbours, such as a 0 in most rows, is asked for like a level. Only where the
answer is none of those values is the number itself present. A value far beyond the rest is asked for too
(`tails`).
"""

import dataclasses
import math
from collections.abc import Collection
from typing import Any, Self

import numpy as np
import pandas as pd

from bcde_tf.data.supports import BIT, REAL, Support
from bcde_tf.data.tables import cells, dates, numbers
from bcde_tf.data.tables.cells import Reading
from bcde_tf.data.tables.columns import Column, answer, ask
from bcde_tf.data.tables.tails import Tail

MAX_COMMON_VALUES = 8
MAX_STEPS = 32
MAX_STEP_SIZE = 9999
ROWS_A_STEP = 10
VALUES_UNDER_A_CAP = 20
MISSED_ROWS = 12
"""If an open end would have put this many rows beyond the last value, and there is none, the end is a bound."""
Bounds = tuple[float | None, float | None]


@dataclasses.dataclass(frozen=True)
class Number(Column):
    """How the numbers were written, and which of them stand for a blank, and where the far ones lie."""

    convention: str = ""
    unit: str = ""
    sentinels: tuple[float, ...] = ()
    tails: tuple[Tail, ...] = ()

    def __post_init__(self) -> None:
        # A file holds each as a list.
        object.__setattr__(self, "tails", tuple(Tail(*each) for each in self.tails))

    def read(self, column: pd.Series) -> Reading:
        values = numbers.plain(column)
        return numbers.read(numbers.truths_as_digits(column) if values is None else column, values)

    def values(self, reading: Reading, changed: Collection[str], usual: Collection[str]) -> np.ndarray:
        values, _ = reading.settle(changed, {self.convention}, usual)
        numbers.check_unit(reading, values, self.unit)
        return np.where(np.isin(values, self.sentinels), np.nan, values) if self.sentinels else values

    def features(self, values: np.ndarray) -> np.ndarray:
        """A far value stops at its tail's limit, and raises that tail's flag."""
        flags = [np.where(np.isnan(values), np.nan, tail.holds(values)) for tail in self.tails]
        return np.column_stack([self._within_limits(values), *flags])

    def _within_limits(self, values: np.ndarray) -> np.ndarray:
        for tail in self.tails:
            values = np.where(tail.holds(values), tail.limit, values)
        return values


@dataclasses.dataclass(frozen=True)
class Quantity(Number):
    """A number that can be a target. It has a question for each common value, and then one for each tail."""

    common: tuple[float, ...] = ()

    @property
    def bounds(self) -> Bounds:
        raise NotImplementedError

    def unbounded(self, upper: bool) -> Self:
        """Without its upper bound, or its lower one."""
        raise NotImplementedError

    @property
    def questions(self) -> int:
        return len(self.common) + len(self.tails)

    @property
    def recoded(self) -> bool:
        """Whether a value may differ from its place."""
        return self.questions > 0

    def place(self, values: np.ndarray) -> np.ndarray:
        """The last place on the line of the other values that is at or below each value."""
        return values

    def value(self, places: np.ndarray) -> np.ndarray:
        return places

    def rounded(self, values: np.ndarray) -> np.ndarray:
        """Values of a tail, as the column can have them."""
        return values

    def encode(self, values: np.ndarray) -> np.ndarray:
        if not self.questions:
            return self.place(values)[:, None]
        answers = np.column_stack([values[:, None] == np.array(self.common), *(t.holds(values) for t in self.tails)])
        codes = np.where(np.isnan(values), np.nan, answer(answers))
        return np.c_[ask(codes, self.questions + 1), np.where(codes == self.questions, self.place(values), np.nan)]

    def decode(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        codes = answer(rows[..., :-1])
        far = [self.rounded(tail.quantile(generator.uniform(1e-12, 1, codes.shape))) for tail in self.tails]
        return np.choose(codes, [*self.common, *far, self.value(rows[..., -1])])


@dataclasses.dataclass(frozen=True)
class Real(Quantity):
    """A measurement. As a target it stays within its bounds, and reaches one only if that is a common value."""

    low: float | None = None
    high: float | None = None

    @property
    def kind(self) -> str:  # type: ignore[override]
        if self.high is None:
            return "real" if self.low is None else "positive" if self.low == 0 else f"{self.low:g}.."
        return f"{'' if self.low is None else f'{self.low:g}'}..{self.high:g}"

    @classmethod
    def learn(cls, values: np.ndarray, bounds: Bounds | None, **fields: Any) -> Self:
        """Without `bounds`, the values decide: none below 0, none above 1, or a ceiling."""
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        common = _most_common(distinct, counts, counts >= max(5, 0.1 * counts.sum()))
        if bounds is None and len(distinct) > 1:
            shares = distinct[0] >= 0 and distinct[-1] <= 1
            bounds = 0.0 if distinct[0] >= 0 else None, _cap(distinct, counts, common) or (1.0 if shares else None)
        low, high = bounds or (None, None)
        ends = [float(end) for end in distinct[[0, -1]] if end in (low, high) and end not in common]
        return cls(common=(*common, *dict.fromkeys(ends)), low=low, high=high, **fields)

    @property
    def bounds(self) -> Bounds:
        return self.low, self.high

    def unbounded(self, upper: bool) -> Self:
        return dataclasses.replace(self, high=None) if upper else dataclasses.replace(self, low=None)

    @property
    def supports(self) -> list[Support]:
        return [BIT] * self.questions + [Support("real", *_finite_or_not(self.low, self.high))]

    def possible(self, values: np.ndarray) -> np.ndarray:
        low, high = _finite_or_not(self.low, self.high)
        return ((values > low) & (values < high)) | np.isin(values, self.common)


@dataclasses.dataclass(frozen=True)
class Whole(Quantity):
    """A whole-number target. Common values are cut out of the number line, so the probabilities add up to 1.

    Attributes:
        counts: Whether none is below `origin`.
        origin: Subtracted from all values: a lower bound, or what float32 could not tell them apart beside.
        fine: See `supports.BOUNDS`.
        step: The distance between the values of a column that has only two, such as -1 and 1.
    """

    counts: bool = False
    origin: float = 0.0
    high: float | None = None
    fine: bool = False
    step: float = 1.0

    @property
    def kind(self) -> str:  # type: ignore[override]
        if self.supports == [BIT]:
            return f"{self.origin:g} or {self.high:g}"
        if self.counts and (self.origin or self.high is not None):
            return f"whole {self.origin:g}..{'' if self.high is None else f'{self.high:g}'}"
        return "count" if self.counts else "whole"

    @classmethod
    def learn(cls, values: np.ndarray, bounds: Bounds | None, **fields: Any) -> Self:
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if bounds is None and len(distinct) == 2:
            first, second = distinct.tolist()
            return cls(counts=True, origin=first, high=second, step=second - first, **fields)
        tally = dict(zip(distinct, counts, strict=True))
        beside = np.array([max(tally.get(value - 1, 0), tally.get(value + 1, 0)) for value in distinct])
        common = _most_common(distinct, counts, (counts >= max(20, 0.02 * counts.sum())) & (counts > 3 * beside))
        low, high = bounds or _whole_bounds(distinct, counts, common)
        origin = _origin(distinct)
        origin, high = origin if low is None else math.ceil(low), None if high is None else math.floor(high)
        return cls(common=common, counts=low is not None, origin=origin, high=high, fine=is_fine(distinct), **fields)

    @property
    def supports(self) -> list[Support]:
        high = None if self.high is None else float(self.place(np.array(self.high)))
        if self.counts and high == 1 and not self.questions:
            return [BIT]
        kind = "fine" if self.fine else "count" if self.counts else "whole"
        return [BIT] * self.questions + [Support(kind, *_finite_or_not(0 if self.counts else None, high))]

    @property
    def bounds(self) -> Bounds:
        return self.origin if self.counts else None, self.high

    def unbounded(self, upper: bool) -> Self:
        return dataclasses.replace(self, high=None) if upper else dataclasses.replace(self, counts=False)

    @property
    def recoded(self) -> bool:
        return self.questions > 0 or self.origin != 0 or self.step != 1

    def rounded(self, values: np.ndarray) -> np.ndarray:
        return np.ceil(values - 0.5)

    def ramped(self, places: np.ndarray) -> np.ndarray:
        """`value` less the origin, for places that are not whole. A ramp over each common value keeps it continuous."""
        return places + sum(np.clip(places - cut, 0, 1) for cut in self.place(np.array(sorted(self.common))))

    def place(self, values: np.ndarray) -> np.ndarray:
        return np.floor((values - self.origin) / self.step) - np.searchsorted(sorted(self.common), values, "right")

    def value(self, places: np.ndarray) -> np.ndarray:
        values = places * self.step + self.origin
        for value in sorted(self.common):
            values = values + (values >= value - 0.5)
        return values

    def possible(self, values: np.ndarray) -> np.ndarray:
        low, high = _finite_or_not(self.origin if self.counts else None, self.high)
        return ((values - self.origin) % self.step == 0) & (values >= low) & (values <= high)


@dataclasses.dataclass(frozen=True)
class WholeInput(Number):
    """A whole number in x. With few small values it may be a code, or an hour, so each is also a level."""

    steps: tuple[float, ...] = ()
    origin: float = 0.0
    kind = "whole"

    @classmethod
    def learn(cls, values: np.ndarray, rows: int, **fields: Any) -> Self:
        """`rows` is how much there is to learn levels from. With too little, a subject's age would act as its name."""
        distinct = np.unique(values[~np.isnan(values)])
        levels = 2 < len(distinct) <= min(MAX_STEPS, rows / ROWS_A_STEP) and abs(distinct).max() <= MAX_STEP_SIZE
        return cls(steps=tuple(distinct.tolist()) if levels else (), origin=_origin(distinct), **fields)

    @property
    def supports(self) -> list[Support]:
        return [BIT] * len(self.steps[1:]) + [Support("whole")]

    def encode(self, values: np.ndarray) -> np.ndarray:
        nearest = abs(values[:, None] - np.array(self.steps or [0.0])).argmin(1)
        return np.c_[
            ask(np.where(np.isnan(values), np.nan, nearest), len(self.steps)), self._within_limits(values) - self.origin
        ]


@dataclasses.dataclass(frozen=True)
class Date(Column):
    """A moment in x, as its hour (if `timed`), its weekday, its place in the year and its days since 1970.

    Attributes:
        around: The middle year of training, which decides the century of a later year of two digits.
    """

    timed: bool = False
    convention: str = ""
    around: int | None = None
    kind = "date"

    @classmethod
    def learn(cls, values: np.ndarray, **fields: Any) -> Self:
        days = values[~np.isnan(values)]
        around = 1970 + round((days.min() + days.max()) / 2 / dates.DAYS_A_YEAR)
        return cls(timed=len(np.unique(_hours(days) % 24)) > 1, around=around, **fields)

    def read(self, column: pd.Series) -> Reading:
        return dates.read(column, self.around)

    def values(self, reading: Reading, changed: Collection[str], usual: Collection[str]) -> np.ndarray:
        return reading.settle(changed, {self.convention}, usual)[0]

    @property
    def supports(self) -> list[Support]:
        return [BIT] * (23 * self.timed + 6) + [REAL] * 3

    def encode(self, values: np.ndarray) -> np.ndarray:
        hour = ask(_hours(values) % 24, 24 * self.timed)
        return np.c_[hour, ask(_weekday(values), 7), _circle(values / dates.DAYS_A_YEAR), values]

    def features(self, values: np.ndarray) -> np.ndarray:
        hour = np.c_[_hours(values) % 24, _circle(values)] if self.timed else np.empty((len(values), 0))
        return np.c_[values, _weekday(values), _circle(values / dates.DAYS_A_YEAR), hour]


def check_target(column: pd.Series, learnt: Real | Whole, values: np.ndarray) -> None:
    """Refuse a cell that its declared kind rules out."""
    if (bad := ~np.isnan(values) & ~learnt.possible(values)).any():
        cells.refuse(column, bad, f"its kind is {learnt.kind}; to allow any value, give --kind {column.name}=real")


def is_fine(values: np.ndarray) -> bool:
    """Whether whole numbers are too many, or too far apart, for a network to give each a probability."""
    return bool(len(np.unique(values)) > MAX_STEPS or np.ptp(values) > 4 * MAX_STEPS)


def _hours(days: np.ndarray) -> np.ndarray:
    return np.round(days * 86_400, 3) // 3600


def _weekday(days: np.ndarray) -> np.ndarray:
    """Monday is 0, and 1970 began on a Thursday."""
    return (_hours(days) // 24 + 3) % 7


def _circle(turns: np.ndarray) -> np.ndarray:
    return np.c_[np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)]


def _finite_or_not(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high


def _origin(distinct: np.ndarray) -> float:
    """A round number, since a value of the column may be private."""
    span = max(100, np.ptp(distinct))
    return float(round(distinct[0], -math.ceil(math.log10(span)))) if abs(distinct[0]) > 1000 * span else 0.0


def _cap(distinct: np.ndarray, counts: np.ndarray, common: tuple[float, ...]) -> float | None:
    """A pile at the top of many values is a ceiling, such as a full score. So is 100, if values crowd just under it."""
    if len(distinct) > VALUES_UNDER_A_CAP and distinct[-1] in common:
        return float(distinct[-1])
    crowded = 98 < distinct[-1] <= 100 and _ends_abruptly(np.histogram(distinct, [90, 95, 100], weights=counts)[0])
    return 100.0 if crowded and 0 <= distinct[0] < 90 else None


def _whole_bounds(distinct: np.ndarray, counts: np.ndarray, common: tuple[float, ...]) -> Bounds:
    """A few values that end abruptly are a scale, as ratings from 1 to 5 are."""
    low, high = 0.0 if distinct[0] >= 0 and not _origin(distinct) else None, _cap(distinct, counts, common)
    if 2 < len(distinct) <= VALUES_UNDER_A_CAP:
        low = float(distinct[0]) if _ends_abruptly(counts[::-1]) else low
        high = float(distinct[-1]) if _ends_abruptly(counts) else high
    return low, high


def _ends_abruptly(counts: np.ndarray) -> bool:
    """Whether the next count would be large, if it fell as the last one did."""
    before, last = counts[-2:]
    return bool(last * last / max(before, last, 1) >= MISSED_ROWS)


def _most_common(distinct: np.ndarray, counts: np.ndarray, common: np.ndarray) -> tuple[float, ...]:
    """Some values are always left to the number itself, which could not be learnt otherwise."""
    order = np.argsort(-counts[common], kind="stable")
    return tuple(distinct[common][order][: int(np.clip(len(distinct) - 2, 0, MAX_COMMON_VALUES))].tolist())
