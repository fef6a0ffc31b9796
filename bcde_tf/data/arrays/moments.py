"""Means and deviations of columns, in which rounding noise counts as constant."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bcde_tf import checks


def moments(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, leaving out blanks. The latter is 0 for a constant column."""
    origin = np.nan_to_num(arrays[0][0].astype(np.float64).ravel())

    def blocks() -> Iterator[np.ndarray]:
        return (block for array in arrays for _, block in checks.blocks(array))

    count = np.maximum(1, sum((~np.isnan(block)).sum(0) for block in blocks()))
    mean = sum(np.nansum(block - origin, 0) for block in blocks()) / count
    deviation = np.sqrt(sum(np.nansum(np.square(block - origin - mean), 0) for block in blocks()) / count)
    for column in np.flatnonzero((deviation > 0) & (deviation < 1e-5 * np.maximum(1, abs(origin + mean)))):
        if _is_rounding_noise(take_columns(arrays, np.array([column])), deviation[column]):
            deviation[column] = 0
    return origin + mean, deviation


def _is_rounding_noise(values: np.ndarray, deviation: float) -> bool:
    """Whether values differ only in their last bits, or are what is left of 0 after large terms cancel."""
    values = values[~np.isnan(values)]
    size = float(abs(values).max())
    if size < 1e-5 and not (np.frexp(values)[0] * 2**12 % 1).any():
        return True
    if not (values % 1).any():
        return False
    with np.errstate(over="ignore"):
        single = (values.astype(np.float32) == values).all()
    return deviation < size * (1e-6 if single else 1e-13) or (deviation < size * 1e-9 and len(np.unique(values)) < 30)


def take_columns(arrays: Sequence[np.ndarray], columns: np.ndarray) -> np.ndarray:
    index: Any = (slice(None), *np.unravel_index(columns, arrays[0].shape[1:] or (1,)))
    return np.concatenate([(a if a.ndim > 1 else a[:, None])[index] for a in arrays], dtype=np.float64)


def standardised(values: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """A constant column becomes 0."""
    return (values - mean) / np.where(deviation > 0, deviation, np.inf)


def rounded_outwards(extremes: np.ndarray) -> np.ndarray:
    """Standardised ones, (2, columns), since the extremes themselves are somebody's values."""
    return np.array([np.floor(4 * extremes[0]), np.ceil(4 * extremes[1])]) / 4
