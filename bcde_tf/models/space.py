"""The boundary between a user's arrays and the flat, scaled float32 rows that networks work on."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras
from numpy.typing import ArrayLike

from bcde_tf import checks
from bcde_tf.data.arrays.layout import ARRAY, Layout
from bcde_tf.models import whitening
from bcde_tf.models.distributions import SideBySide, tfd
from bcde_tf.models.groups import Groups, Likelihoods
from bcde_tf.models.likelihoods import Likelihood
from bcde_tf.models.mixtures import is_screened

MAX_DEVIATIONS = 1e15


class Observed(NamedTuple):
    """A batch of x or y, as encoders read it and as the likelihood scores it, and where it is not blank."""

    input: tf.Tensor
    target: tf.Tensor
    present: tf.Tensor | None = None


class Space(tf_keras.layers.Layer):
    """The shape and units of x or of y, and its groups of columns, each with a likelihood.

    Args:
        likelihood: One for all columns, or one for each.
        whiten: How far the Gaussian columns are decorrelated after scaling, from 0 to 1.
        layout: What a table says of the columns.
    """

    def __init__(
        self, shape: checks.Shape, likelihood: Likelihoods, name: str, whiten: float = 0.0, layout: Layout = ARRAY
    ) -> None:
        super().__init__(name=name)
        self.shape, self.size, self.whiten, self.layout = shape, math.prod(shape), whiten, layout
        self.encoder_shape = (self.size + len(layout.marked),) if layout.marked else shape
        self._groups = Groups(f"{name}_likelihood", likelihood, self.size)
        # float64, since a column's spread can be smaller than float32 resolves at its mean.
        self.shift = self.add_weight("shift", [self.size], tf.float64, "zeros", trainable=False)
        self.scale = self.add_weight("scale", [self.size], tf.float64, "ones", trainable=False)
        if whiten:
            whitening.check(name, self.gaussian)
            self.whitening = self.add_weight("whitening", [self.size] * 2, initializer="identity", trainable=False)
            self.log_jacobian = self.add_weight("log_jacobian", [], initializer="zeros", trainable=False)
        self.adapt([], standardize=False)

    @property
    def likelihood(self) -> Likelihoods:
        return self._groups.given

    @property
    def continuous(self) -> np.ndarray:
        """For each column, whether it has a density."""
        return self._groups.mask(lambda likelihood: likelihood.continuous)

    @property
    def gaussian(self) -> np.ndarray:
        """For each column, whether it has a Gaussian whose scale is learnt from the data."""
        return self._groups.mask(whitening.applies_to)

    @property
    def screened(self) -> np.ndarray:
        return self._groups.mask(is_screened)

    @property
    def foreign(self) -> np.ndarray:
        """For each column, whether its likelihood is of a user's own class."""
        return self._groups.mask(lambda likelihood: not type(likelihood).__module__.startswith("bcde_tf."))

    @property
    def mixed(self) -> np.ndarray:
        """For each column, whether whitening mixes it with others. A blank there cannot be left out."""
        matrix = self.whitening.numpy() if self.whiten else np.eye(1)
        return np.zeros(self.size, bool) | (abs(matrix - np.eye(len(matrix))) > 1e-6).any(0)

    @property
    def outputs(self) -> dict[str, int]:
        """The name and size of each output that a decoder must give."""
        return {
            f"{name}_{i}" if i else name: group.size
            for i, group in enumerate(self._groups)
            for name in group.likelihood.outputs
        }

    @property
    def architecture(self) -> Hashable:
        groups = [(type(group.likelihood), repr(group.likelihood), group.columns.tobytes()) for group in self._groups]
        return self.shape, bool(self.whiten), self.layout.marked, *groups

    def named_weights(self) -> dict[str, tf.Variable]:
        names = ["shift", "scale", *(["whitening", "log_jacobian"] if self.whiten else [])]
        return {f"{self.name}/{name}": getattr(self, name) for name in names}

    def adapt(self, arrays: Sequence[np.ndarray], standardize: bool) -> None:
        shift, scale = np.empty((2, self.size))
        for group in self._groups:
            own = [group.take(array) for array in arrays]
            shift[group.columns], scale[group.columns] = group.likelihood.scaling(own, standardize)
        self.shift.assign(shift)
        self.scale.assign(scale)
        if self.whiten and arrays:
            columns = self.gaussian & (scale > 0)
            columns[list(self.layout.marked or ())] = False
            matrix, log_jacobian = whitening.fit(arrays, shift, scale, columns, self.whiten)
            self.whitening.assign(matrix)
            self.log_jacobian.assign(log_jacobian)

    def starting_biases(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray | None]:
        """For each of `outputs`, the value that fits each column by itself, where its likelihood knows one."""
        biases: list[np.ndarray | None] = []
        for group in self._groups:
            shift, scale = (variable.numpy()[group.columns] for variable in (self.shift, self.scale))
            known = group.likelihood.starting_biases([group.take(array) for array in arrays], shift, scale)
            biases += [*known, *[None] * (len(group.likelihood.outputs) - len(known))]
        return biases

    def check_support(self, name: str, values: ArrayLike) -> np.ndarray:
        array = checks.as_rows(name, self.layout.arrange(name, values), self.shape, self.layout.marked is not None)
        self._groups.check(name, array)
        return array

    def check(self, name: str, values: ArrayLike) -> np.ndarray:
        """Rows to compute with."""
        array = self.check_support(name, values)
        if array.dtype.kind == "f":
            shift, reach = self.shift.numpy(), MAX_DEVIATIONS * np.where(self.scale.numpy() > 0, self.scale, np.inf)
            rule = "that is too far from the training data to compute with: is it a fill value?"
            checks.require(name, array, lambda values: abs(values - shift) <= reach, rule)
        return array

    def observe(self, values: tf.Tensor) -> Observed:
        continuous = self.continuous
        values = tf.cast(tf.reshape(values, [-1, self.size]), tf.float64 if continuous.any() else tf.float32)
        shift, factor = (tf.cast(v, values.dtype) for v in (self.shift, tf.math.reciprocal_no_nan(self.scale)))
        present = None if self.layout.marked is None else ~tf.math.is_nan(values)
        if present is not None:
            values = tf.where(present, values, shift)
        scaled = target = tf.cast((values - shift) * factor, tf.float32)
        if self.whiten:
            scaled = target = scaled @ self.whitening
        if not continuous.all():
            target = tf.where(continuous, scaled, tf.cast(values, tf.float32)) if continuous.any() else values
        if self.layout.marked:
            scaled = tf.concat([scaled, tf.cast(~tf.gather(present, self.layout.marked, axis=1), tf.float32)], 1)
        return Observed(scaled, target, present)

    def distribution(self, outputs: Sequence[tf.Tensor]) -> tfd.Distribution:
        shift, scale = tf.cast(self.shift, tf.float32), tf.cast(self.scale, tf.float32)
        if isinstance(self.likelihood, Likelihood):
            return tfd.Independent(self.likelihood.distribution(outputs, shift, scale), 1)
        remaining, parts = iter(outputs), []
        for group in self._groups:
            own = [next(remaining) for _ in group.likelihood.outputs]
            parts.append(group.likelihood.distribution(own, *(tf.gather(v, group.columns) for v in (shift, scale))))
        return tfd.Independent(SideBySide(parts, [group.columns for group in self._groups]), 1)

    def log_prob(self, distribution: tfd.Distribution, observed: Observed) -> tf.Tensor:
        """The log-likelihood of each row in the user's units, so with the Jacobian of the scaling."""
        if observed.present is None and not self.continuous.any():
            return distribution.log_prob(observed.target)
        log_scale = tf.math.xlogy(tf.sign(self.scale) * self.continuous, self.scale)
        if observed.present is None:
            log_prob = distribution.log_prob(observed.target) - tf.cast(tf.reduce_sum(log_scale), tf.float32)
        else:
            each = distribution.distribution.log_prob(observed.target) - tf.cast(log_scale, tf.float32)
            log_prob = tf.reduce_sum(tf.where(observed.present, each, 0), -1)
        return log_prob + self.log_jacobian if self.whiten else log_prob

    def restore(self, targets: tf.Tensor) -> np.ndarray:
        """Values of the likelihood, (n, size), in the user's units and shape."""
        values = np.asarray(targets)
        if self.whiten:
            values = values @ np.linalg.inv(self.whitening.numpy().astype(np.float64))
        if self.continuous.any():
            values = np.where(self.continuous, self.shift.numpy() + self.scale.numpy() * values, values)
        return np.reshape(values, (len(values), *self.shape))

    def empty(self, *leading: int) -> np.ndarray:
        """Room for what `restore` returns."""
        return np.empty((*leading, *self.shape), np.float64 if self.continuous.any() else np.float32)


def as_tensor_type(array: np.ndarray) -> np.ndarray:
    """The same values in a type that every device takes: bytes stay bytes."""
    if array.dtype in (np.uint8, np.bool_):
        return array.astype(np.uint8, copy=False)
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, copy=False)
