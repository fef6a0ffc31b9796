"""`model(x)`, and the SavedModel that is made of it."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from helpers import TINY, python

import bcde_tf

GENERATOR = np.random.RandomState(0)
X, NOISE = GENERATOR.randn(250, 3).astype(np.float32), GENERATOR.randn(250, 6)
Y = np.float32(100 + 5 * NOISE[:, :2])
BYTES = np.clip(100 + 40 * NOISE, 0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def model():
    return bcde_tf.BCDE.for_data(bcde_tf.SemiSupervisedData(X, Y), whiten=0.5, **TINY)


def test_it_is_a_tfp_distribution_that_agrees_with_the_numpy_methods(model):
    found = model(X)
    assert isinstance(found, tfp.distributions.Distribution)
    assert (found.batch_shape, found.event_shape, found.sample([4, 2]).shape) == ([250], [2], [4, 2, 250, 2])
    np.testing.assert_allclose(found.log_prob(Y), model.log_prob(X, Y), rtol=1e-5)
    np.testing.assert_allclose(found.mean(), model.mean(X), rtol=1e-5)
    ours, numpys = model(X[:1]).sample(4000, seed=(1, 2)).numpy(), model.sample(X[:1], 4000, seed=0)
    np.testing.assert_allclose([ours.mean(0), ours.std(0)], [numpys.mean(0), numpys.std(0)], atol=0.1 * numpys.std())
    np.testing.assert_array_equal(model(X[:1]).sample(4000, seed=(1, 2)), ours)
    assert model(X[:5]).log_prob(np.stack([Y[:5]] * 3)).shape == (3, 5)
    with pytest.raises(ValueError, match="rows of the shape"):
        model(tf.zeros([4, 2]))
    with pytest.raises(ValueError, match="use HybridLoss"):
        model(X, training=True)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_it_has_gradients_in_x_inside_a_function_of_any_number_of_rows(model, jit_compile):
    def answers(x):
        found = model(x, 20, n_samples=16, jit_compile=jit_compile)
        y = tf.zeros_like(x[:, :2]) + 101
        return tf.stack([found.log_prob(y), found.mean()[:, 0], found.sample(seed=(0, 0))[:, 1]])

    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float64)], autograph=False)
    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            weighted = [[1.0], [2.0], [3.0]] * answers(x)
        return tf.convert_to_tensor(tape.gradient(weighted, x))[:, 0]

    x, step = X.astype(float), np.array([0.02, 0, 0])
    expected = (answers(tf.constant(x + step)) - answers(tf.constant(x - step))) / 0.04
    assert (np.abs(expected).mean(1) > 0.02).all()
    assert np.quantile(abs(slopes(x) - [1, 2, 3] @ expected.numpy()), 0.98) < 0.01


def test_it_has_gradients_in_the_weights_but_no_second_derivatives(model):
    bias = model.parts.weights()["z1_to_y/mean/bias"]
    with tf.GradientTape(persistent=True) as tape:
        gradient = tape.gradient(model(X[:5], 30).log_prob(Y[:5]), bias)
    with pytest.raises(LookupError, match="no second derivatives"):
        tape.gradient(gradient, bias)
    slope, sums = float(gradient[0]), []
    for step in (0.01, -0.02, 0.01):
        bias.assign_add([step, 0])
        sums.append(model.log_prob(X[:5], Y[:5], 30).sum())
    assert slope == pytest.approx((sums[0] - sums[1]) / 0.02, rel=0.01)


def test_the_mean_of_pixels_has_a_gradient_and_an_impossible_y_has_no_probability():
    model, x = bcde_tf.GSNN.for_data(bcde_tf.SemiSupervisedData(X, BYTES), **TINY), tf.constant(X[:2])
    with tf.GradientTape() as tape:
        tape.watch(x)
        mean = model(x, jit_compile=False).mean()
    assert tf.convert_to_tensor(tape.gradient(mean, x)).numpy().all()
    log_prob = model(x, jit_compile=False).log_prob(BYTES[:2] + np.float32([[0], [0.5]]))
    assert list(np.isfinite(log_prob)) == [True, False]


def test_the_summary_shows_the_networks(model, capsys):
    model.summary()
    shown = capsys.readouterr().out
    assert all(name in shown for name in model.parts.networks) and "unused" not in shown


SERVED = """
import sys, numpy as np, tensorflow as tf
for folder in sys.argv[1:]:
    served, given = tf.saved_model.load(folder), np.load(folder + ".npz")
    x, y = (tf.constant(given[name], tf.float32) for name in "xy")
    found = {name: served.signatures[name](x=x)[name] for name in ("mean", "sample")}
    found["again"] = served.signatures["sample"](x=x)["sample"]
    for rows in (0, 1, len(x)):
        found[f"log_prob{rows}"] = served.signatures["log_prob"](x=x[:rows], y=y[:rows])["log_prob"]
    np.savez(folder + "-served.npz", **found)
assert not [name for name in sys.modules if name.startswith(("bcde_tf", "tensorflow_probability"))]
"""
MIXED = np.c_[NOISE[:, :2], NOISE[:, 2] > 0, BYTES[:, :2], BYTES[:, 2] % 3, np.eye(2)[BYTES[:, 3] % 2]]
EVERY_PLAIN = [
    "gaussian",
    bcde_tf.GaussianMixture(2),
    "bernoulli",
    "discretized_logistic",
    "counts",
    *["categorical"] * 3,
]
EXPORTED = {
    "plain": (bcde_tf.BCDE, MIXED, EVERY_PLAIN, None),
    "bits": (bcde_tf.CVAE, NOISE[:, :3] > 0, "coarse_to_fine", False),
    "bytes": (bcde_tf.GSNN, BYTES[:, :2], "coarse_to_fine", False),
    "reals": (bcde_tf.GSNN, NOISE[:, :2], "coarse_to_fine", False),
}


def test_an_exported_model_is_served_without_the_library(tmp_path):
    models = {}
    for name, (model_class, y, likelihood, xla) in EXPORTED.items():
        models[name] = model_class.for_data(bcde_tf.SemiSupervisedData(X, y), y_likelihood=likelihood, **TINY)
        models[name].export(tmp_path / name, jit_compile=xla)
        np.savez(tmp_path / f"{name}.npz", x=X, y=y)
    result = python("-c", SERVED, *(tmp_path / name for name in EXPORTED))
    assert result.returncode == 0, result.stderr
    for name, (_, y, _, xla) in EXPORTED.items():
        served, model = np.load(tmp_path / f"{name}-served.npz"), models[name]
        np.testing.assert_allclose(served["log_prob250"], model.log_prob(X, y, jit_compile=xla), rtol=1e-4, atol=1e-4)
        assert (served["log_prob0"].shape, served["log_prob1"].shape) == ((0,), (1,))
        draws = model.sample(X, 200, seed=0)
        assert abs((served["mean"] - draws.mean(0)) / draws.std((0, 1))).mean() < 0.12
        assert (served["sample"] != served["again"]).any()
        model.parts.y.check("the sample", served["sample"])
    with pytest.raises(FileExistsError):
        model.export(tmp_path)
