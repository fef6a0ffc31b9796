"""A Gaussian over the features of x, and the map that makes each number's own distribution Gaussian first."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Self

import numpy as np
from scipy import special
from sklearn.utils.extmath import randomized_svd

from bcde_tf.data.tables.limits import MIN_ROWS_A_STORED_VALUE
from bcde_tf.predictive import noise as shared_noise

FACTORS = 32
MIN_NOISE = 1e-3
TOLERATED_VARIANCE = 0.05
"""Is added in every direction before distances are taken, so that a slightly broken correlation is not unfamiliar."""
KNOTS = 32
SCORE_OF_AN_END = 3.0


@dataclasses.dataclass(frozen=True)
class FactorModel:
    """Probabilistic principal components (Tipping and Bishop 1999): the covariance is loadings @ loadings.T + noise."""

    loadings: np.ndarray
    noise: float = 1.0

    @classmethod
    def fit(cls, rows: np.ndarray) -> Self:
        """To rows that are standardised and have no blank."""
        size = rows.shape[1]
        count = min(FACTORS, *rows.shape)
        _, deviations, axes = randomized_svd(rows / np.sqrt(len(rows)), count, random_state=0)
        unexplained = np.square(rows).mean(0).sum() - np.square(deviations).sum()
        noise = max(MIN_NOISE, float(unexplained / max(1, size - count)))
        return cls(axes.T * np.sqrt(np.maximum(deviations**2 - noise, 0)), noise)

    def with_expected_values(self, rows: np.ndarray) -> np.ndarray:
        """The rows, with each blank's mean given the other features."""
        filled = np.nan_to_num(rows)
        for which, blank in rows_by_blanks(rows):
            factors = np.linalg.solve(self._gram_without(blank), (filled[which] @ self.loadings).T)
            filled[np.ix_(which, blank)] = (self.loadings[blank] @ factors).T
        return filled

    def deviations_of_blanks(self, blank: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Evenly spread draws of those features about their mean given the others, (count, blanks)."""
        # Their covariance is noise * (I + shared @ shared.T), so few axes are wider than the noise.
        shared = np.linalg.solve(np.linalg.cholesky(self._gram_without(blank)), self.loadings[blank].T).T
        axes, widths, _ = np.linalg.svd(shared, full_matrices=False)
        along_axes = shared_noise.normals(count, len(widths), seed) * np.sqrt(1 + widths**2) @ axes.T
        across = shared_noise.normals(count, len(blank), seed + 1)[:, blank]
        return np.sqrt(self.noise) * (along_axes + across - across @ axes @ axes.T)

    def distance(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Mahalanobis's, over the features under that mask."""
        rows, own = rows[:, features], self.loadings[features]
        noise = self.noise + TOLERATED_VARIANCE
        along_factors = rows @ own
        gram = own.T @ own + noise * np.eye(own.shape[1])
        explained = np.vecdot(along_factors, np.linalg.solve(gram, along_factors.T).T)
        return np.sqrt(np.maximum(np.square(rows).sum(1) - explained, 0) / noise)

    @functools.cached_property
    def _gram(self) -> np.ndarray:
        return self.loadings.T @ self.loadings + self.noise * np.eye(self.loadings.shape[1])

    def _gram_without(self, blank: np.ndarray) -> np.ndarray:
        return self._gram - self.loadings[blank].T @ self.loadings[blank]


@dataclasses.dataclass(frozen=True)
class NormalScores:
    """The margins of a Gaussian copula, as broken lines. Each knot is the mean of several rows.

    Attributes:
        features: The numbers of those that are mapped. The others stay as they are.
        knots: (features, knots).
        probits: The standard normal's quantile at each knot's rank.
        scores: The same, but one for all equal knots, and scaled to a variance of 1.
    """

    features: np.ndarray
    knots: np.ndarray
    probits: np.ndarray
    scores: np.ndarray

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, int), *np.empty((3, 0, KNOTS + 2)))

    @classmethod
    def fit(cls, rows: np.ndarray, is_number: np.ndarray, ends: np.ndarray) -> Self:
        """To standardised rows with blanks. `ends` are a little beyond their lowest and highest values."""
        counts = (~np.isnan(rows)).sum(0)
        features = np.flatnonzero(is_number & (counts >= 4 * MIN_ROWS_A_STORED_VALUE) & (ends[0] < ends[1]))
        if not len(features):
            return cls.none()
        lines = [_broken_line(np.sort(rows[:, i])[: counts[i]], ends[:, i]) for i in features]
        return cls(features, *np.swapaxes(lines, 0, 1))

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self._interpolated(rows, self.knots, self.scores)

    def inverse(self, draws: np.ndarray) -> np.ndarray:
        """Standard normal draws get each feature's own distribution."""
        return self._interpolated(draws, self.probits, self.knots)

    def _interpolated(self, rows: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        mapped = rows.copy()
        for feature, source, target in zip(self.features, sources, targets, strict=True):
            mapped[..., feature] = np.interp(rows[..., feature], source, target)
        return mapped


def _broken_line(ordered: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """One feature's knots, probits and scores. With few rows, the last knot is repeated."""
    groups = min(KNOTS, len(ordered) // MIN_ROWS_A_STORED_VALUE)
    edges = np.arange(groups + 1) * len(ordered) // groups
    knots = np.round(np.add.reduceat(ordered, edges[:-1]) / np.diff(edges), 9)
    probits = special.ndtri((edges[:-1] + edges[1:]) / (2 * len(ordered)))
    which = np.unique(knots, return_inverse=True)[1]
    scores = (np.bincount(which, probits) / np.bincount(which))[which]
    scores = (scores - scores.mean()) / max(scores.std(), 0.1)

    def outermost(side: int, knot: int, neighbour: int) -> list[float]:
        """A pile at the edge, such as a flag's 0, has nothing beyond it."""
        probit = side * SCORE_OF_AN_END
        if knots[knot] == knots[neighbour]:
            return [knots[knot], probit, scores[knot]]
        return [ends[knot], probit, scores[knot] + probit - probits[knot]]

    line = np.column_stack([outermost(-1, 0, 1), np.array([knots, probits, scores]), outermost(1, -1, -2)])
    return np.pad(line, [(0, 0), (0, KNOTS - groups)], mode="edge")


def rows_by_blanks(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The numbers of rows that have the same blanks, and a mask of those blanks."""
    blanks = np.isnan(rows)
    alike: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(blanks.any(1)):
        alike.setdefault(blanks[row].tobytes(), []).append(int(row))
    for numbers in alike.values():
        yield np.array(numbers), blanks[numbers[0]]
