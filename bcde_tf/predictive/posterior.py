"""Draws of z that suit the known targets, where the encoder cannot help because others are blank.

The more targets are known, the fewer draws from p(z | x) explain them. So each row gets a Gaussian proposal over the
noise of z, by iterated posterior linearisation (García-Fernández et al. 2015): regress the targets' means on the noise
around the current proposal, and take the posterior of that linear model as the next. It is exact for a linear decoder.
Some draws stay with the prior, so that no mode is lost, and importance weights correct what is left.
"""

import numpy as np
from scipy import special

from bcde_tf.models.decoding import DRAWS_A_CALL
from bcde_tf.predictive import noise as noises
from bcde_tf.predictive.components import LOGISTIC_VARIANCE
from bcde_tf.predictive.emission import Emission
from bcde_tf.predictive.members import Context, Network

ROUNDS = 3
PRIOR_SHARE = 0.25
INFLATION = 1.05
"""A proposal that is too narrow has weights of unbounded variance, and one that is too wide only wastes some draws."""


def emit(network: Network, context: Context, latents: np.ndarray, count: int, seed: int) -> Emission:
    """Draws that are weighed to stand for the prior's. `latents` are the known ones, with NaN for the others."""
    size = network.decoder.size
    probes = noises.normals(DRAWS_A_CALL * -(-3 * size // DRAWS_A_CALL), size, seed)
    mean, root = np.zeros((len(latents), size)), np.eye(size)[None]
    for _ in range(ROUNDS):
        emission = network.emit(context, (mean[:, None] + probes @ root).swapaxes(0, 1), seed)
        mean, root = _linear_posterior(emission, context, latents, probes, mean, root)

    free = 2 * max(1, round(PRIOR_SHARE * count / 2))
    root = root * INFLATION
    fitted = mean[:, None] + noises.normals(count - free, size, seed + 3) @ root
    noise = np.concatenate([np.broadcast_to(noises.normals(free, size, seed), (len(mean), free, size)), fitted], 1)
    log_prior = -0.5 * np.square(noise).sum(-1)
    whitened = (noise - mean[:, None]) @ np.linalg.inv(root)
    log_fitted = -0.5 * np.square(whitened).sum(-1) - np.linalg.slogdet(root)[1][:, None]
    log_proposal = np.logaddexp(log_prior + np.log(free / count), log_fitted + np.log1p(-free / count))
    return network.emit(context, noise.swapaxes(0, 1), seed).weighed(log_prior - log_proposal)


def _linear_posterior(
    emission: Emission, context: Context, latents: np.ndarray, probes: np.ndarray, mean: np.ndarray, root: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the noise given the known latents, and a matrix that gives its deviations from standard normals."""
    columns = np.flatnonzero(~np.isnan(latents).all(0))
    expected, covariance, seen = (part[:, columns] for part in _moments(emission, context, latents))
    known, covariance, centre = ~np.isnan(seen), covariance[:, :, columns], expected.mean(-1)
    by_probe = (expected - centre[..., None]) @ probes / len(probes)
    misfit = expected - centre[..., None] - by_probe @ probes.T
    covariance = covariance + misfit @ misfit.swapaxes(1, 2) / len(probes)
    covariance = np.where(known[:, :, None] & known[:, None], covariance, np.eye(len(columns)))
    slope = by_probe @ np.linalg.inv(root).swapaxes(1, 2) * known[..., None]
    surprise = np.nan_to_num(seen - centre) + np.matvec(slope, mean)
    weighted = np.linalg.solve(covariance, slope).swapaxes(1, 2)
    precision = np.eye(probes.shape[1]) + weighted @ slope
    mean = np.linalg.solve(precision, np.matvec(weighted, surprise)[..., None])[..., 0]
    return mean, np.linalg.inv(np.linalg.cholesky((precision + precision.swapaxes(1, 2)) / 2))


def _moments(emission: Emission, context: Context, latents: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In the member's own units: each draw's means, the covariance given z on average, and what was seen."""
    links, weight, (mixed, unmixing) = context.links, np.exp(emission.log_weight), emission.whitening
    expected = (weight * emission.loc).sum(2, dtype=np.float64)
    within = np.square(emission.scale) * np.where(links.coarse, LOGISTIC_VARIANCE, 1)[:, None, None]
    variance = (weight * (within + np.square(emission.loc - expected[:, :, None]))).sum(2).mean(-1)
    seen, bits = (latents - emission.offset) / emission.factor, links.are("bit")
    # A bit's latent says little of it, so its probability stands in.
    expected[:, bits] = special.expit(expected[:, bits] - 0.5)
    variance[:, bits] = (expected[:, bits] * (1 - expected[:, bits])).mean(-1) + 1e-2
    variance += links.rounded * ~bits * 0.05 / np.square(emission.factor * np.maximum(links.spread, 1))
    matrix = np.eye(len(bits))
    matrix[np.ix_(mixed, mixed)] = unmixing
    return matrix.T @ expected, matrix.T * variance[:, None] @ matrix, seen
