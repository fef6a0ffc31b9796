"""The contract of a likelihood. Nothing else in the library knows the form of p(x | z) or p(y | z)."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow_probability import distributions as tfd

from bcde_tf import checks
from bcde_tf.data.grid import Grid
from bcde_tf.data.supports import Support

register = tf_keras.saving.register_keras_serializable("bcde_tf")
Scaling = tuple[np.ndarray | float, np.ndarray | float]

_RULES = {
    "bit": "its likelihood takes only 0 and 1; binarize the values or choose another likelihood",
    "byte": "its likelihood takes only whole numbers from 0 to 255",
    "count": "the model takes it for counts; for any value, train with the gaussian likelihood",
    "whole": "the model takes it for whole numbers; for any value, train with the gaussian likelihood",
}


class Component(NamedTuple):
    """One term of a mixture for each value. The fields broadcast to the distribution's batch shape.

    For real values it is a Gaussian. For discrete ones it is a logistic L, and the value is round(L) brought within the
    support's bounds or, for a count, floor(max(L, 0)²).
    """

    loc: tf.Tensor
    scale: tf.Tensor | float
    log_weight: tf.Tensor | float = 0.0


@dataclasses.dataclass(frozen=True)
class Likelihood(abc.ABC):
    """An observation model. A subclass is a frozen dataclass that is registered as Keras-serialisable.

    It must have `outputs` and `distribution`. The rest is optional.
    """

    continuous: ClassVar[bool] = False
    """Whether `distribution` is a density over (value - shift) / scale, and not over the values themselves."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # The components of a parent describe the parent's distribution.
        if "distribution" in vars(cls) and "as_mixture" not in vars(cls):
            cls.as_mixture = Likelihood.as_mixture  # type: ignore[method-assign]

    @property
    def support(self) -> str:
        """The kind of its values: "real", "bit", "byte", "count", "whole" or "other"."""
        return "real" if self.continuous else "other"

    @property
    def output_width(self) -> int:
        """How many numbers each of `outputs` has for each value. They stand together."""
        return 1

    @property
    @abc.abstractmethod
    def outputs(self) -> tuple[str, ...]:
        """Names of the numbers that a decoder gives for each value."""

    @abc.abstractmethod
    def distribution(self, outputs: Sequence[tf.Tensor], shift: tf.Tensor, scale: tf.Tensor) -> tfd.Distribution:
        """That of each value, with the batch shape (..., n, size), or of a row, with the event shape (size,).

        It needs `log_prob`, `sample` and `mode`. It also gets each of these that it names as a keyword-only argument:

            grid: The `Grid` of its values.
            layer: What `make_layer` made for this decoder.
            x: The flat rows of x in the user's units, (n, any), or None where there is no x to read.
            linear: A ridge regression of its values on x, (n, size), less `shift` and over `scale`. Where there is no
                x, their mean. The encoder then reads what the regression leaves.

        Args:
            outputs: A tensor (..., n, decoded values) for each of `outputs`.
            shift, scale: What `scaling` gave, (size,).
        """

    def as_mixture(self, distribution: tfd.Distribution) -> list[Component] | None:
        """`distribution` as a mixture for each value, which gives exact quantiles. With None, they come from draws.

        For a distribution of a row, these are its marginals.
        """
        return None

    def make_layer(self, grid: Grid) -> tf_keras.layers.Layer | None:
        """A built layer with weights of the likelihood's own. Each decoder gets one, and trains it with its others."""
        return None

    def decoded(self, grid: Grid) -> np.ndarray | None:
        """If z explains only some values of a row: those, in the order in which the decoder is to give them."""
        return None

    def for_encoders(self, values: tf.Tensor) -> tf.Tensor | None:
        """What our encoders read of rows (n, size) in the user's units, (n, any), if not their scaled values."""
        return None

    def check(self, name: str, array: np.ndarray) -> None:
        """Raise `ValueError` at the first value outside the support."""
        if self.support in _RULES:
            checks.require(name, array, Support.of(self.support).contains, _RULES[self.support])

    def scaling(self, arrays: Sequence[np.ndarray], standardize: bool) -> Scaling:
        """The shift and scale of each column: networks see (value - shift) / scale. It may ask for `grid`."""
        return 0.0, 1.0

    def starting_biases(self, arrays: Sequence[np.ndarray], shift: np.ndarray, scale: np.ndarray) -> list[np.ndarray]:
        """Values of the first `outputs` that fit each column of the data by itself."""
        return []

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)
