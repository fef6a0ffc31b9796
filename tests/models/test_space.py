"""Groups of columns and whitening."""

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from helpers import QUICK, TINY

import bcde_tf
from bcde_tf.estimator.training_sets import DataWithBlanks

NORMAL = np.random.RandomState(0).randn(400, 4)
KINDS = ["gaussian", "bernoulli", "gaussian", "discretized_logistic"]
MIXED = np.c_[1e3 + 50 * NORMAL[:, 0], NORMAL[:, 0] > 1, NORMAL[:, :2].sum(1) / 100, np.round(99 + 9 * NORMAL[:, 3])]


def test_each_column_is_scored_by_its_own_likelihood_in_its_own_units():
    data = bcde_tf.SemiSupervisedData(NORMAL, MIXED, validation=(NORMAL, MIXED))
    space = bcde_tf.GSNN.for_data(data, y_likelihood=KINDS, **TINY).parts.y
    assert space.outputs == {"mean": 2, "variance": 2, "logits_1": 1, "location_2": 1, "log_scale_2": 1}
    p = space.distribution([tf.zeros([400, size]) for size in space.outputs.values()])
    mean, deviation = MIXED.mean(0), MIXED.std(0)
    real = scipy.stats.norm(mean, deviation * np.sqrt(np.log(2) + 1e-5)).logpdf(MIXED)[:, [0, 2]].sum(1)
    cells = np.diff(scipy.stats.logistic(mean[3], deviation[3] / 4).cdf([MIXED[:, 3] - 0.5, MIXED[:, 3] + 0.5]), axis=0)
    np.testing.assert_allclose(space.log_prob(p, space.observe(MIXED)), real + np.log(0.5 * cells[0]), atol=1e-3)


@pytest.mark.parametrize("whiten", [0, 0.5])
def test_mixed_columns_train_draw_and_reload(whiten, tmp_path):
    data = bcde_tf.SemiSupervisedData(MIXED, MIXED, x_unlabeled=MIXED)
    model = bcde_tf.BCDE.for_data(data, x_likelihood=KINDS, y_likelihood=KINDS, whiten=whiten, whiten_x=whiten, **TINY)
    options = {"preset": "automatic", "epochs": 3, "learning_rate": 0.01, "warmup_steps": 0} | QUICK
    losses = bcde_tf.HybridTrainer(model, data, tie_strength=np.inf, **options).fit()["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "m.keras")
    draws = bcde_tf.load_model(tmp_path / "m.keras").sample(MIXED, 5, seed=0)
    np.testing.assert_array_equal(draws, model.sample(MIXED, 5, seed=0))
    assert set(draws[..., 1].ravel()) == {0, 1}
    assert not (draws[..., 3] % 1).any()
    assert (np.abs(draws.mean((0, 1)) - MIXED.mean(0)) < 0.5 * MIXED.std(0)).all()


@pytest.mark.parametrize("whiten", [0.5, 1])
def test_a_whitened_density_is_the_exact_gaussian_that_its_draws_follow(whiten):
    y = np.c_[NORMAL[:, :3] @ [[30, 1, 0.01], [5, 0, 0.02], [0, 0.3, 0]] + 7, np.full(400, 2.5)]
    space = bcde_tf.GSNN.for_data(bcde_tf.SemiSupervisedData(y, y, validation=(y, y)), whiten=whiten, **TINY).parts.y
    values, vectors = np.linalg.eigh((400 * np.corrcoef(y[:, :3].T) + 0.3 * np.eye(3)) / 400.3)
    covariance = np.log(2) * np.outer(*[y[:, :3].std(0)] * 2) * (vectors * values**whiten @ vectors.T)
    p, exact = (
        space.distribution([tf.zeros([400, 4])] * 2),
        scipy.stats.multivariate_normal(y[:, :3].mean(0), covariance),
    )
    np.testing.assert_allclose(space.log_prob(p, space.observe(y)), exact.logpdf(y[:, :3]), atol=2e-3)
    draws = space.restore(tf.reshape(p.sample(50, seed=(0, 0)), [-1, 4]))
    np.testing.assert_allclose(np.cov(draws[:, :3].T), covariance, rtol=0.1)
    assert (draws[:, 3] == 2.5).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_likelihood": KINDS[:3]}, "lists 3 likelihoods for 4 columns"),
        ({"y_likelihood": KINDS[::-1]}, r"y\[:, \[0\]\] has 1088.2\d* in row 0"),
        ({"whiten": 2}, "whiten must be"),
        ({"whiten": 1, "standardize": False}, "whitening needs standardize"),
        ({"whiten": 1, "y_likelihood": bcde_tf.Gaussian(4)}, "whitening needs columns"),
    ],
)
def test_impossible_spaces_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bcde_tf.BCDE.for_data(bcde_tf.SemiSupervisedData(NORMAL, MIXED), **options)


def test_a_blank_is_left_out_of_the_density_and_marked_for_the_encoder():
    blanked = np.where(np.random.RandomState(1).rand(400, 4) < [0.3, 0.3, 0, 0], np.nan, MIXED)
    data = DataWithBlanks(NORMAL, blanked, validation=(NORMAL, blanked))
    space = bcde_tf.GSNN.for_data(data, y_likelihood=KINDS, y_layout={"marked": [0, 1]}, **TINY).parts.y
    p, observed = space.distribution([tf.zeros([400, size]) for size in space.outputs.values()]), space.observe(blanked)
    first = scipy.stats.norm(np.nanmean(blanked[:, 0]), np.nanstd(blanked[:, 0]) * np.sqrt(np.log(2) + 1e-5))
    missing = np.isnan(blanked[:, 0]) * first.logpdf(MIXED[:, 0]) + np.isnan(blanked[:, 1]) * np.log(0.5)
    whole = space.log_prob(p, space.observe(MIXED))
    np.testing.assert_allclose(space.log_prob(p, observed), whole - missing, atol=1e-3)
    np.testing.assert_array_equal(observed.input[:, 4:], np.isnan(blanked[:, :2]))


@pytest.mark.parametrize("side", [0, 1])
def test_a_fill_value_is_refused_by_its_row(side):
    pairs = [NORMAL.copy(), NORMAL.copy()]
    model = bcde_tf.CVAE.for_data(bcde_tf.SemiSupervisedData(*pairs), **TINY)
    pairs[side][3, 1] = 9.97e36
    with pytest.raises(ValueError, match=rf"{'xy'[side]} has 9.97e\+36 in row 3, column 1.*fill value"):
        model.log_prob(*pairs)
    # Within the limit, large weights can still overflow.
    pairs[side][3, 1] = 1e14
    model.set_weights([weights * 9 if weights.ndim == 2 else weights for weights in model.get_weights()])
    with pytest.raises(ValueError, match="row 3 is too far"):
        model.log_prob(*pairs, jit_compile=False)
