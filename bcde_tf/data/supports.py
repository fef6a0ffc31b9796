"""The values that a column can take, and the narrowest support that holds an array's values."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bcde_tf import checks

BOUNDS = {
    "bit": (0, 1),
    "byte": (0, 255),
    "count": (0, math.inf),
    "whole": (-math.inf, math.inf),
    "fine": (-math.inf, math.inf),
    "real": (-math.inf, math.inf),
    "other": (-math.inf, math.inf),
}
"""Each kind of support, with its widest bounds.

"fine" is a whole number with so many values that networks take it for a real, which is then rounded. "other" is for a
likelihood that does not say what its values are.
"""
DISCRETE = ("bit", "byte", "count", "whole")
"""The kinds whose values networks give a probability."""
ROUNDED = (*DISCRETE, "fine")
LARGEST_EXACT = 2**22
"""Beyond this, float32 cannot hold the edges between whole numbers."""


class Support(NamedTuple):
    """A kind from `BOUNDS`, and the lowest and the highest value."""

    kind: str
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, kind: str) -> Self:
        return cls(kind, *BOUNDS[kind])

    def contains(self, values: np.ndarray) -> np.ndarray:
        inside = (values >= self.low) & (values <= self.high)
        if self.kind in ROUNDED and values.dtype.kind == "f":
            return inside & (values % 1 == 0)
        return inside


BIT, REAL = Support.of("bit"), Support.of("real")


def infer(arrays: Sequence[np.ndarray], target: bool = False) -> tuple[str, ...]:
    """The narrowest kind of each column of the flattened rows. Only `uint8` arrays are pixels."""
    size = math.prod(arrays[0].shape[1:])
    whole, low, high = np.ones(size, bool), np.full(size, np.inf), np.full(size, -np.inf)
    for array in arrays:
        for _, values in checks.blocks(array):
            if values.dtype.kind == "f":
                whole &= ~(values % 1 > 0).any(0)
            low = np.fmin(low, np.fmin.reduce(values))
            high = np.fmax(high, np.fmax.reduce(values))
    bits = whole & (low >= 0) & (high <= 1)
    if bits.all():
        return ("bit",) * size
    if all(array.dtype == np.uint8 for array in arrays):
        return ("byte",) * size
    # Among counts, a column that is constant or only 0 and 1 so far is a count too.
    if not whole.all():
        whole &= low < high
    whole &= np.maximum(-low, high) < LARGEST_EXACT
    bits_among_reals = target and (bits | ~whole).all()
    return tuple(np.select([~whole, bits & bits_among_reals, low >= 0], ["real", "bit", "count"], "whole").tolist())


def infer_one(arrays: Sequence[np.ndarray]) -> str:
    """One kind for all columns: "bit", "byte", "count" for other whole numbers from 0 to 255, or "real"."""
    kind, *others = set(infer(arrays))
    if others or kind == "whole" or (kind == "count" and max(array.max(initial=0) for array in arrays) > 255):
        return "real"
    return kind
