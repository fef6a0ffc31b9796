"""Link functions: from each number of a row of y to the whole real line, and back.

Members describe only transformed values. So whatever they say, a value stays within its bounds and a whole number stays
whole. The inverse link is a soft clip. Near a bound, the link is the logarithm of the distance to it. Further away than
its `softness` it is the identity, so that a wide distribution cannot make a mean explode:

    value = low + softness softplus((t - low) / softness) - softness softplus((t - high) / softness)

A whole number is that value, rounded. Discrete columns need no clip, since their tails fall on the ends. A count's link
is the square root, as `likelihoods.base.Component` says.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from bcde_tf.data.supports import DISCRETE, ROUNDED, Support

FAR = 30
"""This many times its softness from a bound, the link is the identity up to rounding."""


class Cells(NamedTuple):
    """The transformed values between which a row has its values.

    They are equal for a real, and NaN if it is not scored.
    """

    low: np.ndarray
    high: np.ndarray


@dataclasses.dataclass(frozen=True)
class Links:
    """Each attribute has a value for each column, and each method takes arrays with the columns last.

    Transformed values are also standardised: less `centre`, over `spread`. A column whose spread is 0 is the constant
    `centre`.

    Attributes:
        kind, low, high: Those of the column's `Support`.
    """

    kind: np.ndarray
    low: np.ndarray
    high: np.ndarray
    softness: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, supports: Sequence[Support]) -> Self:
        kind, low, high = zip(*supports, strict=True)
        size = len(supports)
        return cls(
            np.array(kind), np.array(low, float), np.array(high, float), np.ones(size), np.zeros(size), np.ones(size)
        )

    def __len__(self) -> int:
        return len(self.kind)

    def take(self, columns: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[columns] for field in dataclasses.fields(self)))

    @functools.cached_property
    def bits(self) -> np.ndarray:
        return self.kind == "bit"

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return self.kind == "count"

    @functools.cached_property
    def rounded(self) -> np.ndarray:
        return np.isin(self.kind, ROUNDED)

    @functools.cached_property
    def discrete(self) -> np.ndarray:
        """Where networks give the values a probability, and not their transformed values a density."""
        return np.isin(self.kind, DISCRETE)

    @functools.cached_property
    def clipped(self) -> np.ndarray:
        """Where the softness matters."""
        return ~self.discrete & (np.isfinite(self.low) | np.isfinite(self.high))

    @property
    def varies(self) -> np.ndarray:
        return self.spread > 0

    def standardise(self, linked: np.ndarray) -> np.ndarray:
        return (linked - self.centre) / np.where(self.varies, self.spread, 1)

    def unstandardise(self, transformed: np.ndarray) -> np.ndarray:
        return self.centre + self.spread * transformed

    def transform(self, values: np.ndarray) -> np.ndarray:
        """Values need not be rounded. A whole number goes to the middle of its cell."""
        from_low, to_high = self._distances(values)
        with np.errstate(divide="ignore", invalid="ignore"):
            bend = np.log(-np.expm1(-np.maximum(from_low, 0))) - np.log(-np.expm1(-np.maximum(to_high, 0)))
            linked = np.where(self.counts, np.sqrt(np.maximum(values + 0.5, 0)), values)
            return self.standardise(linked + np.where(self.clipped, self.softness * bend, 0))

    def inverse_transform(self, transformed: np.ndarray) -> np.ndarray:
        """The inverse of `transform`, so not rounded."""
        values = linked = self.unstandardise(transformed)
        if self.clipped.any():
            low, high = self._ends()
            values = np.clip(linked, low, high) + self.softness * (self._tail(linked, low) - self._tail(linked, high))
        if self.counts.any():
            values = np.where(self.counts, np.square(np.maximum(linked, 0)) - 0.5, values)
        return values

    def value(self, transformed: np.ndarray) -> np.ndarray:
        """The value in the support that a transformed value stands for."""
        values = self.inverse_transform(transformed)
        low, high = self._ends()
        whole = np.clip(np.floor(values + 0.5), self.low, self.high)
        real = np.clip(values, np.nextafter(low, high), np.nextafter(high, low))
        return np.where(self.rounded, whole, real)

    def upper_edge(self, values: np.ndarray) -> np.ndarray:
        """The transformed value up to which the value is at most `values`."""
        edge = self.transform(values + self._half_cell)
        edge = np.select([values < self.low, values >= self.high], [-np.inf, np.inf], edge)
        return np.where(self.varies, edge, np.where(values >= self.centre, np.inf, -np.inf))

    def cells(self, values: np.ndarray) -> Cells:
        scored = ~np.isnan(values) & self.varies
        low, high = self.upper_edge(values - 2 * self._half_cell), self.upper_edge(values)
        return Cells(np.where(scored, low, np.nan), np.where(scored, high, np.nan))

    def log_jacobian(self, values: np.ndarray) -> np.ndarray:
        """ln of the derivative of `transform` for each row, summed over the reals that are scored."""
        from_low, to_high = self._distances(values)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            log_slopes = np.log1p(1 / np.expm1(from_low) + 1 / np.expm1(to_high)) - np.log(self.spread)
        scored = ~self.rounded & ~np.isnan(values) & self.varies
        return np.where(scored, log_slopes, 0).sum(-1)

    def is_linear(self, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
        """Whether the link is linear between those two transformed values."""
        low, high = self._ends()
        far_from_low = self.unstandardise(lowest) > low + FAR * self.softness
        far_from_high = self.unstandardise(highest) < high - FAR * self.softness
        return ~self.discrete & far_from_low & far_from_high

    @property
    def _half_cell(self) -> np.ndarray:
        return np.where(self.rounded, 0.5, 0.0)

    def _tail(self, linked: np.ndarray, end: np.ndarray) -> np.ndarray | float:
        """What softplus adds to a hinge."""
        return np.log1p(np.exp(-abs(linked - end) / self.softness)) if np.isfinite(end).any() else 0.0

    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the soft clip."""
        margin = np.where(self.clipped, self._half_cell, np.inf)
        return self.low - margin, self.high + margin

    def _distances(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the lower end and to the upper one, as multiples of the softness."""
        low, high = self._ends()
        with np.errstate(invalid="ignore"):
            return (values - low) / self.softness, (high - values) / self.softness
