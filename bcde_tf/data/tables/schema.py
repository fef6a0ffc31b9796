"""The names, kinds and formats of the columns of x or of y: the border between a user's data and numbers."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bcde_tf import checks
from bcde_tf.data.names import find, some
from bcde_tf.data.supports import Support
from bcde_tf.data.tables import numbers
from bcde_tf.data.tables.categories import Category
from bcde_tf.data.tables.columns import Column
from bcde_tf.data.tables.quantities import Date, Number, Real, Whole, WholeInput
from bcde_tf.data.tables.tails import Tail

MAX_COLUMNS = 2000
MAX_VALUES_A_ROW = 4096
STORED: dict[str, Any] = {column.__name__: column for column in (Real, Whole, WholeInput, Category, Date)}


class Read(NamedTuple):
    """Values, (n, columns), and the conventions that their cells proved."""

    values: np.ndarray
    shown: set[str]


@dataclasses.dataclass(frozen=True)
class Schema:
    """An array is a table whose columns are numbered.

    Attributes:
        given: Every name that training saw, in order, with those that it left out.
        shape: That of one example, if training saw an array. None if it saw a data frame.
        conventions: Those that the cells of training's table proved.
        block: In place of `columns`, the kinds of support of an array that is used as it is, with no pass over each
            column.
    """

    columns: tuple[Column, ...]
    given: tuple[str, ...]
    target: bool
    shape: checks.Shape | None = None
    conventions: tuple[str, ...] = ()
    block: tuple[str, ...] = ()

    @functools.cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] or list(self.given)

    @functools.cached_property
    def supports(self) -> list[Support]:
        """One for each number of the rows that networks see."""
        if self.block:
            return [Support.of(kind) for kind in self.block]
        return [support for column in self.columns for support in column.supports]

    @functools.cached_property
    def numeric(self) -> list[int]:
        """The columns that are not categories."""
        return [i for i in range(len(self.names)) if self.block or self.columns[i].ordered]

    @functools.cached_property
    def parts(self) -> list[slice]:
        """Where each column stands in those rows."""
        sizes = [len(column.supports) for column in self.columns] or [1] * len(self.block)
        return list(itertools.starmap(slice, itertools.pairwise(itertools.accumulate(sizes, initial=0))))

    def read(self, name: str, data: Any, beside: Collection[str] = ()) -> Read:
        """A frame is matched by name if training saw one, and anything else by position.

        Args:
            beside: Conventions that other columns of the same table proved.
        """
        if self.block:
            rows = checks.as_rows(name, data, self.shape, blanks=True)
            return Read(rows.reshape(len(rows), len(self.block)), set())
        frame = as_frame(name, data, self.given, self.shape)
        found = [frame[each] for each in find(self.names, list(frame), name)]
        readings = [column.read(cells) for column, cells in zip(self.columns, found, strict=True)]
        shown = set(beside).union(*(reading.shown for reading in readings))
        values = np.empty((len(frame), len(found)), order="F")
        for i, (column, reading) in enumerate(zip(self.columns, readings, strict=True)):
            if self.target and column.ordered:
                numbers.check_not_censored(reading.column)
            values[:, i] = column.values(reading, shown - set(self.conventions), self.conventions)
        return Read(values, shown)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """The rows that networks see."""
        return values if self.block else np.hstack([c.encode(values[:, i]) for i, c in enumerate(self.columns)])

    def decode(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The targets' values, from draws of those rows."""
        if self.block:
            return rows
        return np.stack(
            [c.decode(rows[..., part], generator) for c, part in zip(self.columns, self.parts, strict=True)], -1
        )

    @functools.cached_property
    def tails(self) -> list[tuple[int, Tail]]:
        """Each with the number of its column."""
        return [(i, tail) for i, each in enumerate(self.columns) if isinstance(each, Number) for tail in each.tails]

    def in_tails(self, values: np.ndarray) -> np.ndarray:
        far = np.zeros(values.shape, bool)
        for i, tail in self.tails:
            far[:, i] |= tail.holds(values[:, i])
        return far

    def log_density_in_tails(self, values: np.ndarray) -> np.ndarray:
        """What each row's ln p lacks once its questions are answered."""
        return sum((tail.log_density(values[:, i]) for i, tail in self.tails), np.zeros(len(values)))

    def features(self, values: np.ndarray) -> np.ndarray:
        """The rows that the cheap models see."""
        if self.block:
            return values.astype(np.float64)
        return np.hstack([column.features(values[:, i]) for i, column in enumerate(self.columns)])

    def describe(self) -> str:
        by_kind: dict[str, list[str]] = {}
        for column in self.columns:
            by_kind.setdefault(column.kind, []).append(column.name)
        return "; ".join(f"{kind}: {some(names, 40 if self.shape is None else 4)}" for kind, names in by_kind.items())

    def to_json(self) -> dict[str, Any]:
        columns = [[type(column).__name__, dataclasses.asdict(column)] for column in self.columns]
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)} | {"columns": columns}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        columns = [STORED[kind](**_tuples(fields)) for kind, fields in stored["columns"]]
        return cls(**_tuples({**stored, "columns": columns}))


def _tuples(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}


def numbered(side: str, shape: checks.Shape) -> tuple[str, ...]:
    """The names of an array's columns: x0, x1 and so on, or x for a single value a row."""
    return tuple(f"{side}{i}" for i in range(math.prod(shape))) if shape else (side,)


def as_array(name: str, data: Any, shape: checks.Shape | None = None) -> np.ndarray:
    """Rows of numbers with NaN for a blank, or rows of text and other objects."""
    checks.refuse_containers(name, data)
    array = np.asarray(data, object) if isinstance(data, list) and _has_text(data) else np.asanyarray(data)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    stand_in = array if array.dtype.kind in "biuf" else np.zeros(array.shape, bool)
    return array.reshape(checks.as_rows(name, stand_in, shape, blanks=True).shape)


def _has_text(rows: list[Any]) -> bool:
    return np.asarray(rows).dtype.kind in "US"


def as_frame(name: str, data: Any, names: Sequence[str], shape: checks.Shape | None = None) -> pd.DataFrame:
    """A frame whose labels are text. Anything that has no names of its own, or a `shape` to fit, takes `names`."""
    if isinstance(data, Mapping):
        data = pd.DataFrame(data)
    if isinstance(data, pd.Series) and shape is None:
        data = data.to_frame(names[0] if data.name is None else data.name)
    if not isinstance(data, pd.DataFrame) or shape is not None:
        array = as_array(name, data, shape)
        if (size := math.prod(array.shape[1:])) != len(names):
            raise ValueError(f"{name} has {size} columns without names, where {len(names)} are expected")
        # As numbers, False and True have a mean.
        array = array.astype(np.uint8) if array.dtype == bool and shape is not None else array
        return pd.DataFrame(array.reshape(len(array), size), columns=list(names))
    frame = data.set_axis([label(each) for each in data.columns], axis=1)
    if frame.columns.has_duplicates:
        raise ValueError(f"{name} has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}")
    return frame


def label(name: Any) -> str:
    """A column's name as text. The levels of a nested name are joined by spaces."""
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
