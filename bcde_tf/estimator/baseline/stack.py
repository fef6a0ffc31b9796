"""The stack's final estimator: from the cheap models' predictions to a location and a scale."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bcde_tf.data.arrays.moments import rounded_outwards
from bcde_tf.estimator import shares
from bcde_tf.estimator.baseline.regressors import Forest, Linear, Regressor
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import LocationScale

MAX_FEATURE = 3.0
MAX_LOGIT = 7.0
MIN_FEATURE_SPREAD = 0.1
"""A feature that hardly varies only tells the folds apart."""
SCALE_PENALTY, LOGIT_PENALTY = 10.0, 0.5
INTERCEPT_PENALTY = 0.05
"""As a multiple of those."""
ITERATIONS = 25
NOISE_FACTORS = 0.4, 5.0
ROWS_AT_ONCE = 512


class Predictions(NamedTuple):
    """Of each cheap model, (models, rows, columns), and the spread of a forest's trees, (rows, columns)."""

    means: np.ndarray
    tree_spread: np.ndarray

    @classmethod
    def of(cls, regressors: Sequence[Regressor], x: np.ndarray) -> Self:
        means, tree_spread = [], None
        for regressor in regressors:
            if isinstance(regressor, Forest):
                trees = regressor.predict_each_tree(x)
                means.append(trees.mean(1))
                tree_spread = trees.std(1)
            else:
                means.append(regressor.predict(x))
        return cls(np.array(means), np.zeros_like(means[0]) if tree_spread is None else tree_spread)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.means[:, rows], self.tree_spread[rows])


@dataclasses.dataclass(frozen=True)
class FinalEstimator:
    """The location is a weighted mean.

    The log-scale, or for a bit the logit, is linear in a few features of difficulty.

    Attributes:
        shares: Of each cheap model.
        limits: The lowest and the highest prediction that counts, (2, columns).
        floor: Added to spreads before their logarithm is taken, (columns,).
        feature_mean, feature_spread: (columns, features).
        slopes: On 1 and the standardised features, (columns, 1 + features).
    """

    shares: np.ndarray
    limits: np.ndarray
    bits: np.ndarray
    floor: np.ndarray
    feature_mean: np.ndarray
    feature_spread: np.ndarray
    slopes: np.ndarray

    def predict(self, predictions: Predictions, blanks: np.ndarray) -> LocationScale:
        """`blanks` says which cells of x were imputed, as `input_density.Prepared` does."""
        linear_predictor = np.vecdot(self.design_matrix(predictions, blanks), self.slopes)
        # A bit is 1 where a standard logistic around its location is above a half.
        location_of_a_bit = 0.5 + np.clip(linear_predictor, -MAX_LOGIT, MAX_LOGIT)
        location = np.where(self.bits, location_of_a_bit, self.mean(predictions))
        return LocationScale(location, np.exp(np.where(self.bits, 0, linear_predictor)))

    def mean(self, predictions: Predictions) -> np.ndarray:
        return np.tensordot(self.shares, np.clip(predictions.means, *self.limits), 1)

    def features(self, predictions: Predictions, blanks: np.ndarray) -> np.ndarray:
        """(rows, columns, features). A bit has only its mean, as it is and as a logit."""
        mean = self.mean(predictions)
        squares = np.square(np.clip(predictions.means, *self.limits) - mean)
        log_model_spread = np.log(np.sqrt(np.tensordot(self.shares, squares, 1)) + self.floor)
        log_tree_spread = np.log(predictions.tree_spread + self.floor)
        logit = special.logit(np.clip(mean, 0.02, 0.98))
        own = [mean, np.where(self.bits, logit, log_model_spread), np.where(self.bits, 0, log_tree_spread)]
        return np.concatenate([np.stack(own, -1), np.where(self.bits[:, None], 0, blanks[:, None])], -1)

    def design_matrix(self, predictions: Predictions, blanks: np.ndarray) -> np.ndarray:
        standardised = (self.features(predictions, blanks) - self.feature_mean) / self.feature_spread
        return np.concatenate([np.ones_like(standardised[..., :1]), standardised.clip(-MAX_FEATURE, MAX_FEATURE)], -1)


