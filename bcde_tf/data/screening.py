"""Values that would ruin a model without a word: the odd wild one, and rounding noise in a constant column."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bcde_tf import checks

WILD_SHARE = 0.02
WILD_SPANS = 5
WILD_JUMP = 4
VALUES_AT_ONCE = 2**22
Range = tuple[np.ndarray, np.ndarray]


def moments(arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, leaving out blanks. The latter is 0 for a constant column."""
    origin = np.nan_to_num(arrays[0][0].astype(np.float64).ravel())

    def blocks() -> Iterator[np.ndarray]:
        return (block for array in arrays for _, block in checks.blocks(array))

    count = np.maximum(1, sum((block == block).sum(0) for block in blocks()))
    mean = sum(np.nansum(block - origin, 0) for block in blocks()) / count
    deviation = np.sqrt(sum(np.nansum(np.square(block - origin - mean), 0) for block in blocks()) / count)
    for column in np.flatnonzero((deviation > 0) & (deviation < 1e-5 * np.maximum(1, abs(origin + mean)))):
        if _is_rounding_noise(_columns(arrays, np.array([column])), deviation[column]):
            deviation[column] = 0
    return origin + mean, deviation


def _is_rounding_noise(values: np.ndarray, deviation: float) -> bool:
    """Whether values differ only in their last bits, or are what is left of 0 after large terms cancel."""
    values = values[values == values]
    size = float(abs(values).max())
    if size < 1e-5 and not (np.frexp(values)[0] * 2**12 % 1).any():
        return True
    if not (values % 1).any():
        return False
    with np.errstate(over="ignore"):
        single = (values.astype(np.float32) == values).all()
    return deviation < size * (1e-6 if single else 1e-13) or (deviation < size * 1e-9 and len(np.unique(values)) < 30)


def tame_range(arrays: Sequence[np.ndarray], screened: np.ndarray | None = None) -> Range:
    """For each column, or each under the mask `screened`, limits that only its wild values pass.

    The bulk is what lies between the lowest and the highest 2%. A wild value is more than 5 of the bulk's spans outside
    it, and at least 4 times as far from the median as the next tame one, so a long tail is not wild.
    """
    size, rows = math.prod(arrays[0].shape[1:]), sum(map(len, arrays))
    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    if screened is not None and (len(screened) != size or not screened.any() or arrays[0].itemsize == 1):
        return low, high
    wanted = np.arange(size) if screened is None else np.flatnonzero(screened)
    for part in np.array_split(wanted, min(len(wanted), 1 + size * rows // VALUES_AT_ONCE)):
        for column, values in zip(part, np.sort(_columns(arrays, part).T), strict=True):
            values = values[values == values]
            low[column], high[column] = -_upper_limit(-values[::-1]), _upper_limit(values)
    return low, high


def is_tame(array: np.ndarray, limits: Range) -> np.ndarray:
    """For each row, whether it is free of wild values."""
    tame = np.ones(len(array), bool)
    tame[[row for row, _, _ in _wild(array, limits)]] = False
    return tame


def name_wild(name: str, array: np.ndarray, limits: Range) -> list[str]:
    return [f"{name} has {value:g} in row {row}, column {column}" for row, column, value in _wild(array, limits)]


def _wild(array: np.ndarray, limits: Range) -> Iterator[tuple[int, int, float]]:
    for start, block in checks.blocks(array if np.isfinite(limits).any() else array[:0]):
        for row, column in np.argwhere((block < limits[0]) | (block > limits[1])):
            yield start + row, column, block[row, column]


def _upper_limit(ordered: np.ndarray) -> float:
    if len(ordered) < 20:
        return math.inf
    few = max(2, int(WILD_SHARE * len(ordered)))
    bulk, tail = ordered[few:-few], ordered[-few - 1 :]
    span, distance = bulk[-1] - bulk[0], tail - bulk[len(bulk) // 2]
    # In a column that is nearly constant, the rare other values are its meaning.
    if span <= 1e-9 * abs(bulk[0]) or np.ptp(bulk[len(bulk) // 20 : len(bulk) - len(bulk) // 20]) == 0:
        return math.inf
    jumps = np.flatnonzero((tail[1:] > bulk[-1] + WILD_SPANS * span) & (distance[1:] > WILD_JUMP * distance[:-1]))
    return float(tail[jumps[0]]) if len(jumps) else math.inf


def _columns(arrays: Sequence[np.ndarray], columns: np.ndarray) -> np.ndarray:
    index: Any = (slice(None), *np.unravel_index(columns, arrays[0].shape[1:] or (1,)))
    return np.concatenate([(a if a.ndim > 1 else a[:, None])[index] for a in arrays], dtype=np.float64)
