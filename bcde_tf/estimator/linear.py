"""The linear-Gaussian baseline: ridge regression, with the covariance of its leave-one-out residuals."""

import numpy as np
from scipy import linalg, special

from bcde_tf.data.arrays.moments import moments

PENALTIES = np.logspace(-2, 4, 13)
SHRINKAGES = (0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)
MAX_ROWS = 20_000
MAX_CORRELATED = 2000


class Linear:
    """Real targets without blanks share a full covariance, and the others are independent.

    A whole number gets the Gaussian's mass on its unit cell, and a bit the odds of linear discriminant analysis.

    Attributes:
        centre, slope: The regression is (x - centre) @ slope, plus a constant. A blank x counts as the centre.
        residuals: Those of the first `MAX_ROWS` pairs, each from the fit to the others.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, supports: list[str]) -> None:
        x, y, self._supports = x[:MAX_ROWS], y[:MAX_ROWS].astype(np.float64), np.array(supports)
        (self.centre, x_scale), (_, self._scale) = moments([x]), moments([y])
        factor = np.divide(1, x_scale, out=np.zeros_like(x_scale), where=x_scale > 0)
        inputs = np.nan_to_num(x - self.centre) * factor
        self.slope, self._constant = np.zeros((x.shape[1], y.shape[1])), np.nan_to_num(moments([y])[0])
        self.residuals = y - self._constant
        patterns, which = np.unique(y == y, axis=1, return_inverse=True)
        for number, rows in enumerate(patterns.T):
            columns = (which.ravel() == number) & (self._scale > 0)
            if rows.sum() > 2 and columns.any():
                block, scale = np.ix_(rows, columns), self._scale[columns]
                slope, residuals = _ridge(inputs[rows], (y[block] - self._constant[columns]) / scale)
                self.slope[:, columns], self.residuals[block] = factor[:, None] * slope * scale, residuals * scale
                self._constant[columns] -= inputs[rows].mean(0) @ slope * scale
        self._y = y

    def offset(self, x: np.ndarray) -> np.ndarray:
        return np.nan_to_num(x - self.centre) @ self.slope

    def log_probs(self, x: np.ndarray, y: np.ndarray) -> dict[float, np.ndarray]:
        """ln p(y | x) of each pair, for each shrinkage of the correlations towards none."""
        mean = self.offset(x) + self._constant
        real, variance = self._supports == "real", np.nansum(self.residuals**2, 0) / _count(self.residuals)
        deviation = np.sqrt(np.maximum(variance, np.where(real, 1e-5 * self._scale**2 + 1e-300, 0.1)))
        errors = (y - mean) / deviation
        alone = np.select(
            [real, self._supports == "bit"],
            [(-0.5 * errors**2 - np.log(deviation * np.sqrt(2 * np.pi))) * (self._scale > 0), self._bits(mean, y)],
            self._cells(errors, deviation, y),
        )
        independent = np.nansum(np.where(y == y, alone, 0), 1)
        together = real & (self._scale > 0) & (y == y).all(0) & (self._y == self._y).all(0)
        if not 1 < together.sum() <= MAX_CORRELATED:
            return {1.0: independent}
        standard, errors = self.residuals[:, together] / deviation[together], errors[:, together]
        values, vectors = linalg.eigh(standard.T @ standard / len(standard))
        squares, result = np.square(errors @ vectors), {}
        for shrinkage in SHRINKAGES:
            shrunk = (1 - shrinkage) * values + shrinkage
            result[shrinkage] = independent - 0.5 * (squares @ (1 / shrunk - 1) + np.log(shrunk).sum())
        return result

    def _cells(self, errors: np.ndarray, deviation: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The tail below 0 goes to a count of 0, and that above 255 to a byte of 255."""
        low = np.where((y == 0) & (self._supports != "whole"), -np.inf, errors - 0.5 / deviation)
        high = np.where((y == 255) & (self._supports == "byte"), np.inf, errors + 0.5 / deviation)
        # By symmetry the cell is moved to the lower tail, where the logarithm is exact.
        near, far = special.log_ndtr(np.where(low > 0, [-low, -high], [high, low]))
        return near + np.log(np.maximum(-np.expm1(far - near), 1e-300))

    def _bits(self, mean: np.ndarray, y: np.ndarray) -> np.ndarray:
        fitted, classes = self._y - self.residuals, [self._y == 0, self._y == 1]
        counts = [each.sum(0) + 0.5 for each in classes]
        centres = [np.where(each, fitted, 0).sum(0) / np.maximum(1, each.sum(0)) for each in classes]
        spread = np.nansum(np.square(fitted - np.where(classes[1], centres[1], centres[0])), 0) / _count(fitted)
        gain = np.maximum(centres[1] - centres[0], 0) / (spread + 1e-3) * (self._scale > 0)
        logits = gain * (mean - (centres[0] + centres[1]) / 2) + np.log(counts[1] / counts[0])
        return special.log_expit(np.where(y == 1, 1, -1) * np.clip(logits, -7, 7))


def _ridge(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope and the leave-one-out residuals for a centred y, at the penalty that makes those smallest."""
    left, values, right = linalg.svd(x - x.mean(0), full_matrices=False)
    projected = left.T @ y

    def residuals(penalty: float) -> np.ndarray:
        kept = values**2 / (values**2 + penalty)
        return (y - left * kept @ projected) / np.maximum(1 - 1 / len(x) - left**2 @ kept, 1e-9)[:, None]

    best = min(PENALTIES, key=lambda penalty: np.log(np.mean(residuals(penalty) ** 2, 0) + 1e-12).sum())
    return right.T * (values / (values**2 + best)) @ projected, residuals(best)


def _count(values: np.ndarray) -> np.ndarray:
    return np.maximum(1, (values == values).sum(0))
