"""From each number of a row of y to a latent on the whole real line, and back.

Members describe only the latents. So whatever they say, a value stays within its bounds and a whole number stays whole.

Near a bound, a latent is the logarithm of the distance to it. Further than a `knee` away it is the value itself, so
that a wide latent cannot make a mean explode:

    value = low + knee softplus((latent - low) / knee) - knee softplus((latent - high) / knee)

A whole number is that value, rounded. Coarse counts are the floor of the latent's square instead, as in `WholeNumbers`.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bcde_tf.data.tables.columns import Support

KINDS = ("real", "fine", "count", "whole", "byte", "bit")
FAR = 30
"""This many knees from a bound, the link is the identity up to rounding."""


@dataclasses.dataclass(frozen=True)
class Links:
    """Each attribute has a value for each column, and each method takes arrays with the columns last.

    Latents are standard ones: less `centre`, over `spread`. A column whose spread is 0 is the constant `centre`.
    """

    kind: np.ndarray
    low: np.ndarray
    high: np.ndarray
    knee: np.ndarray
    centre: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(cls, supports: Sequence[Support]) -> Self:
        low, high = np.array([support[1:] for support in supports], float).T
        kind = np.array([KINDS.index(support.kind) for support in supports])
        return cls(kind, low, high, np.ones(len(low)), np.zeros(len(low)), np.ones(len(low)))

    def take(self, columns: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[columns] for field in dataclasses.fields(self)))

    def are(self, kind: str) -> np.ndarray:
        return self.kind == KINDS.index(kind)

    @property
    def rounded(self) -> np.ndarray:
        return ~self.are("real")

    @property
    def coarse(self) -> np.ndarray:
        """Where the components are logistics, and not Gaussians."""
        return self.kind >= KINDS.index("count")

    @property
    def bounded(self) -> np.ndarray:
        """Where the knee matters."""
        return ~self.coarse & (np.isfinite(self.low) | np.isfinite(self.high))

    def standard(self, raw: np.ndarray) -> np.ndarray:
        return (raw - self.centre) / np.where(self.spread > 0, self.spread, 1)

    def raw(self, latent: np.ndarray) -> np.ndarray:
        return self.centre + self.spread * latent

    def latent(self, values: np.ndarray) -> np.ndarray:
        """That of values which are not rounded, so a whole number's is the middle of its cell."""
        below, above = (distance / self.knee for distance in self._distances(values))
        with np.errstate(divide="ignore", invalid="ignore"):
            bend = np.log(-np.expm1(-np.maximum(below, 0))) - np.log(-np.expm1(-np.maximum(above, 0)))
            raw = np.where(self.are("count"), np.sqrt(np.maximum(values + 0.5, 0)), values)
            return self.standard(raw + np.where(self.bounded, self.knee * bend, 0))

    def upper_edge(self, values: np.ndarray) -> np.ndarray:
        """The latent up to which the value is at most `values`."""
        edge = self.latent(values + 0.5 * self.rounded)
        edge = np.where(values < self.low, -np.inf, np.where(values >= self.high, np.inf, edge))
        return np.where(self.spread > 0, edge, np.where(values >= self.centre, np.inf, -np.inf))

    def cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latents between which a row has these values. They are equal for a real, and NaN if it is not scored."""
        unscored = np.isnan(values) | (self.spread == 0)
        low, high = (np.where(unscored, np.nan, self.upper_edge(v)) for v in (values - 1.0 * self.rounded, values))
        return low, high

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        """ln d latent / d value for each row, summed over the reals that are scored."""
        below, above = (distance / self.knee for distance in self._distances(values))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            slopes = np.log1p(1 / np.expm1(below) + 1 / np.expm1(above)) - np.log(self.spread)
        return np.where(self.rounded | np.isnan(values) | (self.spread == 0), 0, slopes).sum(-1)

    def unrounded(self, latent: np.ndarray) -> np.ndarray:
        """The inverse of `latent`."""
        raw, (low, high) = self.raw(latent), self._ends()
        if not self.bounded.any():
            values = raw
        else:
            values = np.clip(raw, low, high) + self.knee * (self._tail(raw, low) - self._tail(raw, high))
        return np.where(self.are("count"), np.maximum(raw, 0) ** 2 - 0.5, values) if self.coarse.any() else values

    def value(self, latent: np.ndarray) -> np.ndarray:
        values, (low, high) = self.unrounded(latent), self._ends()
        inside = np.clip(values, np.nextafter(low, high), np.nextafter(high, low))
        return np.where(self.rounded, np.clip(np.floor(values + 0.5), self.low, self.high), inside)

    def is_straight(self, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
        """Whether the value is linear in the latent between those two."""
        low, high = self._ends()
        return ~self.coarse & (self.raw(lowest) > low + FAR * self.knee) & (self.raw(highest) < high - FAR * self.knee)

    def _tail(self, raw: np.ndarray, end: np.ndarray) -> np.ndarray | float:
        """What softplus adds to a hinge."""
        return np.log1p(np.exp(-abs(raw - end) / self.knee)) if np.isfinite(end).any() else 0.0

    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        margin = np.where(self.bounded, 0.5 * self.rounded, np.inf)
        return self.low - margin, self.high + margin

    def _distances(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = self._ends()
        with np.errstate(invalid="ignore"):
            return values - low, high - values
