"""A ridge regression of y on x, for the likelihoods that ask for one. The paper has none: it passes the bottleneck."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

MAX_COMPONENTS = 512
MAX_VALUES = 2**26
"""Of the rows of x or of y that are used."""
PENALTIES = np.logspace(-5, 2, 15)
"""As multiples of the sum of squares along an average axis of x."""


class Regression(NamedTuple):
    """y is about x @ axes @ slopes + intercept.

    Going through x's principal axes, its size grows only as x's and y's.
    """

    axes: np.ndarray
    slopes: np.ndarray
    intercept: np.ndarray


def components(x_size: int) -> int:
    return min(x_size, MAX_COMPONENTS)


def rows_to_use(pairs: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(pairs)[: max(2 * MAX_COMPONENTS, MAX_VALUES // size)]


def fit(x: np.ndarray, y: np.ndarray) -> Regression:
    """Each value of y gets the penalty that predicts it best when each pair is left out in turn."""
    x_mean, y_mean = x.mean(0), y.mean(0)
    x, y = x - x_mean, y - y_mean
    # With as many axes as rows, the stored axes would span the training rows themselves.
    count = max(1, min(components(x.shape[1]), len(x) // 3))
    scores, singular_values, axes = randomized_svd(x, count, random_state=0)
    along_axes = scores.T @ y
    squares = np.square(singular_values)

    least_errors = np.full(y.shape[1], np.inf)
    slopes = np.zeros((components(x.shape[1]), y.shape[1]), np.float32)
    for penalty in (PENALTIES * (squares.mean() + 1e-12) * count).astype(np.float32):
        shrinkage = squares / (squares + penalty)
        leverage = 1 / len(x) + np.square(scores) @ shrinkage
        left_out = (y - (scores * shrinkage) @ along_axes) / (1 - leverage)[:, None]
        errors = np.square(left_out).sum(0)
        better = errors < least_errors
        least_errors[better] = errors[better]
        slopes[:count, better] = (singular_values / (squares + penalty))[:, None] * along_axes[:, better]
    all_axes = np.pad(axes.T, [(0, 0), (0, len(slopes) - count)])
    return Regression(all_axes, slopes, y_mean - x_mean @ all_axes @ slopes)
