"""From coarse to fine, for bytes and real values.

An anchor lies around a ridge regression on x, plus what the decoder gives. A later pixel lies around the mean of the
neighbours that surround it, plus what the regression says of its difference from that mean, plus a linear term in all
its neighbours. The MLP adds a small mixture of logistics there. It does not read z, so one pass serves all draws of z.

The MLP reads and gives differences as multiples of the local *contrast*, which is their root mean square. So what it
learns in a faint region serves in a vivid one. Of bytes it sees each channel as its difference from the channel
before, since colours vary far less than brightness. Values are in standard units: less the shift, over the scale.
"""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from bcde_tf import checks
from bcde_tf.data.arrays.moments import moments
from bcde_tf.data.grid import Grid
from bcde_tf.likelihoods.base import Scaling, register
from bcde_tf.likelihoods.coarse_to_fine.base import (
    CoarseToFine,
    LevelByLevel,
    PixelMLP,
    Pixels,
    broadcast_batch,
    channels_first,
    flat,
    neighbours_of,
    unflat,
)
from bcde_tf.likelihoods.coarse_to_fine.lattice import Lattice, Level
from bcde_tf.likelihoods.coarse_to_fine.pixel_mixtures import LOG_SCALE_RANGE, ChannelMixtures, ColourMixture, Units

LEAST_CONTRAST, USUAL_CONTRAST = 0.01, 0.1
ANCHOR_CONTRAST, ANCHOR_COLOUR_CONTRAST = 0.7, 0.1
"""They stand in for the contrast of an anchor's first channel, and for that of its colour differences."""
MAX_FEATURE, MAX_CONTRAST = 8.0, 4.0
"""Or a value that is drawn far out would send the next level further out still."""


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
        kind = ChannelMixtures if self.continuous else ColourMixture
        outputs = kind.shape_size(grid.channels, self.components)
        return NumbersMLP(self.lattice(grid), self.width, self.components, outputs)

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

    def __init__(self, lattice: Lattice, width: int, components: int, outputs: int) -> None:
        channels = lattice.channels
        differences = channels * (len(lattice.levels[0].neighbours) + 1)
        super().__init__(lattice, differences + 2 * channels, width, outputs)
        self.components = components
        self.slopes = self.add_weight("slopes", [len(lattice.levels), channels, differences], initializer="zeros")
        self.of_anchors = self.add_weight("of_anchors", [outputs, 1], initializer="zeros")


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

    def _anchors(self, batch: tuple[int, ...]) -> Pixels:
        lattice, ones = self._lattice(), [1] * (len(batch) + 1)
        of_later_channels = ANCHOR_COLOUR_CONTRAST if self._units.pixels else ANCHOR_CONTRAST
        contrast = tf.constant([ANCHOR_CONTRAST] + [of_later_channels] * (lattice.channels - 1))
        contrast = tf.reshape(contrast, [-1, *ones])
        regression = broadcast_batch(self._regression(lattice.anchors, self._linear), batch)
        centre = regression + contrast * broadcast_batch(self._location, batch)
        log_contrast = tf.math.log(contrast) + broadcast_batch(self._log_scale, batch)
        shape = tf.reshape(self._mlp.of_anchors, [-1, *ones])
        return self._mixture(centre, tf.exp(tf.clip_by_value(log_contrast, *LOG_SCALE_RANGE)), shape)

    def _level(self, number: int, level: Level, canvas: tf.Tensor) -> Pixels:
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
        return self._mixture(centre, contrast, shape)

    def _mixture(self, centre: tf.Tensor, contrast: tf.Tensor, shape: tf.Tensor) -> Pixels:
        kind = ColourMixture if self._units.pixels else ChannelMixtures
        return kind(centre, contrast, shape, self._mlp.components, self._units)

    def _mean_around(self, neighbours: tf.Tensor, level: Level) -> tf.Tensor:
        """The mean of those surrounding neighbours that are there, or 0 if none is."""
        present = level.present[: self._surrounding]
        return tf.reduce_sum(neighbours[: self._surrounding], 0) / np.maximum(present.sum(0), 1)
