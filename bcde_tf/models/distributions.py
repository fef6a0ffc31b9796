"""Distributions, and the noise that reparameterised draws from them use."""

import zlib
from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

Noise = Callable[[str, tf.TensorShape], tf.Tensor]
"""Maps a draw's name, such as "C/z2", and its shape (n, size) to standard normals of shape (..., n, size)."""


def stateless_noise(seed: tf.Tensor | int, step: tf.Tensor | int, samples: tuple[int, ...] = ()) -> Noise:
    """Noise that is a function of seed, step and name alone: XLA ignores the global seed."""

    def noise(name: str, shape: tf.TensorShape) -> tf.Tensor:
        key = tf.bitwise.bitwise_xor(tf.cast(seed, tf.int64), zlib.crc32(name.encode()))
        # Threefry exists only under XLA, where it is three times as fast as the default.
        algorithm = "threefry" if tf.__internal__.get_enclosing_xla_context() else "philox"
        return tf.random.stateless_normal([*samples, *shape], tf.stack([key, tf.cast(step, tf.int64)]), alg=algorithm)

    return noise


def no_noise(name: str, shape: tf.TensorShape) -> tf.Tensor:
    """Makes every draw the mode of its Gaussian."""
    return tf.zeros(shape)


def draw(gaussian: tfd.Normal, noise: Noise, name: str) -> tf.Tensor:
    return gaussian.loc + gaussian.scale * noise(name, gaussian.loc.shape[-2:])


def merge(a: tfd.Normal, b: tfd.Normal) -> tfd.Normal:
    """Normalised product of two Gaussians: precisions add (Eq. 14)."""
    precision_a, precision_b = 1 / tf.square(a.scale), 1 / tf.square(b.scale)
    variance = 1 / (precision_a + precision_b)
    return tfd.Normal(variance * (precision_a * a.loc + precision_b * b.loc), tf.sqrt(variance))


def log_ratio(p: tfd.Normal, q: tfd.Normal, z: tf.Tensor) -> tf.Tensor:
    """ln p(z) - ln q(z): at z drawn from q, a one-sample estimate of -KL(q || p)."""
    return tf.reduce_sum(p.log_prob(z) - q.log_prob(z), -1)


class BoundedBernoulli(tfd.Bernoulli):
    """A Bernoulli whose logits are far from overflow, so one exponential gives the log-probability."""

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return value * self.logits - tf.math.log(1 + tf.exp(self.logits))


class PixelLogistic(tfd.Distribution):
    """A logistic rounded to the nearest of 0..255, with each tail's mass on the end value."""

    def __init__(self, loc: tf.Tensor, scale: tf.Tensor, name: str = "PixelLogistic") -> None:
        self.loc, self.scale = tf.convert_to_tensor(loc), tf.convert_to_tensor(scale)
        super().__init__(
            dtype=self.loc.dtype,
            reparameterization_type=tfd.NOT_REPARAMETERIZED,
            validate_args=False,
            allow_nan_stats=True,
            parameters={"loc": loc, "scale": scale, "name": name},
            name=name,
        )

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: int | None = None) -> dict[str, Any]:
        return {"loc": tfp.util.ParameterProperties(), "scale": tfp.util.ParameterProperties()}

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), and no factor of that cancels.
        width = 1 / self.scale
        below_upper = tf.math.log_sigmoid(width * (value - self.loc + 0.5))
        above_lower = tf.math.log_sigmoid(-width * (value - self.loc - 0.5))
        inside = below_upper + above_lower + tf.math.log(-tf.math.expm1(-width))
        return tf.where(value <= 0, below_upper, tf.where(value >= 255, above_lower, inside))

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        return _nearest_pixel(tfd.Logistic(self.loc, self.scale).sample(n, seed=seed))

    def _mode(self) -> tf.Tensor:
        """The peak of the logistic. A wide one piles more on 0 or 255, which would make a useless prediction."""
        return _nearest_pixel(self.loc + tf.zeros_like(self.scale))


def _nearest_pixel(value: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(tf.round(value), 0, 255)
