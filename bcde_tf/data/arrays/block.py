"""An array that the estimator uses as it is, in one block: bytes, bits, a memory map, or very many columns."""

import warnings
from collections.abc import Mapping

import numpy as np

from bcde_tf.data.arrays import wild
from bcde_tf.data.names import some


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
