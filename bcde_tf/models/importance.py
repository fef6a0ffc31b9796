"""The importance-weighted bound (Burda et al. 2015), in memory that does not grow with rows or samples."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from bcde_tf.models.distributions import Noise, stateless_noise
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.space import as_tensor_type

MAX_ROWS = 200
MAX_SAMPLES_A_PASS = 10


class ImportanceSampler:
    """ln of the mean of K weights p(z, y | x) / q(z | x, y), for each pair.

    Args:
        estimator: Runs the encoders on a block of pairs, and returns a function that draws log-weights for it.
    """

    def __init__(self, estimator: Callable[[tf.Tensor, tf.Tensor], Callable[[Noise], Estimate]]) -> None:
        self._estimator = estimator
        self._compiled = {jit: tf.function(self._block, jit_compile=jit, autograph=False) for jit in (False, True)}

    def __call__(self, x: np.ndarray, y: np.ndarray, samples: int, seed: int, jit_compile: bool) -> np.ndarray:
        # Blocks have one size, the last being padded, so one compilation serves any number of rows.
        rows = int(np.clip(2**17 // math.prod(y.shape[1:]), 8, MAX_ROWS))
        at_once = min(samples, MAX_SAMPLES_A_PASS)
        result = np.empty(len(x), np.float32)
        for block, start in enumerate(range(0, len(x), rows)):
            index = np.minimum(np.arange(start, start + rows), len(x) - 1)
            counters = tf.constant([samples, seed, block], tf.int64)
            value = self._compiled[jit_compile](as_tensor_type(x[index]), as_tensor_type(y[index]), counters, at_once)
            result[start : start + rows] = value.numpy()[: len(x) - start]
        return result

    def _block(self, x: tf.Tensor, y: tf.Tensor, counters: tf.Tensor, at_once: int) -> tf.Tensor:
        samples, seed, block = tf.unstack(counters)
        estimate = self._estimator(x, y)

        def add_samples(done: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            log_weights = estimate(stateless_noise(seed, block * samples + done, (at_once,))).value()
            wanted = done + tf.range(at_once, dtype=tf.int64) < samples
            log_weights = tf.where(wanted[:, None], log_weights, -np.inf)
            return done + at_once, tf.reduce_logsumexp(tf.concat([total[None], log_weights], 0), 0)

        start = tf.constant(0, tf.int64), tf.fill([x.shape[0]], -np.inf)
        _, total = tf.while_loop(lambda done, _: done < samples, add_samples, start, parallel_iterations=1)
        return total - tf.math.log(tf.cast(samples, tf.float32))
