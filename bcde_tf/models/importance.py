"""The importance-weighted bound (Burda et al. 2015), in memory that does not grow with rows or samples."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from bcde_tf import checks
from bcde_tf.models.compiled import Compiled
from bcde_tf.models.contract import Parts
from bcde_tf.models.distributions import Noise, stateless_noise
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.space import as_tensor_type

MAX_ROWS = 200
FEW_ROWS = 2
MAX_SAMPLES_A_PASS = 10
Estimator = Callable[[Noise], Estimate]
"""Draws the log-weights of rows that the encoders have already read."""


def rows_a_block(size: int) -> int:
    return int(np.clip(2**17 // size, 8, MAX_ROWS))


class ImportanceSampler:
    """ln of the mean of K weights p(z, row) / q(z | row), for each row.

    Args:
        encode: Makes the `Estimator` of a block of observed rows, and of any further arrays that a call passes on.
    """

    def __init__(self, encode: Callable[..., Estimator]) -> None:
        self._encode = encode
        self._compiled: dict[tuple[int, bool], Compiled] = {}

    def __call__(
        self, parts: Parts, batch: Mapping[str, np.ndarray], samples: Any, seed: Any, jit_compile: Any, *arrays: Any
    ) -> np.ndarray:
        samples, seed = checks.importance_samples("importance_samples", samples), checks.random_seed(seed)
        xla = parts.suits_xla if jit_compile is None else checks.flag("jit_compile", jit_compile)
        at_once = min(samples, MAX_SAMPLES_A_PASS)
        if (at_once, xla) not in self._compiled:
            key = parts.architecture and ("importance", parts.architecture, at_once)
            block = functools.partial(self.block, parts, at_once, None, xla)
            self._compiled[at_once, xla] = Compiled(block, parts.weights(), key, xla)
        # Blocks have one size, the last being padded, so one compilation serves any number of rows but a very few.
        explained = max(batch)
        total = len(batch[explained])
        rows = FEW_ROWS if total <= FEW_ROWS else rows_a_block(parts.spaces[explained].size)
        result = np.empty(total, np.float32)
        for number, start in enumerate(range(0, total, rows)):
            index = np.minimum(np.arange(start, start + rows), total - 1)
            here = {name: as_tensor_type(array[index]) for name, array in batch.items()}
            value = self._compiled[at_once, xla](here, np.array([samples, seed, number], np.int64), arrays)
            result[start : start + rows] = value.numpy()[: total - start]
        return checks.finite(result)

    def block(
        self,
        parts: Parts,
        at_once: int,
        passes: int | None,
        xla: bool,
        batch: Mapping[str, tf.Tensor],
        counters: tf.Tensor,
        arrays: Any,
    ) -> tf.Tensor:
        """The bound of each row. `counters` are the samples, the seed and the block's number.

        Args:
            passes: Those of the loop over samples. XLA needs to know them for a gradient.
        """
        samples, seed, block = tf.unstack(counters)
        estimate = self._encode(parts.observe(batch), *arrays)

        def add_samples(done: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            log_weights = estimate(stateless_noise(seed, block * samples + done, (at_once,), xla)).value()
            wanted = done + tf.range(at_once, dtype=tf.int64) < samples
            log_weights = tf.where(wanted[:, None], log_weights, -np.inf)
            return done + at_once, tf.reduce_logsumexp(tf.concat([total[None], log_weights], 0), 0)

        start = tf.constant(0, tf.int64), tf.fill([batch[max(batch)].shape[0]], -np.inf)
        _, total = tf.while_loop(
            lambda done, _: done < samples, add_samples, start, parallel_iterations=1, maximum_iterations=passes
        )
        return total - tf.math.log(tf.cast(samples, tf.float32))
