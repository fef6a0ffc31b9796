"""From coarse to fine, for bytes and real values.

An anchor lies around a ridge regression on x, plus what the decoder gives. A later pixel lies around the mean of the
neighbours that surround it, plus what the regression says of its difference from that mean, plus a linear term in all
its neighbours. The MLP adds a small mixture of logistics there. It does not read z, so one pass serves all draws of z.

The MLP reads and gives differences as multiples of the local *contrast*, which is their root mean square. So what it
learns in a faint region serves in a vivid one. Of bytes it sees each channel as its difference from the channel
before, since colours vary far less than brightness. Values are in standard units: less the shift, over the scale.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

from bcde_tf import checks
from bcde_tf.data.arrays.moments import moments
from bcde_tf.data.grid import Grid
from bcde_tf.likelihoods.base import Scaling, register
from bcde_tf.likelihoods.coarse_to_fine.base import (
    CoarseToFine,
    LevelByLevel,
    PixelMLP,
    broadcast_batch,
    channels_first,
    flat,
    neighbours_of,
    unflat,
)
from bcde_tf.likelihoods.coarse_to_fine.lattice import Lattice, Level
from bcde_tf.likelihoods.pixels import PixelLogistic

LEAST_CONTRAST, USUAL_CONTRAST = 0.01, 0.1
PIXEL_SPREAD = 0.25
"""The scale of a pixel's logistic where the MLP gives 0, as a multiple of the contrast."""
ANCHOR_CONTRAST, ANCHOR_COLOUR_CONTRAST = 0.7, 0.1
"""They stand in for the contrast of an anchor's first channel, and for that of its colour differences."""
LOG_SCALE_RANGE = -7.0, 3.0
MAX_LOG_SCALE_OF_REALS = 1.0
"""Bytes have ends that hold a wide draw, and reals have none."""
MAX_FEATURE, MAX_CONTRAST = 8.0, 4.0
"""Or a value that is drawn far out would send the next channel and the next level further out still."""


@dataclasses.dataclass(frozen=True)
class CoarseToFineNumbers(CoarseToFine):
    """The decoder gives a location and a scale for each value of an anchor. Each pixel has `components` logistics."""

    width: int = 64
    components: int = 3
    anchors_a_side = 4
    outputs = ("location", "log_scale")

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("components", self.components, 1, 32)

    def smaller(self) -> Self:
        return dataclasses.replace(self, width=8, components=1)

    def decoded(self, grid: Grid) -> np.ndarray:
        lattice = self.lattice(grid)
        return lattice.columns(lattice.anchors).ravel()

    def make_layer(self, grid: Grid) -> "NumbersMLP":
        return NumbersMLP(self.lattice(grid), self.width, self.components)

    def distribution(  # type: ignore[override]
        self,
        outputs: Sequence[tf.Tensor],
        shift: tf.Tensor,
        scale: tf.Tensor,
        *,
        grid: Grid,
        layer: "NumbersMLP",
        x: tf.Tensor | None,
        linear: tf.Tensor,
    ) -> tfd.Distribution:
        x = x if len(grid.x_positions) else None
        lattice = self.lattice(grid, with_x=x is not None)
        units = Units(shift[: grid.channels], scale[: grid.channels], pixels=not self.continuous)
        return NumbersByLevel(lattice, outputs, layer, x, linear, units, surrounding=2 * len(grid.shape))


@register
@dataclasses.dataclass(frozen=True)
class CoarseToFineBytes(CoarseToFineNumbers):
    """Whole numbers from 0 to 255, in grey or in colour."""

    support = "byte"

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> Scaling:
        """One shift and one scale for all values, since neighbours and channels are compared with each other."""
        if not (standardize and arrays):
            return 127.5, 64.0
        (shift,), (scale,) = _pooled_moments(arrays, 1)
        return shift, max(scale, 1.0)


@register
@dataclasses.dataclass(frozen=True)
class CoarseToFineReals(CoarseToFineNumbers):
    """Real values. Each channel may have a unit of its own."""

    continuous: ClassVar[bool] = True

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool, *, grid: Grid) -> Scaling:  # type: ignore[override]
        """One shift and one scale for each channel, since neighbours are compared with each other."""
        if not (standardize and arrays):
            return 0.0, 1.0
        shift, scale = _pooled_moments(arrays, grid.channels)
        return np.resize(shift, grid.size), np.resize(np.where(scale > 0, scale, 1), grid.size)


