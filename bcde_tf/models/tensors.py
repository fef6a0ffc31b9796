"""p(y | x) as a TFP distribution, for use inside TensorFlow: in a `tf.function`, under a gradient tape, or exported."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from bcde_tf.data.supports import ROUNDED, Support
from bcde_tf.likelihoods.categorical import ClassLabel, choose_categorical
from bcde_tf.likelihoods.rows import RowDistribution
from bcde_tf.models import importance
from bcde_tf.models.blocks import InBlocks, Program, answers_type
from bcde_tf.models.decoding import Decodable
from bcde_tf.models.distributions import stateless_noise, tfd
from bcde_tf.predictive import noise as shared_noise

VALUES_A_BLOCK = 2**19
MAX_PASSES_A_BLOCK = 2048


class Programs:
    """What the distribution computes. Each is written for a block of rows, and traced once for a model."""

    def __init__(self, model: Decodable, sampler: importance.ImportanceSampler) -> None:
        self.model, self._sampler = model, sampler
        self._traced: dict[Hashable, InBlocks] = {}

    @functools.cached_property
    def suits_xla(self) -> bool:
        return self.model.parts.suits_xla

    def run(
        self, method: Program, xla: bool, options: tuple[int, ...], size: int, seed: Any, *arrays: tf.Tensor
    ) -> tf.Tensor:
        """`method(xla, *options, seed, number, *blocks)` on any number of rows, in blocks of that `size`."""
        key = method.__name__, xla, options, *(array.dtype for array in arrays)
        if key not in self._traced:
            self._traced[key] = InBlocks(functools.partial(method, xla, *options), size, xla, arrays)
        return self._traced[key](tf.convert_to_tensor(seed, tf.int64), arrays)

    def log_prob(
        self, xla: bool, samples: int, seed: tf.Tensor, block: tf.Tensor, x: tf.Tensor, y: tf.Tensor
    ) -> tf.Tensor:
        parts = self.model.parts
        counters = tf.stack([tf.constant(samples, tf.int64), seed, block])
        at_once = min(samples, importance.MAX_SAMPLES_A_PASS)
        passes = -(-samples // at_once)
        log_prob = self._sampler.block(parts, at_once, passes, xla, {"x": x, "y": y}, counters, ())
        return tf.where(self._is_possible(y), log_prob, -np.inf)

    def sample(self, xla: bool, seed: tf.Tensor, block: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        parts = self.model.parts
        p_y, _ = self.model.decode(parts.x.observe(x), None, stateless_noise(seed, block, xla=xla))
        return parts.y.in_users_units(p_y.sample(seed=tf.cast(tf.stack([seed, block]), tf.int32)))

    def mean(self, xla: bool, draws: int, which: int, seed: tf.Tensor, block: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        p_y = self._at_shared_draws(x, draws, which)
        means = []
        for number, part in enumerate(p_y.parts):
            try:
                means.append(part.mean())
            except NotImplementedError:
                means.append(part.sample(seed=tf.cast(tf.stack([seed + number, block]), tf.int32)))
        return self.model.parts.y.in_users_units(tf.reduce_mean(p_y.join(means), 0))

    def probabilities(
        self, xla: bool, draws: int, which: int, column: int, seed: tf.Tensor, block: tf.Tensor, x: tf.Tensor
    ) -> tf.Tensor:
        p_y = self._at_shared_draws(x, draws, which)
        group, part = next(
            pair for pair in zip(self.model.parts.y.groups, p_y.parts, strict=True) if column in pair[0].columns
        )
        chances = tf.reduce_mean(part.probs_parameter(), 0)
        return chances[:, list(group.columns).index(column)] if isinstance(group.likelihood, ClassLabel) else chances

    def _at_shared_draws(self, x: tf.Tensor, draws: int, seed: int) -> RowDistribution:
        """At those of `predict_distribution`."""
        layers = self.model.latent_layers
        noise = shared_noise.normals(draws, layers * self.model.parts.latent_size, 64 * seed).astype(np.float32)
        by_layer = iter(np.split(noise[:, None], layers, -1))
        return self.model.decode(self.model.parts.x.observe(x), None, lambda *_: next(by_layer))[0]

    def _is_possible(self, y: tf.Tensor) -> tf.Tensor:
        """For each row, whether it is within the supports. NumPy's methods refuse one that is not."""
        space = self.model.parts.y
        kinds, low, high = map(np.array, zip(*map(Support.of, space.supports), strict=True))
        values = tf.cast(tf.reshape(y, [-1, space.size]), tf.float64)
        outside = (values < low) | (values > high) | ((tf.floor(values) < values) & np.isin(kinds, ROUNDED))
        return ~tf.reduce_any(outside, -1)


