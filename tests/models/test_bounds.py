import sys

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from helpers import TINY, binary_data, linear_network, make, python

import bcde_tf
from bcde_tf.models.distributions import stateless_noise
from bcde_tf.models.layers import GaussianHead, ObservationHead, elu, normalize


def test_importance_weighted_bound_approaches_the_exact_likelihood():
    generator = np.random.RandomState(0)
    a, b, c = (0.6 * generator.randn(*shape) for shape in ((3, 2), (2, 2), (2, 4)))
    model = bcde_tf.BCDE((3,), (4,), x_likelihood="gaussian", y_likelihood=bcde_tf.Gaussian(0.5), factored=True, **TINY)
    model.x_to_z2 = linear_network(GaussianHead(2), a, 0.7)
    model.z2_to_z1 = linear_network(GaussianHead(2), b, 0.4)
    model.z1_to_y = linear_network(ObservationHead(model.parts.y), c)
    model.y_to_z1 = linear_network(GaussianHead(2), 0.2 * generator.randn(4, 2), 3.0)
    model.z1_to_z2 = linear_network(GaussianHead(2), 0.2 * generator.randn(2, 2), 3.0)
    noise = scipy.stats.multivariate_normal(cov=c.T @ (0.7 * b.T @ b + 0.4 * np.eye(2)) @ c + 0.5 * np.eye(4))
    x, residual = generator.randn(200, 3), noise.rvs(200, random_state=generator)
    y, exact = x @ a @ b @ c + residual, noise.logpdf(residual)

    errors = [model.log_prob(x, y, samples) - exact for samples in (1, 13, 5000)]
    assert errors[0].mean() < -0.5
    assert errors[0].mean() < errors[1].mean() < errors[2].mean()
    assert abs(errors[2].mean()) < 0.01
    assert np.abs(errors[2]).mean() < 0.05
    np.testing.assert_allclose(model.predict(x), x @ a @ b @ c, atol=1e-5)
    np.testing.assert_allclose(model.encode(x), x @ a, atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, since getrusage would give the parent's peak")
def test_log_prob_keeps_memory_flat_and_the_model_unchanged():
    script = """
import pathlib, conftest, numpy as np, bcde_tf
model = bcde_tf.BCDE((4,), (400,), hidden_size=8, latent_size=2)
x, y, weights = np.zeros((200, 4)), np.zeros((200, 400)), model.get_weights()
peaks = []
for samples in (50, 1000):
    model.log_prob(x, y, samples, jit_compile=False)
    peaks.append(int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
assert all((a == b).all() for a, b in zip(weights, model.get_weights()))
print(peaks[1] / peaks[0])
"""
    # All 1,000 samples' logits at once would be 320 MB, a third of the process.
    assert float(python("-c", script, check=True).stdout) < 1.1


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian", "discretized_logistic"])
@pytest.mark.parametrize("extreme", [-1e4, 1e4])
def test_extreme_logits_and_variances_stay_finite(likelihood, extreme):
    trainer = make("hybrid_factored", model_options={"likelihood": likelihood})
    phase = trainer.phases[0]
    for name, variable in phase.objective.variables.items():
        if name.endswith(("variance/beta", "logits/bias", "variance/bias", "log_scale/bias")):
            variable.assign(tf.fill(variable.shape, extreme))
    batch = {name: pool.take(np.arange(10)) for name, pool in phase.pools.items()}
    terms, gradients = phase.objective.gradients(batch, stateless_noise(0, 0))
    assert all(np.isfinite(value).all() for value in [*terms.values(), *gradients.values()])


def test_batches_that_share_a_product_keep_their_own_statistics():
    network = make().model.x_to_z2
    generator = np.random.RandomState(0)
    batches = {name: tf.constant(generator.randn(10, 6) + mean, tf.float32) for name, mean in (("a", 0), ("b", 9))}
    for name, together in network.each(batches, training=True).items():
        apart = network(batches[name], training=True)
        np.testing.assert_allclose([together.loc, together.scale], [apart.loc, apart.scale], atol=1e-4)


def test_batch_norms_written_gradient_is_the_automatic_one():
    generator = np.random.RandomState(0)
    *inputs, weights = (
        tf.constant(generator.randn(*shape) + 3, tf.float32) for shape in ((2, 7, 3), (3,), (3,), (2, 7, 3))
    )
    batches, gamma, beta = inputs
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        theirs = tf.nn.batch_normalization(batches, *tf.nn.moments(batches, [1], keepdims=True), beta, gamma, 1e-3)
        losses = [tf.reduce_sum(weights * each) for each in (normalize(*inputs)[0], theirs)]
    for ours, expected in zip(*(tape.gradient(loss, inputs) for loss in losses), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_elu_is_tensorflows():
    x = tf.linspace(-100.0, 100.0, 2001)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours, theirs = elu(x), tf.nn.elu(x)
    np.testing.assert_allclose([ours, tape.gradient(ours, x)], [theirs, tape.gradient(theirs, x)], atol=1e-6)


@pytest.mark.parametrize(
    ("method", "parameters"), [("conditional", 2_496_592), ("hybrid", 5_795_876), ("hybrid_factored", 4_733_576)]
)
def test_default_sizes_are_the_authors(method, parameters):
    rows = np.zeros((10, 392))
    data = bcde_tf.SemiSupervisedData(rows, rows, x_unlabeled=rows, y_unlabeled=rows)
    model = bcde_tf.BCDE.for_data(data, factored=method == "hybrid_factored")
    variables = model.trainable_weights
    if method != "conditional":
        variables = variables + bcde_tf.HybridTrainer(model, data).joint.trainable_weights
    assert sum(variable.shape.num_elements() for variable in variables) == parameters


def test_x_reaches_only_the_cvaes_decoder():
    data, z = binary_data(), tf.zeros([40, 2])
    for model_class, reaches in ((bcde_tf.CVAE, True), (bcde_tf.BCDE, False)):
        model = model_class.for_data(data, **TINY)
        p_y = model._generate(model.parts.x.observe(data.x), z, lambda name, shape: tf.zeros(shape))
        assert (np.ptp(p_y.mean(), axis=0).max() > 1e-3) == reaches


def test_the_blend_weighs_both_objectives():
    phase = make("blend", model_options={"gsnn_weight": 0.25}).phases[0]
    terms, _ = phase.objective.gradients(
        {n: p.take(np.arange(9)) for n, p in phase.pools.items()}, stateless_noise(0, 0)
    )
    assert float(terms["loss"]) == pytest.approx(float(0.75 * terms["C"] + 0.25 * terms["GSNN"]))
    assert float(terms["C"]) != pytest.approx(float(terms["GSNN"]))


def test_one_set_of_moving_statistics_serves_both_terms_of_the_blend(monkeypatch):
    monkeypatch.setattr("bcde_tf.models.layers.MOMENTUM", 0.0)
    data = binary_data()
    model = bcde_tf.CVAE.for_data(data, gsnn_weight=0.5, **TINY)
    batch = {"x": model.parts.x.observe(data.x), "y": model.parts.y.observe(data.y)}
    trained, scored = (model.terms(batch, stateless_noise(0, 0), training) for training in (True, False))
    for name in ("C", "GSNN"):
        np.testing.assert_allclose(scored[name].value(), trained[name].value(), rtol=1e-4)
