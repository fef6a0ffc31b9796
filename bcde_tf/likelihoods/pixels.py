"""Whole numbers from 0 to 255."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability import distributions as tfd

from bcde_tf.data.arrays.moments import moments
from bcde_tf.likelihoods.base import Component, Likelihood, Scaling, register


@register
@dataclasses.dataclass(frozen=True)
class DiscretizedLogistic(Likelihood):
    """Whole numbers from 0 to 255. The decoder gives a location and a scale for each value."""

    support = "byte"
    outputs = ("location", "log_scale")

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        # An output of 0 is a quarter of the data's spread. The clip only keeps float32 finite.
        log_scale = tf.clip_by_value(outputs[1] + tf.math.log(scale / 4), -7, 30)
        return PixelLogistic(shift + scale * outputs[0], tf.exp(log_scale))

    def as_mixture(self, distribution: tfd.Distribution) -> list[Component]:
        return [Component(distribution.loc, distribution.scale)]

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> Scaling:
        if not standardize:
            return 127.5, 127.5
        # One scale for all columns: scaled by itself, a pixel that is nearly always black would become huge.
        mean, deviation = moments(arrays)
        return mean, max(1.0, float(np.sqrt(np.mean(deviation**2))))

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        mean, deviation = moments(arrays)
        logistic_scale = np.maximum(deviation, 0.5) * math.sqrt(3) / math.pi
        return [(mean - shift) / scale, np.log(logistic_scale / (scale / 4))]


class PixelLogistic(tfd.Distribution):
    """A logistic rounded to the nearest of 0..255, with each tail's mass on the end value."""

    def __init__(self, loc: tf.Tensor, scale: tf.Tensor, name: str = "PixelLogistic") -> None:
        self.loc, self.scale = tf.convert_to_tensor(loc), tf.convert_to_tensor(scale)
        super().__init__(
            dtype=self.loc.dtype,
            reparameterization_type=tfd.NOT_REPARAMETERIZED,
            validate_args=False,
            allow_nan_stats=True,
            parameters={"loc": loc, "scale": scale, "name": name},
            name=name,
        )

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: int | None = None) -> dict[str, Any]:
        return {"loc": tfp.util.ParameterProperties(), "scale": tfp.util.ParameterProperties()}

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        width = 1 / self.scale
        edges = width * (value - self.loc - 0.5), width * (value - self.loc + 0.5)
        below_upper, inside, above_lower = logistic_cell(*edges, width)
        return tf.where(value <= 0, below_upper, tf.where(value >= 255, above_lower, inside))

    def _sample_n(self, n: int, seed: tf.Tensor | None = None) -> tf.Tensor:
        return _nearest_pixel(tfd.Logistic(self.loc, self.scale).sample(n, seed=seed))

    def _mode(self) -> tf.Tensor:
        """The peak of the logistic. A wide one piles more on 0 or 255, which would make a useless prediction."""
        return _nearest_pixel(self.loc + tf.zeros_like(self.scale))


def logistic_cell(a: tf.Tensor, b: tf.Tensor, width: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """ln of a standard logistic's mass below b, from a to b = a + width, and above a."""
    # sigmoid(b) - sigmoid(a) = sigmoid(b) sigmoid(-a) (1 - exp(a - b)), and no factor of that cancels.
    below, above = tf.math.log_sigmoid(b), tf.math.log_sigmoid(-a)
    return below, below + above + tf.math.log(-tf.math.expm1(-width)), above


def _nearest_pixel(value: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(straight_through(tf.round(value), value), 0, 255)


def straight_through(rounded: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """`rounded`, with the gradient of the value that it was rounded from."""
    return tf.stop_gradient(rounded) + tf.where(tf.math.is_finite(value), value - tf.stop_gradient(value), 0)
