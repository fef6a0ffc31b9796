"""A model's p(y | z) as plain arrays, at draws of z whose noise the caller gives."""

import functools
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from bcde_tf.likelihoods.base import Component
from bcde_tf.likelihoods.conformance import form_of
from bcde_tf.likelihoods.groups import Group
from bcde_tf.likelihoods.rows import RowDistribution
from bcde_tf.models.compiled import Compiled
from bcde_tf.models.contract import Parts
from bcde_tf.models.distributions import Noise, tfd
from bcde_tf.models.space import Observed
from bcde_tf.predictive.emission import NEVER, Mixtures
from bcde_tf.predictive.members import DRAWS_A_CALL

FEW_ROWS, SOME_ROWS, MANY_ROWS = 8, 64, 256
"""The rows of a call with `DRAWS_A_CALL` draws."""
MAX_DRAWS_A_CALL = 256
POINTS_A_DRAW = 8
"""Samples of y at each draw of z, for a likelihood of each value that has no closed form.

One of a whole row gets one.
"""
MAX_VALUES_A_CALL = 2**21


class Decodable(Protocol):
    """A model of p(y | x), as a decoder sees it."""

    @property
    def parts(self) -> Parts: ...

    @property
    def latent_layers(self) -> int: ...

    def decode(self, x: Observed, y: Observed | None, noise: Noise) -> tuple[RowDistribution, tf.Tensor | float]:
        """p(y | z) and ln p(z | x) - ln q(z | x, y) at z from q or, with no y, from p."""


class Decoded(NamedTuple):
    """p(y | z) of each column, and the log-weight that makes each draw stand for one from p(z | x), (rows, draws).

    Attributes:
        points: For each column, whether its components are samples.
    """

    mixtures: Mixtures
    log_weight: np.ndarray
    points: np.ndarray


class Task(NamedTuple):
    """What a compiled program does.

    Attributes:
        scores: It gets y, and weights each draw by the likelihood of the values that have no closed form.
        infers: It also draws z from q(z | x, y).
        shared_points: It gives each row the same noise for its samples of y.
    """

    scores: bool
    infers: bool
    shared_points: bool
    xla: bool

    def needs_points(self, group: Group) -> bool:
        """The components of a whole row are only its marginals, which can neither score nor sample it."""
        form = form_of(group)
        return not form.closed or (form.covers_row and (self.scores or not self.shared_points))


