"""The arrays of one conditional density estimation problem."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bcde_tf import checks

Pairs = tuple[np.ndarray, np.ndarray]


class SemiSupervisedData:
    """Pairs (x, y), and optionally x and y that come without a partner.

    Every array has one example a row. Arrays and memory maps keep their type and are not copied, except that
    holding out validation pairs copies the pairs.

    Args:
        x, y: The pairs, the paper's X_l and Y_l.
        x_unlabeled, y_unlabeled: The paper's X_u and Y_u. One that is left out becomes an array with no rows.
        validation: Pairs (x, y) that choose the weights. Left out, a fifth of the pairs, 2,000 at most, is held out.
        test: Pairs (x, y) that are only ever reported.
        seed: Picks the held-out pairs.
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        x_unlabeled: ArrayLike | None = None,
        y_unlabeled: ArrayLike | None = None,
        validation: tuple[ArrayLike, ArrayLike] | None = None,
        test: tuple[ArrayLike, ArrayLike] | None = None,
        seed: int = 0,
    ) -> None:
        self.x, self.y = checks.as_rows("x", x), checks.as_rows("y", y)
        checks.same_length("x", self.x, "y", self.y)
        needed = 3 if validation is None else 2
        if len(self.x) < needed:
            raise ValueError(f"x and y hold {len(self.x) or 'no'} pairs, and at least {needed} are needed")
        self.x_unlabeled = _unpaired("x_unlabeled", x_unlabeled, self.x)
        self.y_unlabeled = _unpaired("y_unlabeled", y_unlabeled, self.y)
        self.test = None if test is None else self._pairs("test", test)
        self._given = {
            "x": {"x": self.x, "x_unlabeled": self.x_unlabeled},
            "y": {"y": self.y, "y_unlabeled": self.y_unlabeled},
        }
        if validation is None:
            order = np.random.RandomState(checks.random_seed(seed)).permutation(len(self.x))
            held_out = order < np.clip(len(order) // 5, 1, 2000)
            self.validation: Pairs = self.x[held_out], self.y[held_out]
            self.x, self.y = self.x[~held_out], self.y[~held_out]
        else:
            self.validation = self._pairs("validation", validation)
            self._given["x"]["validation x"], self._given["y"]["validation y"] = self.validation

    def _pairs(self, name: str, pairs: Any) -> Pairs:
        if not isinstance(pairs, tuple | list) or len(pairs) != 2:
            raise ValueError(f"{name} must be a tuple (x, y)")
        x = checks.as_rows(f"{name} x", pairs[0], self.x.shape[1:])
        y = checks.as_rows(f"{name} y", pairs[1], self.y.shape[1:])
        checks.same_length(f"{name} x", x, f"{name} y", y)
        if not len(x):
            raise ValueError(f"{name} holds no pairs")
        return x, y

    def as_given(self, side: str) -> dict[str, np.ndarray]:
        """The arrays of "x" or "y" by name as the user gave them, so that an error names a row that can be found."""
        return self._given[side]

    def training_rows(self, side: str) -> list[np.ndarray]:
        """The paired and the unpaired rows of "x" or "y"."""
        return [getattr(self, side), getattr(self, f"{side}_unlabeled")]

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


def _unpaired(name: str, values: ArrayLike | None, like: np.ndarray) -> np.ndarray:
    rows = like[:0] if values is None else checks.as_rows(name, values, like.shape[1:])
    if len(rows) == 1:
        raise ValueError(f"{name} has one row, and batch normalisation needs two: add rows or leave it out")
    return rows
