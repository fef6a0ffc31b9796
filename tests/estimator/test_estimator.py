"""Each architecture takes seconds to compile, so the tests keep to a few."""

import os
import pickle
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import skip_compilation
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import bcde_tf
from bcde_tf import DensityEstimator
from bcde_tf.estimator import search
from bcde_tf.models import compiled

GENERATOR = np.random.RandomState(0)
X, NOISE = GENERATOR.randn(2500, 3), GENERATOR.randn(2500, 2)
ROOT = np.array([[0.5, 0], [4, 2]])
MEAN = X @ [[3, 10], [-2, 0], [1, 30]] + [0, 1000]
Y = MEAN + NOISE @ ROOT.T
QUIET = {"verbose": False, "effort": 0.1}
pytestmark = pytest.mark.filterwarnings("ignore:The linear-Gaussian baseline wins")


def test_a_linear_gaussian_problem_is_solved_saved_and_pickled(tmp_path):
    estimator = DensityEstimator(**QUIET).fit(X[:2000], Y[:2000])
    x, y, mean, deviation = X[2000:], Y[2000:], MEAN[2000:], np.sqrt((ROOT**2).sum(1))
    exact = stats.multivariate_normal(cov=ROOT @ ROOT.T).logpdf(y - mean).mean()
    assert estimator.score(x, y) == pytest.approx(exact, abs=0.1)
    assert (abs(estimator.predict(x) - mean).mean(0) < 0.15 * deviation).all()
    ends = (estimator.quantiles(x[:50], [0.05, 0.95]) - mean[:50]) / deviation
    np.testing.assert_allclose(ends.mean(1), [[-1.645] * 2, [1.645] * 2], atol=0.2)
    report = estimator.report_
    assert report["without_unpaired_loss"] is None
    assert sum(member["share"] for member in report["members"] if member["residual"]) > 0.5
    assert f"{report['linear_loss']:.3f}" in str(report)

    estimator.save(tmp_path / "m.keras")
    for copy in (bcde_tf.load_model(tmp_path / "m.keras"), pickle.loads(pickle.dumps(estimator))):
        np.testing.assert_array_equal(copy.log_prob(x, y), estimator.log_prob(x, y))
        np.testing.assert_array_equal(copy.sample(x, 2, seed=1), estimator.sample(x, 2, seed=1))
        assert copy.report_ == report
    assert estimator.sample(x[:0], 3).shape == (3, 0, 2)


def test_two_modes_stay_apart():
    generator = np.random.RandomState(0)
    x = generator.uniform(-1, 1, 1500)
    y = x + np.where(generator.rand(1500) < 0.3, 2, -2) + 0.2 * generator.randn(1500)
    offsets = DensityEstimator(**QUIET).fit(x, y).sample(x, 4, seed=0) - x
    assert (abs(offsets) < 1).mean() < 0.03
    assert (offsets > 0).mean() == pytest.approx(0.3, abs=0.06)


def test_it_follows_scikit_learn_and_compiles_once(monkeypatch):
    estimator = DensityEstimator(effort=0.001, verbose=False, seed=3)
    assert clone(estimator).get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    first = clone(estimator).fit(X[:200], Y[:200]).score(X[200:400], Y[200:400])
    monkeypatch.setattr(compiled.Compiled, "_trace", None)
    assert cross_val_score(estimator, X[:400], Y[:400], cv=2, error_score="raise")[1] == first


def test_it_resumes_after_ctrl_c_and_measures_the_unpaired_rows(tmp_path, monkeypatch, capsys):
    skip_compilation(monkeypatch)
    monkeypatch.setattr("bcde_tf.estimator.plan.STEP_RANGE", (60, 60))
    bits = (X[:, [0, 1, 2, 0]] > 0).reshape(-1, 2, 2)
    rows = bits[:50], bits[:50], bits[100:300], bits[300:500]
    advance, steps = search.Search.advance, []

    def interrupting(self, count):
        steps.append(count)
        if len(steps) == 30:
            os.kill(os.getpid(), signal.SIGINT)
        return advance(self, count)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(search.Search, "advance", interrupting)
        DensityEstimator(effort=0.25, directory=tmp_path, verbose=False).fit(*rows)
    assert list(tmp_path.glob("member-*/checkpoint.npz"))
    resumed, whole = (DensityEstimator(effort=0.25, directory=d, verbose=bool(d)).fit(*rows) for d in (tmp_path, None))
    assert resumed.report_ == whole.report_
    assert capsys.readouterr().err.count("fitting: step 120 of 120") == 1
    assert [member["unpaired"] for member in whole.report_["members"]] == [True, True, True, False]
    assert whole.report_["without_unpaired_loss"] == whole.report_["members"][3]["validation_loss"]
    assert whole.sample(bits[:5], 3).shape == (3, 5, 2, 2)


