import dataclasses

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
import tf_keras
from helpers import QUICK, TINY
from hypothesis import given
from hypothesis import strategies as st

import bcde_tf
from bcde_tf.likelihoods.bernoulli import MAX_LOGIT, BoundedBernoulli
from bcde_tf.likelihoods.pixels import PixelLogistic
from bcde_tf.likelihoods.whole_numbers import WholeNumbers

tfd = tfp.distributions
PIXELS = tf.range(256.0)
NORMAL = np.random.RandomState(0).randn(50, 3)


def quantized(loc, scale, dtype):
    logistic = tfd.Logistic(tf.constant(loc - 0.5, dtype), tf.constant(scale, dtype))
    return tfd.QuantizedDistribution(logistic, low=0, high=255).log_prob(tf.cast(PIXELS, dtype))


@given(st.floats(-300, 500), st.floats(-7, 30))
def test_logistic_sums_to_one(loc, log_scale):
    log_probs = PixelLogistic(loc, float(np.exp(log_scale))).log_prob(PIXELS)
    assert np.isfinite(log_probs).all()
    assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-4)


@given(st.floats(-20, 275), st.floats(0, 7))
def test_logistic_agrees_with_tfp(loc, log_scale):
    scale = float(np.exp(log_scale))
    np.testing.assert_allclose(
        PixelLogistic(loc, scale).log_prob(PIXELS), quantized(loc, scale, tf.float64), 1e-5, 1e-4
    )


def test_logistic_is_finite_where_tfp_is_not():
    assert not np.isfinite(quantized(100.0, np.exp(18), tf.float32)).all()
    np.testing.assert_allclose(
        PixelLogistic(100.0, float(np.exp(18))).log_prob(PIXELS), quantized(100.0, np.exp(18), tf.float64), 1e-5
    )


def test_bernoulli_agrees_with_tfp():
    logits, values = tf.linspace(-MAX_LOGIT, MAX_LOGIT, 101), tf.constant([[0.0], [1.0]])
    ours = BoundedBernoulli(logits=logits, dtype=tf.float32).log_prob(values)
    np.testing.assert_allclose(ours, tfd.Bernoulli(logits=logits).log_prob(values), atol=2e-6)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ((NORMAL > 0).astype(float), bcde_tf.Bernoulli()),
        (np.arange(150, dtype=np.uint8).reshape(50, 3), bcde_tf.DiscretizedLogistic()),
        (np.arange(150).reshape(50, 3), WholeNumbers(1, counts=True)),
        (2 * np.arange(150).reshape(50, 3), WholeNumbers(1, counts=True)),
        (np.arange(150).reshape(50, 3) - 9, bcde_tf.Gaussian()),
        (NORMAL, bcde_tf.Gaussian()),
    ],
)
def test_likelihood_is_chosen_from_the_values_and_reported(y, expected, caplog):
    model = bcde_tf.GSNN.for_data(bcde_tf.SemiSupervisedData(NORMAL > 0, y), **TINY)
    assert (model.x_likelihood, model.y_likelihood) == (bcde_tf.Bernoulli(), expected)
    assert "x_likelihood='bernoulli', y_likelihood=" in caplog.text


@pytest.mark.parametrize(
    ("likelihood", "value"),
    [("bernoulli", 0.5), ("bernoulli", 255), *(("discretized_logistic", value) for value in (0.5, -1, 256))],
)
def test_values_outside_the_support_are_named_by_the_users_row(likelihood, value):
    y = np.zeros((50, 3))
    y[47, 2] = value
    with pytest.raises(ValueError, match=r"y has .* in row 47, column 2"):
        bcde_tf.BCDE.for_data(bcde_tf.SemiSupervisedData(NORMAL, y), y_likelihood=likelihood)


def test_units_change_only_the_jacobian():
    scale, shift = np.array([1e-3, 1, 1e4]), np.array([1e4, -5, 1e-3])
    scaled = NORMAL * scale + shift
    plain, other = (bcde_tf.BCDE.for_data(bcde_tf.SemiSupervisedData(v, v), **TINY) for v in (NORMAL, scaled))
    expected = plain.log_prob(NORMAL, NORMAL, jit_compile=False) - np.log(scale).sum()
    np.testing.assert_allclose(other.log_prob(scaled, scaled, jit_compile=False), expected, atol=1e-3)
    np.testing.assert_allclose((other.predict(scaled) - shift) / scale, plain.predict(NORMAL), atol=1e-4)


def test_standardising_can_be_switched_off():
    model = bcde_tf.GSNN.for_data(bcde_tf.SemiSupervisedData(NORMAL, NORMAL + 1e3), standardize=False, **TINY)
    assert np.abs(model.predict(NORMAL)).max() < 10


def test_a_constant_column_is_returned_exactly_and_left_out_of_the_density():
    constant = np.full((50, 1), 0.1)
    x = np.hstack([NORMAL, constant])
    model = bcde_tf.GSNN.for_data(bcde_tf.SemiSupervisedData(x, constant), **TINY)
    assert (model.sample(x, 2) == 0.1).all()
    np.testing.assert_allclose(model.log_prob(x, constant, 1, jit_compile=False), 0, atol=1e-6)
    np.testing.assert_array_equal(model.encode(np.hstack([NORMAL, 1e9 * constant])), model.encode(x))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_size": 0}, "hidden_size must be"),
        ({"hidden_size": 10**6}, "over the limit"),
        ({"latent_size": 2.5}, "latent_size must be"),
        ({"y_likelihood": "poisson"}, "y_likelihood must be one of"),
        ({"factored": "no"}, "factored must be True or False"),
        ({"x_encoder": tf.keras.layers.Dense(3)}, "Keras 3"),
    ],
)
def test_impossible_models_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bcde_tf.BCDE.for_data(bcde_tf.SemiSupervisedData(NORMAL, NORMAL), **options)


@tf_keras.saving.register_keras_serializable("tests")
@dataclasses.dataclass(frozen=True)
class Poisson(bcde_tf.Likelihood):
    outputs = ("log_rate",)

    def distribution(self, outputs, shift, scale):
        return tfd.Poisson(log_rate=outputs[0])


def test_a_users_likelihood_trains_and_is_saved(tmp_path):
    data = bcde_tf.SemiSupervisedData(NORMAL, np.random.RandomState(0).poisson(6, 50))
    model = bcde_tf.GSNN.for_data(data, y_likelihood=Poisson(), **TINY)
    bcde_tf.ConditionalTrainer(model, data, epochs=1, steps_per_epoch=400, learning_rate=0.01, **QUICK).fit()
    model.save(tmp_path / "m.keras")
    assert bcde_tf.load_model(tmp_path / "m.keras").sample(data.x, 50, seed=0).mean() == pytest.approx(6, abs=1)


def test_huge_requests_are_refused():
    model = bcde_tf.GSNN.for_data(bcde_tf.SemiSupervisedData(NORMAL, NORMAL), **TINY)
    with pytest.raises(ValueError, match="over the limit"):
        model.sample(NORMAL, 10**9)
    with pytest.raises(ValueError, match="importance_samples must be"):
        model.log_prob(NORMAL, NORMAL, 10**9)
