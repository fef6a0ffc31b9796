import numpy as np
import pytest
from scipy import special, stats

from bcde_tf.estimator.linear import Linear

GENERATOR = np.random.RandomState(0)
X, NOISE = GENERATOR.randn(6000, 3), GENERATOR.randn(6000, 2)


def test_it_reaches_the_true_density_of_mixed_targets_with_blanks():
    root = np.array([[2.0, 0], [0.09, 0.03]])
    real, logit = X[:, :2] * [50, 1] + NOISE @ root.T, 1.5 * X[:, 2]
    bit, whole = GENERATOR.rand(6000) < special.expit(logit), np.round(3 * X[:, 0] + 2 * GENERATOR.randn(6000))
    seen = GENERATOR.rand(6000) < 0.7
    y = np.c_[real, bit, np.where(seen, whole, np.nan), np.full(6000, 7.0)]
    exact = stats.multivariate_normal(cov=root @ root.T).logpdf(NOISE @ root.T) + special.log_expit(
        logit * (2 * bit - 1)
    )
    exact += seen * np.log(np.diff(stats.norm(3 * X[:, 0], 2).cdf([whole - 0.5, whole + 0.5]), axis=0)[0])
    found = Linear(X[:5000], y[:5000], ["real", "real", "bit", "whole", "real"]).log_probs(X[5000:], y[5000:])
    assert max(map(np.mean, found.values())) == pytest.approx(exact[5000:].mean(), abs=0.02)


@pytest.mark.parametrize(("support", "grid"), [("count", range(40)), ("byte", range(256)), ("whole", range(-40, 40))])
def test_its_probabilities_add_up_to_one(support, grid):
    y = np.round(abs(NOISE[:, :1]) * (90 if support == "byte" else 2)).clip(0, 255)
    (scores,) = Linear(X, y, [support]).log_probs(X[[0] * len(grid)], np.array(grid)[:, None]).values()
    assert np.exp(scores).sum() == pytest.approx(1)
