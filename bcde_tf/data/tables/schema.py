"""The names and kinds of a table's columns: the border between data frames and arrays."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from bcde_tf.data.arrays import wild
from bcde_tf.data.names import find, some
from bcde_tf.data.tables import cells
from bcde_tf.data.tables.columns import KINDS, STORED, Category, Column

MAX_COLUMNS = 2000
MAX_VALUES_A_ROW = 4096


@dataclasses.dataclass(frozen=True)
class Schema:
    """The columns of x or, if `target`, of y.

    Attributes:
        given: Every name that training saw, in order, with those that it left out.
    """

    columns: tuple[Column, ...]
    given: tuple[str, ...]
    target: bool
    has_blanks = True

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, kinds: Mapping[str, str], target: bool, keep_wild: bool
    ) -> tuple[Self, np.ndarray]:
        """The schema of `frame`, and its rows as numbers. Wild cells become blank, unless they are kept."""
        if frame.shape[1] > MAX_COLUMNS:
            raise ValueError(f"the table has {frame.shape[1]:,} columns, over the limit of {MAX_COLUMNS:,}")
        found = [_learn(frame[name], kinds.get(name), target, keep_wild) for name in frame]
        kept = [each for each in found if each]
        schema = cls(tuple(column for column, _ in kept), tuple(frame), target)
        if not schema.supports:
            raise ValueError("x has no column to learn from")
        if len(schema.supports) > MAX_VALUES_A_ROW:
            raise ValueError(f"columns and levels add up to over the limit of {MAX_VALUES_A_ROW:,}: ignore some")
        return schema, np.hstack([column.encode(values) for column, values in kept])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def columns_count(self) -> int:
        return len(self.columns)

    @property
    def supports(self) -> list[str]:
        return [support for column in self.columns for support in column.supports]

    def encode(self, name: str, values: Any) -> np.ndarray:
        """Rows as numbers, with NaN for a blank. A frame is matched by name, and anything else by position."""
        frame, blocks = as_frame(name, values, self.given), []
        for column, found in zip(self.columns, find(self.names, list(frame), name), strict=True):
            parsed = column.read(frame[found])
            if self.target:
                column.check_target(frame[found], parsed)
            blocks.append(column.encode(parsed))
        return np.hstack(blocks)

    def decode(self, rows: np.ndarray) -> np.ndarray:
        """Draws (..., values) as (..., columns), with the number of its level for a category."""
        return np.stack([column.decode(rows[..., part]) for column, part in self.parts()], -1, dtype=np.float64)

    def observed(self, values: Any) -> np.ndarray:
        """Targets in the form of `decode`, with NaN for a blank."""
        rows = self.encode("y", values)
        blank = np.stack([np.isnan(rows[:, part]).all(1) for _, part in self.parts()], -1)
        return np.where(blank, np.nan, self.decode(rows))

    def parts(self) -> Iterator[tuple[Column, slice]]:
        ends = itertools.accumulate((len(column.supports) for column in self.columns), initial=0)
        return zip(self.columns, itertools.starmap(slice, itertools.pairwise(ends)), strict=True)

    def describe(self) -> str:
        by_kind = {kind: [column.name for column in self.columns if column.kind == kind] for kind in KINDS}
        return "; ".join(f"{kind}: {some(names, 40)}" for kind, names in by_kind.items() if names)

    def to_json(self) -> dict[str, Any]:
        columns = [[type(column).__name__, dataclasses.asdict(column)] for column in self.columns]
        return {"columns": columns, "given": self.given, "target": self.target}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        columns = [
            STORED[kind](**{key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()})
            for kind, fields in stored["columns"]
        ]
        return cls(tuple(columns), tuple(stored["given"]), stored["target"])


def as_frame(name: str, values: Any, names: Sequence[str] | None = None) -> pd.DataFrame:
    """A frame whose labels are text. Anything that has no names of its own takes `names`."""
    if isinstance(values, pd.Series):
        values = values.to_frame(values.name if values.name is not None else (names or [name])[0])
    if not isinstance(values, pd.DataFrame):
        values = pd.DataFrame(values)
        if names is not None and values.shape[1] != len(names):
            raise ValueError(f"{name} has {values.shape[1]} columns without names, where {len(names)} are expected")
        values = values.set_axis(list(names or values), axis=1)
    frame = values.rename(columns=str)
    if frame.columns.has_duplicates:
        raise ValueError(f"{name} has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}")
    return frame


def check_kinds(kinds: Any, names: Sequence[str]) -> dict[str, str]:
    if not isinstance(kinds, Mapping):
        raise ValueError(f"kinds must map names of columns to kinds, not {kinds!r}")
    for name, kind in kinds.items():
        if kind not in tuple(KINDS):
            raise ValueError(f"the kind of {name!r} must be one of {', '.join(KINDS)}, not {kind!r}")
    return dict(zip(find(list(map(str, kinds)), names, "the table"), kinds.values(), strict=True))


def _learn(column: pd.Series, kind: str | None, target: bool, keep_wild: bool) -> tuple[Column, Any] | None:
    name, filled = str(column.name), cells.text(column).dropna()
    exact = kind == "category" or isinstance(column.dtype, pd.CategoricalDtype)
    inferred, kind = kind is None, kind or cells.guess_kind(column)
    unique = kind == "category" and not exact and filled.nunique() > max(20, 0.9 * len(filled))
    if unique or filled.empty:
        problem = "holds unique text, as an id does" if unique else "is blank in every row"
        if target:
            raise ValueError(f"the target {name!r} {problem}")
        cells.warn(f"column {name!r} {problem}, and is left out")
        return None
    values = KINDS[kind].read(column)
    if kind == "category":
        return Category.learn(name, values, target, exact), values
    if kind != "date" and not keep_wild:
        _blank_wild(column, values)
        if inferred and not (values % 1 > 0).any():
            kind = "whole"
    if inferred and kind != "date" and cells.may_be_serial_dates(name, values):
        cells.warn(f"column {name!r} is read as numbers. If a spreadsheet made them of dates, save those as 2024-12-31")
    learnt = KINDS[kind].learn(name, values, target)
    if target:
        learnt.check_target(column, values)
    return learnt, values


def _blank_wild(column: pd.Series, values: np.ndarray) -> None:
    low, high = wild.tame_range([values])
    if (far := (values < low) | (values > high)).any():
        places = some([f"{values[i]:g} in row {column.index[i]}" for i in np.flatnonzero(far)], 5)
        cells.warn(f"column {column.name!r} has values far from all others, which are taken as blank: {places}")
        values[far] = np.nan
