"""A BCDE's p(y | z) as plain arrays, at draws of z whose noise the caller gives."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from bcde_tf.models.bcde import BCDE
from bcde_tf.models.compiled import Compiled
from bcde_tf.models.distributions import BoundedBernoulli, SideBySide, log_ratio, merge, tfd
from bcde_tf.models.ladder import Ladder
from bcde_tf.models.mixtures import ScalarMixture

DRAWS_A_CALL = 16
FEW_ROWS, SOME_ROWS, MANY_ROWS = 8, 64, 256
NEVER = -1e30
"""The log-weight of a component that a column does not have."""
POINT = 1e-3
"""The spread of a component that stands for one draw."""


class Decoded(NamedTuple):
    """Each column's mixture, (rows, columns, components, draws): Gaussians, or logistics that are then rounded.

    Attributes:
        log_ratio: ln p(z | x) - ln q(z | x, y) of each draw, (rows, draws), or 0 for a draw from the prior.
    """

    loc: np.ndarray
    scale: np.ndarray
    log_weight: np.ndarray
    log_ratio: np.ndarray


class Decoder:
    """A user's own likelihood has no known form. Each of its draws is a component, and it scores y by itself.

    Attributes:
        inputs, size: The lengths of a row of x, and of a draw's noise.
        opaque: For each column, whether it has such a likelihood.
    """

    def __init__(self, model: BCDE) -> None:
        self._parts = parts = model.parts
        self.inputs, self.size = parts.x.size, 2 * parts.networks["x_to_z2"].head.outputs[0].units
        self.opaque = parts.y.foreign
        self._programs: dict[bool, Compiled] = {}
        self._weights, self._suits_xla = parts.weights(), parts.suits_xla

    def __call__(
        self,
        x: np.ndarray,
        noise: np.ndarray,
        y: np.ndarray | None = None,
        *,
        block: int = 0,
        seed: int | None = None,
    ) -> Decoded:
        """Draw z from p(z | x) or, given y, from q(z | x, y).

        Args:
            noise: Standard normals for z2 and then z1, (draws, rows or 1, size).
            block: Unless it is 0, so many calls of this many rows will come that XLA pays. It compiles for a second.
            seed: For opaque columns. Without one, all rows get the same draws.
        """
        given = {"x": x} if y is None else {"x": x, "y": y}
        given = {side: rows.astype(np.float64) for side, rows in given.items()}
        noise, key = noise.astype(np.float32), np.array([(seed or 0) % 2**31, 0], np.int32)
        if self.opaque.any() and seed is None and len(x) > 1:
            each = np.broadcast_to(noise, (len(noise), len(x), self.size))
            alone = [self(x[[i]], each[:, [i]], None if y is None else y[[i]]) for i in range(len(x))]
            return Decoded(*map(np.concatenate, zip(*alone, strict=True)))
        xla = bool(block) and self._suits_xla
        if xla not in self._programs:
            shared = self._parts.architecture and ("decode", self._parts.architecture)
            self._programs[xla] = Compiled(self._decode, self._weights, shared, xla)
        # Calls have one shape, the last being padded, so one program serves any number of rows and draws.
        draws = 1 if len(noise) % DRAWS_A_CALL else DRAWS_A_CALL
        usual = FEW_ROWS if len(x) * draws <= FEW_ROWS * DRAWS_A_CALL else SOME_ROWS
        size = min(block or usual, MANY_ROWS) * DRAWS_A_CALL // draws
        blocks = []
        for start in range(0, len(x), size):
            rows = np.minimum(np.arange(start, start + size), len(x) - 1)
            here = {side: tf.constant(values[rows]) for side, values in given.items()}
            parts = np.split(noise[:, rows] if noise.shape[1] > 1 else noise, len(noise) // draws)
            chunks = [
                self._programs[xla](here, part, key + np.array([0, start + i], np.int32))
                for i, part in enumerate(parts)
            ]
            blocks.append([np.concatenate(same, -1)[: len(x) - start] for same in zip(*chunks, strict=True)])
        return Decoded(*(np.concatenate(same) if len(same) > 1 else same[0] for same in zip(*blocks, strict=True)))

    def _decode(self, given: dict[str, Any], noise: tf.Tensor, key: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts, (top, bottom) = self._parts, tf.split(noise, 2, -1)
        networks, observed = parts.networks, parts.observe(given)
        ladder = Ladder(networks, parts.x, parts.y, training=False)
        from_x = ladder.encode_x({"x": observed["x"]})["x"]
        from_y = ladder.encode_y({"y": observed["y"]}, up_to_z2={"y"})["y"] if "y" in given else None
        q_z2: tfd.Normal = ladder.posterior(from_x, from_y, factored=True) if from_y else from_x.z2
        z2 = q_z2.loc + q_z2.scale * top
        p_z1 = networks["z2_to_z1"](z2)
        q_z1 = merge(from_y.z1, p_z1) if from_y else p_z1
        z1 = q_z1.loc + q_z1.scale * bottom
        p_y, ratio = networks["z1_to_y"](z1).distribution, tf.zeros(z1.shape[:2])
        if from_y:
            ratio = log_ratio(from_x.z2, q_z2, z2) + log_ratio(p_z1, q_z1, z1)
        if from_y and self.opaque.any():
            scored = self.opaque & ~tf.math.is_nan(given["y"])
            ratio += tf.reduce_sum(tf.where(scored, p_y.log_prob(from_y.observed.target), 0), -1)
        return *(tf.transpose(part, [2, 3, 0, 1]) for part in _components(p_y, key, self.opaque)), tf.transpose(ratio)


def _components(distribution: tfd.Distribution, key: tf.Tensor, opaque: np.ndarray) -> list[tf.Tensor]:
    """Locations, scales and log-weights, each (components, draws, rows, columns)."""
    if isinstance(distribution, SideBySide):
        groups = [
            _components(p, key, opaque[own]) for p, own in zip(distribution.parts, distribution.columns, strict=True)
        ]
        most = max(group[0].shape[0] for group in groups)
        padded = [[_padded(t, most, fill) for t, fill in zip(group, (0, 1, NEVER), strict=True)] for group in groups]
        return [distribution.join(each) for each in zip(*padded, strict=True)]
    if isinstance(distribution, ScalarMixture):
        locs, scales, _ = zip(*(_components(part, key, opaque) for part in distribution.parts), strict=True)
        return [tf.concat(locs, 0), tf.concat(scales, 0), tf.stack(distribution.log_weights)]
    if opaque.any():
        loc, scale = tf.cast(distribution.sample(seed=key), tf.float32), POINT
    elif isinstance(distribution, BoundedBernoulli):
        # A bit is 1 if a standard logistic around its logit is positive.
        loc, scale = distribution.logits + 0.5, 1.0
    else:
        loc, scale = distribution.loc, distribution.scale
    zeros = tf.zeros_like(loc)[None]
    return [loc + zeros, scale + zeros, zeros]


def _padded(tensor: tf.Tensor, size: int, fill: float) -> tf.Tensor:
    return tf.pad(tensor, [[0, size - tensor.shape[0]], *[[0, 0]] * 3], constant_values=fill)
