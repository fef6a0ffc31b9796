"""The kinds of column, and how each becomes numbers for a model, which knows only bits, whole numbers and reals.

A choice among K levels is K - 1 questions: "is it the first?", "is it the second?" and so on. Those after a yes are
blank, and blanks are left out of the likelihood. So the product of the answers' Bernoullis is exactly a categorical.

A value that is far more common than its neighbours, such as a 0 in most rows, is a level too. One more level stands for
any other value, and only under that one is the number itself present.
"""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bcde_tf.data.tables import cells

MAX_LEVELS = 500
MAX_COMMON_VALUES = 8
MAX_STEPS = 32


@dataclasses.dataclass(frozen=True)
class Column:
    """A column as training saw it. Its fields are plain values, since model files store them."""

    name: str
    kind: ClassVar[str]

    @classmethod
    def read(cls, column: pd.Series) -> Any:
        """The cells' values, which `learn` and `encode` take."""
        return cells.numbers(column)

    @property
    def supports(self) -> list[str]:
        """For each number that the column becomes: "bit", "count", "whole" or "real"."""
        raise NotImplementedError

    def encode(self, values: Any) -> np.ndarray:
        """(n, len(supports)), with NaN for a blank."""
        raise NotImplementedError

    def decode(self, block: np.ndarray) -> np.ndarray:
        """A draw's value or, for a category, the number of its level."""
        raise NotImplementedError

    def check_target(self, column: pd.Series, values: Any) -> None:
        """Refuse a cell that the model holds impossible."""


@dataclasses.dataclass(frozen=True)
class Real(Column):
    common: tuple[float, ...] = ()
    kind = "real"

    @classmethod
    def learn(cls, name: str, values: np.ndarray, target: bool) -> Self:
        distinct, counts = np.unique(values[values == values], return_counts=True)
        common = _most_common(distinct, counts, counts >= max(5, 0.1 * counts.sum()))
        return cls(name, common)

    @property
    def supports(self) -> list[str]:
        return ["bit"] * len(self.common) + ["real"]

    def encode(self, values: np.ndarray) -> np.ndarray:
        return _split_common(values, self.common, values)

    def decode(self, block: np.ndarray) -> np.ndarray:
        return _join_common(block, self.common, block[..., -1])


