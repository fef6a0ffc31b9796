"""Distributions, and the noise that reparameterised draws from them use."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

Noise = Callable[[str, tf.TensorShape], tf.Tensor]
"""Maps a draw's name, such as "C/z2", and its shape (n, size) to standard normals of shape (..., n, size)."""


def stateless_noise(
    seed: tf.Tensor | int, step: tf.Tensor | int, samples: tuple[int, ...] = (), xla: bool = False
) -> Noise:
    """Noise that is a function of seed, step and name alone: XLA ignores the global seed.

    Args:
        xla: Whether XLA will compile it. Only there does Threefry exist, which is three times as fast as the default.
    """

    def noise(name: str, shape: tf.TensorShape) -> tf.Tensor:
        key = tf.bitwise.bitwise_xor(tf.cast(seed, tf.int64), zlib.crc32(name.encode()))
        keys = tf.stack([key, tf.cast(step, tf.int64)])
        return tf.random.stateless_normal([*samples, *shape], keys, alg="threefry" if xla else "philox")

    return noise


def antithetic_noise(seed: int, samples: int) -> Noise:
    """Draws in opposite pairs, which cancel the linear part of a mean's error. All rows get the same ones."""

    def noise(name: str, shape: tf.TensorShape) -> tf.Tensor:
        half = stateless_noise(seed, 0, (-(-samples // 2),))(name, tf.TensorShape([1, shape[-1]]))
        return tf.concat([half, -half], 0)[:samples]

    return noise


def no_noise(name: str, shape: tf.TensorShape) -> tf.Tensor:
    """Makes every draw the mode of its Gaussian."""
    return tf.zeros(shape)


def draw(gaussian: tfd.Normal, noise: Noise, name: str) -> tf.Tensor:
    return gaussian.loc + gaussian.scale * noise(name, gaussian.loc.shape[-2:])


def sample(distribution: tfd.Distribution, seed: int, block: int) -> tf.Tensor:
    return distribution.sample(seed=np.array([seed, block], np.uint32).view(np.int32))


def centre(distribution: tfd.Distribution) -> tf.Tensor:
    """The mean, or the mode where the mean has no closed form."""
    try:
        return distribution.mean()
    except NotImplementedError:
        return distribution.mode()


def merge(a: tfd.Normal, b: tfd.Normal) -> tfd.Normal:
    """Normalised product of two Gaussians: precisions add (Eq. 14)."""
    precision_a, precision_b = 1 / tf.square(a.scale), 1 / tf.square(b.scale)
    variance = 1 / (precision_a + precision_b)
    return tfd.Normal(variance * (precision_a * a.loc + precision_b * b.loc), tf.sqrt(variance))


def log_ratio(p: tfd.Normal, q: tfd.Normal, z: tf.Tensor) -> tf.Tensor:
    """ln p(z) - ln q(z): at z drawn from q, a one-sample estimate of -KL(q || p)."""
    return tf.reduce_sum(p.log_prob(z) - q.log_prob(z), -1)


class SideBySide(tfd.Distribution):
    """Scalar distributions of some columns each, as one with batch shape (..., all columns)."""

    def __init__(self, parts: Sequence[tfd.Distribution], columns: Sequence[np.ndarray]) -> None:
        self.parts, self.columns = tuple(parts), tuple(columns)
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, parameters={}, name="SideBySide")

    def join(self, values: Sequence[tf.Tensor]) -> tf.Tensor:
        joined = tf.concat([tf.cast(value, tf.float32) for value in values], -1)
        return tf.gather(joined, np.argsort(np.concatenate(self.columns)), axis=-1)

    def _batch_shape(self) -> tf.TensorShape:
        return self.parts[0].batch_shape[:-1].concatenate(sum(map(len, self.columns)))

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        pairs = zip(self.parts, self.columns, strict=True)
        return self.join([part.log_prob(tf.gather(value, columns, axis=-1)) for part, columns in pairs])

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        seeds = tfp.random.split_seed(seed, len(self.parts))
        return self.join([part.sample(n, seed=own) for part, own in zip(self.parts, seeds, strict=True)])

    def _mean(self) -> tf.Tensor:
        return self.join([part.mean() for part in self.parts])

    def _mode(self) -> tf.Tensor:
        return self.join([part.mode() for part in self.parts])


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
        width = 1 / self.scale
        edges = width * (value - self.loc - 0.5), width * (value - self.loc + 0.5)
        below_upper, inside, above_lower = logistic_cell(*edges, width)
        return tf.where(value <= 0, below_upper, tf.where(value >= 255, above_lower, inside))

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        return _nearest_pixel(tfd.Logistic(self.loc, self.scale).sample(n, seed=seed))

    def _mode(self) -> tf.Tensor:
        """The peak of the logistic. A wide one piles more on 0 or 255, which would make a useless prediction."""
        return _nearest_pixel(self.loc + tf.zeros_like(self.scale))


def logistic_cell(a: tf.Tensor, b: tf.Tensor, width: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """ln of a standard logistic's mass below b, from a to b = a + width, and above a."""
    # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), and no factor of that cancels.
    below, above = tf.math.log_sigmoid(b), tf.math.log_sigmoid(-a)
    return below, below + above + tf.math.log(-tf.math.expm1(-width)), above


def _nearest_pixel(value: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(tf.round(value), 0, 255)
