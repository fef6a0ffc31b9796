"""Fits with BCDEs. Each architecture takes seconds to compile, so the tests keep to a few."""

import dataclasses
import os
import pickle
import signal
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import tensorflow_probability as tfp
import tf_keras
from helpers import ENVIRONMENT, python, skip_compilation, wait_for
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

import bcde_tf
from bcde_tf import DensityEstimator
from bcde_tf.estimator import fitting, pool
from bcde_tf.estimator.validation import CrossValidation
from bcde_tf.models import compiled

GENERATOR = np.random.RandomState(0)
X, NOISE = GENERATOR.randn(2500, 3), GENERATOR.randn(2500, 2)
ROOT = np.array([[0.5, 0], [4, 2]])
MEAN = X @ [[3, 10], [-2, 0], [1, 30]] + [0, 1000]
Y = MEAN + NOISE @ ROOT.T
QUIET = {"verbose": False, "effort": 0.1}


def test_a_linear_gaussian_problem_is_solved_saved_and_pickled(tmp_path):
    estimator = DensityEstimator(**QUIET).fit(X[:1600], Y[:1600])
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
        np.testing.assert_array_equal(copy.log_prob(x[:8], y[:8]), estimator.log_prob(x[:8], y[:8]))
        np.testing.assert_array_equal(copy.sample(x, 2, seed=1), estimator.sample(x, 2, seed=1))
        assert copy.report_ == report
    assert estimator.sample(x[:0], 3).shape == (3, 0, 2)


@pytest.mark.parametrize("effort", [0.01, 0.6])
def test_two_modes_of_two_targets_stay_apart_and_together(effort):
    generator = np.random.RandomState(0)
    x, side = generator.uniform(-1, 1, (1500, 1)), np.where(generator.rand(1500, 1) < 0.3, 2, -2)
    y = x + side * [1, -1] + 0.2 * generator.randn(1500, 2)
    estimator = DensityEstimator(effort=effort, cv=2, verbose=False).fit(x, y)
    offsets = (estimator.sample(x, 4, seed=0) - x) * [1, -1]
    assert (abs(offsets) < 1).mean() < 0.03
    np.testing.assert_allclose([(abs(offsets - mode) < 0.8).all(-1).mean() for mode in (2, -2)], [0.3, 0.7], atol=0.05)
    known = estimator.predict_distribution([[0.0]], [[2.0, np.nan]])
    assert (known.mean()[0, 1], known.std()[0, 1] < 0.4) == (pytest.approx(-2, abs=0.15), True)


def test_intervals_cover_when_bcdes_have_most_of_the_mixture():
    """Points on a ring, whose radius grows with x. The cheap models know no such shape."""
    generator = np.random.RandomState(0)
    x, angle = generator.uniform(0, 1, (3500, 1)), generator.uniform(0, 2 * np.pi, 3500)
    y = (1 + 2 * x) * np.c_[np.cos(angle), np.sin(angle)] + 0.25 * generator.randn(3500, 2)
    estimator = DensityEstimator(effort=0.6, verbose=False).fit(x[:1500], y[:1500])
    assert sum(line["share"] for line in estimator.report_["members"] if line["member"] == "BCDE") > 0.6
    for level in (0.8, 0.9):
        low, high = estimator.quantiles(x[1500:], [0.5 - level / 2, 0.5 + level / 2])
        np.testing.assert_allclose(((low <= y[1500:]) & (y[1500:] <= high)).mean(0), level, atol=0.04)


@pytest.mark.filterwarnings("ignore:A linear-Gaussian model wins")
def test_the_search_ends_where_the_first_bcdes_add_nothing():
    estimator = DensityEstimator(**QUIET).fit(X[:1000], Y[:1000])
    assert [(line["member"], line["folds"]) for line in estimator.report_["members"]] == [
        ("baseline", 5),
        ("BCDE", 1),
        ("BCDE", 1),
    ]
    assert estimator.members_ == []


def test_unpaired_rows_help_where_y_is_wide_and_pairs_are_few():
    generator = np.random.RandomState(0)
    kind = generator.randint(12, size=2400)
    x, y = (generator.randn(12, size)[kind] + 0.25 * generator.randn(2400, size) for size in (2, 20))
    rows, held = (x[:40], y[:40]), (x[40:100], y[40:100])
    estimator = DensityEstimator(verbose=False, effort=0.25).fit(*rows, x[400:1400], y[1400:], held)
    report = estimator.report_
    assert report["with_unpaired_loss"] < report["without_unpaired_loss"] - 2
    without = DensityEstimator(verbose=False, effort=0.01).fit(*rows, validation=held)
    assert estimator.score(x[100:400], y[100:400]) > without.score(x[100:400], y[100:400]) + 3


def test_it_follows_scikit_learn_and_compiles_once(monkeypatch):
    skip_compilation(monkeypatch)
    estimator = DensityEstimator(**QUIET, seed=3)
    assert clone(estimator).get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    first = clone(estimator).fit(X[:200], Y[:200]).score(X[200:400], Y[200:400])
    monkeypatch.setattr(compiled.Compiled, "_trace", None)
    assert cross_val_score(estimator, X[:400], Y[:400], cv=2, error_score="raise")[1] == first


