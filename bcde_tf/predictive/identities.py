"""Linear equations that every pair obeys exactly, as parts add up to their total. They settle the last unknown part."""

import dataclasses
from typing import Self

import numpy as np

from bcde_tf.data.tables.schema import Schema

MAX_COLUMNS = 64
MIN_SPARE_ROWS = 10
"""Each half of the pairs must have this many more rows than columns, or an equation could hold by chance."""
TOLERANCE = 1e-7
"""In standard deviations."""


@dataclasses.dataclass(frozen=True)
class Identities:
    """(numbers - mean) / deviation @ equations is 0, where the numbers are those columns of x and then those of y."""

    x_columns: np.ndarray
    y_columns: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    equations: np.ndarray

    @classmethod
    def find(cls, x_schema: Schema, y_schema: Schema, x: np.ndarray, y: np.ndarray) -> Self | None:
        """Those among the pairs that have no blank, or None."""
        x_columns, y_columns = np.array(x_schema.numeric, int), np.array(y_schema.numeric, int)
        if len(x_columns) + len(y_columns) > MAX_COLUMNS:
            x_columns = x_columns[:0]
        if not 1 < len(y_columns) <= MAX_COLUMNS:
            return None
        numbers = np.c_[x[:, x_columns], y[:, y_columns]].astype(np.float64)
        numbers = numbers[~np.isnan(numbers).any(1)]
        if len(numbers) < 2 * (numbers.shape[1] + MIN_SPARE_ROWS):
            return None
        mean, deviation = numbers.mean(0), numbers.std(0)
        deviation = np.where(deviation > 0, deviation, 1)
        rows = (numbers - mean) / deviation
        equations = _null_space(rows)
        of_targets = equations[len(x_columns) :]
        if not (abs(of_targets) > TOLERANCE).any():
            return None
        # Rare values can agree by chance. A half of the rows that lacks them then obeys further equations.
        if any(_null_space(half - half.mean(0)).shape != equations.shape for half in (rows[::2], rows[1::2])):
            return None
        return cls(x_columns, y_columns, mean, deviation, equations)

    def deduced(self, x: np.ndarray, given: np.ndarray) -> np.ndarray:
        """The targets that follow from x and the `given` ones, and NaN for all others."""
        rows = (np.c_[x[:, self.x_columns], given[:, self.y_columns]] - self.mean) / self.deviation
        found = np.full(rows.shape, np.nan)
        unknown = ~np.isfinite(rows)
        for pattern in np.unique(unknown[~np.isnan(given).all(1)], axis=0):
            alike = np.flatnonzero((unknown == pattern).all(1))
            on_unknown = self.equations[pattern]
            inverse = np.linalg.pinv(np.where(abs(on_unknown) > TOLERANCE, on_unknown, 0), rtol=TOLERANCE)
            of_known = rows[np.ix_(alike, ~pattern)] @ self.equations[~pattern]
            solution = -of_known @ inverse
            is_determined = abs(np.diag(on_unknown @ inverse) - 1) < 1e-6
            is_consistent = (abs(of_known + solution @ on_unknown) < 1e-4).all(1, keepdims=True)
            found[np.ix_(alike, pattern)] = np.where(is_determined & is_consistent, solution, np.nan)
        targets = np.full(given.shape, np.nan)
        targets[:, self.y_columns] = (self.mean + self.deviation * found)[:, len(self.x_columns) :]
        return np.where(np.isnan(given).all(1, keepdims=True), np.nan, targets)


def _null_space(rows: np.ndarray) -> np.ndarray:
    """(columns, equations)."""
    _, deviations, axes = np.linalg.svd(rows / np.sqrt(len(rows)), full_matrices=False)
    return axes[deviations < TOLERANCE].T
