"""Conditioning on known targets, against the closed form of a BCDE whose links are linear."""

import dataclasses

import numpy as np
import pytest
from helpers import linear_network
from scipy import stats

import bcde_tf
from bcde_tf.models.decoding import Decoder
from bcde_tf.models.layers import GaussianHead, ObservationHead
from bcde_tf.models.member import as_mixture

LATENT = 8


def linear_mixture(size, whiten):
    """The mixture, the slope of its mean on x, and its covariance."""
    generator = np.random.RandomState(0)
    a, b, c = (0.6 * generator.randn(*shape) for shape in ((3, LATENT), (LATENT, LATENT), (LATENT, size)))
    options = {"x_likelihood": "gaussian", "y_likelihood": "gaussian", "hidden_size": 4, "latent_size": LATENT}
    model = bcde_tf.BCDE((3,), (size,), factored=True, whiten=whiten, **options)
    model.x_to_z2 = linear_network(GaussianHead(LATENT), a, 0.7)
    model.z2_to_z1 = linear_network(GaussianHead(LATENT), b, 0.4)
    model.z1_to_y = linear_network(ObservationHead(model.parts.y), c)
    model.z1_to_y.head.outputs[1].kernel.assign(0 * c)
    model.z1_to_y.head.outputs[1].bias.assign(np.full(size, np.log(np.expm1(0.2))))
    unmixing = np.eye(size) + whiten * generator.randn(size, size) / np.sqrt(size)
    if whiten:
        model.parts.y.whitening.assign(np.linalg.inv(unmixing))
    mixture = as_mixture(Decoder(model))
    covariance = c.T @ (0.7 * b.T @ b + 0.4 * np.eye(LATENT)) @ c + 0.2 * np.eye(size)
    return mixture, a @ b @ c @ unmixing, unmixing.T @ covariance @ unmixing


def conditional(mean, covariance, y, known):
    gain = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known])
    return mean + (y - mean)[:, known] @ gain, covariance - covariance[:, known] @ gain


@pytest.mark.parametrize(("size", "whiten", "width"), [(3, 0.0, 1.0), (3, 0.5, 1.3), (64, 0.0, 1.0), (64, 0.5, 1.0)])
def test_half_of_the_targets_give_the_exact_conditional_of_the_rest(size, whiten, width):
    mixture, slope, covariance = linear_mixture(size, whiten)
    mixture, covariance = dataclasses.replace(mixture, stretch=np.full(size, width)), width**2 * covariance
    generator, known = np.random.RandomState(1), np.arange(size) % 2 == 1
    x = generator.randn(4, 3)
    y = x @ slope + generator.multivariate_normal(np.zeros(size), covariance, 4)
    mean, left = conditional(x @ slope, covariance, y, known)
    left = left[np.ix_(~known, ~known)]
    deviation = np.sqrt(np.diag(left))
    assert size == 3 or (deviation < 0.5 * np.sqrt(np.diag(covariance))[~known]).mean() > 0.9

    found = bcde_tf.PredictiveDistribution(mixture, x, np.where(known, y, np.nan), 256, 0, False)
    np.testing.assert_allclose((found.mean() - mean)[:, ~known] / deviation, 0, atol=0.03)
    np.testing.assert_allclose(found.std()[:, ~known] / deviation, 1, atol=0.03)
    np.testing.assert_allclose((found.quantile(0.95) - mean)[:, ~known] / deviation, 1.645, atol=0.06)
    np.testing.assert_array_equal([found.mean()[:, known], found.quantile(0.1)[:, known]], [y[:, known]] * 2)
    draws = (found.sample(3000, seed=0) - mean)[..., ~known].reshape(-1, len(left)) / deviation
    np.testing.assert_allclose(draws.T @ draws / len(draws), left / np.outer(deviation, deviation), atol=0.08)
    # One target stays blank, so that no untrained encoder proposes the draws.
    partial, scored = np.where(np.arange(size) == 0, np.nan, y), np.s_[1:]
    exact = stats.multivariate_normal(cov=left[scored, scored]).logpdf((y - mean)[:, ~known][:, scored])
    np.testing.assert_allclose(found.log_prob(partial), exact, atol=0.1)


def test_the_estimator_finds_the_conditional_of_64_correlated_targets():
    generator, known = np.random.RandomState(0), np.arange(64) < 32
    slope, factors, x = generator.randn(3, 64), generator.randn(5, 64), generator.randn(1420, 3)
    y = x @ slope + generator.randn(1420, 5) @ factors + 0.5 * generator.randn(1420, 64)
    estimator = bcde_tf.DensityEstimator(effort=0.01, verbose=False).fit(x[20:], y[20:])
    found = estimator.predict_distribution(x[:20], np.where(known, y[:20], np.nan))
    mean, left = conditional(x[:20] @ slope, factors.T @ factors + 0.25 * np.eye(64), y[:20], known)
    deviation = np.sqrt(np.diag(left)[~known])
    assert np.sqrt(np.mean(((found.mean() - mean)[:, ~known] / deviation) ** 2)) < 0.25
    assert (found.std()[:, ~known] / deviation).mean() == pytest.approx(1, abs=0.12)
