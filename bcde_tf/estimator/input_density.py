"""What x looks like: a Gaussian over its features. It imputes blanks, and tells how unfamiliar a row is.

A column that is blank in many pairs is not imputed for the networks. They get a mark, and learn what its blanks mean.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

from bcde_tf.data.arrays.folds import Fold
from bcde_tf.data.arrays.moments import moments
from bcde_tf.data.tables.quantities import Date
from bcde_tf.data.tables.schema import Schema
from bcde_tf.predictive import noise as shared_noise
from bcde_tf.predictive.members import Novelty

FACTORS = 32
MIN_ROWS, MAX_ROWS, MAX_VALUES = 200, 4000, 2**23
MIN_NOISE = 1e-3
IMPUTATION_ROUNDS = 3
BLANKS_TO_LEARN_FROM = 20
MAX_MARKS = 16
TOLERATED_VARIANCE = 0.05
"""Is added in every direction before distances are taken, so that a slightly broken correlation is not unfamiliar."""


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
        for which, blank in _rows_by_blanks(rows):
            factors = np.linalg.solve(self._gram_without(blank), (filled[which] @ self.loadings).T)
            filled[np.ix_(which, blank)] = (self.loadings[blank] @ factors).T
        return filled

    def deviations_of_blanks(self, blank: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Evenly spread draws of those features about their mean given the others, (count, blanks)."""
        own = self.loadings[blank]
        covariance = self.noise * (np.eye(len(own)) + own @ np.linalg.solve(self._gram_without(blank), own.T))
        variances, axes = np.linalg.eigh(covariance)
        widest_first = (axes * np.sqrt(variances)).T[::-1]
        return shared_noise.normals(count, len(own), seed) @ widest_first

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
class Clock:
    """The column of x that holds the time, its last value in the pairs, and how far ahead the left-out pairs were."""

    column: int
    last: float
    usual_horizon: float


class Prepared(NamedTuple):
    """Rows of x as members see them.

    Attributes:
        values: For the networks, with blanks only in the marked columns.
        features: For the cheap models: standardised, with no blank, and then a mark for each marked column.
        blanks: Whether any unmarked cell was imputed, and then the marks.
    """

    values: np.ndarray
    features: np.ndarray
    blanks: np.ndarray
    novelty: Novelty