def test_it_resumes_after_ctrl_c_and_refuses_another_fit(tmp_path, monkeypatch, capsys):
    skip_compilation(monkeypatch)
    monkeypatch.setattr(CrossValidation, "may_add_to", lambda *_: True)
    bits = (X[:, [0, 1, 2, 0]] > 0).reshape(-1, 2, 2)
    rows = bits[:50], bits[:50], bits[100:300], bits[300:500]
    advance, steps = pool.TrainingPool.advance, []

    def interrupting(self, count):
        steps.append(count)
        if len(steps) == 30:
            os.kill(os.getpid(), signal.SIGINT)
        return advance(self, count)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pool.TrainingPool, "advance", interrupting)
        DensityEstimator(directory=tmp_path, verbose=False).fit(*rows)
    assert list(tmp_path.glob("bcde-*/checkpoint.npz"))
    resumed, whole = (DensityEstimator(directory=d, verbose=bool(d)).fit(*rows) for d in (tmp_path, None))
    assert resumed.report_ == whole.report_
    assert "fitting: step" in capsys.readouterr().err
    assert whole.report_["without_unpaired_loss"] == whole.report_["members"][-1]["validation_loss"]
    assert whole.sample(bits[:5], 3).shape == (3, 5, 2, 2)
    with pytest.raises(ValueError, match="holds another run: its data differs"):
        DensityEstimator(directory=tmp_path, verbose=False).fit(*rows[:2])


KILLED = """
import sys, conftest, helpers, numpy as np, pytest, tensorflow as tf, bcde_tf
helpers.skip_compilation(pytest.MonkeyPatch())
x, y = np.sin(np.arange(240.0) ** 2).reshape(2, 60, 2)
estimator = bcde_tf.DensityEstimator(directory=sys.argv[1], verbose=False)
for estimator.directory in sys.argv[1:]:
    estimator.fit(x, x + y**3, times=np.arange(60), sample_weight=1 + np.arange(60) % 3)
    print(estimator.report_["validation_loss"], estimator.quantiles(x[:3], 0.1).tolist())
"""


def test_a_killed_fit_resumes_to_the_same_result(tmp_path):
    with subprocess.Popen([sys.executable, "-c", KILLED, tmp_path / "killed"], env=ENVIRONMENT) as process:
        wait_for(lambda: (tmp_path / "killed/bcde-2/checkpoint.npz").exists() or process.poll() is not None)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    resumed, whole = python("-c", KILLED, tmp_path / "killed", tmp_path / "whole", check=True).stdout.splitlines()
    assert resumed == whole


def test_every_pair_is_trained_on_and_on_the_callers_device():
    script = """
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
import conftest, helpers, numpy as np, pytest, bcde_tf
from bcde_tf.estimator import pool
helpers.skip_compilation(pytest.MonkeyPatch())
train, trained = pool.TrainingPool.train, set()
pool.TrainingPool.train = lambda self, jobs: [trained.update(job.train) for job in jobs] and train(self, jobs)
x = np.sin(np.arange(120.0) ** 2).reshape(60, 2)
with tf.device("/CPU:1"):
    estimator = bcde_tf.DensityEstimator(y_likelihood=bcde_tf.Gaussian(), verbose=False)
    estimator.fit(x, x[:, 0], times=np.arange(60))
estimator.log_prob(x, x[:, 0])
estimator.members_[0].log_prob(x, x[:, :1], jit_compile=True)
print(len(trained), {weight.device[-5:] for member in estimator.members_ for weight in member.weights})
"""
    assert python("-c", script, check=True).stdout == "60 {'CPU:1'}\n"


@tf_keras.saving.register_keras_serializable("tests")
@dataclasses.dataclass(frozen=True)
class Laplace(bcde_tf.Likelihood):
    continuous = True
    outputs = ("location",)

    def scaling(self, arrays, standardize):
        return bcde_tf.Gaussian().scaling(arrays, standardize)

    def distribution(self, outputs, shift, scale):
        return tfp.distributions.Laplace(outputs[0], 0.5)


def test_a_likelihood_of_the_users_own_is_what_answers(monkeypatch):
    skip_compilation(monkeypatch)
    estimator = DensityEstimator(y_likelihood=Laplace(), **QUIET).fit(
        X[:80], Y[:80, 0], validation=(X[80:99], Y[80:99, 0])
    )
    x, y = X[100:104], Y[100:104, 0]
    own = np.array([member["share"] for member in estimator.report_["members"]])
    expected = own[own > 0] @ np.exp([member.log_prob(x, y, 20_000) for member in estimator.members_])
    np.testing.assert_allclose(estimator.log_prob(x, y, 8000), np.log(expected), atol=0.1)
    draws, ends = estimator.sample(x, 4000, seed=0), estimator.quantiles(x, [0.25, 0.75], 2000)
    np.testing.assert_allclose((draws < ends[:, None]).mean(1), [[0.25] * 4, [0.75] * 4], atol=0.05)
    np.testing.assert_allclose(estimator.predict(x[2:3]), estimator.predict(x)[2:3], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({"effort": 0}, (X, Y), "effort must be"),
        ({}, (X, np.where(Y > 1050, np.inf, Y)), "y has inf"),
        ({}, (X[:5], Y[:5]), "at least 10"),
        ({}, (X, Y[:9]), "x has 2500 rows and y has 9"),
        ({"y_likelihood": "bernoulli"}, (X, Y), "takes only 0 and 1"),
        ({"y_likelihood": "gaussian"}, (X, pd.DataFrame(Y)), "is for arrays"),
        ({"kinds": {"b": "real"}}, (X, pd.Series(Y[:, 0], name="a")), "no column 'b'"),
        ({"kinds": {"a": "int"}}, (X, pd.Series(Y[:, 0], name="a")), "must be one of real"),
    ],
)
def test_bad_input_is_refused_before_training(options, rows, message, monkeypatch):
    monkeypatch.setattr(fitting, "CrossFitter", None)
    with pytest.raises(ValueError, match=message), warnings.catch_warnings(action="error"):
        DensityEstimator(**options).fit(*rows)
