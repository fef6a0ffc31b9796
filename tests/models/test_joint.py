import numpy as np
import pytest
import scipy.stats
from helpers import TINY, assert_same_weights, binary_data, linear_network, make

import bcde_tf
from bcde_tf.models.layers import GaussianHead, ObservationHead

X, Y = np.s_[:3], np.s_[3:]


@pytest.fixture(params=[(True, True), (False, True), (False, False)], ids=["factored", "standard", "no unpaired y"])
def linear(request):
    """A linear-Gaussian BJDE whose encoders are rough, and the exact covariance of its (x, y)."""
    generator, (factored, unlabeled_y) = np.random.RandomState(0), request.param
    a, b, c = (0.6 * generator.randn(*shape) for shape in ((2, 3), (2, 2), (2, 4)))
    noise = bcde_tf.Gaussian(0.5)
    joint = bcde_tf.BJDE(
        (3,), (4,), x_likelihood=noise, y_likelihood=noise, factored=factored, unlabeled_y=unlabeled_y, **TINY
    )
    joint.z2_to_x = linear_network(ObservationHead(joint.parts.x), a)
    joint.z2_to_z1 = linear_network(GaussianHead(2), b, 0.4)
    joint.z1_to_y = linear_network(ObservationHead(joint.parts.y), c)
    for name, size in (("x_to_z2", 3), ("y_to_z1", 4), ("z1_to_z2", 2), ("xy_to_z2", 7)):
        if name in joint.parts.networks:
            setattr(joint, name, linear_network(GaussianHead(2), 0.02 * generator.randn(size, 2), 3.0))
    loading = np.hstack([a, b @ c])
    covariance = loading.T @ loading + 0.5 * np.eye(7)
    covariance[Y, Y] += 0.4 * c.T @ c
    return joint, covariance


def test_log_prob_approaches_the_exact_marginals_and_joint(linear):
    joint, covariance = linear
    rows = scipy.stats.multivariate_normal(cov=covariance).rvs(200, random_state=1)
    for given, part in (({"x": X}, X), ({"y": Y}, Y), ({"x": X, "y": Y}, np.s_[:])):
        exact = scipy.stats.multivariate_normal(cov=covariance[part, part]).logpdf(rows[:, part])
        arrays = {name: rows[:, columns] for name, columns in given.items()}
        errors = joint.log_prob(**arrays, importance_samples=4000, jit_compile=False) - exact
        assert abs(errors.mean()) < 0.03
        assert np.median(np.abs(errors)) < 0.06


def test_draws_have_the_exact_joint_and_reverse_moments(linear):
    joint, covariance = linear
    rows = np.hstack(joint.sample(20_000, seed=0))
    np.testing.assert_allclose(np.cov(rows.T), covariance, atol=0.04 * covariance.max())
    gain, y = np.linalg.solve(covariance[Y, Y], covariance[Y, X]), rows[np.argsort(rows[:, 3])[[2000, 18_000]], Y]
    draws = joint.sample_x(y, 10_000, seed=0)
    assert np.abs(y @ gain).max() > 0.4
    np.testing.assert_allclose(draws.mean(0), y @ gain, atol=0.12)
    np.testing.assert_allclose(np.cov(draws[:, 0].T), covariance[X, X] - covariance[X, Y] @ gain, atol=0.08, rtol=0.15)


@pytest.mark.parametrize("y_unlabeled", [0, 60])
def test_the_trained_joint_is_of_the_best_epoch_and_is_saved(y_unlabeled, tmp_path):
    trainer, seen = make("hybrid", binary_data(y_unlabeled=y_unlabeled), epochs=3, validate_every=1), []
    trainer._loss = lambda *_: seen.append(trainer.joint.get_weights()) or [5, 3, 4][len(seen) - 1]
    trainer.fit()
    np.testing.assert_equal(trainer.joint.get_weights(), seen[1])
    trainer.joint.save(tmp_path / "joint.keras")
    loaded, y = bcde_tf.load_model(tmp_path / "joint.keras"), trainer.data.y
    assert_same_weights(loaded, trainer.joint)
    np.testing.assert_array_equal(loaded.sample_x(y, 2, seed=1), trainer.joint.sample_x(y, 2, seed=1))
    every_y = np.indices([2] * 4).reshape(4, -1).T
    assert np.exp(loaded.log_prob(y=every_y, importance_samples=3000, jit_compile=False)).sum() == pytest.approx(1, 0.1)
    with pytest.raises(ValueError, match="needs x, y or both"):
        loaded.log_prob()
