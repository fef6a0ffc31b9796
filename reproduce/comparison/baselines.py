"""Ridge regression, and a Gaussian mixture that learns from the unpaired rows too. Both choose on validation."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from reproduce.comparison.sets import LEVELS, Fitted, Split, best, in_standard_units, mixture_interval

MAX_UNPAIRED = 3000


def log_normal(errors: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    root = np.linalg.cholesky(covariance)
    return -0.5 * np.square(errors @ np.linalg.inv(root).T).sum(1) - np.log(np.sqrt(2 * np.pi) * np.diag(root)).sum()


def _linear(slope: np.ndarray, constant: np.ndarray, covariance: np.ndarray) -> Fitted:
    margins = np.outer(stats.norm.ppf(LEVELS), np.sqrt(np.diag(covariance)))[:, None]
    return Fitted(
        lambda x, y: log_normal(y - x @ slope - constant, covariance), lambda x: x @ slope + constant + margins
    )


@in_standard_units
def ridge(data: Split, seed: int) -> Fitted:
    """The covariance is that of the leave-one-out residuals, shrunk towards its diagonal."""
    x, y, candidates = data.x - data.x.mean(0), data.y - data.y.mean(0), []
    for penalty in np.logspace(-2, 3, 11):
        inverse = np.linalg.inv(x.T @ x + penalty * np.eye(x.shape[1]))
        slope, leverage = inverse @ x.T @ y, (x @ inverse * x).sum(1) + 1 / len(x)
        covariance = np.cov((y - x @ slope).T / (1 - leverage), bias=True)
        for share in (1e-6, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7):
            candidates.append(_linear(slope, data.y.mean(0) - data.x.mean(0) @ slope, _shrunk(covariance, share)))
    return best(candidates, data)


class Mixture(NamedTuple):
    """Gaussians over rows (x, y)."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def log_joint(self, rows: np.ndarray, seen: slice) -> np.ndarray:
        """ln p(component, the columns `seen`), (components, n)."""
        parts = zip(self.means[:, seen], self.covariances[:, seen, seen], strict=True)
        return np.log(self.weights)[:, None] + [log_normal(rows - mean, covariance) for mean, covariance in parts]

    def regression(self, seen: slice) -> tuple[np.ndarray, np.ndarray]:
        """For each component, the slope of all columns on those `seen`, and the covariance that is left."""
        slopes = np.linalg.solve(self.covariances[:, seen, seen], self.covariances[:, seen])
        return slopes, self.covariances - self.covariances[:, :, seen] @ slopes

    def improved(self, blocks: list[tuple[np.ndarray, slice]], prior_rows: float) -> "Mixture":
        """One step of EM, with each covariance drawn towards the shrunk pooled one as if by `prior_rows` rows."""
        counts, sums, squares = 1e-6, np.zeros_like(self.means), np.zeros_like(self.covariances)
        for rows, seen in blocks:
            shares, (slopes, left) = special.softmax(self.log_joint(rows, seen), 0), self.regression(seen)
            for k, share in enumerate(shares):
                near = share > 1e-8
                errors = rows[near] - self.means[k, seen]
                sums[k] += share[near] @ errors @ slopes[k]
                squares[k] += slopes[k].T @ (errors.T * share[near] @ errors) @ slopes[k] + share.sum() * left[k]
            counts += shares.sum(1)[:, None]
        moves = sums / counts
        scatter = squares - sums[:, :, None] * moves[:, None]
        pooled = _shrunk(scatter.sum(0) / np.sum(counts), 0.3)
        covariances = (scatter + prior_rows * pooled) / np.expand_dims(counts + prior_rows, 2)
        return Mixture(np.ravel(counts) / np.sum(counts), self.means + moves, covariances)

    def given(self, size: int) -> Fitted:
        """p(y | x), where x is the first `size` columns."""
        x_part, y_part = np.s_[:size], np.s_[size:]

        def log_prob(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            joint, marginal = self.log_joint(np.c_[x, y], np.s_[:]), self.log_joint(x, x_part)
            return special.logsumexp(joint, 0) - special.logsumexp(marginal, 0)

        def interval(x: np.ndarray) -> np.ndarray:
            (slopes, left), shares = self.regression(x_part), special.softmax(self.log_joint(x, x_part), 0)
            means = self.means[:, None, y_part] + (x - self.means[:, None, x_part]) @ slopes[:, :, y_part]
            return mixture_interval(shares, means, np.sqrt(np.diagonal(left, 0, 1, 2)[:, y_part]))

        return Fitted(log_prob, interval)


@in_standard_units
def mixture(data: Split, seed: int) -> Fitted:
    from sklearn.cluster import KMeans

    pairs, size = np.c_[data.x, data.y], data.x.shape[1]
    unpaired = [(data.x_unlabeled[:MAX_UNPAIRED], np.s_[:size]), (data.y_unlabeled[:MAX_UNPAIRED], np.s_[size:])]

    def candidates() -> Iterator[Fitted]:
        for k, prior_rows in itertools.product((1, 2, 4, 8, 16, 32), (3, 30, 100)):
            means = KMeans(k, random_state=seed).fit(pairs).cluster_centers_
            model = Mixture(np.full(k, 1 / k), means, np.array([_shrunk(np.cov(pairs.T), 1e-3)] * k))
            for step in range(1, 41):
                model = model.improved([(pairs, np.s_[:]), *unpaired], prior_rows)
                if step in (5, 10, 20, 40):
                    yield model.given(size)

    return best(candidates(), data)


def _shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * covariance + share * np.diag(np.diag(covariance))
