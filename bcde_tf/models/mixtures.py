"""Likelihoods that the paper lacks, for values that are skewed or have several modes even given z."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from bcde_tf import checks
from bcde_tf.models.distributions import logistic_cell, tfd
from bcde_tf.models.likelihoods import Gaussian, Likelihood, register


@dataclasses.dataclass(frozen=True)
class Mixture(Likelihood):
    """Each value has a mixture of its own, whose components have a location and a spread."""

    components: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "components", checks.integer("components", self.components, 1, 32))

    @property
    def outputs(self) -> tuple[str, ...]:
        names = ("location", "spread", "logit")[: 2 + (self.components > 1)]
        return tuple(f"{name}{i}" for name in names for i in range(self.components))

    def component(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        raise NotImplementedError

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        k = self.components
        parts = [self.component([outputs[i], outputs[k + i]], shift, scale) for i in range(k)]
        return ScalarMixture(parts, outputs[2 * k :]) if k > 1 else parts[0]

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> tuple[np.ndarray | float, np.ndarray | float]:
        return Gaussian().scaling(arrays, standardize)


@register
@dataclasses.dataclass(frozen=True)
class GaussianMixture(Mixture):
    """Real values."""

    continuous: ClassVar[bool] = True

    def component(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        return Gaussian().distribution(outputs, shift, scale)


@register
@dataclasses.dataclass(frozen=True)
class WholeNumbers(Mixture):
    """Whole numbers without a ceiling, as logistics that are rounded.

    Attributes:
        counts: None is negative. The logistics are then over the square root, as a count's spread grows with its size.
        strict: Refuse other values. An x needs no such rule, since it is never scored.
    """

    counts: bool = False
    strict: bool = True

    def component(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        scale = tf.maximum(scale, 0.5)
        if self.counts:
            shift, scale = tf.sqrt(shift + 0.5), tf.sqrt(shift + scale + 0.5) - tf.sqrt(shift + 0.5)
        return RoundedLogistic(shift + scale * outputs[0], scale * (tf.nn.softplus(outputs[1]) + 1e-3), self.counts)

    def check(self, name: str, array: np.ndarray) -> None:
        if self.strict:
            rule = f"the model takes it for {'counts' if self.counts else 'whole numbers'}; for any value, train with "
            low = 0 if self.counts else -np.inf
            checks.require(name, array, lambda v: (v % 1 == 0) & (v >= low), rule + "the gaussian likelihood")


def is_screened(likelihood: Likelihood) -> bool:
    """Whether a wild value would ruin it: its scale comes from the data, and its tails are light."""
    return likelihood == Gaussian() or isinstance(likelihood, Mixture)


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
        return tf.floor(tf.square(tf.nn.relu(value))) if self._root else tf.round(value)


class ScalarMixture(tfd.Distribution):
    """A mixture for each value. TFP's puts the components on a short last axis, which XLA does not vectorise."""

    def __init__(self, parts: Sequence[tfd.Distribution], logits: Sequence[tf.Tensor]) -> None:
        self.parts, total = tuple(parts), _log_sum_exp(logits)
        self.log_weights = tuple(logit - total for logit in logits)
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, parameters={}, name="ScalarMixture")

    def _batch_shape(self) -> tf.TensorShape:
        return self.log_weights[0].shape

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return _log_sum_exp([w + part.log_prob(value) for w, part in zip(self.log_weights, self.parts, strict=True)])

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        first, *seeds = tfp.random.split_seed(seed, 1 + len(self.parts))
        scores = tfd.Gumbel(tf.stack(self.log_weights), 1.0).sample(n, seed=first)
        draws = [part.sample(n, seed=own) for part, own in zip(self.parts, seeds, strict=True)]
        return _best(draws, tf.unstack(scores, axis=1))

    def _mean(self) -> tf.Tensor:
        return tf.add_n([tf.exp(w) * part.mean() for w, part in zip(self.log_weights, self.parts, strict=True)])

    def _mode(self) -> tf.Tensor:
        """That of the heaviest component."""
        return _best([part.mode() for part in self.parts], self.log_weights)


def _log_sum_exp(terms: Sequence[tf.Tensor]) -> tf.Tensor:
    top = tf.stop_gradient(functools.reduce(tf.maximum, terms))
    return top + tf.math.log(tf.add_n([tf.exp(term - top) for term in terms]))


def _best(values: Sequence[tf.Tensor], scores: Sequence[tf.Tensor]) -> tf.Tensor:
    best, top = values[0], scores[0]
    for value, score in zip(values[1:], scores[1:], strict=True):
        best, top = tf.where(score > top, value, best), tf.maximum(score, top)
    return best
