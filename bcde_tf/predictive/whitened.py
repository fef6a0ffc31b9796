"""Columns that a member has whitened. They are sums of independent Gaussian coordinates, and so jointly Gaussian."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

VALUES_AT_ONCE = 2**21


class Whitening(NamedTuple):
    """The columns that are whitened, and the matrix that gives their values from the coordinates."""

    columns: np.ndarray
    unmixing: np.ndarray


class Conditional(NamedTuple):
    """The whitened columns given some of them, (rows, columns, draws), and the log-density of those, (rows, draws)."""

    mean: np.ndarray
    deviation: np.ndarray
    log_density: np.ndarray


def condition(
    unmixing: np.ndarray, loc: np.ndarray, scale: np.ndarray, known: np.ndarray, with_deviation: bool = False
) -> Conditional:
    """The usual formulas for a Gaussian.

    Args:
        loc, scale: Of the coordinates, (rows, columns, draws).
        known: The columns' values, (rows, columns), with NaN for those that are not known.
        with_deviation: Without it, which is quicker, the deviations are those from before the conditioning.
    """
    mean = loc.swapaxes(1, 2) @ unmixing
    coordinate_variance = np.square(scale.swapaxes(1, 2), dtype=np.float64)
    variance = coordinate_variance @ np.square(unmixing)
    log_density = np.zeros(mean.shape[:2])
    draws = mean.shape[1]
    for rows, seen in _rows_by_known_columns(known, draws):
        with_coordinates = unmixing.T[seen] * coordinate_variance[rows, :, None]
        covariance = with_coordinates @ unmixing[:, seen]
        residual = known[rows][:, None, seen] - mean[rows][..., seen]
        solved = np.linalg.solve(covariance, residual[..., None])[..., 0]
        log_determinant = np.linalg.slogdet(2 * np.pi * covariance)[1]
        log_density[rows] = -0.5 * (np.vecdot(residual, solved) + log_determinant)
        mean[rows] += (solved[..., None, :] @ with_coordinates)[..., 0, :] @ unmixing
        if with_deviation:
            with_unknown = with_coordinates @ unmixing[:, ~seen]
            explained = (with_unknown * np.linalg.solve(covariance, with_unknown)).sum(-2)
            variance[np.ix_(rows, np.arange(draws), ~seen)] -= explained
    deviation = np.sqrt(np.maximum(variance, 1e-12))
    return Conditional(mean.swapaxes(1, 2), deviation.swapaxes(1, 2), log_density)


def _rows_by_known_columns(known: np.ndarray, draws: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that know the same columns, a few at a time, and a mask of those columns."""
    if not known.size:
        return
    patterns, pattern_of_row = np.unique(~np.isnan(known), axis=0, return_inverse=True)
    step = 1 + VALUES_AT_ONCE // (draws * known.shape[1] ** 2)
    for number, seen in enumerate(patterns):
        if seen.any():
            rows = np.flatnonzero(pattern_of_row.ravel() == number)
            for start in range(0, len(rows), step):
                yield rows[start : start + step], seen
