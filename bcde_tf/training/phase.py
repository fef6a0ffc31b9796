"""One objective with its optimizer, compiled to take many steps a call."""

import dataclasses
import math
import zlib
from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from bcde_tf.models.base import ConditionalModel
from bcde_tf.models.distributions import Noise, stateless_noise
from bcde_tf.models.ladder import Estimate
from bcde_tf.models.space import Observed
from bcde_tf.training.batches import Pool, draw_batches
from bcde_tf.training.optimizer import Adam
from bcde_tf.training.settings import Settings
from bcde_tf.training.tie import TieMap, tie_penalty

MAX_STEPS_A_CALL = 50
MAX_BYTES_A_CALL = 2**24


@dataclasses.dataclass(frozen=True)
class Objective:
    """A loss to minimise: tie_strength * tie - sum of weight * bound.

    Attributes:
        pools: Where each part of a batch comes from: x and y (pairs), x_unlabeled, y_unlabeled.
        bounds: Estimates every bound on a batch, in Keras's training mode or out of it.
        weights: The weight of each bound.
        variables: What training changes.
    """

    pools: Mapping[str, Pool]
    bounds: Callable[[Mapping[str, Observed], Noise, bool], Mapping[str, Estimate]]
    weights: Mapping[str, float]
    variables: Mapping[str, tf.Variable]
    tie_map: TieMap = dataclasses.field(default_factory=dict)
    tie_strength: float = 0.0


class Phase:
    """Pre-training or training. Only the rows of a call's steps go to the device, in the data's own type."""

    def __init__(
        self, name: str, model: ConditionalModel, objective: Objective, settings: Settings, epochs: int, steps: int
    ) -> None:
        self.name, self.objective, self.settings = name, objective, settings
        self.epochs, self.steps_per_epoch, self.steps = epochs, steps, epochs * steps
        self.term_names = ["loss", *objective.weights, *(["tie"] if objective.tie_map else [])]
        self.optimizer = Adam(objective.variables, settings.weight_decay)
        self._spaces = {"x": model._x, "y": model._y}
        self._seed = settings.seed ^ zlib.crc32(name.encode())
        row_bytes = sum(math.prod(pool.shape) * pool.dtype.itemsize for pool in objective.pools.values())
        self.capacity = int(np.clip(MAX_BYTES_A_CALL // (row_bytes * settings.batch_size), 1, MAX_STEPS_A_CALL))
        self._compiled = tf.function(self._steps, jit_compile=settings.jit_compile, autograph=False)

    def gradients(
        self, batch: Mapping[str, tf.Tensor], noise: Noise, kl_weight: tf.Tensor | float = 1.0, training: bool = True
    ) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
        """The loss with each of its terms unweighted, and the gradient of every variable that it depends on."""
        objective = self.objective
        observed = {name: self._spaces[name[0]].observe(rows) for name, rows in batch.items()}
        with tf.GradientTape() as tape:
            bounds = objective.bounds(observed, noise, training)
            terms = {name: -tf.reduce_mean(bound.value()) for name, bound in bounds.items()}
            loss = -sum(w * tf.reduce_mean(bounds[name].value(kl_weight)) for name, w in objective.weights.items())
            if objective.tie_map:
                terms["tie"] = tie_penalty(objective.tie_map)
                loss += objective.tie_strength * terms["tie"]
        gradients = tape.gradient(loss, dict(objective.variables))
        return {"loss": loss, **terms}, {n: tf.convert_to_tensor(g) for n, g in gradients.items() if g is not None}

    def step(
        self,
        batch: Mapping[str, tf.Tensor],
        noise: Noise,
        step: tf.Tensor,
        rate: tf.Tensor,
        kl_weight: tf.Tensor,
        training: bool = True,
    ) -> tf.Tensor:
        """Update the weights once. Returns the terms in the order of `term_names`, and then the gradients' norm."""
        terms, gradients = self.gradients(batch, noise, kl_weight, training)
        norm = self.optimizer.apply(gradients, step, rate)
        return tf.stack([*(terms[name] for name in self.term_names), norm])

    def run(self, first: int, count: int) -> np.ndarray:
        """Take up to `count` steps, `capacity` at most, from step `first`. Returns the terms of each step taken."""
        frozen_from = round((1 - self.settings.frozen_norm_fraction) * self.steps)
        if training := first < frozen_from:
            count = min(count, frozen_from - first)
        steps = np.arange(first, first + count)
        batches = draw_batches(self.objective.pools, self.settings.batch_size, self._seed, steps.tolist())
        schedule = np.stack([self.settings.rates(steps, self.steps), self.settings.kl_weights(steps, self.steps)], 1)
        # Padding keeps the shapes, and so the compiled program, the same for any count.
        batches, schedule = tf.nest.map_structure(self._pad, (batches, schedule.astype(np.float32)))
        report = self._compiled(batches, schedule, tf.constant([first, count], tf.int64), training).numpy()[:count]
        if not np.isfinite(report).all():
            row, column = np.argwhere(~np.isfinite(report))[0]
            raise FloatingPointError(
                f"the {'gradient' if column == len(self.term_names) else 'loss'} is not finite at step "
                f"{first + row + 1} of {self.name}; a lower learning_rate may help"
            )
        return np.asarray(report[:, :-1], np.float64)

    def _pad(self, array: np.ndarray) -> np.ndarray:
        padded = np.zeros((self.capacity, *array.shape[1:]), array.dtype)
        padded[: len(array)] = array
        return padded

    def _steps(
        self, batches: Mapping[str, tf.Tensor], schedule: tf.Tensor, span: tf.Tensor, training: bool
    ) -> tf.Tensor:
        first, count = tf.unstack(span)

        def body(i: tf.Tensor, report: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch = {name: tf.gather(rows, i) for name, rows in batches.items()}
            rate, kl_weight = tf.unstack(tf.gather(schedule, i))
            row = self.step(batch, stateless_noise(self._seed, first + i), first + i, rate, kl_weight, training)
            return i + 1, tf.tensor_scatter_nd_update(report, [[i]], [row])

        start = tf.constant(0, tf.int64), tf.zeros([self.capacity, len(self.term_names) + 1])
        return tf.while_loop(lambda i, _: i < count, body, start, parallel_iterations=1)[1]
