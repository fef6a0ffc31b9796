"""What bits and numbers share: the small MLP, and the walk over the levels.

Tensors here have their channels or features first, as (channels, ..., n, pixels). XLA does not vectorise a short last
axis.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import ClassVar, Protocol, Self

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from tensorflow_probability import distributions as tfd

from bcde_tf import checks
from bcde_tf.data.grid import Grid
from bcde_tf.likelihoods.base import Likelihood
from bcde_tf.likelihoods.coarse_to_fine.lattice import Lattice, Level

MIN_SPACING, MAX_SPACING_IN_IMAGES = 4, 8
"""Coarser levels would be so small a part of the loss that the MLP would neglect them, though they decide the mean."""
MAX_CHANNELS = 16
"""Each channel leans on all before it, so the MLP's outputs grow with their square."""


@dataclasses.dataclass(frozen=True)
class CoarseToFine(Likelihood):
    """The options of every likelihood from coarse to fine.

    Attributes:
        width: That of the small MLP's two hidden layers.
        spacing: That of the anchors, a power of 2. By default about `anchors_a_side` lie along the longer side,
            or more in a large image.
    """

    width: int = 32
    spacing: int | None = None
    anchors_a_side: ClassVar[int]

    def __post_init__(self) -> None:
        checks.integer("width", self.width, 1, 1024)
        if self.spacing is not None and checks.integer("spacing", self.spacing, 2, 1024).bit_count() != 1:
            raise ValueError(f"spacing must be a power of 2, not {self.spacing}")

    @abc.abstractmethod
    def smaller(self) -> Self:
        """For x, whose likelihood only helps to train z. It takes x's details off z, and need not know them well."""

    def lattice(self, grid: Grid, with_x: bool = False) -> Lattice:
        if grid.channels > MAX_CHANNELS:
            raise ValueError(f"coarse_to_fine takes up to {MAX_CHANNELS} channels, not {grid.channels}")
        usual = max(MIN_SPACING, 2 ** round(math.log2(max(grid.shape) / self.anchors_a_side)))
        if len(grid.shape) == 2:
            usual = min(usual, MAX_SPACING_IN_IMAGES)
        return Lattice.of(grid, self.spacing or usual, with_x)


class PixelMLP(tf_keras.layers.Layer):
    """Two hidden layers that all pixels share. It is told a pixel's level, and which neighbours are missing or in x.

    Its matrices are not named kernels, since weight decay is for the networks that can overfit few pairs.
    """

    def __init__(self, lattice: Lattice, inputs: int, width: int, outputs: int) -> None:
        super().__init__(name="pixel_mlp")
        neighbours = len(lattice.levels[0].neighbours)
        small = tf_keras.initializers.VarianceScaling(0.01, "fan_avg", "uniform")
        self.first = self.add_weight("first", [width, inputs], initializer="glorot_uniform")
        self.of_flags = self.add_weight("of_flags", [width, 2 * neighbours], initializer="zeros")
        self.of_level = self.add_weight("of_level", [len(lattice.levels), width], initializer="zeros")
        self.second = self.add_weight("second", [width, width], initializer="glorot_uniform")
        self.second_bias = self.add_weight("second_bias", [width, 1], initializer="zeros")
        self.last = self.add_weight("last", [outputs, width], initializer=small)
        self.last_bias = self.add_weight("last_bias", [outputs, 1], initializer="zeros")
        self.built = True

    def predict(self, features: tf.Tensor, number: int, level: Level) -> tf.Tensor:
        """From (inputs, ..., pixels) to (outputs, ..., pixels), for the level with that number after the anchors."""
        width, pixels = self.first.shape[0], len(level.pixels)
        flags = np.vstack([1 - level.present, level.in_x], dtype=np.float32)
        bias = self.of_flags @ flags + self.of_level[number][:, None]
        hidden = tf.reshape(self.first @ flat(features), [width, -1, pixels]) + bias[:, None]
        hidden = tf.nn.relu(self.second @ flat(tf.nn.relu(hidden)) + self.second_bias)
        return unflat(self.last @ hidden + self.last_bias, features)


def flat(features: tf.Tensor) -> tf.Tensor:
    """As a matrix with a row for each feature."""
    return tf.reshape(features, [features.shape[0], -1])


