"""EBiEOT (arXiv 2410.02628) in its form with a Gaussian mixture. It learns from the unpaired rows too.

p(y | x) is proportional to f(y) exp(b(x) · y), where f is a mixture of diagonal Gaussians and the *tilt* b is linear.
That is again a Gaussian mixture. Its log-likelihood falls into three means, of which only the first needs pairs:

    mean of b(x) · y over the pairs + mean of ln f(y) over all y - mean of ln normaliser(x) over all x
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from reproduce.comparison.sets import Fitted, Split, best, in_standard_units, mixture_interval

COMPONENTS = 30, 250, 1000
WEIGHT_DECAYS = 0.03, 0.5
RATE, BATCH = 0.01, 256
BETAS = 0.9, 0.999
STEPS_A_CHECK, MAX_CHECKS, PATIENCE = 50, 60, 5
STARTING_DEVIATION, MIN_DEVIATION = 0.4, 3e-3
LEAST_LOG_SHARE = -30
"""Smaller shares would be denormal numbers, with which a processor is slow."""


class TiltedMixture(NamedTuple):
    """The parameters, or a gradient. `means` and `log_deviations` are (components, targets)."""

    log_weights: np.ndarray
    means: np.ndarray
    log_deviations: np.ndarray
    slopes: np.ndarray
    intercept: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return np.exp(2 * self.log_deviations)

    def tilt(self, x: np.ndarray) -> np.ndarray:
        return x @ self.slopes + self.intercept

    def log_terms_of_f(self, y: np.ndarray) -> np.ndarray:
        """(rows, components)."""
        variances = self.variances
        constants = self.log_weights - (self.means**2 / variances + np.log(2 * math.pi * variances)).sum(1) / 2
        return np.c_[y, y**2] @ np.c_[self.means / variances, -0.5 / variances].T + constants

    def log_terms_of_normaliser(self, tilt: np.ndarray) -> np.ndarray:
        return np.c_[tilt, tilt**2] @ np.c_[self.means, self.variances / 2].T + self.log_weights

    def log_prob(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        tilt = self.tilt(x)
        log_normaliser = special.logsumexp(self.log_terms_of_normaliser(tilt), 1)
        return (tilt * y).sum(1) + special.logsumexp(self.log_terms_of_f(y), 1) - log_normaliser

    def gradient(self, x: np.ndarray, y: np.ndarray, any_x: np.ndarray, any_y: np.ndarray) -> Self:
        """Of the module's formula."""
        variances, tilt = self.variances, self.tilt(any_x)
        in_f = _shares(self.log_terms_of_f(any_y)) / len(any_y)
        in_normaliser = _shares(self.log_terms_of_normaliser(tilt)) / len(any_x)
        mass, sums, squares = in_f.sum(0)[:, None], in_f.T @ any_y, in_f.T @ any_y**2
        scatter = squares - 2 * self.means * sums + mass * self.means**2
        expected_y = in_normaliser @ self.means + tilt * (in_normaliser @ variances)
        return type(self)(
            log_weights=mass[:, 0] - in_normaliser.sum(0),
            means=(sums - mass * self.means) / variances - in_normaliser.T @ tilt,
            log_deviations=scatter / variances - mass - variances * (in_normaliser.T @ tilt**2),
            slopes=x.T @ y / len(x) - any_x.T @ expected_y,
            intercept=y.mean(0) - expected_y.sum(0),
        )

    def as_fitted(self, axes: np.ndarray) -> Fitted:
        """Of a y whose coordinates along those axes it was fitted to."""

        def interval_of_a_few(x: np.ndarray) -> np.ndarray:
            tilt = self.tilt(x)
            means = (self.means[:, None] + self.variances[:, None] * tilt) @ axes.T
            deviations = np.sqrt(self.variances @ axes.T**2)
            return mixture_interval(_shares(self.log_terms_of_normaliser(tilt)).T, means, deviations)

        def interval(x: np.ndarray) -> np.ndarray:
            return np.concatenate([interval_of_a_few(rows) for rows in np.array_split(x, 1 + len(x) // 20)], 1)

        return Fitted(lambda x, y: self.log_prob(x, y @ axes), interval)


def _shares(log_terms: np.ndarray) -> np.ndarray:
    terms = np.exp(np.maximum(log_terms - log_terms.max(1, keepdims=True), LEAST_LOG_SHARE))
    return terms / terms.sum(1, keepdims=True)


@in_standard_units
def ebieot(data: Split, seed: int) -> Fitted:
    """The Gaussians are upright along y's columns, or along its principal axes."""
    covariance = np.cov(np.vstack([data.y, data.y_unlabeled]).T)
    rotations = np.eye(len(covariance)), np.linalg.eigh(covariance)[1]
    settings = itertools.product(COMPONENTS, rotations, WEIGHT_DECAYS)
    return best((_stopped_early(data, count, axes, decay, seed) for count, axes, decay in settings), data)


def _stopped_early(data: Split, components: int, axes: np.ndarray, decay: float, seed: int) -> Fitted:
    checked, scores = [], []
    for model in itertools.islice(_train(data, components, axes, decay, seed), 0, None, STEPS_A_CHECK):
        checked.append(model.as_fitted(axes))
        scores.append(checked[-1].log_prob(*data.validation).mean())
        if len(scores) == MAX_CHECKS or len(scores) - np.nanargmax(scores) > PATIENCE:
            break
    return checked[np.nanargmax(scores)]


def _train(data: Split, components: int, axes: np.ndarray, decay: float, seed: int) -> Iterator[TiltedMixture]:
    """The model before each step of Adam. The means start at rows of y, and the slopes have a weight decay."""
    generator = np.random.default_rng(seed)
    x, y = data.x.astype(np.float32), (data.y @ axes).astype(np.float32)
    every_x = np.vstack([x, data.x_unlabeled], dtype=np.float32)
    every_y = np.vstack([y, data.y_unlabeled @ axes], dtype=np.float32)
    means = generator.permutation(every_y)[:components]
    log_deviations = np.broadcast_to(np.log(STARTING_DEVIATION * every_y.std(0)), means.shape)
    slopes = np.zeros((x.shape[1], y.shape[1]), np.float32)
    model = TiltedMixture(np.zeros_like(means[:, 0]), means, log_deviations, slopes, slopes[0])
    first, second = ([np.zeros_like(part) for part in model] for _ in BETAS)

    for step in itertools.count(1):
        yield model
        batches = (rows[generator.integers(len(rows), size=BATCH)] for rows in (every_x, every_y))
        gradient = model.gradient(x, y, *batches)
        gradient = gradient._replace(slopes=gradient.slopes - decay * model.slopes)
        for mean, mean_square, part in zip(first, second, gradient, strict=True):
            mean += (1 - BETAS[0]) * (part - mean)
            mean_square += (1 - BETAS[1]) * (part**2 - mean_square)
        rate = RATE * math.sqrt(1 - BETAS[1] ** step) / (1 - BETAS[0] ** step)
        moments = zip(model, first, second, strict=True)
        model = TiltedMixture(*(part + rate * mean / (np.sqrt(square) + 1e-8) for part, mean, square in moments))
        model = model._replace(log_deviations=np.maximum(model.log_deviations, math.log(MIN_DEVIATION)))
