"""Draws of z that suit the known targets, where the encoder cannot help because others are blank.

The more targets are known, the fewer draws from p(z | x) explain them. So each row gets a Gaussian proposal over the
noise of z, by iterated posterior linearisation (García-Fernández et al. 2015): regress the targets' means on the noise
around the current proposal, and take the posterior of that linear model as the next. It is exact for a linear decoder.
Some draws stay with the prior, so that no mode is lost, and importance weights correct what is left.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bcde_tf.predictive import noise as shared_noise
from bcde_tf.predictive.components import STANDARD_VARIANCE
from bcde_tf.predictive.emission import Emission
from bcde_tf.predictive.links import Links
from bcde_tf.predictive.members import DRAWS_A_CALL, Known

ROUNDS = 3
PROBES_A_DIMENSION = 3
PRIOR_SHARE = 0.25
INFLATION = 1.05
"""A proposal that is too narrow has weights of unbounded variance, and one that is too wide only wastes some draws."""
DRAWS_TO_INFLATE = 32
"""For each dimension. A wider proposal weighs each draw by its length, and fewer shared draws are all about as long."""


class Proposal(NamedTuple):
    """For each row, the Gaussian of mean + standard normals @ root."""

    mean: np.ndarray
    root: np.ndarray

    def at(self, normals: np.ndarray) -> np.ndarray:
        """(rows, draws, size)."""
        return self.mean[:, None] + normals @ self.root

    def log_density(self, noise: np.ndarray) -> np.ndarray:
        """Without the constant that all Gaussians share."""
        standardised = (noise - self.mean[:, None]) @ np.linalg.inv(self.root)
        return -0.5 * np.square(standardised).sum(-1) - np.linalg.slogdet(self.root)[1][:, None]


class Observation(NamedTuple):
    """The columns that some row knows, in the member's own units.

    Attributes:
        values: (rows, columns), with NaN for those that a row does not know.
        means: Given each draw of z, (rows, columns, draws).
        covariance: Given z, on average, (rows, columns, columns).
    """

    values: np.ndarray
    means: np.ndarray
    covariance: np.ndarray


def emit_near(
    emit_at: Callable[[np.ndarray], Emission], size: int, links: Links, known: Known, draws: int, seed: int
) -> Emission:
    """As `Member.emit_near`. `emit_at` takes noise, (draws, rows, size)."""
    rows = len(known.transformed)
    probes = shared_noise.normals(DRAWS_A_CALL * math.ceil(PROBES_A_DIMENSION * size / DRAWS_A_CALL), size, seed)
    proposal = Proposal(np.zeros((rows, size)), np.eye(size)[None])
    for _ in range(ROUNDS):
        emission = emit_at(proposal.at(probes).swapaxes(0, 1))
        proposal = _linear_posterior(_observation(emission, links, known.transformed), probes, proposal)
    if draws >= DRAWS_TO_INFLATE * size:
        proposal = Proposal(proposal.mean, INFLATION * proposal.root)

    from_prior = 2 * max(1, round(PRIOR_SHARE * draws / 2))
    of_prior = np.broadcast_to(shared_noise.normals(from_prior, size, seed), (rows, from_prior, size))
    of_proposal = proposal.at(shared_noise.normals(draws - from_prior, size, seed + 3))
    noise = np.concatenate([of_prior, of_proposal], 1)
    log_prior = -0.5 * np.square(noise).sum(-1)
    prior_share = from_prior / draws
    log_both = np.logaddexp(log_prior + np.log(prior_share), proposal.log_density(noise) + np.log1p(-prior_share))
    return emit_at(noise.swapaxes(0, 1)).reweighted(log_prior - log_both)


def _linear_posterior(observation: Observation, probes: np.ndarray, proposal: Proposal) -> Proposal:
    """That of the noise, if the means were linear in it as they are at the probes."""
    centre = observation.means.mean(-1)
    centred = observation.means - centre[..., None]
    slopes_on_probes = centred @ probes / len(probes)
    misfit = centred - slopes_on_probes @ probes.T
    covariance = observation.covariance + misfit @ misfit.swapaxes(1, 2) / len(probes)

    is_known = ~np.isnan(observation.values)
    covariance = np.where(is_known[:, :, None] & is_known[:, None], covariance, np.eye(is_known.shape[1]))
    slopes = np.where(is_known[..., None], slopes_on_probes @ np.linalg.inv(proposal.root).swapaxes(1, 2), 0)
    residual_at_zero = np.nan_to_num(observation.values - centre) + np.matvec(slopes, proposal.mean)

    weighted_slopes = np.linalg.solve(covariance, slopes).swapaxes(1, 2)
    precision = np.eye(probes.shape[1]) + weighted_slopes @ slopes
    mean = np.linalg.solve(precision, np.matvec(weighted_slopes, residual_at_zero)[..., None])[..., 0]
    symmetric = (precision + precision.swapaxes(1, 2)) / 2
    return Proposal(mean, np.linalg.inv(np.linalg.cholesky(symmetric)))


def _observation(emission: Emission, links: Links, transformed: np.ndarray) -> Observation:
    loc, scale, log_weight = emission.coordinates
    weight = np.exp(log_weight)
    means = (weight * loc).sum(2, dtype=np.float64)
    within = np.square(scale) * STANDARD_VARIANCE[emission.family][:, None, None]
    variance = (weight * (within + np.square(loc - means[:, :, None]))).sum(2).mean(-1)
    # A bit's logit says little of it, so its probability stands in.
    chances = special.expit(means[:, links.bits] - 0.5)
    means[:, links.bits] = chances
    variance[:, links.bits] = (chances * (1 - chances)).mean(-1) + 1e-2
    of_rounding = 0.05 / np.square(emission.factor * np.maximum(links.spread, 1))
    variance += np.where(links.rounded & ~links.bits, of_rounding, 0)

    unmixing = np.eye(len(links))
    unmixing[np.ix_(emission.whitening.columns, emission.whitening.columns)] = emission.whitening.unmixing
    columns = np.flatnonzero(~np.isnan(transformed).all(0))
    to_columns = unmixing[:, columns]
    values = (transformed - emission.offset) / emission.factor
    return Observation(values[:, columns], to_columns.T @ means, to_columns.T * variance[:, None] @ to_columns)
