"""Checks of users' arrays and settings. Each raises a `ValueError` that names the culprit."""

import math
import numbers
import secrets
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

Shape = tuple[int, ...]
MAX_SAMPLED_VALUES = 500_000_000


def blocks(array: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (first row, flat rows) a million values at a time, so that no pass copies a large array."""
    rows = max(1, 2**20 // math.prod(array.shape[1:]))
    for start in range(0, len(array), rows):
        block = array[start : start + rows]
        yield start, block.reshape(len(block), -1)


def require(
    name: str, array: np.ndarray, is_valid: Callable[[np.ndarray], np.ndarray], rule: str, blanks: bool = True
) -> None:
    """Refuse the first value that fails an elementwise test. Whether blanks may stand is for `as_rows` to say."""
    for start, block in blocks(array):
        valid = is_valid(block) | (blanks and np.isnan(block))
        if not valid.all():
            row, column = np.argwhere(~valid)[0]
            raise ValueError(f"{name} has {block[row, column]} in row {start + row}, column {column}: {rule}")


def refuse_containers(name: str, values: Any) -> None:
    """Say what it is, for the things that NumPy would take for one object."""
    if hasattr(values, "toarray"):
        raise ValueError(f"{name} is a sparse matrix, which is not supported: convert it with toarray()")
    if hasattr(values, "dense_shape"):
        raise ValueError(f"{name} is a sparse tensor, which is not supported: convert it with tf.sparse.to_dense")
    if hasattr(values, "element_spec"):
        raise ValueError(
            f"{name} is a tf.data.Dataset, where an array is needed: SemiSupervisedData.from_datasets reads such sets"
        )
    if isinstance(values, Mapping):
        raise ValueError(
            f"{name} is a mapping with the keys {list(values)[:5]}, where an array is needed: pick an entry, or make a "
            "data frame of them"
        )


def as_rows(name: str, values: ArrayLike, shape: Shape | None = None, blanks: bool = False) -> np.ndarray:
    """Return finite real numbers, or NaN if `blanks`, in rows of `shape` if given. Arrays are not copied."""
    refuse_containers(name, values)
    if isinstance(values, np.ma.MaskedArray) and values.ndim:
        require(name, np.ma.getmaskarray(values), np.logical_not, "masked values are not supported")
    try:
        array = np.asarray(values)
        if array.dtype == object and hasattr(values, "to_numpy") and not any(isinstance(v, str) for v in array.flat):
            # NumPy sees a data frame as objects when it mixes booleans with numbers or has nullable columns.
            array = values.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not text or other objects; its dtype is {array.dtype}")
    if array.ndim == 0 or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have a row of values for each example, but its shape is {array.shape}")
    if shape is not None and array.shape[1:] != shape:
        if {array.shape[1:], shape} != {(), (1,)}:
            raise ValueError(f"{name} has rows of shape {array.shape[1:]}, where {shape} is expected")
        array = array.reshape(len(array), *shape)
    if array.dtype.kind == "f":
        require(name, array, np.isfinite, "every value must be finite", blanks)
    return array


def same_length(x_name: str, x: np.ndarray, y_name: str, y: np.ndarray) -> None:
    if x.shape[0] != y.shape[0]:
        raise ValueError(f"{x_name} has {x.shape[0]} rows and {y_name} has {y.shape[0]}: pairs need the same number")


def integer(name: str, value: Any, low: int = 1, high: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def importance_samples(name: str, value: Any) -> int:
    return integer(name, value, 1, 1_000_000)


def random_seed(value: Any) -> int:
    return integer("seed", value, 0, 2**32 - 1)


def sampling_seed(seed: int | None, samples: int, rows: int, size: int) -> int:
    """Refuse a request that is too large, and choose a seed if there is none."""
    if samples * rows * size > MAX_SAMPLED_VALUES:
        raise ValueError(
            f"{samples:,} samples for {rows:,} rows are {samples * rows * size:,} values, "
            f"over the limit of {MAX_SAMPLED_VALUES:,} a call"
        )
    return secrets.randbits(32) if seed is None else random_seed(seed)


def real(name: str, value: Any, high: float = math.inf, *, positive: bool = False) -> float:
    """Return a finite number from 0 (left out if `positive`) to `high`."""
    is_number = isinstance(value, numbers.Real) and math.isfinite(value)
    if not is_number or not 0 <= value <= high or (positive and value == 0):
        bounds = ("above 0" if positive else "of at least 0") + (f" and at most {high:g}" if high < math.inf else "")
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}")
    return float(value)


def levels(q: ArrayLike) -> np.ndarray:
    return np.array([real("q", level, 1) for level in np.ravel(q).tolist()]).reshape(np.shape(q))


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


class NotFiniteError(ValueError):
    """A model's result for some row overflows."""


def finite(results: np.ndarray, axis: int = 0) -> np.ndarray:
    """Pass on results that have a row of the user's along `axis`."""
    if not np.isfinite(results).all():
        row = np.argwhere(~np.isfinite(results))[0, axis]
        raise NotFiniteError(f"row {row} is too far from the training data to compute: does it hold a fill value?")
    return results
