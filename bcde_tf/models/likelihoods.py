"""Observation models: how a network's outputs become a distribution over x or y."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf
import tf_keras

from bcde_tf import checks
from bcde_tf.data.arrays.moments import moments
from bcde_tf.models.distributions import BoundedBernoulli, PixelLogistic, tfd

MIN_VARIANCE = 1e-5
MAX_LOGIT = math.log((1 - 1e-5) / 1e-5)
register = tf_keras.saving.register_keras_serializable("bcde_tf")


@dataclasses.dataclass(frozen=True)
class Likelihood(abc.ABC):
    """An observation model. A subclass is a frozen dataclass that is registered as Keras-serialisable."""

    continuous: ClassVar[bool] = False
    """Whether `distribution` is a density over (value - shift) / scale, and not a mass over the values themselves."""

    @property
    @abc.abstractmethod
    def outputs(self) -> tuple[str, ...]:
        """Names of the numbers that a decoder gives for each value."""

    @abc.abstractmethod
    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        """The distribution of each value, with batch shape (..., size) like each of `outputs`."""

    def check(self, name: str, array: np.ndarray) -> None:  # noqa: B027 (by default every real value is possible)
        """Raise `ValueError` at the first value outside the support."""

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The shift and scale of each column: networks see (value - shift) / scale."""
        return 0.0, 1.0

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        """Values of the first `outputs` that fit each column of the data by itself."""
        return []

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


@register
@dataclasses.dataclass(frozen=True)
class Bernoulli(Likelihood):
    """Values that are 0 or 1 (Eq. 5). No probability comes closer than 1e-5 to either."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("logits",)

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        return BoundedBernoulli(logits=tf.clip_by_value(outputs[0], -MAX_LOGIT, MAX_LOGIT), dtype=tf.float32)

    def check(self, name: str, array: np.ndarray) -> None:
        rule = "the Bernoulli likelihood takes only 0 and 1; binarize the values or choose another likelihood"
        checks.require(name, array, lambda values: (values == 0) | (values == 1), rule)

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        mean = np.clip(moments(arrays)[0], 1e-3, 1 - 1e-3)
        return [np.log(mean / (1 - mean))]


@register
@dataclasses.dataclass(frozen=True)
class Gaussian(Likelihood):
    """Real values (Eq. 4).

    Attributes:
        variance: A fixed variance, in the data's units. Left out, the decoder gives one for each value.
        value_range: (low, high), which the networks see as -1 and 1. It takes the place of standardising.
    """

    variance: float | None = None
    value_range: tuple[float, float] | None = None
    continuous: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.variance is not None:
            object.__setattr__(self, "variance", checks.real("variance", self.variance, positive=True))
        if self.value_range is not None:
            low, high = map(float, self.value_range)
            checks.real("the width of value_range", high - low, positive=True)
            object.__setattr__(self, "value_range", (low, high))

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("mean", "variance") if self.variance is None else ("mean",)

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        if self.variance is None:
            deviation = tf.sqrt(tf.nn.softplus(outputs[1]) + MIN_VARIANCE)
        else:
            deviation = tf.math.divide_no_nan(math.sqrt(self.variance), scale)
        # A constant column has scale 0 and always reads as 0. Its density there is made 1, which leaves it out.
        varies = scale > 0
        return tfd.Normal(tf.where(varies, outputs[0], 0), tf.where(varies, deviation, (2 * math.pi) ** -0.5))

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> tuple[np.ndarray | float, np.ndarray | float]:
        if self.value_range is not None:
            low, high = self.value_range
            return (high + low) / 2, (high - low) / 2
        return moments(arrays) if standardize else (0.0, 1.0)

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        return [(moments(arrays)[0] - shift) / np.where(scale > 0, scale, 1)]


@register
@dataclasses.dataclass(frozen=True)
class DiscretizedLogistic(Likelihood):
    """Whole numbers from 0 to 255. The decoder gives a location and a scale for each value."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("location", "log_scale")

    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        # An output of 0 is a quarter of the data's spread. The clip only keeps float32 finite.
        log_scale = tf.clip_by_value(outputs[1] + tf.math.log(scale / 4), -7, 30)
        return PixelLogistic(shift + scale * outputs[0], tf.exp(log_scale))

    def check(self, name: str, array: np.ndarray) -> None:
        if array.dtype != np.uint8:
            rule = "the discretized logistic likelihood takes only whole numbers from 0 to 255"
            checks.require(name, array, lambda values: (values >= 0) & (values <= 255) & (values % 1 == 0), rule)

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> tuple[np.ndarray | float, np.ndarray | float]:
        if not standardize:
            return 127.5, 127.5
        # One scale for all columns: scaled by itself, a pixel that is nearly always black would become huge.
        mean, deviation = moments(arrays)
        return mean, max(1.0, float(np.sqrt(np.mean(deviation**2))))

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        mean, deviation = moments(arrays)
        logistic_scale = np.maximum(deviation, 0.5) * math.sqrt(3) / math.pi
        return [(mean - shift) / scale, np.log(logistic_scale / (scale / 4))]