class ConditionalDistribution(tfd.Distribution):
    """What `model(x)` returns. Its batch shape is (n,), and its event shape is that of y, in the user's units.

    Args:
        importance_samples: Those of `log_prob`, which is the importance-weighted bound.
        draws: Those of z over which `mean` and `probabilities` average.
        seed: Decides both.
    """

    def __init__(
        self, programs: Programs, x: tf.Tensor, importance_samples: int, draws: int, seed: int, xla: bool
    ) -> None:
        self._programs, self._x, self._xla = programs, x, xla
        self._importance_samples, self._draws, self._seed = importance_samples, 16 * -(-draws // 16), seed
        parts = programs.model.parts
        self._y_shape, self._y_size, self._x_size = parts.y.shape, parts.y.size, parts.x.size
        super().__init__(
            answers_type(x), tfd.NOT_REPARAMETERIZED, False, True, parameters={}, name="ConditionalDistribution"
        )

    def probabilities(self, name: str | None = None) -> tf.Tensor:
        """Of each class of a categorical target, (n, classes). `name` may be left out if there is only one."""
        column, _ = choose_categorical(self._programs.model.parts.y, name)
        options = self._draws, self._seed, column
        return self._programs.run(
            self._programs.probabilities, self._xla, options, self._rows_a_block(self._draws), self._seed, self._x
        )

    def _batch_shape(self) -> tf.TensorShape:
        return self._x.shape[:1]

    def _batch_shape_tensor(self) -> tf.Tensor:
        return tf.shape(self._x)[:1]

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape(self._y_shape)

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.constant(self._y_shape, tf.int32)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        if not self._y_shape and value.shape.rank == 2 and value.shape[1] == 1 and self._x.shape[0] != 1:
            value = value[:, 0]
        leading = value.shape.rank - len(self._y_shape)
        if leading < 0 or not value.shape[leading:].is_compatible_with(self._y_shape):
            raise ValueError(f"y has the shape {value.shape}, which does not end in {self._y_shape}")
        options, size = (self._importance_samples,), importance.rows_a_block(self._y_size)
        log_prob = functools.partial(self._programs.run, self._programs.log_prob, self._xla, options, size, self._seed)
        if self.batch_shape.is_fully_defined() and value.shape[:leading] == self.batch_shape:
            return log_prob(self._x, value)
        static = tf.broadcast_static_shape(value.shape[:leading], self.batch_shape)
        batch = tf.broadcast_dynamic_shape(tf.shape(value)[:leading], tf.shape(self._x)[:1])
        flat = log_prob(_as_rows(self._x, self._x.shape[1:], batch), _as_rows(value, self.event_shape, batch))
        return tf.ensure_shape(tf.reshape(flat, batch), static)

    def _sample_n(self, n: Any, seed: Any = None) -> tf.Tensor:
        batch = tf.stack([n, tf.shape(self._x)[0]])
        key = tf.random.stateless_uniform([], tfp.random.sanitize_seed(seed), 0, 2**31 - 1, tf.int64)
        x = _as_rows(self._x, self._x.shape[1:], batch)
        samples = self._programs.run(self._programs.sample, self._xla, (), self._rows_a_block(1), key, x)
        return tf.reshape(samples, tf.concat([batch, self._event_shape_tensor()], 0))

    def _mean(self) -> tf.Tensor:
        options = self._draws, self._seed
        return self._programs.run(
            self._programs.mean, self._xla, options, self._rows_a_block(self._draws), self._seed, self._x
        )

    def _rows_a_block(self, passes: int) -> int:
        most_passes = min(MAX_PASSES_A_BLOCK, VALUES_A_BLOCK // (self._x_size + self._y_size))
        return max(importance.FEW_ROWS, most_passes // passes)


def _as_rows(values: tf.Tensor, row_shape: tf.TensorShape, batch: tf.Tensor) -> tf.Tensor:
    """Broadcast to the batch shape, which is then flattened."""
    whole = tf.broadcast_to(values, tf.concat([batch, tf.constant(row_shape.as_list(), tf.int32)], 0))
    return tf.reshape(whole, [-1, *row_shape])
