"""What x looks like: a Gaussian copula over its features. It imputes blanks, and tells how unfamiliar a row is.

A column that is blank in many pairs is not imputed for the networks. They get a mark, and learn what its blanks mean.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bcde_tf.data.arrays.folds import Fold
from bcde_tf.data.arrays.moments import moments, rounded_outwards, standardised
from bcde_tf.data.tables.quantities import Date
from bcde_tf.data.tables.schema import Schema
from bcde_tf.estimator.gaussians import FactorModel, NormalScores, rows_by_blanks
from bcde_tf.estimator.novelty import Region
from bcde_tf.predictive import noise as shared_noise
from bcde_tf.predictive.members import Novelty

MIN_ROWS, MAX_ROWS, MAX_VALUES = 200, 4000, 2**23
IMPUTATION_ROUNDS = 3
BLANKS_TO_LEARN_FROM = 20
MAX_MARKS = 16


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
        scores, factors: The copula's margins, and its Gaussian.
        region: That of the pairs, without the unpaired rows.
        clock: There is one if later times were judged, and x holds the time.
    """

    mean: np.ndarray
    deviation: np.ndarray
    column_of: np.ndarray
    is_number: np.ndarray
    ends: np.ndarray
    marked: np.ndarray
    scores: NormalScores
    factors: FactorModel
    region: Region
    clock: Clock | None = None

    @classmethod
    def fit(cls, schema: Schema, paired: np.ndarray, unpaired: np.ndarray) -> Self:
        most = int(np.clip(MAX_VALUES // len(schema.supports), MIN_ROWS, MAX_ROWS))
        some_pairs, some_unpaired = (part[:: 1 + len(part) // most] for part in (paired, unpaired))
        values = np.concatenate([some_pairs, some_unpaired], dtype=np.float64)
        features_a_column = [column.features(values[:1, i]).shape[1] for i, column in enumerate(schema.columns)]
        column_of = np.repeat(np.arange(values.shape[1]), features_a_column or 1)
        is_numeric = np.isin(np.arange(values.shape[1]), schema.numeric)
        is_first_of_its_column = np.diff(column_of, prepend=-1) > 0
        is_number = is_numeric[column_of] & is_first_of_its_column
        marked = np.flatnonzero(is_numeric & (np.isnan(paired).sum(0) >= BLANKS_TO_LEARN_FROM))

        features = schema.features(values)
        mean, deviation = moments([features])
        rows = standardised(features, mean, deviation)
        ends = rounded_outwards(_extremes(schema, mean, deviation, values, paired))

        scores = NormalScores.fit(rows, is_number, ends)
        scored = scores.of(rows)
        factors = FactorModel(np.zeros((len(column_of), 0)))
        for _ in range(IMPUTATION_ROUNDS if np.isnan(rows).any() else 1):
            factors = FactorModel.fit(factors.with_expected_values(scored))

        # A stray value must not make its like familiar.
        tame = np.where(schema.in_tails(some_pairs), np.nan, some_pairs)
        of_pairs = _filled(standardised(schema.features(tame), mean, deviation), scores, factors)
        region = Region.fit(of_pairs, is_number, _extremes(schema, mean, deviation, tame, paired))
        return cls(mean, deviation, column_of, is_number, ends, marked, scores, factors, region)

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
        """Give each blank its median, and bring numbers that are absurdly far out within reach."""
        values = values.astype(np.float64)
        blank = np.isnan(values)
        rows = _filled(self._standardised(schema, values), self.scores, self.factors)
        novelty = Novelty(self.region.distance(rows, self.is_number), self._horizon(values), np.zeros((len(rows), 1)))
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
        rows = self.scores.of(self._standardised(schema, values))
        expected = self.factors.with_expected_values(rows)
        drawn = np.repeat(expected[:, None], count, 1)
        for which, blank in rows_by_blanks(rows):
            drawn[np.ix_(which, np.arange(count), blank)] += self.factors.deviations_of_blanks(blank, count, seed)
        drawn = self.mean + self.deviation * np.clip(self.scores.inverse(drawn), *self.ends)
        expected = self.mean + self.deviation * expected

        imputations = np.repeat(values[:, None], count, 1).astype(np.float64)
        numbers = self.column_of[self.is_number]
        is_imputed = np.isnan(values[:, None, numbers]) & ~np.isin(numbers, self.marked)
        imputations[..., numbers] = np.where(is_imputed, drawn[..., self.is_number], imputations[..., numbers])
        for column in np.setdiff1d(np.flatnonzero(np.isnan(values).any(0)), numbers):
            which, features = np.isnan(values[:, column]), np.flatnonzero(self.column_of == column)
            two_levels = len(schema.columns[column].supports) == 1
            uniforms = shared_noise.uniforms(count, values.shape[1], seed + 2)[:, column]
            imputations[which, :, column] = _levels(expected[np.ix_(which, features)], two_levels, uniforms)
        return imputations

    def _standardised(self, schema: Schema, values: np.ndarray) -> np.ndarray:
        return standardised(schema.features(values), self.mean, self.deviation)

    def _horizon(self, values: np.ndarray) -> np.ndarray:
        if self.clock is None:
            return np.zeros(len(values))
        return np.nan_to_num((values[:, self.clock.column] - self.clock.last) / self.clock.usual_horizon)


def _filled(rows: np.ndarray, scores: NormalScores, factors: FactorModel) -> np.ndarray:
    """Standardised rows, with each blank's median given the other features. That of a level's bit is its chance."""
    filled, with_blanks = rows.copy(), np.isnan(rows).any(1)
    if with_blanks.any():
        medians = scores.inverse(factors.with_expected_values(scores.of(rows[with_blanks])))
        filled[with_blanks] = np.where(np.isnan(rows[with_blanks]), medians, rows[with_blanks])
    return filled


def _extremes(
    schema: Schema, mean: np.ndarray, deviation: np.ndarray, sample: np.ndarray, whole: np.ndarray
) -> np.ndarray:
    """Each standardised feature's lowest and highest value, in a sample of rows and at the extremes of the `whole`."""
    extremes = np.fmin.reduce(whole), np.fmax.reduce(whole)
    rows = standardised(schema.features(np.vstack([sample, *extremes])), mean, deviation)
    return np.nan_to_num([np.fmin.reduce(rows), np.fmax.reduce(rows)])


def _levels(expected_bits: np.ndarray, two_levels: bool, uniforms: np.ndarray) -> np.ndarray:
    """The level that each uniform number picks in each row. Two levels have only one bit."""
    chances = np.clip(expected_bits, 1e-6, 1)
    if two_levels:
        chances = np.c_[chances, 1 - chances]
    passed = np.cumsum(chances, 1) / chances.sum(1, keepdims=True)
    return (uniforms[:, None] > passed[:, None]).sum(-1)
