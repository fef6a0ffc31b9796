"""The estimator among scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from bcde_tf import DensityEstimator

QUICK = {"effort": 0.01, "verbose": False}
WORDING = "It is refused, in words of our own that name x and the shapes."
EXPECTED_FAILURES = {
    "check_n_features_in_after_fitting": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_fit2d_predict1d": WORDING,
    "check_fit1d": "An x with one value a row is accepted on purpose.",
    "check_sample_weight_equivalence_on_dense_data": "Repeated rows fall into other folds than one weighted row does.",
}
GENERATOR = np.random.RandomState(0)
X = pd.DataFrame(GENERATOR.randn(200, 3), columns=list("abc"))
Y = 3 * X["a"] + X["b"] + 0.3 * GENERATOR.randn(200)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [DensityEstimator(cv=2, **QUICK)], expected_failed_checks=lambda _: EXPECTED_FAILURES, xfail_strict=True
)
def test_scikit_learns_checks(estimator, check):
    if check.func.__name__ == "check_methods_subset_invariance":
        pytest.skip(
            "It asks for float64's rounding, which a sum in float32 meets by chance. test_distribution.py has ours."
        )
    check(estimator)


def test_unpaired_rows_pass_through_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), DensityEstimator(**QUICK)).fit(X, Y.mask(Y.index >= 120).to_numpy())
    assert pipeline[-1].report_["rows"]["unpaired x"] == 80
    assert (pipeline.predict(X) - Y).std() < 0.4


def test_importances_and_partial_dependence():
    estimator = DensityEstimator(**QUICK).fit(X, Y)
    assert (estimator.n_features_in_, list(estimator.feature_names_in_)) == (3, ["a", "b", "c"])
    first, second, third = permutation_importance(estimator, X, Y, n_repeats=2, random_state=0).importances_mean
    assert first > second > 10 * abs(third)
    found = partial_dependence(estimator, X, ["a"], grid_resolution=4)
    np.testing.assert_allclose(np.diff(found["average"][0]) / np.diff(found["grid_values"][0]), 3, rtol=0.1)
