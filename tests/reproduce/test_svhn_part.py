import numpy as np
import pytest
import scipy.stats

from bcde_tf import SemiSupervisedData
from bcde_tf.likelihoods.pixels import PixelLogistic
from reproduce.measuring import svhn_part


def test_the_simple_models_have_the_likelihood_of_ours():
    y, location, scale = np.float32([[[0, 1, 128, 255]], [[20, -5, 120, 200]], [[3, 10, 0.5, 40]]])
    expected = -PixelLogistic(location, scale).log_prob(y).numpy().sum()
    assert svhn_part.pixel_loss(y, location, scale) == pytest.approx(expected, rel=1e-5)


def test_the_simple_models_reach_the_entropy_that_each_can_see():
    generator = np.random.RandomState(0)
    x = generator.normal(0, 15, (9000, 1))
    y = np.round(128 + x + generator.normal(0, 10, (9000, 1)) + generator.normal(0, 3, (9000, 4)))
    (x, y), validation, test = zip(np.split(x, 3), np.split(y, 3), strict=True)
    losses = svhn_part.simple_losses(SemiSupervisedData(x, y, validation=validation, test=test), 0)
    covariances = {"marginal": 334 * np.eye(4), "linear": 109 * np.eye(4), "correlated": 100 + 9.17 * np.eye(4)}
    for name, covariance in covariances.items():
        # A logistic fits a Gaussian worse by 0.014 nats a value.
        entropy = scipy.stats.multivariate_normal(cov=covariance).entropy()
        assert losses[name] == pytest.approx(entropy + 4 * 0.014, abs=0.12)
