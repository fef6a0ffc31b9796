"""One objective with its data and optimizer, compiled to take many steps a call."""

import functools
import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from bcde_tf.models.compiled import Compiled
from bcde_tf.models.distributions import Noise, stateless_noise
from bcde_tf.training.augmentation import Augment, augmented
from bcde_tf.training.batches import Pool, draw_batches
from bcde_tf.training.objective import Objective
from bcde_tf.training.optimizer import KerasOptimizer, adam
from bcde_tf.training.settings import Settings

MAX_STEPS_A_CALL = 50
MAX_BYTES_A_CALL = 2**24


class Phase:
    """Pre-training or training. Only the rows of a call's steps go to the device, in the data's own type.

    Args:
        pools: Where each part of a batch comes from: x and y (pairs), x_unlabeled, y_unlabeled.
    """

    def __init__(
        self,
        name: str,
        objective: Objective,
        pools: Mapping[str, Pool],
        settings: Settings,
        epochs: int,
        steps: int,
        augment: Augment | None = None,
    ) -> None:
        self.augment = augment
        self.name, self.objective, self.pools, self.settings = name, objective, pools, settings
        self.epochs, self.steps_per_epoch, self.steps = epochs, steps, epochs * steps
        self.optimizer = (
            adam(objective.variables, settings.weight_decay)
            if settings.optimizer is None
            else KerasOptimizer(objective.variables, settings.optimizer)
        )
        self._seed = settings.seed ^ zlib.crc32(name.encode())
        row_bytes = sum(math.prod(pool.shape) * pool.dtype.itemsize for pool in pools.values())
        self.capacity = int(np.clip(MAX_BYTES_A_CALL // (row_bytes * settings.batch_size), 1, MAX_STEPS_A_CALL))
        variables = objective.all_weights() | self.optimizer.own_variables
        known = None if augment else objective.structure and self.optimizer.structure
        self.compiled = {
            training: Compiled(
                functools.partial(self._steps, training),
                variables,
                known and (objective.structure, self.optimizer.structure, training),
                settings.jit_compile,
            )
            for training in (False, True)
        }

    def step(self, batch: Mapping[str, Any], noise: Noise, step: Any, rate: Any, *arguments: Any) -> tf.Tensor:
        """Update the weights once. Returns the objective's terms for `arguments`, and then the gradients' norm."""
        terms, gradients = self.objective.gradients(batch, noise, *arguments)
        norm = self.optimizer.apply(gradients, step, rate)
        for variable in self.objective.variables.values():
            if variable.constraint is not None:
                variable.assign(variable.constraint(variable), read_value=False)
        return tf.stack([*terms.values(), norm])

    def run(self, first: int, count: int) -> np.ndarray:
        """Take up to `count` steps, `capacity` at most, from step `first`. Returns the terms of each step taken."""
        frozen_from = round((1 - self.settings.frozen_norm_fraction) * self.steps)
        if training := first < frozen_from:
            count = min(count, frozen_from - first)
        steps = np.arange(first, first + count)
        batches = draw_batches(self.pools, self.settings.batch_size, self._seed, steps.tolist())
        schedule = np.stack([self.settings.rates(steps, self.steps), self.settings.kl_weights(steps, self.steps)], 1)
        # Padding keeps the shapes, and so the compiled program, the same for any count.
        batches, schedule = tf.nest.map_structure(self._pad, (batches, schedule.astype(np.float32)))
        counters = np.array([first, count, self._seed], np.int64)
        report = self.compiled[training](batches, schedule, counters, self.objective.factors).numpy()[:count]
        if not np.isfinite(report).all():
            row, column = np.argwhere(~np.isfinite(report))[0]
            raise FloatingPointError(
                f"the {'gradient' if column == report.shape[1] - 1 else 'loss'} is not finite at step "
                f"{first + row + 1} of {self.name}; a lower learning_rate may help"
            )
        return np.asarray(report[:, :-1], np.float64)

    def _pad(self, array: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.capacity, *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        return padded

    def _steps(
        self, training: bool, batches: Mapping[str, Any], schedule: tf.Tensor, counters: tf.Tensor, factors: tf.Tensor
    ) -> tf.Tensor:
        first, count, seed = tf.unstack(counters)

        def body(i: tf.Tensor, report: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            # Without XLA, a GPU has no kernel that gathers bytes.
            batch = {name: rows[i] for name, rows in batches.items()}
            if self.augment:
                batch = augmented(self.augment, batch, seed, first + i)
            rate, kl_weight = tf.unstack(tf.gather(schedule, i))
            noise = stateless_noise(seed, first + i, xla=self.settings.jit_compile)
            row = self.step(batch, noise, first + i, rate, kl_weight, training, factors)
            return i + 1, tf.tensor_scatter_nd_update(report, [[i]], [row])

        start = tf.constant(0, tf.int64), tf.zeros([self.capacity, len(self.objective.term_names) + 1])
        return tf.while_loop(lambda i, _: i < count, body, start, parallel_iterations=1)[1]
