"""The baseline as a member: its residuals have correlations, and one small mixture for their skew and tails."""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import special

from bcde_tf.data.arrays import folds
from bcde_tf.predictive.components import STANDARD_VARIANCE, Family
from bcde_tf.predictive.emission import Emission, Mixtures
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import Context, Known
from bcde_tf.predictive.whitened import Whitening

SHRINKAGES = (0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1.0)
MAX_CORRELATED = 2000
MAX_CLUSTERED = 8
MAX_CLUSTERS, ROWS_A_CLUSTER = 3, 25
PRIOR_ROWS = 3
ITERATIONS = 30
TEMPERATURE = 5.0
"""Fits that are within about this many nats of the best are averaged with it."""
SCALES, SCALE_WEIGHTS = np.array([0.75, 1.0, 1.4]), np.array([0.3, 0.5, 0.2])
"""With many columns, whole rows are only nearer or further."""
OUTLIER_SCALE, OUTLIER_WEIGHT = 3.0, 0.01


@dataclasses.dataclass(frozen=True)
class ResidualMixture:
    """The baseline's location, plus its scale times a residual from a mixture that all rows share.

    Each cluster of the mixture takes the place of a draw of z.

    Attributes:
        loc, scale: The clusters' coordinates, (columns, clusters).
        whitened, unmixing: The fields of a `Whitening`.
    """

    loc: np.ndarray
    scale: np.ndarray
    log_weight: np.ndarray
    whitened: np.ndarray
    unmixing: np.ndarray
    has_latent = False

    @property
    def from_draws(self) -> np.ndarray:
        return np.zeros(len(self.loc), bool)

    def emit(self, context: Context, draws: int = 0, seed: int = 0) -> Emission:
        rows, (columns, clusters) = len(context.x), self.loc.shape
        fields = self.loc, self.scale, np.zeros_like(self.loc)
        shape = rows, columns, 1, clusters
        return Emission(
            coordinates=Mixtures(*(np.broadcast_to(field.astype(np.float32)[:, None], shape) for field in fields)),
            family=np.where(context.links.discrete, Family.LOGISTIC, Family.GAUSSIAN),
            offset=context.baseline.location,
            factor=context.baseline.scale,
            log_weight=np.broadcast_to(self.log_weight, (rows, clusters)),
            whitening=Whitening(self.whitened, self.unmixing),
            uniforms=np.zeros((1, len(self.whitened), clusters)),
        )

    def emit_near(self, context: Context, known: Known, draws: int, seed: int) -> Emission:
        return self.emit(context)

    def sample(self, context: Context, generator: np.random.Generator) -> np.ndarray:
        weights, rows = np.exp(self.log_weight), len(context.x)
        clusters = generator.choice(len(weights), rows, p=weights / weights.sum())
        return self.emit(context).sample(np.arange(rows), clusters, generator)


class Clusters(NamedTuple):
    """Diagonal Gaussians, (clusters, columns). `score` is their log-likelihood less their number of parameters."""

    loc: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    score: float = 0.0


class Coordinates(NamedTuple):
    """Those in which the residuals have a deviation of 1, and the whitened ones no correlation."""

    deviation: np.ndarray
    whitening: Whitening

    def of(self, residuals: np.ndarray) -> np.ndarray:
        columns, unmixing = self.whitening
        standardised = residuals / self.deviation
        standardised[:, columns] = standardised[:, columns] @ np.linalg.inv(unmixing)
        return standardised

    def cost(self, cell_weights: np.ndarray) -> float:
        """What a score loses in the residuals' own units, with 1 for each correlation."""
        columns, unmixing = self.whitening
        rows = cell_weights.sum(0)
        of_unmixing = rows[columns].sum() / max(len(columns), 1) * np.linalg.slogdet(unmixing)[1]
        correlations = len(columns) * (len(columns) - 1) / 2
        return float(rows @ np.log(self.deviation) + of_unmixing + correlations)


