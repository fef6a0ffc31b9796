"""The Gaussians of the latent layers, and the noise that draws from them use."""

import zlib
from collections.abc import Callable

import numpy as np
import tensorflow as tf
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
