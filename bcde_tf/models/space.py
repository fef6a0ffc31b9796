"""The boundary between a user's arrays and the flat, scaled float32 rows that networks work on."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike
from tf_keras.layers import Layer

from bcde_tf import checks
from bcde_tf.data.arrays.layout import Layout
from bcde_tf.data.arrays.moments import moments
from bcde_tf.data.grid import Grid
from bcde_tf.data.tables.schema import numbered
from bcde_tf.likelihoods import conformance
from bcde_tf.likelihoods.gaussian import Gaussian
from bcde_tf.likelihoods.groups import Group, Groups, Likelihoods
from bcde_tf.likelihoods.mixtures import MixtureLikelihood
from bcde_tf.likelihoods.rows import RowDistribution
from bcde_tf.models import regression, whitening

MAX_DEVIATIONS = 1e15
Given = dict[str, tf.Tensor]
"""What a likelihood may read beside the decoder's outputs: "x" and "linear", where there are any."""


class Observed(NamedTuple):
    """A batch of x or y.

    Attributes:
        input: As encoders read it.
        target: As the likelihood scores it.
        present: Where it is not blank, if it may be.
        rows: Flat, in the user's units.
        given: What its likelihood reads.
    """

    input: tf.Tensor
    target: tf.Tensor
    present: tf.Tensor | None
    rows: tf.Tensor
    given: Given


