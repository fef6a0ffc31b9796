"""Finite mixtures on the real line: their moments, cdf and quantiles."""

import enum
import math
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy import special

SMALLEST_LEVEL = 1e-7
TOLERANCE = 1e-3
"""A Newton step that changes the level's probit by less than this is the last. Its own error is about the square."""
MAX_ITERATIONS = 60
FREE_ITERATIONS = 6
"""After these, every second step bisects, in case Newton's steps go back and forth."""
VALUES_AT_ONCE = 2**19


class Family(enum.IntEnum):
    """What the components are. A likelihood with no closed form has a point for each of its draws."""

    GAUSSIAN = 0
    LOGISTIC = 1
    POINT = 2


STANDARD_VARIANCE = np.array([1, math.pi**2 / 3, 0], np.float32)
"""Of each family, at a scale of 1."""


class Components(NamedTuple):
    """Many mixtures side by side.

    Attributes:
        loc, scale, weight: (mixtures, components). Each mixture's weights add up to 1.
    """

    loc: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    family: Family

    def take(self, which: Any) -> Self:
        return type(self)(self.loc[which], self.scale[which], self.weight[which], self.family)

    def mean(self) -> np.ndarray:
        return np.vecdot(self.weight, self.loc)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The means and the standard deviations."""
        mean = self.mean()
        within = np.square(self.scale) * STANDARD_VARIANCE[self.family]
        between = np.square(self.loc - mean[:, None])
        return mean, np.sqrt(np.vecdot(self.weight, within + between))

    def cdf(self, points: np.ndarray) -> np.ndarray:
        """At one point for each mixture."""
        if self.family == Family.POINT:
            below = self.loc <= _as_float32(points)[:, None]
        else:
            below = standard_cdf(self.standardised(points), self.family)
        return np.vecdot(self.weight, below).astype(np.float64)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        """At levels (any, mixtures). A few mixtures at a time stay in the processor's cache."""
        levels = np.clip(levels, SMALLEST_LEVEL, 1 - SMALLEST_LEVEL)
        solve = _quantiles_of_points if self.family == Family.POINT else _quantiles_by_newton
        found = np.empty(levels.shape)
        step = 1 + VALUES_AT_ONCE // self.loc.shape[1]
        for start in range(0, len(self.loc), step):
            here = slice(start, start + step)
            found[:, here] = solve(self.take(here), levels[:, here])
        return found

    def standardised(self, points: np.ndarray) -> np.ndarray:
        """How many scales a mixture's point is above each of its components."""
        return (_as_float32(points)[:, None] - self.loc) / self.scale


def _quantiles_of_points(mixtures: Components, levels: np.ndarray) -> np.ndarray:
    order = np.argsort(mixtures.loc, 1)
    points = np.take_along_axis(mixtures.loc, order, 1)
    passed = np.cumsum(np.take_along_axis(mixtures.weight, order, 1), 1, dtype=np.float64)
    places = (passed < levels[..., None] * passed[:, -1:]).sum(-1)
    return np.take_along_axis(points, places.T, 1).T


def _quantiles_by_newton(mixtures: Components, levels: np.ndarray) -> np.ndarray:
    mean, deviation = mixtures.moments()
    return np.array([_solve(mixtures, level, mean, deviation) for level in levels]).reshape(levels.shape)


def _solve(mixtures: Components, levels: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Newton's method on the probit of the cdf, which is linear for one Gaussian, inside a shrinking bracket."""
    goal = special.ndtri(levels)
    # The nearer tail keeps its digits.
    side = np.where(levels > 0.5, -1, 1).astype(np.float32)
    # Cantelli's inequality.
    low = mean - deviation * np.sqrt((1 - levels) / levels)
    high = mean + deviation * np.sqrt(levels / (1 - levels))
    points = np.clip(mean + deviation * goal, low, high)
    unsolved = np.arange(len(levels))
    for iteration in range(MAX_ITERATIONS):
        point = points[unsolved]
        remaining = mixtures if len(unsolved) == len(levels) else mixtures.take(unsolved)
        probit, slope = _probit_and_slope(remaining, point, side[unsolved])
        miss = goal[unsolved] - probit
        low[unsolved] = lowest = np.where(miss > 0, point, low[unsolved])
        high[unsolved] = highest = np.where(miss > 0, high[unsolved], point)

        newton = point + miss / np.maximum(slope, 1e-30)
        newtons_turn = iteration < FREE_ITERATIONS or iteration % 2 == 0
        accepted = newtons_turn & (newton >= lowest) & (newton <= highest)
        points[unsolved] = np.where(accepted, newton, (lowest + highest) / 2)

        bracket_closed = highest - lowest < 1e-6 * deviation[unsolved]
        converged = accepted & (abs(miss) < TOLERANCE) & (abs(newton - point) < TOLERANCE * deviation[unsolved])
        unsolved = unsolved[~(converged | bracket_closed)]
        if not len(unsolved):
            break
    return points


def _probit_and_slope(mixtures: Components, points: np.ndarray, side: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The probit of each mixture's cdf, from its lower tail or, where `side` is -1, its upper one.

    And its derivative.
    """
    standardised = mixtures.standardised(points) * side[:, None]
    tails = standard_cdf(standardised, mixtures.family)
    densities = tails * (1 - tails) if mixtures.family == Family.LOGISTIC else _gaussian_density(standardised)
    tail = np.vecdot(mixtures.weight, tails).astype(np.float64).clip(1e-30, 1 - 1e-9)
    probit = side * special.ndtri(tail)
    density = np.vecdot(mixtures.weight, densities / mixtures.scale)
    return probit, density / _gaussian_density(probit)


def _as_float32(points: np.ndarray) -> np.ndarray:
    return np.clip(points, -1e18, 1e18).astype(np.float32)


def standard_cdf(values: np.ndarray, family: Family) -> np.ndarray:
    """TensorFlow's kernels are vectorised, and ten times as fast as SciPy's."""
    with tf.device("/CPU:0"):
        if family == Family.LOGISTIC:
            return np.asarray(tf.sigmoid(values))
        return 0.5 * np.asarray(tf.math.erfc(values * -(0.5**0.5)))


def _gaussian_density(values: np.ndarray) -> np.ndarray:
    """Beyond the clip the exponential would be subnormal, and slow."""
    return np.exp(-0.5 * np.square(np.clip(values, -12, 12))) * (2 * math.pi) ** -0.5


def log_mass(low: np.ndarray, high: np.ndarray, family: Family) -> np.ndarray:
    """ln of a standard distribution's mass between two points. By symmetry it is taken in the lower tail."""
    log_cdf = special.log_expit if family == Family.LOGISTIC else special.log_ndtr
    near = log_cdf(np.where(low > 0, -low, high))
    far = log_cdf(np.where(low > 0, -high, low))
    return near + np.log(np.maximum(-np.expm1(far - near), 1e-300))


def log_sum_exp(values: np.ndarray, axis: int) -> np.ndarray:
    """For finite values. SciPy's takes several times as long."""
    top = values.max(axis, keepdims=True)
    return np.log(np.exp(np.maximum(values - top, -80)).sum(axis)) + top.squeeze(axis)