def fit(residuals: np.ndarray, weights: np.ndarray, links: Links, gaussian: bool = False) -> ResidualMixture:
    """`residuals` are in units of the baseline's scale, with NaN for a blank. With `gaussian`, there is one cluster."""
    numbers = ~links.bits & links.varies
    cell_weights = np.where(numbers & ~np.isnan(residuals), weights[:, None], 0)
    residuals = np.where(cell_weights > 0, residuals, 0)
    deviation = np.sqrt(((cell_weights * residuals**2).sum(0) + 1) / (cell_weights.sum(0) + 1))
    coordinates = _whitened_coordinates(residuals, cell_weights, deviation, np.flatnonzero(numbers & ~links.rounded))

    ones = np.ones(len(links))
    if gaussian or not numbers.any():
        clusters = Clusters(np.zeros((1, len(links))), ones[None], np.ones(1))
    elif numbers.sum() > MAX_CLUSTERED:
        clusters = Clusters(np.zeros((len(SCALES), len(links))), np.outer(SCALES, ones), SCALE_WEIGHTS)
    else:
        coordinates, clusters = _best_clusters(residuals, cell_weights, deviation, coordinates)
        clusters = _with_outliers(clusters, links)

    family = np.where(links.discrete, Family.LOGISTIC, Family.GAUSSIAN)
    loc = clusters.loc * coordinates.deviation
    scale = clusters.scale * coordinates.deviation / np.sqrt(STANDARD_VARIANCE[family])
    log_weight = np.log(clusters.weights)
    return ResidualMixture(
        np.where(numbers, loc, 0).T, np.where(numbers, scale, 1).T, log_weight, *coordinates.whitening
    )


def _whitened_coordinates(
    residuals: np.ndarray, cell_weights: np.ndarray, deviation: np.ndarray, reals: np.ndarray
) -> Coordinates:
    if not 1 < len(reals) <= MAX_CORRELATED:
        return _unwhitened_coordinates(deviation)
    weighted = residuals[:, reals] / deviation[reals] * np.sqrt(cell_weights[:, reals])
    unmixing = _root_of_correlations(weighted) * deviation[reals]
    # The unmixing has the deviations of the whitened columns.
    return Coordinates(np.where(np.isin(np.arange(len(deviation)), reals), 1, deviation), Whitening(reals, unmixing))


def _unwhitened_coordinates(deviation: np.ndarray) -> Coordinates:
    return Coordinates(deviation, Whitening(np.empty(0, int), np.eye(0)))


