"""The boundary between a user's arrays and the flat, scaled float32 rows that networks work on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras
from numpy.typing import ArrayLike

from bcde_tf import checks
from bcde_tf.models.distributions import tfd
from bcde_tf.models.likelihoods import Likelihood


class Observed(NamedTuple):
    """A batch of x or y, (n, size), as encoders read it and as the likelihood scores it."""

    input: tf.Tensor
    target: tf.Tensor


class Space(tf_keras.layers.Layer):
    """The shape, units and likelihood of x or of y."""

    def __init__(self, shape: checks.Shape, likelihood: Likelihood, name: str) -> None:
        super().__init__(name=name)
        self.shape, self.size, self.likelihood = shape, math.prod(shape), likelihood
        # float64, since a column's spread can be smaller than float32 resolves at its mean.
        self.shift = self.add_weight("shift", [self.size], tf.float64, "zeros", trainable=False)
        self.scale = self.add_weight("scale", [self.size], tf.float64, "ones", trainable=False)

    def adapt(self, arrays: Sequence[np.ndarray], standardize: bool) -> None:
        for variable, value in zip((self.shift, self.scale), self.likelihood.scaling(arrays, standardize), strict=True):
            variable.assign(np.broadcast_to(np.asarray(value, np.float64), self.size))

    def check(self, name: str, values: ArrayLike) -> np.ndarray:
        array = checks.as_rows(name, values, self.shape)
        self.likelihood.check(name, array)
        return array

    def observe(self, values: tf.Tensor) -> Observed:
        values = tf.cast(tf.reshape(values, [-1, self.size]), tf.float64 if self.likelihood.continuous else tf.float32)
        shift, factor = (tf.cast(v, values.dtype) for v in (self.shift, tf.math.reciprocal_no_nan(self.scale)))
        scaled = tf.cast((values - shift) * factor, tf.float32)
        return Observed(scaled, scaled if self.likelihood.continuous else values)

    def distribution(self, outputs: Sequence[tf.Tensor]) -> tfd.Distribution:
        shift, scale = tf.cast(self.shift, tf.float32), tf.cast(self.scale, tf.float32)
        return tfd.Independent(self.likelihood.distribution(outputs, shift, scale), 1)

    def log_prob(self, distribution: tfd.Distribution, observed: Observed) -> tf.Tensor:
        """The log-likelihood of each row in the user's units, so with the Jacobian of the scaling."""
        log_prob = distribution.log_prob(observed.target)
        if not self.likelihood.continuous:
            return log_prob
        log_scale = tf.math.xlogy(tf.sign(self.scale), self.scale)
        return log_prob - tf.cast(tf.reduce_sum(log_scale), tf.float32)

    def restore(self, targets: tf.Tensor) -> np.ndarray:
        """Values of the likelihood, (n, size), in the user's units and shape."""
        values = targets.numpy()
        if self.likelihood.continuous:
            values = self.shift.numpy() + self.scale.numpy() * values
        return np.reshape(values, (len(values), *self.shape))


def as_tensor_type(array: np.ndarray) -> np.ndarray:
    """The same values in a type that every device takes: bytes stay bytes."""
    if array.dtype in (np.uint8, np.bool_):
        return array.astype(np.uint8, copy=False)
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, copy=False)
