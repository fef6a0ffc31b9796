"""The cheap models' plain arrays, against scikit-learn's own predictions."""

import dataclasses

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import RidgeCV

from bcde_tf.estimator.baseline import learners

GENERATOR = np.random.RandomState(0)
X, NEW = GENERATOR.randn(2, 150, 4)
Y = np.c_[np.sin(2 * X[:, 0]) + X[:, 1], X[:, 2]] + 0.1 * GENERATOR.randn(150, 2)
ROWS = learners.Rows(X, Y, np.ones(150))


def test_ridge_and_the_forest_predict_as_scikit_learn_does():
    np.testing.assert_allclose(learners.ridge(ROWS).predict(NEW), RidgeCV(learners.PENALTIES).fit(X, Y).predict(NEW))
    forest = ExtraTreesRegressor(10, min_samples_leaf=2, random_state=0).fit(X, Y)
    np.testing.assert_allclose(learners.as_forest(forest).predict(NEW), forest.predict(NEW), atol=1e-6)
    second = ExtraTreesRegressor(10, random_state=1).fit(X, Y**2)
    both = forest.predict(NEW) + second.predict(NEW)
    np.testing.assert_allclose(learners.as_forest(forest, second).predict(NEW), both, atol=1e-5)


def test_partial_least_squares_is_scikit_learns_at_some_number_of_components():
    found = learners.partial_least_squares(ROWS._replace(y=Y[:, :1])).predict(NEW)
    assert any(np.allclose(found, PLSRegression(n, scale=False).fit(X, Y[:, :1]).predict(NEW)) for n in range(1, 5))


def test_the_robust_line_finds_the_column_that_a_target_mostly_copies():
    generator = np.random.RandomState(0)
    x = generator.randn(400, 60)
    jumps = np.where(generator.rand(400, 2) < 0.25, generator.exponential(2, (400, 2)), 0)
    line = learners.robust_line(learners.Rows(x[:200], (x[:, [7, 30]] + jumps)[:200], np.ones(200)))
    assert abs(line.predict(x[200:]) - x[200:, [7, 30]]).mean() < 0.03


def test_a_process_is_near_the_exact_one():
    process = learners.choose(4, 1, 1, 0)["process"](ROWS._replace(y=Y[:, :1]))
    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(4), (0.1, 1e3), nu=2.5) + kernels.WhiteKernel()
    with pytest.warns(UserWarning, match="close to the specified upper bound"):
        exact = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, Y[:, 0]).predict(NEW)
    assert np.median(abs(process.predict(NEW)[:, 0] - exact)) < 0.03


@pytest.mark.parametrize("child", [-1, 10**6, 0])
def test_a_stored_tree_with_a_bad_index_is_refused(child):
    forest = learners.forest(ROWS, 2, 0)
    children = forest.children.copy()
    children[1, 0] = child
    with pytest.raises(ValueError, match="a tree"):
        dataclasses.replace(forest, children=children)
