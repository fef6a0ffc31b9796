"""The arrays of one conditional density estimation problem."""

import copy
import hashlib
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bcde_tf import checks
from bcde_tf.data.alignment import aligned, index_of
from bcde_tf.data.arrays import wild
from bcde_tf.data.arrays.layout import Layout

Pairs = tuple[np.ndarray, np.ndarray]
HOW_TO_MAKE_ONE = ". SemiSupervisedData(x, y) takes arrays, and SemiSupervisedData.from_datasets a tf.data.Dataset"


class SemiSupervisedData:
    """Pairs (x, y), and optionally x and y that come without a partner.

    Every array has one example a row. Arrays and memory maps keep their type and are not copied, except that
    holding out validation pairs copies the pairs.

    Args:
        x, y: The pairs, the paper's X_l and Y_l.
        x_unlabeled, y_unlabeled: The paper's X_u and Y_u. One that is left out becomes an array with no rows.
        validation: Pairs (x, y) that choose the weights. Left out, a fifth of the pairs, 2,000 at most, is held out.
        test: Pairs (x, y) that are only ever reported.
        keep_wild: Train on every row. By default the few with a value far from all others are left out, with a warning.
        seed: Picks the held-out pairs.
    """

    allows_blanks = False

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike | None = None,
        *,
        x_unlabeled: ArrayLike | None = None,
        y_unlabeled: ArrayLike | None = None,
        validation: tuple[ArrayLike, ArrayLike] | None = None,
        test: tuple[ArrayLike, ArrayLike] | None = None,
        keep_wild: bool = False,
        seed: int = 0,
    ) -> None:
        checks.refuse_containers("x", x)
        if y is None:
            raise ValueError("SemiSupervisedData needs the y of each x")
        y = aligned("y", y, index_of(x))
        self.layouts = {"x": Layout.of(x), "y": Layout.of(y)}
        self.x, self.y = self._rows("x", "x", x), self._rows("y", "y", y)
        self._keep_wild = checks.flag("keep_wild", keep_wild)
        self._suited: dict[object, Self] = {}
        checks.same_length("x", self.x, "y", self.y)
        needed = 3 if validation is None else 2
        if len(self.x) < needed:
            raise ValueError(f"x and y hold {len(self.x) or 'no'} pairs, and at least {needed} are needed")
        self.x_unlabeled = self._unpaired("x", x_unlabeled)
        self.y_unlabeled = self._unpaired("y", y_unlabeled)
        self.test = None if test is None else self._pairs("test", test)
        self._given = {
            "x": {"x": self.x, "x_unlabeled": self.x_unlabeled},
            "y": {"y": self.y, "y_unlabeled": self.y_unlabeled},
        }
        if validation is None:
            held_out = _held_out(len(self.x), seed)
            self.validation: Pairs = self.x[held_out], self.y[held_out]
            self.x, self.y = self.x[~held_out], self.y[~held_out]
        else:
            self.validation = self._pairs("validation", validation)
            self._given["x"]["validation x"], self._given["y"]["validation y"] = self.validation

    @classmethod
    def from_datasets(
        cls,
        pairs: Any,
        *,
        x_unlabeled: Any = None,
        y_unlabeled: Any = None,
        validation: Any = None,
        test: Any = None,
        batched: bool | None = None,
        keep_wild: bool = False,
        seed: int = 0,
    ) -> Self:
        """From finite `tf.data` sets, batched or not. Each is read once, into a memory map if it is large.

        Args:
            pairs, validation, test: Their elements are tuples (x, y).
            batched: Whether `pairs` is, where its steps do not show it.
        """
        from bcde_tf.data.arrays import datasets  # It needs TensorFlow.

        x, y = datasets.read("pairs", pairs, 2, batched)
        sets: dict[str, Any] = {}
        for name, dataset, like in (("x_unlabeled", x_unlabeled, x), ("y_unlabeled", y_unlabeled, y)):
            if dataset is not None:
                (sets[name],) = datasets.read(name, dataset, 1, batched, [like.ndim - 1])
        for name, dataset in (("validation", validation), ("test", test)):
            if dataset is not None:
                sets[name] = datasets.read(name, dataset, 2, batched, [x.ndim - 1, y.ndim - 1])
        if validation is None and isinstance(x, np.memmap) | isinstance(y, np.memmap):
            # The constructor would copy the other pairs into memory.
            held_out = _held_out(len(x), seed)
            sets["validation"] = datasets.take([x, y], np.flatnonzero(held_out))
            x, y = datasets.take([x, y], np.flatnonzero(~held_out))
        return cls(x, y, **sets, keep_wild=keep_wild, seed=seed)

    def _rows(self, name: str, side: str, values: Any) -> np.ndarray:
        shape = getattr(self, side).shape[1:] if name != side else None
        return checks.as_rows(name, self.layouts[side].arrange(name, values), shape, self.allows_blanks)

    def _unpaired(self, side: str, values: ArrayLike | None) -> np.ndarray:
        name = f"{side}_unlabeled"
        rows = getattr(self, side)[:0] if values is None else self._rows(name, side, values)
        if len(rows) == 1:
            raise ValueError(f"{name} has one row, and batch normalisation needs two: add rows or leave it out")
        return rows

    def _pairs(self, name: str, pairs: Any) -> Pairs:
        checks.refuse_containers(name, pairs)
        if not isinstance(pairs, tuple | list) or len(pairs) != 2:
            raise ValueError(f"{name} must be a tuple (x, y)")
        x = self._rows(f"{name} x", "x", pairs[0])
        y = self._rows(f"{name} y", "y", aligned(f"{name} y", pairs[1], index_of(pairs[0])))
        checks.same_length(f"{name} x", x, f"{name} y", y)
        if not len(x):
            raise ValueError(f"{name} holds no pairs")
        return x, y

    @property
    def has_unpaired(self) -> bool:
        return len(self.x_unlabeled) + len(self.y_unlabeled) > 0

    def as_given(self, side: str) -> dict[str, np.ndarray]:
        """The arrays of "x" or "y" by name as the user gave them, so that an error names a row that can be found."""
        return self._given[side]

    def training_rows(self, side: str) -> list[np.ndarray]:
        """The paired and the unpaired rows of "x" or "y"."""
        return [getattr(self, side), getattr(self, f"{side}_unlabeled")]

    def suited(self, layouts: Mapping[str, Layout], screened: Mapping[str, np.ndarray]) -> Self:
        """The data with its columns in the order of `layouts`, and without rows wild in a `screened` column."""
        orders = {side: layouts[side].order_of(side, self.layouts[side]) for side in "xy"}
        if any(order is not None for order in orders.values()):
            return self._reordered(orders, layouts).suited(layouts, screened)
        key = tuple(screened[side].tobytes() for side in "xy")
        if not self._keep_wild and key not in self._suited:
            self._suited[key] = self._without_wild(screened)
        return self._suited.get(key, self)

    def _reordered(self, orders: Mapping[str, list[int] | None], layouts: Mapping[str, Layout]) -> Self:
        def move(side: str, rows: np.ndarray) -> np.ndarray:
            return rows if orders[side] is None else rows[:, orders[side]]

        other = self._changed(lambda x, y: (move("x", x), move("y", y)), move)
        other.test = self.test and (move("x", self.test[0]), move("y", self.test[1]))
        other._given = {side: {n: move(side, rows) for n, rows in self._given[side].items()} for side in "xy"}
        other.layouts = dict(layouts)
        return other

    def _without_wild(self, screened: Mapping[str, np.ndarray]) -> Self:
        ranges = {side: wild.tame_range(list(self._given[side].values()), screened[side]) for side in "xy"}
        given = [(name, rows, ranges[side]) for side in "xy" for name, rows in self._given[side].items()]
        if not (places := [place for each in given for place in wild.name_wild(*each)]):
            return self
        warnings.warn(
            f"These values are far from all others, so their rows are left out: {'; '.join(places[:8])}"
            f"{f' and {len(places) - 8} more' if len(places) > 8 else ''}. To use such rows, give keep_wild=True",
            stacklevel=2,
        )

        def tame_rows(side: str, rows: np.ndarray) -> np.ndarray:
            return rows[wild.is_tame(rows, ranges[side])]

        def tame_pairs(x: np.ndarray, y: np.ndarray) -> Pairs:
            tame = wild.is_tame(x, ranges["x"]) & wild.is_tame(y, ranges["y"])
            return (x[tame], y[tame]) if tame.any() else (x, y)

        other = self._changed(tame_pairs, tame_rows)
        other._keep_wild = True
        return other

    def _changed(self, pairs: Callable[..., Pairs], unpaired: Callable[[str, np.ndarray], np.ndarray]) -> Self:
        other = copy.copy(self)
        (other.x, other.y), other.validation = pairs(self.x, self.y), pairs(*self.validation)
        other.x_unlabeled, other.y_unlabeled = unpaired("x", self.x_unlabeled), unpaired("y", self.y_unlabeled)
        other._suited = {}
        return other

    def fingerprint(self) -> str:
        """A hash of everything that training depends on."""
        digest = hashlib.sha256()
        for array in (self.x, self.y, self.x_unlabeled, self.y_unlabeled, *self.validation):
            digest.update(f"{array.shape}{array.dtype}".encode())
            for _, block in checks.blocks(array):
                digest.update(block.tobytes())
        return digest.hexdigest()

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({len(self.x):,} pairs of x {self.x.shape[1:]} and y {self.y.shape[1:]}, "
            f"{len(self.x_unlabeled):,} unpaired x, {len(self.y_unlabeled):,} unpaired y, "
            f"{len(self.validation[0]):,} validation pairs)"
        )


def _held_out(pairs: int, seed: int) -> np.ndarray:
    order = np.random.RandomState(checks.random_seed(seed)).permutation(pairs)
    return order < np.clip(pairs // 5, 1, 2000)