class Decoder:
    """Each likelihood gives its components or, if it has none, samples as points.

    Attributes:
        noise_size: The length of a draw's noise: that of the top layer, and then that of any other.
        from_draws: For each column, whether its likelihood must score and sample it by itself.
    """

    def __init__(self, model: Decodable) -> None:
        self.model, self.parts = model, model.parts
        y = self.parts.y
        self.noise_size = model.latent_layers * self.parts.latent_size
        self.from_draws = y.groups.for_each_column(Task(True, False, False, False).needs_points)
        self._programs: dict[Task, Compiled] = {}
        self._weights = self.parts.weights()
        self._suits_xla = self.parts.suits_xla

    def __call__(
        self,
        x: np.ndarray,
        noise: np.ndarray,
        y: np.ndarray | None = None,
        *,
        infer: bool = False,
        batch_size: int = 0,
        seed: int = 0,
        shared_points: bool = True,
    ) -> Decoded:
        """Draw z from p(z | x) or, with `infer`, from q(z | x, y).

        Args:
            noise: Standard normals, (draws, rows or 1, noise_size).
            y: With NaN for the values that are not known.
            batch_size: As for a `Context`.
            seed: Decides the points.
        """
        given = {"x": x} if y is None else {"x": x, "y": y}
        task = Task(y is not None, infer, shared_points, xla=False)
        points = self.parts.y.groups.for_each_column(task.needs_points)
        program = self._program(task._replace(xla=bool(batch_size) and self._suits_xla and not points.any()))
        draws, rows = self._shape_of_a_call(len(noise), len(x), batch_size, bool(points.any()))
        noise = noise.astype(np.float32)
        by_rows = []
        for start in range(0, len(x), rows):
            # Calls have one shape, the last being padded, so one program serves any number of rows and draws.
            index = np.minimum(np.arange(start, start + rows), len(x) - 1)
            batch = {side: tf.constant(values[index], tf.float64) for side, values in given.items()}
            own_noise = noise[:, index] if noise.shape[1] > 1 else noise
            by_draws = []
            for number, part in enumerate(np.split(own_noise, len(noise) // draws)):
                key = np.array([seed % 2**31, number if shared_points else start + number], np.int32)
                by_draws.append([np.asarray(result) for result in program(batch, part, key)])
            by_rows.append([_joined(results, -1)[: len(x) - start] for results in zip(*by_draws, strict=True)])
        loc, scale, log_weight, of_draws = (_joined(results, 0) for results in zip(*by_rows, strict=True))
        return Decoded(Mixtures(loc, scale, log_weight), of_draws, points)

    def _shape_of_a_call(self, draws: int, rows: int, batch_size: int, has_points: bool) -> tuple[int, int]:
        """Its draws and its rows. Few shapes need few programs, and large calls make efficient products."""
        own_draws = 1 if draws % DRAWS_A_CALL else DRAWS_A_CALL
        usual = FEW_ROWS if rows * own_draws <= FEW_ROWS * DRAWS_A_CALL else SOME_ROWS
        affordable = max(1, MAX_VALUES_A_CALL // (DRAWS_A_CALL * self.parts.y.size))
        own_rows = min(batch_size or usual, MANY_ROWS, affordable) * DRAWS_A_CALL // own_draws
        # Points are sampled row by row, so there the draws make the size of a product.
        if has_points and own_draws > 1:
            own_draws = int(np.gcd(draws, MAX_DRAWS_A_CALL))
            return own_draws, max(1, min(own_rows * DRAWS_A_CALL // own_draws, rows if rows < FEW_ROWS else own_rows))
        if batch_size and own_draws > 1:
            own_draws = int(np.gcd(draws, DRAWS_A_CALL * 2 ** int(np.log2(min(MANY_ROWS, affordable) // own_rows))))
        return own_draws, own_rows

    def _program(self, task: Task) -> Compiled:
        if task not in self._programs:
            shared = self.parts.architecture and ("decode", self.parts.architecture, task)
            self._programs[task] = Compiled(functools.partial(self._decode, task), self._weights, shared, task.xla)
        return self._programs[task]

    def _decode(self, task: Task, batch: Mapping[str, tf.Tensor], noise: tf.Tensor, key: tf.Tensor) -> list[tf.Tensor]:
        if not (task.shared_points and any(map(task.needs_points, self.parts.y.groups))):
            return self._decode_together(task, batch, noise, key)

        # Random numbers go by their place in a tensor. So rows get the same ones only if each is sampled by itself.
        def decode_one(row: tf.Tensor) -> list[tf.Tensor]:
            alone = {side: tf.gather(values, [row]) for side, values in batch.items()}
            own_noise = tf.gather(noise, [row], axis=1) if noise.shape[1] > 1 else noise
            return [result[0] for result in self._decode_together(task, alone, own_noise, key)]

        return tf.map_fn(decode_one, tf.range(batch["x"].shape[0]), fn_output_signature=[tf.float32] * 4)

    def _decode_together(
        self, task: Task, batch: Mapping[str, tf.Tensor], noise: tf.Tensor, key: tf.Tensor
    ) -> list[tf.Tensor]:
        """The fields of `Mixtures`, and the draws' log-weights."""
        x = self.parts.x.observe(batch["x"])
        y = self.parts.y.observe(batch["y"], x, blanks=True) if task.scores else None
        by_layer = iter(tf.split(noise, self.model.latent_layers, -1))
        p_y, log_ratio = self.model.decode(x, y if task.infers else None, lambda *_: next(by_layer))
        log_weight = tf.broadcast_to(log_ratio, p_y.batch_shape)
        if y is not None and self.from_draws.any():
            log_weight += p_y.log_prob_of_present(y.target, y.present & self.from_draws)

        groups = zip(self.parts.y.groups, p_y.parts, strict=True)
        by_group = [
            self._mixture(task, group, part, key + tf.constant([0, 2**20 * number]))
            for number, (group, part) in enumerate(groups)
        ]
        most = max(loc.shape[0] for loc, _, _ in by_group)
        fields = []
        for same, filler in zip(zip(*by_group, strict=True), (0, 1, NEVER), strict=True):
            padded = [tf.pad(t, [[0, most - t.shape[0]], [0, 0], [0, 0], [0, 0]], constant_values=filler) for t in same]
            fields.append(tf.transpose(p_y.join(padded), [2, 3, 0, 1]))
        return [*fields, tf.transpose(log_weight)]

    def _mixture(self, task: Task, group: Group, distribution: tfd.Distribution, key: tf.Tensor) -> list[tf.Tensor]:
        """Locations, scales and log-weights, each (components, draws, rows, columns)."""
        components = None if task.needs_points(group) else group.likelihood.as_mixture(distribution)
        if components is None:
            count = 1 if form_of(group).covers_row else POINTS_A_DRAW
            points = tf.cast(distribution.sample(count, seed=key), tf.float32)
            if group.likelihood.support == "count":
                points = tf.sqrt(points + 0.5)
            components = [Component(point, 1.0, -np.log(count)) for point in tf.unstack(points)]
        shape = distribution.batch_shape + distribution.event_shape
        fields = zip(*(Component(*each) for each in components), strict=True)
        return [tf.stack([tf.broadcast_to(tf.cast(each, tf.float32), shape) for each in field]) for field in fields]


def _joined(arrays: tuple[np.ndarray, ...], axis: int) -> np.ndarray:
    return np.concatenate(arrays, axis) if len(arrays) > 1 else arrays[0]
