"""Values that are 0 or 1."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from bcde_tf.data.arrays.moments import moments
from bcde_tf.likelihoods.base import Component, Likelihood, register

MAX_LOGIT = math.log((1 - 1e-5) / 1e-5)


@register
@dataclasses.dataclass(frozen=True)
class Bernoulli(Likelihood):
    """Values that are 0 or 1 (Eq. 5). No probability comes closer than 1e-5 to either."""

    support = "bit"
    outputs = ("logits",)

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        return BoundedBernoulli(logits=tf.clip_by_value(outputs[0], -MAX_LOGIT, MAX_LOGIT), dtype=tf.float32)

    def as_mixture(self, distribution: tfd.Distribution) -> list[Component]:
        """A bit is 1 if a standard logistic around its logit is positive."""
        return [Component(distribution.logits + 0.5, 1.0)]

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        mean = np.clip(moments(arrays)[0], 1e-3, 1 - 1e-3)
        return [np.log(mean / (1 - mean))]


class BoundedBernoulli(tfd.Bernoulli):
    """A Bernoulli whose logits are far from overflow, so one exponential gives the log-probability."""

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return value * self.logits - tf.math.log(1 + tf.exp(self.logits))
