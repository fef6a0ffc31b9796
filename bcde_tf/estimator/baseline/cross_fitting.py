"""Fitting the baseline on folds: each target's link, the cheap models, and the final estimator."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bcde_tf.data.arrays import folds as splits
from bcde_tf.data.arrays.folds import Fold, Folds
from bcde_tf.data.arrays.moments import moments
from bcde_tf.estimator import shares
from bcde_tf.estimator.baseline import learners
from bcde_tf.estimator.baseline.learners import Learner, Rows
from bcde_tf.estimator.baseline.regressors import Linear
from bcde_tf.estimator.baseline.stack import (
    MAX_FEATURE,
    NOISE_FACTORS,
    Baseline,
    FinalEstimator,
    Predictions,
    fit_final_estimator,
)
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import LocationScale

MAX_SEPARATE_NUMBERS, MAX_SEPARATE_BITS = 6, 3
"""Up to this many each get cheap models of their own. More share theirs."""
GAIN_TO_SOFTEN_MANY = 0.03
"""Columns that share their models keep a sharp link unless another lowers their loss by this share."""
LEVELS = np.arange(1, 40, 2) / 40
MAX_ERROR = 8.0
"""In scales. A larger one counts as this, so that it does not decide where x is noisy."""
ROWS_AT_ONCE = 1000


class CrossFitted(NamedTuple):
    """The baseline, and its predictions of the pairs from fits that left each out.

    Attributes:
        of_each_model: The same of each cheap model by itself, with one scale for all rows.
    """

    baseline: Baseline
    left_out: LocationScale
    of_each_model: dict[str, LocationScale]


@dataclasses.dataclass(frozen=True)
class CrossFitter:
    """The pairs as the cheap models see them.

    Attributes:
        features, blanks: Those of `input_density.Prepared`.
        y: The targets as networks see them.
        dequantised: The same, with each whole number at a random place in its cell.
        thoroughness: As for `learners.choose`.
        after_a_fit: Shows progress.
    """

    features: np.ndarray
    blanks: np.ndarray
    y: np.ndarray
    dequantised: np.ndarray
    weights: np.ndarray
    folds: Folds
    thoroughness: float
    seed: int
    after_a_fit: Callable[[], None]

    def choose_links(self, links: Links) -> Links:
        """Each bounded column gets the one of three softnesses that scores best when left out."""
        to_bound = np.fmin(self.dequantised - links.low, links.high - self.dequantised) + np.where(
            links.rounded, 0.5, 0
        )
        to_bound = to_bound[self.folds.train]
        to_bound = np.where(links.clipped & ~np.isnan(to_bound).all(0), to_bound, 1)
        nearest, median, furthest = np.nanquantile(to_bound, [0, 0.5, 1], 0)
        _, deviation = moments([self.dequantised])
        sharp = np.maximum(0.02 * np.minimum(deviation, median), 1e-300)
        candidates = [self._with_softness(links, softness) for softness in (sharp, median, 4 * furthest)]

        softness = sharp.copy()
        matters = links.clipped & (furthest > 2 * nearest)
        for group in _groups(links):
            columns = group[matters[group]]
            if not len(columns):
                continue
            losses = np.array([self._pinball_loss(candidate, columns) for candidate in candidates])
            if len(columns) > 1:
                losses[0] *= 1 - GAIN_TO_SOFTEN_MANY
            softness[columns] = np.choose(losses.argmin(0), [candidate.softness[columns] for candidate in candidates])
        return self._with_softness(links, softness)

    def _with_softness(self, links: Links, softness: np.ndarray) -> Links:
        """Also standardised.

        Bits are not, and nor are values of an unknown kind, which must reach their likelihood intact.
        """
        links = dataclasses.replace(links, softness=softness)
        centre, spread = moments([links.transform(self.dequantised[self.folds.train])])
        spread = np.where(links.rounded & (spread == 0), 1, spread)
        intact = links.bits | (links.kind == "other")
        return dataclasses.replace(links, centre=np.where(intact, 0, centre), spread=np.where(intact, 1, spread))

    def _pinball_loss(self, links: Links, columns: np.ndarray) -> np.ndarray:
        """Of each of those columns, in its own units, from quick fits."""
        links, train = links.take(columns), self.folds.train
        y = links.transform(self.dequantised[:, columns])
        names = ("mean", "ridge") if len(columns) > 1 else ("mean", "ridge", "forest", "process")
        predictions = self._cross_val_predict(self._quick_learners(names, len(columns)), y, self.folds.every)
        final = self._fit_final(predictions, y, links)
        location, scale = final.predict(predictions.take(train), self.blanks[train])
        residual_quantiles = np.nanquantile((y[train] - location) / scale, LEVELS, 0)[:, None]
        excess = self.y[train][:, columns] - links.value(location + scale * residual_quantiles)
        return np.nansum(pinball(excess, LEVELS[:, None, None]) * self.weights[train, None], (0, 1))

    def fit(self, links: Links) -> CrossFitted:
        targets = np.where(links.discrete, links.transform(self.y), links.transform(self.dequantised))
        stacks, left_out = [], _unset(targets.shape)
        of_each_model: dict[str, LocationScale] = {}
        for columns in _groups(links):
            y, own_links = targets[:, columns], links.take(columns)
            chosen = learners.choose(self.features.shape[1], len(columns), self.thoroughness, self.seed)
            folds = self.folds.every_for_bits if own_links.bits.all() else self.folds.every
            predictions = self._cross_val_predict(chosen, y, folds)
            final = self._fit_final(predictions, y, own_links)
            _put(left_out, columns, final.predict(predictions, self.blanks))

            # A model with no share is not fitted again, unless it imputes blanks or gives the trees' spread.
            kept = (final.shares > 0) | np.isin(list(chosen), ("ridge", "forest"))
            refitted = {name: chosen[name] for name, keep in zip(chosen, kept, strict=True) if keep}
            regressors = learners.fit_all(refitted, Rows(self.features, y, self.weights).take(self.folds.train))
            stacks.append((columns, regressors, dataclasses.replace(final, shares=final.shares[kept])))

            for name, means in zip(chosen, predictions.means, strict=True):
                alone = Predictions(means[None], np.zeros_like(means))
                found = self._fit_final(alone, y, own_links, constant_scale=True).predict(alone, self.blanks)
                _put(of_each_model.setdefault(name, _unset(targets.shape)), columns, found)
        of_all_columns = {name: found for name, found in of_each_model.items() if not np.isnan(found.location).any()}
        clipped = dataclasses.replace(self, features=self.features.clip(-MAX_FEATURE, MAX_FEATURE))
        noise, factors = clipped.fit_noise(abs(targets - left_out.location) / left_out.scale, links)
        left_out = left_out._replace(scale=left_out.scale * factors)
        return CrossFitted(Baseline(tuple(stacks), noise), left_out, of_all_columns)

    def fit_noise(self, errors: np.ndarray, links: Links) -> tuple[Linear | None, np.ndarray]:
        """A ridge regression of the errors' sizes, and its left-out factors. It counts only where it clearly helps."""
        train, factors = self.folds.train, np.ones(errors.shape)
        slopes, intercept = np.zeros((self.features.shape[1], len(links))), np.ones(len(links))
        numbers = np.flatnonzero(~links.bits & links.varies & (np.isfinite(errors[train]).sum(0) > learners.MIN_ROWS))
        for column in numbers if len(numbers) <= MAX_SEPARATE_NUMBERS else ():
            sizes = np.minimum(errors[:, [column]], MAX_ERROR)
            sizes = sizes / max(np.nanmean(sizes[train]), 1e-9)
            ridge: dict[str, Learner] = {"ridge": learners.ridge}
            own = np.clip(self._cross_val_predict(ridge, sizes, self.folds.every).means[0], *NOISE_FACTORS)
            known = train[np.isfinite(sizes[train, 0])]
            # The log-likelihoods are a Laplace distribution's.
            if shares.is_behind(-sizes[known, 0], (-sizes / own - np.log(own))[known, 0], standard_errors=2):
                (fitted,) = learners.fit_all(ridge, Rows(self.features, sizes, self.weights).take(train))
                assert isinstance(fitted, Linear)
                slopes[:, [column]], intercept[[column]], factors[:, [column]] = fitted.slopes, fitted.intercept, own
        return Linear(slopes, intercept) if slopes.any() else None, factors

    def neighbour_penalty(self, links: Links) -> float:
        """How many times as large the least error is on blocks of neighbouring rows as on shuffled ones."""
        fullest_columns = np.argsort(np.isnan(self.y).sum(0), kind="stable")[:MAX_SEPARATE_NUMBERS]
        y, train = links.transform(self.y)[:, fullest_columns], self.folds.train
        quick = self._quick_learners(("ridge", "forest"), len(fullest_columns))

        def least_error(folds: Sequence[Fold]) -> float:
            errors = abs(self._cross_val_predict(quick, y, folds).means - y)
            return float(np.nansum(errors[:, train], (1, 2)).min())

        return least_error(splits.blocks(len(train))) / max(least_error(splits.shuffled(len(train), self.seed)), 1e-9)

    def _quick_learners(self, names: Sequence[str], targets: int) -> dict[str, Learner]:
        chosen = learners.choose(self.features.shape[1], targets, 0, self.seed)
        return {name: chosen[name] for name in names}

    def _cross_val_predict(self, chosen: Mapping[str, Learner], y: np.ndarray, folds: Sequence[Fold]) -> Predictions:
        means, tree_spread = np.zeros((len(chosen), *y.shape)), np.zeros(y.shape)
        for train, held in folds:
            regressors = learners.fit_all(chosen, Rows(self.features, y, self.weights).take(train))
            for rows in np.array_split(held, 1 + len(held) // ROWS_AT_ONCE):
                means[:, rows], tree_spread[rows] = Predictions.of(regressors, self.features[rows])
            self.after_a_fit()
        return Predictions(means, tree_spread)

    def _fit_final(
        self, predictions: Predictions, y: np.ndarray, links: Links, constant_scale: bool = False
    ) -> FinalEstimator:
        train = self.folds.train
        return fit_final_estimator(
            predictions.take(train), y[train], self.blanks[train], self.weights[train], links, constant_scale
        )


def dequantise(y: np.ndarray, links: Links, seed: int) -> np.ndarray:
    """Whole numbers at random places in their cells, so that a density over them is a fair one.

    Bits stay as they are.
    """
    moved = links.rounded & ~links.bits
    if not moved.any():
        return 1.0 * y
    return y + np.where(moved, np.random.default_rng(seed).uniform(-0.499, 0.499, y.shape), 0)


def pinball(excess: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The loss of a quantile at that level, which the truth exceeds by that much."""
    return excess * np.where(excess < 0, level - 1, level)


def _groups(links: Links) -> Iterator[np.ndarray]:
    """The columns that share their cheap models."""
    for among, most_separate in ((~links.bits, MAX_SEPARATE_NUMBERS), (links.bits, MAX_SEPARATE_BITS)):
        columns = np.flatnonzero(among)
        yield from columns[:, None] if len(columns) <= most_separate else [columns]


def _unset(shape: tuple[int, ...]) -> LocationScale:
    return LocationScale(np.full(shape, np.nan), np.full(shape, np.nan))


def _put(whole: LocationScale, columns: np.ndarray, part: LocationScale) -> None:
    whole.location[:, columns], whole.scale[:, columns] = part