@dataclasses.dataclass(frozen=True)
class InputDensity:
    """A column has one feature or several, as `Column.features` gives them.

    Attributes:
        mean, deviation: Of each feature.
        column_of: The column of each feature.
        is_number: Whether a feature is a number, and not a level's bit or a part of a date.
        ends: A little beyond each standardised feature's lowest and highest value, (2, features).
        marked: The columns whose blanks the members have learnt.
        usual_distance: The one that nearly all training rows are within.
        clock: There is one if later times were judged, and x holds the time.
    """

    mean: np.ndarray
    deviation: np.ndarray
    column_of: np.ndarray
    is_number: np.ndarray
    ends: np.ndarray
    marked: np.ndarray
    factors: FactorModel
    usual_distance: float
    clock: Clock | None = None

    @classmethod
    def fit(cls, schema: Schema, paired: np.ndarray, unpaired: np.ndarray) -> Self:
        most = int(np.clip(MAX_VALUES // len(schema.supports), MIN_ROWS, MAX_ROWS))
        values = np.concatenate([part[:: 1 + len(part) // most] for part in (paired, unpaired)], dtype=np.float64)
        features_a_column = [column.features(values[:1, i]).shape[1] for i, column in enumerate(schema.columns)]
        column_of = np.repeat(np.arange(values.shape[1]), features_a_column or 1)
        is_numeric = np.isin(np.arange(values.shape[1]), schema.numeric)
        is_first_of_its_column = np.diff(column_of, prepend=-1) > 0
        is_number = is_numeric[column_of] & is_first_of_its_column
        marked = np.flatnonzero(is_numeric & (np.isnan(paired).sum(0) >= BLANKS_TO_LEARN_FROM))

        features = schema.features(values)
        mean, deviation = moments([features])
        rows = _standardise(features, mean, deviation)
        lowest = np.fmin(np.fmin.reduce(values), np.fmin.reduce(paired))
        highest = np.fmax(np.fmax.reduce(values), np.fmax.reduce(paired))
        extremes = _standardise(schema.features(np.array([lowest, highest])), mean, deviation)
        with_extremes = np.nan_to_num(np.vstack([rows, extremes]))
        # Rounded, since the extremes themselves are somebody's values.
        ends = np.array([np.floor(4 * with_extremes.min(0)), np.ceil(4 * with_extremes.max(0))]) / 4

        factors = FactorModel(np.zeros((len(column_of), 0)))
        for _ in range(IMPUTATION_ROUNDS if np.isnan(rows).any() else 1):
            filled = factors.with_expected_values(rows)
            factors = FactorModel.fit(filled)
        return cls(mean, deviation, column_of, is_number, ends, marked, factors, _usual_distance(filled, is_number))

    def with_clock(self, paired: np.ndarray, folds: Sequence[Fold]) -> Self:
        """The time is the column that never falls along the pairs, and rises most often."""
        steps = np.diff(paired.astype(np.float64), axis=0)
        may_be_time = (steps >= 0).all(0) & np.isin(np.arange(steps.shape[1]), self.column_of[self.is_number])
        rises = np.where(may_be_time, (steps > 0).sum(0), 0)
        if rises.max() < len(folds):
            return self
        column = int(rises.argmax())
        times = paired[:, column].astype(np.float64)
        horizon = float(np.mean(np.concatenate([times[fold.held] - times[fold.train].max() for fold in folds])))
        if horizon <= 0:
            return self
        # Rounded, since the last time itself is somebody's value.
        unit = 10 ** np.floor(np.log10(horizon / 2))
        return dataclasses.replace(self, clock=Clock(column, float(unit * np.round(times[-1] / unit)), horizon))

    def needs_imputation(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(np.delete(values, self.marked, 1)).any(1)

    def prepare(self, schema: Schema, values: np.ndarray) -> Prepared:
        """Give each blank its expected value, and bring numbers that are absurdly far out within reach."""
        values = values.astype(np.float64)
        blank = np.isnan(values)
        rows = self.factors.with_expected_values(self._standardised(schema, values))
        novelty = Novelty(self.factors.distance(rows, self.is_number) / self.usual_distance, self._horizon(values))
        span = self.ends[1] - self.ends[0]
        within_reach = np.clip(rows, self.ends[0] - span, self.ends[1] + span)

        # A level has no expected value, and a date keeps its weekday.
        columns = self.column_of[self.is_number]
        dates = [i for i, column in enumerate(schema.columns) if isinstance(column, Date)]
        moved = (within_reach != rows)[:, self.is_number] & ~np.isin(columns, dates)
        imputed = blank[:, columns] & ~np.isin(columns, self.marked)
        in_own_units = (self.mean + self.deviation * within_reach)[:, self.is_number]
        values[:, columns] = np.where(moved | imputed, in_own_units, values[:, columns])

        marks = blank[:, self.marked]
        any_imputed = np.delete(blank, self.marked, 1).any(1)
        blanks = np.c_[any_imputed, marks[:, :MAX_MARKS], marks[:, MAX_MARKS:].any(1)]
        return Prepared(values, np.c_[within_reach, marks], blanks.astype(np.float64), novelty)

    def impute(self, schema: Schema, values: np.ndarray, count: int, seed: int) -> np.ndarray:
        """As `Preprocessor.impute`."""
        rows = self._standardised(schema, values)
        expected = self.factors.with_expected_values(rows)
        drawn = np.repeat(expected[:, None], count, 1)
        for which, blank in _rows_by_blanks(rows):
            drawn[np.ix_(which, np.arange(count), blank)] += self.factors.deviations_of_blanks(blank, count, seed)
        drawn = self.mean + self.deviation * np.clip(drawn, *self.ends)
        expected = self.mean + self.deviation * expected

        imputations = np.repeat(values[:, None], count, 1).astype(np.float64)
        uniforms = shared_noise.uniforms(count, values.shape[1], seed + 2)
        for column in np.setdiff1d(np.flatnonzero(np.isnan(values).any(0)), self.marked):
            which, features = np.isnan(values[:, column]), np.flatnonzero(self.column_of == column)
            if self.is_number[features[0]]:
                imputations[which, :, column] = drawn[which, :, features[0]]
            else:
                two_levels = len(schema.columns[column].supports) == 1
                imputations[which, :, column] = _levels(
                    expected[np.ix_(which, features)], two_levels, uniforms[:, column]
                )
        return imputations

    def _standardised(self, schema: Schema, values: np.ndarray) -> np.ndarray:
        return _standardise(schema.features(values), self.mean, self.deviation)

    def _horizon(self, values: np.ndarray) -> np.ndarray:
        if self.clock is None:
            return np.zeros(len(values))
        return np.nan_to_num((values[:, self.clock.column] - self.clock.last) / self.clock.usual_horizon)


def _standardise(features: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return (features - mean) / np.where(deviation > 0, deviation, np.inf)


def _usual_distance(rows: np.ndarray, is_number: np.ndarray) -> float:
    """Each half of the rows is measured by a model of the other."""
    even, odd = rows[::2], rows[1::2]
    distances = np.r_[FactorModel.fit(even).distance(odd, is_number), FactorModel.fit(odd).distance(even, is_number)]
    of_a_gaussian = np.sqrt(is_number.sum() + 8)
    return float(max(np.quantile(distances, 0.995), of_a_gaussian))


def _levels(expected_bits: np.ndarray, two_levels: bool, uniforms: np.ndarray) -> np.ndarray:
    """The level that each uniform number picks in each row. Two levels have only one bit."""
    chances = np.clip(expected_bits, 1e-6, 1)
    if two_levels:
        chances = np.c_[chances, 1 - chances]
    passed = np.cumsum(chances, 1) / chances.sum(1, keepdims=True)
    return (uniforms[:, None] > passed[:, None]).sum(-1)


def _rows_by_blanks(rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The numbers of rows that have the same blanks, and a mask of those blanks."""
    blanks = np.isnan(rows)
    alike: dict[bytes, list[int]] = {}
    for row in np.flatnonzero(blanks.any(1)):
        alike.setdefault(blanks[row].tobytes(), []).append(int(row))
    for numbers in alike.values():
        yield np.array(numbers), blanks[numbers[0]]