@dataclasses.dataclass(frozen=True)
class Baseline:
    """For each group of columns: their numbers, their cheap models and their final estimator.

    Attributes:
        noise: From the clipped features to a factor on each scale, if some x are noisier than the final estimators
            can tell. The clip keeps a few rows with a rare flag from deciding its noise.
    """

    stacks: tuple[tuple[np.ndarray, tuple[Regressor, ...], FinalEstimator], ...]
    noise: Linear | None = None

    def predict(self, features: np.ndarray, blanks: np.ndarray) -> LocationScale:
        size = sum(len(columns) for columns, _, _ in self.stacks)
        location, scale = np.empty((2, len(features), size))
        for start in range(0, len(features), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            for columns, regressors, final in self.stacks:
                predictions = Predictions.of(regressors, features[rows])
                location[rows, columns], scale[rows, columns] = final.predict(predictions, blanks[rows])
        if self.noise:
            scale *= np.clip(self.noise.predict(features.clip(-MAX_FEATURE, MAX_FEATURE)), *NOISE_FACTORS)
        return LocationScale(location, scale)


def fit_final_estimator(
    predictions: Predictions,
    y: np.ndarray,
    blanks: np.ndarray,
    weights: np.ndarray,
    links: Links,
    constant_scale: bool = False,
) -> FinalEstimator:
    """From predictions of fits that left each row out. A blank target has the weight 0."""
    cell_weights = np.where(np.isnan(y), 0, weights[:, None])
    y = np.nan_to_num(y)
    limits = _limits(y)
    residuals = ((np.clip(predictions.means, *limits) - y) * np.sqrt(cell_weights)).transpose(1, 0, 2)
    model_shares = shares.by_least_squares(residuals @ residuals.swapaxes(1, 2))
    unset = np.empty(0)
    final = FinalEstimator(model_shares, limits, links.bits, unset, unset, unset, unset)

    # A whole number is uncertain by its cell, however exact the models are.
    least_error = np.where(links.rounded, 0.1 / np.maximum(links.spread, 1), 1e-4)
    errors = np.hypot(y - final.mean(predictions), least_error)
    mean_error = ((cell_weights * errors).sum(0) + 1e-3) / (cell_weights.sum(0) + 1e-3)
    final = dataclasses.replace(final, floor=0.1 * mean_error)

    features = final.features(predictions, blanks)
    spread = np.maximum(features.std(0), MIN_FEATURE_SPREAD)
    final = dataclasses.replace(final, feature_mean=features.mean(0), feature_spread=spread)

    design = final.design_matrix(predictions, blanks)
    if constant_scale:
        design[:, ~links.bits, 1:] = 0
    responses = np.where(links.bits, y, errors)
    prior_intercepts = np.where(links.bits, 0, np.log(mean_error))
    slopes = _fit_glms(design.swapaxes(0, 1), responses.T, cell_weights.T, links.bits, prior_intercepts)
    return dataclasses.replace(final, slopes=slopes)


def _limits(y: np.ndarray) -> np.ndarray:
    """The whole range beyond each end."""
    low, high = y.min(0), y.max(0)
    return rounded_outwards(np.array([2 * low - high, 2 * high - low]))


def _fit_glms(
    design: np.ndarray, responses: np.ndarray, weights: np.ndarray, bits: np.ndarray, prior_intercepts: np.ndarray
) -> np.ndarray:
    """A penalised logistic regression for each bit, and a gamma regression with a log link for each other column.

    Arrays have the columns first. This is Fisher scoring for all of them at once, since y may have thousands of
    columns, and scikit-learn would fit one at a time.
    """
    columns, _, size = design.shape
    penalty = np.where(bits, LOGIT_PENALTY, SCALE_PENALTY)[:, None] * np.r_[INTERCEPT_PENALTY, np.ones(size - 1)]
    prior = np.c_[prior_intercepts, np.zeros((columns, size - 1))]
    slopes = prior.copy()
    for _ in range(ITERATIONS):
        linear_predictor = np.matvec(design, slopes)
        chance = special.expit(linear_predictor)
        # Capped, so that one large error does not decide the scale.
        relative_error = np.minimum(responses * np.exp(-linear_predictor.clip(-30)), 10)
        score = np.where(bits[:, None], responses - chance, relative_error - 1)
        information = np.where(bits[:, None], chance * (1 - chance) + 1e-3, 1.3)
        gradient = np.vecmat(score * weights, design) - penalty * (slopes - prior)
        hessian = design.swapaxes(1, 2) * (information * weights)[:, None] @ design + penalty[..., None] * np.eye(size)
        slopes += np.linalg.solve(hessian, gradient[..., None])[..., 0].clip(-1, 1)
    return slopes
