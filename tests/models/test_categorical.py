"""Class labels, one-hot rows and large counts."""

import numpy as np
import pytest
from helpers import TINY
from scipy import special

import bcde_tf
from bcde_tf.likelihoods.categorical import ClassLabel, OneHot
from bcde_tf.likelihoods.whole_numbers import WholeNumbers

GENERATOR = np.random.RandomState(0)
X = GENERATOR.randn(2000, 3)
CHANCES = special.softmax(1.5 * X, 1)
LABELS = (1.5 * X + GENERATOR.gumbel(size=X.shape)).argmax(1)
ONE_HOT = np.eye(3)[LABELS]


@pytest.mark.parametrize(("y", "classes"), [((LABELS + 1).astype(np.uint8), [1, 2, 3]), (ONE_HOT, ["y0", "y1", "y2"])])
def test_the_default_learns_the_true_probabilities_and_draws_only_classes(y, classes, tmp_path):
    data = bcde_tf.SemiSupervisedData(X, y)
    model = bcde_tf.GSNN.for_data(data, hidden_size=16, latent_size=2)
    bcde_tf.ConditionalTrainer(model, data, verbose=False).fit()
    model.save(tmp_path / "m.keras")
    found = bcde_tf.load_model(tmp_path / "m.keras").predict_distribution(X[:200])
    chances = found.probabilities()
    assert list(chances) == classes and abs(chances.to_numpy() - CHANCES[:200]).mean() < 0.05
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(model(X[:200], jit_compile=False).probabilities(), chances, atol=1e-4)
    np.testing.assert_allclose(np.exp(found.log_prob(y[:200])), chances.to_numpy()[range(200), LABELS[:200]], atol=0.02)
    for draws in (found.sample(20, seed=0), model.sample(X[:200], 20, seed=0), model.predict(X)[None]):
        np.testing.assert_array_equal(np.unique(np.concatenate(draws), axis=0), np.unique(y, axis=0))


def test_a_list_has_labels_and_one_hot_blocks_on_either_side():
    rows = np.c_[X[:, 0], 10 * LABELS, ONE_HOT, np.eye(2)[(X[:, 1] > 0) * 1], X[:, 2] > 0]
    kinds = ["gaussian", *["categorical"] * 7]
    model = bcde_tf.BCDE.for_data(
        bcde_tf.SemiSupervisedData(rows, rows), x_likelihood=kinds, y_likelihood=kinds, **TINY
    )
    assert model.y_likelihood[1:] == (ClassLabel((0, 10, 20)), *[OneHot(2)] * 3, *[OneHot(5)] * 2, ClassLabel((0, 1)))
    np.testing.assert_array_equal(model.parts.x.observe(rows).input[:, 6:9], ONE_HOT)
    found = model.predict_distribution(rows[:9])
    assert (list(found.probabilities("y1")), list(found.probabilities("y5"))) == ([0, 10, 20], ["y5", "y6"])
    model.parts.y.check("the draws", np.concatenate(found.sample(9)))
    with pytest.raises(ValueError, match="needs the name"):
        found.probabilities()
    for column, message in ((1, "knows only the classes"), (2, "takes it for one-hot")):
        with pytest.raises(ValueError, match=message):
            model.encode(np.where(np.arange(8) == column, 1 - rows, rows))


def test_large_counts_stay_counts_and_a_lone_byte_with_gaps_is_a_count():
    counts = np.round(np.exp(4 + 1.5 * X[:, 0]))
    for y in (counts, np.minimum(counts, 250).astype(np.uint8) // 2 * 2):
        model = bcde_tf.GSNN.for_data(bcde_tf.SemiSupervisedData(X, y), **TINY)
        assert (model.y_likelihood, model.sample(X, 5).min()) == (WholeNumbers(1, counts=True), 0)
