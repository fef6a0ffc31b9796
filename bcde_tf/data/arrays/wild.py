"""Wild values: the odd sentinel or slip that would decide a column's scale."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from bcde_tf import checks
from bcde_tf.data.arrays.moments import take_columns

WILD_SHARE = 0.02
WILD_SPANS = 5
WILD_JUMP = 4
TAIL_SHARE = 0.15
TAIL_SURPRISE = 9
VALUES_AT_ONCE = 2**22
REMEDY = "If they are real, give --keep-wild (keep_wild=True in Python)"
Range = tuple[np.ndarray, np.ndarray]


def tame_range(arrays: Sequence[np.ndarray], screened: np.ndarray | None = None) -> Range:
    """For each column, or each under the mask `screened`, limits that only its wild values pass.

    The bulk is what lies between the lowest and the highest 2%. A wild value is more than 5 of the bulk's spans outside
    it, and at least 4 times as far from the median as the next tame one. That jump must also be far more than
    the column's own tail makes likely, so a long tail is not wild.
    """
    size, rows = math.prod(arrays[0].shape[1:]), sum(map(len, arrays))
    low, high = np.full(size, -np.inf), np.full(size, np.inf)
    if screened is not None and (len(screened) != size or not screened.any() or arrays[0].itemsize == 1):
        return low, high
    wanted = np.arange(size) if screened is None else np.flatnonzero(screened)
    for part in np.array_split(wanted, min(len(wanted), 1 + size * rows // VALUES_AT_ONCE)):
        for column, values in zip(part, np.sort(take_columns(arrays, part).T), strict=True):
            low[column], high[column] = tame_limits(values)
    return low, high


def tame_limits(ordered: np.ndarray) -> tuple[float, float]:
    """Those of one sorted column."""
    ordered = ordered[~np.isnan(ordered)]
    return -_upper_limit(-ordered[::-1]), _upper_limit(ordered)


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
    outside = (tail[1:] > bulk[-1] + WILD_SPANS * span) & (distance[1:] > WILD_JUMP * distance[:-1])
    for last in np.flatnonzero(outside):
        beyond = tail[last + 1 :]
        step = math.log(distance[last + 1] / max(distance[last], 1e-9 * span))
        # In a power-law tail, the step in logs below the k-th largest value is exponential, with mean weight / k.
        if step * len(np.unique(beyond)) > TAIL_SURPRISE * _tail_weight(ordered[: -len(beyond)]) or _repeats(beyond):
            return float(tail[last])
    return math.inf


def _tail_weight(ordered: np.ndarray) -> float:
    """Hill's estimate of 1 / index for the upper tail: about 0.3 for a Gaussian, and 1 for a Cauchy."""
    top = ordered[-max(5, int(TAIL_SHARE * len(ordered))) :] - ordered[len(ordered) // 2]
    logs = np.log(top[top > 0])
    return float(np.mean(logs[1:] - logs[0])) if len(logs) > 1 else 0.0


def _repeats(values: np.ndarray) -> bool:
    """A tail's far values differ, and a sentinel's do not."""
    return len(values) > 1 and values[0] == values[-1]
