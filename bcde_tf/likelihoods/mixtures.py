"""Mixtures for each value, for values that are skewed or have several modes even given z. The paper has none."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

from bcde_tf import checks
from bcde_tf.likelihoods.base import Component, Likelihood, Scaling, register
from bcde_tf.likelihoods.gaussian import Gaussian


@dataclasses.dataclass(frozen=True)
class MixtureLikelihood(Likelihood):
    """Each value has a mixture of its own, whose components have a location and a spread."""

    components: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "components", checks.integer("components", self.components, 1, 32))

    @property
    def outputs(self) -> tuple[str, ...]:
        names = ("location", "spread", "logit") if self.components > 1 else ("location", "spread")
        return tuple(f"{name}{i}" for name in names for i in range(self.components))

    @abc.abstractmethod
    def component(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        """From a location and a spread."""

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        k = self.components
        parts = [self.component([outputs[i], outputs[k + i]], shift, scale) for i in range(k)]
        return ScalarMixture(parts, outputs[2 * k :]) if k > 1 else parts[0]

    def as_mixture(self, distribution: tfd.Distribution) -> list[Component]:
        if self.components == 1:
            return [Component(distribution.loc, distribution.scale)]
        weighted = zip(distribution.parts, distribution.log_weights, strict=True)
        return [Component(part.loc, part.scale, log_weight) for part, log_weight in weighted]

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> Scaling:
        return Gaussian().scaling(arrays, standardize)


@register
@dataclasses.dataclass(frozen=True)
class GaussianMixture(MixtureLikelihood):
    """Real values."""

    continuous: ClassVar[bool] = True

    def component(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        return Gaussian().distribution(outputs, shift, scale)


class ScalarMixture(tfd.Distribution):
    """A mixture for each value. TFP's puts the components on a short last axis, which XLA does not vectorise."""

    def __init__(self, parts: Sequence[tfd.Distribution], logits: Sequence[tf.Tensor]) -> None:
        self.parts, total = tuple(parts), log_sum_exp(logits)
        self.log_weights = tuple(logit - total for logit in logits)
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, parameters={}, name="ScalarMixture")

    def _batch_shape(self) -> tf.TensorShape:
        return self.log_weights[0].shape

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return log_sum_exp([w + part.log_prob(value) for w, part in zip(self.log_weights, self.parts, strict=True)])

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        first, *seeds = tfp.random.split_seed(seed, 1 + len(self.parts))
        scores = tfd.Gumbel(tf.stack(self.log_weights), 1.0).sample(n, seed=first)
        draws = [part.sample(n, seed=own) for part, own in zip(self.parts, seeds, strict=True)]
        return at_highest(draws, tf.unstack(scores, axis=1))

    def _mean(self) -> tf.Tensor:
        return tf.add_n([tf.exp(w) * part.mean() for w, part in zip(self.log_weights, self.parts, strict=True)])

    def _mode(self) -> tf.Tensor:
        """That of the heaviest component."""
        return at_highest([part.mode() for part in self.parts], self.log_weights)


def log_sum_exp(terms: Sequence[tf.Tensor]) -> tf.Tensor:
    top = tf.stop_gradient(functools.reduce(tf.maximum, terms))
    return top + tf.math.log(tf.add_n([tf.exp(term - top) for term in terms]))


def at_highest(values: Sequence[tf.Tensor], scores: Sequence[tf.Tensor]) -> tf.Tensor:
    best, top = values[0], scores[0]
    for value, score in zip(values[1:], scores[1:], strict=True):
        best, top = tf.where(score > top, value, best), tf.maximum(score, top)
    return best