def _pooled_moments(arrays: Sequence[np.ndarray], channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and deviation over all rows and pixels."""
    means, deviations = (each.reshape(-1, channels) for each in moments(arrays))
    return means.mean(0), np.sqrt(np.square(deviations).mean(0) + means.var(0))


class NumbersMLP(PixelMLP):
    """The MLP, each level's linear term, and the shape of the anchors' mixture, which has the MLP's outputs."""

    def __init__(self, lattice: Lattice, width: int, components: int) -> None:
        channels = lattice.channels
        differences = channels * (len(lattice.levels[0].neighbours) + 1)
        outputs = components * (1 + 2 * channels + math.comb(channels, 2))
        super().__init__(lattice, differences + 2 * channels, width, outputs)
        self.components = components
        self.slopes = self.add_weight("slopes", [len(lattice.levels), channels, differences], initializer="zeros")
        self.of_anchors = self.add_weight("of_anchors", [outputs, 1], initializer="zeros")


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

    def logistic(self, loc: tf.Tensor, log_scale: tf.Tensor) -> tfd.Distribution:
        """From parameters in standard units."""
        log_scale = tf.clip_by_value(log_scale, *LOG_SCALE_RANGE)
        if self.pixels:
            return PixelLogistic(self.shift[0] + self.scale[0] * loc, self.scale[0] * tf.exp(log_scale))
        return tfd.Logistic(loc, tf.exp(tf.minimum(log_scale, MAX_LOG_SCALE_OF_REALS)))


class NumbersByLevel(LevelByLevel):
    """`surrounding` is how many of a pixel's nearest neighbours surround it."""

    def __init__(
        self,
        lattice: Lattice,
        outputs: Sequence[tf.Tensor],
        mlp: NumbersMLP,
        x: tf.Tensor | None,
        linear: tf.Tensor,
        units: Units,
        surrounding: int,
    ) -> None:
        self._location, self._log_scale = (tf.stack(tf.split(each, lattice.channels, -1)) for each in outputs)
        self._mlp, self._linear, self._units, self._surrounding = mlp, linear, units, surrounding
        super().__init__(lattice, tuple(outputs[0].shape[:-1]), x)
        # What the regression expects of the whole canvas. Of x that is x itself.
        expected = self._regression(lattice.order, linear)
        self._expected = tf.concat([self._empty_canvas(tuple(linear.shape[:-1])), expected], -1)

    def _on_canvas(self, values: tf.Tensor) -> tf.Tensor:
        return self._units.decorrelated(self._units.standard(values))

    def _x_on_canvas(self, values: tf.Tensor) -> tf.Tensor:
        return self._units.decorrelated(self._units.standardise(values))

    def _regression(self, pixels: np.ndarray, linear: tf.Tensor) -> tf.Tensor:
        return self._units.decorrelated(channels_first(linear, self._lattice().columns(pixels)))

    def _anchors(self, batch: tuple[int, ...]) -> "PixelMixture":
        lattice, ones = self._lattice(), [1] * (len(batch) + 1)
        of_later_channels = ANCHOR_COLOUR_CONTRAST if self._units.pixels else ANCHOR_CONTRAST
        contrast = tf.constant([ANCHOR_CONTRAST] + [of_later_channels] * (lattice.channels - 1))
        contrast = tf.reshape(contrast, [-1, *ones])
        regression = broadcast_batch(self._regression(lattice.anchors, self._linear), batch)
        centre = regression + contrast * broadcast_batch(self._location, batch)
        log_contrast = tf.math.log(contrast) + broadcast_batch(self._log_scale, batch)
        shape = tf.reshape(self._mlp.of_anchors, [-1, *ones])
        return PixelMixture(
            centre, tf.exp(tf.clip_by_value(log_contrast, *LOG_SCALE_RANGE)), shape, self._mlp.components, self._units
        )

    def _level(self, number: int, level: Level, canvas: tf.Tensor) -> "PixelMixture":
        batch = tuple(canvas.shape[1:-1])
        neighbours = neighbours_of(canvas, level)
        around = self._mean_around(neighbours, level)
        expected_around = self._mean_around(neighbours_of(self._expected, level), level)
        detail = broadcast_batch(self._regression(level.pixels, self._linear) - expected_around, batch)

        present = level.present.reshape(len(level.present), *[1] * (len(batch) + 1), -1)
        differences = tf.concat([(neighbours - around) * present, detail[None]], 0)
        mean_square = tf.reduce_sum(tf.square(differences), 0) / (1 + level.present.sum(0))
        contrast = tf.sqrt(mean_square + LEAST_CONTRAST**2)
        pattern = tf.reshape(differences / contrast, [-1, *around.shape[1:]])
        if not self._units.pixels:
            contrast = tf.minimum(contrast, MAX_CONTRAST)

        centre = around + detail + contrast * unflat(self._mlp.slopes[number] @ flat(pattern), pattern)
        unbounded = tf.concat([tf.math.log(contrast / USUAL_CONTRAST), around], 0)
        features = tf.concat([pattern, tf.clip_by_value(unbounded, -MAX_FEATURE, MAX_FEATURE)], 0)
        shape = self._mlp.predict(features, number, level)
        return PixelMixture(centre, contrast, shape, self._mlp.components, self._units)

    def _mean_around(self, neighbours: tf.Tensor, level: Level) -> tf.Tensor:
        """The mean of those surrounding neighbours that are there, or 0 if none is."""
        present = level.present[: self._surrounding]
        return tf.reduce_sum(neighbours[: self._surrounding], 0) / np.maximum(present.sum(0), 1)


class PixelMixture:
    """A mixture of logistics for each pixel, whose channels share the choice of component.

    A channel also leans on the residuals of the channels before it: green on red's, and blue on both.

    Args:
        centre, contrast: What the components vary around, and in what unit, once the channels are decorrelated.
        shape: Each component's logit, its shifts, its log-scales and its leans, (any, ..., pixels).
    """

    def __init__(self, centre: tf.Tensor, contrast: tf.Tensor, shape: tf.Tensor, components: int, units: Units) -> None:
        channels = centre.shape[0]
        shape = tf.reshape(shape, [-1, components, *shape.shape[1:]])
        # Channel c has a lean on each of the c before it.
        logits, shifts, log_scales, *self._leans = tf.split(shape, [1, channels, channels, *range(1, channels)])
        # Components start with different scales, or they would stay alike.
        start = math.log(PIXEL_SPREAD) + np.linspace(-0.5, 0.5, components, dtype=np.float32)
        start = start.reshape(-1, *[1] * (centre.shape.rank - 1))
        self._log_weights = logits[0] - tf.reduce_logsumexp(logits[0], 0)
        # Each of these has a tensor for each channel, with the components as its first axis.
        self._locs = tf.unstack(centre[:, None] + PIXEL_SPREAD * contrast[:, None] * shifts)
        self._log_scales = tf.unstack(tf.math.log(contrast)[:, None] + start + log_scales)
        self._contrast = tf.unstack(contrast)
        self._units = units

    def log_prob(self, values: tf.Tensor) -> tf.Tensor:
        locs = tf.stack(list(self._locs_in_turn(tf.unstack(values))))
        values = broadcast_batch(values, tuple(locs.shape[2:-1]))
        of_channels = self._units.logistic(locs, tf.stack(self._log_scales)).log_prob(values[:, None])
        return tf.reduce_sum(tf.reduce_logsumexp(self._log_weights + tf.reduce_sum(of_channels, 0), 0), -1)

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        first, *seeds = tfp.random.split_seed(seed, 1 + len(self._locs))
        chance = tf.random.stateless_uniform(self._locs[0].shape[1:], first)
        passed = tf.cast(tf.cumsum(tf.exp(self._log_weights), exclusive=True) <= chance, tf.float32)
        chosen = passed - tf.concat([passed[1:], tf.zeros_like(passed[:1])], 0)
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
        # Those of the channels so far, as multiples of their contrast.
        residuals, previous = tf.zeros([0, *self._locs[0].shape]), 0.0
        for channel, (own, contrast) in enumerate(zip(self._locs, self._contrast, strict=True)):
            loc = own + contrast * tf.reduce_sum(self._leans[channel - 1] * residuals, 0) if channel else own
            yield previous + loc
            standard = self._units.standard(values[channel])
            if self._units.pixels:
                residual = (standard - previous - own) / contrast
                previous = standard
            else:
                # Only what is new in this channel. Over many unbounded ones, leans on leans would compound.
                residual = tf.clip_by_value((standard - loc) / contrast, -MAX_FEATURE, MAX_FEATURE)
            residuals = tf.concat([residuals, residual[None]], 0)

    def _averaged(self, weights: tf.Tensor, loc: tf.Tensor, log_scale: tf.Tensor) -> tfd.Distribution:
        """One logistic, with the parameters averaged over the components."""
        return self._units.logistic(tf.reduce_sum(weights * loc, 0), tf.reduce_sum(weights * log_scale, 0))