@dataclasses.dataclass(frozen=True)
class Whole(Column):
    """A whole-number target. Common values are cut out of the number line, so the probabilities add up to 1.

    Attributes:
        origin: Subtracted from values that are too large for float32 to tell apart.
    """

    common: tuple[float, ...] = ()
    counts: bool = False
    origin: float = 0.0
    kind = "whole"

    @classmethod
    def learn(cls, name: str, values: np.ndarray, target: bool) -> "Whole | WholeInput":
        distinct, counts = np.unique(values[values == values], return_counts=True)
        origin = float(distinct[0] // 1) if abs(distinct[0]) > 1000 * max(100, np.ptp(distinct)) else 0.0
        if not target:
            return WholeInput(name, tuple(distinct.tolist()) if len(distinct) <= MAX_STEPS else (), origin)
        tally = dict(zip(distinct, counts, strict=True))
        beside = np.array([max(tally.get(value - 1, 0), tally.get(value + 1, 0)) for value in distinct])
        common = _most_common(distinct, counts, (counts >= max(20, 0.02 * counts.sum())) & (counts > 3 * beside))
        return cls(name, common, bool(distinct[0] >= 0 and not origin), origin)

    @property
    def supports(self) -> list[str]:
        return ["bit"] * len(self.common) + ["count" if self.counts else "whole"]

    def encode(self, values: np.ndarray) -> np.ndarray:
        return _split_common(values, self.common, values - np.searchsorted(sorted(self.common), values) - self.origin)

    def decode(self, block: np.ndarray) -> np.ndarray:
        values = block[..., -1] + self.origin
        for value in sorted(self.common):
            values = values + (values >= value)
        return _join_common(block, self.common, values)

    def check_target(self, column: pd.Series, values: np.ndarray) -> None:
        if (bad := (values % 1 > 0) | ((values < 0) & self.counts)).any():
            what = "counts" if self.counts else "whole numbers"
            cells.refuse(column, bad, f"the model takes it for {what}; to allow any value, train with its kind as real")


@dataclasses.dataclass(frozen=True)
class WholeInput(Column):
    """A whole number in x. With few values it may be a code, or an hour, so each is also a level."""

    steps: tuple[float, ...] = ()
    origin: float = 0.0
    kind = "whole"

    @property
    def supports(self) -> list[str]:
        return ["bit"] * len(self.steps[1:]) + ["whole"]

    def encode(self, values: np.ndarray) -> np.ndarray:
        nearest = abs(values[:, None] - np.array(self.steps or [0.0])).argmin(1)
        return np.c_[_ask(np.where(values == values, nearest, np.nan), len(self.steps)), values - self.origin]


@dataclasses.dataclass(frozen=True)
class Category(Column):
    """Levels, the most frequent first.

    Attributes:
        exact: Whether levels that differ only in letter case, spacing or a full stop are apart.
    """

    levels: tuple[Any, ...] = ()
    exact: bool = False
    kind = "category"

    @classmethod
    def read(cls, column: pd.Series) -> pd.Series:
        return column.astype(object).mask(cells.text(column).isna())

    @classmethod
    def learn(cls, name: str, values: pd.Series, target: bool, exact: bool = False) -> Self:
        spellings: dict[str, list[tuple[Any, int]]] = {}
        for level, count in values.value_counts().items():
            spellings.setdefault(cells.level_key(_text(level), exact), []).append((level, count))
        if len(spellings) > MAX_LEVELS:
            raise ValueError(
                f"column {name!r} has {len(spellings):,} levels, over the limit of {MAX_LEVELS}: ignore it"
            )
        if target and len(spellings) < 2:
            raise ValueError(f"the target {name!r} has only one level")
        for same in spellings.values():
            if not exact and len(found := sorted({_text(level) for level, _ in same})) > 1:
                cells.warn(f"column {name!r}: {found} are one level; give its kind as category to keep them apart")
        rows = {key: sum(count for _, count in same) for key, same in spellings.items()}
        order = sorted(spellings, key=lambda key: (-rows[key], key))
        if not exact and rows[order[-1]] == 1 and len(order) > 1 and rows[order[-2]] >= 20:
            cells.warn(f"column {name!r} has {_text(spellings[order[-1]][0][0])[:60]!r} in only one row: is it a slip?")
        return cls(name, tuple(_plain(spellings[key][0][0]) for key in order), exact)

    @property
    def supports(self) -> list[str]:
        return ["bit"] * (len(self.levels) - 1)

    def codes(self, values: pd.Series) -> np.ndarray:
        """The number of each cell's level, and NaN for a blank or a level that training did not see."""
        known = {cells.level_key(_text(level), self.exact): i for i, level in enumerate(self.levels)}
        which, distinct = pd.factorize(values)
        codes = np.array([*(known.get(cells.level_key(_text(v), self.exact), np.nan) for v in distinct), np.nan])
        if unseen := [_text(level)[:40] for level, code in zip(distinct, codes, strict=False) if code != code]:
            cells.warn(f"column {self.name!r} has levels that training did not see, taken as blank: {unseen[:5]}")
        return codes[which]

    def encode(self, values: pd.Series) -> np.ndarray:
        return _ask(self.codes(values), len(self.levels))

    def decode(self, block: np.ndarray) -> np.ndarray:
        return _answer(block)


@dataclasses.dataclass(frozen=True)
class Date(Column):
    """A moment in x, as its hour (if `timed`), its weekday, its place in the year and its days since 1970."""

    timed: bool = False
    kind = "date"

    @classmethod
    def read(cls, column: pd.Series) -> pd.Series:
        return cells.times(column)

    @classmethod
    def learn(cls, name: str, values: pd.Series, target: bool) -> Self:
        if target:
            raise ValueError(f"the target {name!r} holds dates, which can only be in x: predict a duration instead")
        return cls(name, bool(values.dt.hour.nunique() > 1))

    @property
    def supports(self) -> list[str]:
        return ["bit"] * (23 * self.timed + 6) + ["real"] * 3

    def encode(self, values: pd.Series) -> np.ndarray:
        hour, weekday = (part.to_numpy(np.float64, na_value=np.nan) for part in (values.dt.hour, values.dt.day_of_week))
        days = cells.days(values)
        season = 2 * np.pi * days / 365.2425
        return np.c_[_ask(hour, 24 * self.timed), _ask(weekday, 7), np.sin(season), np.cos(season), days]


KINDS: dict[str, Any] = {column.kind: column for column in (Real, Whole, Category, Date)}
STORED: dict[str, Any] = {column.__name__: column for column in (Real, Whole, WholeInput, Category, Date)}


def _ask(codes: np.ndarray, levels: int) -> np.ndarray:
    questions = np.arange(levels - 1)
    return np.where(codes[:, None] >= questions, codes[:, None] == questions, np.nan)


def _answer(bits: np.ndarray) -> np.ndarray:
    return np.cumprod(bits == 0, -1).sum(-1)


def _most_common(distinct: np.ndarray, counts: np.ndarray, common: np.ndarray) -> tuple[float, ...]:
    """Some values are always left to the number itself, which could not be learnt otherwise."""
    order = np.argsort(-counts, kind="stable")
    return tuple(distinct[order[common[order]]][: int(np.clip(len(distinct) - 2, 0, MAX_COMMON_VALUES))].tolist())


def _split_common(values: np.ndarray, common: tuple[float, ...], others: np.ndarray) -> np.ndarray:
    codes = np.where(values == values, _answer(values[:, None] == np.array(common)), np.nan)
    return np.c_[_ask(codes, len(common) + 1), np.where(codes == len(common), others, np.nan)]


def _join_common(block: np.ndarray, common: tuple[float, ...], others: np.ndarray) -> np.ndarray:
    codes = _answer(block[..., :-1])
    return np.where(codes == len(common), others, np.array([*common, 0.0])[codes])


def _text(level: Any) -> str:
    return str(level).strip()


def _plain(level: Any) -> Any:
    """The level as JSON can hold it."""
    level = level.item() if isinstance(level, np.generic) else level
    return level if isinstance(level, bool | int | float) else _text(level)
