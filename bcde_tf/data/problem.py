"""From what a user gives the estimator, arrays or frames, to flat rows of numbers that are sorted by their use."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcde_tf import checks
from bcde_tf.data.arrays.container import SemiSupervisedData
from bcde_tf.data.names import find
from bcde_tf.data.tables.schema import Schema, as_frame, check_kinds

MIN_PAIRS = 10


@dataclasses.dataclass(frozen=True)
class Plain:
    """Stands in for a `Schema` where x or y is an array: it goes by position, and has no blanks."""

    shape: checks.Shape
    supports: list[str]
    has_blanks = False

    @property
    def columns_count(self) -> int:
        return len(self.supports)

    def encode(self, name: str, values: Any) -> np.ndarray:
        rows = checks.as_rows(name, values, self.shape)
        return rows.reshape(len(rows), math.prod(self.shape))

    def decode(self, rows: np.ndarray) -> np.ndarray:
        return rows.reshape(*rows.shape[:-1], *self.shape)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


Coding = Plain | Schema


def coding_from_json(stored: Mapping[str, Any]) -> Coding:
    return Plain(tuple(stored["shape"]), stored["supports"]) if "shape" in stored else Schema.from_json(stored)


class DataWithBlanks(SemiSupervisedData):
    allows_blanks = True


class Problem(NamedTuple):
    """Rows for training, and the way from and to the user's values.

    Attributes:
        rows: How many there are of each sort.
    """

    x: Coding
    y: Coding
    data: SemiSupervisedData
    rows: dict[str, int]
    y_is_series: bool

    def describe(self) -> list[str]:
        kinds = [f"{n}: {side.describe()}" for n, side in (("x", self.x), ("y", self.y)) if isinstance(side, Schema)]
        return [*kinds, "Rows: " + ", ".join(f"{count:,} {sort}" for sort, count in self.rows.items())]


def prepare(
    x: Any, y: Any, x_unlabeled: Any, y_unlabeled: Any, validation: Any, kinds: Any, keep_wild: bool, seed: int
) -> Problem:
    """A row whose targets are all blank becomes unpaired x, and one that has only targets becomes unpaired y."""
    if validation is not None and not (isinstance(validation, tuple | list) and len(validation) == 2):
        raise ValueError("validation must be a tuple (x, y)")
    y_is_series = isinstance(y, pd.Series)
    x, y = (as_frame(n, v) if isinstance(v, pd.DataFrame | pd.Series) else v for n, v in (("x", x), ("y", y)))
    names = [name for side in (x, y) if isinstance(side, pd.DataFrame) for name in side]
    kinds, validation = check_kinds({} if kinds is None else kinds, names), validation or (None, None)
    x_coding, (x, more_x, held_x) = _code(
        "x", {"x": x, "x_unlabeled": x_unlabeled, "validation x": validation[0]}, kinds, keep_wild
    )
    y_coding, (y, more_y, held_y) = _code(
        "y", {"y": y, "y_unlabeled": y_unlabeled, "validation y": validation[1]}, kinds, keep_wild
    )
    checks.same_length("x", x, "y", y)
    checks.same_length("validation x", held_x, "validation y", held_y)
    given = len(x) + len(more_x) + len(more_y) + len(held_x)

    has_x, has_y = _filled(x), _filled(y)
    more_x, more_y = _joined(more_x, x[has_x & ~has_y]), _joined(more_y, y[has_y & ~has_x])
    x, y, scored = x[has_x & has_y], y[has_x & has_y], _filled(held_y)
    if len(x) < MIN_PAIRS:
        raise ValueError(f"{len(x)} rows have both x and y, and at least {MIN_PAIRS} are needed")
    rows = {"pairs": len(x) + int(scored.sum()), "unpaired x": len(more_x), "unpaired y": len(more_y)}
    if blank := given - sum(rows.values()):
        rows["blank and left out"] = blank
    data = DataWithBlanks(
        x,
        y,
        # A batch needs two rows.
        x_unlabeled=more_x.repeat(2, 0) if len(more_x) == 1 else more_x,
        y_unlabeled=more_y.repeat(2, 0) if len(more_y) == 1 else more_y,
        validation=None if validation[0] is None else (held_x[scored], held_y[scored]),
        keep_wild=keep_wild,
        seed=seed,
    )
    return Problem(x_coding, y_coding, data, rows, y_is_series)


def _code(
    side: str, given: Mapping[str, Any], kinds: Mapping[str, str], keep_wild: bool
) -> tuple[Coding, list[np.ndarray]]:
    """The coding of all that was given of x or y, and each part's rows under it. An absent part has none."""
    parts, first = {name: part for name, part in given.items() if part is not None}, given[side]
    coding: Coding
    if isinstance(first, pd.DataFrame):
        frames = [as_frame(name, part, list(first)) for name, part in parts.items()]
        frames = [f[find(list(first), list(f), name)] for name, f in zip(parts, frames, strict=True)]
        frames = [frame.set_axis(first.columns, axis=1) for frame in frames]
        coding, rows = Schema.learn(pd.concat(frames), kinds, side == "y", keep_wild)
        coded = np.split(rows, np.cumsum([len(frame) for frame in frames])[:-1])
    else:
        plain = Plain(checks.as_rows(side, first).shape[1:], [])
        coded = [plain.encode(name, part) for name, part in parts.items()]
        coding = Plain(plain.shape, _supports(coded, side))
    by_name = dict(zip(parts, coded, strict=True))
    return coding, [by_name.get(name, coded[0][:0]) for name in given]


def _supports(arrays: list[np.ndarray], side: str) -> list[str]:
    """The narrowest support of each column. Bytes are pixels."""
    size = arrays[0].shape[1]
    whole, low, high = np.ones(size, bool), np.full(size, np.inf), np.full(size, -np.inf)
    for array in arrays:
        for _, block in checks.blocks(array):
            whole &= (block % 1 == 0).all(0)
            low, high = np.minimum(low, block.min(0)), np.maximum(high, block.max(0))
    bits = whole & (low >= 0) & (high <= 1)
    if bits.all() or all(array.dtype == np.uint8 for array in arrays):
        return ["bit" if bits.all() else "byte"] * size
    # Among counts, a column that is constant or only 0 and 1 so far is a count too.
    whole &= ((low < high) | whole.all()) & (np.maximum(-low, high) < 2**22)
    bits &= side == "y" and bool((bits | ~whole).all())
    return np.select([~whole, bits, low >= 0], ["real", "bit", "count"], "whole").tolist()


def _filled(rows: np.ndarray) -> np.ndarray:
    return (rows == rows).any(1)


def _joined(given: np.ndarray, more: np.ndarray) -> np.ndarray:
    """An array that needs no change may be too large to copy."""
    filled = _filled(given)
    return given if filled.all() and not len(more) else np.concatenate([given[filled], more])
