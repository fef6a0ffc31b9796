"""Values far beyond the rest of their column, such as a few large claims. They are data, but must not set its scale.

So a column first asks whether a value lies in such a *tail*, as it asks for a common value. If it does, its excess over
the tail's limit has a Pareto distribution of the second kind, which is the same for every x.
"""

import math
from typing import NamedTuple

import numpy as np

from bcde_tf.data.arrays import wild

INDEX = 2.5
"""The Pareto's. It is about the lowest that leaves a variance."""


class Tail(NamedTuple):
    """`mean_excess` is negative in a lower tail."""

    limit: float
    mean_excess: float

    @property
    def is_upper(self) -> bool:
        return self.mean_excess > 0

    @property
    def mean(self) -> float:
        return self.limit + self.mean_excess

    @property
    def variance(self) -> float:
        return self.mean_excess**2 * INDEX / (INDEX - 2)

    def holds(self, values: np.ndarray) -> np.ndarray:
        return self._excess(values) > 0

    def cdf(self, values: np.ndarray) -> np.ndarray:
        further_out = (1 + np.maximum(self._excess(values), 0)) ** -INDEX
        return 1 - further_out if self.is_upper else further_out

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        further_out = 1 - levels if self.is_upper else levels
        return self.limit + self._scale * (further_out ** (-1 / INDEX) - 1)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """It is 0 for a value outside the tail."""
        inside = math.log(INDEX / abs(self._scale)) - (INDEX + 1) * np.log1p(np.fmax(self._excess(values), 0))
        return np.where(self.holds(values), inside, 0)

    @property
    def _scale(self) -> float:
        return self.mean_excess * (INDEX - 1)

    def _excess(self, values: np.ndarray) -> np.ndarray:
        return (values - self.limit) / self._scale


def find(values: np.ndarray, whole: bool) -> tuple[Tail, ...]:
    """Those that hold a column's wild values. Among whole numbers, a limit lies halfway between two."""
    ordered = np.sort(values[~np.isnan(values)])
    low, high = wild.tame_limits(ordered)
    found = []
    if math.isfinite(low):
        limit, mean_excess = _upper_tail(-ordered[::-1], -low, whole)
        found.append(Tail(-limit, -mean_excess))
    if math.isfinite(high):
        found.append(_upper_tail(ordered, high, whole))
    return tuple(found)


def _upper_tail(ordered: np.ndarray, last_tame: float, whole: bool) -> Tail:
    """Both numbers are rounded, since they come from few rows."""
    middle = ordered[len(ordered) // 2]
    # The last tame value may be the median itself.
    reach = max(last_tame - middle, middle - ordered[len(ordered) // 10], 1.0 if whole else 0.0)
    unit = 10.0 ** math.floor(math.log10(reach / 2))
    limit = unit * math.ceil((last_tame + reach) / unit)
    limit = math.floor(limit) + 0.5 if whole else limit
    # The largest may be a stray, so it counts as the one before it.
    far = np.minimum(ordered[ordered > last_tame], ordered[-2])
    mean_excess = max(float(np.mean(far - limit)), reach)
    return Tail(float(limit), float(f"{mean_excess:.0e}" if len(far) < 5 else f"{mean_excess:.1e}"))
