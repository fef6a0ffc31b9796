"""What every model must do with every likelihood: ours, and two from outside."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tf_keras
from helpers import QUICK, TINY, assert_same_weights, interrupt, make
from stored_runs import StudentT
from tensorflow_probability import distributions as tfd

import bcde_tf
from bcde_tf.likelihoods.mixtures import GaussianMixture
from bcde_tf.likelihoods.whole_numbers import WholeNumbers
from bcde_tf.methods import make_trainer
from bcde_tf.models.distributions import stateless_noise

NORMAL = np.random.RandomState(0).randn(30, 7)
BITS, BYTES = NORMAL > 0, np.clip(100 + 40 * NORMAL, 0, 255).astype(np.uint8)


@tf_keras.saving.register_keras_serializable("tests")
@dataclasses.dataclass(frozen=True)
class Correlated(bcde_tf.Likelihood):
    """It covers a row, reads x, and has weights: a slope on x, and the root of a covariance."""

    continuous = True
    outputs = ("location",)

    def scaling(self, arrays, standardize):
        return bcde_tf.Gaussian().scaling(arrays, standardize)

    def make_layer(self, grid):
        layer = tf_keras.layers.Layer()
        layer.slope = layer.add_weight("slope", [max(1, grid.x_size), grid.size], initializer="zeros")
        layer.root = layer.add_weight("root", [grid.size, grid.size], initializer="identity")
        return layer

    def distribution(self, outputs, shift, scale, *, layer, x):
        location = outputs[0] + (layer.slope[0] if x is None else x @ layer.slope)
        return tfd.MultivariateNormalTriL(location, tf.linalg.band_part(layer.root, -1, 0))


# Each likelihood's values, and a grid over its support with the grid's spacing.
LIKELIHOODS = {
    "bernoulli": ("bernoulli", BITS, np.arange(2), 1),
    "logistic": ("discretized_logistic", BYTES, np.arange(256), 1),
    "gaussian": ("gaussian", 1e4 + 1e-3 * NORMAL, 1e4 + 1e-4 * np.arange(-99, 100), 1e-4),
    "fixed_variance": (bcde_tf.Gaussian(variance=400), 30 * NORMAL, 2.0 * np.arange(-99, 100), 2),
}
OTHERS = {
    "mixture": (GaussianMixture(2), 5 + NORMAL, 5 + 0.1 * np.arange(-99, 100), 0.1),
    "counts": (WholeNumbers(2, counts=True), np.round(2 * np.exp(NORMAL / 2)) - 1, np.arange(300), 1),
    "whole": (WholeNumbers(1), np.round(4 * NORMAL - 7), np.arange(-99, 100), 1),
    "coarse_to_fine_bits": ("coarse_to_fine", BITS, np.arange(2), 1),
    "coarse_to_fine_bytes": ("coarse_to_fine", BYTES, np.arange(256), 1),
    "coarse_to_fine_reals": ("coarse_to_fine", 5 + NORMAL, 5 + 0.1 * np.arange(-99, 100), 0.1),
    "labels": ("categorical", np.round(NORMAL).clip(-1, 1) * 3, np.array([-3, 0, 3]), 1),
    "student": (StudentT(5.0), 5 + NORMAL, 5 + 0.1 * np.arange(-149, 150), 0.1),
    "correlated": (Correlated(), 5 + NORMAL, 5 + 0.1 * np.arange(-99, 100), 0.1),
}


@pytest.mark.parametrize(
    ("method", "kind"),
    [(method, kind) for method in ("conditional", "hybrid_factored", "cvae", "gsnn", "blend") for kind in LIKELIHOODS]
    + [("gsnn", kind) for kind in OTHERS]
    + [("hybrid_factored", "correlated")],
)
def test_conformance(method, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("bcde_tf.models.contract.Parts.suits_xla", False)
    likelihood, values, grid, spacing = (LIKELIHOODS | OTHERS)[kind]
    x, y = values[:, :6].reshape(30, 2, 3), values[:, 6]
    data = bcde_tf.SemiSupervisedData(x, y, x_unlabeled=x, y_unlabeled=y[:7])
    trainer = make_trainer(method, data, TINY | {"x_likelihood": likelihood, "y_likelihood": likelihood})
    model, phase = trainer.model, trainer.phases[-1]

    # Training reaches every weight, but for biases that batch norm cancels. A single value has no finer levels.
    batch = {name: pool.take(np.arange(len(pool))) for name, pool in phase.pools.items()}
    terms, gradients = phase.objective.gradients(batch, stateless_noise(0, 0))
    assert all(np.isfinite(value).all() for value in [*terms.values(), *gradients.values()])
    unreached = {name for name in phase.objective.variables if not name.endswith("bias")} - gradients.keys()
    assert all("likelihood_" in name or "feature" in name for name in unreached)
    assert not unreached or likelihood == "coarse_to_fine"
    phase.step(batch, stateless_noise(0, 0), 0, 1e-3)

    # Shapes are the user's.
    assert model.sample(x, 3).shape == (3, 30)
    assert model.predict(x).shape == model.reconstruct(x, y).shape == (30,)
    assert model.encode(x).shape == (30, 2)
    assert model.predict(x[:0]).shape == model.mean(x[:0]).shape == (0,)

    # log_prob is a normalised density in the user's units, and sample draws from that density.
    # An untrained proposal is made wide, or its importance weights would vary too much to show that.
    for name, variable in phase.objective.variables.items():
        if name.startswith(("bcde/y_to_", "bcde/xy_to_", "bcde/z1_to_z2")):
            variable.assign(0.2 * variable + 3.0 * name.endswith("variance/beta"))
    log_probs = model.log_prob(x[[0] * len(grid)], grid, 1000, jit_compile=False).astype(float)
    mass = spacing * np.exp(log_probs)
    assert mass.sum() == pytest.approx(1, abs=0.08)
    draws = model.sample(x[:1], 4000, seed=0)
    drawn_cdf = (draws <= grid + spacing / 2).mean(0)
    assert np.abs(drawn_cdf - np.cumsum(mass) / mass.sum()).max() < 0.05

    # So does the predictive distribution, and equal rows get equal answers.
    found = model.predict_distribution(x[[0, 1, 0]], n_samples=8192)
    assert found.mean()[0] == pytest.approx(draws.mean(), abs=0.1 * float(draws.std()))
    assert found.std()[0] == pytest.approx(draws.std(), rel=0.1)
    quantiles = found.quantile([0.1, 0.9])
    np.testing.assert_allclose(quantiles[:, 0] - grid[0], quantiles[:, 2] - grid[0], rtol=1e-5)
    for level, quantile in zip((0.1, 0.9), quantiles[:, 0], strict=True):
        assert (draws < quantile).mean() - 0.04 < level < (draws <= quantile).mean() + 0.04
    likeliest = grid[mass.argmax()]
    assert found.cdf(likeliest)[0] == pytest.approx((draws <= likeliest).mean(), abs=0.04)
    # The largest of many estimates is too large, so that value is scored again.
    again = np.exp(model.log_prob(x[[0] * 20], [likeliest] * 20, 1000, jit_compile=False).astype(float)).mean()
    assert found.log_prob([likeliest] * 3, 2048)[0] == pytest.approx(np.log(again), abs=0.2)
    own_draws = model.predict_distribution(x[:1]).sample(4000, seed=0)
    assert np.abs((own_draws <= grid + spacing / 2).mean(0) - drawn_cdf).max() < 0.05

    # A seed decides the draws, and a saved model is the same model.
    model.save(tmp_path / "m.keras")
    loaded = bcde_tf.load_model(tmp_path / "m.keras")
    assert type(loaded) is type(model)
    assert loaded.get_config() == model.get_config()
    assert_same_weights(loaded, model)
    np.testing.assert_array_equal(loaded.sample(x[:1], 4000, seed=0), draws)
    assert (model.sample(x[:1], 4000, seed=1) != draws).any()

    # Every method checks its input.
    bad = np.where(np.arange(30)[:, None, None] == 4, np.nan, x)
    for call in (model.sample, model.predict, model.encode, model.mean, lambda x: model.log_prob(x, y)):
        with pytest.raises(ValueError, match="x has nan in row 4"):
            call(bad)
    with pytest.raises(ValueError, match="x has 30 rows and y has 3"):
        model.reconstruct(x, y[:3])


def test_a_likelihoods_weights_are_trained_tied_and_checkpointed(tmp_path):
    data = bcde_tf.SemiSupervisedData(NORMAL[:, :3], NORMAL[:, 3:], y_unlabeled=NORMAL[:, 3:])

    def trainer(directory=None):
        return make("hybrid", data, {"y_likelihood": Correlated()}, epochs=3, directory=directory)

    interrupt(trainer(tmp_path), 1)
    resumed, whole = trainer(tmp_path), trainer()
    assert resumed.fit()["loss"] == whole.fit()["loss"]
    assert_same_weights(resumed.model, whole.model)
    conditional, joint = whole.tie_map["z1_to_y/likelihood_0/slope"]
    assert conditional is not joint and conditional.numpy().all() and joint.numpy().all()


def test_a_likelihood_of_a_row_scores_each_row_by_itself_also_beside_another():
    x, y = NORMAL[:, :3], np.c_[NORMAL[:, 3], BITS[:, 4], NORMAL[:, 5]]
    model = bcde_tf.GSNN.for_data(
        bcde_tf.SemiSupervisedData(x, y), y_likelihood=[Correlated(), "bernoulli", Correlated()], **TINY
    )
    found = model.predict_distribution(x)
    np.testing.assert_allclose(found.log_prob(y), model.log_prob(x, y, 4000, jit_compile=False), atol=0.1)
    np.testing.assert_allclose(found.log_prob(y)[:1], model.predict_distribution(x[:1]).log_prob(y[:1]), rtol=1e-5)
    np.testing.assert_allclose(found.log_prob(y * [np.nan, 0, np.nan]), np.log(1 - found.mean()[:, 1]), atol=0.02)
    with pytest.raises(ValueError, match="row 0, but Correlated scores its values only all together"):
        found.log_prob(y * [np.nan, 1, 1])


@dataclasses.dataclass(frozen=True)
class HeavyTailed(bcde_tf.Gaussian):
    def distribution(self, outputs, shift, scale):
        return tfd.StudentT(3.0, 0 * outputs[0], 1.0)


def test_a_likelihood_that_only_looks_like_a_gaussian_gets_its_own_quantiles():
    tf_keras.saving.register_keras_serializable("tests")(HeavyTailed)
    model = bcde_tf.GSNN((1,), (1,), x_likelihood="gaussian", y_likelihood=HeavyTailed(), **TINY)
    assert model.quantiles([[0.0]], 0.99, 4096)[0, 0] == pytest.approx(4.54, abs=0.4)


def broken(distribution=lambda outputs: tfd.Normal(outputs[0], 1.0), **members):
    fields = {"continuous": True, "outputs": ("a",), "distribution": lambda self, outputs, *_: distribution(outputs)}
    return dataclasses.dataclass(frozen=True)(type("Broken", (bcde_tf.Likelihood,), fields | members))()


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (broken(lambda outputs: outputs[0]), "must return a TFP distribution"),
        (broken(lambda outputs: tfd.Normal(outputs[0][..., :1], 1.0)), "batch and event shapes"),
        (broken(lambda outputs: tfd.Independent(tfd.Normal(outputs[0], 1.0), 2)), "batch and event shapes"),
        (broken(lambda outputs: tfd.Normal(outputs[1], 1.0)), "index out of range"),
        (broken(lambda outputs: tfd.QuantizedDistribution(tfd.Normal(outputs[0], 1.0))), "mode"),
        (broken(outputs="location"), "tuple of different names"),
        (broken(support="count"), "support must be one of"),
        (broken(decoded=lambda self, grid: [0, 0]), "different places"),
        (broken(make_layer=lambda self, grid: tf_keras.layers.Dense(2)), "is built"),
        (broken(as_mixture=lambda self, found: [(found.loc, 2.0)]), "not those of its distribution"),
    ],
)
def test_a_likelihood_that_breaks_the_contract_is_refused_before_training(likelihood, message, monkeypatch):
    monkeypatch.setattr("bcde_tf.estimator.fitting.CrossFitter", None)
    x, y = NORMAL[:, :3], np.round(abs(NORMAL[:, 3:]))
    with pytest.raises(ValueError, match=f"Broken breaks the contract.*{message}"):
        bcde_tf.BCDE.for_data(bcde_tf.SemiSupervisedData(x, y), y_likelihood=likelihood, **TINY)
    with pytest.raises(ValueError, match="Broken breaks the contract"):
        bcde_tf.DensityEstimator(y_likelihood=likelihood, verbose=False).fit(x, y)


def test_a_models_distribution_reads_frames_by_name_and_follows_later_training():
    x, y = pd.DataFrame(NORMAL[:, :3], columns=list("abc")), pd.DataFrame(NORMAL[:, 3:5] + [0, 9], columns=list("uv"))
    data = bcde_tf.SemiSupervisedData(x, y)
    model = bcde_tf.BCDE.for_data(data, **TINY)
    found = model.predict_distribution(x[list("cab")])
    np.testing.assert_array_equal(found.log_prob(y[["v", "u"]], 64), model.predict_distribution(x).log_prob(y, 64))
    np.testing.assert_array_equal(found.cdf({"v": 9})[:, 1], found.cdf(9)[:, 1])
    assert list(found.summary([0.5])) == ["u", "u_q50", "v", "v_q50", "unfamiliar"]
    before = model.mean(x)
    bcde_tf.ConditionalTrainer(model, data, epochs=2, learning_rate=0.01, **QUICK).fit()
    assert (model.mean(x) != before).all()
