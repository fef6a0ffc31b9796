"""The distribution of a row whose columns are in groups, each with a likelihood of its own."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd


class RowDistribution(tfd.Distribution):
    """Independent groups of columns, with the batch shape (..., n) and the event shape (size,).

    Args:
        parts: The distribution of each group: of each of its values, or of all of them together.
        columns: Where each group stands in the row.
    """

    def __init__(self, parts: Sequence[tfd.Distribution], columns: Sequence[np.ndarray]) -> None:
        # In a closure, or a distribution layer would take the weights that its last distribution read for its own.
        self._parts = lambda: tuple(parts)
        self.columns = tuple(columns)
        super().__init__(tf.float32, tfd.NOT_REPARAMETERIZED, False, True, parameters={}, name="RowDistribution")

    @property
    def parts(self) -> tuple[tfd.Distribution, ...]:
        return self._parts()

    def log_prob_of_present(self, value: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        """That of the values where `present` is true. A group that is scored together must be there whole, or not."""
        terms = []
        for part, values, own in zip(self.parts, self.split(value), self.split(present), strict=True):
            if covers_row(part):
                terms.append(tf.where(tf.reduce_any(own, -1), part.log_prob(values), 0))
            else:
                terms.append(tf.reduce_sum(tf.where(own, part.log_prob(values), 0), -1))
        return sum(terms[1:], terms[0])

    def split(self, rows: tf.Tensor) -> list[tf.Tensor]:
        """Each group's columns."""
        if len(self.parts) == 1:
            return [rows]
        return [tf.gather(rows, columns, axis=-1) for columns in self.columns]

    def join(self, groups: Sequence[tf.Tensor]) -> tf.Tensor:
        """The inverse of `split`."""
        groups = [tf.cast(values, tf.float32) for values in groups]
        if len(groups) == 1:
            return groups[0]
        return tf.gather(tf.concat(groups, -1), np.argsort(np.concatenate(self.columns)), axis=-1)

    def _batch_shape(self) -> tf.TensorShape:
        first = self.parts[0]
        return first.batch_shape if covers_row(first) else first.batch_shape[:-1]

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([sum(map(len, self.columns))])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        terms = []
        for part, values in zip(self.parts, self.split(value), strict=True):
            terms.append(part.log_prob(values) if covers_row(part) else tf.reduce_sum(part.log_prob(values), -1))
        return sum(terms[1:], terms[0])

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        seeds = tfp.random.split_seed(seed, len(self.parts)) if len(self.parts) > 1 else [seed]
        return self.join([part.sample(n, seed=own) for part, own in zip(self.parts, seeds, strict=True)])

    def _mean(self) -> tf.Tensor:
        return self.join([part.mean() for part in self.parts])

    def _mode(self) -> tf.Tensor:
        return self.join([part.mode() for part in self.parts])


def covers_row(distribution: tfd.Distribution) -> bool:
    """Whether a likelihood's distribution is of all its values together."""
    return distribution.event_shape.rank == 1