def unflat(matrix: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return tf.reshape(matrix, [matrix.shape[0], *like.shape[1:]])


def channels_first(rows: tf.Tensor, columns: np.ndarray) -> tf.Tensor:
    """From rows (..., size), the values in `columns`, (channels, pixels), as (channels, ..., pixels)."""
    return tf.stack([tf.gather(rows, channel, axis=-1) for channel in columns])


def neighbours_of(canvas: tf.Tensor, level: Level) -> tf.Tensor:
    """(neighbours, channels, ..., pixels), with 0 for one that is missing."""
    gathered = tf.gather(canvas, level.neighbours, axis=-1)
    *leading, neighbours, pixels = range(gathered.shape.rank)
    return tf.transpose(gathered, [neighbours, *leading, pixels])


def broadcast_batch(values: tf.Tensor, batch: tuple[int, ...]) -> tf.Tensor:
    """(features, ..., pixels) as (features, *batch, pixels)."""
    padding = [1] * (len(batch) + 2 - values.shape.rank)
    values = tf.reshape(values, [values.shape[0], *padding, *values.shape[1:]])
    return tf.broadcast_to(values, [values.shape[0], *batch, values.shape[-1]])


class Pixels(Protocol):
    """The distribution of one level's pixels, whose values are (channels, ..., pixels)."""

    def log_prob(self, values: tf.Tensor) -> tf.Tensor:
        """Summed over the channels and the pixels."""

    def sample(self, seed: tf.Tensor) -> tf.Tensor: ...

    def mode(self) -> tf.Tensor: ...


class LevelByLevel(tfd.Distribution):
    """The package's formula, as a distribution over rows. A subclass gives the distribution of each level.

    Args:
        batch: The batch shape, (..., n).
        x: The flat rows of x, if the lattice has its pixels.
    """

    def __init__(self, lattice: Lattice, batch: tuple[int, ...], x: tf.Tensor | None) -> None:
        # In a closure, since a distribution would otherwise copy and track every array of the lattice.
        self._lattice: Callable[[], Lattice] = lambda: lattice
        self._batch, self._x = tf.TensorShape(batch), x
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, parameters={}, name=type(self).__name__)

    @abc.abstractmethod
    def _anchors(self, batch: tuple[int, ...]) -> Pixels:
        """p(anchors | z, x), broadcast to that batch shape."""

    @abc.abstractmethod
    def _level(self, number: int, level: Level, canvas: tf.Tensor) -> Pixels:
        """p(level | earlier levels, z, x), for the level with that number after the anchors."""

    @abc.abstractmethod
    def _on_canvas(self, values: tf.Tensor) -> tf.Tensor:
        """Values of y in the units in which the MLP reads them."""

    def _x_on_canvas(self, values: tf.Tensor) -> tf.Tensor:
        return self._on_canvas(values)

    def _batch_shape(self) -> tf.TensorShape:
        return self._batch

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([len(self._lattice().order) * self._lattice().channels])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        lattice = self._lattice()
        rows = tuple(tf.broadcast_static_shape(value.shape[:-1], self._batch[-1:]))
        batch = tuple(tf.broadcast_static_shape(value.shape[:-1], self._batch))

        def values_of(pixels: np.ndarray) -> tf.Tensor:
            return broadcast_batch(channels_first(value, lattice.columns(pixels)), rows)

        canvas = tf.concat([self._empty_canvas(rows), self._on_canvas(values_of(lattice.order))], -1)
        total = self._anchors(batch).log_prob(values_of(lattice.anchors))
        for number, level in self._levels():
            total += self._level(number, level, canvas).log_prob(values_of(level.pixels))
        return total

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        seeds = iter(tfp.random.split_seed(seed, 1 + len(self._lattice().levels)))
        count = int(tf.get_static_value(n))
        return self._paint((count, *self._batch), lambda pixels: pixels.sample(next(seeds)))

    def _mode(self) -> tf.Tensor:
        """That of each level in turn."""
        return self._paint(tuple(self._batch), lambda pixels: pixels.mode())

    def _paint(self, batch: tuple[int, ...], choose: Callable[[Pixels], tf.Tensor]) -> tf.Tensor:
        lattice = self._lattice()
        chosen = [choose(self._anchors(batch))]
        canvas = self._empty_canvas(batch)
        for number, level in self._levels():
            canvas = tf.concat([canvas, self._on_canvas(chosen[-1])], -1)
            chosen.append(choose(self._level(number, level, canvas)))
        by_channel = tf.concat(tf.unstack(tf.concat(chosen, -1)), -1)
        return tf.gather(by_channel, np.argsort(lattice.columns(lattice.order).ravel()), axis=-1)

    def _levels(self) -> Iterator[tuple[int, Level]]:
        return ((number, level) for number, level in enumerate(self._lattice().levels) if len(level.pixels))

    def _empty_canvas(self, batch: tuple[int, ...]) -> tf.Tensor:
        """The place of a missing neighbour, and x."""
        lattice = self._lattice()
        missing = tf.zeros([lattice.channels, *batch, 1])
        if self._x is None:
            return missing
        x = channels_first(self._x, lattice.columns(np.arange(self._x.shape[-1] // lattice.channels)))
        return tf.concat([missing, broadcast_batch(self._x_on_canvas(x), batch)], -1)
