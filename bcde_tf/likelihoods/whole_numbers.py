"""Counts, and other whole numbers without a ceiling. The paper has none."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from bcde_tf.likelihoods.base import register
from bcde_tf.likelihoods.mixtures import MixtureLikelihood
from bcde_tf.likelihoods.pixels import logistic_cell, straight_through


@register
@dataclasses.dataclass(frozen=True)
class WholeNumbers(MixtureLikelihood):
    """Whole numbers without a ceiling, as logistics that are rounded.

    Attributes:
        counts: None is negative. The logistics are then over the square root, as a count's spread grows with its size.
        strict: Refuse other values. An x needs no such rule, since it is never scored.
    """

    counts: bool = False
    strict: bool = True

    @property
    def support(self) -> str:
        return "count" if self.counts else "whole"

    def component(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        scale = tf.maximum(scale, 0.5)
        if self.counts:
            shift, scale = tf.sqrt(shift + 0.5), tf.sqrt(shift + scale + 0.5) - tf.sqrt(shift + 0.5)
        return RoundedLogistic(shift + scale * outputs[0], scale * (tf.nn.softplus(outputs[1]) + 1e-3), self.counts)

    def check(self, name: str, array: np.ndarray) -> None:
        if self.strict:
            super().check(name, array)


class RoundedLogistic(tfd.Distribution):
    """round(L) for a logistic L or, with `root`, floor(L²) where L is positive and 0 elsewhere."""

    def __init__(self, loc: tf.Tensor, scale: tf.Tensor, root: bool) -> None:
        self.loc, self.scale, self._root = loc, scale, root
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, parameters={}, name="RoundedLogistic")

    def _batch_shape(self) -> tf.TensorShape:
        return self.loc.shape

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        low, high = (tf.sqrt(value), tf.sqrt(value + 1)) if self._root else (value - 0.5, value + 0.5)
        width = (1 / (low + high) if self._root else 1) / self.scale
        below, inside, _ = logistic_cell((low - self.loc) / self.scale, (high - self.loc) / self.scale, width)
        return tf.where(value <= 0, below, inside) if self._root else inside

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        return self._round(tfd.Logistic(self.loc, self.scale).sample(n, seed=seed))

    def _mode(self) -> tf.Tensor:
        return self._round(self.loc)

    def _round(self, value: tf.Tensor) -> tf.Tensor:
        if not self._root:
            return straight_through(tf.round(value), value)
        square = tf.square(tf.nn.relu(value))
        return straight_through(tf.floor(square), square)
