"""An array that the estimator uses as it is, in one block: bytes, bits, a memory map, or very many columns."""

import warnings
from collections.abc import Mapping

import numpy as np

from bcde_tf import checks
from bcde_tf.data.arrays import wild
from bcde_tf.data.names import some

LARGEST_EXACT = 2**22
"""Beyond this, float32 cannot hold the edges between whole numbers."""


def supports(arrays: list[np.ndarray], target: bool) -> tuple[str, ...]:
    """The narrowest support of each column. Bytes are pixels."""
    size = arrays[0].shape[1]
    whole, low, high = np.ones(size, bool), np.full(size, np.inf), np.full(size, -np.inf)
    for array in arrays:
        for _, values in checks.blocks(array):
            whole &= ~(values % 1 > 0).any(0)
            low, high = np.fmin(low, np.fmin.reduce(values)), np.fmax(high, np.fmax.reduce(values))
    bits = whole & (low >= 0) & (high <= 1)
    if bits.all() or all(array.dtype == np.uint8 for array in arrays):
        return ("bit" if bits.all() else "byte",) * size
    # Among counts, a column that is constant or only 0 and 1 so far is a count too.
    whole &= ((low < high) | whole.all()) & (np.maximum(-low, high) < LARGEST_EXACT)
    bits &= target and bool((bits | ~whole).all())
    return tuple(np.select([~whole, bits, low >= 0], ["real", "bit", "count"], "whole").tolist())


def without_wild(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays with blanks for their wild values. Only one that has some is copied."""
    filled = [array for array in arrays.values() if len(array)]
    limits, tamed = wild.tame_range(filled, np.ones(filled[0].shape[1], bool)), dict(arrays)
    for name, array in arrays.items():
        if places := wild.name_wild(name, array, limits):
            found = f"These values are far from all others, and taken as blank: {some(places, 5)}"
            warnings.warn(f"{found}. {wild.REMEDY}", stacklevel=2)
            tamed[name] = np.where((array < limits[0]) | (array > limits[1]), np.nan, array)
    return tamed
