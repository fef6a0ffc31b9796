"""A ridge regression of y on x, for the likelihoods that ask for one. The paper has none: it passes the bottleneck.

It fits its own pairs far better than new ones, and networks that trained on those predictions would trust it too much.
So it is cross-fitted: in training a pair gets the fit that left its fold out, and otherwise the mean of all fits. A
row's fold follows from its x alone, so no prediction can depend on the y beside it in a batch.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
from sklearn.utils.extmath import randomized_svd

MAX_COMPONENTS = 512
MAX_VALUES = 2**26
"""Of the rows of x or of y that are used."""
PENALTIES = np.logspace(-5, 2, 15)
"""As multiples of x's sum of squares."""
FOLDS = 3
AXES_THAT_TELL_THE_FOLD = 12


class Regression(NamedTuple):
    """y is about x @ axes @ slopes[fold] + intercept.

    Going through x's principal axes, its size grows only as x's and y's.
    """

    axes: np.ndarray
    slopes: np.ndarray
    intercept: np.ndarray


def components(x_size: int) -> int:
    return min(x_size, MAX_COMPONENTS)


def rows_to_use(pairs: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(pairs)[: max(2 * MAX_COMPONENTS, MAX_VALUES // size)]


def predict(scores: tf.Tensor, slopes: tf.Tensor, left_out: bool) -> tf.Tensor:
    """y less the intercept, from the `scores` of centred rows along the axes."""
    shares = tf.one_hot(_fold_of(scores), FOLDS) if left_out else tf.fill([1, FOLDS], 1 / FOLDS)
    _, count, size = slopes.shape
    by_fold = shares[:, :, None] * scores[:, None]
    return tf.reshape(by_fold, [-1, FOLDS * count]) @ tf.reshape(slopes, [-1, size])


def fit(x: np.ndarray, y: np.ndarray) -> Regression:
    # With as many axes as rows, the stored axes would span the training rows themselves.
    count = max(1, min(components(x.shape[1]), len(x) // 3))
    x_mean, y_mean = x.mean(0), y.mean(0)
    y = y - y_mean
    directions, singular_values, axes = randomized_svd(x - x_mean, count, random_state=0)
    penalties = _best_penalties(directions, np.square(singular_values), y)

    scores = directions * singular_values
    slopes = np.zeros((FOLDS, components(x.shape[1]), y.shape[1]), np.float32)
    fold_of_row = _fold_of(x @ axes.T).numpy()
    for fold in range(FOLDS):
        train = fold_of_row != fold
        slopes[fold, :count] = _ridge(scores[train], y[train], penalties * (FOLDS - 1) / FOLDS)
    all_axes = np.pad(axes.T, [(0, 0), (0, slopes.shape[1] - count)])
    return Regression(all_axes, slopes, y_mean - x_mean @ all_axes @ slopes.mean(0))


def _fold_of(scores: tf.Tensor) -> tf.Tensor:
    """From the signs along the first axes. Rounding seldom changes them, and together they say little of the row."""
    is_positive = tf.cast(scores[:, :AXES_THAT_TELL_THE_FOLD] > 0, tf.int32)
    return tf.reduce_sum(is_positive, 1) % FOLDS


def _best_penalties(directions: np.ndarray, squares: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each value of y, the one that predicts it best when each pair is left out in turn."""
    candidates = (PENALTIES * (squares.sum() + 1e-12)).astype(np.float32)
    along_directions, errors = directions.T @ y, []
    for penalty in candidates:
        shrinkage = squares / (squares + penalty)
        leverage = 1 / len(y) + np.square(directions) @ shrinkage
        left_out = (y - (directions * shrinkage) @ along_directions) / (1 - leverage)[:, None]
        errors.append(np.square(left_out).sum(0))
    return candidates[np.argmin(errors, 0)]


def _ridge(x: np.ndarray, y: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """The slopes, with a penalty for each value of y."""
    squares, axes = np.linalg.eigh(x.T @ x)
    return axes @ (axes.T @ (x.T @ y) / (squares.clip(0)[:, None] + penalties))
