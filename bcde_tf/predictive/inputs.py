"""What x looks like: a Gaussian over its features. It fills blanks, and tells how unfamiliar a row is.

Without a column, p(y | x) is the mean of p(y | x, that column) over what the column might hold. So a row with blanks
becomes several copies, each with other values there. A column that is blank in many pairs is left to the members, which
learn what its blanks mean.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from bcde_tf.data.arrays.folds import Fold
from bcde_tf.data.arrays.moments import moments
from bcde_tf.data.tables.quantities import Date
from bcde_tf.data.tables.schema import Schema
from bcde_tf.predictive import noise as noises

FACTORS = 32
MAX_ROWS = 4000
MIN_NOISE = 1e-3
BLANKS_TO_LEARN_FROM = 20
MAX_MARKS = 16
TOLERATED_VARIANCE = 0.05
"""Is added in every direction before distances are taken, so that a slightly broken correlation is not unfamiliar."""


class Seen(NamedTuple):
    """Rows of x as members see them.

    Attributes:
        values: With blanks only in columns whose blanks were learnt.
        features: Standardised and with no blank. The last are marks of the learnt blanks.
        blanks: Whether any other cell was filled in, and then those marks.
        distance: From the training rows, as a multiple of the distance that nearly all of those are within.
        lead: How far past the last pair a row is in time, as a multiple of how far the left-out pairs were past theirs.
    """

    values: np.ndarray
    features: np.ndarray
    blanks: np.ndarray
    distance: np.ndarray
    lead: np.ndarray


@dataclasses.dataclass(frozen=True)
class Inputs:
    """The standardised features have the covariance loadings @ loadings.T + noise.

    Attributes:
        owner: The column of each feature.
        numbers: Whether a feature is a number, and not a level's bit or a part of a date.
        ends: A little beyond each standardised feature's lowest and highest value, (2, features).
        learnt: The columns whose blanks members have learnt.
        clock: If later times were judged and x holds the time: its column, its last value, and the usual lead.
    """

    mean: np.ndarray
    deviation: np.ndarray
    owner: np.ndarray
    numbers: np.ndarray
    ends: np.ndarray
    learnt: np.ndarray
    loadings: np.ndarray
    noise: float = 1.0
    usual_distance: float = 1.0
    clock: tuple[int, float, float] | None = None

    @classmethod
    def learn(cls, schema: Schema, paired: np.ndarray, unpaired: np.ndarray) -> Self:
        most = max(200, min(MAX_ROWS, 2**23 // len(schema.supports)))
        values = np.concatenate([part[:: 1 + len(part) // most] for part in (paired, unpaired)], dtype=np.float64)
        sizes = [column.features(values[:1, i]).shape[1] for i, column in enumerate(schema.columns)]
        owner = np.repeat(np.arange(values.shape[1]), sizes or 1)
        ordered = np.array([column.ordered for column in schema.columns] or [True] * len(owner))
        numbers = ordered[owner] & (np.diff(owner, prepend=-1) > 0)
        mean, deviation = moments([features := schema.features(values)])
        learnt = np.flatnonzero(ordered & (np.isnan(paired).sum(0) >= BLANKS_TO_LEARN_FROM))
        model = cls(mean, deviation, owner, numbers, np.empty(0), learnt, np.zeros((len(owner), 0)))
        extremes = [reduce(np.r_[values, [reduce(paired)]]) for reduce in (np.fmin.reduce, np.fmax.reduce)]
        standard = model._standard(features)
        extended = np.nan_to_num(np.r_[standard, model._standard(schema.features(np.array(extremes)))])
        # Rounded, since the extremes themselves are somebody's values.
        ends = np.array([np.floor(4 * extended.min(0)), np.ceil(4 * extended.max(0))]) / 4
        for _ in range(3 if np.isnan(standard).any() else 1):
            model = model._fitted(filled := model._expected(standard))
        halves = [model._fitted(filled[i::2]) for i in (0, 1)]
        distances = [half._distance(filled[1 - i :: 2]) for i, half in enumerate(halves)]
        usual = max(float(np.quantile(np.concatenate(distances), 0.995)), np.sqrt(numbers.sum() + 8))
        return dataclasses.replace(model, ends=ends, usual_distance=usual)

    def with_clock(self, paired: np.ndarray, folds: Sequence[Fold]) -> Self:
        """The time is the column that never falls along the pairs, and rises most often."""
        steps = np.diff(paired.astype(np.float64), axis=0)
        rises = (steps > 0).sum(0) * (steps >= 0).all(0) * np.isin(np.arange(len(steps.T)), self.owner[self.numbers])
        if rises.max() < len(folds):
            return self
        times = paired[:, (column := int(rises.argmax()))].astype(np.float64)
        lead = float(np.mean(np.concatenate([times[fold.held] - times[fold.train].max() for fold in folds])))
        if lead <= 0:
            return self
        # Rounded, since the last time itself is somebody's value.
        unit = 10 ** np.floor(np.log10(lead / 2))
        return dataclasses.replace(self, clock=(column, float(unit * np.round(times[-1] / unit)), lead))

    def _fitted(self, standard: np.ndarray) -> Self:
        """Probabilistic principal components (Tipping and Bishop 1999)."""
        from sklearn.utils.extmath import randomized_svd

        count, size = min(FACTORS, *standard.shape), standard.shape[1]
        _, singular, axes = randomized_svd(standard / np.sqrt(len(standard)), count, random_state=0)
        left = (np.square(standard).mean(0).sum() - np.square(singular).sum()) / max(1, size - count)
        noise = max(MIN_NOISE, float(left))
        return dataclasses.replace(self, loadings=axes.T * np.sqrt(np.maximum(singular**2 - noise, 0)), noise=noise)

    def needs_copies(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(np.delete(values, self.learnt, 1)).any(1)

    def see(self, schema: Schema, values: np.ndarray) -> Seen:
        """Fill each blank with its expected value, and bring numbers that are absurdly far out within reach."""
        values, blank = values.astype(np.float64), np.isnan(values)
        lead = (values[:, self.clock[0]] - self.clock[1]) / self.clock[2] if self.clock else np.zeros(len(values))
        standard = self._expected(self._standard(schema.features(values)))
        distance, span = self._distance(standard) / self.usual_distance, self.ends[1] - self.ends[0]
        kept = np.clip(standard, self.ends[0] - span, self.ends[1] + span)
        # A level has no expected value, and a date keeps its weekday.
        dates = [i for i, column in enumerate(schema.columns) if isinstance(column, Date)]
        columns = self.owner[self.numbers]
        moved = (kept != standard)[:, self.numbers] & ~np.isin(columns, dates)
        changed = moved | (blank[:, columns] & ~np.isin(columns, self.learnt))
        values[:, columns] = np.where(changed, (self.mean + self.deviation * kept)[:, self.numbers], values[:, columns])
        marks = blank[:, self.learnt]
        blanks = np.c_[np.delete(blank, self.learnt, 1).any(1), marks[:, :MAX_MARKS], marks[:, MAX_MARKS:].any(1)]
        return Seen(values, np.c_[kept, marks], blanks.astype(np.float64), distance, np.nan_to_num(lead))

    def copies(self, schema: Schema, values: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Each row `count` times, (rows, count, columns), with evenly spread guesses in its blanks."""
        standard = self._standard(schema.features(values))
        expected = self._expected(standard)
        drawn, result = np.repeat(expected[:, None], count, 1), np.repeat(values[:, None], count, 1).astype(np.float64)
        for rows, blank in _patterns(standard):
            own = self.loadings[blank]
            covariance = self.noise * (np.eye(len(own)) + own @ np.linalg.solve(self._gram(blank), own.T))
            variances, axes = np.linalg.eigh(covariance)
            moves = noises.normals(count, len(own), seed) @ (axes * np.sqrt(variances)).T[::-1]
            drawn[np.ix_(rows, np.arange(count), blank)] += moves
        drawn = self.mean + self.deviation * np.clip(drawn, *self.ends)
        chance = noises.uniforms(count, values.shape[1], seed + 2)
        for column in np.setdiff1d(np.flatnonzero(np.isnan(values).any(0)), self.learnt):
            rows, own = np.isnan(values[:, column]), np.flatnonzero(self.owner == column)
            if self.numbers[own[0]]:
                result[rows, :, column] = drawn[rows, :, own[0]]
                continue
            shares = np.clip(self.mean[own] + self.deviation[own] * expected[np.ix_(rows, own)], 1e-6, 1)
            shares = np.c_[shares, 1 - shares] if len(schema.columns[column].supports) == 1 else shares
            passed = (np.cumsum(shares, 1) / shares.sum(1, keepdims=True))[:, None]
            result[rows, :, column] = (chance[:, column, None] > passed).sum(-1)
        return result

    def _standard(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / np.where(self.deviation > 0, self.deviation, np.inf)

    @functools.cached_property
    def _whole_gram(self) -> np.ndarray:
        return self.loadings.T @ self.loadings + self.noise * np.eye(self.loadings.shape[1])

    def _gram(self, blank: np.ndarray) -> np.ndarray:
        return self._whole_gram - self.loadings[blank].T @ self.loadings[blank]

    def _expected(self, standard: np.ndarray) -> np.ndarray:
        result = np.nan_to_num(standard)
        for rows, blank in _patterns(standard):
            factors = np.linalg.solve(self._gram(blank), (result[rows] @ self.loadings).T)
            result[np.ix_(rows, blank)] = (self.loadings[blank] @ factors).T
        return result

    def _distance(self, standard: np.ndarray) -> np.ndarray:
        """Mahalanobis's, over the numbers."""
        numbers, own, noise = standard[:, self.numbers], self.loadings[self.numbers], self.noise + TOLERATED_VARIANCE
        along = numbers @ own
        explained = np.vecdot(along, np.linalg.solve(own.T @ own + noise * np.eye(own.shape[1]), along.T).T)
        return np.sqrt(np.maximum(np.square(numbers).sum(1) - explained, 0) / noise)


def _patterns(standard: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows that have the same blanks, and those blanks."""
    blanks, alike = np.isnan(standard), dict[bytes, list[int]]()
    for row in np.flatnonzero(blanks.any(1)):
        alike.setdefault(blanks[row].tobytes(), []).append(int(row))
    return ((np.array(rows), blanks[rows[0]]) for rows in alike.values())