def test_a_table_with_blanks_gets_probabilities_that_its_draws_follow(tmp_path):
    colour = np.array(["red", "green", "blue"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(NOISE[:, 0] > 1, np.nan, X[:, 1]), "colour": colour})
    frame["n"] = np.random.RandomState(1).poisson(np.exp(1 + X[:, 0] / 2)).astype(float)
    frame.loc[600:, ["colour", "n"]], frame.loc[:99, "n"] = np.nan, np.nan
    DensityEstimator(**QUIET).fit(frame[["a", "b"]], frame[["colour", "n"]]).save(tmp_path / "m.keras")
    estimator, row = bcde_tf.load_model(tmp_path / "m.keras"), pd.DataFrame({"b": [None], "a": [0.45]}, index=["r"])

    grid = pd.MultiIndex.from_product([["red", "green", "blue", None], [*range(40), None]], names=["colour", "n"])
    mass = np.exp(estimator.log_prob(row.iloc[[0] * len(grid)], grid.to_frame())).reshape(4, 41)
    assert mass[:3, :40].sum() == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(mass[:3, 40], mass[:3, :40].sum(1), atol=0.05)
    np.testing.assert_allclose(mass[3, :40], stats.poisson(np.exp(1.225)).pmf(range(40)), atol=0.07)
    assert mass[3, 40] == 1
    draws = estimator.sample(row, 4000, seed=0)[:, 0]
    np.testing.assert_allclose([(draws[:, 0] == c).mean() for c in ("red", "green", "blue")], mass[:3, 40], atol=0.05)
    summary = estimator.summary(row, [0.025, 0.9])
    assert list(summary) == ["colour", "colour_probability", "n", "n_q02.5", "n_q90"]
    assert summary.loc["r", "n"] == pytest.approx(mass[3, :40] @ np.arange(40), abs=0.3)
    assert (estimator.predict(frame[:300])["colour"] == colour[:300]).mean() > 0.85


def test_a_blank_among_whitened_targets_is_scored_by_members_that_do_not_whiten(monkeypatch):
    skip_compilation(monkeypatch)
    x, y = pd.DataFrame(X[:60]), pd.DataFrame(Y[:60], columns=["a", "b"])
    with pytest.warns(UserWarning, match="baseline wins"):
        estimator = DensityEstimator(**QUIET).fit(x, y)
    assert any(member.parts.y.mixed.any() for member in estimator.members_)
    grid = pd.DataFrame({"a": np.linspace(-40, 40, 400), "b": np.nan})
    assert np.exp(estimator.log_prob(x.iloc[[0] * 400], grid, 300)).sum() * 80 / 399 == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"effort": 0}, (X, Y), "effort must be"),
        ({}, (X, np.where(Y > 1050, np.nan, Y)), "y has nan"),
        ({}, (X[:5], Y[:5]), "at least 10"),
        ({}, (X, Y[:9]), "x has 2500 rows and y has 9"),
        ({"y_likelihood": "bernoulli"}, (X, Y), "takes only 0 and 1"),
        ({"y_likelihood": "gaussian"}, (X, pd.DataFrame(Y)), "is for arrays"),
        ({"kinds": {"b": "real"}}, (X, pd.Series(Y[:, 0], name="a")), "no column 'b'"),
        ({"kinds": {"a": "int"}}, (X, pd.Series(Y[:, 0], name="a")), "must be one of real"),
    ],
)
def test_bad_input_is_refused_before_training(options, rows, message, monkeypatch):
    monkeypatch.setattr(search.Search, "run", None)
    with pytest.raises(ValueError, match=message), warnings.catch_warnings(action="error"):
        DensityEstimator(**options).fit(*rows)


def test_a_sentinel_in_an_array_of_whole_numbers_is_left_out(monkeypatch):
    def stop(self):
        raise StopIteration(self.data.x.min())

    monkeypatch.setattr(search.Search, "run", stop)
    x = np.round(10 * X)
    x[7, 0] = -9999
    with pytest.warns(UserWarning, match="x has -9999 in row 7"), pytest.raises(StopIteration) as stopped:
        DensityEstimator(**QUIET).fit(x, Y, validation=(x[9:], Y[9:]))
    assert stopped.value.value > -50
