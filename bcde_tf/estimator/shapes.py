"""The plain shape of a guide's residuals: their correlations, and a small mixture for their skew and tails."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bcde_tf.data.arrays import folds
from bcde_tf.predictive.components import LOGISTIC_VARIANCE
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Shape

SHRINKAGES = (0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)
MAX_CORRELATED = 2000
MAX_CLUSTERED = 8
ROWS_A_CLUSTER = 25
PRIOR_ROWS = 3
TEMPERATURE = 5.0
"""Fits that are within about this many nats of the best are averaged with it."""
SCALES, SCALE_SHARES = np.array([0.75, 1.0, 1.4]), np.array([0.3, 0.5, 0.2])
"""With many columns, whole rows are only nearer or further."""
OUTLIER_SCALE, OUTLIER_SHARE = 3.0, 0.01


def fit(residuals: np.ndarray, weights: np.ndarray, links: Links, gaussian: bool = False) -> Shape:
    """`residuals` are in units of the guide's scale, with NaN for a blank. With `gaussian`, there is one component."""
    numbers = ~links.are("bit") & (links.spread > 0)
    counts = ~np.isnan(residuals) * numbers * weights[:, None]
    residuals = np.where(counts > 0, residuals, 0)
    deviation = np.sqrt(((counts * residuals**2).sum(0) + 1) / (counts.sum(0) + 1))
    mixed = np.flatnonzero(numbers & ~links.rounded)
    mixed = mixed if 1 < len(mixed) <= MAX_CORRELATED else mixed[:0]
    unmixing = _root(residuals[:, mixed] / deviation[mixed] * np.sqrt(counts[:, mixed])) * deviation[mixed]
    axes = _Axes(np.where(np.isin(np.arange(len(numbers)), mixed), 1, deviation), mixed, unmixing)

    loc, scale, shares = np.zeros((1, len(numbers))), np.ones((1, len(numbers))), np.ones(1)
    if not gaussian and numbers.sum() > MAX_CLUSTERED:
        loc, scale, shares = loc.repeat(len(SCALES), 0), SCALES[:, None] * scale, SCALE_SHARES
    elif not gaussian and numbers.any():
        # Targets may be correlated only through their modes. Then each mode is upright, and whitening would tilt it.
        options = [axes, _Axes(deviation, mixed[:0], np.eye(0))][: 1 + bool(len(mixed))]
        along = residuals / deviation @ np.linalg.svd(residuals / deviation, full_matrices=False)[2][0]
        found = [(each, _averaged(each.standard(residuals), counts, along)) for each in options]
        axes, (loc, scale, shares, _) = max(found, key=lambda pair: pair[1].merit - pair[0].cost(counts))
        # Through a logarithm, a rare wide component would decide the mean.
        outlier = np.where(links.bounded & (links.knee > 0.1 * links.spread), OUTLIER_SCALE / 2, OUTLIER_SCALE)
        loc, scale = np.r_[loc, 0 * loc[:1]], np.r_[scale, outlier[None]]
        shares = np.r_[shares * (1 - OUTLIER_SHARE), OUTLIER_SHARE]
    loc, scale = loc * axes.deviation, scale * axes.deviation / np.where(links.coarse, np.sqrt(LOGISTIC_VARIANCE), 1)
    return Shape(np.where(numbers, loc, 0).T, np.where(numbers, scale, 1).T, np.log(shares), *axes[1:])


class _Axes(NamedTuple):
    """Coordinates in which the residuals have a deviation of 1, and the `mixed` ones no correlation."""

    deviation: np.ndarray
    mixed: np.ndarray
    unmixing: np.ndarray

    def standard(self, residuals: np.ndarray) -> np.ndarray:
        standard = residuals / self.deviation
        standard[:, self.mixed] = standard[:, self.mixed] @ np.linalg.inv(self.unmixing)
        return standard

    def cost(self, counts: np.ndarray) -> float:
        """What a merit loses in the residuals' own units, with 1 for each correlation."""
        rows, size = counts.sum(0), len(self.mixed)
        stretch = rows[self.mixed].sum() / max(size, 1) * np.linalg.slogdet(self.unmixing)[1]
        return float(rows @ np.log(self.deviation) + stretch + size * (size - 1) / 2)


def _root(standard: np.ndarray) -> np.ndarray:
    """The symmetric root of the correlations, shrunk towards none as far as left-out rows like best."""

    def spectrum(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        unit = rows / (np.linalg.norm(rows, axis=0) + 1e-12)
        values, axes = np.linalg.eigh(unit.T @ unit)
        return np.array([(1 - each) * values.clip(0) + each for each in SHRINKAGES]), axes

    if not standard.size:
        return np.eye(standard.shape[1])
    losses = np.zeros(len(SHRINKAGES))
    for train, held in folds.shuffled(len(standard), 0):
        values, axes = spectrum(standard[train])
        losses += np.square(standard[held] @ axes).sum(0) @ (1 / values).T + len(held) * np.log(values).sum(1)
    values, axes = spectrum(standard)
    return axes * np.sqrt(values[losses.argmin()]) @ axes.T


class _Clusters(NamedTuple):
    """`merit` is the log-likelihood less the number of parameters."""

    loc: np.ndarray
    scale: np.ndarray
    shares: np.ndarray
    merit: float


def _averaged(standard: np.ndarray, counts: np.ndarray, along: np.ndarray) -> _Clusters:
    """Fits of up to three clusters, as one mixture."""
    sizes = range(1, 1 + int(np.clip(len(standard) // ROWS_A_CLUSTER, 1, 3)))
    fits = [_clusters(standard, counts, size, start) for size in sizes for start in (None, along)[:size]]
    loc, scale, shares = (np.concatenate(parts) for parts in zip(*(each[:3] for each in fits), strict=True))
    says = special.softmax([each.merit / TEMPERATURE for each in fits])
    shares = shares * np.repeat(says, [len(each.shares) for each in fits])
    kept = shares > 1e-3
    return _Clusters(loc[kept], scale[kept], shares[kept] / shares[kept].sum(), max(each.merit for each in fits))


def _clusters(standard: np.ndarray, counts: np.ndarray, size: int, along: np.ndarray | None) -> _Clusters:
    """Diagonal Gaussians by EM, each drawn towards the standard one. They start apart `along` a line, or nested."""
    loc, variance = np.zeros((size, standard.shape[1])), np.ones((size, standard.shape[1]))
    if along is None:
        variance *= np.geomspace(0.3, 2, size)[:, None]
    else:
        loc = np.array([standard[rows].mean(0) for rows in np.array_split(np.argsort(along), size)])
    shares = np.full(size, 1 / size)
    for _ in range(30):
        each = np.square(standard[:, None] - loc) / variance + np.log(variance)
        joint = np.log(shares) - 0.5 * (each * (counts > 0)[:, None]).sum(-1)
        claims = special.softmax(joint, 1)
        rows = claims.T @ counts + PRIOR_ROWS
        loc = claims.T @ (counts * standard) / rows
        squares = np.einsum("nk,nd,nkd->kd", claims, counts, np.square(standard[:, None] - loc))
        variance, shares = (squares + 0.5 * PRIOR_ROWS) / (rows - 0.5 * PRIOR_ROWS), rows.max(1) / rows.max(1).sum()
    merit = special.logsumexp(joint, 1) @ counts.max(1) - size * (1 + 2 * counts.any(0).sum())
    return _Clusters(loc, np.sqrt(variance), shares, float(merit))
