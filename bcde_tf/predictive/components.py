"""Finite mixtures of Gaussians or of logistics on the real line: their moments, cdf and quantiles."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy import special

LOGISTIC_VARIANCE = math.pi**2 / 3
SMALLEST_LEVEL = 1e-7
TOLERANCE = 1e-3
"""A Newton step that changes the level's probit by less than this is the last. Its own error is about the square."""
MAX_ITERATIONS = 60
VALUES_AT_ONCE = 2**19


class Components(NamedTuple):
    """Many mixtures side by side.

    Attributes:
        loc, scale, weight: (mixtures, components). Each mixture's weights add up to 1.
        logistic: Whether they are of logistics.
    """

    loc: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    logistic: bool

    def take(self, which: Any) -> Self:
        return type(self)(self.loc[which], self.scale[which], self.weight[which], self.logistic)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = np.vecdot(self.weight, self.loc)
        within = np.square(self.scale) * (LOGISTIC_VARIANCE if self.logistic else 1)
        return mean, np.sqrt(np.vecdot(self.weight, within + np.square(self.loc - mean[:, None])))

    def cdf(self, points: np.ndarray) -> np.ndarray:
        """At one point for each mixture."""
        return np.vecdot(self.weight, standard_cdf(self._standardised(points), self.logistic)).astype(np.float64)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """At levels (any, mixtures). A few mixtures at a time stay in the processor's cache."""
        found, step = np.empty(levels.shape), 1 + VALUES_AT_ONCE // self.loc.shape[1]
        for start in range(0, len(self.loc), step):
            here = np.s_[start : start + step]
            part = self.take(here)
            moments = part.moments()
            for i, own in enumerate(levels[:, here]):
                found[i, here] = part._solve(np.clip(own, SMALLEST_LEVEL, 1 - SMALLEST_LEVEL), *moments)
        return found

    def _solve(self, levels: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        """Newton's method on the probit of the cdf, which is linear for one Gaussian, inside a shrinking bracket."""
        goal, side = special.ndtri(levels), np.where(levels > 0.5, -1, 1).astype(np.float32)
        # Cantelli's inequality.
        low, high = mean - deviation * np.sqrt((1 - levels) / levels), mean + deviation * np.sqrt(levels / (1 - levels))
        points, open_ = np.clip(mean + deviation * goal, low, high), np.arange(len(levels))
        for iteration in range(MAX_ITERATIONS):
            part, at = self if len(open_) == len(levels) else self.take(open_), points[open_]
            standardised = part._standardised(at) * side[open_, None]
            # The nearer tail keeps its digits.
            tails = standard_cdf(standardised, self.logistic)
            density = tails * (1 - tails) if self.logistic else _bell(standardised)
            probit = side[open_] * special.ndtri(np.vecdot(part.weight, tails).astype(float).clip(1e-30, 1 - 1e-9))
            miss, slope = goal[open_] - probit, np.vecdot(part.weight, density / part.scale) / _bell(probit)
            low[open_], high[open_] = np.where(miss > 0, at, low[open_]), np.where(miss > 0, high[open_], at)
            newton = at + miss / np.maximum(slope, 1e-30)
            inside = (newton >= low[open_]) & (newton <= high[open_]) & (iteration < 6 or iteration % 2 == 0)
            points[open_] = np.where(inside, newton, (low[open_] + high[open_]) / 2)
            narrow = high[open_] - low[open_] < 1e-6 * deviation[open_]
            settled = inside & (abs(miss) < TOLERANCE) & (abs(newton - at) < TOLERANCE * deviation[open_])
            if not len(open_ := open_[~(settled | narrow)]):
                break
        return points

    def _standardised(self, points: np.ndarray) -> np.ndarray:
        return (np.clip(points, -1e18, 1e18).astype(np.float32)[:, None] - self.loc) / self.scale


def standard_cdf(values: np.ndarray, logistic: bool) -> np.ndarray:
    """TensorFlow's kernels are vectorised, and ten times as fast as SciPy's."""
    with tf.device("/CPU:0"):
        return np.asarray(tf.sigmoid(values)) if logistic else 0.5 * np.asarray(tf.math.erfc(values * -(0.5**0.5)))


def _bell(values: np.ndarray) -> np.ndarray:
    """Beyond the clip the exponential would be subnormal, and slow."""
    return np.exp(-0.5 * np.square(np.clip(values, -12, 12))) * (2 * math.pi) ** -0.5


def log_mass(low: np.ndarray, high: np.ndarray, logistic: bool) -> np.ndarray:
    """ln of a standard distribution's mass between two points. By symmetry it is taken in the lower tail."""
    log_cdf = special.log_expit if logistic else special.log_ndtr
    near, far = log_cdf(np.where(low > 0, -low, high)), log_cdf(np.where(low > 0, -high, low))
    return near + np.log(np.maximum(-np.expm1(far - near), 1e-300))


def log_sum_exp(values: np.ndarray, axis: int) -> np.ndarray:
    """For finite values. SciPy's takes several times as long."""
    top = values.max(axis, keepdims=True)
    return np.log(np.exp(np.maximum(values - top, -80)).sum(axis)) + top.squeeze(axis)
