"""The distribution of one level's pixels: small mixtures of logistics, whose channels lean on the channels before them.

Both kinds take the same arguments. `centre` and `contrast` are what the components vary around, and in what unit, as
(channels, ..., pixels) in standard units. `shape` is what the MLP gave, (any, ..., pixels).
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

from bcde_tf.likelihoods.coarse_to_fine.base import broadcast_batch
from bcde_tf.likelihoods.pixels import PixelLogistic

PIXEL_SPREAD = 0.25
"""The scale of a pixel's logistic where the MLP gives 0, as a multiple of the contrast."""
LOG_SCALE_RANGE = -7.0, 3.0
MAX_LOG_SCALE_OF_REALS, MAX_RESIDUAL = 1.0, 8.0
"""Bytes have ends that hold a far draw. A real one would send the next channel further out still."""


class Units(NamedTuple):
    """Each channel's shift and scale.

    The distribution is of bytes if `pixels`, and otherwise of standardised values.
    """

    shift: tf.Tensor
    scale: tf.Tensor
    pixels: bool

    def standardise(self, values: tf.Tensor) -> tf.Tensor:
        """Values in the user's units, (channels, ...)."""
        by_channel = [-1, *[1] * (values.shape.rank - 1)]
        return (values - tf.reshape(self.shift, by_channel)) / tf.reshape(self.scale, by_channel)

    def standard(self, values: tf.Tensor) -> tf.Tensor:
        """Values of the distribution, in standard units."""
        return (values - self.shift[0]) / self.scale[0] if self.pixels else values

    def decorrelated(self, standard: tf.Tensor) -> tf.Tensor:
        """Of pixels: red, green less red, and blue less green."""
        return tf.concat([standard[:1], standard[1:] - standard[:-1]], 0) if self.pixels else standard


