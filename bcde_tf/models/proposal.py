"""A q(z2 | y) for a BJDE that never trained one: under standard inference, only unpaired y does.

It is the least-squares regression of z2 on the features of y's encoder, over draws from the model itself. That needs
no data and changes no training. Its variance is the residuals', so it covers p(z2 | y), as importance sampling needs.
"""

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from bcde_tf.models.distributions import tfd
from bcde_tf.models.layers import flatten
from bcde_tf.models.networks import Network
from bcde_tf.models.space import Observed

MAX_FEATURES = 1024
RIDGE = 1e-5


def draws_needed(y_size: int) -> int:
    return int(np.clip(2**25 // y_size, 4 * MAX_FEATURES, 16_384))


def fit(encoder: Network, ys: Iterable[Observed], z2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The regression's kernel, and the deviation of its residuals."""
    features = np.concatenate([_features(encoder, y) for y in ys], dtype=np.float64)
    gram = features.T @ features
    kernel = np.linalg.solve(gram + RIDGE * np.diag(np.diag(gram) + 1), features.T @ z2)
    variance = np.square(z2 - features @ kernel).sum(0) / (len(z2) - len(kernel))
    return kernel.astype(np.float32), np.sqrt(variance).astype(np.float32)


def q_z2(encoder: Network, y: Observed, kernel: tf.Tensor, deviation: tf.Tensor) -> tfd.Normal:
    return tfd.Normal(_features(encoder, y) @ kernel, deviation)


def _features(encoder: Network, y: Observed) -> tf.Tensor:
    hidden = flatten(encoder.body(y.input, training=False))
    return tf.pad(hidden[:, :: -(-hidden.shape[1] // MAX_FEATURES)], [[0, 0], [0, 1]], constant_values=1)