class Space(Layer):
    """The shape and units of x or of y, and its groups of columns, each with a likelihood.

    Args:
        likelihood: One for all columns, or one for each.
        whiten: How far the Gaussian columns are decorrelated after scaling, from 0 to 1.
        layout: What a table says of the columns.
        grid: Where the values lie.
        encoder: What encodes it. A user's gets whole rows: scaled if it is unbuilt, and else in the units that it
            knows.
    """

    def __init__(
        self,
        shape: checks.Shape,
        likelihood: Likelihoods,
        name: str,
        whiten: float,
        layout: Layout,
        grid: Grid,
        encoder: Literal["ours", "unbuilt", "built"],
    ) -> None:
        super().__init__(name=name)
        self.shape, self.size, self.whiten, self.layout = shape, math.prod(shape), whiten, layout
        self.groups = Groups(f"{name}_likelihood", likelihood, grid)
        forms = [conformance.form_of(group) for group in self.groups]
        self.raw_input = encoder == "built"
        # Our own encoders read only the values that z explains, and a likelihood's features in place of its values.
        self._with_features = [encoder == "ours" and form.features > 0 for form in forms]
        as_values = [group for group, replaced in zip(self.groups, self._with_features, strict=True) if not replaced]
        encoded = np.sort([column for group in as_values for column in group.columns[group.decoded]]).astype(int)
        self._encoded = encoded if encoder == "ours" and len(encoded) < self.size else None
        self.encoder_shape = shape
        if self._encoded is not None:
            self.encoder_shape = (len(encoded) + sum(form.features for form in forms),)
        if layout.marked:
            self.encoder_shape = (math.prod(self.encoder_shape) + len(layout.marked),)

        # float64, since a column's spread can be smaller than float32 resolves at its mean.
        self.shift = self.add_weight("shift", [self.size], tf.float64, "zeros", trainable=False)
        self.scale = self.add_weight("scale", [self.size], tf.float64, "ones", trainable=False)
        if whiten:
            whitening.check(name, self.gaussian)
            self.whitening = self.add_weight("whitening", [self.size] * 2, initializer="identity", trainable=False)
            self.log_jacobian = self.add_weight("log_jacobian", [], initializer="zeros", trainable=False)
        self._regresses = any(group.reads("linear") for group in self.groups)
        if self._regresses:
            self.mean = self._add_statistic("mean", [self.size])
        if self._regresses and (x_size := grid.x_size):
            self.x_mean = self._add_statistic("x_mean", [x_size])
            self.axes = self._add_statistic("axes", [x_size, regression.components(x_size)])
            self.slopes = self._add_statistic("slopes", [regression.FOLDS, regression.components(x_size), self.size])
            self.intercept = self._add_statistic("intercept", [self.size])
        self.adapt([], standardize=False)
        self.built = True

    def _add_statistic(self, name: str, shape: list[int]) -> tf.Variable:
        return self.add_weight(name, shape, initializer="zeros", trainable=False)

    @property
    def likelihood(self) -> Likelihoods:
        return self.groups.given

    @property
    def continuous(self) -> np.ndarray:
        """For each column, whether it has a density."""
        return self.groups.for_each_column(lambda group: group.likelihood.continuous)

    @property
    def names(self) -> tuple[str, ...]:
        """Of each column: a frame's, or y0, y1 and so on."""
        return self.layout.names or numbered(self.name, self.shape)

    @property
    def supports(self) -> tuple[str, ...]:
        return self.groups.supports

    @property
    def units(self) -> tuple[np.ndarray, np.ndarray]:
        """The shift and the scale that take the likelihoods' values to the user's, whitening aside."""
        return np.where(self.continuous, self.shift, 0), np.where(self.continuous, self.scale, 1)

    @property
    def links_its_values(self) -> bool:
        """Whether any of them depend on each other even given z."""
        return any(conformance.form_of(group).covers_row for group in self.groups)

    @property
    def gaussian(self) -> np.ndarray:
        """For each column, whether it has a Gaussian whose scale is learnt from the data."""
        return self.groups.for_each_column(lambda group: whitening.applies_to(group.likelihood))

    @property
    def screened(self) -> np.ndarray:
        """For each column, whether a wild value would ruin it: it has light tails, and a scale from the data."""
        return self.groups.for_each_column(
            lambda group: group.likelihood == Gaussian() or isinstance(group.likelihood, MixtureLikelihood)
        )

    @property
    def mixed(self) -> np.ndarray:
        """For each column, whether whitening mixes it with others. A blank there cannot be left out."""
        matrix = self.whitening.numpy() if self.whiten else np.eye(1)
        return np.zeros(self.size, bool) | (abs(matrix - np.eye(len(matrix))) > 1e-6).any(0)

    @property
    def outputs(self) -> dict[str, int]:
        """The name and size of each output that a decoder must give."""
        return {
            f"{name}_{i}" if i else name: len(group.decoded) * group.likelihood.output_width
            for i, group in enumerate(self.groups)
            for name in group.likelihood.outputs
        }

    @property
    def architecture(self) -> Hashable:
        return self.shape, bool(self.whiten), self.layout.marked, *(group.key for group in self.groups)

    def named_weights(self) -> dict[str, tf.Variable]:
        return {f"{self.name}/{short_name(weight)}": weight for weight in self.weights}

    def adapt(self, arrays: Sequence[np.ndarray], standardize: bool) -> None:
        """Take the units from training rows."""
        shift, scale = np.empty((2, self.size))
        for group in self.groups:
            shift[group.columns], scale[group.columns] = group.scaling(arrays, standardize)
        self.shift.assign(shift)
        self.scale.assign(scale)
        if self.whiten and arrays:
            columns = self.gaussian & (scale > 0)
            columns[list(self.layout.marked or ())] = False
            matrix, log_jacobian = whitening.fit(arrays, shift, scale, columns, self.whiten)
            self.whitening.assign(matrix)
            self.log_jacobian.assign(log_jacobian)
        if self._regresses and arrays:
            self.mean.assign(self._standardised(moments(arrays)[0][None])[0])

    def regress_on(self, x_space: "Space", x: np.ndarray, y: np.ndarray) -> None:
        """Fit the regression of y on x to the pairs, if a likelihood asks for one. Both spaces have been adapted."""
        if not self._regresses:
            return
        rows = regression.rows_to_use(len(x), max(self.size, x_space.size))
        x_scale = x_space.scale.numpy()
        x_factor = np.divide(1, x_scale, out=np.zeros(len(x_scale)), where=x_scale > 0).astype(np.float32)
        self.x_mean.assign(x_space.shift.numpy().astype(np.float32))
        centred = np.nan_to_num(x[rows].reshape(len(rows), -1).astype(np.float32) - self.x_mean.numpy())
        found = regression.fit(centred * x_factor, self._standardised(y[rows]))
        self.axes.assign(x_factor[:, None] * found.axes)
        self.slopes.assign(found.slopes)
        self.intercept.assign(found.intercept)

    def _standardised(self, rows: np.ndarray) -> np.ndarray:
        scale = np.where(self.scale.numpy() > 0, self.scale, np.inf)
        return np.nan_to_num((rows.reshape(len(rows), -1) - self.shift.numpy()) / scale).astype(np.float32)

    def starting_biases(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray | None]:
        """For each of `outputs`, the value that fits each column by itself, where its likelihood knows one."""
        biases: list[np.ndarray | None] = []
        for group in self.groups:
            shift, scale = (variable.numpy()[group.columns] for variable in (self.shift, self.scale))
            known = group.likelihood.starting_biases([group.take(array) for array in arrays], shift, scale)
            biases += [np.broadcast_to(bias, group.size)[group.decoded] for bias in known]
            biases += [None] * (len(group.likelihood.outputs) - len(known))
        return biases

    def check_support(self, name: str, values: ArrayLike, blanks: bool = False) -> np.ndarray:
        blanks = blanks or self.layout.marked is not None
        array = checks.as_rows(name, self.layout.arrange(name, values), self.shape, blanks)
        self.groups.check(name, array)
        if blanks and self.name == "y":
            conformance.check_blanks(name, array, self.groups)
        return array

    def check(self, name: str, values: ArrayLike, blanks: bool = False) -> np.ndarray:
        """Rows to compute with."""
        array = self.check_support(name, values, blanks)
        if array.dtype.kind == "f":
            shift, reach = self.shift.numpy(), MAX_DEVIATIONS * np.where(self.scale.numpy() > 0, self.scale, np.inf)
            rule = "that is too far from the training data to compute with: is it a fill value?"
            checks.require(name, array, lambda values: abs(values - shift) <= reach, rule)
        return array

    def observe(
        self, values: tf.Tensor, x: Observed | None = None, blanks: bool = False, left_out: bool = False
    ) -> Observed:
        """`x` is the partner of a y that has one. With `blanks`, any value may be NaN, whatever the layout says."""
        continuous = self.continuous
        values = tf.cast(tf.reshape(values, [-1, self.size]), tf.float64 if continuous.any() else tf.float32)
        shift, factor = (tf.cast(v, values.dtype) for v in (self.shift, tf.math.reciprocal_no_nan(self.scale)))
        present = ~tf.math.is_nan(values) if blanks or self.layout.marked is not None else None
        if present is not None:
            values = tf.where(present, values, shift)
        rows = tf.cast(values, tf.float32)
        scaled = tf.cast((values - shift) * factor, tf.float32)
        if self.whiten:
            scaled = scaled @ self.whitening
        target = scaled if continuous.all() else tf.where(continuous, scaled, rows) if continuous.any() else rows

        given = self._given_no_x(rows.shape[0]) if x is None else self.given(x, left_out)
        encoded = scaled - given["linear"] if self._regresses else scaled
        if self.raw_input:
            encoded = rows
        elif self._encoded is not None:
            replaced = itertools.compress(self.groups, self._with_features)
            features = [group.likelihood.for_encoders(self._of_group(rows, group)) for group in replaced]
            encoded = tf.concat([tf.gather(encoded, self._encoded, axis=1), *features], 1)
        if self.layout.marked:
            encoded = tf.concat([encoded, tf.cast(~tf.gather(present, self.layout.marked, axis=1), tf.float32)], 1)
        return Observed(encoded, target, present, rows, given)

    def given(self, x: Observed, left_out: bool = False) -> Given:
        """What the likelihoods read of a y's partner. Training asks for the regression that has `left_out` the row."""
        given = {}
        if any(group.reads("x") for group in self.groups):
            given["x"] = x.rows
        if self._regresses:
            scores = (x.rows - self.x_mean) @ self.axes
            given["linear"] = regression.predict(scores, self.slopes, left_out) + self.intercept
        return given

    def _given_no_x(self, rows: int) -> Given:
        return {"linear": tf.broadcast_to(self.mean, [rows, self.size])} if self._regresses else {}

    def make_layers(self) -> dict[int, Layer]:
        """New weights for a decoder, by the number of each group whose likelihood has any."""
        made = {number: group.likelihood.make_layer(group.grid) for number, group in enumerate(self.groups)}
        return {number: layer for number, layer in made.items() if layer is not None}

    def distribution(
        self, outputs: Sequence[tf.Tensor], layers: dict[int, Layer] | None = None, given: Given | None = None
    ) -> RowDistribution:
        """p(row | z), over what `observe` gives as the target."""
        given = given or self._given_no_x(outputs[0].shape[-2])
        remaining, parts = iter(outputs), []
        for number, group in enumerate(self.groups):
            own = [next(remaining) for _ in group.likelihood.outputs]
            shift, scale = (self._of_group(tf.cast(v, tf.float32), group) for v in (self.shift, self.scale))
            linear = self._of_group(given["linear"], group) if group.reads("linear") else None
            layer = (layers or {}).get(number)
            parts.append(group.distribution(own, shift, scale, layer=layer, x=given.get("x"), linear=linear))
        return RowDistribution(parts, [group.columns for group in self.groups])

    def _of_group(self, values: tf.Tensor, group: Group) -> tf.Tensor:
        return values if group.size == self.size else tf.gather(values, group.columns, axis=-1)

    def log_prob(self, distribution: RowDistribution, observed: Observed) -> tf.Tensor:
        """The log-likelihood of each row in the user's units, so with the Jacobian of the scaling."""
        if observed.present is None and not self.continuous.any():
            return distribution.log_prob(observed.target)
        log_scale = tf.math.xlogy(tf.sign(self.scale) * self.continuous, self.scale)
        if observed.present is None:
            log_prob = distribution.log_prob(observed.target) - tf.cast(tf.reduce_sum(log_scale), tf.float32)
        else:
            log_prob = distribution.log_prob_of_present(observed.target, observed.present)
            log_prob -= tf.reduce_sum(tf.where(observed.present, tf.cast(log_scale, tf.float32), 0), -1)
        return log_prob + self.log_jacobian if self.whiten else log_prob

    def in_users_units(self, targets: tf.Tensor) -> tf.Tensor:
        """Values of the likelihood, (n, size), in the user's units and shape."""
        values = tf.convert_to_tensor(targets)
        if self.continuous.any():
            values = tf.cast(values, tf.float64)
            if self.whiten:
                values = values @ tf.linalg.inv(tf.cast(self.whitening, tf.float64))
            values = tf.where(self.continuous, self.shift + self.scale * values, values)
        return tf.reshape(values, [-1, *self.shape])

    def restore(self, targets: tf.Tensor) -> np.ndarray:
        return self.in_users_units(targets).numpy()

    def empty(self, *leading: int) -> np.ndarray:
        """Room for what `restore` returns."""
        return np.empty((*leading, *self.shape), np.float64 if self.continuous.any() else np.float32)


def short_name(weight: tf.Variable) -> str:
    """Such as "kernel", without the scopes that Keras puts before it."""
    return weight.name.split("/")[-1].split(":")[0]


def as_tensor_type(array: np.ndarray) -> np.ndarray:
    """The same values in a type that every device takes: bytes stay bytes."""
    if array.dtype in (np.uint8, np.bool_):
        return array.astype(np.uint8, copy=False)
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64, copy=False)