class ColourMixture:
    """For bytes. A pixel's colours share the choice of component, since they lie on one side of an edge together.

    Green leans on red's residual, and blue on both. `centre` and `contrast` are of the decorrelated channels.
    """

    def __init__(self, centre: tf.Tensor, contrast: tf.Tensor, shape: tf.Tensor, components: int, units: Units) -> None:
        channels = centre.shape[0]
        logits, *rest = tf.split(shape, shape.shape[0] // components)
        shifts, log_scales, leans = rest[:channels], rest[channels : 2 * channels], iter(rest[2 * channels :])
        start = _starting_log_scales(components, centre)
        # Each of these has the components as its first axis.
        self._log_weights = logits - tf.reduce_logsumexp(logits, 0)
        self._locs = [centre[c] + PIXEL_SPREAD * contrast[c] * shifts[c] for c in range(channels)]
        self._log_scales = [tf.math.log(contrast[c]) + start + log_scales[c] for c in range(channels)]
        self._leans = [[next(leans) * (contrast[c] / contrast[b]) for b in range(c)] for c in range(channels)]
        self._units = units

    @staticmethod
    def shape_size(channels: int, components: int) -> int:
        """Each component has a logit, shifts, log-scales and leans."""
        return components * (1 + 2 * channels + math.comb(channels, 2))

    def log_prob(self, values: tf.Tensor) -> tf.Tensor:
        values, total = tf.unstack(values), self._log_weights
        for loc, log_scale, value in zip(self._locs_in_turn(values), self._log_scales, values, strict=True):
            total += self._logistic(loc, log_scale).log_prob(value)
        return tf.reduce_sum(tf.reduce_logsumexp(total, 0), -1)

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        first, *seeds = tfp.random.split_seed(seed, 1 + len(self._locs))
        chosen = _draw_component(self._log_weights, self._locs[0].shape[1:], first)
        values: list[tf.Tensor] = []
        for loc, log_scale, own in zip(self._locs_in_turn(values), self._log_scales, seeds, strict=True):
            values.append(self._averaged(chosen, loc, log_scale).sample(seed=own))
        return tf.stack(values)

    def mode(self) -> tf.Tensor:
        """The peak of the logistic with the components' mean location."""
        values: list[tf.Tensor] = []
        for loc, log_scale in zip(self._locs_in_turn(values), self._log_scales, strict=True):
            values.append(self._averaged(tf.exp(self._log_weights), loc, log_scale).mode())
        return tf.stack(values)

    def _locs_in_turn(self, values: Sequence[tf.Tensor]) -> Iterator[tf.Tensor]:
        """Each component's location for each channel, given the `values` before it, which may grow in the meantime."""
        residuals: list[tf.Tensor] = []
        previous = 0.0
        for channel, (own, leans) in enumerate(zip(self._locs, self._leans, strict=True)):
            yield previous + sum((lean * residual for lean, residual in zip(leans, residuals, strict=True)), own)
            standard = self._units.standard(values[channel])
            residuals.append(standard - previous - own)
            previous = standard

    def _averaged(self, weights: tf.Tensor, loc: tf.Tensor, log_scale: tf.Tensor) -> tfd.Distribution:
        """One logistic, with the parameters averaged over the components."""
        return self._logistic(tf.reduce_sum(weights * loc, 0), tf.reduce_sum(weights * log_scale, 0))

    def _logistic(self, loc: tf.Tensor, log_scale: tf.Tensor) -> tfd.Distribution:
        shift, scale = self._units.shift[0], self._units.scale[0]
        return PixelLogistic(shift + scale * loc, scale * tf.exp(tf.clip_by_value(log_scale, *LOG_SCALE_RANGE)))


class ChannelMixtures:
    """For reals. Each channel has a mixture of its own, since one sensor may spike while the others stay calm.

    A value is its centre, plus a *deviation* from that mixture, plus its leans on the deviations of earlier channels.
    """

    def __init__(self, centre: tf.Tensor, contrast: tf.Tensor, shape: tf.Tensor, components: int, units: Units) -> None:
        channels = centre.shape[0]
        # No piece may be empty, since TensorFlow's own kernels can crash on that.
        pieces = tf.split(shape, [channels * components] * 3 + list(range(1, channels)))
        of_mixtures, self._leans = pieces[:3], pieces[3:]
        # Each of these is (components, channels, ..., pixels).
        logits, shifts, log_scales = (tf.reshape(each, [components, channels, *each.shape[1:]]) for each in of_mixtures)
        log_scales = tf.math.log(contrast) + _starting_log_scales(components, centre[None]) + log_scales
        self._log_weights = logits - tf.reduce_logsumexp(logits, 0)
        self._scales = tf.exp(tf.clip_by_value(log_scales, LOG_SCALE_RANGE[0], MAX_LOG_SCALE_OF_REALS))
        # In units of its own scale, so that a rare wide component can lie far to one side.
        self._locs = self._scales * shifts
        self._centre, self._contrast = centre, contrast

    @staticmethod
    def shape_size(channels: int, components: int) -> int:
        """Each channel has logits, shifts and log-scales, and a lean on each channel before it."""
        return 3 * channels * components + math.comb(channels, 2)

    def log_prob(self, values: tf.Tensor) -> tf.Tensor:
        off_centre = tf.unstack(broadcast_batch(values, tuple(self._centre.shape[1:-1])) - self._centre)
        deviations: list[tf.Tensor] = []
        for leaning, own in zip(self._leanings_in_turn(deviations), off_centre, strict=True):
            deviations.append(own - leaning)
        of_components = tfd.Logistic(self._locs, self._scales).log_prob(tf.stack(deviations))
        return tf.reduce_sum(tf.reduce_logsumexp(self._log_weights + of_components, 0), [0, -1])

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        first, second = tfp.random.split_seed(seed)
        chosen = _draw_component(self._log_weights, self._centre.shape, first)
        loc, scale = (tf.reduce_sum(chosen * each, 0) for each in (self._locs, self._scales))
        return self._values(tfd.Logistic(loc, scale).sample(seed=second))

    def mode(self) -> tf.Tensor:
        """With each deviation at its mean."""
        return self._values(tf.reduce_sum(tf.exp(self._log_weights) * self._locs, 0))

    def _values(self, deviations: tf.Tensor) -> tf.Tensor:
        return self._centre + deviations + tf.stack(list(self._leanings_in_turn(tf.unstack(deviations))))

    def _leanings_in_turn(self, deviations: Sequence[tf.Tensor]) -> Iterator[tf.Tensor]:
        """What each channel gets from the `deviations` before it, which may grow in the meantime."""
        contrast = tf.unstack(self._contrast)
        residuals: list[tf.Tensor] = []
        yield tf.zeros_like(self._centre[0])
        for last, leans in enumerate(self._leans):
            residual = tf.clip_by_value(deviations[last] / contrast[last], -MAX_RESIDUAL, MAX_RESIDUAL)[None]
            # Held as one tensor, or the graph would grow with the square of the channels.
            residuals = [tf.concat([*residuals, residual], 0)]
            yield contrast[last + 1] * tf.reduce_sum(leans * residuals[0], 0)


def _starting_log_scales(components: int, like: tf.Tensor) -> np.ndarray:
    """Along the first of as many axes as `like` has. They differ, or the components would stay alike."""
    start = math.log(PIXEL_SPREAD) + np.linspace(-0.5, 0.5, components, dtype=np.float32)
    return start.reshape(-1, *[1] * (like.shape.rank - 1))


def _draw_component(log_weights: tf.Tensor, shape: tf.TensorShape, seed: tf.Tensor) -> tf.Tensor:
    """One-hot along the first axis, (components, *shape)."""
    chance = tf.random.stateless_uniform(shape, seed)
    passed = tf.cast(tf.cumsum(tf.exp(log_weights), exclusive=True) <= chance, tf.float32)
    return passed - tf.concat([passed[1:], tf.zeros_like(passed[:1])], 0)
