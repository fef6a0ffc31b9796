"""How far a row lies from the pairs: in x by itself, and along the directions in which the targets change."""

import dataclasses
from typing import Self

import numpy as np

from bcde_tf.data.arrays.moments import rounded_outwards
from bcde_tf.data.tables.limits import MIN_ROWS_A_STORED_VALUE
from bcde_tf.estimator.baseline import learners
from bcde_tf.estimator.baseline.regressors import Linear
from bcde_tf.estimator.gaussians import FactorModel

SLACK, MAX_SLACK = 0.1, 1.0
"""A usual row may pass the pairs' range by this share of it, times the root of the number of columns."""
DISTANCE_A_RANGE = 2.0


@dataclasses.dataclass(frozen=True)
class Region:
    """Where the pairs' standardised features lie.

    Attributes:
        centre, unit: The pairs' own mean and deviation. The other attributes are in those units.
        spread_out: The numbers that a Gaussian can describe. Flags, and columns that are mostly one value, are not.
        usual_distance: The Mahalanobis distance over those that nearly all pairs are within.
        ends: A little beyond each feature's lowest and highest value, (2, features).
    """

    centre: np.ndarray
    unit: np.ndarray
    spread_out: np.ndarray
    factors: FactorModel
    usual_distance: float
    ends: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray, is_number: np.ndarray, extremes: np.ndarray) -> Self:
        """To a sample of rows with no blank, and the lowest and the highest values of all."""
        spread_out = is_number & ((rows == np.quantile(rows, 0.5, 0, method="lower")).mean(0) < 0.5)
        centre, deviation = rows.mean(0), rows.std(0)
        unit = np.where(deviation > 1e-6, deviation, 1)
        rows, ends = (rows - centre) / unit, rounded_outwards((extremes - centre) / unit)
        # Each half of the rows is measured by a model of the other.
        even, odd = rows[::2], rows[1::2]
        distances = [FactorModel.fit(one).distance(other, spread_out) for one, other in ((even, odd), (odd, even))]
        of_a_gaussian = np.sqrt(spread_out.sum() + 8)
        usual_distance = float(max(np.quantile(np.concatenate(distances), 0.995), of_a_gaussian))
        return cls(centre, unit, spread_out, FactorModel.fit(rows), usual_distance, ends)

    def distance(self, rows: np.ndarray, is_number: np.ndarray) -> np.ndarray:
        """That of `Novelty`: Mahalanobis's, or that of the number which is furthest outside the pairs' range."""
        rows = (rows - self.centre) / self.unit
        mahalanobis = self.factors.distance(rows, self.spread_out) / self.usual_distance
        low, high = self.ends[:, is_number]
        outside = np.maximum(low - rows[:, is_number], rows[:, is_number] - high) / np.maximum(high - low, 1)
        slack = min(SLACK * np.sqrt(is_number.sum()), MAX_SLACK)
        return np.maximum(mahalanobis, 1 + DISTANCE_A_RANGE * (outside.max(1, initial=-1) - slack))


@dataclasses.dataclass(frozen=True)
class Trend:
    """A ridge regression of the transformed targets. Past its values at the pairs, a trend may go on or may stop.

    Attributes:
        own_ends, target_ends: About the lowest and the highest of those values, and of the targets, (2, columns).
    """

    regression: Linear
    own_ends: np.ndarray
    target_ends: np.ndarray

    @classmethod
    def fit(cls, rows: learners.Rows, bits: np.ndarray) -> Self | None:
        """None with very many targets, whose only cheap model is that regression."""
        if rows.y.shape[1] > learners.MAX_TARGETS or bits.all():
            return None
        (regression,) = learners.fit_all({"ridge": learners.ridge}, rows)
        assert isinstance(regression, Linear)
        no_ends = np.array([[-1e30], [1e30]])
        own_ends, target_ends = (np.where(bits, no_ends, _ends(each)) for each in (regression.predict(rows.x), rows.y))
        return cls(regression, own_ends, target_ends)

    def overshoot(self, features: np.ndarray) -> np.ndarray:
        """How far past its ends the regression is, (rows, columns). It is negative below them."""
        values = self.regression.predict(features)
        return values - np.clip(values, *self.own_ends)

    def held(self, location: np.ndarray, overshoot: np.ndarray) -> np.ndarray:
        """The locations, no further past the targets' range than the trend goes."""
        low, high = self.target_ends
        return np.clip(location, low + np.minimum(overshoot, 0), high + np.maximum(overshoot, 0))


def _ends(values: np.ndarray) -> np.ndarray:
    """Each column's, (2, columns). They are stored, so each is two steps beyond the mean of the outermost few."""
    few = MIN_ROWS_A_STORED_VALUE
    ends = np.repeat([[-1e30], [1e30]], values.shape[1], 1)
    for column, ordered in enumerate(np.sort(values.T)):
        ordered = ordered[~np.isnan(ordered)]
        if len(ordered) >= 4 * few:
            for end, inwards in enumerate((ordered, ordered[::-1])):
                outermost, next_ones = inwards[:few].mean(), inwards[few : 2 * few].mean()
                ends[end, column] = outermost + 2 * (outermost - next_ones)
    return ends