def _root_of_correlations(rows: np.ndarray) -> np.ndarray:
    """The symmetric one, shrunk towards no correlation as far as left-out rows like best."""

    def shrunk_spectra(some: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        unit = some / (np.linalg.norm(some, axis=0) + 1e-12)
        variances, axes = np.linalg.eigh(unit.T @ unit)
        return np.array([(1 - shrinkage) * variances.clip(0) + shrinkage for shrinkage in SHRINKAGES]), axes

    losses = np.zeros(len(SHRINKAGES))
    for train, held in folds.shuffled(len(rows), 0):
        variances, axes = shrunk_spectra(rows[train])
        losses += np.square(rows[held] @ axes).sum(0) @ (1 / variances).T + len(held) * np.log(variances).sum(1)
    variances, axes = shrunk_spectra(rows)
    return axes * np.sqrt(variances[losses.argmin()]) @ axes.T


def _best_clusters(
    residuals: np.ndarray, cell_weights: np.ndarray, deviation: np.ndarray, whitened: Coordinates
) -> tuple[Coordinates, Clusters]:
    """Targets may be correlated only through their modes. Then each mode is upright, and whitening would tilt it."""
    standardised = residuals / deviation
    along_first_axis = standardised @ np.linalg.svd(standardised, full_matrices=False).Vh[0]
    candidates = [whitened, _unwhitened_coordinates(deviation)] if len(whitened.whitening.columns) else [whitened]
    fits = [(each, _averaged_clusters(each.of(residuals), cell_weights, along_first_axis)) for each in candidates]
    return max(fits, key=lambda pair: pair[1].score - pair[0].cost(cell_weights))


def _with_outliers(clusters: Clusters, links: Links) -> Clusters:
    # Through a logarithm, a rare wide cluster would decide the mean.
    logarithmic = links.clipped & (links.softness > 0.1 * links.spread)
    scale = np.where(logarithmic, OUTLIER_SCALE / 2, OUTLIER_SCALE)
    weights = np.r_[clusters.weights * (1 - OUTLIER_WEIGHT), OUTLIER_WEIGHT]
    return Clusters(np.vstack([clusters.loc, np.zeros(len(links))]), np.vstack([clusters.scale, scale]), weights)


def _averaged_clusters(rows: np.ndarray, cell_weights: np.ndarray, along_first_axis: np.ndarray) -> Clusters:
    """Fits with each number of clusters and from each start, as one mixture."""
    fits = [_fit_clusters(rows, cell_weights, _nested(rows, 1))]
    for count in range(2, 1 + min(len(rows) // ROWS_A_CLUSTER, MAX_CLUSTERS)):
        fits.append(_fit_clusters(rows, cell_weights, _nested(rows, count)))
        fits.append(_fit_clusters(rows, cell_weights, _side_by_side(rows, count, along_first_axis)))
    scores = np.array([each.score for each in fits])
    of_fits = special.softmax(scores / TEMPERATURE)
    weights = np.concatenate([share * each.weights for share, each in zip(of_fits, fits, strict=True)])
    kept = weights > 1e-3
    loc = np.concatenate([each.loc for each in fits])[kept]
    scale = np.concatenate([each.scale for each in fits])[kept]
    return Clusters(loc, scale, weights[kept] / weights[kept].sum(), float(scores.max()))


def _nested(rows: np.ndarray, count: int) -> Clusters:
    scale = np.outer(np.sqrt(np.geomspace(0.3, 2, count)), np.ones(rows.shape[1]))
    return Clusters(np.zeros_like(scale), scale, np.full(count, 1 / count))


def _side_by_side(rows: np.ndarray, count: int, along: np.ndarray) -> Clusters:
    loc = np.array([rows[part].mean(0) for part in np.array_split(np.argsort(along), count)])
    return Clusters(loc, np.ones_like(loc), np.full(count, 1 / count))


def _fit_clusters(rows: np.ndarray, cell_weights: np.ndarray, start: Clusters) -> Clusters:
    """By EM, with each cluster drawn towards the standard Gaussian. scikit-learn's takes neither blanks nor weights."""
    loc, variance, weights = start.loc, np.square(start.scale), start.weights
    present = (cell_weights > 0)[:, None]
    for _ in range(ITERATIONS):
        deviances = np.square(rows[:, None] - loc) / variance + np.log(variance)
        log_joint = np.log(weights) - 0.5 * np.where(present, deviances, 0).sum(-1)
        responsibilities = special.softmax(log_joint, 1)

        counts = responsibilities.T @ cell_weights + PRIOR_ROWS
        loc = responsibilities.T @ (cell_weights * rows) / counts
        squares = np.einsum("nk,nd,nkd->kd", responsibilities, cell_weights, np.square(rows[:, None] - loc))
        variance = (squares + 0.5 * PRIOR_ROWS) / (counts - 0.5 * PRIOR_ROWS)
        weights = counts.max(1) / counts.max(1).sum()
    log_likelihood = special.logsumexp(log_joint, 1) @ cell_weights.max(1)
    parameters = len(loc) * (1 + 2 * cell_weights.any(0).sum())
    return Clusters(loc, np.sqrt(variance), weights, float(log_likelihood - parameters))
