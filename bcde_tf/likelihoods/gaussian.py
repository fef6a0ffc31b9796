"""Real values."""

import dataclasses
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from bcde_tf import checks
from bcde_tf.data.arrays.moments import moments
from bcde_tf.likelihoods.base import Component, Likelihood, Scaling, register

MIN_VARIANCE = 1e-5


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

    def as_mixture(self, distribution: tfd.Distribution) -> list[Component]:
        return [Component(distribution.loc, distribution.scale)]

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> Scaling:
        if self.value_range is not None:
            low, high = self.value_range
            return (high + low) / 2, (high - low) / 2
        return moments(arrays) if standardize else (0.0, 1.0)

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        return [(moments(arrays)[0] - shift) / np.where(scale > 0, scale, 1)]
