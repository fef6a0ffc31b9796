"""From coarse to fine, for values that are 0 or 1. The MLP corrects the logit that the decoder gives each pixel."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from bcde_tf.data.grid import Grid
from bcde_tf.likelihoods.base import register
from bcde_tf.likelihoods.bernoulli import MAX_LOGIT, Bernoulli, BoundedBernoulli
from bcde_tf.likelihoods.coarse_to_fine.base import CoarseToFine, LevelByLevel, PixelMLP, broadcast_batch, neighbours_of
from bcde_tf.likelihoods.coarse_to_fine.lattice import Lattice, Level

LOGIT_AS_INPUT, CORRECTION_AS_LOGIT = 0.25, 3.0
"""Logits are several times as large as an MLP's inputs and outputs like to be."""


@register
@dataclasses.dataclass(frozen=True)
class CoarseToFineBits(CoarseToFine):
    """The decoder gives each value a logit, and `features` further numbers that only the MLP reads."""

    features: int = 4
    anchors_a_side = 8
    support = "bit"

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("logits", *(f"feature{i}" for i in range(self.features)))

    def smaller(self) -> Self:
        return dataclasses.replace(self, width=16, features=2)

    def decoded(self, grid: Grid) -> np.ndarray:
        """All values, level by level. A level is then a slice, whose gradient costs far less than a gather's."""
        lattice = self.lattice(grid)
        by_level = [lattice.anchors, *(level.pixels for level in lattice.levels)]
        return np.concatenate([lattice.columns(pixels).ravel() for pixels in by_level])

    def make_layer(self, grid: Grid) -> PixelMLP:
        lattice = self.lattice(grid)
        inputs = grid.channels * (len(lattice.levels[0].neighbours) + len(self.outputs))
        return PixelMLP(lattice, inputs, self.width, grid.channels)

    def distribution(  # type: ignore[override]
        self,
        outputs: Sequence[tf.Tensor],
        shift: tf.Tensor,
        scale: tf.Tensor,
        *,
        grid: Grid,
        layer: PixelMLP,
        x: tf.Tensor | None,
    ) -> tfd.Distribution:
        x = x if len(grid.x_positions) else None
        return BitsByLevel(self.lattice(grid, with_x=x is not None), outputs, layer, x)

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        return Bernoulli().starting_biases(arrays, shift, scale)


class BitsByLevel(LevelByLevel):
    def __init__(self, lattice: Lattice, outputs: Sequence[tf.Tensor], mlp: PixelMLP, x: tf.Tensor | None) -> None:
        sizes = [len(lattice.anchors), *(len(level.pixels) for level in lattice.levels)]
        pieces = [tf.split(output, np.repeat(sizes, lattice.channels).tolist(), -1) for output in outputs]
        # For each level: the logits of each channel, and then its features, (outputs * channels, ..., pixels).
        self._decoded = [
            tf.stack([piece for output in pieces for piece in output[start : start + lattice.channels]])
            for start in range(0, len(sizes) * lattice.channels, lattice.channels)
        ]
        self._mlp = mlp
        super().__init__(lattice, tuple(outputs[0].shape[:-1]), x)

    def _on_canvas(self, values: tf.Tensor) -> tf.Tensor:
        return 2 * values - 1

    def _anchors(self, batch: tuple[int, ...]) -> "Bits":
        return Bits(broadcast_batch(self._decoded[0][: self._lattice().channels], batch))

    def _level(self, number: int, level: Level, canvas: tf.Tensor) -> "Bits":
        channels = canvas.shape[0]
        batch = tuple(tf.broadcast_static_shape(canvas.shape[1:-1], self._batch))
        logits, features = tf.split(broadcast_batch(self._decoded[1 + number], batch), [channels, -1])
        neighbours = neighbours_of(canvas, level)
        neighbours = broadcast_batch(tf.reshape(neighbours, [-1, *neighbours.shape[2:]]), batch)
        correction = self._mlp.predict(tf.concat([neighbours, LOGIT_AS_INPUT * logits, features], 0), number, level)
        return Bits(logits + CORRECTION_AS_LOGIT * correction)


class Bits(NamedTuple):
    """Independent bits, (channels, ..., pixels)."""

    logits: tf.Tensor

    def log_prob(self, values: tf.Tensor) -> tf.Tensor:
        values = broadcast_batch(values, tuple(self.logits.shape[1:-1]))
        return tf.reduce_sum(self._bernoulli().log_prob(values), [0, -1])

    def sample(self, seed: tf.Tensor) -> tf.Tensor:
        return self._bernoulli().sample(seed=seed)

    def mode(self) -> tf.Tensor:
        return self._bernoulli().mode()

    def _bernoulli(self) -> tfd.Distribution:
        return BoundedBernoulli(logits=tf.clip_by_value(self.logits, -MAX_LOGIT, MAX_LOGIT), dtype=tf.float32)
