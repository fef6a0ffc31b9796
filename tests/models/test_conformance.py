"""What every model must do with every likelihood."""

import numpy as np
import pytest
from helpers import TINY, assert_same_weights

import bcde_tf
from bcde_tf.methods import make_trainer
from bcde_tf.models.distributions import stateless_noise
from bcde_tf.models.mixtures import GaussianMixture, WholeNumbers

NORMAL = np.random.RandomState(0).randn(30, 7)
# Each likelihood's values, and a grid over its support with the grid's spacing.
LIKELIHOODS = {
    "bernoulli": ("bernoulli", NORMAL > 0, np.arange(2), 1),
    "logistic": ("discretized_logistic", np.clip(100 + 40 * NORMAL, 0, 255).astype(np.uint8), np.arange(256), 1),
    "gaussian": ("gaussian", 1e4 + 1e-3 * NORMAL, 1e4 + 1e-4 * np.arange(-99, 100), 1e-4),
    "fixed_variance": (bcde_tf.Gaussian(variance=400), 30 * NORMAL, 2.0 * np.arange(-99, 100), 2),
}
MIXTURES = {
    "mixture": (GaussianMixture(2), 5 + NORMAL, 5 + 0.1 * np.arange(-99, 100), 0.1),
    "counts": (WholeNumbers(2, counts=True), np.round(2 * np.exp(NORMAL / 2)) - 1, np.arange(300), 1),
    "whole": (WholeNumbers(1), np.round(4 * NORMAL - 7), np.arange(-99, 100), 1),
}


@pytest.mark.parametrize(
    ("method", "kind"),
    [(method, kind) for method in ("conditional", "hybrid_factored", "cvae", "gsnn", "blend") for kind in LIKELIHOODS]
    + [("gsnn", kind) for kind in MIXTURES],
)
def test_conformance(method, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("bcde_tf.models.contract.Parts.suits_xla", False)
    likelihood, values, grid, spacing = (LIKELIHOODS | MIXTURES)[kind]
    x, y = values[:, :6].reshape(30, 2, 3), values[:, 6]
    data = bcde_tf.SemiSupervisedData(x, y, x_unlabeled=x, y_unlabeled=y[:7])
    trainer = make_trainer(method, data, TINY | {"x_likelihood": likelihood, "y_likelihood": likelihood})
    model, phase = trainer.model, trainer.phases[-1]

    # Training reaches every weight, but for biases that batch norm cancels.
    batch = {name: pool.take(np.arange(len(pool))) for name, pool in phase.pools.items()}
    terms, gradients = phase.objective.gradients(batch, stateless_noise(0, 0))
    assert all(np.isfinite(value).all() for value in [*terms.values(), *gradients.values()])
    assert {name for name in phase.objective.variables if not name.endswith("bias")} <= gradients.keys()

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
    mass = spacing * np.exp(model.log_prob(x[[0] * len(grid)], grid, 1000, jit_compile=False).astype(float))
    assert mass.sum() == pytest.approx(1, abs=0.08)
    draws = model.sample(x[:1], 4000, seed=0)
    drawn_cdf = (draws <= grid + spacing / 2).mean(0)
    assert np.abs(drawn_cdf - np.cumsum(mass) / mass.sum()).max() < 0.05
    assert model.mean(x[:1], 2000)[0] == pytest.approx(draws.mean(), abs=0.1 * float(draws.std()))
    for level, quantile in zip((0.1, 0.9), model.quantiles(x[:1], [0.1, 0.9])[:, 0], strict=True):
        assert (draws < quantile).mean() - 0.04 < level < (draws <= quantile).mean() + 0.04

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
    for call in (model.sample, model.predict, model.encode, lambda x: model.log_prob(x, y)):
        with pytest.raises(ValueError, match="x has nan in row 4"):
            call(bad)
    with pytest.raises(ValueError, match="x has 30 rows and y has 3"):
        model.reconstruct(x, y[:3])
